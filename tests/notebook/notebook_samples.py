from pathlib import Path

from npu_ops import notebook as notebooks
from npu_ops.notebook.cells import parse_cell

VERSION_1 = Path(__file__).with_name("version1.npunb")


def form(dtype, *shape):
    return {"shape": list(shape), "dtype": dtype}


def of(*cells, title="Test"):
    return notebooks.Notebook(title, tuple(map(parse_cell, cells)))


def tensor(name, dtype="float32", shape=(3, 4), **more):
    return {"id": name, "kind": "tensor", **form(dtype, *shape), **more}


def pad(name, source=None, link=(), **more):
    case = {"op": "pad", "x": form("float32", 3, 4), "paddings": 1, **more}
    inputs = {"x": {"cell": source, **dict(link)}} if source else {}
    return {"id": name, "kind": "operator", "case": case, "inputs": inputs}


def check(name, of, actual=None, **more):
    links = [{"cell": actual}] if actual else []
    return {"id": name, "kind": "check", "of": of, "actual": links, **more}


def note(name, text):
    return {"id": name, "kind": "note", "text": text}
