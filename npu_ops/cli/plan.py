"""`npu-ops plan`: one case explained, or a file of them at one line each."""

import json
import sys
from collections import Counter

import click

from npu_ops import planning
from npu_ops.cli import common
from npu_ops.cli.common import BAD_INPUT, FAILED, FINE
from npu_ops.core.chips import Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.report import json_data
from npu_ops.core.words import count
from npu_ops.files.cases import Row, has_lines, rows
from npu_ops.files.typed import naming


@click.command()
@common.case_argument
@common.json_option
@common.soc_option
@common.platform_option
@common.tiling_option
def plan(
    case_file: str, as_json: bool, soc: str | None, platform: str | None, tiling: str | None
) -> None:
    """Explain a case: engine, tiling, findings and each decision.

    A .jsonl file, or any file with several cases, gives one result a line. "-" is standard input.
    """
    text, chip = common.read_text(case_file), common.chosen_chip(soc, platform)
    with naming(case_file):
        found = list(rows(text, has_lines(case_file)))
    if len(found) > 1 or has_lines(case_file):
        if tiling:
            raise CaseError("--tiling is for a file with one case")
        sys.exit(_plan_rows(found, chip, as_json))
    with naming(case_file):
        result = planning.plan(common.on_chip(found[0].case(), chip))
    if tiling:
        result = planning.plan(common.with_tiling(result.case, tiling))
    click.echo(common.json_text(result.to_dict()) if as_json else repr(result))
    sys.exit(FINE if result.ok else FAILED)


def _plan_rows(found: list[Row], chip: Chip | None, as_json: bool) -> int:
    tally: Counter[int] = Counter()
    on_terminal = sys.stderr.isatty()
    # Where results share the bar's terminal, each one wipes the bar, which is then drawn again.
    wipe = "\r\x1b[K" if on_terminal and sys.stdout.isatty() else ""
    bar = click.progressbar(
        found,
        label="Planning",
        file=sys.stderr,
        hidden=not on_terminal,
        show_pos=True,
        show_percent=True,
        update_min_steps=1 if wipe else max(len(found) // 200, 1),
    )
    with bar:
        for row in bar:
            status, line = _plan_row(row, chip, as_json)
            tally[status] += 1
            click.echo(wipe + line)
    if on_terminal or tally[BAD_INPUT]:
        click.echo(
            f"{count(tally.total(), 'case')}: {tally[FINE]:,} fine, "
            f"{tally[FAILED]:,} refused or faulted, {tally[BAD_INPUT]:,} malformed",
            err=True,
        )
    return max(tally)


def _plan_row(row: Row, chip: Chip | None, as_json: bool) -> tuple[int, str]:
    place = {"line": row.line} | ({} if row.id is None else {"id": json_data(row.id)})
    label = row.where if row.id is None else " ".join(str(row.id).split())
    try:
        case = row.case()
        with naming(row.where):
            result = planning.plan(common.on_chip(case, chip))
    except CaseError as error:
        failure = place | {"error": "CaseError", "message": str(error)}
        return BAD_INPUT, json.dumps(failure) if as_json else f"Error: {error}"
    status = FINE if result.ok else FAILED
    if as_json:
        return status, json.dumps(place | result.to_dict())
    findings = "".join(f" [{each.severity} {each.id}]" for each in result.findings)
    return status, f"{label}: {result.summary}{findings}"
