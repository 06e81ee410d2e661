"""The Tile ops page's form, presets and views."""

from npu_ops.views.answer import RULES, VALUES
from npu_ops.views.registry import OperatorUi
from npu_ops.views.vector.expansion import OPS, REDUCE_TREE, VALID
from npu_ops.views.vector.form import form
from npu_ops.views.vector.presets import PRESETS
from npu_ops.views.vector.tiles import TILES, UB_BYTES, explain

UI = OperatorUi(form, PRESETS, (TILES, OPS, REDUCE_TREE, VALID, UB_BYTES, VALUES, RULES), explain)
