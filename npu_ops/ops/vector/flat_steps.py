"""One core of a hand-written kernel: copy in, compute, copy out, over queues of buffers."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core.boxes import size
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import EVENT_IDS, Access, Program, Work, elide
from npu_ops.core.tiles import Tile, Tiles
from npu_ops.ops.vector.buffers import padded_bytes, vector_work
from npu_ops.ops.vector.framework import tree
from npu_ops.ops.vector.framework.operands import Operand
from npu_ops.ops.vector.framework.operations import Operation


def loop_nest(operation: Operation, data: Mapping[str, Any]) -> tuple[str, ...]:
    length, names = data["tileLength"], ", ".join(t.name for t in operation.inputs)
    if "coreRanges" in data:
        head = "start, end = coreRanges[core]"
    else:
        head = f"start = core * {data['blockLength']}"
        head += "" if "loopCount" in data else f"; end = min(start + {data['blockLength']}, total)"
    if "loopCount" in data:
        loop = f"for i in range({data['loopCount']}):  # full tiles of {length}, never clipped"
    else:
        loop = f"for offset in range(start, end, {length}):  # the last tile may be short"
    body = [f"load {names}"] * bool(names) + [operation.opcode]
    if "axis" in operation.attrs:
        slices = operation.inputs[0].shape[operation.attrs["axis"]]
        fold = tree.opcodes(operation.opcode, False)[0]
        body = [f"for k in range({slices}):", f"    load slice k of {names}", f"    {fold}"]
    return (head, loop, *(f"    {line}" for line in (*body, f"store {operation.output.name}")))


def record(
    operation: Operation, tiles: Tiles, recorder: Recorder, core: int, window: range
) -> Program:
    """As in the vendor's sample add, buffer e of every queue uses flag e, so x and y share one."""
    recorder = Recorder(
        tuple(
            queue._replace(events=tuple(range(min(queue.slots, EVENT_IDS))))
            for queue in recorder.buffers.values()
        )
    )
    for i in window:
        tile, y = tiles.tile(core, i), operation.output
        result = _write(y, tile, i)
        if "axis" in operation.attrs:
            _fold_slices(recorder, operation, tile, result)
        else:
            loads = [
                _write(t, tile, i)._replace(tensor=t.name, region=tile.inputs[t.name])
                for t in operation.inputs
            ]
            if loads:
                label = f"load {', '.join(load.buffer for load in loads)}"
                recorder.step("MTE2", i, label, loads, Work(copies=len(loads)))
            sources = [Access("read", load.buffer, load.size, i) for load in loads]
            work = vector_work(operation.opcode, result.size, y.dtype)
            recorder.step("V", i, operation.opcode, [*sources, result], work)
        store = Access("read", y.name, result.size, i, tensor=y.name, region=tile.output)
        recorder.step("MTE3", i, f"store {y.name}", [store])
    return recorder.program()


def _write(operand: Operand, tile: Tile, turn: int) -> Access:
    ((start, stop),) = tile.box
    useful = size(tile.output) * element_bytes(operand.dtype)
    held = padded_bytes([stop - start], operand.dtype)
    return Access("write", operand.name, held, turn, useful=useful)


def _fold_slices(recorder: Recorder, operation: Operation, tile: Tile, result: Access) -> None:
    """A tile of results takes in the reduced axis one position at a time."""
    (x,), axis, i = operation.inputs, operation.attrs["axis"], tile.iteration
    opcode = tree.opcodes(operation.opcode, False)[0]
    for k, repeats in elide(x.shape[axis]):
        region = operation.axes.slab(tile.inputs[x.name], k, k + repeats)
        load = _write(x, tile, i * x.shape[axis] + k)._replace(tensor=x.name, region=region)
        recorder.step("MTE2", i, f"load slice {k} of {x.name}", [load], repeats=repeats)
        so_far = [Access("read", result.buffer, result.size, i)] if k else []
        accesses = [Access("read", x.name, load.size, load.turn), *so_far, result]
        work = vector_work(opcode, result.size, x.dtype)
        recorder.step("V", i, opcode, accesses, work, repeats=repeats)
