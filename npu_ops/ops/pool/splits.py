"""What the tilers share: the shape fields, and the two ways to assign work to cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from npu_ops.core.assignment import Shares, ceil_shares, even_shares
from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Allocation, Program
from npu_ops.core.tiles import Cut, Grid, Tiles
from npu_ops.core.words import count
from npu_ops.ops.pool.case import Problem


@dataclass(frozen=True, kw_only=True)
class Split:
    """What a template's tiling phase yields. The registry publishes it."""

    key: int
    tiles: Tiles
    loops: tuple[str, ...]
    why_idle: str = ""  # where there is more to say than that the tiles are few
    allocations: Sequence[Allocation] = ()
    record: Callable[[Recorder, int, range], Program] | None = None
    workspace: int = 0  # bytes beyond the system's reserve


class NoRoom(Exception):
    """UB is so small that the vendor's tiler gives no tiling that means anything."""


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


def ceil_split(tiles: int, cores: int) -> tuple[int, int]:
    """Tiles a core, and cores used: 49 tiles on 48 cores are (2, 25)."""
    each = cdiv(tiles, cores)
    return each, cdiv(tiles, each)


def assign_tiles(
    fields: Fields,
    tiles: int,
    cores: int,
    names: Sequence[str] = ("blockFactor", "blockTail", "useCoreNum"),
) -> Shares:
    share, last, launch = names
    each = fields.derive(share, cdiv(tiles, cores), "ceil(tiles / cores)", least=1)
    used = fields.derive(launch, cdiv(tiles, each), f"ceil(tiles / {share})", least=1)
    rule = f"tiles - ({launch} - 1) * {share}, the last core's tiles"
    return ceil_shares(used, each, fields.derive(last, tiles - (used - 1) * each, rule))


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
    working = tiles.cores
    message = f"{working} of {count(cores, 'core')} work{'s' * (working == 1)}. {reason}"
    draft.find("idle_cores", "warning", message, cores=list(range(working, cores)))
