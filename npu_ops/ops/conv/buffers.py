"""The buffers that every convolution kernel has."""

from npu_ops.core.boxes import round_down
from npu_ops.core.chips import BLOCK_BYTES, Chip
from npu_ops.core.steps import Allocation

INPUT, WEIGHT, BIAS = "input", "weight", "bias"
A, B, C, TABLE = "A tile", "B tile", "sums", "bias table"
SCALES, VECTOR_IN = "scales", "vector sums"

PACKED_SCALE_BYTES = 8
BIAS_MATRIX_BYTES = 32  # for each channel, where a pointwise bias is a matrix of 8 float32 columns


def claimed_whole(
    name: str, memory: str, chip: Chip, used: int, slots: int, events: tuple[int, ...] = ()
) -> Allocation:
    """A buffer that takes all of an L0 memory, with its second slot at the half."""
    claimed = round_down((chip.capacity(memory) or 0) // slots, BLOCK_BYTES)
    return Allocation(name, memory, max(claimed, used), slots, True, events)
