"""Where bad elements lie: by core, tile, tail, border, channel and offset in the 32-byte block."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import size
from npu_ops.core.decisions import Output
from npu_ops.core.plan import Plan
from npu_ops.core.words import count, numbered, runs, span
from npu_ops.ops import axis_names
from npu_ops.verification import tails
from npu_ops.verification.marks import different, drawn
from npu_ops.verification.spots import (
    TILE_SAMPLE,
    Spots,
    cores_text,
    spatial_axes,
    value_text,
    within,
)

TRIALS = (16, 256)  # elements that must lie in a tail before all are tried
WIDEST = 0.9  # of the tensor, for a place to be worth naming
CHANCE = 0.01  # a pattern is named only if scattered errors would show it more seldom than this


class Pattern(NamedTuple):
    place: str  # such as "on the border"
    share: float  # of the tensor's elements that lie so
    tail: tails.Hole | None = None
    whole_cores: bool = False


class Location(NamedTuple):
    """Counts are scaled up from a sample where `sampled`; `cores` is always complete."""

    spots: Spots
    sentence: str
    pattern: Pattern | None
    sampled: bool
    cores: tuple[int, ...]
    by_core: dict[int, int]
    by_tile: dict[tuple[int, int], int]  # the TILE_SAMPLE worst (core, iteration)
    unowned: int
    tail: int
    border: int
    by_channel: dict[int, int]
    by_block_offset: tuple[int, ...]  # by element within the 32-byte block

    def to_dict(self) -> dict[str, Any]:
        return {
            **{key: value for key, value in self._asdict().items() if key != "spots"},
            "pattern": self.pattern and self.pattern.place,
            "by_core": list(self.by_core.items()),
            "by_tile": [[*tile, bad] for tile, bad in self.by_tile.items()],
            "by_channel": list(self.by_channel.items()),
        }


def channel_axis(plan: Plan[Any], output: Output) -> int | None:
    names = axis_names(plan, output.name, len(output.shape))
    named = [axis for axis, name in enumerate(names) if name.startswith("C")]
    return named[0] if named else 1 if len(output.shape) > 2 else None


def locate(spots: Spots, values: Array | None) -> Location:
    """`values` are what the spots hold."""
    total = spots.total
    scale = total / spots.positions.size

    def tally(labels: Array) -> dict[int, int]:
        pairs = zip(*np.unique(labels, return_counts=True), strict=True)
        return {int(label): round(times * scale) for label, times in pairs}

    cores, by_core = spots.cores, tally(spots.owners[0])
    pairs, which = spots.tiles
    per_tile = np.bincount(which) * (pairs[:, 0] >= 0)
    worst = [at for at in np.argsort(-per_tile, kind="stable")[:TILE_SAMPLE] if per_tile[at]]
    channel, block = channel_axis(spots.plan, spots.output), spots.block
    offsets = tally(spots.positions % block)
    pattern = _best_pattern(spots)
    sentences = _where(spots, pattern), _held(spots, values), _whole_rows(spots), _stored_at(spots)
    return Location(
        spots=spots,
        sentence=" ".join(filter(None, sentences)),
        pattern=pattern,
        sampled=scale > 1,
        cores=cores,
        by_core={core: by_core.get(core, 1) for core in cores},
        by_tile={tuple(pairs[at].tolist()): round(per_tile[at] * scale) for at in worst},
        unowned=by_core.get(-1, 0) if spots.plan.tiling else 0,
        tail=round(spots.in_tail.mean() * total),
        border=round(np.mean(spots.depth == 0) * total),
        by_channel={} if channel is None else tally(spots.index[channel]),
        by_block_offset=tuple(offsets.get(offset, 0) for offset in range(block)),
    )


def _best_pattern(spots: Spots) -> Pattern | None:
    """The pattern that confines the elements most; one in the tiling's terms wins a near tie."""
    total, seen = prod(spots.output.shape), spots.positions.size
    tiled = (*_tail_patterns(spots), *_tiling_patterns(spots), *_lane_patterns(spots))
    weighed = [(p.share, p) for p in tiled] + [(p.share * 8, p) for p in _shape_patterns(spots)]

    def by_chance(pattern: Pattern) -> bool:
        taken = np.arange(min(seen, TILE_SAMPLE))  # without replacement: 12 of 16 on a rim is rare
        return bool(np.prod((max(pattern.share * total, seen) - taken) / (total - taken)) >= CHANCE)

    unlikely = [pair for pair in weighed if pair[1].share < WIDEST and not by_chance(pair[1])]
    return min(unlikely, key=lambda pair: pair[0])[1] if unlikely else None


def _tail_patterns(spots: Spots) -> Iterator[Pattern]:
    def holding(family: tails.Family, these: Spots) -> list[Pattern]:
        return [
            Pattern(f"in {hole.name}", size(hole.region) / (hole.among or prod(hole.shape)), hole)
            for hole in family(these, bool)
            if within(hole.region, hole.shape, these.positions).all()
        ]

    if spots.total >= WIDEST * prod(spots.output.shape):
        return
    trials = [Spots(spots.plan, spots.some(n)) for n in TRIALS if n < spots.positions.size]
    for family in tails.families(spots):
        if all(any(each.share < 1 for each in holding(family, few)) for few in trials):
            yield from holding(family, spots)


def _tiling_patterns(spots: Spots) -> Iterator[Pattern]:
    tiling, total, cores = spots.plan.tiling, prod(spots.output.shape), spots.cores
    if tiling is None:
        return
    core, iteration = spots.owners
    if core.max() < 0:
        yield Pattern("where no tile of this tiling writes", 0)
    if core.min() < 0:
        return
    whose, held = cores_text(cores, tiling), sum(map(tiling.tiles.stored, cores)) / total
    if spots.positions.size < 2 * len(cores):  # any few elements lie on some few cores
        held = max(held, (max(cores) + 1 - min(cores)) / tiling.working_cores)
    yield Pattern(f"on {whose}", held, whole_cores=True)
    pairs, turns = len(spots.tiles[0]), np.unique(iteration)
    if pairs <= TILE_SAMPLE:
        share = sum(size(tiling.tiles.tile(*at).output) for at in spots.tiles[0].tolist()) / total
    else:
        anywhere = Spots(spots.plan, drawn(total, TILE_SAMPLE))
        share = held * float(np.isin(anywhere.owners[1], turns).mean())
    if turns.size * len(cores) == pairs:
        where = f"in {numbered('iteration', turns.tolist())} of {whose}"
        yield Pattern(where, share if spots.positions.size >= 2 * pairs else 1)
    elif pairs <= TILE_SAMPLE:
        where = f"in {pairs} of the {sum(tiling.counts):,} tiles, on {whose}"
        yield Pattern(where, share if spots.positions.size > 4 * pairs else 1)


def _lane_patterns(spots: Spots) -> Iterator[Pattern]:
    offsets = different(spots.positions % spots.block)
    if spots.positions.size >= 4 * len(offsets) and np.ptp(spots.positions) > 2 * spots.block:
        yield Pattern(f"at element {runs(offsets)} of a 32-byte block", len(offsets) / spots.block)


def _shape_patterns(spots: Spots) -> Iterator[Pattern]:
    shape = spots.output.shape
    names = axis_names(spots.plan, spots.output.name, len(shape))
    total, first, last = prod(shape), int(spots.positions.min()), int(spots.positions.max())
    if spots.positions.size > 2:
        yield Pattern(f"at flat positions {span(first, last + 1)}", (last + 1 - first) / total)
    if axes := spatial_axes(shape):
        reach = int(spots.depth.max()) + 1
        inner = prod(max(1 - 2 * reach / shape[axis], 0) for axis in axes)
        where = "on the border" if reach == 1 else f"within {reach} elements of the border"
        yield Pattern(where, 1 - inner)
    for axis, extent in enumerate(shape if len(shape) > 1 else ()):
        used = different(spots.index[axis])
        if spots.positions.size >= 4 * len(used):
            yield Pattern(f"at {names[axis]} = {runs(used)}", len(used) / extent)


def _whole_rows(spots: Spots) -> str:
    """The run of rows that the elements fill, if they do."""
    shape = spots.output.shape
    if len(shape) < 2 or shape[-1] < 2:
        return ""
    start, stop = int(spots.positions[0]) // shape[-1], int(spots.positions[-1]) // shape[-1] + 1
    rows = prod(shape[:-1])
    if stop - start == rows or spots.total < max(0.85 * (stop - start) * shape[-1], 3):
        return ""
    if stop == rows and stop - start > 1:
        return f"They fill the last {stop - start:,} rows, {span(start, stop)}."
    if stop == start + 1:
        return f"They fill row {start} of {rows:,}."
    return f"They fill rows {span(start, stop)} of {rows:,}."


def _stored_at(spots: Spots) -> str:
    """For a user's kernel, the lines that stored the elements."""
    if not (tiling := spots.plan.tiling) or not tiling.site_of:
        return ""
    numbers = np.unique(tiling.site_of(spots.output.name, spots.index)).tolist()
    sites = list(dict.fromkeys(str(tiling.sites[number]) for number in numbers if number >= 0))
    return f"The kernel stores there at {', '.join(sites[:4])}." if sites else ""


def _where(spots: Spots, pattern: Pattern | None) -> str:
    seen, total, output = spots.positions.size, spots.total, spots.output
    if total == 1:
        index = [int(part[0]) for part in spots.index]
        core, iteration = (int(part[0]) for part in spots.owners)
        if core < 0:
            return f"It is at {index}."
        return f"It is at {index} (core {core}, iteration {iteration})."
    if pattern and seen < total:
        return f"All {seen:,} sampled lie {pattern.place}."
    if pattern:
        return f"Both lie {pattern.place}." if total == 2 else f"All {total:,} lie {pattern.place}."
    if total >= WIDEST * prod(output.shape):
        return f"They lie all over {output.name}."
    if spots.cores:
        cores = count(len(spots.cores), "core")
        return f"They lie on {cores}, in no pattern of tile, border, channel or block."
    return "They lie in no pattern of tile, border, channel or block."


def _held(spots: Spots, values: Array | None) -> str:
    """The one value that they all hold, if they do."""
    if values is None or (arrays.bits(values) != arrays.bits(values)[0]).any():
        return ""
    value = value_text(values[0], spots.output.dtype)
    return f"It holds {value}." if spots.total == 1 else f"Each holds {value}."
