"""Past a stated limit, the command says so at once, in a process with little memory and time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conv.conv_cases import conv3d, tensor

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CAP_BYTES, CAP_SECONDS = 2**30, 20
MANUAL = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")


def capped(folder, line):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))

    words = [sys.executable, "-m", "npu_ops", *line.split()]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each would reserve memory
    return subprocess.run(
        words, cwd=folder, env=one_thread, preexec_fn=cap, capture_output=True, text=True
    )


def pad(*shape, **more):
    return {"op": "pad", "x": tensor(shape, "float16"), "paddings": 1, **more}


def exp(length, **tiling):
    return {"op": "exp", "x": tensor([length], "float16"), "tiling": {"blockDim": 8, **tiling}}


def pool(shape, sizes):
    return {"op": "adaptive_max_pool3d", "x": tensor(shape, "float16"), "output_size": sizes}


def notebook(*cells):
    return {"format": "npunb", "version": 1, "cells": cells}


def checked(case):
    check = {"id": "c", "kind": "check", "of": "a"}
    return notebook({"id": "a", "kind": "operator", "case": case}, check)


PLAN, RUN, NOTEBOOK = "plan file", "run file --out out", "notebook run file"
NOTES = [{"id": f"n{number}", "kind": "note"} for number in range(501)]

# The command; the file, as JSON data, text or a size; and the figure that the message gives.
PAST = {
    "rank": (PLAN, pad(*[1] * 17), "16"),
    "integer": (PLAN, pad(2**63), "64 bits"),
    "name": (PLAN, pad(4, mode="x" * 10**6), "200 characters"),
    "cores of a chip": (PLAN, pad(4, soc={"base": "910b", "vector_cores": 2**40}), "4096"),
    "cores launched": (PLAN, exp(99, blockDim=2**40), "4096"),
    "tiling field": (PLAN, exp(99, tileLength=2**48 + 1), "2^48"),
    "buffers": (PLAN, exp(99, bufferNum=2**30), "64"),
    "tiles": (PLAN, pool([2**40, 2**20, 8, 64, 64], [8, 64, 64]), "2^62"),
    "input bytes": (RUN, pad(2**31 + 1), "4 GiB"),
    "output bytes": (RUN, pad(2, 2, paddings=2**20), "4 GiB"),
    "up-sampling": (RUN, pool([1, 1, 1, 2**24, 2], [2**12, 1, 2**12]), "16 GiB"),
    "windows": (RUN, conv3d([1, 64, 64, 512, 512], [64, 64, 31, 31, 31]), "16 GiB"),
    "replayed tiles": (NOTEBOOK, checked(exp(2**30, tileLength=16)), "1,000,000"),
    "text file": (PLAN, 2**33, "64 MiB"),
    "nesting": (PLAN, '{"op": ' + "[" * 10**6, "32"),
    "cases in a file": (PLAN, "{}\n" * 200_001, "200,000"),
    "notebook file": (NOTEBOOK, 2**33, "256 MiB"),
    "notebook nesting": (NOTEBOOK, "[" * 10**6, "32"),
    "notebook cells": (NOTEBOOK, notebook(*NOTES), "500"),
    "notebook items": (NOTEBOOK, "[" + "0," * (2**21 + 1), "2,097,152"),
}


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    if isinstance(content, int):
        os.truncate(path, content)  # sparse, so it takes no disk


@pytest.mark.parametrize("name", PAST)
def test_a_limit_is_named_at_once(tmp_path, name):
    line, content, figure = PAST[name]
    write(tmp_path / "file", content)
    done = capped(tmp_path, line)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == (1 if name == "replayed tiles" else 2), said[-1000:]
    assert figure in said and "Traceback" not in said and len(said) < 1000
    assert figure in MANUAL


def test_a_tensor_file_of_the_wrong_size_is_not_read(tmp_path):
    write(tmp_path / "file", pad(4))
    write(tmp_path / "vast.bin", 2**36)
    done = capped(tmp_path, "verify file --actual vast.bin")
    assert done.returncode == 2 and "vast.bin" in done.stderr and "memory" not in done.stderr


def test_a_case_too_large_to_run_still_plans_and_draws(tmp_path):
    case = pool([64, 512, 300, 300, 300], [7, 299, 31])
    write(tmp_path / "file", case)
    assert "48 of 48 cores" in capped(tmp_path, PLAN).stdout
    assert "can still be planned" in capped(tmp_path, RUN).stderr
    write(tmp_path / "file", notebook({"id": "a", "kind": "operator", "case": case}))
    assert "Plotly.newPlot" in capped(tmp_path, "notebook export file --to html").stdout
