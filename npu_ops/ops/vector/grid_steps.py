"""One core's tile ops with their copies, in a straight line that the sync pass then orders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from npu_ops.core.boxes import cdiv, extents
from npu_ops.core.chips import Chip
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Program, Step
from npu_ops.core.sync import insert_syncs
from npu_ops.core.tiles import Tile, Tiles
from npu_ops.ops.vector.buffers import padded_bytes, vector_work
from npu_ops.ops.vector.framework import tree
from npu_ops.ops.vector.framework.operations import Operation

LEVELS_IN_FULL = 3  # of a taller tree, each further level is recorded as one repeated step


def loop_nest(operation: Operation, tile_shape: Sequence[int], tiles: int) -> tuple[str, ...]:
    body = [*(f"load {t.name}" for t in operation.inputs), operation.opcode]
    if "axis" in operation.attrs:
        (x,), axis = operation.inputs, operation.attrs["axis"]
        chunks = cdiv(x.shape[axis], tile_shape[axis])
        pair, final = operation.fold_opcodes
        folds = f"load {chunks} chunks of x, folding them with {chunks - 1} {pair}"
        body = [folds if chunks > 1 else "load x", final]
    lines = (*body, f"store {operation.output.name}")
    return (f"for tile in range({tiles}):  # of {list(tile_shape)}", *(f"    {x}" for x in lines))


def record(
    chip: Chip, operation: Operation, tile_shape: Sequence[int], tiles: Tiles, recorder: Recorder
) -> Program:
    steps: list[Step] = []
    for tile in recorder.walk(tiles):
        i, y = tile.iteration, operation.output
        result = _write(y.name, extents(tile.box), y.dtype, i)
        if "axis" in operation.attrs:
            steps += _Reduction(operation, tile_shape, tile).steps(result)
        else:
            steps += _elementwise(operation, tile, result)
        store = _read(result)._replace(tensor=y.name, region=tile.output)
        steps.append(Step("MTE3", i, f"store {y.name}", (store,)))
    program = Program(tuple(recorder.buffers.values()), tuple(steps))
    return insert_syncs(program, barriers=chip.family != "950")


def _write(buffer: str, shape: Sequence[int], dtype: str, turn: int) -> Access:
    useful = prod(shape) * element_bytes(dtype)
    return Access("write", buffer, padded_bytes(shape, dtype), turn, useful=useful)


def _read(written: Access) -> Access:
    return Access("read", written.buffer, written.size, written.turn, written.offset)


def _elementwise(operation: Operation, tile: Tile, result: Access) -> Iterator[Step]:
    i, dtype, sources = tile.iteration, operation.output.dtype, []
    for t in operation.inputs:
        region, shape = tile.inputs[t.name], operation.staged_shape(t, tile.box)
        staged = _write(t.name, shape, t.dtype, i)
        yield Step("MTE2", i, f"load {t.name}", (staged._replace(tensor=t.name, region=region),))
        if t.dtype != dtype:
            cast = _write(f"{t.name}_cast", shape, dtype, i)
            work = vector_work("CAST", cast.size, dtype)
            yield Step("V", i, f"CAST {t.name}", (_read(staged), cast), work)
            staged = cast
        sources.append(_read(staged))
    work = vector_work(operation.opcode, result.size, dtype)
    yield Step("V", i, operation.opcode, (*sources, result), work)


@dataclass(frozen=True)
class _Reduction:
    """The framework's tree, walked depth first so that x is a stack with one chunk a level."""

    operation: Operation
    tile_shape: Sequence[int]
    tile: Tile

    @property
    def axis(self) -> int:
        return int(self.operation.attrs["axis"])

    def steps(self, result: Access) -> Iterator[Step]:
        (x,), i = self.operation.inputs, self.tile.iteration
        chunks = cdiv(x.shape[self.axis], self.tile_shape[self.axis])
        yield from self._accumulate(list(tree.rounds(chunks)), 0, 0)
        _, final = self.operation.fold_opcodes
        folded, shape = self._chunk(0, 0), self._shape(0)
        accesses = [_read(folded), result]
        if scratch := tree.scratch_shape(final, shape, self.axis, element_bytes(x.dtype)):
            accesses.append(Access("scratch", "scratch", padded_bytes(scratch, x.dtype)))
        yield Step("V", i, final, tuple(accesses), vector_work(final, folded.size, x.dtype))

    def _accumulate(self, rounds: list[tree.Round], j: int, depth: int) -> Iterator[Step]:
        """Leave accumulator j, as it stands after these rounds, at `depth` of the stack."""
        if not rounds:
            yield self._load(j, depth)
            return
        *earlier, (_, first, halves) = rounds
        if halves and sum(each.halves for each in rounds) > LEVELS_IN_FULL:
            chunks = tree.chunks_folded(earlier)
            yield self._load(j, depth)
            label = f"load {chunks - 1:,} more chunks"
            yield self._load(j, depth + 1)._replace(label=label, repeats=chunks - 1)
            yield self._pair(j, j, depth)._replace(repeats=chunks - 1)
        else:
            yield from self._accumulate(earlier, j, depth)
        yield from self._accumulate(earlier if halves else [], first + j, depth + 1)
        yield self._pair(j, first + j, depth)

    def _span(self, chunk: int) -> tuple[int, int]:
        each, length = self.tile_shape[self.axis], self.operation.inputs[0].shape[self.axis]
        return chunk * each, min((chunk + 1) * each, length)

    def _shape(self, chunk: int) -> tuple[int, ...]:
        box = self.tile.box
        return extents((*box[: self.axis], self._span(chunk), *box[self.axis + 1 :]))

    def _chunk(self, chunk: int, depth: int) -> Access:
        dtype = self.operation.inputs[0].dtype
        written = _write("x", self._shape(chunk), dtype, self.tile.iteration)
        return written._replace(offset=depth * padded_bytes(self._shape(0), dtype))

    def _load(self, chunk: int, depth: int) -> Step:
        region = self.operation.axes.slab(self.tile.inputs["x"], *self._span(chunk))
        load = self._chunk(chunk, depth)._replace(tensor="x", region=region)
        return Step("MTE2", self.tile.iteration, f"load c{chunk}", (load,))

    def _pair(self, left: int, right: int, depth: int) -> Step:
        opcode, _ = self.operation.fold_opcodes
        into, other = self._chunk(left, depth), self._chunk(right, depth + 1)
        work = vector_work(opcode, other.size, self.operation.inputs[0].dtype)
        accesses = (_read(into), _read(other), into)
        return Step("V", self.tile.iteration, f"{opcode} into a{left}", accesses, work)
