"""Everything that the API can be asked about a case. Only our own two errors may come of it."""

import json
from contextlib import contextmanager, suppress
from inspect import signature
from math import prod

import npu_ops
from npu_ops import CaseError, Refused, figures
from npu_ops.core.errors import MAX_TENSOR_BYTES
from tests.sturdy.arbitrary import figure


@contextmanager
def ours():
    try:
        yield
    except (CaseError, Refused) as error:
        assert 0 < len(str(error)) < 3000, "a message is a sentence or two"


def ask_the_plan(rng, case):
    plan = npu_ops.plan(case)
    json.dumps(plan.to_dict(), allow_nan=False)
    assert str(plan) and plan._repr_html_()
    assert npu_ops.parse_case(plan.case.to_dict()) == plan.case
    for finding in plan.findings:
        if finding.fix:
            assert not npu_ops.plan(plan.case.replace(**finding.fix)).error
    for output in plan.outputs[:1]:
        with ours():
            if owner := plan.owner([rng.choice((0, n - 1, n // 2)) for n in output.shape]):
                assert 0 <= owner[1] < plan.tiling.counts[owner[0]]
    with ours():
        plan.occupancy(figure(rng), figure(rng))
    if plan.tiling and plan.tiling.counts:
        core = rng.choice((0, len(plan.tiling.counts) - 1))
        iteration = rng.choice((0, plan.tiling.counts[core] - 1))
        with ours():
            plan.occupancy(core, iteration)
        with ours():
            npu_ops.hazards(plan.tiling.program(core, iteration, 3))
    with ours():
        assert npu_ops.estimate(plan, rng.choice((None, 1, 2))).task_us >= 0
    with ours():
        what = rng.choice((None, ("x", 0), ("x", -1), ("weight", 1)))
        assert len(npu_ops.sweep(case, what, [figure(rng), figure(rng)])) == 2


def _needs_only_a_plan(name):
    parameters = signature(getattr(figures, name)).parameters.values()
    return [each.name for each in parameters if each.default is each.empty] == ["plan"]


def draw_a_figure(rng, case):
    plan, name = (
        npu_ops.plan(case),
        rng.choice(["valid_shapes", *filter(_needs_only_a_plan, figures.__all__)]),
    )
    more = [figure(rng)] if name == "valid_shapes" else []
    assert len(getattr(figures, name)(plan, *more).to_json()) < 2**22


def is_quick(plan):
    """So small that it runs at once, or so large that it must be refused at once."""
    tensors = (*plan.case.inputs.values(), *plan.outputs)
    largest = max((prod(filter(None, each.shape)) for each in tensors), default=0)
    few_tiles = not plan.tiling or not 2000 < sum(plan.tiling.counts) <= 10**7
    return (largest <= 2**17 and few_tiles) or largest > MAX_TENSOR_BYTES


def ask_for_values(rng, case):
    plan = npu_ops.plan(case)
    if not is_quick(plan):
        return
    outputs = npu_ops.run(case)
    assert [y.shape for y in outputs] == [output.shape for output in plan.outputs]
    with suppress(CaseError):
        outputs = npu_ops.replay(case)
    if outputs[0].size and rng.random() < 0.3:
        start = rng.randrange(outputs[0].size)
        outputs[0].flat[start : start + rng.choice((1, 16, 10**6))] = 0
    report = npu_ops.verify(case, list(outputs))
    json.dumps(report.to_dict(), allow_nan=False)
    assert str(report)
