import re
from urllib.parse import unquote

import numpy as np
import pytest

from harness import driver
from npu_ops.views.gallery import POOL

expect = pytest.importorskip("playwright.sync_api").expect

ELEMENTS = {"cores.level": "elements"}
X = {"shape": [1000], "dtype": "float16"}


def test_a_deep_link_on_a_cold_server_then_a_shape_a_cell_and_an_iteration(browser, tmp_path):
    with driver.serve(tmp_path) as url:
        app = driver.App(browser, url)
        app.open("cores", POOL | {"soc": "910b"})
        expect(app.main).to_contain_text("45 of 48 cores, 10 tiles each")
        expect(app.page.get_by_test_id("stSidebarNav")).to_contain_text("Inside the chip")

        app.page.get_by_text("Case:").click()
        app.type("Shape", "torch.Size([1，64, 8, 14, 14])")
        expect(app.main).to_contain_text("45 of 48 cores, 5 tiles each")
        assert "[1,64,8,14,14]" in unquote(app.page.url)

        app.click_point(5, 2)  # the whole output, then a tile of that core, then an element
        expect(app.main).to_contain_text("Core 3's 5 tiles")
        app.click_point(1, 3)
        expect(app.main).to_contain_text("y[0, 0, 0, 3, 6] is stored by core 3 in iteration 3")
        app.click_point(4, 2)
        expect(app.main).to_contain_text("y[0, 0, 0, 2, 4] is stored by core 2 in iteration 2")
        app.go("Buffers")
        expect(app.main).to_contain_text("Iteration 2, step")
        app.type("Iteration", "3")
        step = int(re.search(r"Iteration 3, step (\d+) of", app.main.inner_text())[1])
        app.click("Back")
        expect(app.main).to_contain_text(f"Iteration 3, step {step - 1} of")

        app.page.reload()
        expect(app.main).to_contain_text(f"Iteration 3, step {step - 1} of")
        app.click("Play")
        expect(app.main).to_contain_text(f"step {step + 2} of")
        app.page.context.close()


def test_presenting_hides_the_form_from_page_to_page(app):
    app.open("cores")
    app.click("Present")
    app.go("Buffers")
    expect(app.main).not_to_contain_text("Case:")
    assert "present=1" in app.page.url
    app.click("Edit")
    expect(app.main).to_contain_text("Case:")


def test_a_dropped_tail_is_found_and_its_fix_clears_it(app):
    app.open("cores", {"op": "add", "x": X, "y": X}, view="own_tiling")
    app.type("blockDim", "8")
    app.type("blockLength", "112")
    expect(app.main).to_contain_text("Never written: elements 896..999")
    expect(app.main).to_contain_text("never written")
    app.click("Apply fix")
    expect(app.main).not_to_contain_text("Never written")
    expect(app.main).to_contain_text("your own tiling")


def test_a_pasted_log_fills_in_the_fields(app):
    app.open("cores", POOL, view="own_tiling")
    app.page.get_by_text("Paste a tiling log").click()
    app.type("Tiling text", "[DEBUG] OP(1,x):2025 Tiling result: ub factor 32, 1, 1, 2")
    expect(app.page.get_by_label("ncFactor", exact=True)).to_have_value("32")
    expect(app.main).to_contain_text("Fields that differ")


def test_bad_text_stays_with_its_reason_and_a_broken_link_says_so(app):
    app.open("cores", {"op": "![x](http://127.0.0.1:9/x.png)"})
    app.page.get_by_text("Elements", exact=True).click()
    expect(app.main).to_contain_text("This link is broken")
    app.type("Element", "9, 9")
    expect(app.main).to_contain_text("type one index for each axis")
    expect(app.page.get_by_role("textbox", name="Element")).to_have_value("9, 9")


def test_an_uploaded_tensor_becomes_the_input(app, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[7, 8, 9]], np.float32))
    case = {"op": "pad", "x": {"shape": [2, 2], "dtype": "half"}, "paddings": [0, 0, 1, 1]}
    app.open("pad", case)
    app.click("Tensors")
    app.page.locator("input[type=file]").set_input_files(tmp_path / "x.npy")
    expect(app.page.get_by_role("button", name="Use it")).to_be_enabled()
    app.click("Use it")
    expect(app.page.get_by_role("cell", name="yours")).to_be_visible()
    assert '"shape":[1,3]' in unquote(app.page.url)


def test_from_a_wasteful_tiling_to_an_offer_that_survives_a_reload(browser, tmp_path):
    x = {"shape": [2**26], "dtype": "float16"}
    case = {"op": "add", "x": x, "y": x, "tiling": {"blockDim": 1, "tileLength": 16}}
    with driver.serve(tmp_path) as url:
        app = driver.App(browser, url)
        app.open("cores", case, view="improve")
        expect(app.main).to_contain_text("Warning, waste:")
        expect(app.main).to_contain_text("constexpr uint32_t tileLength")
        app.click("Use offer 1")
        app.page.reload()
        expect(app.main).to_contain_text("Memory bandwidth sets its pace")
        expect(app.main).not_to_contain_text("waste")
        app.page.context.close()
