"""The split and the tiler against a plain restatement of their rules."""

import npu_ops
from tests.conv.naive_tiler import Problem, tiling_data, wide_case


def test_every_branch_of_the_tiler_equals_the_naive_one():
    rules, refusals = set(), 0
    for seed in range(2500):
        case = wide_case(seed)
        p, plan = Problem(case), npu_ops.plan(case)
        if not p.lib and p.plane(16) + 16 * p.bb > p.chip["l1_bytes"]:
            assert plan.error or plan.tiling.template == "hw_mode", case
        elif plan.case.pointwise:
            assert plan.tiling.template == "pointwise", case
        elif (expected := tiling_data(case)) is None:
            assert plan.error == "GRAPH_FAILED", case
            refusals += 1
        else:
            assert {name: plan.tiling.data[name] for name in expected} == expected, case
            rules |= {(p.lib, each.rule) for each in plan.decisions if each.id == "l1.tiles"}
    assert refusals and len(rules) == 2 * 8  # both variants, by each way to size the L1 tiles
