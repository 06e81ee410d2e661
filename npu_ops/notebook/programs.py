"""A notebook as Python on the public API: a script, or a Jupyter notebook.

The user's text reaches code only through `repr`, or as a comment of printable characters.
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from npu_ops.core.errors import CaseError
from npu_ops.core.words import python_literal
from npu_ops.notebook import prose
from npu_ops.notebook.cells import (
    Cell,
    CheckCell,
    ExerciseCell,
    KernelCell,
    Link,
    ModelCell,
    NoteCell,
    OperatorCell,
    ShownCell,
    TensorCell,
)
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import cite
from npu_ops.notebook.outcomes import is_required, outcome
from npu_ops.notebook.stills import CellHolder
from npu_ops.views import rendering
from npu_ops.views.scene import ALLOWED, Scene
from npu_ops.views.state import JUDGING

PREAMBLE = "import npu_ops\nfrom npu_ops import notebook, views\n\nfailures = []"
CLOSING = 'assert not failures, f"these cells failed: {failures}"'


class ScriptBlock(NamedTuple):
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


def _blocks(notebook: Notebook, jupyter: bool) -> Iterator[ScriptBlock]:
    def heading(level: int, title: str) -> ScriptBlock:
        return ScriptBlock(False, f"{'#' * level} {prose.literal(title)}" if jupyter else title)

    evaluation = Evaluation(notebook)
    yield heading(1, notebook.title)
    yield ScriptBlock(True, PREAMBLE)
    for cell in notebook.cells:
        if not isinstance(cell, NoteCell) and cell.title:
            yield heading(3, cell.title)
        if isinstance(cell, NoteCell | ExerciseCell):
            yield ScriptBlock(False, cite(evaluation, cell.text))
        if isinstance(cell, ExerciseCell):
            _, status, summary, _ = outcome(evaluation, cell)
            state = f"Exercise, {status} when exported. {summary}"
            yield ScriptBlock(False, prose.literal(state) if jupyter else state)
        elif not isinstance(cell, NoteCell):
            yield ScriptBlock(True, "\n".join(_code(evaluation, cell, jupyter)))
    yield ScriptBlock(True, CLOSING)


def _code(evaluation: Evaluation, cell: Cell, jupyter: bool) -> Iterator[str]:
    """Every variable is a cell's name and a suffix, so none can hide a keyword or a module."""
    name, show = cell.id, "display" if jupyter else "print"
    found = outcome(evaluation, cell)
    if found.status == "error":
        yield f"print({f'{name} cannot run: {found.summary}'!r})"
        if found.fails:
            yield f"failures.append({name!r})"
        return
    if isinstance(cell, ModelCell):
        yield from _model(evaluation, cell, jupyter)
        return
    if isinstance(cell, TensorCell):
        yield from _tensor(evaluation, cell)
    elif isinstance(cell, KernelCell) and not evaluation.plan(name).error:
        yield from _kernel(evaluation, cell, show)
    elif isinstance(cell, OperatorCell):
        yield from _operator(evaluation, cell, show)
    elif isinstance(cell, CheckCell):
        yield from _check(evaluation, cell)
        yield f"{show}({name}_report)"
    if jupyter and isinstance(cell, ShownCell):
        yield from _picture(evaluation, cell)
    if isinstance(cell, OperatorCell | CheckCell) and is_required(evaluation, cell):
        good = f"{name}_plan.ok" if isinstance(cell, OperatorCell) else f"{name}_report.passed"
        if isinstance(cell, KernelCell) and _reference(evaluation, cell):
            good = f"({good} and {name}_report.passed)"
        yield f"if not {good}:\n    failures.append({name!r})"


def _picture(evaluation: Evaluation, cell: ShownCell) -> Iterator[str]:
    """What the cell shows, unless that needs values which are not made."""
    scene: Scene[Any] = Scene(CellHolder(evaluation, cell.id))
    state, name = scene.state, cell.of if isinstance(cell, CheckCell) else cell.id
    has_values, given = _has_values(evaluation, name), []
    if isinstance(cell, TensorCell):
        call, given = "render_tensor", [f"{name}_outputs[0]", repr(cell.dtype), repr(name)]
    else:
        call, given = "render", [f"{name}_plan", repr(state.view)]
        given += [f"inputs={name}_inputs"] * has_values
    if isinstance(cell, CheckCell):
        for key in ("judge", "rtol", "atol"):
            state = state.with_option(f"{JUDGING}.{key}", getattr(cell, key))
        given += [f"actual={cell.id}_actual", f"golden={cell.id}_golden"]
    if isinstance(cell, OperatorCell) and cell.inputs and not has_values:
        given.append("with_values=False")
    elif isinstance(cell, TensorCell) and not scene.allows(scene.holder.work_bytes):
        return
    yield f"display(views.{call}({', '.join([*given, *rendering.arguments(state)])}))"


def _has_values(evaluation: Evaluation, name: str) -> bool:
    """Values are made where they are small or were asked for, and for a check that runs."""
    if not Scene(CellHolder(evaluation, name)).allows(
        evaluation.work_bytes(name)
    ) and not _feeds_a_picture(evaluation, name):
        checks = [cell for cell in evaluation.notebook.cells if cell.kind in ("check", "kernel")]
        running = [cell.id for cell in checks if outcome(evaluation, cell).status != "error"]
        if all(cell.id != name for cell in evaluation.upstream(running)):
            return False
    try:
        evaluation.values(name)
    except ValueError:
        return False
    return True


def _feeds_a_picture(evaluation: Evaluation, name: str) -> bool:
    """Whether the user asked for the values of a cell that is made from this one."""
    asked = [
        cell.id
        for cell in evaluation.notebook.cells
        if isinstance(cell, OperatorCell) and ALLOWED in cell.options
    ]
    return any(cell.id == name for cell in evaluation.upstream(asked))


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


def _operator(evaluation: Evaluation, cell: OperatorCell, show: str) -> Iterator[str]:
    name, case = cell.id, evaluation.plan(cell.id).case.to_dict()
    yield f"{name}_case = {{"
    yield from (f"    {key!r}: {python_literal(value)}," for key, value in case.items())
    yield f"}}\n{name}_plan = npu_ops.plan({name}_case)"
    yield f"{show}({name}_plan)"
    if _has_values(evaluation, name):
        links = [f"{key!r}: {_linked(evaluation, link)}" for key, link in cell.inputs.items()]
        yield f"{name}_inputs = {{{', '.join(links)}}}"
        yield f"{name}_outputs = npu_ops.run({name}_case, **{name}_inputs)"
    else:
        yield f"# No values are made for {name}: it has none, or too many."


def _kernel(evaluation: Evaluation, cell: KernelCell, show: str) -> Iterator[str]:
    """Its source is written a line at a time, so that it can be read and edited."""
    name, case = cell.id, evaluation.plan(cell.id).case.to_dict()
    yield f"{name}_files = {{"
    for file, text in case.pop("files").items():
        yield f"    {file!r}: ("
        yield from (f"        {line!r}" for line in text.splitlines(keepends=True) or [""])
        yield "    ),"
    yield f"}}\n{name}_case = {{\n    'files': {name}_files,"
    yield from (f"    {key!r}: {python_literal(value)}," for key, value in case.items())
    links = [f"{key!r}: {_linked(evaluation, link)}" for key, link in cell.inputs.items()]
    yield f"}}\n{name}_inputs = {{{', '.join(links)}}}"
    yield f"{name}_run = npu_ops.execute({name}_case, **{name}_inputs)"
    yield f"{name}_plan, {name}_outputs = {name}_run.plan, list({name}_run.outputs.values())"
    yield f"{show}({name}_run)"
    if against := _reference(evaluation, cell):
        yield f"{name}_report = npu_ops.verify_kernel({name}_case, {against}, {name}_inputs)"
        yield f"{show}({name}_report)"


def _reference(evaluation: Evaluation, cell: KernelCell) -> str:
    """As Python; empty if the kernel's values are not compared."""
    from npu_ops.views.kernel import reference

    run = evaluation.run(cell.id)
    against = reference.chosen(cell.reference, run.plan.case)
    with suppress(CaseError):
        if reference.examined(run, against):
            return python_literal(reference.parsed(against))
    return ""


def _model(evaluation: Evaluation, cell: ModelCell, jupyter: bool) -> Iterator[str]:
    """The report is written a call a line, so it needs no file."""
    name, saved = cell.id, evaluation.report(cell.id).to_stored()
    calls = saved.pop("calls", [])
    yield f"{name}_report = npu_ops.report({{"
    yield from (f"    {key!r}: {python_literal(value)}," for key, value in saved.items())
    yield from ("    'calls': [", *(f"        {python_literal(c)}," for c in calls), "    ],\n})")
    given = [f"{name}_report", *rendering.arguments(CellHolder(evaluation, name).state.pointing())]
    yield f"display(views.render_report({', '.join(given)}))" if jupyter else f"print({given[0]})"
    if is_required(evaluation, cell):
        yield f"if not {name}_report.ok:\n    failures.append({name!r})"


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
    of, goldens = evaluation.notebook[cell.of], len(cell.golden)
    if isinstance(of, KernelCell) and not cell.golden:
        goldens = len(evaluation.examination(cell.id).outputs)
        golden = f"list(kernels.goldens({of.id}_run, {_reference(evaluation, of)}).values())"
        yield "from npu_ops.verification import kernels\n"
    if not cell.actual:
        some = f"[:{goldens}]" if goldens else ""
        actual = f"npu_ops.replay({cell.of}_case, **{inputs}){some}"
    yield f"{cell.id}_actual, {cell.id}_golden = {actual}, {golden}"
    yield f"{cell.id}_report = npu_ops.verify(\n    {cell.of}_case,"
    yield f"    actual={cell.id}_actual,\n    inputs={inputs},"
    if goldens:
        yield f"    golden={cell.id}_golden,"
    options = cell.model_dump(exclude_defaults=True, include={"judge", "rtol", "atol"})
    yield from (f"    {key}={python_literal(value)}," for key, value in options.items())
    yield ")"
