"""The current case: it follows the user from page to page, and lives in the URL."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import streamlit as st

from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError
from npu_ops.files.cases import parse_case_text
from npu_ops.files.typed import parse_ints
from npu_ops.ui import fields, text
from npu_ops.ui.catalogue import Family, family_of
from npu_ops.ui.scene import Scene, planned

KEY = "current"
MAX_LINK_CHARACTERS = 6000


def store(case: Case) -> None:
    st.session_state[f"{KEY}.case"] = case
    if family := family_of(case.op):
        st.session_state[f"{KEY}.last.{family.title}"] = case


def case() -> Case | None:
    found: Case | None = st.session_state.get(f"{KEY}.case")
    return found


def last_of(family: Family) -> Any:
    """The case that this family's page last showed, or else its example."""
    example = next(iter(family.ui.presets.values()))
    return st.session_state.get(f"{KEY}.last.{family.title}", example)


def link(case: Mapping[str, Any]) -> dict[str, str]:
    """The query parameters that open a page on this case."""
    return {"case": json.dumps(case, separators=(",", ":"))}


def scene(example: Mapping[str, Any], family: Family | None = None) -> Scene[Any]:
    """The link's case, else the current one, else `example`; on an operator's page, its own."""
    state = st.session_state
    uploads = state.setdefault(f"{KEY}.tensors", {})

    def over(case: Any) -> Scene[Any]:
        return Scene(planned(case), KEY, store, lambda: uploads)

    linked = st.query_params.get("case")
    if linked and linked != state.get(f"{KEY}.link"):
        try:
            opened = over(parse_case_text(linked))
            fields.start_over(opened, opened.case)
            _read_pointer(opened)
        except CaseError as error:
            text.callout(
                "error", f"{error}. Another case is shown instead.", "This link is broken:"
            )
    kept = case()
    if kept is None or (family and kept.op not in family.ops):
        current = over(last_of(family) if family else example)
        fields.start_over(current, current.case)
    else:
        current = over(kept)
    write_link(current)
    return current


def _read_pointer(opened: Scene[Any]) -> None:
    with suppress(CaseError, KeyError):
        opened.set("at", parse_ints(st.query_params["at"]))
    with suppress(CaseError, KeyError, ValueError):
        core, iteration = parse_ints(st.query_params["tile"])
        opened.set("place", (core, iteration))


def write_link(current: Scene[Any]) -> None:
    """A case with much inline data is too long for a URL, and is left out of it."""
    case = current.case.to_json()
    st.session_state[f"{KEY}.link"] = case
    wanted = {
        "case": case if len(case) <= MAX_LINK_CHARACTERS else "",
        "at": ",".join(map(str, current.get("at", ()))),
        "tile": ",".join(map(str, current.place)) if any(current.place) else "",
    }
    others = {key: value for key, value in st.query_params.items() if key not in wanted}
    params = others | {key: value for key, value in wanted.items() if value}
    if params != st.query_params.to_dict():
        st.query_params.from_dict(params)
