"""Estimated times: the cycle model played through the flags. None of it is a measurement."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, groupby
from math import ceil, isclose, prod
from typing import Any, NamedTuple

from npu_ops.analysis.cycles import LEAST_CORE_BYTES, CycleModel, cycle_model, moved_bytes
from npu_ops.analysis.load import timed_place
from npu_ops.analysis.ordering import StepOrder, order
from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan, check_plan
from npu_ops.core.steps import NO_WORK, PIPES, Pipe, Program, Step, reserved_bytes
from npu_ops.core.tiling import Tiling

MAX_SLOTS = 4
PLAYED_STEPS = 500  # about how many an estimate plays before it extrapolates
PLAYED_TILES = 24  # at most


class Bar(NamedTuple):
    """A step's time in cycles. Its pipe was free from `ready`."""

    ready: float
    start: float
    end: float


class FoldedRounds(NamedTuple):
    """The rounds of an inner loop that `steps` stand for, beyond the one that they show."""

    steps: range
    rounds: int
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    program: Program
    model: CycleModel
    order: StepOrder
    bars: Mapping[int, Bar]  # by step; a deadlock leaves some out
    folds: Sequence[FoldedRounds]
    steady: Mapping[int, float]  # a repeated step's cycles in each round that is left out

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
                left_out = self.steady.get(number, 0) * (step.repeats - 1)
                totals[step.pipe] += bar.end - bar.start + left_out
        return totals


def play(program: Program, model: CycleModel) -> Timeline:
    """Each pipe takes one step at a time, as soon as the step's flags are up."""
    player = _Player(program, model, order(program))
    bars, folds = player.run(range(len(program.steps)), 1)
    return Timeline(program, model, player.order, bars, folds, player.steady)


@dataclass
class _Player:
    program: Program
    model: CycleModel
    order: StepOrder
    steady: dict[int, float] = field(default_factory=dict)
    periods: dict[range, float] = field(default_factory=dict)

    @cached_property
    def ranks(self) -> dict[int, int]:
        """Each running step's place in the order in which they start."""
        return {number: rank for rank, number in enumerate(self.order.running)}

    def run(
        self, part: range, repeats: int, streaming: Container[Pipe] = ()
    ) -> tuple[dict[int, Bar], list[FoldedRounds]]:
        """Play `part` alone and once, with the loops inside it taking all their rounds."""
        steps, loops = self.program.steps, defaultdict(list)
        for loop, rounds in _elided_loops(steps, part, repeats):
            loops[loop[-1]].append((loop, rounds))
        free: dict[Pipe, float] = defaultdict(float)
        worked: dict[Pipe, float] = {}  # until when; a step that only waits is no work
        signalled: dict[int | None, float] = {}
        bars: dict[int, Bar] = {}
        folds = []
        for number in sorted(filter(self.ranks.__contains__, part), key=self.ranks.__getitem__):
            step, gate = steps[number], self.order.gates[number]
            held = [signalled.get(link.setter, 0) for link in self.order.awaited[number]]
            if step.barrier == "all":
                held += free.values()
            if gate == number:
                gate = self.order.gates[number - 1] if number else None
            if gate is not None and gate in part:
                held.append(bars[gate].start)
            ready = free[step.pipe]
            start = max([ready, *held])
            idle = start > worked.get(step.pipe, -1) and step.pipe not in streaming
            end = start + self.model.cycles(self.program, step, idle)
            if step.work != NO_WORK:
                worked[step.pipe] = end
            bars[number] = Bar(ready, start, end)
            free[step.pipe] = signalled[number] = end
            for loop, rounds in loops[number]:
                if all(inner in bars for inner in loop):
                    pipes = {steps[inner].pipe for inner in loop}
                    reached, extra = max(free[pipe] for pipe in pipes), rounds * self.period(loop)
                    folds.append(FoldedRounds(loop, ceil(rounds), reached, reached + extra))
                    free.update({pipe: free[pipe] + extra for pipe in pipes})
                    worked.update({pipe: worked[pipe] + extra for pipe in pipes & worked.keys()})
                    signalled.update({inner: signalled[inner] + extra for inner in loop})
        return bars, folds

    def period(self, loop: range) -> float:
        """The cycles of one round at a steady pace, which the round shown need not have.

        A pipe that sets the pace even when all of them stream never stands idle; the others do.
        """
        if loop not in self.periods:
            pace, work = self._pace(loop, PIPES)
            streaming = [pipe for pipe in work if isclose(work[pipe], pace)]
            self.periods[loop] = self._pace(loop, streaming)[0]
        return self.periods[loop]

    def _pace(self, loop: range, streaming: Container[Pipe]) -> tuple[float, dict[Pipe, float]]:
        """The most of each pipe's work in a round, and each hand-back's time over its rounds."""
        steps = self.program.steps
        repeats = min(steps[number].repeats for number in loop)
        bars, folds = self.run(loop, repeats, streaming)
        work: dict[Pipe, float] = defaultdict(float)
        for number, bar in bars.items():
            if steps[number].repeats == repeats:
                self.steady[number] = bar.end - bar.start
            work[steps[number].pipe] += self.steady[number] * steps[number].repeats / repeats
        ends = {
            number: bar.end + sum(fold.end - fold.start for fold in folds if number in fold.steps)
            for number, bar in bars.items()
        }
        trips = [
            (ends[last] - bars[first].start) / lag
            for first, last in combinations(loop, 2)
            if (lag := _lag(self.program, first, last))
        ]
        return max(0, *work.values(), *trips, *(f.end - f.start for f in folds)), work


def _elided_loops(
    steps: Sequence[Step], within: range, outer: int
) -> Iterator[tuple[range, float]]:
    """Runs of repeated steps, innermost first, each with the number of rounds left out."""
    for repeated, group in groupby(within, lambda number: steps[number].repeats > outer):
        if repeated:
            numbers = list(group)
            loop = range(numbers[0], numbers[-1] + 1)
            repeats = min(steps[number].repeats for number in loop)
            yield from _elided_loops(steps, loop, repeats)
            yield loop, repeats / outer - 1


def _lag(program: Program, first: int, last: int) -> int:
    """How many rounds on step `first` has to wait for step `last` of this one; 0 for never."""
    early, late = program.steps[first], program.steps[last]
    if early.repeats > late.repeats:  # an inner loop, whose own period has this
        return 0
    touched = {access.buffer for access in late.accesses}
    lags = []
    for write in (a for a in early.accesses if a.mode != "read" and a.buffer in touched):
        before = (a for step in reversed(program.steps[:first]) for a in step.accesses)
        previous = next((a.turn for a in before if a.buffer == write.buffer), None)
        lags.append(1 if previous == write.turn else program.buffers[write.buffer].slots)
    return min(lags, default=int(not set(early.waits).isdisjoint(late.sets)))


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The whole task, from some tiles of its busiest core."""

    model: CycleModel
    core: int
    tiles: int
    played: int  # of those tiles; the rest are extrapolated
    steps: int  # that were played
    launch_us: float
    core_us: float
    busy_us: Mapping[Pipe, float]
    memory_us: float  # the least time in which global memory and L2 can carry the tensors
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
        return self.launch_us + max(self.core_us, self.memory_us)

    @property
    def busiest_pipe(self) -> Pipe:
        return max(self.busy_us, key=self.busy_us.__getitem__)

    @property
    def limit(self) -> str:
        """The busiest pipe, or "GM" where the cores together outrun global memory."""
        return "GM" if self.memory_us > self.core_us else self.busiest_pipe


def estimate(
    plan: Plan[Any],
    slots: int | None = None,
    model: CycleModel | None = None,
    most_tiles: int = PLAYED_TILES,
) -> Estimate:
    """With `slots`, every queue has that many buffers in place of the plan's."""
    check_plan(plan)
    tiling = plan.tiling
    if slots is not None and not 1 <= slots <= MAX_SLOTS:
        raise CaseError(f"a queue has 1 to {MAX_SLOTS} buffers, not {slots}")
    core, first, program = _window(tiling, slots, most_tiles)
    if not tiling or not program.steps:
        raise CaseError(plan.message or plan.why_no_buffers or "this launch has no steps to time")
    tiles = tiling.counts[core]
    played = min(max(step.iteration for step in program.steps) + 1 - first, tiles)

    moved: Counter[Pipe] = Counter()
    all_tiles = sum(tiling.counts)
    for step in program.steps:
        if step.pipe in ("MTE2", "MTE3", "FIX"):
            moved[step.pipe] += moved_bytes(program, step) * step.repeats * all_tiles // played
    fetched = min(moved["MTE2"], sum(tensor.nbytes for tensor in plan.case.inputs.values()))
    stored = min(moved["MTE3"] + moved["FIX"], sum(_output_bytes(plan)))
    model = model or cycle_model(plan.case.soc)
    cold = 1 - model.in_l2(fetched + stored)
    model = replace(model, cores=tiling.working_cores, miss=cold * fetched / max(moved["MTE2"], 1))

    # The first half of the window fills the pipeline; the second gives its steady pace.
    timeline, half = play(program, model), played // 2
    more = (tiles - played) / (played - half)
    steady = timeline.busy(first + half)
    pace = max(timeline.end - timeline.finish(first + half), *steady.values())
    busy = {pipe: cycles + more * steady[pipe] for pipe, cycles in timeline.busy().items()}
    return Estimate(
        model=model,
        core=core,
        tiles=tiles,
        played=played,
        steps=len(program.steps),
        launch_us=model.launch_us(min(tiling.tiles.cores, cores_worth_starting(plan))),
        core_us=model.microseconds(timeline.end + more * pace),
        busy_us={pipe: model.microseconds(cycles) for pipe, cycles in busy.items()},
        memory_us=model.carrying_us(fetched + stored, cold),
        reserved=reserved_bytes(program.allocations),
    )


def task_us(plan: Plan[Any], most_tiles: int = PLAYED_TILES) -> float | None:
    """The estimate's one figure; None for a plan with no steps to time."""
    try:
        return estimate(plan, most_tiles=most_tiles).task_us
    except CaseError:
        return None


def cores_worth_starting(plan: Plan[Any]) -> int:
    """One for each 4 KiB of the largest tensor. A launch is charged for no more than these."""
    sizes = [*_output_bytes(plan), *(tensor.nbytes for tensor in plan.case.inputs.values())]
    return cdiv(max([1, *sizes]), LEAST_CORE_BYTES)


def _output_bytes(plan: Plan[Any]) -> list[int]:
    return [prod(output.shape) * element_bytes(output.dtype) for output in plan.outputs]


def _window(tiling: Tiling | None, slots: int | None, most: int) -> tuple[int, int, Program]:
    """The core, first iteration and steps of 4 to `most` tiles.

    They are a multiple of 4, so that each half is whole ping-pongs.
    """
    if not tiling or not tiling.working_cores or not tiling.record:
        return 0, 0, Program((), ())
    (core, first), tiles = timed_place(tiling, most), 4
    if tiling.counts[core] > tiles:
        tiles = PLAYED_STEPS // max(len(tiling.program(core, first, 1, slots).steps), 1) // 4 * 4
    return core, first, tiling.program(core, first, min(max(tiles, 4), most), slots)
