"""A chart is kept from run to run, and must still always show the latest figure."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

COUNT_DRAWS = """() => {
  window.draws = 0;
  for (const plot of document.querySelectorAll('.js-plotly-plot'))
    plot.on('plotly_beforeplot', () => draws++);
}"""
# Plotly draws the whole figure out of sight, and each cell is compared with the page's.
DIFFERENCES = """async plot => {
  const {data, layout} = structuredClone(plot.parentElement.chart.spec), differences = [];
  const whole = document.body.appendChild(document.createElement('div'));
  await Plotly.newPlot(whole, data, {...layout, width: plot.clientWidth});
  const {xaxis, yaxis} = whole._fullLayout, cells = data.find(trace => trace.type == 'heatmap');
  const image = whole.querySelector('.hm image'), picture = new Image();
  picture.src = image.href.baseVal;
  await picture.decode();
  const pen = () => new OffscreenCanvas(plot.clientWidth, layout.height).getContext('2d');
  const theirs = pen(), ours = pen(), [left, top] = [image.x, image.y].map(at => at.baseVal.value);
  theirs.drawImage(picture, xaxis._offset + left, yaxis._offset + top);
  for (const path of plot.querySelectorAll('.npu-cell-layer path')) {
    ours.fillStyle = path.getAttribute('fill');
    ours.fill(new Path2D(path.getAttribute('d')));
  }
  cells.z.forEach((kinds, row) => kinds.forEach((_, column) => {
    const at = [xaxis._offset + xaxis.d2p(column), yaxis._offset + yaxis.d2p(row), 1, 1];
    const [a, b] = [theirs, ours].map(each => each.getImageData(...at).data);
    if (a.some((part, i) => Math.abs(part - b[i]) > 6)) differences.push([row, column, a, b]);
  }));
  const lines = (chart, selector) => [...chart.querySelectorAll(selector)].map(line => {
    const [box, frame] = [line, chart].map(each => each.getBoundingClientRect());
    return [line.textContent, box.x + box.width / 2 - frame.x, box.y + box.height / 2 - frame.y];
  }).filter(([words]) => words);
  const wanted = lines(whole, '.heatmap-label :is(text, tspan):not(:has(tspan))');
  const shown = lines(plot, '.npu-cell-layer text');
  if (!wanted.length || wanted.length != shown.length) differences.push([wanted, shown]);
  wanted.forEach(([words, x, y], i) => {
    if (words != shown[i]?.[0] || Math.hypot(x - shown[i][1], y - shown[i][2]) > 3)
      differences.push([wanted[i], shown[i]]);
  });
  whole.remove();
  return differences;
}"""
OUTLINED_CELL = """plot => {
  const {xaxis, yaxis} = plot._fullLayout, box = plot.querySelector('.shapelayer path').getBBox();
  return [xaxis.p2d(box.x + box.width / 2 - xaxis._offset),
          yaxis.p2d(box.y + box.height / 2 - yaxis._offset)].map(Math.round);
}"""


def test_a_click_moves_only_the_outline(app):
    app.open("cores", **{"cores.level": "elements"})
    app.page.evaluate(COUNT_DRAWS)
    plot, element = (
        app.page.locator(".js-plotly-plot"),
        app.page.get_by_role("textbox", name="Element"),
    )
    for cell in ([4, 2], [1, 3], [4, 2]):
        app.click_point(*cell)
        assert plot.evaluate(OUTLINED_CELL) == cell
    assert app.page.evaluate("draws") == 0

    clicked = element.input_value()
    app.type("Element", "0, 0, 0, 0, 0")
    assert plot.evaluate(OUTLINED_CELL) == [0, 0]
    app.click_point(4, 2)  # the same point as the last click
    expect(element).to_have_value(clicked)

    app.type("Element", "1, 5, 2, 3, 3")
    expect(plot).to_contain_text("y[1, 5, 2, :, :]")


def test_a_click_changes_cells_and_hovers_as_a_whole_drawing_would(app):
    app.open("pooling")
    app.page.evaluate(COUNT_DRAWS)
    x, seen = app.page.locator(".js-plotly-plot").last, set()
    for cell in ([0, 0], [1, 1], [2, 2], [3, 0]):
        app.click_point(*cell)
        assert x.evaluate(DIFFERENCES) == []
        seen.add(x.locator(".gtitle").text_content())
    assert len(seen) > 1 and app.page.evaluate("draws") == 0

    app.type("Element", "1, 7, 4, 0, 3")
    title = x.locator(".gtitle").text_content()
    app.point_at(5, 6, chart=1)
    expect(x.locator(".hovertext")).to_contain_text(title.split(":")[0] + "6, 5] = ")


def test_cells_with_two_lines_and_a_chart_that_comes_back_with_its_tab(app):
    x = {"shape": [300, 300], "dtype": "float16"}
    app.open("pad", {"op": "pad", "x": x, "paddings": [1, 1, 1, 1]}, at="200,200")
    plot = app.page.locator(".js-plotly-plot")
    expect(plot).to_contain_text("199,199")
    assert plot.evaluate(DIFFERENCES) == []

    plot.evaluate("plot => plot.id = 'modes'")
    app.click("Values", "tab")
    app.type("Element", "100, 100")
    app.page.set_viewport_size({"width": 1100, "height": 900})
    app.click("Modes", "tab")
    expect(app.page.locator("#modes")).to_contain_text("99,99")
    assert plot.evaluate(DIFFERENCES) == []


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
