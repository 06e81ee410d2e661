"""Vector code for numba kernels, written as Python expressions that emit LLVM instructions.

numba cannot be made to keep a block of sums in registers or to use a dot-product instruction. A
function under `@emitted` runs once, at compile time, and what it does to its `Value`s is the code.
"""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

Label = TypeVar("Label", bound=int)
Type = Any  # llvmlite has no annotations

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
_FLOAT_BITS = {F16: 16, F32: 32, F64: 64}

_chosen = config.CPU_FEATURES
_listed = codegen.get_host_cpu_features() if _chosen is None else _chosen
FEATURES = frozenset(name[1:] for name in _listed.split(",") if name.startswith("+"))
REGISTER_BYTES = 64 if "avx512bw" in FEATURES else 32 if "avx2" in FEATURES else 16
_HAS_HALF = bool(FEATURES & {"f16c", "neon"})


def vector(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


def size_bytes(kind: Type) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count) * size_bytes(kind.element)
    return int(_FLOAT_BITS.get(kind) or kind.width) // 8


def _arithmetic(for_integers: str, for_floats: str = "") -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        if self.raw.type.is_pointer:
            offset = other.raw if isinstance(other, Value) else I64(other)
            return Value(self.builder, self.builder.gep(self.raw, [offset]))
        emit = getattr(self.builder, for_floats if self.is_float else for_integers)
        return Value(self.builder, emit(self.raw, self.like(other).raw))

    return apply


def _comparison(sign: str) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Value(self.builder, emit(sign, self.raw, self.like(other).raw))

    return apply


class Value:
    """A number, a vector or a byte address. Integers are signed; a scalar operand is broadcast."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        is_vector = isinstance(raw.type, ir.VectorType)
        self.lanes: int = raw.type.count if is_vector else 0
        self.element: Type = raw.type.element if is_vector else raw.type
        self.is_float = isinstance(self.element, tuple(type(kind) for kind in _FLOAT_BITS))

    __add__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = _arithmetic("mul", "fmul")
    __floordiv__, __truediv__ = _arithmetic("udiv"), _arithmetic("", "fdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(sign) for sign in ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def like(self, other: Value | float | Sequence[int]) -> Value:
        """`other` with this value's type."""
        if isinstance(other, Value):
            return other.to(self.element).splat(self.lanes) if self.lanes > other.lanes else other
        if self.lanes and not isinstance(other, Sequence):
            return Value(self.builder, self.element(other)).splat(self.lanes)
        return Value(self.builder, self.raw.type(other))

    def splat(self, lanes: int) -> Value:
        one = self.builder.insert_element(vector(self.element, 1)(None), self.raw, I32(0))
        return Value(self.builder, one).shuffle([0] * lanes)

    def shuffle(self, order: Iterable[int], other: Value | None = None) -> Value:
        """Lanes picked from this vector followed by `other`."""
        picks = list(order)
        mask = vector(I32, len(picks))(picks)
        return Value(self.builder, self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def lane(self, number: int) -> Value:
        return Value(self.builder, self.builder.extract_element(self.raw, I32(number)))

    def as_mask(self, lanes: int) -> Value:
        """This integer's lowest bits, one for each lane."""
        bits = self.builder.trunc(self.raw, ir.IntType(lanes))
        return Value(self.builder, self.builder.bitcast(bits, vector(ir.IntType(1), lanes)))

    def interleave(self, other: Value) -> Value:
        """a0 b0 a1 b1 ..."""
        return self.shuffle((i // 2 + i % 2 * self.lanes for i in range(2 * self.lanes)), other)

    def view(self, element: Type) -> Value:
        """The same bits as other elements."""
        lanes = size_bytes(self.raw.type) // size_bytes(element)
        kind = vector(element, lanes) if self.lanes else element
        return Value(self.builder, self.builder.bitcast(self.raw, kind))

    def to(self, element: Type, signed: bool = True) -> Value:
        """The same numbers as other elements."""
        if element == self.element:
            return self
        if self.is_float != (element in _FLOAT_BITS):
            name = "fptosi" if self.is_float else "sitofp"
        elif size_bytes(element) < size_bytes(self.element):
            name = "fptrunc" if self.is_float else "trunc"
        else:
            name = "fpext" if self.is_float else "sext" if signed else "zext"
        kind = vector(element, self.lanes) if self.lanes else element
        return Value(self.builder, getattr(self.builder, name)(self.raw, kind))

    def where(self, condition: Value, other: Value | float) -> Value:
        """This value, with `other` wherever the condition holds."""
        chosen = self.builder.select(condition.raw, self.like(other).raw, self.raw)
        return Value(self.builder, chosen)

    def at_most(self, limit: Value | float) -> Value:
        return self.where(self > limit, limit)

    def at_least(self, limit: Value | float) -> Value:
        return self.where(self < limit, limit)

    def lane_numbers(self) -> Value:
        return self.like(list(range(self.lanes)))

    def call(self, name: str, *others: Value, returns: Type = None) -> Value:
        """An LLVM intrinsic on this value and others. `{}` in its name stands for this type."""
        suffix = f"v{self.lanes}{'f' if self.is_float else 'i'}" if "{}" in name else ""
        name = name.format(suffix and f"{suffix}{8 * size_bytes(self.element)}")
        operands = [value.raw for value in (self, *others)]
        kind = ir.FunctionType(returns or self.raw.type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Value(self.builder, self.builder.call(function, operands))

    def load(self, kind: Type) -> Value:
        pointer = self.builder.bitcast(self.raw, kind.as_pointer())
        return Value(self.builder, self.builder.load(pointer, align=1))

    def store(self, value: Value) -> None:
        pointer = self.builder.bitcast(self.raw, value.raw.type.as_pointer())
        self.builder.store(value.raw, pointer, align=1)

    def load_lanes(self, mask: Value, otherwise: Value) -> Value:
        """An integer vector like `otherwise`, read only where the mask holds."""
        name = f"llvm.masked.load.v{mask.lanes}i{otherwise.element.width}.p0"
        alignment = Value(self.builder, I32(1))
        return self.call(name, alignment, mask, otherwise, returns=otherwise.raw.type)

    def store_lanes(self, value: Value, mask: Value) -> None:
        alignment = Value(self.builder, I32(1))
        value.call("llvm.masked.store.{}.p0", self, alignment, mask, returns=ir.VoidType())

    def prefetch(self) -> None:
        read, every_level, data = (Value(self.builder, I32(option)) for option in (0, 3, 1))
        self.call("llvm.prefetch.p0", read, every_level, data, returns=ir.VoidType())

    def bytes_to_next(self, boundary: int) -> Value:
        """From this address to the next multiple of a power of two: 1 to `boundary`."""
        number = self.as_number()
        return number.like(boundary) - (number & boundary - 1)

    def array_data(self) -> Value:
        """Where the elements start of the numpy array whose `id` this is: C's `PyArray_DATA`.

        An array of any dtype, rank or strides so reaches one kernel, at no cost in Python.
        """
        return (self.as_address() + object.__basicsize__).load(I8.as_pointer())

    def as_address(self) -> Value:
        return Value(self.builder, self.builder.inttoptr(self.raw, I8.as_pointer()))

    def as_number(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.raw, I64))


class Array(Value):
    """An array's address, with the type of its items and their number."""

    def __init__(self, builder: Any, array: Any) -> None:
        super().__init__(builder, builder.bitcast(array.data, I8.as_pointer()))
        self.item: Type = array.data.type.pointee
        self.size = Value(builder, array.nitems)

    def at(self, index: Value) -> Value:
        return self + index * size_bytes(self.item)


def from_half(bits: Value, bfloat: bool) -> Value:
    """The bits of float16 or bfloat16 numbers as float32."""
    if _HAS_HALF and not bfloat:
        return bits.view(F16).to(F32)
    words = bits.to(I32, signed=False)
    if bfloat:
        return (words << 16).view(F32)
    size = (words & 0x7FFF) << 13
    scaled = (size.view(F32) * 2.0**112).view(I32).where(size >= 0x7C00 << 13, size | 0x7F800000)
    return (scaled | (words & 0x8000) << 16).view(F32)


def to_half(values: Value, bfloat: bool) -> Value:
    """float32 as the bits of a 16-bit float: nearest, ties to even."""
    if _HAS_HALF and not bfloat:
        return values.to(F16).view(I16)
    bits = values.view(I32)
    size, sign = bits & 0x7FFFFFFF, bits >> 16 & 0x8000
    if bfloat:
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return rounded.where(size > 0x7F800000, sign | 0x7FC0).to(I16)
    rounded = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13
    # Adding one half leaves a subnormal's bits at the bottom of the sum, rounded by the adder.
    rounded = rounded.where(size < 113 << 23, (size.view(F32) + 0.5).view(I32) - (126 << 23))
    rounded = rounded.at_most(0x7C00).where(size > 0x7F800000, size >> 13 & 0x3FF | 0x7E00)
    return (rounded | sign).to(I16)


class Variable:
    """A value that loops and branches may change. It ends up in a register."""

    def __init__(self, first: Value) -> None:
        self._builder = first.builder
        self._slot = cgutils.alloca_once(first.builder, first.raw.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Code:
    """The control flow of the function being emitted."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def constant(self, number: float, element: Type = I64, lanes: int = 0) -> Value:
        value = Value(self.builder, element(number))
        return value.splat(lanes) if lanes else value

    def vector_of(self, numbers: Sequence[Value]) -> Value:
        raw = vector(numbers[0].element, len(numbers))(None)
        for lane, number in enumerate(numbers):
            raw = self.builder.insert_element(raw, number.raw, I32(lane))
        return Value(self.builder, raw)

    def first_lanes(self, lanes: int, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        return self.constant(0, I32, lanes).lane_numbers() < count

    def stack(self, size: int) -> Value:
        """The address of `size` bytes of scratch."""
        # As one array type it would be zeroed byte by byte, which takes LLVM seconds to optimise.
        slot = cgutils.alloca_once(self.builder, I8, size)
        slot.align = 64
        return Value(self.builder, slot)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """for index in range(start, stop, step), as written: LLVM's unrolling only adds bulk."""
        index = Variable(self.constant(0).like(start))
        with self.repeat(lambda: index.get() < stop):
            yield index.get()
            index.set(index.get() + step)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """while condition(): ..."""
        builder, module = self.builder, self.builder.module
        test, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition().raw, body, end)
        builder.position_at_end(body)
        yield
        hints = [module.add_metadata([f"llvm.loop.{hint}"]) for hint in _LOOP_HINTS]
        identity = ir.MDValue(module, hints, name=str(len(module.metadata)))
        identity.operands = (identity, *hints)
        identity.__class__ = _LoopIdentity
        builder.branch(test).set_metadata("llvm.loop", identity)
        builder.position_at_end(end)

    def when(self, condition: Value) -> Any:
        """with code.when(condition): ..."""
        return self.builder.if_then(condition.raw)

    def either(self, condition: Value, likely: bool | None = None) -> Iterator[bool]:
        """for holds in code.either(condition): the body is emitted once for each outcome."""
        with self.builder.if_else(condition.raw, likely) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def cases(self, value: Value, labels: Iterable[Label]) -> Iterator[Label]:
        """for label in code.cases(value, labels): the body is emitted once for each label."""
        first, *others = labels
        for holds in self.either(value.equals(int(first))) if others else (True,):
            yield from (first,) if holds else self.cases(value, others)


_LOOP_HINTS = ("unroll.disable", "disable_nonforced")


class _LoopIdentity(ir.MDValue):  # type: ignore[misc]
    """LLVM wants a loop's metadata to name itself, and llvmlite's hash would recurse on that."""

    __hash__ = object.__hash__


def emitted(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function(code, *values)` callable from a kernel, without its first argument.

    An array arrives as an `Array`, a record or a named tuple as its fields, an integer as 64 bits,
    and a constant string as itself.
    """

    @wraps(function)
    def typed(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
            pairs = zip(signature.args, raws, strict=True)
            function(Code(builder), *(_argument(context, builder, *pair) for pair in pairs))
            return context.get_dummy_value()

        # Declining makes numba try again with the strings' values.
        return None if types.unicode_type in kinds else (types.void(*kinds), generate)

    compiled: Callable[..., None] = intrinsic(typed)
    return compiled


@intrinsic
def address_of(_: Any, array_id: Any) -> Any:
    """`Value.array_data` as an integer, for a kernel's plain code."""

    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        return Value(builder, raws[0]).array_data().as_number().raw

    return types.int64(types.int64), generate


def _argument(context: Any, builder: Any, kind: Any, raw: Any) -> Any:
    if isinstance(kind, types.StringLiteral):
        return kind.literal_value
    if isinstance(kind, types.Integer | types.Boolean):
        return Value(builder, context.cast(builder, raw, kind, types.int64))
    if isinstance(kind, types.BaseTuple):
        pairs = zip(kind, cgutils.unpack_tuple(builder, raw), strict=True)
        members = [_argument(context, builder, *pair) for pair in pairs]
        return kind.instance_class(*members) if hasattr(kind, "instance_class") else members
    if isinstance(kind, types.Array):
        return Array(builder, context.make_array(kind)(context, builder, raw))
    address = Value(builder, builder.bitcast(raw, I8.as_pointer()))
    if not isinstance(kind, types.Record):
        return address
    scalars = {name: member for name, member in kind.members if isinstance(member, types.Number)}
    return SimpleNamespace(
        **{
            name: (address + kind.offset(name)).load(context.get_value_type(member))
            for name, member in scalars.items()
        }
    )


def source_digest(*emitters: Any) -> str:
    """A fingerprint of the files that define these, whose edits numba's disk cache would miss."""
    files = [__file__, str(Path(__file__).with_name("threads.py"))]
    files += [inspect.getfile(inspect.unwrap(emitter)) for emitter in emitters]
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()
