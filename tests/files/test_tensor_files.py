import os
import pickle
import struct
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError
from npu_ops.core.arrays import numpy_dtype
from npu_ops.files.tensors import list_tensors, pasted, read_elements, read_tensor
from tests.files.tensor_files import DUMP, GRID, PICKLE, npy, pt, saved, zipped

BF16 = GRID.astype(ml_dtypes.bfloat16)


def same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def test_a_raw_file_is_mapped_not_copied(tmp_path):
    path = tmp_path / "output.bin"
    np.arange(2**21, dtype=np.int32).tofile(path)
    tracemalloc.start()
    array = read_tensor(path, (2**10, 2**11), "int32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert array[3, 5] == 3 * 2**11 + 5
    assert peak < 2**20


@pytest.mark.parametrize(
    ("size", "hint"),
    [
        (720, "float32 or int32"),
        (1152, "layout NC1HWC0"),
        (960, "rows padded to 32 bytes"),
        (384, "the end padded"),
        (354, "3 elements too few"),
    ],
)
def test_a_wrong_size_gives_both_counts_and_what_would_fit(size, hint):
    with pytest.raises(CaseError, match=f"y.bin: it has {size:,} bytes.* takes 360.*{hint}"):
        read_tensor(("y.bin", bytes(size)), (1, 5, 6, 6), "float16")


def test_a_misfit_comes_back_whole_for_diagnosis():
    reading = read_elements(("y.bin", GRID.tobytes()), (2, 3), "fp16")
    same(reading.array, GRID.reshape(-1).view(np.float16))
    assert "24 bytes" in reading.misfit
    reading = read_elements(npy(GRID), (2, 3), "int32")
    same(reading.array, GRID)
    assert reading.dtype == "float32"


def test_int4_lies_two_to_a_byte_with_the_even_element_low():
    assert read_tensor(("a.bin", b"\xf1\x07"), (3,), "int4").astype(int).tolist() == [1, -1, 7]


@pytest.mark.parametrize(("dtype", "c0", "layout"), [("float16", 16, "NC1HWC0"),
    ("float32", 8, "nc1hwc0"), ("float32", 16, "NC1HWC0:16")])  # fmt: skip
def test_blocked_layouts_by_option_or_by_the_dumps_name(dtype, c0, layout):
    x = np.arange(20 * 6).astype(dtype).reshape(1, 20, 2, 3)
    blocks = np.pad(x, [(0, 0), (0, -20 % c0), (0, 0), (0, 0)]).reshape(1, -1, c0, 2, 3)
    blocks = blocks.transpose(0, 1, 3, 4, 2)
    same(read_tensor(("a.bin", blocks.tobytes()), x.shape, dtype, layout=layout), x)
    name = f"Conv.c1.2.7.17.output.0.{'_'.join(map(str, blocks.shape))}.{dtype}.NC1HWC0.bin"
    same(read_tensor((name, blocks.tobytes()), x.shape, dtype), x)
    same(read_tensor((name, blocks.tobytes())), blocks)


@pytest.mark.parametrize(
    "array", [BF16, BF16.view(np.uint16), BF16.view(np.int16), GRID, np.asfortranarray(GRID)]
)
def test_bfloat16_in_each_of_its_npy_forms(array):
    same(read_tensor(npy(array), (2, 3), "bfloat16"), BF16)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "int4", "bool", "complex64"])
def test_npy_of_other_types(dtype):
    array = GRID.astype(numpy_dtype(dtype))
    same(read_tensor(npy(array), (2, 3), dtype), array)


@given(st.lists(st.integers(0, 3), max_size=4), st.sampled_from("<>"), st.sampled_from("CF"))
def test_npy_in_any_shape_and_order(shape, byte_order, order):
    array = np.arange(np.prod(shape, dtype=int), dtype="i4").reshape(shape)
    same(read_tensor(npy(array.astype(byte_order + "i4", order))), array)


@pytest.mark.parametrize(
    ("source", "dtype", "message"),
    [
        (npy(GRID + 1e-4), "bfloat16", "more precision"),
        (npy(GRID), "float16", "holds float32, but float16"),
        (npy(GRID.T), "float32", r"holds \[3, 2\]"),
        (npy(np.array([{}])), "float32", "Python objects"),
        (("a.npy", npy(GRID)[1][:-4]), "float32", "24 bytes, but 20"),
        (("a.npy", GRID.tobytes()), "float32", "name raw data .bin"),
        (("a.bin", GRID.tobytes()), None, "does not say its dtype"),
        (("a.pt", pickle.dumps(1)), "float32", "PyTorch 1.6"),
        (("Add.add1.2.7.1700000000123456", b""), "float32", "msprobe parse"),
        (pt(PICKLE.replace(b"tQK\x00", b"tQK\x01")), "float32", "reaches past"),
        (pt(b"\x80\x02]q\x00h\x00a."), "float32", "too deeply"),
        (pasted("1 2 3 ... 5 6"), "float32", "left out"),
        (pasted("1 2 3 4 5"), "float32", "1 element too few"),
        (pasted("1,2,,3,4,5,6"), "float32", "missing"),
        (pasted("1,(2.5),3\n4,5,6"), "float32", "line 1.*negative"),
        (pasted("1,5;2,5;3,5"), "float32", "decimals with a point"),
        (pasted("1,2,3\n4,5,6,#DIV/0!"), "float32", "not a number"),
        (pasted("[[1,2],[3,4,5,6]]"), "float32", "rows differ"),
        (pasted("1 2 3 4 5 300"), "int8", "item 6 is 300"),
        (pasted("1 2 3 4 5 0.5"), "int8", "item 6 is 0.5"),
        (pasted("1 2 3 4 5 1e6"), "float16", "cannot hold"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_cause(source, dtype, message):
    with pytest.raises(CaseError, match=message):
        read_tensor(source, (2, 3), dtype)


def test_only_regular_files_are_opened(tmp_path):
    with pytest.raises(CaseError, match="not a regular file"):
        read_tensor(tmp_path, (1,), "int8")
    with pytest.raises(CaseError, match="no such file"):
        read_tensor(tmp_path / "absent.bin", (1,), "int8")


@pytest.mark.parametrize(
    "source",
    [
        saved("a.npz", np.savez, x=GRID, y=BF16),
        saved("a.npz", np.savez_compressed, x=GRID, y=BF16),
        ("a.safetensors", safetensors.numpy.save({"x": GRID, "y": BF16}, {"by": "test"})),
    ],
)
def test_several_tensors_ask_which(source):
    labels = [stored.label for stored in list_tensors(source)]
    assert labels == ["x: float32 [2, 3]", "y: bfloat16 [2, 3]"]
    with pytest.raises(CaseError, match=r"2 tensors .* say which"):
        read_tensor(source, (2, 3), "float32")
    same(read_tensor(source, key="y"), BF16)
    same(read_tensor(source, key="0"), GRID)


def test_a_pt_view_keeps_its_strides():
    same(read_tensor(pt()), GRID.T)


def test_pt_files_that_pytorch_wrote(tmp_path):
    torch = pytest.importorskip("torch")
    base = torch.arange(24.0).reshape(2, 3, 4)
    names = (
        "float16 bfloat16 float64 int8 uint8 int16 int32 int64 uint16 bool complex64 float8_e5m2"
    )
    tensors = {name: base.to(getattr(torch, name)) for name in names.split()} | {
        "view": base[1, :, 1::2].t(),
        "expanded": base[0, 0].expand(3, 4),
        "scalar": base[1, 1, 1],
        "empty": base[:0],
        "parameter": torch.nn.Parameter(base),
    }
    for protocol in (2, 4):
        path = tmp_path / f"model{protocol}.bin"
        state = {"all": [tensors], "step": 3, "size": base.shape, "dtype": torch.half}
        torch.save(state, path, pickle_protocol=protocol)
        for name, tensor in tensors.items():
            found = read_tensor(path, key=f"all.0.{name}")
            assert f"torch.{found.dtype}" == str(tensor.dtype)
            assert found.astype(complex).tolist() == tensor.to(torch.complex128).tolist()


def test_a_pickle_runs_nothing(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(CaseError, match=r"mkdir.* only plain tensors"):
        read_tensor(pt(pickle.dumps(Maker(), 2)))
    assert not (tmp_path / "made").exists()


def test_claimed_sizes_allocate_nothing():
    name, data = zipped("a.npz", {"a.npy": npy(np.zeros(2**14))[1]}, zipfile.ZIP_DEFLATED)
    at = data.rindex(b"PK\x01\x02") + 24
    with pytest.raises(CaseError, match="unpack to 2 GiB, past the limit"):
        read_tensor((name, data[:at] + struct.pack("<I", 2**31) + data[at + 4 :]))
    huge = b"J\x00\x00\x00\x40"
    expanded = PICKLE.replace(b"K\x03K\x02\x86K\x01K\x03", huge + huge + b"\x86K\x00K\x00")
    with pytest.raises(CaseError, match="past the limit"):
        read_tensor(pt(expanded))


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2\r\n3 4 5",
        "0，1，2，3，4，5，",
        "# x\n0;1;2\n3;4;5\n\n",
        '"0"\t"1"\t"2"\n3\t4\t5',
        str(GRID),
        repr(GRID),
        f"x = {GRID.tolist()}",
        "tensor([[0., 1., 2.],\n [3., 4., 5.]], device='npu:0', grad_fn=<AddBackward0>)",
    ],
)
def test_pasted_numbers(text):
    same(read_tensor(pasted(text), (2, 3), "float32"), GRID)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=5))
def test_brackets_give_the_shape(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    same(read_tensor(pasted(repr(array))), array)


def test_pasted_words_of_64_bits_stay_exact():
    assert read_tensor(pasted(f"{2**64 - 1}, 0x3DCCC000"), (2,), "uint64").tolist() == [
        2**64 - 1,
        0x3DCCC000,
    ]


@pytest.mark.parametrize(
    ("text", "atol"), [("1.5 2.25", 0), ("0.1235 2.0000", 1e-4), ("1.2345e+02 1.0000e-01", 1e-2)]
)
def test_a_printers_precision_is_made_known(text, atol):
    assert read_elements(pasted(text)).atol == pytest.approx(atol)


def test_dump_tensor():
    source = pasted(DUMP)
    assert [stored.key for stored in list_tensors(source)] == ["0 AIV-0 desc=5", "1 AIV-1 desc=5"]
    first = read_elements(source, (2, 2), "float16", key="0")
    same(first.array, np.array([[0.1, -2], [np.inf, 4]], np.float16))
    assert first.atol == 1e-6
    same(read_tensor(source, key="1"), np.array([1, 2, 3, 4], np.int32))
