"""A damaged file gives a result or our own message, and nothing else."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError
from npu_ops.files.cases import parse_case_text
from npu_ops.files.judge_log import parse_judge_log
from npu_ops.files.platform import read_platform
from npu_ops.files.tensors import list_tensors, read_tensor
from npu_ops.files.tiling_log import parse_tiling
from npu_ops.files.typed import decode, parse_ints
from tests.files import text_samples as texts
from tests.files.tensor_files import PICKLE, SAMPLES, pt

pytestmark = pytest.mark.filterwarnings("error")

PIECES = [
    *(bytes([code]) for code in b"[]{}()\"',:=-.\n\\e0 \x00\xff"),
    *(b"9" * 30, b"\xff" * 8, b"nan", b"1e999", b"null", b"[]", "٣²".encode(), b"\\ud800"),
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 999), st.integers(0, 4), st.sampled_from(PIECES) | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=4,
)
TEXT_READERS = [
    (parse_ints, "torch.Size([2, 64, 8])"),
    (parse_case_text, texts.CASE),
    (read_platform, texts.PLATFORM),
    (parse_judge_log, texts.JUDGE_LOG),
    (
        lambda text: parse_tiling(text, ["blockLength", "coreRanges", "ncFactor"]),
        texts.SOURCE + texts.POOL_LOG,
    ),
]
WANTED = [(None, None), ((2, 3), "float32"), ((6,), "bfloat16"), ((2, 3), "int4")]


def edited(data, edits):
    for at, cut, piece in edits:
        at %= len(data) + 1
        data = data[:at] + piece + data[at + (cut if cut < 3 else len(piece)) :]
    return data


def read_every_way(source):
    with suppress(CaseError):
        for stored in list_tensors(source):
            for shape, dtype in WANTED:
                with suppress(CaseError):
                    array = read_tensor(source, shape, dtype, key=stored.key)
                    assert shape in (None, array.shape)
                    assert array.size > 10**6 or len(array.tobytes()) == array.nbytes


@given(EDITS)
def test_text_readers(edits):
    for read, text in TEXT_READERS:
        with suppress(CaseError):
            assert read(decode(edited(text.encode(), edits))) is not None


@given(EDITS)
def test_tensor_readers(edits):
    for name, data in SAMPLES:
        read_every_way((name, edited(data, edits)))
    read_every_way(pt(edited(PICKLE, edits)))
