"""The calls that a search may try: which extents vary, and what follows them."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from npu_ops import planning
from npu_ops.ascendc import host, planner
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import Definition
from npu_ops.ascendc.launch import SETTINGS
from npu_ops.ascendc.project import project_of
from npu_ops.core.case import Tensor
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown
from npu_ops.searching import formulas

# By a tensor's name, its shape. By "attrs.NAME" or "tiling.NAME", that number.
Vary = Mapping[str, str | int | Sequence[str | int]]
Rules = dict[str, tuple[str, ...]]

LEAST_SIZE_ATTRIBUTE = 8  # a smaller attribute that equals an extent is as likely an axis or a mode
_USUAL_NAMES = {1: ("n",), 2: ("rows", "cols"), 3: ("batch", "rows", "cols")}


class Point(NamedTuple):
    extents: tuple[int, ...]  # in the order of the family's names
    dtypes: int = 0  # which of its choices of dtypes

    def at(self, axis: int, extent: int) -> "Point":
        return self._replace(extents=(*self.extents[:axis], extent, *self.extents[axis + 1 :]))


@dataclass(frozen=True)
class Family:
    case: SourceCase  # without the outputs that its project infers
    rules: Rules
    names: tuple[str, ...]
    given: Point
    dtypes: tuple[Mapping[str, str], ...]  # by tensor; the case's own come first

    @property
    def vary(self) -> dict[str, str]:
        return {key: ", ".join(rule) or "[]" for key, rule in self.rules.items()}

    def _values(self, point: Point) -> dict[str, tuple[int, ...]]:
        extents = dict(zip(self.names, point.extents, strict=True))
        return {
            key: tuple(formulas.value(each, extents) for each in rule)
            for key, rule in self.rules.items()
        }

    def size(self, point: Point) -> int:
        """The elements of the largest tensor that varies; 0 where the rules give no shape."""
        with suppress(ZeroDivisionError):
            shapes = [shape for key, shape in self._values(point).items() if "." not in key]
            if all(extent > 0 for shape in shapes for extent in shape):
                return max(map(prod, shapes), default=1)
        return 0

    def call(self, point: Point) -> SourceCase:
        case, values, dtypes = self.case, self._values(point), self.dtypes[point.dtypes]

        def fitted(name: str, old: Tensor) -> Tensor:
            shape = values.get(name, old.shape)
            kept = old.has_data and shape == old.shape
            return old if kept else Tensor(shape=shape, dtype=dtypes.get(name, old.dtype))

        changes: dict[str, dict[str, Any]] = {
            side: {name: fitted(name, old) for name, old in getattr(case, side).items()}
            for side in ("inputs", "outputs")
        }
        for key, numbers in values.items():
            side, _, name = key.partition(".")
            if name:
                old = changes.setdefault(side, dict(getattr(case, side) or {}))
                listed = len(numbers) != 1 or isinstance(old.get(name), list)
                old[name] = list(numbers) if listed else numbers[0]
        return case.replace(**{side: each for side, each in changes.items() if each})


def family_of(case: SourceCase, vary: Vary | None = None) -> Family:
    """What `vary` leaves out follows the extents that it equals in the case."""
    form = planner.form_of(case)
    if form == "program":
        raise CaseError(
            "a main() chooses its own shapes, so there are none to try; give its kernel's tensors"
            " and tiling to search that alone"
        )
    definition, held = Definition(""), {n for n, each in case.inputs.items() if each.has_data}
    if form == "operator":
        code = host.host_of(project_of(case.files, case.defines))
        definition = host.chosen(code, case.kernel, list(case.inputs))
        held |= {each.name for each in definition.inputs if each.value_depend}
        case = _inferring(case)
    tensors = {**case.outputs, **case.inputs}
    rules = _read(vary or {}, case)
    if all("." in key for key in rules):
        rules = _leading(case, held) | rules
    leaders = {key: rule for key, rule in rules.items() if "." not in key}
    known = [(tensors[key].shape, rule) for key, rule in leaders.items()]
    for name in [*case.inputs, *case.outputs]:
        if name not in rules and name not in held:
            rules[name] = _following(tensors[name].shape, known)
    rules |= {k: v for k, v in _following_numbers(case, form, known).items() if k not in rules}
    rules = {k: rule for k, rule in rules.items() if k in (vary or {}) or _names([rule])}
    names = _names(rules.values())
    if form == "kernel" and names and not vary and all("." not in key for key in rules):
        raise CaseError(
            "this kernel has no host code, and no value of its tiling equals a size of its tensors;"
            f' say how they go together, as {next(iter(rules))}="8, n" and tiling.block_dim="8"'
        )
    given = Point(tuple(_given(name, rules, case) for name in names))
    family = Family(case, rules, names, given, _dtypes(case, definition, held))
    family.size(given)  # which raises for a rule that is not arithmetic
    return family


def _names(rules: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple({name: 0 for rule in rules for each in rule for name in formulas.names(each)})


def _inferring(case: SourceCase) -> SourceCase:
    """Without its outputs, if the project's own inference gives just those."""
    if case.outputs:
        with suppress(CaseError):
            bare = SourceCase.parse({k: v for k, v in case.to_dict().items() if k != "outputs"})
            inferred = {each.name: each[1:] for each in planning.unchecked(bare).outputs}
            if inferred == {name: (t.shape, t.dtype) for name, t in case.outputs.items()}:
                return bare
    return case


def _read(vary: Vary, case: SourceCase) -> Rules:
    if not isinstance(vary, Mapping):
        raise CaseError('vary gives a shape for each tensor, as {"x": "rows, cols"}')
    rules, tensors = {}, {**case.outputs, **case.inputs}
    for key, rule in vary.items():
        if key not in tensors and not str(key).startswith(("attrs.", "tiling.")):
            raise CaseError(unknown("tensor to vary", key, [*tensors, "attrs.NAME", "tiling.NAME"]))
        parts = rule if isinstance(rule, list | tuple) else None
        rules[key] = formulas.split(
            str(rule) if parts is None else f"[{','.join(map(str, parts))}]"
        )
    return rules


def _leading(case: SourceCase, held: set[str]) -> Rules:
    """A name for each axis of the largest input.

    An output that is not inferred may have an extent that no input has, as a pad's does. We cannot
    tell how that follows, so the extents that the output lacks then stay as they are.
    """
    free = {n: t for n, t in case.inputs.items() if n not in held} or case.outputs
    if not free:
        return {}
    name = max(free, key=lambda name: free[name].size)
    shape = free[name].shape
    rule = _USUAL_NAMES.get(len(shape)) or tuple(f"d{axis}" for axis in range(len(shape)))
    for output in case.outputs.values():
        followed = _following(output.shape, [(shape, rule)])
        if any(each.isdigit() and each != "1" for each in followed):
            kept = _names([followed])
            rule = tuple(r if r in kept else str(n) for r, n in zip(rule, shape, strict=True))
    return {name: rule}


Known = Sequence[tuple[tuple[int, ...], tuple[str, ...]]]  # shapes in the case, and their rules


def _following(shape: tuple[int, ...], known: Known) -> tuple[str, ...]:
    """An equal extent is the same one: first as broadcasting pairs them, then from the front."""
    if same := [rule for other, rule in known if other == shape and len(rule) == len(shape)]:
        return same[0]

    def one(axis: int, extent: int) -> str:
        for other, rule in known:
            places = [axis - len(shape) + len(other), axis, *range(len(other))]
            for place in places if len(rule) == len(other) else ():
                if 0 <= place < len(other) and other[place] == extent:
                    return rule[place]
        return _product(extent, known) or str(extent)

    return tuple(one(axis, extent) if extent != 1 else "1" for axis, extent in enumerate(shape))


def _product(number: int, known: Known) -> str | None:
    """The rule of a run of neighbouring extents whose product is `number`; the longest first."""
    for shape, rule in known:
        spans = [(a, a + n) for n in range(len(shape), 0, -1) for a in range(len(shape) - n + 1)]
        for start, stop in spans if len(rule) == len(shape) else [(0, len(shape))]:
            if prod(shape[start:stop]) == number:
                parts = rule[start:stop] if len(rule) == len(shape) else rule
                return formulas.split(" * ".join(f"({each})" for each in parts) or "1")[0]
    return None


def _following_numbers(case: SourceCase, form: str, known: Known) -> Rules:
    """Attributes that state a size, and the tiling of a kernel that has no code to work it out."""
    numbers = {f"attrs.{name}": value for name, value in case.attrs.items()}
    rules: Rules = {
        key: (rule,)
        for key, value in numbers.items()
        if type(value) is int and value >= LEAST_SIZE_ATTRIBUTE and (rule := _product(value, known))
    }
    if form != "kernel" or not known:
        return rules
    blocks, total = (case.tiling or {}).get("block_dim", 0), prod(known[0][0])
    for name, value in (case.tiling or {}).items():
        if name in SETTINGS or type(value) is not int or value < 2:
            continue
        if value != total and value * blocks == total:
            rules[f"tiling.{name}"] = (f"ceil_div({_product(total, known)}, {blocks})",)
        elif rule := _product(value, known):
            rules[f"tiling.{name}"] = (rule,)
    return rules


def _given(name: str, rules: Rules, case: SourceCase) -> int:
    """The name's value in the case, from an extent that is a formula of that name alone."""
    tensors = {**case.outputs, **case.inputs}
    for key, rule in rules.items():
        shape = tensors[key].shape if key in tensors else ()
        shape = (prod(shape),) if shape and len(rule) == 1 else shape
        for formula, extent in zip(rule, shape, strict=False):
            if set(formulas.names(formula)) == {name}:
                with suppress(ZeroDivisionError):
                    reach = range(1, extent + 1)
                    key_of = lambda n: formulas.value(formula, {name: n})  # noqa: B023, E731
                    return 1 + bisect_left(reach, extent, key=key_of)
    return 1


def _dtypes(case: SourceCase, definition: Definition, held: set[str]) -> tuple[dict[str, str], ...]:
    """The case's own, then each other way that the OpDef declares."""
    tensors = {**case.outputs, **case.inputs}
    owners = {
        name: declared.name
        for side, given in ((definition.inputs, case.inputs), (definition.outputs, case.outputs))
        for declared, members in (host.bound(side, given, "tensor") if side else ())
        for name in members
    }
    found = [{name: each.dtype for name, each in tensors.items()}]
    for choice in definition.combinations:
        dtypes = {n: choice.get(owners.get(n, ""), t.dtype) for n, t in tensors.items()}
        if dtypes not in found and all(dtypes[n] == tensors[n].dtype for n in held & {*tensors}):
            found.append(dtypes)
    return tuple(found)
