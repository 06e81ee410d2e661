"""Edits, selections and uploads hold through quick clicks, other pages and reloads."""

import io
import json
import os
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest
from filelock import FileLock

import npu_ops
from harness import driver
from npu_ops.notebook.store import Store
from npu_ops.views.gallery import POOL, VERIFY

expect = pytest.importorskip("playwright.sync_api").expect

ROUNDS = int(os.environ.get("NPU_OPS_ROUNDS", 6))


def linked_case(app):
    return json.loads(parse_qs(urlparse(app.page.url).query)["case"][0])


def give(uploader, name, data):
    uploader.set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_an_edit_and_a_click_straight_after_it_both_hold(app):
    app.open("convolution", view="conv.route")
    stride, saturate = app.page.get_by_label("Stride"), app.main.get_by_text("Saturate")
    for turn in range(min(ROUNDS, 40)):
        wanted = {"stride": 2 + turn % 3, "saturate": turn % 2 == 0}
        stride.fill(str(wanted["stride"]))
        saturate.click(delay=turn % 4 * 30)
        app.page.wait_for_url(lambda _: wanted.items() <= linked_case(app).items(), timeout=20_000)  # noqa: B023
        app.settle()
        assert wanted.items() <= linked_case(app).items()
        assert stride.input_value() == str(wanted["stride"])
        assert app.page.get_by_label("Saturate").first.is_checked() == wanted["saturate"]


def test_a_choice_holds_when_another_case_words_it_otherwise(app):
    app.open("verify", **{"verify.fault": "tail_unwritten.last_tile"})
    app.click("Presets")
    app.click("Even windows from PyTorch")
    expect(app.main).to_contain_text("short tile of cores 1, 3")
    app.click("Present")
    app.page.wait_for_url("**present=1")
    assert parse_qs(urlparse(app.page.url).query)["verify.fault"] == ["tail_unwritten.last_tile"]


def test_a_download_straight_after_an_edit_has_the_edit(app):
    app.open("pooling", POOL, view="rules")
    app.click("JSON")
    app.page.get_by_label("The case as JSON").fill(json.dumps(POOL | {"output_size": [2, 3, 4]}))
    with app.page.expect_download() as download:
        app.page.get_by_role("button", name="Download case.json").click()
    assert json.loads(Path(download.value.path()).read_text())["output_size"] == [2, 3, 4]


def new_notebook(app, cell):
    app.open("notebook")
    app.click("Open")
    app.click("New notebook")
    app.page.keyboard.press("Escape")
    app.click(cell)


def stop_sending(app):
    """As if the page were gone before its next message is out."""
    app.page.evaluate("() => { WebSocket.prototype.send = () => {} }")


def test_a_typed_note_outlasts_a_reload_and_a_quick_click_on_the_sidebar(app):
    new_notebook(app, "Note")
    note = app.page.get_by_role("textbox", name="Note")
    note.press_sequentially("before the reload", delay=20)
    expect(app.main.get_by_test_id("stMarkdown").last).to_have_text("before the reload")
    app.page.keyboard.insert_text(", with no pause")
    app.page.reload()
    expect(app.main).to_contain_text("before the reload, with no pause")
    for turn in range(min(ROUNDS, 40) // 3):
        if not note.count():
            app.main.get_by_text("Edit", exact=True).click()
        note.fill(f"before click {turn}")
        app.go("Lessons")
        app.go("Notebook")
        assert f"before click {turn}" in app.main.inner_text()


def test_a_note_that_was_never_sent_outlasts_a_reload_but_one_undone_stays_undone(app):
    new_notebook(app, "Note")
    app.type("Note", "sent")
    stop_sending(app)
    app.page.keyboard.insert_text(" and unsent <b>中文")
    app.page.reload()
    expect(app.main).to_contain_text("sent and unsent <b>中文")
    app.main.get_by_text("Edit", exact=True).click()
    app.type("Note", "a mistake")
    app.click("Undo")
    app.page.reload()
    expect(app.main).to_contain_text("sent and unsent")
    app.settle()
    assert "a mistake" not in app.main.inner_text()


@pytest.mark.parametrize("page", ["kernel", "notebook"])
def test_source_that_was_never_sent_outlasts_a_reload(app, page):
    app.open("kernel") if page == "kernel" else new_notebook(app, "Kernel")
    expect(app.main).to_contain_text("Passed")
    app.settle()
    stop_sending(app)
    app.page.locator(".cm-content").focus()
    app.page.keyboard.insert_text("#error unsent words\n")
    for _ in range(2):  # the second time, the server has it
        app.page.reload()
        expect(app.main).to_contain_text(":1: unsent words")
        app.settle()


@pytest.mark.parametrize("leave", ["close", "reload", "Lessons"])
def test_edits_that_wait_for_a_busy_server_are_saved_once_their_page_is_gone(
    browser, tmp_path, leave
):
    store = Store(tmp_path)
    with driver.serve(store.folder) as url:
        app, frames = driver.App(browser, url), []
        app.page.on("websocket", lambda socket: socket.on("framesent", lambda f: frames.append(f)))
        new_notebook(app, "Note")
        with FileLock(store.folder / ".lock"):  # which holds up the first save
            for label, typed in (
                ("Note", "first words"),
                ("Note", "last words"),
                ("Title", "Kept"),
            ):
                field = app.page.get_by_role("textbox", name=label)
                field.fill(typed)
                field.blur()
                while not any(typed.encode() in frame for frame in frames):
                    app.page.wait_for_timeout(20)
            if leave == "Lessons":
                app.page.get_by_role("link", name=leave).click()
                while b"Kept" in frames[-1]:
                    app.page.wait_for_timeout(20)
            else:
                getattr(app.page, leave)()
            time.sleep(0.5)  # for the server to see it go
        if leave == "reload":
            expect(app.page.get_by_role("textbox", name="Title")).to_have_value("Kept")
        elif leave == "Lessons":
            expect(app.page.get_by_role("heading", level=1)).to_have_text(leave)
        deadline = time.monotonic() + 60
        while store.names() != ["kept"] or store.open("kept")[0].cells[0].text != "last words":
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_the_core_that_opens_is_the_one_that_the_page_names(app):
    at = (1, 60, 4, 8, 8)
    app.open("pooling", POOL, view="values")
    app.type("Element", str(at))
    app.type("Shape", "3, 64, 8, 14, 14")
    app.choose("Chip", "910B4")
    core, iteration = npu_ops.plan(linked_case(app)).owner(at)
    assert (core, iteration) != npu_ops.plan(POOL).owner(at)
    expect(app.main).to_contain_text(f"stored by core {core} in iteration {iteration}")
    app.click("Its buffers", "link")
    expect(app.page.get_by_role("spinbutton", name="Core")).to_have_value(str(core))
    expect(app.page.get_by_role("spinbutton", name="Iteration")).to_have_value(str(iteration))
    app.page.go_back()
    app.page.go_back()
    app.settle()
    app.go("Pipeline")
    core, _ = npu_ops.plan(linked_case(app)).owner(at)
    expect(app.main).to_contain_text(f"Core {core}, tile")


def test_an_upload_is_cast_and_outlasts_another_page_and_a_reload(app):
    def use(name, array):
        app.click("Tensors")
        give(app.page.locator("input[type=file]"), name, npy(array))
        expect(app.page.get_by_role("button", name="Use it")).to_be_enabled()
        app.click("Use it")
        expect(app.page.get_by_role("cell", name=f"yours: {name}")).to_be_visible()
        app.page.keyboard.press("Escape")

    x = {"shape": [1, 1, 2, 2], "dtype": "uint8"}
    case = {"op": "pad", "x": x, "paddings": [0] * 6 + [1, 1], "mode": "edge", "entry": "aclnn"}
    app.open("pad", case, view="pad.dispatch")
    use("mine.npy", np.array([[[[171, 172], [173, 174]]]], "u1"))
    remedy = app.main.get_by_test_id("stHorizontalBlock").filter(has_text="Cast x to float16").last
    remedy.get_by_role("button", name="Apply").click()
    expect(app.main).to_contain_text("nothing needs to change")
    app.go("Pooling")
    use("other.npy", np.ones((1, 1, 9, 9, 9), "f4"))
    app.go("Pad")
    app.click("Values", "tab")
    app.page.reload()
    expect(app.main).to_contain_text("x is your file mine.npy. It is cast from uint8 to float16.")
    expect(app.main).to_contain_text("link is local")
    expect(app.page.locator(".js-plotly-plot")).to_contain_text("174")


def test_the_output_can_be_replaced_again_and_again(app):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 16, 56)).astype("f2")
    app.open("verify", VERIFY, **{"verify.judge": "verify_result", "verify.rtol": "0.01"})
    app.main.get_by_text("3. The inputs").click()
    files = app.main.locator("input[type=file]")
    for nth, (name, array) in enumerate({"x.bin": x, "y.bin": y}.items(), 1):
        give(files.nth(nth), name, array.tobytes())
        expect(app.main).to_contain_text(name)
        app.settle()
    for turn in range(ROUNDS):
        actual, bad = x + y, 16 * (turn % 3)  # outputs repeat, as they do for a kernel being mended
        actual.flat[:bad] = 99
        give(files.first, f"output{turn}.bin", actual.tobytes())
        expect(app.main).to_contain_text(f"output{turn}.bin")
        expect(app.main).to_contain_text(f"{bad} of 896 values" if bad else "Passed")
        app.page.wait_for_timeout(turn % 4 * 150)
    app.click("Export goldens", "tab")
    app.page.reload()
    app.click("Check an output", "tab")
    expect(app.main).to_contain_text(f"output{ROUNDS - 1}.bin")
    expect(app.main).to_contain_text("by verify_result:")
    expect(app.page.get_by_label("rtol")).to_have_value("0.01")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory from /proc")
def test_a_closed_session_gives_its_uploads_back(browser, tmp_path):
    def resident_mib():
        return int(Path(f"/proc/{pid_file.read_text().strip()}/statm").read_text().split()[1]) / 256

    pid_file = tmp_path / "pid"
    serve = f"{sys.executable} -m streamlit run app.py --server.headless true"
    serve = (
        f'echo $$ > {pid_file}; exec {serve} --server.disconnectedSessionTTL 1 --server.port "$0"'
    )
    (tmp_path / "x.bin").write_bytes(bytes(100 * 2**20))
    with driver.serve(tmp_path, ["sh", "-c", serve]) as url:
        app = driver.App(browser, url)
        app.open("pad", view="rules")
        app.click("Tensors")
        before = resident_mib()
        app.page.locator("input[type=file]").set_input_files(tmp_path / "x.bin")
        expect(app.page.get_by_role("button", name="Use it")).to_be_enabled()
        assert resident_mib() > before + 90
        app.page.context.close()
        deadline = time.monotonic() + 30
        while resident_mib() > before + 50:
            assert time.monotonic() < deadline
            time.sleep(0.25)
