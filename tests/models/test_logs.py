import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import CaseError
from npu_ops.models.structs import STRUCTS, decode
from tests.models.model_samples import crash_lines, plog

POOL = {
    "op": "adaptive_max_pool3d",
    "soc": "Ascend910B3",
    "x": {"shape": [3, 70, 6, 11, 13], "dtype": "float16"},
    "output_size": [4, 7, 5],
}
TILING = npu_ops.plan(POOL).tiling
WORDS = struct.pack("<25Q", *TILING.data.values())
TENSORS = [
    "input:0;shape:[3,70,6,11,13];format:NCDHW;dtype:DT_FLOAT16",
    "output:0;shape:[3,70,4,7,5];format:NCDHW;dtype:DT_FLOAT16",
]
OWN = crash_lines("Mine", 0, 8, struct.pack("<II", 4000, 8), [7], task=2)


def pool_crash(tiling=WORDS, tensors=()):
    return crash_lines("AdaptiveMaxPool3d", TILING.key, TILING.block_dim, tiling, [5, 4], tensors)


def only_call(text):
    (call,) = npu_ops.report(text).to_dict()["calls"]
    return call


def exception(lines):
    ends = "".join(f"        {line}[FUNC:Report][FILE:device.cc][LINE:12]\n" for line in lines)
    return (
        f"Traceback (most recent call last):\nRuntimeError: ACL stream synchronize failed\n{ends}"
    )


@pytest.mark.parametrize("end", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk"])
def test_a_long_log_reads_the_same_however_it_was_saved(end, encoding, tmp_path):
    text = plog(pool_crash(tensors=TENSORS))
    saved = ("[INFO] func: 同步\n" * 2000 + text.rstrip()).replace("\n", end)
    (path := tmp_path / "PLOG.LOG").write_bytes(saved.encode(encoding))
    assert only_call(path) == only_call(text)


@pytest.mark.parametrize(
    "text",
    [plog(pool_crash(tensors=TENSORS)), exception(pool_crash()), plog(pool_crash()[::-1] * 2)],
    ids=["plog", "exception", "shuffled"],
)
def test_a_crash_gives_its_case_tiling_and_blocks(text):
    call = only_call(text)
    assert POOL.items() <= call["case"].items() and call["tiling"] == TILING.data
    assert (call["faulting_cores"], call["key"]) == ([4, 5], 321000)
    assert call["findings"][0]["id"] == "gm_out_of_range"
    assert call["findings"][0]["place"]["physical_cores"] == [15, 16]


def test_a_line_of_hex_that_is_cut_gives_only_the_fields_in_it():
    lines = [line for line in pool_crash(tensors=TENSORS) if "args(" not in line]
    assert list(only_call(plog(lines))["tiling"].items()) == list(TILING.data.items())[:22]


def test_bytes_that_contradict_the_log_are_not_decoded():
    call = only_call(plog(pool_crash(bytes(8) + WORDS, TENSORS)))
    assert call["tiling"] is None and call["findings"][1]["id"] == "undecoded"


def test_the_text_tells_of_a_crash_once():
    assert " ".join(repr(npu_ops.report(plog(OWN))).split()).count("Mine crashed") == 1


def test_two_crashes_are_kept_apart():
    first, second = npu_ops.report(plog(pool_crash(tensors=TENSORS) + OWN)).calls
    assert (first.faulting_cores, first.tiling) == ((4, 5), TILING.data)
    assert (second.kernel, second.faulting_cores, second.block_dim) == ("Mine", (7,), 8)
    assert second.tiling_bytes == struct.pack("<II", 4000, 8).hex()


def test_a_convolutions_struct_holds_its_case():
    data = bytearray(608)
    struct.pack_into("<6Q", data, 0, 3, 5, 10, 4, 9, 10)  # the output's sizes, then the input's
    struct.pack_into("<Q", data, 96, 3)
    struct.pack_into("<Q", data, 128, 80)  # 10 columns of 8 channels: float32
    struct.pack_into("<4I", data, 152, 6, 2, 3, 1)
    struct.pack_into("<I", data, 172, 24)
    struct.pack_into("<15I", data, 188, 1, 0, 2, 1, 1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 48)
    struct.pack_into("<I", data, 432, 2)
    struct.pack_into("<3I", data, 504, 2, 3, 1)
    call = only_call(plog(crash_lines("Conv3DV2", 3, 6, bytes(data), [1])))
    case = call["case"]
    assert case["x"] == {"shape": [2, 6, 4, 9, 10], "dtype": "float32"}
    assert (case["stride"], case["padding"], call["tiling"]["mL0"]) == ([1, 2, 1], [0, 1, 0], 48)
    assert npu_ops.plan(case).output.shape == (2, 24, 3, 5, 10)


def test_fields_are_aligned_to_their_size():
    data = struct.pack("<BBxxIIIII", 2, 1, 7, 8, 9, 10, 11) + struct.pack("<8Q", *range(8))
    found = decode(STRUCTS["PadV3"][0].fields, data)
    assert (found["ubFactor"], found["inShape"][3]) == (7, 3) and "outShape" not in found


def test_a_tilers_lines_start_a_call_anew():
    pad = (
        "tilingData is dimNum = 2, ubAxis = 0, inShape: [{0},16,], outShape: [{0},19,], "
        "leftPad: [0,1,], tilingKey: 30021, coreNum is 4 dtype:DT_FLOAT"
    )
    pool = " nDim:2 cDim:3 dInDim:8 hInDim:9 wInDim:7 dOutDim:2 hOutDim:2 wOutDim:3"
    first, second, third = npu_ops.report(plog([pad.format(8), pad.format(64), pool])).calls
    assert (first.key, first.block_dim, first.case.paddings) == (30021, 4, (0, 0, 1, 2))
    assert second.case.x.shape == (64, 16) and third.case.x.shape == (2, 3, 8, 9, 7)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_a_pads_key_gives_its_mode(mode):
    case = {"op": "pad", "soc": "Ascend950", "x": {"shape": [512, 300], "dtype": "float32"}}
    key = npu_ops.plan(case | {"paddings": [0, 0, 1, 2], "mode": mode}).tiling.key
    line = (
        "tilingData is dimNum = 2, inShape: [512,300,], outShape: [512,303,], leftPad: [0,1,], "
        f"tilingKey: {key}, coreNum is 4 dtype:DT_FLOAT"
    )
    (call,) = npu_ops.report(plog([line])).calls
    assert (call.case.mode, call.assumed, call.plan.tiling.key) == (mode, (), key)


def test_the_compilers_overflow_is_in_bits():
    report = npu_ops.report("error: cbuf overflow, requires 8000 bits while 2000 bits available!")
    assert "1,000 bytes of L1" in report.summary and "25%" in report.summary and not report.ok


@settings(max_examples=150)
@given(st.data())
def test_any_damage_gives_a_report_or_our_error(data):
    text = plog(pool_crash(tensors=TENSORS) + OWN)
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text("0123456789x,:[]- \n\\", max_size=30))
    with suppress(CaseError):
        report = npu_ops.report(
            f"\n{text[:start]}{junk}{text[start + data.draw(st.integers(0, 900)) :]}"
        )
        assert report.to_dict()["calls"] and repr(report)


HOST = """
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
namespace optiling {
BEGIN_TILING_DATA_DEF(MineTilingData)
TILING_DATA_FIELD_DEF(uint32_t, total);
TILING_DATA_FIELD_DEF(uint32_t, tiles);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Mine, MineTilingData)
static ge::graphStatus Tile(gert::TilingContext* context) {
    MineTilingData data;
    data.SaveToBuffer(context->GetRawTilingData()->GetData(), 8);
    context->GetRawTilingData()->SetDataSize(data.GetDataSize());
    context->SetBlockDim(1);
    return ge::GRAPH_SUCCESS;
}
}
namespace ops {
class Mine : public OpDef {
public:
    explicit Mine(const char* name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16}).Format({ge::FORMAT_ND});
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT16}).Format({ge::FORMAT_ND});
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Mine);
}
"""
KERNEL = """
#include "kernel_operator.h"
extern "C" __global__ __aicore__ void mine(GM_ADDR x, GM_ADDR y, GM_ADDR spare, GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
}
"""


def test_a_users_source_decodes_the_tiling_and_gives_the_launch_that_crashed():
    source = {"op_host/mine.cpp": HOST, "op_kernel/mine.cpp": KERNEL}
    tensors = [f"{side}:0;shape:[4000];format:ND;dtype:DT_FLOAT16" for side in ("input", "output")]
    text = plog(crash_lines("Mine", 0, 8, struct.pack("<II", 4000, 8), [7], tensors))
    (call,) = npu_ops.report(text, source=source).calls
    assert call.tiling == {"total": 4000, "tiles": 8} == call.plan.tiling.data
    assert (call.plan.tiling.block_dim, call.case.inputs["x"].shape) == (8, (4000,))
    with pytest.raises(CaseError, match="AdaptiveMaxPool3d, which the source does not hold"):
        npu_ops.report(plog(pool_crash()), source=source)
