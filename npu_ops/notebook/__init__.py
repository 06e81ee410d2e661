"""Notebooks without a browser: read, edit, run and export them. See docs/notebook.md."""

from npu_ops.notebook.document import Notebook, dumps, load, loads
from npu_ops.notebook.edits import add, change, delete
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.exports import export
from npu_ops.notebook.lessons import LESSONS, lesson
from npu_ops.notebook.outcomes import Outcome, approved, run
from npu_ops.notebook.stills import pictures
from npu_ops.notebook.store import save
from npu_ops.notebook.tensors import convert, tensor

__all__ = [
    "LESSONS",
    "Evaluation",
    "Notebook",
    "Outcome",
    "add",
    "approved",
    "change",
    "convert",
    "delete",
    "dumps",
    "export",
    "lesson",
    "load",
    "loads",
    "pictures",
    "run",
    "save",
    "tensor",
]
