"""What a notebook's cells come to. Plans follow from shapes; values are made when asked for.

A cell's key is a digest of the cell and of the keys of those that it depends on. Results are
cached by key, so an edit recomputes the cells downstream of it and no others, and undo is free.
"""

import json
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from npu_ops import planning, running
from npu_ops.core.arrays import Array, Arrays
from npu_ops.core.cache import Cache
from npu_ops.core.case import Case, Tensor
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.files.typed import naming
from npu_ops.models.reports import ModelReport, from_stored
from npu_ops.notebook import tensors
from npu_ops.notebook.cells import (
    LOOKS,
    Cell,
    CheckCell,
    ExerciseCell,
    KernelCell,
    Link,
    ModelCell,
    OperatorCell,
    TensorCell,
    stored,
)
from npu_ops.notebook.document import Notebook
from npu_ops.verification.kernels import goldens
from npu_ops.verification.verifying import Examination, examine
from npu_ops.views import approval
from npu_ops.views.runs import RUN_BYTES, Run, Unbuilt, hosted, run_of

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution

# Shared by all sessions, which is safe: a key can be known only by knowing the content.
SHARED_CACHE = Cache(2**28)
_PRESENTATION = {"id", "title", "view", "knobs", "required", *LOOKS}


@dataclass(frozen=True)
class Outline:
    """What is known of a cell without any values."""

    outputs: Mapping[str, Tensor] = field(default_factory=dict)
    plan: Plan[Any] | None = None  # an operator's own, or the one that a check verifies
    error: str = ""
    report: ModelReport | None = None
    work_bytes: int = 0  # what this cell's own values cost; see running.work_bytes


class Evaluation:
    """One notebook's results. Methods raise CaseError or Refused for a cell that has none."""

    def __init__(self, notebook: Notebook, cache: Cache = SHARED_CACHE) -> None:
        self.notebook, self._cache = notebook, cache
        self.keys: dict[str, str] = {}
        self._outlines: dict[str, Outline] = {}
        self._runs: dict[str, Run] = {}
        chip = notebook.chip and notebook.chip.to_json()
        self.exercised = {cell.of for cell in notebook.cells if isinstance(cell, ExerciseCell)}
        # Notes and exercises feed nothing, so they may name cells below them: they come last.
        for cell in sorted(notebook.cells, key=lambda cell: cell.kind in ("note", "exercise")):
            content = {k: v for k, v in stored(cell).items() if k not in _PRESENTATION}
            sources = [self.keys.get(name, name in notebook.places) for name in cell.needs]
            held = isinstance(cell, TensorCell) and cell.upload in notebook.uploads
            context = [
                held,
                isinstance(cell, OperatorCell | ModelCell) and chip,
                cell.id in self.exercised,
            ]
            context.append(isinstance(cell, KernelCell) and approval.is_approved(*cell.source))
            text = json.dumps([content, sources, context])
            key = sha256(text.encode()).hexdigest()
            if (outline := cache.get(key)) is None:
                cache.put(key, outline := self._outline(cell), 8 * len(text))
            self._outlines[cell.id], self.keys[cell.id] = outline, key

    def looked_at(self, notebook: Notebook) -> "Evaluation":
        """For a notebook that differs only in how its cells are looked at."""
        same = copy(self)
        same.notebook = notebook
        return same

    def outline(self, name: str) -> Outline:
        return self._outlines[self.notebook[name].id]

    def plan(self, name: str) -> Plan[Any]:
        outline = self.outline(name)
        if outline.plan is None:
            raise CaseError(outline.error or f"{name} is not an operator")
        if outline.plan.case.has_source:  # its tiles are known once it has run
            cell = self.notebook[name]
            return self.run(cell.of if isinstance(cell, CheckCell) else name).plan
        return outline.plan

    def run(self, name: str) -> Run:
        """A kernel's, on its inputs."""
        plan = self.outline(name).plan
        if plan is None or not plan.case.has_source:
            raise CaseError(self.outline(name).error or f"{name} is not a kernel")
        if name not in self._runs:
            self._runs[name] = Run(plan) if plan.error else run_of(plan.case, self.inputs(name))
        return self._runs[name]

    def report(self, name: str) -> ModelReport:
        """A model's, on the notebook's chip or else the cell's."""
        if (found := self.outline(name).report) is None:
            raise CaseError(self.outline(name).error or f"{name} is not a model")
        return approval.guarded(found)

    def upstream(self, names: Iterable[str]) -> list[Cell]:
        """These cells and all that they depend on, in the notebook's order."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) in self.keys and name not in found:
                found.add(name)
                waiting += self.notebook[name].needs
        return [cell for cell in self.notebook.cells if cell.id in found]

    def work_bytes(self, name: str) -> int:
        """The size of the largest step on the way to this cell's values."""
        return max(self._outlines[cell.id].work_bytes for cell in self.upstream([name]))

    def values(self, name: str) -> Arrays:
        """The outputs of a tensor or an operator, read-only. Chains are walked, not recursed."""
        if error := self.outline(name).error:
            raise CaseError(error)
        known: dict[str, Arrays] = {}
        wanted, missing = {name}, []
        for cell in reversed(self.upstream([name])):
            if cell.id in wanted:
                if (cached := self._cache.get(f"{self.keys[cell.id]}.values")) is None:
                    missing.append(cell)
                    wanted.update(cell.needs)
                else:
                    known[cell.id] = cached
        for cell in missing:
            if isinstance(plan := self._outlines[cell.id].plan, Unbuilt):
                raise CaseError(f"{cell.id} has not run")
            if plan:
                running.check_runnable(plan)  # before any input is made
        while missing:
            cell = missing.pop()
            known[cell.id] = made = self._make(cell, known)
            for array in made:
                array.flags.writeable = False
            self._cache.put(f"{self.keys[cell.id]}.values", made, sum(a.nbytes for a in made))
            needed = {name, *(source for later in missing for source in later.needs)}
            known = {each: arrays for each, arrays in known.items() if each in needed}
        return known[name]

    def source(self, link: Link) -> Tensor:
        """The shape and dtype of the output that a link starts from."""
        name = link.cell
        if name not in self._outlines:
            below = name in self.notebook.places
            raise CaseError(f"{name} is not a cell above" if below else f"{name} has been deleted")
        outline = self._outlines[name]
        if outline.error or (outline.plan and outline.plan.error):
            raise CaseError(f"{name} has failed")
        if not 0 <= link.output < len(outline.outputs):
            raise CaseError(f"{name} has {count(len(outline.outputs), 'output')}")
        return list(outline.outputs.values())[link.output]

    def linked(self, link: Link, outputs: Arrays | None = None) -> Array:
        dtype = self.source(link).dtype
        array = (outputs or self.values(link.cell))[link.output]
        return tensors.convert(array, dtype, **link.conversion)

    def inputs(self, name: str) -> dict[str, Array]:
        """Those inputs of an operator that come from other cells."""
        cell = self.notebook[name]
        links = cell.inputs if isinstance(cell, OperatorCell) else {}
        found = self._cache.fetch(
            f"{self.keys[name]}.inputs",
            lambda: {tensor: self.linked(link) for tensor, link in links.items()},
            lambda made: sum(array.nbytes for array in made.values()),
        )
        return dict(found)

    def examination(self, name: str) -> Examination:
        """A check's report, with the arrays behind it."""
        cell, plan, key = self.notebook[name], self.plan(name), f"{self.keys[name]}.examined"
        if not isinstance(cell, CheckCell):
            raise CaseError(f"{name} is not a check")
        if isinstance(kernel := self.notebook[cell.of], KernelCell):
            return self._cache.fetch(
                key, lambda: self._of_kernel(cell, kernel), lambda _: RUN_BYTES
            )
        size = 2 * running.tensor_bytes(plan)
        return self._cache.fetch(key, lambda: self._of_operator(cell, plan), lambda _: size)

    def _of_operator(self, cell: CheckCell, plan: Plan[Any]) -> Examination:
        """With no actual, the operator's tiles are replayed."""
        if not cell.actual:
            running.check_replayable(plan)  # before any input is made
        inputs = self.inputs(cell.of)
        actual, golden = (list(map(self.linked, side)) for side in (cell.actual, cell.golden))
        if not actual:
            inputs = running.gather_inputs(plan, inputs)
            actual = list(running.replay_plan(plan, inputs))[: len(golden) or None]
        return examine(plan, actual, inputs, golden or None, cell.judge, cell.rtol, cell.atol)

    def _of_kernel(self, cell: CheckCell, kernel: KernelCell) -> Examination:
        """With no actual, the kernel's own outputs; with no golden, its reference's."""
        from npu_ops.views.kernel import reference

        done = _finished(self.run(kernel.id))
        golden: Any = list(map(self.linked, cell.golden))
        if not golden:
            against = reference.chosen(kernel.reference, done.host_plan.case)
            if against in (reference.NONE, reference.GOLDEN):
                raise CaseError(f"give a golden, or choose what {kernel.id} is compared with")
            golden = list(goldens(done, reference.parsed(against)).values())
        actual = list(map(self.linked, cell.actual)) or list(done.outputs.values())[: len(golden)]
        inputs = {name: done.inputs[name] for name in done.host_plan.case.inputs}
        return examine(done.plan, actual, inputs, golden, cell.judge, cell.rtol, cell.atol)

    def _make(self, cell: Cell, known: Mapping[str, Arrays]) -> Arrays:
        if isinstance(cell, TensorCell):
            return (self._tensor(cell),)
        if not isinstance(cell, OperatorCell):
            raise CaseError(f"{cell.id} has no values")
        if isinstance(cell, KernelCell):
            return tuple(_finished(self.run(cell.id)).outputs.values())
        plan = self.plan(cell.id)
        given = {name: self.linked(link, known[link.cell]) for name, link in cell.inputs.items()}
        return running.compute(plan, running.gather_inputs(plan, given))

    def _tensor(self, cell: TensorCell) -> Array:
        if cell.upload and cell.upload not in self.notebook.uploads:
            raise CaseError("its uploaded tensor is missing from the file")
        raw = self.notebook.uploads.get(cell.upload or "")
        return tensors.tensor(cell.shape, cell.dtype, cell.data, cell.seed, cell.values, raw)

    def _outline(self, cell: Cell) -> Outline:
        try:
            if isinstance(cell, TensorCell):
                form = Tensor.parse({"shape": cell.shape, "dtype": cell.dtype})
                if cell.values is not None or cell.upload or min(cell.shape, default=0) < 0:
                    self._tensor(cell)
                return Outline({"tensor": form}, work_bytes=form.nbytes)
            if isinstance(cell, OperatorCell):
                return _planned(self._case(cell), cell.id in self.exercised)
            if isinstance(cell, CheckCell):
                return self._check(cell)
            if isinstance(cell, ModelCell):
                saved = from_stored(cell.report)
                return Outline(report=saved.on_chip(self.notebook.chip or cell.soc or saved.soc))
        except CaseError as error:
            return Outline(error=str(error))
        return Outline()

    def _case(self, cell: OperatorCell) -> Case:
        """The cell's case, with its linked inputs' shapes and dtypes and the notebook's chip."""
        changes: dict[str, Any] = {"soc": self.notebook.chip} if self.notebook.chip else {}
        # A kernel's tensors have the user's names, so they lie in a key of their own.
        nested = cell.case.get("inputs", {}) if isinstance(cell, KernelCell) else None
        own_tensors, linked = nested if isinstance(nested, dict) else cell.case, {}
        for name, link in cell.inputs.items():
            with naming(f"input {name}"):
                form = tensors.converted_form(self.source(link), link)
            own = own_tensors.get(name)
            kept = own.items() if isinstance(own, dict) else ()
            linked[name] = {k: v for k, v in kept if k not in ("values", "bits")} | form.to_dict()
        changes |= {"inputs": nested | linked} if linked and isinstance(nested, dict) else linked
        case = planning.parse_case(cell.whole_case | changes)
        if strays := cell.inputs.keys() - case.inputs.keys():
            raise CaseError(f"{case.op} has no input named {min(strays)}")
        return case

    def _check(self, cell: CheckCell) -> Outline:
        self.source(Link(cell=cell.of))
        if not isinstance(self.notebook[cell.of], OperatorCell):
            raise CaseError(f"{cell.of} is not an operator, so there is no call to verify")
        for link in cell.actual + cell.golden:
            tensors.converted_form(self.source(link), link)
        plan = self._outlines[cell.of].plan
        assert plan
        return Outline(plan=plan, work_bytes=running.work_bytes(plan, replayed=not cell.actual))


def _finished(run: Run) -> "Execution":
    if not (run.done and run.done.outputs):
        raise CaseError(run.plan.message or "the kernel stopped before it had any output")
    return run.done


def _planned(case: Case, exercised: bool) -> Outline:
    if not case.has_source:
        plan = planning.without_fixes(case) if exercised else planning.plan(case)
    elif not (plan := hosted(case)).outputs and not case.inputs:
        plan = replace(plan, outputs=run_of(case).plan.outputs)  # a main() has to run for them
    outputs = {o.name: Tensor.parse({"shape": o.shape, "dtype": o.dtype}) for o in plan.outputs}
    return Outline(outputs, plan, work_bytes=running.work_bytes(plan))
