"""The Pad page: its form, presets and views."""

from npu_ops.views.answer import RULES, VALUES
from npu_ops.views.pad.dispatch import DISPATCH, ENGINES
from npu_ops.views.pad.form import SPELLINGS, form
from npu_ops.views.pad.modes import MODES_VIEW, SOURCES, explain
from npu_ops.views.pad.presets import PRESETS
from npu_ops.views.registry import OperatorUi

UI = OperatorUi(
    form=form,
    presets=PRESETS,
    views=(MODES_VIEW, SOURCES, SPELLINGS, DISPATCH, ENGINES, VALUES, RULES),
    explain=explain,
)
