from math import prod

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npu_ops.core.assignment import RoundRobin, Shares
from npu_ops.core.boxes import disjoint, flat_region, slices
from npu_ops.core.steps import elide
from npu_ops.core.tiles import Cut, Grid, cut

shapes = st.lists(st.integers(1, 4), max_size=4)
spans = st.tuples(st.integers(0, 6), st.integers(0, 6)).map(lambda pair: tuple(sorted(pair)))


def painted(shape, region):
    counts = np.zeros(shape, int)
    for box in region:
        counts[slices(box)] += 1
    return counts


@given(shapes, st.integers(-3, 260), st.integers(-3, 260))
def test_a_flat_range_becomes_boxes_that_hold_it_once(shape, start, stop):
    want = [int(start <= position < stop) for position in range(prod(shape))]
    assert painted(shape, flat_region(shape, start, stop)).ravel().tolist() == want


@given(st.lists(st.tuples(spans, spans), max_size=5))
def test_disjoint_keeps_the_union(boxes):
    assert (painted((6, 6), disjoint(boxes)) == (painted((6, 6), boxes) > 0)).all()


@given(st.lists(spans, max_size=5), st.integers(-1, 8))
def test_the_lowest_core_owns_an_item(shares, item):
    holders = [core for core, (start, stop) in enumerate(shares) if start <= item < stop]
    core, position = Shares(tuple(shares)).owner(item)
    assert core == (holders[0] if holders else -1)
    assert not holders or position == item - shares[core][0]


@given(st.integers(1, 50), st.integers(1, 7), st.integers(1, 5))
def test_round_robin_owners_and_loads(length, factor, cores):
    line = cut("x", [length], factor)
    grid = Grid((line,), RoundRobin(cores, line.outer), lambda region: {})
    want = np.arange(length) // factor % cores
    assert (grid.owner([np.arange(length)])[0] == want).all()
    assert [grid.stored(core) for core in range(cores)] == [sum(want == c) for c in range(cores)]


cuts = st.builds(
    Cut,
    st.just("x"),
    st.lists(st.integers(1, 3), min_size=1, max_size=2).map(tuple),
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(-1, 6),
)


@given(st.lists(cuts, min_size=1, max_size=2), st.integers(0, 3))
def test_a_literal_grid_owns_exactly_what_its_tiles_store(axes, dropped):
    total = prod(axis.outer for axis in axes)
    grid = Grid(tuple(axes), Shares(((0, total - dropped),)), lambda region: {})
    shape = sum((axis.extents for axis in axes), ())
    boxes = [box for i in range(grid.count(0)) for box in grid.tile(0, i).output]
    assert (painted(shape, boxes) == (grid.owner(tuple(np.indices(shape)))[0] == 0)).all()
    assert grid.stored(0) == painted(shape, boxes).sum()


@given(st.integers(0, 1000), st.integers(3, 9))
def test_an_elided_loop_keeps_its_length_and_its_parity(count, keep):
    shown = elide(count, keep)
    assert sum(repeats for _, repeats in shown) == count
    assert [index % 2 for index, _ in shown] == [n % 2 for n in range(len(shown))]
    assert len(shown) <= keep + 1
