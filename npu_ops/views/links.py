"""A state as the query of an address, and back."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, NoReturn

from npu_ops.ascendc import cache as built
from npu_ops.ascendc.examples import example, example_with
from npu_ops.core.cache import Cache
from npu_ops.core.errors import CaseError
from npu_ops.files.cases import parse_case_text
from npu_ops.files.typed import parse_ints
from npu_ops.planning import CaseLike
from npu_ops.views import uploads
from npu_ops.views.scene import accepted
from npu_ops.views.state import State, Value, option_value

MAX_CHARACTERS = 6000
FILE, KEPT, EXAMPLE = "file:", "kept", "example"

# What is too long for an address, by its digest. Shared between sessions, which is safe: a key
# can be known only by knowing the content.
_LONG = Cache(2**26)


def query(state: State) -> dict[str, str]:
    """Uploads, and the longest parts of a long address, stay on the server under a key."""
    params = {
        **_case_params(state.case),
        "view": state.view,
        "at": ",".join(map(str, state.at)),
        "tile": ",".join(map(str, state.tile)),
    }
    params = {name: text for name, text in params.items() if text}
    params |= {name: _option_text(value) for name, value in state.options.items()}
    params |= {FILE + role: f"{file.key}:{file.name[:100]}" for role, file in state.files.items()}
    long = {}
    while sum(len(name) + len(text) for name, text in params.items()) > MAX_CHARACTERS:
        longest = max(params, key=lambda name: len(params[name]))
        long[longest] = params.pop(longest)
    if long:
        text = json.dumps(long)
        params[KEPT] = sha256(text.encode()).hexdigest()[:32]
        _LONG.put(params[KEPT], long, len(text))
        if state.case.has_source:  # it may be the only copy of what the user has typed
            built.entry(f"{params[KEPT]}-{KEPT}", text.encode)
    return params


def _case_params(case: Any) -> dict[str, str]:
    """An example's source goes by its name, so that its link is short and opens anywhere."""
    if not case.has_source or not (name := example_with(case.files)):
        return {"case": case.to_json()}
    keys = {key: value for key, value in case.to_dict().items() if key != "files"}
    return {EXAMPLE: name, "case": json.dumps(keys, separators=(",", ":"))}


def _case(params: Mapping[str, str]) -> CaseLike:
    if EXAMPLE not in params:
        return parse_case_text(params["case"])
    whole = example(params[EXAMPLE])
    if not params.get("case"):
        return whole
    try:
        return {**json.loads(params["case"]), "files": whole["files"]}
    except (ValueError, TypeError, RecursionError):
        raise CaseError("its case is not a JSON object") from None


def is_local(params: Mapping[str, str]) -> bool:
    """Whether only this server can open the link whole."""
    return any(name == KEPT or name.startswith(FILE) for name in params)


def followed(params: Mapping[str, str], current: State) -> State:
    """A link with a case is a whole state. One without is a change to the current state."""
    if KEPT in params:
        params = {**params, **_kept(params[KEPT])}
    state = State(accepted(_case(params))) if params.get("case") or EXAMPLE in params else current
    if "at" in params or "tile" in params:
        tile = _ints(params.get("tile", ""))
        state = state.pointing(_ints(params.get("at", "")), tile if len(tile) == 2 else ())
    options, files = dict(state.options), dict(state.files)
    for name, text in params.items():
        if name.startswith(FILE):
            key, _, file_name = text.partition(":")
            files[name.removeprefix(FILE)] = uploads.held(key, file_name)
        elif "." in name:
            options[name] = _option(text)
    return replace(state, view=params.get("view", ""), options=options, files=files)


def _kept(digest: str) -> dict[str, str]:
    def missing() -> NoReturn:
        raise CaseError("part of it was kept on a server, and this one does not have it")

    if not re.fullmatch("[0-9a-f]{32}", digest):
        missing()
    long = _LONG.get(digest) or json.loads(built.entry(f"{digest}-{KEPT}", missing).read_bytes())
    return dict(long)


def _ints(text: str) -> tuple[int, ...]:
    with suppress(CaseError):
        return parse_ints(text)
    return ()


def _option(text: str) -> Value:
    """JSON, in which text may go without its quotes."""
    with suppress(ValueError, RecursionError):
        return option_value(json.loads(text))
    return text


def _option_text(value: Value) -> str:
    bare = isinstance(value, str) and value and _option(value) == value
    return str(value) if bare else json.dumps(value, separators=(",", ":"))
