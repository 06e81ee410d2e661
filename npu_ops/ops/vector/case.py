"""The cases of the vector operators, and the framework's operation that each stands for."""

from typing import Literal

from pydantic import StrictBool

from npu_ops.core.boxes import Box, Region, disjoint
from npu_ops.core.case import Case, Int, PerAxis, Tensor, integers
from npu_ops.core.errors import CaseError
from npu_ops.ops.vector.framework.checks import Checks
from npu_ops.ops.vector.framework.operands import Format, tensor
from npu_ops.ops.vector.framework.operations import Operation, operation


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
    axis: Int = -1
    keepdim: StrictBool = False


class CustomCase(VectorCase):
    """A kernel that we do not know. Its `y` is the output."""

    op: Literal["custom"]
    y: Tensor

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {}


def operation_of(case: VectorCase, checks: Checks | None = None) -> Operation:
    if isinstance(case, CustomCase):
        return Operation("Your kernel", (), tensor(case.y.shape, case.y.dtype, "y"))
    given = {name: t for name, t in vars(case).items() if isinstance(t, Input)}
    return operation(
        case.op,
        *(tensor(t.shape, t.dtype, name, t.format) for name, t in given.items()),
        axis=case.axis if isinstance(case, ReduceCase) else -1,
        keepdim=isinstance(case, ReduceCase) and case.keepdim,
        tile_shape=case.own_tile_shape,
        chip=case.soc,
        checks=checks,
        limits=not case.is_flat,
    )


def source_box(case: VectorCase, name: str, box: Box) -> Box:
    """The elements of one input that a box of the output depends on."""
    shape = getattr(case, name).shape
    if isinstance(case, ReduceCase):
        axis = case.axis % len(shape)
        after = axis + (len(box) == len(shape))
        return (*box[:axis], (0, shape[axis]), *box[after:])
    spans = box[len(box) - len(shape) :]
    return tuple((0, 1) if extent == 1 else span for extent, span in zip(shape, spans, strict=True))


def reads(case: VectorCase, output: Region) -> dict[str, Region]:
    regions = {name: tuple(source_box(case, name, box) for box in output) for name in case.inputs}
    if len(output) > 1 and isinstance(case, BinaryCase) and case.x.shape != case.y.shape:
        return {name: disjoint(region) for name, region in regions.items()}
    return regions
