"""`npu-ops notebook`: run or export a notebook without a browser."""

import sys
from dataclasses import replace
from pathlib import Path
from textwrap import fill

import click

from npu_ops.cli import common
from npu_ops.core.errors import CaseError
from npu_ops.core.report import WIDTH
from npu_ops.core.words import count
from npu_ops.files.typed import naming
from npu_ops.files.writing import write_all

FORMATS = ("ipynb", "py", "html")

file_argument = click.argument("file", metavar="FILE.npunb")


@click.group()
def notebook() -> None:
    """Run or export a notebook."""


@notebook.command()
@file_argument
@common.soc_option
@common.platform_option
@common.json_option
def run(file: str, soc: str | None, platform: str | None, as_json: bool) -> None:
    """Plan every operator and carry out every check.

    Exits with 1 if a check fails, or a cell is refused or has an error. An unsolved exercise
    fails nothing.
    """
    from npu_ops import notebook as notebooks

    opened = notebooks.load(file)
    opened = replace(opened, chip=common.chosen_chip(soc, platform) or opened.chip)
    outcomes = notebooks.run(opened)
    failed = [each.cell for each in outcomes if each.fails]
    if as_json:
        cells = [each._asdict() for each in outcomes]
        click.echo(common.json_text({"passed": not failed, "cells": cells}))
    else:
        for name, status, summary, fails in outcomes:
            allowed = " (not required)" * (status in ("failed", "error") and not fails)
            lead = f"{status.upper() if fails else status:<9}{name}{allowed}: "
            click.echo(fill(summary, WIDTH, initial_indent=lead, subsequent_indent=" " * 9))
        verdict = f"Failed: {', '.join(failed)}." if failed else "Passed."
        if unsolved := [each.cell for each in outcomes if each.status == "unsolved"]:
            verdict += f" Not solved: {', '.join(unsolved)}."
        click.echo(f"{count(len(outcomes), 'cell')} run. {verdict}")
    sys.exit(common.FAILED if failed else common.FINE)


@notebook.command()
@file_argument
@click.option("--to", type=click.Choice(FORMATS), help="Default: by the suffix of --out.")
@click.option("--out", metavar="FILE", help="Default: standard output.")
def export(file: str, to: str | None, out: str | None) -> None:
    """Write a Jupyter notebook, a Python script or an offline HTML report."""
    from npu_ops import notebook as notebooks

    to = to or Path(out or "").suffix.removeprefix(".").lower()
    if to not in FORMATS:
        raise CaseError(f"say what to write: --to {', '.join(FORMATS)}")
    data = notebooks.export(notebooks.load(file), to)
    if out is None:
        click.echo(data, nl=False)
        return
    with naming(out):
        if Path(out).exists() and Path(out).samefile(file):
            raise CaseError("this is the notebook itself; choose another file")
        write_all({Path(out): [data]})
