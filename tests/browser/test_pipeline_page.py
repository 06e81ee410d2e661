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
    assert "Read after write (RAW), double buffering" in words
    assert "EXP (V, tile 0) may read x slot 0 (UB bytes 0..32767, 32 KiB)" in words
    assert "before load x (MTE2, tile 0)" in words

    with app.page.expect_download() as download:
        app.click("Trace for Perfetto")
    events = json.loads(Path(download.value.path()).read_text())["traceEvents"]
    assert "Read after write (RAW)" in {event["name"] for event in events}

    click_first(app, "switched off", chart=1)
    assert "No hazards" in app.main.inner_text()
    click_first(app, "set", chart=0)
    assert "Deadlock, single buffering" in app.main.inner_text()
