"""The fields of a convolution's tiling that are worth varying: the split, then the tiles.

The vendor's own search settles whatever a setting leaves open.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest
from math import prod

from npu_ops.core.boxes import cdiv
from npu_ops.core.plan import Plan
from npu_ops.core.tuning import Setting, Tunable
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import BATCH, CHANNEL, DEPTH, PACK, POSITION, ROW
from npu_ops.ops.conv.tiles import ConvTiles

SPLITS = 8  # that are worth an estimate, out of thousands
LOAD_BYTES_A_CYCLE, LAUNCH_CYCLES_A_CORE = 64, 200  # rough: they only order the splits
_SLOT_BITS = (3, 4, 8, 16, 24)  # of pBufferFlag: L0A and L0B, L0C, then L1's input, weight, both


def tunable(plan: Plan[AnyConv]) -> Tunable:
    assert plan.tiling and isinstance(plan.tiling.tiles, ConvTiles)
    data, tiles, nest = plan.tiling.data, plan.tiling.tiles, plan.tiling.tiles.nest
    m_tile, m_block = next(
        pair for pair in (("mL0", "mAL1"), ("woL0", "woL1"), ("hoL0", "hoL1")) if data.get(pair[0])
    )
    m, n = up16(tiles.axes[POSITION].each), up16(tiles.axes[CHANNEL].each)
    sums = plan.case.soc.l0c_bytes // SUM_BYTES // nest.h_l0
    slots = data["pBufferFlag"]

    def scaled(name: str, unit: int, most: int) -> list[Setting]:
        sizes = (min(2 * data[name], most), data[name] // 2 // unit * unit)
        return [{name: size} for size in sizes if 0 < size != data[name] > 0]

    return {
        "split": _splits(tiles, data, plan.tiling.chip_cores),
        "slots": [{"pBufferFlag": slots | bits} for bits in _SLOT_BITS if slots | bits != slots],
        "tiles": [
            {m_tile: _even(m, room // width), "nL0": _even(n, width)}
            for room in (sums, sums // 2)
            for width in dict.fromkeys(min(width, n) for width in (256, 128, 64))
        ],
        "order": [{"iterateMNOrder": 1 - data["iterateMNOrder"]}],
        "loads": [
            *scaled("kAL1", nest.piece_k, nest.cube.k),
            *scaled("kBL1", nest.k_l0, nest.cube.k),
            *scaled(m_block, nest.m_l0, m),
            *scaled("nBL1", nest.n_l0, n),
            *scaled("kL0", nest.cube.c0, nest.cube.k),
        ],
    }


def _even(length: int, most: int) -> int:
    """The size of the fewest even pieces, in blocks of 16, that are at most `most`."""
    return up16(cdiv(length, cdiv(length, max(most // FRACTAL, 1) * FRACTAL)))


def _splits(tiles: ConvTiles, data: Mapping[str, int], cores: int) -> list[Setting]:
    """Unlike the vendor's cost, this rounds each share up, so it sees the cores that stand idle."""
    cube, by_rows = tiles.nest.cube, tiles.axes[ROW].extent > 1 or tiles.nest.staging == "window"
    area = {"mDim": ROW, "hoDim": ROW, "woDim": POSITION}
    area = area if by_rows else {"mDim": POSITION, "hoDim": POSITION}
    every = {"batchDim": BATCH, "groupDim": PACK, "doDim": DEPTH, "nDim": CHANNEL} | area
    axes = {name: axis for name, axis in every.items() if name in data}
    units = [FRACTAL if axis in (CHANNEL, POSITION) else 1 for axis in range(len(tiles.axes))]
    blocks = [cdiv(axis.extent, unit) for axis, unit in zip(tiles.axes, units, strict=True)]

    def cycles(factors: Sequence[int]) -> float:
        pieces = dict(zip(axes.values(), factors, strict=True))
        share = [cdiv(count, pieces.get(axis, 1)) for axis, count in enumerate(blocks)]
        outputs = prod(share) // share[CHANNEL]
        loaded = outputs * cube.planes * cube.c0 + share[PACK] * share[CHANNEL] * cube.k
        return (
            prod(share) * cube.k / cube.c0
            + loaded * FRACTAL * cube.item_bytes / LOAD_BYTES_A_CYCLE
            + prod(factors) * LAUNCH_CYCLES_A_CORE
        )

    options = _factors([blocks[axis] for axis in axes.values()], cores) if axes else ()
    return [
        {
            name: n if n > 1 or data[name] > 1 else None
            for name, n in zip(axes, factors, strict=True)
        }
        for factors in nsmallest(SPLITS, options, key=cycles)
    ]


def _factors(lengths: Sequence[int], cores: int) -> Iterator[tuple[int, ...]]:
    """Every split of the lengths that fits the cores and leaves none of them without work."""
    if not lengths:
        yield ()
        return
    length, *rest = lengths
    for pieces in range(1, min(length, cores) + 1):
        if cdiv(length, cdiv(length, pieces)) == pieces:
            yield from ((pieces, *others) for others in _factors(rest, cores // pieces))
