"""Faults of a tiling, found by arithmetic: gaps, overlaps, overruns, overflows and idle cores."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from npu_ops.core.assignment import Segment, segments
from npu_ops.core.boxes import box_text, cdiv, size
from npu_ops.core.chips import Chip
from npu_ops.core.decisions import Finding, Severity
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.tiles import Grid, Partition
from npu_ops.core.tiling import BUSY_SHARE, Tiling
from npu_ops.core.words import count, runs, span

SHOWN = 4  # places that a message spells out
PLACES = 64  # places that a finding carries


def findings(tiling: Tiling, chip: Chip, known: Sequence[Finding] = ()) -> list[Finding]:
    """Only the user's own tiling can have errors; a built-in one always covers its output.

    `known` are the operator's own findings. Idle cores or a full memory that they explain are
    not reported again.
    """
    if not tiling.has_tiles:
        return []
    users = tiling.fidelity == "user"
    explained = {each.place.get("memory") for each in known if each.id == "overflow"}
    overflows = _memory_overflows(tiling, chip, "error" if users else "warning")
    found = [each for each in overflows if each.place["memory"] not in explained]
    if users:
        found += _slot_overflows(tiling)
        for partition in tiling.tiles.partitions():
            found += _partition_faults(partition)
        found += _too_many_cores(tiling)
        found += _uneven_shares(tiling)
    if all(finding.id != "idle_cores" for finding in known):
        found += _idle_cores(tiling)
    return found


def _partition_faults(partition: Partition) -> Iterator[Finding]:
    inside, outside = [], []
    for piece in segments(partition.spans, partition.length):
        if piece.start >= 0 and piece.stop <= partition.length:
            inside.append(piece)
        elif piece.holders:
            outside.append(piece)
    # A tile that holds no element may be skipped or repeated without harm.
    inside = [p for p in inside if len(p.holders) != 1 and size(partition.region(p.start, p.stop))]
    if gaps := [piece for piece in inside if not piece.holders]:
        yield _finding("gap", partition, gaps, f"Never written: {_places(partition, gaps)}")
    if shared := [piece for piece in inside if len(piece.holders) > 1]:
        yield _finding(
            "overlap", partition, shared, f"Written more than once: {_places(partition, shared)}"
        )
    if outside:
        over = [piece.stop - partition.length for piece in outside if piece.start >= 0]
        under = -min(piece.start for piece in outside)
        reach = f"{count(max(over), partition.noun)} past the end" if over else ""
        reach = reach or f"{count(under, partition.noun)} before the start"
        whole = count(partition.length, partition.noun)
        message = f"The tiling runs {reach} of {whole}: {_places(partition, outside)}"
        yield _finding("out_of_bounds", partition, outside, message)


def _places(partition: Partition, pieces: list[Segment]) -> str:
    def place(piece: Segment) -> str:
        where = span(piece.start, piece.stop)
        if not (partition.by_core and piece.holders):
            return where
        if len(piece.holders) == 2:
            return f"{where} (cores {piece.holders[0]} and {piece.holders[1]})"
        return f"{where} (core{'s' if piece.holders[1:] else ''} {runs(piece.holders)})"

    more = f" and {len(pieces) - SHOWN} more ranges" if len(pieces) > SHOWN else ""
    several = len(pieces) > 1 or pieces[0].stop - pieces[0].start > 1
    return f"{partition.noun}{'s' * several} {', '.join(map(place, pieces[:SHOWN]))}{more}"


def _finding(id: str, partition: Partition, pieces: list[Segment], message: str) -> Finding:
    region = [box for piece in pieces[:PLACES] for box in partition.region(piece.start, piece.stop)]
    place: dict[str, Any] = {
        "unit": partition.noun,
        "ranges": [[piece.start, piece.stop] for piece in pieces[:PLACES]],
        "count": sum(piece.stop - piece.start for piece in pieces),
        "region": [[list(span) for span in box] for box in region],
    }
    if partition.by_core:
        place["cores"] = sorted({core for piece in pieces for core in piece.holders})
    if region and partition.noun != "element" and len(pieces) <= PLACES:
        where = box_text(region[0]) + (" and more" if region[1:] else "")
        message += f", which is {count(size(region), 'output element')} at {where}"
    return Finding(id, "error", f"{message}.", place)


def _memory_overflows(tiling: Tiling, chip: Chip, severity: Severity) -> Iterator[Finding]:
    for memory, reserved in reserved_bytes(tiling.allocations).items():
        capacity = chip.capacity(memory)
        if capacity is not None and reserved > capacity:
            buffers = [a for a in tiling.allocations if a.memory == memory and a.reserved]
            parts = ", ".join(
                f"{a.name} {a.slots} x {a.size}" if a.slots > 1 else f"{a.name} {a.size}"
                for a in buffers
            )
            ends = accumulate(a.reserved for a in buffers)
            crossing = next(
                (a.name for a, end in zip(buffers, ends, strict=True) if end > capacity), ""
            )
            place = {
                "memory": memory,
                "bytes": reserved,
                "capacity": capacity,
                "buffers": {a.name: a.reserved for a in buffers},
                "excess": reserved - capacity,
                "crossing": crossing,
            }
            message = (
                f"The buffers take {reserved} of {capacity} bytes of {memory}, which is"
                f" {reserved - capacity} too many; {crossing} is the first that crosses the end."
                f" In bytes they are {parts}."
            )
            yield Finding("overflow", severity, message, place)


def _slot_overflows(tiling: Tiling) -> Iterator[Finding]:
    """Tiles that outgrow a buffer of fixed size, looked for among the largest and at both ends."""
    working = [core for core, tiles in enumerate(tiling.counts) if tiles]
    if not working or not tiling.record:
        return
    worst: dict[str, tuple[int, int, int]] = {}
    sizes: dict[str, int] = {}
    samples = {(working[0], 0), (working[-1], max(tiling.counts[working[-1]] - 2, 0))}
    samples.update(tiling.tiles.largest() if isinstance(tiling.tiles, Grid) else ())
    for core, first in sorted(samples | {(working[len(working) // 2], 0)}):
        program = tiling.program(core, first, 2)
        for step in program.steps:
            for access in step.accesses:
                end = access.end
                if end > worst.get(access.buffer, (program.buffers[access.buffer].size,))[0]:
                    worst[access.buffer] = (end, core, step.iteration)
                    sizes[access.buffer] = program.buffers[access.buffer].size
    if worst:
        parts = "; ".join(
            f"{name} gets {end} of {sizes[name]} bytes, {end - sizes[name]} too many"
            f" (core {core}, iteration {iteration})"
            for name, (end, core, iteration) in worst.items()
        )
        place = {
            "buffers": {name: end for name, (end, _, _) in worst.items()},
            "cores": sorted({core for _, core, _ in worst.values()}),
        }
        yield Finding("overflow", "error", f"A tile outgrows its buffers: {parts}.", place)


def _too_many_cores(tiling: Tiling) -> Iterator[Finding]:
    if (launched := tiling.tiles.cores) > tiling.chip_cores:
        message = (
            f"The launch asks for {count(launched, 'core')}, but the chip has {tiling.chip_cores}: "
            "the rest must wait their turn, and a barrier across all of them would hang."
        )
        place = {"cores": list(range(max(tiling.chip_cores, 0), launched))}
        yield Finding("too_many_cores", "warning", message, place)


def _uneven_shares(tiling: Tiling) -> Iterator[Finding]:
    """A grid's tiles can go to any core. Rounding alone never doubles a core's even share."""
    total, most, working = sum(tiling.counts), max(tiling.counts, default=0), tiling.working_cores
    if isinstance(tiling.tiles, Grid) and working and most > 2 * cdiv(total, working):
        core = tiling.counts.index(most)
        message = (
            f"Core {core} takes {most:,} of the {total:,} tiles, and the launch waits for it."
            f" An even share among these {working} cores is {cdiv(total, working):,}."
        )
        yield Finding("uneven_shares", "warning", message, {"cores": [core]})


def _idle_cores(tiling: Tiling) -> Iterator[Finding]:
    working = tiling.working_cores
    cores = count(max(tiling.chip_cores, tiling.tiles.cores), "core")
    headline = f"{working} of {cores} work{'s' * (working == 1)}"
    if idle := [core for core, tiles in enumerate(tiling.counts) if not tiles]:
        launched = f"core{'s' * (len(idle) > 1)} {runs(idle)}"
        message = f"{headline}: the work runs out before {launched}, launched with nothing to do."
        severity: Severity = "warning" if tiling.fidelity == "user" else "note"
        yield Finding("idle_cores", severity, message, {"cores": idle})
    elif tiling.why_idle and working < BUSY_SHARE * tiling.chip_cores:
        place = {"cores": list(range(working, tiling.chip_cores))}
        total, most = sum(tiling.counts), max(tiling.counts)
        # A grid's tiles can go to any core, so with enough of them only their shares are at fault.
        if isinstance(tiling.tiles, Grid) and total >= tiling.chip_cores:
            message = (
                f"{headline}, though the {total:,} tiles are enough for all:"
                f" core {tiling.counts.index(most)} takes {most:,} of them."
            )
            severity = "note" if tiling.fidelity == "model" else "warning"
            yield Finding("idle_cores", severity, message, place)
        else:
            yield Finding("idle_cores", "note", f"{headline}: {tiling.why_idle}.", place)
