"""What the host code decided, in the user's own names, and the settings of the build."""

from functools import partial
from typing import Any

from npu_ops.core.case import Tensor
from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size
from npu_ops.files.typed import parse_ints
from npu_ops.views import fields, layout, text
from npu_ops.views.kernel import form
from npu_ops.views.kernel.editing import change_source, definition_of, fitted, form_of
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

SYNCS = {"files": "As the build files say", "on": "On", "off": "Off"}
_AUTO_SYNC = {"files": None, "on": True, "off": False}


def draw(scene: Scene[Any]) -> None:
    plan, case = scene.plan, scene.case
    if tiling := plan.tiling:
        workspace = None if tiling.workspace is None else byte_size(tiling.workspace)
        launch = {"Block dim": tiling.block_dim, "Tiling key": tiling.key, "Workspace": workspace}
        rows = [(name, value, "") for name, value in launch.items() if value is not None]
        tones: list[text.Tone | None] = ["answer"] * len(rows)
        rows += [(name, value, tiling.derivations[name]) for name, value in tiling.data.items()]
        text.table(("Field", "Value", "Origin"), rows, tones)
    if plan.outputs:
        outputs = (f"The output {n} is {dtype} {list(shape)}." for n, shape, dtype in plan.outputs)
        text.aside(" ".join(outputs))
    help = "They replace the tiler's: `block_dim`, `key`, `workspace`, or fields of the struct."
    form.settings(scene, "tiling", "Your own values", help, "block_dim=8")
    with layout.row():
        with layout.box(130):
            names = [name for name, chip in sorted(CHIPS.items()) if chip.family == "A2"]
            labels = {name: name.removeprefix("Ascend") for name in names}
            fields.choice(scene, "soc", "Chip", labels, case.soc.name)
        with layout.box(200):
            shown = next(key for key, value in _AUTO_SYNC.items() if value is case.auto_sync)
            read = lambda chosen: {"auto_sync": _AUTO_SYNC[chosen]}  # noqa: E731
            fields.choice(scene, "auto_sync", "Automatic synchronisation", SYNCS, shown, read)
        with layout.box(140):
            field = Field("line", "Operator or entry", placeholder="the only one")
            choose = lambda typed: change_source(scene, {"kernel": typed.strip() or None})  # noqa: E731
            fields.bound(scene, "kernel", field, case.kernel or "", choose)
    field = Field("line", "Macros", help="As the compiler's `-D`.", placeholder="DEBUG=1")
    define = lambda typed: change_source(scene, {"defines": form.parse_settings(typed)})  # noqa: E731
    fields.bound(scene, "defines", field, form.settings_text(case.defines), define)
    if definition := definition_of(case):
        with layout.details("Each tensor's role, shape and dtype"):
            if form_of(case) == "kernel":
                _roles(scene)
            else:
                for name in [o.name for o in definition.outputs or plan.outputs]:
                    _output(scene, name)


def _roles(scene: Scene[Any]) -> None:
    """A kernel alone does not say which tensors it writes, nor their dtypes."""

    def move(name: str, role: str) -> fields.Changes:
        tensor = {**scene.case.outputs, **scene.case.inputs}[name]
        return {
            side: {k: v for k, v in getattr(scene.case, side).items() if k != name}
            | ({name: tensor} if role in (side, "both") else {})
            for side in ("inputs", "outputs")
        }

    def retype(name: str, dtype: str) -> fields.Changes:
        sides = {side: getattr(scene.case, side) for side in ("inputs", "outputs")}
        return {
            side: {**tensors, name: Tensor(shape=tensors[name].shape, dtype=dtype)}
            for side, tensors in sides.items()
            if name in tensors
        }

    case, roles = scene.case, {"inputs": "an input", "outputs": "an output", "both": "both"}
    for name, tensor in {**case.inputs, **case.outputs}.items():
        role = (
            "outputs" if name not in case.inputs else "both" if name in case.outputs else "inputs"
        )
        left, right = layout.columns(2)
        with left:
            fields.choice(scene, f"role.{name}", f"`{name}` is", roles, role, partial(move, name))
        with right:
            label, read = f"Dtype of `{name}`", partial(retype, name)
            fields.choice(scene, f"retype.{name}", label, list(BITS), tensor.dtype, read)


def _output(scene: Scene[Any], name: str) -> None:
    def read(typed: str) -> fields.Changes:
        outputs = {key: each for key, each in scene.case.outputs.items() if key != name}
        if typed.strip():
            dtype, _, shape = typed.strip().partition(" ")
            if not shape:
                raise CaseError("type a dtype and a shape, such as float16 8, 2048")
            outputs[name] = Tensor.parse({"shape": parse_ints(shape), "dtype": dtype})
        return {"outputs": fitted(scene.case.replace(outputs=outputs)).outputs}

    tensor = scene.case.outputs.get(name)
    shown = f"{tensor.dtype} {list(tensor.shape)}" if tensor else ""
    label = f"Output `{name.replace('`', '')}`"
    fields.typed(
        scene, f"output.{name}", label, shown, read, "Such as `float16 8, 2048`.", "inferred"
    )
