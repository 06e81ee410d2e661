"""Logs: crashes, the tilers' own lines, and the compiler's message of an overflow."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from npu_ops.core.chips import CHIPS, Chip, Family
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.words import percent
from npu_ops.files.typed import lines_with, plain
from npu_ops.models import calls, tilings
from npu_ops.models.calls import Described, ModelCall
from npu_ops.models.crashes import crashes
from npu_ops.models.reports import ModelReport

_MOST_TRIALS = 8  # calls that are planned on each chip to find the log's
_OVERFLOW = re.compile(
    r"(\w{1,8}) overflow, requires (\d{1,18}) bits while (\d{1,18}) bits available"
)
_MEMORIES = {"cbuf": "L1", "cc": "L0C", "ca": "L0A", "cb": "L0B"}
_OPENING = re.compile(
    r"(?P<PadV3>tilingData is (?=dimNum))"
    r"|(?P<AdaptiveMaxPool3d>(?=\b(?:nc: ?\d+,|nDim: ?\d+ cDim)))"
    r"|\b(?P<kernel>\w{1,40}) AscendC: (?:(?P<part>ops|api) tilingdata|(?=tiling key))"
    r"|(?P<split>Block dimension computed)"
)
_OPENING_SIGNS = ("tilingData is ", "nc:", "nDim:", " AscendC: ", "Block dimension computed")
_FIELD = re.compile(r"\b(\w{1,40})(?: ?[:=]| is) ?(-?\d{1,20}\b|\[[-\d, ]{0,300}\])")
_SPLIT = {"batch": "batchDim", "m": "mDim", "n": "nDim", "do": "doDim", "group": "groupDim"}


def read_log(name: str, text: str, source: Mapping[str, str] | None = None) -> ModelReport:
    """`source` is that of the user's own kernel, whose tiling struct it declares."""
    text = plain(text)
    crashed, tiled = crashes(text), list(_tiler_calls(text))
    found = [crash.call for crash in crashed]
    if source:
        from npu_ops.models.own_kernels import with_source

        found = with_source(crashed, source)
    found += [*_overflows(text), *calls.counted(call for call, _ in tiled)]
    if not found:
        raise CaseError(
            "this is no profile, msprobe dump, ONNX model, or atk or ttk list, and no line of it "
            "tells of a kernel's crash, a tiling or an overflow"
        )
    families = [each for each in (*(c.family for c in crashed), *(f for _, f in tiled)) if each]
    soc = _likely_chip(found, families[0]) if families else None
    notes = [f"The log does not name its chip; its tiling best fits the {soc.name}."] if soc else []
    if crashed and "Traceback" in text:
        notes.append("Launches are asynchronous, so the traceback may name a later call.")
    return ModelReport(kind="log", name=name, calls=found, recorded_on=soc, notes=tuple(notes))


def _likely_chip(found: Sequence[ModelCall], family: Family) -> Chip:
    def misfit(soc: Chip) -> int:
        trials = [replace(call, soc=soc) for call in found if call.tiling][:_MOST_TRIALS]
        return sum(len(call.differing_fields) for call in trials)

    by_cores: dict[int, Chip] = {}
    for each in CHIPS.values():
        if each.family == family:
            by_cores.setdefault(each.vector_cores, each)
    return min(by_cores.values(), key=misfit)


def _overflows(text: str) -> Iterator[ModelCall]:
    lines = "\n".join(lines_with(text, ["overflow, requires"]))
    for word, needs, has in dict.fromkeys(_OVERFLOW.findall(lines)):
        memory, size, capacity = _MEMORIES.get(word, word.upper()), int(needs) // 8, int(has) // 8
        message = (
            f"The kernel needs {size:,} bytes of {memory}, and a core has {capacity:,}. Shrink its "
            f"tile to under {percent(100 * capacity // max(size, 1), 100)} of its size: the need "
            "includes the compiler's temporaries and double buffers."
        )
        place = {"memory": memory, "bytes": size, "capacity": capacity}
        yield ModelCall(
            name=f"{memory} overflow",
            kernel="unknown",
            why_unmodelled="The compiler's message gives no shape.",
            read_findings=(Finding("overflow", "error", message, place),),
        )


def _tiler_calls(text: str) -> Iterator[tuple[ModelCall, Family]]:
    """A convolution takes several lines, and a field that comes again starts the next call."""
    records: list[list[str]] = []  # a kernel, then what each of its lines says
    seen: set[str] = set()
    for line in lines_with(text, _OPENING_SIGNS):
        if not ("tiling" in line or "Dim" in line or "Block dim" in line):
            continue
        if not (match := _OPENING.search(line)):
            continue
        kernel = match["kernel"] or ("Conv3DV2" if match["split"] else str(match.lastgroup))
        said = line[match.start() :]
        marks = _fields(said).keys() & {"batchDim", "orgCi", "key"}
        goes_on = (match["kernel"] or match["split"]) and records and records[-1][0] == kernel
        if not goes_on or marks & seen:
            records.append([kernel])
            seen = set()
        records[-1].append(said)
        seen |= marks
    for (kernel, *lines), times in Counter(map(tuple, records)).items():
        values = {name: value for line in lines for name, value in _fields(line).items()}
        call, family = _tiler_call(kernel, values, lines[0])
        yield calls.standing_for(call, [kernel] * times), family


@lru_cache(2**12)  # each step of a model prints the same lines again
def _fields(line: str) -> dict[str, Any]:
    values = {name: _value(value) for name, value in _FIELD.findall(line)}
    if line.startswith("Block dimension"):
        return {_SPLIT.get(name, name): value for name, value in values.items()}
    return values


def _value(text: str) -> Any:
    numbers = [int(number) for number in re.findall(r"-?\d+", text)]
    return numbers if text.startswith("[") else numbers[0]


def _tiler_call(kernel: str, values: dict[str, Any], line: str) -> tuple[ModelCall, Family]:
    if "ncFactor" in values:  # this template's struct has shorter names than its log
        values = {re.sub(r"(?<=In)Dim|(?<=Out)Dim", "", name): v for name, v in values.items()}
    numbers = {name: value for name, value in values.items() if isinstance(value, int)}
    key = numbers.get("tilingKey", numbers.get("key"))
    block_dim = numbers.get("coreNum") or tilings.block_dim_of(numbers)
    values = {name: v for name, v in values.items() if name not in ("tilingKey", "key", "coreNum")}
    inputs = [Described((), dtype) for dtype in re.findall(r"dtype: ?(DT_\w+)", line)]
    call = ModelCall(name=kernel, kernel=kernel, block_dim=block_dim, key=key, tiling=values)
    found = calls.attempt(tilings.from_tiling, kernel, "", values, key, inputs, ())
    family: Family = "A2" if "mDim" in values and "hoDim" not in values else "950"
    return calls.with_case(call, found, keep_kernel=True), family
