"""Which kernel aclnn runs for a vector operator, on which engine and in which dtypes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from npu_ops.core.chips import Family
from npu_ops.core.dtypes import BITS, is_float, is_integer

FLOATS = ("float16", "bfloat16", "float32")
COMPLEX = ("complex64", "complex128")
REAL = (*FLOATS, "float64", "int8", "uint8", "int16", "int32", "int64", "bool")
EXACT_COUNT = 2**24  # float32 holds every whole number below it


class AclnnKernel(NamedTuple):
    name: str
    accepts: tuple[str, ...]
    on_ai_core: tuple[str, ...]
    also_on_950: tuple[str, ...] = ()


_WHOLE = ("int8", "int32", "int64")
_ADDED = (*FLOATS, *_WHOLE, "uint8", "bool", "complex64")
KERNELS = {
    "add": AclnnKernel("Add", REAL + COMPLEX, _ADDED),
    "sub": AclnnKernel("Sub", REAL + COMPLEX, _ADDED),
    "mul": AclnnKernel("Mul", REAL + COMPLEX, _ADDED, ("int16", "float64")),
    "div": AclnnKernel("RealDiv", REAL + COMPLEX, (*FLOATS, "int32", "bool")),
    "maximum": AclnnKernel("Maximum", REAL, (*FLOATS, *_WHOLE), ("uint8",)),
    "exp": AclnnKernel("Exp", (*FLOATS, "float64", *COMPLEX, "int64", "bool"), FLOATS),
    "sum": AclnnKernel("ReduceSum", REAL + COMPLEX, (*FLOATS, "int32", "int64")),
    "amax": AclnnKernel("ReduceMax", REAL, (*FLOATS, *_WHOLE, "uint8")),
}
_LOGICAL_OR = AclnnKernel("LogicalOr", ("bool",), ("bool",))


class AclnnRoute(NamedTuple):
    kernel: str
    engine: Literal["AI_CORE", "AI_CPU"]
    reads: tuple[str, ...]  # the dtypes that the kernel gets, after any Cast
    writes: str
    result: str  # the caller's dtype; another Cast follows if the kernel writes a different one


def accepted(op: str, family: Family) -> tuple[str, ...]:
    return tuple(d for d in KERNELS[op].accepts if (d, family) != ("bfloat16", "310P"))


def is_whole(dtype: str) -> bool:
    return is_integer(dtype) or dtype == "bool"


def promoted(a: str, b: str) -> str:
    """PyTorch's rule for tensors: the higher kind wins, and within a kind the wider dtype."""
    a, b = sorted((a, b), key=lambda d: (d in COMPLEX, is_float(d), d != "bool", BITS[d]))
    special = {
        frozenset(("float16", "bfloat16")): "float32",
        frozenset(("int8", "uint8")): "int16",
        frozenset(("float64", "complex64")): "complex128",
    }
    return special.get(frozenset((a, b)), b)


def result_dtype(op: str, dtypes: Sequence[str]) -> str:
    common = promoted(dtypes[0], dtypes[-1])
    whole_gives = {"div": "float32", "exp": "float32", "sum": "int64"}
    return whole_gives.get(op, common) if is_whole(common) else common


def route(op: str, dtypes: Sequence[str], family: Family, terms: int = 1) -> AclnnRoute:
    """`terms` is how many elements a reduction folds into each result."""
    result = writes = result_dtype(op, dtypes)
    kernel = _LOGICAL_OR if (op, result) == ("maximum", "bool") else KERNELS[op]
    if dtypes[0] == "bool" and (op == "amax" or (op == "sum" and terms < EXACT_COUNT)):
        writes = "float32"
    reads = tuple(dtypes) if _needs_no_cast(op, set(dtypes), family) else (writes,) * len(dtypes)
    served = kernel.on_ai_core + (kernel.also_on_950 if family == "950" else ())
    on_ai_core = all(dtype in served for dtype in reads)
    return AclnnRoute(kernel.name, "AI_CORE" if on_ai_core else "AI_CPU", reads, writes, result)


def _needs_no_cast(op: str, dtypes: set[str], family: Family) -> bool:
    if op == "div":
        return dtypes in ({"int32"}, {"bool"}) or (family == "A2" and dtypes <= set(FLOATS))
    return op in ("add", "mul") and "float32" in dtypes and dtypes <= set(FLOATS)
