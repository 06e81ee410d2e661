"""From the machine's sightings to findings."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from npu_ops.ascendc.checks.messages import catalogue, worded
from npu_ops.ascendc.checks.record import OPERATIONS, RunRecord, Sighting
from npu_ops.ascendc.machine import arithmetic, casts
from npu_ops.ascendc.machine.faults import ROW_MASK, FaultKind, Parameter
from npu_ops.ascendc.machine.layout import UB_BYTES
from npu_ops.ascendc.machine.queues import pipes_of
from npu_ops.ascendc.machine.types import NAMES
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.trace import Mode, Site
from npu_ops.core.words import count


def _key(seen: Sighting) -> str:
    return seen.fault.name.lower()


def _lack(variant: arithmetic.Variant) -> tuple[str, dict[str, str]]:
    """The message for a call that the A2 does not have, and its values."""
    formula, source, target = variant.instruction.formula, variant.dtype, variant.target
    values = {"source": source, "target": target}
    if formula == "Compare" and source == "int32":
        return "no_comparison", {"mode": arithmetic.COMPARISONS[variant.mode % 6]}
    if formula != "Cast":
        dtypes = arithmetic.FORMULAS[formula].dtypes.split()
        return "no_dtype", values | {"dtypes": ", ".join(dtypes)}
    if modes := casts.LEGAL.get((source, target)):
        mode, legal = casts.Rounding(variant.mode % 7), ", ".join(each.name for each in modes)
        return "no_cast_mode", values | {"mode": mode.name, "modes": legal}
    steps = [via for first, via in casts.LEGAL if first == source and (via, target) in casts.LEGAL]
    return ("no_direct_cast", values | {"step": steps[-1]}) if steps else ("no_cast", values)


def _values(record: RunRecord, key: str, seen: Sighting, at: int) -> dict[str, Any]:
    """For a message that will stand at the site `at`."""
    values: dict[str, Any] = {
        "call": OPERATIONS[seen.op].name,
        "core": seen.core,
        "origin": record.line(seen.site, at),
        "other": record.line(seen.other, at),
        "buffer": "the stack buffer",
        "size": UB_BYTES,
        "ub_bytes": UB_BYTES,
    }
    if seen.buffer >= 0:
        buffer, other = (record.trace.buffers[max(n, 0)] for n in (seen.buffer, seen.other_buffer))
        values |= {"buffer": buffer.name, "size": buffer.size}
        values |= {"other_buffer": other.name, "other_size": other.size}
    names = catalogue()[key].get("figures", "").split()
    for name, figure in zip(names, (seen.a, seen.b, seen.c), strict=False):
        match name:
            case "pair":
                values[name] = "_".join(pipes_of(figure))
            case "parameter":
                values[name] = Parameter(figure).name
            case "dtype":
                values[name] = NAMES.get(figure, f"type {figure}")
            case "barrier":
                values[name] = record.line(figure, at)
            case "end":
                values |= {name: figure, "excess": figure - UB_BYTES}
            case "stop":
                values |= {name: figure, "beyond": figure - values["size"]}
            case _:
                values[name] = figure
    return values


def _say(
    record: RunRecord,
    keys: list[str],
    seen: Sighting,
    sites: tuple[int, int],
    more: Mapping[str, Any] = {},
    **place: Any,
) -> Finding:
    """At the first of the `sites`, with `more` values than the sighting has."""
    values = {**_values(record, keys[0], seen, sites[0]), **more}
    own: dict[str, Any] = {
        "count": seen.count,
        "core": seen.core,
        "instruction": max(seen.instruction, 0),
    }
    if seen.buffer >= 0:
        own["buffers"] = [values["buffer"]]
    return record.finding(keys, values, *sites, **own | place)


def _nearest_store(record: RunRecord, buffer: int, offset: int) -> tuple[int, int, int]:
    """The site, core and instruction of the store nearest before a gap, or else after it."""
    accesses = record.trace.accesses
    stores = accesses.compress((accesses["buffer"] == buffer) & (accesses["mode"] != Mode.READ))
    if not len(stores):
        return 0, 0, 0
    starts = stores["start"] - record.trace.buffers[buffer].start
    distances = np.where(starts <= offset, offset - starts, starts + 2**40)
    instruction = int(stores["instruction"][np.argmin(distances)])
    row = record.trace.instructions[instruction]
    return int(row["site"]), int(row["core"]), instruction


def _output_values(record: RunRecord, use: Sighting) -> tuple[int, dict[str, Any]]:
    region = record.region(use.buffer)
    elements = -(-use.d // element_bytes(region.dtype))
    first, last = (record.element(use.buffer, at) for at in (use.b, use.c - 1))
    return elements, {
        "tensor": region.name,
        "elements": count(elements, "byte" if region.role == "buffer" else "element"),
        "first": first,
        "span": f"at {first}" if first == last else f"between {first} and {last}",
    }


def _uses(record: RunRecord, use: Sighting) -> Iterator[Finding]:
    """Junk is reported where it is used, and what one line has spoilt at that line."""
    origin, user, site = record.origin(use.a), use, use.site
    values: dict[str, Any] = {"user": OPERATIONS[use.op].name}
    place: dict[str, Any] = {"count": use.count}
    if use.fault == FaultKind.OUTPUT_USE:
        place["count"], values = _output_values(record, use)
        place["tensor"], user = values["tensor"], record.sightings[use.a & ROW_MASK]
        site = user.store
    place |= {"core": user.core, "instruction": user.instruction}
    last = len(record.trace.instructions)
    if origin.fault == FaultKind.NEVER_STORED and not site:
        if record.region(use.buffer).role != "partial":
            site, place["core"], place["instruction"] = _nearest_store(record, use.buffer, use.b)
            yield _say(record, ["unwritten"], use, (site, 0), values, order=last, **place)
        return
    if _key(origin) not in catalogue() or _has_error(record, origin):
        return
    id = catalogue()[_key(origin)]["id"]
    if id in ("junk_output", "stale_output"):
        values["use"], order = record.line(site, site), origin.instruction if origin.site else last
        keys = [_key(origin), _key(use)]
        yield _say(record, keys, origin, (site, origin.site), values, order=order, **place)
        return
    sites = origin.site, origin.other
    cause, other = sites[::-1] if origin.fault == FaultKind.DESTROYED else sites
    values["use"], keys = (
        record.line(site, cause),
        [_key(origin), _key(use) if site else "left_out"],
    )
    yield _say(record, keys, origin, (cause, other), values)
    if id == "tail_dropped":
        keys = ["tail_junk" if site else "tail_unwritten"]
        yield _say(record, keys, origin, (site or cause, 0), values, order=last, **place)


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
        first = late[0]._replace(a=max(seen.a for seen in late), other=stop.site, op=stop.op)
        place = {"count": 1, "core": stop.core, "instruction": max(stop.instruction, 0)}
        yield _say(record, ["overflow"], first, (first.site, stop.site), {}, **place)
        return
    if late:
        first = late[0]._replace(a=max(seen.a for seen in late))
        yield _say(record, ["unused_overflow"], first, (first.site, 0))
    if stop:
        yield _say(record, ["ub_range"], stop, (stop.site, 0))


def _crash(seen: Sighting, message: str, site: Site) -> Finding:
    place = {"core": seen.core, "instruction": max(seen.instruction, 0)}
    line = {"file": site.file, "line": site.line} if site.line else {}
    return worded(["trap"], {"crash": message}, place | line | {"order": seen.instruction + 1})


def findings(record: RunRecord, scalar_uses: list[Sighting]) -> Iterator[Finding]:
    yield from _overflow(record)
    exhausted = set()  # pairs of pipes: once their ids are gone, every later line lacks one too
    for seen in record.sightings:
        sites = seen.site, seen.other
        match seen.fault:
            case FaultKind.OUTPUT_USE | FaultKind.ADDRESS_USE | FaultKind.SCALAR_USE:
                if seen.fault != FaultKind.SCALAR_USE or seen in scalar_uses:
                    yield from _uses(record, seen)
            case FaultKind.TRAP if record.machine.crash:
                yield _crash(seen, *record.machine.crash)
            case FaultKind.UNSUPPORTED:
                key, values = _lack(arithmetic.Variant.of(seen.a))
                yield _say(record, [key], seen, sites, values)
            case FaultKind.NINTH_EVENT:
                if seen.a not in exhausted:
                    exhausted.add(seen.a)
                    yield _say(record, [_key(seen)], seen, sites)
            case fault if fault > FaultKind.UB_RANGE and fault != FaultKind.OVERFLOW:
                yield _say(record, [_key(seen)], seen, sites)
