"""The records through which the engine's Python side tells its vector code what to do.

Python fills them with numbers, and vector code sees the same fields as `Value`s.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from npu_ops.cpu.simd import F32, I32, I64, Code, Value

Fields = TypeVar("Fields", bound=NamedTuple)

ENTRY_BYTES = 24  # of the tables that have three numbers an entry


class Tables(NamedTuple):
    """The parts of a schedule's array, which starts with the place of each."""

    nest: Any  # a LoopNest
    axes: Any  # four of StageAxis
    offsets: Any  # of the ScratchMemory
    sources: Any  # the WordSource of x, and that of the weights
    taps: Any  # for each step of a slab, the byte of the stage that the first output reads
    x_taps: Any  # the same in x, if it is read in place
    weight_segments: Any  # (source, target, mask) for a slab of a channel, then for the last slab


class KernelArguments(NamedTuple):
    """Each is the `id` of an array, which numba takes far sooner than the array."""

    tables: Any  # of the Schedule
    box: Any  # its corner on each of the axes, its first channel, and the border's element
    values: Any  # what each CODE stands for, as bfloat16
    choices: Any  # a CHOICES record
    codes: Any  # the CODE for a result's 16 leading bits
    x: Any
    weights: Any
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

    format: int
    item_bytes: int
    x_size: int
    x_channel: int
    channels: int  # in the box
    span: int  # channels in one item
    spans: int
    group_inputs: int
    group_outputs: int
    terms: int
    y_channel: int
    safe_bias: int  # the largest with which no int32 sum can overflow
    bundle: int = 1  # groups that are staged at once
    x_ahead: int = 0  # to the plane that is prefetched
    stage_bytes: int = 0
    channel_sums: int = 0
    y_step: int = 1  # from one position of a run to the next
    # Where lanes run along positions or along K:
    lanes: int = 0  # positions in a vector; 1 along K
    slab: int = 0  # planes of a group that are staged at once
    batch: int = 0  # output channels that are packed, multiplied and finished at once
    group_planes: int = 0
    plane_channels: int = 0
    plane_steps: int = 0
    plane_weights: int = 0
    weight_segments: int = 0  # of a slab
    last_weight_segments: int = 0
    is_in_place: int = 0
    weights_ahead: int = 0  # to the row that is prefetched, along K
    fan: int = 0  # runs that one segment fills
    run_words: int = 0
    plane_words: int = 0
    packed_words: int = 0  # of one output channel
    # Where they run along channels:
    weight_size: int = 0
    taps: int = 0
    row_taps: int = 0
    strip: int = 0  # neighbours in a row, which pass their pixels on from tap to tap
    height: int = 0  # strips in a block
    steps: int = 0  # of one input channel, with no tap left out
    step_bytes: int = 0  # of the packed weights
    pixel_sum_bytes: int = 0  # of all positions, for one pixel of output channels


class WordSource(NamedTuple):
    """How one tensor's elements become words."""

    spacing: int  # an index into `input_spacings` or `weight_spacings`
    step: int
    gap: int
    safe: int  # a segment that starts before this element can be loaded whole


class StageAxis(NamedTuple):
    """One axis of x, and what is staged along it: `runs` runs of `length` words.

    For a chunk that starts at output `origin`, part j of word i of run r is the element
    `origin * stride - before + r * dilation + i * step + j * gap`. The channelwise loops stage one
    run of neighbouring elements, and leave the last four fields unused.
    """

    size: Any
    pitch: Any
    stride: Any
    before: Any
    box: Any  # outputs
    chunk: Any
    y_pitch: Any
    taps: Any
    dilation: Any
    length: Any
    runs: Any = 1
    step: Any = 1
    gap: Any = 0
    tap_steps: Any = 0  # from one tap to the next


class ScratchMemory(NamedTuple):
    """The parts of one thread's working memory. Channelwise, see its tables for the first two."""

    segments: Any  # (source, target, mask) of each segment of a plane
    vectors: Any  # (start in a plane, first step, stop step) of each vector of positions
    runs: Any  # (first sum, place in y, length) of each run of outputs
    stage: Any
    packed: Any  # rows of weights; where lanes run along K, each position's words
    sums: Any  # a row for each channel
    masks: Any = 0  # of the segments of one row
    excess: Any = 0  # by channel
    zones: Any = 0
    steps: Any = 0
    pixel_sums: Any = 0  # the sums before they are transposed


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


def entries(code: Code, table: Value, count: Value) -> Iterator[list[Value]]:
    """Loop over the three numbers of each entry."""
    with code.loop(0, count * ENTRY_BYTES, ENTRY_BYTES) as at:
        yield load_numbers(table + at, 3)
