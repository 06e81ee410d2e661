"""Text and files that could be taken for other values, or refused though their meaning is plain."""

import io
import json

import ml_dtypes
import numpy as np
import pytest

from npu_ops import CaseError
from npu_ops.files.tensors import pasted, read_tensor
from tests.files.tensor_files import GRID, PICKLE, pt, saved

HEADER = "DumpTensor: desc=5, addr=0x40, data_type=float16, position=UB, dump_size=2"


@pytest.mark.parametrize(
    ("text", "dtype", "values"),
    [
        ("0x3C00, 0xC000", "float16", [1, -2]),
        ("0x3F80 0x4000", "bfloat16", [1, 2]),
        ("0x3C00, 0x10", "int32", [0x3C00, 16]),
        ("9007199254740993, 1.0", "int64", [2**53 + 1, 1]),
        ("9007199254740993, inf", "float64", [2.0**53, np.inf]),
        ("tensor(3.5)", "float32", [3.5]),
        ("[np.float32(1.5), np.float32(-2.0)]", "float32", [1.5, -2]),
        (f"{HEADER} [1.000000, 2.000000]", "float16", [1, 2]),
        (f"{HEADER} shape is [1, 2], dumpSize is 2 [[3.000000, 4.000000]]", "float16", [3, 4]),
        (f"{HEADER}\n[INFO] core 0 is done\n[inf, 2.000000]", "float16", [np.inf, 2]),
    ],
)
def test_pasted_numbers_mean_what_their_writer_meant(text, dtype, values):
    assert read_tensor(pasted(text), (len(values),), dtype).tolist() == values


def test_bits_too_wide_for_the_dtype_are_refused():
    with pytest.raises(CaseError, match="cannot hold"):
        read_tensor(pasted("0x3F800000"), (1,), "float16")


@pytest.mark.parametrize("dtype", ["int8", "bool"])
def test_an_8_bit_float_is_not_taken_for_one_of_numpys_own_types(dtype):
    np.save(file := io.BytesIO(), np.ones(2, ml_dtypes.float8_e4m3fn))
    with pytest.raises(CaseError, match=f"one-byte elements, but {dtype}"):
        read_tensor(("x.npy", file.getvalue()), (2,), dtype)


def test_a_layout_may_be_spelt_as_the_vendors_enum():
    source = ("Add.a.1.2.output.0.4.float.FORMAT_ND.bin", bytes(16))
    assert read_tensor(source, (2, 2), "float32").shape == (2, 2)


def test_the_named_pair_of_a_torch_reduction():
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor([[1.0, 5.0], [3.0, 2.0]]).max(0), file := io.BytesIO())
    assert read_tensor(("y.pt", file.getvalue()), key="1").tolist() == [1, 0]


def test_a_tensor_saved_from_an_npu():
    on_npu = PICKLE.replace(
        b"torch._utils\n_rebuild_tensor_v2", b"torch_npu.utils.storage\n_rebuild_npu_tensor"
    ).replace(b")RtR", b")R\x88tR")
    assert read_tensor(pt(on_npu)).tolist() == GRID.T.tolist()


def test_an_odd_entry_of_an_npz_or_safetensors_file_costs_no_other():
    archive = saved("a.npz", np.savez, bias=None, note="text", y=GRID)
    header = {
        "q": {"dtype": "Q4", "shape": [2], "data_offsets": [0, 1]},
        "y": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
    }
    text = json.dumps(header).encode()
    tensors = ("a.safetensors", len(text).to_bytes(8, "little") + text + GRID.tobytes())
    assert read_tensor(archive).tolist() == read_tensor(tensors).tolist() == GRID.tolist()
    with pytest.raises(CaseError, match="never loaded"):
        read_tensor(archive, key="bias")


@pytest.mark.filterwarnings("ignore")
def test_an_odd_entry_of_a_torch_file_costs_no_other():
    torch = pytest.importorskip("torch")
    y = torch.tensor(GRID)
    odd = {"q": torch.quantize_per_tensor(y, 0.1, 0, torch.qint8), "s": y.to_sparse(), "set": {1}}
    content = odd | {"bias": None, "note": "text", "y": y}
    source = saved("a.pt", lambda file: torch.save(content, file))
    assert read_tensor(source, key="y").tolist() == GRID.tolist()
