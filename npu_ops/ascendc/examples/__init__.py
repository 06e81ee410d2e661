"""Small operators to try, right ones and ones with a mistake put in."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from npu_ops.ascendc.sources import read_source
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown


class Example(NamedTuple):
    folder: str
    about: str
    keys: dict[str, Any]  # the rest of its case
    mistake: tuple[str, str, str] | None = None  # a file, a piece of it, and what replaces that


def _tensors(dtype: str, shape: list[int], *names: str) -> dict[str, Any]:
    return {name: {"shape": list(shape), "dtype": dtype} for name in names}


_SOFTSIGN = {"inputs": _tensors("float16", [9, 1351], "x")}
_MEAN_SQUARE = {"inputs": _tensors("float32", [13, 1021], "x")}

EXAMPLES = {
    "softsign": Example("softsign", "An element-wise operator: y = x / (1 + |x|).", _SOFTSIGN),
    "dropped_tail": Example(
        "softsign",
        "Softsign, stored with a copy that moves only whole blocks of 32 bytes.",
        _SOFTSIGN,
        (
            "op_kernel/softsign.cpp",
            "DataCopyPad(yGm[progress * TILE], yLocal, params)",
            "DataCopy(yGm[progress * TILE], yLocal, count)",
        ),
    ),
    "never_freed": Example(
        "softsign",
        "Softsign, with an input tile that is never given back to its queue.",
        _SOFTSIGN,
        ("op_kernel/softsign.cpp", "inQueue.FreeTensor(xLocal);", ""),
    ),
    "residual_scale": Example(
        "residual_scale",
        "An operator with an attribute and a template key: y = x + alpha * branch.",
        {"inputs": _tensors("bfloat16", [23, 1009], "x", "branch"), "attrs": {"alpha": 0.5}},
    ),
    "row_softmax": Example(
        "row_softmax",
        "A softmax of each row, built from reductions.",
        {"inputs": _tensors("float32", [51, 203], "logits")},
    ),
    "mean_square": Example(
        "mean_square", "A mean of squares, which the cores finish through SyncAll.", _MEAN_SQUARE
    ),
    "missing_sync": Example(
        "mean_square",
        "The mean of squares, with no barrier before the cores' sums are gathered.",
        _MEAN_SQUARE,
        ("op_kernel/mean_square.cpp", "    SyncAll();", ""),
    ),
    "add_alone": Example(
        "add_alone",
        "A kernel with no host code: z = x + y, double-buffered.",
        {
            "inputs": _tensors("float16", [8, 2048], "x", "y"),
            "outputs": _tensors("float16", [8, 2048], "z"),
            "tiling": {"block_dim": 8, "perCore": 2048, "tile": 256},
        },
    ),
    "column_totals": Example(
        "column_totals", "One file with its own main(), which sums columns with atomic adds.", {}
    ),
}


def example(name: str) -> dict[str, Any]:
    """One of EXAMPLES, as a case that is the caller's to change."""
    if name not in EXAMPLES:
        raise CaseError(unknown("example", name, EXAMPLES))
    folder, _, keys, mistake = EXAMPLES[name]
    files = read_source(Path(__file__).parent / folder)
    if mistake:
        file, old, new = mistake
        files[file] = files[file].replace(old, new)
    return {"op": "ascendc", "files": files, **deepcopy(keys)}


@cache
def sources() -> dict[str, dict[str, str]]:
    """Every example's files, which are not the caller's to change."""
    return {name: example(name)["files"] for name in EXAMPLES}


def example_with(files: Mapping[str, str]) -> str | None:
    """The example that has exactly this source."""
    return next((name for name, own in sources().items() if own == files), None)
