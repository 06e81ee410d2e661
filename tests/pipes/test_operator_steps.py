"""No built-in operator's steps have a hazard, wherever the window falls."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.analysis.ordering import switch_off, syncs
from npu_ops.analysis.timeline import estimate
from tests.pad.pad_reference import calls
from tests.pipes.pipe_programs import brute_force
from tests.pool import pool_cases

one_of = st.sampled_from


def tensor(shape, dtype):
    return {"shape": list(shape), "dtype": dtype}


@st.composite
def pads(draw):
    shape, paddings, mode = draw(calls(40_000))
    base = "Ascend910B1" if mode == "circular" else "Ascend950"
    soc = {"base": base, "vector_cores": 2, "ub_bytes": draw(one_of([8192, 40000]))}
    x = tensor(shape, draw(one_of(["int8", "float16", "float32"])))
    return {"op": "pad", "soc": soc, "x": x, "paddings": paddings, "mode": mode}


@st.composite
def vector_ops(draw, flat):
    op, dtype = draw(one_of(["add", "div", "exp", "sum", "amax"])), "float32"
    shape = draw(st.lists(one_of([3, 8, 40, 300]), min_size=1, max_size=3))
    soc = {"base": draw(one_of(["Ascend910B1", "Ascend950"])), "vector_cores": 2}
    case = {"op": op, "soc": soc, "x": tensor(shape, dtype)}
    if op in ("add", "div"):
        dtype = draw(one_of(["float16", "int32"]))
        other = shape if flat else [draw(one_of([n, 1])) for n in shape]
        case |= {"x": tensor(shape, dtype), "y": tensor(other, dtype)}
    if op in ("sum", "amax"):
        case["axis"] = draw(st.integers(0, len(shape) - 1))
    if flat:
        return case | {"tiling": {"tileLength": 16, "bufferNum": draw(st.integers(1, 4))}}
    return case | {"tile_shape": [draw(one_of([1, 2, 8, 32])) for _ in shape]}


@st.composite
def convolutions(draw, kind):
    rank = 2 if kind == "fixpipe" and draw(st.booleans()) else 3
    dtype = "int8" if kind in ("fixpipe", "vector") else draw(one_of(["float16", "float32"]))
    groups = 1 if kind in ("library", "vector") else draw(one_of([1, 1, 2]))
    inputs, outputs = draw(one_of([3, 40, 130])), draw(one_of([8, 70, 300]))
    kernel = [draw(one_of([1, 3])) for _ in range(rank)]
    sizes = [draw(one_of([3, 6])), *(draw(one_of([4, 30])) for _ in "HW")][-rank:]
    soc = {"base": "Ascend950" if kind == "fixpipe" else "Ascend910B1", "cube_cores": 2}
    soc |= draw(one_of([{}, {"l1_bytes": 65536}, {"l0a_bytes": 8192, "l0c_bytes": 16384}]))
    case = {
        "op": "quant_conv" if dtype == "int8" else "conv3d",
        "soc": soc,
        "x": tensor([draw(one_of([1, 3])), inputs * groups, *sizes], dtype),
        "weight": tensor([outputs * groups, inputs, *kernel], dtype),
        "padding": [draw(st.integers(0, k // 2)) for k in kernel],
        "groups": groups,
    }
    bias = {"fixpipe": "int32", "vector": "float32"}.get(kind, dtype)
    if kind == "vector" or draw(st.booleans()):
        case["bias"] = tensor([outputs * groups], bias)
    if dtype == "int8":
        case["scale"] = tensor([outputs * groups], "uint64" if kind == "fixpipe" else "float32")
    if kind == "library":
        case["single_core"] = {"co": outputs, "do": 1, "m": draw(one_of([16, 600]))}
        case["build"] = draw(one_of(["as_tiled", "as_shipped"]))
    return case


WITHOUT_STEPS = ("simt", "argmax_simt")  # threads read and write GM, with no pipes to order
CASES = {
    "pad": pads(),
    "flat": vector_ops(flat=True),
    "tile_shape": vector_ops(flat=False),
    **{name: pool_cases.cases(name) for name in pool_cases.TEMPLATES if name not in WITHOUT_STEPS},
    **{kind: convolutions(kind) for kind in ("float", "library", "fixpipe", "vector")},
}


def planned(data, kind):
    plan = npu_ops.plan(data.draw(CASES[kind]))
    assume(plan.tiling and plan.tiling.record and plan.tiling.working_cores)
    return plan


@pytest.mark.parametrize("kind", CASES)
@settings(max_examples=max(settings().max_examples // 4, 25))
@given(data=st.data())
def test_built_in_steps_have_no_hazard(kind, data):
    plan = planned(data, kind)
    counts = plan.tiling.counts
    core = data.draw(one_of([core for core, count in enumerate(counts) if count]))
    for first in {0, data.draw(st.integers(0, counts[core] - 1)), max(counts[core] - 3, 0)}:
        for slots in (None, 1, 2, data.draw(one_of([3, 4]))):
            found = hazards(plan.tiling.program(core, first, 5, slots))
            if slots in (3, 4):  # several queues of that many can run out of the 8 flag ids
                found = [hazard for hazard in found if hazard.kind != "double_set"]
            assert not found, (core, first, slots, found[0].message)
    guess = estimate(plan)
    assert 0 < max(guess.busy_us.values()) <= guess.task_us * (1 + 1e-9)


@pytest.mark.parametrize("kind", CASES)
@settings(max_examples=4)
@given(data=st.data())
def test_a_removed_wait_gives_the_races_that_brute_force_finds(kind, data):
    program = planned(data, kind).tiling.program(0, 0, 2, data.draw(one_of([1, 2])))
    waits = [sync for sync in syncs(program) if sync.kind == "wait"]
    assume(waits and len(program.steps) < 80)
    broken = switch_off(program, [data.draw(one_of(waits))])
    found = hazards(broken, vector_in_order=False)
    assert found
    assert {(h.kind, *h.steps) for h in found if h.place} <= brute_force(broken, False)[0]
