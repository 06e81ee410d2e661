"""A pad as its tilers see it, and the fields that several of them derive alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

from npu_ops.core.assignment import RoundRobin, Shares, launched
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Fields, Launch, NoTiling, Unusable
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.steps import Allocation, reserved_bytes
from npu_ops.core.tiles import Cut, Grid, cut
from npu_ops.core.words import count, span
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import Axis, merge, reads
from npu_ops.ops.pad.routing import FP4
from npu_ops.ops.pad.tiling.tiles import MirroredTiles

MODE_DIGITS = {"constant": 0, "reflect": 1, "edge": 3}
SMALLEST_TILE_BYTES = 4096
SHORT_ROW_BYTES = 128
MOST_AXES = 4  # that one strided copy spans
LARGEST_BUFFER_BYTES = 65536
PHYSICAL_UB_BYTES = 262144  # of a 950, whose tilers are told 8 KiB less
EMPTY_OUTPUT = "The output is empty, so the kernel does nothing."
TILE_FIELDS = (
    "ubAxis",
    "ubFactor",
    "ubTotalCount",
    "ubPerCount",
    "outTileSize",
    "additionTileSize",
)


@dataclass(frozen=True)
class PadCall:
    """One launch. In `axes`, two 4-bit elements count as one of a byte."""

    case: PadCase
    given: tuple[Axis, ...]  # the tensor's own axes, with the pads that the launch gets
    crop: tuple[Axis, ...]  # from the launch's output to y, where StridedSlice follows
    axes: tuple[Axis, ...]  # merged
    members: tuple[tuple[int, ...], ...]  # the tensor's axes in each merged one
    item_bytes: int
    packing: int

    @cached_property
    def inputs(self) -> list[int]:
        return [axis.extent for axis in self.axes]

    @cached_property
    def outputs(self) -> list[int]:
        return [axis.out for axis in self.axes]

    @property
    def last(self) -> int:
        return len(self.axes) - 1

    @property
    def row_bytes(self) -> int:
        return self.outputs[-1] * self.item_bytes

    @cached_property
    def pads(self) -> list[int]:
        """The pads before merging, but for those of axes that the tiler drops."""
        constant = self.case.mode == "constant"
        kept = [axis for axis in self.given if constant or not axis.extent == axis.out == 1]
        return [pad for axis in kept for pad in axis[1:]] or [0]

    @property
    def pitch(self) -> int:
        """UB bytes of an output row. Long rows start on a block, and short ones are packed."""
        row = self.row_bytes
        return round_up(row, BLOCK_BYTES) if row > SHORT_ROW_BYTES else row

    def slab_bytes(self, axis: int) -> int:
        """UB bytes for one output index of a merged axis."""
        if axis == self.last:
            return self.item_bytes
        return self.pitch * prod(self.outputs[axis + 1 : -1])

    def outermost(self, budget: int) -> int:
        """The outermost of the last four merged axes whose slices are under `budget` bytes."""
        axis = self.last - 1
        while axis > max(0, len(self.axes) - MOST_AXES) and self.slab_bytes(axis - 1) < budget:
            axis -= 1
        return axis

    def cuts(self, shape: Sequence[int], axis: int, factor: int) -> tuple[Cut, ...]:
        """One index of each merged axis before `axis`, `factor` of it, and all of the rest."""
        cuts = []
        for number, members in enumerate(self.members):
            extents = [shape[member] for member in members]
            piece = 1 if number < axis else factor * (self.packing if number == self.last else 1)
            numbers = span(members[0], members[-1] + 1) if members else 0
            name = f"axes {numbers}" if members[1:] else f"axis {numbers}"
            cuts.append(cut(name, extents, prod(extents) if number > axis else piece))
        return tuple(cuts)

    def output_tiles(
        self, cuts: tuple[Cut, ...], assignment: Shares | RoundRobin
    ) -> Grid | MirroredTiles:
        grid = Grid(cuts, assignment, partial(reads, self.given, self.case.mode))
        return MirroredTiles(grid, self.crop) if self.crop else grid

    def too_small(self, consequence: str) -> NoTiling:
        """`consequence` is a sentence on what the tiler then does."""
        message = f"The chip has only {self.case.soc.ub_bytes:,} bytes of UB. {consequence}"
        return NoTiling("ub_too_small", message)


def call_of(case: PadCase, launches: Sequence[Launch], draft: Draft) -> PadCall:
    given = case.axes
    crop: tuple[Axis, ...] = ()
    if launches[0].kernel == "PadV3" and launches[1:]:
        given = tuple(Axis(n, max(before, 0), max(after, 0)) for n, before, after in case.axes)
        pairs = zip(given, case.axes, strict=True)
        crop = tuple(Axis(grown.out, min(a.before, 0), min(a.after, 0)) for grown, a in pairs)
        message = (
            f"PadV3 gets only the positive pads, so its tiles cover a temporary tensor of shape "
            f"{[axis.out for axis in given]}. We show each tile where StridedSlice then puts it."
        )
        draft.find("temporary_output", "note", message)
    groups = merge(given, case.mode)
    axes, members = [group.axis for group in groups], tuple(group.members for group in groups)
    packing = 2 if case.x.dtype in FP4 and not any(figure % 2 for figure in axes[-1]) else 1
    axes[-1] = Axis(*(figure // packing for figure in axes[-1]))
    if not case.x.size:
        axes, members = [Axis(0, 0, prod(axis.out for axis in axes))], (sum(members, ()),)
    return PadCall(case, given, crop, tuple(axes), members, element_bytes(case.x.dtype), packing)


def record_merge(call: PadCall, draft: Draft) -> None:
    if not call.case.x.size:
        rule = "An empty input counts as one axis"
    elif call.case.mode == "constant":
        rule = "An unpadded axis joins the one before it"
    else:
        rule = "An unpadded axis joins the one before it, if that is unpadded too"
    outcome = f"{call.inputs} to {call.outputs}"
    draft.decide("tiler.merge", rule, outcome, shape=list(call.case.x.shape))
    if call.packing > 1:
        draft.decide("tiler.pack", "4-bit floats are counted in pairs", "the last axis is halved")


def describe(call: PadCall, fields: Fields, draft: Draft) -> None:
    def strides(shape: list[int]) -> list[int]:
        return [prod(shape[axis + 1 :]) for axis in range(len(shape))]

    fields.settle("dimNum", len(call.axes), "axes left after merging", draft)
    for name, value, rule in (
        ("inShape", call.inputs, "the merged input extents"),
        ("outShape", call.outputs, "the merged output extents"),
        ("inStride", strides(call.inputs), "elements between neighbours in inShape"),
        ("outStride", strides(call.outputs), "elements between neighbours in outShape"),
        ("leftPad", [axis.before for axis in call.axes], "the pad before each merged axis"),
    ):
        fields.settle(name, value, rule, draft)


def derive_axis(call: PadCall, fields: Fields, name: str, axis: int, rule: str) -> int:
    axis = fields.derive(name, axis, rule, least=0)
    if axis > call.last:
        raise Unusable(f"{name} is {axis}, but the last merged axis is {call.last}.")
    return axis


def share_tiles(cuts: tuple[Cut, ...], axis: int, cores: int, fields: Fields) -> Shares:
    """Core c takes ubPerCount tiles from c * ubPerCount."""
    outer, along = prod(each.outer for each in cuts[:axis]), cuts[axis]
    rule = f"{outer} before ubAxis x ceil({along.length} / {along.factor})"
    total = fields.derive("ubTotalCount", outer * along.outer, rule, least=1)
    cores = max(fields.given["blockDim"], 1) if type(fields.given.get("blockDim")) is int else cores
    rule = f"ceil(ubTotalCount / {count(cores, 'core')})"
    each = fields.derive("ubPerCount", cdiv(total, cores), rule, least=1)
    rule = f"min({cores}, ceil(ubTotalCount / ubPerCount))"
    used = fields.derive("blockDim", min(cores, cdiv(total, each)), rule, least=1)
    edges = [min(core * each, total) for core in launched(used)]
    return Shares(tuple((start, min(start + each, total)) for start in edges))


def tile_loop(cuts: tuple[Cut, ...], axis: int, fields: Fields, *body: str) -> tuple[str, ...]:
    each, total, along = fields.data["ubPerCount"], fields.data["ubTotalCount"], cuts[axis]
    where = [f"1 of {c.length} on {c.name}" for c in cuts[:axis]]
    where.append(f"{min(along.factor, along.length)} of {along.length} on {along.name}")
    return (
        f"for tile in range(core * {each}, min((core + 1) * {each}, {total})):",
        *(f"    {line}" for line in (f"# {', '.join(where)}", *body)),
    )


def past_ub(call: PadCall, allocations: tuple[Allocation, ...], cause: str, draft: Draft) -> None:
    """Warn where the vendor's own sizes overflow a 950's UB."""
    ub_bytes, reserved = call.case.soc.ub_bytes, reserved_bytes(allocations).get("UB", 0)
    if reserved <= ub_bytes:
        return
    crossing = next(a.name for a in allocations if a.offset + a.reserved > ub_bytes)
    message = (
        f"The buffers take {reserved:,} of {ub_bytes:,} bytes of UB, so {crossing} runs past its "
        f"end and {reserved - ub_bytes:,} bytes lie outside. {cause}"
    )
    if ub_bytes == PHYSICAL_UB_BYTES - 8192:
        message += f" A 950's UB is physically {PHYSICAL_UB_BYTES:,} bytes, so it may do no harm."
    draft.find("overflow", "warning", message, memory="UB", bytes=reserved, capacity=ub_bytes)
