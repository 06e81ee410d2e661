"""Pooling cases for tests: by hand, and at random for each template."""

from hypothesis import strategies as st

from tests.pool.pool_reference import DTYPES


def case(shape, output_size, dtype="float32", soc="Ascend910B1", **more):
    x = {"shape": list(shape), "dtype": dtype}
    return {"op": "adaptive_max_pool3d", "soc": soc, "x": x, "output_size": output_size, **more}


def findings(plan):
    return {finding.id: finding for finding in plan.findings}


def sizes(*tops):
    return st.tuples(*(st.integers(1, top) for top in tops))


# Ranges of input and output sizes that mostly reach each template.
_RANGES = {
    "small_pool": (sizes(2, 70, 5, 6, 12), sizes(4, 4, 9)),
    "big_pool": (sizes(2, 3, 9, 9, 70), sizes(2, 2, 2)),
    "para_pool": (st.tuples(*map(st.integers, (1, 64, 1, 1, 1), (2, 80, 6, 8, 9))), sizes(4, 5, 6)),
    "big_kernel": (
        st.tuples(*map(st.integers, (1, 1, 6, 12, 24), (2, 3, 9, 40, 70))),
        sizes(2, 2, 2),
    ),
    "simt": (sizes(2, 9, 5, 6, 12), sizes(6, 7, 9)),
}
TEMPLATES = list(_RANGES)


@st.composite
def cases(draw, template):
    shape, output_size = map(draw, _RANGES[template])
    older = template in ("small_pool", "big_pool")
    soc = {"base": "Ascend910B1" if older else "Ascend950", "vector_cores": draw(st.integers(1, 9))}
    if template == "big_kernel":
        soc["ub_bytes"] = draw(st.sampled_from([13_000, 16_000, 253_952]))
    return case(
        shape,
        list(output_size),
        draw(st.sampled_from(list(DTYPES))),
        soc,
        indices_dtype="int32" if older else draw(st.sampled_from(["int32", "int64"])),
        nan_path=draw(st.booleans()),
    )
