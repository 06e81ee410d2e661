"""What Improve answers: a few tilings, each with its gain, its reason and its constants."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from npu_ops.core import report
from npu_ops.core.case import Case
from npu_ops.core.decisions import Finding, figures_text
from npu_ops.core.plan import Plan
from npu_ops.core.words import byte_size, count, duration, percent
from npu_ops.improving.search import Candidate
from npu_ops.planning import plan

NOTABLE = 1.04  # a smaller ratio explains nothing


@dataclass(frozen=True, kw_only=True)
class Offer:
    case: Case
    fix: Mapping[str, Any]  # keys of the case to replace, as in a finding
    estimate_us: float
    gain: float  # an estimate too: the time before over the time after
    reason: str
    constants: str  # C++: the fields that are set, and those that change with them
    notes: tuple[Finding, ...] = ()  # only with `allow_notes`

    @property
    def tiling(self) -> dict[str, Any]:
        return dict(self.case.tiling or {})

    @property
    def plan(self) -> Plan[Any]:
        return plan(self.case)

    @property
    def headline(self) -> str:
        gain, time = gain_text(self.gain), duration(self.estimate_us)
        if not self.tiling:
            return f"An estimated {gain} the speed ({time}) with the default tiling."
        return f"An estimated {gain} the speed ({time}) with {figures_text(self.tiling)}."

    def to_dict(self) -> dict[str, Any]:
        keys = ("tiling", "fix", "estimate_us", "gain", "reason", "constants")
        notes = [note._asdict() for note in self.notes]
        return dict(report.json_data({key: getattr(self, key) for key in keys} | {"notes": notes}))


@dataclass(frozen=True, kw_only=True, repr=False)
class Advice:
    summary: str
    estimate_us: float | None = None  # of the tiling that gains are measured against
    offers: tuple[Offer, ...] = ()  # the fastest first
    tried: int = 0
    withheld: bool = False  # a faster tiling has notes, so only `allow_notes` offers it

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"offers": [offer.to_dict() for offer in self.offers]}

    def __repr__(self) -> str:
        lines = [self.summary]
        for number, offer in enumerate(self.offers, 1):
            notes = [f"Note: {note.message}" for note in offer.notes]
            body = [offer.reason, *notes, *offer.constants.splitlines()]
            lines += ["", f"{number}. {offer.headline}", *(f"   {line}" for line in body)]
        return "\n".join(lines)


def gain_text(gain: float) -> str:
    """gain_text(1.644) is "1.64x"; gain_text(5012.3) is "5,010x"."""
    return f"{float(f'{gain:.3g}'):,.10g}x"


def offer(case: Case, before: Candidate, after: Candidate, fastest: Candidate) -> Offer:
    """`case` is the caller's, whose tiling is that of `before` unless it has an error."""
    given, data = after.plan.case.tiling or {}, after.tiling.data
    own = before.tiling.data if before.plan.case == case else {}
    reasons = list(_reasons(before, after)) or ["Small savings on several pipes add up."]
    return Offer(
        case=after.plan.case,
        fix=case.changes_to(after.plan.case),
        estimate_us=after.time_us,
        gain=before.time_us / after.time_us,
        reason=" ".join([*reasons, *_savings(fastest, after)]),
        constants="\n".join(
            _constant(name, value)
            for name, value in data.items()
            if name in given or own.get(name) != value
        ),
        notes=after.findings,
    )


def _constant(name: str, value: int | list[int]) -> str:
    values = [value] if isinstance(value, int) else value
    kind = "uint32_t" if all(0 <= each < 2**32 for each in values) else "int64_t"
    if isinstance(value, int):
        return f"constexpr {kind} {name} = {value};"
    return f"constexpr {kind} {name}[] = {{{', '.join(map(str, value))}}};"


def _savings(fastest: Candidate, other: Candidate) -> Iterator[str]:
    """Why an offer is worth listing after the fastest."""
    (fields, cores, size), (more_fields, more_cores, more_size) = other.needs, fastest.needs
    if size < more_size:
        yield f"Its buffers take {byte_size(size)} where offer 1's take {byte_size(more_size)}."
    if cores < more_cores:
        yield f"It leaves {count(more_cores - cores, 'more core')} free than offer 1."
    if fields < more_fields:
        yield "It sets fewer fields than offer 1."


def _reasons(before: Candidate, after: Candidate) -> Iterator[str]:
    """What differs between the two estimates, in the direction that saves time."""
    old, new = before.estimate, after.estimate
    if (template := after.tiling.template) != before.tiling.template:
        yield f"It runs as {template} instead of {before.tiling.template}, which is another kernel."
    cores, were = after.tiling.working_cores, before.tiling.working_cores
    if cores > were:
        yield f"{cores} cores share the work instead of {were}."
    if old.launch_us - new.launch_us > (before.time_us - after.time_us) / 5:
        yield (
            f"Starting {count(after.tiling.tiles.cores, 'core')} instead of"
            f" {before.tiling.tiles.cores} saves {duration(old.launch_us - new.launch_us)}."
        )
    if old.core_us < NOTABLE * new.core_us:
        if old.memory_us > NOTABLE * new.memory_us:
            yield "Fewer bytes pass through global memory."
        return
    tiles, more = sum(after.tiling.counts), sum(before.tiling.counts)
    if more > 1.25 * tiles:
        yield f"There are fewer tiles to start: {tiles:,} instead of {more:,}."
    pipe = old.busiest_pipe
    if old.busy_us[pipe] > NOTABLE * (busy := new.busy_us.get(pipe, 0)):
        yield (
            f"On the busiest core, {pipe} works for {duration(busy)} instead of"
            f" {duration(old.busy_us[pipe])}."
        )
    pipe = new.busiest_pipe
    if new.busy_us[pipe] / new.core_us > 0.1 + max(old.busy_us.values()) / old.core_us:
        yield (
            f"The pipes overlap better: {pipe} is busy {percent(new.busy_us[pipe], new.core_us)} of"
            f" the time instead of {percent(old.busy_us.get(pipe, 0), old.core_us)}."
        )
