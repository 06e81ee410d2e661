"""The cases of the vector operators, and the framework's operation that each stands for."""

from math import prod
from typing import Literal

from pydantic import StrictBool

from npu_ops.core.boxes import Box, Region, disjoint
from npu_ops.core.case import Case, PerAxis, Tensor, integers
from npu_ops.core.errors import CaseError
from npu_ops.ops.vector import routes
from npu_ops.ops.vector.framework import merging
from npu_ops.ops.vector.framework.checks import INVALID, Checks
from npu_ops.ops.vector.framework.operands import Format, tensor
from npu_ops.ops.vector.framework.operations import SIGNATURES, Operation, operation


class Input(Tensor):
    format: Format = "ND"


class VectorCase(Case):
    tile_shape: PerAxis | None = None

    @property
    def own_tile_shape(self) -> tuple[int, ...] | None:
        """`tiling.tileShape` wins, as any field of a tiling does. A bare integer is every axis."""
        given = (self.tiling or {}).get("tileShape", self.tile_shape)
        if isinstance(given, int):
            ranks = (len(t.shape) for t in vars(self).values() if isinstance(t, Tensor))
            return (given,) * max(ranks)
        try:
            return None if given is None else integers(given)
        except CaseError as error:
            raise CaseError(f"tiling.tileShape: {error}") from None

    @property
    def is_flat(self) -> bool:
        """The user gave a flat tiling, so this is a hand-written kernel and not the framework's."""
        return bool(self.tiling) and self.own_tile_shape is None


class BinaryCase(VectorCase):
    op: Literal["add", "sub", "mul", "div", "maximum"]
    x: Input
    y: Input


class UnaryCase(VectorCase):
    op: Literal["exp"]
    x: Input


class ReduceCase(VectorCase):
    op: Literal["sum", "amax"]
    x: Input
    axis: PerAxis = -1  # aclnn takes a list too, where [] is every axis
    keepdim: StrictBool = False

    @property
    def listed_axes(self) -> tuple[int, ...]:
        return (self.axis,) if isinstance(self.axis, int) else self.axis

    @property
    def axes(self) -> tuple[int, ...]:
        """The reduced axes of a call that was accepted, ascending. A scalar has none."""
        rank = len(self.x.shape)
        listed = self.listed_axes or range(rank)
        return tuple(sorted(axis % rank for axis in listed)) if rank else ()


class CustomCase(VectorCase):
    """A kernel that we do not know. Its `y` is the output."""

    op: Literal["custom"]
    y: Tensor

    @property
    def inputs(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {}


def operation_of(case: VectorCase, checks: Checks | None = None) -> Operation:
    if isinstance(case, CustomCase):
        return Operation("Your kernel", (), tensor(case.y.shape, case.y.dtype, "y"))
    if case.entry == "aclnn":
        return _kernel_operation(case)
    checks, axes = checks or Checks(), case.listed_axes if isinstance(case, ReduceCase) else (-1,)
    if len(axes) != 1:
        fact = f"axis is the list {list(axes)}, and the framework reduces exactly one axis"
        checks.require("one_axis", "One axis is reduced", False, INVALID, fact, axis=axes)
    given = {name: t for name, t in vars(case).items() if isinstance(t, Input)}
    return operation(
        case.op,
        *(tensor(t.shape, t.dtype, name, t.format) for name, t in given.items()),
        axis=axes[0],
        keepdim=isinstance(case, ReduceCase) and case.keepdim,
        tile_shape=case.own_tile_shape,
        chip=case.soc,
        checks=checks,
        limits=not case.is_flat,
    )


def route_of(case: VectorCase) -> routes.AclnnRoute:
    """For a call that aclnn accepts."""
    terms = prod(case.x.shape[axis] for axis in case.axes) if isinstance(case, ReduceCase) else 1
    return routes.route(case.op, [t.dtype for t in case.inputs.values()], case.soc.family, terms)


def _kernel_operation(case: VectorCase) -> Operation:
    """What aclnn's main kernel gets: merged axes, unless a tile shape cuts the caller's own."""
    route, shapes = route_of(case), [t.shape for t in case.inputs.values()]
    rank, own = max(map(len, shapes)), case.own_tile_shape
    merge, attrs = own is None or len(own) < rank, {}
    if isinstance(case, ReduceCase):
        axes = merging.of_reduction(case.x.shape, case.axes, case.keepdim, merge)
        attrs = {"axis": axes.reduced_group, "keepdim": case.keepdim}
    else:
        x, y = ((1,) * (rank - len(shape)) + shape for shape in (shapes[0], shapes[-1]))
        span = tuple(q if p == 1 else p for p, q in zip(x, y, strict=True))
        axes = merging.of_broadcast(span, shapes, merge)
    inputs = tuple(map(tensor, map(axes.merged, shapes), route.reads, case.inputs))
    name = "z" if isinstance(case, BinaryCase) else "y"
    output = tensor(list(map(prod, axes.result_extents)), route.writes, name)
    return Operation(SIGNATURES[case.op].opcode, inputs, output, attrs, merging=axes)


def source_box(case: VectorCase, name: str, box: Box) -> Box:
    """The elements of one input that a box of the output depends on."""
    shape = getattr(case, name).shape
    if isinstance(case, ReduceCase):
        axes = case.axes
        kept = iter(span for i, span in enumerate(box) if len(box) < len(shape) or i not in axes)
        return tuple((0, n) if axis in axes else next(kept) for axis, n in enumerate(shape))
    spans = box[len(box) - len(shape) :]
    if 1 not in shape:
        return spans
    return tuple((0, 1) if extent == 1 else span for extent, span in zip(shape, spans, strict=True))


def reads(case: VectorCase, output: Region) -> dict[str, Region]:
    regions = {name: tuple([source_box(case, name, box) for box in output]) for name in case.inputs}
    if len(output) > 1 and isinstance(case, BinaryCase) and case.x.shape != case.y.shape:
        return {name: disjoint(region) for name, region in regions.items()}
    return regions
