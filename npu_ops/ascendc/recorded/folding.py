"""Which instructions of a long iteration to show, so that a window has few steps at any size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.steps import elide


class Stretch(NamedTuple):
    start: int
    stop: int
    repeats: int  # the rounds of a loop that it stands for


def shown(sites: NDArray[Any], whole: Stretch, budget: int) -> Iterator[Stretch]:
    """Stretches of `sites`, in order, that leave out the middle rounds of loops past the budget.

    The first site that comes again begins the rounds of the outermost loop.
    """
    start, stop, repeats = whole
    while stop - start > budget:
        part = sites[start:stop]
        again = np.bincount(part)[part] > 1
        if not again.any():
            break
        rounds = (start + np.flatnonzero(part == part[again.argmax()])).tolist()
        yield Stretch(start, rounds[0], repeats)
        fitting = budget * (len(rounds) - 1) // (rounds[-1] - rounds[0])
        kept = dict(elide(len(rounds) - 1, min(max(fitting, 4), 8)))
        # Two rounds stand for those left out, since a ping and a pong need not take equally long.
        last = max(kept, key=kept.__getitem__)
        if kept[last] > 1:
            kept[last - 1] = kept[last] = kept[last] // 2 + 1
        for index, times in kept.items():
            one = Stretch(rounds[index], rounds[index + 1], repeats * times)
            yield from shown(sites, one, budget // len(kept))
        start = rounds[-1]
    yield Stretch(start, stop, repeats)
