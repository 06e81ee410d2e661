"""Many small kernels in one source, so that it is compiled once. A case picks one by number."""

import textwrap

import numpy as np

import npu_ops

SIZE = 1024
_SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
struct Pick {{ uint32_t scene; }};
template <HardEvent E> __aicore__ void Sync() {{ SetFlag<E>(3); WaitFlag<E>(3); }}
struct Scenes {{
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    TBuf<TPosition::VECCALC> aBuf, bBuf, cBuf;
    GlobalTensor<float> x, y, space;
    LocalTensor<float> a, b, c;
    int64_t core = GetBlockIdx();
    __aicore__ void Load() {{ DataCopy(a, x, 1024); Sync<HardEvent::MTE2_V>(); }}
    __aicore__ void Store(LocalTensor<float> t) {{ PipeBarrier<PIPE_ALL>(); DataCopy(y, t, 1024); }}
{methods}
}};
extern "C" __global__ __aicore__ void scenes(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, Pick pick) {{
    Scenes s;
    s.x.SetGlobalBuffer((__gm__ float*)x), s.y.SetGlobalBuffer((__gm__ float*)y);
    s.space.SetGlobalBuffer((__gm__ float*)workspace);
    s.pipe.InitBuffer(s.in, 2, 4096), s.pipe.InitBuffer(s.out, 2, 4096);
    s.pipe.InitBuffer(s.aBuf, 4096);
    s.pipe.InitBuffer(s.bBuf, 4096);
    s.pipe.InitBuffer(s.cBuf, 4096);
    s.a = s.aBuf.Get<float>(), s.b = s.bBuf.Get<float>(), s.c = s.cBuf.Get<float>();
    switch (pick.scene) {{ {cases} }}
}}
"""
X = np.random.default_rng(0).uniform(1, 2, SIZE).astype(np.float32)


class Scenes:
    """`a`, `b`, `c`, `x`, `y` and `space` hold 1024 floats each. `//!` marks a line."""

    def __init__(self, bodies):
        self.numbers = {name: number for number, name in enumerate(bodies)}
        methods = (
            f"__aicore__ void {name}() {{\n{textwrap.dedent(body)}\n}}"
            for name, body in bodies.items()
        )
        cases = " ".join(f"case {n}: s.{name}(); break;" for name, n in self.numbers.items())
        self.text = _SOURCE.format(methods="\n".join(methods), cases=cases)

    def marked_line(self, name):
        start = self.text.index(f"void {name}()")
        return self.text.count("\n", 0, self.text.index("//!", start)) + 1

    def run(self, name, blocks=1, **keys):
        tensor = {"shape": [SIZE], "dtype": "float32"}
        tiling = {"block_dim": blocks, "scene": self.numbers[name], "workspace": 4 * SIZE}
        case = {"op": "ascendc", "files": {"scenes.cpp": self.text}, "tiling": tiling, **keys}
        return npu_ops.execute(case | {"inputs": {"x": tensor}, "outputs": {"y": tensor}}, x=X)
