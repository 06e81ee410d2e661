"""MaxPool3DWithArgmaxV2, which aclnn runs where every input size is a multiple of its output's.

Windows are then all alike and never overlap. The templates' names are ours.
"""

from npu_ops.core.templates import Template
from npu_ops.ops.pool.argmax import box_tilers, copying, point_tilers
from npu_ops.ops.pool.argmax.fields import ORDER
from npu_ops.ops.pool.case import Problem

TEMPLATES: tuple[Template[Problem], ...] = (  # by priority
    Template(
        "ksize_one",
        "Windows of one element: a copy, and a ramp of indices",
        copying.ksize_one,
        copying.ksize_one_capable,
        "950",
        ORDER["ksize_one"],
    ),
    Template(
        "nc_transpose",
        "Thousands of channels with small windows: a channel in each lane",
        box_tilers.nc_transpose,
        box_tilers.nc_transpose_capable,
        "950",
        ORDER["nc_transpose"],
    ),
    Template(
        "gather",
        "Narrow windows: an output in each lane, with no transposes",
        box_tilers.gather,
        box_tilers.gather_capable,
        "950",
        ORDER["gather"],
    ),
    Template(
        "big_kernel_regbase",
        "Wide windows, one at a time; several cores may share one",
        point_tilers.big_kernel_regbase,
        point_tilers.big_kernel_regbase_capable,
        "950",
        ORDER["big_kernel_regbase"],
    ),
    Template(
        "argmax_simt",
        "One thread for each output, straight from global memory",
        point_tilers.argmax_simt,
        None,
        "950",
        ORDER["argmax_simt"],
    ),
    Template(
        "no_expand_indices",
        "A channel in each lane, and the whole window in one fold",
        box_tilers.no_expand_indices,
        box_tilers.no_expand_indices_capable,
        "A2",
        ORDER["no_expand_indices"],
    ),
    Template(
        "argmax_big_kernel",
        "One window at a time: load, reduce, store",
        point_tilers.argmax_big_kernel,
        None,
        "A2",
        ORDER["argmax_big_kernel"],
    ),
)
