"""The Convolution page's form, presets and views."""

from npu_ops.ui.answer import RULES, VALUES
from npu_ops.ui.catalogue import OperatorUi
from npu_ops.ui.conv.arithmetic import FIELD, RANGE, explain
from npu_ops.ui.conv.cube import PRODUCT, ROUTE, TRAFFIC
from npu_ops.ui.conv.form import form
from npu_ops.ui.conv.formats import LAYOUTS, SCALE
from npu_ops.ui.conv.presets import PRESETS

VIEWS = (FIELD, VALUES, RANGE, PRODUCT, TRAFFIC, LAYOUTS, SCALE, ROUTE, RULES)
UI = OperatorUi(form, PRESETS, VIEWS, explain)
