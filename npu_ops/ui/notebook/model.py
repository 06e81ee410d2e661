"""A model cell: the Model page's report, which can be planned for another chip."""

from typing import Any

from npu_ops.notebook import stills
from npu_ops.notebook.cells import ModelCell
from npu_ops.ui.notebook.holder import scene_of
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import model


def draw(book: OpenNotebook, cell: ModelCell, toolbar: Any) -> None:
    scene, report = scene_of(book, cell.id), book.evaluation.report(cell.id)
    if toolbar:
        with toolbar:
            if not book.notebook.chip:
                model.chip_field(scene, report, lambda soc: book.change(cell.id, soc=soc))
            model.download(scene, lambda: book.evaluation.report(cell.id))
    stills.draw(scene)
