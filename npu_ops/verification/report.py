"""What `verify` returns: the verdict, where the bad elements lie, and why."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple

from npu_ops.core import report
from npu_ops.core.decisions import Output
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.verification.judges import JudgeVerdict, share_text
from npu_ops.verification.locating import Location

# Where the golden came from: the user, a run on their inputs, a run on our data, a judge's log.
Source = Literal["given", "inputs", "seeded", "pasted"]

LISTED = 8
SHOWN_WORST = 3  # in the text; the HTML and the dictionary have them all


class Cause(NamedTuple):
    id: str
    exact: bool  # it accounts for every mismatch and predicts no other
    message: str
    advice: str


@dataclass(frozen=True)
class BadElement:
    index: tuple[int, ...]
    actual: str
    golden: str
    owner: tuple[int, int] | None  # core, iteration
    site: str | None = None  # the file and line of a user's kernel that stored it
    left_out: bool = False  # nothing stored it: `owner` and `site` are of the store just before it


class Judged(NamedTuple):
    """One output."""

    output: Output
    passed: bool
    mismatches: int
    differing: int  # not identical to the golden, within the tolerance or not
    verdicts: tuple[JudgeVerdict, ...]
    location: Location | None
    worst: tuple[BadElement, ...]
    misfit: str = ""  # says in which form it came, if that is not the case's
    sample: bool = False  # the mismatches are those of a log, and there may be more

    @property
    def summary(self) -> str:
        where = self.location.sentence if self.location else ""
        return " ".join(filter(None, [self.misfit, self._tally(), where]))

    def _tally(self) -> str:
        name, size = self.output.name, prod(self.output.shape)
        values, share = count(size, "value"), share_text(self.mismatches, size)
        if self.sample:
            return f"At least {self.mismatches:,} of {values} of {name} went wrong."
        if self.mismatches == 1:
            return f"1 of {values} of {name} ({share}) is bad."
        if self.mismatches:
            return f"{self.mismatches:,} of {values} of {name} ({share}) are bad."
        if self.differing:
            return (
                f"{name} is within tolerance, with {count(self.differing, 'value')} not identical."
            )
        return f"{name} is identical to the golden."

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.output.name,
            "passed": self.passed,
            "mismatches": self.mismatches,
            "differing": self.differing,
            "judges": [verdict._asdict() for verdict in self.verdicts],
            "location": self.location and self.location.to_dict(),
            "worst": list(map(vars, self.worst)),
        }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    plan: Plan[Any]
    judge: str
    source: Source
    outputs: tuple[Judged, ...] = ()
    causes: tuple[Cause, ...] = ()  # best first
    doubt: str = ""  # why the golden, and not the output, is at fault
    warning: str = ""  # why the verdict itself may mislead
    notes: tuple[str, ...] = ()
    unjudged: tuple[str, ...] = ()  # outputs that were not given, or had no golden
    undecided: str = ""  # why there is no verdict; there are then no outputs and no causes

    @property
    def passed(self) -> bool | None:
        """None when there is no verdict."""
        return None if self.undecided else all(output.passed for output in self.outputs)

    @property
    def status(self) -> Literal["passed", "failed", "no verdict"]:
        return "no verdict" if self.undecided else "passed" if self.passed else "failed"

    @property
    def mismatches(self) -> int:
        return sum(output.mismatches for output in self.outputs)

    @property
    def cores(self) -> list[int]:
        """The cores that own a mismatch."""
        places = [each.location for each in self.outputs if each.mismatches and each.location]
        return sorted({core for place in places for core in place.cores})

    @property
    def headline(self) -> str:
        if self.undecided:
            return "No verdict"
        if self.judge == "default" or self.source == "pasted":
            return "Passed" if self.passed else "Failed"
        return f"Passed by {self.judge}" if self.passed else f"Failed by {self.judge}"

    @property
    def detail(self) -> str:
        sentences = [each.summary for each in sorted(self.outputs, key=lambda o: o.passed)]
        sentences += [f"{name} was not judged." for name in self.unjudged]
        return self.undecided or " ".join(sentences)

    @property
    def verdict(self) -> str:
        return f"{self.headline}: {self.detail}"

    @property
    def cause_label(self) -> str:
        """What to call the first cause. One within tolerance is only a remark."""
        if self.passed and not any(each.location for each in self.outputs):
            return "Remark"
        return "Cause" if self.causes and self.causes[0].exact else "Possible cause"

    @property
    def explanation(self) -> str:
        if self.causes:
            return f"{self.cause_label}: {self.causes[0].message}"
        if self.doubt:
            return self.doubt
        if self.source == "pasted":
            return "These lines alone point to no cause."
        return "No fault that we know explains this." if self.mismatches else ""

    @property
    def summary(self) -> str:
        return " ".join(filter(None, [self.warning, self.verdict, self.explanation]))

    def to_dict(self) -> dict[str, Any]:
        data = {
            "passed": self.passed,
            "mismatches": self.mismatches,
            "cores": self.cores,
            "causes": [cause._asdict() for cause in self.causes],
            "summary": self.summary,
            "judge": self.judge,
            "golden": self.source,
            "notes": [*filter(None, [self.warning]), *self.notes],
            "unjudged": self.unjudged,
            "outputs": [output.to_dict() for output in self.outputs],
        }
        return dict(report.json_data(data))

    @property
    def _lead(self) -> str:
        """The summary, less the cause that follows it in a section of its own."""
        return " ".join(filter(None, [self.warning, self.verdict])) if self.causes else self.summary

    def _answer(self) -> report.Sections:
        sections: report.Sections = {"Notes": [("-", note) for note in self.notes]}
        if not self.causes:
            return sections
        first, *others = self.causes
        rows = [(first.id, first.message), ("to fix", first.advice)]
        rows += [(f"or {each.id}", each.message) for each in others]
        return {self.cause_label: rows, **sections}

    def __repr__(self) -> str:
        sections = self._answer()
        for each in self.outputs:
            if each.differing:
                name, worst = each.output.name, each.worst[:SHOWN_WORST]
                sections[f"Worst of {name}"] = [_element_row(element) for element in worst]
                sections[f"Judges of {name}"] = _judge_rows(each)
        return report.as_text(f"Verify {self.plan.case.op}", self._lead, sections)

    def _repr_html_(self) -> str:
        details: report.Sections = {}
        for each in filter(lambda each: each.differing, self.outputs):
            name = each.output.name
            details[f"Where, in {name}"] = _where_rows(each.location) if each.location else []
            details[f"Worst of {name}"] = [_element_row(element) for element in each.worst]
            details[f"Judges of {name}"] = [
                (v.judge, f"{'pass' if v.passed else 'FAIL'}: {v.measured} (needs {v.rule})")
                for v in each.verdicts
            ]
        sections = self._answer() | details
        return report.as_html(f"Verify {self.plan.case.op}", self._lead, sections, details)


def _judge_rows(judged: Judged) -> list[tuple[str, str]]:
    rows = [
        (label, ", ".join(each.judge for each in judged.verdicts if each.passed == passed))
        for label, passed in (("pass", True), ("fail", False))
    ]
    return [row for row in rows if row[1]]


def _element_row(element: BadElement) -> tuple[str, str]:
    facts = [element.actual, f"should be {element.golden}"]
    if element.owner:
        facts.append("core {}, iteration {}".format(*element.owner))
    if element.left_out:
        facts.append(f"just past the end of the store at {element.site}")
    elif element.site:
        facts.append(f"stored at {element.site}")
    return str(list(element.index)), ", ".join(facts)


def _counts(counts: dict[Any, int]) -> str:
    most = sorted(filter(counts.get, counts), key=lambda label: -counts[label])
    listed = ", ".join(f"{label}: {counts[label]:,}" for label in sorted(most[:LISTED]))
    return f"{listed} and {len(most) - LISTED:,} more" if most[LISTED:] else listed


def _where_rows(location: Location) -> list[tuple[str, str]]:
    rows = {
        "core": _counts(location.by_core),
        "(core, iteration)": _counts(location.by_tile),
        "in no tile": f"{location.unowned:,}" if location.unowned else "",
        "in short tiles": f"{location.tail:,}" if location.cores else "",
        "on the border": f"{location.border:,}",
        "channel": _counts(location.by_channel),
        "element of block": _counts(dict(enumerate(location.by_block_offset))),
        "estimates": "the counts are scaled up from a sample" if location.sampled else "",
    }
    return [(label, words) for label, words in rows.items() if words]
