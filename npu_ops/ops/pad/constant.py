"""The value that constant mode writes."""

from math import copysign, isfinite, trunc

import numpy as np

from npu_ops.core.arrays import Array, cast, numpy_dtype
from npu_ops.core.dtypes import BITS, element_bytes, is_integer


def constant(value: float, dtype: str) -> Array:
    """The constant in x's dtype. An integer out of range wraps, and NaN or infinity is 0."""
    if value == 0 and copysign(1, value) > 0:
        return np.zeros((), numpy_dtype(dtype))  # zero bits, even where they do not mean zero
    if is_integer(dtype):
        pattern = (trunc(value) if isfinite(value) else 0) % 2 ** BITS[dtype]
        return np.array(pattern, f"u{element_bytes(dtype)}").view(numpy_dtype(dtype))
    return cast(float(value), dtype)
