"""A wheel and a git URL, each installed outside the checkout, plan a case and start the app."""

import json
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness.driver import ROOT, App, serve

CASE = {"op": "adaptive_max_pool3d", "x": {"shape": [2, 64, 8, 14, 14], "dtype": "float32"}}
CASE |= {"output_size": [5, 9, 9]}


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_plans_and_serves(source, browser, tmp_path):
    home = tmp_path / "venv"
    venv.create(home)
    paths = sysconfig.get_paths(vars={"base": home, "platbase": home})
    # Borrow the dependencies. A plain path entry does not bring the editable checkout along.
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python, command = (str(Path(paths["scripts"], name)) for name in ("python", "npu-ops"))
    options = ("--no-deps", "--no-build-isolation", "--no-compile", "--ignore-installed")
    run(python, "-m", "pip", "install", *options, source(tmp_path), cwd=tmp_path)
    assert str(home) in run(python, "-c", "import npu_ops; print(npu_ops.__file__)", cwd=tmp_path)

    (tmp_path / "case.json").write_text(json.dumps(CASE))
    assert "45 of 48 cores" in run(command, "plan", "case.json", cwd=tmp_path)
    with serve(tmp_path / "notebooks", [command, "--no-browser", "--port"], tmp_path) as url:
        app = App(browser, url)
        app.open("cores", CASE)
        assert "45 of 48 cores" in app.main.inner_text()
        app.go("Lessons")
        assert "double buffering" in app.main.inner_text().lower()
        app.page.context.close()
