"""wasmtime, through its C interface where its Python one is slow or not safe across threads."""

import atexit
import ctypes
import mmap
import os
import platform
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import wasmtime
from wasmtime import _ffi
from wasmtime._managed import Managed

from npu_ops.ascendc import toolchain
from npu_ops.ascendc.cache import digest, entry
from npu_ops.ascendc.project import Unit
from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

PAGE_BYTES = 2**16
MAX_MODULE_BYTES = 2**25

ffi: Any = _ffi
_CODES = {"i32": "i", "i64": "q", "f32": "f", "f64": "d"}
_NO_FINALIZER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(0)
HostFunction = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 5)  # (state, caller, values, count) -> trap


class Import(NamedTuple):
    module: str
    name: str
    signature: str  # struct codes of the parameters, a colon, and that of the result
    arguments: struct.Struct


class Module(NamedTuple):
    native: wasmtime.Module
    imports: tuple[Import, ...]
    exports: frozenset[str]
    least_bytes: int  # of memory, for its stack and statics


@cache
def engine() -> wasmtime.Engine:
    os.environ["WASMTIME_BACKTRACE_DETAILS"] = "1"  # lines in backtraces; there is no other way
    # What is still cached at exit would be freed after the library has gone, with a traceback each.
    atexit.register(setattr, Managed, "__del__", lambda self: None)
    config = wasmtime.Config()
    config.cranelift_opt_level = "none"
    config.epoch_interruption = config.shared_memory = True
    config.parallel_compilation = False  # its threads would not survive a fork
    return wasmtime.Engine(config)


def load(units: Sequence[Unit]) -> Module:
    def make() -> bytes:
        code = toolchain.build(units)
        if len(code) > MAX_MODULE_BYTES:
            raise CaseError(f"the compiled code is past the limit of {byte_size(MAX_MODULE_BYTES)}")
        try:
            return bytes(wasmtime.Module(engine(), code).serialize())
        except wasmtime.WasmtimeError as error:
            raise CaseError(f"the compiled code cannot be loaded: {error!s:.300}") from None

    key = digest(toolchain.build_key(units), _identity())
    try:
        native = wasmtime.Module.deserialize(engine(), entry(key, make).read_bytes())
    except (wasmtime.WasmtimeError, OSError):  # from another processor, or just removed
        native = wasmtime.Module.deserialize(engine(), make())
    imports, pages = [], 0
    for each in native.imports:
        if isinstance(kind := each.type, wasmtime.FuncType):
            given, results = (
                [_CODES.get(str(t), "x") for t in ts] for ts in (kind.params, kind.results)
            )
            layout = struct.Struct("<" + "".join(f"{c}{16 - struct.calcsize(c)}x" for c in given))
            signature = f"{''.join(given)}:{''.join(results)}"
            imports.append(Import(each.module, each.name or "", signature, layout))
        elif isinstance(kind, wasmtime.MemoryType):
            pages = kind.limits.min
    exports = frozenset(each.name for each in native.exports)
    return Module(native, tuple(imports), exports, pages * PAGE_BYTES)


@cache
def _identity() -> str:
    with open(__file__, "rb") as file:
        return digest(file.read(), os.stat(ffi.dll._name).st_size, platform.machine())


class Memory(wasmtime.SharedMemory):
    """Zeroed, and of one size for good. Pages cost nothing until they are touched."""

    def __init__(self, size: int) -> None:
        pages = -(-size // PAGE_BYTES)
        limits = wasmtime.Limits(pages, pages)
        try:
            super().__init__(engine(), wasmtime.MemoryType(limits, is_64=True, shared=True))
        except wasmtime.WasmtimeError:
            raise CaseError(
                f"this machine cannot set aside {byte_size(size)} for the run"
            ) from None
        start = ctypes.addressof(self.data_ptr().contents)
        self.__array_interface__ = dict(
            version=3, typestr="|u1", shape=(pages * PAGE_BYTES,), data=(start, False)
        )

    def _as_extern(self) -> Any:
        union = ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return ffi.wasmtime_extern_t(ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


def prefer_huge_pages(part: Array) -> None:
    """As numpy does for its own arrays: a large tensor then fills several times as fast."""
    if sys.platform == "linux" and part.size >= 2**22:
        start = ctypes.c_size_t(part.ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(part.size), mmap.MADV_HUGEPAGE)


def view(memory: Memory) -> Array:
    """All of it, as bytes that keep it alive."""
    return np.asarray(memory)


@cache
def _type(signature: str) -> wasmtime.FuncType:
    types = {code: getattr(wasmtime.ValType, name) for name, code in _CODES.items()}
    given, results = ([types.get(c, types["q"])() for c in side] for side in signature.split(":"))
    return wasmtime.FuncType(given, results)


def define(linker: wasmtime.Linker, wanted: Import, function: Any, state: int) -> None:
    """`function` is a `HostFunction`, or the address of a native one."""
    module, name = wanted.module.encode(), wanted.name.encode()
    callback = ctypes.cast(function, ffi.wasmtime_func_unchecked_callback_t)
    names, kind = (module, len(module), name, len(name)), _type(wanted.signature)
    error = ffi.wasmtime_linker_define_func_unchecked(
        linker.ptr(), *names, kind.ptr(), callback, state, _NO_FINALIZER
    )
    if error:
        raise wasmtime.WasmtimeError._from_ptr(error)


def new_trap() -> int:
    return ctypes.cast(wasmtime.Trap("stopped")._consume(), ctypes.c_void_p).value or 0


def tick_callback(may_go_on: Callable[[], bool]) -> Any:
    """For `on_tick`. The caller keeps it alive."""

    def callback(context: Any, state: Any, delta: Any, kind: Any) -> int:
        delta[0] = 1
        if may_go_on():
            return 0
        return ctypes.cast(ffi.wasmtime_error_new(b"stopped"), ctypes.c_void_p).value or 0

    return ffi.dll.wasmtime_store_epoch_deadline_callback.argtypes[1](callback)


def on_tick(store: wasmtime.Store, callback: Any) -> None:
    store.set_epoch_deadline(1)
    ffi.wasmtime_store_epoch_deadline_callback(store.ptr(), callback, None, _NO_FINALIZER)


def call(store: wasmtime.Store, function: Any, arguments: Sequence[int]) -> int:
    """Call a function of integers. Raises wasmtime's Trap or WasmtimeError."""
    values = (ffi.wasmtime_val_raw_t * 4)()
    for value, argument in zip(values, arguments, strict=False):
        value.i64 = argument
    trap = ctypes.POINTER(ffi.wasm_trap_t)()
    error = ffi.wasmtime_func_call_unchecked(
        store._context(), ctypes.byref(function._func), values, len(values), ctypes.byref(trap)
    )
    if error or trap:
        raise wasmtime.WasmtimeError._from_ptr(error) if error else wasmtime.Trap._from_ptr(trap)
    return int(values[0].i64)
