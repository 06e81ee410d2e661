"""The profiler's tables, kernel_details.csv and op_summary.csv: from rows to launches."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from pathlib import Path
from statistics import median

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.chips import CHIPS, Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.models.calls import Described
from npu_ops.models.headers import DURATION, Header
from npu_ops.models.reports import COMMUNICATION, KernelTime, ModelReport
from npu_ops.models.side_kernels import Kinds, LaunchKind, grouped
from npu_ops.models.tables import NO_ROWS, Column, Table, equal_rows, read_table

SIDE_KERNELS = frozenset(
    "TransData Cast MemSet Transpose Slice StridedSlice AsStrided BroadcastTo TensorMove".split()  # noqa: SIM905
)
_TENSORS = [
    side + part for side in ("input", "output") for part in ("shapes", "datatypes", "formats")
]
_KIND_COLUMNS = {
    "name": ("name", "opname"),
    "kernel": ("type", "optype"),
    "engine": ("acceleratorcore", "tasktype"),
    "blocks": ("blockdim", "blocknum"),
    **{name: (name,) for name in _TENSORS},
}
_COLUMNS = {**_KIND_COLUMNS, "time": DURATION, "device": ("deviceid",), "stream": ("streamid",)}
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+(\.\d*)?")
# A spreadsheet adds empty rows and a total, and files that are joined repeat the header.
_NO_LAUNCH = ("", "total", "sum", "grand total", "name", "op name")
_LONGEST_US = 1e18


def read_profile(name: str, source: Path | bytes, header: Header) -> ModelReport:
    if not set(_COLUMNS["name"]) & set(header.names):
        raise CaseError("the table has durations but no column Name or Op Name")
    table = read_table(source, header, _COLUMNS, varied=["time"])
    columns = {key: table.texts(key) for key in _KIND_COLUMNS}
    times, kept, untimed = _times(table, columns, header)
    streams = equal_rows(table.texts("device").codes, table.texts("stream").codes).codes
    order = kept[np.argsort(streams[kept], kind="stable")]
    kinds, launches = _kinds(columns)
    counts, spent = (np.bincount(launches[kept], w, len(kinds)) for w in (None, times[kept]))
    soc, why = _likely_chip(kinds, counts.tolist(), header)
    return ModelReport(
        kind="profile",
        name=name,
        calls=grouped(kinds, order, launches, streams, times, columns["name"]),
        recorded_on=soc,
        total_us=round(float(times[kept].sum()), 6),
        kernels=_kernel_times(kinds, counts.tolist(), spent.tolist()),
        engines=_engines(columns["engine"], kept),
        notes=tuple(_notes(kinds, untimed, why)),
    )


def _engines(column: Column, rows: Array) -> dict[str, int]:
    engines: Counter[str] = Counter()
    for code, number in enumerate(np.bincount(column.codes[rows]).tolist()):
        engines[column.values[code].upper() or "N/A"] += number
    return dict((+engines).most_common())


def _kernel_times(kinds: Kinds, counts: list[int], spent: list[float]) -> tuple[KernelTime, ...]:
    totals: dict[str, tuple[int, float]] = {}
    for kind, number, time in zip(kinds, counts, spent, strict=True):
        before = totals.get(kind.kernel, (0, 0.0))
        totals[kind.kernel] = before[0] + number, before[1] + time
    kernels = [KernelTime(kernel, n, round(time, 6)) for kernel, (n, time) in totals.items() if n]
    return tuple(sorted(kernels, key=lambda each: -each.time_us))


def _notes(kinds: Kinds, untimed: int, about_chip: str) -> Iterator[str]:
    if untimed:
        yield f"No duration is given for {count(untimed, 'row')}, which we count as 0."
    yield about_chip
    if not any(kind.inputs for kind in kinds):
        yield "This profile has no shapes. To plan its calls, record one at Level1."
    if any(kind.our_engine == COMMUNICATION for kind in kinds):
        yield "Communication overlaps other rows, so it is in the total but in no share."


def _times(table: Table, columns: Mapping[str, Column], header: Header) -> tuple[Array, Array, int]:
    """Each row's duration, the rows that are launches, and how many of those give no duration."""
    times, is_empty = table.numbers("time"), np.zeros(table.rows, bool)
    if times is None:
        texts, codes = table.texts("time")
        times = np.array(_typed_durations(texts, header.delimiter))[codes]
        is_empty = np.array([not text for text in texts])[codes]
    is_time = (times >= 0) & (times < _LONGEST_US)
    names, kernels = columns["name"], columns["kernel"]
    is_launch = np.array([name.lower() not in _NO_LAUNCH for name in names.values])[names.codes]
    is_launch |= is_time & np.array(list(map(bool, kernels.values)))[kernels.codes]
    if (odd := np.flatnonzero(is_launch & ~is_time)[:1]).size:
        (text,) = table.texts("time").at(odd)
        raise CaseError(f"row {odd[0] + 1:,} has the duration {text!r:.40}, no time in us")
    if not is_launch.any():
        raise CaseError(NO_ROWS)
    return times, np.flatnonzero(is_launch), int(np.count_nonzero(is_launch & is_empty))


def _typed_durations(texts: Sequence[str], delimiter: str) -> list[float]:
    """As a spreadsheet writes them: 1,500.25 or 1.500,25. Empty is 0, and no number is NaN."""
    commas = [text for text in texts if "," in text]
    has_point = any("." in text and "," not in text.partition(".")[2] for text in texts)
    grouped_by_commas = all(map(_GROUPED.fullmatch, commas))
    if commas and grouped_by_commas and not has_point and delimiter == ",":
        raise CaseError(f"is the duration {commas[0]!r} in thousands? Write it without a comma")
    in_thousands = has_point and grouped_by_commas
    marks = str.maketrans("", "", ",") if in_thousands else str.maketrans(",", ".", ". \xa0")

    def duration(text: str) -> float:
        with suppress(ValueError):
            return float(text.translate(marks) if "," in text else text or 0)
        return np.nan

    return list(map(duration, texts))


def _kinds(columns: Mapping[str, Column]) -> tuple[list[LaunchKind], Array]:
    """The different rows, and which of them each row is. A graph's names only count its nodes."""
    names, *others = columns.values()
    is_typed = any(columns["kernel"].values)
    stems: dict[str, int] = {}
    stem_of = np.array([stems.setdefault(_stem(n, is_typed), len(stems)) for n in names.values])
    launches, firsts = equal_rows(stem_of[names.codes], *(each.codes for each in others))
    return list(map(_kind, *(column.at(firsts) for column in columns.values()))), launches


def _stem(name: str, is_typed: bool) -> str:
    if name.startswith("hcom_"):
        return name.rstrip("0123456789_")
    if name.startswith("aclnn") or not is_typed:
        return name
    return "trans_" if name.startswith("trans_") else ""


def _kind(name: str, kernel: str, engine: str, blocks: str, *tensors: str) -> LaunchKind:
    function = name.partition("_")[0] if name.startswith("aclnn") else ""
    kernel = kernel or (name.rpartition("_")[2] if function else "unknown")
    engine = engine.upper() or ("AI_CPU" if "AiCpu" in name else "AI_CORE" * ("AiCore" in name))
    made_by_graph = kernel in ("TransData", "MemSet") or name.startswith("trans_")
    # One that falls to AI_CPU is what a porter looks for, so it is not folded away.
    is_side = kernel in SIDE_KERNELS and bool(function or made_by_graph) and engine != "AI_CPU"
    block_dim = int(whole[1]) if (whole := re.fullmatch(r"(\d{1,9})([.,]0*)?", blocks)) else 0
    inputs, outputs = _tensors(*tensors[:3]), _tensors(*tensors[3:])
    return LaunchKind(function, kernel, engine, block_dim or None, inputs, outputs, is_side)


@lru_cache(256)  # one launch's outputs are the next one's inputs
def _tensors(shapes: str, dtypes: str, formats: str) -> tuple[Described, ...]:
    cells = [cell.strip('"').split(";") for cell in (shapes, dtypes, formats)]
    layouts = [*cells[2], *["ND"] * len(cells[1])]
    with suppress(ValueError):
        return tuple(
            Described(tuple(map(int, filter(str.strip, shape.split(",")))), dtype.strip(), layout)
            for shape, dtype, layout in zip(cells[0], cells[1], layouts, strict=False)
            if dtype and "UNDEFINED" not in dtype
        )
    return ()


def _likely_chip(kinds: Kinds, counts: list[int], header: Header) -> tuple[Chip | None, str]:
    """No column names the chip, but large launches take all of its vector cores."""
    sizes = {each.vector_cores for each in CHIPS.values() if each.family != "310P"}
    dims: Counter[int] = Counter()
    for kind, number in zip(kinds, counts, strict=True):
        if kind.engine in ("AI_VECTOR_CORE", "MIX_AIV") and kind.block_dim in sizes:
            dims[kind.block_dim] += number
    if not dims:
        return None, "The profile does not show its chip, so name yours."
    ((cores, _),) = dims.most_common(1)
    alike = [each for each in CHIPS.values() if each.vector_cores == cores]
    if not (clocks := list(_clocks(header))):
        soc = alike[0]
        return soc, f"The device has {cores} vector cores; our nearest chip is the {soc.name}."
    mhz = median(clocks)
    soc = min(alike, key=lambda each: abs(each.mhz - round(mhz, -1)))
    return soc, (
        f"The device has {cores} vector cores at {mhz:,.0f} MHz; "
        f"our nearest chip is the {soc.name}."
    )


def _clocks(header: Header) -> Iterator[float]:
    """In MHz, by the cycles and the times of the first rows."""
    for cells in header.first_rows() if "aivtotalcycles" in header.names else ():
        with suppress(KeyError, ValueError, ZeroDivisionError):
            blocks = float(cells.get("blockdim") or cells["blocknum"])
            if isfinite(mhz := float(cells["aivtotalcycles"]) / float(cells["aivtimeus"]) / blocks):
                yield mhz
