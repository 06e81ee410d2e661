"""Who decides whether an output passes: our verdict, the user's tolerances, the vendor's rules."""

from collections.abc import Callable, Iterator
from math import isfinite, log2
from numbers import Real
from typing import NamedTuple

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.verification.comparing import IDENTICAL, Cap, Figures, Tolerance
from npu_ops.verification.tolerances import PRECISIONS

JUDGES = {
    "default": "Every element counts",
    "exact": "Identical",
    "verify_result": "verify_result.py",
    "verify_result_strict": "verify_result.py, strict",
    "ttk": "ttk mixed",
    "ttk_close": "ttk close",
    "mixed": "Mixed tolerance standard",
    "mere_mare": "MERE and MARE",
    "cosine": "Cosine (msprobe)",
}


# The limit on any one error in the vendor's mixed standard, and ttk's own tolerances and limit.
_CAPS = {"float16": 0.1, "bfloat16": 0.1, "float8_e4m3fn": 1, "float8_e5m2": 1, "hifloat8": 1}
_WIDE_CAP = 0.01
_TTK = {
    "float16": (Tolerance(2**-9, 2**-9), 0.1),
    "bfloat16": (Tolerance(2**-6, 2**-6), 1),
    "float32": (Tolerance(2**-10, 2**-16), 0.01),
    "float8_e4m3fn": (Tolerance(2**-2, 2**-4), 4),
    "float8_e5m2": (Tolerance(2**-1, 2**-3), 8),
}
CAP_ULPS = 32


class JudgeVerdict(NamedTuple):
    judge: str
    passed: bool
    rule: str
    measured: str


class Judge(NamedTuple):
    id: str
    rule: str
    tolerance: Tolerance | None  # None for a judge that calls no single element bad
    decide: Callable[[Figures, int], tuple[bool, list[str]]]  # passed, and what was measured
    cap: Cap | None = None

    def verdict(self, figures: Figures, elements: int) -> JudgeVerdict:
        passed, measured = self.decide(figures, max(elements, 1))
        return JudgeVerdict(self.id, bool(passed), self.rule, ", ".join(measured))


def own_tolerance(judge: str, rtol: float | None, atol: float | None) -> Tolerance | None:
    """The user's tolerances, checked. One that is left out is 0."""
    if judge not in JUDGES:
        raise CaseError(unknown("judge", judge, JUDGES))
    if rtol is None and atol is None:
        return None
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, Real) and isfinite(value) and value >= 0):
            raise CaseError(f"{name} is a number of at least 0, not {value!r:.40}")
    if judge not in ("default", "verify_result"):
        raise CaseError(f"rtol and atol go with the judges default and verify_result, not {judge}")
    return Tolerance(float(rtol or 0), float(atol or 0))


def judges(dtype: str, default: Tolerance, chosen: str, own: Tolerance | None) -> dict[str, Judge]:
    """Every judge, set up for one dtype. The user's tolerances go to the chosen one."""
    tolerances = {"default": default, "verify_result": Tolerance(1e-3, 1e-3)}
    tolerances |= {chosen: own} if own else {}
    found = [
        _by_share("default", tolerances["default"], 0),
        _by_share("exact", IDENTICAL, 0),
        _by_share("verify_result", tolerances["verify_result"], 1e-3),
        _by_share("verify_result_strict", Tolerance(1e-6, 1e-9), 1e-4),
    ]
    if precision := PRECISIONS.get(dtype):
        ulps, threshold = CAP_ULPS * 2.0**-precision.mantissa_bits, precision.threshold
        close = 1e-4 if precision.mantissa_bits > 10 else 1e-3
        cap = Cap(ulps, _CAPS.get(dtype, _WIDE_CAP))
        found += [
            _ttk(dtype),
            _by_share("ttk_close", Tolerance(close, 1e-8), close),
            _by_share("mixed", Tolerance(threshold, threshold), 0.01, cap),
            _by_relative_error(threshold),
        ]
    else:
        found += [_by_share(id, IDENTICAL, 0) for id in ("ttk", "ttk_close", "mixed", "mere_mare")]
    return {judge.id: judge for judge in [*found, _COSINE]}


def _ttk(dtype: str) -> Judge:
    """ttk takes its 32 ULP at 1.0, where they never exceed its cap: so the cap is flat."""
    if dtype == "hifloat8":
        return _by_share("ttk", Tolerance(0, 0, codes=1), 0)
    tolerance, cap = _TTK.get(dtype, _TTK["float32"])
    return _by_share("ttk", tolerance, 0.01, Cap(0, cap))


def _conditions(tolerance: Tolerance, share: float, cap: Cap | None) -> Iterator[str]:
    """What a judge needs, each as an entry of a list."""
    good = f"{100 - 100 * share:g}%"
    bound = f"{_number(tolerance.atol)} + {_number(tolerance.rtol)} |golden|"
    if tolerance == IDENTICAL:
        yield f"{good} of elements identical"
    elif tolerance.codes:
        yield f"{good} of elements within one code"
    elif tolerance.allowance:
        yield f"{good} of elements within {bound}, plus what their own scale allows"
    else:
        yield f"{good} of elements within {bound}"
    if cap and cap.relative:
        yield f"no error over both {cap.absolute:g} and {CAP_ULPS} ULP"
    elif cap:
        yield f"no error over {cap.absolute:g}"


def _number(value: float) -> str:
    power = log2(value) if value else 0.0
    return f"2^{power:.0f}" if power < -1 and power.is_integer() else f"{value:.3g}"


def share_text(part: int, whole: int) -> str:
    """share_text(3, 100003) is "0.003%": here a tiny share is the point."""
    share = 100 * part / max(whole, 1)
    return f"{share:.2g}%" if 1e-4 <= share < 1 else f"{share:.1f}%" if share >= 1 else "<0.0001%"


def _by_share(id: str, tolerance: Tolerance, share: float, cap: Cap | None = None) -> Judge:
    def decide(figures: Figures, elements: int) -> tuple[bool, list[str]]:
        bad = figures.beyond[tolerance]
        wild = figures.over_cap[cap] + figures.one_sided if cap else 0
        measured = [f"{bad:,} bad ({share_text(bad, elements)})" if bad else "none bad"]
        if wild:
            measured.append(f"{wild:,} over the cap")
        return bad / elements <= share and not wild, measured

    return Judge(id, "; ".join(_conditions(tolerance, share, cap)), tolerance, decide, cap)


def _by_relative_error(threshold: float) -> Judge:
    def decide(figures: Figures, elements: int) -> tuple[bool, list[str]]:
        mean, largest = figures.sum_relative / elements, figures.max_relative
        passed = mean < threshold and largest < 10 * threshold and not figures.one_sided
        return passed, [f"MERE {mean:.3g}", f"MARE {largest:.3g}", *_one_sided(figures)]

    rule = f"mean relative error under {_number(threshold)}, the largest under 10 times that"
    return Judge("mere_mare", rule, None, decide)


def _by_cosine(figures: Figures, elements: int) -> tuple[bool, list[str]]:
    passed = figures.cosine > 0.99 and not figures.one_sided
    return passed, [f"cosine {figures.cosine:.6f}", *_one_sided(figures)]


def _one_sided(figures: Figures) -> list[str]:
    return [f"{figures.one_sided:,} NaN or infinite on one side"] if figures.one_sided else []


_COSINE = Judge("cosine", "cosine similarity above 0.99", None, _by_cosine)
