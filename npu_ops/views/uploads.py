"""A user's file: kept on the server under a key, and read against the case as it is now."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary
from zipfile import ZipFile

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.files.stored import Stored
from npu_ops.files.tensors import Reading, list_tensors, read_elements, read_tensor
from npu_ops.files.typed import naming

# A file lives for as long as some session's state holds it, so a reloaded tab finds it again.
_HELD: "WeakValueDictionary[str, Upload]" = WeakValueDictionary()


class FittedUpload(NamedTuple):
    """A file as one of a case's inputs."""

    array: Array | None
    remark: str = ""  # what was done to make it fit or, without an array, why it does not


@dataclass(frozen=True, eq=False)
class Upload:
    name: str
    data: bytes | None = field(repr=False)  # None once the server no longer has it
    which: str | None = None  # the tensor's key, in a file of several
    layout: str | None = None
    form: Tensor | None = None  # once taken as this, its values follow the case's dtype and shape
    bits_as: Tensor | None = None  # the same bytes, taken as another tensor
    key: str = field(init=False, default_factory=lambda: token_hex(8))
    _fitted: dict[Tensor, FittedUpload] = field(init=False, default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        _HELD[self.key] = self

    @classmethod
    def open(cls, path: str | Path, **choices: Any) -> Self:
        """A file on disk. `choices` are `which` and `layout` and, as a case writes a tensor, `form`
        and `bits_as`.
        """
        choices |= {k: Tensor.parse(choices[k]) for k in ("form", "bits_as") if k in choices}
        with naming(path):
            return cls(Path(path).name, Path(path).read_bytes(), **choices)

    @property
    def source(self) -> tuple[str, bytes]:
        if self.data is None:
            raise CaseError(f"{self.name} is no longer on this server, so upload it again")
        return self.name, self.data

    @cached_property
    def tensors(self) -> list[Stored]:
        return list_tensors(self.source)

    @property
    def stored(self) -> Stored:
        """The tensor that is meant."""
        usual = [each for each in self.tensors if each.is_default or len(self.tensors) == 1]
        chosen = [each for each in self.tensors if each.key == self.which] or usual
        if not chosen:
            raise CaseError(f"{self.name} holds {len(self.tensors):,} tensors, so choose one")
        return chosen[0]

    def reading(self, shape: tuple[int, ...], dtype: str) -> Reading:
        return read_elements(self.source, shape, dtype, key=self.stored.key, layout=self.layout)

    def array(self, form: Tensor) -> Array:
        key = self.stored.key
        return read_tensor(self.source, form.shape, form.dtype, key=key, layout=self.layout)

    def fitted(self, tensor: Tensor) -> FittedUpload:
        wanted = Tensor(shape=tensor.shape, dtype=tensor.dtype)
        if (found := self._fitted.get(wanted)) is None:
            try:
                found = self._fit(wanted)
            except CaseError as error:
                found = FittedUpload(None, str(error))
            self._fitted.clear()
            self._fitted[wanted] = found
        return found

    def _fit(self, wanted: Tensor) -> FittedUpload:
        form = self.form or wanted
        array = self.array(form)
        if self.bits_as:
            array, form = with_bits(array, self.bits_as), self.bits_as
        if form.size != wanted.size:
            raise CaseError(f"{self.name} has shape {list(form.shape)}, not {list(wanted.shape)}")
        array, changed = recast(array, form.dtype, wanted)
        remarks = [
            self.bits_as and f"Its bits are taken as {form.dtype}.",
            form.shape != wanted.shape and f"It is reshaped from {list(form.shape)}.",
            form.dtype != wanted.dtype and f"It is cast from {form.dtype} to {wanted.dtype}.",
            changed and f"The cast changes {count(changed, 'value')}.",
        ]
        return FittedUpload(array, " ".join(each for each in remarks if isinstance(each, str)))


def held(key: str, name: str) -> Upload:
    """The file under that key or, if it is gone, one that says so when it is read."""
    return _HELD.get(key) or Upload(name, None)


def zipped(files: Mapping[str, bytes]) -> bytes:
    with ZipFile(data := BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def with_bits(array: Array, tensor: Tensor) -> Array:
    return np.ravel(array).view(arrays.numpy_dtype(tensor.dtype)).reshape(tensor.shape)


def recast(array: Array, dtype: str, tensor: Tensor) -> tuple[Array, int]:
    """The same elements in a tensor's shape and dtype, and how many of them that changes."""
    array = array.reshape(tensor.shape)
    if dtype == tensor.dtype:
        return array, 0
    before = arrays.numbers(array, dtype)
    cast = arrays.cast(before if "complex" in tensor.dtype else np.real(before), tensor.dtype)
    after = arrays.numbers(cast, tensor.dtype)
    return cast, int(np.count_nonzero((before != after) & ~(np.isnan(before) & np.isnan(after))))
