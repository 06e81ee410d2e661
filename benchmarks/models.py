"""`npu-ops report` on a profile of a million rows, against pandas reading the same file.

The goal is 10 s and 1 GiB. pandas only sums the time by kernel and shape; it plans nothing.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = 10**6
PIPES = [f"{core}_{pipe}_{unit}" for core in ("aic", "aiv") for pipe in range(6) for unit in "tr"]
HEADER = (
    "Task ID,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Dim,"
    "Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,"
)
PANDAS = """
import sys, pandas
keys = ["Type", "Input Shapes", "Input Data Types"]
table = pandas.read_csv(sys.argv[1], usecols=[*keys, "Duration(us)"])
print(table.groupby(keys)["Duration(us)"].agg(["sum", "count"]))
"""


def layer(width: int) -> list[tuple[str, str, str, str]]:
    """Name, kernel, and the shapes of the inputs and of the output."""
    x, padded = f"1,32,4,16,{width}", f"1,32,6,18,{width + 2}"
    blocked, result = f"1,6,2,18,{width + 2},16", f"1,4,2,16,{width},16"
    return [
        ("aclnnConstantPadNd_PadV3AiCore", "PadV3", f"{x};10;", padded),
        ("aclnnConvolution_TransData", "TransData", padded, blocked),
        ("aclnnConvolution_TransData", "TransData", "32,32,3,3,3", "54,2,16,16"),
        ("aclnnConvolution_Conv3dv2", "Conv3DV2", f"{blocked};54,2,16,16", result),
        ("aclnnConvolution_TransData", "TransData", result, x),
        ("aclnnSilu_SiluAiCore", "Swish", x, x),
        ("aclnnAdd_AddAiCore", "Add", f"{x};{x}", x),
        ("aclnnMuls_MulAiCore", "Mul", f"{x};", x),
    ]


def tensors(shapes: str) -> str:
    each = shapes.split(";")
    formats = [{5: "NDC1HWC0", 3: "FRACTAL_Z_3D"}.get(shape.count(","), "ND") for shape in each]
    return f'"""{shapes}""",{";".join(["FLOAT16"] * len(each))},{";".join(formats)}'


def write_profile(path: Path, widths: int) -> None:
    rng, pipes = random.Random(0), ",".join(["12.345"] * len(PIPES))
    step = [
        (f"{name}_{kernel},{kernel},AI_VECTOR_CORE", f"48,{tensors(inputs)},{tensors(output)}")
        for width in range(16, 16 + widths)
        for name, kernel, inputs, output in layer(width)
    ]
    with path.open("w") as file:
        file.write(HEADER + ",".join(PIPES) + "\n")
        for row in range(ROWS):
            (what, how), spent = step[row % len(step)], rng.uniform(1, 900)
            file.write(f"{row},2,{what},{1.79e15 + row:.3f}\t,{spent:.3f},{how},{pipes}\n")


def process(*arguments: str) -> tuple[float, float, float]:
    """Seconds on the clock and of CPU, and peak MiB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print(f"\nA profile of {ROWS:,} rows, as a whole process")
    with tempfile.TemporaryDirectory() as folder:
        for widths in (25, 500):
            write_profile(path := Path(folder, "kernel_details.csv"), widths)
            ours, cpu, memory = process("-m", "npu_ops", "report", str(path), "--json")
            theirs, their_cpu, _ = process("-c", PANDAS, str(path))
            print(
                f"  {4 * widths:>5,} cases, {path.stat().st_size >> 20} MiB: {ours:4.1f} s "
                f"({cpu:.1f} of CPU), {memory:.0f} MiB; pandas {theirs / ours:.2f}x "
                f"({their_cpu / cpu:.2f}x by CPU)"
            )


if __name__ == "__main__":
    main()
