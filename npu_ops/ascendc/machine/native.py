"""How the machine's functions are compiled, and the raw memory access that numba lacks.

Each family of instructions is one C function, compiled when a kernel first needs it. The machine
checks every address before it comes here.
"""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from npu_ops.ascendc.machine.layout import CALL, STATE
from npu_ops.core import trace
from npu_ops.cpu import jit, simd
from npu_ops.cpu.simd import I8, I16, I64, Value

Function = TypeVar("Function", bound=Callable[..., Any])

STATE_TYPE, CALL_TYPE = numba.from_dtype(STATE), numba.from_dtype(CALL)
HANDLER = types.int64(STATE_TYPE, CALL_TYPE)
_COMPILED = """copies dispatch faults flow gather gm instructions journal lanes layout native queues
    reductions scalars shuffles types ub vector"""
_SOURCES = [Path(__file__).with_name(f"{name}.py") for name in _COMPILED.split()]
_SOURCES += [Path(simd.__file__), Path(trace.__file__)]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise a function, and make machine code of it, again for each caller up the
    chain. Doing both only for the outermost takes a third off the first run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inner(function: Function) -> Function:
    """Callable from compiled code, and compiled as part of it, once: every integer is an int64."""

    @cache
    def compile_for(kinds: tuple[Any, ...]) -> Any:
        flags, target = Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = False, "numpy"
        library = _Unfinished(target.codegen(), function.__name__)
        contexts = cpu_target.typing_context, target
        return compile_extra(*contexts, function, kinds, None, flags, {}, library)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, kinds: Any, _: Any) -> Any:
            whole = types.Integer, types.IntEnumMember
            plain = (types.int64 if isinstance(k, whole) else types.unliteral(k) for k in kinds)
            return compile_for(tuple(plain)).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        compiled = compile_for(signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, raws)

    return function


def _named_by_source(function: Callable[..., Any]) -> Callable[..., Any]:
    """numba's cache misses edits to a callee in another file, but not a change of name."""
    if not function.__qualname__.endswith(_DIGEST):
        function.__qualname__ += _DIGEST
    return function


@cache
def c_function(function: Callable[..., Any], signature: Any = HANDLER) -> Any:
    return jit.c_function(_named_by_source(function), signature)


@cache
def exported(function: Callable[..., Any]) -> Callable[..., Any]:
    """An inner function of the state and integers, for Python to call with the state's address.

    numba's own wrapper would spend 10 µs a call on recognising the state's type.
    """
    _, *numbers, result = function.__annotations__.values()
    signature = (types.int64 if result else types.void)(STATE_TYPE, *[types.int64] * len(numbers))
    words = [ctypes.c_int64] * (1 + len(numbers))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int64 if result else None, *words)
    return prototype(c_function(function, signature).address)


def _typed_address(kind: Any) -> Callable[[int], Any]:
    def typed(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
            return builder.inttoptr(raws[0], context.get_value_type(kind))

        return kind(types.int64), generate

    cast: Callable[[int], Any] = intrinsic(typed)
    return cast


u8, u16, u32, i64, f32 = (
    _typed_address(types.CPointer(element))
    for element in (types.uint8, types.uint16, types.uint32, types.int64, types.float32)
)
call_at = _typed_address(CALL_TYPE)
instruction_at = _typed_address(numba.from_dtype(trace.INSTRUCTION))
access_at = _typed_address(numba.from_dtype(trace.ACCESS))


@intrinsic
def address_of(_: Any, place: Any) -> Any:
    """Of a record or an array."""

    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        if isinstance(place, types.Array):
            return builder.ptrtoint(context.make_array(place)(context, builder, raws[0]).data, I64)
        return builder.ptrtoint(raws[0], I64)

    return types.int64(place), generate


@intrinsic
def invoke(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of int64."""

    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        kind = ir.FunctionType(I64, [I64] * len(arguments))
        pointer = builder.inttoptr(raws[0], kind.as_pointer())
        return builder.call(pointer, cgutils.unpack_tuple(builder, raws[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), generate


@intrinsic
def move(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        pointers = (builder.inttoptr(raw, I8.as_pointer()) for raw in raws[:2])
        cgutils.raw_memmove(builder, *pointers, raws[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def fill_bytes(_: Any, target: Any, byte: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        cgutils.memset(builder, builder.inttoptr(raws[0], I8.as_pointer()), raws[2], raws[1])
        return context.get_dummy_value()

    return types.void(types.int64, types.uint8, types.int64), generate


@intrinsic
def half_value(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        return simd.from_half(Value(builder, raws[0]).to(I16), bfloat=False).raw

    return types.float32(types.int64), generate


@intrinsic
def half_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        return simd.to_half(Value(builder, raws[0]), bfloat=False).to(I64, signed=False).raw

    return types.int64(types.float32), generate
