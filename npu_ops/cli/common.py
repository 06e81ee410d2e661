"""What the commands share: exit statuses, the case argument, and options that name files."""

import json
import sys
from collections.abc import Collection, Iterable
from typing import Any

import click

from npu_ops.core.case import Case
from npu_ops.core.chips import Chip, chip
from npu_ops.core.errors import CaseError
from npu_ops.core.report import json_data
from npu_ops.core.words import unknown
from npu_ops.files import typed
from npu_ops.files.cases import parse_case_text

FINE, FAILED, BAD_INPUT = 0, 1, 2
STATUS = {True: FINE, False: FAILED, None: BAD_INPUT}  # by verdict

case_argument = click.argument("case_file", metavar="CASE.json")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
soc_option = click.option("--soc", metavar="CHIP", help="Use this chip, such as 910B4.")
platform_option = click.option(
    "--platform", metavar="FILE.ini", help="Use the chip of this platform file."
)
tiling_option = click.option(
    "--tiling", metavar="FILE", help="Take tiling fields from a log or from source code."
)
input_option = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=FILE", help="An input's data, as x=x.bin."
)
key_option = click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="[NAME=]KEY",
    help="Which tensor to take from a file that holds several.",
)
layout_option = click.option(
    "--layout",
    "layouts",
    multiple=True,
    metavar="[NAME=]LAYOUT",
    help="How a file is laid out, such as NHWC or NC1HWC0.",
)


def read_text(path: str) -> str:
    """A file's text, or standard input's for "-"."""
    if path != "-":
        return typed.read_text(path)
    if sys.stdin is None:
        raise CaseError("-: standard input is closed")
    return typed.decode(sys.stdin.buffer.read(typed.MAX_TEXT_BYTES + 1))


def chosen_chip(soc: str | None, platform: str | None) -> Chip | None:
    if soc is not None and platform is not None:
        raise CaseError("give --soc or --platform, not both")
    if platform is None:
        return None if soc is None else chip(soc)
    from npu_ops.files.platform import read_platform

    text = read_text(platform)
    with typed.naming(platform):
        return read_platform(text)


def on_chip(case: Case, soc: Chip | None) -> Case:
    return case.replace(soc=soc) if soc else case


def load_case(path: str, soc: str | None, platform: str | None) -> Case:
    text = read_text(path)
    with typed.naming(path):
        case = parse_case_text(text)
    return on_chip(case, chosen_chip(soc, platform))


def with_tiling(case: Case, path: str | None) -> Case:
    if path is None:
        return case
    from npu_ops.files.tiling_log import read_tiling
    from npu_ops.planning import plan

    text, found = read_text(path), plan(case)
    with typed.naming(path):
        pasted = read_tiling(text, found)
    if pasted.ignored:
        click.echo(f"Not fields of this tiling: {', '.join(pasted.ignored)}", err=True)
    return case.replace(tiling=(case.tiling or {}) | pasted.fields)


def by_name(option: str, values: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """`NAME=VALUE` options. A bare value belongs to the first of the names."""
    found: dict[str, str] = {}
    for value in values:
        name, equals, rest = value.partition("=")
        if not names:
            raise CaseError(f"{option} {value}: no file is given for it to apply to")
        if not equals or not name.isidentifier():
            name, rest = next(iter(names)), value
        if name not in names:
            raise CaseError(f"{option}: {unknown('name', name, names)}")
        if name in found:
            raise CaseError(f"{option} is given twice for {name}; write {option} NAME={rest}")
        found[name] = rest
    return found


def json_text(data: Any) -> str:
    return json.dumps(json_data(data), indent=2)
