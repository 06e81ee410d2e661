"""All that the app needs of Streamlit's internals."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from streamlit import runtime
from streamlit.runtime.scriptrunner_utils.script_run_context import get_script_run_ctx
from streamlit.runtime.state import SessionState
from streamlit.runtime.uploaded_file_manager import UploadedFile

SWEEP_SECONDS = 5
EDIT_SECONDS = 10  # the longest that a download waits for the script

Made = TypeVar("Made")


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


def after_edits(make: Callable[[], Made]) -> Callable[[], Made]:
    """A download is asked for beside the script, which may still be applying the last edit."""
    session_id = _context().session_id

    def settled() -> Made:
        deadline, info = time.monotonic() + EDIT_SECONDS, _sessions().get_session_info(session_id)
        while info and info.session._scriptrunner and time.monotonic() < deadline:
            time.sleep(0.02)
        return make()

    return settled


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    """Streamlit drops a closed session, and so its uploads, only when another session closes."""

    async def sweep() -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            if runtime.exists() and _expire_sessions():
                gc.collect()  # a session's objects refer to each other

    task = asyncio.create_task(sweep())
    yield
    task.cancel()


def _expire_sessions() -> bool:
    expired = _sessions()._session_storage._cache.expire()
    for _, info in expired:
        info.session.shutdown()
        # The runtime's loop still refers to the last session that it served, so that is emptied.
        info.session._session_state = SessionState()
        info.session._fragment_storage.clear()
    return bool(expired)
