import pytest

from harness import driver
from npu_ops import notebook as notebooks
from npu_ops.notebook.prose import JOINER
from npu_ops.notebook.store import Store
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
    return plot.evaluate("plot => plot.textContent")


def test_a_chain_is_built_edited_found_after_a_kill_and_handed_on(browser, tmp_path):
    store = Store(tmp_path / "notebooks")
    name = store.create(of()).name  # else the example would be drawn first, which takes long
    with driver.serve(store.folder) as url:
        app = driver.App(browser, url)
        app.open("notebook")
        add(app, "Tensor")
        for operator in ("pad", "quant_conv", "adaptive_max_pool3d"):
            add(app, "Operator", operator)
        expect(cell(app, "conv1")).to_contain_text("x comes from pad1, quantized to int8")
        app.choose("View", "Values", nth=2)
        before = drawn_values(app, "pool1")
        app.type("Shape", "1, 2, 9, 7")
        expect(cell(app, "pool1").get_by_role("textbox").first).to_have_value("1, 4, 1, 9, 7")
        after = drawn_values(app, "pool1")
        assert after != before
        app.click("Presets")
        app.click("Twelve numbers")
        expect(app.page.get_by_test_id("stPopoverBody")).to_have_count(0)
        app.click("Undo")

    with driver.serve(store.folder) as app.url:
        app.open("notebook")
        assert drawn_values(app, "pool1") == after
        app.click("Download")
        with app.page.expect_download() as download:
            app.click("This notebook")
        download.value.save_as(file := tmp_path / download.value.suggested_filename)
        app.page.keyboard.press("Escape")
        cell(app, "conv1").get_by_role("button", name="Cell").click()
        app.click("Delete")
        expect(cell(app, "pool1")).to_contain_text("conv1 has been deleted")
        upload(app, file)
        expect(app.main).to_contain_text(f"{name}-2.npunb")
        app.settle()
        assert drawn_values(app, "pool1") == after
        app.page.context.close()


def test_an_exercise_is_repaired_and_stays_so_over_a_refresh(app):
    app.open("lessons")
    app.click("Splitting across cores, and tails", "link")
    expect(app.main).to_contain_text("Unsolved:")
    app.type("blockLength", "40")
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
