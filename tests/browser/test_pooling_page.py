import math

TIES = {
    "shape": [1, 1, 1, 2, 5],
    "dtype": "float32",
    "values": [2, 7, 7, 1, 0, 0, 1, 7, math.nan, 3],
}


def test_a_click_shows_the_window_the_winner_and_the_index(app):
    app.open("pooling", {"op": "adaptive_max_pool3d", "x": TIES, "output_size": [1, 1, 2]})
    assert "The winner: x[0, 0, 0, 0, 1], index (0×2 + 0)×5 + 1 = 1" in app.main.inner_text()
    app.click_point(1, 0)
    assert "The last NaN wins: x[0, 0, 0, 1, 3]" in app.main.inner_text()
    app.click_point(0, 1, chart=1)  # an input selects the output that reads it
    assert "y[0, 0, 0, 0, 0] = 7" in app.main.inner_text()


def test_a_new_shape_changes_the_windows_and_the_template(app):
    app.open("pooling", view="pool.axes")
    app.click_point(3, 0)
    assert "floor(2 × 8 / 5) = 3" in app.main.inner_text()
    app.type("Shape", "torch.Size([1, 64, 7, 7, 7])")
    app.type("Output size", "2")
    app.click("Why this template", "tab")
    assert "padded = 128" in app.main.inner_text()
    assert "Chosen" in app.main.locator("tr", has_text="big_pool").inner_text()
