import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Flag, Program, Step, lay_out
from npu_ops.core.sync import insert_syncs, needed_edges
from npu_ops.core.sync_queue import AIVCore, CoreType, OpSyncQueue, PipeType, instructions
from tests.pipes.pipe_programs import (
    UB,
    brute_force,
    event_graph,
    op,
    program_of,
    random_programs,
    two_rounds_of_add,
)


def test_an_order_known_through_a_third_pipe_needs_no_flag():
    middle, top = [(200, 300)], [(500, 600)]
    program = program_of(
        op("MTE2", [(0, 100)], [(101, 199)]),
        op("MTE2", middle, middle),
        op("V", middle, middle),
        op("V", top, top),
        op("MTE3", top, [(0, 100)]),
    )
    assert needed_edges(program) == [(1, 2), (3, 4)]
    assert brute_force(insert_syncs(program)) == (set(), False, set())


def test_what_a_pipe_learns_after_the_producer_does_not_travel():
    a, b = [(0, 10)], [(10, 20)]
    program = program_of(op("MTE2", [], a), op("V", [], b), op("V", a), op("MTE3", [*a, *b]))
    assert needed_edges(program) == [(0, 2), (1, 3), (0, 3)]


def feeding(loads):
    """Loads 0, 1, ... feed steps 18, 19, ... one to one."""
    spans = [[(i * 10, i * 10 + 10)] for i in range(loads)]
    filler = [op("S")] * (18 - loads)
    return program_of(*(op("MTE2", [], s) for s in spans), *filler, *(op("V", s) for s in spans))


def test_an_empty_pool_merges_the_first_two_edges():
    steps = insert_syncs(feeding(8)).steps
    assert steps[0].sets == steps[19].waits == ()
    assert steps[1].sets == steps[18].waits == (Flag("MTE2", "V", 2),)
    assert steps[7].sets == steps[25].waits == (Flag("MTE2", "V", 1),)


def test_ten_open_edges_share_seven_ids():
    program = insert_syncs(feeding(10))
    assert sorted(flag.id for step in program.steps for flag in step.sets) == [1, 2, 3, 4, 5, 6, 7]
    assert program.steps[1].sets == program.steps[18].waits
    assert brute_force(program) == (set(), False, set())


def test_two_rounds_of_add_get_the_vendors_line_of_syncs():
    line = " ".join(map(str, instructions(insert_syncs(two_rounds_of_add()))))
    assert line.replace("PIPE_", "").replace("SYNC_SRC ", "+").replace("SYNC_DST ", "-") == (
        "0 1 +MTE2,V,1 -MTE2,V,1 2 +V,MTE3,1 +V,MTE2,1 -V,MTE3,1 3 +MTE3,V,1 -V,MTE2,1 4 5 "
        "+MTE2,V,2 -MTE2,V,2 -MTE3,V,1 6 +V,MTE3,2 -V,MTE3,2 7"
    )


@pytest.mark.parametrize(
    ("pipe", "barriers", "want"), [("V", True, "pipe"), ("V", False, None), ("S", True, None)]
)
def test_a_dependency_within_a_pipe_is_a_barrier(pipe, barriers, want):
    program = program_of(op(pipe, [], [(0, 8)]), op(pipe, [(0, 8)]))
    synced = insert_syncs(program, barriers=barriers)
    assert [step.barrier for step in synced.steps] == [None, want]
    assert ("BAR.V PIPE_V,PIPE_V,-1" in map(str, instructions(synced))) == bool(want)


@pytest.mark.parametrize(
    ("memory", "mode", "edges"), [("GM", "read", [(0, 1)]), ("GM", "write", []), ("UB", "read", [])]
)
def test_in_global_memory_the_same_buffer_is_enough(memory, mode, edges):
    store = Step("MTE3", 0, "store", (Access("write", "w", 32),))
    other = Step("MTE2", 0, "other", (Access(mode, "w", 32, offset=64),))
    assert needed_edges(Program(lay_out([Allocation("w", memory, 128)]), (store, other))) == edges


@given(random_programs(most=40))
def test_inserted_syncs_leave_only_writes_within_one_pipe_unordered(program):
    races, hangs, _ = brute_force(insert_syncs(program), vector_in_order=False)
    assert not hangs
    for kind, earlier, later in races:
        assert (kind, program.steps[earlier].pipe) == ("WAW", program.steps[later].pipe)


def test_a_sync_queue_has_the_vendors_keys_and_text():
    queue = OpSyncQueue(PipeType.PIPE_MTE2, PipeType.PIPE_V, CoreType.AIV, CoreType.AIC, 1)
    record = dict(pipe_id=4, trig_pipe=1, core_type=0, tri_core_type=1, event_id=1)
    record |= dict(set_aiv_core=-1, wait_aiv_core=-1, gm_buf_id=0, offset=[])
    assert queue.to_json() == record
    assert OpSyncQueue.from_json(record) == OpSyncQueue.from_json({"sync_queue": record}) == queue
    assert queue.dump() == "PIPE_MTE2,PIPE_V,1"
    assert OpSyncQueue.from_dump(" PIPE_FIX, PIPE_M, -1\n").dump() == "PIPE_FIX,PIPE_M,-1"


def test_a_sync_queue_keeps_values_that_are_out_of_range():
    queue = OpSyncQueue(pipe=99, set_aiv_core=AIVCore.AIV1, gm_buf_id=3, offset=(0, 64))
    assert OpSyncQueue.from_json(queue.to_json()) == queue
    with pytest.raises(CaseError, match="pipe 99 has no name"):
        queue.dump()


@pytest.mark.parametrize(
    ("read", "given_", "cause"),
    [
        (OpSyncQueue.from_json, {"pipe_id": 1}, "lacks trig_pipe"),
        (OpSyncQueue.from_json, [], "JSON object"),
        (OpSyncQueue.from_json, OpSyncQueue().to_json() | {"event_id": "1"}, "event_id"),
        (OpSyncQueue.from_json, OpSyncQueue().to_json() | {"offset": 0}, "offset"),
        (OpSyncQueue.from_dump, "PIPE_MTE2,PIPE_V", "expected text such as"),
        (OpSyncQueue.from_dump, "PIPE_MTE,PIPE_V,1", "unknown pipe"),
    ],
)
def test_a_malformed_sync_queue_names_the_cause(read, given_, cause):
    with pytest.raises(CaseError, match=cause):
        read(given_)


@given(st.lists(st.tuples(st.sampled_from(["MTE2", "V", "S"]), st.integers(0, 9)), max_size=12))
def test_the_recorder_keeps_every_order_it_is_asked_for(wishes):
    """Also when a later step waits for an earlier one than its predecessor did."""
    recorder = Recorder(UB, 0, range(1))
    for number, (pipe, earlier) in enumerate(wishes):
        recorder.step(pipe, "step", after=earlier if earlier < number else None)
    before = event_graph(recorder.program(), vector_in_order=False)

    def past(event):
        return before[event].union(*map(past, before[event]))

    for number, (pipe, earlier) in enumerate(wishes):
        if earlier < number and wishes[earlier][0] != pipe:
            assert ("end", earlier) in past(("start", number))
