"""What a kernel's DumpTensor calls print: each dump, and those of all cores joined."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from npu_ops.core.arrays import Array
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.words import runs
from npu_ops.files import numerals
from npu_ops.files.stored import MAX_TENSORS, Stored, entry

_HEADER = re.compile(
    r"DumpTensor: *desc *=(?P<dump>(?:shape is \[|[^[\n])*+)"
    r"|DumpHead: *(?:block_id *= *|(?P<kind>[A-Za-z]{1,8})-)?(?P<core>\d{1,4})?"
)
_LIST = re.compile(r"^[ \t]*\[(?=[\s\[]*+(?:[-+\d\]]|nan|inf\b|true|false))", re.M | re.I)


class _Dump(NamedTuple):
    kind: str  # of core: AIV or AIC, if the log says
    core: int | None
    desc: str
    dtype: str  # as spelt
    section: str  # the text up to the next header


def dumps(text: str) -> list[Stored]:
    """Every dump in the text, and after them every run of dumps that makes one tensor."""
    found = list(_dumps(text))
    # `desc` repeats for every core and iteration, so a dump is known by its position.
    singles = [
        entry(f"{at}{_core_name(dump)} desc={dump.desc}", _stored, [dump])
        for at, dump in enumerate(found)
    ]
    groups: dict[tuple[str, ...], list[_Dump]] = {}
    one_each = len({(dump.kind, dump.core) for dump in found}) == len(found)
    for dump in found:
        groups.setdefault((dump.kind, dump.dtype, "" if one_each else dump.desc), []).append(dump)
    joined = [
        entry(_joined_name(group), _joined, group, len(group) == len(found))
        for group in groups.values()
        if len(group) > 1
    ]
    return singles + joined


def _dumps(text: str) -> Iterator[_Dump]:
    headers = list(islice(_HEADER.finditer(text), MAX_TENSORS + 1))
    if len(headers) > MAX_TENSORS:
        raise CaseError(f"more than {MAX_TENSORS:,} dumps; paste the ones that matter")
    kind, core = "", None
    for header, stop in zip(headers, [h.start() for h in headers[1:]] + [len(text)], strict=False):
        if header["dump"] is None:
            kind, core = header["kind"] or "", int(header["core"]) if header["core"] else None
            continue
        desc = header["dump"].partition(",")[0].strip()[:20]
        said = re.search(r"data_type *= *(\w+)", header["dump"])
        yield _Dump(kind, core, desc, said[1] if said else "", text[header.end() : stop])


def _core_name(dump: _Dump) -> str:
    if dump.core is None:
        return ""
    return f" {dump.kind}-{dump.core}" if dump.kind else f" core {dump.core}"


def _joined_name(group: Sequence[_Dump]) -> str:
    descs = {dump.desc for dump in group}
    kind = " AIC" * (group[0].kind == "AIC")
    return f"desc={group[0].desc}{kind}" if len(descs) == 1 else f"all{kind}"


def _joined(key: str, group: list[_Dump], is_default: bool) -> Stored:
    cores = {dump.core for dump in group if dump.core is not None}
    if missing := set(range(max(cores, default=0))) - cores:
        raise CaseError(f"the dumps cannot be joined, since none is from core {runs(missing)}")
    remark = f"Joined {len(group):,} dumps in the order printed."
    if len(cores) > 1:
        remark = f"Joined {len(group):,} dumps of cores {runs(cores)}, in core order."
    stored = _stored(key, sorted(group, key=lambda dump: dump.core or 0))
    return replace(stored, remarks=(remark,), is_joined=True, is_default=is_default)


def _stored(key: str, group: Sequence[_Dump]) -> Stored:
    dtype = dtype_name(group[0].dtype) if group[0].dtype else None

    @cache
    def parsed() -> tuple[list[str], Array]:
        lists = [_bracketed(dump.section) for dump in group]
        numerals.check_count(" ".join(lists))
        words = list(chain.from_iterable(map(_present, map(numerals.words_of, lists))))
        return words, numerals.values_of(words)

    def load() -> Array:
        return numerals.as_dtype(parsed()[1], dtype) if dtype else parsed()[1]

    return Stored(key, None, dtype, load, digits=lambda: numerals.digits_of(*parsed()))


def _present(words: list[str]) -> list[str]:
    while words and words[-1] == "-":  # a shape larger than the dump
        words.pop()
    return words


def _bracketed(section: str) -> str:
    if not (opening := _LIST.search(section)):
        raise CaseError("no list follows the DumpTensor line; a call above 30 KB prints nothing")
    depth, body = 0, section[opening.start() :]
    for bracket in re.finditer(r"[][]", body):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return body[: bracket.end()]
    raise CaseError("the dump ends before its brackets are closed")
