"""Planning 10,000 different cases of every operator, from Python and from the command line."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles
from typing import Any

import npu_ops

COUNT = 10_000


def mixed_case(draw: Random) -> dict[str, Any]:
    shape = [draw.randint(1, 16), draw.randint(1, 512), *(draw.randint(4, 128) for _ in "DHW")]
    x = {"shape": shape, "dtype": draw.choice(["float16", "bfloat16", "float32"])}
    filters = draw.randint(1, 512)
    weight = [filters, shape[1], *[draw.choice([1, 3])] * 3]
    flat = {"shape": [draw.randint(1, 2**30)], "dtype": "float32"}
    return (
        {"soc": draw.choice(["910B1", "910B4", "950"])}
        | draw.choice(
            [
                {"op": "pad", "x": x, "paddings": [0] * 6 + [draw.randint(0, 3) for _ in range(4)]}
                | {"mode": draw.choice(["constant", "edge", "reflect", "symmetric"])},
                {"op": "adaptive_max_pool3d", "x": x, "output_size": draw.sample(range(1, 40), 3)},
                {"op": "conv3d", "x": x, "weight": x | {"shape": weight}, "padding": 1},
                {"op": "quant_conv", "x": x | {"dtype": "int8"}}
                | {"weight": {"shape": weight, "dtype": "int8"}}
                | dict.fromkeys(["scale", "bias"], {"shape": [filters], "dtype": "float32"}),  # noqa: RUF024
                {"op": "add", "x": flat, "y": flat, "tiling": {"blockDim": 8, "tileLength": 4096}},
                {"op": "sum", "x": flat | {"shape": shape[1:]}, "axis": draw.randrange(4)},
            ]
        )
    )


def main() -> None:
    draw = Random(7)
    cases = [mixed_case(draw) for _ in range(COUNT)]
    times = []
    for case in cases:
        start = time.perf_counter()
        npu_ops.plan(case).to_dict()
        times.append((time.perf_counter() - start) * 1e3)
    print(f"\nPlanning {COUNT:,} mixed cases")
    slow = quantiles(times, n=100)[-1]
    print(f"  plan and to_dict: median {median(times):.2f} ms, 99th percentile {slow:.2f} ms")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.jsonl")
        path.write_text("\n".join(map(json.dumps, cases)))
        start = time.perf_counter()
        command = [sys.executable, "-m", "npu_ops", "plan", str(path), "--json"]
        lines = subprocess.run(command, stdout=subprocess.PIPE).stdout.count(b"\n")
        each = (time.perf_counter() - start) * 1e3 / lines
    print(f"  npu-ops plan --json: {each:.2f} ms a case, over the whole process")


if __name__ == "__main__":
    main()
