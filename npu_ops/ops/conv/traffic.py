"""What a whole launch moves at each level, and how much of the cube's work is padding."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import Span, cdiv
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.plan import Plan
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import SUM_BYTES, up16
from npu_ops.ops.conv.nest import Line
from npu_ops.ops.conv.tiles import Axis, tiles_of

MOST_TERMS = 509  # longer sums are sampled; a prime, so as not to fall in step with the blocks


class Flow(NamedTuple):
    what: str
    source: str
    target: str
    pipe: str
    bytes: int
    once: int  # the bytes of the plain tensor, had each element moved once


@dataclass(frozen=True)
class Traffic:
    flows: tuple[Flow, ...]
    exact: bool  # False where the sum over very many blocks was sampled
    multiplies: int  # multiply-adds on the cube, padding included
    useful: dict[str, float]  # for each cause of padding, the share of the work that is left

    @property
    def useful_share(self) -> float:
        return prod(self.useful.values())


class _Sums(NamedTuple):
    """Totals along M or N, over every share."""

    shares: int
    blocks: int
    tiles: int
    real: int
    padded: int  # with each tile rounded up to 16
    by_block: int  # of some figure of a block
    by_tile: int  # the same figure, once for each of the block's tiles


def _sample(count: int) -> list[int]:
    terms = min(count, MOST_TERMS)
    return [(2 * i + 1) * count // (2 * terms) for i in range(terms)]


def _along(axis: Axis, line: Callable[[int], Line], figure: Callable[[Span], int]) -> _Sums:
    real, full = axis.covered, line(axis.each)
    blocks = real // axis.each * full.blocks + line(real % axis.each).blocks
    rows = []
    for number in _sample(blocks):
        share, block = divmod(number, full.blocks)
        start, stop = axis.span(share, share + 1)
        span = line(stop - start).spans(start, block, 0)[0]
        whole, rest = divmod(span[1] - span[0], full.tile)
        tiles = whole + bool(rest)
        rows.append(
            (tiles, whole * up16(full.tile) + up16(rest), figure(span), figure(span) * tiles)
        )
    tiles, padded, by_block, by_tile = (
        sum(c) * blocks // len(rows) for c in zip(*rows, strict=True)
    )
    return _Sums(cdiv(real, axis.each), blocks, tiles, real, padded, by_block, by_tile)


def traffic(plan: Plan[AnyConv]) -> Traffic:
    """Totals over all cores, by arithmetic. They equal the sums over every step."""
    case, tiles = plan.case, tiles_of(plan)
    nest, cube, (batch, packs, depth, *_) = tiles.nest, tiles.nest.cube, tiles.axes
    n = _along(tiles.axes[3], nest.n_line, nest.weight_width)
    m = _along(tiles.axes[4], nest.m_line, lambda block: len(range(*cube.rows(block))))
    items, depth_shares = batch.covered * packs.covered, cdiv(depth.covered, depth.each)
    products, column = items * depth.covered, cube.k * cube.item_bytes
    sampled = [len(range(*cube.real_planes(d))) for d in _sample(depth.covered)]
    planes = items * sum(sampled) * depth.covered // len(sampled)
    if nest.input_chunks.loads > 1:
        rows = m.by_tile * n.tiles
    else:
        rows = m.by_block * (n.shares if nest.n_first else n.blocks)
    if nest.weight_chunks.loads > 1:
        widths = products * m.tiles * n.by_tile
    else:
        widths = n.by_block * (
            products * m.blocks if nest.n_first else items * depth_shares * m.shares
        )
    x, weight, to_l0b = case.x.nbytes, case.weight.nbytes, products * m.tiles * n.padded * column
    to_l1 = planes * rows * cube.shape.size[2] * BLOCK_BYTES
    source, pipe = ("GM", "MTE2") if nest.bypass else ("L1", "MTE1")
    flows = [
        Flow("input", "GM", "L1", "MTE2", to_l1, x),
        *[Flow("weight", "GM", "L1", "MTE2", widths * column, weight)] * (not nest.bypass),
        Flow("input", "L1", "L0A", "MTE1", products * m.padded * n.tiles * column, x),
        Flow("weight", source, "L0B", pipe, to_l0b, weight),
    ]
    if bias := cube.bias_bytes * cube.shape.out_channels:
        loads = items * depth_shares * m.shares if nest.bias_full else products * m.tiles
        flows += [
            Flow("bias", "GM", "L1", "MTE2", loads * n.real * cube.bias_bytes, bias),
            Flow("bias", "L1", "BT", "MTE1", products * m.tiles * n.padded * SUM_BYTES, bias),
        ]
    flows += _exits(case, products * m.real * n.real, products * m.real * n.padded)
    useful = {
        "input channels padded to C0": cube.real_columns(0, cube.k) / cube.k,
        "zeros between packed groups": cube.shape.groups / (cube.packs * cube.pack_groups**2),
        "output channels padded to 16": n.real / n.padded,
        "positions padded to 16": m.real / m.padded,
    }
    exact = max(m.blocks, n.blocks, depth.covered) <= MOST_TERMS
    return Traffic(tuple(flows), exact, products * m.padded * n.padded * cube.k, useful)


def _exits(case: AnyConv, outputs: int, sums: int) -> list[Flow]:
    each, elements = element_bytes(case.output_dtype), prod(case.geometry.out_shape)
    stored, y = min(outputs, elements) * each, elements * each
    if case.route != "vector":
        return [Flow("output", "L0C", "GM", "FIX", stored, y)]
    return [
        Flow("int32 sums", "L0C", "GM", "FIX", SUM_BYTES * sums, y),
        Flow("int32 sums", "GM", "UB", "MTE2", SUM_BYTES * sums, y),
        Flow("output", "UB", "GM", "MTE3", stored, y),
    ]
