"""Sets, waits and barriers for a straight line of steps, as the tile framework inserts them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from npu_ops.core.steps import EVENT_IDS, Flag, Pipe, Program


@dataclass(eq=False)
class _Edge:
    producer: int
    consumer: int
    id: int = -1


def insert_syncs(program: Program, *, barriers: bool = True) -> Program:
    """The same steps in the same order, with all their flags and barriers worked out afresh.

    A dependency within one pipe becomes a barrier. Pass `barriers=False` for a vector core of the
    950, which gets none.
    """
    steps = program.steps
    edges = [_Edge(*edge) for edge in needed_edges(program)]
    within = {e.consumer for e in edges if steps[e.producer].pipe == steps[e.consumer].pipe}
    between: dict[tuple[Pipe, Pipe], list[_Edge]] = defaultdict(list)
    for edge in edges:
        source, target = steps[edge.producer].pipe, steps[edge.consumer].pipe
        if source != target:
            between[source, target].append(edge)
    waits, sets = defaultdict(list), defaultdict(list)
    for pipes, group in between.items():
        for edge in _number(group):
            flag = Flag(*pipes, edge.id)
            waits[edge.consumer].append((-edge.producer, flag))  # latest producer first
            sets[edge.producer].append((edge.consumer, flag))  # earliest consumer first
    synced = tuple(
        step._replace(
            waits=tuple(flag for _, flag in sorted(waits[number])),
            sets=tuple(flag for _, flag in sorted(sets[number])),
            barrier="pipe" if barriers and number in within and step.pipe != "S" else None,
        )
        for number, step in enumerate(steps)
    )
    return replace(program, steps=synced)


def needed_edges(program: Program) -> list[tuple[int, int]]:
    """The (producer, consumer) dependencies that no earlier wait already implies."""
    known: dict[Pipe, dict[Pipe, int]] = defaultdict(dict)  # the latest step waited for, by pipe
    last_consumer: dict[Pipe, int] = {}
    edges = []
    for consumer, producers in _dependencies(program):
        target = program.steps[consumer].pipe
        last_consumer[target], mine = consumer, known[target]
        for producer in sorted(producers, reverse=True):
            source = program.steps[producer].pipe
            if mine.get(source, -1) >= producer:
                continue
            edges.append((producer, consumer))
            mine[source] = producer
            # What the source pipe has learnt since the producer does not travel with its flag.
            if last_consumer.get(source, -1) <= producer:
                for pipe, step in known[source].items():
                    mine[pipe] = max(mine.get(pipe, -1), step)
    return edges


class _Use(NamedTuple):
    pipe: Pipe
    writes: bool
    buffer: str
    start: int
    stop: int


def _dependencies(program: Program) -> Iterator[tuple[int, set[int]]]:
    """Each step that has any, with the latest step of each earlier use that it depends on."""
    history: dict[str, dict[_Use, int]] = defaultdict(dict)
    for number, step in enumerate(program.steps):
        uses = []
        for access in step.accesses:
            memory, start, stop = program.address(access)
            uses.append(
                (memory, _Use(step.pipe, access.mode != "read", access.buffer, start, stop))
            )
        producers = {
            earlier
            for memory, use in uses
            for old, earlier in history[memory].items()
            if _depends(use, old, memory)
        }
        if producers:
            yield number, producers
        for memory, use in uses:
            history[memory][use] = number


def _depends(use: _Use, old: _Use, memory: str) -> bool:
    overlap = old.start < use.stop and use.start < old.stop
    if use.writes and old.writes:
        # The vendor ignores two writes by one pipe, though two copies can in fact overtake.
        return overlap and use.pipe != old.pipe
    return use.writes != old.writes and (overlap or (memory == "GM" and use.buffer == old.buffer))


def _number(edges: list[_Edge]) -> list[_Edge]:
    """Give one pipe pair's edges their ids from a first-in first-out pool of 1..7.

    With the pool empty, two neighbouring open edges become one: 0->18 and 1->19 become 1->18.
    Pruned edges of one core ascend at both ends, so such a pair always exists.
    """
    pool = deque(range(1, EVENT_IDS))
    closed: list[_Edge] = []
    pending: list[_Edge] = []
    for edge in edges:
        while pending and pending[0].consumer < edge.producer:
            closed.append(pending.pop(0))
            pool.append(closed[-1].id)
        if not pool:
            first, second = max(pairwise(pending), key=lambda p: p[0].consumer - p[1].producer)
            second.consumer = first.consumer
            pending.remove(first)
            pool.append(first.id)
        edge.id = pool.popleft()
        pending.append(edge)
    return closed + pending
