"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import plotly.io
import pytest
from click.testing import CliRunner

from npu_ops.cli import main
from npu_ops.ops.vector.framework import expansion

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
CONSOLE = re.compile(r"^```console\n(.*?)^```", re.DOTALL | re.MULTILINE)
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


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CONSOLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_commands_print_what_the_manual_shows(page, tmp_path, monkeypatch):
    """`cat` makes the file that it shows, and "..." stands for the rest of an output."""
    monkeypatch.chdir(tmp_path)
    for step in "".join(CONSOLE.findall(page.read_text("utf-8"))).split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        program, *arguments = command.split()
        if program == "cat":
            Path(*arguments).write_text(shown, "utf-8")
            continue
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code in (0, 1), done.output
        start, cut, _ = shown.partition("...\n")
        assert (done.stdout[: len(start)] if cut or not shown else done.stdout) == start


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
