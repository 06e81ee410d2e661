"""Each chip family has a tiler and kernels of its own."""

from npu_ops.core.decisions import Draft
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv.a2 import fields as a2_fields
from npu_ops.ops.conv.a2 import tiling as a2
from npu_ops.ops.conv.a950 import fields as a950_fields
from npu_ops.ops.conv.a950 import tiling as a950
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
    return (a950.tile if case.soc.family == "950" else a2.tile)(case, draft)


def usual_fields(case: AnyConv) -> tuple[str, ...]:
    return a950_fields.USUAL if case.soc.family == "950" else a2_fields.USUAL
