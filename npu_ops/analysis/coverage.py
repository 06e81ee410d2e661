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
from npu_ops.core.words import cores_at_work, count, numbered, span

SHOWN = 4  # places that a message spells out
PLACES = 64  # places that a finding carries


def findings(
    tiling: Tiling, chip: Chip, known: Sequence[Finding] = (), steps: bool = True
) -> Iterator[Finding]:
    """Only the user's own tiling can have errors; a built-in one always covers its output.

    `known` are the operator's own findings. Idle cores or a full memory that they explain are
    not reported again. The one check that needs `steps` costs most, so it comes last.
    """
    if not tiling.has_tiles:
        return
    users = tiling.fidelity == "user"
    explained = {each.place.get("memory") for each in known if each.id == "overflow"}
    overflows = _memory_overflows(tiling, chip, "error" if users else "warning")
    yield from (each for each in overflows if each.place["memory"] not in explained)
    if users:
        for partition in tiling.tiles.partitions():
            yield from _partition_faults(partition)
        yield from _too_many_cores(tiling)
        yield from _uneven_shares(tiling)
    if all(finding.id != "idle_cores" for finding in known):
        yield from _idle_cores(tiling)
    if users and steps and not tiling.buffers_follow_tiles:
        yield from _slot_overflows(tiling)


def _partition_faults(partition: Partition) -> Iterator[Finding]:
    if _is_one_chain(partition):
        return
    inside, outside = [], []
    for piece in segments(partition.spans, partition.length):
        if piece.start >= 0 and piece.stop <= partition.length:
            inside.append(piece)
        elif piece.holders:
            outside.append(piece)
    # A tile that holds no element may be skipped or repeated without harm.
    inside = [p for p in inside if len(p.holders) != 1 and size(partition.region(p.start, p.stop))]
    if gaps := [piece for piece in inside if not piece.holders]:
        yield _finding("gap", partition, gaps, f"Never written: {_places(partition, gaps)}.")
    if shared := [piece for piece in inside if len(piece.holders) > 1]:
        message = f"Written more than once: {_places(partition, shared)}."
        yield _finding("overlap", partition, shared, message)
    if outside:
        whole, places = count(partition.length, partition.noun), _places(partition, outside)
        if outside[-1].start >= 0:
            reach = count(outside[-1].stop - partition.length, partition.noun)
            message = f"The tiling runs {reach} past the end of {whole}: {places}."
        else:
            reach = count(-outside[0].start, partition.noun)
            message = f"The tiling runs {reach} before the start of {whole}: {places}."
        yield _finding("out_of_bounds", partition, outside, message)


def _is_one_chain(partition: Partition) -> bool:
    """Whether each span starts where the last one stopped, from end to end: most tilings' do."""
    reached = 0
    for start, stop in partition.spans:
        if start != reached or stop < start:
            return False
        reached = stop
    return reached == partition.length


def _places(partition: Partition, pieces: list[Segment]) -> str:
    """Such as "elements 0..15 (cores 0 and 1), 32..47 (core 2)"."""

    def place(piece: Segment) -> str:
        where, cores = span(piece.start, piece.stop), piece.holders
        if partition.by_core and len(cores) == 2:
            return f"{where} (cores {cores[0]} and {cores[1]})"
        return f"{where} ({numbered('core', cores)})" if partition.by_core and cores else where

    shown = [place(piece) for piece in pieces[:SHOWN]]
    shown += [f"and {count(len(pieces) - SHOWN, 'more range')}"] if pieces[SHOWN:] else []
    several = len(pieces) > 1 or pieces[0].stop - pieces[0].start > 1
    return f"{partition.noun}{'s' * several} {', '.join(shown)}"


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
    if region and len(pieces) <= PLACES and not partition.of_elements:
        elements, first = count(size(region), "output element"), box_text(region[0])
        if region[1:]:
            message = f"{message} That is {elements}, the first of them at {first}."
        else:
            message = f"{message} That is {elements} at {first}."
    return Finding(id, "error", message, place)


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
    sizes = {buffer.name: buffer.size for buffer in tiling.allocations}
    worst: dict[str, tuple[int, int, int]] = {}
    samples = {(working[0], 0), (working[-1], max(tiling.counts[working[-1]] - 2, 0))}
    samples.update(tiling.tiles.largest() if isinstance(tiling.tiles, Grid) else ())
    for core, first in sorted(samples | {(working[len(working) // 2], 0)}):
        for step in tiling.program(core, first, 2).steps:
            for access in step.accesses:
                name, end = access.buffer, access.end
                if end > sizes[name] and end > worst.get(name, (0,))[0]:
                    worst[name] = (end, core, step.iteration)
    if worst:
        sentences = (
            f"In iteration {iteration} of core {core}, {name} gets {end} of {sizes[name]} bytes,"
            f" {end - sizes[name]} too many."
            for name, (end, core, iteration) in worst.items()
        )
        message = " ".join(["A tile outgrows its buffers.", *sentences])
        place = {
            "buffers": {name: end for name, (end, _, _) in worst.items()},
            "cores": sorted({core for _, core, _ in worst.values()}),
        }
        yield Finding("overflow", "error", message, place)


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
    working, counts, chip_cores = tiling.working_cores, tiling.counts, tiling.chip_cores
    severity: Severity = "note"
    if working < len(counts):
        idle = [core for core, tiles in enumerate(counts) if not tiles]
        reason = f"The work runs out before {numbered('core', idle)}, launched with nothing to do."
        severity = "warning" if tiling.fidelity == "user" else "note"
    elif tiling.why_idle and working < BUSY_SHARE * chip_cores:
        idle, reason = list(range(working, chip_cores)), tiling.why_idle
        # A grid's tiles can go to any core, so with enough of them only their shares are at fault.
        if isinstance(tiling.tiles, Grid) and sum(counts) >= chip_cores:
            reason = (
                f"The {sum(counts):,} tiles are enough for all, but core"
                f" {counts.index(max(counts))} takes {max(counts):,} of them."
            )
            severity = "note" if tiling.fidelity == "model" else "warning"
    else:
        return
    message = f"{cores_at_work(working, max(chip_cores, len(counts)))} {reason}"
    yield Finding("idle_cores", severity, message, {"cores": idle})
