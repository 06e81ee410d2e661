"""What a core does with one tile of the model: load its sources, pad them in UB, store."""

from itertools import product
from typing import NamedTuple

from npu_ops.core.boxes import Region, cdiv, disjoint, extents, intersect, size
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, lay_out
from npu_ops.core.tiles import Cut, Grid, Tile
from npu_ops.ops.pad.geometry import Axis, source_ranges

BUFFERS = {2: ("tile",), 4: ("input", "output"), 6: ("input", "mirror", "output")}
ACTIONS = {"gather": "gather by index", "scatter": "fill, then scatter the input"}


class Layout(NamedTuple):
    template: str
    axes: tuple[Axis, ...]  # the tensor's own
    cut_axis: int  # among the merged axes
    slab_bytes: int
    item_bytes: int
    packing: int

    def bytes_of(self, elements: int) -> int:
        return cdiv(elements, self.packing) * self.item_bytes


def reads(axes: tuple[Axis, ...], mode: str, output: Region) -> dict[str, Region]:
    """The input elements that an output region shows, each once."""
    boxes = (
        box
        for part in output
        for box in product(*(source_ranges(a, mode, *s) for a, s in zip(axes, part, strict=True)))
    )
    return {"x": disjoint(boxes)}


def allocations(slots: int, tile_bytes: int, scratch_bytes: int) -> tuple[Allocation, ...]:
    queues = [Allocation(name, "UB", tile_bytes, 2, queue=True) for name in BUFFERS[slots]]
    return lay_out(queues + [Allocation("addition", "UB", scratch_bytes)] * bool(scratch_bytes))


def loops(layout: Layout, cuts: tuple[Cut, ...], each: int, total: int) -> tuple[str, ...]:
    cut, earlier = cuts[layout.cut_axis], cuts[: layout.cut_axis]
    where = [f"1 of {c.length} on {c.name}" for c in earlier]
    where.append(f"{min(cut.factor, cut.length)} of {cut.length} on {cut.name}")
    return (
        f"for tile in range(core * {each}, min((core + 1) * {each}, {total})):",
        f"    # {', '.join(where)}",
        "    MTE2: load the elements of x that the tile shows",
        f"    V:    {ACTIONS.get(layout.template, 'write the border')}",
        "    MTE3: store the tile",
    )


def record(layout: Layout, tiles: Grid, recorder: Recorder, core: int, window: range) -> Program:
    for iteration in window:
        _record_tile(layout, tiles.tile(core, iteration), recorder)
    return recorder.program()


def _record_tile(layout: Layout, tile: Tile, recorder: Recorder) -> None:
    turn, staged = tile.iteration, tile.inputs["x"]
    height = extents(tile.box)[layout.cut_axis]
    along_row = layout.cut_axis == len(tile.box) - 1
    held = (cdiv(height, layout.packing) if along_row else height) * layout.slab_bytes
    body = tuple((axis.before, axis.before + axis.extent) for axis in layout.axes)
    elements = size(tile.output)
    border = elements - size(part for box in tile.output if (part := intersect(box, body)))
    source, target = ("tile", "tile") if "tile" in recorder.buffers else ("input", "output")

    def write(buffer: str, useful: int) -> Access:
        return Access("write", buffer, held, turn, useful=layout.bytes_of(useful))

    def work(kind: str, count: int) -> Work:
        return Work(kind, cdiv(count, layout.packing), layout.item_bytes)

    sources = [Access("read", source, held, turn)] if staged else []
    if staged:
        load = write(source, size(staged))._replace(tensor="x", region=staged)
        recorder.step("MTE2", turn, "load", [load], Work(copies=len(staged)))
    if border and "mirror" in recorder.buffers:
        mirrored = [*sources, write("mirror", border)]
        recorder.step("V", turn, "mirror the border", mirrored, work("gather", border))
        sources.append(Access("read", "mirror", held, turn))
    if not staged:
        label, effort = "fill with the constant", work("duplicate", elements)
    elif layout.template in ACTIONS:
        label, effort = ACTIONS[layout.template], work("gather", elements)
    elif source == target:
        label, effort = "write the border", work("duplicate", border)
    else:
        label, effort = "join body and border", work("duplicate", elements)
    if effort.elements or source != target:
        recorder.step("V", turn, label, [*sources, write(target, elements)], effort)
    store = Access("read", target, held, turn, tensor="y", region=tile.output)
    recorder.step("MTE3", turn, "store", [store])
