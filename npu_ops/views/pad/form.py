"""Two ways to edit a pad: field by field, and as each library writes the call."""

from functools import partial

from npu_ops.core.errors import CaseError
from npu_ops.files.typed import parse_ints, plain
from npu_ops.ops.pad import spellings
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import MODES, Axis, paddings_of
from npu_ops.views import fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene

LAYOUTS = {True: "pairs", False: "befores, afters"}


def form(scene: Scene[PadCase]) -> None:
    case = scene.case
    top, bottom = layout.columns([3, 2, 2, 2]), layout.columns([3, 2, 2, 2])
    with top[0]:
        shown = fields.ints_text(case.x.shape)
        help = "Such as `2,64,8` or `2x64x8`. With a new rank, the last axes keep their pads."
        fields.typed(scene, "x.shape", "Shape", shown, partial(_reshaped, scene), help)
    with top[1]:
        fields.dtype(scene, "x")
    with top[2]:
        fields.chip(scene)
    with top[3]:
        fields.entry(scene)
    with bottom[0]:
        order = "in pairs" if case.paddings_contiguous else "as ONNX"
        label, shown = f"Paddings {order}, or paste F.pad(...)", fields.ints_text(case.paddings)
        help = "Two for each axis, first axis first; negative crops. A whole PyTorch or NumPy call "
        help += "is read in its own order, with its mode."
        fields.typed(scene, "paddings", label, shown, partial(_paddings, scene), help)
    with bottom[1]:
        fields.choice(scene, "mode", "Mode", MODES, case.mode)
    with bottom[2]:
        help = "What constant mode fills the border with."
        fields.typed(scene, "value", "Constant", str(case.value), _value, help)
    with bottom[3]:
        help = "How the list is read: `paddings_contiguous` is true for pairs, false as in ONNX."
        pairs = case.paddings_contiguous
        fields.choice(scene, "paddings_contiguous", "Layout", LAYOUTS, pairs, help=help)


def _reshaped(scene: Scene[PadCase], typed: str) -> fields.Changes:
    case, shape = scene.case, parse_ints(typed)
    changes = dict(fields.retyped(scene, "x", shape=shape))
    if len(shape) != len(case.x.shape) and case.has_axes and not isinstance(case.paddings, int):
        axes = ([Axis(0, 0, 0)] * len(shape) + list(case.axes))[len(case.axes) :]
        changes["paddings"] = paddings_of(axes, case.paddings_contiguous)
    return changes


def _paddings(scene: Scene[PadCase], typed: str) -> fields.Changes:
    if library := spellings.library_of(plain(typed)):
        return _read(library, scene, typed)
    numbers = parse_ints(typed)
    return {"paddings": numbers[0] if len(numbers) == 1 else numbers}


def _value(typed: str) -> fields.Changes:
    return {"value": spellings.read_number(plain(typed).lower() or "0")}


def _spellings(scene: Scene[PadCase]) -> None:
    case = scene.case
    text.say("The same pad in four libraries. Edit any line, or paste your own call into it.")
    for library in spellings.LIBRARIES:
        shown, caveat = spellings.spell(case, library) if case.has_axes else ("", "")
        read = partial(_read, library, scene)
        fields.typed(scene, f"spelling.{library}", library, shown, read)
        text.aside(f"{spellings.ORDERS[library]} {caveat}")


def _read(library: str, scene: Scene[PadCase], typed: str) -> fields.Changes:
    if not typed.strip():
        raise CaseError("type a call, or just its list of pads")
    return spellings.read(plain(typed), library, len(scene.case.x.shape))


SPELLINGS = View("pad.spellings", "Spellings", _spellings, "plan")
