"""The nearest tilings that might clear a finding. Planning keeps the first one that does."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise
from math import prod
from typing import Any

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.decisions import Finding
from npu_ops.ops.vector import flat, grid
from npu_ops.ops.vector.buffers import block_elements, nearest_whole_blocks
from npu_ops.ops.vector.case import VectorCase, operation_of
from npu_ops.ops.vector.framework.operations import Operation

OwnTiling = dict[str, Any]


def remedies(case: VectorCase, finding: Finding) -> Iterator[Mapping[str, Any]]:
    given, operation = case.tiling or {}, operation_of(case)
    if finding.id == "bad_field":
        yield {"tiling": {name: v for name, v in given.items() if _usable(name, v)} or None}
        return
    if case.is_flat:
        tried = [given]
        for tiling in _flat_tilings(case, operation, finding.id):
            if tiling and tiling not in tried:
                tried.append(tiling)
                yield {"tiling": tiling}
        return
    for shape in _tile_shapes(case, operation, finding.id):
        own_field = "tileShape" in given
        yield {"tiling": given | {"tileShape": shape}} if own_field else {"tile_shape": shape}


def _usable(name: str, value: Any) -> bool:
    return value >= flat.LEAST.get(name, 0) if isinstance(value, int) else bool(value)


def _flat_tilings(case: VectorCase, operation: Operation, fault: str) -> Iterator[OwnTiling]:
    """Change the field at fault; then also the cores, and then let the last tile be short."""
    given, total = dict(case.tiling or {}), prod(operation.result_shape)
    found = flat.layout(case, operation)
    shape = operation.result_shape
    if fault == "misaligned" and shape[1:] and not found.tile_length % shape[-1]:
        yield given | {"dataCopyPad": 1}  # any other length would cut the rows
    changed = [given | change for change in _flat_changes(case, operation, found, fault)]
    for tiling in changed:
        now = found.fields.data | tiling
        each = now.get("blockLength", 0)
        if "loopCount" in tiling and each and not each % now["tileLength"]:
            yield tiling | {"loopCount": each // now["tileLength"]}
        yield tiling
        if "loopCount" in tiling:
            # What was derived from loopCount must stay as it is once loopCount has gone.
            tiling = {
                name: value for name, value in now.items() if name in tiling or name != "bufferNum"
            }
            del tiling["loopCount"]
            yield tiling
        if each:
            yield tiling | {"blockDim": cdiv(total, each)}


def _flat_changes(
    case: VectorCase, operation: Operation, found: flat.FlatLayout, fault: str
) -> list[OwnTiling]:
    data, block = found.fields.data, block_elements(operation)
    total, chip_cores = prod(operation.result_shape), case.soc.vector_cores
    if fault == "overflow":
        largest = flat.largest_tile(case, operation, found.buffer_count)
        return [{"tileLength": largest}] if largest else []
    if "coreRanges" in data:
        cores: OwnTiling = {"coreRanges": _mended_ranges(data["coreRanges"], total, block)}
    elif fault == "misaligned":
        cores = {"blockLength": round_up(data["blockLength"], block)}
    else:
        cores = {"blockLength": round_up(cdiv(total, min(data["blockDim"], chip_cores)), block)}
    if fault == "misaligned":
        tiles = [{"tileLength": n} for n in nearest_whole_blocks(found.tile_length, block)]
        tiles = tiles if found.tile_length % block else [{}]
        return [*tiles, *(tile | cores for tile in tiles)]
    # A gap that loopCount does not explain is better closed by longer blocks than by more cores.
    return [cores, {}] if fault == "gap" and "loopCount" not in data else [{}, cores]


def _mended_ranges(ranges: list[list[int]], total: int, block: int) -> list[list[int]]:
    """Each core keeps its end, moved to a whole block, and starts where the one before ends."""
    ends = sorted(end for start, end in ranges if start < end)
    edges = {min(max(round_up(end, block), 0), total) for end in ends[:-1]}
    return [list(pair) for pair in pairwise(sorted({0, total, *edges}))]


def _tile_shapes(case: VectorCase, operation: Operation, fault: str) -> Iterator[list[int]]:
    shape, block = grid.span_of(operation), block_elements(operation)
    tile = list(operation.axes.tile_shape(case.own_tile_shape or ())[: len(shape)])
    if fault == "misaligned":
        yield from ([*tile[:-1], row] for row in nearest_whole_blocks(tile[-1], block))
    if fault != "overflow":
        return
    slots = (case.tiling or {}).get("bufferNum", 1)
    for axis in range(len(tile)):
        step = block if axis == len(tile) - 1 else 1
        choices = range(step, max(min(tile[axis], shape[axis]), step) + 1, step)

        def overflows(extent: int, axis: int = axis) -> bool:
            return not grid.fits(case, operation, [*tile[:axis], extent, *tile[axis + 1 :]], slots)

        fitting = bisect_left(choices, True, key=overflows)
        tile[axis] = choices[max(fitting - 1, 0)]
        if fitting:
            yield tile
            return
