"""Half-open ranges, the boxes they span, and regions made of boxes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

Span = tuple[int, int]
Box = tuple[Span, ...]
Region = tuple[Box, ...]


def cdiv(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return cdiv(value, multiple) * multiple


def round_down(value: int, multiple: int) -> int:
    return value // multiple * multiple


def least(a: Any, b: Any) -> Any:
    """min, for integers or integer arrays."""
    return b + (a < b) * (a - b)


def largest(most: int, holds: Callable[[int], bool]) -> int:
    """The largest of 1..most that holds, or 1. What holds of a number must hold of those below."""
    low = 1
    while low < most:
        probe = cdiv(low + most, 2)
        low, most = (probe, most) if holds(probe) else (low, probe - 1)
    return low


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same indices as disjoint ascending ranges, none of them empty."""
    ranges: list[Span] = []
    for low, high in sorted(span for span in spans if span[0] < span[1]):
        if ranges and low <= ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(high, ranges[-1][1]))
        else:
            ranges.append((low, high))
    return ranges


def whole(shape: Sequence[int]) -> Box:
    return tuple((0, extent) for extent in shape)


def extents(box: Box) -> tuple[int, ...]:
    return tuple([stop - start for start, stop in box])


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in box)


def size(region: Iterable[Box]) -> int:
    return sum(map(prod, map(extents, region)))


def bounds(region: Region) -> Box:
    """The smallest box around a region that has any."""
    axes = zip(*region, strict=True)
    return tuple((min(a for a, _ in spans), max(b for _, b in spans)) for spans in axes)


def intersect(a: Box, b: Box) -> Box | None:
    box = tuple((max(p[0], q[0]), min(p[1], q[1])) for p, q in zip(a, b, strict=True))
    return box if all(start < stop for start, stop in box) else None


def ravel(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """The row-major position of an index whose parts are integers or integer arrays."""
    position = 0
    for part, extent in zip(index, shape, strict=True):
        position = position * extent + part
    return position


def unravel(position: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """The inverse of `ravel`. A position past the end overflows the first axis."""
    index = []
    for extent in reversed(shape[1:]):
        position, part = divmod(position, extent)
        index.append(part)
    return (position, *reversed(index)) if shape else ()


def flat_region(shape: Sequence[int], start: int, stop: int) -> Region:
    """Row-major positions [start, stop), clipped to the tensor, as at most 2 * rank - 1 boxes.

    flat_region((3, 4), 2, 8) is (((0, 1), (2, 4)), ((1, 2), (0, 4))).
    """
    start, stop = max(start, 0), min(stop, prod(shape))
    if start >= stop:
        return ()
    if len(shape) <= 1:
        return (((start, stop),) if shape else (),)
    inner = shape[1:]
    row = prod(inner)

    def within(index: int) -> list[Box]:
        part = flat_region(inner, start - index * row, stop - index * row)
        return [((index, index + 1), *box) for box in part]

    first, last = cdiv(start, row), stop // row
    if first > last:
        return tuple(within(last))
    head = within(first - 1) if start % row else []
    middle = [((first, last), *whole(inner))] if first < last else []
    return (*head, *middle, *(within(last) if stop % row else []))


def unmerge(groups: Sequence[Sequence[int]], box: Box) -> Region:
    """A box over merged axes as a region of the tensor; groups[i] are the extents merged in axis i.

    unmerge([(2, 3), (5,)], ((0, 3), (1, 4))) is (((0, 1), (0, 3), (1, 4)),).
    """
    parts = [flat_region(group, *span) for group, span in zip(groups, box, strict=True)]
    return tuple(sum(choice, ()) for choice in product(*parts))


def disjoint(boxes: Iterable[Box]) -> Region:
    """The same elements, each in one box only."""
    kept: list[Box] = []
    for box in boxes:
        pieces = [box] if size([box]) else []
        for other in kept:
            pieces = [rest for piece in pieces for rest in _without(piece, other)]
        kept += pieces
    return tuple(kept)


def _without(box: Box, hole: Box) -> Iterator[Box]:
    common = intersect(box, hole)
    if common is None:
        yield box
        return
    for axis, ((start, stop), (low, high)) in enumerate(zip(box, common, strict=True)):
        for span in ((start, low), (high, stop)):
            if span[0] < span[1]:
                yield (*common[:axis], span, *box[axis + 1 :])


def box_text(box: Box) -> str:
    """As Python would index it: "[0, 2:5]"."""
    parts = (str(start) if stop == start + 1 else f"{start}:{stop}" for start, stop in box)
    return f"[{', '.join(parts)}]"


def halved(box: Box) -> tuple[int, list[Box]]:
    """The first axis that is longer than 1, and the box's two halves along it."""
    axis = next(axis for axis, extent in enumerate(extents(box)) if extent > 1)
    low, high = box[axis]
    spans = (low, (low + high) // 2), ((low + high) // 2, high)
    return axis, [(*box[:axis], span, *box[axis + 1 :]) for span in spans]
