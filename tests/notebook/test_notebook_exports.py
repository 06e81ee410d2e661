import ast
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from npu_ops import notebook as notebooks
from npu_ops.cli import main
from npu_ops.notebook import prose, starters
from npu_ops.views.registry import views_for
from tests.notebook.notebook_samples import VERSION_1, check, note, of, pad, tensor

FAILING = of(tensor("t"), pad("a", "t"), pad("b", "t", value=5), check("same", "a", "b"))
PICTURES = [
    "![a](pic.png)",
    "![a][ref]\n\n[ref]: pic.png",
    "![ref]\n\n[ref]: pic.png",
    "!![[a]](pic.png)",
    "`` ` `` ![a](pic.png) `",
    "$ ![a](pic.png) $ and $<img src=pic.png>$",
    '<img src="pic.png"> <script src="a.js"></script> <link rel=stylesheet href=a.css>',
    r"$\text{<img src=pic.png>} \href{pic.png}{a} \style{background:url(pic.png)}{a}$",
]


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.attributes = set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update((tag, name) for name, _ in attributes)


def assert_loads_nothing(html):
    tags = Tags(html)
    assert not tags.names & {"img", "script", "link", "iframe"}
    assert {pair for pair in tags.attributes if pair[1] in ("src", "href")} <= {("a", "href")}


PIECES = ["!", "[", "]", "(pic.png)", "<", "img src=a>", "`", "$", "\\", "\n", " ", "a", "[a]: b"]
PIECES += ["```\n", "~~~", "\r", ":"]


@given(st.sampled_from(PICTURES) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_note_loads_nothing_wherever_it_is_shown(text):
    assert_loads_nothing(prose.as_html(text))
    assert_loads_nothing(MarkdownIt("js-default").render(prose.for_page(text)))
    for cell in prose.for_jupyter(text):
        assert_loads_nothing(MarkdownIt("commonmark").render(cell))


def test_diagrams_and_styled_formulas_are_left_as_text():
    assert prose.for_page("```mermaid\nA\n```") == "```text mermaid\nA\n```"
    assert not re.search(r"\\(href|style)", prose.for_jupyter(PICTURES[-1])[0])
    assert prose.for_jupyter("$a<b$") == ["$a< b$"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_fenced_code_is_shown_as_it_was_typed(end):
    code = "TQue<half> q[2]{x[a:b:c], ![0]};"
    text = end.join(["Before", "```c++", code, "```", "after ```this``` too"])
    assert list(prose.parts(text))[1] == (f"{code}\n", "cpp")
    assert prose.for_jupyter(text) == ["Before", f"```cpp\n{code}\n```", "after ```this``` too"]


def test_inline_code_reaches_jupyter_as_it_was_typed():
    (cell,) = prose.for_jupyter("A `LocalTensor<half>` or ``a![*i*] `b` `` in TQue<x>")
    assert prose.JOINER not in cell
    html = MarkdownIt("commonmark").render(cell)
    assert html.startswith("<p>A <code>LocalTensor&lt;half&gt;</code> or <code>a![*i*] `b` </code>")
    assert "TQue&lt;x&gt;" in html


def test_colons_are_left_alone_in_code_formulas_links_and_tables():
    text = "`x[a:b]` $f:x$ [a](mailto:b) http://127.0.0.1:8501/a:b |:--|--:|"
    assert prose.for_page(text) == text


@given(st.text("a_*` [(\\", max_size=12))
def test_a_literal_reads_as_its_text(text):
    assert MarkdownIt().renderInline(prose.literal(text)) == " ".join(text.split())


def test_formulas_become_mathml():
    html = prose.as_html(r"**So** $a_1 * b_2 < \frac{1}{2}$, `$code$` and $\frac$")
    assert {"strong", "math", "mfrac", "msub"} <= Tags(html).names
    assert "<code>$code$</code>" in html
    assert prose.as_html("$5 or $6") == "<p>$5 or $6</p>\n"


def executed(notebook):
    names = {}
    exec(compile(notebooks.export(notebook, "py"), "export", "exec"), names)
    return names


def test_the_script_gives_the_notebooks_values():
    opened = notebooks.load(VERSION_1)
    names, evaluation = executed(opened), notebooks.Evaluation(opened)
    for name in ("special", "seeded", "dump", "edge", "pool", "coded"):
        for theirs, ours in zip(names[f"{name}_outputs"], evaluation.values(name), strict=True):
            np.testing.assert_array_equal(theirs, ours, strict=True)
    assert names["against_dump_report"].passed


def test_the_script_runs_past_a_failure_and_fails_at_the_end(capsys):
    more = notebooks.add(notebooks.add(FAILING, pad("lost", "gone")), pad("import", paddings=-9))
    with pytest.raises(AssertionError, match=r"\['same', 'lost', 'import'\]"):
        executed(more)
    assert "gone has been deleted" in capsys.readouterr().out


ODD = "'''\"\"\"\nraise SystemExit\rraise SystemExit\0\u2028\f</script><b id=mine>coding: utf-7\\"


def test_users_text_stays_text():
    def notebook(text):
        cells = note("words", text), pad("a", mode=text) | {"title": text, "view": text}
        return of(*cells, pad("b") | {"dropped_flags": [text]}, title=text)

    def shape(source):
        return [type(node) for node in ast.walk(ast.parse(source))]

    def code(text):
        cells = json.loads(notebooks.export(notebook(text), "ipynb"))["cells"]
        return "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")

    odd, plain = (notebooks.export(notebook(text), "py") for text in (ODD, "plain"))
    assert shape(odd) == shape(plain)
    assert shape(code(ODD)) == shape(code("plain"))
    assert ("b", "id") not in Tags(notebooks.export(notebook(ODD), "html").decode()).attributes


def test_a_title_is_a_plain_comment_in_a_script():
    assert b"\n# a_b <c>\n" in notebooks.export(of(title="a_b <c>"), "py")


def test_the_report_holds_every_cell_and_refers_to_no_other_file():
    html = notebooks.export(notebooks.load(VERSION_1), "html").decode()
    assert {pair for pair in Tags(html).attributes if pair[1] in ("src", "href")} == {
        ("link", "href")
    }
    assert html.count("<section") == 12 and html.count("Plotly.newPlot(") >= 8


@pytest.mark.parametrize("op", ["pad", "adaptive_max_pool3d", "quant_conv", "add", "sum"])
def test_any_view_of_any_operator_has_a_still_or_none(op):
    cell = starters.starter(notebooks.Evaluation(of()), op, 0)
    plan = notebooks.Evaluation(of(cell)).plan(cell.id)
    views = {view for each in starters.operators() for view in views_for(each)}
    counts = {view: len(notebooks.pictures(plan, view)) for view in views}
    assert (counts["cores"], counts["rules"]) == (1, 0) and counts["pipeline"] >= 2


def command(*arguments):
    return CliRunner().invoke(main, ["notebook", *map(str, arguments)], catch_exceptions=False)


def test_run_exits_by_the_checks(tmp_path):
    path = tmp_path / "a.npunb"
    assert command("run", VERSION_1).exit_code == 0
    notebooks.save(FAILING, path)
    failed = command("run", path)
    assert failed.exit_code == 1 and "Failed: same." in failed.output
    found = json.loads(command("run", path, "--json", "--soc", "950").output)
    assert not found["passed"] and "of 64 cores" in found["cells"][1]["summary"]
    notebooks.save(notebooks.lesson("why-tile"), path)
    assert command("run", path).output.endswith("Passed. Not solved: exercise.\n")
    path.write_text("{")
    for bad in (command("run", path), command("run", tmp_path / "none"), command("run", tmp_path)):
        assert bad.exit_code == 2 and bad.output.startswith("Error: ")


def test_export_writes_a_file_but_never_over_the_notebook(tmp_path):
    notebooks.save(FAILING, path := tmp_path / "a.npunb")
    assert command("export", path, "--out", tmp_path / "a.ipynb").exit_code == 0
    assert json.loads((tmp_path / "a.ipynb").read_text())["nbformat"] == 4
    assert "npu_ops.verify(" in command("export", path, "--to", "py").output
    assert command("export", path, "--to", "py", "--out", path).exit_code == 2
    assert notebooks.load(path) == FAILING
