"""Each form of source from end to end, and what the rest of the product does with a run."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import npu_ops
from npu_ops import CaseError, figures
from npu_ops.ascendc import SourceError, describe, example, reporting, tiling_layout
from npu_ops.ascendc.examples import EXAMPLES
from npu_ops.cli import main
from tests.ascendc.projects import kernel, operator, program, tensor

X = np.random.default_rng(0).uniform(-3, 3, (9, 1351)).astype(np.float16)
SOFTSIGN = X / (1 + abs(X))
STORE = "for (int i = 0; i < 8; i++) ((__gm__ float*)y)[i] = {};"


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_has_an_error_only_if_one_was_put_in(name):
    assert npu_ops.execute(example(name)).ok == (EXAMPLES[name].mistake is None)


def test_run_verify_and_figures_take_a_source_case():
    case = example("softsign")
    done = npu_ops.execute(case, x=X)
    for each in (case, done.plan):
        assert np.array_equal(npu_ops.run(each, x=X)[0], SOFTSIGN)
        wrong = SOFTSIGN.copy()
        wrong[5, 0] = 9
        (bad,) = npu_ops.verify(each, wrong, {"x": X}, SOFTSIGN).outputs[0].worst
        assert (bad.index, bad.owner, bad.site) == ((5, 0), (1, 2), "op_kernel/softsign.cpp:57")
    assert figures.core_loads(done.plan).data
    with pytest.raises(CaseError, match="once it has run"):
        figures.core_loads(npu_ops.plan(case))
    assert done.findings == done.plan.findings == ()


def test_verify_places_a_dropped_tail_behind_the_store_that_dropped_it():
    done = npu_ops.execute(example("dropped_tail"), x=X)
    report = npu_ops.verify(done.plan, done.outputs, {"x": X}, {"y": SOFTSIGN})
    assert (report.mismatches, report.causes[0].id) == (15, "tail_dropped")
    for bad in report.outputs[0].worst:
        core = np.ravel_multi_index(bad.index, X.shape) // 4053
        assert (bad.owner, bad.site, bad.left_out) == ((core, 3), "op_kernel/softsign.cpp:57", True)


def test_a_key_that_names_no_kernel_is_a_crash_at_the_entry():
    case = example("residual_scale") | {"tiling": {"key": 27 + (3 << 8)}}
    (finding,) = npu_ops.execute(case).findings
    assert (finding.id, finding.file, finding.line) == ("crash", "op_kernel/residual_scale.cpp", 4)
    assert "key is 795" in finding.message


def test_a_kernel_alone_takes_structs_and_numbers_by_name():
    top = "struct Line { float slope; int8_t at[2]; };"
    case = kernel(
        STORE.format("line.slope * i + line.at[1] + shift"), top, ", Line line, half shift"
    )
    assert [each.name for each in tiling_layout(case["files"]).members] == ["slope", "at"]
    assert [t.name for t in describe(case["files"]).outputs] == ["y"]
    case["tiling"] |= {"slope": 2, "at": [0, -3]}
    with pytest.raises(CaseError, match="needs a value for shift"):
        npu_ops.plan(case)
    case["tiling"] |= {"shift": 0.5}
    assert npu_ops.run(case)[0].tolist() == [2 * i - 2.5 for i in range(8)]


def test_an_entry_may_stand_in_namespaces():
    text = f"""namespace closed {{ int other() {{ return 0; }} }}
    namespace outer::inner {{ namespace {{ struct Line {{ float slope; }};
    #if 0
    namespace never {{
    #endif
    extern "C" __global__ __aicore__ void abs(GM_ADDR x, GM_ADDR y, Line line) {{
        {STORE.format("line.slope * i")}
    }} }} }}"""
    case = kernel("", tiling={"slope": 2}) | {"files": {"probe.cpp": text}}
    assert npu_ops.run(case)[0].tolist() == [2 * i for i in range(8)]


def test_a_tensor_that_is_input_and_output_has_one_size():
    with pytest.raises(CaseError, match="both need one size"):
        npu_ops.plan(kernel("", outputs={"x": tensor(16), "y": tensor(8)}))


def test_dumps_and_printf_share_one_limit():
    body = """GlobalTensor<float> g; g.SetGlobalBuffer((__gm__ float*)x);
    for (int i = 0; i < 5000; i++) printf(".");
    for (int i = 0; i < 200; i++) DumpTensor(g, i, 1024);"""
    printed = npu_ops.execute(kernel(body, inputs={"x": tensor(1024)})).printed
    assert printed.startswith("." * 5000 + "DumpTensor: desc=0")
    assert len(printed) < 2**20 + 100 and "cut after 1 MiB" in printed


def test_a_pasted_kernel_needs_no_tiling_struct():
    body = "GET_TILING_DATA(t, tiling); " + STORE.format("t.base + SCALE * TILING_KEY_IS(7)")
    tiling = {"base": 0.25, "key": 7}
    case = kernel(body, "", ", GM_ADDR workspace, GM_ADDR tiling", tiling=tiling)
    assert npu_ops.run(case | {"defines": {"SCALE": 10}})[0].tolist() == [10.25] * 8


def test_a_list_of_tensors_and_an_entry_under_if():
    case = operator(declared='Input("x").ParamType(DYNAMIC);')
    case["files"]["op_kernel/probe.cpp"] = f"""#ifdef __CCE_KT_TEST__
    __global__ void probe(GM_ADDR only) {{}}
    #else
    __global__ void probe(GM_ADDR x, GM_ADDR y, GM_ADDR space, GM_ADDR tiling) {{
        AscendC::ListTensorDesc list(x);
        {STORE.format("list.GetDataPtr<__gm__ float>(1)[0] + list.GetSize()")}
    }}
    #endif"""
    case["inputs"] = {"x0": tensor(2, 3), "x1": tensor(1, values=[40])}
    assert npu_ops.run(case)[0].tolist() == [42] * 8


def test_a_template_head_under_if_an_unguarded_key_and_a_wrapper_that_nothing_calls():
    case = operator()
    case["files"]["op_kernel/key.h"] = "ASCENDC_TPL_ARGS_DECL(Probe, ASCENDC_TPL_BOOL_DECL(B, 0));"
    case["files"]["op_kernel/probe.cpp"] = f"""#include "key.h"
    #include "key.h"
    #ifdef __CCE_KT_TEST__
    template <typename T, int N>
    #endif
    __global__ void cos(GM_ADDR x, GM_ADDR y) {{ {STORE.format("__bf16(3)")} }}
    void cos_do(void* stream) {{ cos<<<1, nullptr, stream>>>(); }}"""
    assert npu_ops.run(case)[0].tolist() == [3] * 8


def test_each_block_has_its_own_statics_and_stack_across_a_barrier():
    body = """static int mine; int local[64]; mine += GetBlockIdx(); local[63] = 10 * GetBlockIdx();
    SyncAll(); printf("%d,%d ", mine, local[63]);"""
    done = npu_ops.execute(kernel(body, tiling={"block_dim": 3}))
    assert sorted(done.printed.split()) == ["0,0", "1,10", "2,20"]


COPY = """__global__ __aicore__ void twice(GM_ADDR x, GM_ADDR y, float by) {
    for (int i = 0; i < 8; i++) ((__gm__ float*)y)[i] = by * ((__gm__ float*)x)[i]; }"""
MAIN = """float host[8] = {}; uint8_t *xDev, *yDev;
    std::ifstream in("./input/input_x.bin", std::ios::binary); in.read((char*)host, 32);
    aclrtMalloc((void**)&xDev, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&yDev, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(xDev, 32, host, 32, ACL_MEMCPY_HOST_TO_DEVICE); LAUNCH;
    aclrtMemcpy(host, 32, yDev, 32, ACL_MEMCPY_DEVICE_TO_HOST);
    fwrite(host, 4, 8, fopen("output/y.bin", "wb")); std::cout << host[7] << std::endl;"""


def test_a_program_reads_and_writes_files_of_its_own():
    x = np.arange(8, dtype=np.float32)
    case = program(MAIN.replace("LAUNCH", "twice<<<1, nullptr, nullptr>>>(xDev, yDev, 2)"), COPY)
    done = npu_ops.execute(case | {"outputs": {"yDev": tensor(8)}}, x=x)
    assert (done.printed, done.status, done.findings) == ("14\n", 0, ())
    assert done.files == {"output/y.bin": (2 * x).tobytes()}
    assert np.array_equal(done.outputs["yDev"], 2 * x)
    assert [each.id for each in npu_ops.execute(case).findings] == ["missing_file"]


def test_the_cmake_layout_with_a_launcher_for_each_kernel():
    launch = "ACLRT_LAUNCH_KERNEL(twice)(1, nullptr, xDev, yDev, 3); again(yDev)"
    host = '#include "aclrtlaunch_twice.h"\nvoid again(uint8_t*);\nint main() {'
    wrapper = "\nvoid again(uint8_t* y) { twice<<<1, nullptr, nullptr>>>(y, y, 10); }"
    files = {"main.cpp": host + MAIN.replace("LAUNCH", launch) + "}", "twice.cpp": COPY + wrapper}
    done = npu_ops.execute({"op": "ascendc", "files": files}, x=np.ones(8, np.float32))
    assert (done.printed, done.ok) == ("30\n", True)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("LocalTensor<half> t; Mmad(t, t, t, {});", "unsupported", "Mmad is cube code"),
        ("MicroAPI::RegTensor<float> r;", "unsupported", "MicroAPI is register-level code"),
        ("Simt::VF_CALL<0>();", "unsupported", "Simt is SIMT code"),
        ("LocalTensor<float> t; PhiloxRandom<10>(t, {0}, {0}, 8);", "gap", "the gap is ours"),
        ("struct Mine {} mine; mine.Gemm();", "error", "no member named 'Gemm'"),
    ],
)
def test_what_we_lack_is_named_at_its_line(body, kind, words):
    with pytest.raises(SourceError, match=words) as caught:
        npu_ops.execute(kernel(body))
    first = caught.value.diagnostics[0]
    assert (first.file, first.line, first.kind) == ("probe.cpp", 5, kind)


def test_slow_steps_are_announced_on_the_callers_thread(tmp_path):
    steps = []
    with reporting(steps.append):
        npu_ops.plan(operator(f"// {tmp_path} {np.random.default_rng().integers(2**62)}"))
    assert "Compiling the host code." in steps


def command(*arguments):
    return CliRunner().invoke(main, ["kernel", *map(str, arguments)])


def test_the_command_prints_findings_as_a_compiler_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hint = command("op", "--example", "dropped_tail").stdout.splitlines()[-1].split()
    result = command(*hint[2:])
    assert result.exit_code == 1
    assert "op/op_kernel/softsign.cpp:57: error: " in result.stdout
    assert "   57 |         AscendC::DataCopy(yGm" in result.stdout
    first = json.loads(command(*hint[2:], "--json").stdout)["findings"][0]
    assert (first["file"], first["line"]) == ("op_kernel/softsign.cpp", 57)
    assert "--input x=3,37:float16" in command("op").stderr


def test_the_command_places_bad_values_on_the_line_that_stored_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("op", "--example", "softsign")
    X.tofile("x.bin"), np.save("y.npy", SOFTSIGN)
    given = ["op", "--input", "x=9,1351", "--input", "x=x.bin", "--golden", "y=y.npy"]
    assert command(*given).exit_code == 0
    source = tmp_path / "op/op_kernel/softsign.cpp"
    source.write_text(source.read_text().replace("(1.0f)", "(2.0f)"))
    result = command(*given)
    assert result.exit_code == 1
    assert "stored at op_kernel/softsign.cpp:57" in result.stdout
    source.write_text(source.read_text().replace("op.Process();", "op.Proces();"))
    result = command(*given)
    assert result.exit_code == 2
    assert "op/op_kernel/softsign.cpp:74:8: error: no member named 'Proces'" in result.stderr


def test_verify_calls_nothing_unwritten_that_the_run_stored():
    done = npu_ops.execute(example("softsign"), x=X)
    zeroed = done.outputs["y"] * (done.plan.tiling.tiles.owner(np.indices(X.shape))[0] > 0)
    report = npu_ops.verify(done.plan, [zeroed + 0], {"x": X}, [SOFTSIGN])
    assert report.cores == [0] and not any(c.id.endswith("unwritten") for c in report.causes)
