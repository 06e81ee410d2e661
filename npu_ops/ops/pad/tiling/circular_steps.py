"""CircularPad's kernel: up to four passes of copies, each reading what the last one wrote.

A pass runs over all of a core's planes, so the core's whole share is one tile.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from npu_ops.core.boxes import Region, Span, cdiv, flat_region, round_up, size, unravel
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Program, elide
from npu_ops.ops.pad.geometry import Axis
from npu_ops.ops.pad.tiling.tiles import SliceTiles

SLOT_BYTES = 98304
SHOWN = 3  # turns of a loop that are recorded one by one

End = Access | tuple[str, Region]  # of a copy: bytes of the workspace, or part of a tensor


@dataclass(frozen=True)
class CircularKernel:
    axes: tuple[Axis, ...]
    item_bytes: int
    fits: bool  # a whole plane goes through UB at once
    widths: list[int]  # the parts of a row in the workspace
    plane_length: int  # elements from one plane to the next in the workspace
    unit: int  # planes that stay together
    tiles: SliceTiles

    @property
    def sideways(self) -> bool:
        return max(self.axes[-1][1:]) > 0

    @property
    def depth(self) -> Axis:
        """The third-last axis, if it is padded; otherwise every plane is a volume of its own."""
        return self.axes[-3] if self.tiles.rank < len(self.axes) - 2 else Axis(1, 0, 0)

    @property
    def least_slot_bytes(self) -> int:
        *_, rows, columns = self.axes
        return rows.kept * self.pitch(columns.out) if self.fits else self.pitch(columns.kept)

    def pitch(self, columns: int) -> int:
        return round_up(columns * self.item_bytes, BLOCK_BYTES)

    def outline(self) -> tuple[str, ...]:
        if self.fits:
            passes = [
                ("x to the workspace, with the first columns again after each row", self.sideways),
                ("the last columns to the workspace's left margin", self.axes[-1].before > 0),
                ("the plane to y, with its last rows again on top and its first below", True),
            ]
        else:
            passes = [
                ("the last columns, then the first, from x to the workspace", self.sideways),
                ("the side pads, then the body, then the top and bottom pads, to y", True),
            ]
        lines = [f"for plane in the core's planes: {what}" for what, runs in passes if runs]
        wrap = "for volume in the core's volumes: the front and back pads, from y to y"
        return (*lines, wrap) if max(self.depth[1:]) > 0 else tuple(lines)

    def record(self, recorder: Recorder) -> Program:
        passes = _Passes(self, recorder)
        if self.fits:
            passes.whole_planes()
        else:
            passes.strips()
        passes.wrap_volumes()
        return recorder.program()


def _kept(axis: Axis) -> Span:
    """The input indices that cropping leaves."""
    start = max(-axis.before, 0)
    return start, start + axis.kept


def _parts(axis: Axis) -> tuple[Span, Span, Span]:
    """The output indices of the pad before, the body and the pad after."""
    start = max(axis.before, 0)
    return (0, start), (start, start + axis.kept), (start + axis.kept, axis.out)


def _wraps(axis: Axis) -> Iterator[tuple[int, Span, Span]]:
    """For each positive pad: 0 before or 1 after, the output indices that it repeats, its own."""
    before, (start, stop), after = _parts(axis)
    if axis.before > 0:
        yield 0, (stop - axis.before, stop), before
    if axis.after > 0:
        yield 1, (start, start + axis.after), after


class _Passes:
    def __init__(self, kernel: CircularKernel, recorder: Recorder) -> None:
        self.kernel, self.recorder = kernel, recorder
        tiles = kernel.tiles
        self.first, stop = tiles.shares.spans[recorder.core]
        self.volumes = max(min(stop, prod(tiles.shape[: tiles.rank])) - self.first, 0)
        *_, self.rows, self.columns = kernel.axes
        self.turn = 0
        self.last_store: int | None = None
        self.awaited: int | None = None

    def whole_planes(self) -> None:
        kernel, rows, columns = self.kernel, self.rows, self.columns
        height, width = rows.kept, sum(kernel.widths)
        for plane, repeats in self._planes() if kernel.sideways else ():
            source = self._x(plane, _kept(rows), _kept(columns))
            area = self._workspace(plane, 0, height * width)
            self._copy("a plane", height, columns.kept, source, area, repeats)
        self._event()
        for plane, repeats in self._planes() if columns.before > 0 else ():
            area = self._workspace(plane, 0, height * width)
            self._copy("the left pad", height, kernel.widths[0], area, area, repeats)
        self._event()
        for plane, repeats in self._planes(kept=True):
            origin: End = self._x(plane, _kept(rows), _kept(columns))
            if kernel.sideways:
                origin = self._workspace(plane, 0, height * width)
            target = self._y(plane, (0, rows.out), (0, columns.out))
            self._copy("the padded plane", height, columns.out, origin, target, repeats)

    def strips(self) -> None:
        kernel, rows, columns = self.kernel, self.rows, self.columns
        (top, _), (left, right), sides = _kept(rows), _kept(columns), ("left", "right")
        starts = (0, rows.kept * kernel.widths[0])
        for side, width in enumerate(kernel.widths) if kernel.sideways else ():
            strip = (left, min(left + width, right)) if side else (max(right - width, left), right)
            for plane, repeats in self._planes():
                for (a, b), more in self._chunks(rows.kept, width):
                    source = self._x(plane, (top + a, top + b), strip)
                    area = self._workspace(plane, starts[side] + a * width, (b - a) * width)
                    self._copy(
                        f"the {sides[side]} strip", b - a, width, source, area, repeats * more
                    )
        self._event()
        body, across, down = _parts(columns)[1], (0, columns.out), _parts(rows)[1][0]
        for plane, repeats in self._planes(kept=True):
            for side, _, pad in _wraps(columns):
                width = kernel.widths[side]
                for (a, b), more in self._chunks(rows.kept, width):
                    area = self._workspace(plane, starts[side] + a * width, (b - a) * width)
                    target = self._y(plane, (down + a, down + b), pad)
                    self._copy(f"the {sides[side]} pad", b - a, width, area, target, repeats * more)
            self._event()
            for (a, b), more in self._chunks(rows.kept, columns.kept):
                source = self._x(plane, (top + a, top + b), (left, right))
                target = self._y(plane, (down + a, down + b), body)
                self._copy("the body", b - a, columns.kept, source, target, repeats * more)
            self._event()
            for side, (shown, _), (start, stop) in _wraps(rows):
                for (a, b), more in self._chunks(stop - start, columns.out):
                    source = self._y(plane, (shown + a, shown + b), across)
                    target = self._y(plane, (start + a, start + b), across)
                    what = f"the {('top', 'bottom')[side]} pad"
                    self._copy(what, b - a, columns.out, source, target, repeats * more)

    def wrap_volumes(self) -> None:
        kernel = self.kernel
        shape, step = kernel.tiles.shape, SLOT_BYTES // kernel.item_bytes
        area = self.rows.out * self.columns.out
        self._event()
        for volume, repeats in elide(self.volumes, SHOWN):
            base = (self.first + volume) * kernel.depth.out
            for side, (shown, _), (start, stop) in _wraps(kernel.depth):
                length = (stop - start) * area
                for piece, more in elide(cdiv(length, step), SHOWN):
                    count = min(step, length - piece * step)
                    starts = [(base + plane) * area + piece * step for plane in (shown, start)]
                    source, target = (("y", flat_region(shape, a, a + count)) for a in starts)
                    what = f"the {('front', 'back')[side]} pad"
                    self._copy(what, 1, count, source, target, repeats * more)

    def _planes(self, kept: bool = False) -> Iterator[tuple[int, int]]:
        """The core's input planes, or those that cropping leaves, as (plane, repeats)."""
        unit = self.kernel.unit
        start, stop = _kept(self.kernel.depth) if kept else (0, unit)
        for number, repeats in elide(self.volumes * (stop - start), SHOWN):
            volume, plane = divmod(number, stop - start)
            yield (self.first + volume) * unit + start + plane, repeats

    def _chunks(self, rows: int, columns: int) -> Iterator[tuple[Span, int]]:
        """As many rows at a time as fill a slot, as (rows, repeats)."""
        if columns:
            step = max(SLOT_BYTES // self.kernel.pitch(columns), 1)
            for number, repeats in elide(cdiv(rows, step), SHOWN):
                yield (number * step, min((number + 1) * step, rows)), repeats

    def _x(self, plane: int, rows: Span, columns: Span) -> tuple[str, Region]:
        index = unravel(plane, [axis.extent for axis in self.kernel.axes[:-2]])
        return "x", ((*((i, i + 1) for i in index), rows, columns),)

    def _y(self, plane: int, rows: Span, columns: Span) -> tuple[str, Region]:
        kernel = self.kernel
        volume, plane = divmod(plane, kernel.unit)
        at = volume * kernel.depth.out + kernel.depth.before + plane
        return "y", ((*((i, i + 1) for i in unravel(at, kernel.tiles.shape[:-2])), rows, columns),)

    def _workspace(self, plane: int, start: int, elements: int) -> Access:
        item, offset = self.kernel.item_bytes, plane * self.kernel.plane_length + start
        return Access("write", "workspace", elements * item, offset=offset * item)

    def _event(self) -> None:
        """The next load waits for every store so far."""
        self.awaited = self.last_store

    def _copy(
        self, what: str, rows: int, columns: int, source: End, target: End, repeats: int
    ) -> None:
        kernel, item = self.kernel, self.kernel.item_bytes
        held, useful = rows * kernel.pitch(columns), rows * columns * item
        slot = Access("write", "queue", held, self.turn, useful=useful)
        if isinstance(source, Access):
            loads = [source.read(), slot]
        else:
            loads = [slot._replace(tensor=source[0], region=source[1])]
        if isinstance(target, Access):
            label, stores = f"park {what} in the workspace", [slot.read(), target]
        else:
            useful = size(target[1]) * item
            label, stores = f"store {what}", [slot.read(*target)._replace(useful=useful)]
        step = self.recorder.step
        step("MTE2", f"load {what}", loads, after=self.awaited, repeats=repeats)
        self.last_store = step("MTE3", label, stores, repeats=repeats)
        self.turn, self.awaited = self.turn + 1, None
