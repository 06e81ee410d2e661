"""Running a user's own Ascend C. Names load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Diagnostic": "diagnostics",
    "Execution": "execution",
    "SourceError": "diagnostics",
    "decode_tiling": "describing",
    "describe": "describing",
    "example": "examples",
    "form": "describing",
    "read_uploads": "sources",
    "reporting": "progress",
    "tiling_layout": "describing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
