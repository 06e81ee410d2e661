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
from npu_ops.verification.comparing import Tolerance, differs, reals
from npu_ops.verification.marks import Marks, in_chunks, true_runs
from npu_ops.verification.spots import Spots

SMALL = 2**16  # elements in and out, up to which every fault is simply tried on the whole tensor
PROBE = 256
SCANNED = 2**22  # elements in which we look for the place where the output comes right again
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

    def score(self, predicted: Array, known: Array | bool = True) -> float:
        """Of the probe's bad values and the changes predicted there, the share that agree."""
        off, bad = self.differs(self.probe, predicted), self.bad.holds(self.probe)
        return int(np.sum(bad & ~off & known)) / max(int(np.sum((bad | off) & known)), 1)

    def predicted(self, values_at: Callable[[Array], Array]) -> "Prediction":
        """A whole output, from a function of flat positions."""
        values = np.empty_like(self.golden).reshape(-1)

        def work(part: slice) -> None:
            values[part] = values_at(np.arange(part.start, part.stop))

        in_chunks(work, values.size)
        return Prediction(values.reshape(self.golden.shape))

    @cached_property
    def _commonest(self) -> tuple[Array, float]:
        held = arrays.bits(self.actual).reshape(-1)[self.spots.some(4 * PROBE)]
        values, times = np.unique(held, return_counts=True)
        return np.asarray(values[times.argmax()]), float(times.max() / held.size)

    @property
    def fill(self) -> Array:
        """The bit pattern that most bad elements hold."""
        return self._commonest[0]

    @property
    def fill_share(self) -> float:
        return self._commonest[1]

    @property
    def fill_is_clear(self) -> bool:
        return not any(self.fill.tobytes())

    @cached_property
    def resumptions(self) -> list[int]:
        """Where the output comes right again: after the first bad run, and for a longer stretch."""
        first = int(self.spots.positions[0])
        for reach in (SCANNED // 64, SCANNED):
            right = first + true_runs(~self.bad.flags(first, min(self.actual.size, first + reach)))
            longer = right[np.diff(right).ravel() >= min(first, self.spots.block)]
            if longer.size:
                break
        return [*right[:1, 0].tolist(), *longer[:1, 0].tolist()]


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

    def predicting(self, changes: "Changes") -> Callable[[], list["Prediction"]]:
        """A prediction that leaves the other outputs as their goldens."""
        return lambda: [changes[s]() if s in changes else Prediction(s.golden) for s in self.sides]

    @staticmethod
    def is_small(elements: int) -> bool:
        return elements <= SMALL


class Prediction(NamedTuple):
    """One output as a fault would leave it."""

    values: Array
    # True where the fault leaves whatever memory held. Asked for only if the values do not fit.
    unknown: Callable[[], Array] | None = None
    # Where it is known to leave what the output holds, in place of `values`, which are the golden.
    hole: Marks | None = None


Changes = Mapping[Side, Callable[[], Prediction]]


class Hypothesis(NamedTuple):
    """A fault that fits a sample, to be confirmed on the whole tensor."""

    id: str
    message: str
    advice: str
    predict: Callable[[], Sequence[Prediction]]
    score: float = 1.0  # how much of the sample it explains; under 1, it cannot be exact
    firm: bool = True  # false when chance, or some other fault, could fit as well
    reruns: bool = False  # `predict` runs the operator
    rounding: bool = False  # within tolerance, it is only a remark
    caveat: str = ""  # why it is only possible, even where it fits every value


def varied(values: Array) -> bool:
    return bool(np.unique(arrays.bits(values)).size >= FIRM_VALUES)
