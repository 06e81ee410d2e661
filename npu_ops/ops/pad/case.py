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
    def axes(self) -> tuple[Axis, ...]:
        """Meaningful once the plan has found two pads for each axis."""
        return axes_of(self.x.shape, self.pads, self.paddings_contiguous)
