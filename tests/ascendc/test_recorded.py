"""Plans from traces that are written by hand."""

import json
import random
from dataclasses import replace
from math import prod

import numpy as np
import pytest

import npu_ops
from npu_ops import figures
from npu_ops.analysis import coverage
from npu_ops.analysis.load import staged
from npu_ops.analysis.ordering import switch_off, syncs
from npu_ops.analysis.races import races
from npu_ops.analysis.timeline import play
from npu_ops.analysis.trace import trace_json
from npu_ops.analysis.trial import FlagTrial
from npu_ops.ascendc.launch import source_tiling
from npu_ops.ascendc.recorded import recorded_plan, windows
from npu_ops.ascendc.recorded.regions import region_of
from npu_ops.core.boxes import slices
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.steps import Site
from npu_ops.core.trace import Buffer, Mode, Role
from npu_ops.figures.pipeline import pipeline_figure
from tests.pipes.test_races import random_script
from tests.pipes.traces import Script, bytes_of

R, W, ATOMIC = Mode.READ, Mode.WRITE, Mode.ATOMIC
LOAD, ADD, STORE = 11, 12, 13  # lines


def planned(script, shape, outputs=("z",), findings=(), dtype="float16"):
    host = npu_ops.plan({"op": "exp", "x": {"shape": list(shape), "dtype": dtype}})
    outputs = tuple(Output(name, shape, dtype) for name in outputs)
    tiling = source_tiling(host.case, "kernel", {}, {}, "")
    host = replace(host, outputs=outputs, tiling=tiling, findings=())
    return recorded_plan(host, script.trace(), findings)


def buffers(slots=2, tensor_bytes=1 << 20):
    queues = [
        Buffer(name, "UB", (slots * at + slot) * 256, 256, slot, True)
        for at, name in enumerate(["inQueue", "outQueue"])
        for slot in range(slots)
    ]
    tensors = [Buffer(name, "GM", at + 1 << 32, tensor_bytes) for at, name in enumerate("xzw")]
    return (*queues, *tensors)


def queued(script, spans, slots=2, store=True):
    """A core's loop of copy in, compute and copy out, with the flags that queues would give."""

    def call(name, role, pipe, peer, buffer):
        script.add(role, pipe, peer, buffer % slots, line=1, name=name, buffer=buffer)

    for turn, (start, stop) in enumerate(spans):
        x, z, size = turn % slots, slots + turn % slots, 2 * (stop - start)
        reused = Role.WAIT if turn >= slots else Role.NOTE
        call("AllocTensor", reused, "MTE2", "V", x)
        script.work("MTE2", (R, "x", 2 * start, size), (W, x, 0, size), line=LOAD, name="DataCopy")
        script.flag("MTE2", "V")
        call("AllocTensor", reused, "V", "MTE3", z)
        script.work("V", (R, x, 0, size), (W, z, 0, size), line=ADD, name="Exp")
        script.flag("V", "MTE3")
        call("FreeTensor", Role.SET, "V", "MTE2", x)
        if store:
            script.work("MTE3", (R, z, 0, size), (W, "z", 2 * start, size), line=STORE)
        call("FreeTensor", Role.SET, "MTE3", "V", z)
    return script


def tiles(start, stop):
    return [(at, min(at + 128, stop)) for at in range(start, stop, 128)]


def two_cores(slots=2):
    script = queued(Script(buffers(slots)), tiles(0, 1024), slots)
    return planned(queued(script.on(2), tiles(1024, 1300), slots), (13, 100))


def draw_everything(plan):
    for output in plan.outputs:
        view = plan.focused(output.name)
        figures.core_map(view), figures.core_loads(view)
        for shade in ("live", "tensor"):
            figures.all_cores_figure(view, (0, 0), shade)
    staged(plan.tiling)
    for core in [core for core, count in enumerate(plan.tiling.counts) if count][:2]:
        tile = plan.tiling.tiles.tile(core, last := plan.tiling.counts[core] - 1)
        figures.memory_map(plan, core, last), figures.core_tiles(plan, core, last)
        for name in (*tile.inputs, plan.output.name):
            figures.tile_figure(plan, tile, name)
        if plan.tiling.allocations:
            figures.occupancy_figure(plan, core, last)
        for slots in (None, 1, 2):
            trial = FlagTrial(plan.tiling.program(core, 0, 3, slots), npu_ops.estimate(plan).model)
            pipeline_figure(trial, plan.tiling, "")
            assert json.loads(trace_json({"kernel": trial.timeline}))


def test_tiles_owners_and_lines():
    plan = two_cores()
    tiling = plan.tiling
    assert tiling.counts == (8, 0, 3) and tiling.tiles.stored(2) == 276
    assert plan.owner([12, 99]) == (2, 2) and plan.site([0, 0]) == Site("kernel.cpp", STORE)
    last = tiling.tiles.tile(2, 2)
    assert last.tail and last.output == last.inputs["x"] == (((12, 13), (80, 100)),)
    assert not tiling.tiles.tile(2, 1).tail
    assert staged(tiling) == {"x": (1300, 0)}
    assert plan.occupancy(2, 2)["inQueue"] == dict(memory="UB", reserved=512, live=40, useful=40)
    assert [finding.id for finding in coverage.findings(tiling, plan.case.soc)] == ["idle_cores"]
    draw_everything(plan)


@pytest.mark.parametrize("first", [0, 3])
def test_a_window_keeps_its_lines_and_its_flags(first):
    plan = two_cores()
    program = plan.tiling.program(0, first, 4)
    assert [step.site.line for step in program.steps] == [LOAD, ADD, STORE] * 4
    assert npu_ops.hazards(program) == [] and len(syncs(program)) == 2 * (4 * 2 + 2 * 2)
    freeing = [sync for sync in syncs(program) if sync.flag[:2] == ("V", "MTE2")]
    race = npu_ops.hazards(switch_off(program, freeing))[0]
    assert (race.kind, race.place.buffer, race.times) == ("WAR", "inQueue", 2)
    assert "DataCopy at kernel.cpp:11" in race.message and "Exp at kernel.cpp:12" in race.message


@pytest.mark.parametrize(("own", "tried"), [(1, 2), (2, 1), (2, 3)])
def test_other_numbers_of_buffers_give_the_kernel_that_has_them(own, tried):
    what_if, real = two_cores(own), two_cores(tried)
    for first in (0, 1):
        got, want = what_if.tiling.program(0, first, 6, tried), real.tiling.program(0, first, 6)
        model = npu_ops.estimate(real).model
        assert play(got, model).bars == play(want, model).bars and not npu_ops.hazards(got)
        assert got.allocations == want.allocations


def test_a_kernel_that_holds_two_tensors_at_once_keeps_two_buffers():
    script = Script(buffers())
    for slot in range(2):
        script.add(Role.NOTE, name="AllocTensor", buffer=slot).work("MTE2", (W, slot))
    plan = planned(script.work("V", (W, 2)), (16,))
    program = plan.tiling.program(0, 0, 1, slots=1)
    assert [each.slots for each in program.allocations] == [2, 1] and not npu_ops.hazards(program)


def test_a_long_iteration_is_folded_and_keeps_its_time(monkeypatch):
    def reduction():
        script = queued(Script(buffers()), tiles(0, 128 * 600), store=False)
        return planned(script.work("MTE3", (R, 3, 0, 2), (W, "z", 0, 2)), (600, 128))

    plan = reduction()
    program = plan.tiling.program(0, 0, 1)
    assert plan.tiling.counts == (1,) and len(program.steps) < 40 and not npu_ops.hazards(program)
    assert sum(step.repeats for step in program.steps if step.label == "Exp") == 600
    folded = npu_ops.estimate(plan).core_us
    draw_everything(plan)
    monkeypatch.setattr(windows, "ITERATION_STEPS", 10**6)
    assert folded == pytest.approx(npu_ops.estimate(reduction()).core_us, rel=0.25)


def test_stores_of_two_outputs_end_one_iteration_and_have_their_own_owners():
    script = Script(buffers())
    for core in range(2):
        for turn in range(2):
            script.on(core).work("MTE2", (R, "x", 0, 32), (W, 0, 0, 32), line=LOAD)
            script.work("MTE3", (R, 0, 0, 32), (W, "z", 8 * (2 * core + turn), 8, 2, 32), line=2)
            script.work("S", (W, "w", 2 * (3 - 2 * core - turn), 2), line=3)
            script.work("MTE3", (R, 0, 0, 8), (ATOMIC, "w", 32, 8), line=4)
    plan = planned(script.on(2).work("V", (W, 0)), (2, 16), ("z", "w"))
    assert plan.tiling.counts == (2, 2, 1) and plan.tiling.tiles.tile(2, 0).output == ()
    assert plan.tiling.tiles.tile(1, 0).output == (((0, 2), (8, 12)),)
    assert [plan.owner([0, 0], name) for name in "zw"] == [(0, 0), (1, 1)]
    assert plan.site([1, 0], "w").line == 4 and plan.owner([0, 4], "w") is None
    found = list(coverage.findings(plan.focused("w").tiling, plan.case.soc))
    assert [(f.id, f.place["ranges"]) for f in found] == [("gap", [[4, 16], [20, 32]])]
    draw_everything(plan)


def test_a_run_that_stopped_early():
    script = Script(buffers()).work("MTE2", (R, "x", 0, 32), (W, 0, 0, 32)).set("MTE2", "V")
    plan = planned(script, (16,), findings=[Finding("misaligned", "error", "")])
    assert plan.owner([0]) is None and plan.site([0]) is None and not plan.ok
    assert not npu_ops.hazards(plan.tiling.program(0, 0, 1))
    draw_everything(plan)
    nothing = planned(Script(buffers()), (16,))
    assert nothing.tiling.counts == (0,) and nothing.owner([3]) is None
    figures.core_map(nothing), figures.core_loads(nothing), figures.all_cores_figure(nothing)


def test_a_program_that_copied_nothing_back_shows_the_bytes_that_it_stored():
    plan = planned(queued(Script(buffers()), tiles(0, 256)), (16,), outputs=())
    assert plan.outputs == (Output("z", (1 << 20,), "uint8"),) and plan.owner([256]) == (0, 1)
    with pytest.raises(npu_ops.CaseError, match="no tiles to draw"):
        figures.core_map(planned(Script(buffers()), (16,), outputs=()))


def test_buffers_are_those_laid_out_at_the_time():
    whole = Buffer("library scratch", "UB", 0, 196608)
    early, late = (Buffer(name, "UB", 0, 150000, site=0) for name in ("early", "late"))
    script = Script((whole, early, late, *buffers()[-3:]))
    for name in ("early", "late"):
        script.work("V", (W, name), (Mode.SCRATCH, "library scratch", 188416, 128))
        script.flag("V", "MTE3").work("MTE3", (R, name, 0, 32), (W, "z", 0, 32), line=STORE)
    plan = planned(script, (16,))
    for iteration, name in enumerate(("early", "late")):
        reserved = {a.name: a.reserved for a in plan.tiling.program(0, iteration, 1).allocations}
        assert reserved == {name: 150000, "library scratch": 128}
    assert "Reserved: 76% of UB" in plan.summary
    draw_everything(plan)


def test_runs_become_few_boxes_with_the_same_elements():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = tuple(rng.integers(1, 6, rng.integers(1, 4)).tolist())
        steps = rng.choice([1, 2, shape[-1], prod(shape[1:])], 3).repeat(3)
        starts = rng.integers(0, 5) + np.cumsum(steps)
        starts = starts[starts < prod(shape)]
        stops = np.minimum(starts + rng.integers(1, 4), prod(shape))
        want, got = np.zeros(prod(shape), int), np.zeros(shape, int)
        for start, stop in zip(starts, stops, strict=True):
            want[start:stop] = 1
        for box in region_of(shape, starts, stops):
            got[slices(box)] += 1
        assert (got.ravel() == want).all()
    columns = np.arange(1000) * 64 + 8
    assert region_of((1000, 64), columns, columns + 16) == (((0, 1000), (8, 24)),)


def agrees_with_its_trace(seed):
    script = random_script(random.Random(seed))
    trace, shape = script.trace(), (4, 16)
    blamed = [Finding("race", "error", "", dict(file=s.file, line=s.line)) for s in trace.sites]
    plan = planned(script, shape, ("y",), blamed, "float32" if seed % 3 else "float16")
    width = 4 if seed % 3 else 2
    last = {}
    for access in trace.accesses[(trace.accesses["buffer"] == 3) & (trace.accesses["mode"] > 0)]:
        last |= {(byte - 2048) // width: access["instruction"] for byte in bytes_of(access)}
    for flat, index in enumerate(np.ndindex(shape)):
        if flat not in last:
            assert plan.owner(index) is None
            continue
        (core, iteration), step = plan.owner(index), trace.instructions[last[flat]]
        assert core == step["core"] and plan.site(index) == trace.sites[step["site"]]
        boxes = plan.tiling.tiles.tile(core, iteration).output
        assert any(all(a <= i < b for i, (a, b) in zip(index, box, strict=True)) for box in boxes)
        steps = plan.tiling.program(core, iteration, 1).steps
        assert last[flat] in [step.instruction for step in steps]

    # A whole core as one window has just the races on UB that the trace has.
    if plan.tiling.counts[1:] or Role.SIGNAL in trace.instructions["role"]:
        return
    works = trace.instructions[trace.accesses["instruction"]]
    if (trace.accesses["mode"] == ATOMIC).any() or (works["pipe"] == 5)[
        trace.accesses["buffer"] > 1
    ].any():
        return
    program = plan.tiling.program(0, 0, 100)
    got = npu_ops.hazards(program)
    assert all(hazard.place or hazard.kind == "double_set" for hazard in got)
    assert {(h.kind, *(program.steps[s].instruction for s in h.steps)) for h in got if h.place} == {
        (race.kind, *trace.accesses["instruction"][[race.first, race.second]])
        for race in races(trace)
        if trace.accesses[race.second]["buffer"] < 2
    }
    return True


def test_random_traces_keep_their_owners_and_their_order():
    assert sum(bool(agrees_with_its_trace(seed)) for seed in range(120)) > 5


def test_a_race_that_the_run_found_harmless_is_no_hazard():
    script = Script(buffers()).work("MTE2", (W, 0), line=LOAD).work("V", (R, 0), line=ADD)
    race = Finding("race", "error", "", {"file": "kernel.cpp", "line": ADD})
    assert not npu_ops.hazards(planned(script, (16,)).tiling.program(0, 0, 1))
    assert npu_ops.hazards(planned(script, (16,), findings=[race]).tiling.program(0, 0, 1))
