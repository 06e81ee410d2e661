"""What the engine's tilers share: L1 sizes under search, and the last touches to a tiling."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft
from npu_ops.ops.conv.a950.layer import CoreShare, Layer
from npu_ops.ops.conv.blocks import ORDERS
from npu_ops.ops.conv.candidates import divisors
from npu_ops.ops.conv.cube import SUM_BYTES
from npu_ops.ops.conv.nest import INPUT_BIT, L0A_BIT, L0B_BIT, L0C_BIT, WEIGHT_BIT


def slot_flags(l0a: int, l0b: int, l0c: int, input: int, weight: int) -> int:
    bits = (L0A_BIT, L0B_BIT, L0C_BIT, INPUT_BIT, WEIGHT_BIT)
    return sum(bit * (n - 1) for bit, n in zip(bits, (l0a, l0b, l0c, input, weight), strict=True))


def ub_piece(layer: Layer, m: int, n: int, one_row: bool) -> dict[str, int]:
    """How the vector route cuts m x n sums. A row that fits whole is shared by the vector cores."""
    if not layer.ub_constant_bytes:
        return {}
    chip = layer.chip
    most = (chip.ub_bytes // n - layer.ub_constant_bytes) // SUM_BYTES
    piece = max((d for d in divisors(m) if d <= most), default=0)
    if piece == m and one_row:
        sharing = chip.vector_cores // chip.cube_cores
        piece = cdiv(m, sharing) if sharing > 0 else 0
    return {"mUB": piece, "nUB": n}


def input_slot_bytes(job: CoreShare, data: Mapping[str, int], positions: int) -> int:
    """One slot of the input in L1. M mode's is for that many output positions."""
    layer, cube = job.layer, job.layer.cube
    kh, kw = data.get("khL1", 0), data.get("kwL1", 0)
    if layer.dma:
        return data["kAL1"] * data["hoL1"] * data["woL1"] * cube.item_bytes
    area = layer.band(positions) * data.get("innerBatch", 1)
    if job.width:
        area = cube.span(1, data["hoL1"], kh) * cube.span(2, data["woL1"], kw)
    return data["kAL1"] // (kh * kw or layer.taps) * cube.item_bytes * area


def finished(
    job: CoreShare, chosen: dict[str, Any], given: Mapping[str, int], draft: Draft
) -> dict[str, int]:
    """The loop order follows the L0 slots, and packed groups make room for the next pack."""
    layer, cube, data = job.layer, job.layer.cube, chosen | dict(given)
    operands = data["pBufferFlag"] & (L0A_BIT | L0B_BIT)
    if operands in (L0A_BIT, L0B_BIT) and "iterateMNOrder" not in given:
        data["iterateMNOrder"] = int(operands == L0B_BIT)
        rule = "The operand with one slot in L0 stays there, so its loop is the outer one"
        draft.decide("l0.order", rule, ORDERS[operands == L0B_BIT])
    one_tile = (
        layer.packed
        and not data["iterateMNOrder"]
        and data["kAL1"] == data["kBL1"] == cube.c1 * cube.plane_k
        and data["nBL1"] == data["nL0"] == job.co
        and (data["hoL1"], data.get("woL1")) == (data["hoL0"], data.get("woL0"))
    )
    if one_tile and "pBufferFlag" not in given:
        weight = data["kBL1"] * data["nBL1"] * cube.item_bytes
        needed = 2 * (input_slot_bytes(job, data, data["hoL1"]) + weight)
        needed += round_up(cube.shape.out_channels * cube.bias_bytes, BLOCK_BYTES)
        rule = "L1 has room for the next pack's input and weight beside this pack's"
        if draft.test("l1.next_pack", rule, needed <= layer.chip.l1_bytes, bytes=needed):
            data["pBufferFlag"] |= INPUT_BIT | WEIGHT_BIT
    return {name: int(value) for name, value in data.items()}
