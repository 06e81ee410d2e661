"""Every fault, run forwards: the output that a kernel with it would give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from npu_ops.core.arrays import Array, Arrays, Inputs, random_array, seeded
from npu_ops.core.boxes import size, whole
from npu_ops.core.decisions import Output
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.files.goldens import make_inputs
from npu_ops.ops import operator
from npu_ops.running import compute
from npu_ops.verification import misplaced, mistyped, stale, unwritten, variations
from npu_ops.verification.comparing import IDENTICAL, mark
from npu_ops.verification.evidence import Guess
from npu_ops.verification.forms import forms
from npu_ops.verification.locating import block_elements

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

    def rerun(variation: variations.Variation) -> Injection:
        box = whole(plan.output.shape)
        return Injection(*variation[:2], lambda _: [each.values for each in variation.within(box)])

    found = [each_output(*each) for each in _of_tiles(plan)]
    found += [rerun(variations.own(f, plan)) for f in operator(plan.case.op).faults(plan, inputs)]
    found += [Injection(id, words, partial(_first, f)) for id, words, f in _of_storage(plan)]
    found += map(rerun, variations.misreadings(plan, inputs))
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


def _unwritten(holes: unwritten.Holes) -> tuple[str, str, Spoil]:
    message = f"The kernel never writes {holes.words}."
    return holes.id, message, lambda output, right: unwritten.leave(right, holes, 0)


def _of_tiles(plan: Plan[Any]) -> Iterator[tuple[str, str, Spoil]]:
    _, shape, dtype = plan.output
    tiling, block = plan.tiling, block_elements(dtype)
    if tiling and (cores := [core for core, tiles in enumerate(tiling.counts) if tiles]):
        last = [tiling.tiles.tile(core, tiling.counts[core] - 1) for core in cores]
        if dropped := [t for t in last if t.tail] or [t for t in last if t.iteration]:
            yield _unwritten(unwritten.whole_tiles(dropped, tiling, shape))
        if regions := unwritten.owned(tiling, [cores[len(cores) // 2]]):
            yield _unwritten(unwritten.whole_cores(regions, tiling, shape))
        if pairs := _racing(tiling, cores):
            message = "A tile is overwritten by the one after next before it is stored."
            yield "stale_tile", message, lambda output, right: stale.restage(right, pairs)
    for row in dict.fromkeys((prod(shape), *shape[-1:])):
        if 0 < row % block < row:
            yield _unwritten(unwritten.row_ends(shape, row, row % block, block))


def _racing(tiling: Tiling, cores: list[int]) -> list[tuple[Tile, Tile]]:
    """The first tile of every third core, and the next to use its buffer."""
    firsts = [tiling.tiles.tile(core, 0) for core in cores[::3]]
    pairs = [(tile, stale.stepped(tiling, tile, 2)) for tile in firsts]
    return [(a, b) for a, b in pairs if b and size(b.output) >= size(a.output) > 0]


def _of_storage(plan: Plan[Any]) -> Iterator[tuple[str, str, Callable[[Array], Guess]]]:
    name, shape, dtype = plan.output
    for form in forms(shape, dtype):
        yield form.id, f"{name} is written {form.words}.", partial(misplaced.written, form)
    for other in mistyped.CONFUSED.get(dtype, ()):
        spoil = partial(mistyped.written_as, other, dtype)
        yield "wrong_dtype", f"{name} is written as {other}.", spoil
