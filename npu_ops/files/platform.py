"""A chip from one of the vendor's platform files, such as Ascend910B4.ini."""

import configparser
import re
from collections.abc import Mapping
from contextlib import suppress

from npu_ops.core.chips import Chip, chip
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import plain

MAX_PLATFORM_CHARACTERS = 2**20
HELD_BACK_BYTES = 256  # of UB and of L1, by the platform query on A2 and A3

# NpuArch, or AIC_version in older files -> the chip that supplies what a file does not say.
_ARCHITECTURES = {
    **dict.fromkeys(("2002", "aic-m-200"), "310P3"),
    **dict.fromkeys(("2201", "aic-c-220"), "910B1"),
    **dict.fromkeys(("3510", "aic-c-310"), "950"),
}
_REQUIRED = {
    "mhz": "AICoreSpec.cube_freq",
    "ub_bytes": "AICoreSpec.ub_size",
    "l1_bytes": "AICoreSpec.l1_size",
    **{f"l0{unit}_bytes": f"AICoreSpec.l0_{unit}_size" for unit in "abc"},
}
_OPTIONAL = {
    "bt_bytes": "AICoreSpec.bt_size",
    "fb_bytes": "AICoreSpec.fb0_size",
    "l2_bytes": "SoCInfo.l2_size",
    **{rate: f"AICoreMemoryRates.{rate}" for rate in ("ddr_rate", "l2_read_rate", "ub_to_l2_rate")},
}
_L0_RATES = {f"l1_to_l0{unit}_rate": f"AICoreMemoryRates.l1_to_l0_{unit}_rate" for unit in "ab"}


def read_platform(text: str) -> Chip:
    """The chip as a tiling function is told it: a known one, or the nearest with overrides."""
    values = _values(text)
    base = _base(values)
    split = values.get("socinfo.core_type_list", "").replace(" ", "") == "CubeCore,VectorCore"
    cores = {
        f"{kind}_cores": f"SoCInfo.{kind if split else 'ai'}_core_cnt"
        for kind in ("cube", "vector")
    }
    # A2's files state twice the L0 rates that the vendor documents and that measurements show.
    optional = _OPTIONAL | ({} if base.family == "A2" else _L0_RATES)
    keys = (
        cores | _REQUIRED | {name: key for name, key in optional.items() if values.get(key.lower())}
    )
    figures = {name: _figure(values, key) for name, key in keys.items()}
    if values.get("version.short_soc_version") in ("Ascend910B", "Ascend910_93"):
        figures["ub_bytes"] -= HELD_BACK_BYTES
        figures["l1_bytes"] -= HELD_BACK_BYTES
    return chip(base.base, figures)


def _values(text: str) -> dict[str, str]:
    """Every value by "section.key", in lower case."""
    if len(text) > MAX_PLATFORM_CHARACTERS:
        raise CaseError(f"a platform file is limited to {MAX_PLATFORM_CHARACTERS:,} characters")
    parser = configparser.ConfigParser(
        strict=False, interpolation=None, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    try:
        parser.read_file(" ".join(line.split()) for line in plain(text).split("\n"))
    except configparser.MissingSectionHeaderError as error:
        raise CaseError(f"line {error.lineno}: a platform file starts with [version]") from None
    except configparser.ParsingError as error:
        raise CaseError(f"line {error.errors[0][0]}: expected key=value") from None
    return {
        f"{section.strip().lower()}.{key}": (value or "").strip("\"'")
        for section in parser.sections()
        for key, value in parser.items(section)
    }


def _base(values: Mapping[str, str]) -> Chip:
    architecture = values.get("version.npuarch") or values.get("version.aic_version")
    if not architecture:
        raise CaseError("not a platform file: [version] has neither NpuArch nor AIC_version")
    if architecture.lower() not in _ARCHITECTURES:
        raise CaseError(
            f"architecture {architecture!r:.40} is not modelled; "
            "2002 (310P), 2201 (910B, 910_93) and 3510 (950) are"
        )
    nearest = chip(_ARCHITECTURES[architecture.lower()])
    with suppress(CaseError):
        named = chip(values.get("version.soc_version", ""))
        return named if named.family == nearest.family else nearest
    return nearest


def _figure(values: Mapping[str, str], key: str) -> int:
    value, place = values.get(key.lower()), "[{}] {}".format(*key.split("."))
    if not value:
        raise CaseError(f"{place} is missing")
    if not re.fullmatch(r"[0-9]{1,15}", value):
        raise CaseError(f"{place} is {value!r:.40}; write it in digits alone")
    return int(value)
