"""Values that carry their tags through numpy's arithmetic."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from npu_ops.ascendc.machine.faults import GRADE_SHIFT, Grade
from npu_ops.core.arrays import Array

Tags = NDArray[np.uint16]


def is_filler(tags: Tags) -> NDArray[np.bool_]:
    return np.equal(tags >> GRADE_SHIFT, Grade.FILLER.value)  # an enum would widen them to int64


def without_filler(tags: Tags) -> Tags:
    """Filler repeats a real element, so it cannot change a maximum."""
    return tags * ~is_filler(tags)


def joined(tags: Tags) -> Tags:
    """The highest along a short last axis, where numpy's own `max` is slow."""
    return reduce(np.maximum, (tags[..., at] for at in range(tags.shape[-1]))).copy()


def highest_tags(sources: Iterable["Tagged"]) -> Tags | None:
    """Lane by lane; None if all are clean."""
    tags = [each.tags for each in sources if not each.clean]
    return reduce(np.maximum, tags) if tags else None


class Tagged(NDArrayOperatorsMixin):
    """A lane of a result takes the highest tag among the lanes that it is made from.

    Nearly all data is `clean`, and then no tags are kept.
    """

    def __init__(self, values: ArrayLike, tags: ArrayLike | None = None) -> None:
        self.values: Array = np.asarray(values)
        self.clean, self._tags = tags is None, tags

    @property
    def tags(self) -> Tags:
        shape = self.values.shape
        tags = np.zeros(shape, np.uint16) if self.clean else np.asarray(self._tags, np.uint16)
        return tags if tags.shape == shape else np.broadcast_to(tags, shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Tagged":
        values = (each.values if isinstance(each, Tagged) else each for each in inputs)
        return Tagged(ufunc(*values), highest_tags(x for x in inputs if isinstance(x, Tagged)))

    def __getitem__(self, index: Any) -> "Tagged":
        return self.moved(lambda lanes: lanes[index])

    def moved(self, move: Callable[[Array], Array]) -> "Tagged":
        return Tagged(move(self.values), None if self.clean else move(self.tags))

    def reshape(self, *shape: int) -> "Tagged":
        return self.moved(lambda lanes: lanes.reshape(shape))

    def transpose(self, *axes: int) -> "Tagged":
        return self.moved(lambda lanes: lanes.transpose(axes))

    def with_values(self, values: Array) -> "Tagged":
        """Each made from the lane that it replaces."""
        return Tagged(values, highest_tags([self]))

    def astype(self, dtype: Any) -> "Tagged":
        return self.with_values(self.values.astype(dtype, copy=False))

    def fold(self, ufunc: np.ufunc, axis: int = -1) -> "Tagged":
        """The axis stays, with one lane. For sums, see `Call.sum`."""
        tags = None if self.clean else without_filler(self.tags).max(axis, keepdims=True)
        return Tagged(ufunc.reduce(self.values, axis, keepdims=True), tags)

    def choose(self, if_set: "Tagged", if_clear: "Tagged") -> "Tagged":
        """The lane that is not chosen spoils nothing."""
        on = self.values != 0
        clean = self.clean and if_set.clean and if_clear.clean
        tags = None if clean else np.maximum(self.tags, np.where(on, if_set.tags, if_clear.tags))
        return Tagged(np.where(on, if_set.values, if_clear.values), tags)
