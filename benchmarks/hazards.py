"""The race checker, on a flat add with and without its flags."""

from dataclasses import replace
from functools import partial

import numpy as np

import npu_ops
from benchmarks.timing import best_seconds
from npu_ops.analysis.ordering import switch_off, syncs
from npu_ops.analysis.races import races
from npu_ops.core.steps import Program
from npu_ops.core.trace import Trace, trace_of

TILES = 500  # of three steps each


def add(tiles: int, flags: bool) -> Program:
    x = {"shape": [128 * tiles], "dtype": "float16"}
    tiling = {"blockDim": 1, "tileLength": 128, "bufferNum": 2}
    plan = npu_ops.plan({"op": "add", "x": x, "y": x, "tiling": tiling})
    assert plan.tiling
    program = plan.tiling.program(0, 0, tiles)
    return program if flags else switch_off(program, syncs(program))


def on_cores(program: Program, cores: int) -> Trace:
    one, _ = trace_of(program, range(len(program.steps)))
    instructions, accesses = np.tile(one.instructions, cores), np.tile(one.accesses, cores)
    instructions["core"] = np.arange(cores).repeat(len(one.instructions))
    accesses["instruction"] += np.arange(cores).repeat(len(one.accesses)) * len(one.instructions)
    return replace(one, instructions=instructions, accesses=accesses)


def afresh(trace: Trace) -> object:
    """A trace remembers its races, and a copy does not."""
    return races(replace(trace))


def main() -> None:
    for flags in (True, False):
        print(f"\nHazards of an add {'with' if flags else 'without'} its flags")
        for program in (add(TILES, flags), add(10 * TILES, flags)):
            check = partial(npu_ops.hazards, program)
            seconds, found = best_seconds({"": check})[""], len(check())
            print(f"  {len(program.steps):>10,} steps {seconds * 1e3:10.1f} ms {found:6} hazards")
        for trace in (on_cores(add(TILES, flags), cores) for cores in (100, 1000)):
            size, seconds = len(trace.instructions), best_seconds({"": partial(afresh, trace)})[""]
            print(f"  {size:>10,} instructions, {size / seconds / 1e6:.0f} million a second")


if __name__ == "__main__":
    main()
