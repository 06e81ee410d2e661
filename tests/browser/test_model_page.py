import csv
import io
import struct

import npu_ops
from tests.models.model_samples import PROFILE, crash_lines, launch, plog, table

POOL = {
    "op": "adaptive_max_pool3d",
    "x": {"shape": [3, 70, 6, 11, 13], "dtype": "float16"},
    "output_size": [4, 7, 5],
}
NAME = "=1+![a](http://127.0.0.1:9/a)<b>x</b>*y*"


def test_from_a_profile_to_the_slowest_pads_fix(app):
    app.open("model")
    assert "An example, not your model" in app.main.inner_text()
    assert app.page.locator(".js-plotly-plot").bounding_box()["y"] < 600

    rows = [*PROFILE, launch(NAME, 30, "4 FLOAT ND", "4 FLOAT ND")]
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": table(rows).encode()}
    app.main.locator("input[type=file]").first.set_input_files(file)
    app.main.get_by_text("1 of 7 calls falls to AI_CPU and takes 74% of the time").wait_for()
    app.settle()
    assert "An example" not in app.main.inner_text() and NAME in app.main.inner_text()
    with app.page.expect_download() as download:
        app.click("Download CSV")
    listed = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert listed[0]["kernel"] == "PadV3" and f"'{NAME}" in [row["name"] for row in listed]

    app.click("Open it with the fix", "link")
    app.page.get_by_role("heading", name="Pad", level=1).wait_for()
    app.settle()
    answer = app.main.locator(".npu-answer").first.inner_text()
    assert "AI_CORE" in answer and "float16" in app.page.url

    app.go("Model")
    app.click_point(10, 2)
    assert "Assumed: The file leaves this open, and we take stride" in app.main.inner_text()
    app.page.reload()
    app.main.get_by_text("we take stride").first.wait_for()
    assert "mine.csv" in app.main.inner_text()


def test_from_a_log_to_the_faulting_cores_buffers(app):
    tiling = npu_ops.plan(POOL).tiling
    words = struct.pack("<25Q", *tiling.data.values())
    lines = crash_lines("AdaptiveMaxPool3d", tiling.key, tiling.block_dim, words, [5, 17])
    app.open("model")
    app.type("Or paste", plog(lines))
    app.main.get_by_text("AdaptiveMaxPool3d crashed on cores 5, 17").wait_for()
    app.settle()
    app.click_point(1, 1.4)
    app.click("Core 17's buffers", "link")
    app.page.get_by_role("heading", name="Buffers", level=1).wait_for()
    app.settle()
    assert app.page.locator('input[aria-label^="Core"]').first.input_value() == "17"
    assert "[3, 70, 6, 11, 13]" in app.main.inner_text()
    app.page.go_back()
    app.main.get_by_text("Core 17's buffers").wait_for()
