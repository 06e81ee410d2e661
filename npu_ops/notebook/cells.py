"""The cells of a notebook, as they are stored. docs/notebook-format.md describes each key.

Only form is checked here. A bad case or a link that leads nowhere is that one cell's error, so
that the notebook around it still opens.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StrictStr,
    model_validator,
)

from npu_ops.core.case import DType, Int, Number, Numbers, Shape, Soc, StrictModel
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.models.reports import from_stored
from npu_ops.views.runs import SOURCE
from npu_ops.views.state import option_value

MAX_NOTE_CHARACTERS = 50_000
MAX_LINE_CHARACTERS = 200
MAX_CALLS = 20

NAME = r"[a-z][a-z0-9_]{0,39}"
CITATION = re.compile(rf"\{{\{{({NAME})\.([\w.]{{1,60}})\}}\}}", re.ASCII)  # {{cell.fact}}


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise CaseError(f"{text!r:.60} is not {rule}")
        return text

    return AfterValidator(check)


def _joined(lines: Any) -> Any:
    strings = isinstance(lines, list) and all(isinstance(line, str) for line in lines)
    return "\n".join(lines) if strings else lines


def _core_and_iteration(tile: tuple[int, ...]) -> tuple[int, ...]:
    if len(tile) not in (0, 2):
        raise CaseError("a tile is a core and an iteration")
    return tile


Id = Annotated[StrictStr, _matching(NAME, "a name of up to 40 small letters, digits and _")]
Dotted = Annotated[StrictStr, _matching(r"\w{1,40}(\.\w{1,40}){0,3}", "a name such as x.shape")]
Line = Annotated[StrictStr, Field(max_length=MAX_LINE_CHARACTERS)]
Markdown = Annotated[  # stored as a list of lines, so that it diffs by the line
    StrictStr,
    Field(max_length=MAX_NOTE_CHARACTERS),
    BeforeValidator(_joined),
    PlainSerializer(lambda text: text.split("\n")),
]
Source = Annotated[
    StrictStr, BeforeValidator(_joined), PlainSerializer(lambda text: text.split("\n"))
]
Option = Annotated[Any, PlainValidator(option_value), PlainSerializer(lambda value: value)]
Options = dict[Line, Option]
Tile = Annotated[Shape, AfterValidator(_core_and_iteration)]

LOOKS: dict[str, Any] = {"at": (), "tile": (), "options": {}}  # keys that change no result


class Link(StrictModel):
    """An earlier cell's output. It is reshaped, then cast or, given a scale, quantized."""

    cell: Id
    output: Int = 0
    shape: Shape | None = None
    new_axes: Shape = ()  # where extents of 1 are inserted; unlike `shape`, it suits any size
    dtype: DType | None = None
    scale: Number | None = None
    zero_point: Int = 0

    @property
    def conversion(self) -> dict[str, Any]:
        """The arguments of `convert` that this link gives."""
        return self.model_dump(exclude_defaults=True, exclude={"cell", "output"})

    def describe(self) -> str:
        """Such as "pad1, quantized to int8 with scale 0.05"."""
        words = [f"output {self.output} of {self.cell}" if self.output else self.cell]
        if self.shape is not None:
            words.append(f"reshaped to {list(self.shape)}")
        if self.new_axes:
            words.append(f"with new axes {list(self.new_axes)}")
        if self.scale is not None:
            zero = f" and zero point {self.zero_point}" if self.zero_point else ""
            words.append(
                f"quantized to {self.dtype or 'its dtype'} with scale {self.scale:g}{zero}"
            )
        elif self.dtype:
            words.append(f"cast to {self.dtype}")
        return ", ".join(words)


class _Cell(StrictModel):
    id: Id

    @property
    def needs(self) -> tuple[str, ...]:
        """The cells that this one depends on."""
        return ()


class NoteCell(_Cell):
    kind: Literal["note"]
    text: Markdown = ""

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(cell for cell, _ in CITATION.findall(self.text))


class TensorCell(_Cell):
    """Typed `values`, else an `upload`, else generated `data`."""

    kind: Literal["tensor"]
    title: Line = ""
    shape: Shape
    dtype: DType
    data: Line = "random"
    seed: Int = 0
    values: Numbers | None = None
    upload: Annotated[StrictStr, _matching("[0-9a-f]{64}", "a SHA-256 digest")] | None = None
    at: Shape = ()
    tile: Tile = ()
    options: Options = {}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.values is not None and self.upload:
            raise CaseError("give values or an upload, not both")
        if self.data not in DATA_KINDS:
            raise CaseError(unknown("kind of data", self.data, DATA_KINDS))
        return self


class OperatorCell(_Cell):
    kind: Literal["operator"]
    title: Line = ""
    case: dict[str, Any]
    inputs: dict[Dotted, Link] = {}
    dropped_flags: tuple[Line, ...] = ()  # set and wait pairs left out of the kernel
    view: Line = ""
    at: Shape = ()  # the output element that is selected
    tile: Tile = ()  # or the core and iteration
    options: Options = {}  # of its view
    knobs: dict[Dotted, tuple[Any, ...]] = {}  # settings offered to a reader, with any choices
    required: StrictBool = True  # whether a refusal or an error finding fails the notebook

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(link.cell for link in self.inputs.values())

    @property
    def whole_case(self) -> dict[str, Any]:
        return self.case

    def with_case(self, case: Mapping[str, Any], **changes: Any) -> "Cell":
        """It becomes the kind of cell that holds such a case."""
        keys = call_keys(case)
        own = {k: v for k, v in stored(self).items() if k in KINDS[keys["kind"]].model_fields}
        return parse_cell(own | keys | changes)

    def describe_inputs(self) -> str:
        return " ".join(
            f"{name} comes from {link.describe()}." for name, link in self.inputs.items()
        )


class KernelCell(OperatorCell):
    """A call of a user's own Ascend C. Its `case` has all but the `files`."""

    kind: Literal["kernel"]  # type: ignore[assignment]
    case: dict[str, Any] = {}
    files: dict[StrictStr, Source]
    reference: Line = ""  # what its values are compared with; see docs/notebook-format.md

    @property
    def whole_case(self) -> dict[str, Any]:
        return self.case | {"op": SOURCE, "files": self.files}

    @property
    def source(self) -> tuple[dict[str, str], dict[str, Any]]:
        """All that is compiled: the files and the macros."""
        defines = self.case.get("defines")
        return self.files, defines if isinstance(defines, dict) else {}


def call_keys(case: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that hold a case: those of a kernel cell for source, else an operator cell's."""
    if case.get("op") != SOURCE or not isinstance(case.get("files"), Mapping):
        return {"kind": "operator", "case": dict(case)}
    rest = {key: value for key, value in case.items() if key not in ("op", "files")}
    return {"kind": "kernel", "case": rest, "files": dict(case["files"])}


class CheckCell(_Cell):
    """Verifies `actual`, or else the tiles of the cell `of`, against that cell's call."""

    kind: Literal["check"]
    title: Line = ""
    of: Id
    actual: tuple[Link, ...] = ()
    golden: tuple[Link, ...] = ()
    judge: Line = "default"
    rtol: Number | None = None
    atol: Number | None = None
    required: StrictBool = True
    at: Shape = ()
    tile: Tile = ()
    options: Options = {}

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.of, *(link.cell for link in self.actual + self.golden))


class ModelCell(_Cell):
    """A whole model's report, as `ModelReport.to_stored` gives it, without the file."""

    kind: Literal["model"]
    title: Line = ""
    soc: Soc | None = None  # to plan for, if not the report's own
    required: StrictBool = True
    at: Shape = ()
    tile: Tile = ()
    options: Options = {}
    report: dict[str, Any]


class Goal(StrictModel):
    says: Line
    fact: Dotted
    cell: Id | None = None  # by default, the exercise's own operator
    equals: StrictStr | Number | None = None
    at_least: Number | None = None
    at_most: Number | None = None


class ExerciseCell(_Cell):
    """Asks for the operator cell `of` to be repaired by changing only the `free` settings.

    Of a kernel, the source is repaired instead, until it is right on each of the `calls`.
    """

    kind: Literal["exercise"]
    title: Line = ""
    of: Id
    text: Markdown = ""
    given: dict[Dotted, Any]  # every setting of the broken cell
    free: tuple[Dotted, ...]
    goals: tuple[Goal, ...] = ()
    hint: Markdown = ""
    solution: dict[Dotted, Any] = {}
    calls: Annotated[
        tuple[dict[Dotted, Any], ...], Field(max_length=MAX_CALLS)
    ] = ()  # over `given`
    reference: Line = ""
    files: dict[StrictStr, Source] = {}  # the broken source
    solution_files: dict[StrictStr, Source] = {}  # those that a repair changes

    @property
    def needs(self) -> tuple[str, ...]:
        cited = [cell for cell, _ in CITATION.findall(self.text + self.hint)]
        return (self.of, *(goal.cell for goal in self.goals if goal.cell), *cited)


Cell = NoteCell | TensorCell | OperatorCell | CheckCell | ModelCell | ExerciseCell
ShownCell = TensorCell | OperatorCell | CheckCell | ModelCell  # those that have a picture
RequiredCell = OperatorCell | CheckCell | ModelCell  # those that can fail a notebook

KINDS: dict[str, type[Cell]] = {
    "note": NoteCell,
    "tensor": TensorCell,
    "operator": OperatorCell,
    "kernel": KernelCell,
    "check": CheckCell,
    "model": ModelCell,
    "exercise": ExerciseCell,
}


def parse_cell(data: Any) -> Cell:
    if isinstance(data, Cell):
        return data
    kind = data.get("kind") if isinstance(data, Mapping) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise CaseError(unknown("kind of cell", kind, KINDS))
    if kind == "operator" and isinstance(data.get("case"), Mapping):
        data = {**data, **call_keys(data["case"])}
    return KINDS[data["kind"]].parse(data)


def sources(cell: Cell) -> list[tuple[Mapping[str, str], Mapping[str, Any]]]:
    """The files and macros of each kernel that running a cell would compile."""
    if isinstance(cell, ModelCell):
        with suppress(CaseError):
            return from_stored(cell.report).sources
    if isinstance(cell, ExerciseCell) and cell.files:
        return [(cell.files, {}), (cell.files | cell.solution_files, {})]
    return [cell.source] if isinstance(cell, KernelCell) else []


def stored(cell: Cell) -> dict[str, Any]:
    """The cell as JSON's types, without the keys that hold their defaults."""
    return cell.model_dump(exclude_defaults=True)
