"""Judge an output, locate what is wrong with it, and name the cause. See docs/verify.md."""

from npu_ops.verification.judges import JUDGES
from npu_ops.verification.report import Cause, Report
from npu_ops.verification.verifying import locate_lines, verify

__all__ = ["JUDGES", "Cause", "Report", "locate_lines", "verify"]
