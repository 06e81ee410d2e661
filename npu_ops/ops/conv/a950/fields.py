"""The 950's tiling data by the vendor's names, and the key that picks a compiled kernel."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Fields
from npu_ops.ops.conv.a950.layer import INDEX_BYTES, CoreShare, Layer
from npu_ops.ops.conv.candidates import largest_divisor
from npu_ops.ops.conv.cube import FRACTAL
from npu_ops.ops.conv.nest import WEIGHT_BIT

_M_TILES = {
    "hoL0": "output positions of an L0 tile: M mode borrows the ho fields for Ho x Wo",
    "hoL1": "output positions whose input L1 holds at once",
}
_HW_TILES = {
    "hoL0": "output rows of an L0 tile",
    "woL0": "output columns of an L0 tile, a multiple of 16",
    "hoL1": "output rows whose input L1 holds at once",
    "woL1": "output columns whose input L1 holds at once",
}
_TILES = {
    "kL0": "columns of K in one multiply: the most that fit L0A and L0B and divide the L1 loads",
    "nL0": "output channels of an L0 tile",
    "kAL1": "columns of K in one load of the input to L1",
    "kBL1": "columns of K in one load of the weight to L1",
    "nBL1": "output channels whose weight L1 holds at once",
    "pBufferFlag": "the buffers with two slots: 1 L0A, 2 L0B, 4 L0C, 8 input L1, 16 weight L1",
    "iterateMNOrder": "0 for M first, where the weight stays; 1 for N first, where the input does",
    "biasFullLoadFlag": "1 if the share's biases fit L1; it may be set without a bias",
    "fixpParamsFullLoadFlag": "1 if the share's packed scales fit L1; it may be set without them",
}
_PIECE = {
    "khL1": "taps down the window that L1 holds at once: the largest divisor of Kh that fits",
    "kwL1": "taps across the window that L1 holds at once: the largest divisor of Kw that fits",
}
_UB = {
    "mUB": "positions of a piece of sums in UB: the largest divisor of the tile's row that fits",
    "nUB": "channels of that piece: nL0, before any regrowing",
}
# The vendor's data has these on every route, as 0 where the route has no use for them.
_MAY_BE_UNUSED = """
singleCoreWo woL1 woL0 khL1 kwL1 khUb kwUb mUB nUB bUbNStep bUbKStep enlarge groupOpt
singleCoreGroupOpt mDim singleCoreM mAL1 mL0
"""


def split_rules(layer: Layer, by_rows: bool) -> dict[str, str]:
    axes = {"batchDim": "the batch", "groupDim": "the groups", "doDim": "the output depth"}
    axes |= {"nDim": "the output channels", "hoDim": "Ho" if by_rows else "Ho x Wo", "woDim": "Wo"}
    del axes["doDim" if layer.flat else "woDim"]
    return {name: f"pieces of {axis}, in the best split" for name, axis in axes.items()}


def tile_rules(layer: Layer, by_rows: bool) -> dict[str, str]:
    rules = (_HW_TILES if by_rows else _M_TILES) | _TILES
    if layer.flat and not by_rows:
        rules["innerBatch"] = "batch items in one L0 tile, where it holds whole planes"
    if layer.split or layer.dma:
        rules |= _PIECE
    return rules | _UB if layer.ub_constant_bytes else rules


def following(job: CoreShare, data: Mapping[str, int], fill: int) -> Iterator[tuple[str, int, str]]:
    """(name, value, rule) of each field that the case and the chosen fields settle."""
    layer, cube = job.layer, job.layer.cube
    taps = data.get("khL1", 0) * data.get("kwL1", 0) or layer.taps
    for side in "AB":
        rule = f"K{side}L1 over the taps in L1: channels in a load"
        yield f"cin{side}InCore", data[f"k{side}L1"] // taps, rule
    if layer.flat and job.width:
        yield "innerBatch", 1, "HW mode takes one batch item at a time"
    if layer.packed:
        yield "enlarge", cube.pack_groups, "the fewest groups that fill the cube's blocks together"
        yield "groupOpt", cube.packs, "ceil(groups / enlarge): the packs"
    shape = cube.shape.tiling_fields
    depth = ("orgDo", "orgDi", "kernelD", "strideD", "dilationD", "padHead", "padTail") * layer.flat
    yield from (
        (name, value, "from the case") for name, value in shape.items() if name not in depth
    )
    yield "offsetx", fill, "what the border holds"


def vector_work(job: CoreShare, fields: Fields) -> None:
    """In 2-D, the pieces in which the vector cores unfold the input or rearrange the weight."""
    layer, data, ub = job.layer, fields.data, job.layer.chip.ub_bytes

    def largest(name: str, unit: int, whole: int, most: int, rule: str) -> int:
        return fields.derive(name, largest_divisor(whole, unit, most), rule, least=1)

    if layer.dma:
        taps = ub // (BLOCK_BYTES * data["hoL1"] * data["woL1"])
        rule = "the largest divisor of kwL1 whose unfolded block of 32 channels fits UB"
        across = largest("kwUb", 1, data["kwL1"], taps, rule)
        rule = "the largest divisor of khL1 whose unfolded block of 32 channels fits UB"
        largest("khUb", 1, data["khL1"], taps // across, rule)
        return
    plane, sharing = layer.cube.plane_k, layer.chip.vector_cores // layer.chip.cube_cores
    room = (ub - INDEX_BYTES) // sharing if sharing > 0 else data["kBL1"] * data["nBL1"]
    streamed = data["kBL1"] != layer.cube.k and data["pBufferFlag"] & WEIGHT_BIT
    gathers_well = layer.taps > 1 and layer.taps % 8
    if layer.cube.shape.groups == 1 and streamed and gathers_well and FRACTAL * plane <= room:
        rule = "the largest divisor of nBL1 that fits UB, where a streamed weight is rearranged"
        n = largest("bUbNStep", FRACTAL, data["nBL1"], room // plane, rule)
        rule = "the largest divisor of kBL1 that fits UB, where a streamed weight is rearranged"
        largest("bUbKStep", plane, data["kBL1"], room // n, rule)


def accept_zeros(fields: Fields) -> None:
    """Tiling data from a device spells out the fields that its route leaves at 0."""
    for name in _MAY_BE_UNUSED.split() if fields.given else ():
        if name not in fields.data and fields.given.get(name) == 0:
            fields.derive(name, 0, "not used on this route")


class Key(NamedTuple):
    """A kernel is compiled for one pattern of residency and ping-pong."""

    input: int  # 0: all of it is in L1; 1: one L0 tile, with K streamed; 2: anything else
    weight: int
    l1_slots: int  # 1 for two slots of the input, 2 of the weight
    l0_slots: int
    m_mode: int
    order: int
    groups: int  # 0: none; 1: one at a time; 2: packed
    split: int
    weight_via_ub: int
    dma: int
    inner_batch: int  # 0: none; 1: the items are stacked without gaps; 2: one multiply each

    @property
    def value(self) -> int:
        places = (0, 2, 4, 6, 8, 9, 10, 12, 13, 14, 16)
        return sum(part << place for part, place in zip(self, places, strict=True))


def key_of(job: CoreShare, data: Mapping[str, int]) -> Key:
    layer, shape, k = job.layer, job.layer.cube.shape, job.layer.cube.k
    grouped, items = shape.groups > 1, data.get("innerBatch", 1)
    order = bool(data["iterateMNOrder"])
    slots = data["pBufferFlag"] >> 3 & 3
    slots = 3 * (slots >> 1) if grouped else slots
    spans = items == job.batch if items > 1 else job.height <= data["hoL1"]
    if job.width:
        ragged = job.width > data["woL0"] and data["hoL0"] > 1 and job.width % FRACTAL
        spans = spans and job.width <= data["woL1"] and not ragged
    one_tile = (data["hoL1"], data.get("woL1")) == (data["hoL0"], data.get("woL0"))
    a = b = 2
    if not grouped:
        a = 0 if data["kAL1"] == k and spans and not layer.split else 2
        b = 0 if data["kBL1"] == k and data["nBL1"] == job.co else 2
        streamed = k not in (data["kAL1"], data["kBL1"])
        if not job.width and streamed and spans and one_tile and data["nL0"] == job.co:
            a = b = 1
    elif layer.flat and layer.packed and not order and slots == 3 and one_tile:
        a, b = 0 if spans else 2, 0
    plain = {layer.taps, *shape.stride, *shape.dilation} == {1} and not any(shape.pads)
    return Key(
        *(a, b, slots, data["pBufferFlag"] & 3, int(not job.width), int(order)),
        *(grouped + layer.packed, int(layer.split), int("bUbKStep" in data), int(layer.dma)),
        0 if items == 1 else 2 - plain,
    )
