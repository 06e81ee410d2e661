"""What a view draws from: a plan, its values, and what the user is pointing at."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import streamlit as st

from npu_ops import planning, running
from npu_ops.core.arrays import Array, Arrays, Inputs, numpy_dtype
from npu_ops.core.boxes import Box
from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import byte_size
from npu_ops.figures.window import axis_names
from npu_ops.notebook.cache import Cache
from npu_ops.ui import text

AT_ONCE_BYTES = 2**24  # values up to this size are made without asking
PAGE_BYTES = 2**29
GIVEN_TIMES = 8  # so are those up to this many times the size of the user's own tensors

# Shared between sessions, which is safe: what they hold follows from the key alone.
_PLANS, _INPUTS = Cache(2**25), Cache(2**27)

CaseType = TypeVar("CaseType", bound=Case, covariant=True)


def planned(case: planning.CaseLike) -> Plan[Any]:
    return _planned(planning.parse_case(case).to_json())


def _planned(case_json: str) -> Plan[Any]:
    found: Plan[Any] | None = _PLANS.get(case_json)
    if found is None:
        _PLANS.put(case_json, found := planning.plan(json.loads(case_json)), 8 * len(case_json))
    return found


def _own_inputs(plan: Plan[Any]) -> Inputs:
    inputs: Inputs | None = _INPUTS.get(key := plan.case.to_json())
    if inputs is None:
        inputs = running.gather_inputs(plan, {})
        _INPUTS.put(key, inputs, len(key) + sum(array.nbytes for array in inputs.values()))
    return inputs


@dataclass(frozen=True)
class Scene(Generic[CaseType]):
    plan: Plan[CaseType]
    key: str  # the prefix of all its state, so that several scenes can share a page
    store: Callable[[Case], None]  # keeps a changed case: as the current one, or in a cell
    given: Callable[[], Mapping[str, Array]] = field(default=dict)  # the user's own tensors

    @property
    def case(self) -> CaseType:
        return self.plan.case

    def name(self, part: str) -> str:
        """A key for a widget or a piece of state."""
        return f"{self.key}.{part}"

    def get(self, part: str, default: Any = None) -> Any:
        return st.session_state.get(self.name(part), default)

    def set(self, part: str, value: Any) -> None:
        st.session_state[self.name(part)] = value

    def drew(self, **values: Any) -> None:
        """Name what the view is drawing from, for its Python. Each value's repr must rebuild it."""
        self.set("drawn", (self.get("drawn") or {}) | values)

    def load(self, case: planning.CaseLike) -> None:
        """Make this the scene's case. A malformed one raises instead.

        Call it last in a callback: in a notebook, the repaint that it starts ends the callback.
        """
        self.store(planned(case).case)

    def change(self, changes: Mapping[str, Any]) -> None:
        self.load(self.case.replace(**changes))

    def axes(self, tensor: str) -> tuple[str, ...]:
        tensors = self.case.inputs | {output.name: output for output in self.plan.outputs}
        return axis_names(self.plan, tensor, len(tensors[tensor].shape))

    @property
    def selected(self) -> tuple[int, ...]:
        """The output element that every view points at; the first, until one is clicked."""
        shape = self.plan.output.shape
        index = self.get("at", ())
        index = index if len(index) == len(shape) else [0] * len(shape)
        return tuple(max(min(i, n - 1), 0) for i, n in zip(index, shape, strict=True))

    def select(self, index: Sequence[int]) -> None:
        """Point at an output element, and so at the core and iteration that store it."""
        self.set("at", tuple(index))
        if owner := self.plan.owner(self.selected):
            self.set("place", owner)
            self.set("step", 0)

    @property
    def place(self) -> tuple[int, int]:
        """The (core, iteration) being looked at, within the tiling's range."""
        counts = self.plan.tiling.counts if self.plan.tiling else ()
        core, iteration = self.get("place", (0, 0))
        core = max(min(core, len(counts) - 1), 0)
        return core, max(min(iteration, counts[core] - 1 if counts else 0), 0)

    def go_to(self, core: int, iteration: int) -> None:
        """Point at a tile, and so at its first output element."""
        self.set("place", (core, iteration))
        self.set("step", 0)
        tiling, (core, iteration) = self.plan.tiling, self.place
        if tiling and tiling.counts[core] and (region := tiling.tiles.tile(core, iteration).output):
            self.set("at", tuple(start for start, _ in region[0]))

    def own_tensors(self) -> dict[str, Array]:
        """Those of the user's tensors that still fit the case."""
        tensors = self.case.inputs
        return {
            name: array
            for name, array in self.given().items()
            if (tensor := tensors.get(name))
            and (array.shape, array.dtype) == (tensor.shape, numpy_dtype(tensor.dtype))
        }

    def inputs(self, whole: bool = False) -> Inputs | None:
        """Every input's values. Where there are none yet, this says why and returns None.

        `whole` is for a view that goes on to compute every output.
        """
        try:
            running.check_runnable(self.plan)
            if not self._size_allowed(whole):
                return None
            given = self.own_tensors()
            with st.spinner("Making the inputs"):
                return running.gather_inputs(self.plan, given) if given else _own_inputs(self.plan)
        except (CaseError, Refused) as error:
            text.callout("note", getattr(error, "message", str(error)), "No values:")
            return None

    def compute(self, inputs: Inputs, box: Box | None = None) -> Arrays:
        """The outputs within a box, with progress shown while a kernel compiles or runs long."""
        with st.spinner("Computing values. A kernel compiles at its first use only."):
            return running.compute(self.plan, inputs, box)

    def _size_allowed(self, whole: bool) -> bool:
        """The user's own tensors are here already, but what is made from them may be vast."""
        size = running.work_bytes(self.plan) if whole else running.tensor_bytes(self.plan)
        given = sum(array.nbytes for array in self.own_tensors().values())
        return size <= GIVEN_TIMES * given or self.ask_for(size)

    def allows(self, size: int) -> bool:
        return bool(size <= max(AT_ONCE_BYTES, self.get("allowed_bytes", 0)))

    def ask_for(self, size: int) -> bool:
        """Whether values of this many bytes may be made. If not, this draws the way on."""
        if self.allows(size):
            return True
        words = f"it is the work of {byte_size(size)} of tensors"
        if size > PAGE_BYTES:
            limit = f"past a page's limit of {byte_size(PAGE_BYTES)}"
            text.callout("note", f"{words}, {limit}. All else is drawn from shapes.", "No values:")
        else:
            label, key = f"Compute values ({words})", self.name("allow")
            st.button(label, key, on_click=self.set, args=("allowed_bytes", size))
        return False
