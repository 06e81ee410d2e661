import io
import zipfile

import pytest

from harness import driver
from npu_ops.ascendc.examples import example
from npu_ops.notebook.store import Store
from npu_ops.views.uploads import zipped

expect = pytest.importorskip("playwright.sync_api").expect

KERNEL = "op_kernel/softsign.cpp"
ENQUE = "inQueue.EnQue(xLocal);"


def line_of(files, text):
    return files[KERNEL][: files[KERNEL].index(text)].count("\n") + 1


def own_project(tmp_path):
    """Source that no earlier run has approved."""
    files = example("softsign")["files"]
    return files | {KERNEL: f"{files[KERNEL]}// {tmp_path.name} {tmp_path.stat().st_ctime_ns}\n"}


def test_a_project_is_uploaded_broken_stepped_repaired_kept_and_found_again(browser, tmp_path):
    store, files = Store(tmp_path / "notebooks"), own_project(tmp_path)
    for name, text in files.items():
        (tmp_path / "my_op" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "my_op" / name).write_text(text)
    with driver.serve(store.folder) as url:
        app = driver.App(browser, url)
        app.open("kernel", example="add_alone")
        app.click("Open")
        app.page.locator("input[type=file][webkitdirectory]").set_input_files(tmp_path / "my_op")
        expect(app.main).to_contain_text("Passed: no rule is broken, and the values match x / (1")
        app.settle()

        app.edit_source(ENQUE, "")
        line = line_of(files, "inQueue.DeQue")
        expect(app.main).to_contain_text(f"Error at softsign.cpp:{line}: inQueue is empty")
        app.click("Step to it")
        expect(app.main).to_contain_text("just after DeQue")
        marked = app.page.locator(f'.npu-marked.npu-error.npu-pointed[data-line="{line}"]')
        expect(marked).to_contain_text("queue_empty")
        expect(marked).to_be_in_viewport()
        app.click("Back")
        expect(app.page.locator(".npu-pointed")).to_contain_text("DataCopyPad(xLocal")
        expect(app.main).to_contain_text("0 held, 1 free")

        app.page.reload()
        expect(app.main).to_contain_text("inQueue is empty")
        app.settle()
        app.edit_source("params, noPad);", f"params, noPad); {ENQUE} // repaired")
        expect(app.main).to_contain_text("Passed:")
        expect(app.page.locator(".npu-marked")).to_have_count(0)
        with app.page.expect_download() as download:
            app.click("Download")
        with zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())) as archive:
            assert archive.namelist() == sorted(files)
            assert "// repaired" in archive.read(KERNEL).decode()
        app.click("Add to notebook")
        assert [r for r in app.requests if not r.startswith((url, "blob:", "data:"))] == []
        app.page.context.close()

    with driver.serve(store.folder) as url:
        app = driver.App(browser, url)
        app.open("notebook")
        expect(app.main).to_contain_text("Passed: no rule is broken")  # one's own needs no click
        app.edit_source("// repaired", "oops")
        expect(app.page.locator(".npu-marked").first).to_contain_text("compile_error")
        app.click("Undo")
        expect(app.main).to_contain_text("Passed:")
        expect(app.page.locator(".cm-content")).to_contain_text("// repaired")
        app.page.context.close()
    assert "// repaired" in store.open(store.names()[0])[0]["kernel1"].files[KERNEL]


def test_a_line_leads_to_its_steps_and_a_click_loses_no_source(app, tmp_path):
    files = own_project(tmp_path)
    (tmp_path / "op.zip").write_bytes(zipped(files))
    app.open("kernel", example="add_alone")
    app.click("Open")
    app.page.locator("input[type=file]").first.set_input_files(tmp_path / "op.zip")
    expect(app.main).to_contain_text("Softsign on AI_CORE")
    app.settle()
    line = line_of(files, "pipe.InitBuffer(outQueue")
    app.page.locator(".cm-lineNumbers").get_by_text(str(line), exact=True).click()
    expect(app.main).to_contain_text(f"just after InitBuffer on S, at softsign.cpp:{line}")

    # What is typed just before leaving the page goes along.
    app.page.locator(".cm-content").focus()
    app.page.keyboard.press("Control+Home")
    app.page.keyboard.type("// typed\n")
    app.go("Cores")
    app.click("Its line", "link")
    expect(app.main).to_contain_text(f"softsign.cpp:{line_of(files, 'DataCopyPad(yGm') + 1}")

    app.click("Examples")
    app.click("Add alone")
    expect(app.main).to_contain_text("the built-in add")
    app.click("Examples")
    app.click("Back to the source")
    expect(app.main).to_contain_text(f"softsign.cpp:{line_of(files, 'DataCopyPad(yGm') + 1}")
