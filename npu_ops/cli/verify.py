"""`npu-ops verify`: judge a kernel's output, locate what is wrong, and name the cause."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from npu_ops import planning
from npu_ops.cli import common
from npu_ops.core.case import Case
from npu_ops.core.decisions import Output
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.files.typed import naming

if TYPE_CHECKING:
    from npu_ops.files.tensors import Reading

Named = Mapping[str, str]
JUDGE_HELP = (
    "Such as exact, verify_result, ttk, mere_mare or cosine. Default: every element counts."
)


@click.command()
@common.case_argument
@click.option("--actual", multiple=True, metavar="FILE", help="The kernel's output; one for each.")
@common.input_option
@click.option("--golden", multiple=True, metavar="FILE", help="Your own golden; one for each.")
@click.option(
    "--lines", metavar="FILE", help="What verify_result.py printed, for want of --actual."
)
@click.option("--judge", default="default", metavar="NAME", help=JUDGE_HELP)
@click.option("--rtol", type=float, help="Your own relative tolerance.")
@click.option("--atol", type=float, help="Your own absolute tolerance.")
@common.key_option
@common.layout_option
@common.soc_option
@common.platform_option
@common.tiling_option
@common.json_option
def verify(
    case_file: str,
    actual: tuple[str, ...],
    inputs: tuple[str, ...],
    golden: tuple[str, ...],
    lines: str | None,
    judge: str,
    rtol: float | None,
    atol: float | None,
    keys: tuple[str, ...],
    layouts: tuple[str, ...],
    soc: str | None,
    platform: str | None,
    tiling: str | None,
    as_json: bool,
) -> None:
    """Say where an output is wrong, and why.

    The status is 0 for a pass, 1 for a failure, and 2 for no verdict.

    For --key and --layout, NAME is an input's name, actual or golden, or actual2 or golden2 for
    a second output. With no NAME they apply to the first --actual.
    """
    if bool(actual) == bool(lines):
        raise CaseError("give either --actual FILE, or --lines FILE with a judge's printed lines")
    from npu_ops.running import plan_for
    from npu_ops.verification import examine_readings, locate_lines
    from npu_ops.verification.verifying import check_verifiable

    case = common.with_tiling(common.load_case(case_file, soc, platform), tiling)
    if lines:
        text = common.read_text(lines)
        with naming(lines):
            report = locate_lines(case, text)
    else:
        check_verifiable(found := planning.plan(case))
        paths = _numbered("actual", actual, found) | _numbered("golden", golden, found)
        paths |= common.by_name("--input", inputs, case.inputs)
        key = common.by_name("--key", keys, paths)
        read = partial(_read, paths, key, common.by_name("--layout", layouts, paths))
        given = _inputs_beside(case_file, case, paths)
        for name, tensor in case.inputs.items():
            if name in paths:
                given[name] = read(name, tensor.shape, tensor.dtype).checked()
        if found.tiling and not found.tiling.has_tiles:
            found = plan_for(found, {name: each.array for name, each in given.items()})
        outputs, goldens = (
            [read(name, *each[1:]) for name, each in _names(side, found).items() if name in paths]
            for side in ("actual", "golden")
        )
        report = examine_readings(found, outputs, given, goldens, judge, rtol, atol).report
    click.echo(common.json_text(report.to_dict()) if as_json else repr(report))
    sys.exit(common.STATUS[report.passed])


def _read(
    paths: Named, keys: Named, layouts: Named, name: str, shape: tuple[int, ...], dtype: str
) -> Reading:
    """A file that does not fit may yet be explained, unless its layout was given."""
    from npu_ops.files.tensors import read_elements

    found = read_elements(paths[name], shape, dtype, key=keys.get(name), layout=layouts.get(name))
    return found.checked() if name in layouts else found


def _names(side: str, found: Plan[Any]) -> dict[str, Output]:
    return {f"{side}{at + 1 if at else ''}": output for at, output in enumerate(found.outputs)}


def _numbered(side: str, paths: tuple[str, ...], found: Plan[Any]) -> dict[str, str]:
    if len(paths) > len(found.outputs):
        outputs = ", ".join(output.name for output in found.outputs)
        raise CaseError(f"--{side} is given {len(paths)} times, but the outputs are {outputs}")
    return dict(zip(_names(side, found), paths, strict=False))


def _inputs_beside(case_file: str, case: Case, given: Named) -> dict[str, Reading]:
    """Inputs that nothing else supplies, from where `run` puts them beside the case."""
    from npu_ops.files.goldens import FORMATS, input_path
    from npu_ops.files.tensors import read_elements

    found: dict[str, Reading] = {}
    for name, tensor in case.inputs.items():
        if case_file == "-" or name in given or tensor.has_data:
            continue
        places = (Path(case_file).parent / input_path(name, format) for format in FORMATS)
        there = [str(path) for path in places if path.is_file()]
        if len(there) > 1:
            raise CaseError(
                f"both {' and '.join(there)} are there; choose with --input {name}=FILE"
            )
        try:
            if there:
                found[name] = read_elements(there[0], tensor.shape, tensor.dtype).checked()
                click.echo(f"Taking {name} from {there[0]}.", err=True)
        except CaseError as error:
            click.echo(f"Not taking {name}: {error}.", err=True)
    return found
