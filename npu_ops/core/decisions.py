"""The record that planning leaves: each rule is written down by the branch that applies it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeVar

from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.words import unknown

if TYPE_CHECKING:
    from npu_ops.core.templates import Template

Severity = Literal["error", "warning", "note"]
Value = TypeVar("Value", int, list[int])


class Decision(NamedTuple):
    id: str  # dotted; the first part is the stage, such as "check" or a template's name
    rule: str
    figures: Mapping[str, Any]  # JSON-able
    outcome: str
    holds: bool | None = None  # None for a choice, which neither passes nor fails
    required: bool = False  # the call is refused unless it holds


class Finding(NamedTuple):
    """An error is a fault in the user's own tiling; the vendor's defects are warnings or notes."""

    id: str
    severity: Severity
    message: str
    place: Mapping[str, Any] = {}  # JSON-able: region, elements, cores, buffers, bytes
    fix: Mapping[str, Any] | None = None  # keys of the case to replace

    @property
    def file(self) -> str | None:
        """With `line`, where in a user's source it is."""
        return self.place.get("file")

    @property
    def line(self) -> int | None:
        return self.place.get("line")

    @property
    def count(self) -> int:  # type: ignore[override]
        """How often it happened. `core` and `instruction` say where it first did."""
        return int(self.place.get("count", 1))

    @property
    def core(self) -> int | None:
        return self.place.get("core")

    @property
    def instruction(self) -> int | None:
        return self.place.get("instruction")


class Output(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


class Launch(NamedTuple):
    kernel: str
    engine: Literal["AI_CORE", "AI_CPU"]
    attrs: Mapping[str, Any] = {}  # JSON-able


def figures_text(figures: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {list(value) if isinstance(value, tuple) else value}"
        for name, value in figures.items()
    )


@dataclass
class Draft:
    """A plan in the making. An operator's planner fills it in, and a refusal keeps it."""

    outputs: list[Output] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # sentences for the summary
    extra: dict[str, Any] = field(default_factory=dict)  # further keys of `Plan.to_dict`
    templates: "tuple[Template[Any], ...]" = ()  # those that were searched
    why_no_buffers: str = ""
    nearest_with_buffers: list[Mapping[str, Any]] = field(default_factory=list)  # changes to try
    served: bool = True  # False where the host code accepts a call that no kernel can run
    why_no_values: str = ""  # `run` refuses with this

    def decide(self, id: str, rule: str, outcome: str, /, **figures: Any) -> None:
        self.decisions.append(Decision(id, rule, figures, outcome))

    def test(self, id: str, rule: str, holds: bool, /, **figures: Any) -> bool:
        self.decisions.append(Decision(id, rule, figures, "yes" if holds else "no", holds))
        return holds

    def require(
        self, id: str, rule: str, holds: bool, status: str, fact: str = "", /, **figures: Any
    ) -> None:
        """Refuse with `status` unless the rule holds.

        The rule says what would be accepted, and the fact what is wrong with this call.
        """
        if not holds:
            self.refuse(id, rule, status, fact, **figures)
        self.decisions.append(Decision(id, rule, figures, "passed", holds, True))

    def refuse(
        self, id: str, rule: str, status: str, fact: str = "", /, **figures: Any
    ) -> NoReturn:
        self.decisions.append(Decision(id, rule, figures, status, False, True))
        if not fact and figures:
            fact = f"The call, with {figures_text(figures)}, breaks this rule: {rule}"
        raise Refused(status, fact or f"The call breaks this rule: {rule}")

    def find(self, id: str, severity: Severity, message: str, /, **place: Any) -> None:
        self.findings.append(Finding(id, severity, message, place))

    def no_kernel(self, id: str, message: str) -> None:
        """Warn that the host code accepts the call, but no kernel can run it."""
        self.find(id, "warning", message)
        self.served, self.why_no_buffers = False, message


class Unusable(Exception):
    """The user's tiling has a field that no kernel could loop over, such as a tile of 0."""


class NoTiling(Exception):
    """The vendor's tiler crashes on this call, or gives data that its kernel cannot run."""

    def __init__(self, id: str, message: str) -> None:
        self.id, self.message = id, message


class UnknownFields(CaseError):
    """The user's tiling has fields that this launch's tiling data lacks."""

    def __init__(self, names: list[str], fields: Iterable[str]) -> None:
        self.names, self.fields = names, list(fields)
        super().__init__(unknown("tiling field", names[0], self.fields))


@dataclass
class Fields:
    """Tiling data, field by field. The user's value wins, and later fields follow from it."""

    given: Mapping[str, Any]
    data: dict[str, Any] = field(default_factory=dict)
    derivations: dict[str, str] = field(default_factory=dict)
    repeated: set[str] = field(default_factory=set)  # given, with the value that they had anyway

    def derive(self, name: str, value: Value, rule: str, least: int | None = None) -> Value:
        """Record `value` and the rule behind it; return the value to go on with."""
        if name not in self.given:
            self.data[name], self.derivations[name] = value, rule
            return value
        mine: Value = self.given[name]
        _check_form(name, mine, value)
        if least is not None and min(mine if isinstance(mine, list) else [mine]) < least:
            raise Unusable(f"{name} is {mine}, but a kernel needs at least {least}.")
        self._take(name, value, rule)
        return mine

    def settle(
        self, name: str, value: Value, rule: str, draft: Draft, id: str = "bad_field"
    ) -> None:
        """Record a field that the call leaves no choice in. A user's other value is an error."""
        mine = self.given.get(name)
        if isinstance(mine, list) and isinstance(value, list):  # it may be of another length
            _check_form(name, mine, [0] * len(mine))
            self._take(name, value, rule)
        else:
            mine = self.derive(name, value, rule)
        if mine != value:
            message = f"{name} is {mine}, but it has to be {value} ({rule}). The pictures use that."
            draft.find(id, "error", message, fields={name: [value]})

    def check_names(self) -> None:
        if names := [name for name in self.given if name not in self.data]:
            raise UnknownFields(names, self.data)

    def _take(self, name: str, ours: Value, rule: str) -> None:
        self.data[name] = self.given[name]
        self.derivations[name] = f"given (otherwise {ours}: {rule})"
        if self.given[name] == ours:
            self.repeated.add(name)


def _check_form(name: str, mine: Any, ours: int | list[int]) -> None:
    if isinstance(ours, int):
        if not isinstance(mine, int):
            raise CaseError(f"tiling.{name}: expected an integer")
    elif not isinstance(mine, list) or [type(item) for item in mine] != [int] * len(ours):
        raise CaseError(f"tiling.{name}: expected a list of {len(ours)} integers")
