"""A model's calls on one chip: the answer, the ranking, and the forms to print, export and keep."""

import csv
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from textwrap import shorten
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from npu_ops.core import report
from npu_ops.core.case import Soc
from npu_ops.core.chips import Chip, chip
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, percent
from npu_ops.models.calls import DEFAULT_CHIP, NOT_MODELLED, ModelCall

STORED_FORMAT, STORED_VERSION = "npu-ops report", 1
COMMUNICATION = "COMMUNICATION"
SHOWN = 20  # calls that the text lists
_COLUMNS = (
    "name layer kernel shapes count time_us side_us engine block_dim planned_block_dim cores_used "
    "fidelity verdict assumed findings fix why_no_case names case"
)

Kind = Literal["profile", "msprobe", "onnx", "atk", "ttk", "log", "capture"]


class KernelTime(NamedTuple):
    kernel: str
    launches: int
    time_us: float


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelReport:
    kind: Kind
    name: str  # of the file
    soc: Soc = DEFAULT_CHIP
    calls: list[ModelCall] = field(default_factory=list)  # in the order of the file
    recorded_on: Soc | None = None  # the chip that a profile or a log points to
    total_us: float | None = None  # of all rows, communication included
    kernels: tuple[KernelTime, ...] = ()  # a profile's rows by their type, slowest first
    engines: Mapping[str, int] = field(default_factory=dict)  # its rows, by its own engine names
    symbols: Mapping[str, int] = field(default_factory=dict)  # a model's named extents, as taken
    notes: tuple[str, ...] = ()

    def on_chip(self, soc: str | Chip) -> "ModelReport":
        """The same calls planned for another chip. Times stay those that were measured."""
        soc = chip(soc) if isinstance(soc, str) else soc
        moved = [call if call.soc == soc else replace(call, soc=soc) for call in self.calls]
        return replace(self, soc=soc, calls=moved)

    @property
    def is_rerun(self) -> bool:
        """The device was of another family, so what it did says nothing of this chip."""
        return self.recorded_on is not None and self.recorded_on.family != self.soc.family

    @property
    def planned(self) -> list[ModelCall]:
        """The calls as they stand on this chip."""
        return [call.elsewhere for call in self.calls] if self.is_rerun else self.calls

    @property
    def ranked(self) -> list[ModelCall]:
        """The slowest first or, with no times, the most troubled. Communication comes last."""

        def rank(call: ModelCall) -> tuple[Any, ...]:
            if call.time_us is not None:
                return call.engine == COMMUNICATION, -call.time_us
            severities = [finding.severity for finding in call.findings]
            return "error" not in severities, "warning" not in severities, not call.plan

        return sorted(self.planned, key=rank)

    @property
    def compute_us(self) -> float:
        """What shares are of. Communication overlaps the other rows, so it is left out."""
        return sum(call.time_us or 0 for call in self.calls if call.engine != COMMUNICATION)

    @property
    def sources(self) -> list[tuple[Mapping[str, str], Mapping[str, Any]]]:
        return [source for call in self.calls for source in call.sources]

    @property
    def first_wrong(self) -> ModelCall | None:
        return next((call for call in self.calls if call.verdict == "failed"), None)

    @property
    def ok(self) -> bool:
        return all(each.severity != "error" for call in self.planned for each in call.findings)

    @property
    def crashes(self) -> list[Finding]:
        """The first few in a log, which are its summary."""
        first = [each for call in self.calls for each in call.read_findings[:1]]
        return (
            [each for each in first if each.severity == "error"][:3] if self.kind == "log" else []
        )

    @property
    def summary(self) -> str:
        if self.crashes:
            return " ".join(finding.message for finding in self.crashes)
        if self.kind == "log":
            tiled = ", ".join(dict.fromkeys(call.label for call in self.calls))
            tilings = count(len(self.calls), "different tiling")
            return f"The log shows no crash. It holds {tilings}, of {tiled}."
        sentences = self._verdict(), self._engines(), self._refusals(), self._coverage()
        return " ".join(filter(None, sentences))

    def _verdict(self) -> str:
        judged = sum(call.count for call in self.calls if call.verdict)
        if wrong := self.first_wrong:
            return f"Of {count(judged, 'verified call')}, the first wrong one is {wrong.name}."
        return f"Of {count(judged, 'verified call')}, none is wrong." if judged else ""

    def _engines(self) -> str:
        calls = [call for call in self.planned if call.engine != COMMUNICATION]
        slow = [call for call in calls if call.engine == "AI_CPU"]
        total, fallen = (sum(call.count for call in each) for each in (calls, slow))
        known = sum(call.count for call in calls if call.engine)
        if not known:
            return f"We cannot tell the engine of any of {count(total, 'call')}."
        if not slow:
            if known == total:
                return "No call falls to AI_CPU."
            return f"No call falls to AI_CPU, among the {known:,} whose engine we know."
        calls_text = count(total, "call")
        if self.total_us is None or self.is_rerun:
            if fallen == 1:
                return f"1 of {calls_text} falls to AI_CPU on the {self.soc.name}."
            return f"{fallen:,} of {calls_text} fall to AI_CPU on the {self.soc.name}."
        share = self._share(slow)
        if fallen == 1:
            return f"1 of {calls_text} falls to AI_CPU and takes {share} of the time."
        return f"{fallen:,} of {calls_text} fall to AI_CPU and take {share} of the time."

    def _share(self, calls: list[ModelCall]) -> str:
        return percent(sum(call.time_us or 0 for call in calls), self.compute_us)

    def _refusals(self) -> str:
        refused = [call for call in self.planned if any(f.id == "refused" for f in call.findings)]
        calls = count(sum(call.count for call in refused), "call")
        return f"The {self.soc.name} refuses {calls}." if refused else ""

    def _coverage(self) -> str:
        ours = [call for call in self.planned if call.plan]
        modelled = sum(call.count for call in ours)
        total = count(sum(c.count for c in self.calls if c.engine != COMMUNICATION), "call")
        if ours and self.total_us:
            return f"We model {modelled:,} of {total}, with {self._share(ours)} of the time."
        return f"We model {modelled:,} of {total}."

    @property
    def all_notes(self) -> tuple[str, ...]:
        if not (self.is_rerun and self.recorded_on):
            return self.notes
        return (
            f"This is a rerun on the {self.soc.name}: engines and findings are our plans, and any "
            f"times are still those of the device, which we take for the {self.recorded_on.name}.",
            *self.notes,
        )

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON's types only. The calls are in the order of the file."""
        data = {
            "kind": self.kind,
            "soc": self.soc.to_json(),
            "summary": self.summary,
            "notes": self.all_notes,
            "total_us": self.total_us,
            "first_wrong": self.first_wrong.name if self.first_wrong else None,
            "symbols": dict(self.symbols),
            "kernels": [each._asdict() for each in self.kernels],
            "engines": dict(self.engines),
            "calls": [call.to_dict() for call in self.planned],
        }
        return dict(report.json_data(data))

    def to_csv(self) -> str:
        """The ranked calls."""
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns := _COLUMNS.split())
        for call in self.ranked:
            row: dict[str, Any] = call.to_dict()
            row |= {"findings": " ".join(f.message for f in call.findings)}
            if row["case"]:  # a cell is too small for a kernel's source
                row["case"].pop("files", None)
            writer.writerow(_cell(row[column]) for column in columns)
        return text.getvalue()

    def to_spreadsheet(self) -> bytes:
        """The CSV, with the byte-order mark by which a spreadsheet knows UTF-8."""
        return self.to_csv().encode("utf-8-sig", "replace")

    def to_stored(self) -> dict[str, Any]:
        """What the file said, without the file and without plans. `from_stored` reads it."""
        content = _adapter().dump_python(self, exclude_defaults=True)
        marks = {"format": STORED_FORMAT, "version": STORED_VERSION}
        return marks | dict(json.loads(json.dumps(content)))

    def _sections(self) -> report.Sections:
        ranked, total, crashes = self.ranked, self.compute_us, self.crashes
        sections = {
            "Calls": [(_cost(call, total), _facts(call)) for call in ranked[:SHOWN]],
            "Findings": [
                (f"{finding.severity} {finding.id}", f"{call.name}: {finding.message}")
                for call in ranked
                for finding in call.findings
                if finding.severity != "note" or finding.id == "ai_cpu" or self.kind == "log"
                if finding not in crashes
            ][:SHOWN],
            "Tiling": [(call.label, _tiling(call)) for call in ranked[:SHOWN] if _tiling(call)],
            "Notes": [("-", note) for note in self.all_notes],
        }
        if ranked[SHOWN:]:
            sections["Calls"].append(("...", f"The CSV and JSON list all {len(ranked):,}."))
        return {
            title: [(_printable(label), _printable(words)) for label, words in rows]
            for title, rows in sections.items()
        }

    def _parts(self) -> tuple[str, str, report.Sections]:
        heading = _printable(f"{self.name} on {self.soc.name}")
        return heading, _printable(self.summary), self._sections()

    def __repr__(self) -> str:
        return report.as_text(*self._parts())

    def _repr_html_(self) -> str:
        return report.as_html(*self._parts())


def from_stored(data: Mapping[str, Any]) -> ModelReport:
    if (data.get("format"), data.get("version")) != (STORED_FORMAT, STORED_VERSION):
        raise CaseError(f"this is not a saved report of version {STORED_VERSION}")
    try:
        return _adapter().validate_python(data)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise CaseError(f"the saved report is damaged at {place:.80}") from None


@cache
def _adapter() -> TypeAdapter[ModelReport]:
    return TypeAdapter(ModelReport)


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts with = and rounds a layer named 1.10, unless marked."""
    if isinstance(value, tuple | Mapping):
        value = ", ".join(value) if isinstance(value, tuple) else json.dumps(value)
    is_safe = not isinstance(value, str) or not value or value[0].isalpha() or value[0] == "{"
    return value if is_safe else f"'{value}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _cost(call: ModelCall, total_us: float) -> str:
    if call.time_us is None:
        return f"{call.count:,} x"
    share = "" if call.engine == COMMUNICATION else percent(call.time_us, total_us)
    return f"{call.time_us:>12,.1f} us {share:>4} {call.count:>5,} x"


def _facts(call: ModelCall) -> str:
    """The cells of a call's row."""
    facts = [f"{call.label} ({shorten(call.layer or call.name, 200)})", call.shapes]
    if call.engine:
        facts.append(f"on {call.engine}")
    if call.block_dim:
        facts.append(f"block dim {call.block_dim} on the device")
    if (tiling := call.planned_tiling) and tiling.fidelity == "vendor":
        facts.append(f"block dim {tiling.block_dim} by the vendor's tiler")
    elif tiling:
        facts.append(f"block dim {tiling.block_dim} by our model")
    if call.plan and call.assumed:
        facts.append(f"assumed: {' '.join(call.assumed)}")
    why = "" if call.why_no_case == NOT_MODELLED else f". {call.why_no_case}"
    facts += [call.verdict or "", "" if call.plan else f"not modelled{why}"]
    return ", ".join(filter(None, facts))


def _tiling(call: ModelCall) -> str:
    if call.tiling:
        return ", ".join(f"{name} = {value}" for name, value in call.tiling.items())
    words = call.tiling_words
    return f"As uint32: {', '.join(map(str, words))}" if words else ""
