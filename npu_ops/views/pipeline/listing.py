"""The same steps as a line of instructions, with each sync in the tile framework's form."""

import json
from functools import partial
from typing import Any

from npu_ops.analysis.ordering import syncs
from npu_ops.analysis.trace import access_lines
from npu_ops.core.sync_queue import QueuedInstruction, instructions
from npu_ops.views import fields, layout, text
from npu_ops.views.pipeline import switches, verdict
from npu_ops.views.pipeline.setup import (
    NAMES,
    choose,
    framework_option,
    unseen_switches,
)
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button


def draw(scene: Scene[Any]) -> None:
    text.say(
        "What the core issues, in order. SYNC_SRC sets a flag and SYNC_DST waits for it; each "
        "names the pipe that sets, the pipe that waits, and the event id."
    )
    with layout.row("bottom"):
        setup = choose(scene)
        framework_option(scene)
        # What is switched off in a buffering that was only being tried is listed in that one.
        off = switches.off(scene)
        tried = set(map(switches.slots_of, off)) & NAMES.keys()
        slots = setup.own_slots if setup.own_slots in tried or not tried else max(tried)
        trial = setup.trial(slots, off, scene.option("in_order", True))
        program, listing = trial.program, instructions(trial.program)
        operations = partial(json.dumps, list(map(_operation, listing)), indent=1)
        fields.download(scene, "syncs", Button("Download as JSON"), "syncs.json", operations)
    if slots != setup.own_slots:
        text.aside(f"This is not the plan's own buffering, but the one tried: {NAMES[slots]}.")
    verdict.first_hazards({slots: trial})
    unseen_switches(scene, setup, [slots])

    flags = iter(syncs(program))
    rows = []
    tones: list[text.Tone | None] = []
    for each in listing:
        step, is_off = program.steps[each.step], False
        if each.sync_queue is None:
            repeats = f" (stands for {step.repeats:,} rounds)" * (step.repeats > 1)
            effect = "; ".join(access_lines(program, step)) + repeats
        elif each.opcode.startswith("SYNC"):
            is_off = (sync := next(flags)) in trial.off
            effect = (
                f"Switched off. When it is on: {trial.purpose(sync)}"
                if is_off
                else trial.purpose(sync)
            )
        else:
            effect = f"lets earlier steps end before {step.label} starts"
        rows.append((step.iteration, step.pipe, each, effect))
        tones.append("error" if is_off else None if each.sync_queue else "answer")
    text.table(("Tile", "Pipe", "Instruction", "What it does"), rows, tones)


def _operation(instruction: QueuedInstruction) -> dict[str, Any]:
    queue = instruction.sync_queue
    return {"opcode": instruction.opcode} | ({"sync_queue": queue.to_json()} if queue else {})
