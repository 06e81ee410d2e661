"""The compiled kernels. One compilation serves every shape and epilogue."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from npu_ops.cpu import permute
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import I64, Code, Value, emitted, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats, gather, multiply, products, records, tables, words
from npu_ops.ops.conv.engine.channelwise import loops as channelwise
from npu_ops.ops.conv.engine.channelwise.tables import PixelLister
from npu_ops.ops.conv.engine.finish import Destination, SumRows, finish_channels
from npu_ops.ops.conv.engine.formats import Sums
from npu_ops.ops.conv.engine.records import ChannelBatch, KernelArguments
from npu_ops.ops.conv.engine.work import Work

_EMITTERS = permute, formats, records, tables, words, gather, products, multiply, channelwise
_DIGEST = source_digest(*_EMITTERS, Work, SumRows, PixelLister)
_VARIANTS: dict[str, tuple[Sums, bool]] = {}


@emitted
def _convolve_items(
    code: Code, variant: str, start: Value, end: Value, memory: Value, ids: list[Value]
) -> None:
    named, (kind, is_channelwise) = len(KernelArguments._fields) - 1, _VARIANTS[variant]
    given = KernelArguments._make([*ids[:named], ids[named:]])
    emit = channelwise.convolve_items if is_channelwise else multiply.convolve_items
    emit(Work.load(code, kind, memory, given), start, end)


@cache
def convolver(kind: Sums, is_channelwise: bool) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    variant = f"{kind.name}_{is_channelwise}"
    _VARIANTS[variant] = kind, is_channelwise

    def convolve(start: int, end: int, pieces: int, scratch_bytes: int, *ids: int) -> None:
        """Items [start, end). `ids` are the `KernelArguments`, with the numbers spread out."""
        if not fork_join(pieces):
            _convolve_items(variant, start, end, np.empty(scratch_bytes, np.uint8), ids)

    return compiled(convolve, variant, _DIGEST)


@emitted
def _finish_all(code: Code, first: Value, channels: Value, ids: list[Value]) -> None:
    run, sums, y, choices, codes, *numbers = ids
    zero, one, length = code.constant(0), code.constant(1), (run.array_data() + 16).load(I64)
    rows = SumRows(sums.array_data(), length, None, zero, run.array_data(), one)
    destination = Destination(y, first, length, one, choices, codes, numbers)
    finish_channels(code, Sums.FLOAT64, rows, ChannelBatch(first, channels, zero), destination)


@partial(compiled, digest=_DIGEST)
def finish(first: int, channels: int, *ids: int) -> None:
    """Channels of float64 sums, each one run."""
    _finish_all(first, channels, ids)
