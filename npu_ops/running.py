"""Values: the whole tensor at once, or tile by tile as the cores would."""

import pickle
from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box, slices, whole
from npu_ops.core.case import Case, Tensor
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import NO_VALUES, CaseError, Refused
from npu_ops.core.fitting import exactly
from npu_ops.core.layouts import contiguous
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import byte_size, unknown
from npu_ops.ops import operator
from npu_ops.planning import CaseLike, parse_case, plan

MAX_REPLAY_TILES = 10**6
MAX_WORK_BYTES = 2**34
TILE_WORK_BYTES = 2**10  # replaying a tile takes about as long as this much of a tensor
REMEMBERED_CASES = 256

Runner = Callable[[Mapping[str, ArrayLike]], Arrays]
_runners: dict[object, tuple[Runner, Case]] = {}  # a case that is kept keeps its id


def run(case: CaseLike, /, **inputs: ArrayLike) -> Arrays:
    """The outputs. An input that is neither given nor inline gets seeded random data."""
    key = _key(case)
    if remembered := _runners.get(key):
        return remembered[0](inputs)
    if (outputs := _executed(case, inputs)) is not None:
        return outputs
    check_runnable(found := plan(case := parse_case(case)))
    runner = _runner(found)
    if key and not any(tensor.has_data for tensor in case.inputs.values()):
        if len(_runners) >= REMEMBERED_CASES:
            _runners.clear()
        _runners[key] = runner, case
    return runner(inputs)


def _key(case: CaseLike) -> object:
    """What tells a case from all others, or None. Planning it can take longer than running it."""
    if type(case) is dict:
        try:
            return pickle.dumps(case)  # never loaded; unlike ==, it tells 1 from True and 0 from -0
        except Exception:  # it holds something odd, which the parser will name
            return None
    case = case.case if isinstance(case, Plan) else case
    return id(case) if isinstance(case, Case) else None


def _runner(found: Plan[Any]) -> Runner:
    """Arrays that are just as the case says go straight to the operator."""
    prepare = operator(found.case.op).prepare
    prepared = prepare(found) if prepare else partial(_compute_whole, found)
    wanted = [(name, t.shape, arrays.numpy_dtype(t.dtype)) for name, t in found.case.inputs.items()]

    def runner(given: Mapping[str, Any]) -> Arrays:
        for name, shape, dtype in wanted:
            x = given.get(name)
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                return prepared(_gathered(found, given))
        return prepared(given if len(given) == len(wanted) else _gathered(found, given))

    return runner


def _compute_whole(found: Plan[Any], inputs: Inputs) -> Arrays:
    return compute(found, {name: contiguous(array) for name, array in inputs.items()})


def _executed(case: CaseLike, inputs: Mapping[str, ArrayLike]) -> Arrays | None:
    """The outputs of a user's own source, whose plan may depend on these inputs."""
    case = case.case if isinstance(case, Plan) else case
    op = case.get("op") if isinstance(case, Mapping) else getattr(case, "op", None)
    execute = operator(op).execute if isinstance(op, str) else None
    return tuple(execute(case, inputs).outputs.values()) if execute else None


def replay(case: CaseLike, /, **inputs: ArrayLike) -> Arrays:
    """The outputs as the tiles produce them: a missed tile or a short halo shows as poison."""
    if (outputs := _executed(case, inputs)) is not None:
        return outputs
    check_replayable(found := plan(case))
    return replay_plan(found, gather_inputs(found, inputs))


def plan_for(case: CaseLike, inputs: Mapping[str, Any]) -> Plan[Any]:
    """The plan with its tiles. A user's own source has to run for that, on these inputs."""
    if isinstance(case, Plan) and (
        not operator(case.case.op).execute or (case.tiling and case.tiling.site_of)
    ):
        return case
    execute = operator((case := parse_case(case)).op).execute
    return execute(case, inputs).plan if execute else plan(case)


def check_runnable(found: Plan[Any]) -> None:
    """Raise unless the plan has values, and its tensors are within our limit."""
    if found.error:
        raise Refused(found.error, found.message)
    if found.why_no_values:
        raise Refused(NO_VALUES, found.why_no_values)
    for name, tensor in found.case.inputs.items():
        arrays.check_size(name, tensor.shape, tensor.dtype)
    for output in found.outputs:
        arrays.check_size(*output)
    if (work := operator(found.case.op).work_bytes(found)) > MAX_WORK_BYTES:
        raise CaseError(
            f"its windows make it as much work as {byte_size(work)} of tensors, past the limit of "
            f"{byte_size(MAX_WORK_BYTES)} for values; it can still be planned"
        )


def check_replayable(found: Plan[Any]) -> None:
    check_runnable(found)
    if found.tiling and (tiles := sum(found.tiling.counts)) > MAX_REPLAY_TILES:
        raise CaseError(f"{tiles:,} tiles is past replay's limit of {MAX_REPLAY_TILES:,}")


def tensor_bytes(found: Plan[Any]) -> int:
    size = sum(tensor.nbytes for tensor in found.case.inputs.values())
    return size + sum(prod(o.shape) * element_bytes(o.dtype) for o in found.outputs)


def work_bytes(found: Plan[Any], replayed: bool = False) -> int:
    """What all the values cost, as the bytes of tensors that a plain operator would take."""
    if found.error or found.why_no_values:
        return 0
    tiles = sum(found.tiling.counts) if replayed and found.tiling else 0
    own = operator(found.case.op).work_bytes(found)
    return max(tensor_bytes(found), own, tiles * TILE_WORK_BYTES)


def gather_inputs(found: Plan[Any], given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Every input as a C-contiguous array: the one given, else the case's own, else seeded."""
    check_runnable(found)
    return _gathered(found, given)


def _gathered(found: Plan[Any], given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    tensors = found.case.inputs
    for name in given:
        if name not in tensors:
            raise CaseError(unknown("input", name, tensors))
    return {
        name: _own_data(found.case, name, tensor)
        if given.get(name) is None
        else exactly(name, given[name], tensor.shape, tensor.dtype)
        for name, tensor in tensors.items()
    }


def _own_data(case: Case, name: str, tensor: Tensor) -> Array:
    array = arrays.inline(name, tensor)
    if array is not None:
        return array
    rng = arrays.seeded(name)
    array = operator(case.op).sample(case, name, rng)
    return arrays.random_array(tensor.shape, tensor.dtype, rng) if array is None else array


def compute(found: Plan[Any], inputs: Inputs, box: Box | None = None) -> Arrays:
    """The outputs within `box`, by default all of them, from inputs already gathered."""
    kernel = operator(found.case.op).compute
    if kernel is None:
        raise CaseError(f"we do not know what a {found.case.op} kernel computes; give a golden")
    return kernel(found, inputs, whole(found.output.shape) if box is None else box)


def replay_plan(found: Plan[Any], inputs: Inputs) -> Arrays:
    check_replayable(found)
    unusable = any(finding.id == "bad_field" for finding in found.findings)
    if found.tiling is None and not unusable:
        return compute(found, inputs)
    outputs = tuple(arrays.poisoned(output.shape, output.dtype) for output in found.outputs)
    if found.tiling:
        _replay_tiles(found, found.tiling, inputs, outputs)
    return outputs


def _replay_tiles(found: Plan[Any], tiling: Tiling, inputs: Inputs, outputs: Arrays) -> None:
    """Each tile sees inputs that are poison everywhere but in the regions that it stages."""
    dtypes = {name: tensor.dtype for name, tensor in found.case.inputs.items()}
    staged = {name: arrays.poisoned(array.shape, dtypes[name]) for name, array in inputs.items()}
    poison = {name: arrays.poisoned((), dtype) for name, dtype in dtypes.items()}
    tiles = (tiling.tiles.tile(c, i) for c, count in enumerate(tiling.counts) for i in range(count))
    merged = operator(found.case.op).merged_tiles
    for stored, read in merged(found) if merged else ((t.output, t.inputs) for t in tiles):
        places = [(name, slices(box)) for name, part in read.items() for box in part]
        for name, place in places:
            staged[name][place] = inputs[name][place]
        for box in stored:
            for output, part in zip(outputs, compute(found, staged, box), strict=True):
                output[slices(box)] = part
        for name, place in places:
            staged[name][place] = poison[name]
