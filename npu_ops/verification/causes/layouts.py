"""row_pitch and wrong_layout: right values, in the wrong places of the output."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import unravel
from npu_ops.verification.causes.evidence import PROBE, Evidence, Guess, Side, Suspect, each_wrong
from npu_ops.verification.comparing import differs
from npu_ops.verification.storage import Storage, storages


def written(form: Storage, golden: Array) -> Guess:
    """Stored in that form and read as plain: the padding shows, and the end is cut off."""
    size, shape = golden.size, golden.shape
    values = form.store(golden, size)[:size].reshape(shape)
    inside = np.broadcast_to(True, shape)
    return Guess(values, lambda: ~form.store(inside, size)[:size].reshape(shape))


def misread(form: Storage, plain: Array, beyond: Array | None = None) -> Array:
    """A plain tensor read as if it had that form. The memory after it holds `beyond`, or zeros."""
    stored = arrays.bits(plain).reshape(-1)
    if form.size > plain.size:
        stored, held = np.zeros(form.size, stored.dtype), stored
        stored[: plain.size] = held
        if beyond is not None:
            stored[plain.size :] = arrays.bits(beyond)
    return form.load(stored).view(plain.dtype)


def _read(form: Storage, golden: Array) -> Guess:
    return Guess(misread(form, golden), lambda: ~misread(form, np.ones(golden.shape, bool)))


def _promise(form: Storage, side: Side, writes: bool) -> float:
    """The share of the changes that it predicts in a sample which did happen."""
    golden = side.golden.reshape(-1)
    early = np.arange(min(golden.size, PROBE))
    plain = np.concatenate([side.spots.some(PROBE), early, early * golden.size // early.size])
    stored = form.offsets(unravel(plain, side.output.shape))
    inside = stored < golden.size
    source, target = (plain, stored) if writes else (stored, plain)
    moved, target = golden[source[inside]], target[inside]
    if (changed := differs(moved, golden[target], side.output.dtype, side.tolerance, target)).any():
        return float(1 - side.differs(target, moved)[changed].mean())
    return float(form.size > golden.size and golden.size <= 4 * PROBE)


def _guess(
    chosen: dict[Side, Storage], make: Callable[[Storage, Array], Guess], side: Side
) -> Guess:
    return make(chosen[side], side.golden) if side in chosen else Guess(side.golden)


def suspects(evidence: Evidence) -> Iterator[Suspect]:
    """Outputs of different dtypes have different pitches, so each takes the form that fits it."""
    options = {side: storages(side.plan, *side.output[1:]) for side in evidence.wrong}
    for writes, verb, make in ((True, "written", written), (False, "read", _read)):
        promises = {
            side: [(_promise(form, side, writes), form) for form in found]
            for side, found in options.items()
        }
        first, *others = promises
        for promise, form in promises[first]:
            chosen = {first: form}
            for side in others:
                alike = [pair for pair in promises[side] if pair[1].id == form.id]
                if alike:
                    chosen[side] = max(alike, key=lambda p: (p[0], p[1].kind == form.kind))[1]
            subject = first.output.name if writes else "The data"
            message = f"{subject} was {verb} {form.words}, but the case has it packed row-major."
            predict = each_wrong(evidence, partial(_guess, chosen, make))
            yield Suspect(form.id, message, form.advice, predict, promise)
