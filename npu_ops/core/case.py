"""One operator call, frozen and JSON-able. Only its form is checked here; a plan judges values."""

import json
from collections.abc import Iterable, Mapping
from math import prod
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from npu_ops.core.chips import CHIPS, Chip, chip
from npu_ops.core.dtypes import dtype_name, element_bytes
from npu_ops.core.errors import MAX_RANK, MAX_TILING_VALUE, CaseError
from npu_ops.core.frozen import FrozenDict, FrozenList
from npu_ops.core.words import count, unknown


def integer(value: Any) -> int:
    if type(value) is not int:
        whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if not whole or isinstance(value, bool):
            raise CaseError(f"expected an integer, got {value!r:.60}")
    if not -(2**63) <= value < 2**63:
        raise CaseError("an integer must fit 64 bits")
    return int(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _items(value: Any, what: str) -> Iterable[Any]:
    if not _is_list(value):
        raise CaseError(f"expected a list of {what}, got {value!r:.60}")
    return value.tolist() if hasattr(value, "tolist") else value  # type: ignore[no-any-return]


def integers(value: Any) -> tuple[int, ...]:
    return tuple(map(integer, _items(value, "integers")))


def _shape(value: Any) -> tuple[int, ...]:
    shape = integers(value)
    if len(shape) > MAX_RANK:
        raise CaseError(f"rank {len(shape)} is past the limit of {MAX_RANK}")
    return shape


def number(value: Any) -> bool | int | float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, Real):
        raise CaseError(f"expected a number, got {type(value).__name__}")
    if isinstance(value, int) and value.bit_length() > 1023:
        raise CaseError("an integer this large fits no dtype")
    return value if isinstance(value, int) else float(value)


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(number, _items(value, "numbers")))


def per_axis(value: Any) -> int | tuple[int, ...]:
    return integers(value) if _is_list(value) else integer(value)


def _dtype(value: Any) -> str:
    value = getattr(value, "name", value)  # an array's own dtype
    if not isinstance(value, str):
        raise CaseError(f"expected a dtype's name, got {value!r:.60}")
    return dtype_name(value)


def _soc(value: Any) -> Chip:
    if isinstance(value, Chip):
        value = value.to_json()
    if isinstance(value, str):
        return chip(value)
    if not isinstance(value, Mapping) or not isinstance(value.get("base"), str):
        raise CaseError('expected a chip\'s name, or {"base": name, figure: value, ...}')
    return chip(value["base"], {key: integer(v) for key, v in value.items() if key != "base"})


def _tiling_value(value: Any, depth: int = 2) -> Any:
    if depth and _is_list(value):
        return FrozenList(_tiling_value(item, depth - 1) for item in _items(value, "integers"))
    if abs(integer(value)) > MAX_TILING_VALUE:
        raise CaseError(f"{value} is past the limit of 2^48")
    return int(value)


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise CaseError(f"expected tiling fields by name, got {value!r:.60}")
    return FrozenDict({str(name): _tiling_value(item) for name, item in value.items()})


def checked(check: Any) -> tuple[PlainValidator, PlainSerializer]:
    return PlainValidator(check), PlainSerializer(lambda value: value)


Int = Annotated[int, *checked(integer)]
PerAxis = Annotated[int | tuple[int, ...], *checked(per_axis)]  # a bare integer: every axis
Number = Annotated[bool | int | float, *checked(number)]
Numbers = Annotated[tuple[float, ...], *checked(_numbers)]
Shape = Annotated[tuple[int, ...], *checked(_shape)]
DType = Annotated[str, *checked(_dtype)]
Soc = Annotated[Chip, PlainValidator(_soc), PlainSerializer(Chip.to_json)]
TilingFields = Annotated[dict[str, Any], *checked(_fields)]


class StrictModel(BaseModel):
    """Frozen, with no unknown keys and no coercion between JSON types."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = [cls._problem(detail) for detail in error.errors()]
            raise CaseError("; ".join(problems[:3])) from None

    @classmethod
    def _problem(cls, detail: Any) -> str:
        where = ".".join(map(str, detail["loc"]))[:80]
        if detail["type"] == "missing":
            return f"{where} is missing"
        if detail["type"] == "extra_forbidden":
            top = len(detail["loc"]) == 1
            return unknown("key", where, cls.model_fields) if top else f"unknown key {where!r}"
        if detail["type"] == "model_type":
            return f"{where or 'the input'}: expected an object with keys"
        message = str(detail["ctx"]["error"] if detail["type"] == "value_error" else detail["msg"])
        return f"{where}: {message}" if where else message

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, in JSON's types."""
        return json.loads(self.to_json())  # type: ignore[no-any-return]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_unset=True), separators=(",", ":"))

    def replace(self, **changes: Any) -> Self:
        return self.parse({key: getattr(self, key) for key in self.model_fields_set} | changes)


class Tensor(StrictModel):
    """A shape and a dtype, with optional row-major data as numbers or as bit patterns."""

    shape: Shape
    dtype: DType
    values: Numbers | None = None
    bits: Numbers | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * element_bytes(self.dtype)

    @property
    def has_data(self) -> bool:
        return self.values is not None or self.bits is not None

    @model_validator(mode="after")
    def _data_fits_shape(self) -> Self:
        if self.values is not None and self.bits is not None:
            raise CaseError("give values or bits, not both")
        data = self.bits if self.values is None else self.values
        if data is not None and len(data) != self.size:
            raise CaseError(
                f"shape {list(self.shape)} holds {count(self.size, 'element')}, "
                f"but the data has {len(data):,}"
            )
        return self


class _TensorKeys:
    """The keys that hold a tensor. Unlike a property, it gives way to a key of the same name."""

    def __get__(self, case: "Case | None", owner: type) -> dict[str, Tensor]:
        if case is None:
            raise AttributeError("only a case has inputs, not its class")
        return {name: value for name, value in vars(case).items() if isinstance(value, Tensor)}


class Case(StrictModel):
    """What every operator's case has. Each operator adds its tensors and attributes.

    A tensor is a key of its own, or, where users choose the names, an entry of a key `inputs`.
    Two cases are equal if their JSON is, so NaN equals NaN and the constant -0.0 is not 0.
    """

    # A plan quotes a wrong mode in full.
    model_config = ConfigDict(str_max_length=200, ignored_types=(_TensorKeys,))

    op: str
    soc: Soc = CHIPS["Ascend910B1"]
    entry: Literal["operator", "aclnn"] = "operator"
    tiling: TilingFields | None = None
    inputs = _TensorKeys()
    has_source: ClassVar[bool] = False  # a user's own kernel, whose tiles are known once it has run

    def __new__(cls, /, **keys: Any) -> Self:
        """`Case(op="pad", ...)` is a case of that operator's own class."""
        return cls.parse(keys) if cls is Case else super().__new__(cls)

    @classmethod
    def parse(cls, data: Any) -> Self:
        parse = resolve_name("npu_ops:parse_case") if cls is Case else super().parse
        case: Self = parse(data)
        return case

    @property
    def operands(self) -> dict[str, Tensor]:
        """The inputs that hold the data, and not parameters such as weights and scales."""
        return dict(self.inputs)

    def input_changes(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """What to pass to `replace` to give these inputs other tensors."""
        nested = "inputs" in type(self).model_fields
        return {"inputs": {**self.inputs, **tensors}} if nested else dict(tensors)

    def changes_to(self, other: Self) -> dict[str, Any]:
        """What to pass to `replace` to get `other`, which has all the keys that this case has."""
        mine, theirs = self.to_dict(), other.to_dict()
        return {k: v for k, v in theirs.items() if json.dumps(v) != json.dumps(mine.get(k))}

    def _identity(self) -> str:
        return json.dumps(self.model_dump(exclude_unset=True), sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Case) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self._identity())
