import io
import zipfile

import numpy as np
import pytest

from npu_ops import CaseError, parse_case, plan
from npu_ops.core.arrays import numbers
from npu_ops.core.dtypes import BITS
from npu_ops.files.cases import parse_case_text
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.goldens import as_zip, exported_inputs, golden_files, make_inputs, write_folder
from npu_ops.files.samples import sample
from npu_ops.files.tensors import read_tensor


def flip(dtype="float16", shape=(5, 61)):
    return {"op": "flip", "x": {"shape": list(shape), "dtype": dtype}}


def x_of(data, dtype="float16", shape=(5, 61)):
    return numbers(make_inputs(plan(flip(dtype, shape)), data=data)["x"], dtype).reshape(-1)


def test_the_folder_is_laid_out_as_the_vendors_examples(tmp_path):
    paths = write_folder(golden_files(flip()), tmp_path)
    names = [path.relative_to(tmp_path).as_posix() for path in paths]
    assert names == ["case.json", "input/input_x.bin", "output/golden.bin"]
    x, golden = (np.fromfile(path, np.float16).reshape(5, 61) for path in paths[1:])
    assert x.any() and (golden == x[::-1]).all()
    assert parse_case_text(paths[0].read_text()) == parse_case(flip())


def test_a_zip_of_npy_files_opens_in_numpy():
    archive = zipfile.ZipFile(io.BytesIO(as_zip(golden_files(flip(), data="ramp", format="npy"))))
    golden = np.load(archive.open("output/golden.npy"))
    assert (golden == np.arange(1, 306).reshape(5, 61)[::-1]).all()


@pytest.mark.parametrize("format", ["bin", "npy"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "hifloat8", "int4", "float4_e1m2"])
def test_what_is_written_reads_back(tmp_path, dtype, format):
    _, path, _ = write_folder(golden_files(flip(dtype), format=format), tmp_path)
    x = make_inputs(plan(flip(dtype)))["x"]
    assert read_tensor(path, (5, 61), dtype).tobytes() == x.tobytes()


def test_nothing_of_the_users_is_replaced_unasked(tmp_path):
    _, x, golden = write_folder(golden_files(flip()), tmp_path)
    (mine := tmp_path / "output" / "output.bin").write_bytes(b"mine")
    write_folder(golden_files(flip()), tmp_path)
    x.unlink()
    before = golden.read_bytes()
    with pytest.raises(CaseError, match=r"already has another output/golden\.bin"):
        write_folder(golden_files(flip(), data="ties"), tmp_path)
    assert golden.read_bytes() == before and not x.exists()
    write_folder(golden_files(flip(), data="ties"), tmp_path, force=True)
    assert golden.read_bytes() != before and mine.read_bytes() == b"mine"


def test_each_kind_of_data_is_what_it_says():
    assert x_of("ramp", "bfloat16").tolist() == [*range(1, 252), *range(1, 55)]
    assert (x_of("negative") < 0).all() and (x_of("negative", "int8") < 0).all()
    assert set(x_of("ties")) == {1, 2, 3}
    special = x_of("special", shape=(2, 4))
    assert np.isnan(special).any() and {np.inf, -np.inf} <= set(special)
    assert set(x_of("extremes")) == {-65504, -(2**-24), 0, 2**-24, 65504}
    assert {-(2**63), 2**63 - 1} <= set(x_of("extremes", "int64").tolist())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", BITS)
def test_every_dtype_has_every_kind_or_says_why_not(dtype):
    for kind in DATA_KINDS.keys() - {"random"}:
        try:
            array = sample(kind, (7, 9), dtype, np.random.PCG64(0))
        except CaseError as error:
            assert f"{dtype} has no" in str(error) and kind in ("negative", "special")
        else:
            assert array.shape == (7, 9)
            assert np.isfinite(numbers(array, dtype)).all() == (kind != "special")


def test_every_kind_that_a_dtype_can_hold_is_listed_with_its_inputs():
    found = plan(flip("int32"))
    kinds = dict(exported_inputs(found))
    assert list(kinds) == ["random", "ramp", "negative", "ties", "extremes"]
    assert [kind for kind, _ in exported_inputs(found, kinds["ramp"])] == ["random"]
