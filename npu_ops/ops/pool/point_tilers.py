"""big_pool, big_kernel and simt: each output point is reduced by itself."""

from collections.abc import Sequence
from functools import partial
from math import prod

from npu_ops.core.assignment import RoundRobin
from npu_ops.core.boxes import Region, cdiv, disjoint, round_down
from npu_ops.core.chips import KIB, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.tiles import Cut, Grid
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pool import point_steps
from npu_ops.ops.pool.case import DTYPES, INT16_MAX, INT32_MAX, Problem
from npu_ops.ops.pool.splits import assign_points, copy_shape, full_shapes

DIM_FIELDS = "dInDim hInDim wInDim dOutDim hOutDim wOutDim"
FLOAT16_CHUNK = 32640  # positions within a float16 chunk are kept in int16
SIMT_CACHE_BYTES = 128 * KIB


def big_pool(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    n, c, *_, do, ho, wo = copy_shape(fields, draft, "N C Di Hi Wi Do Ho Wo", full_shapes(problem))
    cores = fields.derive("coreNums", problem.chip.vector_cores, "the chip's vector cores", least=1)
    tiles = assign_points(fields, problem, n * c * do * ho * wo, cores, "useCoreNum")
    bound = [size // parts + 2 for size, parts in zip(problem.inputs, problem.outputs, strict=True)]
    return big_pool_tiling(problem, 310000 + 1000 * DTYPES.index(problem.dtype), tiles, bound)


def big_pool_tiling(problem: Problem, key: int, tiles: Grid, bound: Sequence[int]) -> Tiling:
    """The kernel's ramp of positions is long enough for a window of the size `bound`."""
    chunks = point_steps.big_pool_chunks(problem, problem.widest)
    return Tiling(
        key=key,
        tiles=tiles,
        loops=(*_point_loops(tiles, problem, chunks), "    store the value, then the index"),
        why_idle=_why_idle(problem),
        allocations=point_steps.big_pool_buffers(problem),
        record=partial(point_steps.big_pool, problem, tiles, bound),
    )


def big_kernel_capable(problem: Problem, draft: Draft) -> bool:
    window, points = prod(problem.kernel), problem.points
    rule = (
        "A window has 1024 elements or more, or 256 with under 10240 outputs,"
        " or 128 with under 5120"
    )
    least = 128 if points < 5120 else 256 if points < 10240 else 1024
    return draft.test("big_kernel.window", rule, window >= least, K=window, outputs=points)


def big_kernel(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    sizes = (problem.nc, *problem.inputs, *problem.outputs)
    nc, *_, do, ho, wo = copy_shape(fields, draft, f"nc {DIM_FIELDS}", sizes)
    tiles = assign_points(fields, problem, nc * do * ho * wo, problem.chip.vector_cores, "coreNums")
    results = point_steps.RESULT_SLOTS * (problem.item_bytes + problem.index_bytes)
    half = round_down((problem.chip.ub_bytes - results) // 2, VECTOR_BYTES)
    rule = "half of the UB that the results leave, in whole registers"
    if problem.dtype == "float16":
        room = fields.derive("maxCount", min(half // 2, FLOAT16_CHUNK), f"{rule}; 32640 at most", 1)
    else:
        room = fields.derive("maxCount", half // 4, f"{rule}, at 4 bytes an element", least=1)
    rule = "maxCount // (kD*kH*kW); the kernel ignores it"
    fields.derive("batchCount", room // prod(problem.kernel), rule)
    if room < 1:
        draft.why_no_buffers = (
            f"The results take {results} of UB's {problem.chip.ub_bytes} bytes, which leaves no"
            " register for the input."
        )
        draft.nearest_with_buffers = [{"soc": problem.chip.base}]
        draft.find("no_room", "warning", f"{draft.why_no_buffers} The tiler does not check that.")
    chunks = point_steps.row_chunks(problem.widest, max(room, 1), problem.block)
    if problem.dtype == "float16":
        check_positions(chunks, draft)
    return Tiling(
        key=1,
        tiles=tiles,
        loops=batch_loops(tiles, problem, chunks),
        why_idle=_why_idle(problem),
        allocations=point_steps.big_kernel_buffers(problem, max(room, 0)),
        record=partial(point_steps.big_kernel, problem, tiles, room) if room > 0 else None,
    )


def simt(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    """A "tile" is one round of a core's threads: threadNum consecutive points."""
    n, c, *_, do, ho, wo = copy_shape(
        fields, draft, f"nDim cDim {DIM_FIELDS}", full_shapes(problem)
    )
    rule = "512 for a window over 32 wide, else 1024"
    threads = fields.derive("threadNum", 512 if problem.kernel[2] > 32 else 1024, rule, least=1)
    points = n * c * do * ho * wo
    rounds = cdiv(points, threads)
    line = Cut("output", problem.output_shape, threads, rounds, points - (rounds - 1) * threads)
    assignment = RoundRobin(min(rounds, problem.chip.vector_cores), rounds)
    tiles = Grid((line,), assignment, partial(_reads_once, problem))
    return explain_threads("simt", problem, _simt_key(problem, draft), tiles, draft)


def explain_threads(name: str, problem: Problem, key: int, tiles: Grid, draft: Draft) -> Tiling:
    """What there is to show of a template whose tiles are rounds of threads."""
    threads = tiles.cuts[0].factor
    draft.why_no_buffers = (
        f"{name} has no tiles or queues: each thread folds one window straight from global memory."
    )
    five = {"shape": (1, *problem.shape)[-5:], "dtype": problem.dtype}
    wider = five | {"shape": (1, problem.lanes // 2, *problem.inputs)}
    older = {"soc": "Ascend910B1", "output_size": problem.outputs, "indices_dtype": "int32"}
    draft.nearest_with_buffers = [{"tiling": None, "x": five} | older, {"tiling": None, "x": wider}]
    return Tiling(
        key=key,
        tiles=tiles,
        loops=(
            f"for round in range({tiles.count(0)}):",
            f"    in each of {threads} threads, for one output point:",
            "        for d, h, w in its window: keep the greater or the NaN",
            "        write the value and the index",
        ),
        why_idle=f"A core takes {threads} points at a time, and there are {problem.points:,}.",
    )


def _simt_key(problem: Problem, draft: Draft) -> int:
    """The key names the integer widths. Exactly 2^31-1 falls through every narrower choice."""
    elements = prod(problem.shape)
    dividend = max(problem.points, *map(int.__mul__, problem.inputs, problem.outputs))
    if dividend < INT32_MAX:
        key = 6 if elements <= INT32_MAX else 10
    else:
        key = 14 if dividend > INT32_MAX >= elements else 18
    outcome = f"int{32 if key in (6, 14) else 64} offsets, uint{32 if key < 14 else 64} division"
    rule = "Integers are 32 bits wide where the sizes allow"
    draft.decide("simt.widths", rule, outcome, inputs=elements, largest_dividend=dividend)
    return key


def _reads_once(problem: Problem, output: Region) -> dict[str, Region]:
    return {"x": disjoint(map(problem.under, output))}


def check_positions(chunks: point_steps.WindowChunks, draft: Draft) -> None:
    """For float16, whose positions within a chunk are kept in int16."""
    if (elements := chunks.padded(0)) > INT16_MAX + 1:
        message = f"A chunk has {elements} elements, but int16 positions reach only 32768."
        draft.find("overflow", "error", message, field="maxCount")


def _why_idle(problem: Problem) -> str:
    return f"The output has {count(problem.points, 'point')}, and cores never share a window."


def batch_loops(tiles: Grid, problem: Problem, chunks: point_steps.WindowChunks) -> tuple[str, ...]:
    return (*_point_loops(tiles, problem, chunks), "    after 1024 points or the last: store them")


def _point_loops(
    tiles: Grid, problem: Problem, chunks: point_steps.WindowChunks
) -> tuple[str, ...]:
    window = " x ".join(map(str, problem.widest))
    return (
        f"for point in range({tiles.count(0)}):",
        f"    for chunk in range({chunks.count}):  # of a window of up to {window}",
        "        load it, reduce it to a maximum and a position",
        "        keep the greater or the NaN",
    )
