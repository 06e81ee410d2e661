"""Conv3DV2's split over cores: the cheapest way to cut batch, groups, depth, channels and M."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft
from npu_ops.ops.conv.candidates import batch_pieces, core_pieces, divisors_up_to
from npu_ops.ops.conv.cube import FRACTAL, Cube
from npu_ops.ops.conv.outline import split_words

L2_RATE = 110  # bytes a cycle; the vendor's model uses the 910B's figure
SMALL_DEPTH_SPLIT = 6
FACTORS = ("batchDim", "groupDim", "doDim", "nDim", "mDim")  # as cores are numbered, slowest first


class _Option(NamedTuple):
    """Sorts best first: ties go to more batch, group and depth pieces, then fewer of M and N."""

    cost: int
    minus_batch: int
    minus_group: int
    minus_depth: int
    m: int
    n: int

    @property
    def factors(self) -> dict[str, int]:
        pieces = (-self.minus_batch, -self.minus_group, -self.minus_depth, self.n, self.m)
        return dict(zip(FACTORS, pieces, strict=True))


def split(
    cube: Cube, cores: int, by_rows: bool, given: Mapping[str, int], draft: Draft
) -> dict[str, int]:
    """The five factors. Those that the user gave are kept, and the rest share what cores remain."""
    candidates = _candidates(cube, cores, by_rows)
    needed = 1
    for name, value in given.items():
        candidates[name], needed = (value,), needed * value
    options = list(_options(cube, max(cores, needed), by_rows, candidates))
    best, depths = _Option._make(min(options)), cube.shape.out[0]
    draft.decide(
        "split.cost",
        "Of all splits that fit the cores, take the least estimate of load, store and cube cycles",
        _words(best),
        **candidates,
        splits=len(options),
    )
    busy = {d for d in candidates["doDim"] if cdiv(depths, cdiv(depths, d)) == d}
    if busy and -best.minus_depth not in busy:
        second = min(each for each in map(_Option._make, options) if -each.minus_depth in busy)
        if draft.test(
            "split.idle_depth",
            f"A depth split of up to {SMALL_DEPTH_SPLIT} that leaves cores idle gives way to one "
            "that leaves none and costs no more",
            -best.minus_depth <= SMALL_DEPTH_SPLIT and second.cost <= best.cost,
            other=_words(second),
        ):
            best = second
    return best.factors


def _words(option: _Option) -> str:
    return f"{split_words(option.factors) or 'one core'}, cost {option.cost:,}"


def _candidates(cube: Cube, cores: int, by_rows: bool) -> dict[str, Sequence[int]]:
    return {
        "batchDim": batch_pieces(cube.shape.batch, cores),
        "groupDim": divisors_up_to(cube.packs, cores),
        "doDim": core_pieces(cube.shape.out[0], cores),
        "nDim": divisors_up_to(cdiv(cube.n, FRACTAL), cores),
        "mDim": core_pieces(cube.shape.out[1] if by_rows else cdiv(cube.m, FRACTAL), cores),
    }


def _options(
    cube: Cube, cores: int, by_rows: bool, candidates: Mapping[str, Sequence[int]]
) -> Iterator[tuple[int, ...]]:
    """Costs are float64 and run strictly left to right: near ties hang on their rounding."""
    shape, packs = cube.shape, cube.packs
    batch, depths, area = shape.batch, shape.out[0], shape.area
    n1, m1, steps = cdiv(cube.n, FRACTAL), cdiv(cube.m, FRACTAL), cube.k // cube.c0
    n16, lanes = FRACTAL * n1, cube.planes * cube.c0
    batches, groups, depth_pieces, n_pieces, m_pieces = (candidates[name] for name in FACTORS)
    _, height, width = shape.out
    blocks = {
        fm: cdiv(cdiv(height, fm) * width, FRACTAL) if by_rows else m1 / fm for fm in m_pieces
    }
    for fb in batches:
        for fd in (fd for fd in depth_pieces if fb * fd <= cores):
            loaded = batch / fb * depths / fd * area
            for fn in (fn for fn in n_pieces if fb * fd * fn <= cores):
                weight = n16 / fn * cube.k * batch / fb / L2_RATE
                stored = batch / fb * n16 / fn * depths / fd * cube.m
                multiplied = batch / fb * n1 / fn * depths / fd * steps
                for fg in groups:
                    most, moved = cores // (fb * fd * fn * fg), weight * packs / fg
                    for fm in m_pieces:
                        if fm > most:
                            break
                        cost = (
                            loaded / fm * lanes / L2_RATE * packs / fg
                            + moved
                            + stored / fm / L2_RATE * packs / fg
                            + multiplied * blocks[fm] * packs / fg
                        )
                        yield int(cost), -fb, -fg, -fd, fm, fn
