"""Judge an output, locate what is wrong with it, and name the cause. See docs/verify.md."""

from npu_ops.verification.from_files import examine_readings
from npu_ops.verification.judge_logs import locate_lines
from npu_ops.verification.judges import JUDGES
from npu_ops.verification.judging import Examined
from npu_ops.verification.report import Cause, Judged, Report
from npu_ops.verification.verifying import Examination, examine, verify

__all__ = [
    "JUDGES",
    "Cause",
    "Examination",
    "Examined",
    "Judged",
    "Report",
    "examine",
    "examine_readings",
    "locate_lines",
    "verify",
]
