"""The same steps as a line of instructions, with each sync in the tile framework's form."""

import json
from typing import Any

import streamlit as st

from npu_ops.analysis.ordering import syncs
from npu_ops.analysis.trace import access_lines
from npu_ops.core.sync_queue import Instruction, instructions
from npu_ops.ui import text
from npu_ops.ui.pipeline.setup import AS_PLANNED, choose, framework_option
from npu_ops.ui.scene import Scene

PYTHON = """from npu_ops.core.sync import insert_syncs
from npu_ops.core.sync_queue import instructions

program = plan.tiling.program(core, first, tiles)
if framework_syncs:
    program = insert_syncs(program, barriers=barriers)
print(*instructions(program), sep="\\n")"""


def draw(scene: Scene[Any]) -> None:
    text.say(
        "What the core issues, in order. SYNC_SRC sets a flag and SYNC_DST waits for it; each "
        "names the pipe that sets, the pipe that waits, and the event id."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        setup = choose(scene)
        framework_option(scene)
        trial = setup.trial(AS_PLANNED)
        program, listing = trial.program, instructions(trial.program)
        operations = json.dumps(list(map(_operation, listing)), indent=1)
        st.download_button("Download as JSON", operations, "syncs.json", key=scene.name("syncs"))

    flags = iter(syncs(program))
    rows = []
    for each in listing:
        step = program.steps[each.step]
        if each.sync_queue is None:
            repeats = f" (stands for {step.repeats:,} rounds)" * (step.repeats > 1)
            effect = "; ".join(access_lines(program, step)) + repeats
        elif each.opcode.startswith("SYNC"):
            effect = trial.purpose(next(flags))
        else:
            effect = f"lets earlier steps end before {step.label} starts"
        rows.append((step.iteration, step.pipe, each, effect))
    tones: list[text.Tone | None] = [None if each.sync_queue else "answer" for each in listing]
    text.table(("Tile", "Pipe", "Instruction", "What it does"), rows, tones)


def _operation(instruction: Instruction) -> dict[str, Any]:
    queue = instruction.sync_queue
    return {"opcode": instruction.opcode} | ({"sync_queue": queue.to_json()} if queue else {})
