"""For each fault: its id, its severity, and what is said.

In a message, `name` is the buffer, `call` the API, `other` the other line, and `a`, `b` and `c` the
figures that the machine kept. `wording` supplies the rest.
"""

from typing import NamedTuple

from npu_ops.ascendc.machine.faults import FaultKind
from npu_ops.core.decisions import Severity


class Message(NamedTuple):
    id: str
    severity: Severity
    fact: str
    advice: str = ""


PAD_TAIL = "Copy the last part with DataCopyPad, which takes any length."
_SHORTEN = "Check the offset and the length of the last tile and of the last core."
LARGER = "Give {name} more bytes in InitBuffer, or shorten the access."
_LOWER_FLAG = "Give every SetFlag one WaitFlag before the next set."

OVERFLOW = Message(
    "overflow",
    "error",
    "The buffers end at byte {a:,} and UB has {ub:,}, which is {excess:,} too few. {name} is the "
    "first that does not fit, and {call} {other} uses it there.",
    "Make the tiles smaller: count every buffer, and both halves of a double one.",
)
UNUSED_OVERFLOW = Message(
    "overflow",
    "warning",
    "The buffers end at byte {a:,} and UB has {ub:,}. {name} is the first that does not fit; this "
    "case happens not to use it there.",
    OVERFLOW.advice,
)

FAULTS = {
    FaultKind.UB_RANGE: Message(
        "ub_range",
        "error",
        "{call} reaches UB bytes {a:,} to {b:,} through {name}, and UB ends at {ub:,}. The core "
        "stops with an exception.",
        "Check the offset, the count and the strides.",
    ),
    FaultKind.NO_BUFFER: Message(
        "ub_range",
        "error",
        "{call} is given a tensor that has no buffer.",
        "Take it from AllocTensor, DeQue or Get, after that buffer's InitBuffer.",
    ),
    FaultKind.SPILL: Message(
        "ub_overrun",
        "warning",
        "{call} writes bytes {a:,} to {b:,} of {name}, which has {size:,}. The rest lands in "
        "whatever follows it in UB.",
        LARGER,
    ),
    FaultKind.SCRATCH_SMALL: Message(
        "scratch_small",
        "error",
        "{call} needs {b:,} bytes of scratch, and {name} has {a:,}.",
        "Give it at least that.",
    ),
    FaultKind.SCRATCH_LOW: Message(
        "scratch_small",
        "warning",
        "{call} is documented to need {b:,} bytes of scratch, and {name} has {a:,}.",
        "Give it at least that.",
    ),
    FaultKind.GM_WRITE_SLACK: Message(
        "gm_write_range",
        "warning",
        "{call} writes {beyond:,} bytes past the end of {name}. That is harmless if {name} has an "
        "allocation of its own, but not if it is a view.",
        PAD_TAIL,
    ),
    FaultKind.GM_WRITE: Message(
        "gm_write_range",
        "error",
        "{call} writes bytes {a:,} to {b:,} of {name}, which has only {c:,}.",
        _SHORTEN,
    ),
    FaultKind.GM_READ_SLACK: Message(
        "gm_read_range",
        "warning",
        "{call} reads {beyond:,} bytes past the end of {name}. That is inside the block that "
        "PyTorch allocates, but not inside aclrtMalloc's.",
        _SHORTEN,
    ),
    FaultKind.GM_READ: Message(
        "gm_read_range",
        "error",
        "{call} reads bytes {a:,} to {b:,} of {name}, which has only {c:,}.",
        _SHORTEN,
    ),
    FaultKind.GM_NOWHERE: Message(
        "gm_{access}_range",
        "error",
        "{call} is given an address in no tensor ({a:#x}).",
        "Check that SetGlobalBuffer was called, that an optional input is there, and that the "
        "offset has not wrapped.",
    ),
    FaultKind.MISALIGNED: Message(
        "misaligned",
        "error",
        "{call} is given {name} from byte {a:,} on, at UB address {c:,}, which is not a multiple "
        "of {b}. The core stops with an exception (507035).",
        "Round offsets and row pitches up to {b} bytes.",
    ),
    FaultKind.GATHER_MISALIGNED: Message(
        "misaligned",
        "error",
        "Gather is given the offset {a:,}, which splits an element of {b} bytes.",
        "Its offsets count bytes: multiply each index by {b}.",
    ),
    FaultKind.PARAMETER: Message(
        "param_range",
        "error",
        "{call} is given a {parameter} of {b:,}, and it takes 0 to {c:,}. The device does not "
        "check, and goes on with another value.",
        "Split the call, or make the tile smaller.",
    ),
    FaultKind.NO_MULTIPLE: Message(
        "param_range",
        "error",
        "{call} is given {b:,} as its {parameter}, which must be a multiple of {c:,}.",
        "Pad the data up to that, and give the padded size.",
    ),
    FaultKind.TOO_LARGE: Message(
        "param_range",
        "error",
        "{call} is given {b:,} as its {parameter}, which can be at most {c:,} here.",
        "Check the order of the shape's fields, or split the call.",
    ),
    FaultKind.VALID_BIT: Message(
        "param_range",
        "error",
        "{call} is given {a:,} as its validBit.",
        "Give 3, 7 or 15, for two, three or four lists.",
    ),
    FaultKind.BROADCAST_SHAPE: Message(
        "param_range",
        "error",
        "{call} cannot stretch a source of shape ({a:,}, {b:,}) along axis {c} to the result's.",
        "The source must have the extent 1 on that axis, and the result's on the other.",
    ),
    FaultKind.PART_ELEMENT: Message(
        "param_range",
        "warning",
        "DataCopyPad is given a blockLen of {a:,} bytes, which splits an element of {b}. The API "
        "allows only whole elements.",
        "Its blockLen counts bytes: check that the count is multiplied by {b}.",
    ),
    FaultKind.ZERO_STRIDE: Message(
        "param_range",
        "error",
        "{call} is given a block stride of 0 for its result.",
        "Only a source may have that.",
    ),
    FaultKind.UNSUPPORTED: Message("unsupported", "error", "{lack}"),
    FaultKind.UNSUPPORTED_TYPE: Message(
        "unsupported", "error", "The A2 has no {call} on {dtype}.", "Cast to a type that it takes."
    ),
    FaultKind.OVERLAP: Message(
        "overlap",
        "error",
        "Repeat {a} of this {call} reads bytes of {name} that an earlier repeat has overwritten.",
        "Put the result in another buffer.",
    ),
    FaultKind.PARTIAL_OVERLAP: Message(
        "overlap",
        "warning",
        "The result of {call}, at UB address {b:,}, overlaps its source, at {c:,}, in a way that "
        "the API forbids.",
        "Put the result in another buffer.",
    ),
    FaultKind.NO_SET: Message(
        "deadlock",
        "error",
        "{call} waits for the flag {pair} {b}, which nothing has set. The core hangs.",
        "Set it first. A loop that waits at its top needs a set before the loop.",
    ),
    FaultKind.NO_FREE_BUFFER: Message(
        "deadlock",
        "error",
        "AllocTensor finds no free buffer in {name}, which has {a}, and waits for ever.",
        "Give each tensor back with FreeTensor once it has been used.",
    ),
    FaultKind.CORES_STUCK: Message(
        "deadlock",
        "error",
        "Core {core} waits here for others that never come: {a} of the {b} blocks got this far. "
        "The launch times out.",
        "Have every block make the same calls, also one that has no data.",
    ),
    FaultKind.TOO_MANY_BLOCKS: Message(
        "deadlock",
        "error",
        "The {b} blocks must all meet here, but only {c} run at once, one on each vector core. The "
        "launch times out.",
        "Launch at most {c} blocks.",
    ),
    FaultKind.DOUBLE_SET: Message(
        "double_set",
        "warning",
        "The flag {pair} {b} is set here while it is still up from the set {other}, so a "
        "wait can pass "
        "early.",
        _LOWER_FLAG,
    ),
    FaultKind.DOUBLE_SET_BARRIER: Message(
        "double_set",
        "error",
        "The flag {pair} {b} is set here while it is still up from the set {other}, and "
        "then the barrier "
        "{barrier} hangs.",
        _LOWER_FLAG,
    ),
    FaultKind.UNPAIRED_SET: Message(
        "unpaired_set",
        "error",
        "The flag {pair} {b} that is set here is still up at the end, so a wait of the next kernel "
        "can pass early.",
        "Give every SetFlag a WaitFlag, and every EnQue a DeQue.",
    ),
    FaultKind.NINTH_EVENT: Message(
        "event_ids",
        "error",
        "{call} needs a ninth id of {pair}, and there are eight. The core hangs.",
        "A queued or freed buffer holds one, so use at most eight buffers of one position.",
    ),
    FaultKind.EVENT_RANGE: Message(
        "event_ids",
        "error",
        "{call} is given the event id {b}, and the ids are 0 to 7.",
        "Use 0 to 5, or FetchEventID.",
    ),
    FaultKind.EVENT_RESERVED: Message(
        "event_ids",
        "warning",
        "The event id {b} is reserved for the compiler.",
        "Use 0 to 5, or FetchEventID.",
    ),
    FaultKind.QUEUE_FULL: Message(
        "queue_full",
        "error",
        "{name} has a depth of {a} and is full, so this EnQue overwrites a tensor that is waiting.",
        "DeQue first, or raise the depth in the TQue's type.",
    ),
    FaultKind.QUEUE_EMPTY: Message(
        "queue_empty",
        "error",
        "{name} is empty, so this DeQue waits for nothing and returns a stale tensor.",
        "Give every DeQue an EnQue before it.",
    ),
    FaultKind.QUEUE_EMPTY_HELD: Message(
        "queue_empty",
        "warning",
        "{name} is empty, so this DeQue waits for nothing and returns its last tensor again.",
        "Give every DeQue an EnQue before it.",
    ),
    FaultKind.DOUBLE_FREE: Message(
        "queue_owner",
        "error",
        "This tensor of {name} was already freed {other}. Each second free loses an event id, "
        "until the core hangs.",
        "Free it once.",
    ),
    FaultKind.WRONG_QUEUE: Message(
        "queue_owner",
        "error",
        "{call} of {name} is given a tensor of {other_name}.",
        "Call it on the queue that the tensor came from.",
    ),
    FaultKind.WRONG_QUEUE_ALIKE: Message(
        "queue_owner",
        "warning",
        "{call} of {name} is given a tensor of {other_name}. That works only because both have "
        "the same flags.",
        "Call it on the queue that the tensor came from.",
    ),
    FaultKind.NO_INIT: Message(
        "queue_owner", "error", "This queue has no buffers.", "Call InitBuffer for it first."
    ),
    FaultKind.USE_AFTER_FREE: Message(
        "use_after_free",
        "warning",
        "{call} uses a tensor of {name} that was freed {other}, so a load can overwrite it.",
        "Free it after its last use.",
    ),
    FaultKind.COUNTER_LEFT: Message(
        "state_left",
        "warning",
        "Counter mode is still on at the end, and a next kernel without a TPipe inherits it.",
        "Call SetMaskNorm.",
    ),
    FaultKind.ATOMIC_LEFT: Message(
        "state_left",
        "warning",
        "Atomic stores are still on at the end, and a next kernel without a TPipe inherits them.",
        "Call SetAtomicNone.",
    ),
    FaultKind.TOO_MANY_BUFFERS: Message(
        "pipe_limits",
        "error",
        "This makes {a} buffers, and the pipe or pool holds {b}.",
        "Cut one larger buffer up by offsets.",
    ),
    FaultKind.POOL_FULL: Message(
        "pipe_limits",
        "error",
        "This takes the pool to {a:,} bytes, and it has {b:,}.",
        "Give it more in InitBufPool, which is needed again after Reset.",
    ),
    FaultKind.SECOND_PIPE: Message(
        "pipe_limits",
        "error",
        "This TPipe is made while the one made {other} is alive, and both hand out the same bytes.",
        "Call Destroy on the first, or share it.",
    ),
    FaultKind.BARRIER_ON_S: Message(
        "unsupported",
        "error",
        "PipeBarrier<PIPE_S> is illegal.",
        "Leave it out: the scalar pipe keeps its own order.",
    ),
    FaultKind.ENDLESS: Message(
        "crash",
        "error",
        "The core has made {a:,} calls without storing anything new, so the loop around this line "
        "seems endless.",
        "Check that its counter advances and that its bound has not wrapped.",
    ),
    FaultKind.BROKEN_RECORD: Message(
        "crash",
        "error",
        "A call has arguments that no tensor of the API can give.",
        "Look for an unsupported element type, or a stray write over a tensor object.",
    ),
}
