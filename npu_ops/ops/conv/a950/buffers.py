"""What a 950's kernel reserves. UB is that of one of the cube core's two vector cores."""

from collections.abc import Iterator, Mapping

from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.steps import Allocation
from npu_ops.ops.conv.a950.layer import INDEX_BYTES, CoreShare, packed_weight_bytes
from npu_ops.ops.conv.buffers import (
    BIAS,
    INPUT,
    SCALES,
    TABLE,
    VECTOR_IN,
    WEIGHT,
    A,
    B,
    C,
    claimed_whole,
)
from npu_ops.ops.conv.cube import SUM_BYTES, up16
from npu_ops.ops.conv.nest import INPUT_BIT, L0A_BIT, L0B_BIT, L0C_BIT, WEIGHT_BIT, Nest

SCALE_TABLE, CONSTANTS, UNFOLDED = "scale table", "scales and biases", "unfolded input"
AS_READ, REARRANGED, INDICES = "weight as read", "weight rearranged", "gather indices"


def allocations(
    job: CoreShare, nest: Nest, data: Mapping[str, int], all_packs: bool
) -> tuple[Allocation, ...]:
    """With `all_packs`, the biases and scales that stay in L1 are those of every pack."""
    return *_l1(job, nest, data, all_packs), *_l0(job, nest), *_ub(job, nest, data)


def _l1(
    job: CoreShare, nest: Nest, data: Mapping[str, int], all_packs: bool
) -> Iterator[Allocation]:
    cube = nest.cube
    yield Allocation(INPUT, "L1", data["aL1SpaceSize"], nest.slots(INPUT_BIT), True)
    weight_bytes = nest.k_bl1 * nest.n_bl1 * cube.item_bytes
    yield Allocation(WEIGHT, "L1", weight_bytes, nest.slots(WEIGHT_BIT), True)
    share = up16(cube.shape.out_channels if all_packs else job.co)
    if each := cube.bias_bytes:
        yield Allocation(BIAS, "L1", each * (share if nest.bias_full else up16(nest.n_l0)), 1, True)
    if each := job.layer.scale_bytes:
        yield Allocation(
            SCALES, "L1", each * (share if nest.scale_full else up16(nest.n_l0)), 1, True
        )


def _l0(job: CoreShare, nest: Nest) -> Iterator[Allocation]:
    layer, chip, m = job.layer, job.layer.chip, nest.items * nest.h_l0 * nest.m_l0
    for name, memory, side, bit in ((A, "L0A", m, L0A_BIT), (B, "L0B", nest.n_l0, L0B_BIT)):
        # Both share an event, whose id is the slot. Only a faulty tiling needs a third.
        unlike = nest.k_steps > 1 and nest.double & (L0A_BIT | L0B_BIT)
        events = (0, 1) if nest.double & bit else (2,) if unlike else (0,)
        used = side * min(nest.k_l0, nest.cube.k) * nest.cube.item_bytes
        yield claimed_whole(name, memory, chip, used, nest.slots(bit), events)
    sums, slots = SUM_BYTES * m * nest.n_l0, nest.slots(L0C_BIT)
    if layer.ub_constant_bytes or nest.items > 1:
        yield Allocation(C, "L0C", sums, slots, True)
    else:
        yield claimed_whole(C, "L0C", chip, sums, slots)
    if nest.cube.bias_bytes:
        yield Allocation(TABLE, "BT", SUM_BYTES * nest.n_l0, 1, True)
    if layer.scale_bytes:
        yield Allocation(SCALE_TABLE, "FB", layer.scale_bytes * nest.n_l0)


def _ub(job: CoreShare, nest: Nest, data: Mapping[str, int]) -> Iterator[Allocation]:
    if each := job.layer.ub_constant_bytes:
        yield Allocation(VECTOR_IN, "UB", SUM_BYTES * data["mUB"] * data["nUB"], 1, True)
        yield Allocation(CONSTANTS, "UB", each * data["nUB"], 1, True)
    if job.layer.dma:
        size = BLOCK_BYTES * data["hoL1"] * data["woL1"] * data["khUb"] * data["kwUb"]
        yield Allocation(UNFOLDED, "UB", size, 1, True)
    if nest.weight_via_ub:
        packed = nest.weight_via_ub == "packs"
        size = packed_weight_bytes(nest.cube) if packed else data["bUbKStep"] * data["bUbNStep"]
        yield from (Allocation(name, "UB", size, 1, True) for name in (AS_READ, REARRANGED))
        yield Allocation(INDICES, "UB", INDEX_BYTES)
