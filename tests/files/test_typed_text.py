import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError, parse_case, plan
from npu_ops.files.cases import has_lines, parse_case_text, rows
from npu_ops.files.judge_log import parse_judge_log
from npu_ops.files.platform import read_platform
from npu_ops.files.tiling_log import parse_field, parse_tiling, read_tiling
from npu_ops.files.typed import lines_with, parse_ints, parse_sizes, read_text
from npu_ops.ops import operator
from tests.files.text_samples import CASE, JUDGE_LOG, PLATFORM, POOL_LOG, PREFIX, SOURCE

CLEAN = parse_case(json.loads(CASE))
LINE = CLEAN.to_json()
FLAT = ["blockDim", "blockLength", "tileLength", "bufferNum", "coreRanges"]
POOL = {
    "op": "adaptive_max_pool3d",
    "x": {"shape": [1, 64, 1, 1, 1], "dtype": "float32"},
    "output_size": [1, 1, 1],
}


@pytest.mark.parametrize(
    "text",
    [
        *("2,64,8", "[2, 64, 8]", "(2,64,8,)", "2x64x8", "2 × 64 × 8", "2*64*8", "2 64\n8"),
        *("torch.Size([2, 64, 8])", "２，６４、８", "shape=(2, 64, 8)", "{2, 64, 8};", '"2;64;8"'),
        *("array([ 2, 64,  8], dtype=int32)", "(np.int64(2), np.int64(64), 8)", "[[2, 64], [8]]"),
    ],
)
def test_shapes_as_people_type_them(text):
    assert parse_ints(text) == (2, 64, 8)


@given(st.lists(st.integers(-(2**62), 2**62)), st.sampled_from([",", ", ", " ", "x", "，"]))
def test_any_list_of_integers(numbers, separator):
    assert parse_ints(separator.join(map(str, numbers))) == tuple(numbers)


@pytest.mark.parametrize("text", ["2,,3", "1,024", "2.5", "N,3", "2**20", "3-4", "2²", "9" * 30])
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(CaseError):
        parse_ints(text)


@pytest.mark.parametrize(
    "text",
    [
        repr(json.loads(CASE)),
        CASE.replace("-1.5", "-1.5, // the fill\n /* done */"),
        CASE.replace('"', ""),
        CASE.replace('"op"', "“op”").replace(",", "，").replace(":", "：").replace(" ", "\xa0"),
        CASE.replace("[2, 3]", "torch.Size([2, 3])").replace("[0, 1, 2, 0]", "(0, 1, 2, 0,)"),
        f"```json\n{CASE}```",
        f"[{CASE}]",
        CASE.replace('"pad"', '" Pad"'),
        f"case = {CASE}",
        json.dumps({"id": "a", "case": json.loads(CASE), "expect": {"outputs": [{}]}}, indent=0),
    ],
)
def test_cases_as_people_type_them(text):
    assert parse_case_text(text) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "gbk"])
def test_cases_as_windows_saves_them(tmp_path, encoding):
    path = tmp_path / "cases.jsonl"
    path.write_bytes(f"# 用例\r\n{LINE}\r\n\r\n{LINE},\r\n".encode(encoding))
    assert [row.case() for row in rows(read_text(path), has_lines(path))] == [CLEAN, CLEAN]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no case"),
        (CASE.replace("0],", "0]"), "line 5: not JSON. Expecting ','"),
        (CASE.rstrip("}\n"), "line 6: the case ends before"),
        (CASE.replace('"value"', '"op"'), "'op' is given twice"),
        (CASE.replace("value", "valu"), "did you mean 'value'"),
        ("[" * 40 + "]" * 40, "nested past the limit"),
        ("[" * 10**5, "nested past the limit"),
        (CASE.replace("-1.5", "9" * 5000), "too many digits"),
        (f"{LINE}\n{LINE}", "line 2: a second case"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_line_and_the_cause(text, message):
    with pytest.raises(CaseError, match=message):
        parse_case_text(text)


def test_a_broken_row_costs_only_its_own():
    first, broken, last = rows(f"{LINE}\n{LINE[:30]}\n\n{LINE}\n")
    assert (first.case(), last.case(), last.line) == (CLEAN, CLEAN, 4)
    with pytest.raises(CaseError, match="line 2"):
        broken.case()


def test_the_pooling_log():
    found = read_tiling(POOL_LOG, plan(POOL))
    assert found.fields == dict(
        ncFactor=64, doFactor=1, hoFactor=1, woFactor=2, ncOuter=1, doOuter=3, hoOuter=12, woOuter=5
    )
    assert (found.key, found.ignored) == (320000, ())


def test_raw_words_are_the_pooling_struct():
    ours = plan(POOL | {"soc": "910B4"})
    words = "1 64 1 1 1 1 1 1 40 1 1 1 1 64 1 1 1 1 1 1 1 64 1 1 1 "
    assert read_tiling(words, ours).fields == ours.tiling.data


def test_a_convolution_log_over_several_lines():
    text = f"{PREFIX}Conv3DV2 AscendC: ops tilingdata: batch: 1, hi: 16,\n{PREFIX}wi: 9, mL0: 32."
    found = parse_tiling(text, ["orgHi", "orgWi", "mL0"], operator("conv3d").log)
    assert (found.fields, found.ignored) == ({"orgHi": 16, "orgWi": 9, "mL0": 32}, ("batch",))


def test_kernel_source_with_its_arithmetic():
    assert parse_tiling(SOURCE, FLAT).fields == dict(
        blockDim=8, blockLength=2048, bufferNum=2, tileLength=128, coreRanges=[[0, 4], [4, 8]]
    )


@pytest.mark.parametrize(
    "text",
    [
        "blockDim=8 tileLength=1024",
        "block_dim：8，tile_length：1,024",
        '{"tiling": {"blockDim": 8, "tileLength": 1024}}',
        "blockDim\t8\r\ntileLength\t0x400",
        "context->SetBlockDim(8); tiling.tileLength = (2 * 512);",
    ],
)
def test_names_and_values(text):
    assert parse_tiling(text, FLAT).fields == {"blockDim": 8, "tileLength": 1024}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blockDim: 8\nblockDim: 4", "line 2: blockDim is 4 here and 8 above"),
        ("tileLength = total / 2", "write it as an integer"),
        ("tileLength = 1.5", "write it as an integer"),
        ("tiles = 3", r"no field .*only tiles"),
        ("1 2 3", "name = value"),
    ],
)
def test_unclear_tilings_are_refused(text, message):
    with pytest.raises(CaseError, match=message):
        parse_tiling(text, FLAT)


def test_a_platform_file_gives_what_a_tiler_is_told():
    soc = read_platform("\ufeff" + PLATFORM.replace("\n", "\r\n  "))
    assert (soc.family, soc.cube_cores, soc.vector_cores, soc.mhz) == ("A2", 4, 8, 1000)
    assert (soc.ub_bytes, soc.l1_bytes, soc.l0b_bytes) == (65536 - 256, 131072 - 256, 8192)
    assert parse_case_text(CLEAN.replace(soc=soc).to_json()).soc == soc


def test_combined_cores_count_for_both_kinds():
    text = PLATFORM.replace("C-220", "M-200").replace("910B", "310P").replace("CubeCore", "AICore")
    soc = read_platform(text)
    assert (soc.family, soc.cube_cores, soc.vector_cores, soc.ub_bytes) == ("310P", 4, 4, 65536)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("AIC_version=AIC-C-220", "NpuArch=1001", "'1001' is not modelled"),
        ("l1_size", "l9_size", r"\[AICoreSpec\] l1_size is missing"),
        ("65536", "64K", "ub_size is '64K'"),
        ("[version]", "", "line 3"),
        ("cnt=8", "cnt=99999", "past the limit"),
    ],
)
def test_bad_platform_files(old, new, message):
    with pytest.raises(CaseError, match=message):
        read_platform(PLATFORM.replace(old, new))


def test_a_judges_lines():
    log = parse_judge_log(JUDGE_LOG, (10000,))
    assert (log.indices, log.expected, log.bad) == ((7, 123), (-0.002, 1.5), 312)
    assert str(log.actual) == "(nan, 0.0)"
    with pytest.raises(CaseError, match="data index"):
        parse_judge_log("test pass")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((".5", 0.5), ("-.5", -0.5), ("+1", 1), ("2.", 2.0), ("1e+3", 1000.0), ("1.e-1", 0.1)),
        *(("float('-inf')", -math.inf), ('float("inf")', math.inf), ("-np.inf", -math.inf)),
    ],
)
def test_a_constant_as_python_writes_it(written, value):
    text = f"{{op: pad, x: {{shape: [2], dtype: half}}, paddings: 1, value: {written}}}"
    assert repr(parse_case_text(text).value) == repr(value)


@pytest.mark.parametrize("bad", ["garbage", '{"op":', "[1", "null", "  {bad"])
def test_a_bad_line_of_a_jsonl_file_costs_only_itself(bad):
    good = '{"op": "pad", "x": {"shape": [2], "dtype": "half"}, "paddings": 1}'
    found = list(rows("\n".join([bad, good, bad, good, bad]), by_line=True))
    assert [row.line for row in found if row.problem] == [1, 3, 5]
    assert [row.case().op for row in found if not row.problem] == ["pad", "pad"]


def test_a_comma_parts_a_list_and_groups_a_number():
    assert parse_field("tileShape", "32,128", [8, 8]) == [32, 128]
    assert parse_field("blockLength", "32,128", 64) == 32128
    exp = {"op": "exp", "x": {"shape": [64, 256], "dtype": "float16"}, "tile_shape": [8, 16]}
    assert read_tiling("tileShape = 32,128", plan(exp)).fields == {"tileShape": [32, 128]}


def test_none_follows_the_input_and_zero_stays_zero():
    assert parse_sizes("None,0,4") == parse_sizes("(null, 0, 4)") == (None, 0, 4)
    assert plan(POOL | {"output_size": [None, 0, 1]}).error
    for depth in (3, 14):
        x = {"shape": [1, 2, depth, 5, 8], "dtype": "float32"}
        found = plan(POOL | {"x": x, "output_size": [None, 2, 4]})
        assert found.output.shape == (1, 2, depth, 2, 4)
        assert found.case.to_dict()["output_size"] == [None, 2, 4]


def exp_of(size):
    return plan({"op": "exp", "x": {"shape": [size], "dtype": "float32"}})


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("blockDim=8, smallCoreDataNum=2048, tailBlockNum=1", "smallCoreDataNum, tailBlockNum"),
        ("const uint32_t BLOCK_DIM = 8;\nconst uint32_t TILE_NUM = 8;", "TILE_NUM"),
        ("SetBlockDim(8); tiling.set_formerLength(former);", "formerLength"),
        ("blockDim=8 rows_per_core=3", "rows_per_core"),
        ("blockDim=8 totalLength=999", "totalLength"),
        ("BLOCK_DIM=8; BLOCK_SIZE=1024", "BLOCK_SIZE"),
        ("BLOCK_LENGTH=2056; TILE_NUM=16; TILE_LENGTH=BLOCK_LENGTH / TILE_NUM", "TILE_NUM"),
    ],
)
def test_lengths_and_counts_with_no_place_are_refused_by_name(text, names):
    with pytest.raises(CaseError, match=f"cannot place {names} in"):
        read_tiling(text, exp_of(16384))


def test_names_that_add_nothing_to_the_cut_are_only_listed():
    text = """TOTAL_LENGTH = 8 * 2048; USE_CORE_NUM = 8; BLOCK_LENGTH = TOTAL_LENGTH / USE_CORE_NUM;
    TILE_NUM = 8; BUFFER_NUM = 2; TILE_LENGTH = BLOCK_LENGTH / TILE_NUM / BUFFER_NUM;
    BLOCK_SIZE = 32; workspaceSize = 0; alpha = 2; ubSize = 196352;"""
    found = read_tiling(text, exp_of(16384))
    assert found.fields == dict(blockDim=8, blockLength=2048, bufferNum=2, tileLength=128)
    assert "alpha" in found.ignored


@given(st.text("ab\n", max_size=30), st.lists(st.text("ab", min_size=1, max_size=3), max_size=3))
def test_lines_are_picked_as_a_loop_over_them_would(text, signs):
    wanted = [line for line in text.split("\n") if any(sign in line for sign in signs)]
    assert lines_with(text, signs) == wanted


def test_lines_are_picked_from_a_long_text_wherever_they_stand():
    draw, signs = random.Random(0), ["[AIC_INFO]", "key = ", "a|b.", "错误"]
    words = [*signs, "AIC_INFO", "a", "b.", "\udc80", "é"]
    filler = ["x" * draw.choice([0, 70, 3000]) for _ in range(3000)]
    lines = [each + draw.choice(words) * (draw.random() < 0.05) for each in filler] + signs
    wanted = [line for line in lines if any(sign in line for sign in signs)]
    assert len(wanted) > 50 and lines_with("\n".join(lines), signs) == wanted
