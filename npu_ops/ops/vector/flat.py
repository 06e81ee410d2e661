"""The flat tiling of a hand-written Ascend C kernel: runs of elements, taken literally."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any, NamedTuple

from npu_ops.core.assignment import launched
from npu_ops.core.boxes import Span, cdiv, round_down, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Fields, Unusable
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import MAX_CORES, MAX_TILING_VALUE, CaseError
from npu_ops.core.steps import EVENT_IDS, Allocation, lay_out
from npu_ops.core.tiles import FlatTiles
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, numbered, unknown
from npu_ops.ops.vector import buffers
from npu_ops.ops.vector.case import VectorCase, reads
from npu_ops.ops.vector.flat_steps import loop_nest, record
from npu_ops.ops.vector.framework.operations import Operation

FIELDS = (
    *("blockDim", "blockLength", "tileLength", "loopCount", "coreRanges", "bufferNum"),
    "dataCopyPad",
)
LEAST = {"blockDim": 1, "blockLength": 0, "tileLength": 1, "loopCount": 0, "bufferNum": 1}
LEAST_BLOCKS_A_CORE = 16  # the vendor advises copies of 512 bytes or more


class FlatLayout(NamedTuple):
    """A flat tiling with every field worked out."""

    fields: Fields
    spans: tuple[Span, ...]
    tile_length: int
    buffer_count: int


def flat_tiling(case: VectorCase, operation: Operation, draft: Draft) -> Tiling:
    fields, spans, length, slots = layout(case, operation)
    counts = tuple(max(cdiv(stop - start, length), 0) for start, stop in spans)
    tiles = FlatTiles(operation.result_shape, spans, counts, length, partial(reads, case))
    if fields.data.get("dataCopyPad") and not has_padded_copy(case):
        message = f"The {case.soc.name} has no DataCopyPad, so its copies must be whole blocks."
        draft.find("no_padded_copy", "error", message)
    if case.tiling and not (fields.data.get("dataCopyPad") and has_padded_copy(case)):
        _find_misaligned(operation, tiles, fields.given, draft)
        _remark_on_last_block(operation, tiles, draft)
    _find_too_many_flags(max(len(operation.inputs), 1), slots, draft)
    if "coreRanges" in fields.given and fields.given.keys() & {"blockDim", "blockLength"}:
        draft.remarks.append("coreRanges replaces blockDim and blockLength, so they are unused.")
    sizes = {t.name: length * element_bytes(t.dtype) for t in buffers.tensors(operation)}
    depth = 1
    if "axis" in operation.attrs:
        depth, chunk_bytes = _chunk(case, operation, length, slots)
        sizes["x"] = max(sizes["x"], chunk_bytes)
    return Tiling(
        template="flat",
        block_dim=len(spans),
        workspace=0,
        fidelity="model",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=case.soc.vector_cores,
        loops=loop_nest(operation, fields.data, depth),
        allocations=lay_out(
            Allocation(name, "UB", size, slots, queue=True) for name, size in sizes.items()
        ),
        buffers_follow_tiles=True,
        record=partial(record, operation, tiles, depth),
    )


def _chunk(case: VectorCase, operation: Operation, length: int, slots: int) -> tuple[int, int]:
    """How many positions of the reduced axis one load takes for a tile of results, and its bytes.

    As many as fit beside the results, so a tiling overflows only if a single position does.
    """
    (x,), y = operation.inputs, operation.output
    room = case.soc.ub_bytes // slots - buffers.padded_bytes([length], y.dtype)
    room = min(round_down(room, BLOCK_BYTES), buffers.MAX_SUM_TILE_BYTES)
    each = max(min(length, prod(y.shape)), 1) * element_bytes(x.dtype)
    depth = max(min(room // each, x.shape[operation.attrs["axis"]]), 1)
    return depth, depth * each


def has_padded_copy(case: VectorCase) -> bool:
    return case.soc.family != "310P"


def largest_tile(case: VectorCase, operation: Operation, buffer_count: int) -> int:
    """The longest tile of whole blocks whose buffers fit UB; 0 if none does."""
    each = buffer_count * sum(element_bytes(t.dtype) for t in buffers.tensors(operation))
    block = buffers.block_elements(operation)
    return round_down(max(case.soc.ub_bytes, 0) // each, block)


def layout(case: VectorCase, operation: Operation) -> FlatLayout:
    """Take the fields that are given as they are, and derive the rest to suit them."""
    total, fields = prod(operation.result_shape), Fields(case.tiling or {})
    if total > MAX_TILING_VALUE:
        raise CaseError(f"{total:,} elements is past the limit of 2^48 for a flat tiling")
    given = _given_numbers(fields.given)
    block = buffers.block_elements(operation)
    if "coreRanges" in fields.given:
        spans = _core_ranges(fields)
    else:
        spans = _even_blocks(fields, given, total, block, case.soc.vector_cores)
    longest = max(1, *(stop - start for start, stop in spans))
    slots = buffers.derive_buffer_count(fields, chosen=not case.tiling)
    if given.get("loopCount", 0) > 0:
        length, rule = cdiv(longest, given["loopCount"]), "ceil(a core's elements / loopCount)"
    else:
        length = min(round_up(longest, block), largest_tile(case, operation, slots) or block)
        rule = "a core's elements in whole blocks, or as many as fit UB"
    length = fields.derive("tileLength", length, rule, LEAST["tileLength"])
    if "loopCount" in given:
        rule = "with a short last tile"
        loops = fields.derive("loopCount", cdiv(longest, length), rule, LEAST["loopCount"])
        if loops * length > MAX_TILING_VALUE:
            raise CaseError("tiling: loopCount * tileLength is past the limit of 2^48")
        spans = tuple((start, start + loops * length) for start, _ in spans)
    elif "coreRanges" not in fields.given:
        spans = tuple((min(start, total), min(stop, total)) for start, stop in spans)
    if "dataCopyPad" in given and fields.derive("dataCopyPad", 0, "a plain DataCopy") not in (0, 1):
        raise CaseError("tiling.dataCopyPad: write 1 if the kernel copies with DataCopyPad, or 0")
    fields.data = {name: fields.data[name] for name in FIELDS if name in fields.data}
    return FlatLayout(fields, spans, length, slots)


def _given_numbers(given: Mapping[str, Any]) -> dict[str, int]:
    for name, value in given.items():
        if name not in FIELDS:
            raise CaseError(unknown("tiling field", name, FIELDS))
        if name != "coreRanges" and not isinstance(value, int):
            raise CaseError(f"tiling.{name}: expected an integer")
    return {name: value for name, value in given.items() if name != "coreRanges"}


def _core_ranges(fields: Fields) -> tuple[Span, ...]:
    ranges = fields.given["coreRanges"]
    if not isinstance(ranges, list) or any(not isinstance(r, list) or len(r) != 2 for r in ranges):
        raise CaseError("tiling.coreRanges: expected one [start, end] for each core")
    if not launched(len(ranges)):
        raise Unusable("coreRanges is empty, but a kernel needs at least one core.")
    fields.data["coreRanges"], fields.derivations["coreRanges"] = ranges, "given"
    return tuple((start, stop) for start, stop in ranges)


def _even_blocks(
    fields: Fields, given: Mapping[str, int], total: int, block: int, chip_cores: int
) -> tuple[Span, ...]:
    tile, loops = (max(given.get(name, 0), 0) for name in ("tileLength", "loopCount"))
    share = cdiv(total, max(given.get("blockDim", chip_cores), 1))
    if tile and loops:
        each, rule = tile * loops, "loopCount * tileLength"
    elif "blockDim" in given or loops:
        each = round_up(share, block * (loops or 1))
        rule = "ceil(elements / cores), in whole blocks"
    elif tile:
        each, rule = round_up(share, tile), "ceil(elements / the chip's cores), in whole tiles"
    else:
        each = max(round_up(share, block), min(LEAST_BLOCKS_A_CORE * block, round_up(total, block)))
        rule = "ceil(elements / the chip's cores), in whole blocks and 512 bytes at the least"
    each = fields.derive("blockLength", each, rule, LEAST["blockLength"])
    needed = min(cdiv(total, each), MAX_CORES) if each else 1
    cores = fields.derive("blockDim", needed, "ceil(elements / blockLength)", LEAST["blockDim"])
    return tuple((core * each, (core + 1) * each) for core in launched(cores))


def _find_misaligned(
    operation: Operation, tiles: FlatTiles, given: Mapping[str, Any], draft: Draft
) -> None:
    """Copies that are not whole blocks. No tiling can help the one at the tensor's very end."""
    dtype, block = buffers.narrowest_dtype(operation), buffers.block_elements(operation)
    total, sentences, place = prod(tiles.shape), [], {}
    if tiles.length % block:
        sentences.append(
            f"A tile is not whole blocks. {buffers.misalignment_text(tiles.length, dtype)}"
        )
        place = buffers.misalignment_place(tiles.length, dtype)
    cores = [
        core
        for core, (start, stop) in enumerate(tiles.spans)
        if start < stop != total and (stop - start) % block
    ]
    if cores and "loopCount" not in given and given.keys() & {"blockLength", "coreRanges"}:
        start, stop = tiles.spans[cores[0]]
        sentences.append(
            f"The last copy of {numbered('core', cores)} ends inside a block. "
            f"{buffers.misalignment_text(stop - start, dtype)}"
        )
        place = (place or buffers.misalignment_place(stop - start, dtype)) | {"cores": cores}
    if sentences:
        draft.find("misaligned", "error", " ".join(sentences), **place)


def _remark_on_last_block(operation: Operation, tiles: FlatTiles, draft: Draft) -> None:
    total, block = prod(tiles.shape), buffers.block_elements(operation)
    starts = [start for start, stop in tiles.spans if start < stop == total]
    if starts and (left := ((total - starts[0] - 1) % tiles.length + 1) % block):
        draft.remarks.append(
            f"The last copy ends inside a block, so a plain DataCopy would drop the tensor's last "
            f"{count(left, 'element')}."
        )


def _find_too_many_flags(queues: int, slots: int, draft: Draft) -> None:
    """Each buffer in use holds a flag, and all input queues draw on one pair of pipes."""
    if queues * slots > EVENT_IDS:
        message = (
            f"{count(queues, 'input queue')} of {slots} buffers can hold {queues * slots} flags at "
            f"once, but a pair of pipes has {EVENT_IDS} ids for all queues together."
        )
        draft.find("event_ids", "warning", message)
