import npu_ops
from npu_ops.views.conv.presets import PRESETS


def test_from_a_preset_to_one_outputs_arithmetic_its_core_and_its_l0_buffers(app):
    app.open("convolution")
    app.click("Presets")
    app.click("ResNet-50 stem")
    app.click_point(1, 15)
    case, index = PRESETS["ResNet-50 stem, 7 × 7"], (0, 0, 15, 1)
    (y,), (core, iteration) = npu_ops.run(case), npu_ops.plan(case).owner(index)
    shown = app.main.inner_text()
    assert (
        f"y[0, 0, 15, 1] = {y[index]:.6g}: It comes from 147 products, 21 of them in the border"
        in shown
    )
    assert "truncated to 10 mantissa bits" in shown
    stored = app.main.locator("tr", has_text="Store as float16").inner_text()
    assert f"{y[index].view('u2'):016b}" in "".join(stored.split())

    app.click("Its core", "link")
    app.page.get_by_role("heading", name="Cores", level=1).wait_for()
    app.main.get_by_text(f"stored by core {core} in iteration {iteration}").wait_for()
    assert core > 0

    app.click("Its buffers", "link")
    app.page.get_by_role("heading", name="Buffers", level=1).wait_for()
    assert app.page.get_by_role("spinbutton", name="Core").input_value() == str(core)
    app.click("Over iterations", "tab")
    for buffer, memory in (("A tile", "L0A"), ("B tile", "L0B"), ("sums", "L0C")):
        assert memory in app.main.locator("tr", has_text=buffer).inner_text()


def test_a_click_on_a_tile_of_the_product_goes_to_its_iteration(app):
    case = PRESETS["One core, by the library"]
    app.open("convolution", case, view="conv.product")
    plot = app.page.locator(".js-plotly-plot").first
    x, y, turn = plot.evaluate("p => ['x', 'y', 'customdata'].map(k => p.data.at(-1)[k].at(-1))")
    app.click_point(x, y)
    assert f"stored by core 0 in iteration {turn}" in app.main.inner_text() and int(turn) > 0
