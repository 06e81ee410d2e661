"""The race checker's state, and how much room the cores of one launch need in it."""

from typing import NamedTuple

from npu_ops.core.arrays import Array
from npu_ops.core.trace import Role
from npu_ops.cpu.jit import compiled_in_place

SET, SIGNAL = int(Role.SET), int(Role.SIGNAL)


class Clocks(NamedTuple):
    known: Array  # [bank, pipe, lane]; what S knows holds for every pipe too
    flags: Array  # [bank, (source, target, event), HEAD..OWED]
    pending: Array  # [set, lane], and last the next set; row 0 heads the free ones
    used: Array  # [bank, buffer, pipe, writes], for automatic sync
    party: Array  # [core]: its number among those that signal or receive, or -1
    channels: Array  # sorted
    sent: Array  # [channel, party, lane]
    heard: Array  # [party, party, lane]


class Shadow(NamedTuple):
    edges: Array  # cell n is [edges[n], edges[n + 1])
    cursors: Array  # [buffer]: the cell after its last access
    recent: Array  # [hash]: the cell that an address was last found in
    lists: Array  # [cell, writes]; the local cells stand once for each bank
    nodes: Array
    local_cells: int


class Tally(NamedTuple):
    sizes: Array  # RACES and ROWS so far
    table: Array  # [hash]: a race's number plus 1
    races: Array
    rows: Array  # (first access, second access, start, stop, race)


@compiled_in_place
def census(instructions: Array) -> tuple[int, int, int, int]:
    """How many cores, event ids, sets and signals there are."""
    cores = events = sets = signals = 0
    for index in range(len(instructions)):
        step = instructions[index]
        cores, events = max(cores, step["core"] + 1), max(events, step["event"] + 1)
        sets += step["role"] == SET
        signals += step["role"] == SIGNAL
    return cores, events, sets, signals


@compiled_in_place
def assign_banks(instructions: Array, last: Array, banks: Array, free: Array) -> int:
    """Give each core a bank that no other has while it runs, and return how many there are."""
    for index in range(len(instructions)):
        last[instructions[index]["core"]] = index
    count = spare = 0
    for index in range(len(instructions)):
        core = instructions[index]["core"]
        if banks[core] < 0 and spare:
            spare -= 1
            banks[core] = free[spare]
        elif banks[core] < 0:
            banks[core] = count
            count += 1
        if last[core] == index:
            free[spare] = banks[core]
            spare += 1
    return count
