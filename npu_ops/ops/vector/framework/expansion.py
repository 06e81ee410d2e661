"""From an operation to its tile ops. They are made on demand, so any number costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from npu_ops.core.boxes import cdiv, unravel
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown
from npu_ops.ops.vector.framework import tree
from npu_ops.ops.vector.framework.checks import Checks
from npu_ops.ops.vector.framework.operands import Operand, at_origin
from npu_ops.ops.vector.framework.operations import SIGNATURES, Operation, check_tile_shape

TileShape = tuple[int, ...]
TiledFunction = Callable[[Operation, TileShape], Sequence[Operation]]


@dataclass(frozen=True, repr=False)
class TileOps(Sequence[Operation]):
    length: int
    make: Callable[[int], Operation]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(self.length)[index]
        return self.make(chosen) if isinstance(chosen, int) else list(map(self.make, chosen))

    def __add__(self, other: "TileOps") -> "TileOps":
        def make(number: int) -> Operation:
            return self.make(number) if number < self.length else other.make(number - self.length)

        return TileOps(self.length + other.length, make)

    def __repr__(self) -> str:
        return f"<{count(self.length, 'tile op')}>"


def _over_grid(
    shape: Sequence[int],
    tile_shape: TileShape,
    make: Callable[[list[int], int], Operation],
    each: int = 1,
) -> TileOps:
    """`each` ops at every offset of the grid, the last axis fastest."""
    tiles = list(map(cdiv, shape, tile_shape))

    def at(number: int) -> Operation:
        place = unravel(number // each, tiles)
        return make(
            [i * extent for i, extent in zip(place, tile_shape, strict=True)], number % each
        )

    return TileOps(prod(tiles) * each, at)


def expand_unary(operation: Operation, tile_shape: TileShape) -> TileOps:
    """One op a tile of the output. An input of extent 1 is read at offset 0 by all of them."""

    def make(offset: list[int], _: int) -> Operation:
        inputs = tuple(
            t.tile([at % extent for at, extent in zip(offset, t.shape, strict=True)], tile_shape)
            for t in operation.inputs
        )
        return operation._replace(inputs=inputs, output=operation.output.tile(offset, tile_shape))

    return _over_grid(operation.output.shape, tile_shape, make)


def expand_binary(operation: Operation, tile_shape: TileShape) -> TileOps:
    """Any casts and widenings, each over its own operand's grid, and then one op a tile."""
    result, inputs = operation.output, list(operation.inputs)
    ops = TileOps(0, lambda _: operation)
    for side, t in enumerate(inputs):
        if t.dtype != result.dtype:
            info = at_origin(t.shape, t.info.valid_shape)
            inputs[side] = Operand(f"{t.name}_cast", result.dtype, info)
            ops += expand_unary(Operation("CAST", (t,), inputs[side]), tile_shape)
    for side, t in enumerate(inputs):
        if not operation.attrs.get("combine_axis", True) and t.shape[-1] != result.shape[-1]:
            valid = (*t.info.valid_shape[:-1], result.info.valid_shape[-1])
            info = at_origin((*t.shape[:-1], result.shape[-1]), valid)
            inputs[side] = Operand(f"{t.name}_wide", t.dtype, info)
            ops += expand_unary(Operation("EXPAND", (t,), inputs[side]), tile_shape)
    x, y = inputs
    sides = [0 if p == q else 1 if p == 1 else 2 for p, q in zip(x.shape, y.shape, strict=True)]
    attrs = {"brcOperand": sides} if any(sides) else {}
    return ops + expand_unary(Operation(operation.opcode, (x, y), result, attrs), tile_shape)


def expand_reduce(operation: Operation, tile_shape: TileShape) -> TileOps:
    """For each tile of the other axes: a tree of pair ops over the chunks, then the final op."""
    (x,), axis = operation.inputs, operation.attrs["axis"]
    chunks = cdiv(x.shape[axis], tile_shape[axis])
    pair_opcode, final_opcode = operation.fold_opcodes

    def make(offset: list[int], number: int) -> Operation:
        def named(name: str) -> Operand:
            """Accumulator j keeps the shape and the valid shape of chunk j."""
            at = [*offset[:axis], int(name[1:]) * tile_shape[axis], *offset[axis + 1 :]]
            chunk = x.tile(at, tile_shape)._replace(name=name)
            if name[0] == "c":
                return chunk
            return chunk._replace(info=at_origin(chunk.shape, chunk.info.valid_shape))

        if number < chunks - 1:
            into, left, right = tree.pair(chunks, number)
            return Operation(pair_opcode, (named(left), named(right)), named(f"a{into}"))
        folded = named("a0" if chunks > 1 else "c0")
        scratch = tree.scratch_shape(final_opcode, folded.shape, axis, element_bytes(x.dtype))
        attrs = {"axis": axis} | ({"scratch": list(scratch)} if scratch else {})
        return Operation(final_opcode, (folded,), operation.output.tile(offset, tile_shape), attrs)

    return _over_grid(operation.output.shape, tile_shape, make, each=chunks)


_BY_KIND = {"binary": expand_binary, "unary": expand_unary, "reduce": expand_reduce}
TILED_FUNCTIONS: dict[str, TiledFunction] = {
    signature.opcode: _BY_KIND[signature.kind] for signature in SIGNATURES.values()
}


def register_tiled_function(opcode: str, function: TiledFunction) -> None:
    """Have `expand` use `function` for this opcode, in place of any earlier one."""
    TILED_FUNCTIONS[opcode] = function


def tiled_function(opcode: str) -> TiledFunction | None:
    return TILED_FUNCTIONS.get(opcode)


def expand(operation: Operation, tile_shape: Sequence[int]) -> Sequence[Operation]:
    """The tile ops, in the framework's order."""
    function = tiled_function(operation.opcode)
    if function is None:
        raise CaseError(unknown("opcode", operation.opcode, TILED_FUNCTIONS))
    return function(operation, check_tile_shape(Checks(), tile_shape, len(operation.output.shape)))
