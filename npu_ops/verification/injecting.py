"""Every fault, run forwards: the output that a kernel with it would give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, random_array, seeded
from npu_ops.core.boxes import Region, ravel, size, slices, whole
from npu_ops.core.decisions import Output
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.files.goldens import make_inputs
from npu_ops.ops import operator
from npu_ops.running import compute
from npu_ops.verification import tails
from npu_ops.verification.causes import dtypes, layouts, reruns
from npu_ops.verification.causes.evidence import Prediction
from npu_ops.verification.comparing import IDENTICAL, mark
from npu_ops.verification.spots import Spots, shares
from npu_ops.verification.storage import storages

KINDS = ("random", "ties", "negative", "special", "extremes")


class Injection(NamedTuple):
    id: str  # the cause
    form: str
    message: str
    make: Callable[[Arrays], Sequence[Array]]  # from the right outputs


class Injected(NamedTuple):
    actual: Sequence[Array]
    golden: Arrays
    inputs: Inputs
    data: str  # the kind of data that shows the fault; empty if none does


def injections(plan: Plan[Any], inputs: Inputs) -> dict[str, Injection]:
    """The faults that suit this case, by keys such as "tie_order.last_wins"."""

    def rerun(variation: reruns.Variation) -> Injection:
        box = whole(plan.output.shape)
        return Injection(*variation[:3], lambda _: [each.values for each in variation.within(box)])

    found = [
        *_of_tiles(plan),
        *(rerun(reruns.own(each, plan)) for each in operator(plan.case.op).faults(plan, inputs)),
        *_of_storage(plan),
        *map(rerun, reruns.misreadings(plan, inputs)),
    ]
    return {f"{each.id}.{each.form}": each for each in found}


def current_key(key: str, faults: Mapping[str, Injection]) -> str:
    """Older links name a fault by its cause and its place in the list, as "tie_order.7"."""
    by_place = {f"{each.id}.{at}": new for at, (new, each) in enumerate(faults.items())}
    return key if key in faults else by_place.get(key, key)


def inject(plan: Plan[Any], given: Mapping[str, Array], key: str) -> Injected:
    """One of `injections`, on the first kind of data where it changes anything."""
    tried: list[Injected] = []
    for data in KINDS if set(plan.case.inputs) - set(given) else ["random"]:
        try:
            inputs = make_inputs(plan, given, data)
        except CaseError:  # not every dtype has every kind of data
            continue
        if (injection := injections(plan, inputs).get(key)) is None:
            continue
        golden = compute(plan, inputs) if inputs else _made_up(plan.output)
        actual = injection.make(golden)
        for array, right, output in zip(actual, golden, plan.outputs, strict=True):
            if mark(array, right, output.dtype, IDENTICAL).count:
                return Injected(actual, golden, inputs, data)
        tried = tried or [Injected(actual, golden, inputs, "")]
    if not tried:
        raise CaseError(f"this case has no fault {key!r:.80}")
    return tried[0]


def _made_up(output: Output) -> Arrays:
    return (random_array(output.shape, output.dtype, seeded(0)),)


def _unwritten(hole: tails.Hole) -> Injection:
    message = f"The kernel never writes {hole.name}."
    return Injection(hole.id, hole.form, message, lambda right: [hole.cleared(a) for a in right])


def _of_tiles(plan: Plan[Any]) -> Iterator[Injection]:
    shape, tiling = plan.output.shape, plan.tiling
    if not (total := prod(shape)):
        return
    end = Spots(plan, np.array([total - 1]))
    if tiling and (cores := [core for core, tiles in enumerate(tiling.counts) if tiles]):
        last = [tiling.tiles.tile(core, tiling.counts[core] - 1) for core in cores]
        boxes = [tile.output[-1] for tile in [t for t in last if t.tail] or last if tile.output]
        ends = np.array(sorted(ravel([stop - 1 for _, stop in box], shape) for box in boxes), int)
        yield from map(_unwritten, tails.core_ends(Spots(plan, ends), bool))
        for core, share in shares(tiling, [cores[len(cores) // 2]]).items():
            yield _unwritten(tails.core_shares(end, [(core, share.region)]))
        if pairs := _racing(tiling, cores):
            message = "A tile is overwritten by the one after next before it is stored."
            restaged = partial(_restaged, pairs)
            yield Injection("stale_tile", "after_next", message, lambda a: list(map(restaged, a)))
    yield from map(_unwritten, tails.blocks(end, bool))


def _racing(tiling: Tiling, cores: list[int]) -> list[tuple[Region, Region]]:
    """The first tile of every third core, and the next to use its buffer."""
    tile = tiling.tiles.tile
    pairs = [(tile(c, 0).output, tile(c, 2).output) for c in cores[::3] if tiling.counts[c] > 2]
    return [(own, other) for own, other in pairs if size(other) >= size(own) > 0]


def _restaged(pairs: list[tuple[Region, Region]], golden: Array) -> Array:
    values = golden.copy()
    for own, other in pairs:
        held = np.concatenate([golden[slices(box)].ravel() for box in other])
        for part in (values[slices(box)] for box in own):
            part[...], held = held[: part.size].reshape(part.shape), held[part.size :]
    return values


def _of_storage(plan: Plan[Any]) -> Iterator[Injection]:
    def first(spoil: Callable[[Array], Prediction]) -> Callable[[Arrays], Arrays]:
        return lambda right: (spoil(right[0]).values, *right[1:])

    name, shape, dtype = plan.output
    for each in storages(plan, shape, dtype):
        message = f"{name} is written in {each.name}."
        yield Injection(each.id, each.form, message, first(partial(layouts.written, each)))
    for other in dtypes.CONFUSED.get(dtype, ()):
        spoil = partial(dtypes.written_as, other, dtype)
        yield Injection("wrong_dtype", other, f"{name} is written as {other}.", first(spoil))
