"""Compiling untrusted source to WebAssembly with ziglang's clang.

The compiler sees a list of files and no others, runs under limits, and its output is refused if
it holds assembly, as the assembler would read any file.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from time import monotonic

from npu_ops.ascendc import diagnostics, raw_pointers, syntax
from npu_ops.ascendc.cache import digest, entry
from npu_ops.ascendc.progress import announce
from npu_ops.ascendc.project import ROOT, Unit
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

HEADERS = Path(__file__).parent / "headers"
COMPILE_SECONDS = 15  # of CPU time, for one run of the compiler
COMPILE_BYTES = 2**31
MAX_OUTPUT_BYTES = 2**26
STACK_BYTES = 2**23
MAX_MEMORY_BYTES = 2**34

_PRELUDES = {"host": "npu_host.h", "kernel": "npu_kernel.h", "program": "npu_program.h"}
_SYSTEM = (
    "libcxx/include",
    "include",
    "libc/include/aarch64-linux-musl",
    "libc/include/generic-musl",
)
_LIBCXX = """ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=0 HAS_MONOTONIC_CLOCK HAS_MUSL_LIBC=1
    HAS_RANDOM_DEVICE=1
    HAS_FILESYSTEM=0 HAS_LOCALIZATION=0 HAS_WIDE_CHARACTERS=0 HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0
    DISABLE_VISIBILITY_ANNOTATIONS PSTL_BACKEND_SERIAL HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE
    ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"""
_TARGET = """clang --no-default-config -target wasm64-unknown-unknown -matomics -w
    -fno-crash-diagnostics -o output""".split()  # noqa: SIM905
_LANGUAGE = [
    *f"""-std=c++17 -nostdinc -fignore-exceptions -U__cpp_exceptions
    -fno-rtti -fno-threadsafe-statics -fwrapv
    -fno-strict-aliasing -fno-strict-return -Wno-c++11-narrowing -Wno-register
    -Wno-missing-template-arg-list-after-template-kw -Wno-reserved-user-defined-literal
    -fno-caret-diagnostics -fno-color-diagnostics -ferror-limit=40 -fmacro-prefix-map={ROOT}=
    -Xclang -mlong-double-64 -D_GNU_SOURCE -ivfsoverlay files.json""".split(),
    *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX.split()),
    *(f"-isystem/npu/{folder}" for folder in ("std", "common", "host", "kernel", "generated")),
    *(f"-isystem/zig/{folder}" for folder in _SYSTEM),
]
# Without the checks, a null pointer or an index past an array would not trap.
_CHECKED = """-O0 -gline-tables-only -Xclang -fsanitize=null,array-bounds
    -Xclang -fsanitize-minimal-runtime""".split()  # noqa: SIM905
_LINK = f"""wasm-ld -mwasm64 --threads=1 --no-entry --import-undefined --stack-first -o output
    -z stack-size={STACK_BYTES} --import-memory --shared-memory --max-memory={MAX_MEMORY_BYTES}
    --export=__stack_pointer --export-if-defined=__main_argc_argv --export-if-defined=__main_void
    --unresolved-symbols=report-all""".split()
# WebAssembly's own intrinsics include a wait that nothing can interrupt.
_ASSEMBLY = re.compile(rb'^module asm |\basm (?:\w+ )*"|^declare [^\n]*llvm\.wasm\.', re.M)
# Host code is written for g++, which takes `int extents[rank] = {};`.
_GNU_ARRAY = re.compile(rf"^{ROOT}(.+):(\d+):\d+: error: variable-sized object", re.M)


class _Failed(Exception):
    """With the tool's own words."""


def build_key(units: Sequence[Unit]) -> str:
    return digest(_LINK, [_object_key(unit) for unit in units])


def build(units: Sequence[Unit]) -> bytes:
    """One WebAssembly module of these units and our run-time."""
    prelude, stop = units[0].prelude, Event()
    runtime = ["libcxx", "libc", "host" if prelude == "host" else "kernel"]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            ours = [pool.submit(_runtime, stop, name) for name in runtime]
            header = _precompiled(stop, prelude)
            announce("Compiling the host code." if prelude == "host" else "Compiling the kernel.")
            theirs = [pool.submit(_object, stop, unit, header) for unit in units]
            # Ours go first, or static constructors run in the wrong order. But of two copies
            # of a template the first is kept, and those in libcxx are not watched.
            objects = [str(job.result()) for job in (*ours[1:], *theirs, ours[0])]
            return _run(stop, [*_LINK, *objects])
        except _Failed as failure:
            raise diagnostics.link_error(str(failure)) from None
        except KeyboardInterrupt:
            stop.set()
            raise


def preprocessed(unit: Unit) -> str:
    flags = ["-E", "-P", "-imacros", _PRELUDES[unit.prelude]]
    return _compile(Event(), unit, None, flags).decode(errors="replace")


def _object_key(unit: Unit) -> str:
    return digest(_headers(unit.prelude)[1], unit)


def _object(stop: Event, unit: Unit, header: Path) -> Path:
    def make() -> bytes:
        flags = ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
        code = _compile(stop, unit, header, flags)
        if _ASSEMBLY.search(code):
            raise diagnostics.assembly_error(dict(unit.files))
        code = code if unit.prelude == "host" else raw_pointers.watched(code)
        return _run(stop, [*_TARGET, "-O0", "-c", "-x", "ir", "-"], code)

    return entry(_object_key(unit), make)


def _compile(
    stop: Event, unit: Unit, header: Path | None, flags: list[str], retry: bool = True
) -> bytes:
    known = ["-Xclang", "-include-pch", "-Xclang", "/prelude.pch", "-Xclang", "-fno-validate-pch"]
    texts = {ROOT + name: text for name, text in unit.files}
    try:
        every = [*_CHECKED, *(known if header else ()), *flags, "-x", "c++"]
        return _clang(
            stop, unit.prelude, every, unit.text, texts, {"/prelude.pch": header} if header else {}
        )
    except _Failed as failure:
        files = dict(unit.files)
        for name, line in _GNU_ARRAY.findall(str(failure)):
            files |= (
                {name: syntax.with_array_cleared(files[name], int(line))} if name in files else {}
            )
        if retry and files != dict(unit.files):
            return _compile(stop, replace(unit, files=tuple(files.items())), header, flags, False)
        raise diagnostics.compile_error(str(failure), files) from None


def _precompiled(stop: Event, prelude: str) -> Path:
    def make() -> bytes:
        announce(f"Preparing the {prelude} headers, once for this machine.")
        flags = [*_CHECKED, "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
        return _clang(
            stop, prelude, [*flags, "-x", "c++-header"], f"#include <{_PRELUDES[prelude]}>"
        )

    return entry(digest(_headers(prelude)[1], prelude), make)


def _runtime(stop: Event, name: str) -> Path:
    prelude = "kernel" if name == "kernel" else "host"
    flags = ["-O1" if name in ("libc", "kernel") else "-O0", "-fno-builtin", "-c", "-x", "c++"]
    make = partial(_clang, stop, prelude, flags, f'#include "/npu/runtime/{name}.cpp"')
    return entry(digest(_headers(prelude)[1], "runtime", name), make)


@cache
def _zig() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise CaseError("running Ascend C needs the ziglang package; install npu-ops again")
    return Path(spec.origin).parent / ("zig.exe" if sys.platform == "win32" else "zig")


@cache
def _headers(prelude: str) -> tuple[dict[str, str], str]:
    """The headers that Python writes for this prelude, and a digest of all that goes into it."""
    generated = {}
    if prelude != "host":
        from npu_ops.ascendc.machine import generated_headers

        generated = {f"/npu/generated/{name}": text for name, text in generated_headers().items()}
    paths = [p for p in _own_files().values() if prelude != "host" or p.parent.name != "kernel"]
    texts = [path.read_bytes() for path in (Path(__file__), Path(raw_pointers.__file__), *paths)]
    return generated, digest(texts, generated, _zig().stat().st_size)


@cache
def _own_files() -> dict[str, Path]:
    paths = sorted(path for path in HEADERS.rglob("*") if path.is_file())
    return {f"/npu/{path.relative_to(HEADERS).as_posix()}": path for path in paths}


def _listed(files: Mapping[str, Path | str]) -> str:
    rows = [{"type": "file", "name": n, "external-contents": str(p)} for n, p in files.items()]
    return json.dumps(rows, ensure_ascii=False)[1:-1]


@cache
def _standing_files() -> str:
    library, files = str(_zig().parent / "lib"), dict[str, Path | str](_own_files())
    for top in _SYSTEM:
        for folder, folders, names in os.walk(os.path.join(library, top)):
            folders[:] = [each for each in folders if not re.search("cxx03|wrappers", each)]
            seen_as = "/zig" + folder[len(library) :].replace(os.sep, "/")
            for name in (name for name in names if "intrin" not in name):
                files[f"{seen_as}/{name}"] = os.path.join(folder, name)
    return _listed(files)


def _clang(
    stop: Event,
    prelude: str,
    flags: list[str],
    source: str,
    texts: Mapping[str, str] = {},
    files: Mapping[str, Path] = {},
) -> bytes:
    def stage(folder: Path) -> None:
        staged = dict(files)
        for number, (name, text) in enumerate({**_headers(prelude)[0], **texts}.items()):
            staged[name] = folder / str(number)
            staged[name].write_bytes(text.encode(errors="replace"))
        roots = ",".join(filter(None, [_standing_files(), _listed(staged)]))
        options = '"version":0,"redirecting-with":"redirect-only","use-external-names":false'
        (folder / "files.json").write_bytes(
            f'{{{options},"roots":[{roots}]}}'.encode(errors="replace")
        )

    return _run(stop, [*_TARGET, *_LANGUAGE, *flags, "-"], source.encode(errors="replace"), stage)


def _run(
    stop: Event,
    arguments: list[str],
    source: bytes = b"",
    stage: Callable[[Path], None] = lambda folder: None,
) -> bytes:
    with tempfile.TemporaryDirectory(prefix="npu-ops-") as name:
        stage(folder := Path(name))
        with (folder / "log").open("w+b") as log:
            status = _wait(stop, [str(_zig()), *arguments], source, folder, log.fileno())
            log.seek(0)
            words = log.read(2**20).decode(errors="replace")
        if status == 1 and not re.search("LLVM ERROR|IO failure", words):
            raise _Failed(words)
        if status:
            raise CaseError(
                f"the compiler gave up on this source, or passed its limits of {COMPILE_SECONDS} s,"
                f" {byte_size(COMPILE_BYTES)} of memory and {byte_size(MAX_OUTPUT_BYTES)} of code;"
                " look for a runaway macro or template, or a huge array"
            )
        return (folder / "output").read_bytes()


def _wait(stop: Event, command: list[str], source: bytes, folder: Path, log: int) -> int:
    environment = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    pipe, deadline = subprocess.PIPE, monotonic() + 4 * COMPILE_SECONDS
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=log, cwd=folder, env=environment
    ) as process:
        try:
            _limit(process.pid)  # in time, as the source comes only now
            with suppress(BrokenPipeError):
                process.stdin.write(source)  # type: ignore[union-attr]
                process.stdin.close()  # type: ignore[union-attr]
            process.stdin = None
            while process.returncode is None and not stop.is_set() and monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=0.2)
        finally:
            process.kill()
    return process.returncode


def _limit(process: int) -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in (
            (resource.RLIMIT_CPU, COMPILE_SECONDS),
            (resource.RLIMIT_AS, COMPILE_BYTES),
            (resource.RLIMIT_FSIZE, MAX_OUTPUT_BYTES),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(OSError, ValueError):  # it has ended, or the limit is lower already
                resource.prlimit(process, kind, (most, most))
