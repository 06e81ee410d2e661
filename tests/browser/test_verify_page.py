import zipfile

import numpy as np

from npu_ops.ascendc import example
from tests.verification import right_kernels as right


def upload(app, nth, name, array):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": array.tobytes()}
    app.main.locator("input[type=file]").nth(nth).set_input_files(file)
    app.main.get_by_text(name).first.wait_for()
    app.settle()


def test_from_exported_goldens_and_an_upload_to_the_cause(app):
    x = {"shape": [20, 27], "dtype": "float16"}
    app.open("verify", {"op": "pad", "x": x, "paddings": [2, 2, 3, 3], "mode": "reflect"})
    assert "fault injected" in app.main.inner_text() and "Cause, " in app.main.inner_text()

    app.click("Export goldens", "tab")
    with app.page.expect_download() as download:
        app.click("Download goldens")
    with zipfile.ZipFile(download.value.path()) as files:
        given = np.frombuffer(files.read("input/input_x.bin"), "f2").reshape(20, 27)
    app.click("Check an output", "tab")
    upload(app, 0, "output.bin", right.pad(given, [(2, 2), (3, 3)], "symmetric", 0)[0])
    app.main.get_by_text("Cause, pad_mode:").wait_for()
    assert "symmetric mode" in app.main.inner_text()

    worst = app.main.get_by_role("button", name=", not ").nth(2)
    index = worst.locator("code").inner_text()
    app.click(", not ", nth=2)
    assert app.page.locator('input[aria-label^="Element"]').input_value() == index[1:-1]

    app.go("Cores")
    app.go("Verify")
    assert "output.bin" in app.main.inner_text() and "Cause, pad_mode:" in app.main.inner_text()
    app.click("Remove")
    upload(app, 0, "short.bin", given)
    app.main.get_by_text("No verdict:").wait_for()
    assert "1,080" in app.main.inner_text() and "1,584" in app.main.inner_text()


def test_a_newcomer_sets_up_another_operator_after_uploading(app):
    x = np.random.default_rng(0).normal(size=(2, 10, 12)).astype("f2")
    app.open("verify")
    upload(app, 0, "output.bin", np.pad(x, [(0, 0), (2, 1), (3, 0)]))
    app.click("Set its operator")
    app.click("Pad", "radio")
    app.type("Shape", "2, 10, 12")
    app.choose("Mode", "constant")  # the form stays open from edit to edit
    app.type("Paddings", "0, 0, 1, 2, 0, 3")
    app.main.get_by_text("No verdict: No data was given for x").wait_for()
    upload(app, 1, "x.bin", x)
    app.main.get_by_text("Cause, pad_order:").wait_for()


def test_the_example_a_click_on_a_tile_and_pasted_lines(app):
    app.open("verify")
    assert (
        "All 128 lie in the last, short tile of each core. Each holds 0." in app.main.inner_text()
    )
    app.click_point(2, 3, chart=1)
    assert app.page.locator('input[aria-label^="Element"]').input_value() == "5, 40"

    app.click("Locate a judge's lines", "tab")
    lines = [f"data index: {at:06d}, expected: 1.5, actual: 0.0" for at in range(208, 224)]
    app.type("What verify_result.py printed", "\n".join(lines))
    assert "lie in the last, short tile of core 1. Each holds 0" in app.main.inner_text()


def test_a_users_source_against_an_uploaded_golden(app):
    case = example("softsign")
    x = np.random.default_rng(0).uniform(-3, 3, case["inputs"]["x"]["shape"]).astype("f2")
    golden = x / (1 + abs(x))
    golden.flat[5] = 7
    app.open("kernel", example="softsign")
    app.go("Verify")
    app.main.get_by_text("Your golden", exact=True).click()
    upload(app, 1, "golden.bin", golden)  # which unfolds the inputs above it
    app.main.get_by_text("No verdict:").wait_for()
    upload(app, 1, "input.bin", x)
    app.main.get_by_text(f"1 of {x.size:,} values").first.wait_for()
    assert "softsign.cpp:" in app.main.inner_text()


def test_a_released_link_opens_its_injected_fault(app):
    case = {"op": "pad", "x": {"shape": [2, 9], "dtype": "float16"}, "paddings": [0, 1, 2, 0]}
    app.open("verify", case, **{"verify.fault": "pad_mode.12"})
    assert "Cause, pad_mode: The kernel padded in symmetric mode." in app.main.inner_text()
