"""From a profile's launches to its calls, each of one main kernel with its side kernels.

Equal launches are of one *kind*. All that depends on shapes is worked out once for each kind, or
for each different run of kinds, so a launch costs only a few passes over arrays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall
from npu_ops.models.launches import from_launch
from npu_ops.models.reports import COMMUNICATION
from npu_ops.models.tables import Column, Groups, equal_rows, equal_runs

_ENGINES = {
    **dict.fromkeys(("AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV"), "AI_CORE"),
    "HCCL": COMMUNICATION,
}
_MOST_BLOCKED = 4  # inputs of one launch whose TransData is looked for


class LaunchKind(NamedTuple):
    """What equal rows of a profile have in common."""

    function: str  # of aclnn; empty in a graph
    kernel: str
    engine: str  # as the profile spells it
    block_dim: int | None
    inputs: tuple[Described, ...]
    outputs: tuple[Described, ...]
    is_side: bool

    @property
    def our_engine(self) -> str | None:
        return _ENGINES.get(self.engine, self.engine) or None


Kinds = Sequence[LaunchKind]


def grouped(
    kinds: Kinds, order: Array, launches: Array, streams: Array, times: Array, names: Column
) -> list[ModelCall]:
    """The arrays and `names` are by row of the file. `order` lists the rows stream by stream."""
    launches, times = launches[order], times[order]
    is_side = np.array([kind.is_side for kind in kinds])[launches]
    starts = _call_starts(kinds, launches, streams[order], is_side)
    makers = _makers(kinds, launches)
    which, firsts = equal_runs(equal_rows(launches, *(makers + 1)).codes, starts)
    stops = np.append(starts[1:], len(launches))
    spans = list(map(slice, starts[firsts].tolist(), stops[firsts].tolist()))
    mains = np.array([is_side[span].argmin() for span in spans])
    rows = order[starts + mains[which]]
    called, first_rows = _names(Groups(which, firsts), rows, names)
    spent, aside = (
        np.bincount(which, np.add.reduceat(t, starts)) for t in (times, times * is_side)
    )
    counts, found = np.bincount(which).tolist(), []
    for at in np.argsort(first_rows).tolist():
        members = [kinds[kind] for kind in launches[spans[at]].tolist()]
        earlier = [kinds[kind] for kind in makers[:, spans[at]].T.ravel().tolist() if kind >= 0]
        main = members[mains[at]]
        call = ModelCall(
            name=called[at][0],
            names=called[at],
            kernel=main.kernel,
            shapes=calls.shapes_text(main.inputs),
            count=counts[at],
            time_us=round(float(spent[at]), 6),
            side_us=round(float(aside[at]), 6) if members[1:] else 0,
            device_engine=main.our_engine,
            block_dim=main.block_dim,
        )
        found.append(calls.with_case(call, _case(members, mains[at], earlier), keep_kernel=True))
    return calls.counted(found)


def _names(equal: Groups, rows: Array, names: Column) -> tuple[list[tuple[str, ...]], Array]:
    """The different names of each group of calls, and its first row in the file."""
    first_rows = rows[equal.firsts]
    np.minimum.at(first_rows, equal.codes, rows)
    new = equal_rows(equal.codes, names.codes[rows]).firsts
    by_group = rows[new[np.argsort(equal.codes[new], kind="stable")]]
    parts = np.split(by_group, np.bincount(equal.codes[new]).cumsum()[:-1])
    return [tuple(names.at(part[: calls.MAX_NAMES])) for part in parts], first_rows


def _call_starts(kinds: Kinds, launches: Array, streams: Array, is_side: Array) -> Array:
    """A call starts with a new function or stream, or after what undoes the last call's layout."""
    functions = np.unique([kind.function for kind in kinds], return_inverse=True)[1][launches]
    starts = np.append(True, (functions[1:] != functions[:-1]) | (streams[1:] != streams[:-1]))
    stretch, mains = starts.cumsum(dtype=np.int32), np.flatnonzero(~is_side)
    has_main = np.zeros(stretch[-1] + 1, bool)
    has_main[stretch[mains]] = True
    starts |= ~has_main[stretch]
    pairs = np.flatnonzero(stretch[mains[:-1]] == stretch[mains[1:]])
    last, later = mains[pairs], mains[pairs + 1]
    which, firsts = equal_rows(equal_runs(launches, mains).codes[pairs], launches[later])
    trailing = [
        _trailing([kinds[kind] for kind in launches[start : stop + 1].tolist()])
        for start, stop in zip(last[firsts].tolist(), later[firsts].tolist(), strict=True)
    ]
    starts[last + 1 + np.array(trailing, int)[which]] = True
    return np.flatnonzero(starts)


def _trailing(run: Kinds) -> int:
    """How many of the side kernels between two main ones undo what was done for the first."""
    main, *sides, following = run
    made = set(main.outputs)
    for at, side in enumerate(sides):
        feeds = any(each.is_blocked or each in following.inputs for each in side.outputs)
        undoes = bool(side.inputs) and side.inputs[0] in made
        if not undoes or (feeds and not side.inputs[0].is_blocked):
            return at
        made.update(side.outputs)
    return len(sides)


def _makers(kinds: Kinds, launches: Array) -> Array:
    """For each launch's first, second, ... blocked input: the last TransData to make it, or -1.

    A weight may have been laid out for a much earlier call.
    """
    made = [
        kind.outputs[0] if kind.kernel == "TransData" and kind.outputs else None for kind in kinds
    ]
    numbers = {each: at for at, each in enumerate(made) if each and each.is_blocked}
    writes = np.array([numbers.get(each, -1) if each else -1 for each in made])
    reads = np.full((_MOST_BLOCKED, len(kinds)), -1)
    for at, kind in enumerate(kinds):
        blocked = [numbers[each] for each in kind.inputs if each in numbers and not made[at]]
        reads[: len(blocked), at] = blocked[:_MOST_BLOCKED]
    reads, size = reads[(reads >= 0).any(axis=1)], len(launches)

    def events(tensors: Array) -> Array:
        """Ordered by tensor, and then by time."""
        at = np.flatnonzero((tensors >= 0)[launches])
        return np.sort(tensors[launches[at]] * size + at)

    written, makers = np.append(-1, events(writes)), np.full((len(reads), size), -1, np.int32)
    for row, read in zip(makers, map(events, reads), strict=True):
        latest = written[written.searchsorted(read) - 1]
        row[read % size] = np.where(latest // size == read // size, launches[latest % size], -1)
    return makers


def _case(members: Kinds, at: int, earlier: Kinds) -> calls.Rebuilt | str:
    """The call as its caller made it: with the tensors from before and after the side kernels."""
    main, before, after = members[at], members[:at], members[at + 1 :]
    if not main.inputs:
        return "The profile gives no shapes for it."
    sources = {
        side.outputs[0]: side.inputs[0]
        for side in (*earlier, *before)
        if side.kernel == "TransData" and side.inputs and side.outputs
    }
    results = {side.inputs[0]: side.outputs[0] for side in after if side.inputs and side.outputs}
    inputs = [sources.get(each, each) if each.is_blocked else each for each in main.inputs]
    outputs = [results.get(each, each) if each.is_blocked else each for each in main.outputs]
    if main.function == "aclnnConvolution":  # the caller's bias is the one before its Cast
        casts = {side.outputs: side.inputs for side in before if side.kernel == "Cast"}
        inputs[2:3] = [(casts.get((each,)) or (each,))[0] for each in inputs[2:3]]
    return calls.attempt(from_launch, main.kernel, main.function, inputs, outputs)
