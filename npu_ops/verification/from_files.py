"""Verifying what was read from files, for the command line and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, Literal

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.files.fitting import file_bytes
from npu_ops.files.tensors import Reading
from npu_ops.ops import operator
from npu_ops.running import gather_inputs
from npu_ops.verification.comparing import mark, reals
from npu_ops.verification.references import computed, missing_inputs
from npu_ops.verification.report import Report
from npu_ops.verification.verifying import Examination, by_name, examine

DRAWS = 12  # of which way each printed input was rounded
MARGIN = 3  # on the largest change that those draws show

Readings = Sequence[Reading] | Mapping[str, Reading]
Slack = dict[str, Array]


def examine_readings(
    plan: Plan[Any],
    actual: Readings,
    inputs: Mapping[str, Reading | Array],
    golden: Readings,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Examination:
    """Each printed number is allowed the digits that it lost."""
    outputs = by_name("actual", actual, plan)
    goldens = by_name("golden", golden, plan) if golden else {}
    read = {name: each for name, each in inputs.items() if isinstance(each, Reading)}
    for name, shape, dtype in plan.outputs:
        if name in outputs and 2 * outputs[name].array.nbytes < file_bytes(prod(shape), dtype):
            outputs[name].checked()  # before a golden of any size is computed for nothing
    given = {name: e.checked().array if isinstance(e, Reading) else e for name, e in inputs.items()}

    def slack(which: Literal["last_digit", "written_digit"]) -> Slack:
        parts = [
            (name, digits)
            for name, each in (*outputs.items(), *goldens.items())
            if (digits := getattr(each, which)) is not None and not each.misfit and digits.any()
        ]
        printed = {name: getattr(each, which) for name, each in read.items()}
        parts += [part for part in _carried(plan, given, printed) if part[0] not in goldens]
        return {name: np.sum([d for n, d in parts if n == name], axis=0) for name, _ in parts}

    ours, theirs = ({name: e.array for name, e in side.items()} for side in (outputs, goldens))
    allowed = slack("last_digit")
    try:
        found = examine(plan, ours, given, theirs or None, judge, rtol, atol, allowed)
    except CaseError:
        # No fault explains the file's size, and the reader knows its name and what would fit.
        for each in (*goldens.values(), *outputs.values()):
            each.checked()
        raise
    files = (*read.values(), *outputs.values(), *goldens.values())
    notes = [*(remark for each in files for remark in each.remarks), *found.report.notes]
    if allowed and judge == "default" and rtol is None and atol is None:
        most = max(float(each.max(initial=0, where=np.isfinite(each))) for each in allowed.values())
        notes.append(f"Each value is allowed the digits lost in printing, up to {most:.2g}.")
        if found.report.passed and (why := _too_few_digits(found, allowed)):
            report = Report(plan=plan, judge=judge, source=found.report.source, undecided=why)
            return found._replace(report=report, outputs=())
    if found.report.mismatches and (lost := _lost_to_printing(found, slack("written_digit"))):
        notes.append(
            f"Digits lost in printing would explain {lost:,} of the "
            f"{count(found.report.mismatches, 'bad value')}: print more, or give a binary file."
        )
    return found._replace(report=replace(found.report, notes=tuple(dict.fromkeys(notes))))


def _carried(
    plan: Plan[Any], given: Mapping[str, Array], printed: Mapping[str, Array | None]
) -> Iterator[tuple[str, Array]]:
    """How far each input's lost digits may move each result. An index that moves may be any."""
    lossy = {name: each for name, each in printed.items() if each is not None and each.any()}
    if not lossy or missing_inputs(plan, given) or not operator(plan.case.op).has_reference:
        return
    inputs, rng = gather_inputs(plan, given), np.random.default_rng(0)
    right = computed(plan, inputs)
    for name, digits in lossy.items():
        dtype = plan.case.inputs[name].dtype
        values, moves = reals(inputs[name], dtype), {each.name: 0.0 for each in plan.outputs}
        for signs in (1, -1, *(rng.choice([1, -1], digits.shape) for _ in range(DRAWS))):
            moved = computed(plan, inputs | {name: arrays.cast(values + signs * digits / 2, dtype)})
            for output, _, kind in plan.outputs:
                with np.errstate(invalid="ignore"):
                    change = np.abs(reals(moved[output], kind) - reals(right[output], kind))
                moves[output] = np.fmax(moves[output], change)
        for at, (output, _, kind) in enumerate(plan.outputs):
            move = np.asarray(MARGIN * moves[output])
            yield output, np.where(move > 0, np.inf, 0) if at and is_integer(kind) else move


def _too_few_digits(found: Examination, slack: Slack) -> str:
    """An output of zeros would pass where most values are smaller than their last digit."""
    for each in found.outputs:
        name, _, dtype = each.plan.output
        if name in slack and each.judged.differing:
            sizes = np.abs(reals(each.golden, dtype))
            if 2 * np.sum((sizes > 0) & (sizes <= slack[name])) > np.sum(sizes > 0):
                return (
                    f"Most values of {name} are smaller than the digits lost in printing. "
                    "Print more digits, or give a binary file."
                )
    return ""


def _lost_to_printing(found: Examination, slack: Slack) -> int:
    """The mismatches that are within their last written digit, if that is most of them."""
    lost = 0
    for each in found.outputs:
        name, _, dtype = each.plan.output
        if name in slack and each.judged.mismatches:
            left = mark(each.actual, each.golden, dtype, each.chosen.widened(slack[name]))
            lost += each.judged.mismatches - left.count
    return lost if 2 * lost > found.report.mismatches else 0
