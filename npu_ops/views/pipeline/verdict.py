"""The pipeline's answers in words: what buffering gains, what limits it, and what can go wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from npu_ops.analysis.hazards import NAMES as HAZARD_NAMES
from npu_ops.analysis.hazards import step_name
from npu_ops.analysis.timeline import Estimate
from npu_ops.analysis.trace import access_lines
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.steps import Program
from npu_ops.core.words import byte_size, count, duration, percent
from npu_ops.views import layout, source, text
from npu_ops.views.pipeline.setup import AS_PLANNED, NAMES, Setup, estimated, tiles_text
from npu_ops.views.scene import Scene

LISTED_HAZARDS = 40


def _limit(guess: Estimate) -> str:
    if guess.limit == "GM":
        return f"Limit: GM bandwidth, shared by {count(guess.model.cores, 'core')}."
    share = percent(guess.busy_us[guess.busiest_pipe], guess.task_us)
    return f"Limit: {guess.busiest_pipe}, busy {share}."


def gain(setup: Setup, shown: Sequence[int], mended: bool, checked: bool) -> None:
    """The last choice of buffers against the first. `mended`: syncs are off, and do no harm.

    `checked`: all that is switched off is among the steps shown.
    """
    base, best = estimated(setup.plan, shown[0]), estimated(setup.plan, shown[-1])
    sentences, ratio = (
        [f"an estimated {duration(best.task_us)} in all."],
        base.task_us / best.task_us,
    )
    if len(shown) > 1:
        other, took = NAMES[shown[0]], duration(base.task_us)
        sentences.append(
            f"{other} takes {took}, so there is no real gain."
            if 1 / 1.03 < ratio < 1.03
            else f"{other} takes {took}, so this is {ratio:.1f}× the speed."
        )
    sentences.append(_limit(best))
    if best.tiles == 1 and len(shown) > 1 and base.core_us < 1.03 * best.core_us:
        sentences.append("A core has one tile only, so there is no next tile to overlap it with.")
    if checked:
        sentences.append(
            "No hazards: the remaining flags order these steps on their own."
            if mended
            else "No hazards."
        )
    text.callout("answer", " ".join(sentences), f"{NAMES[shown[-1]]}:")
    for slots in shown:
        needs = [
            f"{size:,} of {setup.plan.case.soc.capacity(memory):,} bytes of {memory}"
            for memory, size in estimated(setup.plan, slots).overflows.items()
        ]
        if needs and slots != setup.own_slots:  # the plan reports its own overflow
            words = f"it needs {', '.join(needs)}, so tiles would have to shrink."
            text.callout("warning", words, f"{NAMES[slots]} does not fit:")


def title(setup: Setup, slots: int, trial: FlagTrial) -> str:
    """It tells the plan's own buffering from one that is only being tried."""
    whose = " (what if)" if slots != setup.own_slots else " (as planned)" if slots else ""
    return f"{NAMES[slots]}{whose}: {outcome(setup, trial)}"


def outcome(setup: Setup, trial: FlagTrial) -> str:
    tiles, took = tiles_text(setup.window), duration(trial.model.microseconds(trial.timeline.end))
    return f"{tiles} deadlocked" if trial.timeline.order.stalled else f"{tiles} in ≈ {took}"


def step(scene: Scene[Any], program: Program, number: int) -> None:
    """What one step reads and writes. For a horizontal container."""
    accesses = "; ".join(access_lines(program, program.steps[number]))
    words = f"{accesses}." if accesses else "It touches no buffer."
    text.callout("note", words, f"{step_name(program, number)}:")
    source.step_link(scene, program.steps[number])


def first_hazards(trials: Mapping[int, FlagTrial]) -> None:
    """One for each timeline that has any."""
    for slots, trial in trials.items():
        if not trial.hazards:
            continue
        first, more = trial.hazards[0], len(trial.hazards) - 1
        words = first.message + f" It happens {first.times:,} times." * (first.times > 1)
        if first.place and not trial.shows_in_timeline(first):
            words += " The estimated times happen to keep them apart, but no flag does."
        words += f" {count(more, 'more hazard')} below." if more else ""
        text.callout(first.severity, words, f"{NAMES[slots]}. {HAZARD_NAMES[first.kind]}:")


def hazard_table(trials: Mapping[int, FlagTrial]) -> None:
    found = [(slots, hazard) for slots, trial in trials.items() for hazard in trial.hazards]
    if len(found) < 2:
        return
    kinds = Counter(HAZARD_NAMES[hazard.kind] for _, hazard in found)
    tally = ", ".join(f"{kind} × {number}" for kind, number in kinds.items())
    with layout.details(f"All hazards: {tally}"):
        listed = found[:LISTED_HAZARDS]
        rows = [(NAMES[slots], HAZARD_NAMES[h.kind], h.message) for slots, h in listed]
        text.table(("Timeline", "Hazard", "Steps and bytes"), rows, [h.severity for _, h in listed])
        if rest := len(found) - len(listed):
            text.aside(f"And {rest:,} more, which the trace marks too.")


def estimate_table(setup: Setup, shown: Sequence[int]) -> None:
    own = setup.own_slots
    choices = dict.fromkeys([*shown, own])
    guesses = {slots: estimated(setup.plan, slots) for slots in choices}
    some = guesses[shown[0]]
    rows = [
        (
            NAMES[slots] + (" (as planned)" if slots == own != AS_PLANNED else ""),
            duration(guess.task_us),
            *(percent(guess.busy_us.get(pipe, 0), guess.task_us) for pipe in some.busy_us),
            guess.limit,
            ", ".join(f"{memory} {byte_size(size)}" for memory, size in guess.reserved.items())
            + (": too much" if guess.overflows else ""),
        )
        for slots, guess in guesses.items()
    ]
    heads = ("Whole task", "Estimate", *(f"{p} busy" for p in some.busy_us), "Limit", "Reserved")
    text.table(heads, rows, ["warning" if g.overflows else None for g in guesses.values()])
    rest = f" The first {some.played} are played, and the rest extrapolated."
    text.aside(
        f"Estimates from a cycle model, not measurements: core {some.core}'s "
        f"{count(some.tiles, 'tile')}, after {duration(some.launch_us)} to launch."
        f"{rest * (some.played < some.tiles)} GM and L2 alone need {duration(some.memory_us)}. "
        "The model has been compared with devices for vector operators only. Hazards do not "
        "depend on it."
    )
