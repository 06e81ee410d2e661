"""The Pad page: its form, presets and views."""

from npu_ops.ui.answer import RULES, VALUES
from npu_ops.ui.catalogue import OperatorUi
from npu_ops.ui.pad.dispatch import DISPATCH, ENGINES
from npu_ops.ui.pad.form import SPELLINGS, form
from npu_ops.ui.pad.modes import MODES_VIEW, SOURCES, explain
from npu_ops.ui.pad.presets import PRESETS

UI = OperatorUi(
    form=form,
    presets=PRESETS,
    views=(MODES_VIEW, SOURCES, SPELLINGS, DISPATCH, ENGINES, VALUES, RULES),
    explain=explain,
)
