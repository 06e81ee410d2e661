"""Tensors from the files that users hold: find the format, pick a tensor, fit it to the case."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from npu_ops.core.arrays import Array, check_size
from npu_ops.core.case import integers
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.files import containers, fitting, torch_file
from npu_ops.files.fitting import Reading as Reading
from npu_ops.files.printed import printed
from npu_ops.files.stored import MAX_TENSORS, Archive, Stored, mapped, naturals
from npu_ops.files.typed import ZIP_MAGIC, check_bytes, decode, naming

Source = Path | str | tuple[str, bytes]  # a path, or an upload's name and content

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".log", ".json")
_ARCHIVE_SUFFIXES = (".npz", ".pt", ".pth", ".zip")
SUFFIXES = (".bin", ".npy", ".npz", ".pt", ".pth", ".safetensors", *TEXT_SUFFIXES)

_CONVERTED_DUMP = re.compile(
    r"\.(?:input|output)\.\d+\.(\d{1,18}(?:_\d{1,18})*)\.(\w+)\.(\w+)\.bin$"
)
_DEVICE_DUMP = re.compile(r"[A-Za-z]\w*\..+\.\d+\.\d{13,}")


def pasted(text: str) -> tuple[str, bytes]:
    """Pasted numbers or DumpTensor output, as a source."""
    return "pasted.txt", text.encode(errors="replace")


def list_tensors(source: Source) -> list[Stored]:
    """What the file holds, at least one, without loading it. Each has a `key` and a `label`."""
    with naming(_name(source)):
        return [stored for stored in _open(source) if not stored.problem]


def read_tensor(
    source: Source,
    shape: tuple[int, ...] | None = None,
    dtype: str | None = None,
    *,
    key: str | None = None,
    layout: str | None = None,
) -> Array:
    """The tensor, in that shape and dtype if they are given; a file that differs is an error.

    `key` picks among several tensors. `layout` is how the file is laid out, such as "NC1HWC0",
    or "NC1HWC0:16" for blocks of 16 channels. Files are mapped, so the result may be read-only.
    """
    return read_elements(source, shape, dtype, key=key, layout=layout).checked().array


def read_elements(
    source: Source,
    shape: tuple[int, ...] | None = None,
    dtype: str | None = None,
    *,
    key: str | None = None,
    layout: str | None = None,
) -> Reading:
    """As `read_tensor`, but a file of another size or dtype comes back as it is, for diagnosis.

    That is the file's own array or, for raw bytes, a flat one of `dtype` (uint8 if none divides).
    """
    dtype = None if dtype is None else dtype_name(dtype)
    if shape is not None:
        check_size("the tensor", shape := integers(shape), dtype or "uint8")
        naturals(shape, "shape")
    with naming(name := _name(source)):
        stored = _choose(_open(source), key)
        found = fitting.fit(stored, shape, dtype, layout)
        if found.misfit and stored.is_joined:
            raise CaseError(
                f"the joined dumps: {found.misfit}. To take one dump, give its position as key"
            )
    liberties = f" ({' '.join(stored.remarks)})" if stored.remarks else ""
    misfit = found.misfit and f"{name}: {found.misfit}{liberties}"
    remarks = tuple(f"{name}: {remark}" for remark in found.remarks)
    array = np.require(found.array, requirements="A")
    return replace(found, array=array, misfit=misfit, remarks=remarks)


def _name(source: Source) -> str:
    return source[0] if isinstance(source, tuple) else str(source)


def _open(source: Source) -> list[Stored]:
    content = source[1] if isinstance(source, tuple) else source
    found = _by_format(Path(_name(source)).name, mapped(content))
    if not found:
        raise CaseError("it holds no tensor")
    if all(stored.problem for stored in found):
        raise CaseError(found[0].problem)
    if len(found) > MAX_TENSORS:
        raise CaseError(f"it holds more than the limit of {MAX_TENSORS:,} tensors")
    return found


def _by_format(name: str, data: Array) -> list[Stored]:
    suffix, head = Path(name).suffix.lower(), data[:8].tobytes()
    if head.startswith(containers.NPY_MAGIC):
        return containers.npy(data)
    if head.startswith(ZIP_MAGIC) and (
        suffix in _ARCHIVE_SUFFIXES or b"PK\x05\x06" in data[-22:].tobytes()
    ):
        archive = Archive(data)
        pickle = next((n for n in archive.members if n.endswith("/data.pkl")), None)
        return torch_file.pt(archive, pickle) if pickle else containers.npz(archive)
    if suffix in (".npy", *_ARCHIVE_SUFFIXES):
        if head.startswith(b"\x80"):  # a bare pickle
            raise CaseError("it is in an old format; save it with torch.save from PyTorch 1.6 on")
        raise CaseError(f"it does not start as a {suffix} file does; name raw data .bin")
    if suffix == ".safetensors":
        return containers.safetensors(data)
    if suffix in TEXT_SUFFIXES:
        check_bytes(data)
        return printed(decode(data.tobytes()))
    if _DEVICE_DUMP.fullmatch(name):
        raise CaseError("this is a device dump; convert it first with `msprobe parse -t npy`")
    if match := _CONVERTED_DUMP.search(name):
        shape, dtype = naturals([*map(int, match[1].split("_"))], "shape"), dtype_name(match[2])
        return [Stored("", shape, dtype, partial(fitting.from_bytes, data, shape, dtype), match[3])]
    return [Stored("", None, None, lambda: data)]


def _choose(entries: list[Stored], key: str | None) -> Stored:
    """By its key or, failing that, by its position among the tensors."""
    found = [stored for stored in entries if not stored.problem]
    odd = [f"{each.key!r:.80} was left out: {each.problem}." for each in entries if each.problem]
    if key is None and (meant := [s for s in found if s.is_default or len(found) == 1]):
        return replace(meant[0], remarks=(*meant[0].remarks, *odd[:3]))
    by_key = {str(at): stored for at, stored in enumerate(found)} | {s.key: s for s in entries}
    if key in by_key:
        if problem := by_key[key].problem:
            raise CaseError(f"{key!r:.80} cannot be read: {problem}")
        return by_key[key]
    found.sort(key=lambda stored: not stored.is_joined)
    listing = "; ".join(stored.label for stored in found[:8]) + "; ..." * (len(found) > 8)
    held = f"{count(len(found), 'tensor')} ({listing})"
    problem = f"it holds {held}; none is {key!r:.80}"
    if key is None:
        problem = f"it holds {held}; say which, by key or position"
    raise CaseError(f"{problem}. {odd[0]}" if odd else problem)
