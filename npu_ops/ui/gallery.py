"""Telling cases, each with the page that shows it best."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Example(NamedTuple):
    question: str
    look_for: str
    page: str
    case: Mapping[str, Any]
    view: str = ""


def _tensor(dtype: str, *shape: int) -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype}


POOL = {
    "op": "adaptive_max_pool3d",
    "x": _tensor("float32", 2, 64, 8, 14, 14),
    "output_size": [5, 9, 9],
}
