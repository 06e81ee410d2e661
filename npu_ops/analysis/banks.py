"""How much room the race checker needs for the cores of one launch."""

from typing import Any

from numpy.typing import NDArray

from npu_ops.core.trace import Role
from npu_ops.cpu.jit import compiled_in_place

Array = NDArray[Any]

SET, SIGNAL = int(Role.SET), int(Role.SIGNAL)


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
