"""Views of the launch: its route, the cube's matrix product, and what that moves and wastes."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core.words import byte_size, count, percent
from npu_ops.figures import product
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.outline import product_words
from npu_ops.ops.conv.tiles import tiles_of
from npu_ops.ops.conv.traffic import traffic
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.buffers import place_fields
from npu_ops.views.conv.arithmetic import FORMULAS
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene
from npu_ops.views.templates import search_table


def _product(scene: Scene[AnyConv]) -> None:
    tiles, (core, iteration) = tiles_of(scene.plan), scene.place
    nest = tiles.nest
    text.say(f"{product_words(nest)} Click a tile of C to go to it.")
    with layout.row("bottom"):
        place_fields(scene)
        step = fields.option(scene, "k_step", fields.number_field("K step", nest.k_steps, 170), 0)
    if not tiles.count(core):
        answer.idle_core(core)
        return

    def clicked(point: Mapping[str, Any]) -> None:
        if "customdata" in point:
            scene.go_to(core, int(point["customdata"]))

    figure = product.matrix_product(scene.plan, core, iteration, step)
    charts.chart(scene, "conv.product", figure, clicked)
    if nest.k_steps > product.K_LINES:
        text.aside("The steps along K are too many to draw a line for each.")
    answer.element(scene)
    if scene.plan.tiling:
        text.code("\n".join(scene.plan.tiling.loops))


def _traffic(scene: Scene[AnyConv]) -> None:
    totals, cube = traffic(scene.plan), tiles_of(scene.plan).nest.cube
    loaded = sum(flow.bytes for flow in totals.flows if flow.source == "GM")
    lanes = cube.c1 * cube.c0
    channels, waste = count(cube.pack_inputs, "input channel"), lanes - cube.pack_inputs
    padding = (
        f"{channels} fill {lanes:,} lanes, so {percent(waste, lanes)} of K is channel padding."
        if waste
        else f"{channels} fill {lanes:,} lanes."
    )
    text.callout(
        "note",
        f"{percent(totals.useful_share, 1)} of the cube's {totals.multiplies:,} multiply-adds are "
        f"useful. {padding} The cores load {byte_size(loaded)} from GM.",
    )
    with layout.row():
        answer.switches(scene)
    charts.chart(scene, "conv.waste", product.cube_waste(scene.plan, totals))
    charts.chart(scene, "conv.bytes", product.bytes_moved(scene.plan, totals))
    sampled = (
        "" if totals.exact else " With this many blocks, the sums are scaled up from a sample."
    )
    text.aside(f"Totals over all cores. L2 may serve a repeated load from GM.{sampled}")


def _route(scene: Scene[AnyConv]) -> None:
    plan, (launch,) = scene.plan, scene.plan.launches
    around = plan.extra.get("steps_around", {})
    kernel = f"{launch.kernel} on {launch.engine}"
    chain = " → ".join([*around.get("before", ()), kernel, *around.get("after", ())])
    text.callout("note", f"{chain}. {FORMULAS[scene.case.route]}")
    attributes, slots = layout.columns(2)
    with attributes:
        text.table(("Attribute", "Value"), launch.attrs.items())
    with slots:
        filled = plan.extra.get("input_slots") or {name: name for name in scene.case.inputs}
        tensors = {n: f"{n}: {t.dtype} {list(t.shape)}" for n, t in scene.case.inputs.items()}
        text.table(
            ("Input slot", "Holds"), [(s, tensors.get(n, "empty")) for s, n in filled.items()]
        )


def _template(scene: Scene[AnyConv]) -> None:
    plan = scene.plan
    if not plan.templates:
        why = plan.message or plan.why_no_buffers
        text.say(why or "The single-core library has only one way to tile a share.")
        return
    search_table(plan, plan.templates)
    steps = [each for each in plan.decisions if each.holds is None and each.id != "route.kernel"]
    rows = [(each.id, each.rule, each.outcome) for each in steps]
    text.table(("Step", "Rule", "What it gives here"), rows)


TEMPLATE = View("conv.template", "Why this template", _template, "plan")
PRODUCT = View("conv.product", "Matrix product", _product, "buffers")
TRAFFIC = View("conv.traffic", "Traffic and waste", _traffic, "buffers")
ROUTE = View("conv.route", "Route", _route, "outputs")
