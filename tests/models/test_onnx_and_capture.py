import contextlib

import numpy as np
import onnx
import onnx.parser
import pytest

import npu_ops
from npu_ops import CaseError

VIDEO = """
<ir_version: 9, opset_import: ["" : 19]>
video (float[n, 2, 4, 6, 6] x, int64[10] grown) => (float[?, ?, ?] y)
<int64[4] pads = {2, 1, 0, 3}, int64[2] axes = {2, -1}> {
    padded = Pad <mode = "wrap"> (x, pads, "", axes)
    down = Conv <pads = [0, 1, 0, 0, 0, 1], strides = [1, 2, 2]> (padded, w)
    unknown = Pad (x, grown)
    overlapping = MaxPool <kernel_shape = [2, 1, 1]> (down)
    pooled = MaxPool <kernel_shape = [2, 1, 1], strides = [2, 1, 1]> (down)
    last = Constant <value_ints = [3, 4]> ()
    y = ReduceSum <keepdims = 0> (pooled, last)
}
"""
# As exporters write it: pad W up to a multiple of 7, halve it, and pad again by -7 / 2 + 4.
COMPUTED = """
<ir_version: 9, opset_import: ["" : 17]>
computed (float[2, w] x) => (float[1] huge, float[?, ?] y)
<int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] four = {4},
 int64[1] seven = {7}, int64[1] many = {1000000000000}> {
    width = Shape <start = 1> (x)
    negative = Neg (width)
    missing = Mod (negative, seven)
    zeros = ConstantOfShape <value = int64[1] {0}> (three)
    pads = Concat <axis = 0> (zeros, missing)
    whole = Pad (x, pads)
    grown = Shape <start = 1> (whole)
    half = Div (grown, two)
    cut = Slice (whole, one, half, one)
    low = Neg (seven)
    truncated = Div (low, two)
    more = Add (truncated, four)
    last = Concat <axis = 0> (zeros, more)
    y = Pad (cut, last)
    huge = ConstantOfShape (many)
}
"""
# The branches share a name, as in a decoder that is merged with its cached twin.
BRANCHED = """
<ir_version: 9, opset_import: ["" : 17]>
branched (float[n, 4] x, bool cached) => (float[?] y, float[?, ?] z)
<int64[1] one = {1}, int64[1] zero = {0}> {
    rows = Shape <end = 1> (x)
    single = Equal (rows, one)
    flat = If (single) <
        then_branch = yes () => (float[?] squeezed) { squeezed = Squeeze (x, zero) },
        else_branch = no () => (float[?] summed) { summed = ReduceSum <keepdims = 0> (x, one) }>
    y = Exp (flat)
    z = If (cached) <
        then_branch = yes () => (float[?, ?] wide) { h = Concat <axis = 1> (x, x) wide = Exp (h) },
        else_branch = no () => (float[?, ?] tall) { h = Concat <axis = 0> (x, x) tall = Exp (h) }>
}
"""
QUANTIZED = """
<ir_version: 9, opset_import: ["" : 13]>
quantized (int8[1, 16, 7, 7] x) => (int8[?, ?, ?, ?] y)
<float s = {0.5}, int8 zero = {0}, int8 low = {-7}> {
    xf = DequantizeLinear (x, s, low)
    wf = DequantizeLinear (w, s, zero)
    c = Conv <auto_pad = "SAME_LOWER"> (xf, wf)
    y = QuantizeLinear (c, s, zero)
}
"""


def model(text, weight):
    parsed = onnx.parser.parse_model(text)
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return parsed


def test_nodes_become_cases_with_onnxs_own_shapes(tmp_path):
    video = model(VIDEO, np.ones((4, 2, 1, 3, 3), np.float32))
    onnx.save(
        video,
        path := tmp_path / "a.onnx",
        save_as_external_data=True,
        size_threshold=0,
        location="w",
    )
    (tmp_path / "w").unlink()
    report = npu_ops.report(path, sizes={"n": 3})
    calls = {call.name: call for call in report.calls}
    assert [name for name, call in calls.items() if not call.case] == ["unknown", "overlapping"]
    assert "'grown' is computed" in " ".join(repr(report).split())
    assert calls["padded"].case.paddings == (0, 0, 0, 0, 2, 0, 0, 0, 1, 3)
    assert calls["down"].case.padding == (0, 0, 1, 0, 0, 1)
    assert all(call.plan.output.shape == call.output_shape for call in report.calls if call.plan)
    assert calls["y"].output_shape == (3, 4, 3) and calls["y"].assumed == ()
    by_default = npu_ops.report(path)
    assert by_default.symbols == {"n": 1} and by_default.calls[-1].assumed == ("x",)
    with pytest.raises(CaseError, match="unknown extent 'batch'"):
        npu_ops.report(path, sizes={"batch": 2})
    damaged = model(VIDEO.replace("[n,", "[batch,"), np.ones(1)).SerializeToString()
    assert npu_ops.report(("a.onnx", damaged.replace(b"batch", b"batc\xff"))).notes


@pytest.mark.parametrize("width", [9, 14, 30])
def test_pads_and_shapes_that_nodes_compute_are_folded(width):
    data = onnx.parser.parse_model(COMPUTED).SerializeToString()
    calls = {c.name: c for c in npu_ops.report(("a.onnx", data), sizes={"w": width}).calls}
    assert calls.keys() == {"whole", "cut", "y", "huge"}
    assert calls["whole"].case.paddings == (0, 0, 0, -width % 7)
    assert calls["y"].case.paddings == (0, 0, 0, 1)
    assert calls["y"].output_shape == (2, (width + -width % 7) // 2)


@pytest.mark.parametrize(("n", "taken", "extent"), [(1, "squeezed", 4), (3, "summed", 3)])
def test_only_the_branches_that_can_run_count_and_each_has_its_own_names(n, taken, extent):
    data = onnx.parser.parse_model(BRANCHED).SerializeToString()
    calls = {c.name: c for c in npu_ops.report(("a.onnx", data), sizes={"n": n}).calls}
    assert calls.keys() == {taken, "y", "z", "h", "wide", "tall"}
    shapes = [calls[name].case.x.shape for name in ("y", "wide", "tall")]
    assert shapes == [(extent,), (n, 8), (2 * n, 4)] and calls["z"].output_shape is None


@pytest.mark.parametrize(
    ("node", "extent"),
    [
        ("MaxPool <kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1> (x)", 7),
        ("AveragePool <kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1> (x)", 7),
        ('Resize (x, "", scales)', 14),
    ],
)
def test_extents_are_rounded_as_runtimes_do(node, extent):
    text = f"""<ir_version: 9, opset_import: ["" : 17]>
    rounded (float[1, 1, 20] x) => (float[?, ?, ?] y) <float[3] scales = {{1, 1, 0.7}}> {{
        p = {node}
        y = Exp (p)
    }}"""
    report = npu_ops.report(("a.onnx", onnx.parser.parse_model(text).SerializeToString()))
    assert {call.output_shape for call in report.calls} == {(1, 1, extent)}


def test_a_convolution_between_quantizers_is_one_call():
    data = model(QUANTIZED, np.ones((32, 16, 2, 2), np.int8)).SerializeToString()
    (call,) = npu_ops.report(("a.onnx", data)).calls
    assert (call.case.op, call.case.offset_x, call.case.padding) == ("quant_conv", -7, (1, 0, 1, 0))
    assert call.plan.output.shape == (1, 32, 7, 7)
    with pytest.raises(CaseError, match="cut short"):
        npu_ops.report(("a.onnx", data[:-99]))
    with pytest.raises(CaseError, match="not UTF-8"):
        npu_ops.report(("a.onnx", data.replace(b"Conv", b"Con\xff")))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def video_vae(torch):
    nn, functional = torch.nn, torch.nn.functional

    class Causal(nn.Conv3d):
        def forward(self, x):
            return super().forward(functional.pad(x, (1, 1, 1, 1, 2, 0)))

    class Residual(nn.Module):
        def __init__(self, before, after):
            super().__init__()
            self.norm, self.conv = nn.GroupNorm(4, before), Causal(before, after, 3)
            self.skip = nn.Conv3d(before, after, 1)

        def forward(self, x):
            return self.skip(x) + self.conv(functional.silu(self.norm(x)))

    class Vae(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv3d(3, 16, 3, padding=1, padding_mode="replicate")
            self.block = Residual(16, 32)
            self.border = nn.ReflectionPad3d((0, 1, 0, 1, 0, 0))
            self.down = nn.Conv3d(32, 8, (1, 3, 3), (1, 2, 2))
            self.up = nn.Upsample(scale_factor=(1, 2, 2))
            self.head = nn.Conv3d(4, 3, 2, padding="same")

        def forward(self, x):
            mean, spread = self.down(self.border(self.block(self.stem(x)))).chunk(2, 1)
            return self.head(self.up(mean + torch.exp(0.5 * spread)))

    return Vae().bfloat16()


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize(("device", "inferring"), [("meta", False), ("meta", True), ("cpu", False)])
def test_a_video_vae_lists_every_pad_convolution_and_add(torch, device, inferring):
    vae = video_vae(torch).to(device)
    x = torch.zeros(1, 3, 5, 16, 16, dtype=torch.bfloat16, device=device)
    with torch.inference_mode(inferring), npu_ops.capture() as report:
        vae(x)
    assert [f"{call.name} {call.case.op}" for call in report.calls if call.case] == [
        *("stem pad", "stem conv3d", "block.skip conv3d", "block.conv pad", "block.conv conv3d"),
        *("block add", "border pad", "down conv3d", "Vae mul", "Vae exp", "Vae add"),
        *("head pad", "head conv3d"),
    ]
    assert report.ok and report.on_chip("950").ok
    assert report.calls[-1].plan.output.shape == (1, 3, 5, 16, 16)


def test_plans_give_pytorchs_shapes_and_dtypes(torch):
    functional, x = torch.nn.functional, torch.ones(2, 3, 8, dtype=torch.float16)
    steps = [
        lambda: 1 - x,
        lambda: x * torch.tensor(2.0),
        lambda: x.int() * 0.5,
        lambda: x.sum(),
        lambda: x.sum(1, True, dtype=torch.float32),
        lambda: torch.max(x, x[0].float()),
        lambda: functional.pad(x, (1, -2), value=3),
    ]
    for step in steps:
        with npu_ops.capture() as report:
            result = step()
        _, shape, dtype = report.calls[-1].plan.output
        assert (shape, f"torch.{dtype}") == (result.shape, str(result.dtype))


def test_equal_calls_are_counted_even_if_the_model_then_fails(torch):
    layers = torch.nn.Sequential(*(torch.nn.CircularPad1d((1, -1)) for _ in range(2)))
    with contextlib.suppress(ZeroDivisionError), npu_ops.capture() as report:
        layers(torch.ones(1, 2, 4))
        raise ZeroDivisionError
    pad = report.calls[-1]
    assert (pad.count, pad.names, pad.case) == (2, ("0", "1"), None) and "copies" in pad.why_no_case
    assert not torch.nn.modules.module._global_forward_pre_hooks
