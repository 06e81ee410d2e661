"""What the search for a cause works from, and what it weighs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.boxes import Region, ravel, size, slices
from npu_ops.core.decisions import Output
from npu_ops.core.plan import Plan
from npu_ops.verification.comparing import Marks, Tolerance, differs
from npu_ops.verification.locating import Spots

SMALL = 2**16  # elements in and out, up to which every fault is simply tried on the whole tensor


@dataclass(frozen=True, eq=False)
class Side:
    """One output beside its golden."""

    output: Output
    actual: Array
    golden: Array
    tolerance: Tolerance
    bad: Marks  # beyond the tolerance
    differing: int  # not identical
    spots: Spots  # all of `bad`, or a sample
    cores: tuple[int, ...]  # that own a bad element

    def differs(self, actual: Array, expected: Array) -> Array:
        return differs(actual, expected, self.output.dtype, self.tolerance)

    def some(self, most: int) -> Array:
        """Bad positions, from the first to the last."""
        positions = self.spots.positions
        return positions[np.linspace(0, positions.size - 1, min(most, positions.size), dtype=int)]

    @cached_property
    def fill(self) -> Array:
        """The bit pattern that most bad elements hold."""
        held = arrays.bits(self.actual).reshape(-1)[self.some(1024)]
        values, times = np.unique(held, return_counts=True)
        return np.asarray(values[times.argmax()])

    @cached_property
    def fill_share(self) -> float:
        return float(np.mean(arrays.bits(self.actual).reshape(-1)[self.some(1024)] == self.fill))


@dataclass(frozen=True, eq=False)
class Evidence:
    plan: Plan[Any]
    inputs: Inputs | None  # None when the golden came without them
    sides: tuple[Side, ...]
    subtle: bool  # arithmetic within its tolerance: rounding alone could be the difference

    @property
    def wrong(self) -> list[Side]:
        return [side for side in self.sides if side.bad.count]

    @property
    def mismatches(self) -> int:
        return sum(side.bad.count for side in self.sides)

    @property
    def small(self) -> bool:
        read = sum(array.size for array in (self.inputs or {}).values())
        return read + prod(self.plan.output.shape) <= SMALL


class Guess(NamedTuple):
    """One output as a fault would leave it."""

    values: Array
    # True where the fault leaves whatever memory held. Asked for only if the values do not fit.
    unknown: Callable[[], Array] | None = None


class Suspect(NamedTuple):
    """A fault that fits a sample, to be confirmed on the whole tensor."""

    id: str
    message: str
    advice: str
    predict: Callable[[], Sequence[Guess]]
    promise: float = 1.0  # how much of the sample it explains; under 1, it cannot be exact
    firm: bool = True  # false when chance, or some other fault, could fit as well
    reruns: bool = False  # `predict` runs the operator


def past(end: int, shape: tuple[int, ...]) -> Array:
    """True from one flat position on."""
    flags = np.zeros(shape, bool)
    flags.reshape(-1)[end:] = True
    return flags


def each_wrong(evidence: Evidence, guess: Callable[[Side], Guess]) -> Callable[[], list[Guess]]:
    """A prediction that leaves alone the outputs that are right."""
    return lambda: [guess(s) if s.bad.count else Guess(s.golden) for s in evidence.sides]


def places(region: Region, shape: tuple[int, ...]) -> slice | Array:
    """A region's flat positions, ascending: as a slice where they are consecutive."""
    first = min((ravel([start for start, _ in box], shape) for box in region), default=0)
    last = max((ravel([stop - 1 for _, stop in box], shape) for box in region), default=-1)
    if last + 1 - first == size(region):
        return slice(first, last + 1)
    parts = [np.ravel(ravel(np.ogrid[slices(box)], shape)) for box in region]
    return np.sort(np.concatenate(parts)) if parts[1:] else parts[0]


def gather(array: Array, region: Region) -> Array:
    return array.reshape(-1)[places(region, array.shape)]


def true_runs(flags: Array) -> Array:
    """[start, stop) of each run of true, one run a row."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
