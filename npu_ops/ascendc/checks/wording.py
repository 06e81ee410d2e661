"""From the machine's sightings to findings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from npu_ops.ascendc.checks import messages, tag_messages
from npu_ops.ascendc.checks.messages import Message
from npu_ops.ascendc.checks.record import OPERATIONS, RunRecord, Sighting
from npu_ops.ascendc.machine import arithmetic, casts
from npu_ops.ascendc.machine.faults import ROW_MASK, FaultKind, Parameter
from npu_ops.ascendc.machine.layout import UB_BYTES
from npu_ops.ascendc.machine.types import NAMES
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.steps import PIPES
from npu_ops.core.trace import Mode
from npu_ops.core.words import count


def _lack(variant: arithmetic.Variant) -> str:
    name, source, target = variant.instruction.name, variant.dtype, variant.target
    if name == "Cast":
        if modes := casts.LEGAL.get((source, target)):
            return (
                f"Cast from {source} to {target} has no {casts.Rounding(variant.mode % 7).name}, "
                f"so the call does nothing. Use {' or '.join(mode.name for mode in modes[:2])}."
            )
        steps = [
            via for first, via in casts.LEGAL if first == source and (via, target) in casts.LEGAL
        ]
        advice = (
            f"Cast to {steps[-1]} first." if steps else "Cast in steps, through float16 or float32."
        )
        return f"The A2 has no Cast from {source} to {target}. {advice}"
    if variant.instruction.formula == "Compare" and source == "int32":
        mode = arithmetic.COMPARISONS[variant.mode % 6]
        return f"On int32, {name} has only EQ, which it computes for {mode}. Cast to float32 first."
    takes = arithmetic.FORMULAS[variant.instruction.formula].dtypes.replace(" ", ", ")
    return f"The A2 has no {name} on {source}. Cast to one of {takes} first."


def _figures(record: RunRecord, seen: Sighting, at: int) -> dict[str, Any]:
    """`at` is the site at which the message will stand."""
    buffers = record.trace.buffers
    figures: dict[str, Any] = {
        **seen._asdict(),
        "call": OPERATIONS[seen.op].name,
        "at": record.line(seen.site, at),
        "other": record.line(seen.other, at),
        "name": "the stack buffer",
        "other_name": "no queue",
        "size": UB_BYTES,
        "other_size": UB_BYTES,
        "ub": UB_BYTES,
        "excess": seen.a - UB_BYTES,
        "beyond": max(seen.b - seen.c, -seen.a),
        "access": "read" if seen.b == Mode.READ else "write",
        "pair": f"{PIPES[(seen.a >> 3) % len(PIPES)]}_{PIPES[(seen.a & 7) % len(PIPES)]}",
        "dtype": NAMES.get(seen.b, "that type"),
    }
    if seen.buffer >= 0:
        figures |= {"name": buffers[seen.buffer].name, "size": buffers[seen.buffer].size}
    if seen.other_buffer > 0:
        other = buffers[seen.other_buffer]
        figures |= {"other_name": other.name, "other_size": other.size}
    if seen.fault in (FaultKind.PARAMETER, FaultKind.NO_MULTIPLE, FaultKind.TOO_LARGE):
        figures["parameter"] = Parameter(seen.a).name.replace("_", " ")
    elif seen.fault == FaultKind.UNSUPPORTED:
        figures["lack"] = _lack(arithmetic.Variant.of(seen.a))
    elif seen.fault == FaultKind.DOUBLE_SET_BARRIER:
        figures["barrier"] = record.line(seen.c, at)
    return figures


def _say(
    record: RunRecord,
    message: Message,
    seen: Sighting,
    site: int,
    other: int,
    more: str = "",
    **place: Any,
) -> Finding:
    figures = _figures(record, seen, site) | place.pop("figures", {})
    text = " ".join(part.format(**figures) for part in (message.fact, more, message.advice) if part)
    place = {
        "count": seen.count,
        "core": seen.core,
        "instruction": max(seen.instruction, 0),
        **place,
    }
    if seen.buffer >= 0:
        place["buffers"] = [figures["name"]]
    return record.finding(
        message.id.format(**figures), message.severity, text, site, other, **place
    )


def _nearest_store(record: RunRecord, buffer: int, offset: int) -> tuple[int, int, int]:
    """The site, core and instruction of the store nearest before a gap, or else after it."""
    accesses = record.trace.accesses
    stores = accesses[(accesses["buffer"] == buffer) & (accesses["mode"] != Mode.READ)]
    if not len(stores):
        return 0, 0, 0
    starts = stores["start"] - record.trace.buffers[buffer].start
    distances = np.where(starts <= offset, offset - starts, starts + 2**40)
    instruction = int(stores["instruction"][np.argmin(distances)])
    row = record.trace.instructions[instruction]
    return int(row["site"]), int(row["core"]), instruction


def _output_figures(record: RunRecord, use: Sighting) -> tuple[int, dict[str, Any]]:
    region = record.region(use.buffer)
    elements = -(-use.d // element_bytes(region.dtype))
    return elements, {
        "tensor": region.name,
        "elements": count(elements, "byte" if region.role == "buffer" else "element"),
        "first": record.element(use.buffer, use.b),
        "last": record.element(use.buffer, use.c - 1),
    }


def _uses(record: RunRecord, use: Sighting) -> Iterator[Finding]:
    """Junk is reported where it is used, and what one line has spoilt at that line."""
    origin, more = record.origin(use.a), tag_messages.USES[use.fault]
    figures: dict[str, Any] = {"user": OPERATIONS[use.op].name}
    place: dict[str, Any] = {"count": use.count}
    user, site = use, use.site
    if use.fault == FaultKind.OUTPUT_USE:
        place["count"], figures = _output_figures(record, use)
        place["tensor"], user = figures["tensor"], record.sightings[use.a & ROW_MASK]
        site = user.store
    place |= {"core": user.core, "instruction": user.instruction}
    stored, last = bool(site), len(record.trace.instructions)
    if origin.fault == FaultKind.NEVER_STORED and not stored:
        if record.region(use.buffer).role != "partial":
            site, place["core"], place["instruction"] = _nearest_store(record, use.buffer, use.b)
            yield _say(
                record, tag_messages.UNWRITTEN, use, site, 0, figures=figures, order=last, **place
            )
        return
    message = tag_messages.ORIGINS.get(origin.fault)
    if message is None or _has_error(record, origin):
        return
    if message.id in ("junk_output", "stale_output"):
        figures["use"], order = record.line(site, site), origin.instruction if origin.site else last
        yield _say(
            record, message, origin, site, origin.site, more, figures=figures, order=order, **place
        )
        return
    cause = origin.other if origin.fault == FaultKind.DESTROYED else origin.site
    figures["use"], more = record.line(site, cause), more if stored else tag_messages.LEFT_OUT
    other = origin.site if origin.fault == FaultKind.DESTROYED else origin.other
    yield _say(record, message, origin, cause, other, more, figures=figures)
    if message.id == "tail_dropped":
        effect = tag_messages.TAIL_JUNK if stored else tag_messages.TAIL_UNWRITTEN
        yield _say(record, effect, origin, site or cause, 0, figures=figures, order=last, **place)


def _has_error(record: RunRecord, origin: Sighting) -> bool:
    """Junk from far past a tensor's end is reported as that read."""
    return origin.fault == FaultKind.PAST_TENSOR and any(
        seen.fault == FaultKind.GM_READ and seen.site == origin.site for seen in record.sightings
    )


def _overflow(record: RunRecord) -> Iterator[Finding]:
    """An error only if the bytes past the end are used."""
    late = [seen for seen in record.sightings if seen.fault == FaultKind.OVERFLOW]
    stop = next((seen for seen in record.sightings if seen.fault == FaultKind.UB_RANGE), None)
    if stop and any(seen.buffer == stop.buffer for seen in late):
        late = [seen for seen in late if seen.core == stop.core] or late
        first = late[0]._replace(
            a=max(seen.a for seen in late), other=stop.site, op=stop.op, count=1
        )
        first = first._replace(core=stop.core, instruction=stop.instruction)
        yield _say(record, messages.OVERFLOW, first, first.site, stop.site)
        return
    if late:
        first = late[0]._replace(a=max(seen.a for seen in late))
        yield _say(record, messages.UNUSED_OVERFLOW, first, first.site, 0)
    if stop:
        yield _say(record, messages.FAULTS[FaultKind.UB_RANGE], stop, stop.site, 0)


def findings(record: RunRecord, scalar_uses: list[Sighting]) -> Iterator[Finding]:
    yield from _overflow(record)
    exhausted = set()  # pairs of pipes: once their ids are gone, every later line lacks one too
    for seen in record.sightings:
        if seen.fault == FaultKind.NINTH_EVENT:
            if seen.a in exhausted:
                continue
            exhausted.add(seen.a)
        if seen.fault in messages.FAULTS and seen.fault != FaultKind.UB_RANGE:
            yield _say(record, messages.FAULTS[seen.fault], seen, seen.site, seen.other)
        elif seen.fault == FaultKind.TRAP and record.machine.crash:
            message, site = record.machine.crash
            place = {
                "core": seen.core,
                "instruction": max(seen.instruction, 0),
                "order": seen.instruction + 1,
            }
            yield record.finding("crash", "error", message, site, **place)
        elif seen.fault in (FaultKind.OUTPUT_USE, FaultKind.ADDRESS_USE) or seen in scalar_uses:
            yield from _uses(record, seen)
