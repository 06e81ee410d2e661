"""A kernel around one call of the library, run and compared with numpy."""

import numpy as np

import npu_ops

RNG = np.random.default_rng(0)
TYPES = {"float32": "float", "float16": "half", "bool": "bool"}
TMP = "TBuf<> space; pipe.InitBuffer(space, {}); auto tmp = space.Get<uint8_t>();"


def uniform(*shape, dtype=np.float32, low=-2):
    return RNG.uniform(low, 2, shape).astype(dtype)


def check(body, inputs, expected, scratch=16384, top="", tolerance=2e-5):
    """Run `body` with every array in a UB tensor of its name. x_gm is x in GM.

    An expected array is compared where it is not masked.
    """
    start, end = [], []
    for name, array in (inputs | expected).items():
        kind, size = TYPES.get(array.dtype.name, f"{array.dtype.name}_t"), array.nbytes
        start.append(
            f"TBuf<> {name}_ub; pipe.InitBuffer({name}_ub, {size}); auto {name} ="
            f" {name}_ub.Get<{kind}>({array.size}); GlobalTensor<{kind}> {name}_gm;"
            f" {name}_gm.SetGlobalBuffer((__gm__ {kind}*){name}_at);"
        )
        if name in inputs:
            start.append(
                f"DataCopyPad({name}, {name}_gm, DataCopyExtParams(1, {size}, 0, 0, 0), {{}});"
            )
            continue
        start.append(
            f"for (int i = 0; i < {array.size}; i++) {name}.SetValue(i, 0);"
            * np.ma.is_masked(array)
        )
        end.append(f"DataCopyPad({name}_gm, {name}, DataCopyExtParams(1, {size}, 0, 0, 0));")
    parameters = ", ".join(f"GM_ADDR {name}_at" for name in inputs | expected)
    text = f"""#include "kernel_operator.h"
using namespace AscendC; {top}
extern "C" __global__ __aicore__ void probe({parameters}) {{
TPipe pipe; {" ".join(start)} {TMP.format(scratch)} PipeBarrier<PIPE_ALL>();
{body}
PipeBarrier<PIPE_ALL>(); {" ".join(end)} }}"""

    def tensors(arrays):
        return {f"{n}_at": {"shape": [a.size], "dtype": a.dtype.name} for n, a in arrays.items()}

    case = {"op": "ascendc", "files": {"probe.cpp": text}, "tiling": {"block_dim": 1}}
    case |= {"inputs": tensors(inputs), "outputs": tensors(expected)}
    done = npu_ops.execute(case, **{f"{name}_at": a.ravel() for name, a in inputs.items()})
    if tolerance is None:
        return done
    assert done.findings == ()
    for name, array in expected.items():
        close = max(tolerance, 2e-3 * (array.dtype == np.float16)) * (array.dtype.kind == "f")
        got, known = done.outputs[f"{name}_at"].reshape(array.shape), ~np.ma.getmaskarray(array)
        np.testing.assert_allclose(got[known], np.asarray(array)[known], close, close, err_msg=name)
    return done


def findings(body, inputs, expected, **options):
    return check(body, inputs, expected, tolerance=None, **options).findings


def f32(**arrays):
    return {name: np.asanyarray(array).astype(np.float32) for name, array in arrays.items()}
