"""Where the vendor's tilers and kernels misbehave, or surprise, on this very case.

Values are always computed by the operator's definition. The kernels' defects were seen in their
source or on a software model of the vector unit, never on an NPU.
"""

from functools import partial
from math import copysign, prod

from npu_ops.core.assignment import Shares
from npu_ops.core.boxes import round_up
from npu_ops.core.case import Tensor
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Severity
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.tiles import Grid
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import percent
from npu_ops.ops.pool import box_steps, box_tilers, point_steps, point_tilers
from npu_ops.ops.pool.argmax import wide_steps
from npu_ops.ops.pool.argmax.box_tilers import A2_ROOM
from npu_ops.ops.pool.case import INT32_MAX, Problem

MERGED_ROWS = 32  # small_pool merges its NaN mask for this many rows only
SPOILT_ROW = 124  # the row of fold H's indices that lies at 184 KiB


def report_estimate(problem: Problem, draft: Draft) -> None:
    if problem.kernel != problem.widest:
        draft.find(
            "window_estimate",
            "note",
            f"Past 10,000 outputs on an axis the tiler estimates the widest window: it takes"
            f" {list(problem.kernel)} where the truth is {list(problem.widest)}.",
        )


def report(problem: Problem, x: Tensor, tiling: Tiling, draft: Draft) -> None:
    name, data = tiling.template, tiling.data
    if (reserved := reserved_bytes(tiling.allocations).get("UB", 0)) > problem.chip.ub_bytes:
        _why_overflow(problem, name, reserved, draft)
    match name, tiling.tiles:
        case "small_pool", Grid() as tiles:
            _small_pool(problem, x, tiles, draft)
        case "big_pool" | "argmax_big_kernel", _:
            _big_pool(problem, draft)
        case "big_kernel", _ if tiling.record:
            _big_kernel(problem, tiling, draft)
        case "simt", _:
            _simt(problem, tiling.key, draft)
        case "big_kernel_regbase", Grid():
            _slot_overrun(problem, data["maxCount"], tiling.allocations[0].size, draft)
        case "argmax_simt", _ if tiling.key != 600011 and prod(problem.inputs) > INT32_MAX:
            message = (
                f"A channel has {prod(problem.inputs):,} inputs, but key {tiling.key}'s kernel"
                " keeps positions in int32, so indices wrap. The tiler looks only at the outputs'"
                " count."
            )
            _unconfirmed(draft, "index_overflow", message, "warning")
        case "nc_transpose", Grid() as tiles if problem.index_bytes == 8:
            _store_race(tiles, draft)
    if name in ("no_expand_indices", "nc_transpose", "gather") and prod(problem.widest) > 1:
        message = (
            "The value comes from the maximum instruction and the index from comparisons, so a NaN"
            " value and the sign of a zero are whatever that instruction gives."
        )
        _unconfirmed(draft, "max_instruction", message)


def _unconfirmed(draft: Draft, id: str, message: str, severity: Severity = "note") -> None:
    draft.find(id, severity, f"{message} Not confirmed on an NPU.")


def _why_overflow(problem: Problem, name: str, reserved: int, draft: Draft) -> None:
    ub = problem.chip.ub_bytes
    if name in ("small_pool", "big_pool", "argmax_big_kernel"):
        message = (
            f"{name}'s buffers have fixed sizes, and its tiler never looks at UB's {ub} bytes."
        )
        draft.find("ub_unchecked", "warning", message)
    if name == "no_expand_indices" and ub < A2_ROOM:
        message = f"{name} sizes its tiles for {A2_ROOM} bytes, and never looks at UB's {ub}."
        draft.find("ub_unchecked", "warning", message)
    if name == "big_kernel_regbase" and reserved - 2 * BLOCK_BYTES <= ub:
        message = f"{name}'s tiler does not count the 64 bytes of resMidBuf and indexMidBuf."
        _unconfirmed(draft, "ub_unchecked", message, "warning")
    least = partial(box_tilers.para_bytes, problem, (1, 1, 1))
    if name == "para_pool" and least(problem.index_bytes) > problem.chip.ub_bytes:
        message = f"para_pool accepted the case at {least(4)} bytes, reckoning with int32 indices."
        draft.find("ub_unchecked", "warning", message)


def _small_pool(problem: Problem, x: Tensor, tiles: Grid, draft: Draft) -> None:
    if problem.nc < box_steps.SMALL_LANES:
        message = (
            f"Channels fill {problem.nc} of 64 lanes ({percent(problem.nc, 64)}); the rest are"
            " computed and thrown away."
        )
        draft.find("idle_lanes", "note", message)
    od, oh, ow = (min(cut.factor, cut.length) for cut in tiles.cuts[1:])
    along_d = problem.windows[0]
    first = od * along_d.fullest(od, problem.outputs[0] // od)
    start, stop = along_d.under((first, first + od))
    d, o8 = stop - start, round_up(ow, 8)
    if problem.widest[1] > 1 and ow * d > MERGED_ROWS:
        message = (
            f"The kernel can miss a NaN: its fold along H tests {MERGED_ROWS} rows for NaN, and a"
            f" tile here has {ow * d}."
        )
        _unconfirmed(draft, "lost_nan", message)
    if oh * o8 * d > SPOILT_ROW and SPOILT_ROW // d % o8 < ow and max(problem.widest[:2]) > 1:
        message = (
            "The kernel can give a right value with a junk index: a tile here fills the last KiB"
            " of its buffers, which the select instruction uses as scratch."
        )
        _unconfirmed(draft, "junk_index", message)
    sign_bit = 1 << (8 * problem.item_bytes - 1)
    if sign_bit in (x.bits or ()) or any(v == 0 > copysign(1, v) for v in x.values or ()):
        message = "x holds -0.0, which the kernel usually returns as +0.0: it copies by adding 0."
        _unconfirmed(draft, "negative_zero", message)


def _big_pool(problem: Problem, draft: Draft) -> None:
    elements = point_steps.big_pool_chunks(problem, problem.widest).padded(0)
    if elements > point_steps.MASK_BYTES:
        message = (
            f"On meeting a NaN the kernel inverts {round_up(elements, 256)} bytes of maskNanUB,"
            f" which has {point_steps.MASK_BYTES}. No effect on results is known."
        )
        _unconfirmed(draft, "nan_mask_overrun", message)


def _big_kernel(problem: Problem, tiling: Tiling, draft: Draft) -> None:
    room = tiling.allocations[0].size // problem.item_bytes
    reset = point_steps.RESULT_SLOTS * problem.item_bytes // problem.index_bytes
    several = point_steps.row_chunks(problem.widest, room, problem.block).count > 1
    if several and reset < min(tiling.tiles.count(0), point_steps.RESULT_SLOTS):
        message = (
            f"The kernel resets only {reset} of its 1024 index slots. In a later one, a window of"
            " several chunks that is all -inf keeps a stale index."
        )
        _unconfirmed(draft, "stale_index", message)


def _slot_overrun(problem: Problem, room: int, slot_bytes: int, draft: Draft) -> None:
    elements = wide_steps.chunks_of(problem, problem.widest[2], room, is_shared=False).padded(0)
    if (excess := elements * problem.item_bytes - slot_bytes) > 0:
        message = (
            f"With its planes padded, a window loads {elements} elements into a slot of {room}."
            f" The last {excess} bytes land in inputQue's other slot, or in the results."
        )
        _unconfirmed(draft, "slot_overrun", message, "warning")


def _store_race(tiles: Grid, draft: Draft) -> None:
    """Only castQue holds V back until the values are stored, and only from a second channel on."""
    channels = tiles.cuts[0]
    if 1 not in (channels.factor, channels.tail) or not isinstance(tiles.assignment, Shares):
        return
    first = 0 if channels.factor == 1 else tiles.total - tiles.total // channels.outer
    for core, (start, stop) in enumerate(tiles.assignment.spans):
        if max(start, first) < stop - 1:
            message = (
                f"Tile {max(first - start, 0)} of core {core} has one channel. With int64 indices,"
                " the next tile's transpose can then overwrite transInputBuf before the values"
                " have left it."
            )
            _unconfirmed(draft, "store_race", message, "warning")
            return


def _simt(problem: Problem, key: int | None, draft: Draft) -> None:
    if key == 14 and problem.points > INT32_MAX:
        message = f"Key 14's kernel counts outputs in int32, and {problem.points:,} overflow it."
        draft.find("count_overflow", "warning", message)
    if problem.chip.ub_bytes < point_tilers.SIMT_CACHE_BYTES:
        message = (
            f"simt asks for UB less 128 KiB of cache. With {problem.chip.ub_bytes} bytes of UB"
            " that wraps below zero; what the runtime then does is not known."
        )
        draft.find("local_memory", "warning", message)
