import numpy as np
import pytest

import npu_ops
from npu_ops.ascendc import example, provenance, stepping
from npu_ops.ascendc.stepping import Mark
from tests.ascendc.scenes import Scenes, X

SCENES = Scenes(
    {
        "tile": """auto t = in.AllocTensor<float>();
            DataCopyPad(t, x[10], {2, 20, 4, 0, 0}, DataCopyPadExtParams<float>{true, 1, 0, 9});
            in.EnQue(t); //!
            t = in.DeQue<float>();
            Adds(b, t, 1, 3, 2, {1, 1, 1, 1});
            in.FreeTensor(t); Store(b);""",
        "strided": """Load(); Duplicate(b, 0, 1024);
            Mul(b, a, a[8], 64, 4, {2, 1, 0, 16, 8, 1});
            WholeReduceMax(b[1016], a, 64, 4, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE); Store(b);""",
    }
)


def buffer(moment, name):
    return next(each for each in moment.buffers if each.name.endswith(name))


def test_a_moment_shows_values_marks_queues_and_flags():
    done = SCENES.run("tile")
    (queued,) = stepping.calls_at(done, 0, "scenes.cpp", SCENES.marked_line("tile"))
    now = stepping.moment(done, queued)
    assert (now.call, now.queues[0].waiting, now.queues[0].uses) == (
        "EnQue",
        (0,),
        ("queued", "free"),
    )
    assert [str(each.flag) for each in now.flags] == ["MTE2_V #0"]
    loaded = buffer(now, "in")
    assert loaded.values[:10].tolist() == [9, *X[10:15], 9, 9, 9, X[16]]
    assert loaded.marks[[0, 1, 6, 16]].tolist() == [
        Mark.PADDING,
        Mark.DATA,
        Mark.PADDING,
        Mark.JUNK,
    ]

    calls = stepping.calls_of(done, 0).tolist()
    later = stepping.moment(done, calls[calls.index(queued) + 2])
    result = buffer(later, "bBuf")
    assert (later.call, later.flags, np.flatnonzero(result.written).tolist()) == (
        "Adds",
        (),
        [0, 1, 2, 8, 9, 10],
    )
    assert result.marks[[1, 3, 100]].tolist() == [Mark.DATA, Mark.MASKED, Mark.JUNK]


@pytest.mark.parametrize("name", ["never_freed", "missing_sync", "dropped_tail"])
def test_a_finding_leads_to_its_moment(name):
    done = npu_ops.execute(example(name))
    first = done.findings[0]
    now = stepping.moment(done, first.instruction)
    assert (now.core, now.site.line) == (first.core, first.line)


def leaves(link):
    return [(each.kind, each.place) for _, each in link.walk() if not each.sources]


def test_a_value_leads_back_to_its_inputs_its_padding_or_its_junk():
    done = SCENES.run("tile")
    assert leaves(provenance.why(done, "y", 10)) == [("input", "x[17]"), ("scalar", "a scalar")]
    assert leaves(provenance.why(done, "y", 8))[0][0] == "padding"
    assert leaves(provenance.why(done, "y", 3)) == [("junk", "s.bBuf[3]")]
    with pytest.raises(npu_ops.CaseError, match="no element 1024"):
        provenance.why(done, "y", 1024)


def test_the_sources_that_are_named_give_the_value():
    done = SCENES.run("strided")
    for index in (0, 19, 146, 503):
        a, b = (
            each.value
            for _, each in provenance.why(done, "y", index).walk()
            if each.kind == "input"
        )
        assert a * b == done.outputs["y"][index]
    assert leaves(provenance.why(done, "y", 1018)) == [("input", f"x[{128 + X[128:192].argmax()}]")]
