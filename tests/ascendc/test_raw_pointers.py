"""Every access through a pointer into UB or GM is in the trace, and none to the kernel's stack."""

import pytest

from npu_ops.core.trace import Mode
from tests.ascendc.scenes import Scenes

READ, WRITE = Mode.READ, Mode.WRITE
POINTERS = "auto from = (char*)x.GetPhyAddr(), to = (char*)y.GetPhyAddr();\n"
TYPES = {"bool": 1, "int16_t": 2, "float": 4, "double": 8, "void*": 8, "__int128": 16}
TYPES |= {"half": 2, "bfloat16_t": 2, "decltype(&Scenes::Load)": 16}
# A body, and the buffer, offset, size and mode of each access.
CASES = {
    **{
        f"type_{number}": (
            f"auto value = *({kind}*)(from + 32); *({kind}*)(to + 64) = value;",
            [("x", 32, size, READ), ("y", 64, size, WRITE)],
        )
        for number, (kind, size) in enumerate(TYPES.items())
    },
    "vectors": (
        "typedef float Two __attribute__((vector_size(8))); *(Two*)to = *(Two*)from + Two{1, 2};",
        [("x", 0, 8, READ), ("y", 0, 8, WRITE)],
    ),
    "qualified": (
        "*(volatile int*)to = __atomic_load_n((int*)from, __ATOMIC_ACQUIRE);",
        [("x", 0, 4, READ), ("y", 0, 4, WRITE)],
    ),
    "fields": (
        """struct Row { int first, second[2]; } own = {1, {2, 3}};
        ((Row*)to)->second[1] = own.first + own.second[core] + ((Row*)from)->second[0];""",
        [("x", 4, 4, READ), ("y", 8, 4, WRITE)],
    ),
    "a_stored_address": (
        "static int counts[4]; counts[2] = 1; *(int**)to = &counts[2];",
        [("y", 0, 8, WRITE)],
    ),
    "either_memory": (
        "float own = 1; for (float* p : {&own, (float*)b.GetPhyAddr(2)}) [&] { *p = 2; }();",
        [("s.bBuf", 8, 4, WRITE)],
    ),
    "a_half": ("*(half*)to += 1;", [("y", 0, 2, READ), ("y", 0, 2, WRITE)]),
    "a_static_half": ("static half kept = 2; *(half*)to = kept;", [("y", 0, 2, WRITE)]),
    "a_struct": (
        "struct Box { float edges[5]; }; ((Box*)to)[3] = ((Box*)from)[1];",
        [("x", 20, 20, READ), ("y", 60, 4, WRITE), ("y", 64, 16, WRITE)],
    ),
    "bytes": (
        "memmove(to, from + 64, 70 + core); memset(to + 128, core, 3); memcpy(to, from, core);",
        [
            *[("x", 64, 64, READ), ("x", 128, 6, READ)],
            *[("y", 0, 64, WRITE), ("y", 64, 6, WRITE), ("y", 128, 3, WRITE)],
        ],
    ),
    "a_template_that_our_library_has_too": (
        "int own = 1; std::swap(own, *(int*)to);",
        [("y", 0, 4, READ), ("y", 0, 4, WRITE)],
    ),
    "an_index": ("b(*(uint8_t*)(from + 3)) = 1;", [("x", 3, 1, READ), ("s.bBuf", 252, 4, WRITE)]),
    "from_either_side": (
        "float *before = &b(0) - 1, *end = &b(1024); before[1] = 1, end[-1] = 2;",
        [("s.bBuf", 0, 4, WRITE), ("s.bBuf", 4092, 4, WRITE)],
    ),
    "a_stored_constant": (
        "struct Row { int first, second; }; *(int**)to = &((Row*)64)->second;",
        [("y", 0, 8, WRITE)],
    ),
}
# The statement at fault, and its finding.
FAULTS = {
    "a_half_past_the_end": ("((half*)to)[2064] = 1;", "gm_write_range"),
    "a_field_at_a_fixed_address": (
        "struct Row { int a, b; }; ((Row*)(1ll << 42))->b = 1;",
        "gm_write_range",
    ),
    "a_constant_index": ("static int counts[4]; (counts + 1)[1ll << 40] = 1;", "gm_write_range"),
    "a_long_copy": ("memcpy(to, from, -1 - core);", "gm_read_range"),
    "into_another_tensor": ("from[to - from] = 1;", "gm_write_range"),
    "an_element_of_another_tensor": ("x((to - from) / 4) = 1;", "gm_write_range"),
    "into_the_next_buffer": ("float* p = &a(0); p[1024] = 1;", "ub_overrun"),
    "an_element_of_the_buffer_before": ("b(-1) = 1;", "ub_overrun"),
    "a_tensor_without_a_buffer": ("LocalTensor<float> none; none(3) = 1;", "ub_range"),
    "past_an_array": ("int extents[4]; extents[core + 4] = 1;", "crash"),
    "past_the_stack": ("int own[4], *p = own; p[100000] = 1;", "crash"),
    "below_ub": ("b(-50000) = 1;", "ub_range"),
    "in_a_library_function": ("int own = 1; std::swap(own, ((int*)to)[-99]);", "gm_write_range"),
}
HALVES = """auto halves = a.ReinterpretCast<half>();
for (int i = 0; i < 2048; i++) halves(i) = 2;
Store(a);"""
BODIES = {name: body for name, (body, _) in CASES.items()} | {"halves": HALVES}
BODIES |= {name: f"Load();\n{body} //!" for name, (body, _) in FAULTS.items()}
SCENES = Scenes({name: POINTERS + body for name, body in BODIES.items()})


@pytest.mark.parametrize("name", CASES)
def test_the_trace_has_each_access(name):
    trace = SCENES.run(name).trace
    seen = [
        (trace.buffers[buffer].name, start - trace.buffers[buffer].start, size, mode)
        for start, _, size, _, _, buffer, mode in trace.accesses.tolist()
    ]
    assert seen == CASES[name][1]


@pytest.mark.parametrize("name", FAULTS)
def test_a_stray_access_is_reported_at_its_line(name):
    found = [(each.id, each.file, each.line) for each in SCENES.run(name).findings]
    assert (FAULTS[name][1], "scenes.cpp", SCENES.marked_line(name)) in found


def test_halves_that_are_stored_one_by_one_are_no_junk():
    assert not SCENES.run("halves").findings
