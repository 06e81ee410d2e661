"""The notebooks that ship with the package: the lessons in their order, and a first example."""

from functools import cache
from importlib.resources import files

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.notebook.document import SUFFIX, Notebook, loads
from npu_ops.notebook.outcomes import approved

LESSONS = {
    "why-tile": "A core computes only on what fits its own small memory.",
    "cores-and-tails": "Sizes seldom divide by the cores. Someone has to take what is left.",
    "alignment": "Copies move whole blocks of 32 bytes, so lengths come in steps.",
    "double-buffering": "A second buffer hides the copies, and costs half the tile.",
    "set-and-wait": "Pipes run at once. Only a flag makes one wait for another.",
    "pad-modes": "One dtype or mode can send a pad off the fast cores.",
    "adaptive-windows": "The size of a window decides which kernel pools it.",
    "cube": "A convolution is a matrix product, fed from L1 to L0 a block at a time.",
    "quantized": "Integers stand for real numbers, and zero need not be 0.",
    "fingerprints": "Where the wrong values lie tells you what the bug is.",
}
EXAMPLE = "example"


@cache
def lesson(name: str) -> Notebook:
    if name not in (*LESSONS, EXAMPLE):
        raise CaseError(unknown("lesson", name, LESSONS))
    return approved(loads(files(__name__).joinpath(f"{name}{SUFFIX}").read_bytes()))
