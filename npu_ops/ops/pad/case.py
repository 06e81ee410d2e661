"""One pad call."""

from typing import Literal

from pydantic import StrictBool, StrictStr

from npu_ops.core.case import Case, Number, PerAxis, Tensor
from npu_ops.ops.pad.geometry import Axis, axes_of


class PadCase(Case):
    op: Literal["pad"]
    x: Tensor
    paddings: PerAxis
    mode: StrictStr = "constant"
    paddings_contiguous: StrictBool = True
    value: Number = 0

    @property
    def pads(self) -> tuple[int, ...]:
        """`paddings` as a list: a bare integer stands for both ends of every axis."""
        if isinstance(self.paddings, int):
            return (self.paddings,) * (2 * len(self.x.shape))
        return self.paddings

    @property
    def has_axes(self) -> bool:
        return len(self.pads) == 2 * len(self.x.shape)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Meaningful if `has_axes`, as every case that the plan accepts with a known rank is."""
        return axes_of(self.x.shape, self.pads, self.paddings_contiguous)
