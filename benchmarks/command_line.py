"""`npu-ops plan` as a whole process, against a Python that only imports numpy."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import best_seconds

X = {"shape": [4, 64, 16, 56, 56], "dtype": "float16"}
CASES = [
    {"op": "pad", "x": X, "paddings": 1},
    {"op": "adaptive_max_pool3d", "x": X, "output_size": 7},
    {"op": "conv3d", "x": X, "weight": X | {"shape": [64, 64, 3, 3, 3]}},
    {"op": "exp", "x": X | {"shape": [4096, 4096]}},
]


def process(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    rivals = {"import numpy": partial(process, "-c", "import numpy")}
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            path = Path(folder, f"{case['op']}.json")
            path.write_text(json.dumps(case))
            rivals[f"plan {case['op']}"] = partial(process, "-m", "npu_ops", "plan", str(path))
        best = best_seconds(rivals, rounds=10)
    print("\nA whole process, and its time over that of importing numpy")
    for name, seconds in best.items():
        print(f"  {name:<28}{seconds * 1e3:8.0f} ms  {seconds / best['import numpy']:5.2f}x")


if __name__ == "__main__":
    main()
