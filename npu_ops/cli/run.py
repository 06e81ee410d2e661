"""`npu-ops run`: inputs and goldens on disk."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_ops import planning
from npu_ops.cli import common
from npu_ops.core.case import Case
from npu_ops.core.words import byte_size
from npu_ops.files.data_kinds import DATA_KINDS

if TYPE_CHECKING:
    from npu_ops.core.arrays import Array


@click.command()
@common.case_argument
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path),
              help="The folder to write to.")  # fmt: skip
@common.input_option
@click.option("--data", type=click.Choice(list(DATA_KINDS)), default="random", show_default=True,
              help="What x and y hold if they are not given.")  # fmt: skip
@click.option("--format", type=click.Choice(["bin", "npy"]), default="bin", show_default=True)
@click.option("--force", is_flag=True, help="Replace inputs and goldens that differ.")
@common.key_option
@common.layout_option
@common.soc_option
@common.platform_option
def run(
    case_file: str,
    out: Path,
    inputs: tuple[str, ...],
    data: str,
    format: str,
    force: bool,
    keys: tuple[str, ...],
    layouts: tuple[str, ...],
    soc: str | None,
    platform: str | None,
) -> None:
    """Write a case's inputs and goldens.

    They go to OUT/input/input_x.bin and OUT/output/golden.bin, as in the vendor's examples.
    """
    from npu_ops.files import goldens
    from npu_ops.running import check_runnable

    case = common.load_case(case_file, soc, platform)
    check_runnable(found := planning.plan(case))
    paths = common.by_name("--input", inputs, case.inputs)
    key, layout = common.by_name("--key", keys, paths), common.by_name("--layout", layouts, paths)
    given = read_inputs(case, paths, key, layout)
    files = dict(goldens.golden_files(case, given, data=data, format=format))
    if (out / "case.json").resolve() == Path(case_file).resolve():
        del files["case.json"]  # the user's own, in the user's own words
    for path in goldens.write_folder(files, out, force=force):
        click.echo(f"{path}  {byte_size(path.stat().st_size)}")
    for finding in found.findings:
        if finding.severity != "note":
            click.echo(f"{finding.severity} {finding.id}: {finding.message}", err=True)
    sys.exit(common.FINE if found.ok else common.FAILED)


def read_inputs(
    case: Case, paths: Mapping[str, str], key: Mapping[str, str], layout: Mapping[str, str]
) -> dict[str, Array]:
    from npu_ops.files.tensors import read_tensor

    return {
        name: read_tensor(
            paths[name], tensor.shape, tensor.dtype, key=key.get(name), layout=layout.get(name)
        )
        for name, tensor in case.inputs.items()
        if name in paths
    }
