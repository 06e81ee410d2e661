"""What a 910B's kernel reserves at init: in L1, the three L0 buffers, the bias table and UB."""

from bisect import bisect_left
from dataclasses import dataclass

from npu_ops.core.boxes import cdiv, round_down
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.steps import Allocation
from npu_ops.ops.conv.a2.job import TilerJob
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
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import INPUT_BIT, L0A_BIT, L0B_BIT, L0C_BIT, WEIGHT_BIT, Nest

RING, VECTOR_OUT = "ring", "vector result"
RING_SLOTS = 4
CONSTANTS_BYTES = 8192  # the UB that scales and biases may stay in


@dataclass(frozen=True)
class VectorExit:
    """How a vector core takes its half of an int8 tile: in pieces of m x n."""

    m: int
    n: int
    load_type: int  # scales and biases come 0: with each piece, 1: once, 2: with each tile
    constant_bytes: int


def vector_exit(nest: Nest, share_co: int, bias_bytes: int, ub_bytes: int) -> VectorExit:
    """The largest piece that fits UB as int32 and as the result, cutting N before M."""
    most = CONSTANTS_BYTES // (4 + bias_bytes)
    load_type = 1 if share_co <= most else 2 if nest.n_l0 <= most else 0
    each = 8 if bias_bytes == 4 else 10  # a 16-bit bias is held twice: as it is, and as float32

    def piece(i: int, j: int) -> VectorExit:
        n = FRACTAL * cdiv(nest.n_l0, FRACTAL * j)
        return VectorExit(
            cdiv(nest.m_l0, i), n, load_type, each * (n, share_co, nest.n_l0)[load_type]
        )

    def fits(i: int, j: int) -> bool:
        found = piece(i, j)
        return 6 * found.m * found.n + found.constant_bytes <= ub_bytes

    columns = cdiv(nest.n_l0, FRACTAL)
    i = 1 + bisect_left(range(1, nest.m_l0 + 1), True, key=lambda i: fits(i, columns))
    if i > nest.m_l0:
        return VectorExit(0, 0, load_type, 0)
    return piece(i, 1 + bisect_left(range(1, columns + 1), True, key=lambda j: fits(i, j)))


def _cube_buffers(job: TilerJob, nest: Nest) -> list[Allocation]:
    cube, chip, pointwise = nest.cube, job.chip, job.mode == "pointwise"

    def operand(name: str, memory: str, side: int, bit: int) -> Allocation:
        """Beside one that ping-pongs, the other's event is 2."""
        events: tuple[int, ...] = (0, 1)
        if not nest.double & bit:
            events = (2,) if nest.double & (L0A_BIT | L0B_BIT) else (0,)
        used = side * nest.k_l0 * cube.item_bytes
        return claimed_whole(name, memory, chip, used, nest.slots(bit), events)

    if pointwise:
        input_bytes = min(nest.m_al1, up16(job.m)) * nest.k_al1 * cube.item_bytes
    else:
        positions = nest.m_al1 if job.mode == "hw_mode" else min(nest.m_al1, job.m)
        input_bytes = nest.chunk_planes * job.plane_bytes(positions)
    l1 = [Allocation(INPUT, "L1", input_bytes, nest.slots(INPUT_BIT), True)]
    if not nest.bypass:
        weight_bytes = nest.k_bl1 * nest.n_bl1 * cube.item_bytes
        l1.append(Allocation(WEIGHT, "L1", weight_bytes, nest.slots(WEIGHT_BIT), True))
    bias_bytes = job.bias_bytes * (up16(job.co) if nest.bias_full else nest.n_l0)
    table_bytes = SUM_BYTES * nest.n_l0
    if not bias_bytes:
        # Both are reserved even so. The tiler does not count them, so they are no overflow.
        spare = chip.l1_bytes - sum(buffer.reserved for buffer in l1)
        bias_bytes = max(min(2 * nest.n_l0, round_down(spare, BLOCK_BYTES)), 0)
        table_bytes = max(min(table_bytes, chip.bt_bytes), 0)
    for_input, for_weight = ("L0B", "L0A") if pointwise else ("L0A", "L0B")
    return [
        *l1,
        Allocation(BIAS, "L1", bias_bytes, 1, True),
        operand(A, for_input, nest.m_l0, L0A_BIT),
        operand(B, for_weight, nest.n_l0, L0B_BIT),
        Allocation(C, "L0C", SUM_BYTES * nest.m_l0 * nest.n_l0, nest.slots(L0C_BIT), True),
        *[Allocation(TABLE, "BT", table_bytes, 1, True)] * (not pointwise),
    ]


def allocations(job: TilerJob, nest: Nest, exit: VectorExit | None) -> tuple[Allocation, ...]:
    """UB is that of one of the cube core's two vector cores."""
    buffers = _cube_buffers(job, nest)
    if exit:
        buffers += [
            Allocation(RING, "GM", SUM_BYTES * nest.m_l0 * nest.n_l0, RING_SLOTS, True),
            Allocation(VECTOR_IN, "UB", SUM_BYTES * exit.m * exit.n),
            Allocation(VECTOR_OUT, "UB", 2 * exit.m * exit.n, 1, True),
            Allocation(SCALES, "UB", exit.constant_bytes),
        ]
    return tuple(buffers)
