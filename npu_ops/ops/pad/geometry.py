"""Which input index each output index shows. Axes are independent, so one axis says it all."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from npu_ops.core.boxes import Region, Span, disjoint, joined

MODES = ("constant", "edge", "reflect", "symmetric", "circular")


class Axis(NamedTuple):
    """An input extent and the pads at its two ends. A negative pad crops."""

    extent: int
    before: int
    after: int

    @property
    def out(self) -> int:
        return self.extent + self.before + self.after

    @property
    def kept(self) -> int:
        """The input elements that cropping leaves."""
        return self.extent + min(self.before, 0) + min(self.after, 0)

    @property
    def padded(self) -> bool:
        return bool(self.before or self.after)


class IndexSegment(NamedTuple):
    """`length` output indices in a row that show input `first`, `first + step` and so on.

    `first` is None where they hold the constant.
    """

    length: int
    first: int | None
    step: int


def axes_of(shape: Sequence[int], paddings: Sequence[int], contiguous: bool) -> tuple[Axis, ...]:
    """Read `b0, a0, b1, a1, ...` if contiguous, else `b0, b1, ..., a0, a1, ...`."""
    rank = len(shape)
    ends = (paddings[::2], paddings[1::2]) if contiguous else (paddings[:rank], paddings[rank:])
    return tuple(map(Axis, shape, *ends))


def paddings_of(axes: Sequence[Axis], contiguous: bool = True) -> tuple[int, ...]:
    """The inverse of `axes_of`."""
    if contiguous:
        return tuple(pad for axis in axes for pad in (axis.before, axis.after))
    return (*(axis.before for axis in axes), *(axis.after for axis in axes))


def segments(axis: Axis, mode: str, start: int, stop: int) -> list[IndexSegment]:
    """Output indices [start, stop) as up to three segments: border, body, border.

    [1, 2, 3, 4] reflected by (2, 2) is 3 2 | 1 2 3 4 | 3 2, which is (2, 2, -1), (4, 0, 1) and
    (2, 2, -1). The axis must be within the mode's limits.
    """
    n, before, after = axis
    head: tuple[int | None, int]
    tail: tuple[int | None, int]
    if mode == "constant":
        head = tail = (None, 0)
    elif mode == "edge":
        head, tail = (0, 0), (n - 1, 0)
    elif mode == "reflect":
        head, tail = (before, -1), (n - 2, -1)
    elif mode == "symmetric":
        head, tail = (before - 1, -1), (n - 1, -1)
    else:  # Circular alone crops first, so it wraps what the crop has left.
        head, tail = (n + min(after, 0) - before, 1), (max(-before, 0), 1)
    found = []
    for low, high, (first, step) in (
        (0, before, head),
        (before, before + n, (0, 1)),
        (before + n, n + before + after, tail),
    ):
        begin = low if low > start else start  # max and min would slow a tiny call by a tenth
        end = high if high < stop else stop
        if begin < end:
            shown = None if first is None else first + (begin - low) * step
            found.append(IndexSegment(end - begin, shown, step))
    return found


def source_index(axis: Axis, mode: str, index: int) -> int | None:
    """The input index that output `index` shows, or None for the constant."""
    return segments(axis, mode, index, index + 1)[0].first


def source_ranges(axis: Axis, mode: str, start: int, stop: int) -> list[tuple[int, int]]:
    """The input indices that outputs [start, stop) show, as disjoint ascending ranges."""
    spans = []
    for length, first, step in segments(axis, mode, start, stop):
        if first is not None:
            last = first + (length - 1) * step
            spans.append((min(first, last), max(first, last) + 1))
    return joined(spans)


def reads(axes: tuple[Axis, ...], mode: str, output: Region) -> dict[str, Region]:
    """The input elements that an output region shows, each once."""
    boxes = (
        box
        for part in output
        for box in product(*(source_ranges(a, mode, *s) for a, s in zip(axes, part, strict=True)))
    )
    return {"x": disjoint(boxes)}


def images(axis: Axis, span: Span) -> tuple[Span, Span, Span]:
    """Where reflect mode shows these input indices: in the border before, the body and after.

    Of [1, 2, 3, 4] reflected by (2, 2), the 3 is at (0, 1), (4, 5) and (6, 7). Some may be empty.
    """
    n, before, _ = axis
    start, stop = span[0], min(span[1], n)
    turn = before + 2 * n - 1

    def clipped(low: int, high: int) -> Span:
        return (low := max(low, 0)), max(min(high, axis.out), low)

    return (
        clipped(before - stop + 1, before - max(start, 1) + 1),
        clipped(before + start, before + stop),
        clipped(turn - min(stop, n - 1), turn - start),
    )


def largest_pad(axis: Axis, mode: str) -> int | None:
    """The widest border that the mode can make from this axis; None if there is no limit."""
    if mode == "constant" or (mode == "edge" and axis.extent):
        return None
    return {"reflect": axis.extent - 1, "circular": axis.kept}.get(mode, axis.extent)


def within_limits(axis: Axis, mode: str) -> bool:
    """Whether the vendor's tilers take this axis, which is also when its values are defined."""
    extent, before, after = axis
    if 0 <= before < extent and 0 <= after < extent:
        return True
    if min(before, after) < -extent or axis.out < 0:
        return False
    if mode == "circular" and axis.kept < 1 and before and after:
        return False
    largest = largest_pad(axis, mode)
    return largest is None or max(before, after) <= largest


class AxisGroup(NamedTuple):
    """Neighbouring axes that a tiler treats as one."""

    axis: Axis
    members: tuple[int, ...]


def merge(axes: Sequence[Axis], mode: str) -> list[AxisGroup]:
    """Fewer axes that give the same bytes, as the 950's tiler merges them.

    A constant border can swallow the unpadded axes inside it: [4, 5, 3] padded by (1, 1) on its
    middle axis is [4, 15] padded by (3, 3). A copied border cannot, since it reverses or repeats
    whole slices.
    """
    groups: list[AxisGroup] = []
    dropped: tuple[int, ...] = ()  # axes of one element, which go with the next group or the last
    for number, axis in enumerate(axes):
        last = groups[-1] if groups and not dropped else None
        if last and not axis.padded and (mode == "constant" or not last.axis.padded):
            longer = Axis(*(figure * axis.extent for figure in last.axis))
            groups[-1] = AxisGroup(longer, (*last.members, number))
        elif mode != "constant" and axis.extent == axis.out == 1:
            dropped += (number,)
        else:
            groups.append(AxisGroup(axis, (*dropped, number)))
            dropped = ()
    *first, end = groups or [AxisGroup(Axis(1, 0, 0), ())]
    return [*first, AxisGroup(end.axis, end.members + dropped)]
