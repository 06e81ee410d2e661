"""The framework's grid of box tiles. How they share cores and UB is our model."""

from collections.abc import Sequence
from functools import partial
from math import prod

from npu_ops.core.assignment import even_shares
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import KIB
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Allocation, lay_out
from npu_ops.core.tiles import Grid, cut
from npu_ops.core.tiling import Tiling
from npu_ops.ops.vector import buffers, flat
from npu_ops.ops.vector.buffers import MAX_SUM_TILE_BYTES
from npu_ops.ops.vector.case import VectorCase, reads
from npu_ops.ops.vector.framework import tree
from npu_ops.ops.vector.framework.checks import Checks
from npu_ops.ops.vector.framework.operations import Operation, check_tile_shape
from npu_ops.ops.vector.grid_steps import loop_nest, record

FIELDS = ("tileShape", "blockDim", "bufferNum")
LEAST_TILE_BYTES = 2 * KIB  # of our own choice: smaller tiles are not worth another core
WHY_IDLE = "One core folds the whole reduced axis, and the other axes give too few tiles."


def grid_tiling(case: VectorCase, operation: Operation, draft: Draft) -> Tiling:
    given, own = case.tiling or {}, case.own_tile_shape
    if stray := [name for name in given if name in flat.FIELDS and name not in FIELDS]:
        raise CaseError(f"give tile_shape or a flat tiling, not both: {stray[0]} is a flat field")
    fields, cores = Fields(given), case.soc.vector_cores
    if own is None:
        tile_shape = choose_tile_shape(case, operation)
        rule = "halved from the outside in, until the cores have work and the buffers fit UB"
    else:
        own = operation.axes.tile_shape(own)
        tile_shape, rule = check_tile_shape(Checks(draft), own, len(span_of(operation))), "given"
        _find_unadvised(operation, tile_shape, draft)
    fields.data["tileShape"], fields.derivations["tileShape"] = list(tile_shape), rule

    cuts = tuple(
        cut(f"axis {axis}", extents, min(tile_shape[axis], prod(extents)))
        for axis, extents in enumerate(operation.axes.result_extents)
    )
    total = prod(each.outer for each in cuts)
    used = fields.derive("blockDim", min(total, cores), "a core a tile, up to the chip's", least=1)
    slots = buffers.derive_buffer_count(fields, chosen=own is None)
    fields.check_names()
    tiles = Grid(cuts, even_shares(used, *divmod(total, used)), partial(reads, case))
    draft.decide(
        "grid.assign",
        "Consecutive tiles go to each core in even shares (our model: the framework schedules "
        "them at run time)",
        f"up to {cdiv(total, used):,} a core",
        tiles=total,
        cores=used,
    )
    return Tiling(
        template="tile grid",
        block_dim=used,
        workspace=0,
        fidelity="model" if own is None else "user",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=cores,
        why_idle=WHY_IDLE if own is None and "axis" in operation.attrs else "",
        loops=loop_nest(operation, tile_shape, cdiv(total, used)),
        allocations=lay_out(allocations(operation, tile_shape, slots)),
        record=partial(record, case.soc, operation, tile_shape, tiles),
    )


def span_of(operation: Operation) -> tuple[int, ...]:
    """The shape that a tile shape cuts: the input's for a reduction, else the result's."""
    return (operation.inputs[0] if "axis" in operation.attrs else operation.output).shape


def allocations(operation: Operation, tile_shape: Sequence[int], slots: int) -> list[Allocation]:
    sizes = {
        t.name: buffers.padded_bytes(list(map(min, t.shape, tile_shape)), t.dtype)
        for t in buffers.tensors(operation)
    }
    temporaries = {}
    if "axis" in operation.attrs:
        (x,), axis = operation.inputs, operation.attrs["axis"]
        # Folded depth first, the tree holds one chunk for each of its levels.
        sizes[x.name] *= cdiv(x.shape[axis], tile_shape[axis]).bit_length()
        chunk = list(map(min, x.shape, tile_shape))
        if scratch := tree.scratch_shape(operation.opcode, chunk, axis, element_bytes(x.dtype)):
            temporaries["scratch"] = buffers.padded_bytes(scratch, x.dtype)
    for t in operation.inputs:
        if t.dtype != operation.output.dtype:
            shape = list(map(min, t.shape, tile_shape))
            temporaries[f"{t.name}_cast"] = buffers.padded_bytes(shape, operation.output.dtype)
    return [
        *(Allocation(name, "UB", size, slots, queue=True) for name, size in sizes.items()),
        *(Allocation(name, "UB", size) for name, size in temporaries.items()),
    ]


def fits(case: VectorCase, operation: Operation, tile_shape: Sequence[int], slots: int) -> bool:
    return sum(a.reserved for a in allocations(operation, tile_shape, slots)) <= case.soc.ub_bytes


def choose_tile_shape(case: VectorCase, operation: Operation) -> tuple[int, ...]:
    shape, block = span_of(operation), buffers.block_elements(operation)
    steps = [block if axis == len(shape) - 1 else 1 for axis in range(len(shape))]
    tile = [round_up(max(extent, 1), step) for extent, step in zip(shape, steps, strict=True)]

    def halve(axes: Sequence[int]) -> bool:
        for axis in axes:
            if tile[axis] > steps[axis]:
                tile[axis] = round_up(cdiv(tile[axis], 2), steps[axis])
                return True
        return False

    every = range(len(shape))
    kept = [axis for axis in every if axis != operation.attrs.get("axis")]
    while (
        prod(cdiv(shape[axis], tile[axis]) for axis in kept) < case.soc.vector_cores
        and _tile_bytes(operation, tile) >= 2 * LEAST_TILE_BYTES
        and halve(kept)
    ):
        pass
    while (
        _tile_bytes(operation, tile) > MAX_SUM_TILE_BYTES or not fits(case, operation, tile, 2)
    ) and halve(every):
        pass
    return tuple(tile)


def _tile_bytes(operation: Operation, tile_shape: Sequence[int]) -> int:
    return prod(tile_shape) * element_bytes(operation.output.dtype)


def _find_unadvised(operation: Operation, tile_shape: Sequence[int], draft: Draft) -> None:
    """The vendor documents both rules, but these operators do not enforce them."""
    dtype, block = buffers.narrowest_dtype(operation), buffers.block_elements(operation)
    if tile_shape and (row := tile_shape[-1]) % block:
        message = f"A tile's rows are not whole blocks. {buffers.misalignment_text(row, dtype)}"
        draft.find("misaligned", "warning", message, **buffers.misalignment_place(row, dtype))
    if "SUM" in operation.opcode and _tile_bytes(operation, tile_shape) > MAX_SUM_TILE_BYTES:
        size = _tile_bytes(operation, tile_shape)
        message = (
            f"A tile takes {size} bytes, which is {size - MAX_SUM_TILE_BYTES} more than the"
            f" {MAX_SUM_TILE_BYTES} that the vendor allows a sum."
        )
        draft.find("tile_too_large", "warning", message, bytes=size)
