"""What the kernel reserves at init, in L1, the three L0 buffers and the bias table."""

from bisect import bisect_left
from dataclasses import dataclass

from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import BLOCK_BYTES, Chip
from npu_ops.core.steps import Allocation, lay_out
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import Nest
from npu_ops.ops.conv.tiler import INPUT_BIT, L0A_BIT, L0B_BIT, L0C_BIT, WEIGHT_BIT

INPUT, WEIGHT, BIAS = "input", "weight", "bias"
A, B, C, TABLE = "A tile", "B tile", "sums", "bias table"
SCALES, RING, VECTOR_IN, VECTOR_OUT = "scales", "ring", "vector sums", "vector result"

RING_SLOTS = 4
PACKED_SCALE_BYTES = 8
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


def cube_buffers(nest: Nest, chip: Chip, share_co: int, share_m: int) -> list[Allocation]:
    cube = nest.cube

    def slots(bit: int) -> int:
        return 2 if nest.double & bit else 1

    def operand(name: str, memory: str, side: int, bit: int) -> Allocation:
        """L0A and L0B are claimed whole. Beside one that ping-pongs, the other's event is 2."""
        claimed = (chip.capacity(memory) or 0) // slots(bit) // BLOCK_BYTES * BLOCK_BYTES
        events: tuple[int, ...] = (0, 1)
        if not nest.double & bit:
            events = (2,) if nest.double & (L0A_BIT | L0B_BIT) else (0,)
        size = max(claimed, side * nest.k_l0 * cube.item_bytes)
        return Allocation(name, memory, size, slots(bit), True, events)

    input_bytes = nest.chunk_planes * cube.plane_bytes(min(nest.m_al1, share_m))
    l1 = [Allocation(INPUT, "L1", input_bytes, slots(INPUT_BIT), True)]
    if not nest.bypass:
        weight_bytes = nest.k_bl1 * nest.n_bl1 * cube.item_bytes
        l1.append(Allocation(WEIGHT, "L1", weight_bytes, slots(WEIGHT_BIT), True))
    bias_bytes = cube.bias_bytes * (up16(share_co) if nest.bias_full else nest.n_l0)
    table_bytes = SUM_BYTES * nest.n_l0
    if not bias_bytes:
        # Both are reserved even so. The tiler does not count them, so they are no overflow.
        spare = chip.l1_bytes - sum(buffer.reserved for buffer in l1)
        bias_bytes = max(min(2 * nest.n_l0, spare // BLOCK_BYTES * BLOCK_BYTES), 0)
        table_bytes = max(min(table_bytes, chip.bt_bytes), 0)
    return [
        *l1,
        Allocation(BIAS, "L1", bias_bytes, 1, True),
        operand(A, "L0A", nest.m_l0, L0A_BIT),
        operand(B, "L0B", nest.n_l0, L0B_BIT),
        Allocation(C, "L0C", SUM_BYTES * nest.m_l0 * nest.n_l0, slots(L0C_BIT), True),
        Allocation(TABLE, "BT", table_bytes, 1, True),
    ]


def allocations(
    nest: Nest, chip: Chip, share_co: int, share_m: int, exit: VectorExit | None, scaled: bool
) -> tuple[Allocation, ...]:
    """UB is that of one of the cube core's two vector cores."""
    buffers = cube_buffers(nest, chip, share_co, share_m)
    if exit:
        buffers += [
            Allocation(RING, "GM", SUM_BYTES * nest.m_l0 * nest.n_l0, RING_SLOTS, True),
            Allocation(VECTOR_IN, "UB", SUM_BYTES * exit.m * exit.n),
            Allocation(VECTOR_OUT, "UB", 2 * exit.m * exit.n, 1, True),
            Allocation(SCALES, "UB", exit.constant_bytes),
        ]
    elif scaled:
        buffers.append(Allocation(SCALES, "FB", PACKED_SCALE_BYTES * nest.n_l0))
    return lay_out(buffers)
