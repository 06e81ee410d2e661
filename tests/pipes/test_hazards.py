from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import Place, hazards
from npu_ops.analysis.ordering import switch_off, syncs
from npu_ops.core.steps import Access, Flag, Step
from npu_ops.core.sync import insert_syncs
from tests.pipes.pipe_programs import (
    brute_force,
    op,
    program_of,
    random_programs,
    two_rounds_of_add,
)

DATA = [(0, 64)]
LOADED, USED = Flag("MTE2", "V", 0), Flag("V", "MTE2", 0)


def found(program, **options):
    return [(hazard.kind, *hazard.steps) for hazard in hazards(program, **options)]


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("RAW", dict(writes=DATA), dict(reads=[(32, 96)])),
        ("WAR", dict(reads=DATA), dict(writes=[(32, 96)])),
        ("WAW", dict(writes=DATA), dict(writes=[(32, 96)])),
    ],
)
def test_a_race_names_both_steps_and_the_bytes_and_a_flag_cures_it(kind, first, second):
    (hazard,) = hazards(program_of(op("MTE2", **first), op("V", **second)))
    assert (hazard.kind, hazard.steps, hazard.severity) == (kind, (0, 1), "error")
    assert hazard.place == Place("ub", 0, "UB", 32, 64)
    assert all(text in hazard.message for text in ("(MTE2,", "(V,", "UB bytes 32..63"))
    cured = program_of(op("MTE2", **first, sets=(LOADED,)), op("V", **second, waits=(LOADED,)))
    assert found(cured) == []


def test_two_reads_and_neighbouring_bytes_do_not_race():
    assert found(program_of(op("MTE3", DATA), op("V", DATA), op("MTE2", [], [(64, 96)]))) == []


def test_two_copies_on_one_pipe_need_a_barrier():
    load = op("MTE2", [], DATA)
    assert found(program_of(load, load)) == [("WAW", 0, 1)]
    assert found(program_of(load, load._replace(barrier="pipe"))) == []


def test_a_barrier_on_all_pipes_orders_every_later_step():
    load, use = op("MTE2", [], DATA), op("V", DATA)
    assert found(program_of(load, op("S", barrier="pipe"), use)) == [("RAW", 0, 2)]
    assert found(program_of(load, op("S", barrier="all"), use)) == []


@pytest.mark.parametrize(("pipe", "strict"), [("V", [("RAW", 0, 1)]), ("M", []), ("S", [])])
def test_computing_pipes_order_themselves_and_v_has_a_switch(pipe, strict):
    program = program_of(op(pipe, [], DATA), op(pipe, DATA))
    assert found(program) == []
    assert found(program, vector_in_order=False) == strict


def test_a_wait_with_no_set_is_a_deadlock():
    assert found(program_of(op("MTE2"), op("V", waits=(LOADED,)))) == [("deadlock", 1)]
    assert found(program_of(op("V", waits=(LOADED,)), op("MTE2", sets=(LOADED,)))) == []


def test_a_cycle_of_waits_is_one_deadlock():
    load, use = op("MTE2", waits=(USED,), sets=(LOADED,)), op("V", waits=(LOADED,), sets=(USED,))
    assert found(program_of(load, use)) == [("deadlock", 0, 1)]


def test_a_set_with_no_wait_is_a_warning():
    (hazard,) = hazards(program_of(op("MTE2", sets=(LOADED,)), op("V")))
    assert (hazard.kind, hazard.flag, hazard.severity) == ("unpaired_set", LOADED, "warning")


def test_a_flag_may_be_set_again_only_after_its_wait_in_program_order():
    load, use = op("MTE2", sets=(LOADED,)), op("V", waits=(LOADED,))
    assert found(program_of(load, load, use, use)) == [("double_set", 0, 1)]
    assert found(program_of(load, use, load, use)) == []


def test_a_wait_on_s_holds_back_every_pipe():
    ready = Flag("MTE2", "S", 0)
    load, wait, use = op("MTE2", [], DATA, sets=(ready,)), op("S", waits=(ready,)), op("V", DATA)
    assert found(program_of(load, wait, use)) == []
    assert found(program_of(load, use, wait)) == [("RAW", 0, 1)]
    assert found(program_of(wait, load)) == [("deadlock", 0)]


def test_the_compiler_orders_s_with_the_other_pipes():
    program = program_of(op("V", [], DATA), op("S", DATA))
    assert found(program) == []
    assert found(program, vector_in_order=False) == [("RAW", 0, 1)]
    assert found(replace(program, auto_sync=False)) == [("RAW", 0, 1)]


def test_interleaved_runs_do_not_race():
    def rows(pipe, offset):
        return Step(pipe, 0, "", (Access("write", "ub", 32, offset=offset, runs=4, stride=64),))

    assert found(program_of(rows("MTE2", 0), rows("V", 32))) == []
    assert found(program_of(rows("MTE2", 0), rows("V", 200))) == [("WAW", 0, 1)]


def test_1500_steps_without_their_flags_give_one_hazard_for_each_pair_of_lines():
    x = {"shape": [500 * 128], "dtype": "float16"}
    tiling = {"blockDim": 1, "tileLength": 128, "bufferNum": 2}
    program = npu_ops.plan({"op": "add", "x": x, "y": x, "tiling": tiling}).tiling.program(
        0, 0, 500
    )
    got = hazards(switch_off(program, syncs(program)))
    assert len(program.steps) == 1500
    assert Counter(hazard.kind for hazard in got) == {"RAW": 2, "WAR": 2, "WAW": 1}
    assert {hazard.times for hazard in got} == {500, 498}


@pytest.mark.parametrize(
    ("flag", "kinds", "want"),
    [
        (None, (), set()),
        (("MTE3", "V", 1), ("set", "wait"), {("WAR", 3, 6)}),
        (
            ("V", "MTE2", 1),
            ("set", "wait"),
            {("WAR", 2, 4), ("WAR", 2, 5), ("WAW", 0, 4), ("WAW", 1, 5)},
        ),
        (("MTE2", "V", 1), ("set",), {("deadlock", 2)}),
        (("V", "MTE3", 2), ("wait",), {("RAW", 6, 7), ("unpaired_set", 6)}),
    ],
)
def test_deleting_syncs_from_two_rounds_of_add(flag, kinds, want):
    program = insert_syncs(two_rounds_of_add())
    off = [sync for sync in syncs(program) if sync.flag == flag and sync.kind in kinds]
    assert set(found(switch_off(program, off))) == want


def assert_agrees_with_brute_force(program, vector_in_order=True):
    got = hazards(program, vector_in_order)
    races = {(hazard.kind, *hazard.steps) for hazard in got if hazard.place}
    hangs = any(hazard.kind == "deadlock" for hazard in got)
    doubled = {hazard.flag for hazard in got if hazard.kind == "double_set"}
    every, *faults = brute_force(program, vector_in_order)
    assert races <= every and bool(races) == bool(every) and [hangs, doubled] == faults
    return got


@given(random_programs())
def test_removing_any_set_or_wait_is_caught(program):
    program = insert_syncs(program)
    for sync in syncs(program):
        got = assert_agrees_with_brute_force(switch_off(program, [sync]), False)
        want = "deadlock" if sync.kind == "set" else "unpaired_set"
        assert want in {hazard.kind for hazard in got}


@given(random_programs(pipes=("MTE2", "V", "MTE3"), most=10), st.data(), st.booleans())
def test_arbitrary_flags_and_barriers_agree_with_brute_force(program, data, vector_in_order):
    steps = list(program.steps)
    index = st.integers(0, len(steps) - 1)
    for a, b, event in data.draw(st.lists(st.tuples(index, index, st.integers(0, 1)), max_size=8)):
        if steps[a].pipe != steps[b].pipe:
            flag = Flag(steps[a].pipe, steps[b].pipe, event)
            steps[a] = steps[a]._replace(sets=(*steps[a].sets, flag))
            steps[b] = steps[b]._replace(waits=(*steps[b].waits, flag))
    for at, barrier in data.draw(st.dictionaries(index, st.sampled_from(["pipe", "all"]))).items():
        steps[at] = steps[at]._replace(barrier=barrier)
    assert_agrees_with_brute_force(replace(program, steps=tuple(steps)), vector_in_order)
