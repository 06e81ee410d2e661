import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from tests.models.model_samples import table

X = np.random.default_rng(0).standard_normal((2, 6, 8)).astype(np.float16)


def dump(folder, calls):
    """Each call is (name, arguments, keywords, output), as msprobe would be handed them."""
    (folder / "dump_tensor_data").mkdir()

    def item(value, name):
        if isinstance(value, list):
            return [item(each, name) for each in value]
        if not isinstance(value, np.ndarray):
            return {"type": type(value).__name__, "value": value}
        np.save(folder / "dump_tensor_data" / f"{name}.npy", value)
        return {"dtype": f"torch.{value.dtype}", "shape": value.shape, "data_name": f"{name}.npy"}

    data = {
        name: {
            "input_args": [item(each, f"{name}.input.{at}") for at, each in enumerate(arguments)],
            "input_kwargs": {key: item(each, name) for key, each in keywords.items()},
            "output": [item(output, f"{name}.output.0")],
        }
        for name, arguments, keywords, output in calls
    }
    (folder / "dump.json").write_text(json.dumps({"task": "tensor", "data": data}))


def test_the_first_wrong_call_is_named(tmp_path):
    padded = np.pad(X, [(0, 0), (0, 0), (1, 2)], "edge")
    tiny = (X.astype(np.float32) * 1e4 * 1e-8).astype(np.float16)
    calls = [
        ("Functional.pad.0.forward", [X, [1, 2]], {"mode": "replicate"}, padded),
        ("Tensor.__mul__.0.forward", [X * np.float16(1e4), 1e-8], {}, tiny),
        ("Tensor.__rsub__.0.forward", [X, 1], {}, 1 - X),
        ("Module.block.Block.forward.0", [X], {}, 1 - X),
        ("Torch.add.0.forward", [X, X], {}, X + X),
        ("Torch.add.1.forward", [X, X], {}, X),
        ("Torch.add.2.forward", [X, X], {"alpha": 2}, 3 * X),
        ("Torch.amax.0.forward", [X], {"dim": [1, 2]}, X.min((1, 2))),
        ("Torch.exp.0.forward", [X], {}, X),
        ("Torch.exp.0.backward", [X], {}, X),
    ]
    (folder := tmp_path / "step0").mkdir()
    dump(folder, calls)
    (folder / "dump_tensor_data" / "Torch.exp.0.forward.input.0.npy").unlink()
    report = npu_ops.report(folder)
    verdicts = [*["passed"] * 4, "failed", None, "failed", None]
    assert [call.verdict for call in report.calls] == verdicts
    assert "Torch.add.1.forward" in report.summary and not report.ok
    archive = shutil.make_archive(tmp_path / "dump", "zip", tmp_path, "step0")
    assert npu_ops.report(archive).to_dict() == report.to_dict()


def test_a_tensors_name_cannot_leave_its_folder(tmp_path):
    dump(tmp_path, [("Torch.exp.0.forward", [X], {}, X)])
    path = tmp_path / "dump.json"
    for file in (tmp_path / "dump_tensor_data").iterdir():
        file.rename(tmp_path / file.name)
    path.write_text(path.read_text().replace('"data_name": "', '"data_name": "../'))
    assert npu_ops.report(path).calls[0].verdict is None


def test_a_dump_of_modules_has_its_attributes_inferred(tmp_path):
    grown = np.zeros((2, 6, 12), np.float16)
    modules = [("Module.a.b.ReflectionPad1d.forward.0", [X], {}, grown)]
    dump(tmp_path, [*modules, ("Module.a.Block.forward.0", [X], {}, grown)])
    (call,) = npu_ops.report(tmp_path).calls
    assert (call.case.mode, call.case.paddings[-2:]) == ("reflect", (2, 2))
    assert (call.assumed, call.verdict) == (("paddings",), None)


def test_an_atk_list_goes_by_position():
    def entry(name, *inputs):
        def item(value):
            if isinstance(value, list):
                return [item(each) for each in value]
            if isinstance(value, tuple):
                return {"name": None, "type": "tensor", "dtype": "fp16", "shape": value}
            return {"name": "", "type": "attr", "range_values": value}

        return {"id": 0, "aclnn_name": name, "inputs": item(list(inputs))}

    window = [(1, 4, 5, 6, 7), (8, 2, 1, 3, 3), (), [1, 2, 1], [0, 1, 1], [1, 1, 1]]
    entries = [
        entry("aclnnConstantPadNd", (3, 4), [1, 2, 0, 5], 1.5),
        entry("Convolution", *window, False, [0, 0, 0], 2),
        entry("Convolution", *window, True, [0, 0, 0], 2),
        entry("AdaptiveMaxPool2d", (2, 3, 9, 9), [4, 4]),
    ]
    report = npu_ops.report(("atk.json", json.dumps(entries).encode()))
    pad, conv, transposed, pool = report.calls
    assert (pad.case.paddings, pad.case.value, pad.case.entry) == ((0, 5, 1, 2), 1.5, "aclnn")
    assert conv.case.bias is None and conv.plan.output.shape == (1, 8, 5, 3, 7)
    assert transposed.case is None and pool.plan.output.shape == (2, 3, 1, 4, 4)
    assert report.on_chip("950").calls[3].case is None  # AdaptiveMaxPool2d's own kernel


@pytest.mark.parametrize(("listed", "is_doubted"), [("(5, 11)", False), ("(5, 12)", True)])
def test_a_ttk_lists_shapes_are_claims(listed, is_doubted):
    attributes = (
        "{'paddings': [[1, 3], [2, 4]], 'paddings_contiguous': False, "
        "'constant_values': float('-inf')}"
    )
    rows = [
        ["a", "pad_v3", "((2, 4), (4,), None)", "('float32',)", attributes, f"({listed},)"],
        ["b", "pad_v3", "__import__('os')", "('float32',)", "{'paddings': exit()}", ""],
    ]
    header = (
        "testcase_name,op_name,input_shapes,input_dtypes,attributes,output_shapes,output_dtypes"
    )
    text = table([[*row, "('float32',)"] for row in rows], header)
    first, second = npu_ops.report(("ttk.csv", text.encode())).calls
    assert (first.plan.output.shape, first.case.value) == ((5, 11), -np.inf)
    assert ("other_shape" in [each.id for each in first.findings]) == is_doubted
    assert first.soc.family == "950" and second.case is None


JSON = st.recursive(
    st.none() | st.integers(-2, 2**70) | st.floats() | st.sampled_from(["", "tensor", "fp16"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["shape", "dtype", "type", "value", "range_values"]), inner
        )
    ),
    max_leaves=8,
)
TENSOR = st.just({"type": "tensor", "dtype": "float16", "shape": [1, 2, 3, 4, 5]})


@settings(max_examples=120)
@given(
    st.sampled_from(["pad", "conv3d", "add", "sum", "adaptive_max_pool3d", "quant_convolution"]),
    st.lists(TENSOR | JSON, max_size=5),
    TENSOR | JSON,
)
def test_an_odd_call_stays_listed(function, arguments, output):
    entry = {"input_args": arguments, "input_kwargs": {}, "output": output}
    dumped = {"data": {f"Torch.{function}.0.forward": entry}}
    for data in (dumped, [{"aclnn_name": function, "inputs": arguments}]):
        report = npu_ops.report(("a.json", json.dumps(data).encode()))
        assert len(report.to_dict()["calls"]) == 1 and report.to_csv() and repr(report)
