"""A chart is kept from run to run, and must still always show the latest figure."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

# Plotly makes one image each time that it draws a heatmap.
COUNT_IMAGES = """() => {
  const canvas = HTMLCanvasElement.prototype, image = canvas.toDataURL;
  window.images = 0;
  canvas.toDataURL = function (...args) { images++; return image.apply(this, args) };
}"""
OUTLINED_CELL = """plot => {
  const {xaxis, yaxis} = plot._fullLayout, box = plot.querySelector('.shapelayer path').getBBox();
  return [xaxis.p2d(box.x + box.width / 2 - xaxis._offset),
          yaxis.p2d(box.y + box.height / 2 - yaxis._offset)].map(Math.round);
}"""


def test_a_click_moves_only_the_outline_and_another_slice_is_drawn_once(app):
    app.open("cores", **{"cores.level": "elements"})
    app.page.evaluate(COUNT_IMAGES)
    plot, element = (
        app.page.locator(".js-plotly-plot"),
        app.page.get_by_role("textbox", name="Element"),
    )
    for cell in ([4, 2], [1, 3], [4, 2]):
        app.click_point(*cell)
        assert plot.evaluate(OUTLINED_CELL) == cell
    assert app.page.evaluate("images") == 0

    clicked = element.input_value()
    app.type("Element", "0, 0, 0, 0, 0")
    assert plot.evaluate(OUTLINED_CELL) == [0, 0]
    app.click_point(4, 2)  # the same point as the last click
    expect(element).to_have_value(clicked)

    app.type("Element", "1, 5, 2, 3, 3")
    expect(plot).to_contain_text("y[1, 5, 2, :, :]")
    assert app.page.evaluate("images") == 1


def test_a_chart_follows_the_width_of_the_window(app):
    app.open("buffers", view="occupancy")
    plot, widths = app.page.locator(".js-plotly-plot"), []
    for window in (1280, 1024, 1500):
        app.page.set_viewport_size({"width": window, "height": 900})
        app.settle()
        drawn, room = plot.evaluate("plot => [plot._fullLayout.width, plot.clientWidth]")
        assert drawn == room
        widths.append(drawn)
    assert widths[1] < widths[0] < widths[2]


def test_a_short_run_is_never_shown_half_done(app):
    app.open("cores", **{"cores.level": "elements"})
    app.page.evaluate(
        """() => {
          const later = setTimeout;  // the hold is made long enough for any machine
          window.setTimeout = (act, ms, ...more) => later(act, ms === 150 ? 600000 : ms, ...more);
          window.states = [];
          const root = document.querySelector('[data-test-script-state]');
          new MutationObserver(() => states.push(root.dataset.testScriptState))
            .observe(root, {attributeFilter: ['data-test-script-state']});
        }"""
    )
    app.click_point(4, 2)
    expect(app.page.get_by_role("textbox", name="Element")).to_have_value("0, 0, 0, 2, 4")
    assert "running" not in app.page.evaluate("states")
