"""Makes a kernel's raw pointers seen, by a call before each load and store in its LLVM IR.

clang's coverage hooks would do that for every access. But unoptimised code keeps each variable on
its stack, so most of those calls would be about memory that cannot be UB or GM.
"""

import re

_FUNCTION = re.compile(rb"^define [^\n]*\n(?:[^}\n][^\n]*\n|\n)*+", re.M)
_OURS = re.compile(rb"^attributes (#\d+) = [^\"\n]*\bnosanitize_coverage\b", re.M)
_VARIABLE = re.compile(rb"^  (%[\w.]+) = alloca ", re.M)
_FIELD = re.compile(rb"^  (%[\w.]+) = getelementptr [^\n]*, ptr (%[\w.]+), i32 0, i32 \d+\b", re.M)
# A pointer that names a global (@) is to a static variable, so it does not match.
_ACCESS = re.compile(
    rb"^  (?:%[\w.]+ = (load)|store) (?:atomic )?(?:volatile )?(?:<(\d+) x )?(\w+)[^\n]*?"
    rb", ptr (%[\w.]+|\w[^@%\n]*\))[ \w]*, align \d+(, !dbg !\d+)?",
    re.M,
)
_BYTES = {b"i8": 1, b"i16": 2, b"i32": 4, b"i64": 8, b"i128": 16}
_BYTES |= {b"float": 4, b"double": 8, b"ptr": 8, b"fp128": 16}
_CALL = b"  call void @npu_watch_%b(ptr %b, i64 %d)%b\n"
_HOOKS = b"declare void @npu_watch_load(ptr, i64)\ndeclare void @npu_watch_store(ptr, i64)\n"


def watched(code: bytes) -> bytes:
    """Our own functions are marked `no_sanitize("coverage")`, and stay as they are."""
    ours = set(_OURS.findall(code))

    def watch(function: re.Match[bytes]) -> bytes:
        heading = function[0].partition(b"\n")[0]
        return function[0] if ours.intersection(heading.split()) else _watched(function[0])

    return _FUNCTION.sub(watch, code) + _HOOKS


def _watched(function: bytes) -> bytes:
    on_stack = set(_VARIABLE.findall(function))
    for field, whole in _FIELD.findall(function):
        if whole in on_stack:
            on_stack.add(field)

    def watch(access: re.Match[bytes]) -> bytes:
        load, lanes, kind, pointer, line = access.groups(b"")
        size = _BYTES.get(kind, 0) * int(lanes or 1)
        if pointer in on_stack or size not in _BYTES.values():
            return access[0]
        return _CALL % (load or b"store", pointer, size, line) + access[0]

    return _ACCESS.sub(watch, function)
