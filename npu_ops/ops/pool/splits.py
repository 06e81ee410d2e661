"""What the tilers share: the shape fields, the grid of boxes, and shares among cores."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from npu_ops.core.assignment import ceil_shares, even_shares
from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.tiles import Cut, Grid
from npu_ops.core.words import cores_at_work, count
from npu_ops.ops.pool.case import Problem

BOX_AXES = ("NC", "Do", "Ho", "Wo")


class BoxNames(NamedTuple):
    """What a box template calls its grid and its split among cores."""

    axes: tuple[str, ...] = ("nc", "do", "ho", "wo")
    factor: str = "Factor"
    # A core's tiles, the last core's, and the cores used.
    shares: tuple[str, str, str] = ("blockFactor", "blockTail", "useCoreNum")
    total: str = ""  # the count of tiles, if the data has it

    @property
    def factors(self) -> list[str]:
        return [axis + self.factor for axis in self.axes]


def copy_shape(fields: Fields, draft: Draft, names: str, sizes: Sequence[int]) -> list[int]:
    """The fields that repeat the shapes. A user's other value is an error, but is followed."""
    copied = []
    for name, size in zip(names.split(), sizes, strict=True):
        copied.append(fields.derive(name, size, "from the shapes", least=1))
        if copied[-1] != size:
            message = f"{name} is {copied[-1]}, but the tensors have {size}, so addresses are off."
            draft.find("wrong_shape", "error", message, field=name)
    return copied


def full_shapes(problem: Problem) -> tuple[int, ...]:
    """N, C, the input's D, H, W, then the output's."""
    return (1, *problem.shape, *problem.outputs)[-8:]


def box_grid(
    problem: Problem, fields: Fields, names: BoxNames, lengths: Sequence[int], cores: int
) -> Grid:
    """The tiles that the factors in `fields` cut from NC, Do, Ho and Wo, on their cores."""
    extents = (problem.channels, *((extent,) for extent in problem.outputs))
    cuts = []
    for name, axis, merged, length in zip(BOX_AXES, names.axes, extents, lengths, strict=True):
        field = axis + names.factor
        factor, rule = fields.data[field], f"ceil({name} / {field})"
        outer = fields.derive(f"{axis}Outer", cdiv(length, factor), rule, least=1)
        rule = f"{name} - ({axis}Outer - 1) * {field}"
        tail = fields.derive(f"{axis}Tail", length - (outer - 1) * factor, rule)
        cuts.append(Cut(name, merged, factor, outer, tail))
    if fields.given:  # only then can a tile outgrow its buffers
        for at, (cut, windows) in enumerate(zip(cuts[1:], problem.windows, strict=True), start=1):
            cuts[at] = cut._replace(widest=windows.fullest(cut.factor, cut.outer - 1))
    tiles, (share, last, launch) = prod(cut.outer for cut in cuts), names.shares
    if names.total:
        tiles = fields.derive(names.total, tiles, "the Outers' product", least=1)
    each = fields.derive(share, cdiv(tiles, cores), "ceil(tiles / cores)", least=1)
    used = fields.derive(launch, cdiv(tiles, each), f"ceil(tiles / {share})", least=1)
    rule = f"tiles - ({launch} - 1) * {share}, the last core's tiles"
    shares = ceil_shares(used, each, fields.derive(last, tiles - (used - 1) * each, rule))
    return Grid(tuple(cuts), shares, problem.reads)


def check_lanes(tiles: Grid, lanes: int, names: BoxNames, draft: Draft) -> None:
    if (most := tiles.cuts[0].longest) > lanes:
        message = f"A tile has {most} channels, {most - lanes} more than its {lanes} vector lanes."
        draft.find("overflow", "error", message, field=names.factors[0])


def tile_loop(tiles: Grid) -> str:
    grid = ", ".join(f"{cut.name} {cut.outer} x {cut.factor}" for cut in tiles.cuts)
    return f"for tile in range({tiles.count(0)}):  # grid: {grid}"


def few_tiles(tiles: Grid) -> str:
    """Why cores idle, where there is no more to say."""
    return f"The output makes only {count(sum(map(tiles.count, range(tiles.cores))), 'tile')}."


def assign_points(
    fields: Fields, problem: Problem, points: int, cores: int, used_name: str
) -> Grid:
    """One output point a tile, shared evenly."""
    total = fields.derive("totalIdx", points, "output points", least=1)
    each = fields.derive("blockFactor", total // cores, "totalIdx // cores", least=0)
    rule = "totalIdx mod cores, the cores that take one more"
    extra = fields.derive("blockTail", total % cores, rule, least=0)
    used = fields.derive(used_name, min(total, cores), "min(totalIdx, cores)", least=1)
    line = Cut("output", problem.output_shape, 1, prod(problem.output_shape), 1)
    return Grid((line,), even_shares(used, each, extra), problem.reads)


def report_idle(tiles: Grid, cores: int, reason: str, draft: Draft) -> None:
    """Cores that the vendor's tiler leaves idle, though the work could occupy them."""
    message = f"{cores_at_work(tiles.cores, cores)} {reason}"
    draft.find("idle_cores", "warning", message, cores=list(range(tiles.cores, cores)))
