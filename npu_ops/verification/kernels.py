"""Judging what a user's kernel computed, by a function or by a built-in operator."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import isfunction, ismethod, signature
from traceback import extract_tb
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from npu_ops import running
from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.words import count, unknown
from npu_ops.ops import OPERATORS, operator
from npu_ops.planning import CaseLike, parse_case
from npu_ops.verification.report import Report
from npu_ops.verification.verifying import Examination, by_name, examine

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution

# A function of the inputs in order, and of any attributes by name; the name of a formula or of a
# built-in operator; or such an operator's case without its tensors, as {"op": "sum", "axis": 1}.
KernelReference = Callable[..., Any] | str | Mapping[str, Any]


class ReferenceFailed(CaseError):
    """The user's own Python raised an exception, which is this one's cause."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Around a call of the user's Python. Past this frame and the caller's, the first is theirs."""
    try:
        yield
    except Exception as error:
        frames = extract_tb(error.__traceback__)[2:]
        lines = [f" at {f.filename}:{f.lineno}" for f in frames if "runpy" not in f.filename]
        message = f"{what} failed{''.join(lines[:1])} with {type(error).__name__}: {error}"
        raise ReferenceFailed(message) from error


class NamedReference(NamedTuple):
    words: str
    inputs: int
    compute: Callable[..., Any]  # of the call's attributes, then its inputs as float64


def _softmax(_: object, x: Array) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


FORMULAS = {
    "softsign": NamedReference("x / (1 + |x|)", 1, lambda _, x: x / (1 + abs(x))),
    "residual_scale": NamedReference(
        "x + alpha * branch", 2, lambda attrs, x, branch: x + attrs.get("alpha", 1) * branch
    ),
    "row_softmax": NamedReference("the softmax of each row", 1, _softmax),
    "mean_square": NamedReference(
        "the mean of the squares", 1, lambda _, x: np.mean(x * x).reshape(1)
    ),
}


def built_in() -> list[str]:
    """The operators that can be a reference."""
    return [name for name in OPERATORS if operator(name).starter]


def verify_kernel(
    case: CaseLike,
    reference: KernelReference,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Run a user's source, and verify its outputs against the reference on the same inputs."""
    from npu_ops.ascendc.execution import completed

    done = completed(parse_case(case), inputs or {})
    return examine_run(done, goldens(done, reference), judge, rtol, atol).report


def examine_run(
    done: "Execution",
    golden: Mapping[str, ArrayLike],
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Examination:
    """Of the outputs that have a golden."""
    actual = {name: done.outputs[name] for name in golden}
    return examine(done.plan, actual, _inputs(done), golden, judge, rtol, atol)


def _inputs(done: "Execution") -> dict[str, Array]:
    return {name: done.inputs[name] for name in done.host_plan.case.inputs}


def goldens(done: "Execution", reference: KernelReference) -> dict[str, Any]:
    """What the reference makes of the run's inputs, by the names of the kernel's outputs."""
    plan, inputs = done.host_plan, _inputs(done)
    attrs = plan.launches[0].attrs if plan.launches else {}
    if callable(reference):
        given = ", ".join(f"{name} {a.dtype} {list(a.shape)}" for name, a in inputs.items())
        with blaming(f"the reference, given numpy arrays ({given}),"):
            made = reference(*inputs.values(), **_asked_for(reference, len(inputs), attrs))
    elif isinstance(reference, str) and (formula := FORMULAS.get(reference)):
        if len(inputs) != formula.inputs:
            takes = count(formula.inputs, "input")
            raise CaseError(f"{reference} takes {takes}, but the kernel has {len(inputs)}")
        tensors = plan.case.inputs
        wide = [arrays.numbers(a, tensors[n].dtype).astype(np.float64) for n, a in inputs.items()]
        with np.errstate(all="ignore"):
            made = formula.compute(attrs, *wide)
    else:
        keys = {"op": reference} if isinstance(reference, str) else dict(reference)
        made = _of_operator(keys, plan.case.inputs, inputs)[: len(plan.outputs)]
    return by_name("the reference", np.asarray(made) if np.isscalar(made) else made, plan)


def _asked_for(
    function: Callable[..., Any], inputs: int, attrs: Mapping[str, Any]
) -> dict[str, Any]:
    """The attributes that the function has parameters for, after those of the inputs."""
    found = signature(function).parameters if isfunction(function) or ismethod(function) else {}
    return {
        name: attrs[name]
        for at, (name, each) in enumerate(found.items())
        if name in attrs and (at >= inputs or each.kind is each.KEYWORD_ONLY)
    }


def _of_operator(
    keys: Mapping[str, Any], tensors: Mapping[str, Tensor], inputs: Mapping[str, Array]
) -> tuple[Array, ...]:
    """The kernel's inputs become the operator's, in order."""
    if (op := keys.get("op")) not in built_in():
        raise CaseError(unknown("reference", op, [*FORMULAS, *built_in()]))
    fields = operator(str(op)).case.model_fields
    names = [name for name, each in fields.items() if _holds_tensor(each.annotation)]
    if not sum(fields[name].is_required() for name in names) <= len(inputs) <= len(names):
        has = count(len(inputs), "input")
        raise CaseError(f"{op} takes {', '.join(names)}, but the kernel has {has}")
    forms = [{"shape": t.shape, "dtype": t.dtype} for t in tensors.values()]
    try:
        case = {**keys, **dict(zip(names, forms, strict=False))}
        return running.run(case, **dict(zip(names, inputs.values(), strict=False)))
    except Refused as refusal:
        raise CaseError(f"the built-in {op} refuses these inputs: {refusal.message}") from None


def _holds_tensor(annotation: Any) -> bool:
    is_one = isinstance(annotation, type) and issubclass(annotation, Tensor)
    return is_one or any(map(_holds_tensor, get_args(annotation)))
