import difflib
import json
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import CaseError, running
from npu_ops import notebook as notebooks
from npu_ops.models.reports import from_stored
from npu_ops.notebook import document, exercises, facts
from tests.notebook.notebook_samples import VERSION_1, form, note, of, pad, tensor


def test_a_version_1_file_still_opens_and_gives_the_same_values():
    """Never regenerate this file: it stands for the notebooks that users hold."""
    opened = notebooks.load(VERSION_1)
    evaluation = notebooks.Evaluation(opened)
    typed = np.arange(12).reshape(3, 4) / 4
    assert np.array_equal(evaluation.values("edge")[0], np.pad(typed, 1, mode="edge"))
    assert evaluation.values("seeded")[0].tolist() == [-42, 89, -48, 25, -17, 37]
    assert evaluation.values("ramp")[0].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert str(evaluation.values("special")[0].tolist()) == "[nan, -inf, -0.0]"
    # The first maxima are at 14, 16, 20 and 22; halved, less 3, and padded with a 0.
    assert evaluation.values("coded")[0].tolist() == [4, 5, 7, 8, 0]
    assert evaluation.plan("pool").case.soc.ub_bytes == 131072
    assert "张量, 30 elements" in facts.cite(evaluation, opened["intro"].text)
    statuses = {each.cell: each.status for each in notebooks.run(opened) if each.status != "ok"}
    assert statuses == {
        "against_dump": "passed",
        "loose": "passed",
        "broken": "failed",
        "exercise1": "unsolved",
    }
    assert notebooks.run(exercises.solve(opened, opened["exercise1"]))[-1].status == "solved"


def test_a_version_2_file_still_opens_whole():
    """Never regenerate this file either."""
    opened = notebooks.load(VERSION_1.with_name("version2.npunb"))
    kernel = opened["broken"]
    assert (kernel.tile, kernel.reference, opened["grid"].at) == ((1, 0), "exp", (1, 2))
    assert list(kernel.options) == ["all.tile_line"] and kernel.files == opened["exercise"].files
    assert npu_ops.plan(kernel.whole_case).tiling.block_dim == 4
    (call,) = from_stored(opened["model"].report).to_dict()["calls"]
    assert (call["count"], call["time_us"], call["case"]["x"]["shape"]) == (2, 9, [64, 512])
    statuses = {each.cell: each.status for each in notebooks.run(opened)}
    assert statuses == {"exercise": "unsolved", "broken": "ok", "grid": "ok", "model": "ok"}


def test_generated_values_come_from_the_raw_stream_alone():
    """It is the one part of numpy.random that no release may change."""
    raw = [int(word) for word in np.random.PCG64(7).random_raw(2)]
    halves = [word >> shift & 0xFFFFFFFF for word in raw for shift in (0, 32)]
    quarters = [word >> shift & 0xFFFF for word in raw for shift in (0, 16, 32, 48)]
    floats, whole = notebooks.tensor([4], "float32", seed=7), notebooks.tensor([8], "int8", seed=7)
    assert floats.tolist() == [(half >> 8) / 2**22 - 2 for half in halves]
    assert whole.tolist() == [quarter * 199 // 2**16 - 99 for quarter in quarters]


def checksum(arrays):
    return crc32(b"".join(array.tobytes() for array in arrays))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("random", 724299624),
        ("ramp", 720748290),
        ("negative", 1336109384),
        ("ties", 2622444662),
        ("special", 1684011944),
        ("extremes", 3015483269),
    ],
)
def test_generated_tensors_never_change(data, expected):
    """Users' notebooks hold only the seed, so these figures may never be updated."""
    dtypes = ["float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "hifloat8"]
    dtypes += ["int4", "int8", "int32", "int64"] * (data != "special")
    dtypes += ["bool", "uint8"] * (data not in ("special", "negative"))
    assert checksum(notebooks.tensor([70_001], each, data, 3) for each in dtypes) == expected


def test_the_seeded_inputs_of_an_operator_never_change():
    case = {"op": "quant_conv", "x": form("int8", 1, 3, 5, 5), "weight": form("int8", 4, 3, 3, 3)}
    case |= {"scale": form("uint64", 4), "bias": form("int32", 4), "out_dtype": "int8"}
    inputs = running.gather_inputs(npu_ops.plan(case | {"entry": "operator"}), {})
    assert checksum(inputs[name] for name in ("x", "weight", "scale", "bias")) == 966386398


def test_saving_what_was_opened_changes_no_byte():
    assert notebooks.dumps(notebooks.load(VERSION_1)).splitlines() == (
        VERSION_1.read_bytes().splitlines()
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_is_the_same(encoding):
    text = VERSION_1.read_text("utf-8")
    saved = text.replace("\n", "\r\n").encode(encoding)
    assert notebooks.dumps(notebooks.loads(saved)) == text.encode()


def test_an_edit_changes_one_line():
    before = of(note("intro", "one\ntwo\nthree"), pad("pad1", mode="edge"))
    after = notebooks.change(before, "intro", text="one\n2\nthree")
    after = notebooks.change(after, "pad1", case=before["pad1"].case | {"mode": "reflect"})
    lines = (notebooks.dumps(each).decode().splitlines() for each in (before, after))
    added = [line.strip("+ ,") for line in difflib.ndiff(*lines) if line.startswith("+")]
    assert added == ['"2"', '"mode": "reflect"']


@given(st.text(max_size=200), st.text(st.characters(), max_size=300))
def test_any_text_survives(title, text):
    opened = notebooks.loads(notebooks.dumps(of(note("a", text), title=title)))
    assert (opened.title, opened["a"].text) == (title, text)


def file(*cells, **more):
    return json.dumps({"format": "npunb", "version": 1, "cells": cells, **more})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "damaged"),
        (file(pad("a"))[:-9], "damaged"),
        ("{\n<<<<<<< HEAD\n", "unfinished merge"),
        (b"\x93NUMPY\xff\xfe", "not a notebook"),
        ('{"cells": [], "nbformat": 4}', "not a notebook"),
        (file(version="1"), "its version is '1', not a whole number"),
        (file(title="a").replace('a"}', 'é"}').encode("cp1252"), "not saved as UTF-8"),
        (file(title="a")[:-1] + ', "title": "b"}', "'title' is given twice"),
        (file(version=3), "version 3.*newer"),
        (file(pad("a"), pad("a")), "two cells are named a"),
        (file({"id": "a", "kind": "code"}), "cell 1: unknown kind of cell 'code'"),
        (file(pad("import os")), "cell 1: id: .* is not a name"),
        (file(pad("a") | {"colour": 1}), "unknown key"),
        (file(uploads={"0" * 64: "AAAA"}), "checksum"),
        (file(*(note(f"n{i}", "") for i in range(501))), "limit of 500"),
        (file(pad("a", value=json.loads("[" * 40 + "]" * 40))), "nested past the limit"),
        ("[" * 100_000, "nested past the limit"),
        ("[" + "0," * (document.MAX_ITEMS + 1), "listed items"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_gets_a_message(text, message):
    with pytest.raises(CaseError, match=message):
        notebooks.loads(text)


def test_uploads_are_limited_and_leave_with_their_cell(monkeypatch):
    opened = notebooks.load(VERSION_1)
    assert b'"uploads"' not in notebooks.dumps(notebooks.delete(opened, "dump"))
    monkeypatch.setattr(document, "MAX_UPLOAD_BYTES", 59)
    with pytest.raises(CaseError, match="past a notebook's limit"):
        notebooks.add(opened, tensor("more"))


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            if key != "values":
                yield from places(item, (*path, key))


ODD = [None, True, -1, 0, 2, 2**62, 1e308, float("nan"), "", "edge", "intro", "bool", [], {}]
ODD += [[0], [-1, -1], [2**40, 2**40], {"cell": "pool"}, [{"cell": "special"}], "{{edge.x}}"]


@settings(max_examples=120)
@given(st.sampled_from([*places(json.loads(VERSION_1.read_bytes()))]), st.sampled_from(ODD))
def test_any_file_runs_and_exports_or_gets_our_own_message(path, value):
    data = place = json.loads(VERSION_1.read_bytes())
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    try:
        opened = notebooks.loads(json.dumps(data))
    except CaseError:
        return
    assert len(notebooks.run(opened)) == sum(cell.kind != "note" for cell in opened.cells)
    compile(notebooks.export(opened, "py"), "export", "exec")
    assert notebooks.dumps(notebooks.loads(notebooks.dumps(opened))) == notebooks.dumps(opened)
