"""Switches that open a part of a cell's editor. They change no picture, and are not saved."""

from typing import Any

from npu_ops.views import fields
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field


def switch(scene: Scene[Any], name: str, label: str) -> bool:
    is_on: bool = scene.memory.get(name, False)
    fields.bound(
        scene, name, Field("switch", label), is_on, lambda on: scene.memory.update({name: on})
    )
    return is_on


def editing(scene: Scene[Any], toolbar: Any) -> bool:
    """A cell that is only being read has no toolbar."""
    if not toolbar:
        return False
    with toolbar:
        return switch(scene, "editing", "Edit")
