import pytest

import npu_ops
from tests.pool.pool_cases import case, findings

POOL = case([2, 64, 8, 14, 14], [5, 9, 9])


def test_the_plan_keeps_the_table_that_was_searched():
    plan = npu_ops.plan(POOL)
    names = [template.name for template in plan.templates]
    asked = [d.id.split(".")[0] for d in plan.decisions if d.id.endswith(".chip")]
    assert asked == names[: names.index(plan.tiling.template) + 1]


def test_a_field_of_another_template_is_left_out_with_a_warning():
    plan = npu_ops.plan(POOL | {"tiling": {"threadNum": 64, "blockFactor": 12}})
    found = findings(plan)["unused_field"]
    assert "no threadNum" in found.message
    assert found.fix == {"tiling": {"blockFactor": 12}}
    assert (plan.tiling.data["blockFactor"], plan.case.tiling["threadNum"]) == (12, 64)


def test_with_no_field_left_the_tiling_is_the_vendors():
    plan = npu_ops.plan(POOL | {"tiling": {"threadNum": 64}})
    assert plan.tiling.fidelity == "vendor"


def test_a_name_that_no_template_has_is_an_error():
    with pytest.raises(npu_ops.CaseError, match="'blokFactor'; did you mean 'blockFactor'"):
        npu_ops.plan(POOL | {"tiling": {"threadNum": 64, "blokFactor": 12}})


def test_idle_cores_name_the_core_that_takes_too_much():
    message = findings(npu_ops.plan(POOL | {"tiling": {"useCoreNum": 8}}))["idle_cores"].message
    assert "The 450 tiles are enough for all, but core 7 takes 380 of them" in message


def test_uneven_shares_are_evened_out_over_the_users_cores():
    found = findings(npu_ops.plan(POOL | {"tiling": {"useCoreNum": 8}}))["uneven_shares"]
    assert "Core 7 takes 380 of the 450 tiles" in found.message
    assert found.fix == {"tiling": {"useCoreNum": 8, "blockFactor": 57}}
