"""One case planned again and again while an extent or the core count moves."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from npu_ops.analysis.load import busiest_core
from npu_ops.analysis.timeline import task_us
from npu_ops.core.case import Case, integers
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.ops import operator
from npu_ops.planning import CaseLike, parse_case, unchecked, without_fixes


class SweepPoint(NamedTuple):
    value: int
    route: str  # the template, else the engine or the refusal
    cores: int | None = None  # that work
    tiles: int | None = None  # on the busiest core
    elements: int | None = None  # that the busiest core stores
    time_us: float | None = None  # an estimate; None where there are no steps to time
    faults: tuple[str, ...] = ()  # the ids of the errors in the user's own tiling


def with_value(case: Case, what: tuple[str, int] | None, value: int) -> Case:
    """The case with one (tensor, axis) at another extent or, for None, on that many cores.

    Other tensors follow where they have an axis of the same name and extent.
    """
    if what is None:
        cores = {"vector_cores": value, "cube_cores": value}
        return case.replace(soc={"base": case.soc.base, **case.soc.overrides, **cores})

    def axes(name: str) -> list[tuple[Any, int]]:
        shape = case.inputs[name].shape
        names = operator(case.op).axes(case, name) or range(-len(shape), 0)
        return list(zip(names, shape, strict=False))

    moved = axes(what[0])[what[1]]
    tensors = {
        name: {"shape": [value if a == moved else a[1] for a in axes(name)], "dtype": t.dtype}
        for name, t in case.inputs.items()
        if moved in axes(name)
    }
    return case.replace(**case.input_changes(tensors))


def sweep(case: CaseLike, what: tuple[str, int] | None, values: Iterable[int]) -> list[SweepPoint]:
    """One point for each extent of the (tensor, axis) in `what` or, for None, each core count."""
    case = parse_case(case)
    if what is not None:
        name, axis = what
        if name not in case.inputs:
            raise CaseError(unknown("input", name, case.inputs))
        if axis not in range(-(rank := len(case.inputs[name].shape)), rank):
            raise CaseError(f"{name} has rank {rank}, so it has no axis {axis}")
    is_own = unchecked(case).has_own_tiling
    return [_point(case, what, value, is_own) for value in integers(list(values))]


def _point(case: Case, what: tuple[str, int] | None, value: int, is_own: bool) -> SweepPoint:
    try:
        found = (without_fixes if is_own else unchecked)(with_value(case, what, value))
    except CaseError:
        return SweepPoint(value, "past our limits")
    faults = tuple(dict.fromkeys(each.id for each in found.findings if each.severity == "error"))
    if not (tiling := found.tiling) or not tiling.working_cores:
        engine = found.launches[0].engine if found.launches else "no launch"
        return SweepPoint(value, "refused" if found.error else f"{engine}, no tiles", faults=faults)
    core = busiest_core(tiling)
    load = tiling.working_cores, tiling.counts[core], tiling.tiles.stored(core)
    return SweepPoint(value, tiling.template, *load, task_us(found), faults)
