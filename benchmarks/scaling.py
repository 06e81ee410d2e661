"""Ten times the data should take about ten times as long."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import npu_ops
from benchmarks.timing import best_seconds
from npu_ops.core.arrays import cast
from npu_ops.files.goldens import as_zip, golden_files

Job = Callable[[], object]


def tensor(dtype: str, *shape: int) -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype}


def cases(batch: int) -> dict[str, dict[str, Any]]:
    x = tensor("float16", batch, 64, 12, 50, 50)
    return {
        "pad": {"op": "pad", "x": x, "paddings": [0] * 6 + [2] * 4, "mode": "reflect"},
        "pooling": {"op": "adaptive_max_pool3d", "x": x, "output_size": [7, 20, 20]},
        "conv3d": {"op": "conv3d", "x": x, "weight": tensor("float16", 32, 64, 3, 3, 3)},
        "exp": {"op": "exp", "x": x, "tiling": {"blockDim": 48, "tileLength": 4096}},
    }


def jobs(batch: int) -> dict[str, Job]:
    every = cases(batch)
    floats = np.random.default_rng(0).standard_normal(every["pad"]["x"]["shape"], np.float32)
    x = floats.astype(np.float16)
    (faulty,) = npu_ops.run(every["pad"] | {"mode": "edge"}, x=x)
    blocked = npu_ops.to_layout(x, "NDC1HWC0")
    return {
        "a plain copy, to compare": x.copy,
        **{f"replay {name}": partial(npu_ops.replay, case, x=x) for name, case in every.items()},
        "to NDC1HWC0": partial(npu_ops.to_layout, x, "NDC1HWC0"),
        "from NDC1HWC0": partial(npu_ops.from_layout, blocked, "NDC1HWC0", x.shape),
        **{f"cast to {d}": partial(cast, floats, d) for d in ("bfloat16", "hifloat8")},
        "verify, with its cause": partial(npu_ops.verify, every["pad"], [faulty], {"x": x}),
        "export goldens": lambda: as_zip(golden_files(every["pad"], {"x": x})),
    }


def main() -> None:
    print("\nTime at 7.7 million elements, and at ten times that over it")
    small, large = jobs(4), jobs(40)
    for name in small:
        best = best_seconds({"small": small[name], "large": large[name]}, rounds=2)
        print(f"  {name:<26}{best['small'] * 1e3:9.1f} ms  {best['large'] / best['small']:5.1f}x")


if __name__ == "__main__":
    main()
