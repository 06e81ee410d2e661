"""What a page says is about this call, and only for as long as it is true."""

import re

import pytest

from npu_ops.core.decisions import Draft
from npu_ops.core.errors import Refused
from npu_ops.views import render
from npu_ops.views.gallery import PIPELINE, POOL
from tests.sturdy.pages import control, visit, words


def test_a_refusal_with_no_fact_of_its_own_does_not_state_its_rule_as_one():
    with pytest.raises(Refused) as refusal:
        Draft().require("check.rank", "x is a matrix", False, "FAILED", shape=(3,))
    expected = "The call, with shape = [3], breaks this rule: x is a matrix"
    assert refusal.value.message == expected


def test_the_report_on_a_paste_goes_with_the_tiling():
    app = visit("cores", POOL, view="own_tiling")
    control(app, "text_area", "paste").set_value("ncFactor = 32").run()
    assert "Read ncFactor" in words(app.run())
    control(app, "button", "clear").click().run()
    assert "Read ncFactor" not in words(app.run())


def test_the_pipelines_answer_and_its_table_give_one_share_for_the_busiest_pipe():
    shown = str(render(PIPELINE, "pipeline"))
    share = re.search(r"Limit: V, busy (\d+%)", shown)[1]
    assert re.search(rf"\(as planned\) \| [^|]+ \| \d+% \| {share} \|", shown)
