"""Steps that touch the same bytes, at least one of them writing. Order is not looked at here."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from npu_ops.core.steps import Pipe, Program

Dependency = Literal["RAW", "WAR", "WAW"]

# By whether the earlier step writes, and whether the later one does.
_KINDS: dict[tuple[bool, bool], Dependency] = {
    (True, False): "RAW",
    (False, True): "WAR",
    (True, True): "WAW",
}


class Conflict(NamedTuple):
    """One access of step `later` against all earlier steps of one pipe that made one access."""

    kind: Dependency
    pipe: Pipe
    earlier: Sequence[int]  # ascending; it grows as the search goes on, so read it at once
    later: int
    buffer: str
    slot: int
    start: int  # the shared bytes, as addresses in the buffer's memory
    stop: int


class _Use(NamedTuple):
    pipe: Pipe
    writes: bool
    buffer: str
    start: int
    stop: int


def conflicts(program: Program, whole_gm_buffers: bool = False) -> Iterator[Conflict]:
    """Every conflict, by ascending later step.

    With `whole_gm_buffers`, a read and a write of one global buffer conflict wherever they fall.
    """
    history: dict[str, dict[_Use, list[int]]] = {}
    for number, step in enumerate(program.steps):
        uses: dict[tuple[str, _Use], int] = {}
        for access in step.accesses:
            memory, start, stop = program.address(access)
            use = _Use(step.pipe, access.mode != "read", access.buffer, start, stop)
            uses[memory, use] = program.slot(access)
        for (memory, use), slot in uses.items():
            coarse = whole_gm_buffers and memory == "GM"
            for old, earlier in history.get(memory, {}).items():
                overlap = old.start < use.stop and use.start < old.stop
                if not overlap and not (coarse and old.buffer == use.buffer):
                    continue
                kind = _KINDS.get((old.writes, use.writes))
                if kind and (overlap or kind != "WAW"):
                    shared = max(old.start, use.start), min(old.stop, use.stop)
                    yield Conflict(kind, old.pipe, earlier, number, use.buffer, slot, *shared)
        for memory, use in uses:
            history.setdefault(memory, {}).setdefault(use, []).append(number)
