"""argmax_big_kernel, big_kernel_regbase and argmax_simt: each output is reduced by itself."""

from dataclasses import replace
from functools import partial
from math import prod

from npu_ops.core.assignment import RoundRobin, launched
from npu_ops.core.boxes import cdiv, round_down, round_up
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES, WORKSPACE_BYTES
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.steps import Allocation
from npu_ops.core.tiles import Grid, cut
from npu_ops.core.tiling import BUSY_SHARE, Tiling
from npu_ops.core.words import count
from npu_ops.ops.pool import point_steps
from npu_ops.ops.pool.argmax import wide_steps
from npu_ops.ops.pool.case import DTYPES, INT16_MAX, INT32_MAX, Problem
from npu_ops.ops.pool.point_tilers import (
    batch_loops,
    big_pool_tiling,
    check_positions,
    explain_threads,
)
from npu_ops.ops.pool.splits import assign_points, report_idle

RESULT_BYTES = point_steps.RESULT_SLOTS * (4 + 8)  # set aside for the widest value and index


def argmax_big_kernel(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    """big_pool's kernel, with a ramp that is as long as the one window."""
    tiles = assign_points(fields, problem, problem.points, problem.chip.vector_cores, "coreNums")
    return big_pool_tiling(problem, 311110 + DTYPES.index(problem.dtype), tiles, problem.widest)


def _max_count(problem: Problem) -> int:
    half = round_down((problem.chip.ub_bytes - RESULT_BYTES) // 2, VECTOR_BYTES)
    room = half // problem.item_bytes
    return min(room, INT16_MAX) if problem.dtype == "float16" else room


def big_kernel_regbase_capable(problem: Problem, draft: Draft) -> bool:
    room, row = _max_count(problem), problem.widest[2] * problem.item_bytes
    holds, wide = "An input buffer holds over 1024 elements", "A window's row is 64 bytes or more"
    return draft.test("big_kernel_regbase.ub", holds, room > 1024, maxCount=room) and (
        draft.test("big_kernel_regbase.row", wide, row >= 64, bytes=row)
    )


def big_kernel_regbase(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    cores, width = problem.chip.vector_cores, problem.widest[2]
    tiles = assign_points(fields, problem, problem.points, cores, "coreNums")
    rule = "half of (UB - 12288 bytes of results), in whole registers"
    if problem.dtype == "float16":
        rule = "half of (UB - 12288 bytes of results), in whole registers, or 32767 if that is less"
    room = fields.derive("maxCount", _max_count(problem), rule, least=1)
    fields.derive("isSigOut", int(prod(problem.outputs) == 1), "1 if a channel has one output")
    sharers, rule = 1, "1, since the outputs occupy over half of the cores"
    if problem.points <= cores // 2:
        sharers = cdiv(width, cdiv(width, cores // problem.points))
        rule = "ceil(kW / ceil(kW / (cores // outputs))): the strips of a window, one a core"
    sharers = fields.derive("multiCoreNum", sharers, rule, least=1)
    chunks = wide_steps.chunks_of(problem, cdiv(width, sharers), room, sharers > 1)
    if problem.dtype == "float16" and room > INT16_MAX:
        check_positions(chunks, draft)
    alone = Tiling(
        key=611110,
        tiles=tiles,
        loops=batch_loops(tiles, problem, chunks),
        why_idle=f"The output has {count(problem.points, 'point')}, too many to share windows.",
        allocations=wide_steps.buffers(problem, room),
        record=partial(wide_steps.alone, problem, tiles, room),
    )
    if sharers == 1:
        return alone
    strips = wide_steps.Strips(problem, tiles.cores, sharers)
    used = len(launched(strips.cores))
    workspace = sum(round_up(used * size, BLOCK_BYTES) for size in problem.result_bytes)
    draft.remarks.append(
        f"{sharers} cores share each window in strips of {count(strips.columns, 'column')}, and"
        " the first of them stores the result."
    )
    return replace(
        alone,
        tiles=strips,
        loops=(
            f"point, strip = divmod(core, {sharers})",
            f"for chunk in range({chunks.count}):  # of {strips.columns} of the {width} columns",
            "    load it, reduce it, keep the greater or the NaN",
            "store the pair in the workspace, and wait for all cores",
            "if strip == 0: fold the other strips' pairs, store the value and the index",
        ),
        why_idle=f"Each of {count(problem.points, 'window')} is cut into {sharers} equal strips.",
        allocations=(*alone.allocations, Allocation("workspace", "GM", workspace)),
        record=partial(wide_steps.shared, strips, room),
        workspace=WORKSPACE_BYTES + workspace,
    )


def argmax_simt(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    """A "tile" is one round of a core's threads. The key, not threadNums, says how many start."""
    points, cores, window = problem.points, problem.chip.vector_cores, prod(problem.widest)
    many = points > 512 * cores and (window >= 64 or problem.dtype == "float32")
    rule = "512 if every core can fill them and K >= 64 or x is float32; else min(outputs, 256)"
    asked = fields.derive("threadNums", 512 if many else min(points, 256), rule, least=1)
    rule = "min(ceil(outputs / threadNums), cores)"
    used = fields.derive("blockNums", min(cdiv(points, asked), cores), rule, least=1)
    key = 600011 if points > INT32_MAX else 600101 if asked == 512 else 600001
    threads = 512 if key == 600101 else 256
    rule = "The key sets the threads, and int64 positions where there are over 2^31-1 outputs"
    outcome = f"{threads} threads, int{64 if key == 600011 else 32} positions"
    draft.decide("argmax_simt.threads", rule, outcome, outputs=points, threadNums=asked)
    line = cut("output", problem.output_shape, threads)
    tiles = Grid((line,), RoundRobin(len(launched(used)), line.outer), problem.reads)
    if not fields.given and used < min(BUSY_SHARE * cores, points):
        reason = (
            f"No other template takes these windows, and a core runs up to {threads} outputs at a"
            f" time: each of {points:,} threads reads {count(window, 'element')} by itself."
        )
        report_idle(tiles, cores, reason, draft)
    return explain_threads("argmax_simt", problem, key, tiles, draft)
