import json
from random import Random

import pytest
from click.testing import CliRunner

import npu_ops
from npu_ops import views
from npu_ops.analysis import waste
from npu_ops.analysis.timeline import play
from npu_ops.cli import main
from npu_ops.files.tiling_log import read_tiling
from tests.invariants import assert_buffers_hold, assert_replay_equals_run, assert_tiles_cover_once


def tensor(*shape, dtype="float16"):
    return {"shape": list(shape), "dtype": dtype}


def add(elements, **tiling):
    return {"op": "add", "x": tensor(elements), "y": tensor(elements), "tiling": tiling or None}


def pool(soc, entry, shape, size):
    x = tensor(*shape, dtype="float32")
    return dict(op="adaptive_max_pool3d", soc=soc, entry=entry, x=x, output_size=size)


def pad(soc, shape, paddings, mode="constant"):
    return dict(op="pad", soc=soc, x=tensor(*shape, dtype="float32"), paddings=paddings, mode=mode)


def time_of(case):
    return npu_ops.estimate(npu_ops.plan(case)).task_us


def checked(case, **options):
    """The advice, once each offer has been planned and timed afresh."""
    advice = npu_ops.improve(case, **options)
    default = time_of(case | {"tiling": None} | dict.fromkeys(case.keys() & {"tile_shape"}))
    for offer in advice.offers:
        plan = npu_ops.plan(case | offer.fix)
        assert plan.findings == offer.notes and (options or not plan.findings)
        assert all(note.severity == "note" for note in offer.notes)
        assert npu_ops.estimate(plan).task_us == offer.estimate_us <= default
        assert offer.gain == advice.estimate_us / offer.estimate_us > 1.049
        assert "estimated" in offer.headline and offer.reason
        assert npu_ops.hazards(plan.tiling.program(0, 0, 3)) == []
        assert_buffers_hold(plan)
        pasted = npu_ops.plan(plan.case.replace(tiling=read_tiling(offer.constants, plan).fields))
        assert pasted.ok and pasted.tiling.data == plan.tiling.data
    times = [offer.estimate_us for offer in advice.offers]
    assert times == sorted(times)
    return advice


WASTEFUL = add(2**26, blockDim=1, tileLength=16)
SUM = {"op": "sum", "x": tensor(256, 65536, dtype="float32")}
CONV = {"op": "conv3d", "x": tensor(1, 64, 6, 40, 40), "weight": tensor(64, 64, 3, 3, 3)}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (WASTEFUL, "It uses 1 core where 48 could work. It has 4,194,304 tiles"),
        (add(2**26, tileLength=64), "1,048,576 tiles"),
        (
            add(2**26, coreRanges=[[c * 16, c * 16 + 16] for c in range(40)] + [[640, 2**26]]),
            "busi",
        ),
        (SUM | {"tile_shape": [4, 8]}, "many small steps"),
        (pad("950", [512, 256, 256], [0, 0, 1, 1, 1, 1]) | {"tiling": {"blockDim": 2}}, "2 cores"),
        (CONV | {"tiling": {"mL0": 16, "nL0": 16, "kL0": 16}}, "tiles"),
    ],
)
def test_waste_is_a_warning_whose_fix_is_faster(case, cause):
    plan = npu_ops.plan(case)
    (finding,) = (each for each in plan.findings if each.id == "waste")
    assert plan.ok and finding.severity == "warning" and cause in finding.message
    assert finding.place["estimate_us"] == pytest.approx(time_of(case))
    assert time_of(case) > 2 * time_of(case | finding.fix)
    assert all(each.severity == "note" for each in npu_ops.plan(case | finding.fix).findings)


def test_waste_in_a_kernel_that_we_know_in_part_gets_no_fix():
    case = {"op": "custom", "y": tensor(2**26), "tiling": WASTEFUL["tiling"]}
    assert [(each.id, each.fix) for each in npu_ops.plan(case).findings] == [("waste", None)]


def test_waste_starts_at_100_microseconds():
    for tiles in (200, 300, 330, 500):
        case = add(16 * tiles, blockDim=1, tileLength=16)
        assert bool(npu_ops.plan(case).findings) == (time_of(case) > 100) == (tiles > 310)


def test_default_small_and_sound_tilings_are_planned_without_an_estimate(monkeypatch):
    monkeypatch.setattr(waste, "task_us", None)
    for case in (add(2**30), add(999, tileLength=16), add(2**30, tileLength=16000, bufferNum=2)):
        assert npu_ops.plan(case).findings == ()


def test_a_wasteful_add_is_offered_every_core():
    best = checked(WASTEFUL).offers[0]
    assert best.gain > 4000 and "48 cores share the work instead of 1." in best.reason
    assert "constexpr uint32_t tileLength = " in best.constants


def test_a_convolution_gets_the_cores_that_the_vendor_leaves_idle():
    case = CONV | {"x": tensor(1, 512, 12, 130, 130), "weight": tensor(512, 512, 3, 3, 3)}
    best = checked(case).offers[0]
    assert best.estimate_us <= time_of(case | {"tiling": {"doDim": 2, "mDim": 12}})
    assert best.gain > 1.6 and "24 cores share the work instead of 15." in best.reason


QUANT = {
    "op": "quant_conv",
    "soc": "950",
    "x": tensor(2, 96, 112, 112, dtype="int8"),
    "weight": tensor(96, 1, 3, 3, dtype="int8"),
    "scale": tensor(96, dtype="uint64"),
    "stride": 2,
    "padding": 1,
    "groups": 96,
}
ROWS = [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("template", "case", "poor"),
    [
        ("tile grid", SUM | {"x": tensor(96, 2048, dtype="float32")}, {"tileShape": [1, 8]}),
        ("row_tiles", pad("910b", [8, 64, 200], ROWS), {"ubAxis": 2, "ubFactor": 8}),
        ("normal_width", pad("950", [32, 64, 200], ROWS, "reflect"), {"blockDim": 1}),
        ("gather", pad("950", [300, 30, 6], ROWS, "edge"), {"blockDim": 1}),
        ("slice", pad("950", [16, 90, 200], [0, 0, -1, -1, -2, -2]), {"blkFactor": 2**10}),
        (
            "circular_small",
            pad("910b", [1, 96, 40, 40], [0, 0, *ROWS], "circular"),
            {"blockDim": 1},
        ),
        ("small_pool", pool("910b", "operator", [2, 64, 8, 14, 14], 5), {"blockFactor": 999}),
        ("para_pool", pool("950", "operator", [2, 64, 8, 14, 14], 5), {"blockFactor": 999}),
        ("no_expand_indices", pool("910b", "aclnn", [2, 64, 8, 8, 8], 4), {"blockFactor": 999}),
        ("gather", pool("950", "aclnn", [4, 432, 13, 5, 5], 1), {"highAxisInner": 1}),
        ("big_kernel_regbase", pool("950", "aclnn", [1, 64, 4, 8, 512], 1), {"maxCount": 64}),
        ("ksize_one", pool("950", "aclnn", [8, 64, 4, 8, 8], [4, 8, 8]), {"blockFactor": 2**17}),
        ("m_mode", CONV | {"soc": "950", "x": tensor(1, 64, 4, 20, 20)}, {"kL0": 16}),
        ("basic_block", QUANT, {"hoL0": 16}),
    ],
)
def test_each_family_of_tilers_has_right_offers_for_a_poor_tiling(template, case, poor):
    assert npu_ops.plan(case).tiling.template == template
    advice = checked(case | {"tiling": poor}, allow_notes=True)
    assert advice.tried > 3
    best = advice.offers[0]
    assert_tiles_cover_once(best.plan)
    if template in ("normal_width", "slice", "gather"):
        assert_replay_equals_run(best.case)


def test_gains_on_random_pads_hold_when_every_tile_is_played():
    def played_whole(plan):
        guess, tiling = npu_ops.estimate(plan), plan.tiling
        programs = (tiling.program(core, 0, n) for core, n in enumerate(tiling.counts))
        end = max(play(program, guess.model).end for program in programs)
        return guess.launch_us + max(guess.model.microseconds(end), guess.memory_us)

    draw, gains = Random(5), []
    for _ in range(12):
        shape = [draw.randint(6, 60), draw.randint(9, 90), draw.choice([7, 40, 300, 2000])]
        case = pad(draw.choice(["950", "910b"]), shape, [0, 0, *draw.choices(range(5), k=4)])
        for offer in checked(case).offers[:1]:
            gains.append(played_whole(npu_ops.plan(case)) / played_whole(offer.plan) / offer.gain)
    assert gains and min(gains) > 0.9


def test_a_tiling_with_a_note_is_withheld_until_notes_are_allowed():
    case = pool("910b", "aclnn", [2, 64, 8, 8, 8], 4) | {"tiling": {"blockFactor": 999}}
    strict, lenient = checked(case), checked(case, allow_notes=True)
    assert strict.withheld and not strict.offers and "max_instruction" in strict.summary
    assert lenient.offers[0].notes and not lenient.withheld


def test_a_faulty_tiling_is_not_the_yardstick():
    advice = checked(add(50000, blockDim=1, blockLength=16))
    assert "has an error" in advice.summary and advice.offers
    assert advice.estimate_us == time_of(add(50000))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (add(2**30), "Memory bandwidth"),
        (pad("950", [4, 4], [1, 1, 1, 1]), "simt"),
        ({"op": "exp", "entry": "aclnn", "x": tensor(9, dtype="float64")}, "AI_CPU"),
        ({"op": "custom", "y": tensor(64), "tiling": {"blockDim": 1}}, "built-in"),
    ],
)
def test_no_offer_comes_with_its_reason(case, words):
    advice = npu_ops.improve(case)
    assert not advice.offers and words in advice.summary


def test_the_command_prints_offers_and_passes_on_a_refusal():
    def command(case, *options):
        return CliRunner().invoke(main, ["improve", "-", *options], input=json.dumps(case))

    assert command(WASTEFUL).output == f"{npu_ops.improve(WASTEFUL)}\n"
    (offer,) = json.loads(command(WASTEFUL, "--json", "--most", "1").output)["offers"]
    assert time_of(WASTEFUL | offer["fix"]) == offer["estimate_us"]
    assert command(add(8) | {"y": tensor(9)}).exit_code == 1
    assert command(WASTEFUL, "--most", "0").exit_code == 2


def test_a_sweep_has_the_estimate_of_each_point():
    points = npu_ops.sweep(add(8), ("x", 0), [8, 2**24])
    assert [point.time_us for point in points] == [time_of(add(8)), time_of(add(2**24))]
    assert npu_ops.sweep(pad("950", [4, 4], [1, 1, 1, 1]), None, [2])[0].time_us is None
    (figure,) = views.render(WASTEFUL, "sweep").figures
    assert any(time_of(WASTEFUL) in trace.y for trace in figure.data if trace.yaxis == "y3")
