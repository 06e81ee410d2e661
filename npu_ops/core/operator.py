"""What an operator gives the rest of the product."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.random import PCG64

    from npu_ops.core.arrays import Array, Arrays, Inputs
    from npu_ops.core.boxes import Box, Region
    from npu_ops.core.case import Case, Tensor
    from npu_ops.core.decisions import Draft, Finding
    from npu_ops.core.plan import Plan
    from npu_ops.core.tiling import Tiling
    from npu_ops.core.tuning import Tunable

_resolve = cache(resolve_name)


def lazy(name: str) -> Callable[..., Any]:
    """The function "module:name", imported at its first call so that planning loads no numba."""
    return lambda *arguments: _resolve(name)(*arguments)


@dataclass(frozen=True)
class Fault:
    """One way to get an operator wrong, and the output that it would give."""

    id: str  # the cause
    form: str  # which way of making that mistake. Links name a fault by these two, so they stay
    message: str  # what the kernel did
    advice: str  # what to change
    compute: Callable[[Box], Arrays]
    # For a fault that leaves some constant: the same fault with the one that the output holds.
    holding: Callable[[Array], Fault] | None = None
    # For a fault that gives the one output another shape: that shape, which `compute` indexes.
    shape: tuple[int, ...] | None = None
    rounding: bool = False  # it only rounds otherwise, so within tolerance it fails nothing

    def resized(self, shape: tuple[int, ...]) -> Fault:
        """The same mistake in a kernel that also works out the output's shape by it."""
        message = f"{self.message} That gives the shape {list(shape)}."
        return replace(self, form=f"{self.form}_resized", message=message, shape=shape)


class Terms(NamedTuple):
    """What each result is a sum of, which sets how much rounding may cost it."""

    length: int
    norms: Callable[[], Array]  # the root of the sum of their squares, for each result
    through: str = ""  # a narrower dtype that the results pass through


@dataclass(frozen=True, kw_only=True)
class Starter:
    """How to make a call that works at once on a given x, as a notebook's new cell does."""

    keys: Callable[[Tensor], dict[str, Any]] = lambda x: {}  # the rest of the case
    least_rank: int = 0
    # The dtypes that x may keep; any other becomes the first. Empty for all.
    dtypes: tuple[str, ...] = ("float16", "bfloat16", "float32")
    stem: str = ""  # what such calls are named after, where the operator's name is long


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """How the vendor's tiler prints its fields. Lists of names have spaces between."""

    synonyms: tuple[str, ...] = ()  # each lists the names that one field goes by
    # Lines of bare numbers: the words that lead them, and the fields that they stand for.
    lines: Mapping[str, str] = field(default_factory=dict)
    structs: tuple[str, ...] = ()  # those whose fields are all 64 bits wide, so a word is a field


@dataclass(frozen=True, kw_only=True)
class Operator:
    case: type[Case]
    plan: Callable[[Any, Draft], Tiling | None]
    # The outputs within one box, at a cost that follows the box. None if we know no values.
    compute: Callable[[Plan[Any], Inputs, Box], Arrays] | None
    # For `run`: a function from inputs of any strides to all outputs, with its set-up done once.
    prepare: Callable[[Plan[Any]], Callable[[Inputs], Arrays]] | None = None
    # Whether results are exact (copies, maxima, integers) or carry float rounding.
    exact: Callable[[Any], bool] = lambda case: True
    # False where `compute` runs a user's kernel, whose results are no golden.
    is_reference: bool = True
    # Where the plan depends on the data: (case, inputs) -> a run, with its `outputs` and `plan`.
    execute: Callable[[Any, Mapping[str, Any]], Any] | None = None
    # Where results carry rounding: the terms that they sum, or None if each is rounded just once.
    terms: Callable[[Plan[Any], Inputs], Terms | None] | None = None
    # If the case is elementwise, its arithmetic on flat operands of one length.
    elementwise: Callable[[Plan[Any]], Callable[[Inputs], Array] | None] = lambda plan: None
    # Where values cost more than their size says: the bytes of tensors that would take as long.
    work_bytes: Callable[[Plan[Any]], int] = lambda plan: 0
    # Names of the axes of a tensor, by the tensor's name.
    axes: Callable[[Any, str], tuple[str, ...] | None] = lambda case, tensor: None
    # The input elements that one output box depends on, where that is less than a tile stages.
    sources: Callable[[Plan[Any], Box], Mapping[str, tuple[Box, ...]]] | None = None
    faults: Callable[[Plan[Any], Inputs], Iterable[Fault]] = lambda plan, inputs: ()
    # For replay: the (stored, staged) regions of tiles that give the same if they run as one.
    merged_tiles: Callable[[Plan[Any]], Iterable[tuple[Region, Mapping[str, Region]]]] | None = None
    # Seeded data for an input that plain random numbers do not suit; None leaves it to them.
    sample: Callable[[Any, str, PCG64], Array | None] = lambda case, name, rng: None
    # Changes to the case that might clear a finding, nearest first. Planning tries them.
    remedies: Callable[[Any, Finding], Iterable[Mapping[str, Any]]] = lambda case, finding: ()
    # The settings near a plan that Improve tries. None for a kernel that we know only in part.
    tunable: Callable[[Plan[Any]], Tunable] | None = None
    # Changes to the case that take the user's tiling away, the nearest kind of kernel first.
    defaults: Callable[[Any], Iterable[Mapping[str, Any]]] = lambda case: [{"tiling": None}]
    # The tiling fields that users mostly set. The editor offers these first, used or not.
    tiling_fields: Callable[[Any], tuple[str, ...]] = lambda case: ()
    # Every tiling field of any template, past or present, with spaces between. One that the
    # launch lacks is left out with a warning, so a stored tiling opens on whatever route it takes.
    known_fields: str = ""
    # Sentences for a tiling that has an error now, if an earlier release may have passed it.
    release_note: Callable[[Any], str] = lambda case: ""
    log: LogFormat = LogFormat()
    starter: Starter | None = None
    # Keys of the case that change the steps but not the result, with their values and labels.
    switches: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)

    @property
    def has_reference(self) -> bool:
        """Whether we can compute a golden."""
        return self.compute is not None and self.is_reference
