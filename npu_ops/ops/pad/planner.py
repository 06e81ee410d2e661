"""A pad's plan: the dispatch, its limits and traps, then the tiling."""

from math import prod
from typing import Any

from npu_ops.core.decisions import Draft, Finding
from npu_ops.core.templates import NO_KERNEL
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.dispatch import Dispatch, dispatch, what_if
from npu_ops.ops.pad.remedies import Remedy, to_ai_core
from npu_ops.ops.pad.tiling import tile
from npu_ops.ops.pad.tiling.simt import SMALL_ELEMENTS
from npu_ops.ops.pad.traps import traps

# The example to fall back on when no neighbour of a case has buffers.
TILED = {
    "soc": "Ascend950",
    "x": {"shape": [8, 64, 56, 56], "dtype": "float16"},
    "paddings": [0, 0, 0, 0, 1, 1, 1, 1],
    "paddings_contiguous": True,
    "mode": "constant",
    "tiling": None,
}
_WHY_AI_CPU = {  # by the decision that failed
    "route.mode": "The mode is {mode}, so this runs on AI_CPU.",
    "route.rank": "The rank is {rank}, so this runs on AI_CPU.",
    "route.dtype": "The dtype is {dtype}, so this runs on AI_CPU.",
}


def plan(case: PadCase, draft: Draft) -> Tiling | None:
    found = dispatch(case, draft)
    draft.launches += found.launches
    draft.findings += found.broken
    known = min(case.x.shape, default=0) >= 0
    if found.launches and known:
        draft.findings += traps(case, found.launches[0])
    if not found.has_values:
        draft.why_no_values = found.broken[0].message
    if found.launches:
        rule = "The call is within the limits of the kernel, which PadV3 itself does not check"
        broken = {"broken": [finding.id for finding in found.broken]} if found.broken else {}
        draft.test("limit.kernel", rule, not found.broken, **broken)
    remedy = _why_not_ai_core(case, draft, found) if known and not found.on_ai_core else None
    _compare_entries(case, draft, found)
    tiling = tile(case, draft, found.launches) if found.on_ai_core else None
    if not (tiling and tiling.record):
        draft.nearest_with_buffers = [*(_neighbours(case, remedy) if known else ()), TILED]
    if not known:
        draft.why_no_buffers = "A tiling needs every extent."
    return tiling


def _why_not_ai_core(case: PadCase, draft: Draft, found: Dispatch) -> Remedy | None:
    if not found.launches:
        draft.why_no_buffers = "An empty tensor launches nothing."
        return None
    remedy = next(to_ai_core(case), None)
    advice = [f"It can run on AI_CORE with a change. {remedy.words}"] if remedy else []
    fix = remedy.changes if remedy else None
    if found.broken:
        draft.served = False
        draft.remarks.append(NO_KERNEL)
        draft.why_no_buffers = f"No kernel can serve this call. {found.broken[0].message}"
        draft.findings += [Finding("nearest_call", "note", each, {}, fix) for each in advice]
    else:
        draft.why_no_buffers = "AI_CPU runs on the chip's Arm cores, with no tiles and no UB."
        failed = next(d for d in draft.decisions[::-1] if d.id in _WHY_AI_CPU)
        reason = _WHY_AI_CPU[failed.id].format(**failed.figures)
        draft.remarks += [reason, *advice]
        message = " ".join([reason, f"{failed.rule}.", *advice])
        draft.findings.append(Finding("ai_cpu", "note", message, {}, fix))
    return remedy


def _compare_entries(case: PadCase, draft: Draft, found: Dispatch) -> None:
    entry = "aclnn" if case.entry == "operator" else "operator"
    other = what_if(case, entry=entry)
    if other.refusal or other.route == found.route:
        return
    if entry == "operator":
        draft.remarks.append(f"Called as an operator, it would reach {other.words}.")
    elif case.mode == "circular":  # PyTorch never calls that entry
        draft.remarks.append(f"Through aclnn it would reach {other.words}.")
    else:
        draft.remarks.append(f"Through aclnn, as from PyTorch, it would reach {other.words}.")


def _neighbours(case: PadCase, remedy: Remedy | None) -> list[dict[str, Any]]:
    """The remedy, then also without crops, then also large enough to be worth tiling."""
    changes = remedy.changes if remedy else {}
    x = changes.get("x", {"shape": list(case.x.shape), "dtype": case.x.dtype})
    uncropped = changes | {"paddings": [max(p, 0) for p in changes.get("paddings", case.pads)]}
    shape = [max(extent, 1) for extent in x["shape"]] or [1]
    shape[0] *= SMALL_ELEMENTS // prod(shape) + 1
    return [changes, uncropped, uncropped | {"x": x | {"shape": shape}}]
