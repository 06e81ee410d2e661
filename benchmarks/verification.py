"""`verify` against numpy.isclose with nonzero, and its search in runs of the operator."""

import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import npu_ops
from benchmarks.timing import best_seconds, compare
from npu_ops.core.arrays import Array, Inputs, random_array
from npu_ops.core.plan import Plan
from npu_ops.files.tensors import read_tensor
from npu_ops.running import compute, gather_inputs
from npu_ops.verification import examine
from npu_ops.verification.causes.evidence import Context
from npu_ops.verification.causes.reruns import misreadings
from npu_ops.verification.causes.search import diagnose
from npu_ops.verification.injecting import injections

ELEMENTS = 10**8
SHAPE = (100, 1000, 1000)
CUSTOM = {
    "op": "custom",
    "y": {"shape": SHAPE, "dtype": "float16"},
    "tiling": {"blockDim": 48, "blockLength": 2083344, "tileLength": 8192},
}


def _tensor(dtype: str, *shape: int) -> dict[str, Any]:
    return {"shape": shape, "dtype": dtype}


OPERATORS: dict[str, dict[str, Any]] = {
    "add": {"op": "add", **dict.fromkeys("xy", _tensor("float16", 5003, 4001))},
    "pad": {
        "op": "pad",
        "x": _tensor("float16", 8, 64, 221, 221),
        "paddings": [0, 0, 0, 0, 1, 2, 3, 1],
        "mode": "reflect",
    },
    "pool": {
        "op": "adaptive_max_pool3d",
        "x": _tensor("float16", 4, 128, 16, 56, 56),
        "output_size": [5, 9, 9],
    },
    "global pool": {
        "op": "adaptive_max_pool3d",
        "x": _tensor("float32", 2, 8, 32, 224, 224),
        "output_size": 1,
    },
    "quant_conv": {
        "op": "quant_conv",
        "x": _tensor("int8", 16, 128, 56, 56),
        "weight": _tensor("int8", 128, 128, 3, 3),
        "scale": _tensor("int64", 128),
        "bias": _tensor("int32", 128),
        "padding": 1,
        "offset_x": 9,
    },
}


def _spoilt(golden: Array) -> Iterator[tuple[str, Array]]:
    rng = np.random.default_rng(0)
    places: dict[str, Callable[[], Any]] = {
        "100 bad values": lambda: rng.integers(0, ELEMENTS, 100),
        "10% bad, scattered": lambda: rng.integers(0, 10, ELEMENTS, np.uint8) == 0,
        "10% bad, on five cores": lambda: slice(ELEMENTS // 2, ELEMENTS * 6 // 10),
    }
    for label, where in places.items():
        actual = golden.reshape(-1).copy()
        actual[where()] = 9
        yield label, actual
    yield "all bad", golden.reshape(-1)[::-1].copy()
    last_bits = rng.integers(0, 3, ELEMENTS, np.uint8) == 0
    yield "passing, a third differ", golden.reshape(-1).view(np.uint16) ^ last_bits


def judging(folder: Path) -> Iterator[tuple[str, dict[str, Callable[[], object]]]]:
    """Both sides map the files. Ours is all of `verify`: every judge, the places, the cause."""
    paths = folder / "output.bin", folder / "golden.bin"
    golden = random_array(SHAPE, "float16", np.random.PCG64(0))
    golden.tofile(paths[1])

    def ours() -> int:
        actual, expected = (read_tensor(path, SHAPE, "float16") for path in paths)
        return npu_ops.verify(CUSTOM, [actual], golden=[expected]).mismatches

    def theirs() -> int:
        actual, expected = (np.memmap(path, np.float16, "r") for path in paths)
        return np.nonzero(~np.isclose(actual, expected, 2**-10, 2**-10, equal_nan=True))[0].size

    for label, actual in _spoilt(golden):
        actual.tofile(paths[0])
        tracemalloc.start()
        ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        label = f"{label}; allocates {peak / (2 * golden.nbytes):.0%} of the files"
        yield label, {"npu_ops": ours, "isclose": theirs}


def _inputs(plan: Plan[Any]) -> Inputs:
    """A pooling gets ties and NaNs too, or the faults of its fold would change nothing."""
    inputs = gather_inputs(plan, {})
    if len(plan.outputs) > 1:
        inputs["x"][0] = np.rint(inputs["x"][0])
        inputs["x"][-1].reshape(-1)[::1009] = np.nan
    return inputs


def _search(plan: Plan[Any], inputs: Inputs, actual: Sequence[Array]) -> tuple[float, list[str]]:
    """The seconds that the search takes once warm, and the exact causes that it names."""
    report, outputs, *_ = examine(plan, actual, inputs)
    if not any(each.differing for each in report.outputs):
        return 0, []
    search = partial(diagnose, Context(plan, inputs, True, True, inputs), outputs)
    return min(timeit.repeat(search, number=1, repeat=3)), [c.id for c in report.causes if c.exact]


def naming(every_form: bool) -> None:
    """A cause has several forms, such as each wrong layout. By default the first stands for all."""
    print("\nNaming the cause, beyond judging and locating, in runs of the operator")
    print(f"  {'':<40}{'forms':>5}{'exact':>7}{'median':>8}{'worst':>7}")
    for name, case in OPERATORS.items():
        plan = npu_ops.plan(case)
        inputs = _inputs(plan)
        golden, noisy = compute(plan, inputs), compute(plan, inputs)
        run = best_seconds({"run": partial(compute, plan, inputs)})["run"]
        noisy[0].reshape(-1)[::3] = np.linspace(5, 9, noisy[0].reshape(-1)[::3].size)
        misread = {each.form for each in misreadings(plan, inputs)}
        rows = {"no known fault": [(_search(plan, inputs, noisy)[0] / run, False)]}
        for fault in injections(plan, inputs).values():
            label = fault.id + " of an input" * (fault.form in misread)
            if every_form or label not in rows:
                seconds, named = _search(plan, inputs, fault.make(golden))
                if seconds:
                    rows.setdefault(label, []).append((seconds / run, fault.id in named))
        for label, row in rows.items():
            costs, exact = zip(*row, strict=True)
            figures = f"{len(row):5}{sum(exact):7}{np.median(costs):8.1f}{max(costs):7.1f}"
            print(f"  {name:<14}{label:<26}{figures}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare("Verifying 10^8 float16 elements", judging(Path(folder)), once=True)
    naming("--every-form" in sys.argv)


if __name__ == "__main__":
    main()
