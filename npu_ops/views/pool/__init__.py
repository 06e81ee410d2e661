"""The Pooling page's form, presets and views."""

from typing import Any

from npu_ops.files.typed import parse_sizes
from npu_ops.ops.pool.case import DTYPES, PoolCase
from npu_ops.views import fields, layout
from npu_ops.views.answer import RULES, VALUES
from npu_ops.views.gallery import POOL
from npu_ops.views.pool.templates import TEMPLATE
from npu_ops.views.pool.windows import AXES, WINDOWS, explain
from npu_ops.views.registry import OperatorUi
from npu_ops.views.scene import Scene


def _case(shape: list[int], size: list[int], dtype: str = "float16", **more: Any) -> dict[str, Any]:
    x = {"shape": shape, "dtype": dtype}
    return {"op": "adaptive_max_pool3d", "x": x, "output_size": size, **more}


_NAN = float("nan")
_TIES = [2, 7, 7, 1, 0, 3, 1, 0, 7, 4, _NAN, 5, -3, -1, -2, -4, 6, _NAN, -5, -1, -6, -2, 1, 2]

PRESETS = {
    "Uneven windows": POOL,
    "Ties and NaNs": _case([], [1, 2, 2])
    | {"x": {"shape": [1, 1, 1, 4, 6], "dtype": "float32", "values": _TIES}},
    "Up-sampling": _case([1, 64, 2, 3, 4], [3, 7, 10]),
    "SPP-net pyramid, 6 × 6 bins": _case([8, 256, 1, 13, 13], [1, 6, 6]),
    "Fast R-CNN region to 7 × 7": _case([1, 512, 1, 23, 37], [1, 7, 7]),
    "CBAM attention in ResNet-50": _case([8, 1024, 1, 14, 14], [1, 1, 1], entry="aclnn"),
    "PointNet global feature": _case([4, 1024, 1, 1, 1024], [1, 1, 1], soc="Ascend950"),
    "C3D features to 4 × 4": _case([4, 512, 2, 7, 7], [1, 4, 4], "bfloat16", soc="Ascend950"),
    "A video clip on 3 cores": _case([1, 3, 64, 224, 224], [1, 1, 1]),
    "The same clip from PyTorch, on 63 cores": _case(
        [1, 3, 64, 224, 224], [1, 1, 1], soc="Ascend950", entry="aclnn"
    ),
    "Even windows from PyTorch": _case([2, 64, 8, 56, 56], [8, 7, 7], "float32", entry="aclnn"),
    "Even windows, gathered on a 950": _case(
        [2, 64, 8, 56, 56], [1, 7, 7], "float32", soc="Ascend950", entry="aclnn"
    ),
    "ResNet stem map to 1 × 1, from PyTorch": _case([8, 64, 1, 112, 112], [1, 1, 1], entry="aclnn"),
    "Thousands of channels from PyTorch": _case(
        [8, 512, 4, 14, 14], [2, 7, 7], soc="Ascend950", entry="aclnn"
    ),
    "2 × 2 × 2 windows on threads": _case(
        [2, 64, 8, 28, 28], [4, 14, 14], "float32", soc="Ascend950", entry="aclnn"
    ),
    "Sizes kept: a copy": _case([2, 64, 4, 14, 14], [4, 14, 14], soc="Ascend950", entry="aclnn"),
    "Few channels on a 950": _case([1, 3, 16, 112, 112], [8, 50, 50], soc="Ascend950"),
    "A billion elements": _case([4, 64, 64, 256, 256], [24, 100, 100]),
}


def _output_size(typed: str) -> fields.Changes:
    sizes = parse_sizes(typed)
    return {"output_size": sizes[0] if len(sizes) == 1 and sizes[0] is not None else sizes}


def _form(scene: Scene[PoolCase]) -> None:
    case = scene.case
    shape, size, dtype, indices, chip, entry = layout.slots(190, 130, 116, 96, 124, 160)
    with shape:
        fields.shape(scene, "x", "Shape (N, C, D, H, W)")
    with size:
        fields.typed(
            scene,
            "output_size",
            "Output size",
            fields.ints_text(case.output_size),
            _output_size,
            "D, H and W, or one number for all three. `None` keeps the input's size.",
        )
    with dtype:
        fields.dtype(scene, "x", options=DTYPES)
    with indices:
        fields.choice(scene, "indices_dtype", "Indices", ("int32", "int64"), case.indices_dtype)
    with chip:
        fields.chip(scene)
    with entry:
        fields.entry(scene)


UI = OperatorUi(_form, PRESETS, (WINDOWS, AXES, TEMPLATE, VALUES, RULES), explain)
