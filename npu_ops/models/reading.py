"""Which kind of file a model's calls are in, judged by its content."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from npu_ops.core.case import integer
from npu_ops.core.chips import CHIPS, Chip, chip
from npu_ops.core.errors import CaseError
from npu_ops.files import typed
from npu_ops.files.typed import MAX_TEXT_BYTES, check_bytes, decode, naming
from npu_ops.models import headers
from npu_ops.models.reports import STORED_FORMAT, ModelReport, from_stored

MAX_JSON_BYTES = 2**28
# What a folder or an archive is searched for, in this order.
_WANTED = ("dump.json", "kernel_details.csv", "op_summary*.csv", "*.onnx", "*.log")

Content = Path | bytes
Beside = Callable[[str], Content | None]  # a file by its path from the one being read


def report(
    file: str | PathLike[str] | tuple[str, bytes] | Mapping[str, Any],
    soc: str | Chip | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    source: Mapping[str, str] | None = None,
) -> ModelReport:
    """Every call in a profile, an msprobe dump, an ONNX model, an atk or ttk list, or a log.

    `file` is a path, a folder, an upload's name and content, text of several lines, or what
    `to_stored` gave. `sizes` gives an ONNX model's named extents. `source`, from `read_source`, is
    a crashed kernel's.
    """
    soc = chip(soc) if isinstance(soc, str) else soc
    sizes = {symbol: integer(size) for symbol, size in (sizes or {}).items()}
    if not isinstance(source, Mapping | None):
        raise CaseError("source is text and not a path; pass npu_ops.read_source(path)")
    if isinstance(file, Mapping):
        saved = from_stored(file)
        return saved.on_chip(soc or saved.soc)
    if isinstance(file, str) and ("\n" in file or "overflow, requires" in file):
        file = "pasted text", file.encode(errors="replace")
    name, content = file if isinstance(file, tuple) else (str(file), Path(file))
    with naming(name):
        content, inner, beside = _locate(name, content)
        found = _read(Path(inner).name, content, beside, sizes, source)
        if isinstance(found, Mapping):
            return report(found, soc)
        if source and found.kind != "log":
            raise CaseError("only the log of a crash is read with a kernel's source")
        if sizes and found.kind != "onnx":
            raise CaseError("only an ONNX model has named extents to give sizes for")
    soc = soc or _default_chip(found)
    if found.kind in ("profile", "log"):
        found = replace(found, recorded_on=found.recorded_on or soc)
    return found.on_chip(soc)


def capture(soc: str | Chip | None = None) -> AbstractContextManager[ModelReport]:
    """Record what PyTorch calls in a `with` block. The report is filled when the block ends."""
    if find_spec("torch") is None:
        raise CaseError("capture() needs PyTorch; install it with `pip install torch`")
    from npu_ops.models.capturing import recording

    return recording(soc)


def _default_chip(found: ModelReport) -> Chip:
    quantized = any((call.keys or {}).get("op") == "quant_conv" for call in found.calls)
    return found.recorded_on or (CHIPS["Ascend950"] if quantized else found.soc)


def _locate(name: str, content: Content) -> tuple[Content, str, Beside]:
    """The file to read, its name, and those beside it."""
    members: Mapping[str, Callable[[], Content]]
    if isinstance(content, Path) and content.is_dir():
        inside = sorted(path for pattern in _WANTED for path in content.rglob(pattern))
        members = {str(path): path.absolute for path in inside if path.is_file()}
    elif _head(content).startswith(typed.ZIP_MAGIC):
        members = _members(content)
    else:
        return content, name, _on_disk(content) if isinstance(content, Path) else lambda _: None
    matches = {each: [path for path in members if Path(path).match(each)] for each in _WANTED}
    pattern, paths = next(((each, paths) for each, paths in matches.items() if paths), ("", []))
    if not paths:
        raise CaseError(f"this folder or archive holds none of {', '.join(_WANTED)}")
    if pattern == "*.log":  # a fault is told in two files
        joined = bytearray()
        for path in paths:
            joined += _text(members[path]()).encode() + b"\n"
            check_bytes(joined)
        return bytes(joined), name, lambda _: None
    if paths[1:]:
        raise CaseError(f"it holds several {pattern}, such as {paths[0]} and {paths[1]}; give one")
    found, folder = members[paths[0]](), PurePosixPath(paths[0]).parent
    if isinstance(found, Path):
        return found, paths[0], _on_disk(found)
    return found, paths[0], lambda path: members.get(str(folder / path), lambda: None)()


def _on_disk(file: Path) -> Beside:
    def beside(path: str) -> Path | None:
        with suppress(OSError, ValueError):
            return file.parent / path if (file.parent / path).is_file() else None
        return None

    return beside


def _members(content: Content) -> dict[str, Callable[[], Content]]:
    from npu_ops.files.stored import Archive, mapped

    def read(name: str) -> bytes:
        return archive.read(name).tobytes()

    archive = Archive(mapped(content))
    return {name: partial(read, name) for name in archive.members if "__MACOSX" not in name}


def _head(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content[: headers.HEAD_BYTES]
    typed.check_regular(content)
    with content.open("rb") as file:
        return file.read(headers.HEAD_BYTES)


def _text(content: Content, limit: int = MAX_TEXT_BYTES) -> str:
    check_bytes(content, limit)
    return decode(content if isinstance(content, bytes) else content.read_bytes())


def _read(
    name: str, content: Content, beside: Beside, sizes: Mapping[str, int], source: Any
) -> ModelReport | Mapping[str, Any]:
    """The report, or the data of a saved one. Each reader is imported only when it is needed."""
    if name.lower().endswith(".onnx"):
        from npu_ops.models.onnx_models import read_onnx

        return read_onnx(name, content, sizes)
    head = _head(content)
    start = "".join(decode(head[:1024]).split())
    if start.startswith(('{"', "[{")) or name.lower().endswith(".json"):
        return _from_json(name, _json(content), beside)
    if header := headers.find_header(head):
        from npu_ops.models import case_lists, profiles

        is_list = headers.TTK_NAME in header.names
        return (case_lists.read_ttk if is_list else profiles.read_profile)(name, content, header)
    if name.lower().endswith(".csv"):
        raise CaseError("no column is a profile's Duration(us) or a ttk list's testcase_name")
    from npu_ops.models.logs import read_log

    return read_log(name, _text(content), source)


def _json(content: Content) -> Any:
    text = _text(content, MAX_JSON_BYTES)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CaseError(f"the JSON is cut short or damaged: {error}") from None


def _from_json(name: str, data: Any, beside: Beside) -> ModelReport | Mapping[str, Any]:
    from npu_ops.models import case_lists, msprobe

    def tensor_file(written: str) -> tuple[str, bytes] | Path | None:
        bare = written.replace("\\", "/").rpartition("/")[2]
        found = beside(f"dump_tensor_data/{bare}")
        return (bare, found) if isinstance(found, bytes) else found

    if isinstance(data, list) and data:
        return case_lists.read_atk(name, data)
    if isinstance(data, dict) and data.get("format") == STORED_FORMAT:
        return data
    if not isinstance(data, dict) or not isinstance(data.get("data"), dict):
        raise CaseError("this JSON is no msprobe dump, atk list or saved report")
    modules = _json(construct) if (construct := beside("construct.json")) else {}
    return msprobe.read_dump(name, data, tensor_file, modules if isinstance(modules, dict) else {})
