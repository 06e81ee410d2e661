"""From files to what the vendor's build would know: which are compiled, and what they include."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar

from npu_ops.ascendc import syntax
from npu_ops.ascendc.sources import BUILD_FILES, UNITS
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site

ROOT = "/src/"  # where the compiler sees the user's files

# One stand-in header has all that we offer of these, and comes before the user's first line.
_VENDOR_HEADER = re.compile(
    r"(?:\.\./)*(?:(?:acl|adv_api|ascendc|atvoss|base|basic_api|c_api|error|exe_graph|graph|inc|lib"
    r"|log|op_api|op_common|op_host|op_kernel|platform|register|reg_compute|runtime|simt_api"
    r"|tensor_api|tiling|tiling_base|toolchain|torch_extension|util|utils|kernel_tiling"
    r"|impl/dav_\w+)/.*"
    r"|kernel_(?:operator\w*|\w+_intf|type|utils|log|tensor|tpipe|common|event|macros)\.h"
    r"|(?:infershape_\w+_util|securec|error_util|op_log|tikicpulib|cpu_debug_launch)\.h)"
)
_OTHER_CHIP = re.compile(
    r"(?:^|[/_])(?:arch(?:20|3[015-9]|5\d)|ascend(?:310\w*|950|910_95))(?=[/.])"
)
_NOT_BUILT = re.compile(r"(?:^|/)(?:op_api|op_graph|op_kernel_aicpu|tests?|examples?|framework)/")
_SYNC_OFF = re.compile(
    r'^[^#\n]*?(?:--cce-auto-sync=off|\bAUTO_SYNC\s+(?:false|OFF)|"auto_sync"\s*:\s*false)', re.M
)

Built = TypeVar("Built")
Prelude = Literal["host", "kernel", "program"]
Form = Literal["operator", "program", "kernel"]


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    prelude: Prelude
    text: str  # our own lines, which include the user's
    files: tuple[tuple[str, str], ...]  # the user's that it can reach, ready to compile


@dataclass(frozen=True, eq=False)
class Project:
    files: Mapping[str, str]
    defines: Mapping[str, Any]
    _built: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """What `build` gives, kept for as long as the project."""
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]  # type: ignore[no-any-return]

    @cached_property
    def form(self) -> Form:
        if self.having(r"\bOP_ADD\s*\(", self.units):
            return "operator"
        if not self.kernels:
            raise CaseError("the source has no kernel: no function is marked __global__")
        if self.having(r"\bIMPL_OP_OPTILING\s*\(", self.units):
            raise CaseError(
                "the source has a tiling function but no OpDef; add the file with OP_ADD"
            )
        return "program" if self.mains else "kernel"

    @cached_property
    def units(self) -> list[str]:
        """The files that are compiled for themselves."""
        names = [name for name in self.files if name.lower().endswith(UNITS)]
        names = [name for name in names if not _NOT_BUILT.search(name)] or names
        included = {
            other
            for name in names
            for include in syntax.includes(self.files[name])
            if (other := self.resolve(include, name)) != name
        }
        return [name for name in names if name not in included]

    @cached_property
    def kernels(self) -> list[str]:
        """The units that have an entry, those for other chips last."""
        having = set(self.having(r"\b__global__\b", self.files))
        names = [name for name in self.units if having.intersection(self.reached([name]))]
        return sorted(names, key=lambda name: bool(_OTHER_CHIP.search(name)))

    @cached_property
    def mains(self) -> list[str]:
        return self.having(r"\bint(?:32_t)?\s+main\s*\(", self.units)

    def host_units(self, inference: bool) -> list[str]:
        """The host's units. One that only infers shapes is left out unless that is asked for."""
        registering = self.having(r"\b(?:OP_ADD|IMPL_OP\w*)\s*\(", self.units)
        names = [
            name
            for name in self.units
            if (name in registering or "op_host" in name.split("/")) and name not in self.mains
        ]
        ours = [name for name in names if not _OTHER_CHIP.search(name)]
        tilers = r"\b(?:IMPL_OP_OPTILING|SetTiling)\s*\("
        if self.having(tilers, ours) or not self.having(tilers, names):
            names = ours
        needed = self.having(r"\b(?:OP_ADD|TilingContext)\b", names)
        inferring = set(self.having(r"\bIMPL_OP(?:_INFERSHAPE)?\s*\(", names)) - set(needed)
        return [name for name in names if inference or name not in inferring]

    @cached_property
    def sync_turned_off_in(self) -> str | None:
        for name, text in self.files.items():
            if posixpath.basename(name) in BUILD_FILES and _SYNC_OFF.search(text):
                return name
        return None

    def having(self, pattern: str, names: Iterable[str]) -> list[str]:
        return [name for name in names if re.search(pattern, syntax.code(self.files[name]))]

    def last_line(self, pattern: str, names: Iterable[str]) -> Site | None:
        """With a match, in the first of these files that has one."""
        for name in self.having(pattern, names)[:1]:
            return Site(name, syntax.line_numbers(pattern, self.files[name])[-1])
        return None

    def texts(self, names: Iterable[str]) -> list[str]:
        """Of these files and all that they include."""
        return [self.files[name] for name in self.reached(names)]

    @cached_property
    def _by_base(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.files:
            found.setdefault(posixpath.basename(name), []).append(name)
        return found

    def resolve(self, include: str, includer: str) -> str | None:
        """The user's file that an #include means: beside the includer, else by its longest tail."""
        include = include.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), include))
        if beside in self.files:
            return beside
        parts = include.split("/")[::-1]
        names = [name for name in self._by_base.get(parts[0], ()) if name != includer]

        def shared(a: list[str], b: list[str]) -> int:
            return len(posixpath.commonprefix([a, b]))

        def tail(name: str) -> int:
            return shared(name.split("/")[::-1], parts)

        def nearness(name: str) -> tuple[int, bool, int]:
            near = shared(name.split("/"), includer.split("/"))
            return tail(name), not _OTHER_CHIP.search(name), near

        best = max(names, key=nearness, default=None)
        # A user's log.h is not the vendor's log/log.h.
        vendors = "/" in include and _VENDOR_HEADER.fullmatch(include) and "op_kernel" not in parts
        return None if best is None or (vendors and tail(best) < 2) else best

    def reached(self, names: Iterable[str]) -> list[str]:
        found = dict.fromkeys(names)
        queue = list(found)
        for name in queue:
            for include in syntax.includes(self.files[name]):
                if not include:
                    return list(found | dict.fromkeys(self.files))
                if (other := self.resolve(include, name)) and other not in found:
                    found[other] = None
                    queue.append(other)
        return queue

    def unit(self, prelude: Prelude, names: list[str], before: str = "", after: str = "") -> Unit:
        lines = [
            f"#define {name} {int(value) if isinstance(value, bool) else value}"
            for name, value in self.defines.items()
        ]
        lines = [before, *lines, *(f'#include "{ROOT}{name}"' for name in names), after]
        files = tuple((name, self.staged(name)) for name in self.reached(names))
        return Unit(prelude, "\n".join(lines) + "\n", files)

    def staged(self, name: str) -> str:
        def replacement(include: str) -> str | None:
            if other := self.resolve(include, name):
                return f'#include "{ROOT}{other}"'
            if launcher := re.fullmatch(r"aclrtlaunch_(\w+)\.h", include):
                return f"NPU_LAUNCHER_{launcher[1]};"
            # A missing header of the user's own is the compiler's to report.
            own = re.search(r"op_kernel/.*tiling|_tiling_(?:data|key)\.h", include)
            return "" if _VENDOR_HEADER.fullmatch(include) and not own else None

        return syntax.with_includes(syntax.as_cpp(self.files[name]), replacement)


def project_of(files: Mapping[str, str], defines: Mapping[str, Any]) -> Project:
    return _project(tuple(files.items()), tuple((k, repr(v), v) for k, v in defines.items()))


@lru_cache(maxsize=16)
def _project(files: tuple[tuple[str, str], ...], defines: tuple[Any, ...]) -> Project:
    texts = {name: text.removeprefix("\ufeff") for name, text in files}
    return Project(texts, {name: value for name, _, value in defines})
