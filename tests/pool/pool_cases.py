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


def between(*ranges):
    return st.tuples(*(st.integers(*each) for each in ranges))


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
# Through aclnn with sizes that divide: ranges of the channels, the window and the output size.
_EVEN_RANGES = {
    "no_expand_indices": (st.integers(1, 140), sizes(2, 3, 7), sizes(3, 4, 19)),
    "argmax_big_kernel": (st.integers(33, 40), between((3, 6), (12, 14), (17, 30)), sizes(1, 2, 2)),
    "ksize_one": (st.integers(1, 40), sizes(1, 1, 1), sizes(3, 9, 30)),
    "nc_transpose": (
        st.integers(3074, 3130),
        between((1, 1), (1, 2), (2, 2)),
        between((2, 2), (4, 4), (4, 5)),
    ),
    "gather": (st.integers(1, 20), between((1, 2), (4, 5), (7, 9)), sizes(3, 4, 9)),
    "big_kernel_regbase": (st.integers(1, 3), between((1, 6), (1, 30), (64, 90)), sizes(1, 2, 2)),
    "argmax_simt": (st.integers(1, 40), between((2, 3), (1, 3), (1, 1)), sizes(5, 9, 1)),
}
TEMPLATES = [*_RANGES, *_EVEN_RANGES]
_OLDER = ("small_pool", "big_pool", "no_expand_indices", "argmax_big_kernel")
_UBS = {
    "big_kernel": [13_000, 16_000, 253_952],
    "big_kernel_regbase": [21_100, 253_952 + 64],
    "ksize_one": [1_500, 4_000, 253_952],
    "nc_transpose": [40_000, 253_952],
    "gather": [20_000, 253_952],
}


@st.composite
def cases(draw, template):
    if template in _RANGES:
        shape, output_size = map(draw, _RANGES[template])
    else:
        channels, window, output_size = map(draw, _EVEN_RANGES[template])
        shape = (channels, *map(int.__mul__, window, output_size))
        shape = (1, *shape) if draw(st.booleans()) else shape
    older = template in _OLDER
    soc = {"base": "Ascend910B1" if older else "Ascend950", "vector_cores": draw(st.integers(1, 9))}
    if template in _UBS:
        soc["ub_bytes"] = draw(st.sampled_from(_UBS[template]))
    return case(
        shape,
        list(output_size),
        draw(st.sampled_from(list(DTYPES))),
        soc,
        indices_dtype="int32" if older else draw(st.sampled_from(["int32", "int64"])),
        entry="operator" if template in _RANGES else "aclnn",
        nan_path=draw(st.booleans()),
    )
