"""What makes a right kernel slow. The trace shows each habit, and the estimate prices it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from npu_ops.analysis.cycles import LEAST_CORE_BYTES
from npu_ops.analysis.timeline import Estimate, estimate
from npu_ops.ascendc.project import project_of
from npu_ops.core.arrays import Array
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.steps import EVENT_IDS, PIPES, Pipe, Site
from npu_ops.core.trace import Role, Trace
from npu_ops.core.words import byte_size, duration, percent

LEAST_US, LEAST_SHARE = 5, 0.2  # a smaller saving is within the estimate's own error
LOOP = 4  # runs of a line on one core
TINY_BYTES, AMPLE_BYTES, MANY_COPIES = 2048, 16384, 16
MANY_SCALARS, SCALARS_A_CALL = 64, 4  # a GetValue for each row of vector work is no scalar loop
_CHUNK = 2**15  # instructions whose columns stay in the cache


def advice(plan: Plan[Any], trace: Trace) -> tuple[Finding, ...]:
    """Notes on a run without errors, the largest estimated saving first."""
    if not plan.ok or len(trace.launches) > 1:
        return ()
    try:
        run = _Timed(plan, trace, estimate(plan))
    except CaseError:  # it has no steps to time
        return ()
    if run.task_us(run.core_us) - run.task_us(0, 1) < LEAST_US:
        return ()
    habits = _idle_cores, _uneven_load, _tiny_copies, _scalar_loop, _barrier, _single_buffer
    found = [note for habit in habits for note in habit(run)]
    return tuple(sorted(found, key=lambda note: -note.place["saving_us"]))


@dataclass(frozen=True)
class _Timed:
    plan: Plan[Any]
    trace: Trace
    estimate: Estimate

    def moved(self, instructions: range) -> Array:
        """The bytes of global memory that each of these touches."""
        rows = self.trace.accesses_of(instructions)
        sizes = rows["size"].astype(np.int64) * rows["count"] * self.trace.is_global[rows["buffer"]]
        return np.bincount(rows["instruction"] - instructions.start, sizes, len(instructions))

    @cached_property
    def block_loads(self) -> Array:
        cores = self.trace.instructions["core"]
        loads = np.zeros(max(cores.max(initial=0), self.estimate.core) + 1)
        for start in range(0, len(cores), _CHUNK):
            part = range(start, min(start + _CHUNK, len(cores)))
            loads += np.bincount(cores[start : part.stop], self.moved(part), len(loads))
        return loads

    @cached_property
    def loads(self) -> Array:
        """By core. Blocks beyond the chip's cores run in further rounds."""
        cores = np.arange(len(self.block_loads)) % max(self.plan.case.soc.vector_cores, 1)
        return np.bincount(cores, self.block_loads)

    @cached_property
    def scale(self) -> float:
        """From the block that the estimate timed to the busiest core."""
        timed = self.block_loads[self.estimate.core]
        return float(self.loads.max() / timed) if timed else 1.0

    @property
    def core_us(self) -> float:
        return self.estimate.core_us * self.scale

    @cached_property
    def rows(self) -> Array:
        """The instructions of the block that the estimate timed."""
        return np.flatnonzero(self.trace.instructions["core"] == self.estimate.core)

    @cached_property
    def mine(self) -> Array:
        return self.trace.instructions.take(self.rows)

    def works_on(self, pipe: Pipe) -> Array:
        return np.asarray(
            (self.mine["role"] == Role.WORK) & (self.mine["pipe"] == PIPES.index(pipe))
        )

    def calls(self, name: str) -> Array:
        numbers = [n for n, each in enumerate(self.trace.operations) if each.name == name]
        return np.isin(self.mine["operation"], numbers)

    def commonest(self, chosen: Array) -> tuple[int, int]:
        """The site that most of the chosen instructions have, and how many those are."""
        counts = np.bincount(self.mine["site"][chosen], minlength=1)
        return int(counts.argmax()), int(counts.max())

    def task_us(self, core_us: float, cores: int | None = None) -> float:
        whole = self.estimate
        launch = whole.launch_us if cores is None else whole.model.launch_us(cores)
        return launch + max(core_us, whole.memory_us)

    def note(
        self, id: str, site: Site | None, words: str, core_us: float, cores: int | None = None
    ) -> Iterator[Finding]:
        """If a core that takes `core_us` would save enough."""
        now = self.task_us(self.core_us)
        saving = now - self.task_us(core_us, cores)
        if saving >= max(LEAST_US, LEAST_SHARE * now):
            gain = f"That could save up to {percent(saving, now)} of an estimated {duration(now)}."
            place = {"estimate_us": now, "saving_us": saving}
            where = {"file": site.file, "line": site.line} if site and site.line else {}
            yield Finding(id, "note", f"{words} {gain}", place | where)

    def line_of(self, *patterns: str) -> Site | None:
        """The last line that matches, for the first pattern that any line of the build does."""
        project = project_of(self.plan.case.files, self.plan.case.defines)
        built = project.reached(project.units)
        return next(filter(None, (project.last_line(each, built) for each in patterns)), None)


_SPLIT = r"\bGetBlockIdx\b", r"\bblock_idx\b", r"\b__global__\b"
_LAUNCH = r"\bSetBlockDim\b", r"<<<"


def _idle_cores(run: _Timed) -> Iterator[Finding]:
    chip, working = run.plan.case.soc.vector_cores, int(np.count_nonzero(run.loads))
    most = min(chip, int(run.loads.sum()) // LEAST_CORE_BYTES)
    if not 0 < working < most:
        return
    even_us = run.core_us * run.loads.sum() / run.loads.max()
    best = min(range(working + 1, most + 1), key=lambda n: run.task_us(even_us / n, n))
    launched = run.plan.tiling.block_dim or working  # type: ignore[union-attr]
    if launched >= best:
        site = run.line_of(*_SPLIT)
        words = f"The work goes to {working} of the {launched:,} blocks. Give each a share of it."
    else:
        site = run.line_of(*_LAUNCH, *_SPLIT)
        words = (
            f"The work goes to {working} of the chip's {chip} cores. Share it among about {best}."
        )
    # What an even load alone would save is the next habit's.
    if run.task_us(even_us / best, best) < (1 - LEAST_SHARE) * run.task_us(even_us / working):
        yield from run.note("idle_cores", site, words, even_us / best, best)


def _uneven_load(run: _Timed) -> Iterator[Finding]:
    loads, blocks, chip = run.loads, len(run.block_loads), run.plan.case.soc.vector_cores
    if not loads.any():
        return
    most, mean = loads.max(), loads[loads > 0].mean()
    words = f"Core {loads.argmax()} moves {byte_size(most)} and the average core {byte_size(mean)}."
    if blocks > chip and blocks % chip:
        site = run.line_of(*_LAUNCH, *_SPLIT)
        words += (
            f" {blocks:,} blocks on {chip} cores leave the last round part empty; launch {chip}."
        )
    else:
        site = run.line_of(*_SPLIT)
        words += " The launch lasts as long as its busiest core, so even out the shares."
    yield from run.note("uneven_load", site, words, run.core_us * mean / most)


def _tiny_copies(run: _Timed) -> Iterator[Finding]:
    span = range(run.rows[0], run.rows[-1] + 1) if len(run.rows) else range(0)
    moved = run.moved(span)[run.rows - span.start]
    model, busy = run.estimate.model, run.estimate.busy_us
    pipes: tuple[Pipe, ...] = "MTE2", "MTE3"
    copies = {pipe: run.works_on(pipe) & (moved > 0) for pipe in pipes}
    tiny = (copies["MTE2"] | copies["MTE3"]) & (moved < TINY_BYTES)
    site, times = run.commonest(tiny)
    if times < MANY_COPIES:
        return
    size = moved[tiny & (run.mine["site"] == site)].mean()
    spent = sum(busy.get(p, 0) * (tiny & c).sum() / c.sum() for p, c in copies.items() if c.any())
    starts = tiny.sum() * model.microseconds(model.constants.load_start)
    saved = min(spent, starts, run.estimate.core_us) * (1 - size / AMPLE_BYTES) * run.scale
    words = (
        f"This copy runs {times:,} times on a core and moves {byte_size(round(size))} each time, so"
        f" most of its time goes into starting. Move {byte_size(AMPLE_BYTES)} or more at once, with"
        " a longer tile or with several rows in one copy."
    )
    yield from run.note("tiny_copies", run.trace.sites[site], words, run.core_us - saved)


def _scalar_loop(run: _Timed) -> Iterator[Finding]:
    scalar = run.works_on("S")
    site, times = run.commonest(scalar)
    others = run.commonest((run.mine["role"] == Role.WORK) & ~scalar)[1]
    if times < max(MANY_SCALARS, SCALARS_A_CALL * others):
        return
    saved = min(run.estimate.busy_us.get("S", 0), run.estimate.core_us) * run.scale
    words = (
        f"This line handles one element at a time, {times:,} times on a core. Where a vector"
        " call or a copy can do the job, it takes hundreds of elements in the time of one."
    )
    yield from run.note("scalar_loop", run.trace.sites[site], words, run.core_us - saved)


def _barrier(run: _Timed) -> Iterator[Finding]:
    site, times = run.commonest((run.mine["role"] == Role.BARRIER_ALL) & run.calls("PipeBarrier"))
    if times >= LOOP:
        words = (
            f"This PIPE_ALL barrier stops every pipe {times:,} times on a core, so copies and"
            " compute take turns. Order only the pipes that share data, with a queue or a flag."
        )
        # A pipe that never stands idle does not pay to start again.
        model = run.estimate.model
        streaming = replace(model, constants=model.constants._replace(load_start=0, store_start=0))
        overlapped = max(estimate(run.plan, model=streaming).busy_us.values()) * run.scale
        yield from run.note("barrier_in_loop", run.trace.sites[site], words, overlapped)


def _single_buffer(run: _Timed) -> Iterator[Finding]:
    buffers, mine = run.trace.buffers, run.mine
    queued = mine.compress(run.calls("EnQue") & (mine["role"] == Role.SET) & (mine["buffer"] >= 0))
    rows, first, uses = np.unique(queued["buffer"], return_index=True, return_counts=True)
    doubled = {buffers[row].start - buffers[row].size for row in rows if buffers[row].slot == 1}
    single = (uses >= LOOP) & np.array(
        [buffers[r].slot == 0 and buffers[r].start not in doubled for r in rows], bool
    )
    if not single.any():
        return
    queues = [buffers[row] for row in rows[single]]
    needed = run.estimate.reserved.get("UB", 0) + sum(each.size for each in queues)
    ids = np.bincount(queued["pipe"][first], 1 + single)
    if needed <= (capacity := run.plan.case.soc.ub_bytes) and ids.max() <= EVENT_IDS:
        names = ", ".join(dict.fromkeys(each.name for each in queues))
        words = (
            f"With one buffer in {names}, a copy and the compute wait for each other. Two would"
            f" fit, in {byte_size(needed)} of UB's {byte_size(capacity)}: pass 2 to InitBuffer."
        )
        core_us = estimate(run.plan, 2).core_us * run.scale
        yield from run.note("single_buffer", run.trace.sites[queues[0].site], words, core_us)
