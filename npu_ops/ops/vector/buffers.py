"""What flat and grid tilings have in common: whole blocks, and queues of buffers in UB."""

from collections.abc import Sequence
from math import prod
from typing import Any

from npu_ops.core.boxes import round_up
from npu_ops.core.chips import BLOCK_BYTES, KIB
from npu_ops.core.decisions import Fields
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Work
from npu_ops.core.words import count, listed
from npu_ops.ops.vector.framework.operands import Operand
from npu_ops.ops.vector.framework.operations import Operation

MAX_BUFFERS = 64
MAX_SUM_TILE_BYTES = 64 * KIB


def tensors(operation: Operation) -> tuple[Operand, ...]:
    return (*operation.inputs, operation.output)


def narrowest_dtype(operation: Operation) -> str:
    """A length that is whole blocks of this dtype is whole blocks of every tensor."""
    return min((t.dtype for t in tensors(operation)), key=element_bytes)


def block_elements(operation: Operation) -> int:
    return BLOCK_BYTES // element_bytes(narrowest_dtype(operation))


def padded_bytes(shape: Sequence[int], dtype: str) -> int:
    """A tile in UB, where every row starts on a block: float16 [2, 9] takes 64 bytes."""
    row_bytes = (shape[-1] if shape else 1) * element_bytes(dtype)
    return prod(shape[:-1]) * round_up(row_bytes, BLOCK_BYTES)


def nearest_whole_blocks(length: int, block: int) -> list[int]:
    """The multiples of `block` on either side of `length`, the nearer one first."""
    sides = {max(length // block, 1) * block, round_up(length, block)}
    return sorted(sides, key=lambda side: (abs(side - length), side))


def misalignment_place(length: int, dtype: str) -> dict[str, Any]:
    nearest = sorted(nearest_whole_blocks(length, BLOCK_BYTES // element_bytes(dtype)))
    return {"elements": length, "bytes": length * element_bytes(dtype), "nearest": nearest}


def misalignment_text(length: int, dtype: str) -> str:
    _, size, sides = misalignment_place(length, dtype).values()
    blocks, over = divmod(size, BLOCK_BYTES)
    return (
        f"{length} {dtype} take {size} bytes, which is {count(blocks, 'block')} and"
        f" {count(over, 'byte')}; {listed(map(str, sides), 'or')} would be whole"
        f" {BLOCK_BYTES}-byte blocks."
    )


def derive_buffer_count(fields: Fields, chosen: bool) -> int:
    value, rule = (2, "two, so that copies overlap the work") if chosen else (1, "one by default")
    buffers = fields.derive("bufferNum", value, rule, least=1)
    if buffers > MAX_BUFFERS:
        raise CaseError(f"tiling.bufferNum: {buffers} is past the limit of {MAX_BUFFERS}")
    return buffers


def vector_work(opcode: str, size: int, dtype: str) -> Work:
    """The work of one vector instruction that produces `size` bytes."""
    kind = "reduce" if opcode.endswith("_SINGLE") else "add"
    kind = {"EXP": "exp", "DIV": "exp", "CAST": "cast"}.get(opcode, kind)
    return Work(kind, size // element_bytes(dtype), element_bytes(dtype))
