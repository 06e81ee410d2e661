"""The trace's buffers as the allocations of a program."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from npu_ops.analysis.races import touched
from npu_ops.core.steps import Allocation
from npu_ops.core.trace import Buffer, Trace


class BufferLayout(NamedTuple):
    allocations: tuple[Allocation, ...]
    names: dict[int, str]  # by row of the trace's buffers


def fitted(trace: Trace) -> list[Buffer]:
    """What no line set up, such as a library call's scratch, is as large as the part in use."""
    spans, buffers = touched(trace), list(trace.buffers)
    for row, buffer in enumerate(buffers):
        if _is_loose(buffer):
            start, stop = int(spans[row, :, 0].min()), int(spans[row, :, 1].max())
            buffers[row] = buffer._replace(start=min(start, stop), size=max(stop - start, 0))
    return buffers


def layout(
    buffers: Sequence[Buffer],
    used: Iterable[int],
    others: Iterable[int],
    tensors: Container[str],
) -> BufferLayout:
    """The queues and buffers with these rows, and the core's `others` that lie clear of them.

    A kernel may lay UB out afresh, so buffers of different times may share their bytes. Of global
    memory only the workspace counts, and only where it is touched.
    """
    queues = _queues(buffers)
    chosen = {queues[row] for row in used if _is_own(buffers[row], tensors)}
    local = {queues[row] for row in others}
    loose = {rows for rows in local | chosen if _is_loose(buffers[rows[0]])}
    for rows in sorted(local - chosen, key=lambda rows: (rows in loose, rows)):
        start, stop = _span(buffers, rows)
        taken = (_span(buffers, each) for each in (chosen & local) - loose)
        if all(stop <= first or last <= start for first, last in taken):
            chosen.add(rows)

    allocations: dict[str, Allocation] = {}
    names: dict[int, str] = {}
    for rows in sorted(chosen, key=lambda rows: (rows not in local, rows in loose, rows)):
        first = buffers[rows[0]]
        name, copy = first.name, 1
        while name in allocations:
            copy += 1
            name = f"{first.name} ({copy})"
        offset = 0 if first.memory == "GM" else first.start
        allocations[name] = Allocation(
            name, first.memory, first.size, len(rows), first.queue, offset=offset
        )
        names |= dict.fromkeys(rows, name)
    return BufferLayout(tuple(allocations.values()), names)


def _is_loose(buffer: Buffer) -> bool:
    return buffer.memory != "GM" and not buffer.queue and buffer.site < 0


def _is_own(buffer: Buffer, tensors: Container[str]) -> bool:
    return buffer.memory != "GM" or buffer.name not in tensors


def _span(buffers: Sequence[Buffer], rows: Sequence[int]) -> tuple[int, int]:
    return buffers[rows[0]].start, buffers[rows[-1]].start + buffers[rows[-1]].size


def _queues(buffers: Sequence[Buffer]) -> list[tuple[int, ...]]:
    """For each row, the rows of all the slots of its queue, which lie back to back."""
    groups: dict[Buffer, list[int]] = {}
    firsts = [b._replace(start=b.start - b.slot * b.size, slot=0) for b in buffers]
    for row, first in enumerate(firsts):
        groups.setdefault(first, []).append(row)
    return [tuple(groups[first]) for first in firsts]
