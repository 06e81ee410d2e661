"""PadV3, with the CircularPad and MirrorPad kernels that stand beside it."""

from npu_ops.core.operator import Operator, Starter, lazy
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import reads
from npu_ops.ops.pad.planner import plan
from npu_ops.ops.pad.tiling import KNOWN_FIELDS, release_note

PAD = Operator(
    case=PadCase,
    plan=plan,
    compute=lazy("npu_ops.ops.pad.values:compute"),
    prepare=lazy("npu_ops.ops.pad.values:prepare"),
    sources=lambda plan, box: reads(plan.case.axes, plan.case.mode, (box,)),
    faults=lazy("npu_ops.ops.pad.faults:faults"),
    tunable=lazy("npu_ops.ops.pad.tiling.tuning:tunable"),
    known_fields=KNOWN_FIELDS,
    release_note=release_note,
    starter=Starter(
        keys=lambda x: {"paddings": [0, 0] * (len(x.shape) - 2) + [1, 1] * len(x.shape[-2:])},
        dtypes=(),
    ),
)
