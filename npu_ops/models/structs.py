"""The vendor's tiling structs, and raw tiling bytes read by them."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from npu_ops.core.boxes import round_up
from npu_ops.core.chips import Family
from npu_ops.ops.pool.planner import TEMPLATES

# A type holds for the names after it. Each field is aligned to its size, and a "|" to 8 bytes.
_CONV_SIZES = """
    uint64: orgDo orgHo orgWo orgDi orgHi orgWi singleCoreBatch singleCoreDo singleCoreM
    singleCoreWo singleCoreHo kL0xorgCoAlignN0 kernelHxkernelW cin1xOriHixOriWixk0
    oriHixOriWixk0 unionDataXt oriWixk0 orgHixWi orgHoxWo
"""
_CONV_TILES = """
    uint32: orgCi kernelD kernelH kernelW singleCoreCo orgCo singleCoreCi singleCoreGroups
    singleCoreGroupOpt groups enlarge strideH strideW strideD dilationH dilationW dilationD
    padHead padTail padTop padBottom padLeft padRight mL0 woL0 kL0 nL0 kAL1 kAL1Tail kBL1
    kBL1Tail nBL1 mAL1 woL1 hoL0 hoL1 KBL1Divk0 KBL1TailDivk0 nBL1DivnL0 mAL1DivmL0 fmapKStride
    weightKStride cinOffsetBlockInGM coutOffsetBlock nL1DivBlockSize cin1InAL1 cin1InAL1Tail
    cinBInCore cinBTailInCore cinAInCore cinATailInCore nL0xk0 mStep kStep nStep aL1SpaceSize
    multiNBL1 pBufferFlag groupOpt cinOpt coutOpt mUB nUB scaleAndBiasLoadType workspaceSize
    kernelHxkernelWxkernelD
"""
_CONV_FLAGS = """
    int8: offsetx roundMode uint8: hasBias hasScale bl1FullLoad al1FullLoad bl1BypassFlag
    iterateMNOrder biasFullLoadFlag fixpParamsFullLoadFlag hf32Enable hf32TransMode quantType
    outputOrder
"""
_CONV_A2 = f"""
    {_CONV_SIZES} {_CONV_TILES} {_CONV_FLAGS} | uint32: batch cin din uint64: hin win uint32:
    cout kd kh kw dout uint64: hout wout uint32: batchDim doDim mDim wDim nDim groupDim hoDim
    strideH strideW strideD dilationH dilationW dilationD padHead padTail padTop padBottom
    padLeft padRight groups enlarge cinOpt coutOpt groupOpt uint8: hasBias
"""
_CONV_950 = f"""
    {_CONV_SIZES} hin win hout wout {_CONV_TILES} batch cin din cout kd kh kw dout batchDim
    doDim mDim wDim nDim groupDim hoDim khL1 kwL1 {_CONV_FLAGS} reserved1 reserved2
"""
_PAD_950 = """
    uint8: dimNum ubAxis uint32: ubFactor ubPerCount ubTotalCount outTileSize additionTileSize
    uint64: inShape[8] outShape[8] inStride[8] outStride[8] int64: leftPad[8]
"""
_CODES = {"uint64:": "<Q", "int64:": "<q", "uint32:": "<I", "uint8:": "<B", "int8:": "<b"}
_POOL_KEYS = {  # of each template; an older chip's key also gives the dtype
    "small_pool": (320000, 321000, 322000),
    "big_pool": (310000, 311000, 312000),
    "para_pool": (0,),
    "big_kernel": (1,),
    "simt": (6, 10, 14, 18),
}


class Struct(NamedTuple):
    family: Family
    fields: str
    keys: tuple[int, ...] = ()  # the tiling keys that it goes with; empty for any


def _pool_structs() -> Iterator[Struct]:
    for each in TEMPLATES:
        if each.name in _POOL_KEYS and each.family:
            unused = " maxDimOut" * (each.name == "para_pool")
            yield Struct(each.family, f"int64: {each.fields}{unused}", _POOL_KEYS[each.name])


STRUCTS = {
    "AdaptiveMaxPool3d": tuple(_pool_structs()),
    "Conv3DV2": (Struct("A2", _CONV_A2), Struct("950", _CONV_950)),
    "QuantConv3D": (Struct("950", _CONV_950),),
    "PadV3": (Struct("950", _PAD_950),),
}


def decode(fields: str, data: bytes) -> dict[str, Any]:
    """The fields that lie within the data. Of two with one name, the first counts."""
    found: dict[str, Any] = {}
    offset, code = 0, ""
    for word in fields.split():
        if word in _CODES or word == "|":
            code, offset = _CODES.get(word, code), round_up(offset, 8 if word == "|" else 1)
            continue
        name, _, length = word.rstrip("]").partition("[")
        layout = f"<{length}{code[1]}"
        start = round_up(offset, struct.calcsize(code))
        if (offset := start + struct.calcsize(layout)) > len(data):
            break
        values = struct.unpack_from(layout, data, start)
        found.setdefault(name, list(values) if length else values[0])
    return found
