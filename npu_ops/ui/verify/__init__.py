"""The Verify page: check an output or an injected fault, locate a judge's lines, export goldens."""

from npu_ops.ui.catalogue import View
from npu_ops.ui.verify import check, export, lines

VIEWS = (
    View("verify", "Check an output", check.draw, python=check.PYTHON),
    View("verify.lines", "Locate a judge's lines", lines.draw, python=lines.PYTHON),
    View("verify.export", "Export goldens", export.draw, python=export.PYTHON),
)
