"""Chips as data. Sizes are bytes per core, as a tiling function is told them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from string import ascii_lowercase
from typing import Any, Literal

from npu_ops.core.errors import CaseError, check_cores
from npu_ops.core.words import unknown

KIB, MIB = 1024, 1024**2
WORKSPACE_BYTES = 16 * MIB  # what every launch reserves for the vendor's library
BLOCK_BYTES = 32
VECTOR_BYTES = 256

Family = Literal["310P", "A2", "950"]  # A2 includes the 910_93 (A3), which tilers treat alike


@dataclass(frozen=True, kw_only=True)
class Chip:
    base: str  # the catalogue entry that any overrides start from
    family: Family
    cube_cores: int
    vector_cores: int
    mhz: int
    ub_bytes: int
    l1_bytes: int
    l0a_bytes: int = 64 * KIB
    l0b_bytes: int = 64 * KIB
    l0c_bytes: int
    bt_bytes: int
    fb_bytes: int
    l2_bytes: int
    workspace_bytes: int
    # Rates are bytes per cycle per core.
    ddr_rate: int
    l2_read_rate: int
    ub_to_l2_rate: int
    l1_to_l0a_rate: int
    l1_to_l0b_rate: int

    @property
    def overrides(self) -> dict[str, int]:
        stock = vars(CHIPS[self.base])
        return {name: value for name, value in vars(self).items() if value != stock[name]}

    @property
    def name(self) -> str:
        return f"{self.base} (modified)" if self.overrides else self.base

    def capacity(self, memory: str) -> int | None:
        """Bytes of "UB", "L1", "L0A", "L0B", "L0C", "BT" or "FB"; None for global memory."""
        return getattr(self, f"{memory.lower()}_bytes", None)

    def to_json(self) -> str | dict[str, Any]:
        """The form that a case's `soc` takes."""
        return {"base": self.base, **overrides} if (overrides := self.overrides) else self.base


FIGURES = tuple(field.name for field in fields(Chip) if field.type is int)

_FAMILIES: dict[Family, dict[str, int]] = {
    "310P": dict(
        ub_bytes=256 * KIB, l1_bytes=MIB, l0c_bytes=256 * KIB, bt_bytes=0, fb_bytes=0,
        workspace_bytes=2 * MIB,
        l2_read_rate=114, ub_to_l2_rate=114, l1_to_l0a_rate=512, l1_to_l0b_rate=256,
    ),
    "A2": dict(  # the platform query holds back 256 bytes of UB and of L1
        ub_bytes=192 * KIB - 256, l1_bytes=512 * KIB - 256, l0c_bytes=128 * KIB, bt_bytes=KIB,
        fb_bytes=2 * KIB, workspace_bytes=16 * MIB,
        l2_read_rate=110, ub_to_l2_rate=64, l1_to_l0a_rate=256, l1_to_l0b_rate=128,
    ),
    "950": dict(
        ub_bytes=248 * KIB, l1_bytes=512 * KIB, l0c_bytes=256 * KIB, bt_bytes=4 * KIB,
        fb_bytes=4 * KIB, workspace_bytes=16 * MIB,
        l2_read_rate=100, ub_to_l2_rate=128, l1_to_l0a_rate=256, l1_to_l0b_rate=256,
    ),
}  # fmt: skip

# names, family, cube cores, vector cores, MHz, L2 MiB, ddr_rate
_BINS: tuple[tuple[str, Family, int, int, int, int, int], ...] = (
    ("910B1 910_9391 910_9392", "A2", 24, 48, 1850, 192, 32),
    ("910B2 910B2C 910_9381 910_9382", "A2", 24, 48, 1800, 192, 32),
    ("910B3 910_9372", "A2", 20, 40, 1800, 192, 32),
    ("910B4", "A2", 20, 40, 1500, 96, 32),
    ("910B4-1 910_9362 910_9363", "A2", 20, 40, 1500, 168, 32),
    ("950 950PR_9589", "950", 32, 64, 1650, 128, 31),
    ("950PR_9579", "950", 28, 56, 1650, 128, 31),
    ("950PR_9599", "950", 36, 72, 1800, 128, 31),
    ("950DT_9571 950DT_9572", "950", 28, 56, 1650, 128, 80),
    ("950DT_9581 950DT_9582", "950", 32, 64, 1650, 128, 80),
    ("950DT_9591 950DT_9592", "950", 36, 72, 1800, 128, 80),
    ("310P3", "310P", 8, 8, 1060, 16, 17),
)

CHIPS = {
    f"Ascend{name}": Chip(
        base=f"Ascend{name}",
        family=family,
        cube_cores=cube,
        vector_cores=vector,
        mhz=mhz,
        l2_bytes=l2_mib * MIB,
        ddr_rate=ddr_rate,
        **_FAMILIES[family],
    )
    for names, family, cube, vector, mhz, l2_mib, ddr_rate in _BINS
    for name in names.split()
}


def _bare(spelling: str) -> str:
    return "".join(filter(str.isalnum, spelling.lower())).removeprefix("ascend")


_SPELLINGS = {_bare(name): name for name in CHIPS} | {
    "910b": "Ascend910B1",
    "a2": "Ascend910B1",
    "91093": "Ascend910_9391",
    "a3": "Ascend910_9391",
    "91095": "Ascend950",
    "950pr": "Ascend950PR_9589",
    "a5": "Ascend950",
    "310p": "Ascend310P3",
}


def _unknown_chip(spelling: str) -> str:
    """A near number is another chip, not a slip: only a misspelt "Ascend" gets a suggestion."""
    if meant := _SPELLINGS.get(_bare(spelling).lstrip(ascii_lowercase)):
        return f"unknown chip {spelling!r:.80}; did you mean {meant!r}?"
    names = ", ".join(name.removeprefix("Ascend") for name in CHIPS)
    return (
        f"unknown chip {spelling!r:.80}; load its platform file with --platform FILE.ini, or "
        f"under Chip in the app, if it has the architecture of one of these: {names}"
    )


def chip(spelling: str, overrides: Mapping[str, int] | None = None) -> Chip:
    """The chip of that name ("910b" is the 910B1), with any of its FIGURES replaced."""
    if _bare(spelling) not in _SPELLINGS:
        raise CaseError(_unknown_chip(spelling))
    stock = CHIPS[_SPELLINGS[_bare(spelling)]]
    for name in overrides or ():
        if name not in FIGURES:
            raise CaseError(unknown("chip figure", name, FIGURES))
    found = replace(stock, **overrides) if overrides else stock  # type: ignore[arg-type]
    check_cores(max(found.vector_cores, found.cube_cores))
    return found
