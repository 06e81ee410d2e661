"""A case where a plan belongs, or a plan where a program does, gets a message that says so."""

from inspect import isfunction, signature

import pytest

import npu_ops
from npu_ops import figures

CASE = {"op": "exp", "x": {"shape": [64, 64], "dtype": "float16"}}
OF_PLANS = [
    function
    for function in (npu_ops.estimate, *(getattr(figures, name) for name in figures.__all__))
    if isfunction(function) and "plan" in signature(function).parameters
]


@pytest.mark.parametrize("function", OF_PLANS, ids=lambda function: function.__name__)
@pytest.mark.parametrize("case", [CASE, npu_ops.parse_case(CASE)], ids=["dict", "Case"])
def test_a_case_is_no_plan(function, case):
    needed = [
        each for each in signature(function).parameters.values() if each.default is each.empty
    ]
    with pytest.raises(npu_ops.CaseError, match=r"pass npu_ops.plan\(case\)"):
        function(case, *[1] * (len(needed) - 1))


@pytest.mark.parametrize("given", [CASE, npu_ops.plan(CASE)], ids=["dict", "Plan"])
def test_a_plan_is_no_program(given):
    with pytest.raises(npu_ops.CaseError, match=r"plan.tiling.program\("):
        npu_ops.hazards(given)
