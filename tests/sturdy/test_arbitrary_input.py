"""Whatever is given, the outcome is a result or our own message."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given, settings

import npu_ops
from npu_ops.cli import main
from tests.sturdy import exercise, notebooks, pages
from tests.sturdy.arbitrary import any_case, randoms
from tests.sturdy.exercise import ours


def examples(times):
    """So many times the profile's number."""
    return settings(max_examples=int(settings().max_examples * times))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPU_OPS_NOTEBOOKS", str(folder := tmp_path_factory.mktemp("arbitrary")))
        yield folder


@pytest.mark.parametrize(
    "ask", [exercise.ask_the_plan, exercise.draw_a_figure, exercise.ask_for_values]
)
@examples(3)
@given(randoms)
def test_the_api(ask, rng):
    case = any_case(rng)
    with ours():
        ask(rng, case)


def command(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code in (0, 1, 2) and result.output.strip()
    assert result.exit_code != 2 or result.stderr.startswith("Error: ")
    return result.exit_code


@examples(1)
@given(randoms)
def test_the_command_line(folder, rng):
    text = json.dumps(case := any_case(rng))
    cut = rng.randrange(len(text)) if rng.random() < 0.1 else None
    (path := folder / "case.json").write_text(text[:cut])
    command("plan", path, *rng.choice(([], ["--json"], ["--soc", "950"])))
    with ours():
        if exercise.is_quick(npu_ops.plan(case)):
            command("run", path, "--out", folder / "out", "--force")
            command("verify", path, "--actual", folder / "out/output/golden.bin")


@examples(1)
@given(randoms)
def test_notebooks(folder, rng):
    (path := folder / "any.npunb").write_text(text := notebooks.any_notebook(rng))
    try:
        notebooks.work_through(rng, text)
    except npu_ops.CaseError:
        assert command("notebook", "run", path) == 2


@examples(0.4)
@given(randoms)
def test_links(folder, rng):
    pages.follow_a_link(rng, any_case(rng))


@examples(0.1)
@given(randoms)
def test_notebooks_on_their_page(folder, rng):
    (folder / "any.npunb").write_text(notebooks.any_notebook(rng))
    pages.touch(rng, pages.visit("notebook", notebook="any"))


@pytest.mark.skipif(os.name != "posix", reason="guard pages need mprotect")
def test_kernels_stay_within_their_arrays(tmp_path):
    """Each dtype compiles afresh, so only a longer search tries them all."""
    searching = os.environ.get("HYPOTHESIS_PROFILE") == "search"
    arguments = ["0", "20000"] if searching else ["0", "1000", "float16", "int8"]
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    words = [sys.executable, "-m", "tests.sturdy.guarded", *arguments]
    done = subprocess.run(words, env=checked, cwd=pages.APP.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert int(done.stdout) > 100
