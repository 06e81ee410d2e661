"""`npu-ops report`: all calls of a model, from a profile, a dump, ONNX, a list or a log."""

import gc
import sys
from pathlib import Path

import click

import npu_ops
from npu_ops.cli import common
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import naming, parse_ints
from npu_ops.files.writing import write_all


@click.command()
@click.argument("file", metavar="FILE")
@common.soc_option
@common.platform_option
@common.json_option
@click.option("--csv", "table", metavar="FILE", help="Also write the ranked calls to this file.")
@click.option("--size", "sizes", multiple=True, metavar="NAME=N", help="An ONNX model's extent.")
@click.option("--source", metavar="PATH", help="The source of your own kernel that crashed.")
def report(
    file: str,
    soc: str | None,
    platform: str | None,
    as_json: bool,
    table: str | None,
    sizes: tuple[str, ...],
    source: str | None,
) -> None:
    """Rank a model's calls, or explain a crash.

    FILE is a profiler's CSV, an msprobe dump, an ONNX model, an atk or ttk list, or a device log.
    It may be a folder or a .zip that holds one, or "-" for standard input.
    """
    from npu_ops.models import reading

    # A large dump is millions of lasting objects. Searching them all for garbage again and again
    # would take twice as long as reading it.
    gc.set_threshold(*gc.get_threshold()[:2], 10_000)
    given = ("standard input", common.read_text(file).encode()) if file == "-" else Path(file)
    chip, files = common.chosen_chip(soc, platform), npu_ops.read_source(source) if source else None
    found = reading.report(given, chip, sizes=dict(map(_size, sizes)), source=files)
    gc.disable()  # all that is left is to plan, and the plans are kept
    click.get_current_context().call_on_close(gc.enable)
    if table:
        with naming(table):
            if Path(table).resolve() == Path(file).resolve():
                raise CaseError("this is the file being read; choose another")
            write_all({Path(table): [found.to_spreadsheet()]})
    click.echo(common.json_text(found.to_dict()) if as_json else repr(found))
    sys.exit(common.FINE if found.ok else common.FAILED)


def _size(option: str) -> tuple[str, int]:
    name, _, text = option.rpartition("=")
    if not name or len(numbers := parse_ints(text)) != 1:
        raise CaseError(f"--size {option}: write a name and a number, as batch=8")
    return name, numbers[0]
