"""Timelines in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from npu_ops.analysis.hazards import NAMES, Hazard, hazards
from npu_ops.analysis.timeline import Timeline
from npu_ops.core.steps import PIPES, Program, Step
from npu_ops.core.words import count, span

FOLD_THREAD = len(PIPES) + 1
_ACCESSES = {
    "read": "reads {buffer} slot {slot}: {memory} bytes {span}",
    "write": "writes {buffer} slot {slot}: {memory} bytes {span}",
    "scratch": "uses {buffer} slot {slot}: {memory} bytes {span}",
}


def trace_json(
    timelines: Mapping[str, Timeline], found: Mapping[str, Sequence[Hazard]] | None = None
) -> str:
    """One process for each named timeline and one thread a pipe; flags are flow arrows.

    `found` gives the hazards to mark, by the same names; by default they are looked for.
    """
    events = [
        {**event, "pid": process}
        for process, (name, timeline) in enumerate(timelines.items(), start=1)
        for event in (
            *_names(name, timeline),
            *_slices(timeline),
            *_flows(timeline, process),
            *_marks(timeline, found[name] if found else hazards(timeline.program)),
        )
    ]
    note = {"times": "estimates from the cycle model of npu_ops, not measurements"}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": note})


def access_lines(program: Program, step: Step) -> list[str]:
    """Such as "reads x slot 1: UB bytes 256..511"."""
    lines = []
    for access in step.accesses:
        memory, start, stop = program.address(access)
        line = _ACCESSES[access.mode].format(
            buffer=access.buffer, slot=program.slot(access), memory=memory, span=span(start, stop)
        )
        lines.append(
            f"{line} ({access.runs:,} runs of {access.size:,})" if access.runs > 1 else line
        )
    return lines


def _thread(timeline: Timeline, step: int) -> int:
    return PIPES.index(timeline.program.steps[step].pipe) + 1


def _nanoseconds(timeline: Timeline, cycles: float) -> int:
    """Perfetto keeps whole nanoseconds; rounding both ends alike keeps neighbours from nesting."""
    return round(timeline.model.microseconds(cycles) * 1000)


def _interval(timeline: Timeline, start: float, end: float) -> dict[str, Any]:
    first, last = _nanoseconds(timeline, start), _nanoseconds(timeline, end)
    return {"ph": "X", "ts": first / 1000, "dur": (last - first) / 1000}


def _names(name: str, timeline: Timeline) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": f"{name} (estimated times)"}}
    threads: dict[int, str] = {PIPES.index(pipe) + 1: pipe for pipe in timeline.pipes}
    threads |= {FOLD_THREAD: "rounds not shown"} if timeline.folds else {}
    for thread, label in threads.items():
        yield {"ph": "M", "name": "thread_name", "tid": thread, "args": {"name": label}}


def _slices(timeline: Timeline) -> Iterator[dict[str, Any]]:
    for number, bar in timeline.bars.items():
        step = timeline.program.steps[number]
        details: dict[str, Any] = {
            "tile": step.iteration,
            "estimated cycles": round(bar.end - bar.start),
            "accesses": access_lines(timeline.program, step),
            "waits": list(map(str, step.waits)),
            "sets": list(map(str, step.sets)),
        }
        if step.site:
            details |= {"line": str(step.site), "instruction": step.instruction}
        place = {"tid": _thread(timeline, number), **_interval(timeline, bar.start, bar.end)}
        yield {"name": step.label, "cat": step.pipe, "args": details, **place}
    for fold in timeline.folds:
        name = count(fold.rounds, "more round")
        yield {"name": name, "tid": FOLD_THREAD, **_interval(timeline, fold.start, fold.end)}


def _middle(timeline: Timeline, step: int) -> dict[str, Any]:
    bar = timeline.bars[step]
    middle = _nanoseconds(timeline, (bar.start + bar.end) / 2)
    return {"tid": _thread(timeline, step), "ts": middle / 1000}


def _flows(timeline: Timeline, process: int) -> Iterator[dict[str, Any]]:
    """A flow's ends attach to the slices that enclose them."""
    for number, (flag, setter, waiter) in enumerate(timeline.order.links):
        if setter is not None and waiter is not None and waiter in timeline.bars:
            flow = {"name": str(flag), "cat": "flag", "id": process << 24 | number}
            yield {**flow, "ph": "s", **_middle(timeline, setter)}
            yield {**flow, "ph": "f", "bp": "e", **_middle(timeline, waiter)}


def _marks(timeline: Timeline, found: Sequence[Hazard]) -> Iterator[dict[str, Any]]:
    for hazard in found:
        step = hazard.steps[-1]
        end = {"tid": _thread(timeline, step), "ts": _nanoseconds(timeline, timeline.end) / 1000}
        mark = {"ph": "i", "s": "t", "name": NAMES[hazard.kind], "args": {"why": hazard.message}}
        yield mark | (_middle(timeline, step) if step in timeline.bars else end)
