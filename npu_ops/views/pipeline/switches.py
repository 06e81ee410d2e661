"""Which sets and waits are switched off, under names that hold whichever tiles are shown."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from npu_ops.analysis.ordering import Sync, syncs
from npu_ops.analysis.trial import FlagTrial
from npu_ops.views.scene import Scene

# Buffers a queue, the instruction, then its own and its partner's tile and step within the tile.
_NAME = re.compile(r"(\d) \w+ \w+ (\d{1,19})\.\d+ (\d{1,19})\.\d+ \d+", re.ASCII)


@lru_cache(maxsize=32)
def names(trial: FlagTrial, slots: int) -> dict[str, Sync]:
    """Such as "2 wait V_MTE2 2.0 0.1 0", whose last number tells equal ones apart."""
    seen: Counter[object] = Counter()
    places, found = [], {}
    for step in trial.program.steps:
        places.append(f"{step.iteration}.{seen[step.iteration]}")
        seen[step.iteration] += 1
    for sync in syncs(trial.program):
        ends = f"{places[sync.step]} {places[trial.partners.get(sync, sync).step]}"
        name = f"{slots} {sync.kind} {sync.flag.source}_{sync.flag.target} {ends}"
        found[f"{name} {seen[name]}"] = sync
        seen[name] += 1
    return found


def off(scene: Scene[Any]) -> list[str]:
    return [name for name in map(str, scene.option("off", ())) if _NAME.fullmatch(name)]


def keep(scene: Scene[Any], chosen: Iterable[str]) -> None:
    scene.set(off=sorted(set(chosen)) or None)


def slots_of(name: str) -> int:
    return int(name[0])


def tiles(chosen: Iterable[str]) -> list[int]:
    """Those that must be shown for these to be seen."""
    matches = filter(None, map(_NAME.fullmatch, chosen))
    return [int(tile) for match in matches for tile in match.group(2, 3)]
