"""Improve: the few valid tilings of a case that our estimate rates best."""

from collections.abc import Iterator, Sequence
from typing import Any

from npu_ops.core.case import integer
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import count, duration, listed
from npu_ops.improving.offers import Advice, Offer, gain_text, offer
from npu_ops.improving.search import Candidate, TilingSearch, timed
from npu_ops.ops import operator
from npu_ops.planning import CaseLike, checked, default_plans, parse_case

LEAST_GAIN = 1.05  # less is within the error of extending a few tiles to all
MOST_CHECKS = 16  # of the candidates that the search itself had no need to check


def improve(case: CaseLike | Plan[Any], most: int = 3, allow_notes: bool = False) -> Advice:
    """Search the tilings of a case, and offer up to `most` that are estimated to be faster.

    No offer has a finding. With `allow_notes` it may have notes, but still no warning or error.
    """
    case = case.case if isinstance(case, Plan) else parse_case(case)
    if integer(most) < 1:
        raise CaseError(f"most is {most}, but Improve offers at least 1 tiling")
    if not operator(case.op).tunable:
        return Advice(summary="Improve needs to know all of a kernel, as it does a built-in one.")
    own = checked(case)
    if own.error:
        raise Refused(own.error, own.message)
    plans = [own] * own.ok + [each for each in default_plans(case) if case.changes_to(each.case)]
    starts = [start for start in map(timed, plans) if start]
    if not starts:
        return Advice(summary=f"There is no tiling to time. {own.why_no_buffers}".strip())
    if own.ok and starts[0].plan is not own:
        return Advice(summary=f"This tiling has no steps to time. {own.why_no_buffers}".strip())

    search = TilingSearch(found=list(starts))
    for start in sorted(starts, key=lambda each: each.time_us):
        search.descend(start)
    before = starts[0]
    faster = [each for each in search.found if _beats(each, starts)]
    best = list(_worth_offering(faster, most, allow_notes))
    offers = tuple(offer(case, before, each, best[0]) for each in best)

    bar = min([before.time_us, *(each.time_us for each in best)]) / LEAST_GAIN
    noted = next(_worth_offering([each for each in faster if each.time_us < bar], 1, True), None)
    return Advice(
        summary=" ".join(_summary(own.ok, before, search.tried + 1, offers, noted)),
        estimate_us=before.time_us,
        offers=offers,
        tried=search.tried + 1,
        withheld=bool(noted),
    )


def _summary(
    own_is_ok: bool, before: Candidate, tried: int, offers: Sequence[Offer], noted: Candidate | None
) -> Iterator[str]:
    """`noted` is a faster tiling that is withheld for its notes."""
    time, tilings = duration(before.time_us), count(tried, "tiling")
    if own_is_ok:
        yield f"This tiling takes an estimated {time}."
    else:
        yield f"Your tiling has an error, so gains are over the default tiling's estimated {time}."
    if offers:
        yield f"The best of {tilings} tried has an estimated {gain_text(offers[0].gain)} the speed."
    else:
        yield f"Of {tilings} tried, none is both faster and free of findings."
    if noted:
        ids = listed(dict.fromkeys(each.id for each in noted.findings))
        yield (
            f"One with an estimated {gain_text(before.time_us / noted.time_us)} the speed has the"
            f" note {ids}, so it is offered only if you allow notes."
        )
    elif not offers and before.estimate.limit == "GM":
        yield "Memory bandwidth sets its pace, which no tiling changes."


def _beats(candidate: Candidate, starts: list[Candidate]) -> bool:
    """It is clearly faster than the first start, and no slower than the defaults after it.

    Leaving cores idle must gain clearly too: no profile shows that a few can fill the memory bus.
    """
    cores = candidate.tiling.working_cores
    return all(
        candidate.time_us * (LEAST_GAIN if i == 0 or cores < start.tiling.working_cores else 1)
        <= start.time_us
        for i, start in enumerate(starts)
    )


def _worth_offering(found: list[Candidate], most: int, allow_notes: bool) -> Iterator[Candidate]:
    """The fastest, then each next fastest that needs far less of something than all before it."""
    taken: list[Candidate] = []
    checks = 0
    for each in sorted(found, key=lambda each: (each.time_us, each.needs)):
        if len(taken) == most or checks == MOST_CHECKS:
            return
        if not allow_notes and each.plan.findings:
            continue
        if all(any(map(_far_less, each.needs, other.needs)) for other in taken):
            checks += 1
            if each.sound and (allow_notes or not each.findings):
                taken.append(each)
                yield each


def _far_less(mine: int, other: int) -> bool:
    return mine < other and 4 * mine <= 3 * other
