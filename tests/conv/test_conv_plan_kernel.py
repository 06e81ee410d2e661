"""The kernel object, against `run`."""

import numpy as np
import pytest
from hypothesis import assume, given, settings

import npu_ops
from examples import conv3d_kernel
from npu_ops.core.layouts import to_layout
from tests import invariants
from tests.conv.conv_cases import conv3d, random_case, seeds, whole_numbers

ONE_CORE = {"base": "Ascend910B1", "cube_cores": 1}
CASE = conv3d([1, 5, 2, 8, 9], [20, 5, 1, 3, 3], soc=ONE_CORE, tiling={"mL0": 16, "nL0": 16})


def test_the_example_gets_the_whole_result(capsys):
    conv3d_kernel.main()
    assert capsys.readouterr().out.endswith("True\n")


@settings(max_examples=25)
@given(seeds)
def test_every_core_together_equals_run(seed):
    case = random_case(seed, ["operator"])
    assume(case["x"]["dtype"] != "int8" and sum(npu_ops.plan(case).tiling.counts) < 200)
    inputs = whole_numbers(case)
    y = conv3d_kernel.run_on_every_core(case, **inputs)
    assert np.array_equal(y, npu_ops.run(case, **inputs)[0])


def ready(case=CASE, **inputs):
    inputs, kernel = whole_numbers(case) | inputs, npu_ops.Conv3dKernel()
    kernel.init(npu_ops.plan(case))
    kernel.set_weight(to_layout(inputs["weight"], "FRACTAL_Z_3D"))
    kernel.set_bias(inputs["bias"])
    return kernel, to_layout(inputs["x"], "NDC1HWC0"), inputs


def test_stepping_by_hand_visits_the_plans_tiles_and_shows_l0c():
    (kernel, x, inputs), out = ready(), np.zeros((1, 2, 2, 6, 7, 16), np.float16)
    (y,) = npu_ops.run(CASE, **inputs)
    kernel.set_input(x)
    for tile in invariants.all_tiles(npu_ops.plan(CASE)):
        assert kernel.iterate() and kernel.tile.box == tile.box
        n, m = (slice(*span) for span in (tile.box.channel, tile.box.position))
        want = y[0, n, kernel.tile.depth].reshape(-1, 42)[:, m].T
        assert np.array_equal(kernel.sums + inputs["bias"][n], want)
        kernel.get_tensor_c(out)
    assert not kernel.iterate()
    assert np.array_equal(out, to_layout(y, "NDC1HWC0"))


def test_int8_is_scaled_and_stored_plain():
    case = conv3d([1, 40, 3, 6, 6], [20, 40, 2, 3, 3], "int8", soc=ONE_CORE, padding=1)
    kernel, x, inputs = ready(case, scale=np.linspace(0.01, 1, 20, dtype=np.float32))
    out = np.zeros((1, 20, 4, 6, 6), np.float16)
    kernel.set_scale(inputs["scale"])
    kernel.set_input(x)
    kernel.iterate_all(out)
    invariants.assert_same_bits([out], npu_ops.run(case, **inputs))


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ("init", "init is out of order"),
        ("iterate_all", "set_input last"),
        ("end", "end is out of order"),
        ("set_input set_input", "iterate_all or iterate comes next"),
        ("set_input set_weight", "set_weight is out of order"),
        ("set_input get_tensor_c", "get_tensor_c is out of order"),
        ("set_input iterate iterate", "must first write out"),
        ("set_input iterate end", "must first write out"),
        ("set_input iterate_all iterate_all", "end comes next"),
        ("set_scale", "a case that has a scale"),
    ],
)
def test_calls_out_of_order_say_what_comes_next(calls, words):
    kernel, x, _ = ready()
    *legal, last = calls.split()

    def call(name):
        views = [] if name in ("iterate", "end") else [x if "set" in name else np.zeros(2688, "f2")]
        getattr(kernel, name)(*views)

    for name in legal:
        call(name)
    with pytest.raises(npu_ops.CaseError, match=words):
        call(last)


def test_bad_views_and_shares_are_refused():
    kernel, x, _ = ready()
    for call, arguments, words in [
        (npu_ops.Conv3dKernel().set_weight, [x], "init comes first"),
        (kernel.set_single_output_shape, [21, 1, 1], r"to \(20, 2, 42\)"),
        (kernel.set_input_start_position, [-1, 0], "negative"),
        (kernel.set_input, [x.astype("f4")], "needs float16"),
        (kernel.set_input, [x[..., ::2]], "contiguous"),
    ]:
        with pytest.raises(npu_ops.CaseError, match=words):
            call(*arguments)
    kernel.set_input(x.ravel()[:-1])
    with pytest.raises(npu_ops.CaseError, match="needs element 2303 of x"):
        kernel.iterate_all(np.zeros(2688, np.float16))
