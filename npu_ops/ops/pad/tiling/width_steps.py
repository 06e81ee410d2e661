"""The buffers of the 950's tiled kernels, and what each does with one tile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from npu_ops.core.boxes import Span, cdiv, extents, round_up, size, unmerge, whole
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.decisions import Finding
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, lay_out
from npu_ops.core.tiles import Tile, Tiles
from npu_ops.ops.pad.geometry import images
from npu_ops.ops.pad.tiling.call import PadCall

HEAD_BYTES = 64  # at the start of outQueBw, where an image's unaligned head is staged
_VECTOR_WORK = {
    ("huge_width", "constant"): "fill the piece with the constant, where it is not all input",
    ("huge_width", "edge"): "repeat the row's end element, where the piece is not all input",
    ("huge_width", "reflect"): "reverse the parts that the row's pads show",
    ("normal_width", "constant"): "fill the other half with the constant, for the next tile",
    ("normal_width", "edge"): "write each row's pads, and copy rows into the inner borders",
    ("normal_width", "reflect"): "gather each row by index, then reverse the slices",
    ("gather", "constant"): "fill the tile, and gather into it by index",
    ("gather", "edge"): "gather the tile by index",
    ("gather", "reflect"): "gather the tile by index, forward and reversed",
    ("scatter", "constant"): "fill the tile, and scatter the input into it",
}


@dataclass(frozen=True)
class WidthKernel:
    call: PadCall
    template: str
    axis: int  # the merged axis that is cut
    tile_bytes: int
    scratch_bytes: int
    tiles: Tiles

    @property
    def mode(self) -> str:
        return self.call.case.mode

    @property
    def slab_bytes(self) -> int:
        return self.call.slab_bytes(self.axis)

    def allocations(self) -> tuple[Allocation, ...]:
        """A raw buffer's halves pass between pipes under explicit events, as a queue's slots do."""
        tile, scratch = self.tile_bytes, self.scratch_bytes
        indices: dict[str, int] = {}
        match self.template, self.mode:
            case "huge_width", "reflect":
                queues = {"inQueue": 3 * tile}
            case "normal_width", "reflect":
                queues, indices = {"inQueue": tile, "outQueue": 2 * tile}, {"idxQueue": scratch}
            case "huge_width" | "normal_width", _:
                queues = {"inQueue": scratch + tile}
            case _, "constant":
                queues, indices = {"inQue": tile + VECTOR_BYTES, "outQue": tile}, {"idxBuf": 256}
            case _, "edge":
                queues, indices = {"inQue": tile, "outQue": tile}, {"idxBuf": 512}
            case _:
                queues = {"inQue": tile, "outQueFw": tile, "outQueBw": HEAD_BYTES + tile}
                indices = {"idxBuf": 512}
        doubled = [Allocation(name, "UB", held, 2, queue=True) for name, held in queues.items()]
        return lay_out([*doubled, *(Allocation(name, "UB", n) for name, n in indices.items())])

    def outline(self) -> tuple[str, ...]:
        reflect = self.mode == "reflect"
        return (
            "MTE2: load the tile of x" if reflect else "MTE2: load what the tile shows of x",
            f"V:    {_VECTOR_WORK[self.template, self.mode]}",
            "MTE3: store it at every place that shows it" if reflect else "MTE3: store the tile",
        )

    def crowded(self, height: int) -> Iterator[Finding]:
        """A user's areas that run into their neighbours, though the slot holds them all."""
        if self.template in ("gather", "scatter"):
            return
        name, given, needed = "additionTileSize", self.scratch_bytes, self._head_bytes
        if self.mode == "reflect":
            name, given, needed = "outTileSize", self.tile_bytes, height * self.slab_bytes
        if needed > given:
            message = (
                f"{name} is {given}, but the kernel puts {needed} bytes there, so "
                f"{needed - given} run into the next area of the slot."
            )
            yield Finding("overflow", "error", message, {"field": name})

    def record(self, recorder: Recorder) -> Program:
        steps = _WidthSteps(self, recorder)
        steps.prepare()
        for tile in recorder.walk(self.tiles):
            steps.run(tile)
        return recorder.program()

    @property
    def _head_bytes(self) -> int:
        """What constant and edge keep in the scratch: the start of a row, or its left pad."""
        left = self.call.axes[-1].before * self.call.item_bytes
        whole_pad = (self.template, self.mode) == ("normal_width", "constant")
        return round_up(left, BLOCK_BYTES) if whole_pad else BLOCK_BYTES * bool(left)


class _WidthSteps:
    """Records one window of a kernel. `run` sets the figures of the tile in hand."""

    def __init__(self, kernel: WidthKernel, recorder: Recorder) -> None:
        self.kernel, self.call, self.recorder = kernel, kernel.call, recorder
        self.item = kernel.call.item_bytes
        self.lasting: list[Access] = []  # the indices, which every gather reads
        self.last_fill: int | None = None

    def prepare(self) -> None:
        """What a core does once."""
        kernel, buffers, first = self.kernel, self.recorder.buffers, self.recorder.window.start
        if "idxBuf" in buffers:
            self.lasting = [Access("write", "idxBuf", buffers["idxBuf"].size)]
        elif "idxQueue" in buffers:
            row = self.call.outputs[-1] * max(self.item, 2)
            self.lasting = [Access("write", "idxQueue", row)]
        self._once("build the indices", self.lasting)
        if (kernel.template, kernel.mode) == ("gather", "constant"):
            fronts = [
                Access("write", "inQue", VECTOR_BYTES, n) for n in range(buffers["inQue"].slots)
            ]
            self._once("put the constant in front", fronts)
        elif (kernel.template, kernel.mode) == ("normal_width", "constant"):
            ahead = 1 if first else min(buffers["inQueue"].slots, 2)
            self._once("fill with the constant", [self._filled(first + n) for n in range(ahead)])

    def _once(self, label: str, writes: list[Access]) -> None:
        elements = cdiv(sum(write.size for write in writes), self.item)
        self.recorder.once(label, writes, Work("duplicate", elements, self.item))

    def run(self, tile: Tile) -> None:
        kernel, call = self.kernel, self.call
        self.tile, self.turn = tile, tile.iteration
        height = extents(tile.box)[kernel.axis]
        self.height = cdiv(height, call.packing) if kernel.axis == call.last else height
        self.held = self.height * kernel.slab_bytes
        self.loaded = cdiv(size(tile.inputs["x"]), call.packing) * self.item
        self.made = self.height * prod(call.outputs[kernel.axis + 1 :]) * self.item
        match kernel.template, kernel.mode:
            case "huge_width", "reflect":
                self._mirrored_piece()
            case "huge_width", _:
                self._piece()
            case "normal_width", "reflect":
                self._mirrored_rows()
            case "normal_width", _:
                self._rows()
            case _, "reflect":
                self._mirrored_short_rows()
            case _:
                self._short_rows()

    def _piece(self) -> None:
        area = self._area("inQueue", self.kernel.scratch_bytes)
        scratch = self._scratch()
        if self.loaded == self.made:
            self._load(area)
        elif self.kernel.mode == "constant":
            self._vector("fill with the constant", "duplicate", self.kernel.tile_bytes, area)
            if self.loaded:
                self._load(area, scratch)
                self._vector("move the head, mend the last block", "copy", 64, area.read(), area)
        elif self._within_input():
            self._load(area, scratch)
            self.recorder.step("S", "read the end elements", [area.read()], Work(elements=2))
            border = self.made - self.loaded
            self._vector("fill the pads, move the head", "duplicate", border, area.read(), area)
        else:
            label, one = "read the end element from x", Work(elements=1)
            read = self.recorder.step("S", label, (), one, after=self.last_fill)
            work = Work("duplicate", self.height, self.item)
            label = "fill with the end element"
            self.last_fill = self.recorder.step("V", label, [area], work, after=read)
        self._store(area)

    def _rows(self) -> None:
        """Rows are never shifted: the bytes after one are its right pad and the next's left."""
        kernel, turn = self.kernel, self.turn
        area = self._area("inQueue", kernel.scratch_bytes)
        if kernel.mode == "constant" and turn:
            doubled = self.recorder.buffers["inQueue"].slots > 1
            label = "refill the other half" if doubled else "fill with the constant"
            self._vector(label, "duplicate", kernel.tile_bytes, self._filled(turn + doubled))
        row = self.call.inputs[-1] * self.item
        if self.loaded:
            self._load(area)
        if kernel.mode == "edge":
            border = self.made - self.loaded
            accesses = (area.read(), area, self._scratch())
            self._vector("write the pads and inner borders", "duplicate", border, *accesses)
        elif self.loaded and row % BLOCK_BYTES:
            blocks = self.loaded // row * BLOCK_BYTES
            self._vector("mend each row's last block", "duplicate", blocks, area.read(), area)
        self._store(area)

    def _short_rows(self) -> None:
        kernel = self.kernel
        source = self._area("inQue", VECTOR_BYTES * (kernel.mode == "constant"), self.loaded)
        target = self._area("outQue")
        if self.loaded:
            self._load(source)
        if kernel.mode == "constant":
            self._vector("fill with the constant", "duplicate", kernel.tile_bytes, target)
        if self.loaded:
            moved = self.loaded if kernel.template == "scatter" else self.made
            # Indices of pads point at the constant in front of the input.
            both = source._replace(offset=0, size=source.offset + source.size)
            read = (both if kernel.template == "gather" else source).read()
            self._indexed(f"{kernel.template} by index", moved, read, target)
        self._store(target)

    def _mirrored_piece(self) -> None:
        piece = self._area("inQueue")
        self._load(piece)
        left, body, right = images(self.call.axes[-1], self.tile.box[-1])
        stores = [("store", piece, [body])]
        for number, side, span in ((1, "left", left), (2, "right", right)):
            if length := (span[1] - span[0]) * self.item:
                image = self._area("inQueue", number * self.kernel.tile_bytes, length)
                self._vector(f"reverse for the {side} pad", "gather", length, piece.read(), image)
                stores.append((f"store the {side} pad", image, [span]))
        for store in stores:
            self._store_at(*store)

    def _mirrored_rows(self) -> None:
        row = self.call.inputs[-1] * self.item
        source = self._area("inQueue", 0, self.loaded // row * round_up(row, BLOCK_BYTES))
        forward = backward = self._area("outQueue")
        self._load(source)
        if self.call.axes[-1].padded:
            self._indexed("gather the rows by index", self.made, source.read(), forward)
        else:
            self._vector("copy the rows", "copy", self.made, source.read(), forward)
        if self.height > 1:
            backward = self._area("outQueue", self.kernel.tile_bytes)
            self._vector("reverse the slices", "copy", self.made, forward.read(), backward)
        head, body, tail = self._images()
        self._store_at("store", forward, [body])
        self._store_at("store the mirror images", backward, [head, tail])

    def _mirrored_short_rows(self) -> None:
        source, forward = self._area("inQue", 0, self.loaded), self._area("outQueFw")
        self._load(source)
        self._indexed("gather by index", self.made, source.read(), forward)
        head, body, tail = self._images()
        self._store_at("store", forward, [body])
        if self.call.axes[self.kernel.axis].padded:
            backward = self._area("outQueBw", HEAD_BYTES)
            self._indexed("gather in reverse", self.made, source.read(), backward)
            self._store_at("store the mirror images", backward, [head, tail])

    def _images(self) -> tuple[Span, Span, Span]:
        return images(self.call.axes[self.kernel.axis], self.tile.box[self.kernel.axis])

    def _within_input(self) -> bool:
        (start, stop), row = self.tile.box[-1], self.call.axes[-1]
        return start < row.before + row.extent and stop > row.before

    def _area(self, buffer: str, offset: int = 0, held: int | None = None) -> Access:
        held, useful = (self.held, self.made) if held is None else (held, held)
        return Access("write", buffer, held, self.turn, offset, useful)

    def _scratch(self) -> Access:
        return Access("scratch", "inQueue", min(self.kernel.scratch_bytes, BLOCK_BYTES), self.turn)

    def _filled(self, turn: int) -> Access:
        kernel = self.kernel
        return Access("write", "inQueue", kernel.tile_bytes, turn, kernel.scratch_bytes, useful=0)

    def _load(self, area: Access, *more: Access) -> None:
        load = area._replace(useful=self.loaded, tensor="x", region=self.tile.inputs["x"])
        self.recorder.step("MTE2", "load", [load, *more], Work(copies=1 + len(more)))

    def _vector(self, label: str, kind: str, moved: int, *accesses: Access) -> None:
        work = Work(kind, cdiv(moved, self.item), self.item)
        self.recorder.step("V", label, accesses, work)

    def _indexed(self, label: str, moved: int, source: Access, target: Access) -> None:
        self._vector(label, "gather", moved, source, *(i.read() for i in self.lasting), target)

    def _store(self, area: Access) -> None:
        self.recorder.step("MTE3", "store", [area.read("y", self.tile.output)])

    def _store_at(self, label: str, area: Access, spans: Sequence[Span]) -> None:
        """Store at these places of the cut axis, and at each image of the outer axes."""
        call, axis = self.call, self.kernel.axis
        places = [*map(images, call.axes[:axis], self.tile.box), spans]
        inner = whole(call.outputs[axis + 1 :])
        boxes = [(*box, *inner) for box in product(*places) if size([box])]
        groups = [[call.given[member].out for member in members] for members in call.members]
        if region := tuple(part for box in boxes for part in unmerge(groups, box)):
            store = area.read("y", region)._replace(useful=size(region) * self.item)
            self.recorder.step("MTE3", label, [store], Work(copies=len(boxes)))
