"""What an operator offers the search for a better tiling: the fields to vary, and their values."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from math import prod
from typing import Any

from npu_ops.core.boxes import cdiv, round_up

# Tiling fields that change together. None leaves a field to follow from the others.
Setting = Mapping[str, Any]
# For each thing that can vary, its settings near one plan. The search takes them in this order.
Tunable = Mapping[str, Sequence[Setting]]

_SCALES = (2, 0.5, 4, 0.25, 1.5, 0.75, 16, 0.0625)


def core_counts(cores: int) -> list[int]:
    """core_counts(48) is 48, 36, 24, 12, 6, 3, 1: a small call gains by starting fewer."""
    counts = [cores, cdiv(3 * cores, 4), *(cores >> i for i in range(1, cores.bit_length()))]
    return list(dict.fromkeys(counts))


def sizes_near(now: int, length: int, unit: int = 1, others: int = 1, cores: int = 1) -> list[int]:
    """Other sizes for the pieces of a length: as even as whole units allow.

    Beside larger and smaller ones come those that give the cores equal numbers of tiles, where the
    other axes make `others` tiles of each piece.
    """
    pieces = cdiv(length, max(now, 1))
    rounds = cdiv(pieces * others, cores)
    counts = [turns * cores // others for turns in (rounds, rounds - 1, rounds + 1, 1, 2, 4)]
    counts += [1, *(round(pieces * scale) for scale in _SCALES)]
    sizes = (round_up(cdiv(length, count), unit) for count in counts if count > 0)
    return [size for size in dict.fromkeys(sizes) if 0 < size != now]


def boxes_near(
    now: Sequence[int], lengths: Sequence[int], units: Sequence[int], cores: int
) -> list[list[int]]:
    """Other tile shapes: one axis resized, or one doubled at the cost of another."""
    pieces = list(map(cdiv, lengths, now))

    def box(sizes: Mapping[int, int]) -> list[int]:
        return [round_up(sizes[i], units[i]) if i in sizes else n for i, n in enumerate(now)]

    resized = [
        box({axis: size})
        for axis, length in enumerate(lengths)
        for size in sizes_near(now[axis], length, units[axis], prod(pieces) // pieces[axis], cores)
    ]
    traded = [
        box({grown: min(by * now[grown], lengths[grown]), cut: cdiv(now[cut], by)})
        for grown, cut in permutations(range(len(now)), 2)
        for by in (2, 8)
        if now[grown] < lengths[grown] and now[cut] > units[cut]
    ]
    return resized + traded
