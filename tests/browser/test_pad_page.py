import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def field(app, label):
    return app.page.locator(f'input[aria-label^="{label}"]')


def test_a_click_finds_the_source_and_a_pasted_call_edits_the_case(app):
    app.open("pad")
    app.click_point(8, 10)  # the top right cell of the reflect panel
    expect(app.main).to_contain_text("In reflect mode, y[0, 0, 7] is x[0, 2, 1].")

    app.type("Shape", "2x3x8x8")
    expect(field(app, "Paddings")).to_have_value("0, 0, 0, 0, 2, 1, 2, 2")
    app.click("Spellings", "tab")
    app.type("PyTorch", "F.pad(x, (1, 2, 3))")
    expect(app.main).to_contain_text("expected an even number of pads")
    expect(field(app, "PyTorch")).to_have_value("F.pad(x, (1, 2, 3))")
    app.type("PyTorch", "F.pad（x，（1，2，3，4），“reflect”）")
    expect(field(app, "ONNX")).to_have_value(
        "Pad(x, pads=[0, 0, 3, 1, 0, 0, 4, 2], mode='reflect')"
    )
    expect(app.main).to_contain_text("MirrorPad on AI_CORE")


def test_a_pytorch_call_is_pasted_as_the_paddings(app):
    app.open("pad")
    app.choose("Dtype", "uint8")
    app.type("Paddings", "F.pad(x, (1, 2), mode='replicate')")
    expect(field(app, "Paddings")).to_have_value("0, 0, 0, 0, 1, 2")
    expect(app.main).to_contain_text("PadV3 on AI_CPU. The dtype is uint8, so")


def test_a_pad_on_ai_cpu_is_brought_back(app):
    x = {"shape": [2, 8, 8], "dtype": "float16"}
    app.open("pad", {"op": "pad", "x": x, "paddings": 1, "mode": "edge"}, view="pad.engines")
    app.click_point(7, 1)  # int32 on the 910B
    expect(app.main).to_contain_text("PadV3 on AI_CPU. The dtype is int32, so")
    app.click("Apply")
    expect(app.main).to_contain_text("This call is on AI_CORE")
