"""A convolution's values: what each route asks of the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, cast, fractions, integers, numpy_dtype
from npu_ops.core.boxes import Box, whole
from npu_ops.core.plan import Plan
from npu_ops.cpu.promote import promote
from npu_ops.ops.conv import engine, scales
from npu_ops.ops.conv.case import AnyConv, Route
from npu_ops.ops.conv.engine import Convolver, Epilogue, SlidingWindow

_FLOAT32 = np.dtype(np.float32)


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
        return (promote(y, _FLOAT32) if widened else y,)

    def sums(self, box: Box) -> Array:
        """The accumulators without the bias: int64 for int8, else floats."""
        return engine.accumulate(self.x, self.weight, self.dtype, self.window, box, self.fill)


def compute(plan: Plan[AnyConv], inputs: Inputs, box: Box) -> Arrays:
    return call_of(plan.case, inputs).outputs(box)


def prepare(plan: Plan[AnyConv]) -> Callable[[Inputs], Arrays]:
    return prepare_case(plan.case, plan.output.shape)


def prepare_case(case: AnyConv, out_shape: tuple[int, ...]) -> Callable[[Inputs], Arrays]:
    """The whole output as a function of the inputs, which has nothing left to work out."""
    setup, shapes, box = _Setup.of(case), (case.x.shape, case.weight.shape), whole(out_shape)
    convolver = Convolver(*shapes, setup.dtype, setup.window, box, setup.options, setup.fill)

    def outputs(inputs: Inputs) -> Arrays:
        inputs = setup.converted(inputs)
        y = convolver(inputs["x"], inputs["weight"], *setup.arrays(inputs))
        return (promote(y, _FLOAT32) if setup.widened else y,)

    return outputs


def call_of(case: AnyConv, inputs: Inputs) -> ConvCall:
    setup = _Setup.of(case)
    inputs = setup.converted(inputs)
    x, weight, epilogue = inputs["x"], inputs["weight"], setup.epilogue(inputs)
    return ConvCall(x, weight, setup.dtype, setup.window, epilogue, setup.fill, setup.widened)


def epilogue_of(case: AnyConv, inputs: Inputs) -> Epilogue:
    setup = _Setup.of(case)
    return setup.epilogue(setup.converted({k: inputs[k] for k in ("scale", "bias") if k in inputs}))


@dataclass(frozen=True, slots=True)
class _Setup:
    """What a case asks of the engine, apart from the arrays."""

    route: Route
    dtype: str
    window: SlidingWindow
    options: Epilogue
    fill: int
    widened: bool
    casts: dict[str, str]  # the inputs that the API casts before the kernel gets them

    @classmethod
    def of(cls, case: AnyConv) -> "_Setup":
        shape, route, dtype, out_dtype = (
            case.geometry,
            case.route,
            case.compute_dtype,
            case.output_dtype,
        )
        wanted = {"x": dtype, "weight": dtype}
        if route == "float" and case.bias:
            wanted["bias"] = case.bias_dtype
        stored = case.stored_dtype if (route, out_dtype) == ("float", "float32") else out_dtype
        overflow: engine.Overflow = "saturate" if case.saturate else "infinity"
        return cls(
            route,
            dtype,
            SlidingWindow(shape.stride, shape.before, shape.dilation, shape.groups),
            Epilogue(stored, relu=route == "fixpipe" and case.relu, overflow=overflow),
            case.fill,
            stored != out_dtype,
            {name: to for name, to in wanted.items() if getattr(case, name).dtype != to},
        )

    def converted(self, inputs: Inputs) -> Inputs:
        if not self.casts:
            return inputs
        return {
            name: cast(array, self.casts[name]) if name in self.casts else array
            for name, array in inputs.items()
        }

    def arrays(self, inputs: Inputs) -> tuple[Array | None, ...]:
        """The epilogue's first arrays, in its order.

        vector: sum * scale + bias. fixpipe: (sum + bias) * truncated scale. float: sum + bias.
        """
        bias = inputs.get("bias")
        if self.route == "float":
            return (bias,)
        scale = inputs["scale"]
        if self.route == "vector":
            return None, scale, bias
        if self.options.out_dtype != "int8":
            return bias, scales.multipliers(scale)
        return bias, scales.multipliers(scale), None, scales.offsets(scale), scales.unsigned(scale)

    def epilogue(self, inputs: Inputs) -> Epilogue:
        arrays: dict[str, Any] = dict(zip(Epilogue._fields[1:], self.arrays(inputs), strict=False))
        return self.options._replace(**arrays)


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
