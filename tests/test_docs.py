"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import plotly.io
import pytest

from npu_ops.ops.vector.framework import expansion

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
FENCED = re.compile(r"```.*?```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(expansion, "TILED_FUNCTIONS", dict(expansion.TILED_FUNCTIONS))
    monkeypatch.setattr(plotly.io, "show", lambda figure, **_: figure.to_json())
    names = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), names)


def test_the_kernel_command_prints_what_the_manual_shows(tmp_path):
    page = (ROOT / "docs" / "kernels.md").read_text("utf-8")
    lines = re.search(r"```console\n(.*?)```", page, re.DOTALL)[1].splitlines()
    for command in (line.split()[2:] for line in lines if line.startswith("$ npu-ops")):
        program = [sys.executable, "-m", "npu_ops", *command]
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [line for line in lines if not line.startswith("$")]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text("utf-8")))
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
