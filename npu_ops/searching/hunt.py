"""The order in which shapes are tried, and the shrinking of one that fails."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from math import prod
from time import monotonic

from npu_ops import planning
from npu_ops.core.errors import CaseError
from npu_ops.searching import lengths
from npu_ops.searching.family import Family, Point
from npu_ops.searching.lengths import MOST_ELEMENTS
from npu_ops.searching.trials import Examiner, Trial

MOST_INSTRUCTIONS = 500_000  # that we expect of one shape, or it is left out
EDGE_SHARE = 0.75  # of the shapes, at most; the rest mix lengths on all axes
REFUSAL_COST = 0.125  # in shapes, since only the host code runs
LONG_ROWS = (1001, 4001)
DRAWS = 20  # for each shape that is wanted, after which a family counts as used up
EVERY_EXTENT = 8  # shrinking tries all those up to this


class Hunt:
    def __init__(self, family: Family, examiner: Examiner, seconds: float) -> None:
        self.family, self.examiner = family, examiner
        self.trials: dict[Point, Trial] = {}
        self.too_long: set[Point] = set()
        self.out_of_time = False
        self._deadline = monotonic() + seconds
        self._spent = 0.0  # of the shapes that are wanted
        self._instructions: dict[Point, int] = {}
        self._tiles: dict[int, list[int]] = {}  # by dtypes, from the largest call that has run
        self._largest: dict[int, int] = {}
        self._most = max(MOST_ELEMENTS, family.size(family.given))
        self._branch = cache(self._find_branch)

    def trial(self, point: Point, however_long: bool = False) -> Trial | None:
        """None for a shape that is not worth its time."""
        if point in self.trials:
            return self.trials[point]
        if not 0 < (size := self.family.size(point)) <= self._most:
            return None
        if self.trials and monotonic() > self._deadline:
            self.out_of_time = True
            return None
        if not however_long and self._expected(point) > MOST_INSTRUCTIONS:
            self.too_long.add(point)
            return None
        self.too_long.discard(point)
        self.trials[point], done = self.examiner.trial(self.family.call(point))
        self._spent += REFUSAL_COST if self.trials[point].status == "refused" else 1
        if done and done.trace:
            self._instructions[point] = len(done.trace.instructions)
            if size > self._largest.get(point.dtypes, 0):
                width = lengths.element_size(self.family, point.dtypes)
                self._largest[point.dtypes] = size
                self._tiles[point.dtypes] = lengths.tiles_in(done.trace, width)
        return self.trials[point]

    def _expected(self, point: Point) -> float:
        """The least that any run so far gives, if instructions grow as each extent does."""

        def scaled(other: Point) -> float:
            pairs = zip(point.extents, other.extents, strict=True)
            return self._instructions[other] * prod(max(mine / its, 1) for mine, its in pairs)

        return min(map(scaled, self._instructions), default=0)

    def first_failure(self, shapes: int) -> Point | None:
        for point in self._points(shapes):
            trial = self.trial(point, however_long=point.extents == self.family.given.extents)
            if trial and trial.status == "failed":
                return point
            if self._spent >= shapes or self.out_of_time:
                break
        return None

    def _points(self, shapes: int) -> Iterator[Point]:
        family, cores = self.family, self.family.case.soc.vector_cores
        choices = range(len(family.dtypes))
        yield from (family.given._replace(dtypes=each) for each in choices)
        if not family.names:
            return

        def of_dtypes(dtypes: int) -> Iterator[Point]:
            edges = lengths.edges(family, dtypes)
            yield from lengths.with_lengths(family, dtypes, edges[:3])
            yield from self._full(dtypes)
            tiles = lengths.around(self._tiles.get(dtypes, ()), cores)
            streams = [lengths.with_lengths(family, dtypes, each) for each in (edges[3:], tiles)]
            yield from lengths.in_turn([*streams, self._switches(dtypes)])

        for point in lengths.in_turn(map(of_dtypes, choices)):
            if self._spent >= shapes * EDGE_SHARE:
                break
            yield point
        tiles = lengths.around(self._tiles.get(0, ()), cores)
        yield from islice(lengths.mixed(family, lengths.edges(family, 0) + tiles), DRAWS * shapes)

    def _full(self, dtypes: int) -> Iterator[Point]:
        """Shapes past one core's UB, then past half of every core's, which show the whole tile."""
        family, chip = self.family, self.family.case.soc
        given = family.given._replace(dtypes=dtypes)
        one = chip.ub_bytes // lengths.element_size(family, dtypes)
        for total in (one, one * chip.vector_cores // 2):
            for axis in dict.fromkeys((0, len(family.names) - 1)):
                rest = max(family.size(given.at(axis, 1)), 1)
                yield given.at(axis, min(total, MOST_ELEMENTS - 2 * rest) // rest + 1 | 1)
        if len(family.names) > 1:  # many rows that are also long
            ones = Point((1,) * len(family.names), dtypes)
            for width in LONG_ROWS:
                yield ones.at(len(family.names) - 1, width).at(0, 4 * one // width | 1)

    def _find_branch(self, point: Point) -> object:
        """The tiler's key; None where it refuses the call."""
        with suppress(CaseError):
            if self.family.size(point):
                tiling = planning.unchecked(self.family.call(point)).tiling
                return tiling and tiling.key
        return None

    def _switches(self, dtypes: int) -> Iterator[Point]:
        """Both sides of an extent at which the tiler takes another key, or starts to refuse."""
        given = self.family.given._replace(dtypes=dtypes)
        for axis in reversed(range(len(given.extents))):
            base = Point((1,) * len(given.extents), dtypes).at(axis, given.extents[axis])
            base = base if self._branch(base) is not None else given
            usual = self._branch(base)
            for far in (self._most // max(self.family.size(base.at(axis, 1)), 1), 1):
                near = given.extents[axis]
                if self._branch(base.at(axis, far)) == usual:
                    continue
                while abs(far - near) > 1:
                    middle = (near + far) // 2
                    same = self._branch(base.at(axis, middle)) == usual
                    near, far = (middle, far) if same else (near, middle)
                yield from (base.at(axis, near), base.at(axis, far), given.at(axis, near))

    def shrunk(self, point: Point) -> Point:
        """The smallest call that we can find with one of the same errors."""
        ids = {each.id for each in self.trials[point].errors}

        def fails(other: Point) -> bool:
            trial = self.trial(other, however_long=True)
            return bool(trial and ids & {each.id for each in trial.errors})

        while (smaller := self._smaller(point, fails)) != point:
            point = smaller
        return point

    def _smaller(self, point: Point, fails: Callable[[Point], bool]) -> Point:
        """Failure is not monotonic in an extent, so small ones are tried before halving."""
        family, axes = self.family, range(len(point.extents))

        def rank(other: Point) -> tuple[int, ...]:
            return family.size(other), *other.extents

        def least(others: Iterable[Point]) -> Point:
            below = sorted({each for each in others if rank(each) < rank(point)}, key=rank)
            return next(filter(fails, below), point)

        ones = point._replace(extents=(1,) * len(axes))
        point = least([ones, *(ones.at(axis, prod(point.extents)) for axis in axes)])
        tiles = lengths.around(self._tiles.get(point.dtypes, ()), family.case.soc.vector_cores)
        short = [*range(1, EVERY_EXTENT + 1), *lengths.edges(family, point.dtypes), *tiles]
        for axis in axes:
            point = least(point.at(axis, extent) for extent in short)
            for power in reversed(range(point.extents[axis].bit_length())):
                extent = point.extents[axis]
                steps = chain([extent - 2**power], [extent // 2 + 1] * (extent > 2**power))
                point = least(point.at(axis, each) for each in steps if each > 0)
        return point
