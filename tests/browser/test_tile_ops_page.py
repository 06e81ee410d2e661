import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_click_lights_a_tile_and_a_dropped_tail_is_fixed(app):
    app.open("tile_ops")
    app.click_point(17, 9, chart=2)
    expect(app.main).to_contain_text("z[9, 17] = x[9, 17] − y[9, 0]")
    app.click_point(0, 2, chart=1)  # the broadcast operand moves the row and keeps the column
    expect(app.main).to_contain_text("in the tail tile [0:4, 16:20]")
    app.click("UB bytes", "tab")
    expect(app.main).to_contain_text("4 × (16 + 16) B")

    app.choose("Tiling", "flat")
    app.type("blockDim", "4")
    app.type("blockLength", "48")
    expect(app.main).to_contain_text("Never written: elements 192..199")
    app.click("Apply fix")
    expect(app.page.get_by_label("blockLength", exact=True)).to_have_value("56")
    expect(app.main).not_to_contain_text("Never written")


def test_a_dynamic_extent_is_dragged_and_a_sum_shows_its_tree(app):
    x = {"shape": [64], "dtype": "float32"}
    app.open("tile_ops", {"op": "exp", "x": x, "tile_shape": [32]}, view="vector.valid")
    expect(app.main).to_contain_text(
        "70 takes 2 views of 64, so 4 tiles along axis 0. Empty tiles: 1"
    )
    app.page.get_by_role("slider").press("End")
    expect(app.main).to_contain_text(
        "256 takes 4 views of 64, so 8 tiles along axis 0. Empty tiles: 0"
    )

    app.choose("Operator", "sum")
    app.type("Tile shape", "[8]")
    app.click("Reduce tree", "tab")
    expect(app.main).to_contain_text("7 pair ops fold them into one")
