"""Which source may be compiled: ours, and what the user has typed, uploaded or said yes to."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_ops.ascendc import cache as built
from npu_ops.ascendc.examples import example_with

if TYPE_CHECKING:
    from npu_ops.models.reports import ModelReport

# Shared between sessions, since they are all the one user's.
_APPROVED: set[str] = set()


def _digest(files: Mapping[str, str], defines: Mapping[str, Any]) -> str:
    """A macro's value is source too."""
    return built.digest(sorted(files.items()), sorted(defines.items()))


def _mark(digest: str) -> Path:
    return built.home() / "approved" / digest


def is_approved(files: Mapping[str, str], defines: Mapping[str, Any]) -> bool:
    if (digest := _digest(files, defines)) in _APPROVED or (example_with(files) and not defines):
        return True
    with suppress(OSError):
        return _mark(digest).exists()
    return False


def guarded(report: "ModelReport") -> "ModelReport":
    """Without the cases that would compile source which is not approved."""
    if all(is_approved(*each) for each in report.sources):
        return report
    why = "Its source came in someone's notebook, and has not been compiled."
    calls = [
        replace(call, keys=None, why_unmodelled=why) if call.sources else call
        for call in report.calls
    ]
    return replace(report, calls=calls)


def approve(files: Mapping[str, str], defines: Mapping[str, Any]) -> None:
    """For as long as this process lives."""
    _APPROVED.add(_digest(files, defines))


def remember(files: Mapping[str, str], defines: Mapping[str, Any]) -> None:
    """Make an approval outlast a restart. If it cannot be written, the user is asked again."""
    if (digest := _digest(files, defines)) in _APPROVED:
        with suppress(OSError):
            _mark(digest).parent.mkdir(parents=True, exist_ok=True)
            _mark(digest).touch()
