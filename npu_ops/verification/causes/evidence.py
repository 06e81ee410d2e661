"""What the search for a cause works from, and what it weighs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.decisions import Output
from npu_ops.core.plan import Plan
from npu_ops.verification.comparing import CHUNK, Marks, Tolerance, differs, reals
from npu_ops.verification.spots import Spots

SMALL = 2**16  # elements in and out, up to which every fault is simply tried on the whole tensor
PROBE = 256
FIRM_VALUES = 4  # distinct values that must agree, since a few can by chance


@dataclass(frozen=True, eq=False)
class Side:
    """One output beside its golden."""

    actual: Array
    golden: Array
    tolerance: Tolerance
    bad: Marks  # beyond the tolerance
    differing: Marks  # not identical
    spots: Spots  # all of `bad`, or a sample

    @property
    def plan(self) -> Plan[Any]:
        return self.spots.plan

    @property
    def output(self) -> Output:
        return self.plan.output

    def stored(self, at: Array) -> tuple[Array, Array]:
        """The output and the golden at some flat positions."""
        return self.actual.reshape(-1)[at], self.golden.reshape(-1)[at]

    def reals(self, at: Array) -> tuple[Array, Array]:
        actual, golden = self.stored(at)
        return reals(actual, self.output.dtype), reals(golden, self.output.dtype)

    def differs(self, at: Array, expected: Array) -> Array:
        """Whether the output at some flat positions is not as expected."""
        actual = self.actual.reshape(-1)[np.broadcast_to(at, expected.shape)]
        return differs(actual, expected, self.output.dtype, self.tolerance, at)

    @cached_property
    def probe(self) -> Array:
        """Bad positions, and as many others from anywhere."""
        size = self.actual.size
        anywhere = np.random.default_rng(0).choice(size, min(size, PROBE), replace=False)
        return np.union1d(self.spots.some(PROBE), anywhere)

    def promise(self, predicted: Array, known: Array | bool = True) -> float:
        """Of the probe's bad values and the changes predicted there, the share that agree."""
        off, bad = self.differs(self.probe, predicted), self.bad.holds(self.probe)
        return int(np.sum(bad & ~off & known)) / max(int(np.sum((bad | off) & known)), 1)

    def predicted(self, values_at: Callable[[Array], Array]) -> Array:
        """A whole output, from a function of flat positions."""
        values = np.empty_like(self.golden).reshape(-1)
        for start in range(0, values.size, CHUNK):
            part = values[start : start + CHUNK]
            part[:] = values_at(np.arange(start, start + part.size))
        return values.reshape(self.golden.shape)

    @cached_property
    def fill(self) -> Array:
        """The bit pattern that most bad elements hold."""
        held = arrays.bits(self.actual).reshape(-1)[self.spots.some(1024)]
        values, times = np.unique(held, return_counts=True)
        return np.asarray(values[times.argmax()])

    @cached_property
    def fill_share(self) -> float:
        held = arrays.bits(self.actual).reshape(-1)[self.spots.some(1024)]
        return float(np.mean(held == self.fill))


@dataclass(frozen=True, eq=False)
class Context:
    """What we know of the call."""

    plan: Plan[Any]
    inputs: Inputs  # those that we have
    runnable: bool  # they are all, and we know what the operator computes
    fitting: bool  # a factor, an offset or a clamp may be fitted to the values
    given: Mapping[str, ArrayLike]  # the inputs as they came, which may be views


@dataclass(frozen=True, eq=False)
class Evidence(Context):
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
        read = sum(array.size for array in self.inputs.values())
        return self.is_small(read + prod(self.plan.output.shape))

    @staticmethod
    def is_small(elements: int) -> bool:
        return elements <= SMALL


class Guess(NamedTuple):
    """One output as a fault would leave it."""

    values: Array
    # True where the fault leaves whatever memory held. Asked for only if the values do not fit.
    unknown: Callable[[], Array] | None = None
    # Where it is known to leave what the output holds, in place of `values`, which are the golden.
    hole: Marks | None = None


class Suspect(NamedTuple):
    """A fault that fits a sample, to be confirmed on the whole tensor."""

    id: str
    message: str
    advice: str
    predict: Callable[[], Sequence[Guess]]
    promise: float = 1.0  # how much of the sample it explains; under 1, it cannot be exact
    firm: bool = True  # false when chance, or some other fault, could fit as well
    reruns: bool = False  # `predict` runs the operator
    rounding: bool = False  # within tolerance, it is only a remark
    caveat: str = ""  # why it is only possible, even where it fits every value


def varied(values: Array) -> bool:
    return bool(np.unique(arrays.bits(values)).size >= FIRM_VALUES)


def each_wrong(evidence: Evidence, guess: Callable[[Side], Guess]) -> Callable[[], list[Guess]]:
    """A prediction that leaves alone the outputs that are right."""
    return lambda: [guess(s) if s.bad.count else Guess(s.golden) for s in evidence.sides]


def only(evidence: Evidence, side: Side, guess: Callable[[], Guess]) -> Callable[[], list[Guess]]:
    """A prediction about one output."""
    return lambda: [guess() if each is side else Guess(each.golden) for each in evidence.sides]


def true_runs(flags: Array) -> Array:
    """[start, stop) of each run of true, one run a row."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
