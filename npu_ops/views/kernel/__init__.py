"""A user's own Ascend C: its editor, its verdict, and the views that stand beside them."""

from npu_ops.ascendc.examples import EXAMPLES, example
from npu_ops.views import source
from npu_ops.views.kernel import form, overview, pipes, reference, search, stepper, tiling, why
from npu_ops.views.registry import OperatorUi, View

UI = OperatorUi(
    form.draw,
    {name.replace("_", " ").capitalize(): example(name) for name in EXAMPLES},
    (
        View("kernel", "Run", overview.draw, "tiles"),
        View(source.STEPPER, "Step", stepper.draw, "outputs"),
        View(source.WHY, "Why", why.draw),
        View("kernel.tiling", "Tiling", tiling.draw, "case"),
        View("kernel.pipes", "Pipeline", pipes.draw, "buffers"),
        View("kernel.verify", "Verify", reference.draw),
        View("kernel.search", "Search", search.draw, "case"),
    ),
)
