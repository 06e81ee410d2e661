"""Short ways to write the vector operators' cases."""

import npu_ops


def tensor(shape, dtype="float16", **more):
    return {"shape": [shape] if isinstance(shape, int) else list(shape), "dtype": dtype, **more}


def case(op, shape, dtype="float16", y=None, **more):
    if op == "custom":
        return {"op": op, "y": tensor(shape, dtype), **more}
    if op not in ("exp", "sum", "amax"):
        more["y"] = tensor(shape if y is None else y, dtype)
    return {"op": op, "x": tensor(shape, dtype), **more}


def findings(case):
    return {finding.id: finding for finding in npu_ops.plan(case).findings}
