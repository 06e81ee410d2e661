"""The Tile ops page's form, presets and views."""

from npu_ops.ui.answer import RULES, VALUES
from npu_ops.ui.catalogue import OperatorUi
from npu_ops.ui.vector.expansion import OPS, REDUCE_TREE, VALID
from npu_ops.ui.vector.form import form
from npu_ops.ui.vector.presets import PRESETS
from npu_ops.ui.vector.tiles import TILES, UB_BYTES, explain

UI = OperatorUi(form, PRESETS, (TILES, OPS, REDUCE_TREE, VALID, UB_BYTES, VALUES, RULES), explain)
