"""The Kernel page's form, stepper and chain, without a browser."""

import numpy as np
import pytest

import npu_ops
from npu_ops import views
from npu_ops.ascendc.examples import EXAMPLES, example
from npu_ops.core.cache import Cache
from npu_ops.core.steps import Site
from npu_ops.verification import locate_lines
from npu_ops.views import links, surface
from npu_ops.views.kernel import editing, stepper, verdict
from npu_ops.views.rendering import sheet_of
from npu_ops.views.scene import Holder, Scene
from npu_ops.views.state import State
from tests.sturdy.pages import control, state, visit, words

KERNEL = "op_kernel/softsign.cpp"


def scene_of(name):
    return Scene(Holder(State(npu_ops.parse_case(example(name)))))


@pytest.fixture(autouse=True)
def no_screen():
    with surface.on(views.Sheet()):
        yield


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_unless_it_has_a_mistake(name):
    scene = scene_of(name)
    assert verdict.of_scene(scene).tone == ("error" if EXAMPLES[name].mistake else "good")
    link = links.query(scene.state)
    assert not links.is_local(link) and links.followed(link, scene.state) == scene.state
    for view in ("kernel", "kernel.step", "kernel.why", "kernel.tiling", "kernel.pipes"):
        assert str(views.render(example(name), view))


def test_a_line_leads_to_each_of_its_runs_in_turn_and_shows_the_values():
    scene, line, seen = scene_of("softsign"), Site(KERNEL, 46), []
    x = scene.holder.run.done.inputs["x"].ravel()
    for turn in range(5):
        stepper.to_line(scene, line)
        seen.append(str(sheet_of(scene)))
        assert stepper.site(scene)[:2] == line[:2] and "just after Abs" in seen[-1]
        assert f"0 {abs(float(x[1024 * (turn % 4)])):.4g} " in seen[-1]
    assert seen[4] == seen[0] and len(set(seen)) == 4
    assert "981 padding" in seen[3] and "writes 981 from 0" in seen[3]


def test_why_opens_on_a_bad_element_and_follows_a_good_one_to_its_input():
    assert "y[2, 1346] is junk" in str(views.render(example("dropped_tail"), "kernel.why"))
    assert "goes back to x[4, 7]." in str(
        views.render(example("softsign"), "kernel.why", at=[4, 7])
    )


def test_edited_source_is_found_by_its_link_after_a_restart(monkeypatch):
    scene = scene_of("softsign")
    editing.change_source(scene, {"files": scene.case.files | {"notes.h": "// x\n" * 2000}})
    link = links.query(scene.state)
    monkeypatch.setattr(links, "_LONG", Cache(2**20))
    assert links.followed(link, scene_of("add_alone").state) == scene.state


def test_the_form_comes_from_the_definition():
    scene = scene_of("softsign")
    editing.open_source(scene, example("residual_scale")["files"])
    assert {n: t.dtype for n, t in scene.case.inputs.items()} == dict.fromkeys(
        ("x", "branch"), "float16"
    )
    app = visit("kernel", scene.case.to_dict())
    control(app, "text_input", "inputs.x").set_value("3x50").run()
    control(app, "selectbox", "dtypes").set_value("bfloat16").run()
    control(app, "text_input", "attr.alpha").set_value("0.25").run()
    assert state(app).case.inputs["branch"].to_dict() == {"shape": [3, 50], "dtype": "bfloat16"}
    assert state(app).case.attrs == {"alpha": 0.25} and "Passed:" in words(app)


def test_a_pasted_kernel_says_what_it_needs_and_follows_a_renamed_tensor():
    scene, text = scene_of("softsign"), example("add_alone")["files"]["add_alone.cpp"]
    editing.open_source(scene, {"kernel.cpp": text})
    assert "tiling needs a value for perCore, tile" in verdict.of_scene(scene).words
    scene.change({"tiling": {"block_dim": 8, "perCore": 2048, "tile": 256}})
    renamed = text.replace("GM_ADDR z", "GM_ADDR out").replace("*)z", "*)out")
    editing.change_source(scene, {"files": {"kernel.cpp": renamed}})
    assert list(scene.case.outputs) == ["out"] and scene.plan.ok


def test_a_golden_is_judged_on_the_inputs_that_it_was_made_from(tmp_path):
    x = np.linspace(-3, 3, 9 * 1351).reshape(9, 1351).astype(np.float16)
    golden = x / (1 + abs(x))
    golden[3, 3] = 5
    scene = scene_of("softsign")
    for role, array in (("golden.0", golden), ("x", x)):
        assert "1 wrong value" not in verdict.of_scene(scene).words
        np.save(tmp_path / f"{role}.npy", array)
        scene.holder.keep(scene.state.with_file(role, views.Upload.open(tmp_path / f"{role}.npy")))
    assert "1 wrong value against your golden" in verdict.of_scene(scene).words


def test_a_large_call_shows_its_tiling_and_waits_to_be_asked():
    app = visit(
        "kernel", example("softsign") | {"inputs": {"x": {"shape": [2**26], "dtype": "half"}}}
    )
    assert "has not run yet on these 256 MiB" in words(app)
    assert any(button.label.startswith("Compute values") for button in app.button)


@pytest.mark.parametrize(("name", "line"), [("softsign", 57), ("column_totals", 51)])
def test_a_judges_lines_are_located_in_the_tiles_of_the_users_source(name, line):
    printed = "data index: 000005, expected: 1.5, actual: 0.0"
    report = locate_lines(example(name), printed)
    assert report.plan.site(report.outputs[0].worst[0].index).line == line
    shown = views.render(example(name), "verify.lines", options={"verify.lines.printed": printed})
    assert report.detail in str(shown)
