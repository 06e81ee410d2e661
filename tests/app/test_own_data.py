"""The user's data is kept or cast, or the page says that it is not used."""

import io
import zipfile

import numpy as np
import pytest

import npu_ops
from npu_ops import views
from npu_ops.views.scene import Holder, Scene
from npu_ops.views.state import State
from npu_ops.views.verify import export
from tests.sturdy.pages import control, state, visit, words

DATA = np.array([[[[1, 200], [3, 255]]]], "u1")
PAD = {"op": "pad", "x": {"shape": [1, 1, 2, 2], "dtype": "uint8"}, "mode": "edge"}
PAD |= {"paddings": [0, 0, 0, 0, 1, 1, 1, 1], "entry": "aclnn"}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def scene_with(source):
    if source == "inline":
        return Scene(
            Holder(State(npu_ops.parse_case(PAD | {"x": PAD["x"] | {"values": DATA.ravel()}})))
        )
    upload = views.Upload(source, DATA.tobytes() if source == "x.bin" else npy(DATA))
    return Scene(Holder(State(npu_ops.parse_case(PAD), files={"x": upload})))


def x_of(scene):
    return npu_ops.running.gather_inputs(scene.plan, scene.own_tensors())["x"]


@pytest.mark.parametrize("source", ["inline", "x.bin", "x.npy"])
@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ([1, 1, 2, 2], "float16", DATA.astype("f2")),
        ([1, 1, 2, 2], "int8", DATA.view("i1")),
        ([1, 1, 1, 4], "uint8", DATA.reshape(1, 1, 1, 4)),
    ],
)
def test_a_remedy_that_keeps_the_values_keeps_the_users(source, shape, dtype, expected):
    scene = scene_with(source)
    scene.change({"x": {"shape": shape, "dtype": dtype}}, same_bits=True)
    np.testing.assert_array_equal(x_of(scene), expected, strict=True)


def with_upload(page, case, name, data):
    app = visit(page, case, view="values")
    for act in (
        lambda: None,
        lambda: app.file_uploader[0].upload(name, data),
        lambda: control(app, "button", ".use").click(),
    ):
        act()
        app.session_state["current.popover.Tensors"] = True
        app.run()
    return app


def test_the_page_says_what_became_of_a_file():
    app = with_upload("pad", PAD, "x.npy", npy(DATA))
    assert "x is your file x.npy." in words(app) and "seeded random data" not in words(app)
    control(app, "selectbox", "x.dtype").set_value("int8").run()
    assert "cast from uint8 to int8. The cast changes 2 values." in words(app)
    control(app, "text_input", "x.shape").set_value("1, 1, 3, 3").run()
    assert "Your x is not used" in words(app) and "x are seeded random data" in words(app)
    control(app, "text_input", "x.shape").set_value("1, 1, 2, 2").run()
    control(app, "selectbox", "x.dtype").set_value("uint8").run()
    np.testing.assert_array_equal(x_of(app.session_state["current"]), DATA, strict=True)


def test_exported_goldens_are_made_from_the_users_inputs():
    with zipfile.ZipFile(io.BytesIO(export._zipped(scene_with("x.bin")))) as files:
        assert files.read("input/input_x.bin") == DATA.tobytes()


def checked(**files):
    uploads = {
        role.replace("_", "."): views.Upload(f"{role}.npy", data) for role, data in files.items()
    }
    return views.render(PAD, "verify", files=uploads)


RIGHT = np.pad(DATA, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")


@pytest.mark.parametrize(
    "files",
    [
        dict(actual_0=npy(RIGHT)[:-3], x=npy(DATA)),
        dict(actual_0=b"\x93NUMPY junk"),
        dict(actual_0=None),
        dict(actual_0=npy(RIGHT), x=npy(DATA), golden_0=b"\x93NUMPY junk"),
        dict(actual_0=npy(RIGHT), x=b"\x93NUMPY junk", golden_0=npy(RIGHT)),
        dict(golden_0=npy(RIGHT)),
        dict(actual_0=npy(RIGHT)),
    ],
)
def test_what_cannot_be_read_or_judged_is_no_verdict(files):
    shown = checked(**files)
    assert "No verdict:" in str(shown) and not shown.figures
    assert "Passed" not in str(shown) and "Failed" not in str(shown)


def test_only_a_failed_output_is_painted_red():
    def is_red(actual):
        figures = checked(actual_0=npy(actual), x=npy(DATA)).figures
        return any(red in f.to_json() for f in figures for red in ("#e5484d", "229,72,77"))

    assert not is_red(RIGHT) and is_red(RIGHT[..., ::-1])


def test_a_file_that_the_server_no_longer_has_is_named():
    app = visit("pad", PAD, **{"file:x": "0123:x.npy"})
    assert "x.npy is no longer on this server" in words(app) and state(app).files["x"].data is None
