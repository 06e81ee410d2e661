"""What the machine can see, and the tags by which suspect bytes are followed.

A tag is 16 bits on each byte: a grade, then the row of the sighting that it comes from. A lane
takes the highest tag among its sources, so the gravest origin is the one that gets reported.
"""

from enum import IntEnum, auto


class Grade(IntEnum):
    CLEAN = 0
    STALE = 1
    FILLER = 2  # or padding
    SUMMED = 3  # filler that entered a sum
    JUNK = 4
    BLAMED = 5  # junk that one line is known to have caused
    RACED = 6


class FaultKind(IntEnum):
    NONE = 0

    # Origins of tags. They become findings if their bytes are used.
    FRESH = auto()  # UB as a block finds it
    LEFT = auto()  # a slot as AllocTensor hands it out again
    JUNK_READ = auto()
    STALE_READ = auto()
    NEVER_STORED = auto()
    PAST_TENSOR = auto()
    JUNK_PAD = auto()
    SPENT_SCRATCH = auto()
    PADDING = auto()
    FILLER = auto()
    FILLER_SUMMED = auto()
    SPILLED = auto()
    DESTROYED = auto()
    FOREIGN = auto()
    CLOBBERED = auto()
    LOAD_TAIL = auto()
    STORE_TAIL = auto()
    COMPARE_TAIL = auto()
    ATOMIC_TARGET = auto()
    RACE = auto()
    REPORTED = auto()  # bytes left wrong by a fault that has its own finding

    # Uses of tagged bytes. `inner` is the tag.
    SCALAR_USE = auto()
    ADDRESS_USE = auto()
    OUTPUT_USE = auto()

    # Faults in themselves, from here to the end.
    UB_RANGE = auto()
    NO_BUFFER = auto()
    OVERFLOW = auto()
    SPILL = auto()
    SCRATCH_SMALL = auto()
    SCRATCH_LOW = auto()
    GM_WRITE_SLACK = auto()
    GM_WRITE = auto()
    GM_READ_SLACK = auto()
    GM_READ = auto()
    GM_WRITE_NOWHERE = auto()
    GM_READ_NOWHERE = auto()
    MISALIGNED = auto()
    GATHER_MISALIGNED = auto()
    PARAMETER = auto()
    NO_MULTIPLE = auto()
    PLANE_SIZE = auto()
    TOO_LARGE = auto()
    VALID_BIT = auto()
    BROADCAST_SHAPE = auto()
    PART_ELEMENT = auto()
    ZERO_STRIDE = auto()
    UNSUPPORTED = auto()
    UNSUPPORTED_TYPE = auto()
    OVERLAP = auto()
    PARTIAL_OVERLAP = auto()
    NO_SET = auto()
    NO_FREE_BUFFER = auto()
    CORES_STUCK = auto()
    TOO_MANY_BLOCKS = auto()
    DOUBLE_SET = auto()
    DOUBLE_SET_BARRIER = auto()
    UNPAIRED_SET = auto()
    NINTH_EVENT = auto()
    EVENT_RANGE = auto()
    EVENT_RESERVED = auto()
    QUEUE_FULL = auto()
    QUEUE_EMPTY = auto()
    QUEUE_EMPTY_HELD = auto()
    DOUBLE_FREE = auto()
    WRONG_QUEUE = auto()
    WRONG_QUEUE_ALIKE = auto()
    NO_QUEUE = auto()
    NO_INIT = auto()
    USE_AFTER_FREE = auto()
    COUNTER_LEFT = auto()
    ATOMIC_LEFT = auto()
    TOO_MANY_BUFFERS = auto()
    POOL_FULL = auto()
    SECOND_PIPE = auto()
    BARRIER_ON_S = auto()
    ENDLESS = auto()
    TRAP = auto()
    BROKEN_RECORD = auto()


class Parameter(IntEnum):
    """Named as the API names them."""

    repeatTime = 0
    blockCount = auto()
    blockLen = auto()
    srcStride = auto()
    dstStride = auto()
    leftPadding = 5  # its place among the arguments of a copy
    rightPadding = 6
    blkStride = auto()
    repStride = auto()
    num = auto()
    len = auto()
    src1Pattern = auto()
    srcK = auto()
    oriSrcK = auto()
    hLength = auto()
    originalHLength = auto()
    inner = auto()
    n = auto()
    k = auto()
    elementLengths = auto()
    rowLength = auto()
    rowCount = auto()
    leftPad = auto()
    rightPad = auto()
    srcLastAxis = auto()
    calCount = auto()
    sourceSize = auto()
    ndNum = auto()
    dValue = auto()
    dimValue = auto()
    stride = auto()


GRADE_SHIFT = 13
ROW_MASK = (1 << GRADE_SHIFT) - 1
ALL_BITS = 0xFF

# The first rows of the table of sightings are these two, on every machine.
FRESH = Grade.JUNK << GRADE_SHIFT | FaultKind.FRESH
LEFT = Grade.STALE << GRADE_SHIFT | FaultKind.LEFT
