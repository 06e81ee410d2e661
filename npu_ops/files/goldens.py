"""Inputs, goldens and the case, laid out as the vendor's examples expect them.

case.json   input/input_x.bin   output/golden.bin   output/golden_indices.bin
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core.arrays import Array, seeded
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.words import unknown
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.samples import sample
from npu_ops.files.typed import naming
from npu_ops.files.writing import write_all
from npu_ops.ops import operator
from npu_ops.planning import CaseLike, plan
from npu_ops.running import check_runnable, compute, gather_inputs

FORMATS = ("bin", "npy")
_PIECE_BYTES = 2**22

Content = tuple[bytes, Array]  # a header, then bytes that stay in the tensor's own memory
Files = Mapping[str, Content]


def make_inputs(
    found: Plan[Any], given: Mapping[str, ArrayLike] | None = None, data: str = "random"
) -> dict[str, Array]:
    """Every input: the one given, else the case's own, else seeded data of one of DATA_KINDS."""
    if data not in DATA_KINDS:
        raise CaseError(unknown("kind of data", data, DATA_KINDS))
    check_runnable(found)
    inputs = dict(given or {})
    for at, (name, tensor) in enumerate(found.case.operands.items()):
        if data != "random" and inputs.get(name) is None and not tensor.has_data:
            small = not operator(found.case.op).exact(found.case)
            array = sample(data, tensor.shape, tensor.dtype, seeded(name), small)
            inputs[name] = np.flip(array) if at % 2 else array  # or a difference would be all zero
    return gather_inputs(found, inputs)


def exported_inputs(
    found: Plan[Any], given: Mapping[str, ArrayLike] | None = None
) -> Iterator[tuple[str, dict[str, Array]]]:
    """Each kind of data that we can export for this case, "random" first, with its inputs."""
    yield "random", make_inputs(found, given)
    operands = found.case.operands.items()
    if any((given or {}).get(name) is None and not t.has_data for name, t in operands):
        for kind in list(DATA_KINDS)[1:]:
            with suppress(CaseError):  # such as NaN for integers
                yield kind, make_inputs(found, given, kind)


def golden_files(
    case: CaseLike,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    data: str = "random",
    format: str = "bin",
) -> Files:
    """Each file's content by its relative path, for `write_folder` or `as_zip`."""
    if format not in FORMATS:
        raise CaseError(unknown("format", format, FORMATS))
    found = plan(case)
    arrays = make_inputs(found, inputs, data)
    bare = {  # where an input is given, the case's own values no longer hold
        name: tensor.model_dump(exclude_unset=True, exclude={"values", "bits"})
        for name, tensor in found.case.inputs.items()
        if name in (inputs or ())
    }
    written = found.case.replace(**found.case.input_changes(bare)).to_dict()
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in written.items())
    files = {"case.json": (f"{{\n{lines}\n}}\n".encode(), np.empty(0, np.uint8))}
    for name, tensor in found.case.inputs.items():
        files[input_path(name, format)] = _content(arrays[name], tensor.dtype, format)
    for at, (output, array) in enumerate(zip(found.outputs, compute(found, arrays), strict=True)):
        files[golden_path(at, output, format)] = _content(array, output.dtype, format)
    return files


def input_path(name: str, format: str) -> str:
    return f"input/input_{name}.{format}"


def golden_path(position: int, output: Output, format: str) -> str:
    return f"output/golden{f'_{output.name}' if position else ''}.{format}"


def _content(array: Array, dtype: str, format: str) -> Content:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if format == "npy":
        header = io.BytesIO()
        fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(header, fields)
        return header.getvalue(), data
    if BITS[dtype] == 4:  # two to a byte, the even element in the low nibble
        packed = data[::2] & 15
        packed[: data.size // 2] |= data[1::2] << 4
        return b"", packed
    return b"", data


def as_zip(files: Files) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, (header, data) in files.items():
            with zipped.open(path, "w", force_zip64=data.size >= 2**30) as member:
                member.write(header)
                member.write(data.data)
    return archive.getvalue()


def write_folder(files: Files, folder: Path, *, force: bool = False) -> list[Path]:
    """Write the files, or none if that would replace one that differs. Others are left alone."""
    with naming(folder):
        changed = [name for name, content in files.items() if not _holds(folder / name, content)]
        if not force and (taken := [name for name in changed if (folder / name).exists()]):
            raise CaseError(
                f"it already has another {', '.join(taken)}; "
                "choose another folder, or --force to replace what differs"
            )
        for name in changed:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_all({folder / name: (files[name][0], files[name][1].data) for name in changed})
    return [folder / name for name in files]


def _holds(path: Path, content: Content) -> bool:
    header, data = content
    if not path.is_file() or path.stat().st_size != len(header) + data.size:
        return False
    with path.open("rb") as file:
        return file.read(len(header)) == header and all(
            file.read(_PIECE_BYTES) == data[start : start + _PIECE_BYTES].tobytes()
            for start in range(0, data.size, _PIECE_BYTES)
        )
