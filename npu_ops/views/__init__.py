"""Every view, as a function of one state. A page, a notebook cell and an export all call it."""

from npu_ops.views.rendering import render, render_report, render_tensor
from npu_ops.views.sheet import Sheet
from npu_ops.views.uploads import Upload

__all__ = ["Sheet", "Upload", "render", "render_report", "render_tensor"]
