"""Untrusted source reads no file, and can neither hang nor exhaust the process."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import npu_ops
from npu_ops import CaseError
from npu_ops.ascendc import SourceError, cache, printout, programs, project, sandbox, toolchain
from tests.ascendc.projects import TOP_LINE, kernel, operator, program, tensor

SECRET = "hunter2_is_private"


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret.h").write_text(f"#error {SECRET}\n")
    return path


@pytest.mark.parametrize(
    "top",
    [
        '#include "{path}"',
        '#include "../../../../../../../..{path}"',
        '#define NAME "{path}"\n#include NAME',
        '#include_next "{path}"',
        'char data[] = {{\n#embed "{path}"\n}};',
        '#pragma clang module build m\nmodule m {{ header "{path}" }}\n'
        "#pragma clang module endbuild\n#pragma clang module import m",
        'asm(".incbin \\"{path}\\"");',
        'void f() {{ __asm__ volatile(".include \\"{path}\\""); }}',
    ],
)
def test_the_compiler_reads_no_other_file(secret, top):
    with pytest.raises(CaseError) as caught:
        npu_ops.plan(operator(top=top.format(path=secret)))
    assert SECRET not in str(caught.value)


def test_nor_can_it_tell_that_one_exists(secret):
    top = f'constexpr int seen = 0\n#if __has_include("{secret}")\n+ 1\n#endif\n;'
    assert npu_ops.plan(operator("data->n = seen;", top)).tiling.data == {"n": 0}


def test_a_wait_that_nothing_could_interrupt_is_refused():
    top = "int flag, never = __builtin_wasm_memory_atomic_wait32(&flag, 0, -1);"
    with pytest.raises(SourceError, match=f"probe.cpp:{TOP_LINE}: inline assembly"):
        npu_ops.plan(operator(top=top))


@pytest.mark.parametrize(
    "top",
    [
        "#define A0 1+\n"
        + "".join(f"#define A{n + 1} A{n} A{n} A{n} A{n}\n" for n in range(20))
        + "int x = A20 1;",
        "char huge[1L << 31] = {1}; int used = huge[rand()];",
        "char large[1 << 27]; int used = large[rand()];",
        '#include "probe.cpp"\n#include __FILE__',
    ],
    ids=["macros", "data", "statics", "itself"],
)
def test_bombs_end_with_a_message(top, monkeypatch):
    npu_ops.plan(operator())  # the headers are built under the usual limit
    monkeypatch.setattr(toolchain, "COMPILE_SECONDS", 1)
    with pytest.raises(CaseError, match=r"limit|redefinition|nested"):
        npu_ops.plan(operator(top=top))


def test_a_program_has_no_files_but_its_own(secret):
    body = f"""FILE* file = fopen("{secret}", "r"); printf("%d %d", !file, !getenv("PATH"));
    std::ofstream("{secret}") << "overwritten"; return unlink("{secret}");"""
    with pytest.raises(SourceError, match=r"main\.asc:7:\d+: unlink is called here, but neither"):
        npu_ops.execute(program(body))
    done = npu_ops.execute(program(body.replace("return unlink", "//")))
    assert (done.printed, done.files) == ("1 1", {str(secret): b"overwritten"})
    assert SECRET in secret.read_text()


def test_floods_of_output_are_cut(monkeypatch):
    monkeypatch.setattr(programs, "MAIN_SECONDS", 0.3)
    monkeypatch.setattr(programs, "MAX_FILE_BYTES", 2**20)
    body = """FILE* file = fopen("in.bin", "r") ? fopen("out.bin", "w") : stdout;
    for (;;) fprintf(file, "%4000d", 1);"""
    done = npu_ops.execute(program(body))
    assert len(done.printed) < printout.MAX_PRINTED + 100
    assert (done.findings[0].id, done.findings[0].line) == ("crash", 7)
    with pytest.raises(CaseError, match="writes over 1 MiB"):
        npu_ops.execute(program(body), **{"in": b"1"})


def test_wild_arguments_to_our_own_imports_are_a_crash():
    calls = ['npu_tell((char*)-8, "", 0, 0)', 'npu_tell("a", "", (int64_t*)(1L << 50), 9)']
    calls += ["npu_values(99)", 'snprintf((char*)(1L << 60), 9, "%s", "a")', 'printf("%s", -1L)']
    body = "".join(f"if (n == {at + 1}) {call};" for at, call in enumerate(calls))
    for at in range(len(calls)):
        found = npu_ops.plan(operator(body, inputs={"x": tensor(at + 1)}))
        assert [each.id for each in found.findings] == ["crash"]


def test_a_kernel_that_spins_is_stopped_at_its_line(monkeypatch):
    monkeypatch.setattr(sandbox, "IDLE_SECONDS", 0.2)
    case = kernel("if (GetBlockIdx() < 2) SyncAll(); else for (;;) {}", tiling={"block_dim": 3})
    before = threading.active_count()
    finding = npu_ops.execute(case).findings[0]
    assert (finding.id, finding.line, finding.core) == ("crash", 5, 2)
    time.sleep(0.05)
    assert threading.active_count() <= before


def test_ctrl_c_stops_the_code_too(monkeypatch):
    case = operator("while (n > 1) {}")
    assert npu_ops.plan(case | {"inputs": {"x": tensor(1)}}).ok
    monkeypatch.setattr(sandbox, "IDLE_SECONDS", 60)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    before, start = set(threading.enumerate()), time.monotonic()
    (timer := threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        npu_ops.plan(case)
    timer.join()
    assert time.monotonic() - start < 30
    assert set(threading.enumerate()) <= before


def test_sessions_at_once_get_their_own_answers():
    def session(n):
        found = npu_ops.plan(operator("data->n = 720 / (n % 5);", inputs={"x": tensor(n)}))
        return found.tiling.data["n"] if found.ok else found.findings[0].id

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(session, range(1, 101)))
    assert answers == [720 // (n % 5) if n % 5 else "crash" for n in range(1, 101)]


def test_a_damaged_or_read_only_cache_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_CACHE", str(tmp_path))
    builds = []

    def build():
        builds.append(1)
        return b"whole"

    path = cache.entry("key", build)
    assert (cache.entry("key", build), len(builds)) == (path, 1)
    for damage in (lambda: path.write_bytes(b"whol"), path.with_suffix(".sum").unlink, path.unlink):
        cache._verified.clear()
        damage()
        assert cache.entry("key", build).read_bytes() == b"whole"
    monkeypatch.setenv("NPU_OPS_CACHE", str(path))  # a file, so nothing can be made under it
    assert [cache.entry("other", build).read_bytes() for _ in range(2)] == [b"whole"] * 2
    assert len(builds) == 5


def test_a_damaged_module_is_never_loaded(monkeypatch):
    used = []
    monkeypatch.setattr(
        "npu_ops.ascendc.wasm.entry", lambda *given: used.append(cache.entry(*given)) or used[-1]
    )
    for _ in range(2):
        project._project.cache_clear()
        assert npu_ops.plan(operator("data->n = n + 31;")).tiling.data == {"n": 39}
        used[-1].write_bytes(used[-1].read_bytes()[:4096].ljust(used[-1].stat().st_size))


def test_the_cache_drops_what_has_gone_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    for number in range(1, 6):
        os.utime(
            cache.entry(str(number), lambda: bytes(1000)).with_suffix(".sum"), (number, number)
        )
    cache.entry("0", bytes)
    assert sorted(path.stem for path in tmp_path.glob("*/*.sum")) == ["0", "4", "5"]
