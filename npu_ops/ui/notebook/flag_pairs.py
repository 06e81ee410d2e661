"""A view that only cells have: the kernel's flag pairs, each of which the cell can leave out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.analysis.hazards import NAMES
from npu_ops.core.words import count
from npu_ops.notebook import flags, stills
from npu_ops.ui import charts, fields, text
from npu_ops.ui.scene import Scene


def flag_pairs(
    dropped: Sequence[str], keep: Callable[[list[str]], None], scene: Scene[Any]
) -> None:
    trial = flags.trial(scene.plan, dropped)

    def switched(name: str, on: bool) -> None:
        keep(sorted({*dropped} - {name} if on else {*dropped, name}))

    with st.container(horizontal=True):
        for name, (first, *_) in flags.pairs(trial.program).items():
            help = f"Its first wait {trial.purpose(first)}."
            widget = partial(st.checkbox, name, help=help)
            fields.bound(
                scene, f"pair.{name}", widget, name not in dropped, partial(switched, name)
            )
    if trial.hazards:
        worst, more = trial.hazards[0], len(trial.hazards) - 1
        rest = f" And {count(more, 'more hazard')}." if more else ""
        text.callout(worst.severity, f"{worst.message}.{rest}", f"{NAMES[worst.kind]}:")
    else:
        text.callout("good", "the ticked pairs order every use of every buffer.", "No hazards:")
    charts.chart(scene, "flags", stills.timelines(scene.plan, [None], dropped)[0])
