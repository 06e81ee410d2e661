"""The Verify page: check an output or an injected fault, locate a judge's lines, export goldens."""

from npu_ops.views.registry import View
from npu_ops.views.state import JUDGING
from npu_ops.views.verify import check, export, lines

CHECK = View(JUDGING, "Check an output", check.draw)
VIEWS = (
    CHECK,
    View("verify.lines", "Locate a judge's lines", lines.draw),
    View("verify.export", "Export goldens", export.draw),
)
