"""What is said when tagged bytes are used: their origin, and then their use."""

from npu_ops.ascendc.checks.messages import LARGER, PAD_TAIL, Message
from npu_ops.ascendc.machine.faults import FaultKind

# What is wrong with tagged bytes. The sentence about their use comes between fact and advice.
ORIGINS = {
    FaultKind.JUNK_READ: Message(
        "junk_output",
        "error",
        "{call} {at} reads {name} at byte {a:,}, which nothing has written.",
        "Fill those bytes first, or keep the count to the lanes that hold data.",
    ),
    FaultKind.NEVER_STORED: Message(
        "junk_output",
        "error",
        "The kernel reads a part of {name} that nothing has stored.",
        "Store it first, and wait for that store. Outputs and workspace start as junk.",
    ),
    FaultKind.PAST_TENSOR: Message(
        "junk_output",
        "error",
        "{call} {at} reads byte {a:,} of {name}, which has only {size:,} bytes.",
        "Keep lanes from past the end out of the result.",
    ),
    FaultKind.JUNK_PAD: Message(
        "junk_output",
        "error",
        "DataCopyPad {at} pads with isPad false and no SetPadValue, so its pads are junk.",
        "Set isPad to true.",
    ),
    FaultKind.SPENT_SCRATCH: Message(
        "junk_output",
        "error",
        "{call} {at} uses {a:,} bytes of {name} as scratch, so what they held is lost.",
        "Give the call scratch of its own.",
    ),
    FaultKind.STALE_READ: Message(
        "stale_output",
        "warning",
        "{call} {at} reads {name} at byte {a:,}, which is left from before its AllocTensor.",
        "Write those bytes after AllocTensor, or keep lasting data in a TBuf.",
    ),
    FaultKind.FILLER_SUMMED: Message(
        "filler_summed",
        "warning",
        "{call} adds up filler: DataCopyPad {other} fills each row of {a:,} bytes to a whole "
        "block with copies of its first element.",
        "Sum only the real count, or ask for a right padding of zeros.",
    ),
    FaultKind.DESTROYED: Message(
        "ub_overrun",
        "error",
        "This call writes past the end of {other_name}, which has {other_size:,} bytes, over "
        "bytes of {name} that {call} {at} then reads.",
        "Give {other_name} more bytes in InitBuffer, or shorten the access.",
    ),
    FaultKind.FOREIGN: Message(
        "ub_overrun",
        "error",
        "{call} reads byte {a:,} of {name}, which has only {size:,} bytes.",
        LARGER,
    ),
    FaultKind.CLOBBERED: Message(
        "ub_reserved",
        "error",
        "{call} takes {b:,} bytes of UB at {a:,} as scratch, and a buffer keeps data there.",
        "Keep the buffers below 184 KiB, and set them all up before any call that has no "
        "sharedTmpBuffer.",
    ),
    FaultKind.LOAD_TAIL: Message(
        "tail_dropped",
        "error",
        "DataCopy moves whole 32-byte blocks, so it brings only {b:,} of these {a:,} elements "
        "into {name}.",
        PAD_TAIL,
    ),
    FaultKind.STORE_TAIL: Message(
        "tail_dropped",
        "error",
        "DataCopy moves whole 32-byte blocks, so it stores only {b:,} of these {a:,} elements.",
        PAD_TAIL,
    ),
    FaultKind.COMPARE_TAIL: Message(
        "tail_dropped",
        "error",
        "{call} works on whole repeats of {c} lanes, so it sets only {b:,} of these {a:,} bits.",
        "Round the count up to a multiple of {c}, and size the buffers for that.",
    ),
    FaultKind.ATOMIC_TARGET: Message(
        "atomic_target",
        "error",
        "This store is atomic (set {other}), and combines with bytes of {name} that nothing "
        "has cleared.",
        "Clear {name} first: on the host, by InitValue with SetNeedAtomic, or before a SyncAll.",
    ),
}

USES = {
    FaultKind.OUTPUT_USE: "That reaches {elements} of {tensor}, from {first} on.",
    FaultKind.SCALAR_USE: "{user} {use} takes such a value, and the outcome changes with it.",
    FaultKind.ADDRESS_USE: "{user} {use} takes such values as offsets.",
}
LEFT_OUT = "That leaves {elements} of {tensor} without a value, from {first} on."
# What follows from a dropped tail, which has the error.
TAIL_UNWRITTEN = Message("unwritten", "warning", "The dropped tail leaves {first} unwritten.")
TAIL_JUNK = Message(
    "junk_output", "warning", "The tail th{at} drops makes junk of what is used here."
)
UNWRITTEN = Message(
    "unwritten",
    "error",
    "No core stores {elements} of {tensor}, between {first} and {last}.",
    "Check that the shares of the cores add up to the whole, that the remainder has a tile, and "
    "that each store has its core's and its tile's offset.",
)
