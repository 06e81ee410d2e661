"""One call of a model, as a file tells of it, and our plan for it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from npu_ops.core.case import Case, Soc
from npu_ops.core.chips import CHIPS, Family
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.planning import parse_case, plan

DEFAULT_CHIP = CHIPS["Ascend910B1"]
MAX_NAMES = 256  # that equal calls keep
NOT_MODELLED = "We do not model this kernel."
_BLOCKED = ("NC1HWC0", "NDC1HWC0", "FRACTAL")


class Described(NamedTuple):
    """A tensor as a file describes it. The dtype is in the file's own spelling."""

    shape: tuple[int, ...]
    dtype: str
    format: str = "ND"
    file: str = ""  # that holds its values

    @property
    def is_blocked(self) -> bool:
        return self.format.removeprefix("FORMAT_").startswith(_BLOCKED)

    def to_dict(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": dtype_name(self.dtype)}

    def __str__(self) -> str:
        shape = f"{list(self.shape)} {self.format}" if self.is_blocked else list(self.shape)
        return f"{_our_spelling(self.dtype)} {shape}"


@lru_cache(256)
def _our_spelling(dtype: str) -> str:
    with suppress(CaseError):
        return dtype_name(dtype)
    return dtype


class Unmodelled(Exception):
    """The call has no case, for the reason given."""

    def __init__(self, reason: str = NOT_MODELLED) -> None:
        super().__init__(reason)


class Rebuilt(NamedTuple):
    """A case's keys. A tensor among them is still `Described`."""

    keys: dict[str, Any]
    assumed: tuple[str, ...] = ()
    by_family: Mapping[Family, Mapping[str, Any] | None] = {}
    findings: tuple[Finding, ...] = ()
    number: float | None = None  # what a tensor of rank 0 with no file stands for


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """The fields are what the file says; the properties follow from them on the chip `soc`."""

    name: str
    kernel: str = ""  # or the function's name, where we do not know its kernel
    soc: Soc = DEFAULT_CHIP
    count: int = 1
    names: tuple[str, ...] = ()  # of the equal calls that are counted here
    layer: str = ""  # the module around it, where that is not its name
    shapes: str = ""  # of its inputs, in words
    keys: Mapping[str, Any] | None = None  # of its case, but for the chip
    # How the case differs on other chips. None where their kernel is one that we do not model.
    by_family: Mapping[Family, Mapping[str, Any] | None] = field(default_factory=dict)
    assumed: tuple[str, ...] = ()  # keys of the case that the file could not give
    why_unmodelled: str = ""
    output_shape: tuple[int, ...] | None = None
    read_findings: tuple[Finding, ...] = ()  # those that come from the file and not from the plan
    # What a device did.
    time_us: float | None = None  # of all `count` calls, with their side kernels
    side_us: float = 0
    device_engine: str | None = None
    block_dim: int | None = None
    key: int | None = None
    tiling: Mapping[str, Any] | None = None
    tiling_bytes: Annotated[str, Field(pattern="^([0-9a-f]{2})*$")] = ""  # in hex
    faulting_cores: tuple[int, ...] | None = None  # block numbers; None unless the call crashed
    verdict: Literal["passed", "failed"] | None = None  # on its dumped output

    @cached_property
    def _planned(self) -> Plan[Any] | str:
        changes = self.by_family.get(self.soc.family, {})
        if self.keys is None:
            return self.why_unmodelled or NOT_MODELLED
        if changes is None:
            return f"On the {self.soc.name} it runs a kernel that we do not model."
        try:
            return plan(parse_case({**self.keys, **changes, "soc": self.soc}))
        except CaseError as error:
            return f"We cannot plan it: {error}."

    @property
    def plan(self) -> Plan[Any] | None:
        return None if isinstance(self._planned, str) else self._planned

    @property
    def case(self) -> Case | None:
        return self.plan.case if self.plan else None

    @property
    def why_no_case(self) -> str:
        return self._planned if isinstance(self._planned, str) else ""

    @property
    def planned_engine(self) -> str | None:
        engines = [launch.engine for launch in self.plan.launches] if self.plan else []
        return "AI_CPU" if "AI_CPU" in engines else next(iter(engines), None)

    @property
    def engine(self) -> str | None:
        return self.device_engine or self.planned_engine

    @property
    def planned_tiling(self) -> Tiling | None:
        return self.plan.tiling if self.plan else None

    @property
    def label(self) -> str:
        """The kernel that the file names, or else the one that we plan."""
        if self.kernel or not self.plan:
            return self.kernel or str((self.keys or {}).get("op"))
        return self.plan.launches[0].kernel if self.plan.launches else self.plan.case.op

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        if not self.plan:
            return self.read_findings
        if self.plan.error:
            return (*self.read_findings, self._refusal(self.plan))
        return (*self.read_findings, *self.plan.findings, *self._differences(self.plan))

    @cached_property
    def elsewhere(self) -> "ModelCall":
        """Without what a device of another family did, which says nothing of this chip."""
        engine = self.device_engine if self.device_engine not in ("AI_CORE", "AI_CPU") else None
        return replace(self, device_engine=engine, block_dim=None, tiling=None)

    @property
    def sources(self) -> list[tuple[Mapping[str, str], Mapping[str, Any]]]:
        """The files and macros that planning it would compile, on any chip."""
        variants = (
            {**(self.keys or {}), **(each or {})} for each in ({}, *self.by_family.values())
        )
        parts = ((keys.get("files"), keys.get("defines")) for keys in variants)
        return [
            (files, defines if isinstance(defines, Mapping) else {})
            for files, defines in parts
            if isinstance(files, Mapping)
        ]

    @property
    def tiling_words(self) -> list[int]:
        """The start of the tiling's bytes, as uint32."""
        data = bytes.fromhex(self.tiling_bytes)[:256]
        return [int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data) - 3, 4)]

    @property
    def fix(self) -> Finding | None:
        """The first finding that comes with a change to the case."""
        return next((finding for finding in self.findings if finding.fix), None)

    def _refusal(self, found: Plan[Any]) -> Finding:
        if self.device_engine:
            message = (
                f"The device ran this call, so we have misread it or its chip. {found.summary}"
            )
            return Finding("misread", "note", message)
        return Finding("refused", "error", found.summary)

    def _differences(self, found: Plan[Any]) -> Iterable[Finding]:
        if self.device_engine and self.planned_engine not in (None, self.device_engine):
            message = f"It ran on {self.device_engine}, where we plan {self.planned_engine}."
            yield Finding("other_engine", "note", message)
        listed, ours = self.output_shape, found.output.shape if found.outputs else None
        if listed is not None and ours is not None and _extents(listed) != _extents(ours):
            message = f"The file gives the output as {list(listed)}, but we get {list(ours)}."
            yield Finding("other_shape", "warning", message)
        if differing := self.differing_fields:
            pairs = ", ".join(f"{name} = {value}" for name, value in differing.items())
            message = f"The logged tiling differs from the one that we plan in {pairs}."
            yield Finding("other_tiling", "note", message, {"fields": differing})

    @property
    def differing_fields(self) -> dict[str, Any]:
        """The logged tiling's fields that the vendor's tiler, as we have it, sets otherwise."""
        tiling = self.planned_tiling
        ours = tiling.data if tiling and tiling.fidelity == "vendor" else {}
        return {name: v for name, v in (self.tiling or {}).items() if ours.get(name, v) != v}

    def to_dict(self) -> dict[str, Any]:
        tiling = self.planned_tiling
        data: dict[str, Any] = {
            "name": self.name,
            "names": self.names or (self.name,),
            "layer": self.layer,
            "kernel": self.label,
            "shapes": self.shapes,
            "count": self.count,
            "time_us": self.time_us,
            "side_us": None if self.time_us is None else self.side_us,
            "case": self.case.to_dict() if self.case else None,
            "why_no_case": self.why_no_case,
            "assumed": self.assumed if self.case else (),
            "engine": self.engine,
            "block_dim": self.block_dim,
            "planned_block_dim": tiling.block_dim if tiling else None,
            "cores_used": tiling.working_cores if tiling else None,
            "fidelity": tiling.fidelity if tiling else None,
            "findings": [finding._asdict() for finding in self.findings],
            "fix": self.fix.fix if self.fix else None,
            "verdict": self.verdict,
        }
        if self.faulting_cores is not None or self.tiling is not None:  # it is from a log
            data |= {"key": self.key, "tiling": self.tiling, "tiling_bytes": self.tiling_bytes}
            data["faulting_cores"] = self.faulting_cores or ()
        return data


def _extents(shape: Sequence[int]) -> list[int]:
    return [extent for extent in shape if extent != 1]


def shapes_text(values: Iterable[Any]) -> str:
    return "; ".join(str(value) for value in values if isinstance(value, Described))


def attempt(rebuild: Callable[..., Rebuilt], *arguments: Any) -> Rebuilt | str:
    """The case, or why there is none. One odd call must not cost a model its others."""
    try:
        found = rebuild(*arguments)
        for value in found.keys.values():
            if isinstance(value, Described):
                dtype_name(value.dtype)
        return found
    except Unmodelled as reason:
        return str(reason)
    except CaseError as error:
        return f"We cannot read it: {error}."
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        return "Its arguments are not in a form that we know."


def with_case(call: ModelCall, found: Rebuilt | str, keep_kernel: bool = False) -> ModelCall:
    """Unless the kernel is kept, the plan names it."""
    if isinstance(found, str):
        return replace(call, why_unmodelled=found)
    keys = {
        key: value.to_dict() if isinstance(value, Described) else value
        for key, value in found.keys.items()
        if value is not None
    }
    return replace(
        call,
        kernel=call.kernel if keep_kernel else "",
        shapes=shapes_text(found.keys.values()),
        keys=keys,
        assumed=found.assumed,
        by_family=found.by_family,
        read_findings=(*call.read_findings, *found.findings),
    )


def counted(calls: Iterable[ModelCall]) -> list[ModelCall]:
    """Equal calls as one, in the order of their first."""
    groups: dict[tuple[Any, ...], list[ModelCall]] = {}
    for call in calls:
        what = (call.kernel, call.shapes, call.keys, call.assumed, call.why_unmodelled)
        how = (call.device_engine, call.block_dim, call.tiling, call.verdict, call.read_findings)
        alone = not call.shapes and call.keys is None and call.name
        groups.setdefault((repr((what, how, call.output_shape)), alone), []).append(call)
    return [_together(group) if group[1:] else group[0] for group in groups.values()]


def standing_for(call: ModelCall, names: Sequence[str]) -> ModelCall:
    """One call that was read in place of several that the file tells of in the same words."""
    if not names[1:]:
        return call
    return replace(call, count=len(names), names=tuple(dict.fromkeys(names))[:MAX_NAMES])


def _together(group: list[ModelCall]) -> ModelCall:
    names = dict.fromkeys(name for call in group for name in call.names or (call.name,))
    times = [call.time_us for call in group if call.time_us is not None]
    return replace(
        group[0],
        count=sum(call.count for call in group),
        names=tuple(names)[:MAX_NAMES],
        time_us=round(sum(times), 6) if times else None,
        side_us=round(sum(call.side_us for call in group), 6),
    )
