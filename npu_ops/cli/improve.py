"""`npu-ops improve`: faster tilings for one case."""

import click

from npu_ops.cli import common


@click.command()
@common.case_argument
@common.json_option
@common.soc_option
@common.platform_option
@common.tiling_option
@click.option(
    "--most", type=click.IntRange(1), default=3, help="Offer up to this many; 3 if unset."
)
@click.option("--allow-notes", is_flag=True, help="Also offer tilings that have notes.")
def improve(
    case_file: str,
    as_json: bool,
    soc: str | None,
    platform: str | None,
    tiling: str | None,
    most: int,
    allow_notes: bool,
) -> None:
    """Offer valid tilings that are estimated to be faster, with constants to paste."""
    from npu_ops import improving

    case = common.with_tiling(common.load_case(case_file, soc, platform), tiling)
    advice = improving.improve(case, most, allow_notes)
    click.echo(common.json_text(advice.to_dict()) if as_json else repr(advice))
