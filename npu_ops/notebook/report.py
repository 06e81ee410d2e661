"""A notebook as one HTML file, with its figures and plotly inside. It needs no network."""

import json
from collections.abc import Iterator
from contextlib import suppress
from html import escape

from plotly.offline import get_plotlyjs

from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import prose, stills
from npu_ops.notebook.cells import (
    Cell,
    CheckCell,
    ExerciseCell,
    KernelCell,
    ModelCell,
    NoteCell,
    OperatorCell,
    ShownCell,
)
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import cite
from npu_ops.notebook.outcomes import outcome
from npu_ops.views import sheet

# The browser itself then refuses every request, whatever the page holds.
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
STYLE = """
body {font: 16px/1.55 system-ui, sans-serif; color: #1b2430; max-width: 1040px; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word}
section {border: 1px solid #d5dae1; border-left: 4px solid #2f7de1; border-radius: 4px;
  padding: 0.2rem 1rem 0.6rem; margin: 1rem 0}
.passed, .solved {border-left-color: #30a46c} .failed, .error {border-left-color: #e5484d}
.unsolved {border-left-color: #e0a100}
h3 small {font-weight: normal; color: #5b6472} summary {cursor: pointer}
table {border-collapse: collapse} td, th {padding: 0.2rem 0.6rem; border-bottom: 1px solid #e3e7ec}
pre {background: #f3f5f8; padding: 0.6rem; white-space: pre-wrap}
"""


def html(notebook: Notebook) -> str:
    evaluation, title = Evaluation(notebook), escape(notebook.title)
    body = "\n".join(part for cell in notebook.cells for part in _cell(evaluation, cell))
    plotly = f"<script>{get_plotlyjs()}</script>" if "plotly-graph-div" in body else ""
    return (
        '<!doctype html>\n<html><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta http-equiv="x-dns-prefetch-control" content="off">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{STYLE}</style>'
        f"{sheet.STYLE}{plotly}"
        f"</head>\n<body><h1>{title}</h1>\n{body}\n</body></html>\n"
    )


def _cell(evaluation: Evaluation, cell: Cell) -> Iterator[str]:
    if isinstance(cell, NoteCell):
        yield prose.as_html(cite(evaluation, cell.text))
        return
    _, status, summary, _ = outcome(evaluation, cell)
    about = f"{cell.id if cell.title else cell.kind}: {status}"
    heading = f"{escape(cell.title or cell.id)} <small>{about}</small>"
    yield f'<section class="{status}"><h3>{heading}</h3>'
    if isinstance(cell, ExerciseCell):
        yield prose.as_html(cite(evaluation, cell.text))
    if isinstance(cell, OperatorCell) and cell.inputs:
        yield f"<p>{escape(cell.describe_inputs())}</p>"
    if (
        not isinstance(cell, CheckCell | KernelCell | ModelCell) or status == "error"
    ):  # else its sheet has the verdict
        yield f"<p>{escape(summary)}</p>"
    if isinstance(cell, KernelCell) or (isinstance(cell, ShownCell) and status != "error"):
        with suppress(CaseError, Refused):
            yield stills.sheet(evaluation, cell.id).to_html(cell.id)
    if isinstance(cell, OperatorCell) and status != "error":
        plan = evaluation.plan(cell.id)
        keys = {key: value for key, value in plan.case.to_dict().items() if key != "files"}
        case = f"<pre>{escape(json.dumps(keys))}</pre>"
        yield f"<details><summary>Case and plan</summary>{case}{plan._repr_html_()}</details>"
    yield "</section>"
