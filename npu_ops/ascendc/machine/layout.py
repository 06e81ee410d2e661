"""The record that a kernel's call packs, and the state that compiled code works on."""

from enum import IntEnum
from typing import Any

import numpy as np

State = Any  # a record of STATE, named `m` throughout
Record = Any  # of any other kind; one of CALL is named `c`

BLOCK = 32
REPEAT = 256
UB_BYTES = 196608
RESERVED_START = UB_BYTES - 8192
STACK_END = UB_BYTES - 128
UB_SPAN = UB_BYTES + 512  # the compare register follows UB, then room for a loop to read ahead
GM_GUARD = 2**20
JUNK_BYTE = 0xFF  # NaN in every float type
PACKED = -(2**62)  # as a block stride: each lane follows the last, as in the count forms

SLOTS = 1024
QUEUES = 256
QUEUE_DEPTH = 64
EVENTS = 32  # the chip has 8; the rest let a run go on once that is reported
LIBRARY_EVENT = 8
OPERATIONS = 512
TABLE_ROWS = 8192
REGIONS = 1024
CHUNK = 512  # lanes whose tags are worked out at a time
MIXED = 1 << 16  # a GM block's entry from here up is a row of the pool of per-byte tags

MTE2, V, S, MTE3, ALL_PIPES = 0, 4, 5, 6, 7  # as in `steps.PIPES`

# The slots that every core starts with.
NO_SLOT, WHOLE_UB, REGISTER, RESERVED, FIRST_SLOT = range(5)


class Reply(IntEnum):
    """What the header does next."""

    DONE = 0
    STOP = 1
    PAUSE = 2
    SERVE = 3
    AGAIN = 4


class Form(IntEnum):
    """How a vector call gives its lanes."""

    COUNT = 0
    NUMBER = 1
    BITS = 2
    KEPT = 3  # the mask that an earlier call left


class Use(IntEnum):
    """Where a slot is in its queue's cycle."""

    PLAIN = 0  # it belongs to no queue
    FREE = 1
    HELD = 2
    QUEUED = 3


def record_of(words: str, **others: Any) -> np.dtype[Any]:
    """Every number is an int64, so that numba compiles each function once."""
    return np.dtype([(name, "i8") for name in words.split()] + list(others.items()), align=True)


# In UB, `address` is an offset and `slot` its buffer. In GM they are the pointer and the one that
# SetGlobalBuffer got. `type` is a `types.Type` code, and 0 for an operand that the call lacks.
OPERAND = record_of("address slot type block_stride repeat_stride")
CALL = record_of(
    "op file place result",
    args=("i8", 8),
    **dict.fromkeys(("form", "low", "high", "repeats", "scalar"), "i8"),
    operands=(OPERAND, 4),
)

# Bytes [low, high) are the slot's own. `filled` is the end of what was written since AllocTensor.
SLOT = record_of("start size low high filled buffer queue use event pair site type")
QUEUE = record_of(
    "first count cursor depth pair head waiting last site", entries=("i8", QUEUE_DEPTH)
)
CORE = record_of(
    "counter mask_low mask_high mode_site atomic atomic_loop atomic_site pad_value pad_tag "
    "scale saturation ub_filled polls poll_address accumulator slots_used "
    "poll_reach scans scan_address merged extreme extreme_index queues_used stack_start",
    taken=("i8", 64),  # for each pair of pipes, a bit for each id in use
    up=("i8", 64 * EVENTS),  # sets not yet waited for
    set_site=("i8", 64 * EVENTS),
    earlier_site=("i8", 64 * EVENTS),
    doubled="i8",
    slots=(SLOT, SLOTS),
    queues=(QUEUE, QUEUES),
)

# A tensor in GM. `blocks` holds one uint32 for each 32 bytes: a tag, or MIXED plus a pool row.
REGION = record_of("start size buffer blocks writable tagged")

# Something seen: a fault, or the origin of tagged bytes. A row with a `root` other than itself
# is that origin again, for some bits of a byte, as stored by a line, or wrapped round a tag.
SIGHTING = record_of(
    "fault op site other buffer other_buffer count core instruction root bits store inner a b c d"
)

# One operand of the vector call at hand, with its strides in bytes.
STREAM = record_of("start slot bits block repeat low high")
PIECE = record_of("lane lanes first repeats")
ROW = record_of("handler action rule block_bits repeat_bits")

_INDEX = record_of("count", keys=("i8", 2 * TABLE_ROWS), rows=("i8", 2 * TABLE_ROWS))

STATE = record_of(
    "memory memory_bytes ub block site op stopped wanted wanted_row executed steps work step_limit "
    "work_limit instructions openers instruction_count opener attention accesses access_count "
    "access_limit pool pool_count pool_limit pool_free region_count piece_count repeat_count "
    "lane_count perturbed_place perturbation probe_site probe_address probe_time polled "
    "scalar_suspects scalar_gm type visited",
    core=CORE,
    table=(ROW, OPERATIONS),
    site_index=_INDEX,
    site_files=("i8", TABLE_ROWS),
    site_places=("i8", TABLE_ROWS),
    sighting_index=_INDEX,
    sightings=(SIGHTING, TABLE_ROWS),
    loop_index=_INDEX,
    loops=("i8", TABLE_ROWS),
    loop_support=("i8", TABLE_ROWS),
    regions=(REGION, REGIONS),
    streams=(STREAM, 4),
    pieces=(PIECE, UB_BYTES // BLOCK + 2),
    lane_tags=("u2", CHUNK),
    absorbed=("u1", CHUNK),
    values=("f4", 128),
    sums=("f4", UB_BYTES // 2),
    result=("u1", 2 * REPEAT),
    written=("u1", UB_SPAN),
    staged=("u2", UB_SPAN),  # tags as a read gave them
    tags=("u2", UB_SPAN),
)
