"""From either entry to the launches, and whether a kernel can serve them."""

from typing import NamedTuple

from npu_ops.core.decisions import Draft, Finding, Launch
from npu_ops.core.errors import CaseError, Refused
from npu_ops.ops.pad import aclnn, limits, routing
from npu_ops.ops.pad.case import PadCase


class Dispatch(NamedTuple):
    launches: tuple[Launch, ...] = ()
    broken: tuple[Finding, ...] = ()  # the limits that the call breaks
    has_values: bool = False
    refusal: str = ""

    @property
    def on_ai_core(self) -> bool:
        engines = {launch.engine for launch in self.launches}
        return engines == {"AI_CORE"} and not self.broken

    @property
    def route(self) -> list[tuple[str, str]]:
        """Each kernel with its engine, once."""
        return list(dict.fromkeys((launch.kernel, launch.engine) for launch in self.launches))

    @property
    def words(self) -> str:
        steps = (f"{kernel} on {engine}" for kernel, engine in self.route)
        return ", then ".join(steps) or "no kernel"


def dispatch(case: PadCase, draft: Draft) -> Dispatch:
    """Record the rules in `draft`, or raise the vendor's refusal."""
    routing.infer_shape(case, draft)
    if case.entry == "aclnn":
        launches = aclnn.launches(case, draft)
    else:
        call = (case.mode, len(case.x.shape), case.x.dtype, case.paddings_contiguous)
        launches = [routing.route(draft, case.soc.family, *call)]
    undefined = tuple(limits.without_values(case, launched=bool(launches)))
    known = launches and min(case.x.shape, default=0) >= 0
    unserved = tuple(limits.without_kernel(case, launches[0])) if known else ()
    return Dispatch(tuple(launches), undefined + unserved, not undefined)


def what_if(case: PadCase, **changes: object) -> Dispatch:
    """The dispatch of a neighbouring case, which may lie past our own limits."""
    try:
        return dispatch(case.replace(**changes), Draft())
    except Refused as refusal:
        return Dispatch(refusal=refusal.message)
    except CaseError as error:
        return Dispatch(refusal=str(error))
