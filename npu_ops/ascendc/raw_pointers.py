"""Makes a kernel's raw pointers seen, by a call before each load and store in its LLVM IR.

clang's coverage hooks would do that for every access. But unoptimised code keeps each variable on
its stack, so most of those calls would be about memory that cannot be UB or GM.
"""

import re
from functools import reduce

_FUNCTION = re.compile(rb"^define [^\n]*\n(?:[^}\n][^\n]*\n|\n)*+", re.M)
_OURS = re.compile(rb"^attributes (#\d+) = [^\"\n]*\bnosanitize_coverage\b", re.M)
_VARIABLE = re.compile(rb"^  (%[\w.]+) = alloca ", re.M)
_FIELD = re.compile(rb"^  (%[\w.]+) = getelementptr [^\n]*, ptr (%[\w.]+), i32 0, i32 \d+\b", re.M)
# One character, or brackets with all that they hold: a constant address nests further operands.
_ITEM = reduce(lambda inner, _: rb"(?:[^()\n]|\(%b*+\))" % inner, range(8), rb"[^()\n]")
_POINTER = rb"(%%[\w.]+|\w[\w ]*\(%b*+\))" % _ITEM  # not a static variable's own name
_LINE = rb"(, !dbg !\d+)?"
_ACCESS = re.compile(
    rb"^  (?:%%[\w.]+ = (load)|store) (?:atomic )?(?:volatile )?(?:<(\d+) x )?(\w+|{ i64)"
    rb"%b*?, ptr %b[ \w]*, align \d+%b" % (_ITEM, _POINTER, _LINE),
    re.M,
)
# `half` and `bfloat16_t` are structs here, so that to assign one is to copy memory.
_HALF_COPY = re.compile(
    rb"^  call void @llvm\.memcpy[\w.]*\(ptr align \d+ (?:%b|@[\w.]+), "
    rb"ptr align \d+ (?:%b|@[\w.]+), i64 2, i1 \w+\)%b" % (_POINTER, _POINTER, _LINE),
    re.M,
)
_BYTES = {b"i8": 1, b"i16": 2, b"i32": 4, b"i64": 8, b"i128": 16}
_BYTES |= {b"float": 4, b"double": 8, b"ptr": 8, b"fp128": 16, b"{ i64": 16}  # or a method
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

    def hook(action: bytes, pointer: bytes, size: int, line: bytes) -> bytes:
        watched = pointer and pointer not in on_stack and size in _BYTES.values()
        return _CALL % (action, pointer, size, line) if watched else b""

    def watch_access(access: re.Match[bytes]) -> bytes:
        load, lanes, kind, pointer, line = access.groups(b"")
        size = _BYTES.get(kind, 0) * int(lanes or 1)
        return hook(load or b"store", pointer, size, line) + access[0]

    def watch_copy(copy: re.Match[bytes]) -> bytes:
        target, source, line = copy.groups(b"")
        return hook(b"load", source, 2, line) + hook(b"store", target, 2, line) + copy[0]

    return _HALF_COPY.sub(watch_copy, _ACCESS.sub(watch_access, function))
