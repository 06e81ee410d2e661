"""Messages, from the whole sentences in messages.toml."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from npu_ops.core.decisions import Finding


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def worded(keys: Sequence[str], values: Mapping[str, Any], place: Mapping[str, Any]) -> Finding:
    """The first entry gives the id. A later one may give another severity."""
    entries = [catalogue()[key] for key in keys]
    sentences = (each[part] for part in ("fact", "advice") for each in entries if part in each)
    severities = [each["severity"] for each in entries if "severity" in each]
    return Finding(entries[0]["id"], severities[-1], " ".join(sentences).format_map(values), place)
