"""A kernel's crash, from the runtime's log or from the Python exception that repeats it."""

import codecs
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count as counting
from itertools import takewhile
from typing import NamedTuple

from npu_ops.core.chips import Family
from npu_ops.core.decisions import Finding
from npu_ops.core.words import count, numbered
from npu_ops.files.typed import lines_with
from npu_ops.models import calls, structs, tilings
from npu_ops.models.calls import Described, ModelCall

# The runtime's own words: those that show a crash, and those of the other lines about one.
_CRASH_SIGNS = (
    "core id is",
    "fault kernel_name",
    "node_name:",
    "dev_func:",
    "errorStr",
    "core exception",
)
_LINE_SIGNS = (
    *("core id is", "errorStr", "error string", "kernel_name", "core exception", "tilingKey = "),
    *("[AIC_INFO]", "[ASSERT]", "[Dump][Exception]"),
)
_TIME = re.compile(r"\((\d+),[^)]{0,80}\):(\d{4}-\d\d-\d\d-[\d:.]+)")
_TASK = re.compile(r"\bstream_id[=:] ?(\d+).{0,80}?\btask_id[=:] ?(\d+)")
_WORD = r"(?:0x[0-9a-fA-F]{1,16}|\d{1,20})\b"
_ARGUMENTS = re.compile(
    rf"args ?(?:\((\d{{1,6}}) to \d+\))? ?(?:after|before) execute(?:\((\d{{1,6}}) to \d+\))?:"
    rf"((?:[ ,]*+{_WORD})+)"
)
_TENSOR = re.compile(r"(input|output):(\d+);shape:\[([\d, -]{0,300})\];format:([\w:]+);dtype:(\w+)")
_CAUSE = re.compile(r"(?:errorStr:|error string =) *(.*?)\s*(?:fixp_error|\[FUNC:|$)", re.M)
_NAME = re.compile(r"(?:te_|[\d_]+)?(.+?)(?:_[0-9a-f]{32,64}(?:_.*)?)?")


class _Cause(NamedTuple):
    id: str
    sign: str  # a pattern in the device's own text
    word: int  # of the three in errcode, with the bit in it
    bit: int
    meaning: str


_CAUSES = (
    _Cause("gm_out_of_range", "DDR address of the MTE", 0, 0x800000,
           "A copy reached outside global memory. Look first at the cores' offsets and the tail."),
    _Cause("write_out_of_range", "write address of the MTE", 0, 0x200000000,
           "A copy wrote past its destination. Look first at its length and the buffer's size."),
    _Cause("ub_out_of_range", "ub address out of bounds", 0, 0x4000000000000000,
           "An instruction reached outside UB. Look first at buffer sizes and vector lengths."),
    _Cause("ub_misaligned", "VEC instruction is not aligned", 1, 0x800,
           "A vector instruction got a UB address that is no multiple of 32 bytes."),
    _Cause("illegal_instruction", "Illegal instruction", 0, 0x10,
           "An instruction was illegal. Look first for an offset that is no multiple of 32 bytes."),
    _Cause("scalar_out_of_range", "D-cache reads and writes data to the UB", 1, 0x8000,
           "A scalar read or write reached outside UB. Look first at GetValue and SetValue."),
    _Cause("timeout_or_trap", "timeout or trap", 0, 0,
           "A wait never ended, or an assertion failed."),
)  # fmt: skip


class LoggedCrash(NamedTuple):
    call: ModelCall
    family: Family | None  # whose struct fitted the tiling
    inputs: list[Described]
    outputs: list[Described]
    sizes: list[int]  # the bytes of each tensor, which some logs give in place of shapes


def crashes(text: str) -> list[LoggedCrash]:
    lines = list(dict.fromkeys(lines_with(text, _LINE_SIGNS)))
    if not any(sign in line for line in lines for sign in _CRASH_SIGNS):
        return []
    return [_crash("\n".join(group)) for group in _by_task(lines)]


def _by_task(lines: list[str]) -> list[list[str]]:
    """Only two kinds of line name their task: a dump's first, and the runtime's near its end."""
    stamps = {line: match.groups() for line in lines if (match := _TIME.search(line))}
    lines = sorted(lines, key=stamps.__getitem__) if len(stamps) == len(lines) else lines
    tasks = {
        at: match.groups()
        for at, line in enumerate(lines)
        if ("fault kernel_name" in line or "node_name:" in line) and (match := _TASK.search(line))
    }
    if len(set(tasks.values())) < 2:
        return [lines]
    dumps = [at for at in tasks if "node_name:" in lines[at]]
    faults = [at for at in tasks if "node_name:" not in lines[at]] or dumps
    groups: dict[tuple[str, ...], list[str]] = {task: [] for task in tasks.values()}
    for at, line in enumerate(lines):
        after = bisect_left(faults, at)
        if at in tasks:
            owner = at
        elif dumps and re.search(r"\[AIC_INFO\] (?!args\(|after)", line):
            owner = dumps[max(bisect_left(dumps, at) - 1, 0)]
        elif "core id is" in line or "errorStr" in line:
            owner = faults[min(after, len(faults) - 1)]
        elif "[Dump]" in line or "[ASSERT]" in line or after == len(faults):
            owner = faults[max(after - 1, 0)]
        else:  # the arguments stand beside the kernel's name, and never beyond a core's error
            parted = any("core id is" in each for each in lines[at : min(faults[after], at + 64)])
            owner = faults[max(after - parted, 0)]
        groups[tasks[owner]].append(line)
    return list(groups.values())


def _found(text: str, *patterns: str) -> str | None:
    return next((match[1] for each in patterns if (match := re.search(each, text))), None)


def _number(text: str, *patterns: str) -> int | None:
    return None if (digits := _found(text, *patterns)) is None else int(digits)


def _word(text: str) -> int:
    return int(text, 16 if text.startswith("0x") else 10)


def _crash(text: str) -> LoggedCrash:
    name = _found(text, r"fault kernel_name=([^\s,]{1,300})", r"dev_func:(\S{1,300})")
    name = name or _found(text, r"node_name:([^\s,]{1,300})") or "unknown"
    node = _found(text, r"node_type:(\w+)") or ""
    function = node.partition("_")[0] if node.startswith("aclnn") else ""
    stem = _NAME.fullmatch(name)
    kernel = node if node and not function else stem[1] if stem else name
    key = _number(
        text,
        r"tilingKey = (\d{1,20})",
        r"tiling_key:(\d{1,20})",
        r"kernel_name=\w+?_[0-9a-f]{32}(?:_high_[a-z]+)?_(\d{1,20})",
    )
    block_dim = _number(text, r"argsSize=\d+, blockDim=(\d{1,9})", r"block_dim:(\d{1,9})")
    inputs, outputs = _tensors(text, "input"), _tensors(text, "output")
    data, sizes = _tiling_bytes(text), _sizes(text)
    values, family = tilings.decoded(kernel, key, data, block_dim, inputs) or (None, None)
    blocks = sorted({int(block) for block in re.findall(r"\bblk: ?(\d{1,9})", text)})
    call = ModelCall(
        name=name,
        kernel=kernel,
        shapes=calls.shapes_text(inputs) or "; ".join(f"{size:,} bytes" for size in sizes),
        block_dim=block_dim,
        key=key,
        tiling=values,
        tiling_bytes=data.hex(),
        faulting_cores=tuple(blocks),
        read_findings=(_finding(text, kernel, blocks, block_dim), *_remarks(kernel, data, values)),
    )
    given = (kernel, function, values or {}, key, inputs, outputs)
    found = calls.attempt(tilings.from_tiling, *given)
    return LoggedCrash(
        calls.with_case(call, found, keep_kernel=True), family, inputs, outputs, sizes
    )


def _tensors(text: str, side: str) -> list[Described]:
    listed = {
        int(at): Described(tuple(map(int, re.findall(r"-?\d+", shape))), dtype, layout)
        for kind, at, shape, layout, dtype in _TENSOR.findall(text)
        if kind == side
    }
    return [listed[at] for at in sorted(listed)]


def _sizes(text: str) -> list[int]:
    sizes = re.findall(r"begin to load \w+ tensor.*\n(?:.*tensor type.*\n)?.*size:(\d{1,18})", text)
    return list(map(int, sizes))


def _tiling_bytes(text: str) -> bytes:
    """The launch's arguments hold the whole tiling, where the line of hex is cut short."""
    words: dict[int, int] = {}
    for before, after, listed in _ARGUMENTS.findall(text):
        numbers = (_word(each) % 2**64 for each in re.findall(_WORD, listed))
        words = dict(enumerate(numbers, int(before or after or 0))) | words
    known = [words[at] for at in takewhile(words.__contains__, counting())]
    arguments = b"".join(word.to_bytes(8, "little") for word in known)
    size = _number(text, r"argsSize=(\d{1,9})") or len(arguments)
    for base in map(_word, re.findall(rf"para base: ?({_WORD})", text)):
        if inside := sorted(word for word in known if base < word < base + size):
            length = _number(text, rf"addr:{inside[0]:#x}; size:([1-9]\d{{0,8}})")
            stop = next((word - base for word in inside if word > inside[0]), size)
            return max(arguments[inside[0] - base : stop][:length], _printed_bytes(text), key=len)
    printed = _printed_bytes(text)
    start = arguments.find(printed) if len(printed) >= 16 else -1
    return arguments[start:] if start >= 0 and not start % 8 else printed


def _printed_bytes(text: str) -> bytes:
    lines = re.findall(r"tiling_data:(.*)", text)
    if lines and lines[0].lstrip().startswith("0x"):
        return bytes.fromhex("".join(re.findall(r"0x([0-9a-fA-F]{2})\b", lines[0])))
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # older logs: C's escapes
        return codecs.decode("".join(lines), "unicode_escape").encode("latin-1")
    return b""


def _finding(text: str, kernel: str, blocks: list[int], block_dim: int | None) -> Finding:
    said = list(dict.fromkeys(filter(None, _CAUSE.findall(text))))
    codes = re.findall(rf"errcode:\(({_WORD}), *({_WORD})", text)
    codes += [(code, "0") for code in re.findall(rf"error code = ({_WORD})", text)]
    causes = [
        cause
        for cause in _CAUSES
        if any(cause.sign.lower() in each.lower() for each in said)
        or any(_word(code[cause.word]) & cause.bit for code in codes)
    ]
    physical = sorted({int(core) for core in re.findall(r"core id is (\d{1,9})", text)})
    assertion = _found(text, r"\[ASSERT\].*?(Assertion .{1,300})")
    sentences = [
        _where(kernel, blocks, block_dim, physical),
        *(cause.meaning for cause in causes if cause.bit or not assertion),
        f"An assertion failed: {assertion.strip()}" if assertion else "",
        f"The device says: {' '.join(said):.600}" if said else "The log does not say why.",
    ]
    place = {"cores": blocks, "physical_cores": physical, "errors": said}
    message = " ".join(filter(None, sentences))
    return Finding(causes[0].id if causes else "crash", "error", message, place)


def _where(kernel: str, blocks: list[int], block_dim: int | None, physical: list[int]) -> str:
    who = "A kernel" if kernel == "unknown" else kernel
    cores = numbered("core", blocks)
    if not blocks and physical:
        cores = count(len(physical), "core")
        return f"{who} crashed on {cores}, whose block numbers the log lacks."
    if not blocks:
        return f"{who} crashed."
    if not block_dim:
        return f"{who} crashed on {cores}."
    if len(blocks) == block_dim > 1:
        return f"{who} crashed on all of its {block_dim} cores, which points to a size."
    if blocks == [block_dim - 1] != [0]:
        return f"{who} crashed on {cores}, the last of {block_dim}, which may point to the tail."
    return f"{who} crashed on {cores} of {block_dim}."


def _remarks(kernel: str, data: bytes, values: Mapping[str, object] | None) -> Iterator[Finding]:
    if data and values is None:
        message = (
            "The tiling's bytes fit none of our structs, so they may be from another CANN version."
            if kernel in structs.STRUCTS
            else "We lack this kernel's tiling struct. If it is yours, give its source."
        )
        yield Finding("undecoded", "note", message)
