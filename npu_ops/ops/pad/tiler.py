"""A model of the 950's PadV3 tiler. Its templates mostly agree; its cuts often do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

from npu_ops.core.assignment import RoundRobin, Shares, launched
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields, Launch, Unusable
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.tiles import Cut, Grid, cut
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, span
from npu_ops.ops.pad import steps
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import Axis, merge
from npu_ops.ops.pad.routing import FP4

MODE_DIGITS = {"constant": 0, "reflect": 1, "symmetric": 2, "edge": 3, "circular": 4}
KEYS = {"huge_width": 30000, "normal_width": 30001, "gather": 30002, "scatter": 30003}
WORKSPACE_BYTES = 16 * 2**20
SIMT_ELEMENTS = 4096
SIMT_THREADS = 512
SHORT_ROW_BYTES = 128
LARGEST_BUFFER_BYTES = 65536
UB_RESERVE_BYTES = 512
SMALLEST_TILE_BYTES = 4096
UNTILED_FIELDS = {
    "threadNum",
    "blockDim",
    "dimNum",
    "inShape",
    "outShape",
    "inStride",
    "outStride",
    "leftPad",
}


@dataclass(frozen=True)
class Merged:
    """The call as the tiler sees it. Two 4-bit elements count as one of a byte."""

    mode: str
    axes: tuple[Axis, ...]
    members: tuple[tuple[int, ...], ...]  # the tensor's axes in each merged one
    item_bytes: int
    packing: int

    @property
    def inputs(self) -> list[int]:
        return [axis.extent for axis in self.axes]

    @property
    def outputs(self) -> list[int]:
        return [axis.out for axis in self.axes]

    @property
    def row_bytes(self) -> int:
        return self.axes[-1].out * self.item_bytes

    def slab_bytes(self, axis: int) -> int:
        """UB bytes for one index of `axis`. Long rows start on a block boundary."""
        if axis == len(self.axes) - 1:
            return self.item_bytes
        row = self.row_bytes
        pitch = round_up(row, BLOCK_BYTES) if row > SHORT_ROW_BYTES else row
        return pitch * prod(self.outputs[axis + 1 : -1])


def tile(case: PadCase, draft: Draft, launches: Sequence[Launch]) -> Tiling | None:
    if case.soc.vector_cores < 1:
        return _impossible(draft, "no_cores", f"The chip has {case.soc.vector_cores} vector cores.")
    if case.soc.family != "950" or [launch.kernel for launch in launches] != ["PadV3"]:
        rule = "the model follows the 950's PadV3 tiler, which is not the one for this launch"
        draft.decide("model.scope", rule, "an illustration")
    merged = _merged(case, draft)
    fields = Fields(case.tiling or {})
    _describe(merged, fields, draft)
    untiled = _untiled_template(merged, draft)
    if untiled and (fields.given.keys() <= UNTILED_FIELDS or not prod(merged.outputs)):
        return _untiled(case, draft, merged, fields, untiled)
    if untiled:
        draft.decide(
            "model.own", "your tiling has fields that only tiles use", "tiled all the same"
        )
    return _tiled(case, draft, merged, fields)


def _impossible(draft: Draft, id: str, message: str) -> Tiling | None:
    draft.find(id, "warning", message)
    draft.why_no_buffers = message
    return None


def _merged(case: PadCase, draft: Draft) -> Merged:
    groups = merge(case.axes, case.mode)
    axes = [group.axis for group in groups]
    packing = 2 if case.x.dtype in FP4 and not any(figure % 2 for figure in axes[-1]) else 1
    axes[-1] = Axis(*(figure // packing for figure in axes[-1]))
    members = tuple(group.members for group in groups)
    merged = Merged(case.mode, tuple(axes), members, element_bytes(case.x.dtype), packing)
    rule = "an unpadded axis joins the one before it"
    rule += "" if case.mode == "constant" else ", if that is unpadded too"
    draft.decide(
        "model.merge", rule, f"{merged.inputs} to {merged.outputs}", shape=list(case.x.shape)
    )
    return merged


def _describe(merged: Merged, fields: Fields, draft: Draft) -> None:
    """The fields that restate the call. A kernel given other values would compute another pad."""

    def strides(shape: list[int]) -> list[int]:
        return [prod(shape[axis + 1 :]) for axis in range(len(shape))]

    rank = len(merged.axes)
    lists = {
        "inShape": (merged.inputs, "the merged input extents"),
        "outShape": (merged.outputs, "the merged output extents"),
        "inStride": (strides(merged.inputs), "elements between neighbours in inShape"),
        "outStride": (strides(merged.outputs), "elements between neighbours in outShape"),
        "leftPad": ([axis.before for axis in merged.axes], "the pad before each merged axis"),
    }
    wrong: dict[str, object] = {}
    if fields.derive("dimNum", rank, "axes left after merging") != rank:
        wrong["dimNum"] = rank
    for name, (value, rule) in lists.items():
        if fields.derive(name, value, rule) != value:
            wrong[name] = value
    for name, right in wrong.items():
        message = (
            f"{name} is {fields.data[name]}, but this call has {right}; tiles follow the call."
        )
        draft.find("bad_field", "error", message, field=name)


def _untiled_template(merged: Merged, draft: Draft) -> str | None:
    mode, rank, elements = merged.mode, len(merged.axes), prod(merged.outputs)
    pads = [pad for axis in merged.axes for pad in axis[1:]]
    if mode != "constant" and not prod(merged.inputs):
        draft.decide("model.empty", "an empty input has nothing to tile", "simt")
        return "simt"
    if min(pads) < 0:
        template = "simt" if max(pads) > 0 else "slice"
        draft.decide("model.crop", "a crop goes to Slice, or to simt if mixed with a pad", template)
        return template
    rule = f"an output of at most {SIMT_ELEMENTS} elements goes to simt"
    if draft.test("model.small", rule, elements <= SIMT_ELEMENTS, elements=elements):
        return "simt"
    if mode == "constant":
        return None
    most = (3 if merged.axes[0].padded else 4) if mode == "edge" else 5
    rule = f"more than {most} merged axes go to simt"
    return "simt" if draft.test("model.axes", rule, rank > most, axes=rank) else None


def _untiled(case: PadCase, draft: Draft, merged: Merged, fields: Fields, template: str) -> Tiling:
    """Threads take points in turn, so there are owners and rounds but no buffers."""
    shape, cores = [axis.out for axis in case.axes], case.soc.vector_cores
    threads = fields.derive(
        "threadNum", SIMT_THREADS, "points a core takes at once (our choice)", 1
    )
    points = cut("element", shape, threads)
    rule = "min(cores, ceil(elements / threadNum))"
    used = fields.derive("blockDim", max(min(cores, points.outer), 1), rule, least=1)
    fields.check_names()
    wide = max(prod(shape), case.x.size) >= 2**31
    draft.why_no_buffers = (
        "The simt template has threads copy straight between addresses in global memory."
        if template == "simt"
        else "A pure crop is handed to the Slice operator's tiler, which we do not model."
    )
    assignment = RoundRobin(len(launched(used)), points.outer)
    return Tiling(
        template=template,
        key=20000 + 1000 * MODE_DIGITS[merged.mode] + wide if template == "simt" else 10000,
        block_dim=used,
        workspace=WORKSPACE_BYTES,
        fidelity="model",
        data=fields.data,
        derivations=fields.derivations,
        tiles=Grid((points,), assignment, partial(steps.reads, case.axes, case.mode)),
        chip_cores=cores,
        why_idle=f"a core takes {threads} elements at a time, and the output has {points.length:,}",
        loops=(
            f"for point in range(core * {threads} + thread, {points.length}, {used * threads}):",
            "    y[point] = the constant, or the element of x that it shows",
        ),
    )


def _tiled(case: PadCase, draft: Draft, merged: Merged, fields: Fields) -> Tiling | None:
    mirrors = merged.mode in ("reflect", "symmetric")
    slots = 6 if mirrors else 2 if merged.row_bytes > SHORT_ROW_BYTES else 4
    share = (case.soc.ub_bytes - UB_RESERVE_BYTES) // slots // VECTOR_BYTES * VECTOR_BYTES
    if share < VECTOR_BYTES and not fields.given:
        least = UB_RESERVE_BYTES + slots * VECTOR_BYTES
        message = f"{slots} buffers need {least} bytes of UB, and the chip has {case.soc.ub_bytes}."
        return _impossible(draft, "ub_too_small", message)
    budget = min(LARGEST_BUFFER_BYTES, max(share, VECTOR_BYTES))
    rule = "the buffers share UB less 512 bytes, in whole vectors and at most 64 KiB each"
    draft.decide("model.budget", rule, f"{budget} bytes each", buffers=slots, ub=case.soc.ub_bytes)

    axis = _cut_axis(merged, budget, draft, fields)
    template = _template(merged, axis, draft)
    cores = case.soc.vector_cores
    cuts = _cuts(case, merged, axis, _factor(merged, axis, budget, cores, draft, fields))
    assignment = _assign(prod(each.outer for each in cuts), cores, fields)
    slab = merged.slab_bytes(axis)
    size = round_up(fields.data["ubFactor"] * slab, BLOCK_BYTES)
    size = fields.derive("outTileSize", size, f"ubFactor x {slab} bytes, in whole blocks", least=1)
    scratch = fields.derive("additionTileSize", 0, "the model needs no scratch bytes", least=0)
    fields.check_names()

    each = fields.data["ubPerCount"]
    tiles = Grid(cuts, assignment, partial(steps.reads, case.axes, case.mode))
    shape = steps.Layout(template, case.axes, axis, slab, merged.item_bytes, merged.packing)
    return Tiling(
        template=template,
        key=KEYS[template] + 1000 * MODE_DIGITS[merged.mode] + 10 * (len(cuts) - axis),
        block_dim=assignment.cores,
        workspace=WORKSPACE_BYTES,
        fidelity="model",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=cores,
        why_idle=f"the output makes {count(tiles.total, 'tile')}, {each} a core",
        loops=steps.loops(shape, cuts, each, fields.data["ubTotalCount"]),
        allocations=steps.allocations(slots, size, scratch),
        record=partial(steps.record, shape, tiles),
    )


def _cut_axis(merged: Merged, budget: int, draft: Draft, fields: Fields) -> int:
    last = len(merged.axes) - 1
    rule = "a lone axis, or rows too long for a buffer to hold two, are cut along the row"
    long = last == 0 or 2 * round_up(merged.row_bytes, VECTOR_BYTES) > budget
    axis = last
    if not draft.test("model.huge_width", rule, long, axes=last + 1, row_bytes=merged.row_bytes):
        axis -= 1
        while axis > max(0, last - 3) and merged.slab_bytes(axis - 1) < budget:
            axis -= 1
    rule = "the outermost of the last four merged axes whose slices fit a buffer"
    axis = fields.derive("ubAxis", axis, "the row itself" if long else rule, least=0)
    if axis > last:
        raise Unusable(f"ubAxis is {axis}, but the last merged axis is {last}")
    return axis


def _template(merged: Merged, axis: int, draft: Draft) -> str:
    inputs, outputs, row = merged.inputs, merged.outputs, merged.row_bytes
    if axis == len(outputs) - 1:
        return "huge_width"
    rule = f"rows over {SHORT_ROW_BYTES} bytes are padded whole, each on a block boundary"
    if draft.test("model.normal_width", rule, row > SHORT_ROW_BYTES, row_bytes=row):
        return "normal_width"
    for axes in (2, 3) if merged.mode == "constant" else ():
        if axes == len(outputs) or prod(outputs[-axes:]) * merged.item_bytes >= VECTOR_BYTES:
            given, made = prod(inputs[1 - axes :]), prod(outputs[1 - axes :])
            rule = "short rows that are mostly constant are scattered, not gathered"
            if draft.test("model.scatter", rule, made > 2 * given, input=given, output=made):
                return "scatter"
            break
    draft.decide("model.gather", "short rows are gathered through a vector of indices", "gather")
    return "gather"


def _factor(
    merged: Merged, axis: int, budget: int, cores: int, draft: Draft, fields: Fields
) -> int:
    length, slab, outer = merged.outputs[axis], merged.slab_bytes(axis), prod(merged.outputs[:axis])
    factor = max(min(length, budget // slab), 1)
    rule = f"min({length}, {budget} bytes / {slab} a slice)"
    wanted, tiles = cdiv(4 * cores, 5), outer * cdiv(length, factor)
    test = "tiles shrink, to no less than 4096 bytes, if under 80% of the cores would get one"
    if draft.test("model.spread", test, tiles < wanted, tiles=tiles, cores=cores):
        smaller = max(cdiv(length, cdiv(wanted, outer)), cdiv(SMALLEST_TILE_BYTES, slab))
        if smaller < factor:
            factor, rule = smaller, f"lowered from {factor}, aiming at {wanted} tiles"
    return fields.derive("ubFactor", factor, rule, least=1)


def _cuts(case: PadCase, merged: Merged, axis: int, factor: int) -> tuple[Cut, ...]:
    shape, cuts = [each.out for each in case.axes], []
    for number, members in enumerate(merged.members):
        piece = 1 if number < axis else factor if number == axis else merged.outputs[number]
        piece *= merged.packing if number == len(merged.axes) - 1 else 1
        name = (
            f"axes {span(members[0], members[-1] + 1)}" if members[1:] else f"axis {sum(members)}"
        )
        cuts.append(cut(name, [shape[member] for member in members], piece))
    return tuple(cuts)


def _assign(tiles: int, cores: int, fields: Fields) -> Shares:
    rule = "extents before ubAxis x ceil(its extent / ubFactor)"
    total = fields.derive("ubTotalCount", tiles, rule, least=1)
    cores = max(fields.given["blockDim"], 1) if type(fields.given.get("blockDim")) is int else cores
    each = fields.derive("ubPerCount", cdiv(total, cores), "ceil(ubTotalCount / cores)", least=1)
    rule = "min(cores, ceil(ubTotalCount / ubPerCount))"
    used = fields.derive("blockDim", min(cores, cdiv(total, each)), rule, least=1)
    edges = [min(core * each, total) for core in launched(used)]
    return Shares(tuple((start, min(start + each, total)) for start in edges))
