"""PadV3, with the CircularPad and MirrorPad kernels that stand beside it."""

from npu_ops.core.operator import Operator, lazy
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.planner import plan

PAD = Operator(
    case=PadCase,
    plan=plan,
    compute=lazy("npu_ops.ops.pad.values:compute"),
    faults=lazy("npu_ops.ops.pad.faults:faults"),
)
