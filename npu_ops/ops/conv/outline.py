"""A convolution's tiling in words: its loop nest, and why cores idle."""

from collections.abc import Mapping

from npu_ops.core.boxes import cdiv
from npu_ops.core.words import count
from npu_ops.ops.conv.cube import FRACTAL, Cube
from npu_ops.ops.conv.nest import CHANNEL, DEPTH, L0A_BIT, L0B_BIT, PACK, POSITION, ROW, Line, Nest
from npu_ops.ops.conv.tiles import ConvTiles

_INPUT_IN_L1 = {
    "rows": "L1 holds {m} × {k} of A, as whole rows not yet unfolded.",
    "window": "L1 holds {m} × {k} of A, as the window under those outputs, not yet unfolded.",
    "positions": "L1 holds {m} × {k} of A, which needs no unfolding.",
    "unfolded": "L1 holds {m} × {k} of A, already unfolded by the vector cores.",
}
_TO_L0 = {
    "positions": ("transpose input to L0B", "weight to L0A"),
    "unfolded": ("copy unfolded input to L0A", "weight to L0B"),
}


def split_words(factors: Mapping[str, int]) -> str:
    return " x ".join(f"{name} {value}" for name, value in factors.items() if value > 1)


def pack_words(cube: Cube) -> str:
    return (
        f"{count(cube.packs, 'pack')} of {count(cube.pack_groups, 'group')}, with "
        f"{cube.pack_inputs} input and {cube.n} output channels"
    )


def product_words(nest: Nest) -> str:
    """What one multiply takes, and what L1 holds."""
    a, b = ("L0B", "L0A") if nest.staging == "positions" else ("L0A", "L0B")

    def area(rows: int, positions: int) -> str:
        return f"({nest.items * rows} × {positions})" if nest.items * rows > 1 else str(positions)

    m, block = area(nest.h_l0, nest.m_l0), area(nest.h_al1, nest.m_al1)
    input = _INPUT_IN_L1[nest.staging].format(m=block, k=nest.k_al1)
    weight = f"It also holds {nest.k_bl1} × {nest.n_bl1} of B."
    if nest.bypass:
        weight = "The weight bypasses L1."
    return (
        f"Each output depth is one product A × B. A multiply takes {m} × {nest.k_l0} of A from {a} "
        f"and {nest.k_l0} × {nest.n_l0} of B from {b}, and a tile in L0C takes "
        f"{count(nest.k_steps, 'step')} along K. {input} {weight}"
    )


def why_idle(cube: Cube, factors: Mapping[str, int]) -> str:
    return (
        f"The split is {split_words(factors) or 'one piece'}, of "
        f"{count(cube.shape.batch, 'batch item')}, {count(cube.shape.out[0], 'output depth')} and "
        f"a product of {cdiv(cube.m, FRACTAL):,} x {cdiv(cube.n, FRACTAL):,} blocks of 16 x 16."
    )


def loop_lines(tiles: ConvTiles) -> tuple[str, ...]:
    """The nest of a full share, each loop with what it brings into which buffer."""
    nest, nested = tiles.nest, _loops(tiles)
    lines = [
        f"{'  ' * level}for {name} in range({turns}):{f'  # {note}' * bool(note)}"
        for level, (name, turns, note) in enumerate(nested)
    ]
    chunked = {"input": nest.input_chunks} | ({} if nest.bypass else {"weight": nest.weight_chunks})
    piece = f", {nest.piece[0]} x {nest.piece[1]} of the window" if nest.piece else ""
    body = [
        f"every {f'{chunks.period:,} steps' if chunks.period > 1 else 'step'}: "
        f"{name} chunk to L1{piece}"
        for name, chunks in chunked.items()
        if chunks.loads > 1
    ]
    moves = _TO_L0.get(nest.staging, ("unfold input to L0A", "weight to L0B"))
    for move, bit in zip(moves, (L0A_BIT, L0B_BIT), strict=True):
        kept = nest.keeps_l0 and nest.n_first == (bit == L0A_BIT)
        body.append(
            move + (", unless it is there" if kept else ", ping-pong" * (nest.slots(bit) - 1))
        )
    indent = "  " * len(nested)
    body.append("L0C += L0A x L0B")
    return (*lines, *(indent + line for line in body), f"{indent[2:]}write L0C out")


def _loops(tiles: ConvTiles) -> list[tuple[str, int, str]]:
    nest, cube = tiles.nest, tiles.nest.cube
    lines = [nest.line(i, axis.each) for i, axis in enumerate(tiles.axes)]
    n, h, m = lines[CHANNEL:]
    along, unit = ("w", "column") if nest.by_rows else ("m", "position")
    whole_input, whole_weight = nest.input_chunks.loads == 1, nest.weight_chunks.loads == 1
    weight = ": weight to L1" * whole_weight + ", once a batch item" * nest.weight_per_item
    passes = ("batch_pass", f"{nest.items} items in a tile")
    blocks = (
        passes if nest.items > 1 else ("batch_item", ""),
        ("group_pack", count(cube.pack_groups, "group")),
        ("depth", ""),
        ("n_block", "the weight bypasses L1" if nest.bypass else f"{n.block} channels{weight}"),
        ("h_block", count(h.block, "row")),
        (f"{along}_block", count(m.block, unit) + ": input to L1" * whole_input),
    )
    in_block = {
        CHANNEL: ("n_tile", _tiles_in_block(n), f"{n.tile} channels"),
        ROW: ("h_tile", _tiles_in_block(h), count(h.tile, "row")),
        POSITION: (f"{along}_tile", _tiles_in_block(m), count(m.tile, unit)),
    }
    absent = {PACK: cube.packs == 1, DEPTH: tiles.flat, ROW: not nest.by_rows}
    outer = [i for i in nest.block_loops if not absent.get(i)]
    return [
        *((blocks[i][0], lines[i].blocks, blocks[i][1]) for i in outer),
        *(in_block[i] for i in nest.tile_loops if i != ROW or h.block > 1),
        ("k_step", nest.k_steps, f"{nest.k_l0} of K = {cube.k}"),
    ]


def _tiles_in_block(line: Line) -> int:
    return cdiv(min(line.block, line.size), line.tile)
