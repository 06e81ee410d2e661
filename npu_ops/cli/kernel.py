"""`npu-ops kernel`: run a user's Ascend C, and print its findings as a compiler would."""

from __future__ import annotations

import atexit
import gc
import json
import re
import runpy
import shlex
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from npu_ops.cli import common
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown
from npu_ops.files.typed import naming, parse_ints, parse_value

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution
    from npu_ops.core.arrays import Array
    from npu_ops.searching import Search
    from npu_ops.verification.kernels import KernelReference
    from npu_ops.verification.report import Report

Files = Mapping[str, str]
_SHAPE = re.compile(r"([\d\s,xX*\[\]()]*)(?::([\w.]+))?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_GUESS = (8, 2048)  # where a search starts if it is given no shape


def _repeated(option: str, name: str, metavar: str, help: str, *short: str) -> Any:
    return click.option(option, *short, name, multiple=True, metavar=metavar, help=help)


@click.command()
@click.argument("path")
@_repeated(
    "--input",
    "inputs",
    "NAME=SHAPE:DTYPE|FILE",
    "An input, as x=3,37:float16 for seeded data or x=x.npy. For a raw x.bin, give both.",
)
@_repeated("--output", "outputs", "NAME=SHAPE:DTYPE", "An output, where it is not inferred.")
@_repeated("--attr", "attrs", "NAME=VALUE", "An attribute, as alpha=0.5 or axes=[0,1].")
@_repeated("--tiling", "tiling", "NAME=VALUE", "block_dim, key, workspace or a tiling field.")
@_repeated("--define", "defines", "NAME[=VALUE]", "A macro, as the compiler's -D.", "-D")
@_repeated("--golden", "goldens", "NAME=FILE", "The right values of an output.")
@click.option("--reference", metavar="OP|FILE.py:NAME", help="What computes the right values.")
@click.option("--search", is_flag=True, help="Try other shapes and dtypes, and shrink a failure.")
@_repeated("--vary", "vary", "NAME=EXTENTS", "What --search varies, as x=rows,cols or x=8,16*n.")
@click.option("--shapes", type=click.IntRange(1), help="How many --search tries. Default: 200.")
@click.option("--kernel", "name", metavar="NAME", help="Which one, if the source has several.")
@click.option("--auto-sync/--no-auto-sync", default=None, help="Default: as the build files say.")
@click.option("--save", metavar="DIR", help="Write input_NAME.bin and output_NAME.bin there.")
@click.option("--example", metavar="NAME", help="Write this example to PATH, such as softsign.")
@common.soc_option
@common.platform_option
@common.json_option
def kernel(
    path: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    attrs: tuple[str, ...],
    tiling: tuple[str, ...],
    defines: tuple[str, ...],
    goldens: tuple[str, ...],
    reference: str | None,
    search: bool,
    vary: tuple[str, ...],
    shapes: int | None,
    name: str | None,
    auto_sync: bool | None,
    save: str | None,
    example: str | None,
    soc: str | None,
    platform: str | None,
    as_json: bool,
) -> None:
    """Run Ascend C source and say what is wrong with it, at its lines.

    PATH is an operator project, a .zip of one, or one file with a kernel or a main().

    The status is 0 if all is well, 1 for an error finding, a refusal or a mismatch, and 2 for
    source that we cannot compile or run.
    """
    # numba's import makes so many lasting objects that collecting them took a quarter of the time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from npu_ops import ascendc
    from npu_ops.ascendc.execution import execute
    from npu_ops.ascendc.sources import read_source

    if example:
        return _write_example(example, Path(path))
    if (vary or shapes) and not search:
        raise CaseError("--vary and --shapes go with --search")
    if search and (goldens or save):
        raise CaseError("--golden and --save are for one call; --search compares with --reference")
    if goldens and reference:
        raise CaseError("give --golden or --reference, not both")
    files = read_source(path)
    macros = dict(_pairs("--define", (each if "=" in each else f"{each}=1" for each in defines)))
    case: dict[str, Any] = dict(op="ascendc", files=files, defines=macros, auto_sync=auto_sync)
    case |= dict(kernel=name, attrs=_values("--attr", attrs), tiling=_values("--tiling", tiling))
    case |= {"soc": chip} if (chip := common.chosen_chip(soc, platform)) else {}
    try:
        with ascendc.reporting(lambda step: click.echo(step, err=True)):
            tensors, data = _tensors(case, inputs, outputs, guess=search)
            if search:
                from npu_ops import searching

                rules, against = dict(_pairs("--vary", vary)), _reference(reference)
                found = searching.search(
                    case | tensors, against, data, vary=rules, shapes=shapes or searching.SHAPES
                )
                _show_search(found, path, reference, as_json)
                sys.exit(common.STATUS[found.ok])
            seeded = [each for each in tensors["inputs"] if each not in data]
            if goldens and seeded:
                raise CaseError(
                    f"a golden needs the data that it was made from; give --input {seeded[0]}=FILE"
                )
            done = execute(case | tensors, **data)
    except ascendc.SourceError as error:
        _show_diagnostics(error.diagnostics, files, path, as_json)
        sys.exit(common.BAD_INPUT)
    report = (
        _verified(done, goldens, reference) if (goldens or reference) and done.outputs else None
    )
    if save:
        _save(done, Path(save))
    if as_json:
        _show_json(done, report)
    else:
        _show(done, path, report, seeded)
    sys.exit(common.STATUS[done.ok and (report.passed if report else True)])


def _pairs(option: str, texts: Iterable[str]) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in texts]
    for name, equals, _ in pairs:
        if not equals or not name:
            raise CaseError(f"{option} {name}: write NAME=VALUE")
    return [(name, value) for name, _, value in pairs]


def _values(option: str, texts: Iterable[str]) -> dict[str, Any]:
    return {name: parse_value(text) for name, text in _pairs(option, texts)}


def _tensors(
    case: Mapping[str, Any], inputs: Iterable[str], outputs: Iterable[str], guess: bool
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The case's `inputs` and `outputs`, and the data of the inputs that come from files."""
    from npu_ops import ascendc
    from npu_ops.files.tensors import read_tensor

    sides: dict[str, dict[str, dict[str, Any]]] = {"inputs": {}, "outputs": {}}
    paths, data = {}, {}
    for side, option, texts in (("inputs", "--input", inputs), ("outputs", "--output", outputs)):
        for name, text in _pairs(option, texts):
            if form := _SHAPE.fullmatch(text):
                with naming(f"{option} {name}"):
                    dtype = form[2] and dtype_name(form[2])
                    sides[side][name] = {"shape": parse_ints(form[1]), "dtype": dtype}
            elif side == "inputs":
                paths[name] = text
                sides[side].setdefault(name, {})
            else:
                raise CaseError(f"--output {name}: write its shape and dtype, as 3,37:float16")
    program = ascendc.form(case["files"]) == "program" and not case["tiling"]
    tensors = sides["inputs"]
    if guess and not tensors and not program:
        declared = ascendc.describe(case["files"], case["kernel"], case["defines"]).inputs
        tensors |= {t.name: {"shape": _GUESS, "dtype": None} for t in declared if not t.optional}
        if len(tensors) > 1:
            click.echo("With no --input, all inputs are taken to have one shape.", err=True)
    for name in (name for name in paths if not tensors[name]):
        raw = paths[name].endswith(".bin")
        if raw and not program:
            raise CaseError(f"{paths[name]} has no header; give --input {name}=SHAPE:DTYPE too")
        data[name] = read_tensor(paths[name], None, "uint8" if raw else None)
        tensors[name] = {"shape": data[name].shape, "dtype": data[name].dtype.name}
    _choose_dtypes(case, [*tensors.items(), *sides["outputs"].items()], program)
    data |= {name: read_tensor(paths[name], **tensors[name]) for name in paths if name not in data}
    return sides, data


def _choose_dtypes(case: Mapping[str, Any], tensors: list[tuple[str, Any]], program: bool) -> None:
    """A dtype that is left out is the first that the OpDef allows."""
    from npu_ops.ascendc import describe

    if (tensors or program) and all(each["dtype"] for _, each in tensors):
        return
    definition = describe(case["files"], case["kernel"], case["defines"])
    known = {name: str(each["dtype"]) for name, each in tensors if each["dtype"]}
    choice = (definition.matching(known) or [(0, definition.combinations[0])])[0][1]
    if not tensors and (needed := [each for each in definition.inputs if not each.optional]):
        hint = (f"--input {t.name}=3,37:{choice.get(t.name, 'float16')}" for t in needed)
        raise CaseError(f"{definition.name} needs its inputs, such as {' '.join(hint)}")
    for name, tensor in tensors:
        tensor["dtype"] = tensor["dtype"] or choice.get(name)
        if not tensor["dtype"]:
            raise CaseError(f"give the dtype of {name} too, as {name}=3,37:float16")


def _reference(text: str | None) -> KernelReference | None:
    """A function as "golden.py:softsign", or an operator and its keys as "sum axis=1"."""
    if not text or not text.strip():
        return None
    if text.endswith(".py"):
        raise CaseError(f"--reference {text}: name the function too, as {text}:NAME")
    file, _, function = text.rpartition(":")
    if file.endswith(".py"):
        from npu_ops.verification.kernels import blaming

        with blaming(f"--reference {file}"):
            defined = runpy.run_path(file).items()
        names: dict[str, KernelReference] = {n: each for n, each in defined if callable(each)}
        if function not in names:
            raise CaseError(unknown("function", function, names))
        return names[function]
    op, *keys = text.split()
    return {"op": op} | _values("--reference", keys) if keys else op


def _verified(done: Execution, goldens: Iterable[str], reference: str | None) -> Report:
    from npu_ops.files.tensors import Reading, read_elements
    from npu_ops.verification import examine_readings, kernels

    if against := _reference(reference):
        return kernels.examine_run(done, kernels.goldens(done, against)).report
    outputs = {each.name: each for each in done.plan.outputs}
    paths = common.by_name("--golden", goldens, outputs)
    golden = {name: read_elements(path, *outputs[name][1:]) for name, path in paths.items()}
    actual = {name: Reading(done.outputs[name], outputs[name].dtype) for name in golden}
    inputs = {name: done.inputs[name] for name in done.plan.case.inputs}
    return examine_readings(done.plan, actual, inputs, golden).report


def _save(done: Execution, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for side, tensors in (("input", done.inputs), ("output", done.outputs)):
        for name, array in tensors.items():
            stem = re.sub(r"\W", "_", name)
            (folder / f"{side}_{stem}.bin").write_bytes(array.tobytes())


def _write_example(name: str, folder: Path) -> None:
    from npu_ops.ascendc.examples import EXAMPLES, example

    case = example(name)
    if folder.exists():
        raise CaseError(f"{folder} exists already; name a new folder for the example")
    for file, text in case["files"].items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, "utf-8")
    click.echo(f"{EXAMPLES[name].about} Run it with:\n  {_command(str(folder), case)}")


def _command(path: str, case: Mapping[str, Any], *more: str) -> str:
    """The one that runs this case."""
    words = ["npu-ops", "kernel", path]
    for side in ("inputs", "outputs"):
        for name, form in case.get(side, {}).items():
            shape = ",".join(map(str, form["shape"]))
            words += [f"--{side[:-1]}", f"{name}={shape}:{form['dtype']}"]
    for option, key in (("--attr", "attrs"), ("--tiling", "tiling"), ("-D", "defines")):
        for name, value in (case.get(key) or {}).items():
            words += [option, f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    for key in ("soc", "kernel"):
        words += [f"--{key}", case[key]] if isinstance(case.get(key), str) else []
    words += {True: ["--auto-sync"], False: ["--no-auto-sync"], None: []}[case.get("auto_sync")]
    return shlex.join([*words, *more])


def _from_here(source: str, file: str) -> str:
    """A case's file name as a path that a terminal or an editor can open."""
    path = Path(source)
    return str((path if path.is_dir() else Path() if path.suffix == ".zip" else path.parent) / file)


def _say(text: str, **options: Any) -> None:
    """The source's text must not steer the terminal."""
    click.echo(_CONTROL.sub("?", text), **options)


def _quoted(files: Files, file: str | None, line: int | None, column: int | None = None) -> str:
    lines = files.get(file or "", "").split("\n")
    if not line or not 0 < line <= len(lines) or file not in files:
        return ""
    text = lines[line - 1].rstrip()[:300]
    before = text.encode()[: (column or 1) - 1].decode(errors="ignore")
    caret = "\n      | " + re.sub(r"[^\t]", " ", before) + "^" if column else ""
    return f"\n{line:5} | {text}{caret}"


def _show_diagnostics(found: Iterable[Any], files: Files, path: str, as_json: bool) -> None:
    from npu_ops.ascendc.diagnostics import SHOWN

    if as_json:
        click.echo(common.json_text({"ok": False, "diagnostics": [d._asdict() for d in found]}))
        return
    for file, line, column, message, _ in list(found)[:SHOWN]:
        parts = file and _from_here(path, file), line, column
        place = "".join(f"{part}:" for part in parts if part)
        _say(f"{place} error: {message}{_quoted(files, file, line, column)}".lstrip(), err=True)


def _show_findings(found: Iterable[Finding], files: Files, path: str) -> None:
    from npu_ops.ascendc.execution import finding_line

    for each in found:
        _say(finding_line(each, partial(_from_here, path)) + _quoted(files, each.file, each.line))


def _show(done: Execution, path: str, report: Report | None, seeded: list[str]) -> None:
    if done.printed:
        _say(done.printed.removesuffix("\n"))
    _show_findings((*done.findings, *done.advice), done.plan.case.files, path)
    severities = [each.severity for each in done.findings]
    tally = [count(severities.count(kind), kind) for kind in ("error", "warning")]
    data = f" The data of {', '.join(seeded)} is seeded." if seeded else ""
    _say(f"{done.plan.summary}{data}\n{', '.join(tally)}.")
    if report:
        _say(f"\n{report!r}")


def _show_json(done: Execution, report: Report | None) -> None:
    from npu_ops.ascendc.execution import finding_dict

    answer = {"ok": done.ok, "printed": done.printed, **done.host_plan.to_dict()}
    for key, found in (("findings", done.findings), ("advice", done.advice)):
        answer[key] = list(map(finding_dict, found))
    click.echo(common.json_text(answer | {"verify": report and report.to_dict()}))


def _show_search(found: Search, path: str, reference: str | None, as_json: bool) -> None:
    if as_json:
        click.echo(common.json_text(found.to_dict()))
        return
    if found.vary:
        rules = (f"--vary {shlex.quote(f'{name}={rule}')}" for name, rule in found.vary.items())
        _say(f"Searched with {' '.join(rules)}")
    case = found.case or {}
    _show_findings(found.findings, case.get("files", {}), path)
    _say("\n".join([found.summary, *found.remarks]))
    if case:
        more = ["--reference", reference] if reference else []
        _say(f"Run that call with:\n  {_command(path, case, *more)}")
