"""The profiler's tables, kernel_details.csv and op_summary.csv: from launches to calls."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import isfinite
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.chips import CHIPS, Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall
from npu_ops.models.launches import from_launch
from npu_ops.models.reports import COMMUNICATION, KernelTime, ModelReport
from npu_ops.models.tables import Column, Header, read_columns

DURATION = ("durationus", "taskdurationus")
SIDE_KERNELS = frozenset(
    "TransData Cast MemSet Transpose Slice StridedSlice AsStrided BroadcastTo TensorMove".split()  # noqa: SIM905
)
_TENSORS = [
    side + part for side in ("input", "output") for part in ("shapes", "datatypes", "formats")
]
_COLUMNS = {
    "name": ("name", "opname"),
    "time": DURATION,
    "device": ("deviceid",),
    "stream": ("streamid",),
    "kernel": ("type", "optype"),
    "engine": ("acceleratorcore", "tasktype"),
    "blocks": ("blockdim", "blocknum"),
    **{name: (name,) for name in _TENSORS},
}
_ENGINES = {
    **dict.fromkeys(("AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV"), "AI_CORE"),
    "HCCL": COMMUNICATION,
}
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+(\.\d*)?")

# A call: its rows, and the TransData rows that made its blocked inputs.
_Pattern = tuple[tuple[int, ...], tuple[int, ...]]


class _Row(NamedTuple):
    """What equal rows have in common."""

    name: str  # of the first
    function: str  # of aclnn; empty in a graph
    kernel: str
    engine: str
    block_dim: int | None
    inputs: tuple[Described, ...]
    outputs: tuple[Described, ...]
    is_side: bool


def read_profile(name: str, source: Path | bytes, header: Header) -> ModelReport:
    if not set(_COLUMNS["name"]) & set(header.names):
        raise CaseError("the table has durations but no column Name or Op Name")
    columns = read_columns(source, header, _COLUMNS)
    times, kept, notes = _times(columns, header)
    stream = _distinct([columns["device"].codes, columns["stream"].codes])[1]
    order = kept[np.argsort(stream[kept], kind="stable")]
    rows, kinds = _rows(columns)
    found = _calls(rows, kinds[order], stream[order], times[order], order, columns["name"])
    launches, spent = np.bincount(kinds[kept]), np.bincount(kinds[kept], times[kept])
    totals: dict[str, tuple[int, float]] = {}
    for row, number, time in zip(rows, launches.tolist(), spent.tolist(), strict=False):
        before = totals.get(row.kernel, (0, 0.0))
        totals[row.kernel] = before[0] + number, before[1] + time
    kernels = [KernelTime(kernel, n, round(time, 6)) for kernel, (n, time) in totals.items() if n]
    soc, why = _likely_chip(rows, launches.tolist(), header)
    return ModelReport(
        kind="profile",
        name=name,
        calls=found,
        recorded_on=soc,
        total_us=round(float(times.sum()), 6),
        kernels=tuple(sorted(kernels, key=lambda each: -each.time_us)),
        engines=_engines(columns["engine"], kept),
        notes=(*notes, why, *_remarks(rows)),
    )


def _engines(column: Column, kept: Array) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for engine, number in zip(
        column.values, np.bincount(column.codes[kept]).tolist(), strict=False
    ):
        rows[engine.upper() or "N/A"] += number
    return dict((+rows).most_common())


def _remarks(rows: Sequence[_Row]) -> Iterator[str]:
    if not any(row.inputs for row in rows):
        yield "This profile has no shapes. To plan its calls, record one at Level1."
    if any(row.engine in ("HCCL", COMMUNICATION) for row in rows):
        yield "Communication overlaps other rows, so it is in the total but in no share."


def _times(columns: dict[str, Column], header: Header) -> tuple[Array, Array, list[str]]:
    """Each row's duration, the rows that are launches, and remarks."""
    (texts, codes), (names, named) = columns["time"], columns["name"]
    commas = [text for text in texts if "," in text]
    has_point = any("." in text and "," not in text.partition(".")[2] for text in texts)
    decimal_comma = not has_point or not all(map(_GROUPED.fullmatch, commas))
    if (
        commas
        and not has_point
        and header.delimiter == ","
        and all(map(_GROUPED.fullmatch, commas))
    ):
        raise CaseError(f"is the duration {commas[0]!r} in thousands? Write it without a comma")
    marks = str.maketrans(",", ".", ". \xa0") if commas and decimal_comma else {ord(","): None}
    values = np.array([_duration(text, marks) for text in texts])[codes]
    # A spreadsheet adds empty rows and a total, and files that are joined repeat the header.
    others = ("", "total", "sum", "grand total", "name", "op name")
    typed = np.array([bool(kernel) for kernel in columns["kernel"].values])[columns["kernel"].codes]
    is_launch = np.array([name.lower() not in others for name in names])[named]
    is_launch |= typed & np.isfinite(values)
    for row in np.flatnonzero(is_launch & np.isnan(values))[:1].tolist():
        raise CaseError(
            f"row {row + 1:,} has the duration {texts[codes[row]]!r:.40}, no time in us"
        )
    if not is_launch.any():
        raise CaseError("the table has a header but no rows")
    untimed = int(np.count_nonzero(is_launch & np.array([not text for text in texts])[codes]))
    notes = [f"No duration is given for {count(untimed, 'row')}, which we count as 0."] * bool(
        untimed
    )
    return np.where(is_launch, values, 0), np.flatnonzero(is_launch), notes


def _duration(text: str, marks: dict[int, int | None] | dict[int, None]) -> float:
    try:
        value = float(text.translate(marks) if "," in text else text or 0)
    except ValueError:
        return np.nan
    return value if 0 <= value < 1e18 else np.nan


def _distinct(columns: Sequence[Array]) -> tuple[Array, Array]:
    """The first row of each different combination of codes, and each row's combination."""
    key, size = np.zeros(len(columns[0]), np.int64), 1
    for codes in columns:
        if size * (width := int(codes.max()) + 1) >= 2**62:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        key, size = key * width + codes, size * width
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    return first, inverse


def _rows(columns: dict[str, Column]) -> tuple[list[_Row], Array]:
    """The different rows, and which of them each row is. A graph's names only count its nodes."""
    names, named = columns["name"]
    is_typed = any(columns["kernel"].values)
    stems: dict[str, int] = {}
    stem_of = np.array([stems.setdefault(_stem(name, is_typed), len(stems)) for name in names])
    keys = ("name", "kernel", "engine", "blocks", *_TENSORS)
    first, kinds = _distinct([stem_of[named], *(columns[key].codes for key in keys[1:])])
    cells = [[columns[key].values[at] for at in columns[key].codes[first].tolist()] for key in keys]
    return [_row(*each) for each in zip(*cells, strict=True)], kinds


def _stem(name: str, is_typed: bool) -> str:
    if name.startswith("hcom_"):
        return name.rstrip("0123456789_")
    return (
        name if name.startswith("aclnn") or not is_typed else "trans_" * name.startswith("trans_")
    )


def _row(name: str, kernel: str, engine: str, blocks: str, *tensors: str) -> _Row:
    function = name.partition("_")[0] if name.startswith("aclnn") else ""
    kernel = kernel or (name.rpartition("_")[2] if function else "unknown")
    engine = engine.upper() or ("AI_CPU" if "AiCpu" in name else "AI_CORE" * ("AiCore" in name))
    made_by_graph = kernel in ("TransData", "MemSet") or name.startswith("trans_")
    # One that falls to AI_CPU is what a porter looks for, so it is not folded away.
    is_side = kernel in SIDE_KERNELS and bool(function or made_by_graph) and engine != "AI_CPU"
    block_dim = int(whole[1]) if (whole := re.fullmatch(r"(\d{1,9})([.,]0*)?", blocks)) else 0
    inputs, outputs = _tensors(*tensors[:3]), _tensors(*tensors[3:])
    return _Row(name, function, kernel, engine, block_dim or None, inputs, outputs, is_side)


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


def _call_starts(rows: Sequence[_Row], kinds: Array, begins: Array) -> Array:
    """Cut the launches into calls, each of one main kernel with its side kernels.

    `begins` marks each launch whose function or stream is not that of the one before.
    """

    @cache
    def trailing(main: int, sides: tuple[int, ...], following: int) -> int:
        """How many of the side kernels between two calls undo what was done for the first."""
        made = rows[main].outputs
        for at, side in enumerate(rows[kind] for kind in sides):
            feeds = any(t.is_blocked or t in rows[following].inputs for t in side.outputs)
            undoes = bool(side.inputs) and side.inputs[0] in made
            if not undoes or (feeds and not side.inputs[0].is_blocked):
                return at
            made = (*made, *side.outputs)
        return len(sides)

    is_main, run = ~np.array([row.is_side for row in rows])[kinds], np.cumsum(begins)
    starts = begins | (np.bincount(run, is_main)[run] == 0)
    mains = np.flatnonzero(is_main)
    last, later = mains[:-1], mains[1:]
    starts[later[later == last + 1]] = True
    parted, listed = (later > last + 1) & (run[last] == run[later]), kinds.tolist()
    for before, at in zip(last[parted].tolist(), later[parted].tolist(), strict=True):
        sides = trailing(listed[before], tuple(listed[before + 1 : at]), listed[at])
        starts[before + 1 + sides] = True
    return np.flatnonzero(starts)


def _patterns(rows: Sequence[_Row], kinds: Array, starts: Array) -> tuple[list[_Pattern], Array]:
    """The different calls, and which of them each call is."""
    blocked = [[each for each in row.inputs if each.is_blocked] for row in rows]
    lays_out = [row.kernel == "TransData" and bool(row.outputs) for row in rows]
    is_plain = ~(np.array(lays_out) | [bool(each) for each in blocked])
    stops = np.append(starts[1:], len(kinds))
    is_simple = (stops == starts + 1) & is_plain[kinds[starts]]
    simple, which = np.unique(kinds[starts[is_simple]]), np.empty(len(starts), np.int64)
    which[is_simple] = np.searchsorted(simple, kinds[starts[is_simple]])
    patterns: dict[_Pattern, int] = {((kind,), ()): at for at, kind in enumerate(simple.tolist())}
    latest: dict[Described, int] = {}  # a weight may have been laid out for an earlier call
    listed, others = kinds.tolist(), []
    for start, stop in zip(starts[~is_simple].tolist(), stops[~is_simple].tolist(), strict=True):
        members, earlier = tuple(listed[start:stop]), []
        for kind in members:
            if lays_out[kind]:
                latest[rows[kind].outputs[0]] = kind
            elif blocked[kind]:
                earlier += [latest[each] for each in blocked[kind] if each in latest]
        others.append(patterns.setdefault((members, tuple(earlier)), len(patterns)))
    which[~is_simple] = others
    return list(patterns), which


def _calls(
    rows: Sequence[_Row], kinds: Array, streams: Array, times: Array, order: Array, names: Column
) -> list[ModelCall]:
    """The arrays are in the order of the streams; `order` has each one's row in the file."""
    function = np.unique([row.function for row in rows], return_inverse=True)[1][kinds]
    begins = (np.diff(function, prepend=-1) != 0) | (np.diff(streams, prepend=-1) != 0)
    starts = _call_starts(rows, kinds, begins)
    patterns, which = _patterns(rows, kinds, starts)
    is_side = np.array([row.is_side for row in rows])[kinds]
    spent, aside = (
        np.bincount(which, np.add.reduceat(t, starts)) for t in (times, times * is_side)
    )
    offsets = np.array([_main([rows[kind] for kind in members]) for members, _ in patterns])
    main_rows = order[starts + offsets[which]]
    first_row = np.full(len(patterns), order.max())
    np.minimum.at(first_row, which, main_rows)
    called: list[list[str]] = [[] for _ in patterns]
    for at in np.sort(_distinct([which, names.codes[main_rows]])[0]).tolist():
        if len(known := called[which[at]]) < calls.MAX_NAMES:
            known.append(names.values[names.codes[main_rows[at]]])
    found = [
        replace(
            _call([rows[kind] for kind in members], [rows[kind] for kind in earlier]),
            names=tuple(called[at]),
            count=number,
            time_us=round(float(spent[at]), 6),
            side_us=0 if len(members) == 1 else round(float(aside[at]), 6),
        )
        for at, ((members, earlier), number) in enumerate(
            zip(patterns, np.bincount(which).tolist(), strict=True)
        )
    ]
    return calls.counted(replace(found[at], name=called[at][0]) for at in np.argsort(first_row))


def _main(members: Sequence[_Row]) -> int:
    return next((at for at, row in enumerate(members) if not row.is_side), 0)


def _call(members: list[_Row], earlier: list[_Row]) -> ModelCall:
    at = _main(members)
    main, before, after = members[at], members[:at], members[at + 1 :]
    call = ModelCall(
        name=main.name,
        kernel=main.kernel,
        shapes=calls.shapes_text(main.inputs),
        device_engine=_ENGINES.get(main.engine, main.engine) or None,
        block_dim=main.block_dim,
    )
    if not main.inputs:
        return calls.with_case(call, "The profile gives no shapes for it.")
    sources = {
        side.outputs[0]: side.inputs[0]
        for side in (*earlier, *before)
        if side.kernel == "TransData" and side.inputs and side.outputs
    }
    results = {side.inputs[0]: side.outputs[0] for side in after if side.inputs and side.outputs}
    inputs = [sources.get(each, each) if each.is_blocked else each for each in main.inputs]
    outputs = [results.get(each, each) if each.is_blocked else each for each in main.outputs]
    if main.function == "aclnnConvolution":  # the caller's bias is the one before its Cast
        casts = {side.outputs: side.inputs for side in before if side.kernel == "Cast"}
        inputs[2:3] = [casts.get((each,), (each,))[0] for each in inputs[2:3]]
    found = calls.attempt(from_launch, main.kernel, main.function, inputs, outputs)
    return calls.with_case(call, found, keep_kernel=True)


def _likely_chip(
    rows: Sequence[_Row], launches: list[int], header: Header
) -> tuple[Chip | None, str]:
    """No column names the chip, but large launches take all of its vector cores."""
    sizes = {each.vector_cores for each in CHIPS.values() if each.family != "310P"}
    dims: Counter[int] = Counter()
    for row, number in zip(rows, launches, strict=False):
        if row.engine in ("AI_VECTOR_CORE", "MIX_AIV") and row.block_dim in sizes:
            dims[row.block_dim] += number
    if not dims:
        return None, "The profile does not show its chip, so name yours."
    ((cores, _),) = dims.most_common(1)
    clocks = []
    for cells in header.first_rows:
        with suppress(KeyError, ValueError, ZeroDivisionError):
            blocks = float(cells.get("blockdim") or cells["blocknum"])
            mhz = float(cells["aivtotalcycles"]) / float(cells["aivtimeus"]) / blocks
            clocks += [mhz] * isfinite(mhz)
    alike = [each for each in CHIPS.values() if each.vector_cores == cores]
    soc = (
        min(alike, key=lambda each: abs(each.mhz - round(median(clocks), -1)))
        if clocks
        else alike[0]
    )
    clock = f" at {median(clocks):,.0f} MHz" if clocks else ""
    return soc, f"The device has {cores} vector cores{clock}; our nearest chip is the {soc.name}."
