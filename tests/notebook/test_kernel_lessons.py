"""The course in real Ascend C. Any right repair counts, so each lesson gets a second one here."""

import pytest

import npu_ops
from npu_ops import notebook as notebooks
from npu_ops.notebook import edits, exercises, repairs, starters
from npu_ops.notebook.lessons import IN_ASCEND_C, IN_PRACTICE, ON_TILING, lesson
from npu_ops.views import approval

LAST_STORE = "DataCopyPad(yGm, part, one);  // this core's part"
OTHER_REPAIRS = {
    "first-add": {
        "// 2. Compute.": "for (int i = 0; i < total; i++) yLocal.SetValue(i, yGm.GetValue(i));"
    },
    "block-index": {"first = 0;": "first = total - (GetBlockIdx() + 1) * share;"},
    "the-tail": {
        "xGm, total);": "xGm, (total + 7) / 8 * 8);",
        "DataCopy(yGm, local, total);": (
            "for (int i = 0; i < total; i++) yGm.SetValue(i, local.GetValue(i));"
        ),
    },
    "queues": {
        "Queue, BUFFERS,": "Queue, 3,",
        "outQueue.FreeTensor(yLocal);": "outQueue.FreeTensor(yLocal); inQueue.FreeTensor(xLocal);",
    },
    "junk-lanes": {
        "pad{false, 0, 0, 0};": (
            "pad{true, 0, uint8_t(-total % 8), 0};"
            "Duplicate(xLocal, 0.0f, LANES); PipeBarrier<PIPE_ALL>();"
        )
    },
    "sum-across-cores": {
        LAST_STORE: """
            GlobalTensor<float> slots;
            slots.SetGlobalBuffer((__gm__ float*)workspace);
            DataCopyPad(slots[GetBlockIdx()], part, one);
            SyncAll();
            if (GetBlockIdx() != 0) return;
            DataCopy(xLocal, slots, (GetBlockNum() + 7) / 8 * 8);
            PipeBarrier<PIPE_ALL>();
            ReduceSum(part, xLocal, part, GetBlockNum());
            PipeBarrier<PIPE_ALL>();
            DataCopyPad(yGm, part, one);"""
    },
    "host-tiling": {
        "total / PER_CORE": "std::max(total / PER_CORE, 1u)",
        "min(first + data.share, data.total)": (
            "GetBlockIdx() + 1 == GetBlockNum() ? data.total : first + data.share"
        ),
    },
}


def edited(notebook, changes):
    files = notebook["broken"].files
    for old, new in changes.items():
        assert any(old in text for text in files.values()), old
        files = {name: text.replace(old, new) for name, text in files.items()}
    return notebooks.approved(notebooks.change(notebook, "broken", files=files))


def unmet(notebook):
    marks = exercises.marks(notebooks.Evaluation(notebook), notebook["exercise"])
    return [mark.now for mark in marks if not mark.met]


def solution(name):
    return exercises.solve(lesson(name), lesson(name)["exercise"])


@pytest.mark.parametrize("name", IN_ASCEND_C)
def test_it_is_unsolved_as_given_and_solved_by_two_repairs(name):
    given, ours, other = lesson(name), solution(name), edited(lesson(name), OTHER_REPAIRS[name])
    outcomes = notebooks.run(given)
    assert {each.cell: each.status for each in outcomes}["exercise"] == "unsolved"
    assert not any(each.fails or each.status == "error" for each in outcomes)
    assert unmet(ours) == unmet(other) == []
    assert exercises.reset(ours, given["exercise"])["broken"].files == given["broken"].files
    assert notebooks.loads(notebooks.dumps(ours)).cells == ours.cells


@pytest.mark.parametrize(
    ("name", "solved", "changes", "left"),
    [
        ("first-add", False, {"xLocal, yLocal, total": "xLocal, xLocal, total"}, "wrong_values"),
        ("first-add", True, {"PipeBarrier<PIPE_ALL>();": ""}, "race"),
        ("the-tail", True, {"total * sizeof(float);": "21 * sizeof(float);"}, "gm_"),
        ("the-tail", True, {"Pad(local, xGm, row, noPad)": "(local, xGm, total)"}, "tail_dropped"),
        ("queues", False, {"BUFFERS = 1": "BUFFERS = 2"}, "deadlock"),
        ("queues", True, {"BUFFERS = 2": "BUFFERS = 1"}, "1"),
        ("sum-across-cores", True, {"SyncAll();": "PipeBarrier<PIPE_ALL>();"}, "core_race"),
        ("host-tiling", True, {"(total + cores - 1) / cores": "total / cores"}, "unwritten"),
        ("junk-lanes", True, {"ReduceSum(": "ReduceSum(("}, "compile_error"),
    ],
)
def test_half_a_repair_is_none(name, solved, changes, left):
    assert any(
        left in now for now in unmet(edited(solution(name) if solved else lesson(name), changes))
    )


def test_the_last_lesson_keeps_its_promises():
    one_core = edited(solution("host-tiling"), {"chip.GetCoreNumAiv()": "1u"})["broken"]
    large = one_core.whole_case | {"inputs": {"x": {"shape": [10**6], "dtype": "float32"}}}
    assert [each.id for each in npu_ops.execute(large).advice] == ["idle_cores"]
    assert npu_ops.search(solution("host-tiling")["broken"].whole_case, "exp", shapes=40).ok


def test_only_the_source_is_marked():
    given, exercise = lesson("the-tail"), lesson("the-tail")["exercise"]
    easy = repairs.show(given, exercise, exercise.calls[1])
    assert notebooks.Evaluation(easy).plan("broken").ok
    assert unmet(notebooks.change(easy, "broken", reference="none")) == unmet(given)
    assert not unmet(repairs.show(solution("the-tail"), exercise, exercise.calls[2]))


def test_an_exercise_compiles_nothing_that_waits_for_a_click():
    given = solution("first-add")
    files = {name: f"{text}// from a stranger" for name, text in given["broken"].files.items()}
    assert set(unmet(notebooks.change(given, "broken", files=files))) == {
        "the source has not been compiled"
    }
    assert not approval.is_approved(files, {})
    macros = given["exercise"].given | {"defines.DataCopy": "from a stranger"}
    assert not unmet(notebooks.change(given, "exercise", given=macros))


def test_a_teacher_makes_an_exercise_of_a_kernel():
    bare = notebooks.delete(lesson("first-add"), "exercise")
    made = starters.exercise(notebooks.Evaluation(bare), bare["broken"]).replace(id="exercise")
    assert unmet(edits.add(bare, made))
    repaired = edits.add(notebooks.delete(solution("first-add"), "exercise"), made)
    made = made.replace(**exercises.taken(notebooks.Evaluation(repaired), made, True))
    assert not unmet(exercises.solve(edits.add(bare, made), made))


def test_the_lessons_on_tiling_lead_to_every_one():
    assert IN_PRACTICE.keys() <= ON_TILING.keys()
    assert {name for names in IN_PRACTICE.values() for name in names} == IN_ASCEND_C.keys()
