"""The order in which a busy session takes its requests: edits first, then a move to another page.

Streamlit merges the requests that wait, and drops one that a newer overtakes before its callbacks.
That loses edits, as a request for another page does not carry this page's widgets.
"""

from dataclasses import replace
from typing import Any

from streamlit.runtime.scriptrunner import script_runner
from streamlit.runtime.scriptrunner_utils.script_requests import (
    RerunData,
    ScriptRequests,
    ScriptRequestType,
)
from streamlit.runtime.scriptrunner_utils.script_run_context import get_script_run_ctx
from streamlit.runtime.state import SafeSessionState


class _Requests(ScriptRequests):
    move: RerunData | None = None  # to another page, which waits for this one's edits

    def _request_rerun_locked(self, new_data: RerunData) -> bool:
        old = self._rerun_data
        if new_data.page_script_hash != old.page_script_hash:
            self.move = None
            if self._state is ScriptRequestType.RERUN and old.widget_states is not None:
                if old.widget_states.widgets:
                    # The rerun of a fragment would wait for the running script to end.
                    self.move, self._rerun_data = new_data, replace(old, fragment_id_queue=[])
                    return True
                if new_data.widget_states is None:  # the script's own rerun, after the user left
                    return True
        return super()._request_rerun_locked(new_data)

    def move_on(self) -> None:
        with self._lock:
            if move := self.move:
                self.move = None
                self._request_rerun_locked(move)


class _SessionState(SafeSessionState):
    def on_script_will_rerun(self, *edits: Any, **how: Any) -> None:
        try:
            with self._lock:
                self._state.on_script_will_rerun(*edits, **how)
        finally:
            context: Any = get_script_run_ctx()
            context.script_requests.move_on()


def install() -> None:
    vars(script_runner).update(ScriptRequests=_Requests, SafeSessionState=_SessionState)
