"""One core of a hand-written kernel: copy in, compute, copy out, over queues of buffers."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core.boxes import cdiv, round_up, size
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import EVENT_IDS, Access, Program, Work, elide
from npu_ops.core.tiles import Tile, Tiles
from npu_ops.ops.vector.buffers import padded_bytes, vector_work
from npu_ops.ops.vector.framework.operands import Operand
from npu_ops.ops.vector.framework.operations import Operation


def loop_nest(operation: Operation, data: Mapping[str, Any], depth: int) -> tuple[str, ...]:
    length, names = data["tileLength"], ", ".join(t.name for t in operation.inputs)
    if "coreRanges" in data:
        head = "start, end = coreRanges[core]"
    elif "loopCount" in data:
        head = f"start = core * {data['blockLength']}"
    else:
        head = "start = core * {0}; end = min(start + {0}, total)".format(data["blockLength"])
    if "loopCount" in data:
        loop = f"for i in range({data['loopCount']}):  # full tiles of {length}, never clipped"
    else:
        loop = f"for offset in range(start, end, {length}):  # the last tile may be short"
    body = [f"load {names}"] * bool(names) + [operation.opcode]
    if "axis" in operation.attrs:
        slices = operation.inputs[0].shape[operation.attrs["axis"]]
        fold = operation.fold_opcodes[0]
        body = [
            f"for k in range(0, {slices}, {depth}):",
            f"    load up to {depth} positions of {names} from k",
            f"    {fold}",
        ]
    return (head, loop, *(f"    {line}" for line in (*body, f"store {operation.output.name}")))


def record(operation: Operation, tiles: Tiles, depth: int, recorder: Recorder) -> Program:
    """As in the vendor's sample add, buffer e of every queue uses flag e, so x and y share one."""
    for name, queue in recorder.buffers.items():
        recorder.buffers[name] = queue._replace(events=tuple(range(min(queue.slots, EVENT_IDS))))
    names = ", ".join(t.name for t in operation.inputs)
    for tile in recorder.walk(tiles):
        i, y = tile.iteration, operation.output
        ((start, stop),), elements = tile.box, size(tile.output)
        result = _write(y, stop - start, elements, i)
        if "axis" in operation.attrs:
            _fold_chunks(recorder, operation, tile, depth, result)
        else:
            loads = [_write(t, stop - start, elements, i, tile) for t in operation.inputs]
            if loads:
                recorder.step("MTE2", f"load {names}", loads, Work(copies=len(loads)))
            sources = [Access("read", load.buffer, load.size, i) for load in loads]
            work = vector_work(operation.opcode, result.size, y.dtype)
            recorder.step("V", operation.opcode, [*sources, result], work)
        store = Access("read", y.name, result.size, i, tensor=y.name, region=tile.output)
        recorder.step("MTE3", f"store {y.name}", [store])
    return recorder.program()


def _write(
    operand: Operand, length: int, elements: int, turn: int, of: Tile | None = None
) -> Access:
    """A buffer of `length` with that many real elements: the load `of` a tile, or else a result."""
    name, each = operand.name, element_bytes(operand.dtype)
    source = (name, of.inputs[name]) if of else (None, ())
    return Access(
        "write", name, round_up(length * each, BLOCK_BYTES), turn, 0, elements * each, *source
    )


def _fold_chunks(
    recorder: Recorder, operation: Operation, tile: Tile, depth: int, result: Access
) -> None:
    """A tile of results takes in the reduced axis `depth` positions at a time.

    As in the framework's tree, each chunk costs an elementwise pass and the last a reduction.
    """
    (x,), axis, i = operation.inputs, operation.attrs["axis"], tile.iteration
    positions, results = x.shape[axis], max(size(tile.output), 1)
    pair, final = operation.fold_opcodes
    chunks = cdiv(positions, depth)
    for k, repeats in elide(chunks):
        start, stop = k * depth, min((k + repeats) * depth, positions)
        elements = results * min(depth, positions - start)
        held, useful = padded_bytes([elements], x.dtype), elements * element_bytes(x.dtype)
        region = operation.axes.slab(tile.inputs[x.name], start, stop)
        load = Access("write", x.name, held, i * chunks + k, 0, useful, x.name, region)
        recorder.step("MTE2", f"load chunk {k} of {x.name}", [load], repeats=repeats)
        so_far = [Access("read", result.buffer, result.size, i)] if k else []
        accesses = [Access("read", x.name, held, load.turn), *so_far, result]
        opcode = final if k == chunks - 1 else pair
        recorder.step("V", opcode, accesses, vector_work(opcode, held, x.dtype), repeats=repeats)
