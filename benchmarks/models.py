"""`npu-ops report` on large files, as a whole process, against libraries that only read them.

No peer gives our answer: pandas and pyarrow sum a profile's time by kernel and shape, and plan
nothing. pyarrow is also what reads the table for us, so its time is a floor under ours.
"""

import json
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
PYARROW = """
import sys
from pyarrow import csv
keys = ["Type", "Input Shapes", "Input Data Types"]
columns = csv.ConvertOptions(include_columns=[*keys, "Duration(us)"])
table = csv.read_csv(sys.argv[1], convert_options=columns)
print(table.group_by(keys).aggregate([("Duration(us)", "sum"), ("Duration(us)", "count")]))
"""
JSON = "import json, sys; json.load(open(sys.argv[1]))"
LINES = "import sys; [line for line in open(sys.argv[1]) if 'kernel_name' in line]"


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


def write_dump(path: Path, calls: int) -> None:
    def call(number: int) -> dict[str, object]:
        shape = [2, 16 + number % 40, 64]
        tensor = {"dtype": "torch.float16", "shape": shape, "Max": number, "Min": -1.5, "Mean": 0.2}
        return {"input_args": [tensor, tensor], "input_kwargs": {}, "output": [tensor]}

    with path.open("w") as file:  # entry by entry: a child's peak memory starts from ours
        file.write('{"task": "statistics", "data": {')
        for number in range(calls):
            entry = json.dumps(call(number), indent=1)
            file.write(f'{"," * bool(number)}"Tensor.__add__.{number}.forward": {entry}')
        file.write("}}")


def write_log(path: Path, lines: int) -> None:
    prefix = "[INFO] RUNTIME(1234,python3):2025-12-22-19:40:01.899.541 [stream.cc:105]5680"
    with path.open("w") as file:
        for task in range(lines):
            file.write(f"{prefix} Synchronize: stream_id=2, task_id={task}, the task has ended\n")
        file.write("fault kernel_name=MyAdd_0123456789abcdef0123456789abcdef_0\n")


def process(*arguments: str) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)  # a crash in a log gives 1
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def race(label: str, path: Path, peers: dict[str, str]) -> None:
    commands = [("-m", "npu_ops", "report"), *(("-c", script) for script in peers.values())]
    rounds = [[process(*command, str(path)) for command in commands] for _ in range(2)]
    (ours, memory), *theirs = map(min, *rounds)
    ratios = [f"{name} {each[0] / ours:.2f}x" for name, each in zip(peers, theirs, strict=True)]
    size = path.stat().st_size >> 20
    print(f"  {label:<42}{size:4} MiB: {ours:4.1f} s, {memory:4.0f} MiB ", *ratios, flush=True)


def main() -> None:
    print("\nReports on large files, as a whole process")
    with tempfile.TemporaryDirectory() as folder:
        for widths in (25, 500):
            write_profile(path := Path(folder, "kernel_details.csv"), widths)
            label = f"A profile of {ROWS:,} rows, {4 * widths:,} cases"
            race(label, path, {"pandas": PANDAS, "pyarrow": PYARROW})
        write_dump(path := Path(folder, "dump.json"), 100_000)
        race("A dump of 100,000 calls", path, {"json.load": JSON})
        write_log(path := Path(folder, "plog.log"), 400_000)
        race("A log of 400,000 lines", path, {"a loop over its lines": LINES})


if __name__ == "__main__":
    main()
