import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from npu_ops.ops.pad.spellings import LIBRARIES, library_of, read, spell
from tests.pad.pad_reference import calls, case, naive_pad, noise

HW = [0, 0, 0, 0, 3, 4, 1, 2]


@given(calls(500), st.sampled_from(LIBRARIES), st.sampled_from([0, -1.5, float("-inf")]))
def test_a_spelling_reads_back_as_the_same_pad(call, library, value):
    ours = npu_ops.parse_case(case(*call, value=value if call[2] == "constant" else 0))
    text, caveat = spell(ours, library)
    if not text:
        assert (ours.mode, "no such mode" in caveat) == ("symmetric", True)
        return
    again = ours.replace(**read(text, library, len(call[0])))
    assert (again.axes, again.mode, again.value) == (ours.axes, ours.mode, ours.value)
    assert again.entry == ("aclnn" if library == "PyTorch" else "operator")


@given(calls(500))
def test_numpy_computes_the_same_from_our_text(call):
    x = noise(call[0], "u2")
    text = spell(npu_ops.parse_case(case(*call, value=3)), "NumPy").text
    assert np.array_equal(eval(text, {"np": np, "x": x}), naive_pad(x, *call[1:], 3))


@pytest.mark.parametrize(
    ("library", "text", "paddings", "mode"),
    [
        ("PyTorch", "F.pad(x, (1, 2, 3, 4))", HW, "constant"),
        (
            "PyTorch",
            "  y = torch.nn.functional.pad(self.f(x), pad=[1,2,3,4], mode='replicate')",
            HW,
            "edge",
        ),
        ("PyTorch", "1, 2, 3, 4", HW, "constant"),
        ("PyTorch", "nn.ReflectionPad2d((1, 2, 3, 4))(x)", HW, "reflect"),
        ("PyTorch", "nn.ConstantPad1d(2, 3.5)", [0] * 6 + [2, 2], "constant"),
        ("NumPy", "np.pad(x, 1, 'wrap')", [1] * 8, "circular"),
        ("NumPy", "np.pad(x, (1, 0))[..., :-2]", [1, 0, 1, 0, 1, 0, 1, -2], "constant"),
        ("ONNX", "Pad(x, [3, 1, 4, 2], axes=[2, -1])", [0, 0, 3, 1, 0, 0, 4, 2], "constant"),
        ("CANN", "PadV3(x, [[0, 0], [0, 0], [3, 4], [1, 2]], 'REFLECT')", HW, "REFLECT"),
    ],
)
def test_calls_as_people_type_them(library, text, paddings, mode):
    changes = read(text, library, 4)
    assert (changes["paddings"], changes["mode"]) == (paddings, mode)


@pytest.mark.parametrize(
    ("library", "text", "words"),
    [
        ("PyTorch", "F.pad(x, (1, 2, 3))", "even number"),
        ("PyTorch", "F.pad(x, (1, 2), mode='edge')", "replicate"),
        ("PyTorch", "F.pad(x, (k, k))", "write k as plain numbers"),
        ("PyTorch", "F.pad(x, (1, len('ab')))", "nothing is run"),
        ("PyTorch", "F.pad(x, (1, 2)", "brackets"),
        ("PyTorch", "F.pad(x)", "no pad"),
        ("NumPy", "np.pad(x, -1)", "no negative pad"),
        ("NumPy", "np.pad(x, 1, 'reflect', reflect_type='odd')", "reflect_type"),
        ("NumPy", "np.pad(x[1:], (0, 1), 'reflect')", "move the slice"),
        ("ONNX", "Pad(x, [1, 1], axes=[4])", "-4 to 3"),
        ("CANN", "[1, 1]", "expected 8 pads"),
        ("CANN", "-" * 1500 + "1", "plain numbers|one call"),
    ],
)
def test_what_cannot_be_read_says_why(library, text, words):
    with pytest.raises(npu_ops.CaseError, match=words):
        read(text, library, 4)


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("pad(x, (1, 2, 3, 4))", "constant"),
        ("y = pad(input=x, pad=[1, 2, 3, 4], mode='replicate')", "edge"),
        ("ReflectionPad2d((1, 2, 3, 4))(x)", "reflect"),
        ("torch.constant_pad_nd(x, [1, 2, 3, 4], 0)", "constant"),
        ("aten.replication_pad2d(x, [1, 2, 3, 4])", "edge"),
        ("pad(x, ((0, 0), (0, 0), (3, 4), (1, 2)), 'reflect')", "reflect"),
        ("jnp.pad(x, [(0, 0), (0, 0), (3, 4), (1, 2)], mode='wrap')", "circular"),
        ("PadV3(x, [0, 0, 0, 0, 3, 4, 1, 2])", "constant"),
        ("Pad(x, [3, 1, 4, 2], axes=[2, 3])", "constant"),
    ],
)
def test_a_call_is_known_without_its_module(text, mode):
    ours = npu_ops.parse_case(case([9] * 4, 0) | read(text, library_of(text), 4))
    assert (ours.axes[2:], ours.mode) == (((9, 3, 4), (9, 1, 2)), mode)


@pytest.mark.parametrize("text", ["1, 2", "(1, 2)", "1 2 3 4", "pads = [1, 2]", "tensor([1, 2])"])
def test_a_list_of_pads_is_no_call(text):
    assert library_of(text) is None


VALUES = st.recursive(
    st.sampled_from(["1", "-2", "0.5", "None", "x", "'edge'", "True", "...", "x[1:]", "*x", "1j"]),
    lambda inner: st.lists(inner, max_size=4).map(lambda items: f"[{', '.join(items)}]"),
)


@given(
    st.sampled_from(LIBRARIES),
    st.sampled_from(["pad({})", "ZeroPad1d({})", "{}", "pad(x, 1)[{}]"]),
    st.lists(VALUES, max_size=5),
)
def test_odd_text_gives_a_case_or_our_message(library, form, arguments):
    with contextlib.suppress(npu_ops.CaseError):
        changes = read(form.format(", ".join(arguments)), library, 2)
        assert len(npu_ops.parse_case(case([4, 4], 0) | changes).axes) == 2
