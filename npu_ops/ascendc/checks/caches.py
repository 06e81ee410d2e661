"""The scalar unit's data cache, replayed over a trace: lines that clash, and reads that miss.

Each core has a write-back cache of 64-byte lines that nothing keeps coherent. Copies bypass it.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from npu_ops.analysis.races import written
from npu_ops.ascendc.machine.layout import S, record_of
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.core.trace import Mode, Role, Trace
from npu_ops.cpu.jit import compiled_in_place

LINE = 64
_MOST = 256
_CORE_BITS = 20  # the key of a core's copy of a line is the line and then the core
_NAMES = [row.name for row in INSTRUCTIONS]
_FLUSH = _NAMES.index("DataCacheCleanAndInvalid")
_BYPASS = _NAMES.index("ReadGmByPassDCache"), _NAMES.index("WriteGmByPassDCache")

# One core's copy of one line. Masks have a bit for each byte, and writers are instructions.
_COPY = record_of("core held next dirty writer stale staler flushed flush_time flush_round")
_STORE = record_of("core mask writer round")


class Clash(NamedTuple):
    """All of one kind between two lines, shown by the first."""

    stale: bool  # a read that misses a write; else a write-back that undoes one
    first: int  # instructions
    second: int
    start: int
    stop: int
    count: int  # type: ignore[assignment]


@compiled_in_place
def _count(
    found: Any, rows: Any, stale: int, first: int, second: int, start: int, stop: int
) -> None:
    for clash in found:
        if clash[5] == 0:
            clash[0], clash[1], clash[2], clash[3], clash[4] = stale, first, second, start, stop
        if (
            clash[0] == stale
            and rows[clash[1]].site == rows[first].site
            and rows[clash[2]].site == rows[second].site
        ):
            clash[5] += 1
            return


@compiled_in_place
def _flush(copy: Any, time: int, meetings: int) -> None:
    if copy.dirty:
        copy.flushed, copy.flush_time, copy.flush_round = copy.dirty, time, meetings
    copy.held = copy.dirty = copy.stale = 0


@compiled_in_place
def _meet(
    found: Any, rows: Any, time: int, copies: Any, stores: Any, clocks: Any, access: tuple[int, ...]
) -> None:
    """One access to one line, against every core's copy of it."""
    start, stop, writes, cached = access
    core, mask = rows[time].core, -1 << start % LINE & ~(-2 << (stop - 1) % LINE)
    meetings, heard = clocks[core, 0], clocks[core, 1]
    for copy in copies:
        own = cached and copy.core == core
        if not writes:
            if (copy.stale if own else copy.dirty) & mask:
                _count(found, rows, 1, copy.staler if own else copy.writer, time, start, stop)
        elif own:
            if copy.stale & ~(copy.dirty | mask):
                _count(found, rows, 0, copy.staler, time, start, stop)
            copy.dirty, copy.stale, copy.writer = copy.dirty | mask, copy.stale & ~mask, time
        else:
            apart = copy.core == core or meetings > copy.flush_round or heard > copy.flush_time
            theirs = copy.dirty | (0 if apart else copy.flushed)
            if theirs and (mask & ~theirs or (not cached and copy.dirty)):
                _count(found, rows, 0, copy.writer, time, start, stop)
            if copy.held and not theirs:
                copy.stale, copy.staler = copy.stale | mask, time
    if writes and cached:
        for store in stores:
            apart = store.core == core or meetings > store.round or heard > store.writer
            if store.mask & ~mask and not apart:
                _count(found, rows, 0, store.writer, time, start, stop)
    elif writes:
        if stores[0].core != core:
            stores[1] = stores[0]
        latest = stores[0]
        latest.core, latest.mask, latest.writer, latest.round = core, mask, time, meetings


@compiled_in_place
def _is_cached(row: Any) -> bool:
    return bool(row.pipe == S and row.operation not in _BYPASS)


@compiled_in_place
def _list_keys(rows: Any, accesses: Any, ends: Any, latest: Any, keys: Any) -> int:
    """Put each copy's key in `keys`, mostly once, and count them. `latest` is by buffer."""
    found = 0
    for access in accesses:
        row = rows[access.instruction]
        if ends[access.buffer] and _is_cached(row):
            key = access.start // LINE << _CORE_BITS | row.core
            if key != latest[access.buffer]:
                keys[found] = latest[access.buffer] = key
                found += 1
    return found


@compiled_in_place
def _replay(
    rows: Any, begin: int, end: int, accesses: Any, ends: Any, keys: Any, state: Any, found: Any
) -> None:
    """`keys` are those of the copies, in order. `ends` are 0 for the buffers that do not count."""
    copies, stores, clocks, held, cursors = state
    at = 0
    for time in range(begin, end):
        row = rows[time]
        if row.role == Role.SYNC_CORES:
            clocks[row.core, 0] += 1
        elif row.role == Role.RECEIVE:
            clocks[row.core, 1] = time
        elif row.operation == _FLUSH and row.elements >= 0:
            key = row.elements << _CORE_BITS | row.core
            index = min(np.searchsorted(keys, key), len(keys) - 1)
            if keys[index] == key:
                _flush(copies[index], time, clocks[row.core, 0])
        elif row.operation == _FLUSH:
            while held[row.core] > 0:
                copy = copies[held[row.core] - 1]
                _flush(copy, time, clocks[row.core, 0])
                held[row.core], copy.next = copy.next, 0
        while at < len(accesses) and accesses[at].instruction == time:
            access, cached = accesses[at], _is_cached(row)
            for run in range(access.count if ends[access.buffer] else 0):
                start = access.start + run * access.stride
                stop = min(start + access.size, ends[access.buffer])
                first, key = cursors[access.buffer], start // LINE << _CORE_BITS
                if not (0 < first < len(keys) and keys[first - 1] < key <= keys[first]):
                    first = cursors[access.buffer] = np.searchsorted(keys, key)
                while first < len(keys) and max(start, (keys[first] >> _CORE_BITS) * LINE) < stop:
                    line, last = keys[first] >> _CORE_BITS, first
                    while last < len(keys) and keys[last] >> _CORE_BITS == line:
                        copy = copies[last]
                        last += 1
                        if cached and copy.core == row.core:
                            copy.held = 1
                            if copy.next == 0:  # not yet on its core's list
                                copy.next, held[row.core] = held[row.core] or -1, last
                    span = max(start, line * LINE), min(stop, line * LINE + LINE)
                    kind = int(access.mode != Mode.READ), int(cached)
                    _meet(found, rows, time, copies[first:last], stores[first], clocks, span + kind)
                    first = last
            at += 1


def clashes(trace: Trace, scalar_gm: bool) -> list[Clash]:
    """Caches are flushed at the end of each launch."""
    if not scalar_gm:
        return []
    ends = np.array([buffer.start + buffer.size for buffer in trace.buffers]) * trace.is_global
    found, rows = np.zeros((_MOST, 6), np.int64), trace.instructions
    for begin, end in pairwise(sorted({*trace.launches, len(rows)})):
        accesses = trace.accesses_of(range(begin, end))
        launch = trace if len(trace.launches) == 1 else replace(trace, accesses=accesses)
        watched, keys = ends * written(launch), np.empty(len(accesses), np.int64)
        keys = np.sort(keys[: _list_keys(rows, accesses, watched, np.full(len(ends), -1), keys)])
        if len(keys := keys[np.diff(keys, prepend=-1) > 0]):
            cores = int(rows["core"][begin:end].max()) + 1
            copies, stores = np.zeros(len(keys), _COPY), np.zeros((len(keys), 2), _STORE)
            copies["core"] = keys % 2**_CORE_BITS
            by_core = np.zeros((cores, 2), np.int64), np.zeros(cores, np.int64)
            state = copies, stores, *by_core, np.zeros(len(ends), np.int64)
            _replay(rows, begin, end, accesses, watched, keys, state, found)
    return [Clash(bool(stale), *rest) for stale, *rest in found.tolist() if rest[-1]]
