from itertools import product

import numpy as np
import pytest

from npu_ops import notebook as notebooks
from npu_ops.notebook import edits, exercises, facts
from npu_ops.notebook.lessons import EXAMPLE, LESSONS, ON_TILING, lesson
from npu_ops.notebook.settings import settings, with_settings

each_lesson = pytest.mark.parametrize("name", ON_TILING)


def turned(notebook, cell, changes):
    return edits.put(notebook, with_settings(notebook[cell], changes))


def solved(notebook):
    return all(m.met for m in exercises.marks(notebooks.Evaluation(notebook), notebook["exercise"]))


def fact(name, cell, changes, what, about=None):
    evaluation = notebooks.Evaluation(turned(lesson(name), cell, changes))
    return facts.fact(evaluation, about or cell, what)


@each_lesson
def test_it_runs_unsolved_and_is_solved_when_repaired(name):
    given = lesson(name)
    repaired = turned(given, "broken", given["exercise"].solution)
    for notebook, status in ((given, "unsolved"), (repaired, "solved")):
        outcomes = {each.cell: each for each in notebooks.run(notebook)}
        assert outcomes["exercise"].status == status
        assert not any(each.fails or each.status == "error" for each in outcomes.values())
        assert "Fix:" not in outcomes["broken"].summary
    assert not solved(exercises.reset(repaired, given["exercise"]))
    assert solved(exercises.solve(given, given["exercise"]))


@each_lesson
def test_an_exercise_is_not_solved_by_changing_the_problem(name):
    given = lesson(name)
    repaired, case = exercises.solve(given, given["exercise"]), given["broken"].case
    smaller = [*case["x"]["shape"][:-1], 2]
    source = given["broken"].inputs.get("x")
    shapes = {f"{each}.shape": smaller for each in "xy" if each in case}
    for notebook in (given, repaired):
        assert not solved(turned(notebook, "broken", {"soc": "910B4"}))
        if source:
            assert not solved(notebooks.change(notebook, source.cell, shape=smaller, values=None))
        else:
            assert not solved(turned(notebook, "broken", shapes))
        if "tiling" in case:
            assert not solved(turned(notebook, "broken", {"tiling": None}))
            for field in case["tiling"]:
                assert not solved(turned(notebook, "broken", {f"tiling.{field}": None}))
    assert not solved(notebooks.delete(given, "broken"))


@pytest.mark.parametrize("name", [*LESSONS, EXAMPLE])
def test_every_cited_figure_exists_for_every_choice(name):
    given = lesson(name)
    choices = [
        turned(given, cell.id, {path: value})
        for cell in given.cells
        if cell.kind == "operator" and cell.id != "broken"
        for path, values in cell.knobs.items()
        for value in values
    ]
    texts = [getattr(cell, key, "") for cell in given.cells for key in ("text", "hint")]
    for notebook, text in product([given, *choices], texts):
        assert "(no " not in facts.cite(notebooks.Evaluation(notebook), text)
    evaluation = notebooks.Evaluation(given)
    for cell in given.cells:
        if cell.kind == "operator":
            assert cell.knobs.keys() <= settings(cell, evaluation.plan(cell.id).case).keys()


@pytest.mark.parametrize(
    ("name", "cell", "changes", "what", "expected"),
    [
        ("why-tile", "demo", {"tiling.tileLength": 24}, "UB.reserved", 2 * 24 * 4),
        ("cores-and-tails", "demo", {"tiling.blockDim": 4}, "most_stored", 8 * 4),
        ("cores-and-tails", "demo", {"tiling.blockDim": 5}, "most_stored", 24),
        ("cores-and-tails", "demo", {"tiling.blockDim": 6}, "most_stored", 24),
        ("alignment", "demo", {"tiling.tileLength": 20}, "errors", 1),
        ("alignment", "demo", {"tiling.tileLength": 24}, "errors", 0),
        ("alignment", "demo", {"tiling.tileLength": 24, "x.dtype": "float16"}, "errors", 1),
        ("alignment", "broken", {"x.dtype": "float32", "y.dtype": "float32"}, "errors", 0),
        ("double-buffering", "demo", {"tiling.tileLength": 24576}, "double_buffering_gain", 1),
        ("double-buffering", "demo", {"tiling.tileLength": 24576}, "errors", 0),
        ("double-buffering", "budget", {"tiling.bufferNum": 2}, "UB.reserved", 2 * 2 * 24 * 4),
        ("double-buffering", "broken", {"tiling.bufferNum": 1}, "UB.reserved", 384),
        ("set-and-wait", "broken", {}, "flag_pairs", 2),
        ("pad-modes", "demo", {"x.dtype": "int32"}, "engine", "AI_CPU"),
        ("pad-modes", "demo", {"x.dtype": "int32", "mode": "constant"}, "engine", "AI_CORE"),
        ("pad-modes", "broken", {"inputs.x.dtype": "float16"}, "x.error", 1),
        ("adaptive-windows", "switch", {"output_size": [1, 1, 2]}, "template", "big_pool"),
        ("adaptive-windows", "broken", {"output_size": [1, 1, 6]}, "template", "big_pool"),
        ("cube", "demo", {}, "tiles", (64 // 32) * (32 // 16)),
        ("cube", "demo", {}, "tiling.kAL1", 144),
        ("cube", "broken", {}, "L0A.reserved", 2 * 64 * 144 * 2),
        ("quantized", "demo", {"inputs.x.scale": 0.0475}, "x.clipped", 0),
        ("quantized", "demo", {"inputs.x.scale": 0.025}, "x.clipped", 3),
        (
            "quantized",
            "demo",
            {"inputs.x.scale": 0.025, "inputs.x.zero_point": -128},
            "x.clipped",
            0,
        ),
    ],
)
def test_what_the_text_promises_happens(name, cell, changes, what, expected):
    assert fact(name, cell, changes, what) == expected


def test_the_lecturers_answers_are_judged_as_the_manual_says():
    for length, unmet in (
        (48, "overflow"),
        (24, "misaligned"),
        (16, "At most 6"),
        (32, "All goals"),
    ):
        notebook = turned(lesson("double-buffering"), "broken", {"tiling.tileLength": length})
        assert unmet in next(o.summary for o in notebooks.run(notebook) if o.cell == "exercise")


def test_each_pair_of_the_flags_lesson_is_needed():
    for pair in ("MTE2_V x", "V_MTE3 y", "V_MTE2 x", "MTE3_V y"):
        assert fact("set-and-wait", "demo", {"dropped_flags": [pair]}, "hazards")


def test_each_bug_leaves_its_own_print():
    for cores, loops, bad in ((3, 3, 24), (3, 2, 48), (4, 2, 32), (4, 3, 0)):
        changes = {"tiling.blockDim": cores, "tiling.loopCount": loops}
        assert fact("fingerprints", "demo", changes, "mismatches", "prints") == bad


def test_the_quantized_blur_is_the_real_one():
    evaluation = notebooks.Evaluation(lesson("quantized"))
    real, taps = np.pad(evaluation.values("real")[0][0, 0], 1), np.outer([1, 2, 1], [1, 2, 1]) / 16
    blur = [[(real[i : i + 3, j : j + 3] * taps).sum() for j in range(6)] for i in range(5)]
    np.testing.assert_allclose(evaluation.values("blur")[0][0, 0], blur, rtol=2e-3)
    assert "lie on the border" in evaluation.examination("same").report.summary


def test_every_exported_lesson_runs_in_a_real_kernel(tmp_path):
    nbformat, nbclient = (pytest.importorskip(name) for name in ("nbformat", "nbclient"))
    joined = nbformat.v4.new_notebook()
    for name in [*LESSONS, EXAMPLE]:
        exported = nbformat.reads(notebooks.export(lesson(name), "ipynb").decode(), 4)
        nbformat.validate(exported)
        # One kernel serves all, and no lesson may lean on the names of the one before.
        joined.cells += [nbformat.v4.new_code_cell("%reset -f")]
        joined.cells += [cell for cell in exported.cells if cell.cell_type == "code"]
    for number, cell in enumerate(joined.cells):
        cell.id = f"cell-{number}"
    nbclient.NotebookClient(
        joined, timeout=600, resources={"metadata": {"path": tmp_path}}
    ).execute()
    drawing = [cell for cell in joined.cells if "views.render" in cell.source]
    kinds = [{kind for each in cell.outputs for kind in each.get("data", ())} for cell in drawing]
    assert all("text/html" in each for each in kinds)
    assert sum("application/vnd.plotly.v1+json" in each for each in kinds) >= 2 * len(LESSONS)
