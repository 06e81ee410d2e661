"""A cell's state in the open notebook: every change to it is an edit of the notebook."""

from collections.abc import Callable
from typing import Any

from npu_ops.core.case import Case
from npu_ops.notebook import edits
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.stills import CellHolder
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import flags
from npu_ops.views.scene import Scene
from npu_ops.views.state import REFERENCE, State

StoreCase = Callable[[OpenNotebook, str, Case], None]


class OpenCell(CellHolder):
    def __init__(self, book: OpenNotebook, name: str, store_case: StoreCase | None) -> None:
        self.book, self.name, self.store_case = book, name, store_case

    @property
    def evaluation(self) -> Evaluation:
        return self.book.evaluation

    def keep(self, state: State) -> None:
        old = self.state
        self.book.look(self.name, state)
        reference = state.options.get(REFERENCE, "")
        if state.case != old.case and self.store_case:
            if reference != old.options.get(REFERENCE, ""):
                self.book.keep(edits.change(self.book.notebook, self.name, reference=reference))
            self.store_case(self.book, self.name, state.case)
        elif (dropped := state.options.get(flags.DROPPED, ())) != old.options.get(
            flags.DROPPED, ()
        ):
            self.book.change(self.name, dropped_flags=dropped)
        elif reference != old.options.get(REFERENCE, ""):
            self.book.change(self.name, reference=reference)

    def approve(self) -> None:
        super().approve()
        self.book.evaluate_again()

    def drawn(self) -> None:
        self.book.save_looks()


def scene_of(book: OpenNotebook, name: str, store_case: StoreCase | None = None) -> Scene[Any]:
    return book.scene(name, OpenCell(book, name, store_case))
