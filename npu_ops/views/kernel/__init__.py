"""A user's own Ascend C: its editor, its verdict, and the views that stand beside them."""

from dataclasses import replace

from npu_ops.ascendc.examples import EXAMPLES, example
from npu_ops.views import source
from npu_ops.views.kernel import form, overview, reference, stepper, tiling, why
from npu_ops.views.pipeline import TIMELINE
from npu_ops.views.registry import OperatorUi, View

UI = OperatorUi(
    form.draw,
    {name.replace("_", " ").capitalize(): example(name) for name in EXAMPLES},
    (
        View("kernel", "Run", overview.draw, "tiles"),
        View(source.STEPPER, "Step", stepper.draw, "outputs"),
        View(source.WHY, "Why", why.draw),
        View("kernel.tiling", "Tiling", tiling.draw, "case"),
        replace(TIMELINE, title="Pipeline"),
        View("kernel.verify", "Verify", reference.draw),
    ),
)
