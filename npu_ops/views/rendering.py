"""A state drawn with no browser, and written as the Python that does so."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from npu_ops import planning, running
from npu_ops.core.arrays import Array
from npu_ops.core.case import integers
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.words import python_literal
from npu_ops.views import answer, approval, registry, surface
from npu_ops.views.scene import PAGE_BYTES, Holder, Scene, planned
from npu_ops.views.sheet import Sheet
from npu_ops.views.state import State, option_value
from npu_ops.views.uploads import Upload

if TYPE_CHECKING:
    from npu_ops.models.reports import ModelReport


def render(
    case: planning.CaseLike | Plan[Any],
    view: str = "",
    *,
    at: Sequence[int] = (),
    tile: Sequence[int] = (),
    options: Mapping[str, Any] | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    files: Mapping[str, Upload] | None = None,
    actual: Sequence[ArrayLike] = (),
    golden: Sequence[ArrayLike] = (),
    with_values: bool = True,
) -> Sheet:
    """What the app shows for a view, with the `at`, `tile` and options of the page's address.

    `inputs` are the user's own. `actual` and `golden` are for the view "verify". Without
    `with_values`, only what follows from shapes is drawn.
    """
    parsed: Any = planning.parse_case(case)
    if parsed.has_source:  # a program that passes source means it to run
        approval.approve(parsed.files, parsed.defines)
    plan = case if isinstance(case, Plan) else planned(case)
    if len(tile) not in (0, 2):
        raise CaseError("a tile is a core and an iteration, such as (3, 0)")
    state = replace(_state(plan, at, options), view=view, tile=integers(tile), files=files or {})
    given = (
        {n: a for n, a in running.gather_inputs(plan, inputs).items() if n in inputs}
        if inputs
        else {}
    )
    scene: Scene[Any] = Scene(Holder(state, given, plan if isinstance(case, Plan) else None))
    scene.holder.work_bytes = 0 if with_values else PAGE_BYTES
    if not len(actual):
        return sheet_of(scene)
    from npu_ops.views.verify import check

    with surface.on(sheet := Sheet()):
        check.draw_arrays(scene, actual, golden)
    return sheet


def render_tensor(
    array: Array,
    dtype: str,
    name: str,
    *,
    at: Sequence[int] = (),
    options: Mapping[str, Any] | None = None,
) -> Sheet:
    """What a notebook's tensor cell shows."""
    plan = answer.plan_of_tensor(array.shape, dtype)
    with surface.on(sheet := Sheet()):
        answer.tensor(Scene(Holder(_state(plan, at, options))), array, name)
    return sheet


def render_report(report: "ModelReport", *, options: Mapping[str, Any] | None = None) -> Sheet:
    """What the Model page shows for a report, with the options of the page's address."""
    from npu_ops.views import model

    with surface.on(sheet := Sheet()):
        model.draw(Scene(Holder(_state(planned(answer.caseless().case), (), options))), report)
    return sheet


def _state(plan: Plan[Any], at: Sequence[int], options: Mapping[str, Any] | None) -> State:
    values = {name: option_value(value) for name, value in (options or {}).items()}
    return State(plan.case, at=integers(at), options=values)


def sheet_of(scene: Scene[Any]) -> Sheet:
    with surface.on(sheet := Sheet()):
        answer.show(scene, registry.view_of(scene.state))
    return sheet


def arguments(state: State) -> list[str]:
    """The keywords that `render` takes for a state's pointer and options, as Python."""
    parts = {"at": list(state.at), "tile": list(state.tile), "options": dict(state.options)}
    return [f"{name}={python_literal(value)}" for name, value in parts.items() if value]


def script(state: State) -> str:
    """A program that shows what the page shows. The user's files are read from its folder."""
    view = registry.view_of(state)
    given = ["plan", repr(view.id), *arguments(state.for_group(view.group))]
    if state.files:
        files = (f"        {role!r}: {_file(each)},\n" for role, each in state.files.items())
        given.append(f"files={{\n{''.join(files)}    }}")
    call = "".join(f"\n    {each}," for each in given) + "\n" if given[2:] else ", ".join(given)
    return (
        "import npu_ops\nfrom npu_ops import views\n\n"
        f"case = {case_text(state.case.to_dict(), python_literal)}\nplan = npu_ops.plan(case)\n"
        f"print(plan.summary)\n\nshown = views.render({call})\nprint(shown)\n"
        "for figure in shown.figures:\n    figure.show()"
    )


def _file(upload: Upload) -> str:
    forms = {"form": upload.form, "bits_as": upload.bits_as}
    choices = {"which": upload.which, "layout": upload.layout}
    choices |= {name: form and form.to_dict() for name, form in forms.items()}  # type: ignore[misc]
    given = "".join(f", {name}={value!r}" for name, value in choices.items() if value is not None)
    return f"views.Upload.open({upload.name!r}{given})"


def case_text(case: Mapping[str, Any], show: Callable[[Any], str] = json.dumps) -> str:
    """A key a line, which reads better than either all on one line or a number on each."""
    lines = ",\n".join(f"    {json.dumps(key)}: {show(value)}" for key, value in case.items())
    return f"{{\n{lines}\n}}"
