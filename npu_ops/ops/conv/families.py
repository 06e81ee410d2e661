"""Each chip family has a tiler and kernels of its own. Only the one in use is loaded."""

from npu_ops.core.decisions import Draft
from npu_ops.core.operator import lazy
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv.case import AnyConv

# The tiling fields that stored cases may hold, whichever tiler serves them now.
FIELDS = """
KBL1Divk0 KBL1TailDivk0 aL1SpaceSize al1FullLoad bUbKStep bUbNStep batchDim biasFullLoadFlag
bl1BypassFlag bl1FullLoad cin1InAL1 cin1InAL1Tail cin1xOriHixOriWixk0 cinAInCore cinBInCore cinOpt
coutOpt dilationD dilationH dilationW doDim enlarge fixpParamsFullLoadFlag groupDim groupOpt groups
hf32Enable hf32TransMode hoDim hoL0 hoL1 innerBatch iterateMNOrder kAL1 kAL1Tail kBL1 kBL1DivK0
kBL1Tail kBL1TailDivK0 kL0 kL0xorgCoAlignN0 kernelD kernelH kernelHxkernelW kernelW khL1 khUb kwL1
kwUb mAL1 mAL1DivmL0 mDim mL0 mUB nBL1 nBL1DivnL0 nDim nL0 nL0xk0 nUB offsetx orgCi orgCo orgDi
orgDo orgHi orgHixWi orgHo orgHoxWo orgWi orgWo oriHixOriWixk0 oriWixk0 pBufferFlag padBottom
padHead padLeft padRight padTail padTop quantType scaleAndBiasLoadType singleCoreBatch singleCoreCo
singleCoreDo singleCoreGroupOpt singleCoreHo singleCoreM singleCoreWo strideD strideH strideW woDim
woL0 woL1
"""


def tile(case: AnyConv, draft: Draft) -> Tiling | None:
    family = "a950" if case.soc.family == "950" else "a2"
    tiling: Tiling | None = lazy(f"npu_ops.ops.conv.{family}.tiling:tile")(case, draft)
    return tiling


def usual_fields(case: AnyConv) -> tuple[str, ...]:
    tile, block = ("hoL0", "hoL1") if case.soc.family == "950" else ("mL0", "mAL1")
    return tile, "kL0", "nL0", block, "kAL1", "kBL1", "nBL1", "pBufferFlag", "iterateMNOrder"
