"""From an accepted convolution to its tiling."""

from typing import Any


def tile(case: Any, draft: Any) -> Any:
    return None
