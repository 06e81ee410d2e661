"""How a kernel's few axes stand for the many of a caller's tensors."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import Region, flat_region


class MergedAxes(NamedTuple):
    """A sum of [32, 256, 169] over axes 0 and 2 has the groups (1,) and (0, 2): [256, 5408]."""

    span: tuple[int, ...]  # what tiles cut: the input of a reduction, else the result
    groups: tuple[tuple[int, ...], ...]  # the caller's axes behind each of the kernel's
    reduced: tuple[int, ...] = ()
    keepdim: bool = True

    @property
    def reduced_group(self) -> int:
        return next(k for k, group in enumerate(self.groups) if set(self.reduced) <= set(group))

    @property
    def result_extents(self) -> list[tuple[int, ...]]:
        """The result's extents, in order, that belong to each of the kernel's axes."""
        stops = [max(group, default=-1) + 1 for group in self.groups]
        return [
            tuple(
                1 if axis in self.reduced else self.span[axis]
                for axis in range(start, stop)
                if self.keepdim or axis not in self.reduced
            )
            for start, stop in zip([0, *stops], stops, strict=False)
        ]

    def merged(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A tensor's shape in the kernel's axes. A lower rank is padded with 1s on the left."""
        padded = (1,) * (len(self.span) - len(shape)) + tuple(shape)
        return tuple(prod(padded[axis] for axis in group) for group in self.groups)

    def tile_shape(self, given: Sequence[int]) -> tuple[int, ...]:
        """With an entry for each of the caller's axes, a tile shape is in those; else in ours."""
        if len(given) < len(self.span) or len(self.groups) == len(self.span):
            return tuple(given)
        if min(given, default=1) < 1:
            return (min(given),) * len(self.groups)
        return self.merged(list(map(min, given, self.span)))

    def slab(self, staged: Region, start: int, stop: int) -> Region:
        """Of an input region that spans the reduced axes, positions [start, stop) along them."""
        parts = flat_region([self.span[axis] for axis in self.reduced], start, stop)
        cuts = [dict(zip(self.reduced, part, strict=True)) for part in parts]
        return tuple(
            tuple(cut.get(axis, span) for axis, span in enumerate(box))
            for box in staged
            for cut in cuts
        )


def neighbours(kinds: Sequence[Hashable | None]) -> list[tuple[int, ...]]:
    """Runs of axes of one kind. An axis of kind None, whose extent is 1, joins any run."""
    groups: list[tuple[int, ...]] = []
    last = None
    for axis, kind in enumerate(kinds):
        if not groups or (None not in (kind, last) and kind != last):
            groups.append(())
        groups[-1] += (axis,)
        last = last if kind is None else kind
    return groups


def of_broadcast(span: tuple[int, ...], shapes: Sequence[Sequence[int]], merge: bool) -> MergedAxes:
    """Neighbouring axes become one where each operand is stretched along all of them or none."""
    padded = [(1,) * (len(span) - len(shape)) + tuple(shape) for shape in shapes]
    kinds = [
        None if extent == 1 else tuple(shape[axis] == 1 for shape in padded)
        for axis, extent in enumerate(span)
    ]
    return MergedAxes(span, tuple(neighbours(kinds if merge else range(len(span)))))


def of_reduction(
    span: tuple[int, ...], reduced: tuple[int, ...], keepdim: bool, merge: bool
) -> MergedAxes:
    """All reduced axes become one, which stands where the last of them did."""
    kinds = [axis in reduced or (None if n == 1 else False) for axis, n in enumerate(span)]
    groups = neighbours(kinds if merge else range(len(span)))
    kept = [group for group in groups if set(group).isdisjoint(reduced)]
    folded = tuple(axis for group in groups if group not in kept for axis in group)
    return MergedAxes(span, tuple(sorted([*kept, folded], key=lambda g: g[-1:])), reduced, keepdim)
