"""What a page looks like in the narrowest window that we lay out for."""

import pytest

from npu_ops.views.conv.presets import floating
from npu_ops.views.gallery import GALLERY

expect = pytest.importorskip("playwright.sync_api").expect

FLAWS = """() => {
  const flaws = [], main = document.querySelector('[data-testid="stMain"]');
  for (const chart of main.querySelectorAll('.js-plotly-plot')) {
    const frame = chart.getBoundingClientRect();
    const texts = [...chart.querySelectorAll('text')]
      .map(t => [t.textContent, t.getBoundingClientRect()]).filter(([, box]) => box.width);
    texts.forEach(([words, a], i) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1) flaws.push(`clipped: ${words}`);
      for (const [other, b] of texts.slice(i + 1)) {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 0.5 && down > 0.4 * Math.min(a.height, b.height))
          flaws.push(`overprinted: ${words} | ${other}`);
      }
    });
  }
  for (const each of main.querySelectorAll('input, label *, button *, a *, .npu-table'))
    if (each.clientWidth > 2 && each.scrollWidth > each.clientWidth + 1
        && getComputedStyle(each).overflowX != 'visible')
      flaws.push(`cut: ${each.value || each.textContent.slice(0, 40) || each.placeholder}`);
  return flaws;
}"""


@pytest.mark.parametrize(
    ("page", "params"),
    [
        ("", {}),
        ("pooling", {"view": "pool.axes"}),
        ("convolution", {"view": "conv.layouts"}),
        ("cores", {"view": "chips"}),
        ("cores", {"view": "own_tiling", "own_tiling.every_field": "true"}),
        ("buffers", {}),
        ("kernel", {"view": "kernel.pipes"}),
        ("model", {}),
        ("pipeline", {"case": floating([2, 32, 8, 28, 28], [64, 32, 3, 3, 3], padding=1)}),
    ],
)
def test_nothing_is_clipped_or_overprinted_at_1024_pixels(app, page, params):
    app.page.set_viewport_size({"width": 1024, "height": 768})
    app.open(page, **params)
    assert app.page.evaluate(FLAWS) == []


def test_each_card_has_a_picture_that_opens_its_example(app):
    app.open()
    pictures = app.main.locator("img")
    assert pictures.count() == sum(map(len, GALLERY.values()))
    assert pictures.evaluate_all("all => all.every(picture => picture.naturalWidth > 100)")
    app.page.locator(".st-key-card-tail img").click(force=True)
    expect(app.main).to_contain_text("Never written")


def test_a_toast_leaves_the_toolbar_free(app):
    app.open("cores", view="rules")
    app.click("Add to notebook")
    toast = app.page.get_by_test_id("stToast").bounding_box()
    button = app.page.get_by_role("button", name="Present").bounding_box()
    assert toast["y"] > button["y"] + button["height"]


def test_the_next_lesson_opens_at_its_top(app):
    app.open("lessons", lesson="why-tile")
    app.click("Next:", "link")
    expect(app.page.locator("h1")).to_contain_text("2. Splitting")
    assert app.main.evaluate("main => main.scrollTop") == 0
