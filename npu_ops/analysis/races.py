"""The one race checker. It judges by order alone, so no lucky timing can hide a race.

An access is checked against the last write to its bytes, and a write against the reads since then
too. A write thus hides the earlier accesses of its own core, and those of others that it is sure to
follow: what races with one of those races with the write as well, or the two raced already.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.analysis import shadow
from npu_ops.analysis.banks import Clocks, Shadow, Tally, assign_banks, census
from npu_ops.analysis.shadow import LANES
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Dependency
from npu_ops.core.trace import Role, Trace

Table = NDArray[np.int64]
KINDS: tuple[Dependency, ...] = ("RAW", "WAR", "WAW")

MAX_RACES = 4096
MAX_CONTESTED = 100_000
MAX_SIGNAL_CLOCKS = 1 << 23  # cores that signal, times those cores and their channels
_NEVER = np.iinfo(np.int64).max


class Race(NamedTuple):
    """All races of one kind between two sites in one memory, shown by the first of them."""

    kind: Dependency
    first: int  # rows of `Trace.accesses`
    second: int
    start: int  # the first contested bytes
    stop: int
    count: int  # type: ignore[assignment]  # instructions that came second in it
    between_cores: bool


def races(trace: Trace, auto_sync: bool = True) -> list[Race]:
    """In the order in which they first occur.

    With `auto_sync`, V keeps its own order, and S and another pipe get a flag wherever they share
    a buffer. A scalar store to global memory gets none.
    """
    tallies, rows = _first_tally(trace, auto_sync)
    keys, counts = tallies[:, shadow.KEY].tolist(), tallies[:, shadow.COUNT].tolist()
    return [
        Race(KINDS[key & 3], first, second, start, stop, count, bool(key & 4))
        for key, count, (first, second, start, stop, _) in zip(
            keys, counts, rows.tolist(), strict=True
        )
    ]


def contested(trace: Trace, auto_sync: bool = True) -> Table:
    """Rows of (first access, second access, start, stop, number in `races`), by second instruction.

    Past MAX_CONTESTED rows, the races that have most keep an even sample, with their first.
    """
    tallies, rows = _first_tally(trace, auto_sync)
    if not len(tallies):
        return rows
    pieces, share = tallies[:, shadow.PIECES], MAX_CONTESTED
    while np.minimum(pieces, share).sum() > MAX_CONTESTED:
        share = share * 7 // 8
    return _tally(trace, auto_sync, -(-pieces // share))[1]


def touched(trace: Trace) -> Table:
    """[buffer, writes] is the start and the stop of the bytes touched, reversed if none are."""
    if touched not in trace.memo:
        spans = np.tile(np.array([_NEVER, -_NEVER], np.int64), (len(trace.buffers), 2, 1))
        shadow.survey(trace.accesses, spans)
        trace.memo[touched] = spans
    return np.asarray(trace.memo[touched])


def written(trace: Trace) -> NDArray[np.bool_]:
    """For each buffer, whether anything writes to it."""
    return np.asarray(touched(trace)[:, 1, 0] != _NEVER)


def _first_tally(trace: Trace, auto_sync: bool) -> tuple[Table, Table]:
    if (key := (races, auto_sync)) not in trace.memo:
        trace.memo[key] = _tally(trace, auto_sync, np.empty(0, np.int64))
    tallies, rows = trace.memo[key]
    return tallies, rows


def _tally(trace: Trace, auto_sync: bool, every: Table) -> tuple[Table, Table]:
    """Each race's tally, and rows for one in `every` of its pieces; by default, for the first."""
    origins = _origins(trace)
    edges = sorted({0, *trace.launches, len(trace.instructions)})
    nodes_per_cell = 8
    while True:
        tally = Tally(
            np.zeros(2, np.int64),
            np.zeros(4 * MAX_RACES, np.int32),
            np.zeros((MAX_RACES, shadow.KEPT + 1), np.int64),
            np.empty((MAX_CONTESTED if len(every) else MAX_RACES, 5), np.int64),
        )
        tally.races[:, shadow.EVERY] = _NEVER
        tally.races[: len(every), shadow.EVERY] = every
        if all(
            _check(trace, begin, end, origins, auto_sync, tally, nodes_per_cell)
            for begin, end in pairwise(edges)
        ):
            return tally.races[: tally.sizes[shadow.RACES]], tally.rows[: tally.sizes[shadow.ROWS]]
        nodes_per_cell *= 8


def _origins(trace: Trace) -> Table:
    """Where each buffer's memory starts among all addresses; -1 for an input that none writes."""
    names = list(dict.fromkeys(["GM", *(buffer.memory for buffer in trace.buffers)]))
    memories = np.array([names.index(buffer.memory) for buffer in trace.buffers], np.int64)
    origins = (memories << shadow.MEMORY_SHIFT) + shadow.ORIGIN
    spans = touched(trace)
    stored = spans[memories == 0, 1]
    for buffer in np.flatnonzero(memories == 0):
        low, high = spans[buffer, :, 0].min(), spans[buffer, :, 1].max()
        if not ((stored[:, 0] < high) & (low < stored[:, 1])).any():
            origins[buffer] = -1
    return origins


def _check(
    trace: Trace,
    begin: int,
    end: int,
    origins: Table,
    auto_sync: bool,
    tally: Tally,
    nodes_per_cell: int,
) -> bool:
    """One launch, which shares nothing with the others."""
    instructions, accesses = trace.instructions, trace.accesses
    first_row, stop_row = trace.first_access(begin), trace.first_access(end)
    edges = _edges(trace, accesses[first_row:stop_row], origins, auto_sync)
    if not len(edges):
        return True
    launch = instructions[begin:end]
    cores, events, sets, signals = census(launch)
    last, banks, free = np.full((3, cores), -1, np.int64)
    count = assign_banks(launch, last, banks, free)
    party, channels = _signalling(launch if signals else launch[:0], cores)
    parties = party.max() + 1
    clocks = Clocks(
        np.zeros((count, LANES, LANES), np.int32),
        np.zeros((count, LANES * LANES * events, 3), np.int32),
        np.zeros((sets + 1, LANES + 1), np.int32),
        np.zeros((count, len(origins), LANES, 2), np.int32),
        party,
        channels,
        np.zeros((len(channels), parties, LANES), np.int32),
        np.zeros((parties, parties, LANES), np.int32),
    )
    local_cells = len(edges) - int(np.searchsorted(edges, 1 << shadow.MEMORY_SHIFT))
    cells = len(edges) + (count - 1) * local_cells
    cells_of = Shadow(
        edges,
        np.zeros(len(origins), np.int64),
        np.zeros(_cache_size(len(edges)), np.int64),
        np.zeros((cells, 2), np.int32),
        np.empty((min(cells, 1 << 20) * nodes_per_cell + 2 * cells, 4), np.int32),
        local_cells,
    )
    arguments = origins, banks, auto_sync, clocks, cells_of, tally, first_row
    return bool(shadow.check(instructions, accesses, begin, end, *arguments))


def _cache_size(items: int) -> int:
    return min(8 << items.bit_length(), 1 << 16)


def _edges(trace: Trace, accesses: NDArray[Any], origins: Table, auto_sync: bool) -> Table:
    """Every address at which a watched run starts or stops, ascending."""
    room = 2 * len(accesses)
    while True:
        seen, edges = np.zeros(_cache_size(room), np.int64), np.empty(room, np.int64)
        room = shadow.list_edges(trace.instructions, accesses, origins, auto_sync, seen, edges)
        if room <= len(edges):
            (edges := edges[:room]).sort()
            return np.asarray(edges[np.append(True, edges[1:] != edges[:-1])[:room]])
        room *= 2


def _signalling(launch: NDArray[Any], cores: int) -> tuple[Table, Table]:
    """A number for each core that uses a channel with both ends, and those channels."""
    signals, receipts = (launch[launch["role"] == role] for role in (Role.SIGNAL, Role.RECEIVE))
    channels = np.intersect1d(signals["elements"], receipts["elements"]).astype(np.int64)
    ends = np.concatenate([signals, receipts])
    users = np.unique(ends["core"][np.isin(ends["elements"], channels)])
    if len(users) * (len(users) + len(channels)) > MAX_SIGNAL_CLOCKS:
        raise CaseError(
            f"{len(users):,} blocks signal each other on {len(channels):,} channels, "
            "which is more than the race check can follow"
        )
    party = np.full(cores, -1, np.int64)
    party[users] = np.arange(len(users))
    return party, np.append(channels, _NEVER)
