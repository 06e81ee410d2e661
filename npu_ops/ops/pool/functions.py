"""Pooling as a plain function of an array."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core.arrays import Array, as_array, check_size
from npu_ops.core.boxes import whole
from npu_ops.core.decisions import Draft
from npu_ops.ops.pool import checks
from npu_ops.ops.pool.case import PoolCase
from npu_ops.ops.pool.values import PoolJob, pool_job

_KEY_TYPES = {int, type(None)}  # True would pass for 1 as a key, and an array cannot be one


def adaptive_max_pool3d(
    x: ArrayLike, output_size: int | Sequence[int | None]
) -> tuple[Array, Array]:
    """The maxima over the last three axes of a rank 4 or 5 `x`, and their int32 indices.

    An index is d*H*W + h*W + w within its channel. Of equal maxima the first wins; a NaN beats
    any number, and the last NaN wins. As in PyTorch, a size of None keeps the input's.
    """
    array = as_array("x", x)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    sizes = (output_size,) * 3 if type(output_size) is int else output_size
    sizes = tuple(sizes) if isinstance(sizes, list) else sizes
    is_key = isinstance(sizes, tuple) and _KEY_TYPES.issuperset(map(type, sizes))
    return (_cached_job if is_key else _job)(array.shape, array.dtype, sizes)(array)


def _job(shape: tuple[int, ...], dtype: np.dtype[Any], sizes: Any) -> PoolJob:
    x = {"shape": shape, "dtype": dtype.name}
    case = PoolCase.parse({"op": "adaptive_max_pool3d", "x": x, "output_size": sizes})
    problem = checks.aclnn(case, Draft())
    check_size("x", shape, problem.dtype)
    check_size("indices", problem.output_shape, problem.index_dtype)
    return pool_job(shape, problem.dtype, problem.windows, whole(problem.output_shape))


_cached_job = lru_cache(maxsize=256)(_job)
