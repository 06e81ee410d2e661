"""One form for every vector operator and for `custom`."""

from functools import partial
from typing import Any

from npu_ops.core.dtypes import BITS
from npu_ops.files.typed import parse_ints
from npu_ops.ops import operator
from npu_ops.ops.vector import flat, routes
from npu_ops.ops.vector.case import BinaryCase, CustomCase, ReduceCase, VectorCase, operation_of
from npu_ops.ops.vector.framework.operations import supported_dtypes
from npu_ops.ops.vector.grid import choose_tile_shape
from npu_ops.views import fields, layout
from npu_ops.views.own_tiling import tiling_field
from npu_ops.views.registry import VECTOR_OPS
from npu_ops.views.scene import Scene, planned
from npu_ops.views.surface import Field

WAYS = {"ours": "not given", "grid": "tile shape", "flat": "flat"}


def form(scene: Scene[Any]) -> None:
    case = scene.case
    way = "flat" if case.is_flat else "ours" if case.own_tile_shape is None else "grid"
    second = [80, 90] if isinstance(case, ReduceCase) else [170] * isinstance(case, BinaryCase)
    first = (124, 170, *second, 140, 124, 156)
    places = layout.slots(*first, 124, *[130] * (len(flat.FIELDS) if way == "flat" else 2))
    op, shape, *more, dtype, chip, entry = places[: len(first)]
    tiling, last, *rest = places[len(first) :]
    with op:
        field = Field("select", "Operator", fields.labelled(VECTOR_OPS))
        fields.bound(
            scene, "op", field, case.op, lambda op: scene.load(with_operator(scene.case, op))
        )
    with shape:
        custom = isinstance(case, CustomCase)
        if custom:
            fields.shape(scene, "y", "Output shape")
        else:
            fields.shape(scene, "x", "Shape of x", twin="y")
    _operator_fields(scene, more)
    with dtype:
        usual = () if custom else supported_dtypes(case.op, case.soc)
        if case.entry == "aclnn" and not custom:
            usual = routes.accepted(case.op, case.soc.family)
        options = list(dict.fromkeys([*usual, *BITS]))
        promotes = case.entry == "aclnn" and isinstance(case, BinaryCase) and way != "flat"
        if promotes:
            fields.dtype(scene, "x", label="Dtype of x", options=options)
        else:
            fields.dtype(scene, *case.inputs or ["y"], options=options)
    if promotes:
        with rest[0]:
            fields.dtype(scene, "y", label="Dtype of y", options=options)
    with chip:
        fields.chip(scene)
    with entry:
        fields.entry(scene)
    with tiling:
        help = "A tile shape is the tile framework's grid. A flat tiling counts elements, as a "
        help += "hand-written Ascend C kernel does."
        fields.choice(scene, "way", "Tiling", WAYS, way, partial(tiled_as, scene), help)
    planned = scene.plan.tiling
    data, rules = (planned.data, planned.derivations) if planned else ({}, {})
    if way == "flat":
        for column, name in zip([last, *rest], flat.FIELDS, strict=True):
            with column:
                tiling_field(scene, name, data.get(name), rules.get(name), "form")
        return
    with last:
        fields.typed(
            scene,
            "tile_shape",
            "Tile shape",
            fields.ints_text(case.own_tile_shape),
            lambda typed: _with_tile_shape(scene.case, parse_ints(typed) or None),
            "One extent for each axis, matched from the left.",
            fields.ints_text(data.get("tileShape")),
        )


def _operator_fields(scene: Scene[Any], columns: list[Any]) -> None:
    if isinstance(scene.case, BinaryCase):
        with columns[0]:
            fields.shape(scene, "y", "Shape of y")
    elif columns:
        with columns[0]:
            help = "One axis. aclnn also takes several, or none for all of them."
            fields.ints(scene, "axis", "Axis", help, bare=True)
        with columns[1]:
            options = {False: "no", True: "yes"}
            fields.choice(scene, "keepdim", "keepdim", options, scene.case.keepdim)


def with_operator(case: VectorCase, op: str) -> dict[str, Any]:
    """The same tensors and tiling under another operator, less the keys that it does not have."""
    old, keys = case.to_dict(), operator(op).case.model_fields
    first = old.get("x") or old["y"]
    bare = {"shape": first["shape"], "dtype": first["dtype"]}
    new = {"x": bare, "y": bare} | old | {"op": op} | ({"y": bare} if op == "custom" else {})
    return {key: value for key, value in new.items() if key in keys}


def tiled_as(scene: Scene[Any], way: str) -> fields.Changes:
    """A first tiling of one of WAYS, for the user to edit."""
    if way != "grid":
        return {"tile_shape": None, "tiling": {"bufferNum": 1} if way == "flat" else None}
    bare = planned(scene.case.replace(tile_shape=None, tiling=None))
    shape: tuple[int, ...] = (32,) * 4
    if bare.launches:
        shape = choose_tile_shape(bare.case, operation_of(bare.case))
    return {"tile_shape": shape, "tiling": None}


def _with_tile_shape(case: VectorCase, shape: tuple[int, ...] | None) -> fields.Changes:
    others = {name: value for name, value in (case.tiling or {}).items() if name != "tileShape"}
    return {"tile_shape": shape, "tiling": others if shape and others else None}
