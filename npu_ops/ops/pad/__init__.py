"""PadV3, with the CircularPad and MirrorPad kernels that stand beside it."""

from npu_ops.core.operator import Operator, Starter, lazy
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.planner import plan
from npu_ops.ops.pad.steps import reads

PAD = Operator(
    case=PadCase,
    plan=plan,
    compute=lazy("npu_ops.ops.pad.values:compute"),
    sources=lambda plan, box: reads(plan.case.axes, plan.case.mode, (box,)),
    faults=lazy("npu_ops.ops.pad.faults:faults"),
    known_fields=(
        "dimNum inShape outShape inStride outStride leftPad threadNum blockDim ubAxis ubFactor"
        " ubTotalCount ubPerCount outTileSize additionTileSize"
    ),
    starter=Starter(
        keys=lambda x: {"paddings": [0, 0] * (len(x.shape) - 2) + [1, 1] * len(x.shape[-2:])},
        dtypes=(),
    ),
)
