"""The values of tensor cells, and what a link does to values on their way."""

from base64 import b64decode
from collections.abc import Sequence
from hashlib import sha256
from math import isfinite, prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import BITS, dtype_name, element_bytes, is_integer
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.samples import sample
from npu_ops.notebook.cells import Link


def tensor(
    shape: Sequence[int],
    dtype: str,
    data: str = "random",
    seed: int = 0,
    values: Sequence[float] | None = None,
    raw: bytes | str | None = None,
) -> Array:
    """Row-major `values`, else `raw` bytes (or their base64), else generated `data`."""
    given = Tensor.parse({"shape": shape, "dtype": dtype, "values": values})
    shape, dtype = given.shape, given.dtype
    arrays.check_size("the tensor", shape, dtype)
    if (typed := arrays.inline("values", given)) is not None:
        return typed
    if raw is not None:
        raw = b64decode(raw) if isinstance(raw, str) else raw
        if len(raw) != given.nbytes:
            raise CaseError(f"{dtype} {list(shape)} takes {given.nbytes:,} bytes, not {len(raw):,}")
        return np.frombuffer(raw, arrays.numpy_dtype(dtype)).reshape(shape)
    if data not in DATA_KINDS:
        raise CaseError(unknown("kind of data", data, DATA_KINDS))
    rng = arrays.seeded(seed)
    if data == "random" or not given.size:
        return arrays.random_array(shape, dtype, rng)
    return sample(data, shape, dtype, rng)


def packed(array: Array, dtype: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The keys of a tensor cell that holds this array, and the upload that it names."""
    data = np.asarray(array, arrays.numpy_dtype(dtype)).tobytes()  # in the native byte order
    digest = sha256(data).hexdigest()
    return {"shape": array.shape, "dtype": dtype, "values": None, "upload": digest}, {digest: data}


def dtype_of(array: Array, expected: str) -> str:
    """A coded dtype travels as uint8, so only the case can say that an array holds one."""
    return expected if array.dtype == arrays.numpy_dtype(expected) else dtype_name(array.dtype.name)


def converted_form(source: Tensor, link: Link) -> Tensor:
    """The shape and dtype that a link delivers."""
    shape, dtype = source.shape, link.dtype or source.dtype
    if link.shape is not None:
        known = prod(extent for extent in link.shape if extent != -1)
        rest = source.size // known if known > 0 and link.shape.count(-1) == 1 else -1
        shape = tuple(rest if extent == -1 else extent for extent in link.shape)
        if prod(shape) != source.size or min(shape, default=0) < 0:
            raise CaseError(
                f"{count(source.size, 'element')} cannot be reshaped to {list(link.shape)}"
            )
    for axis in sorted(link.new_axes):
        if not 0 <= axis <= len(shape):
            raise CaseError(f"a tensor of rank {len(shape)} cannot get a new axis {axis}")
        shape = (*shape[:axis], 1, *shape[axis:])
    if link.scale is not None:
        if not isfinite(link.scale) or link.scale <= 0:
            raise CaseError(f"a scale is a number above 0, not {link.scale}")
        if BITS[dtype] > 32 or dtype == "bool" or "complex" in source.dtype:
            raise CaseError(f"{source.dtype} cannot be quantized to {dtype}")
    elif link.zero_point:
        raise CaseError("a zero point needs a scale")
    return Tensor.parse({"shape": shape, "dtype": dtype})


def convert(
    array: Array,
    source_dtype: str,
    *,
    shape: Sequence[int] | None = None,
    new_axes: Sequence[int] = (),
    dtype: str | None = None,
    scale: float | None = None,
    zero_point: int = 0,
) -> Array:
    """Reshape, then cast or quantize: q = clamp(round(x / scale) + zero_point), ties to even.

    A cast to an integer truncates. Both saturate there, and take NaN as 0.
    """
    source_dtype = dtype_name(source_dtype)
    how = dict(shape=shape, new_axes=new_axes, dtype=dtype, scale=scale, zero_point=zero_point)
    source = Tensor.parse({"shape": array.shape, "dtype": source_dtype})
    form = converted_form(source, Link.parse(how | {"cell": "x"}))
    arrays.check_size("the converted tensor", form.shape, form.dtype)
    array = array.reshape(form.shape)
    if form.dtype == source_dtype and scale is None:
        return array
    real = arrays.numbers(array, source_dtype)
    real = real if "complex" in form.dtype else np.real(real)
    if scale is not None:
        real = _levels(real, form.dtype, scale, zero_point)
    if is_integer(form.dtype):
        real = _saturated(real, form.dtype)
    return np.asarray(arrays.cast(real, form.dtype))


def _levels(real: Array, dtype: str, scale: float, zero_point: int) -> Array:
    with np.errstate(all="ignore"):
        steps = real.astype(np.float64) / scale
        return (np.rint(np.nan_to_num(steps)) if is_integer(dtype) else steps) + zero_point


def _range(dtype: str) -> tuple[int, int]:
    low = 0 if dtype.startswith("u") else -(2 ** (BITS[dtype] - 1))
    return low, low + 2 ** BITS[dtype] - 1


def _saturated(real: Array, dtype: str) -> Array:
    """Through a comparison, since float64 holds neither end of a 64-bit range exactly."""
    (low, high), whole = _range(dtype), f"{'ui'[dtype[0] == 'i']}{element_bytes(dtype)}"
    real = real.astype(np.uint8) if real.dtype == bool else real
    with np.errstate(all="ignore"):
        real = np.nan_to_num(real.astype(np.float64)) if real.dtype.kind == "f" else real
        result = np.array(real, whole) if not real.ndim else real.astype(whole)
        result[real >= high], result[real <= low] = high, low
    return result


def covering_scale(array: Array, source_dtype: str, dtype: str) -> float:
    """A scale of three digits under which the largest finite magnitude just fits an integer."""
    sizes = np.abs(arrays.numbers(array, source_dtype)).astype(np.float64)
    reach = sizes[np.isfinite(sizes)].max(initial=0) or 1
    return float(f"{reach / _range(dtype)[1] * 1.005:.3g}")


def quantization_loss(array: Array, source_dtype: str, link: Link) -> tuple[int, float]:
    """How many values a link clips, and the largest change that it makes to any."""
    dtype, scale = link.dtype or source_dtype, link.scale or 1
    after = convert(array, source_dtype, **link.conversion)
    before = np.real(arrays.numbers(array, source_dtype)).astype(np.float64).reshape(after.shape)
    clipped = 0
    if is_integer(dtype):
        levels, (low, high) = _levels(before, dtype, scale, link.zero_point), _range(dtype)
        clipped = int(np.count_nonzero((levels < low) | (levels > high)))
    with np.errstate(all="ignore"):
        back = (np.real(arrays.numbers(after, dtype)).astype(np.float64) - link.zero_point) * scale
        return clipped, float(np.abs(back - before)[np.isfinite(before)].max(initial=0))
