"""Loads that never move on. They break no rule, so they are named only if the values are wrong."""

from collections.abc import Iterator, Mapping
from math import prod

import numpy as np

from npu_ops.ascendc.recorded.iterations import Iterations
from npu_ops.ascendc.recorded.regions import element_runs, merged
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.trace import Mode


def stuck_loads(iterations: Iterations, inputs: Mapping[str, Tensor]) -> Iterator[str]:
    """A sentence for each line that keeps to one place of an input, part of which is not loaded."""
    trace = iterations.trace
    for name, tensor in inputs.items():
        starts, stops, loads = element_runs(trace, trace.accesses, name, tensor, [Mode.READ])
        size, sites = prod(tensor.shape), trace.instructions["site"][loads]
        unread = size + int(np.subtract(*merged(starts, stops)).sum())
        for site in np.unique(sites) if unread else ():
            tiles, firsts = _least(iterations.tile_of[loads[sites == site]], starts[sites == site])
            when, times = _repeats(iterations.place(tiles)[0], firsts)
            # An operand that all share, if loaded short, has no room for a second whole place.
            if when and (times == 2 or 2 * unread > size):
                yield (
                    f"{trace.sites[site]}: This loads {name} from the same place {when}, and "
                    f"{unread:,} of its {size:,} values are never loaded."
                )


def _repeats(cores: Array, firsts: Array) -> tuple[str, int]:
    """When and how often, from each tile's core, ascending, and the first element that it loads."""
    same_core, moves = np.diff(cores) == 0, np.diff(firsts) != 0
    if same_core.any() and not moves[same_core].any():
        return "in every iteration", int(np.bincount(cores).max())
    _, of_cores = _least(cores, firsts)
    return "on every core" * (of_cores.size > 1 and not np.ptp(of_cores)), of_cores.size


def _least(keys: Array, values: Array) -> tuple[Array, Array]:
    """Each key in ascending order, with the least of its values."""
    order = np.lexsort((values, keys))
    distinct, at = np.unique(keys[order], return_index=True)
    return distinct, values[order[at]]
