""".npy, .npz and safetensors: a header, then the elements.

The headers are read here because the formats' own loaders refuse some of the 8-bit floats, and
copy what could be mapped.
"""

import ast
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.dtypes import BITS, dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.files.stored import MAX_INDEX_BYTES, Archive, Stored, elements, entry, naturals
from npu_ops.files.typed import expression

NPY_MAGIC = b"\x93NUMPY"
_NPY_HEADER_BYTES = 4096
_PARSE_ERRORS = (ValueError, TypeError, KeyError, RecursionError, MemoryError)
# How numpy saves the types of ml_dtypes. "V1" could be any of the other small ones.
_NPY_DTYPES = {"V2": "bfloat16", "f1": "float8_e5m2", "V1": None}
_SAFETENSORS_DTYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "C64": "complex64",
}


def npy(data: Array) -> list[Stored]:
    return [_npy_tensor("", data[:_NPY_HEADER_BYTES].tobytes(), lambda: data)]


def npz(archive: Archive) -> list[Stored]:
    def member(key: str, name: str) -> Stored:
        head = archive.read(name, _NPY_HEADER_BYTES).tobytes()
        return _npy_tensor(key, head, partial(archive.read, name))

    names = (name for name in archive.members if name.endswith(".npy"))
    return [entry(name.removesuffix(".npy"), member, name) for name in names]


def _npy_tensor(key: str, head: bytes, read: Callable[[], Array]) -> Stored:
    text_start = 10 if head[6:7] == b"\x01" else 12
    start = text_start + int.from_bytes(head[8:text_start], "little")
    try:
        header = ast.literal_eval(expression(head[text_start:start].decode()) or "{}")
        descr, fortran, shape = header["descr"], header["fortran_order"], header["shape"]
    except _PARSE_ERRORS:
        raise CaseError("the .npy header is cut short or damaged") from None
    shape = naturals(shape, "shape")
    dtype, kind = _npy_dtype(descr)

    def load() -> Array:
        array = elements(read()[start:], shape[::-1] if fortran else shape, kind)
        array = array if kind.isnative else array.astype(kind.newbyteorder())
        return array.T if fortran else array

    return Stored(key, shape, dtype, load)


def _npy_dtype(descr: Any) -> tuple[str | None, np.dtype[Any]]:
    if isinstance(descr, str) and descr[1:] in _NPY_DTYPES:
        name = _NPY_DTYPES[descr[1:]]
        return name, numpy_dtype(name or "uint8")
    if isinstance(descr, str) and re.fullmatch(r"[<>|=](b1|[iu][1248]|f[248]|c8|c16)", descr):
        return np.dtype(descr).name, np.dtype(descr)
    if descr == "|O":
        raise CaseError(
            "the array holds Python objects, which are never loaded; save plain numbers"
        )
    raise CaseError(f"the array holds {descr!r:.60}; save plain numbers")


def safetensors(data: Array) -> list[Stored]:
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    try:
        header = json.loads(data[8 : min(start, MAX_INDEX_BYTES)].tobytes())
        entries = [(key, fields) for key, fields in dict(header).items() if key != "__metadata__"]
    except _PARSE_ERRORS:
        raise CaseError("the safetensors header is cut short, damaged or too long") from None
    return [entry(key, _safetensor, data[start:], fields) for key, fields in entries]


def _safetensor(key: str, data: Array, fields: Any) -> Stored:
    try:
        spelling, shape, offsets = str(fields["dtype"]), fields["shape"], fields["data_offsets"]
    except _PARSE_ERRORS:
        raise CaseError(f"the safetensors header is damaged at {key!r:.80}") from None
    dtype = dtype_name(_SAFETENSORS_DTYPES.get(spelling, spelling))
    shape, offsets = naturals(shape, "shape"), naturals(offsets, "offset")
    if len(offsets) != 2 or BITS[dtype] < 8:
        raise CaseError(f"the safetensors header is damaged at {key!r:.80}")
    return Stored(key, shape, dtype, partial(elements, data[slice(*offsets)], shape, dtype))
