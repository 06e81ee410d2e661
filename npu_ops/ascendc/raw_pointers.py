"""Makes a kernel's raw pointers seen, by a call before each load, store and copy in its LLVM IR.

clang's coverage hooks would do that for every access. But unoptimised code keeps each variable on
its stack, so most of those calls would be about memory that cannot be UB or GM.
"""

import re
from collections.abc import Callable
from functools import reduce

from npu_ops.ascendc.project import ROOT

_ROOT = ROOT.encode()
_UNWATCHED = b"/npu/kernel/", b"/npu/common/npu_tiling_data.h"
_FILE = re.compile(rb'^!(\d+) = !DIFile\(filename: "([^"]*)"', re.M)
_SCOPE = re.compile(
    rb'^!(\d+) = (?:distinct )?!DI\w+\((?:\w+: "[^"]*", )*[^"\n]*?file: !(\d+)', re.M
)
_LOCATION = rb"\n!(\d+) = !DILocation\(line: (\d+)(?:, column: (\d+))?, scope: !(\d+)"
_ESCAPE = re.compile(rb"\\(?:\\|..)")
_FUNCTION = re.compile(
    rb"^define [^@\n]*(@[^(\n]+)\([^\n]* !dbg !(\d+)[^\n]*\n(?:[^}\n][^\n]*\n|\n)*+", re.M
)
_VARIABLE = re.compile(rb"^  (%[\w.]+) = alloca ", re.M)
_OFFSET = re.compile(rb"^  (%[\w.]+) = getelementptr [^\n]*, ptr (%[\w.]+), (i32 0, i32 \d)?", re.M)
# One character, or brackets with all that they hold: a constant address nests further operands.
_ITEM = reduce(lambda inner, _: rb"(?:[^()\n]|\(%b*+\))" % inner, range(8), rb"[^()\n]")
_POINTER = rb"(%%[\w.]+|\w[\w ]*\(%b*+\))" % _ITEM  # not a static variable's own name
_LINE = rb"(?:, !dbg !(\d+))?"
_ACCESS = re.compile(
    rb"^  (?:%%[\w.]+ = (load)|store) (?:atomic )?(?:volatile )?(?:<(\d+) x )?(\w+|{ i64)"
    rb"%b*?, ptr %b[ \w]*, align \d+%b" % (_ITEM, _POINTER, _LINE),
    re.M,
)
_ARGUMENT = rb"ptr (?:align \d+ )?(?:%b|[^,\n]+)" % _POINTER
_COPY = re.compile(
    rb"^  call void @llvm\.mem(?:cpy|move|set)[\w.]*\(%b, (?:%b|i8 [^,\n]+), i64 (%%?[\w.]+), "
    rb"i1 \w+\)%b" % (_ARGUMENT, _ARGUMENT, _LINE),
    re.M,
)
_CALL = re.compile(rb"^  (?:%[\w.]+ = )?call [^@\n]*(@[^(\n]+)\([^\n]*, !dbg !(\d+)", re.M)
_BYTES = {b"i8": 1, b"i16": 2, b"i32": 4, b"i64": 8, b"i128": 16}
_BYTES |= {b"float": 4, b"double": 8, b"ptr": 8, b"fp128": 16, b"{ i64": 16}  # or a method
_HOOKS = b"""declare void @npu_watch_load(ptr, ptr, i64, ptr, i64)
declare void @npu_watch_store(ptr, ptr, i64, ptr, i64)
declare void @npu_watch_line(ptr, i64)
"""
_NOWHERE = b"ptr null, i64 0"


def watched(code: bytes) -> bytes:
    """An access in a library function, such as `std::swap`, is placed at the user's call of it."""
    names: dict[bytes, bytes] = dict(_FILE.findall(code))
    files = dict(_SCOPE.findall(code))
    locations = {each[0]: each[1:] for each in re.findall(_LOCATION, code)}

    def file_of(scope: bytes) -> bytes:
        return names.get(files.get(scope, b""), b"")

    def place(location: bytes) -> bytes:
        """As arguments, in the form of an `npu::Loc`."""
        line, column, scope = locations.get(location, (b"", b"", b""))
        if not file_of(scope).startswith(_ROOT):
            return _NOWHERE
        return b"ptr @npu.file.%b, i64 %d" % (files[scope], int(line) << 32 | int(column or 0))

    homes = {name: file_of(scope) for name, scope in _FUNCTION.findall(code)}
    library = {name for name, home in homes.items() if not home.startswith((_ROOT, *_UNWATCHED))}

    def watch_call(call: re.Match[bytes]) -> bytes:
        if call[1] not in library or (at := place(call[2])) == _NOWHERE:
            return call[0]
        return b"  call void @npu_watch_line(%b)\n" % at + call[0]

    def watch(function: re.Match[bytes]) -> bytes:
        if homes[function[1]].startswith(_UNWATCHED):
            return function[0]
        return _watched(_CALL.sub(watch_call, function[0]), place)

    texts = (_file_name(number, name) for number, name in names.items() if name.startswith(_ROOT))
    return _FUNCTION.sub(watch, code) + _HOOKS + b"".join(texts)


def _file_name(number: bytes, path: bytes) -> bytes:
    text = path.removeprefix(_ROOT) + rb"\00"
    size = len(_ESCAPE.sub(b"?", text))
    return b'@npu.file.%b = private constant [%d x i8] c"%b"\n' % (number, size, text)


def _watched(function: bytes, place: Callable[[bytes], bytes]) -> bytes:
    """Each hook gets the address, and the pointer that was indexed to make it."""
    on_stack, bases = set(_VARIABLE.findall(function)), dict[bytes, bytes]()
    for part, whole, is_field in _OFFSET.findall(function):
        bases[part] = bases.get(whole, whole)
        if is_field and whole in on_stack:
            on_stack.add(part)

    def hook(action: bytes, pointer: bytes, size: bytes, location: bytes) -> bytes:
        if not pointer or pointer in on_stack:
            return b""
        arguments = action, pointer, bases.get(pointer, pointer), size, place(location)
        line = b", !dbg !%b\n" % location if location else b"\n"  # for a crash's backtrace
        return b"  call void @npu_watch_%b(ptr %b, ptr %b, i64 %b, %b)" % arguments + line

    def watch_access(access: re.Match[bytes]) -> bytes:
        load, lanes, kind, pointer, location = access.groups(b"")
        size = b"%d" % (_BYTES.get(kind, 0) * int(lanes or 1))
        return hook(load or b"store", pointer, size, location) + access[0]

    def watch_copy(copy: re.Match[bytes]) -> bytes:
        target, source, *rest = copy.groups(b"")
        return hook(b"load", source, *rest) + hook(b"store", target, *rest) + copy[0]

    return _COPY.sub(watch_copy, _ACCESS.sub(watch_access, function))
