"""What a view draws from: the latest state, what follows from it, and the ways to change it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from npu_ops import planning, running
from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box
from npu_ops.core.cache import Cache
from npu_ops.core.case import Case, Tensor
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import byte_size
from npu_ops.figures.window import axis_names
from npu_ops.views import approval, runs, surface, text
from npu_ops.views.runs import Run
from npu_ops.views.state import SHARED, State
from npu_ops.views.surface import Button
from npu_ops.views.uploads import FittedUpload, Upload, recast, with_bits

AT_ONCE_BYTES = 2**24  # values up to this size are made without asking
PAGE_BYTES = 2**29
GIVEN_TIMES = 8  # so are those up to this many times the size of the user's own tensors
ALLOWED = f"{SHARED}.allowed_bytes"
PAGE_KEY = "current"
COMPUTING = "Computing values. A kernel compiles at its first use only."

# Shared between sessions, which is safe: what they hold follows from the key alone.
_PLANS, _INPUTS = Cache(2**25), Cache(2**27)

CaseType = TypeVar("CaseType", bound=Case, covariant=True)
Held = TypeVar("Held")


def planned(case: planning.CaseLike) -> Plan[Any]:
    if (case := planning.parse_case(case)).has_source:
        return runs.run_of(case, most_bytes=AT_ONCE_BYTES).plan
    key = case.to_json()
    return _PLANS.fetch(key, lambda: planning.plan(json.loads(key)), lambda _: 8 * len(key))


def accepted(case: planning.CaseLike) -> Case:
    """A malformed case raises. Source is taken as it is, since an editor shows its faults."""
    case = planning.parse_case(case)
    return case if case.has_source else planned(case).case


def allowed_bytes(state: State) -> int:
    """How large values may be, to be made without asking again."""
    allowed = state.options.get(ALLOWED)
    return max(AT_ONCE_BYTES, min(allowed, PAGE_BYTES) if type(allowed) is int else 0)


def _own_inputs(plan: Plan[Any]) -> Inputs:
    def size(inputs: Inputs) -> int:
        return len(key) + sum(array.nbytes for array in inputs.values())

    key = plan.case.to_json()
    return _INPUTS.fetch(key, lambda: running.gather_inputs(plan, {}), size)


def has_elements(plan: Plan[Any]) -> bool:
    """Whether there is an output to point at."""
    return bool(plan.outputs) and not plan.error and min(plan.output.shape, default=1) > 0


class Holder:
    """Keeps a state. A page has one for the session; a cell's keeps its state in the notebook."""

    work_bytes = 0  # what it costs to make `given`
    _run: Run | None = None

    def __init__(
        self, state: State, given: Mapping[str, Array] | None = None, plan: Plan[Any] | None = None
    ) -> None:
        self._state, self._given, self._plan = state, given or {}, plan

    @property
    def state(self) -> State:
        return self._state

    @property
    def plan(self) -> Plan[Any]:
        if self._state.case.has_source:
            return self.run.plan
        self._plan = self._plan or planned(self._state.case)
        return self._plan

    @property
    def run(self) -> Run:
        """Of a case that is a user's source, on the user's tensors."""
        if self._run is None or self._run.wanted_bytes:
            self._run = runs.run_of(self._state.case, self._inputs(), allowed_bytes(self._state))
        return self._run

    def approve(self) -> None:
        """The user lets this source be compiled."""
        case: Any = self.state.case
        approval.approve(case.files, case.defines)
        self._run = None

    def _inputs(self) -> dict[str, Array]:
        fitted = self._state.uploaded().items()
        return {**self._given, **{n: each.array for n, each in fitted if each.array is not None}}

    def keep(self, state: State) -> None:
        old = self._state
        same_inputs = all(state.files.get(n) is old.files.get(n) for n in old.case.inputs)
        if state.case is not old.case or not same_inputs:
            self._plan = self._run = None
        self._state = state

    def given(self) -> Mapping[str, Array]:
        """Inputs that come from elsewhere than the state's files."""
        return self._given

    def drawn(self) -> None:
        """Called when the latest state is on the screen."""


@dataclass(frozen=True)
class Scene(Generic[CaseType]):
    """It stores nothing, so a callback that reads it sees every edit made since it was drawn."""

    holder: Holder
    key: str = ""  # the prefix of its widgets, so that several scenes can share a page
    memory: dict[str, Any] = field(default_factory=dict)  # all that decides no picture
    group: str = SHARED  # whose options it reads
    usual_at: tuple[int, ...] = ()  # the element that is selected until the user points
    judged: Mapping[str, Array] | None = None  # inputs that stand in for all the user's own
    focused: Plan[CaseType] | None = None  # the plan, turned to another output than its first

    @property
    def state(self) -> State:
        return self.holder.state

    @property
    def plan(self) -> Plan[CaseType]:
        return self.focused or self.holder.plan

    @property
    def case(self) -> CaseType:
        case = self.state.case  # a user's source would have to run for its plan
        return cast(CaseType, case) if case.has_source else self.plan.case

    @property
    def on_page(self) -> bool:
        return self.key == PAGE_KEY

    def name(self, part: str) -> str:
        """A key for a widget."""
        return f"{self.key}.{part}"

    def axes(self, tensor: str) -> tuple[str, ...]:
        tensors = self.case.inputs | {output.name: output for output in self.plan.outputs}
        return axis_names(self.plan, tensor, len(tensors[tensor].shape))

    # The case. In a notebook, the repaint that a change starts ends the callback: change it last.

    def load(self, case: planning.CaseLike) -> None:
        """Make this the scene's case. A malformed one raises instead."""
        self.holder.keep(self.state.with_case(accepted(case)))

    def start_over(self, case: planning.CaseLike) -> None:
        """Load a whole case, dropping half-typed fields and what was chosen for the old one."""
        self.memory["loads"] = self.memory.get("loads", 0) + 1
        self.holder.keep(self.state.starting_over(accepted(case)))

    def change(self, changes: Mapping[str, Any], same_bits: bool = False) -> None:
        """Replace keys of the case. An input's data follows it to another dtype or shape: by value
        or, with `same_bits` and as many bytes as before, as it lies.
        """
        state, old = self.state, self.case.inputs
        case, carried = self.case.replace(**changes), {}
        for name, new in case.inputs.items():
            if name not in old or (new.shape, new.dtype) == (old[name].shape, old[name].dtype):
                continue
            viewed = same_bits and new.nbytes == old[name].nbytes and new.dtype != old[name].dtype
            if old[name].has_data and not new.has_data and (viewed or new.size == old[name].size):
                carried[name] = _carried(name, old[name], new, viewed)
            upload = state.files.get(name)
            if upload and same_bits and upload.fitted(old[name]).array is not None:
                form = upload.form or Tensor(shape=old[name].shape, dtype=old[name].dtype)
                bits = new if viewed and form.nbytes == new.nbytes else upload.bits_as
                state = state.with_file(name, replace(upload, form=form, bits_as=bits))
        case = case.replace(**case.input_changes(carried)) if carried else case
        self.holder.keep(state.with_case(accepted(case)))

    # The view's options.

    def option(self, name: str, usual: Held) -> Held:
        """The option's value if it has one of the same type as `usual`; else `usual`."""
        value = self.state.options.get(f"{self.group}.{name}")
        return value if type(value) is type(usual) else usual

    def ints(self, name: str) -> tuple[int, ...]:
        found: tuple[Any, ...] = self.option(name, ())
        return found if all(type(item) is int and item >= 0 for item in found) else ()

    def set(self, **values: Any) -> None:
        """Set options, or with None take them back to their defaults."""
        state = self.state
        for name, value in values.items():
            state = state.with_option(f"{self.group}.{name}", value)
        self.holder.keep(state)

    def show(self, view: str) -> None:
        self.holder.keep(replace(self.state, view=view))

    def keep_file(self, role: str, upload: Upload | None) -> None:
        self.holder.keep(self.state.with_file(role, upload))

    def setter(self, name: str) -> Callable[[Any], None]:
        return lambda value: self.set(**{name: value})

    # What the user points at.

    @property
    def selected(self) -> tuple[int, ...]:
        """The output element that every view points at."""
        shape, tiling, state = self.plan.output.shape, self.plan.tiling, self.state
        index = state.at or self.usual_at
        if state.tile and not state.at and tiling and tiling.counts:
            core, iteration = self.place
            region = tiling.tiles.tile(core, iteration).output if tiling.counts[core] else ()
            index = tuple(start for start, _ in region[0]) if region else ()
        index = index if len(index) == len(shape) else (0,) * len(shape)
        return tuple(max(min(i, n - 1), 0) for i, n in zip(index, shape, strict=True))

    @property
    def place(self) -> tuple[int, int]:
        """The (core, iteration) being looked at, within the tiling's range."""
        plan = self.plan
        if not (plan.tiling and plan.tiling.counts and has_elements(plan)):
            return 0, 0
        counts = plan.tiling.counts
        core, iteration = self.state.tile or plan.owner(self.selected) or (0, 0)
        core = max(min(core, len(counts) - 1), 0)
        return core, max(min(iteration, counts[core] - 1), 0)

    def select(self, index: Sequence[int]) -> None:
        """Point at an output element, and so at the core and iteration that store it."""
        self.holder.keep(self.state.pointing(at=[int(i) for i in index]))

    def go_to(self, core: int, iteration: int) -> None:
        """Point at a tile, and so at its first output element."""
        self.holder.keep(self.state.pointing(tile=(int(core), int(iteration))))

    # Values.

    def uploaded(self) -> dict[str, FittedUpload]:
        return self.state.uploaded()

    def own_tensors(self) -> dict[str, Array]:
        """The inputs that the user gave, in files or through cells, as far as they fit the case."""
        if self.judged is not None:
            return dict(self.judged)
        given = self.holder.given() if self.allows(self.holder.work_bytes) else {}
        fitting = {n: each.array for n, each in self.uploaded().items() if each.array is not None}
        return {**given, **fitting}

    def inputs(self, whole: bool = False) -> Inputs | None:
        """Every input's values. Where there are none yet, this says why and returns None.

        `whole` is for a view that goes on to compute every output.
        """
        try:
            running.check_runnable(self.plan)
            if not (self.ask_for(self.holder.work_bytes) and self._size_allowed(whole)):
                return None
            with surface.current().busy("Making the inputs"):
                given = self.own_tensors()
                if self.judged is None:
                    self.memory["shows_values"] = True
                return running.gather_inputs(self.plan, given) if given else _own_inputs(self.plan)
        except (CaseError, Refused) as error:
            text.callout("note", getattr(error, "message", str(error)), "No values:")
            return None

    def compute(self, inputs: Inputs, box: Box | None = None) -> Arrays:
        """The outputs within a box, with progress shown while a kernel compiles or runs long."""
        with surface.current().busy(COMPUTING):
            return running.compute(self.plan, inputs, box)

    def remembered(self, name: str, key: object, make: Callable[[], Held], wait: str) -> Held:
        """The last result for this plan, these inputs and `key`, so that a click costs little."""
        inputs = self.own_tensors()  # kept too, so that no other array can take one's id
        key, last = (self.plan, key, *map(id, inputs.values())), self.memory.get(name)
        if last is None or last[0] != key:
            self.memory[name] = last = None  # a large result goes before the next is made
            with surface.current().busy(wait):
                self.memory[name] = last = key, make(), inputs
        return cast(Held, last[1])

    def _size_allowed(self, whole: bool) -> bool:
        """The user's own tensors are here already, but what is made from them may be vast."""
        size = running.work_bytes(self.plan) if whole else running.tensor_bytes(self.plan)
        given = sum(array.nbytes for array in self.own_tensors().values())
        return size <= GIVEN_TIMES * given or self.ask_for(size)

    def allows(self, size: int) -> bool:
        return size <= allowed_bytes(self.state)

    def ask_for(self, size: int) -> bool:
        """Whether values of this many bytes may be made. If not, this draws the way on."""
        if self.allows(size):
            return True
        work, limit = byte_size(size), byte_size(PAGE_BYTES)
        if size > PAGE_BYTES:
            words = f"They are the work of {work} of tensors, past a page's limit of {limit}."
            text.callout("note", f"{words} All else is drawn from shapes.", "No values:")
        else:
            look = Button(f"Compute values (it is the work of {work} of tensors)")
            allow = lambda: self.holder.keep(self.state.with_option(ALLOWED, size))  # noqa: E731
            surface.current().button(self, "allow", look, allow)
        return False


def _carried(name: str, old: Tensor, new: Tensor, same_bits: bool) -> dict[str, Any]:
    """The new tensor, with the data that the old one had inline."""
    array = np.asarray(arrays.inline(name, old))
    array = with_bits(array, new) if same_bits else recast(array, old.dtype, new)[0]
    values = np.real(arrays.numbers(array, new.dtype)).ravel().tolist()
    return new.to_dict() | {"values": values}
