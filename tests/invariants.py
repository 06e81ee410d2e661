"""What must hold of every operator's plan, checked by brute force on small cases."""

from itertools import product

import numpy as np

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import size, slices
from npu_ops.core.occupancy import live_ranges


def all_tiles(plan):
    tiles = plan.tiling.tiles
    return [tiles.tile(c, i) for c, count in enumerate(plan.tiling.counts) for i in range(count)]


def write_counts(plan):
    counts = np.zeros(plan.outputs[0].shape, int)
    for tile in all_tiles(plan):
        for box in tile.output:
            counts[slices(box)] += 1
    return counts


def assert_tiles_cover_once(plan):
    """Each element has one tile, and `owner` and `stored` agree with the tiles."""
    assert (write_counts(plan) == 1).all()
    shape = plan.outputs[0].shape
    cores, iterations = plan.tiling.tiles.owner(tuple(np.indices(shape)))
    stored = [0] * plan.tiling.tiles.cores
    for tile in all_tiles(plan):
        stored[tile.core] += size(tile.output)
        for box in tile.output:
            assert (cores[slices(box)] == tile.core).all()
            assert (iterations[slices(box)] == tile.iteration).all()
            assert plan.owner([start for start, _ in box]) == (tile.core, tile.iteration)
    assert stored == [plan.tiling.tiles.stored(core) for core in range(len(stored))]


def assert_buffers_hold(plan):
    """At both ends of the launch, accesses stay in their slots and useful <= live <= reserved."""
    counts = plan.tiling.counts
    working = [core for core, count in enumerate(counts) if count]
    for core in {working[0], working[-1]}:
        for iteration in {0, counts[core] // 2, counts[core] - 1}:
            for name, usage in plan.occupancy(core, iteration).items():
                assert 0 <= usage["useful"] <= usage["live"] <= usage["reserved"], (name, usage)
            program = plan.tiling.program(core, iteration, 2)
            for access in (access for step in program.steps for access in step.accesses):
                assert access.offset + access.size <= program.buffers[access.buffer].size, access


def assert_steps_are_sound(plan):
    """No hazard, and no read of a slot that nothing wrote, however many slots there are."""
    assert_buffers_hold(plan)
    for first, slots in product((0, plan.tiling.counts[0] // 2), (None, 1, 2)):
        program = plan.tiling.program(0, first, 3, slots)
        assert hazards(program) == []
        written = {(life.access.buffer, life.access.turn) for life in live_ranges(program)}
        reads = (a for step in program.steps for a in step.accesses if a.mode == "read")
        assert {(access.buffer, access.turn) for access in reads} <= written


def assert_same_bits(got, want):
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert a.tobytes() == b.tobytes()


def assert_replay_equals_run(case, **inputs):
    assert_same_bits(npu_ops.replay(case, **inputs), npu_ops.run(case, **inputs))
