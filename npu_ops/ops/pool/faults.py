"""The ways that people get adaptive max pooling wrong, each a variation around the one kernel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, bits
from npu_ops.core.boxes import Box, cdiv, extents, halved, ravel, slices, unravel, whole
from npu_ops.core.layouts import packed
from npu_ops.core.operator import Fault
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Grid
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.threads import spread
from npu_ops.ops.pool.case import PoolCase, Problem, problem_of
from npu_ops.ops.pool.values import INFINITY_BITS, pool_job
from npu_ops.ops.pool.windows import Windows

# By form: what the kernel does, and its windows for an input and an output extent.
WINDOW_RULES: dict[str, tuple[str, Callable[[int, int], Windows]]] = {
    "floor_end": (
        "The windows end at floor((o+1)*I/O), not at its ceiling.",
        lambda i, o: Windows(i, 0, i, o),
    ),
    "stride_long": (
        "The windows have the fixed stride I//O and the kernel I-(O-1)*stride.",
        lambda i, o: Windows(i // o, 0, i - (o - 1) * (i // o), 1),
    ),
    "stride_floor": (
        "The windows have I//O as both stride and kernel.",
        lambda i, o: Windows(i // o, 0, i // o, 1),
    ),
    "stride_ceil": (
        "The windows have the fixed stride I//O and the kernel ceil(I/O).",
        lambda i, o: Windows(i // o, 0, cdiv(i, o), 1),
    ),
    "length_ceil": (
        "The windows all have the length ceil(I/O).",
        lambda i, o: Windows(i, 0, cdiv(i, o) * o, o),
    ),
    "length_floor": (
        "The windows all have the length I//O.",
        lambda i, o: Windows(i, 0, i // o * o, o),
    ),
}
INDEX_BASES = {
    "tensor": "Indices count from the start of the tensor.",
    "sample": "Indices count from the start of the sample.",
    "window": "Indices count within the window.",
    "corner": "Indices count from the window's first element.",
    "plane": "Indices count within one H x W plane.",
    "tile": "Indices count from the tile's first element.",
}
KEPT_BOXES = 8
SLAB = 2**18  # input elements that are copied at a time, so that the copy stays in the cache
FOLD_ADVICE = (
    "Fold in d, h, w order, and take a candidate if it is greater than the best or is NaN."
)

Pool = Callable[[Box], Arrays]


@compiled
def _lower_nans(start: int, stop: int, source: Array, target: Array, lowest: int) -> None:
    """Copy bit patterns, with `lowest`, those of -inf, for every NaN."""
    sign = 1 << 8 * source.itemsize - 1
    source, target = source[start:stop], target[start:stop]
    for at in range(source.size):
        target[at] = lowest if source[at] | sign > lowest else source[at]


@dataclass(frozen=True)
class _Pooling:
    """The right result for any box, and the pieces that the variations are made of."""

    problem: Problem
    x: Array

    def pool(self, box: Box, windows: Sequence[Windows] | None = None) -> Arrays:
        problem = self.problem
        rules = windows or problem.windows
        return pool_job(problem.shape, problem.dtype, rules, box, problem.index_dtype)(self.x)

    def corners(self, box: Box) -> Arrays:
        """Each window's first element, and its index."""
        return self.pool(box, [rule._replace(reach=rule.lead) for rule in self.problem.windows])

    def is_nan(self, values: Array) -> Array:
        width = 8 * values.itemsize
        size = values.view(f"u{values.itemsize}") & (2 ** (width - 1) - 1)
        return np.asarray(size > INFINITY_BITS[self.problem.dtype] >> (32 - width))

    def without_nans(self, box: Box) -> Arrays:
        """As if every NaN were -inf. Only the input under the box is copied."""
        if not self.is_nan((right := self.pool(box))[0]).any():
            return right
        under = self.problem.under(box)
        held = bits(self.x[slices(under)]).ravel()
        held.setflags(write=False)  # one compiled kernel then serves read-only inputs too
        part = np.empty(extents(under), self.x.dtype)
        lowest = bits(np.array(-np.inf, part.dtype))[()]
        spread(_lower_nans, part.size, SLAB, held, bits(part).ravel(), lowest)
        rules = map(Windows.counted_from, self.problem.windows, (start for start, _ in under[-3:]))
        local = (*whole(part.shape[:-3]), *box[-3:])
        y, found = pool_job(part.shape, self.problem.dtype, list(rules), local)(part)
        return y, self._indices(under, unravel(found, part.shape[-3:]))

    def reordered(self, box: Box, order: Sequence[int], backwards: bool) -> Arrays:
        """Folded with the axes nested in `order`. Adaptive windows are their own mirror image."""
        problem, lead = self.problem, len(box) - 3
        under = problem.under(box)
        spans, origins = list(box[-3:]), [start for start, _ in under[-3:]]
        mirror = (slice(None),) * lead + (slice(None, None, -1 if backwards else 1),) * 3
        if backwards:
            spans = [(n - b, n - a) for n, (a, b) in zip(problem.outputs, spans, strict=True)]
            origins = [n - b for n, (_, b) in zip(problem.inputs, under[-3:], strict=True)]
        axes = (*range(lead), *(lead + axis for axis in order))
        part = packed(self.x[slices(under)][mirror].transpose(axes))
        rules = [problem.windows[axis].counted_from(origins[axis]) for axis in order]
        local = (*whole(part.shape[:-3]), *(spans[axis] for axis in order))
        results = pool_job(part.shape, problem.dtype, rules, local)(part)
        y, found = (each.transpose(np.argsort(axes))[mirror] for each in results)
        places = dict(zip(order, unravel(found, part.shape[-3:]), strict=True))
        sizes = extents(under[-3:])
        point = [sizes[a] - 1 - places[a] if backwards else places[a] for a in range(3)]
        return np.ascontiguousarray(y), self._indices(under, point)

    def _indices(self, under: Box, point: Sequence[Array]) -> Array:
        shifted = [place + start for place, (start, _) in zip(point, under[-3:], strict=True)]
        return np.ascontiguousarray(ravel(shifted, self.problem.inputs), self.problem.index_dtype)

    def edges(self, box: Box) -> tuple[list[Array], list[Array]]:
        """The starts and the lengths of the box's windows along D, H and W, ready to broadcast."""
        pairs = list(zip(np.ogrid[slices(box[-3:])], self.problem.windows, strict=True))
        starts = [o * rule.step // rule.divisor for o, rule in pairs]
        stops = [(o * rule.step + rule.reach) // rule.divisor for o, rule in pairs]
        return starts, list(map(np.subtract, stops, starts))


def _in_slabs(pooling: _Pooling, work: Callable[[Box], Arrays], box: Box) -> Arrays:
    """`work` on a few channels at a time."""
    if prod(extents(box[:-3])) <= 1 or prod(extents(pooling.problem.under(box))) <= SLAB:
        return work(box)
    axis, parts = halved(box)
    halves = [_in_slabs(pooling, work, part) for part in parts]
    return tuple(np.concatenate(pair, axis) for pair in zip(*halves, strict=True))


def faults(plan: Plan[PoolCase], inputs: Inputs) -> Iterator[Fault]:
    pooling = _Pooling(problem_of(plan), inputs["x"])
    yield from _window_rules(pooling)
    right = lru_cache(KEPT_BOXES)(pooling.pool)  # most variations start from it, on the same boxes
    yield from _tie_orders(pooling, right)
    yield from _nans_ignored(pooling)
    yield from _starting_values(pooling, right)
    yield from _zero_lanes(pooling, right)
    yield from _index_bases(pooling, right, plan)


def _either(condition: Array, these: Arrays, those: Arrays) -> Arrays:
    return tuple(np.where(condition, a, b) for a, b in zip(these, those, strict=True))


def _window_rules(pooling: _Pooling) -> Iterator[Fault]:
    problem = pooling.problem
    advice = "Run each window from floor(o*I/O) up to, but not including, ceil((o+1)*I/O)."
    if not problem.divisible:
        for form, (message, rule) in WINDOW_RULES.items():
            windows = list(map(rule, problem.inputs, problem.outputs))
            compute = partial(pooling.pool, windows=windows)
            yield Fault("window_rule", form, message, advice, compute)


def _tie_orders(pooling: _Pooling, right: Pool) -> Iterator[Fault]:
    def reordered(order: Sequence[int], backwards: bool) -> Pool:
        work = partial(pooling.reordered, order=order, backwards=backwards)
        return lru_cache(KEPT_BOXES)(partial(_in_slabs, pooling, work))

    def mixed(numbers_backwards: bool, box: Box) -> Arrays:
        turned = pooling.is_nan(right(box)[0]) != numbers_backwards
        return _either(turned, backwards(box), right(box)) if turned.any() else right(box)

    backwards, w_first = reordered((0, 1, 2), True), reordered((2, 1, 0), False)
    fault = partial(Fault, "tie_order", advice=FOLD_ADVICE)
    message = "Of equal maxima the last wins, as with >= in place of >."
    yield fault("last_wins", message, compute=partial(mixed, True))
    yield fault("first_nan", "Of several NaNs the first wins.", compute=partial(mixed, False))
    message = "The fold runs backwards: the last of equal maxima wins, and the first NaN."
    yield fault("backwards", message, compute=backwards)
    message = "Ties go to the lowest w, then h, then d: the axes are folded in the wrong order."
    yield fault("w_first", message, compute=w_first)


def _nans_ignored(pooling: _Pooling) -> Iterator[Fault]:
    skipping = lru_cache(KEPT_BOXES)(partial(_in_slabs, pooling, pooling.without_nans))

    def from_first(box: Box) -> Arrays:
        first = pooling.corners(box)
        return _either(pooling.is_nan(first[0]), first, skipping(box))

    message = "The fold has no NaN test and starts at -inf, so it skips every NaN."
    yield Fault("nan_ignored", "from_infinity", message, FOLD_ADVICE, skipping)
    message = "The fold has no NaN test, so a NaN counts only as a window's first element."
    yield Fault("nan_ignored", "from_first", message, FOLD_ADVICE, from_first)


def _starting_values(pooling: _Pooling, right: Pool) -> Iterator[Fault]:
    """A fold that takes only what is greater than its first value, and may never take any."""

    def starting(start: Array, index: int | None, box: Box) -> Arrays:
        y, indices = right(box)
        unmoved = pooling.corners(box)[1] if index is None else np.full_like(indices, index)
        with np.errstate(invalid="ignore"):
            return _either(y <= start, (np.full_like(y, start), unmoved), (y, indices))

    zero, infinity = (np.array([value], pooling.x.dtype) for value in (0, -np.inf))
    lowest = (bits(infinity) - 1).view(infinity.dtype)
    starts = [
        ("zero_in_max", "zero", "The fold starts at 0.", zero),
        ("max_start", "lowest", "The fold starts at the lowest finite value, not at -inf.", lowest),
        ("max_start", "infinity", "The fold starts at -inf with no index.", infinity),
    ]
    indices = {
        None: "A window with nothing greater gives that value, at the window's first index.",
        0: "A window with nothing greater gives that value, at index 0.",
        -1: "A window with nothing greater gives that value, at index -1.",
    }
    advice = "Start the fold with the window's first element and its index."
    for id, name, mistake, start in starts:
        for index, result in indices.items():
            if index is not None or start is not infinity:
                form = name if index is None else f"{name}_at_{index}"
                run = partial(starting, start[0], index)
                yield Fault(id, form, f"{mistake} {result}", advice, run)


def _zero_lanes(pooling: _Pooling, right: Pool) -> Iterator[Fault]:
    problem = pooling.problem

    def padded(reached: Callable[[Array, Array], Array], box: Box) -> Arrays:
        (y, indices), (starts, lengths) = right(box), pooling.edges(box)
        with np.errstate(invalid="ignore"):
            return np.where((y < 0) & reached(starts[2], lengths[2]), np.zeros_like(y), y), indices

    width, block = problem.inputs[2], problem.block
    places: dict[str, tuple[str, Callable[[Array, Array], Array]]] = {
        "every_window": ("every window", lambda start, length: length > 0),
        "short_block": ("windows that end inside a 32-byte block", lambda _, n: n % block > 0),
        "row_end": ("the last window of each row", lambda start, length: start + length == width),
    }
    advice = "Fill spare lanes and row padding with -inf, or mask them out."
    for form, (windows, reached) in places.items():
        message = f"Zero-filled lanes take part in {windows}, so negative maxima become 0."
        yield Fault("zero_in_max", form, message, advice, partial(padded, reached))


def _index_bases(pooling: _Pooling, right: Pool, plan: Plan[PoolCase]) -> Iterator[Fault]:
    problem = pooling.problem
    volume, tiles = prod(problem.inputs), plan.tiling and plan.tiling.tiles
    factors = [cut.factor for cut in tiles.cuts[1:]] if isinstance(tiles, Grid) else []

    def channel(box: Box, axes: int) -> Array:
        places = np.ogrid[slices((*box[:-3], *whole((1, 1, 1))))][:-3]
        return np.asarray(ravel(places[-axes:], problem.channels[-axes:]))

    def in_window(box: Box, indices: Array) -> Array:
        starts, lengths = pooling.edges(box)
        point = map(np.subtract, unravel(indices, problem.inputs), starts)
        return np.asarray(ravel(list(point), lengths))  # type: ignore[arg-type]

    def from_tile(box: Box, indices: Array) -> Array:
        places = zip(np.ogrid[slices(box[-3:])], factors, problem.windows, strict=True)
        origin = [o // factor * factor * rule.step // rule.divisor for o, factor, rule in places]
        return np.asarray(indices - ravel(origin, problem.inputs))

    bases: dict[str, Callable[[Box, Array], Array]] = {
        "tensor": lambda box, at: at + volume * channel(box, 2),
        "sample": lambda box, at: at + volume * channel(box, 1),
        "window": in_window,
        "corner": lambda box, at: at - pooling.corners(box)[1],
        "plane": lambda box, at: at % prod(problem.inputs[1:]),
    }
    if factors:
        bases["tile"] = from_tile

    def rebased(base: Callable[[Box, Array], Array], box: Box) -> Arrays:
        y, indices = right(box)
        return y, base(box, indices).astype(indices.dtype)

    advice = "An index is d*H*W + h*W + w within the element's own channel."
    for form, base in bases.items():
        yield Fault("index_base", form, INDEX_BASES[form], advice, partial(rebased, base))
