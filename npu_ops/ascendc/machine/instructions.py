"""Every call that the machine knows, as one table. A record names its call by its row."""

from enum import IntEnum
from typing import NamedTuple


class Order(IntEnum):
    ALLOCATE = 0
    PUT = 1
    GET = 2
    FREE = 3
    COLLECT = 4  # wait for the flags of freed buffers
    QUERY = 5
    SET = 6
    WAIT = 7
    BARRIER = 8
    FETCH_ID = 9
    TAKE_ID = 10
    RETURN_ID = 11
    LOCATE = 12
    MASK_MODE = 13
    MASK = 14
    PAD_VALUE = 15
    SCALE = 16
    FLUSH = 17


class Copy(IntEnum):
    COUNT = 0
    BLOCKS = 1
    SHORT_PADDED = 2  # DataCopyPad with DataCopyParams
    PADDED = 3


class Route(IntEnum):
    LOAD = 0
    STORE = 1
    WITHIN = 2


class Span(IntEnum):
    PAIR = 0
    BLOCK = 1
    REPEAT = 2
    TENSOR = 3


class Fold(IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2


class Ordering(IntEnum):
    VALUE_INDEX = 0
    INDEX_VALUE = 1
    VALUE = 2
    INDEX = 3


class Support(IntEnum):
    FULL = 0
    LACKING = 1  # the A2 has no such instruction; we compute what was meant
    NOTHING = 2  # no instruction is emitted


class Scalar(IntEnum):
    """Bits."""

    WRITE = 1
    GM = 2
    RAW = 4


class Rule(IntEnum):
    """Bits that say how a lane-wise call treats its operands."""

    READS_TARGET = 1
    RUNNING = 2  # src1 may hold a running result
    BITWISE = 4
    ZERO_WINS = 8  # a clean integer 0 makes the result clean
    ONE_WINS = 16
    CANCELS = 32  # an integer with itself is clean
    CLEARS = 64
    HALF_WORDS = 128  # 16-bit lanes, whatever the type
    COMPARE = 256
    SELECT = 512
    RESERVED = 1024
    COUNTS_EACH = 2048  # in counter mode, the count is for each repeat


class Instruction(NamedTuple):
    name: str
    family: str  # the module of compiled code that runs it, or "served" for Python
    work: str = "copy"  # for the cycle model
    action: int = 0
    rule: int = 0
    shape: str = ""  # calls of one shape are declared by one macro of the header
    formula: str = ""  # a key of `arithmetic.FORMULAS`, if that is not the name
    block_bits: int = 16
    repeat_bits: int = 8


def _lanewise(shape: str, names: str, rule: int = 0, work: str = "add") -> list[Instruction]:
    bits = 8 if shape in ("binary", "mixed", "own binary") else 16
    return [
        Instruction(name, "vector", work, 0, rule, shape, formula or name, bits)
        for name, _, formula in (entry.partition("=") for entry in names.split())
    ]


def _others(family: str, work: str = "copy", /, **actions: int) -> list[Instruction]:
    return [
        Instruction(name, family, work, action, repeat_bits=16) for name, action in actions.items()
    ]


_MASKING = Rule.BITWISE | Rule.HALF_WORDS

COMPILED = [
    Instruction("Start", "served"),  # a block starts or resumes
    *_others("queues", AllocTensor=Order.ALLOCATE, EnQue=Order.PUT, DeQue=Order.GET),
    *_others("queues", FreeTensor=Order.FREE, FreeAllEvent=Order.COLLECT, Query=Order.QUERY),
    *_others("queues", SetFlag=Order.SET, WaitFlag=Order.WAIT, PipeBarrier=Order.BARRIER),
    *_others("queues", FetchEventID=Order.FETCH_ID, AllocEventID=Order.TAKE_ID),
    *_others("queues", ReleaseEventID=Order.RETURN_ID, LocalTensor=Order.LOCATE),
    *_others("queues", SetMaskCount=Order.MASK_MODE, SetMaskNorm=Order.MASK_MODE),
    *_others("queues", SetVectorMask=Order.MASK, SetPadValue=Order.PAD_VALUE),
    *_others("queues", SetDeqScale=Order.SCALE, DataCacheCleanAndInvalid=Order.FLUSH),
    *_others("copies", DataCopy=0, DataCopyPad=0),
    *_others("scalars", GetValue=0, SetValue=Scalar.WRITE),
    *_others("scalars", GlobalGetValue=Scalar.GM, GlobalSetValue=Scalar.GM | Scalar.WRITE),
    *_others("scalars", ReadGmByPassDCache=Scalar.GM, WriteGmByPassDCache=Scalar.GM | Scalar.WRITE),
    *_others("scalars", RawRead=Scalar.RAW, RawWrite=Scalar.RAW | Scalar.WRITE),
    *_others("reductions", "reduce", ReducePairElem=Span.PAIR, PairReduceSum=Span.PAIR),
    *_others("reductions", "reduce", ReduceDataBlock=Span.BLOCK, ReduceRepeat=Span.REPEAT),
    *(
        Instruction(f"{prefix}Reduce{fold}", "reductions", "reduce", span, repeat_bits=16)
        for prefix, span in (("Block", Span.BLOCK), ("Whole", Span.REPEAT), ("", Span.TENSOR))
        for fold in ("Sum", "Max", "Min")
    ),
    *_others("gather", "gather", Gather=0),
    *_others("broadcast", "duplicate", Brcb=0),
    *_others("transpose", "transpose", Transpose=0, TransDataTo5HD=1),
    *_others("gather_mask", "gather", GatherMask=0),
    *_lanewise("unary", "Abs Relu"),
    *_lanewise("unary", "Exp Ln Sqrt Rsqrt Reciprocal", work="exp"),
    *_lanewise("unary", "Not", Rule.BITWISE),
    *_lanewise("binary", "Add Max Min AddRelu SubRelu", Rule.RUNNING),
    *_lanewise("binary", "Sub", Rule.RUNNING | Rule.CANCELS),
    *_lanewise("binary", "Mul", Rule.RUNNING | Rule.ZERO_WINS),
    *_lanewise("binary", "Div", work="div"),
    *_lanewise("binary", "And", _MASKING | Rule.ZERO_WINS),
    *_lanewise("binary", "Or", _MASKING | Rule.ONE_WINS),
    *_lanewise("binary", "FusedMulAdd MulAddRelu FusedMulAddRelu=MulAddRelu", Rule.READS_TARGET),
    *_lanewise("mixed", "MulAddDst", Rule.READS_TARGET),
    *_lanewise("mixed", "MulCast=Mul AddReluCast=AddRelu SubReluCast=SubRelu"),
    *_lanewise("mixed", "AddDeqRelu", Rule.RESERVED),
    *_lanewise("scalar", "Adds=Add Maxs=Max Mins=Min LeakyRelu ShiftLeft ShiftRight"),
    *_lanewise("scalar", "Muls=Mul", Rule.ZERO_WINS),
    *_lanewise("own", "Axpy=MulAddDst", Rule.READS_TARGET),
    *_lanewise("own", "Duplicate", work="duplicate"),
    *_lanewise("own", "Cast", work="cast"),
    *_lanewise("own", "CompareScalar=Compare Compares=Compare", Rule.COMPARE),
    *_lanewise("own binary", "Compare", Rule.COMPARE),
    *_lanewise("own binary", "Select", Rule.SELECT),
    Instruction("Copy", "vector", "add", 0, Rule.BITWISE | Rule.COUNTS_EACH, "own", "Copy", 16, 12),
]
