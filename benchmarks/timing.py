"""Side-by-side timing that every benchmark shares."""

import time
from collections.abc import Callable, Iterable, Mapping
from math import log
from statistics import geometric_mean, quantiles

SETTLE_SECONDS = 0.02  # a peer's worker threads spin for a while after its last call
FEW = 5  # calls that get a longer turn, since a large output's first pages can be slow to come


def best_seconds(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int = 3,
    seconds: float = 0.03,
    warm_up: bool = True,
) -> dict[str, float]:
    """Each rival's fastest call, after a warm-up. They take turns, so noise hits all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for call in rivals.values() if warm_up else ():
        call()
    for _ in range(rounds):
        for name, call in rivals.items():
            time.sleep(SETTLE_SECONDS)
            began, calls = time.perf_counter(), 0
            while (start := time.perf_counter()) < began + seconds * (4 if calls < FEW else 1):
                call()
                best[name], calls = min(best[name], time.perf_counter() - start), calls + 1
    return best


def compare(
    title: str, rows: Iterable[tuple[str, Mapping[str, Callable[[], object]]]], once: bool = False
) -> dict[str, float]:
    """Print how many times faster each row's first rival is than the others; return the means."""
    print(f"\n{title}")
    ratios: dict[str, list[tuple[float, str]]] = {}
    for label, rivals in rows:
        best = best_seconds(rivals, 1, warm_up=False) if once else best_seconds(rivals)
        (_, ours), *peers = best.items()
        for name, theirs in peers:
            ratios.setdefault(name, []).append((theirs / ours, label))
        cells = "  ".join(f"{name} {theirs / ours:6.2f}x" for name, theirs in peers)
        print(f"  {label:<52}{ours * 1e3:10.3f} ms  {cells}", flush=True)
    means = {}
    for name, found in ratios.items():
        kept = without_outliers([ratio for ratio, _ in found])
        means[name], (worst, label) = geometric_mean(kept), min(found)
        mean = f"mean {means[name]:.2f}x over {len(kept)} of {len(found)}"
        print(f"  {name}: {mean}; worst {worst:.2f}x, on {label}")
    return means


def without_outliers(ratios: list[float]) -> list[float]:
    """Drop what lies above Tukey's upper fence, on a log scale. A bad ratio always stays."""
    if len(ratios) < 2:
        return ratios
    lower, _, upper = quantiles(map(log, ratios), method="inclusive")
    fence = upper + 1.5 * (upper - lower)
    return [ratio for ratio in ratios if log(ratio) <= fence]
