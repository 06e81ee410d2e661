"""From the files in a page's state to its report, and the controls that give those files."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from npu_ops.core.chips import CHIPS
from npu_ops.core.errors import CaseError
from npu_ops.models.examples import EXAMPLES, example
from npu_ops.models.reports import ModelReport
from npu_ops.views import approval, fields, layout, rendering, surface, text
from npu_ops.views.scene import Scene
from npu_ops.views.state import REPORTING, State
from npu_ops.views.surface import Field
from npu_ops.views.uploads import Upload, zipped

FILE, SOURCE_FILE = "model", "source"  # their roles in the state
PASTED, KEPT_PASTE_BYTES = "pasted.txt", 2**17
IN_FOLDER = (".csv", ".json", ".pt", ".npy", ".onnx", ".log")
READS = (
    "A profiler's kernel_details.csv or op_summary.csv, an msprobe dump, an ONNX model, an atk or "
    "ttk list, or a device's logs. It may be zipped."
)

Files = Sequence[tuple[str, bytes]]


def report_of(scene: Scene[Any]) -> ModelReport:
    """On the chosen chip. The file is read once, and planned once for each chip."""
    state, soc = scene.state, scene.option("soc", "")
    key = (state.files.get(FILE) or example_of(scene), state.files.get(SOURCE_FILE), _sizes(scene))
    if scene.memory.get("read", [None])[0] != key:
        try:
            with layout.busy("Reading the file and planning its calls"):
                scene.memory["read"] = key, {"": _read(*key)}
        except CaseError as error:
            scene.memory["read"] = key, str(error)
    if isinstance(by_chip := scene.memory["read"][1], str):
        raise CaseError(by_chip)
    if soc in CHIPS and soc not in by_chip:
        by_chip[soc] = by_chip[""].on_chip(soc)
    found: ModelReport = by_chip.get(soc) or by_chip[""]
    return found


def example_of(scene: Scene[Any]) -> str:
    return name if (name := scene.option("example", "")) in EXAMPLES else next(iter(EXAMPLES))


def _read(file: Upload | str, source: Upload | None, sizes: Mapping[str, int]) -> ModelReport:
    from npu_ops.ascendc.sources import read_uploads
    from npu_ops.models.reading import report

    if isinstance(file, str):
        return example(file)
    files = read_uploads([source.source]) if source else None
    found = report(file.source, sizes=sizes, source=files)
    for each in found.sources:  # the user has just given it
        approval.approve(*each)
    return found


def _sizes(scene: Scene[Any]) -> dict[str, int]:
    """The option lists each name and then its size."""
    flat: tuple[Any, ...] = scene.option("sizes", ())
    pairs = zip(flat[::2], flat[1::2], strict=False)
    return {name: size for name, size in pairs if isinstance(name, str) and type(size) is int}


def _as_one(files: Files, name: str) -> Upload:
    if len(files) == 1:
        return Upload(files[0][0].rpartition("/")[2], files[0][1])
    top = posixpath.commonprefix([path for path, _ in files]).rpartition("/")[0]
    return Upload(f"{posixpath.basename(top) or name}.zip", zipped(dict(files)))


def _begin(scene: Scene[Any], file: Upload | None, **options: Any) -> None:
    """What was chosen for the old report says nothing of the new one."""
    scene.holder.keep(State(scene.state.case).with_file(FILE, file))
    scene.set(**options)


def pickers(scene: Scene[Any]) -> None:
    def take(files: Files) -> None:
        _begin(scene, _as_one(files, "files"))

    def paste(typed: str) -> None:
        if typed.strip():
            _begin(scene, Upload(PASTED, typed.encode(errors="replace")))

    screen, (files, folder, pasted) = surface.current(), layout.columns(3)
    with files:
        screen.uploads(scene, "files", Field("line", "Your file", help=READS), None, take)
    with folder:
        label = "Or a folder, such as a dump with its tensors"
        screen.uploads(scene, "folder", Field("line", label), IN_FOLDER, take)
    with pasted:
        hint = "Ctrl+Enter reads it"
        field = Field(
            "text", "Or paste a log, an exception or a table", placeholder=hint, height=128
        )
        fields.bound(scene, "paste", field, _pasted(scene), paste)


def _pasted(scene: Scene[Any]) -> str:
    """It stays in its box to be mended, unless it is too long to send at every click."""
    file = scene.state.files.get(FILE)
    is_kept = file and file.name == PASTED and len(file.data or b"") <= KEPT_PASTE_BYTES
    return (file.data or b"").decode(errors="replace") if file and is_kept else ""


def origin(scene: Scene[Any]) -> None:
    """Whose data is shown. For a horizontal container."""
    if file := scene.state.files.get(FILE):
        text.say(file.name, lead="Your file:")
        fields.button(scene, "remove", "Remove", lambda: _begin(scene, None))
        return
    name = example_of(scene)
    text.callout("warning", EXAMPLES[name].about, "An example, not your model:")
    labels = {each: each.title() for each in EXAMPLES}
    field = Field("pills", "Example", labels, labelled=False)
    fields.bound(scene, "example", field, name, lambda new: _begin(scene, None, example=new))


def size_fields(scene: Scene[Any], report: ModelReport) -> None:
    """An ONNX model's named extents. A name is the user's text, so it is in no label."""

    def resize(name: str, size: int) -> None:
        scene.set(sizes=sum((_sizes(scene) | {name: size}).items(), ()))

    for at, (name, size) in enumerate(report.symbols.items()):
        text.say(f"{name} =")
        ends = (0, fields.LARGEST_NUMBER)
        field = Field("number", f"Extent {at + 1}", ends=ends, width=130, labelled=False)
        fields.bound(scene, f"size.{at}", field, size, lambda new, name=name: resize(name, new))  # type: ignore[misc]


def source_fields(scene: Scene[Any], report: ModelReport) -> None:
    """For a crash of the user's own kernel. Source that does not fit the log is refused."""
    from npu_ops.views.kernel.opening import SUFFIXES

    keep = partial(scene.keep_file, SOURCE_FILE)

    def take(files: Files) -> None:
        source = _as_one(files, "source")
        key = scene.state.files[FILE], source, _sizes(scene)
        scene.memory["read"] = key, {"": _read(*key)}
        keep(source)

    if source := scene.state.files.get(SOURCE_FILE):
        with layout.row("center"):
            text.say(source.name, lead="Your source:")
            fields.button(scene, "forget", "Remove the source", lambda: keep(None))
    elif FILE in scene.state.files and any(
        call.faulting_cores is not None and not call.tiling for call in report.calls
    ):
        gain = "Its struct then decodes the tiling, and we can repeat the launch that crashed."
        text.say(gain, lead="If the kernel is yours, give its source.")
        screen, (files, folder) = surface.current(), layout.columns(2)
        with files:
            screen.uploads(scene, "source", Field("line", "A .zip, or source files"), None, take)
        with folder:
            field = Field("line", "Or the operator's folder")
            screen.uploads(scene, "source.folder", field, SUFFIXES, take)


def script(scene: Scene[Any]) -> str:
    """A program that shows what the page shows. The user's files are read from its folder."""
    files, report = scene.state.files, report_of(scene)
    if FILE in files:
        given = [repr(files[FILE].name), repr(report.soc.name)]
        given += [f"sizes={_sizes(scene)!r}"] * bool(_sizes(scene))
        if SOURCE_FILE in files:
            given.append(f"source=npu_ops.read_source({files[SOURCE_FILE].name!r})")
        imports, made = "import npu_ops\n", f"npu_ops.report({', '.join(given)})"
    else:
        imports = "from npu_ops.models.examples import example\n"
        made = f"example({example_of(scene)!r}).on_chip({report.soc.name!r})"
    shown = ", ".join(["report", *rendering.arguments(looks(scene.state))])
    return (
        f"{imports}from npu_ops import views\n\nreport = {made}\n"
        f"shown = views.render_report({shown})\n"
        "print(shown)\nfor figure in shown.figures:\n    figure.show()"
    )


def looks(state: State) -> State:
    """Without the options that say which report it is."""
    for name in ("soc", "sizes", "example"):
        state = state.with_option(f"{REPORTING}.{name}", None)
    return replace(state.for_group(REPORTING), files={})
