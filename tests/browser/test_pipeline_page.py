import json
from pathlib import Path


def click_first(app, kind, chart):
    """Click the first marker of that kind: "set", "wait" or "switched off"."""
    plot = app.page.locator(".js-plotly-plot").nth(chart)
    trace = plot.evaluate("(plot, kind) => plot.data.find(trace => trace.name == kind)", kind)
    app.click_point(trace["x"][0], trace["y"][0], chart)


def test_removing_a_wait_shows_the_hazard_and_restoring_it_clears_it(app):
    app.open("pipeline")
    assert "No hazards" in app.main.inner_text()
    click_first(app, "wait", chart=1)
    words = app.main.inner_text()
    assert "Double buffering. Read after write (RAW)" in words
    assert "EXP (V, tile 0) may read x slot 0 (UB bytes 0..32767, 32 KiB)" in words
    assert "before load x (MTE2, tile 0)" in words

    with app.page.expect_download() as download:
        app.click("Trace for Perfetto")
    events = json.loads(Path(download.value.path()).read_text())["traceEvents"]
    assert "Read after write (RAW)" in {event["name"] for event in events}

    click_first(app, "switched off", chart=1)
    assert "No hazards" in app.main.inner_text()
    click_first(app, "set", chart=0)
    assert "Single buffering. Deadlock" in app.main.inner_text()


def test_a_clicked_step_opens_on_the_buffers_page(app):
    app.open("pipeline")
    app.click_point(1.5, 72, chart=1)  # 1.5 microseconds into the V lane
    assert "EXP (V, tile 1): reads x slot 1: UB bytes 32768..65535" in app.main.inner_text()
    app.click("Open in Buffers", "link")
    app.main.get_by_text("Iteration 1, step 2 of 3").wait_for()
