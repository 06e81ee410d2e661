"""The notebooks that ship with the package: the lessons in their order, and a first example."""

from functools import cache
from importlib.resources import files

from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.notebook.document import SUFFIX, Notebook, loads
from npu_ops.notebook.outcomes import approved

ON_TILING = {
    "why-tile": "A core computes only on what fits its own small memory.",
    "cores-and-tails": "Sizes seldom divide by the cores. Someone has to take what is left.",
    "alignment": "Copies move whole blocks of 32 bytes, so lengths come in steps.",
    "double-buffering": "A second buffer hides the copies, and costs half the tile.",
    "set-and-wait": "Pipes run at once. Only a flag makes one wait for another.",
    "pad-modes": "One dtype or mode can send a pad off the fast cores.",
    "adaptive-windows": "The size of a window decides which kernel pools it.",
    "cube": "A convolution is a matrix product, fed from L1 to L0 a block at a time.",
    "quantized": "Integers stand for real numbers, and zero need not be 0.",
    "fingerprints": "Where the wrong values lie tells you what the bug is.",
}
IN_ASCEND_C = {
    "first-add": "Copy in, compute, copy out: the three steps of every kernel.",
    "block-index": "All cores run the same code, and only GetBlockIdx tells them apart.",
    "the-tail": "DataCopy moves whole blocks. DataCopyPad moves the rest.",
    "queues": "A queue lends out buffers. With two, copies and compute overlap.",
    "junk-lanes": "A sum takes in every lane that it is told to, written or not.",
    "sum-across-cores": "Cores that store to one place have to agree on how.",
    "host-tiling": "The host splits the work, for every shape that may ever come.",
}
LESSONS = ON_TILING | IN_ASCEND_C
# From a lesson on tiling to those that have its idea in real source.
IN_PRACTICE = {
    "why-tile": ("first-add", "queues"),
    "cores-and-tails": ("block-index", "host-tiling"),
    "alignment": ("the-tail", "junk-lanes"),
    "double-buffering": ("queues",),
    "set-and-wait": ("queues", "sum-across-cores"),
    "adaptive-windows": ("junk-lanes", "host-tiling"),
    "fingerprints": ("the-tail", "host-tiling"),
}
EXAMPLE = "example"


@cache
def lesson(name: str) -> Notebook:
    if name not in (*LESSONS, EXAMPLE):
        raise CaseError(unknown("lesson", name, LESSONS))
    return approved(loads(files(__name__).joinpath(f"{name}{SUFFIX}").read_bytes()))
