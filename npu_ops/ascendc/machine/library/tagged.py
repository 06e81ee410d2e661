"""Values that carry their tags through numpy's arithmetic."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from npu_ops.ascendc.machine.faults import GRADE_SHIFT, Grade
from npu_ops.ascendc.machine.serving import Tags

Array = NDArray[Any]


def without_filler(tags: Tags) -> Tags:
    """Filler repeats a real element, so it cannot change a maximum."""
    return np.where(tags >> GRADE_SHIFT == Grade.FILLER, np.uint16(0), tags)


class Tagged(NDArrayOperatorsMixin):
    """A lane of a result takes the highest tag among the lanes that it is made from."""

    def __init__(self, values: ArrayLike, tags: ArrayLike = 0) -> None:
        self.values: Array = np.asarray(values)
        self.tags: Tags = np.asarray(tags, np.uint16)
        if self.tags.shape != self.values.shape:
            self.tags = np.broadcast_to(self.tags, self.values.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Tagged":
        values = (each.values if isinstance(each, Tagged) else each for each in inputs)
        tags = (each.tags for each in inputs if isinstance(each, Tagged))
        return Tagged(ufunc(*values), reduce(np.maximum, tags))

    def __getitem__(self, index: Any) -> "Tagged":
        return Tagged(self.values[index], self.tags[index])

    def moved(self, move: Callable[[Array], Array]) -> "Tagged":
        return Tagged(move(self.values), move(self.tags))

    def reshape(self, *shape: int) -> "Tagged":
        return self.moved(lambda lanes: lanes.reshape(shape))

    def transpose(self, *axes: int) -> "Tagged":
        return self.moved(lambda lanes: lanes.transpose(axes))

    def astype(self, dtype: Any) -> "Tagged":
        return Tagged(self.values.astype(dtype), self.tags)

    def maximum(self, other: "Tagged") -> "Tagged":
        return self.__array_ufunc__(np.maximum, "__call__", self, other)

    def fold(self, ufunc: np.ufunc, axis: int = -1) -> "Tagged":
        """The axis stays, with one lane. For sums, see `Call.sum`."""
        tags = without_filler(self.tags).max(axis, keepdims=True)
        return Tagged(ufunc.reduce(self.values, axis, keepdims=True), tags)

    def choose(self, if_set: "Tagged", if_clear: "Tagged") -> "Tagged":
        """The lane that is not chosen spoils nothing."""
        on = self.values != 0
        tags = np.maximum(self.tags, np.where(on, if_set.tags, if_clear.tags))
        return Tagged(np.where(on, if_set.values, if_clear.values), tags)
