import pytest

from npu_ops import notebook as notebooks
from npu_ops.notebook.prose import JOINER
from tests.browser import driver
from tests.notebook.notebook_samples import note, of, tensor
from tests.notebook.test_notebook_exports import PICTURES

expect = pytest.importorskip("playwright.sync_api").expect


WORDS = "x[a:b[0]] tile:small :red[r] :smile: :streamlit: :material/home: :color{background=red}"


def cell(app, name):
    return app.page.locator(f".st-key-cell-{name}")


def add(app, label, operator=None):
    app.page.locator(".st-key-add").get_by_role("button", name=label).click()
    if operator:
        app.page.get_by_role("menuitem", name=operator, exact=True).click()
    app.settle()


def upload(app, path):
    app.click("Open")
    app.page.locator("input[type=file]").last.set_input_files(path)
    app.settle()


def drawn_values(app, name):
    plot = cell(app, name).locator(".js-plotly-plot").first
    return plot.evaluate("plot => JSON.stringify(plot.data)")


def test_a_chain_is_built_edited_found_after_a_kill_and_handed_on(browser, app, tmp_path):
    with driver.serve(tmp_path / "mine") as url:
        mine = driver.App(browser, url)
        mine.open("notebook")
        mine.click("Open")
        mine.click("New notebook")
        add(mine, "Tensor")
        for operator in ("pad", "quant_conv", "adaptive_max_pool3d"):
            add(mine, "Operator", operator)
        expect(cell(mine, "conv1")).to_contain_text("x comes from pad1, quantized to int8")
        mine.choose("View", "Values", nth=2)
        before = drawn_values(mine, "pool1")
        mine.type("Shape", "1, 2, 9, 7")
        expect(cell(mine, "pool1").get_by_role("textbox").first).to_have_value("1, 4, 1, 9, 7")
        after = drawn_values(mine, "pool1")
        assert after != before

    with driver.serve(tmp_path / "mine") as mine.url:
        mine.open("notebook")
        assert drawn_values(mine, "pool1") == after
        mine.click("Download")
        with mine.page.expect_download() as download:
            mine.click("This notebook")
        download.value.save_as(file := tmp_path / download.value.suggested_filename)
        mine.page.context.close()

    app.open("notebook")  # another server, with another folder
    upload(app, file)
    expect(app.page.get_by_role("textbox", name="Title")).to_have_value("Untitled")
    app.settle()
    assert drawn_values(app, "pool1") == after
    cell(app, "pad1").get_by_text("Edit", exact=True).click()
    app.click("Presets")
    app.click("ResNet stem")
    expect(app.page.get_by_test_id("stPopoverBody")).to_have_count(0)
    app.click("Undo")
    cell(app, "conv1").get_by_role("button", name="Cell").click()
    app.click("Delete")
    expect(cell(app, "pool1")).to_contain_text("conv1 has been deleted")
    app.click("Undo")
    assert drawn_values(app, "pool1") == after


def test_an_exercise_is_repaired_and_stays_so_over_a_refresh(app):
    app.open("lessons")
    app.click("The UB budget and double buffering", "link")
    expect(app.main).to_contain_text("Unsolved:")
    app.type("tileLength", "32", nth=1)
    expect(app.main).to_contain_text("Solved:")
    app.page.reload()
    expect(app.main).to_contain_text("Solved:")


def test_notes_ask_for_no_file_on_the_page_or_in_the_report(app, tmp_path):
    texts = [*PICTURES, "```mermaid\nflowchart\nA@{ img: 'pic.png' }\n```", WORDS, "$x^2$"]
    notes = (note(f"n{at}", text) for at, text in enumerate(texts))
    notebook = of(tensor("t"), *notes, title=f"{WORDS} ![a](pic.png)")
    notebooks.save(notebook, file := tmp_path / "theirs.npunb")
    app.open("notebook")
    upload(app, file)
    app.click("Present")
    expect(app.page.locator(".katex").last).to_be_visible()
    assert not app.main.locator("img").count()
    assert app.main.inner_text().replace(JOINER, "").count(WORDS) == 2
    assert not [each for each in app.requests if each.endswith(("pic.png", "/a.js", "/a.css"))]

    (report := tmp_path / "report.html").write_bytes(notebooks.export(notebook, "html"))
    app.requests.clear()
    app.page.goto(report.as_uri())
    expect(app.page.locator(".js-plotly-plot .main-svg").first).to_be_visible()
    assert app.requests == [report.as_uri()]
    app.requests.clear()
