"""The vendor's tile framework, PyPTO, piece by piece. See docs/tile-framework.md."""

from npu_ops.core.sync import insert_syncs
from npu_ops.core.sync_queue import AIVCore, CoreType, OpSyncQueue, PipeType, instructions
from npu_ops.ops.vector.case import operation_of
from npu_ops.ops.vector.framework.checks import ERROR_CODES, Checks
from npu_ops.ops.vector.framework.expansion import (
    expand,
    expand_binary,
    expand_reduce,
    expand_unary,
    register_tiled_function,
    tiled_function,
)
from npu_ops.ops.vector.framework.operands import (
    Operand,
    TileInfo,
    broadcast_axes,
    broadcast_shape,
    tensor,
)
from npu_ops.ops.vector.framework.operations import Operation, operation, supported_dtypes
from npu_ops.ops.vector.framework.symbols import Symbol, valid_extent

__all__ = [
    "ERROR_CODES",
    "AIVCore",
    "Checks",
    "CoreType",
    "OpSyncQueue",
    "Operand",
    "Operation",
    "PipeType",
    "Symbol",
    "TileInfo",
    "broadcast_axes",
    "broadcast_shape",
    "expand",
    "expand_binary",
    "expand_reduce",
    "expand_unary",
    "insert_syncs",
    "instructions",
    "operation",
    "operation_of",
    "register_tiled_function",
    "supported_dtypes",
    "tensor",
    "tiled_function",
    "valid_extent",
]
