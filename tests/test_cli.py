import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from click.testing import CliRunner

from npu_ops.cli import main
from tests.files.text_samples import PLATFORM

PAD = {"op": "pad", "x": {"shape": [4, 6], "dtype": "float16"}, "paddings": [0, 0, 1, 2]}
REFUSED = PAD | {"paddings": [1]}
EXP = {"op": "exp", "x": {"shape": [1000], "dtype": "float16"}}
X = (np.arange(1, 25) / 7).astype(np.float16).reshape(4, 6)
Y = np.pad(X, [(0, 0), (1, 2)])
COMMAND = [sys.executable, "-m", "npu_ops"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, case in {"pad": PAD, "refused": REFUSED, "exp": EXP}.items():
        Path(f"{name}.json").write_text(json.dumps(case))
    X.tofile("x.bin")
    Y.tofile("y.bin")


def npu_ops(line, status=0, text=None):
    result = CliRunner().invoke(main, line, text, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(line, status=0, text=None):
    return json.loads(npu_ops(f"{line} --json", status, text).stdout)


def test_plan_as_text_and_as_json():
    assert "PadV3 on AI_CORE" in npu_ops("plan pad.json").stdout
    assert answer("plan -", text=json.dumps(PAD))["outputs"][0]["shape"] == [4, 9]
    assert answer("plan refused.json", 1)["error"]


def test_plan_on_another_chip():
    Path("chip.ini").write_text(PLATFORM)
    assert answer("plan pad.json --platform chip.ini")["soc"]["vector_cores"] == 8
    assert answer("plan pad.json --soc 910b4")["soc"] == "Ascend910B4"


def test_plan_a_pasted_tiling():
    plan = answer("plan exp.json --tiling -", 1, "USE_CORE_NUM = 8; BLOCK_LENGTH = 7 * 16;")
    assert plan["findings"][0]["id"] == "gap" and "896..999" in plan["findings"][0]["message"]


def test_improve_and_verify_take_a_pasted_tiling_too():
    constants = "USE_CORE_NUM = 8; BLOCK_LENGTH = 7 * 16;"
    assert "has an error" in answer("improve exp.json --tiling -", 0, constants)["summary"]
    npu_ops("run exp.json --out out")
    output = np.fromfile("out/output/golden.bin", np.float16)
    output[336:448] = 0
    output.tofile("z.bin")
    assert answer("verify out/case.json --actual z.bin --tiling -", 1, constants)["cores"] == [3]


def test_a_bad_row_loses_no_other():
    rows = [json.dumps({"id": "a", "case": PAD}), '{"op": "pad', json.dumps(REFUSED)]
    Path("all.jsonl").write_text("\n".join(rows))
    first, bad, last = map(json.loads, npu_ops("plan all.jsonl --json", 2).stdout.splitlines())
    assert (first["id"], bad["error"], bad["line"], last["line"]) == ("a", "CaseError", 2, 3)
    assert len(npu_ops("plan all.jsonl", 2).stdout.splitlines()) == 3
    npu_ops("plan -", 1, f"{rows[0]}\n{rows[2]}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan absent.json", "absent.json: No such file"),
        ("plan x.bin", "x.bin: line"),
        ("plan pad.json --soc 123", "unknown chip"),
        ("plan pad.json --platform pad.json", "platform file"),
        ("run pad.json --out o --input z=x.bin", "unknown name 'z'"),
        ("run pad.json --out o --input x=y.bin", "72 bytes, but float16 [4, 6] takes 48"),
        ("run pad.json --out x.bin/o", "Not a directory"),
        ("verify pad.json", "--actual"),
        ("verify pad.json --actual x.bin", "x.bin: it has 48 bytes"),
        ("verify pad.json --actual y.bin --actual y.bin", "2 times"),
        ("verify pad.json --actual y.bin --judge nobody", "unknown judge"),
        ("verify pad.json --actual y.bin --rtol -1", "at least 0"),
        ("verify pad.json --actual y.bin --layout NHWC", "layout"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, message):
    result = npu_ops(line, 2)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_a_case_too_large_to_run_still_plans():
    huge = json.dumps(PAD | {"x": {"shape": [10**5, 10**5], "dtype": "float16"}})
    npu_ops("plan -", 0, huge)
    assert "past the limit" in npu_ops("run - --out o", 2, huge).stderr


def test_run_writes_the_golden_of_the_users_input():
    npu_ops("run pad.json --input x=x.bin --out o")
    assert Path("o/output/golden.bin").read_bytes() == Y.tobytes()
    assert "--force" in npu_ops("run pad.json --out o", 2).stderr
    npu_ops("run o/case.json --input o/input/input_x.bin --out o --format npy")
    assert (np.load("o/output/golden.npy") == Y).all()
    assert "Refused" in npu_ops("run refused.json --out none", 1).stderr
    assert not Path("none").exists()


def test_verify_finds_the_inputs_that_run_wrote():
    npu_ops("run pad.json --out o --data ramp")
    result = npu_ops("verify o/case.json --actual o/output/golden.bin")
    assert "Passed" in result.stdout and "input_x.bin" in result.stderr


def test_verify_names_a_dropped_tail_that_the_vendors_judge_passes():
    case = {"op": "custom", "y": {"shape": [100003], "dtype": "float16"}}
    Path("mine.json").write_text(json.dumps(case))
    values = np.random.default_rng(0).uniform(1, 10, 100003).astype(np.float16)
    values.tofile("golden.bin")
    values[-3:] = 0
    values.tofile("output.bin")
    line = "verify mine.json --actual output.bin --golden golden.bin"
    report = answer(line, 1)
    assert (report["mismatches"], report["causes"][0]["id"]) == (3, "tail_unwritten")
    assert answer(f"{line} --judge verify_result")["passed"]
    assert answer(f"{line} --atol 10")["passed"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [(np.pad(Y, [(0, 0), (0, 7)]), "row_pitch"), (Y.astype(np.float32), "wrong_dtype")],
)
def test_verify_diagnoses_a_file_of_another_size(written, cause):
    written.tofile("output.bin")
    report = answer("verify pad.json --actual output.bin --input x=x.bin", 1)
    assert report["causes"][0]["id"] == cause


def test_verify_picks_tensors_by_key():
    np.savez("dump.npz", before=X, after=Y)
    line = "verify pad.json --actual dump.npz --input x=dump.npz"
    assert "say which" in npu_ops(line, 2).stderr
    assert answer(f"{line} --key after --key x=before")["passed"]


def test_verify_allows_for_printed_digits_and_no_more():
    x = X.astype(np.float32) / 3
    x.tofile("x.bin")
    Path("pad.json").write_text(json.dumps(PAD).replace("float16", "float32"))
    for error, status in ((0, 0), (5e-6, 1)):
        numbers = ", ".join(f"{value + error:.6f}" for value in np.pad(x, [(0, 0), (1, 2)]).flat)
        Path("dump.txt").write_text(f"DumpTensor: desc=0, data_type=float32\n[{numbers}]")
        npu_ops("verify pad.json --actual dump.txt --input x=x.bin", status)


def test_verify_locates_a_judges_lines():
    Path("exp.json").write_text(json.dumps(EXP | {"tiling": {"blockDim": 8, "blockLength": 128}}))
    lines = "".join(f"data index: {i:06}, expected: 1.5, actual: 0.0\n" for i in (255, 999))
    report = answer("verify exp.json --lines -", 1, lines)
    assert (report["mismatches"], report["cores"]) == (2, [1, 7])


def test_the_app_gets_its_options(monkeypatch):
    calls = []
    monkeypatch.setattr("streamlit.web.cli.main", lambda arguments, **_: calls.append(arguments))
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", "")
    npu_ops("--port 9000 --no-browser --notebooks books")
    [(verb, app, *options)] = calls
    assert (verb, options) == ("run", ["--server.port=9000", "--server.headless=true"])
    assert (Path(app).parent / ".streamlit" / "config.toml").is_file()
    assert os.environ["NPU_OPS_NOTEBOOKS"] == str(Path("books").resolve())


def test_planning_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "plan", "pad.json"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports and not {"numpy", "numba", "plotly", "streamlit"} & set(imports)


def test_a_closed_pipe_is_quiet():
    Path("many.jsonl").write_text(f"{json.dumps(PAD)}\n" * 2000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "plan", "many.jsonl", "--json"], **pipes) as process:
        assert json.loads(process.stdout.readline())["line"] == 1
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pytest.importorskip("pty").openpty()
    Path("many.jsonl").write_text(f"{json.dumps(PAD)}\n" * 3)
    done = subprocess.run([*COMMAND, "plan", "many.jsonl"], stdout=subprocess.PIPE, stderr=theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"100%" in shown and len(done.stdout.splitlines()) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("streams", "words"), [("> /dev/full", "No space"), ("<&-", "is closed")])
def test_a_stream_that_fails_is_one_message(streams, words):
    case = '{"op": "pad", "x": {"shape": [2], "dtype": "half"}, "paddings": 1}'
    command = ["sh", "-c", f'"$0" -m npu_ops plan - {streams}', sys.executable]
    done = subprocess.run(command, input=case, capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and words in line


@pytest.mark.parametrize(("trouble", "status"), [(KeyboardInterrupt, 130), (EOFError, 2)])
def test_only_an_answer_has_the_status_1(monkeypatch, trouble, status):
    monkeypatch.setattr("npu_ops.planning.plan", Mock(side_effect=trouble))
    npu_ops("plan pad.json", status)


def test_a_damaged_cache_is_compiled_again():
    Path("loop.py").write_text(
        "from npu_ops.cpu.jit import compiled\n@compiled\ndef f(x): return x + 1\n"
        "print(f(1), len(f.stats.cache_hits))"
    )
    home = {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": str(Path(__file__).parents[1])}

    def printed():
        return subprocess.check_output([sys.executable, "loop.py"], env=os.environ | home).split()

    printed()
    for path in Path("cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [printed(), printed()] == [[b"2", b"0"], [b"2", b"1"]]


@pytest.mark.parametrize(
    ("line", "writes"),
    [("run pad.json --out out --force --data ramp", 1), ("notebook export {} --out out/a.py", 0)],
)
def test_a_full_disk_leaves_every_file_as_it_was(monkeypatch, line, writes):
    npu_ops("run pad.json --out out")
    Path("out/a.py").write_text("the last export")

    def contents():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    before, full = contents(), OSError(28, "No space left on device")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[*[None] * writes, full]))
    notebook = Path(__file__).parent / "notebook" / "version1.npunb"
    assert "No space" in npu_ops(line.format(notebook.as_posix()), 2).stderr
    assert contents() == before
