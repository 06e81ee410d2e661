"""The loops of the race checker: vector clocks, and a shadow of memory in cells.

A cell is a stretch of bytes that no access begins or ends within. It keeps two lists, of its reads
and of its writes. A clock holds, for each pipe, the instruction before which all of that pipe's
have ended. A running core keeps its clocks, flags and local cells in a bank, which passes to
another core when it is done.
"""

from typing import Any

import numpy as np

from npu_ops.analysis.banks import Clocks, Shadow, Tally
from npu_ops.core.arrays import Array
from npu_ops.core.steps import PIPES
from npu_ops.core.trace import Mode, Role
from npu_ops.cpu.jit import compiled_in_place

S, V, M = (PIPES.index(pipe) for pipe in ("S", "V", "M"))
SCALAR_LOADS = len(PIPES)  # they end as they are handed out, so they have a lane of their own
LANES = SCALAR_LOADS + 1
SYNCED = len(PIPES)  # in `used`: S has caught up with the other pipes on this buffer
WORK, SET, WAIT, BARRIER, BARRIER_ALL, SYNC_CORES, SIGNAL, RECEIVE, NOTE = map(int, Role)
READ, ATOMIC = int(Mode.READ), int(Mode.ATOMIC)
RAW, WAR, WAW = range(3)
_wide: Any = np.int64  # numba's `int` leaves a narrow integer as it is

MEMORY_SHIFT = 56  # an address is its memory's number and then its byte; global memory is 0
ORIGIN = 1 << (MEMORY_SHIFT - 1)
RIVALS = 32  # an access to one cell is reported against at most so many earlier ones

NEXT, ROW, INDEX, TAG = range(4)  # a list's node; the tag is core << 4 | lane << 1 | atomic
HEAD, TAIL, OWED = range(3)  # a flag: its pending sets, and the waits that came before theirs
KEY, COUNT, PIECES, EVERY, LATER, FIRST, SECOND, STOP, KEPT = range(9)  # a race's tally
RACES, ROWS = range(2)


@compiled_in_place
def _hash(key: int, size: int) -> int:
    return (key * 0x2545F4914F6CDD1D >> 40) & (size - 1)


@compiled_in_place
def _runs(access: Any) -> tuple[Any, Any]:
    """The count and size of an access's runs, with those that touch joined."""
    count, size = _wide(access["count"]), _wide(access["size"])
    if count <= 0 or size <= 0:
        return 0, 0
    if 0 <= access["stride"] <= size:
        return 1, (count - 1) * access["stride"] + size
    return count, size


@compiled_in_place
def _hull(access: Any) -> tuple[int, int]:
    reach = (access["count"] - 1) * access["stride"]
    return access["start"] + min(reach, 0), access["start"] + max(reach, 0) + access["size"]


@compiled_in_place
def _overwritten(accesses: Array, row: int, start_row: int, stop_row: int) -> bool:
    """Whether one of these rows may write what `row` reads."""
    low, high = _hull(accesses[row])
    for other in range(start_row, stop_row):
        start, stop = _hull(accesses[other])
        if accesses[other]["mode"] != READ and start < high and low < stop:
            return True
    return False


@compiled_in_place
def survey(accesses: Array, spans: Array) -> None:
    """Widen spans[buffer, writes] to the least and the greatest address touched."""
    for row in range(len(accesses)):
        access = accesses[row]
        buffer, writes = access["buffer"], int(access["mode"] != READ)
        low, high = _hull(access)
        if low < spans[buffer, writes, 0]:
            spans[buffer, writes, 0] = low
        if high > spans[buffer, writes, 1]:
            spans[buffer, writes, 1] = high


@compiled_in_place
def _watched(origin: int, pipe: int, auto_sync: bool) -> bool:
    """Automatic sync covers all that S does to a core's own memory."""
    return origin >= 0 and not (auto_sync and pipe == S and origin != ORIGIN)


@compiled_in_place
def list_edges(
    instructions: Array, accesses: Array, origins: Array, auto_sync: bool, seen: Array, edges: Array
) -> int:
    """Put the ends of all runs in `edges` while it has room, mostly once each, and count them."""
    found = 0
    for row in range(len(accesses)):
        access = accesses[row]
        origin = origins[access["buffer"]]
        if _watched(origin, instructions[access["instruction"]]["pipe"], auto_sync):
            count, size = _runs(access)
            for end in range(2 * count):
                edge = origin + access["start"] + (end >> 1) * access["stride"] + (end & 1) * size
                slot = _hash(edge, len(seen))
                if seen[slot] != edge:
                    seen[slot] = edge
                    if found < len(edges):
                        edges[found] = edge
                    found += 1
    return found


@compiled_in_place
def _search(values: Array, value: int, near: int) -> int:
    """The first that is not less, or else the last. It is quick if that is just after `near`."""
    low, high, step = 0, near, 1
    while high < len(values) - 1 and values[high] < value:
        low, high, step = high + 1, min(high + step, len(values) - 1), 4 * step
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@compiled_in_place
def _learn(known: Array, bank: int, target: int, source: int, index: int) -> None:
    """A set and its wait, side by side at `index`."""
    for lane in range(LANES):
        known[bank, target, lane] = max(known[bank, target, lane], known[bank, source, lane])
    known[bank, target, source] = index


@compiled_in_place
def _cross_cores(clocks: Clocks, step: Any, bank: int, index: int) -> None:
    """A signal carries all that its pipe knows, also of other cores."""
    me, pipe = clocks.party[step["core"]], step["pipe"]
    channel = _search(clocks.channels, _wide(step["elements"]), _wide(0))
    if me < 0 or clocks.channels[channel] != step["elements"]:
        return
    sent, heard, known = clocks.sent, clocks.heard, clocks.known
    for lane in range(LANES):
        for other in range(len(heard)):
            both = max(sent[channel, other, lane], heard[me, other, lane])
            if step["role"] == SIGNAL:
                sent[channel, other, lane] = both
            else:
                heard[me, other, lane] = both
        if step["role"] == RECEIVE:
            known[bank, S, lane] = max(known[bank, S, lane], heard[me, me, lane])
        else:
            ended = max(known[bank, pipe, lane], known[bank, S, lane], sent[channel, me, lane])
            sent[channel, me, lane] = index if lane in (_wide(pipe), SCALAR_LOADS) else ended


@compiled_in_place
def _note(tally: Tally, key: int, later: int, first: int, second: int, cell: Any) -> None:
    """Count one cell toward the race `key`, and keep every so many of its pieces as rows."""
    sizes, table, races, rows = tally
    start, stop = cell
    slot = _hash(key, len(table))
    while table[slot] and races[table[slot] - 1, KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    if not table[slot]:
        if sizes[RACES] == len(races):
            return
        races[sizes[RACES], KEY] = key
        sizes[RACES] += 1
        table[slot] = sizes[RACES]
    race = table[slot] - 1
    fresh = races[race, PIECES] == 0
    races[race, COUNT] += fresh or races[race, LATER] != later
    same = races[race, FIRST] == first and races[race, SECOND] == second
    if fresh or not same or races[race, STOP] != start:
        races[race, KEPT] = -1
        if races[race, PIECES] % races[race, EVERY] == 0:
            row = races[race, KEPT] = sizes[ROWS]
            rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 4] = first, second, start, race
            sizes[ROWS] += 1
        races[race, PIECES] += 1
    if races[race, KEPT] >= 0:
        rows[races[race, KEPT], 3] = stop
    races[race, LATER], races[race, STOP] = later, stop
    races[race, FIRST], races[race, SECOND] = first, second


@compiled_in_place
def _key(kind: int, earlier: int, later: int, between_cores: bool, origin: int) -> int:
    """Two writes are the same race whichever came first."""
    if kind == WAW and earlier > later:
        earlier, later = later, earlier
    sites = (origin >> MEMORY_SHIFT << 26 | earlier) << 26 | later
    return sites << 3 | between_cores << 2 | kind


@compiled_in_place
def check(
    instructions: Array,
    accesses: Array,
    begin: int,
    end: int,
    origins: Array,
    banks: Array,
    auto_sync: bool,
    clocks: Clocks,
    shadow: Shadow,
    tally: Tally,
    first_row: int,
) -> bool:
    """Tally the races of one launch, instructions [begin, end). False if the nodes ran out.

    It is one function because a call that passes these arrays costs more than the work of a cell.
    """
    known, flags, pending, used, party, _, _, heard = clocks
    edges, cursors, recent, lists, nodes, local_cells = shadow
    events = flags.shape[1] // (LANES * LANES)
    tenant, meetings = flags[:, 0, HEAD], flags[:, 0, TAIL]  # flag 0 is from a pipe to itself
    floor = met = 0  # all instructions before `floor` have ended, on every core
    sets = fresh_node = 1
    free_node = 0
    stop_row = first_row
    for index in range(begin, end):
        step = instructions[index]
        role, core, pipe = step["role"], _wide(step["core"]), _wide(step["pipe"])
        bank = _wide(banks[core])
        if tenant[bank] != core + 1:
            for flag in range(flags.shape[1]):
                flags[bank, flag, HEAD] = flags[bank, flag, TAIL] = flags[bank, flag, OWED] = 0
            for lane in range(LANES):
                known[bank, S, lane] = index
            tenant[bank] = core + 1

        if role in (SET, WAIT):
            peer = _wide(step["peer"])
            source, target = (pipe, peer) if role == SET else (peer, pipe)
            flag = (source * LANES + target) * events + step["event"]
            if source == target:
                if role == SET:
                    known[bank, pipe, pipe] = index
            elif role == SET and flags[bank, flag, OWED]:
                flags[bank, flag, OWED] -= 1
                _learn(known, bank, target, source, index)
            elif role == SET:
                entry = _wide(pending[0, LANES])
                if entry:
                    pending[0, LANES] = pending[entry, LANES]
                else:
                    entry, sets = sets, sets + 1
                for lane in range(LANES):
                    pending[entry, lane] = known[bank, pipe, lane]
                pending[entry, pipe], pending[entry, LANES] = index, 0
                if flags[bank, flag, HEAD]:
                    pending[flags[bank, flag, TAIL], LANES] = entry
                else:
                    flags[bank, flag, HEAD] = entry
                flags[bank, flag, TAIL] = entry
            elif flags[bank, flag, HEAD]:
                entry = _wide(flags[bank, flag, HEAD])
                for lane in range(LANES):
                    known[bank, pipe, lane] = max(known[bank, pipe, lane], pending[entry, lane])
                flags[bank, flag, HEAD] = pending[entry, LANES]
                pending[entry, LANES], pending[0, LANES] = pending[0, LANES], entry
            else:
                flags[bank, flag, OWED] += 1
        elif role == BARRIER:
            known[bank, pipe, pipe] = index
        elif role in (BARRIER_ALL, SYNC_CORES):
            for lane in range(LANES):
                known[bank, S, lane] = index
            meetings[bank] += role == SYNC_CORES
        elif role in (SIGNAL, RECEIVE):
            _cross_cores(clocks, step, bank, index)

        start_row = stop_row
        while stop_row < len(accesses) and accesses[stop_row]["instruction"] == index:
            stop_row += 1
        if start_row == stop_row:
            continue
        if meetings[bank] > met:
            floor, met = index, meetings[bank]

        for row in range(start_row, stop_row if auto_sync else start_row):
            buffer, writes = accesses[row]["buffer"], int(accesses[row]["mode"] != READ)
            unmarked = pipe == S and writes and origins[buffer] == ORIGIN
            if origins[buffer] < 0 or unmarked or not _runs(accesses[row])[0]:
                continue
            if pipe != S:
                used[bank, buffer, SYNCED, 0] = used[bank, buffer, SYNCED, 1] = False
                others = range(S, S + 1)
            else:
                others = range(0, 0 if used[bank, buffer, SYNCED, writes] else len(PIPES))
                used[bank, buffer, SYNCED, writes] = True
            for other in others:
                latest = max(used[bank, buffer, other, 1], used[bank, buffer, other, 0] * writes)
                if other != pipe and latest > max(known[bank, pipe, other], known[bank, S, other]):
                    _learn(known, bank, pipe, other, index)
            if writes or pipe != S:
                used[bank, buffer, pipe, writes] = index + 1

        if start_row + 1 == stop_row and not _watched(
            origins[accesses[start_row]["buffer"]], pipe, auto_sync
        ):
            continue  # as nearly all of a scalar loop does

        in_order = pipe in (S, M) or (pipe == V and auto_sync)
        for turn in range(2 * (stop_row - start_row)):  # its reads, and then its writes
            writes = int(start_row + turn >= stop_row)
            row = start_row + turn - writes * (stop_row - start_row)
            access = accesses[row]
            origin, atomic = origins[access["buffer"]], int(access["mode"] == ATOMIC)
            if (access["mode"] != READ) != writes or not _watched(origin, pipe, auto_sync):
                continue
            shared, replaces = origin == ORIGIN, writes > atomic
            shift = 0 if shared else bank * local_cells
            tag = core << 4 | (SCALAR_LOADS if pipe == S and not writes else pipe) << 1 | atomic
            # The latest access from one line of one pipe stands for its earlier ones, unless those
            # have yet to be checked against this instruction's own write.
            merges = writes or in_order or not _overwritten(accesses, row, start_row, stop_row)
            count, size = _runs(access)
            gap = 0  # in cells; the runs of a strided access tend to repeat it
            for run in range(count):
                address = origin + access["start"] + run * access["stride"]
                near = cursors[access["buffer"]]
                cell = min(near + gap, len(edges) - 1)
                if edges[cell] != address:
                    slot = _hash(address, len(recent))
                    cell = recent[slot]
                    if edges[cell] != address:
                        cell = recent[slot] = _search(edges, address, near)
                    gap = max(cell - near, 0)
                while edges[cell] < address + size:
                    for wrote in range(1 - writes, 2):
                        node, before, rivals = _wide(lists[cell + shift, wrote]), 0, 0
                        while node and (replaces or rivals < RIVALS):
                            earlier, theirs = nodes[node, INDEX], nodes[node, TAG]
                            lane, foreign = theirs >> 1 & 7, shared and theirs >> 4 != core
                            if earlier < floor or earlier == index:
                                ordered = True
                            elif atomic and theirs & 1:
                                ordered, rivals = True, rivals + 1  # many may pile up
                            elif foreign:
                                me, other = party[core], party[theirs >> 4]
                                ordered = min(me, other) >= 0 and earlier < heard[me, other, lane]
                            else:
                                ended = max(known[bank, pipe, lane], known[bank, S, lane])
                                ordered = earlier < ended or lane == SCALAR_LOADS
                                ordered = ordered or (in_order and lane == pipe)
                            if not ordered and rivals < RIVALS:
                                rivals += 1
                                kind = WAR if not wrote else WAW if writes else RAW
                                site = instructions[earlier]["site"]
                                key = _key(kind, site, step["site"], foreign, origin)
                                span = edges[cell] - origin, edges[cell + 1] - origin
                                _note(tally, key, index, nodes[node, ROW], row, span)
                            following = _wide(nodes[node, NEXT])
                            stays = foreign and not ordered and rivals < RIVALS
                            if earlier < floor or (replaces and not stays):
                                if before:
                                    nodes[before, NEXT] = following
                                else:
                                    lists[cell + shift, wrote] = following
                                nodes[node, NEXT], free_node = free_node, node
                            else:
                                before = node
                            node = following

                    node, alike = _wide(lists[cell + shift, writes]), False
                    for _ in range(RIVALS * merges):
                        if not node or (shared and nodes[node, TAG] >> 4 != core):
                            break
                        if (nodes[node, TAG] ^ tag) & 15 == 0:
                            alike = instructions[nodes[node, INDEX]]["site"] == step["site"]
                            if alike:
                                break
                        node = _wide(nodes[node, NEXT])
                    if not alike:
                        if free_node:
                            node, free_node = free_node, _wide(nodes[free_node, NEXT])
                        elif fresh_node == len(nodes):
                            return False
                        else:
                            node, fresh_node = fresh_node, fresh_node + 1
                        nodes[node, NEXT] = lists[cell + shift, writes]
                        lists[cell + shift, writes] = node
                    nodes[node, ROW], nodes[node, INDEX], nodes[node, TAG] = row, index, tag
                    cell += 1
                cursors[access["buffer"]] = cell
    return True
