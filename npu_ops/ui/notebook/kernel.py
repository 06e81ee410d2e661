"""A kernel cell: the Kernel page's own form, editor and views, over the cell's source."""

from typing import Any

import streamlit as st

from npu_ops.notebook.cells import KernelCell
from npu_ops.ui.notebook import call, switches
from npu_ops.ui.notebook.holder import scene_of
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import layout, text
from npu_ops.views.kernel import bench, opening


def draw(book: OpenNotebook, cell: KernelCell, toolbar: Any) -> None:
    """Without a toolbar the cell is being read. Its source and its tensors can still be edited."""
    if error := book.evaluation.outline(cell.id).error:
        text.callout("error", f"{error}.", "This cell cannot run:")
        if toolbar:
            call.link_rows(book, cell, book.scene(cell.id), list(cell.inputs))
        return
    scene, linking = scene_of(book, cell.id, call.store), False
    if toolbar:
        with toolbar:
            linking = switches.switch(scene, "linking", "Inputs from other cells")
            opening.tools(scene)
            opening.download(scene)
    with layout.box():
        if linking:
            call.link_rows(book, cell, scene, list(scene.case.inputs))
        elif cell.inputs:
            text.aside(cell.describe_inputs())
    with st.container(key=f"bench-{cell.id}"):
        bench.draw(scene)
