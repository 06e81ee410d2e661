"""One call of a user's kernel, and whether the kernel is right on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.diagnostics import SourceError
from npu_ops.ascendc.execution import Execution, execute
from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.fitting import fit_golden
from npu_ops.core.words import count
from npu_ops.verification.comparing import Tolerance, mark, reals
from npu_ops.verification.kernels import KernelReference, ReferenceFailed, goldens
from npu_ops.verification.spots import value_text
from npu_ops.verification.tolerances import PRECISIONS, relative

REDRAWS = 6


class Trial(NamedTuple):
    """A call that is "skipped" met one of our own limits, so it says nothing of the kernel."""

    status: Literal["passed", "failed", "refused", "skipped"]
    errors: tuple[Finding, ...] = ()
    reason: str = ""  # why it was refused, skipped or not compared


def call_text(case: SourceCase) -> str:
    """Such as "x, y float16 [3, 37]"."""
    forms: dict[str, list[str]] = {}
    for name, tensor in (case.inputs or case.outputs).items():
        forms.setdefault(f"{tensor.dtype} {list(tensor.shape)}", []).append(name)
    return "; ".join(f"{', '.join(names)} {form}" for form, names in forms.items())


@dataclass(frozen=True)
class Examiner:
    reference: KernelReference | None = None
    tolerance: Tolerance | None = None
    samples: Mapping[str, Array] = field(default_factory=dict)  # data to repeat, by input

    def data(self, case: SourceCase) -> dict[str, Array]:
        """The samples, repeated or cut to the call's shapes. Other inputs get seeded data."""
        return {
            name: np.resize(arrays.cast(sample, tensor.dtype), tensor.shape)
            for name, sample in self.samples.items()
            if (tensor := case.inputs[name])
        }

    def trial(self, case: SourceCase) -> tuple[Trial, Execution | None]:
        try:
            done = execute(case, **self.data(case))
        except Refused as refusal:
            return Trial("refused", reason=refusal.message), None
        except SourceError as error:
            if errors := _compile_errors(error):
                return Trial("failed", errors), None
            return Trial("skipped", reason=error.diagnostics[0].message), None
        except CaseError as error:
            return Trial("skipped", reason=str(error)), None
        if errors := tuple(each for each in done.findings if each.severity == "error"):
            return Trial("failed", errors), done
        if self.reference is None or not done.outputs:
            return Trial("passed"), done
        try:
            errors = self._wrong_values(done)
        except ReferenceFailed:
            raise
        except CaseError as error:
            return Trial("passed", reason=str(error)), done
        return Trial("failed" if errors else "passed", errors), done

    def _goldens(self, done: Execution) -> dict[str, Array]:
        assert self.reference is not None
        forms = {each.name: each[1:] for each in done.host_plan.outputs}
        with np.errstate(all="ignore"):
            made = goldens(done, self.reference)
        fitted = {name: fit_golden(name, data, *forms[name]).array for name, data in made.items()}
        return {name: np.asarray(array, order="C") for name, array in fitted.items()}

    def _wrong_values(self, done: Execution) -> tuple[Finding, ...]:
        plan, found = done.host_plan, []
        dtypes = {each.name: each.dtype for each in plan.outputs}
        for name, golden in self._goldens(done).items():
            actual, dtype = done.outputs[name], dtypes[name]
            through = [each.dtype for each in plan.case.inputs.values()] * (dtype in PRECISIONS)
            tolerance = self.tolerance or relative(dtype, *through)
            bad = mark(actual, golden, dtype, tolerance)
            if bad.count and tolerance.rtol and not self.tolerance:
                room = tolerance.rtol * self._usual_sizes(done, name, dtype)
                bad = mark(actual, golden, dtype, tolerance.widened(room))
            if bad.count:
                first = int(bad.sample(2)[0])
                found.append(_mismatch(done, name, dtype, golden, bad.count, first))
        return tuple(found)

    def _usual_sizes(self, done: Execution, output: str, dtype: str) -> Array:
        """How large each element is on other data of the same kind.

        A result that cancels to nearly 0 keeps the rounding error of its terms. Verify gauges those
        from the element's neighbours, which a tiny shape does not have.
        """
        tensors, rng = done.host_plan.case.inputs, np.random.default_rng(0)
        sizes = np.zeros(done.outputs[output].shape)
        for draw in range(REDRAWS):
            inputs = dict(done.inputs)
            for name, tensor in tensors.items():
                if name in self.samples and tensor.dtype in PRECISIONS:
                    drawn = rng.choice(self.samples[name].reshape(-1), tensor.shape)
                    inputs[name] = arrays.cast(drawn, tensor.dtype)
                elif name not in self.samples and not tensor.has_data:
                    seed = arrays.seeded(f"{name}.{draw}")
                    inputs[name] = arrays.random_array(tensor.shape, tensor.dtype, seed)
            other = np.abs(reals(self._goldens(replace(done, inputs=inputs))[output], dtype))
            sizes = np.maximum(sizes, np.nan_to_num(other, posinf=0))
        return np.asarray(np.maximum(sizes, np.median(sizes)))  # a few are small in every draw


def _compile_errors(error: SourceError) -> tuple[Finding, ...]:
    """None where the gap is ours."""
    if any(each.kind != "error" for each in error.diagnostics):
        return ()
    return tuple(
        Finding("compile_error", "error", message, {"file": file, "line": line} if file else {})
        for file, line, _, message, _ in error.diagnostics
    )


def _mismatch(
    done: Execution, name: str, dtype: str, golden: Array, bad: int, first: int
) -> Finding:
    index = [int(each) for each in np.unravel_index(first, golden.shape)]
    got, want = (value_text(a.reshape(-1)[first], dtype) for a in (done.outputs[name], golden))
    message = (
        f"{name} differs from the reference in {bad:,} of {count(golden.size, 'value')}:"
        f" {name}{index} is {got}, where {want} is right."
    )
    place: dict[str, Any] = {"tensor": name, "index": index, "count": bad}
    if site := done.plan.focused(name).site(index):
        place |= {"file": site.file, "line": site.line}
    return Finding("wrong_values", "error", message, place)
