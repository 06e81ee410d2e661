import json
from itertools import pairwise

import pytest
from hypothesis import given

import npu_ops
from harness.profiles import errors
from npu_ops.analysis.cycles import cycle_model
from npu_ops.analysis.ordering import switch_off, syncs
from npu_ops.analysis.timeline import estimate, play
from npu_ops.analysis.trace import trace_json
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.chips import chip
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Step, Work, elide, lay_out
from npu_ops.core.sync import insert_syncs
from tests.pipes.pipe_programs import brute_force, random_programs

A2 = cycle_model(chip("910b"))


def add(tiles, tile=4096, cores=1, buffers=1):
    x = {"shape": [cores * tiles * tile], "dtype": "float16"}
    tiling = dict(blockDim=cores, blockLength=tiles * tile, tileLength=tile, bufferNum=buffers)
    return npu_ops.plan({"op": "add", "x": x, "y": x, "tiling": tiling})


@pytest.mark.parametrize(
    ("soc", "pipe", "access", "work", "streaming", "start_up"),
    [
        ("910b", "MTE2", ("write", "UB", 11000), Work(), 100, 550),
        ("910b", "MTE2", ("write", "UB", 110), Work(copies=100), 2100, 0),
        ("950", "MTE3", ("read", "UB", 12800), Work(), 100, 170),
        ("910b", "MTE1", ("write", "L0A", 25600), Work(), 124, 0),
        ("910b", "MTE1", ("write", "L0B", 25600), Work(), 224, 0),
        ("910b", "M", ("write", "L0C", 32), Work("mmad", 128 * 256 * 64, 2), 512, 61),
        ("950", "M", ("write", "L0C", 32), Work("mmad", 16 * 16 * 64, 4), 64, 92),
        ("910b", "FIX", ("read", "L0C", 32), Work(elements=3200), 100, 0),
        ("910b", "V", ("write", "UB", 32), Work("add", 4096, 2), 54, 0),
        ("950", "V", ("write", "UB", 32), Work("exp", 1600, 4), 231, 0),
        ("910b", "S", ("write", "UB", 32), Work("add", 10), 340, 0),
    ],
)
def test_cycles_of_each_pipe(soc, pipe, access, work, streaming, start_up):
    mode, memory, size = access
    step = Step(pipe, 0, "", (Access(mode, "b", size),), work)
    program, model = Program((Allocation("b", memory, size),), (step,)), cycle_model(chip(soc))
    assert model.cycles(program, step, idle=False) == pytest.approx(streaming)
    assert model.cycles(program, step, idle=True) == pytest.approx(streaming + start_up)


@given(random_programs())
def test_the_timeline_keeps_every_order_that_the_flags_promise(program):
    program = insert_syncs(program)
    trial = FlagTrial(program, A2)
    bars = trial.timeline.bars
    for _, earlier, later in brute_force(switch_off(program, syncs(program)))[0]:
        assert bars[earlier].end <= bars[later].start
    for pipe in trial.timeline.pipes:
        lane = [bars[n] for n, step in enumerate(program.steps) if step.pipe == pipe]
        assert all(a.end <= b.start for a, b in pairwise(lane))


def test_one_buffer_overlaps_the_store_and_two_overlap_everything():
    plan = add(8)
    for slots, waits_for in ((1, 2), (2, 1)):
        program = plan.tiling.program(0, 0, 8, slots)
        played = play(program, A2).bars
        bar = {(s.pipe, s.iteration): played[n] for n, s in enumerate(program.steps)}
        assert bar["MTE2", 3].start >= bar["V", waits_for].end
        assert bar["MTE2", 3].start < bar["MTE3", 2].end
        assert (bar["MTE2", 3].start < bar["V", 2].end) == (slots == 2)


def test_single_buffering_costs_load_plus_add_for_each_tile():
    guess = estimate(add(10**6))
    assert guess.core_us == pytest.approx(10**6 * (550 + 16384 / 110 + 54) / 1850, rel=1e-4)
    assert (guess.limit, guess.tiles, guess.played) == ("MTE2", 10**6, 24)


@pytest.mark.parametrize("slots", [1, 2, 3, 4])
def test_an_extrapolated_task_is_close_to_one_played_whole(slots):
    plan = add(400, tile=8192)
    guess = estimate(plan, slots)
    whole = play(plan.tiling.program(0, 0, 400, slots), guess.model)
    assert guess.core_us == pytest.approx(guess.model.microseconds(whole.end), rel=0.05)


def test_many_cores_are_limited_by_global_memory():
    guess = estimate(add(100, tile=16384, cores=48), 2)
    carried = 48 * 100 * 16384 * 6 / 1.5e6
    assert (guess.limit, guess.task_us) == ("GM", pytest.approx(guess.launch_us + carried))


def test_an_estimate_says_when_its_buffers_do_not_fit():
    plan = add(4, tile=20000)
    assert (estimate(plan, 1).overflows, estimate(plan, 2).overflows) == ({}, {"UB": 240000})


def test_what_cannot_be_estimated_says_why():
    with pytest.raises(npu_ops.CaseError, match="1 to 4 buffers"):
        estimate(add(4), 0)
    with pytest.raises(npu_ops.CaseError, match="matrix"):
        estimate(npu_ops.plan({"op": "flip", "x": {"shape": [4], "dtype": "int8"}}))


def product(slots, rounds, depth):
    """Two nested loops around a load to L0A and a multiply, with `rounds` choosing the indices."""
    buffers = [Allocation("a", "L0A", 16384, slots, True), Allocation("c", "L0C", 32, queue=True)]
    recorder = Recorder(lay_out(buffers), 0, range(1))
    for outer, many in rounds(30):
        for inner, more in rounds(20):
            a = Access("write", "a", 16384, outer * 20 + inner)
            work = Work("mmad", 256 * 16 * depth)
            recorder.step("MTE1", "load", [a], repeats=many * more)
            sums = Access("write", "c", 32)
            recorder.step("M", "multiply", [a.read(), sums], work, repeats=many * more)
        recorder.step("FIX", "drain", [sums.read()], Work(elements=9000), repeats=many)
    return play(recorder.program(), A2)


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("depth", [10, 100, 400])
def test_an_elided_loop_takes_as_long_as_the_whole_one(slots, depth):
    short = product(slots, elide, depth)
    whole = product(slots, lambda count: [(i, 1) for i in range(count)], depth)
    assert len(short.bars) < len(whole.bars) / 8
    assert short.end == pytest.approx(whole.end, rel=0.03)
    assert short.busy() == pytest.approx(whole.busy(), rel=0.05)


def tensor(*shape):
    return {"shape": shape, "dtype": "float16"}


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize(
    "case",
    [
        dict(x=tensor(2, 64, 8, 56, 56), weight=tensor(64, 64, 3, 3, 3)),
        dict(x=tensor(2, 512, 8, 14, 14), weight=tensor(128, 512, 3, 3, 3)),
        dict(x=tensor(1, 96, 16, 224, 224), output_size=1),
    ],
)
def test_one_off_waits_are_not_charged_to_every_round(monkeypatch, case, slots):
    def played():
        plan = npu_ops.plan({"op": "conv3d" if "weight" in case else "adaptive_max_pool3d", **case})
        return play(plan.tiling.program(0, 0, 2, slots), A2)

    short = played()
    monkeypatch.setattr("npu_ops.ops.conv.steps.SHOWN_K_STEPS", 10**6)
    monkeypatch.setattr("npu_ops.ops.pool.point_steps.elide", lambda n, keep: elide(n, n))
    whole = played()
    assert short.folds and not whole.folds
    assert short.end == pytest.approx(whole.end, rel=0.25)


def test_calibration_against_two_published_profiles():
    def row(name, cores, tile, measured, scalar=False):
        given = dict(elements=2**26, dtype="float16", cores=cores, tile_elements=tile, buffers=1)
        params = given | {"scalar": scalar}
        return dict(id=name, soc="Ascend910B1", params=params, measured_us={"task": measured})

    found = errors([row("scalar", 1, 4096, 1239689.1, True), row("all", 48, 16384, 268.5)])
    assert max(map(abs, found.values())) < 0.03


def default_add(elements, soc="910b"):
    x = {"shape": [elements], "dtype": "float32"}
    return estimate(npu_ops.plan({"op": "add", "soc": soc, "x": x, "y": x}))


def test_a_tiny_call_takes_its_launch_and_pays_for_a_core_each_4_kib():
    assert 1.1 < default_add(1).task_us < 1.8  # devices take 1.2 to 1.7
    assert 1.7 < default_add(4096).task_us < 2.3  # and 2.0 to 2.3, on 4 cores where we start 32
    assert default_add(4096).launch_us == pytest.approx(A2.launch_us(4))


def test_l2_speeds_up_only_what_nearly_fits_it_and_more_data_never_takes_less():
    sizes = [2**20 * n for n in (1, 4, 16, 20, 28, 32, 64)]  # 16 fill L2
    times = [default_add(size).memory_us for size in sizes]
    rates = [12 * size / time for size, time in zip(sizes, times, strict=True)]
    assert times == sorted(times)
    assert rates[0] == pytest.approx(rates[2]) and rates[2] > rates[3] > rates[4] > rates[5]
    assert rates[5:] == pytest.approx([1.5e6] * 2)


@pytest.mark.parametrize("op", ["sum", "amax"])
@pytest.mark.parametrize(
    ("shape", "axis", "tile"),
    [
        ([64, 1000], 1, [8, 1000]),
        ([1000, 64], 0, [1000, 8]),
        ([64, 50000], 1, [8, 1024]),
        ([8, 3000, 128], 1, [1, 64, 128]),
        ([4096, 512], 1, [16, 512]),
    ],
)
def test_a_flat_reduction_costs_about_what_a_grid_on_as_many_cores_does(op, shape, axis, tile):
    case = {"op": op, "x": {"shape": shape, "dtype": "float32"}, "axis": axis}
    flat, grid = (
        estimate(npu_ops.plan(case | {"tiling": {"blockDim": 8, **more}})).task_us
        for more in ({}, {"tileShape": tile})
    )
    assert 1 / 2.5 < flat / grid < 2.5


def test_a_core_that_only_fills_a_border_is_not_the_one_that_is_timed():
    x = {"shape": [890, 6771], "dtype": "int8"}
    case = {"op": "pad", "soc": "950", "x": x, "paddings": [128, 118, 4236, 4494]}
    plan = npu_ops.plan(case | {"tiling": {"ubAxis": 1, "ubFactor": 3904}})
    guess = estimate(plan)
    ends = [play(plan.tiling.program(core, 0, 99), guess.model).end for core in (0, 30)]
    assert 2 * ends[0] < ends[1]
    assert guess.core_us == pytest.approx(guess.model.microseconds(ends[1]), rel=0.1)


def test_a_trace_has_a_slice_for_each_step_and_a_flow_for_each_flag():
    program = add(6).tiling.program(0, 0, 6, 2)
    trial = FlagTrial(program, A2)
    broken = FlagTrial(program, A2, frozenset([trial.most_needed_wait()]))
    events = json.loads(trace_json({"a": trial.timeline, "b": broken.timeline}))["traceEvents"]

    def of(phase, process=1):
        return [event for event in events if (event["ph"], event["pid"]) == (phase, process)]

    assert [e["name"] for e in of("X")] == [step.label for step in program.steps]
    assert {e["args"]["name"] for e in of("M")} == {"a (estimated times)", "MTE2", "V", "MTE3"}
    assert [e["id"] for e in of("s")] == [e["id"] for e in of("f")]
    assert len(of("s")) == len(syncs(program)) / 2
    for end in of("s") + of("f"):
        around = [e for e in of("X") if 0 < end["ts"] - e["ts"] < e["dur"]]
        assert [e["tid"] for e in around].count(end["tid"]) == 1
    assert (len(of("i")), len(of("i", 2))) == (0, len(broken.hazards))


def test_a_trial_knows_what_each_sync_is_for():
    trial = FlagTrial(add(4).tiling.program(0, 0, 4, 1), A2)
    wait = trial.most_needed_wait()
    assert trial.name(wait) == "wait V_MTE2 #0 before load x, y, tile 1"
    assert "until ADD (V, tile 0) has freed x slot 0 and y slot 0" in trial.purpose(wait)
    assert [sync.kind for sync in sorted(trial.with_partners([wait]))] == ["set", "wait"]
    assert len(trial.in_every_tile(wait)) == 3
    first = FlagTrial(trial.program, A2, frozenset([wait])).hazards[0]
    assert (first.kind, first.steps) == ("WAR", (1, 3))


def test_a_line_has_the_steps_of_every_size():
    x = {"shape": [1, 16, 1, 5, 8], "dtype": "float16"}
    weight = {"shape": [16, 16, 1, 3, 3], "dtype": "float16"}
    tiling = {"mDim": 1, "mL0": 16, "kL0": 48}  # tiles of 16 and 2 positions, in three K steps
    plan = npu_ops.plan({"op": "conv3d", "x": x, "weight": weight, "tiling": tiling})
    trial = FlagTrial(plan.tiling.program(0, 0, 2), A2)
    for pipes, count in ((("M", "FIX"), 2), (("M", "MTE1"), 4)):
        waits = [s for s in trial.partners if s.kind == "wait" and s.flag[:2] == pipes]
        assert len(trial.in_every_tile(min(waits))) == count


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("op, length", [("add", 16), ("div", 4096), ("exp", 512)])
def test_a_few_flat_tiles_give_the_time_of_all_of_them(op, length, slots):
    x = {"shape": [200 * length], "dtype": "float16"}
    case = {"op": op, "x": x, "tiling": {"blockDim": 1, "tileLength": length}}
    plan = npu_ops.plan(case | ({} if op == "exp" else {"y": x}))
    guess = estimate(plan, slots, most_tiles=8)
    whole = play(plan.tiling.program(0, 0, 200, slots), guess.model)
    assert guess.played == 8
    assert guess.core_us == pytest.approx(guess.model.microseconds(whole.end), rel=0.03)
