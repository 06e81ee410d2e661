"""Element types by name: their widths, and the ways people spell them."""

from functools import lru_cache

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown

BITS = {
    "float16": 16,
    "bfloat16": 16,
    "float32": 32,
    "float64": 64,
    **{f"{sign}int{bits}": bits for bits in (8, 16, 32, 64) for sign in ("", "u")},
    "bool": 8,
    "hifloat8": 8,
    **{f"float8_{form}": 8 for form in ("e4m3fn", "e5m2", "e8m0fnu")},
    "float4_e2m1fn": 4,
    "float4_e1m2": 4,
    "complex64": 64,
    "complex128": 128,
    **{f"float8_{form}": 8 for form in ("e3m4", "e4m3", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")},
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    **{f"{sign}int{bits}": bits for bits in (4, 2) for sign in ("", "u")},
}

CODED = ("hifloat8", "float4_e1m2")  # no array library holds these: they travel as uint8 codes

_SPELLINGS = {
    **{name: name for name in BITS},
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **{f"{short}{bits}": f"int{bits}" for short in "is" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "half": "float16",
    "bf16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "hif8": "hifloat8",
    "fp8_e4m3fn": "float8_e4m3fn",
    "e4m3fn": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "e5m2": "float8_e5m2",
    "float8_e8m0": "float8_e8m0fnu",
    "float4_e2m1": "float4_e2m1fn",
}


@lru_cache(256)
def dtype_name(spelling: str) -> str:
    """The spellings "fp16", "half", "torch.float16" and "DT_FLOAT16" are all "float16"."""
    bare = spelling.strip().lower().rpartition(".")[2].rpartition("::")[2]
    bare = bare.removeprefix("dt_").removeprefix("acl_").removesuffix("_t")
    if bare not in _SPELLINGS:
        raise CaseError(unknown("dtype", spelling, BITS))
    return _SPELLINGS[bare]


def element_bytes(dtype: str) -> int:
    """Bytes that one element takes in an array; a sub-byte type takes a whole one."""
    return max(BITS[dtype] // 8, 1)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    return "int" in dtype
