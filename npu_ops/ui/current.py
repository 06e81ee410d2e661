"""The session's state: it follows the user from page to page, and the address always shows it."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.ui import server
from npu_ops.views import links, text
from npu_ops.views.answer import caseless
from npu_ops.views.registry import OperatorFamily, family_of
from npu_ops.views.scene import PAGE_KEY, Holder, Scene, accepted
from npu_ops.views.state import REPORTING, State

PRESENT = "present"


class Session(Holder):
    """The current state, and the one that each family of operators last had."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.last: dict[str, State] = {}
        self.presenting = False
        self.link: dict[str, str] = {}
        # A request that was sent before an edit was drawn still carries an earlier address.
        self.earlier_links: deque[int] = deque(maxlen=64)

    def keep(self, state: State) -> None:
        old, new = family_of(self.state.case.op), family_of(state.case.op)
        if old and old != new:
            self.last[old.title] = self.state
        super().keep(state)

    def turn_to(self, family: OperatorFamily, with_inputs: bool = False) -> None:
        """Back to what that family last showed, or else its example. Outputs to judge go along."""
        now = self.state
        last = self.last.pop(family.title, None) or State(accepted(family.example))
        files = {
            r: file for r, file in now.files.items() if with_inputs or r not in now.case.inputs
        }
        inputs = {role: file for role, file in last.files.items() if role in last.case.inputs}
        options = {**last.options, **now.starting_over(last.case).options}
        self.keep(replace(last, view=now.view, options=options, files=files | inputs))

    def follows(self, link: Mapping[str, str], page_is_new: bool) -> bool:
        """Whether the address says something that the state does not know yet."""
        digest = _digest(link)
        if link and (page_is_new or server.went_back() or digest not in self.earlier_links):
            self.earlier_links.append(digest)
            return True
        return False

    def drawn(self) -> None:
        self.show(links.query(self.state) | ({PRESENT: "1"} if self.presenting else {}))

    def show(self, link: dict[str, str]) -> None:
        if link != self.link or link != st.query_params.to_dict():
            self.link = link
            self.earlier_links.append(_digest(link))
            st.query_params.from_dict(link)


def _digest(link: Mapping[str, str]) -> int:
    return hash(frozenset(link.items()))


def scene(
    page: str, example: Mapping[str, Any], family: OperatorFamily | None = None
) -> Scene[Any]:
    """The link's state, else the current one, else `example`; on an operator's page, its own."""
    leave(staying=PAGE_KEY)
    if PAGE_KEY not in st.session_state:
        st.session_state[PAGE_KEY] = Scene(Session(State(accepted(example))), PAGE_KEY)
    found: Scene[Any] = st.session_state[PAGE_KEY]
    session, params = session_of(found), st.query_params.to_dict()
    if is_new := found.memory.get("page") != page:
        found.memory.pop("played_at", None)
        session.keep(replace(session.state, view=""))
        if family and session.state.case.op not in family.ops:
            session.turn_to(family)
    if session.follows(params, is_new):
        session.presenting |= PRESENT in params
        try:
            session.keep(links.followed(params, session.state))
        except CaseError as error:
            words = f"{error}. Another case is shown instead."
            text.callout("error", words, "This link is broken:")
    found.memory["page"] = page
    if family and (op := session.state.case.op) not in family.ops:
        home = family_of(op)  # a link or pasted JSON has brought another operator
        st.switch_page(
            home.page if home else "pages/cores.py", query_params=links.query(session.state)
        )
    return found


def model_scene() -> Scene[Any]:
    """The Model page's. Any link to it is a whole state, and has no case."""
    leave(staying=REPORTING)
    if REPORTING not in st.session_state:
        st.session_state[REPORTING] = Scene(Session(caseless()), REPORTING, group=REPORTING)
    found: Scene[Any] = st.session_state[REPORTING]
    session, params = session_of(found), st.query_params.to_dict()
    # Streamlit puts a link's query on this page's address before it leaves, and Back returns to it.
    params = {} if params.keys() & {"case", "view"} else params
    is_new, found.memory["page"] = "page" not in found.memory, REPORTING
    if session.follows(params, is_new):
        try:
            session.keep(links.followed(params, caseless()))
        except CaseError as error:
            text.callout("error", f"{error}.", "This link is broken:")
    show_model_link(found)
    return found


def show_model_link(scene: Scene[Any]) -> None:
    session_of(scene).show({k: v for k, v in links.query(scene.state).items() if k != "case"})


def session_of(scene: Scene[Any]) -> Session:
    assert isinstance(scene.holder, Session)
    return scene.holder


def leave(staying: str = "") -> None:
    """For the scenes that this page does not show, so that the next page that does is new."""
    for key in {PAGE_KEY, REPORTING} - {staying}:
        if found := st.session_state.get(key):
            found.memory.pop("page", None)
