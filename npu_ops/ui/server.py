"""What the app needs of the internals of Streamlit's sessions."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from streamlit import runtime
from streamlit.runtime.scriptrunner_utils.script_requests import ScriptRequestType
from streamlit.runtime.scriptrunner_utils.script_run_context import get_script_run_ctx
from streamlit.runtime.state import SessionState
from streamlit.runtime.uploaded_file_manager import UploadedFile

from npu_ops.ui import reruns

SWEEP_SECONDS = 5
EDIT_SECONDS = 10  # the longest that anything waits for a script to apply its edits

Made = TypeVar("Made")

_closing: list[Any] = []  # the sessions whose page is gone, while their scripts may still run


def _context() -> Any:
    return get_script_run_ctx()


def session_value(key: str) -> Any:
    """Unlike `st.session_state`, this never stops the callback for a newer request."""
    state = _context().session_state._state
    return state[key] if key in state else None  # noqa: SIM401


def set_session_value(key: str, value: Any) -> None:
    _context().session_state._state[key] = value


def take_uploads(key: str) -> list[tuple[str, bytes]]:
    """An uploader's files, which Streamlit would otherwise keep until the session ends."""
    held = value if isinstance(value := session_value(key), list) else [value]
    files = [each for each in held if isinstance(each, UploadedFile)]
    for file in files:
        _context().uploaded_file_mgr.remove_file(_context().session_id, file.file_id)
    return [(file.name, file.getvalue()) for file in files]


def went_back() -> bool:
    """Whether the browser's Back or Forward started this run."""
    return bool(_context().is_history_navigation)


def _sessions() -> Any:
    return runtime.get_instance()._session_mgr


def _is_closed(session_id: str) -> bool:
    return not runtime.get_instance().is_active_session(session_id)


def _wait_for_scripts(sessions: Sequence[Any]) -> None:
    deadline = time.monotonic() + EDIT_SECONDS
    while any(session._scriptrunner for session in sessions) and time.monotonic() < deadline:
        time.sleep(0.02)


def after_edits(make: Callable[[], Made]) -> Callable[[], Made]:
    """A download is asked for beside the script, which may still be applying the last edit."""
    session_id = _context().session_id

    def settled() -> Made:
        if info := _sessions().get_session_info(session_id):
            _wait_for_scripts([info.session])
        return make()

    return settled


def _disconnect(session_id: str) -> None:
    """Streamlit would stop the script at once, and drop the edits that it has yet to apply."""
    if info := _sessions().get_active_session_info(session_id):
        _closing.append(info.session)
        info.session.request_script_stop = lambda: None
        type(_sessions()).disconnect_session(_sessions(), session_id)
        del info.session.request_script_stop


def stop_if_closed() -> None:
    """End the run of a page that is gone, unless edits of that page are waiting for their turn."""
    requests = _context().script_requests
    if _is_closed(_context().session_id) and requests._state is ScriptRequestType.CONTINUE:
        requests.request_stop()


def wait_for_closed_pages() -> None:
    """A reloaded page is a new session, and the old one may still be saving its last edits."""
    _wait_for_scripts([session for session in _closing.copy() if _is_closed(session.id)])


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    async def sweep() -> None:
        """Streamlit drops a closed session, and so its uploads, only when another one closes."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            if _expire_sessions():
                gc.collect()  # a session's objects refer to each other

    _sessions().disconnect_session = _disconnect
    reruns.install()
    task = asyncio.create_task(sweep())
    yield
    task.cancel()


def _expire_sessions() -> bool:
    _closing[:] = [session for session in _closing if session._scriptrunner]
    expired = _sessions()._session_storage._cache.expire()
    for _, info in expired:
        info.session.shutdown()
        # The runtime's loop still refers to the last session that it served, so that is emptied.
        info.session._session_state = SessionState()
        info.session._fragment_storage.clear()
    return bool(expired)
