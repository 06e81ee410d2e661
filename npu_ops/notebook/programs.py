"""A notebook as Python on the public API: a script, or a Jupyter notebook.

The user's text reaches code only through `repr`, or as a comment of printable characters.
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, NamedTuple

from npu_ops.core.words import python_literal
from npu_ops.notebook import prose
from npu_ops.notebook.cells import (
    Cell,
    CheckCell,
    ExerciseCell,
    Link,
    NoteCell,
    OperatorCell,
    TensorCell,
)
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import MAX_WORK_BYTES, cite
from npu_ops.notebook.outcomes import is_required, outcome

PREAMBLE = "import npu_ops\nfrom npu_ops import notebook\n\nfailures = []"
CLOSING = 'assert not failures, f"these cells failed: {failures}"'


class Block(NamedTuple):
    is_code: bool
    text: str


def script(notebook: Notebook) -> str:
    """It prints plans and reports, and exits with 1 where `npu-ops notebook run` would."""
    parts = [text if is_code else _comment(text) for is_code, text in _blocks(notebook, False)]
    # With this first, no note can be read as the declaration of another encoding.
    return "# -*- coding: utf-8 -*-\n" + "\n\n".join(parts) + "\n"


def _comment(text: str) -> str:
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return "\n".join(f"# {line}".rstrip() for line in lines)


def ipynb(notebook: Notebook) -> str:
    cells: list[dict[str, Any]] = []
    for is_code, text in _blocks(notebook, True):
        kind: dict[str, Any] = {"cell_type": "markdown"}
        if is_code:
            kind = {"cell_type": "code", "execution_count": None, "outputs": []}
        for source in [text] if is_code else prose.for_jupyter(text):
            lines = source.splitlines(keepends=True)
            cells.append(kind | {"id": f"cell-{len(cells)}", "metadata": {}, "source": lines})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    file = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(file, indent=1) + "\n"


def _blocks(notebook: Notebook, jupyter: bool) -> Iterator[Block]:
    def heading(level: int, title: str) -> Block:
        return Block(False, f"{'#' * level} {prose.literal(title)}" if jupyter else title)

    evaluation = Evaluation(notebook)
    yield heading(1, notebook.title)
    yield Block(True, PREAMBLE)
    for cell in notebook.cells:
        if not isinstance(cell, NoteCell) and cell.title:
            yield heading(3, cell.title)
        if isinstance(cell, NoteCell | ExerciseCell):
            yield Block(False, cite(evaluation, cell.text))
        if isinstance(cell, ExerciseCell):
            _, status, summary, _ = outcome(evaluation, cell)
            state = f"Exercise, {status} when exported. {summary}"
            yield Block(False, prose.literal(state) if jupyter else state)
        elif not isinstance(cell, NoteCell):
            yield Block(True, "\n".join(_code(evaluation, cell, jupyter)))
    yield Block(True, CLOSING)


def _code(evaluation: Evaluation, cell: Cell, jupyter: bool) -> Iterator[str]:
    """Every variable is a cell's name and a suffix, so none can hide a keyword or a module."""
    name, show = cell.id, "display" if jupyter else "print"
    found = outcome(evaluation, cell)
    if found.status == "error":
        yield f"print({f'{name} cannot run: {found.summary}'!r})"
        if found.fails:
            yield f"failures.append({name!r})"
        return
    if isinstance(cell, TensorCell):
        yield from _tensor(evaluation, cell)
    elif isinstance(cell, OperatorCell):
        yield from _operator(evaluation, cell, jupyter)
    elif isinstance(cell, CheckCell):
        yield from _check(evaluation, cell)
        yield f"{show}({name}_report)"
    if isinstance(cell, OperatorCell | CheckCell) and is_required(evaluation, cell):
        good = f"{name}_plan.ok" if isinstance(cell, OperatorCell) else f"{name}_report.passed"
        yield f"if not {good}:\n    failures.append({name!r})"


def _has_values(evaluation: Evaluation, name: str) -> bool:
    """Values are made wherever they are small, and for a check that runs."""
    if evaluation.work_bytes(name) > MAX_WORK_BYTES:
        checks = [cell for cell in evaluation.notebook.cells if isinstance(cell, CheckCell)]
        running = [cell.id for cell in checks if outcome(evaluation, cell).status != "error"]
        if all(cell.id != name for cell in evaluation.upstream(running)):
            return False
    try:
        evaluation.values(name)
    except ValueError:
        return False
    return True


def _tensor(evaluation: Evaluation, cell: TensorCell) -> Iterator[str]:
    if cell.values is not None:
        source = f"values={python_literal(list(cell.values))}"
    elif cell.upload:
        text = b64encode(evaluation.notebook.uploads[cell.upload]).decode()
        lines = (f'\n    "{text[at : at + 88]}"' for at in range(0, len(text) or 1, 88))
        source = f"raw=({''.join(lines)}\n)"
    else:
        source = f"{cell.data!r}, seed={cell.seed}"
    line = f"{cell.id}_outputs = [notebook.tensor({list(cell.shape)}, {cell.dtype!r}, {source})]"
    yield line if _has_values(evaluation, cell.id) else _comment(line)


def _operator(evaluation: Evaluation, cell: OperatorCell, jupyter: bool) -> Iterator[str]:
    name, case = cell.id, evaluation.plan(cell.id).case.to_dict()
    yield f"{name}_case = {{"
    yield from (f"    {key!r}: {python_literal(value)}," for key, value in case.items())
    yield f"}}\n{name}_plan = npu_ops.plan({name}_case)"
    yield f"{'display' if jupyter else 'print'}({name}_plan)"
    if jupyter:
        dropped = f", {list(cell.dropped_flags)!r}" if cell.dropped_flags else ""
        yield f"for figure in notebook.pictures({name}_plan, {cell.view or 'cores'!r}{dropped}):"
        yield "    figure.show()"
    if _has_values(evaluation, name):
        links = [f"{key!r}: {_linked(evaluation, link)}" for key, link in cell.inputs.items()]
        yield f"{name}_inputs = {{{', '.join(links)}}}"
        yield f"{name}_outputs = npu_ops.run({name}_case, **{name}_inputs)"
    else:
        yield f"# No values are made for {name}: it has none, or too many."


def _linked(evaluation: Evaluation, link: Link) -> str:
    array = f"{link.cell}_outputs[{link.output}]"
    how = link.conversion
    options = "".join(f", {key}={value!r}" for key, value in how.items())
    return (
        f"notebook.convert({array}, {evaluation.source(link).dtype!r}{options})" if how else array
    )


def _check(evaluation: Evaluation, cell: CheckCell) -> Iterator[str]:
    actual, golden = (
        f"[{', '.join(_linked(evaluation, link) for link in side)}]"
        for side in (cell.actual, cell.golden)
    )
    inputs = f"{cell.of}_inputs" if _has_values(evaluation, cell.of) else "{}"
    if not cell.actual:
        some = f"[:{len(cell.golden)}]" if cell.golden else ""
        actual = f"npu_ops.replay({cell.of}_case, **{inputs}){some}"
    yield f"{cell.id}_report = npu_ops.verify(\n    {cell.of}_case,"
    yield f"    actual={actual},\n    inputs={inputs},"
    if cell.golden:
        yield f"    golden={golden},"
    options = cell.model_dump(exclude_defaults=True, include={"judge", "rtol", "atol"})
    yield from (f"    {key}={python_literal(value)}," for key, value in options.items())
    yield ")"
