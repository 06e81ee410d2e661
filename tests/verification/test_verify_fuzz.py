"""Any small case, however badly tiled, with any damage: a report or our own message."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.core.arrays import bits
from npu_ops.figures import verification as figures
from npu_ops.running import gather_inputs
from npu_ops.verification import locate_lines
from npu_ops.verification.injecting import inject, injections

sizes = st.integers(1, 70)
flat_tilings = st.fixed_dictionaries(
    {"blockDim": st.integers(1, 6)},
    optional={"blockLength": sizes, "tileLength": sizes, "loopCount": st.integers(0, 4)},
) | st.fixed_dictionaries(
    {"coreRanges": st.lists(st.lists(st.integers(-5, 90), min_size=2, max_size=2), max_size=4)}
)


@st.composite
def cases(draw):
    op = draw(st.sampled_from(["add", "custom", "amax", "exp", "pad", "adaptive_max_pool3d"]))
    ranks = (4, 5) if "pool" in op else (0, 4)
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 9]), min_size=ranks[0], max_size=ranks[1]))
    x = {"shape": shape, "dtype": draw(st.sampled_from(["float16", "float32", "int32"]))}
    if op == "pad":
        return {"op": op, "x": x, "paddings": draw(st.integers(0, 2))}
    if "pool" in op:
        tiling = draw(st.none() | st.fixed_dictionaries({"blockFactor": st.integers(0, 3)}))
        return {"op": op, "x": x, "output_size": draw(st.integers(1, 3)), "tiling": tiling}
    names = {"add": "xy", "custom": "y"}.get(op, "x")
    return {"op": op, **dict.fromkeys(names, x), "tiling": draw(st.none() | flat_tilings)}


@settings(max_examples=settings().max_examples * 3 // 2)
@given(cases(), st.integers(0, 2**32))
def test_any_damage_gets_a_consistent_report(case, seed):
    plan, rng = npu_ops.plan(case), np.random.default_rng(seed)
    if plan.error or plan.why_no_values:
        return
    faults = list(injections(plan, gather_inputs(plan, {})))
    if not faults:
        return
    actual, golden, inputs, _ = inject(plan, {}, faults[seed % len(faults)])
    actual = [np.array(each if seed % 3 else right) for each, right in zip(actual, golden)]  # noqa: B905
    start, stop = sorted(rng.integers(0, actual[0].size + 1, 2))
    if seed % 3 < 2:
        bits(actual[0]).reshape(-1)[start:stop] = rng.choice([0, 0x7E00])
    report = npu_ops.verify(case, actual, inputs, golden)
    json.dumps(report.to_dict(), allow_nan=False)
    assert report.passed == (report.mismatches == 0) and report._repr_html_()
    location = report.outputs[0].location
    if location and location.cores:
        assert sum(location.by_core.values()) + location.unowned == location.spots.positions.size
        figures.tile_map(location.spots, plan.tiling, report.mismatches)
    assert locate_lines(case, f"data index: {min(start, actual[0].size - 1)}").mismatches == 1
