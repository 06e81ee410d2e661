"""row_pitch and wrong_layout: right values, in the wrong places of the output."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import unravel
from npu_ops.verification.causes.evidence import PROBE, Evidence, Hypothesis, Prediction, Side
from npu_ops.verification.comparing import differs
from npu_ops.verification.storage import Storage, storages


def written(storage: Storage, golden: Array) -> Prediction:
    """Stored in that form and read as plain: the padding shows, and the end is cut off."""
    size, shape = golden.size, golden.shape
    values = storage.store(golden, size)[:size].reshape(shape)
    inside = np.broadcast_to(True, shape)
    return Prediction(values, lambda: ~storage.store(inside, size)[:size].reshape(shape))


def misread(storage: Storage, plain: Array, beyond: Array | None = None) -> Array:
    """A plain tensor read as if it had that form. The memory after it holds `beyond`, or zeros."""
    stored = arrays.bits(plain).reshape(-1)
    if storage.size > plain.size:
        stored, held = np.zeros(storage.size, stored.dtype), stored
        stored[: plain.size] = held
        if beyond is not None:
            stored[plain.size :] = arrays.bits(beyond)
    return storage.load(stored).view(plain.dtype)


def _read(storage: Storage, golden: Array) -> Prediction:
    return Prediction(
        misread(storage, golden), lambda: ~misread(storage, np.ones(golden.shape, bool))
    )


def _score(storage: Storage, side: Side, writes: bool) -> float:
    """The share of the changes that it predicts in a sample which did happen."""
    golden = side.golden.reshape(-1)
    early = np.arange(min(golden.size, PROBE))
    plain = np.concatenate([side.spots.some(PROBE), early, early * golden.size // early.size])
    stored = storage.offsets(unravel(plain, side.output.shape))
    inside = stored < golden.size
    source, target = (plain, stored) if writes else (stored, plain)
    moved, target = golden[source[inside]], target[inside]
    if (changed := differs(moved, golden[target], side.output.dtype, side.tolerance, target)).any():
        return float(1 - side.differs(target, moved)[changed].mean())
    return float(storage.size > golden.size and golden.size <= 4 * PROBE)


def hypotheses(evidence: Evidence) -> Iterator[Hypothesis]:
    """Outputs of different dtypes have different pitches, so each takes the form that fits it."""
    options = {side: storages(side.plan, *side.output[1:]) for side in evidence.wrong}
    for writes, make in ((True, written), (False, _read)):
        scores = {
            side: [(_score(storage, side, writes), storage) for storage in found]
            for side, found in options.items()
        }
        first, *others = scores
        for score, storage in scores[first]:
            chosen = {first: storage}
            for side in others:
                alike = [pair for pair in scores[side] if pair[1].id == storage.id]
                if alike:
                    chosen[side] = max(alike, key=lambda p: (p[0], p[1].form == storage.form))[1]
            message = f"The data was read in {storage.name}, but the case has it packed row-major."
            if writes:
                name = first.output.name
                message = (
                    f"{name} was written in {storage.name}, but the case has it packed row-major."
                )
            predict = evidence.predicting(
                {side: partial(make, each, side.golden) for side, each in chosen.items()}
            )
            yield Hypothesis(storage.id, message, storage.advice, predict, score)
