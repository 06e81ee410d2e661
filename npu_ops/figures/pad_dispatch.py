"""Which engine a pad reaches: the path of one call, and a grid over dtypes and chips."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.case import Tensor
from npu_ops.core.chips import CHIPS
from npu_ops.core.decisions import Decision, figures_text
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import check_kind
from npu_ops.figures.window import whole_grid
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.dispatch import Dispatch, what_if
from npu_ops.ops.pad.routing import DTYPES

FAMILIES = {"310P": "Ascend310P3", "910B, 910_93": "Ascend910B1", "950": "Ascend950"}


class Landing(NamedTuple):
    """Where a call ends up."""

    name: str
    sign: str
    colour: str


ON_CORE = Landing("AI_CORE", "core", "#8fd6a4")
ON_CPU = Landing("AI_CPU", "CPU", "#f6d27a")
NO_KERNEL = Landing("no kernel", "!", "#f2a39b")
REFUSED = Landing("refused", "✗", "#c3c9d2")
NO_LAUNCH = Landing("no launch", "–", theme.PLAIN)
LANDINGS = (ON_CORE, ON_CPU, NO_KERNEL, REFUSED, NO_LAUNCH)
QUESTIONS = {
    "route.circular": "circular?",
    "route.mode": "AI_CORE mode?",
    "route.rank": "AI_CORE rank?",
    "route.dtype": "AI_CORE dtype?",
    "aclnn.empty": "empty?",
    "aclnn.copy": "no pads?",
    "aclnn.fill": "empty input?",
    "aclnn.grow": "grows?",
    "aclnn.slice": "crops?",
    "aclnn.mirror": "MirrorPad?",
    "limit.kernel": "within limits?",
}
WAYS_OFF = ("route.mode", "route.rank", "route.dtype", "limit.kernel")  # a "no" leaves AI_CORE
STOPS_A_ROW = 7


def landing(found: Dispatch) -> Landing:
    if found.refusal or found.broken:
        return REFUSED if found.refusal else NO_KERNEL
    return ON_CORE if found.on_ai_core else ON_CPU if found.launches else NO_LAUNCH


def dispatch_rules(plan: Plan[PadCase]) -> list[Decision]:
    """Those up to the launch. The tiler's come after, and change no engine."""
    return list(
        takewhile(lambda rule: not rule.id.startswith(("tiler.", "model.")), plan.decisions)
    )


def path_figure(plan: Plan[PadCase]) -> go.Figure:
    """The call's way from its entry to its launch, a stop for each question asked of it."""
    check_kind(plan, PadCase, "a pad")
    rules, found = dispatch_rules(plan), what_if(plan.case)
    passed = [rule for rule in rules if rule.required and rule.holds]
    entry = "aclnn" if plan.case.entry == "aclnn" else "PadV3"
    checks = "<br>".join(theme.hover_text(f"✓ {rule.rule}") for rule in passed) or "no check passed"
    stops = [(f"<b>{entry}</b><br>{count(len(passed), 'check')} ✓", theme.PLAIN, checks)]
    for rule in rules:
        hover = theme.hover_text(
            f"{rule.rule} ({figures_text(rule.figures)})" if rule.figures else rule.rule
        )
        if rule.id in QUESTIONS:
            off = not rule.holds and rule.id in WAYS_OFF
            colour = landing(found).colour if off else theme.PLAIN
            stops.append((f"{QUESTIONS[rule.id]}<br><b>{rule.outcome}</b>", colour, hover))
        elif rule.holds is False:
            stops.append((f"{rule.id}<br><b>fails</b>", NO_KERNEL.colour, hover))
    kernel = found.launches[0].kernel if found.launches else "the call"
    end = f"{kernel}<br><b>{landing(found).name}</b>"
    stops.append((end, landing(found).colour, theme.hover_text(found.refusal or found.words)))

    texts, colours, hovers = zip(*stops, strict=True)
    rows, columns = np.divmod(np.arange(len(stops)), STOPS_A_ROW)
    boxes = dict(type="bar", x=columns, y=[0.8] * len(stops), base=rows - 0.4, width=0.84)
    boxes |= dict(marker=dict(color=colours), hovertext=hovers, hoverinfo="text")
    words = dict(type="scatter", mode="text", hoverinfo="skip")
    layers = [
        boxes,
        words | dict(x=columns, y=rows, text=texts, textfont=dict(color=theme.INK, size=12)),
        words | dict(x=columns[1:] - 0.5, y=rows[1:], text=["→"] * (len(stops) - 1)),
    ]
    x = theme.hidden_axis(-0.6, STOPS_A_ROW - 0.5)
    y = theme.hidden_axis(rows[-1] + 0.5, -0.5)
    height = 72 * int(rows[-1] + 1) + 16
    return theme.figure(layers, height, xaxis=x, yaxis=y, showlegend=False, barmode="overlay")


def engine_figure(plan: Plan[PadCase]) -> go.Figure:
    """The same call for each dtype and chip family. A cell's `customdata` is [chip, dtype]."""
    check_kind(plan, PadCase, "a pad")
    case = plan.case
    dtypes = list(dict.fromkeys((*DTYPES, case.x.dtype)))
    chips = [
        case.soc if CHIPS[n].family == case.soc.family else CHIPS[n] for n in FAMILIES.values()
    ]
    pairs = [(chip, dtype) for chip in chips for dtype in dtypes]
    found = [what_if(case, soc=c, x=Tensor(shape=case.x.shape, dtype=d)) for c, d in pairs]
    landings, shape = list(map(landing, found)), (len(chips), len(dtypes))
    hovers = [
        f"<b>{dtype} on {chip.name}</b><br>"
        + theme.hover_text(each.refusal or (each.broken[0].message if each.broken else each.words))
        for (chip, dtype), each in zip(pairs, found, strict=True)
    ]
    grid = whole_grid(shape)
    kinds = np.reshape(list(map(LANDINGS.index, landings)), shape)
    here = np.reshape([pair == (case.soc, case.x.dtype) for pair in pairs], shape)
    layers = [
        cells.fill(grid, kinds, [each.colour for each in LANDINGS]),
        cells.labels(grid, [each.sign for each in landings]),
        cells.outline(here, theme.SELECTED, 3.5, "this case"),
        cells.pointer(grid, hovers) | dict(customdata=[[c.base, d] for c, d in pairs]),
        *(theme.swatch(each.name, each.colour) for each in LANDINGS if each in landings),
    ]
    x = dict(tickvals=list(range(len(dtypes))), ticktext=dtypes, tickangle=-45)
    y = dict(tickvals=list(range(len(chips))), ticktext=list(FAMILIES))
    xaxis = theme.axis("", range=[-0.6, len(dtypes) - 0.4], showgrid=False, **x)
    yaxis = theme.axis("", range=[len(chips) - 0.4, -0.6], showgrid=False, **y)
    return theme.figure(layers, 290, xaxis=xaxis, yaxis=yaxis, hoverdistance=-1)
