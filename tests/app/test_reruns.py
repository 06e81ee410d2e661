"""A busy session applies edits before it moves to another page, and does move."""

import pytest
from streamlit.proto.WidgetStates_pb2 import WidgetState, WidgetStates
from streamlit.runtime.scriptrunner_utils.script_requests import RerunData

from npu_ops.ui.reruns import _Requests


def edit(text, **more):
    states = WidgetStates(widgets=[WidgetState(id="note", string_value=text)])
    return RerunData(page_script_hash="here", widget_states=states, **more)


def move(page):
    return RerunData(page_script_hash=page, widget_states=WidgetStates())


OWN_RERUN = RerunData(page_script_hash="here")
CALLBACKS = "the callbacks of the request that was taken last end"
TAKE = "the running script gives way"


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        ([edit("a"), move("there")], [("here", "a"), ("there",)]),
        ([edit("a", fragment_id="cell"), move("there"), TAKE], [("here", "a"), ("there",)]),
        ([edit("a"), move("there"), edit("b"), move("far")], [("here", "b"), ("far",)]),
        ([edit("a"), move("there"), CALLBACKS], [("here", "a"), ("there",)]),
        ([edit("a"), move("there"), TAKE, move("far")], [("here", "a"), ("far",)]),
        ([edit("a"), move("there"), TAKE, OWN_RERUN], [("here", "a"), ("there",)]),
        ([edit("a"), TAKE, move("there"), OWN_RERUN], [("here", "a"), ("there",)]),
    ],
)
def test_the_last_edit_runs_and_then_the_last_move(events, runs):
    requests, taken = _Requests(), []
    for event in [*events, *[CALLBACKS, TAKE] * 3]:
        if event == CALLBACKS:
            requests.move_on()
        elif event != TAKE:
            requests.request_rerun(event)
        elif request := requests.on_scriptrunner_yield():
            data = request.rerun_data
            taken.append(
                (data.page_script_hash, *(w.string_value for w in data.widget_states.widgets))
            )
    assert taken == runs
