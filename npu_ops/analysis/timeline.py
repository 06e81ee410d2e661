"""Estimated times: the cycle model played through the flags. None of it is a measurement."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from npu_ops.analysis.cycles import CycleModel, cycle_model, moved_bytes
from npu_ops.analysis.ordering import Order, order
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.steps import PIPES, Pipe, Program, Step, reserved_bytes
from npu_ops.core.tiling import Tiling

MAX_SLOTS = 4
PLAYED_STEPS = 500  # about how many an estimate plays before it extrapolates


class Bar(NamedTuple):
    """A step's time in cycles. Its pipe was free from `ready`."""

    ready: float
    start: float
    end: float


class Fold(NamedTuple):
    """The rounds of an inner loop that `steps` stand for, beyond the one that they show."""

    steps: range
    rounds: int
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    program: Program
    model: CycleModel
    order: Order
    bars: Mapping[int, Bar]  # by step; a deadlock leaves some out
    folds: Sequence[Fold]

    @cached_property
    def pipes(self) -> tuple[Pipe, ...]:
        used = {step.pipe for step in self.program.steps}
        return tuple(pipe for pipe in PIPES if pipe in used)

    @cached_property
    def end(self) -> float:
        return max([0.0, *(b.end for b in self.bars.values()), *(f.end for f in self.folds)])

    def finish(self, stop: int) -> float:
        """When the iterations before `stop` are done."""
        steps = self.program.steps
        return max((b.end for n, b in self.bars.items() if steps[n].iteration < stop), default=0.0)

    def busy(self, first: int = 0) -> dict[Pipe, float]:
        """Each pipe's working cycles, from iteration `first` on."""
        totals = dict.fromkeys(self.pipes, 0.0)
        for number, bar in self.bars.items():
            step = self.program.steps[number]
            if step.iteration >= first:
                totals[step.pipe] += (bar.end - bar.start) * step.repeats
        return totals


def play(program: Program, model: CycleModel) -> Timeline:
    """Each pipe takes one step at a time, as soon as the step's flags are up."""
    steps, ordered = program.steps, order(program)
    loops = defaultdict(list)
    for loop, rounds in _elided_loops(steps, range(len(steps)), 1):
        loops[loop[-1]].append((loop, rounds))
    free: dict[Pipe, float] = defaultdict(float)
    signalled: dict[int | None, float] = {}
    bars: dict[int, Bar] = {}
    folds = []
    for number in ordered.clocks:
        step, gate = steps[number], ordered.gates[number]
        held = [signalled[link.setter] for link in ordered.awaited[number]]
        if gate is not None:
            held += free.values() if gate == number else [bars[gate].start]
        ready = free[step.pipe]
        start = max([ready, *held])
        end = start + model.cycles(program, step, idle=start > ready or not ready)
        bars[number] = Bar(ready, start, end)
        free[step.pipe] = signalled[number] = end
        for loop, rounds in loops[number]:
            if all(inner in bars for inner in loop):
                pipes = {steps[inner].pipe for inner in loop}
                reached = max(free[pipe] for pipe in pipes)
                extra = rounds * _period(steps, bars, loop, reached)
                folds.append(Fold(loop, rounds, reached, reached + extra))
                free.update({pipe: free[pipe] + extra for pipe in pipes})
                signalled.update({inner: signalled[inner] + extra for inner in loop})
    return Timeline(program, model, ordered, bars, folds)


def _elided_loops(steps: Sequence[Step], within: range, outer: int) -> Iterator[tuple[range, int]]:
    """Runs of repeated steps, innermost first, each with the number of rounds left out."""
    for repeated, group in groupby(within, lambda number: steps[number].repeats > outer):
        if repeated:
            numbers = list(group)
            loop = range(numbers[0], numbers[-1] + 1)
            repeats = min(steps[number].repeats for number in loop)
            yield from _elided_loops(steps, loop, repeats)
            yield loop, repeats // outer - 1


def _period(steps: Sequence[Step], bars: Mapping[int, Bar], loop: range, reached: float) -> float:
    """The cycles of one round: how far it moved its pipes on, and at least any one pipe's work."""
    repeats = min(steps[number].repeats for number in loop)
    work: dict[Pipe, float] = defaultdict(float)
    began: dict[Pipe, float] = {}
    for number in loop:
        step, bar = steps[number], bars[number]
        work[step.pipe] += (bar.end - bar.start) * step.repeats / repeats
        began.setdefault(step.pipe, bar.ready)
    return max(reached - max(began.values()), *work.values())


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The whole task, from the first tiles of its busiest core. Launch time is left out."""

    model: CycleModel
    core: int
    tiles: int
    played: int  # of those tiles; the rest are extrapolated
    core_us: float
    busy_us: Mapping[Pipe, float]
    memory_us: float  # the least time in which global memory can carry the tensors
    reserved: Mapping[str, int]  # bytes, by memory

    @property
    def overflows(self) -> dict[str, int]:
        """The reserved bytes of each memory that is too small for them."""
        return {
            memory: size
            for memory, size in self.reserved.items()
            if (capacity := self.model.chip.capacity(memory)) is not None and size > capacity
        }

    @property
    def task_us(self) -> float:
        return max(self.core_us, self.memory_us)

    @property
    def busiest_pipe(self) -> Pipe:
        return max(self.busy_us, key=self.busy_us.__getitem__)

    @property
    def limit(self) -> str:
        """The busiest pipe, or "GM" where the cores together outrun global memory."""
        return "GM" if self.memory_us > self.core_us else self.busiest_pipe


def estimate(
    plan: Plan[Any], slots: int | None = None, model: CycleModel | None = None
) -> Estimate:
    """With `slots`, every queue has that many buffers in place of the plan's."""
    tiling = plan.tiling
    if slots is not None and not 1 <= slots <= MAX_SLOTS:
        raise CaseError(f"a queue has 1 to {MAX_SLOTS} buffers, not {slots}")
    if tiling is None or not (program := _first_tiles(tiling, slots)).steps:
        raise CaseError(plan.message or plan.why_no_buffers or "this launch has no steps to time")
    tiles = max(tiling.counts)
    played = min(max(step.iteration for step in program.steps) + 1, tiles)

    moved: Counter[Pipe] = Counter()
    for step in program.steps:
        moved[step.pipe] += moved_bytes(program, step) * step.repeats * sum(tiling.counts) // played
    fetched = min(moved["MTE2"], sum(tensor.nbytes for tensor in plan.case.inputs.values()))
    outputs = sum(prod(output.shape) * element_bytes(output.dtype) for output in plan.outputs)
    stored = min(moved["MTE3"] + moved["FIX"], outputs)
    model = model or cycle_model(plan.case.soc)
    model = replace(model, cores=tiling.working_cores, miss=fetched / max(moved["MTE2"], 1))

    # The first half of the window fills the pipeline; the second gives its steady pace.
    timeline, half = play(program, model), played // 2
    more = (tiles - played) / (played - half)
    steady = timeline.busy(half)
    pace = max(timeline.end - timeline.finish(half), *steady.values())
    busy = {pipe: cycles + more * steady[pipe] for pipe, cycles in timeline.busy().items()}
    return Estimate(
        model=model,
        core=tiling.counts.index(tiles),
        tiles=tiles,
        played=played,
        core_us=model.microseconds(timeline.end + more * pace),
        busy_us={pipe: model.microseconds(cycles) for pipe, cycles in busy.items()},
        memory_us=(fetched + stored) / model.gm_bytes_per_us,
        reserved=reserved_bytes(program.allocations),
    )


def _first_tiles(tiling: Tiling, slots: int | None) -> Program:
    """4 to 24 tiles of the busiest core: a multiple of 4, so that each half is whole ping-pongs."""
    if not tiling.working_cores:
        return Program(tiling.allocations, ())
    core = tiling.counts.index(max(tiling.counts))
    program = tiling.program(core, 0, 4, slots)
    times = min(PLAYED_STEPS // max(len(program.steps), 1), 6)
    longer = times > 1 and tiling.counts[core] > 4
    return tiling.program(core, 0, 4 * times, slots) if longer else program
