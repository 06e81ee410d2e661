"""Every fault, run forwards: the output that a kernel with it would give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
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
from npu_ops.verification import advice, tails
from npu_ops.verification.causes import dtypes, layouts, reruns
from npu_ops.verification.causes.evidence import Guess
from npu_ops.verification.comparing import IDENTICAL, mark
from npu_ops.verification.spots import Spots, owned
from npu_ops.verification.storage import storages

KINDS = ("random", "ties", "negative", "special", "extremes")

Spoil = Callable[[Output, Array], Array]


class Injection(NamedTuple):
    id: str
    message: str
    make: Callable[[Arrays], Sequence[Array]]  # from the right outputs


class Injected(NamedTuple):
    actual: Sequence[Array]
    golden: Arrays
    inputs: Inputs
    data: str  # the kind of data that shows the fault; empty if none does


def injections(plan: Plan[Any], inputs: Inputs) -> dict[str, Injection]:
    """The faults that suit this case, by message."""

    def each_output(id: str, message: str, spoil: Spoil) -> Injection:
        return Injection(id, message, lambda right: list(map(spoil, plan.outputs, right)))

    def rerun(variation: reruns.Variation) -> Injection:
        box = whole(plan.output.shape)
        return Injection(*variation[:2], lambda _: [each.values for each in variation.within(box)])

    found = [each_output(*each) for each in _of_tiles(plan)]
    found += [rerun(reruns.own(f, plan)) for f in operator(plan.case.op).faults(plan, inputs)]
    found += [Injection(id, words, partial(_first, f)) for id, words, f in _of_storage(plan)]
    found += map(rerun, reruns.misreadings(plan, inputs))
    return {each.message: each for each in found}


def inject(plan: Plan[Any], given: Mapping[str, Array], message: str) -> Injected:
    """One of `injections`, on the first kind of data where it changes anything."""
    tried: list[Injected] = []
    for data in KINDS if set(plan.case.inputs) - set(given) else ["random"]:
        try:
            inputs = make_inputs(plan, given, data)
        except CaseError:  # not every dtype has every kind of data
            continue
        if (injection := injections(plan, inputs).get(message)) is None:
            continue
        golden = compute(plan, inputs) if inputs else _made_up(plan.output)
        actual = injection.make(golden)
        for array, right, output in zip(actual, golden, plan.outputs, strict=True):
            if mark(array, right, output.dtype, IDENTICAL).count:
                return Injected(actual, golden, inputs, data)
        tried = tried or [Injected(actual, golden, inputs, "")]
    if not tried:
        raise CaseError(f"this case has no fault {message!r:.80}")
    return tried[0]


def _made_up(output: Output) -> Arrays:
    return (random_array(output.shape, output.dtype, seeded(0)),)


def _first(spoil: Callable[[Array], Guess], right: Arrays) -> Arrays:
    return (spoil(right[0]).values, *right[1:])


def _unwritten(hole: tails.Hole) -> tuple[str, str, Spoil]:
    message = f"The kernel never writes {hole.words}."
    return hole.id, message, lambda output, right: hole.left(right, 0)


def _of_tiles(plan: Plan[Any]) -> Iterator[tuple[str, str, Spoil]]:
    shape, tiling = plan.output.shape, plan.tiling
    if not (total := size([whole(shape)])):
        return
    if tiling and (cores := [core for core, tiles in enumerate(tiling.counts) if tiles]):
        last = [tiling.tiles.tile(core, tiling.counts[core] - 1) for core in cores]
        boxes = [tile.output[-1] for tile in [t for t in last if t.tail] or last if tile.output]
        ends = np.array(sorted(ravel([stop - 1 for _, stop in box], shape) for box in boxes), int)
        yield from map(_unwritten, tails.core_ends(Spots(plan, ends), bool))
        shares = owned(tiling, [cores[len(cores) // 2]]).items()
        hole = tails.on_cores(tiling, "the share", advice.CORE, shape, shares)
        yield from [_unwritten(hole._replace(id="core_unwritten"))] if shares else ()
        if pairs := _racing(tiling, cores):
            message = "A tile is overwritten by the one after next before it is stored."
            yield "stale_tile", message, lambda output, right: _restaged(right, pairs)
    yield from map(_unwritten, tails.blocks(Spots(plan, np.array([total - 1])), bool))


def _racing(tiling: Tiling, cores: list[int]) -> list[tuple[Region, Region]]:
    """The first tile of every third core, and the next to use its buffer."""
    tile = tiling.tiles.tile
    pairs = [(tile(c, 0).output, tile(c, 2).output) for c in cores[::3] if tiling.counts[c] > 2]
    return [(own, other) for own, other in pairs if size(other) >= size(own) > 0]


def _restaged(golden: Array, pairs: list[tuple[Region, Region]]) -> Array:
    values = golden.copy()
    for own, other in pairs:
        held = np.concatenate([golden[slices(box)].ravel() for box in other])
        for part in (values[slices(box)] for box in own):
            part[...], held = held[: part.size].reshape(part.shape), held[part.size :]
    return values


def _of_storage(plan: Plan[Any]) -> Iterator[tuple[str, str, Callable[[Array], Guess]]]:
    name, shape, dtype = plan.output
    for form in storages(plan, shape, dtype):
        yield form.id, f"{name} is written {form.words}.", partial(layouts.written, form)
    for other in dtypes.CONFUSED.get(dtype, ()):
        spoil = partial(dtypes.written_as, other, dtype)
        yield "wrong_dtype", f"{name} is written as {other}.", spoil
