"""Judge an output, locate what is wrong with it, and name the cause. See docs/verify.md."""

from npu_ops.verification.from_files import examine_readings as examine_readings
from npu_ops.verification.judge_logs import locate_lines as locate_lines
from npu_ops.verification.judges import JUDGES as JUDGES
from npu_ops.verification.judging import Examined as Examined
from npu_ops.verification.report import Judged as Judged
from npu_ops.verification.report import Report as Report
from npu_ops.verification.verifying import Examination as Examination
from npu_ops.verification.verifying import examine as examine
from npu_ops.verification.verifying import verify as verify
