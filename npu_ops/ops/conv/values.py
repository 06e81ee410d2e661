"""A convolution's values: what each route asks of the engine."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, cast, fractions, integers, numpy_dtype
from npu_ops.core.boxes import Box
from npu_ops.core.plan import Plan
from npu_ops.cpu.promote import promote
from npu_ops.ops.conv import engine, scales
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.engine import Epilogue, SlidingWindow


class ConvCall(NamedTuple):
    """Everything that decides the values. A fault is this with one field replaced."""

    x: Array
    weight: Array
    dtype: str
    window: SlidingWindow
    epilogue: Epilogue
    fill: int
    widened: bool = False  # a 310P's float16 result, cast back to float32

    def outputs(self, box: Box) -> Arrays:
        x, weight, dtype, window, epilogue, fill, widened = self
        y = engine.convolve(x, weight, dtype, window, box, epilogue, fill)
        return (promote(y, np.dtype(np.float32)) if widened else y,)

    def sums(self, box: Box) -> Array:
        """The accumulators without the bias: int64 for int8, else floats."""
        return engine.accumulate(self.x, self.weight, self.dtype, self.window, box, self.fill)


def compute(plan: Plan[AnyConv], inputs: Inputs, box: Box) -> Arrays:
    return call_of(plan.case, inputs).outputs(box)


def call_of(case: AnyConv, inputs: Inputs) -> ConvCall:
    shape = case.geometry
    window = SlidingWindow(shape.stride, shape.before, shape.dilation, shape.groups)
    epilogue, dtype = epilogue_of(case, inputs), case.compute_dtype
    x, weight = _as(case, inputs, "x", dtype), _as(case, inputs, "weight", dtype)
    return ConvCall(
        x, weight, dtype, window, epilogue, case.fill, epilogue.out_dtype != case.output_dtype
    )


def _as(case: AnyConv, inputs: Inputs, name: str, dtype: str) -> Array:
    """An input as the kernel gets it, after the API's cast."""
    return inputs[name] if getattr(case, name).dtype == dtype else cast(inputs[name], dtype)


def epilogue_of(case: AnyConv, inputs: Inputs) -> Epilogue:
    """vector: sum * scale + bias. fixpipe: (sum + bias) * truncated scale. float: sum + bias."""
    dtype, bias, route = case.output_dtype, inputs.get("bias"), case.route
    overflow: engine.Overflow = "saturate" if case.saturate else "infinity"
    if route == "float":
        bias = None if bias is None else _as(case, inputs, "bias", case.bias_dtype)
        narrower = case.stored_dtype if dtype == "float32" else dtype
        return Epilogue(narrower, bias, overflow=overflow)
    scale = inputs["scale"]
    if route == "vector":
        return Epilogue(dtype, scale=scale, shift=bias, overflow=overflow)
    epilogue = Epilogue(dtype, bias, scales.multipliers(scale), relu=case.relu, overflow=overflow)
    if dtype == "int8":
        return epilogue._replace(offset=scales.offsets(scale), unsigned=scales.unsigned(scale))
    return epilogue


def sample(case: AnyConv, name: str, rng: np.random.PCG64) -> Array | None:
    """Seeded scales and integer biases that bring seeded sums into the output's range."""
    tensor = case.inputs[name]
    spread = sqrt(case.geometry.terms) * (99**2 if case.x.dtype == "int8" else 2**2) / 3
    if name != "scale" and (name, tensor.dtype) != ("bias", "int32"):
        return None
    draws = fractions(rng, tensor.size).astype(np.float64).reshape(tensor.shape)
    if name == "bias":
        return ((2 * draws - 1) * spread).astype(np.int32)
    to_bytes = case.output_dtype == "int8"
    scale = ((draws + 0.5) * (32 if to_bytes else 4) / spread).astype("f4")
    if tensor.dtype == "float32":
        return scale
    offsets = integers(rng, -8, 9, tensor.size).reshape(tensor.shape)
    words = scales.pack(scale, offsets * to_bytes)
    # The low bits stay, as the vendor's host-side packer leaves them, to expose whoever reads them.
    return (words | scale.view(np.uint32)).view(numpy_dtype(tensor.dtype))
