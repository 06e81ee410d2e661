"""The tiling data by the vendor's names: what is chosen, and what follows from it."""

from collections.abc import Iterator, Mapping

from npu_ops.core.boxes import cdiv
from npu_ops.ops.conv.a2.job import TilerJob
from npu_ops.ops.conv.cube import up16

SPLIT = {
    "batchDim": "pieces of the batch, in the cheapest split",
    "mDim": "pieces of Ho x Wo (of Ho in HW mode), in the cheapest split",
    "nDim": "pieces of the output channels, in the cheapest split",
    "doDim": "pieces of the output depth, in the cheapest split",
    "groupDim": "pieces of the group packs, in the cheapest split",
}
CHOSEN = {
    "mL0": "output positions of an L0 tile, grown in turn with nL0",
    "kL0": "columns of K in one multiply: the most that fit L0A and L0B and divide the L1 tiles",
    "nL0": "output channels of an L0 tile, grown in turn with mL0",
    "mAL1": "output positions whose input L1 holds at once",
    "kAL1": "columns of K in one load of the input to L1",
    "kBL1": "columns of K in one load of the weight to L1; 0 under bypass",
    "nBL1": "output channels whose weight L1 holds at once; 0 under bypass",
    "pBufferFlag": "the buffers with two slots: 1 L0A, 2 L0B, 4 L0C, 8 input L1, 16 weight L1",
    "bl1BypassFlag": "1 if the weight goes from global memory straight to L0B",
    "iterateMNOrder": "0 for M first, 1 for N first",
    "biasFullLoadFlag": "1 if the share's whole bias fits L1",
    "al1FullLoad": "1 if the search kept the whole input in L1; the kernel never reads it",
    "bl1FullLoad": "1 if the search kept the whole weight in L1; the kernel never reads it",
}

_UNUSED = ("fixpParamsFullLoadFlag", "hf32Enable", "hf32TransMode")


def following(job: TilerJob, chosen: Mapping[str, int]) -> Iterator[tuple[str, int, str]]:
    """(name, value, rule) of each field that the case and the chosen fields settle."""
    cube, shape = job.cube, job.cube.shape
    k_a, k_b = chosen["kAL1"], chosen["kBL1"]
    tail_a = job.tail(k_a)
    tail_b = job.tail(k_b) if k_b else chosen["kBL1Tail"]
    k = "Ci" if job.mode == "pointwise" else "K"
    yield "kAL1Tail", tail_a, f"{k} % kAL1, or kAL1 if that is 0"
    yield "cin1InAL1", k_a // cube.plane_k, "kAL1 / (Kh * Kw * C0): planes in a load"
    yield "cin1InAL1Tail", tail_a // cube.plane_k, "kAL1Tail / (Kh * Kw * C0)"
    yield "kBL1Tail", tail_b, f"{k} % kBL1, or kBL1 if that is 0; a bypass does not clear it"
    for name, value in (("BL1", k_b), ("BL1Tail", tail_b)):
        yield f"k{name}DivK0" if job.library else f"K{name}Divk0", value // cube.c0, f"k{name} / C0"
    yield "mAL1DivmL0", cdiv(chosen["mAL1"], chosen["mL0"]), "ceil(mAL1 / mL0)"
    yield "nBL1DivnL0", cdiv(chosen["nBL1"], chosen["nL0"]), "ceil(nBL1 / nL0)"
    yield "nL0xk0", chosen["nL0"] * cube.c0, "nL0 * C0"
    yield "kL0xorgCoAlignN0", chosen["kL0"] * up16(shape.out_channels), "kL0 * Co rounded up to 16"
    yield "groupOpt", cube.packs, "packs of groups that fill the cube's blocks together"
    yield "cinOpt", cube.pack_inputs, "input channels of a pack"
    yield "coutOpt", cube.n, "output channels of a pack"
    products = {
        "orgHixWi": shape.area,
        "orgHoxWo": cube.m,
        "oriWixk0": shape.size[2] * cube.c0,
        "oriHixOriWixk0": shape.area * cube.c0,
        "cin1xOriHixOriWixk0": cube.c1 * shape.area * cube.c0,
        "kernelHxkernelW": cube.plane_k // cube.c0,
    }
    yield from ((name, value, "from the case") for name, value in shape.tiling_fields.items())
    yield from ((name, value, "the product that it spells") for name, value in products.items())
    yield "offsetx", 0, "what the border holds"
    yield from ((name, 0, "not used here") for name in _UNUSED)
