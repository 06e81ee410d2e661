"""A whole operator in one file: flip the rows of a matrix. See docs/architecture.md."""

from functools import partial
from typing import Literal

from npu_ops.core.assignment import ceil_shares
from npu_ops.core.boxes import Region, cdiv, round_up, size, slices
from npu_ops.core.case import Case, Tensor
from npu_ops.core.decisions import Draft, Fields, Launch, Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.operator import Operator
from npu_ops.core.steps import Access, Allocation, lay_out
from npu_ops.core.tiles import Grid, cut
from npu_ops.core.tiling import Tiling


class FlipCase(Case):
    op: Literal["flip"]
    x: Tensor


def plan(case: FlipCase, draft: Draft) -> Tiling:
    shape, cores = case.x.shape, case.soc.vector_cores
    matrix = len(shape) == 2 and min(shape) > 0
    draft.require("check.shape", "x is a matrix with elements", matrix, "GRAPH_FAILED", shape=shape)
    draft.require("check.cores", "The chip has a core", cores > 0, "GRAPH_FAILED", cores=cores)
    draft.outputs.append(Output("y", shape, case.x.dtype))
    draft.launches.append(Launch("Flip", "AI_CORE"))

    fields = Fields(case.tiling or {})
    rows = cut("H", shape[:1], fields.derive("rowFactor", 4, "four rows a tile", least=1))
    each = fields.derive("blockFactor", cdiv(rows.outer, cores), "ceil(tiles / cores)", least=1)
    used = fields.derive("useCoreNum", cdiv(rows.outer, each), "ceil(tiles / blockFactor)", least=1)
    fields.check_names()

    assignment = ceil_shares(used, each, min(each, rows.outer - (used - 1) * each))
    tiles = Grid((rows, cut("W", shape[1:], shape[1])), assignment, partial(reads, shape[0]))
    row_bytes = round_up(shape[1] * element_bytes(case.x.dtype), 32)
    return Tiling(
        template="rows",
        block_dim=used,
        workspace=0,
        fidelity="model",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=cores,
        loops=(f"for tile in range({each}):", "    load its rows, store them upside down"),
        allocations=lay_out([Allocation("rows", "UB", rows.factor * row_bytes, 2, queue=True)]),
        record=partial(record, tiles, row_bytes, element_bytes(case.x.dtype)),
    )


def reads(height: int, output: Region) -> dict[str, Region]:
    return {"x": tuple(((height - stop, height - start), w) for (start, stop), w in output)}


def record(tiles, row_bytes, item_bytes, recorder):
    for tile in recorder.walk(tiles):
        (start, stop), i = tile.box[0], tile.iteration
        held, useful = (stop - start) * row_bytes, size(tile.output) * item_bytes
        load = Access("write", "rows", held, i, useful=useful, tensor="x", region=tile.inputs["x"])
        store = Access("read", "rows", held, i, tensor="y", region=tile.output)
        recorder.step("MTE2", "load", [load])
        recorder.step("MTE3", "store", [store])
    return recorder.program()


def compute(plan, inputs, box):
    return (inputs["x"][::-1][slices(box)].copy(),)


FLIP = Operator(case=FlipCase, plan=plan, compute=compute)
