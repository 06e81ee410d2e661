"""The Convolution page's form, presets and views."""

from npu_ops.views.answer import RULES, VALUES
from npu_ops.views.conv.arithmetic import FIELD, RANGE, explain
from npu_ops.views.conv.cube import PRODUCT, ROUTE, TEMPLATE, TRAFFIC
from npu_ops.views.conv.form import form
from npu_ops.views.conv.formats import LAYOUTS, SCALE
from npu_ops.views.conv.presets import PRESETS
from npu_ops.views.registry import OperatorUi

VIEWS = (FIELD, VALUES, RANGE, TEMPLATE, PRODUCT, TRAFFIC, LAYOUTS, SCALE, ROUTE, RULES)
UI = OperatorUi(form, PRESETS, VIEWS, explain)
