"""Where the vendor's tilers and kernels misbehave, or surprise, on this very case.

Values are always computed by the operator's definition. The kernels' defects were seen in their
source or on a software model of the vector unit, never on an NPU.
"""

from functools import partial
from math import copysign

from npu_ops.core.boxes import round_up
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Draft
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.tiles import Grid
from npu_ops.core.words import percent
from npu_ops.ops.pool import box_steps, box_tilers, point_steps, point_tilers
from npu_ops.ops.pool.case import INT32_MAX, Problem
from npu_ops.ops.pool.splits import Split

MERGED_ROWS = 32  # small_pool merges its NaN mask for this many rows only
SPOILT_ROW = 124  # the row of fold H's indices that lies at 184 KiB


def report(name: str, problem: Problem, x: Tensor, split: Split, draft: Draft) -> None:
    if problem.kernel != problem.widest:
        draft.find(
            "window_estimate",
            "note",
            f"Past 10,000 outputs on an axis the tiler estimates the widest window: it takes"
            f" {list(problem.kernel)} where the truth is {list(problem.widest)}.",
        )
    if reserved_bytes(split.allocations).get("UB", 0) > problem.chip.ub_bytes:
        _why_overflow(name, problem, draft)
    match name:
        case "small_pool":
            _small_pool(problem, x, split.tiles, draft)
        case "big_pool":
            _big_pool(problem, draft)
        case "big_kernel" if split.record:
            _big_kernel(problem, split, draft)
        case "simt":
            _simt(problem, split.key, draft)


def _unconfirmed(draft: Draft, id: str, message: str) -> None:
    draft.find(id, "note", f"{message} Not confirmed on an NPU.")


def _why_overflow(name: str, problem: Problem, draft: Draft) -> None:
    if name in ("small_pool", "big_pool"):
        message = f"{name}'s buffers have fixed sizes, and its tiler never looks at UB's."
        draft.find("ub_unchecked", "warning", message)
    least = partial(box_tilers.para_bytes, problem, (1, 1, 1))
    if name == "para_pool" and least(problem.index_bytes) > problem.chip.ub_bytes:
        message = f"para_pool accepted the case at {least(4)} bytes, reckoning with int32 indices."
        draft.find("ub_unchecked", "warning", message)


def _small_pool(problem: Problem, x: Tensor, tiles: Grid, draft: Draft) -> None:
    if problem.nc < box_steps.SMALL_LANES:
        used = f"{problem.nc} of 64 lanes ({percent(problem.nc, 64)})"
        message = f"Channels fill {used}; the rest are computed and thrown away."
        draft.find("idle_lanes", "note", message)
    od, oh, ow = (min(cut.factor, cut.length) for cut in tiles.cuts[1:])
    along_d = problem.windows[0]
    first = od * along_d.fullest(od, problem.outputs[0] // od)
    start, stop = along_d.under((first, first + od))
    d, o8 = stop - start, round_up(ow, 8)
    if problem.widest[1] > 1 and ow * d > MERGED_ROWS:
        _unconfirmed(
            draft,
            "lost_nan",
            f"The kernel can miss a NaN: its fold along H tests {MERGED_ROWS} rows for NaN, and a"
            f" tile here has {ow * d}.",
        )
    if oh * o8 * d > SPOILT_ROW and SPOILT_ROW // d % o8 < ow and max(problem.widest[:2]) > 1:
        _unconfirmed(
            draft,
            "junk_index",
            "The kernel can give a right value with a junk index: a tile here fills the last KiB"
            " of its buffers, which the select instruction uses as scratch.",
        )
    sign_bit = 1 << (8 * problem.item_bytes - 1)
    if sign_bit in (x.bits or ()) or any(v == 0 > copysign(1, v) for v in x.values or ()):
        message = "x holds -0.0, which the kernel usually returns as +0.0: it copies by adding 0."
        _unconfirmed(draft, "negative_zero", message)


def _big_pool(problem: Problem, draft: Draft) -> None:
    elements = point_steps.big_pool_chunks(problem, problem.widest).padded(0)
    if elements > point_steps.MASK_BYTES:
        _unconfirmed(
            draft,
            "nan_mask_overrun",
            f"On meeting a NaN the kernel inverts {round_up(elements, 256)} bytes of maskNanUB,"
            f" which has {point_steps.MASK_BYTES}. No effect on results is known.",
        )


def _big_kernel(problem: Problem, split: Split, draft: Draft) -> None:
    room = split.allocations[0].size // problem.item_bytes
    reset = point_steps.RESULT_SLOTS * problem.item_bytes // problem.index_bytes
    several = point_steps.row_chunks(problem.widest, room, problem.block).count > 1
    if several and reset < min(split.tiles.count(0), point_steps.RESULT_SLOTS):
        _unconfirmed(
            draft,
            "stale_index",
            f"The kernel resets only {reset} of its 1024 index slots. In a later one, a window of"
            " several chunks that is all -inf keeps a stale index.",
        )


def _simt(problem: Problem, key: int, draft: Draft) -> None:
    if key == 14 and problem.points > INT32_MAX:
        message = f"Key 14's kernel counts outputs in int32, and {problem.points:,} overflow it."
        draft.find("count_overflow", "warning", message)
    if problem.chip.ub_bytes < point_tilers.SIMT_CACHE_BYTES:
        message = (
            f"simt asks for UB less 128 KiB of cache. With {problem.chip.ub_bytes} bytes of UB"
            " that wraps below zero; what the runtime then does is not known."
        )
        draft.find("local_memory", "warning", message)
