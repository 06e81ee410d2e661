import pytest

import npu_ops
from npu_ops.core.case import Case, Tensor

X = {"shape": [3, 37], "dtype": "float16"}


class Named(Case):
    inputs: dict[str, Tensor] = {}


def test_a_case_may_name_its_own_tensors():
    case = Named.parse({"op": "named", "inputs": {"soc": X, "tiling": X}})
    assert list(case.inputs) == ["soc", "tiling"]
    changed = case.replace(**case.input_changes({"soc": X | {"shape": [5]}}))
    assert [tensor.shape for tensor in changed.inputs.values()] == [(5,), (3, 37)]
    assert Named.parse(changed.to_dict()) == changed != case
    assert Named.parse({"op": "named"}).inputs == {}


def test_a_built_in_case_changes_its_inputs_the_same_way():
    case = npu_ops.parse_case({"op": "add", "x": X, "y": X})
    assert case.replace(**case.input_changes({"y": X | {"shape": [37]}})).inputs["y"].shape == (37,)


def test_a_plan_refocuses_on_another_output():
    x = {"shape": [2, 4, 8, 8, 8], "dtype": "float32"}
    plan = npu_ops.plan({"op": "adaptive_max_pool3d", "x": x, "output_size": [2, 2, 2]})
    last = plan.outputs[-1]
    assert plan.focused(last.name).output == last != plan.output
    assert plan.owner([1, 3, 1, 1, 1], output=last.name) == plan.owner([1, 3, 1, 1, 1])
    assert plan.site([0] * 5) is None
    with pytest.raises(npu_ops.CaseError, match="unknown output"):
        plan.focused("nothing")
