"""The records through which the engine's Python side tells its vector code what to do.

Python fills them with numbers, and vector code sees the same fields as `Value`s.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.arrays import Array
from npu_ops.cpu.simd import F32, I32, I64, Value
from npu_ops.ops.conv.engine.formats import Sums

Fields = TypeVar("Fields", bound=NamedTuple)

ENTRY_BYTES = 24  # each table has three numbers an entry


class Schedule(NamedTuple):
    """Everything that a kernel is told which follows from the shapes alone."""

    sums: Sums
    is_channelwise: bool
    items: int
    grain: int
    scratch_bytes: int
    tables: NDArray[np.int64]
    order: Sequence[int]  # of the kernel's axes, among batch, depth, height and width


class Tables(NamedTuple):
    """The parts of a schedule's tables, where lanes run along positions or along K."""

    nest: Any  # a LoopNest
    sources: Any  # the WordSource of x, and that of the weights
    axes: Any  # four of StageAxis
    offsets: Any  # of the ScratchMemory
    taps: Any  # for each step of a slab, the byte of the stage that the first output reads
    x_taps: Any  # the same in x, if it is read in place
    weight_segments: Any  # (source, target, mask) for a slab of a channel, then for the last slab


class KernelArguments(NamedTuple):
    """All but `fill` are the `id` of an array, which numba takes far sooner than the array."""

    tables: Any  # of the Schedule
    box: Any  # its corner on each of the axes, and its first channel
    values: Any  # what each CODE stands for, as bfloat16
    choices: Any  # a CHOICES record
    codes: Any  # the CODE for a result's 16 leading bits
    x: Any
    weights: Any
    fill: Any  # the border's element
    y: Any
    numbers: Any  # an array for each of the ChannelNumbers


class ChannelNumbers(NamedTuple):
    """The epilogue's numbers for one output channel."""

    integer_bias: Value
    bias: Value
    scale: Value
    shift: Value
    offset: Value
    lowest: Value  # of an int8 result


class LoopNest(NamedTuple):
    """The sizes of the loops, and the pitches of what they walk, in elements or words."""

    channels: int  # in the box
    span: int  # channels in one item
    spans: int
    bundle: int  # groups that are staged at once
    slab: int  # planes of a group that are staged at once
    batch: int  # output channels that are packed, multiplied and finished at once
    lanes: int  # positions in a vector; 1 where lanes run along K
    group_inputs: int
    group_outputs: int
    group_planes: int
    plane_channels: int
    plane_steps: int
    plane_weights: int
    terms: int
    weight_segments: int  # of a slab
    last_weight_segments: int
    in_place_stop: int  # a slab that ends before this element of x needs no stage
    weights_ahead: int  # to the row that is prefetched, where lanes run along K
    x_channel: int
    x_ahead: int  # to the plane that is prefetched
    fan: int  # runs that one segment fills
    run_words: int
    plane_words: int
    stage_bytes: int
    packed_words: int  # of one output channel
    channel_sums: int
    y_channel: int
    y_step: int  # from one position of a run to the next
    safe_bias: int  # the largest with which no int32 sum can overflow


class WordSource(NamedTuple):
    """How one tensor's elements become words."""

    format: int
    item_bytes: int
    spacing: int  # an index into `input_spacings` or `weight_spacings`
    step: int
    gap: int
    safe: int  # a segment that starts before this element can be loaded whole


class StageAxis(NamedTuple):
    """One axis of x, and what is staged along it: `runs` runs of `length` words.

    For a chunk that starts at output `origin`, part j of word i of run r is the element
    `origin * stride - before + r * dilation + i * step + j * gap`.
    """

    size: Any
    pitch: Any
    stride: Any
    before: Any
    dilation: Any
    runs: Any
    length: Any
    step: Any
    gap: Any
    box: Any  # outputs
    chunk: Any
    y_pitch: Any
    taps: Any
    tap_steps: Any  # from one tap to the next


class ScratchMemory(NamedTuple):
    """The parts of one thread's working memory."""

    masks: Any  # of the segments of one row
    segments: Any  # (source, target, mask) of each segment of a plane
    vectors: Any  # (start in a plane, first step, stop step) of each vector of positions
    runs: Any  # (first sum, place in y, length) of each run of outputs
    stage: Any
    packed: Any  # rows of weights; where lanes run along K, each position's words
    sums: Any
    excess: Any  # by channel


class ChannelBatch(NamedTuple):
    """The output channels that are packed, multiplied and finished at once."""

    first: Any
    channels: Any
    kept: Any  # the first one's row of the sums


# The epilogue's choices. They are data, so that a variation of it compiles nothing.
CHOICES = np.dtype(
    [
        *((name, np.int64) for name in ("target", "integers", "wraps", "adjusts")),
        *((name, np.int64) for name in ("relu", "ties_away", "truncates", "clamps")),
        *((name, np.int32) for name in ("dropped_bits", "least_exponent")),
        *((name, np.float32) for name in ("lowest", "highest")),
    ]
)
_ELEMENTS = {"int64": I64, "int32": I32, "float32": F32}


def load_choices(array_id: Value) -> Any:
    """Vector code that reads the fields of a CHOICES record."""
    address, fields = array_id.array_data(), dict(CHOICES.fields or {}).items()
    return SimpleNamespace(
        **{name: (address + at).load(_ELEMENTS[kind.name]) for name, (kind, at, *_) in fields}
    )


def load_numbers(address: Value, count: int) -> list[Value]:
    return [(address + 8 * at).load(I64) for at in range(count)]


def load_fields(table: Value, kind: type[Fields], index: int = 0) -> Any:
    """Vector code that reads one record of a table of them."""
    count = len(kind._fields)
    return kind._make(load_numbers(table + 8 * count * index, count))


def joined_tables(records: Sequence[Sequence[int]], *arrays: Array) -> NDArray[np.int64]:
    """One array, which starts with the place of each table in it."""
    sizes = [*map(len, records), *(array.size for array in arrays)]
    *places, _ = accumulate(sizes, initial=len(sizes))
    return np.concatenate([np.fromiter(chain(places, *records), np.int64), *arrays])


def load_tables(array_id: Value, count: int) -> list[Value]:
    """The address of each of the `joined_tables`."""
    data = array_id.array_data()
    return [data + place * 8 for place in load_numbers(data, count)]


def scratch_offsets(sizes: Iterable[int]) -> list[int]:
    """Where each part of a thread's memory starts, and where the last ends."""
    return list(accumulate([size + 63 & -64 for size in sizes], initial=0))


def scratch_parts(memory: Value, offsets: Value, kind: type[Fields]) -> Fields:
    """Their addresses, each at the start of a cache line."""
    start = memory + memory.bytes_to_next(64)
    return kind._make([start + at for at in load_numbers(offsets, len(kind._fields))])
