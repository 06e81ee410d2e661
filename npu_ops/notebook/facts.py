"""Figures about a cell, by name. Notes cite them as {{cell.fact}}, and goals test them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from npu_ops.analysis.timeline import estimate
from npu_ops.core.arrays import numbers
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.words import runs, unknown
from npu_ops.figures.cores import tiling_of
from npu_ops.notebook.cells import CITATION, CheckCell, Link, OperatorCell, TensorCell
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.settings import settings
from npu_ops.notebook.tensors import quantization_loss
from npu_ops.verification import Report
from npu_ops.views import flags

Fact = str | int | float | list[Any]

MEMORIES = ("UB", "L1", "L0A", "L0B", "L0C")
MAX_WORK_BYTES = 2**24  # a sentence never starts a long computation


def _loads(plan: Plan[Any]) -> list[int]:
    tiling = tiling_of(plan)
    return [tiling.tiles.stored(core) for core in range(len(tiling.counts))]


def _last_launch(plan: Plan[Any], part: str) -> str:
    return str(getattr(plan.launches[-1], part)) if plan.launches else "none"


_OF_PLAN: dict[str, Callable[[Plan[Any]], Fact]] = {
    "chip": lambda plan: plan.case.soc.name,
    "kernel": lambda plan: _last_launch(plan, "kernel"),
    "engine": lambda plan: _last_launch(plan, "engine"),
    "errors": lambda plan: sum(finding.severity == "error" for finding in plan.findings),
    "template": lambda plan: tiling_of(plan).template,
    "cores": lambda plan: tiling_of(plan).working_cores,
    "tiles": lambda plan: max(tiling_of(plan).counts, default=0),
    "all_tiles": lambda plan: sum(tiling_of(plan).counts),
    "most_stored": lambda plan: max(_loads(plan), default=0),
    "least_stored": lambda plan: min(filter(None, _loads(plan)), default=0),
    "queue_buffers": lambda plan: min(
        (each.slots for each in tiling_of(plan).allocations if each.queue), default=0
    ),
    "estimate_us": lambda plan: estimate(plan).task_us,
    "double_buffering_gain": lambda plan: estimate(plan, 1).task_us / estimate(plan, 2).task_us,
}
_OF_REPORT: dict[str, Callable[[Report], Fact]] = {
    "verdict": lambda report: report.status,
    "mismatches": lambda report: report.mismatches,
    "bad_cores": lambda report: runs(report.cores) or "none",
    "cause": lambda report: report.causes[0].id if report.causes else "none",
}
_OF_OUTPUT = ("shape", "dtype", "elements", "bytes", "smallest", "largest")


def fact(evaluation: Evaluation, name: str, what: str) -> Fact:
    cell, outline = evaluation.notebook[name], evaluation.outline(name)
    if outline.error:
        raise CaseError(f"{name} has failed")
    if outline.plan and outline.plan.error:
        raise CaseError(f"{name} is refused")
    if isinstance(cell, CheckCell):
        if what not in _OF_REPORT:
            raise CaseError(unknown("fact", what, _OF_REPORT))
        return _OF_REPORT[what](_small(evaluation, name).examination(name).report)
    if isinstance(cell, OperatorCell) and what not in _OF_OUTPUT:
        return _of_operator(evaluation, cell, what)
    if not isinstance(cell, OperatorCell | TensorCell) or what not in _OF_OUTPUT:
        raise CaseError(unknown("fact", what, _OF_OUTPUT))
    form = evaluation.source(Link(cell=name))
    if what in ("smallest", "largest"):
        real = np.real(numbers(_small(evaluation, name).values(name)[0], form.dtype))
        if not real.size:
            raise CaseError(f"{name} has no elements")
        end: float = (real.min() if what == "smallest" else real.max()).item()
        return end
    plain: dict[str, Fact] = {"shape": list(form.shape), "dtype": form.dtype}
    return (plain | {"elements": form.size, "bytes": form.nbytes})[what]


def _small(evaluation: Evaluation, name: str) -> Evaluation:
    if evaluation.work_bytes(name) > MAX_WORK_BYTES:
        raise CaseError(f"{name} is too large for its values to be cited")
    return evaluation


def _of_operator(evaluation: Evaluation, cell: OperatorCell, what: str) -> Fact:
    plan, (first, _, rest) = evaluation.plan(cell.id), what.partition(".")
    if what in _OF_PLAN:
        return _OF_PLAN[what](plan)
    if first in MEMORIES and rest == "capacity":
        return plan.case.soc.capacity(first) or 0
    if first in MEMORIES and rest == "reserved":
        return reserved_bytes(tiling_of(plan).allocations).get(first, 0)
    if what in ("hazards", "flag_pairs"):
        trial = flags.trial(plan, cell.dropped_flags)
        kept = flags.pairs(trial.program).keys() - set(cell.dropped_flags)
        return len(trial.hazards if what == "hazards" else kept)
    if first in cell.inputs and rest in ("clipped", "error"):
        link = cell.inputs[first]
        array = _small(evaluation, link.cell).values(link.cell)[link.output]
        return quantization_loss(array, evaluation.source(link).dtype, link)[rest == "error"]
    fields: Mapping[str, Any] = plan.tiling.data if plan.tiling else {}
    named: dict[str, Fact] = {f"tiling.{field}": value for field, value in fields.items()}
    named |= settings(cell, plan.case)
    if what not in named:
        raise CaseError(unknown("fact", what, [*_OF_PLAN, *_OF_OUTPUT, *named]))
    return named[what]


def fact_text(value: Fact) -> str:
    if isinstance(value, bool | str | list):
        return str(value)
    whole = isinstance(value, int) or (1000 <= abs(value) < 1e15)
    return f"{round(value):,}" if whole else f"{value:.3g}"


def cite(evaluation: Evaluation, text: str) -> str:
    """The text with each {{cell.fact}} filled in, or else with why it cannot be."""

    def filled(name: str, what: str) -> str:
        try:
            return fact_text(fact(evaluation, name, what))[:200]
        except (CaseError, Refused) as error:
            return f"(no {what}: {str(error)[:120]})"

    found = {pair: filled(*pair) for pair in set(CITATION.findall(text))}
    return CITATION.sub(lambda match: found[match[1], match[2]], text)
