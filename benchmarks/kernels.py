"""Running a user's Ascend C, with every check on.

Run with `python -m benchmarks.kernels`. The first run is timed in a process with empty caches.
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median
from typing import Any

import numpy as np

import npu_ops
from benchmarks.timing import best_seconds
from npu_ops.ascendc import example
from npu_ops.core.arrays import bits, random_array

BLOCKS = 32
_PEAK = """import re, sys, npu_ops
from benchmarks.kernels import add
def peak(size):
    assert npu_ops.execute(add(size, 8192)).ok
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(-peak(2**18) + peak(int(sys.argv[1])))"""

_LOOP = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __aicore__ void loop(GM_ADDR y, uint32_t rounds) {{
    TPipe pipe;
    TBuf<> first, second;
    pipe.InitBuffer(first, 32768), pipe.InitBuffer(second, 32768);
    auto a = first.Get<float>(), b = second.Get<float>();
    Duplicate(a, 1.0f, 8192);
    for (uint32_t i = 0; i < rounds; i++) {{ {body}; }}
}}"""
# The body of a loop, its rounds, and the blocks that run it.
LOOPS = {
    "a GetValue and a SetValue": ("b.SetValue(i % 8192, a.GetValue(i % 8192))", 500_000, 1),
    "SoftMax of 1 x 64": ("SoftMax<float>(b, a, {}, {1, 64, 1, 64})", 2000, 1),
    "SoftMax of 8 x 1,024": ("SoftMax<float>(b, a, {}, {8, 1024, 8, 1024})", 2000, 1),
    "Erf of 8,192": ("Erf(b, a, 8192)", 1000, 1),
    "a block that sets up two buffers": ("", 1, 2000),
}
_TILES = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __aicore__ void tiles(GM_ADDR x, GM_ADDR y, uint32_t n, uint32_t call) {{
    TPipe pipe;
    TBuf<> buffers[4];
    for (auto& buffer : buffers) pipe.InitBuffer(buffer, 32768);
    auto a = buffers[0].Get<float>(), b = buffers[1].Get<float>(), work = buffers[2].Get<float>();
    auto index = buffers[3].Get<uint32_t>();
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((float*)x), yGm.SetGlobalBuffer((float*)y);
    Duplicate(b, 0.0f, 8192), ArithProgression(buffers[3].Get<int32_t>(), 0, 4, 4096);
    uint32_t shape[] = {{8, 512}}, column[] = {{8, 1}};
    uint64_t even[] = {{0x5555555555555555, 0}};
    LayerNormTiling rows;
    rows.bLength = 1, rows.sLength = 8, rows.hLength = rows.originalHLength = 512;
    for (uint32_t at = GetBlockIdx() * 4096; at < n; at += GetBlockNum() * 4096) {{
        DataCopy(a, xGm[at], 4096), PipeBarrier<PIPE_ALL>();
        switch (call) {{ {cases} }}
        PipeBarrier<PIPE_ALL>(), DataCopy(yGm[at], b, 4096), PipeBarrier<PIPE_ALL>();
    }}
}}"""
# What is done to each tile of 4,096 float32, between its load and its store.
CALLS = {
    "no call": "",
    "Add": "Add(b, a, a, 4096)",
    "Exp": "Exp(b, a, 4096)",
    "Cast": "Cast(b.ReinterpretCast<half>(), a, RoundMode::CAST_RINT, 4096)",
    "ReduceSum": "ReduceSum(b, a, work, 4096)",
    "Gather": "Gather(b, a, index, 0, 4096)",
    "Broadcast": "Broadcast<float, 2, 1>(b, a, shape, column)",
    "Gelu": "Gelu(b, a, 4096)",
    "SoftMax": "SoftMax<float>(b, a, {}, {8, 512, 8, 512})",
    "CumSum": "CumSum<float>(b, work, a, {8, 512})",
    "LayerNorm": "LayerNorm<float>(b, work, work[8], a, a, a, 1e-5f, rows)",
    "AscendQuant": "AscendQuant(b.ReinterpretCast<int8_t>(), a, 2.0f, 1.0f, 4096)",
    "Sort": "Sort<float, true>(b, a, index, work, 128)",
    "SyncAll": "SyncAll()",
    "Add with every other lane masked": "Add(b, a, a, even, 64, {})",
    "DataCopyPad of single elements": "for (int i = 0; i < 16; i++) "
    "DataCopyPad(yGm[at + i], b, DataCopyExtParams{256, 4, 0, 60, 0})",
}
_GATHER = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __aicore__ void gather(GM_ADDR x, GM_ADDR index, GM_ADDR y, uint32_t n, uint32_t tile) {
    TPipe pipe;
    TQue<TPosition::VECIN, 2> in;
    TQue<TPosition::VECOUT, 2> out;
    pipe.InitBuffer(in, 2, 4096), pipe.InitBuffer(out, 2, 4096);
    GlobalTensor<float> xGm, yGm;
    GlobalTensor<int32_t> indexGm;
    xGm.SetGlobalBuffer((float*)x), yGm.SetGlobalBuffer((float*)y);
    indexGm.SetGlobalBuffer((int32_t*)index);
    DataCopyExtParams row{1, 4 * tile, 0, 0, 0};
    for (uint32_t at = GetBlockIdx() * tile; at < n; at += GetBlockNum() * tile) {
        auto places = in.AllocTensor<int32_t>();
        DataCopyPad(places, indexGm[at], row, {true, 0, 0, 0});
        in.EnQue(places), places = in.DeQue<int32_t>();
        auto values = out.AllocTensor<float>();
        for (uint32_t i = 0; i < tile; i++) values.SetValue(i, xGm.GetValue(places.GetValue(i)));
        in.FreeTensor(places), out.EnQue(values), values = out.DeQue<float>();
        DataCopyPad(yGm[at], values, row);
        out.FreeTensor(values);
    }
}"""


def add(size: int, tile: int) -> dict[str, Any]:
    tensor = {"shape": [size], "dtype": "float16"}
    return example("add_alone") | {
        "inputs": {"x": tensor, "y": tensor},
        "outputs": {"z": tensor},
        "tiling": {"block_dim": BLOCKS, "perCore": size // BLOCKS, "tile": tile},
    }


def operands(size: int) -> dict[str, Any]:
    rng = np.random.PCG64(0)
    return {name: random_array((size,), "float16", rng) for name in "xy"}


def timed_add(size: int, tile: int) -> tuple[dict[str, float], int]:
    """Our seconds and numpy's, and the instructions that we ran."""
    case, given = add(size, tile), operands(size)
    done = npu_ops.execute(case, **given)
    assert not done.findings
    assert np.array_equal(bits(done.outputs["z"]), bits(given["x"] + given["y"]))
    rivals = {
        "ours": lambda: npu_ops.execute(case, **given),
        "numpy": lambda: given["x"] + given["y"],
    }
    return best_seconds(rivals), len(done.trace.instructions)


def round_seconds(body: str, rounds: int, blocks: int) -> float:
    files = {"loop.cpp": _LOOP.format(body=body)}
    case = {"op": "ascendc", "files": files, "tiling": {"block_dim": blocks, "rounds": rounds}}
    case["inputs"] = {"y": {"shape": [2**20], "dtype": "float32"}}  # its size allows so many calls
    assert npu_ops.execute(case).ok
    return best_seconds({"ours": lambda: npu_ops.execute(case)})["ours"] / (rounds * blocks)


def call_seconds(label: str, size: int) -> float:
    cases = "".join(f"case {at}: {call}; break; " for at, call in enumerate(CALLS.values()))
    tensor = {"shape": [size], "dtype": "float32"}
    case = {"op": "ascendc", "files": {"tiles.cpp": _TILES.format(cases=cases)}}
    case["inputs"], case["outputs"] = {"x": tensor}, {"y": tensor}
    case["tiling"] = {"block_dim": BLOCKS, "n": size, "call": list(CALLS).index(label)}
    x = np.random.default_rng(0).standard_normal(size, np.float32)
    assert not npu_ops.execute(case, x=x).findings
    rivals = {"ours": lambda: npu_ops.execute(case, x=x)}
    return best_seconds(rivals, 1, warm_up=False)["ours"]


def gather_seconds(size: int, tile: int) -> tuple[float, float, int]:
    """Of the run and of its advice, and the instructions. It moves one element at a time."""
    tensor, rng = {"shape": [size], "dtype": "float32"}, np.random.default_rng(0)
    case = {"op": "ascendc", "files": {"gather.cpp": _GATHER}, "outputs": {"y": tensor}}
    case["inputs"] = {"x": tensor, "index": tensor | {"dtype": "int32"}}
    x, index = rng.random(size, np.float32), rng.integers(0, size, size, np.int32)
    case["tiling"] = {"block_dim": BLOCKS, "n": size, "tile": tile}
    start = time.perf_counter()
    done = npu_ops.execute(case, x=x, index=index)
    ran = time.perf_counter()
    assert done.advice
    assert not done.findings and np.array_equal(done.outputs["y"], x[index])
    return ran - start, time.perf_counter() - ran, len(done.trace.instructions)


def peak_mib(size: int) -> float:
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, str(size)])) / 1024


def edit_seconds(file: str) -> float:
    """From a change that no cache has seen, to the findings."""
    case, times = example("dropped_tail"), []
    npu_ops.execute(case)
    for _ in range(7):
        case["files"][file] += f"int edit{time.time_ns()};\n"
        start = time.perf_counter()
        assert not npu_ops.execute(case).ok
        times.append(time.perf_counter() - start)
    return median(times)


def search_seconds(name: str) -> float:
    """200 shapes with their values compared, once the kernel is compiled for each dtype."""
    npu_ops.search(example(name), name, shapes=8)
    start = time.perf_counter()
    found = npu_ops.search(example(name), name, seconds=600)
    assert found.ok and found.passed > 190, found
    return (time.perf_counter() - start) * 200 / found.passed


def advice_share() -> float:
    """The time of the advice, as a share of the run's. `execute` itself does not work it out."""
    case, given = add(2**21, 16), operands(2**21)
    assert npu_ops.execute(case, **given).advice
    rivals = {
        "run": lambda: npu_ops.execute(case, **given),
        "both": lambda: npu_ops.execute(case, **given).advice,
    }
    seconds = best_seconds(rivals)
    return seconds["both"] / seconds["run"] - 1


def command_seconds() -> list[float]:
    """`npu-ops kernel` on a machine where it has never run, and then again."""
    with tempfile.TemporaryDirectory() as folder:
        empty = os.environ | {"NPU_OPS_CACHE": folder, "NUMBA_CACHE_DIR": folder}
        command, times = [sys.executable, "-m", "npu_ops", "kernel", f"{folder}/op"], []
        subprocess.run([*command, "--example", "dropped_tail"], check=True, capture_output=True)
        for _ in range(2):
            start = time.perf_counter()
            done = subprocess.run([*command, "--input=x=3,37"], env=empty, capture_output=True)
            assert done.returncode == 1, done.stderr
            times.append(time.perf_counter() - start)
    return times


def row(label: str, figure: str, goal: str = "") -> None:
    print(f"  {label:<52}{figure:<44}{goal and f'goal: {goal}'}", flush=True)


def main() -> None:
    print("\nA user's Ascend C, with every check on")
    seconds, _ = timed_add(2**24, 8192)
    figure = (
        f"{seconds['ours'] * 1e3:.0f} ms, {seconds['ours'] / seconds['numpy']:.2f}x numpy's time"
    )
    row("float16 add of 2^24 elements, tiles of 8,192", figure, "2x")
    larger, _ = timed_add(10 * 2**24, 8192)
    memory = peak_mib(10 * 2**24) / peak_mib(2**24)
    figure = f"{larger['ours'] / seconds['ours']:.1f}x the time, {memory:.1f}x the memory"
    row("the same at ten times the size", figure, "10x")
    seconds, instructions = timed_add(2**21, 16)
    figure = f"{instructions / seconds['ours'] / 1e6:.1f} million instructions a second"
    row("tiles of 16 elements", figure, "5 million")
    for label, loop in LOOPS.items():
        row(label, f"{round_seconds(*loop) * 1e6:.3g} µs")
    gather_seconds(2**16, 1)  # compiles it
    for tile in (1024, 1):
        run, advice, instructions = gather_seconds(2**21, tile)
        figure = f"{run:.1f} s, advice {advice:.1f} s; {instructions / 1e6:.0f}M instructions"
        row(f"a scalar gather of 2^21 elements, tiles of {tile:,}", figure)
    row("an edit of the kernel", f"{edit_seconds('op_kernel/softsign.cpp'):.2f} s", "0.5 s")
    row("an edit of the tiler", f"{edit_seconds('op_host/softsign.cpp'):.2f} s", "0.5 s")
    for name in ("softsign", "residual_scale", "row_softmax", "mean_square"):
        row(f"a search of 200 shapes, {name}", f"{search_seconds(name):.1f} s", "10 s")
    row("advice on what is slow, tiles of 16 elements", f"{advice_share():.0%} of the run's time")
    first, later = command_seconds()
    row("npu-ops kernel, first run on a machine", f"{first:.1f} s", "30 s")
    row("npu-ops kernel, later", f"{later:.1f} s")
    print("\nA kernel that makes one call on each tile of 4,096, over 2^22 float32")
    for label in CALLS:
        row(label, f"{call_seconds(label, 2**22) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
