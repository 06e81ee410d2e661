"""The two convolution cases. Their properties are for cases that a plan has accepted."""

from dataclasses import replace
from functools import cached_property
from math import prod
from typing import ClassVar, Literal

from pydantic import StrictBool, StrictStr

from npu_ops.core.case import Case, DType, Int, PerAxis, Soc, StrictModel, Tensor
from npu_ops.core.chips import CHIPS
from npu_ops.ops.conv.geometry import Geometry, Sizes, mode_pads

# Where the sums are finished. "vector": sum * scale + bias. "fixpipe": (sum + bias) * scale.
# "float": sum + bias, with no scale.
Route = Literal["vector", "fixpipe", "float"]

# By chip family: the dtypes that Conv3DV2 computes in, and the bias that goes with each.
_FLOATS = {"float16": "float16", "bfloat16": "float32", "float32": "float32"}
FLOAT_BIASES = {"A2": _FLOATS, "950": _FLOATS | {"bfloat16": "bfloat16", "hifloat8": "float32"}}
POINTWISE_POSITIONS = 65535


class ConvCase(Case):
    x: Tensor
    weight: Tensor
    scale: Tensor | None = None
    bias: Tensor | None = None
    stride: PerAxis | None = 1
    padding: PerAxis | None = 0  # an entry an axis, or two: (head, tail,) top, bottom, left, right
    dilation: PerAxis | None = 1
    groups: Int = 1
    pad_mode: StrictStr = "SPECIFIC"  # any other mode replaces `padding`
    out_dtype: DType = "float16"
    saturate: StrictBool = False  # overflow gives the largest finite value

    @property
    def operands(self) -> dict[str, Tensor]:
        return {"x": self.x}

    @property
    def spatial_rank(self) -> int:
        return len(self.x.shape) - 2

    def per_axis(self, value: int | Sizes | None) -> Sizes:
        return (value,) * self.spatial_rank if isinstance(value, int) else value or ()

    @cached_property
    def geometry(self) -> Geometry:
        pads = self.per_axis(self.padding)
        both_sides = len(pads) == self.spatial_rank
        given = Geometry(
            batch=self.x.shape[0],
            in_channels=self.x.shape[1],
            out_channels=self.weight.shape[0],
            groups=self.groups,
            size=self.x.shape[2:],
            kernel=self.weight.shape[2:],
            stride=self.per_axis(self.stride),
            dilation=self.per_axis(self.dilation),
            before=pads if both_sides else pads[::2],
            after=pads if both_sides else pads[1::2],
        )
        if self.pad_mode == "SPECIFIC":
            return given
        axes = zip(given.size, given.reach, given.stride, strict=True)
        before, after = zip(*(mode_pads(self.pad_mode, *axis) for axis in axes), strict=True)
        return replace(given, before=before, after=after)


class QuantConvCase(ConvCase):
    op: Literal["quant_conv"]
    soc: Soc = CHIPS["Ascend950"]
    entry: Literal["operator", "aclnn"] = "aclnn"
    offset_x: Int = 0
    round_mode: StrictStr | None = None  # absent, it follows out_dtype; null stays null
    enable_relu0: StrictBool = False  # ExtendConv2D's, so for the "operator" entry only
    pointwise: ClassVar[bool] = False

    @property
    def output_dtype(self) -> str:
        return self.out_dtype

    @property
    def compute_dtype(self) -> str:
        """What x and the weight are when the kernel gets them."""
        return self.x.dtype

    @property
    def stored_dtype(self) -> str:
        """What the kernel stores, before any cast to the output's dtype."""
        return self.out_dtype

    @property
    def bias_dtype(self) -> str:
        """What the bias is when the kernel gets it; empty without one."""
        return "" if not self.bias else "float32" if self.soc.family == "A2" else self.bias.dtype

    @property
    def rounding_name(self) -> str | None:
        if "round_mode" in self.model_fields_set:
            return self.round_mode
        return "round" if self.out_dtype == "hifloat8" else "rint"

    @property
    def route(self) -> Route:
        plain_scale = self.scale is not None and self.scale.dtype == "float32"
        on_vector = self.spatial_rank == 3 and self.x.dtype == "int8" and plain_scale
        return "vector" if on_vector else "fixpipe"

    @property
    def kernel(self) -> str:
        if self.route == "vector":
            return "Conv3DV2"
        return "QuantConv3D" if self.spatial_rank == 3 else "ExtendConv2D"

    @property
    def fill(self) -> int:
        """What the border holds. The vector route loses offset_x."""
        return self.offset_x if self.route == "fixpipe" else 0

    @property
    def relu(self) -> bool:
        return self.enable_relu0


class SingleCore(StrictModel):
    """One core's share: output channels, output depths, and positions of the Ho x Wo plane."""

    co: Int
    do: Int
    m: Int


class Conv3dCase(ConvCase):
    op: Literal["conv3d"]
    single_core: SingleCore | None = None  # given, the library tiles; else the operator does
    build: Literal["as_tiled", "as_shipped"] = "as_tiled"  # of the library's kernel
    fill: ClassVar[int] = 0
    relu: ClassVar[bool] = False

    @property
    def output_dtype(self) -> str:
        return self.out_dtype if self.x.dtype == "int8" else self.x.dtype

    @property
    def route(self) -> Route:
        return "vector" if self.x.dtype == "int8" else "float"

    @property
    def through_api(self) -> bool:
        return self.entry == "aclnn" and not self.single_core

    @property
    def compute_dtype(self) -> str:
        if self.through_api and self.soc.family == "310P":
            return "float16"
        return self.x.dtype if self.x.dtype == self.weight.dtype else "float32"

    @property
    def stored_dtype(self) -> str:
        return self.compute_dtype if self.route == "float" else self.out_dtype

    @property
    def bias_dtype(self) -> str:
        if not self.bias:
            return ""
        if self.pointwise:
            return "float32"
        if not self.through_api:
            return self.bias.dtype
        return FLOAT_BIASES.get(self.soc.family, _FLOATS)[self.compute_dtype]

    @cached_property
    def pointwise(self) -> bool:
        """Whether the framework leaves a 910B's tensors in NCDHW, for the pointwise kernel."""
        shape = self.geometry
        return (
            (self.soc.family, self.route, self.kernel) == ("A2", "float", "Conv3DV2")
            and {*shape.kernel, *shape.stride, *shape.dilation, shape.groups} == {1}
            and not any(shape.pads)
            and prod(shape.size) <= POINTWISE_POSITIONS
        )

    @property
    def kernel(self) -> str:
        if not self.through_api:
            return "Conv3d" if self.single_core else "Conv3DV2"
        shape = self.geometry
        if self.soc.family == "310P":
            flat = shape.size[0] == shape.kernel[0] == 1 and not shape.before[0]
            return "Conv2D" if flat else "Conv3D"
        plain = {*shape.dilation, shape.groups} == {1} and not any(shape.pads)
        one_output = plain and shape.kernel == shape.size and self.x.dtype != "hifloat8"
        return "BatchMatMulV2" if one_output else "Conv3DV2"


AnyConv = QuantConvCase | Conv3dCase
