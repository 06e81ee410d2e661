"""Other ways that a tensor's elements may be stored: at a row pitch, or in another layout."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import layouts
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv, ravel, round_up, unravel
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import MAX_TENSOR_BYTES
from npu_ops.core.fitting import Shape
from npu_ops.core.plan import Plan
from npu_ops.verification import advice
from npu_ops.verification.spots import block_elements, row_lengths

LAYOUT_ADVICE = "Convert between that layout and the case's row-major one, or declare the format."


class Storage(NamedTuple):
    id: str  # the cause, when it is taken for the plain form
    form: str  # the same for outputs that are stored alike; links name an injected fault by it
    name: str  # such as "NHWC" or "column-major order"
    advice: str
    size: int  # elements stored, padding included
    offsets: Callable[[Sequence[Array]], Array]  # where plain indices are stored
    store: Callable[[Array, int], Array]  # plain -> at least the first so many stored; 0 pads
    load: Callable[[Array], Array]  # stored, flat -> plain

    def read(self, shape: Shape, stored: Array, at: Array) -> Array:
        """The plain tensor's values at some flat positions."""
        return stored.take(self.offsets(unravel(at, shape)))


def storages(plan: Plan[Any], shape: Shape, dtype: str) -> list[Storage]:
    most = MAX_TENSOR_BYTES // element_bytes(dtype)
    return [each for each in _storages(plan, shape, dtype) if each.size <= most]


def _storages(plan: Plan[Any], shape: Shape, dtype: str) -> Iterator[Storage]:
    block, rank = block_elements(dtype), len(shape)
    for row in row_lengths(shape):
        if row % block:
            yield _pitched(shape, row, round_up(row, block), advice.row_pitch(plan))
    for name in layouts.layouts_for(rank):
        blocked = "C0" in layouts.layout_axes(name)
        for c0 in dict.fromkeys((block, layouts.FRACTAL_ROWS) if blocked else (block,)):
            yield _laid_out(shape, dtype, name, c0, blocked)
    axes = tuple(range(rank))
    orders = {
        axes[::-1]: ("reversed", "column-major order"),
        (*axes[1:], 0): ("first_last", "an order with the first axis last"),
        (*axes[:-2], *axes[:-3:-1]): ("transposed", "an order with the last two axes swapped"),
    }
    for order, (form, name) in orders.items() if rank > 1 else ():
        yield _transposed(shape, order, form, name)


def _pitched(shape: Shape, row: int, pitch: int, remedy: str) -> Storage:
    def offsets(index: Sequence[Array]) -> Array:
        position: Array = ravel(index, shape)
        return np.asarray(position + position // row * (pitch - row))

    def store(plain: Array, needed: int) -> Array:
        rows = plain.reshape(-1, row)[: cdiv(needed, pitch)]
        stored = np.zeros((len(rows), pitch), plain.dtype)
        stored[:, :row] = rows
        return stored.reshape(-1)

    def load(stored: Array) -> Array:
        return np.ascontiguousarray(stored.reshape(-1, pitch)[:, :row]).reshape(shape)

    name = f"rows at a 32-byte pitch (row 1 starts at element {pitch}, not {row})"
    size = prod(shape) // row * pitch
    return Storage("row_pitch", f"row_{row}", name, remedy, size, offsets, store, load)


def _laid_out(shape: Shape, dtype: str, name: str, c0: int, blocked: bool) -> Storage:
    width = element_bytes(dtype)
    return Storage(
        "wrong_layout",
        f"{name}_{c0}" if blocked else name,
        f"{name} with blocks of {c0} channels" if blocked else name,
        LAYOUT_ADVICE,
        prod(layouts.layout_shape(shape, name, width, c0=c0)),
        partial(layouts.offsets, name=name, shape=shape, itemsize=width, c0=c0),
        lambda plain, needed: layouts.to_layout(plain, name, c0=c0).reshape(-1),
        partial(layouts.from_layout, name=name, shape=shape, c0=c0),
    )


def _transposed(shape: Shape, order: Shape, form: str, name: str) -> Storage:
    turned, turns = [shape[axis] for axis in order], [order]
    if order[-1] == 0 and order[0] > 1:
        # Reversing all axes at once would miss the cache at each element, so the first goes apart.
        turns = [(0, *order[:-1]), (*range(1, len(order)), 0)]

    def store(plain: Array, needed: int) -> Array:
        for turn in turns:
            plain = layouts.packed(plain.transpose(turn))
        return plain.reshape(-1)

    def load(stored: Array) -> Array:
        stored = stored.reshape(turned)
        for turn in reversed(turns):
            stored = layouts.packed(stored.transpose(np.argsort(turn)))
        return stored

    def offsets(index: Sequence[Array]) -> Array:
        return np.asarray(ravel([index[axis] for axis in order], turned))

    return Storage("wrong_layout", form, name, LAYOUT_ADVICE, prod(shape), offsets, store, load)


def taken_for_row_major(shape: Shape) -> Iterator[Storage]:
    """The reverse mistake: the data has its axes in another order, and is read as row-major."""
    axes = tuple(range(len(shape)))
    if len(shape) > 2:
        order = (0, *axes[2:], 1)
        yield _taken_for_row_major(shape, order, "from_channels_last", "channels-last order")
    if len(shape) in (2, 4, 5):
        order = (*axes[:-2], *axes[:-3:-1])
        yield _taken_for_row_major(shape, order, "from_transposed", "transposed order")


def _taken_for_row_major(shape: Shape, order: Shape, form: str, name: str) -> Storage:
    last = _transposed(shape, order, form, name)

    def offsets(index: Sequence[Array]) -> Array:
        stored = unravel(ravel(index, shape), [shape[axis] for axis in order])
        return np.asarray(ravel([stored[at] for at in np.argsort(order)], shape))

    return last._replace(
        offsets=offsets,
        store=lambda plain, needed: last.load(plain).reshape(-1),
        load=lambda stored: last.store(stored.reshape(shape), stored.size).reshape(shape),
    )
