import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_student_searches_for_a_shape_and_repairs_the_tiler(app):
    app.open("lessons", lesson="cores-and-tails")
    app.page.get_by_role("link", name="Writing the host tiling").click()
    expect(app.main).to_contain_text("Unsolved: 2 of 5 goals met", timeout=120_000)
    app.settle()
    app.click("Find the shape that breaks it")
    expect(app.main).to_contain_text("The kernel fails for x float32 [1],")
    app.click("Use this case")
    expect(app.page.locator(".npu-marked").first).to_contain_text("crash")
    app.edit_source("total / PER_CORE", "(total + 1023) / 1024")
    expect(app.main).to_contain_text("Unsolved: 3 of 5 goals met")
    app.click("Open the first shape that fails")
    expect(app.main).to_contain_text("Failed:")
    app.click("Show a solution")
    expect(app.main).to_contain_text("Solved:")
    app.page.reload()
    expect(app.main).to_contain_text("Solved:")
    app.click("Start again")
    expect(app.main).to_contain_text("Unsolved: 2 of 5 goals met")
