"""An operator's host code: what it declares, infers, refuses and tiles."""

import struct

import pytest

import npu_ops
from npu_ops import CaseError
from npu_ops.ascendc import SourceError, decode_tiling, describe, example, tiling_layout
from tests.ascendc.projects import BODY_LINE, operator, tensor

NESTED = """enum class Mode : uint8_t { A, B };
struct Base { int16_t inherited; };
struct Axis { uint32_t extent; float step; };
struct Data : Base { bool flag; Mode mode; Axis axes[2];
    int64_t grid[2][3]; half h; Axis last; };"""
FILLED = """data->inherited = -n; data->flag = true; data->mode = Mode::B;
    data->axes[1] = {7, 0.1f}; data->grid[1][2] = 1L << 40;
    data->h = 1.5; data->last.extent = 9; context->SetTilingKey(-2);"""
VALUES = {
    "inherited": -8,
    "flag": True,
    "mode": 1,
    "axes": [{"extent": 0, "step": 0.0}, {"extent": 7, "step": 0.1}],
    "grid": [[0, 0, 0], [0, 0, 2**40]],
    "h": 1.5,
    "last": {"extent": 9, "step": 0.0},
}


def test_tiling_data_comes_in_the_users_names():
    tiling = npu_ops.plan(operator(FILLED, data=NESTED)).tiling
    assert (tiling.data, tiling.key, tiling.fidelity) == (VALUES, 2**64 - 2, "user")


def test_raw_bytes_decode_as_c_lays_them_out():
    files = operator(FILLED, data=NESTED)["files"]
    raw = struct.pack("h?BIfIf6qeIf4x", -8, True, 1, 0, 0, 7, 0.1, *[0] * 5, 2**40, 1.5, 9, 0)
    layout = tiling_layout(files)
    assert (layout.size, layout.decode(raw), layout.encode(VALUES)) == (len(raw), VALUES, raw)
    assert list(decode_tiling(files, raw[:30])) == ["inherited", "flag", "mode", "axes"]


def test_the_users_tiling_overrides_the_tilers():
    case = operator(FILLED, data=NESTED)
    tiling = npu_ops.plan(case | {"tiling": {"last.step": 2, "block_dim": 3, "h": 4}}).tiling
    assert tiling.block_dim == 3
    assert tiling.data == VALUES | {"h": 4.0, "last": {"extent": 9, "step": 2.0}}
    for wrong, words in [({"flga": 1}, "did you mean 'flag'"), ({"mode": 256}, "fit uint8_t")]:
        with pytest.raises(CaseError, match=words):
            npu_ops.plan(case | {"tiling": wrong})


def test_the_older_kind_of_tiling_data_with_a_library_struct():
    top = """BEGIN_TILING_DATA_DEF(Old) TILING_DATA_FIELD_DEF(uint32_t, least);
        TILING_DATA_FIELD_DEF_ARR(int64_t, 2, dims);
        TILING_DATA_FIELD_DEF_STRUCT(SoftMaxTiling, soft); END_TILING_DATA_DEF"""
    body = """Old old; int64_t dims[] = {3, 64}; ge::Shape shape({3, 64}); uint32_t most, least;
        AscendC::GetTanhMaxMinTmpSize(shape, 2, false, most, least); old.set_least(least);
        old.set_dims(dims); AscendC::SoftMaxTilingFunc(shape, 4, 1 << 16, old.soft);
        old.SaveToBuffer(context->GetRawTilingData()->GetData(), 1024);"""
    data = npu_ops.plan(operator(body, top)).tiling.data
    assert (data["least"], data["dims"]) == (4 * 256, [3, 64])
    assert (data["soft"]["srcM"], data["soft"]["srcK"]) == (3, 64)


DECLARED = """Input("sizes").ParamType(OPTIONAL).DataTypeList({ge::DT_INT32, ge::DT_INT64});
    Attr("axis").Int(); Attr("scale").AttrType(OPTIONAL).Float(0.1);
    Attr("mode").AttrType(OPTIONAL).String("edge");
    Attr("pads").AttrType(OPTIONAL).ListInt({1, 2});"""
READING = """auto* attrs = context->GetAttrs(); auto* sizes = context->GetOptionalInputTensor(1);
    OP_CHECK_IF(*attrs->GetInt(0) > 3, OP_LOGE(context, "axis %ld of %s", *attrs->GetInt(0), "x"), return ge::GRAPH_FAILED);
    *data = {*attrs->GetFloat(1), int(std::string(attrs->GetStr(2)).size()),
             attrs->GetListInt(3)->GetData()[1], sizes ? sizes->GetData<int32_t>()[1] : -1};"""  # noqa: E501
READ = "struct Data { float scale; int letters; int64_t pad, size; };"


def attributed(**keys):
    return operator(READING, declared=DECLARED, data=READ, **keys)


def test_the_opdef_is_described():
    found = describe(attributed()["files"])
    assert [(t.name, t.optional) for t in found.inputs] == [("x", False), ("sizes", True)]
    assert len(found.combinations) == 4
    assert {"x": "float16", "sizes": "int64", "y": "float16"} in found.combinations
    assert [(a.name, a.kind, a.default) for a in found.attributes] == [
        ("axis", "int", None),
        ("scale", "float", 0.1),
        ("mode", "string", "edge"),
        ("pads", "list_int", [1, 2]),
    ]


def test_attributes_and_values_reach_the_tiler():
    data = npu_ops.plan(attributed(attrs={"axis": 0})).tiling.data
    assert data == {"scale": 0.1, "letters": 4, "pad": 2, "size": -1}
    inputs = {"x": tensor(8), "sizes": tensor(2, dtype="int32", values=[5, 6])}
    attrs = {"axis": 0, "scale": 2, "mode": "reflect", "pads": [0, -9]}
    found = npu_ops.plan(attributed(attrs=attrs, inputs=inputs))
    assert (list(found.tiling.data.values()), found.findings) == ([2.0, 7, -9, 6], ())
    del inputs["sizes"]["values"]
    assert npu_ops.plan(attributed(attrs=attrs, inputs=inputs)).findings[0].id == "seeded_values"


def test_a_refusal_is_a_plan_with_the_logged_reason():
    found = npu_ops.plan(attributed(attrs={"axis": 5}))
    assert found.error == "GRAPH_FAILED"
    assert found.message == f'the host code logs "axis 5 of x" at op_host/probe.cpp:{BODY_LINE + 1}'
    with pytest.raises(npu_ops.Refused, match="axis 5 of x"):
        npu_ops.execute(found.case)
    found = npu_ops.plan(attributed(attrs={"axis": 0}, inputs={"x": tensor(8, dtype="int8")}))
    assert found.error == "ACLNN_ERR_PARAM_INVALID"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"attrs": {}}, "axis .int. has no default"),
        ({"attrs": {"axis": 0, "scal": 1}}, "did you mean 'scale'"),
        ({"attrs": {"axis": 0.5}}, "does not fit int64_t"),
        ({"inputs": {}}, "needs a shape and a dtype for x"),
        ({"outputs": {}}, "does not infer shapes"),
    ],
)
def test_a_call_that_does_not_fit_the_opdef(keys, words):
    with pytest.raises(CaseError, match=words):
        npu_ops.plan(attributed(**{"attrs": {"axis": 0}} | keys))


def test_outputs_are_inferred_and_the_template_key_is_packed():
    found = npu_ops.plan(example("residual_scale"))
    assert found.outputs == (("y", (23, 1009), "bfloat16"),)
    assert found.tiling.key % 256 == 27
    assert npu_ops.plan(example("mean_square")).outputs == (("y", (1,), "float32"),)


CRASHES = [
    ("data->n = 1 / (n - 1);", "divided by zero"),
    ("data->n = context->GetInputShape(5)->GetStorageShape().GetDim(0);", "null pointer"),
    ("data->n = std::vector<int>(1).at(n);", "throws the exception"),
    ("assert(n > 100);", "assertion `n > 100` fails"),
    ("*(int*)(n << 40) = 1;", "outside all memory"),
    ("for (std::vector<char*> all;;) all.push_back(new char[1 << 20]);", "more memory"),
    ("data->n = deep(n);", "never ends|stack is full"),
    ("while (n) {}", "still running"),
]


@pytest.mark.parametrize("number", range(len(CRASHES)))
def test_a_crash_is_a_finding_at_its_line(number, monkeypatch):
    monkeypatch.setattr("npu_ops.ascendc.sandbox.IDLE_SECONDS", 0.3)
    body = "\n".join(f"if (n == {at + 1}) {{ {code} }}" for at, (code, _) in enumerate(CRASHES))
    top = "#include <cassert>\nint deep(int n) { return deep(n + 1) + 1; }"
    case = operator(body, top, inputs={"x": tensor(number + 1)})
    (finding,) = npu_ops.execute(case).findings
    line = 5 if "deep" in CRASHES[number][0] else BODY_LINE + 1 + number
    assert (finding.id, finding.file, finding.line) == ("crash", "op_host/probe.cpp", line)
    assert any(words in finding.message for words in CRASHES[number][1].split("|"))


def test_the_c_and_cpp_libraries_work():
    body = """int extents[n] = {}; std::map<std::string, int> m{{"b", 2}}; std::unordered_map<int, int> u;
    for (int i = 0; i < 50; i++) u[i] = i; std::vector<int> v{3, 1, 2}; std::sort(v.begin(), v.end());
    std::stringstream s; s << n << ' ' << 2.5 << std::to_string(-3); char text[40];
    snprintf(text, 40, "%5.2f|%-3d|%zu|%s", 1.005, -4, size_t(1) << 40, s.str().c_str());
    __int128 wide = (__int128(n) << 70) * 3 / (__int128(1) << 68);
    *data = {{extents[7], m["b"], u[49], v[0], !strcmp(text, " 1.00|-4 |1099511627776|8 2.5-3"),
              int64_t(wide), lround(std::pow(2.0, 0.5) * 100), int64_t((long double)n * 1.5L),
              std::stoi("-12"), *std::make_shared<int>(6), TWICE}};"""  # noqa: E501
    case = operator(body, data="struct Data { int64_t all[11]; };", defines={"TWICE": "n * 2"})
    assert npu_ops.plan(case).tiling.data["all"] == [0, 2, 49, 1, 1, 96, 141, 12, -12, 6, 16]


def test_code_with_exceptions_runs_until_it_throws():
    body = """std::mt19937 bits(std::random_device{}()); std::normal_distribution<float> noise;
    try { if (n > 8) throw std::invalid_argument("n"); data->n = std::isfinite(noise(bits)); }
    catch (const std::exception& error) { puts(error.what()); }"""
    case = operator(body, "#include <random>")
    assert npu_ops.plan(case).tiling.data == {"n": 1}
    with pytest.raises(SourceError, match=rf"cpp:{BODY_LINE + 1}:\d+: the code throws"):
        npu_ops.plan(case | {"inputs": {"x": tensor(9)}})


def test_a_compile_error_is_at_the_users_line_and_column():
    with pytest.raises(SourceError, match="undeclared identifier 'm'") as caught:
        npu_ops.plan(operator("data->n = m;"))
    assert caught.value.diagnostics[0][:3] == ("op_host/probe.cpp", BODY_LINE, 15)


def test_a_tiler_written_as_a_class():
    methods = (
        "GetPlatformInfo GetShapeAttrsInfo DoOpTiling DoLibApiTiling GetWorkspaceSize PostTiling"
    )
    top = f"""template <int KEY> struct Tiler : Ops::NN::Optiling::TilingBaseClass {{
        using TilingBaseClass::TilingBaseClass;
        bool IsCapable() override {{ return KEY > 1; }}
        uint64_t GetTilingKey() const override {{ return KEY; }}
        {" ".join(f"ge::graphStatus {m}() override {{ return 0; }}" for m in methods.split())} }};
        {" ".join(f"REGISTER_OPS_TILING_TEMPLATE(Probe, Tiler<{k}>, {k});" for k in (3, 1, 2))}"""
    body = "return Ops::NN::Optiling::TilingRegistry::GetInstance().DoTilingImpl(context);"
    assert npu_ops.plan(operator(body, top)).tiling.key == 2


def test_a_tiler_in_the_style_of_the_transformer_operators_runs():
    top = """#include "error/ops_error.h"
    REG_OP(Probe)
        .INPUT(x, TensorType({DT_FLOAT}))
        .OP_END_FACTORY_REG(Probe)"""
    body = """OPS_LOG_E_IF_NULL(context, data, return ge::GRAPH_FAILED);
    OPS_ERR_IF(n > 8, OPS_LOG_E(context, "too long"), return ge::GRAPH_FAILED);
    data->n = Ops::Transformer::CeilDiv(n, 3l);"""
    assert npu_ops.plan(operator(body, top)).tiling.data == {"n": 3}
    assert not npu_ops.plan(operator(body, top, inputs={"x": tensor(9)})).ok
