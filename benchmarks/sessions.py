"""Twenty Chromium sessions at once: none crashes or sees another's data, and memory levels off.

Each round gives every session a new case and a new upload. A click is sent to all sessions
before any is waited for, so their scripts run together. Memory is read from Linux's /proc.
"""

import sys
import tempfile
import time
from pathlib import Path

from harness import driver
from harness.sessions import SESSIONS, move_on, opened, play

ROUNDS, SECONDS = 10, 420
LEVEL = 1.1  # the later rounds may add this much to the peak of the earlier ones


def server_mib() -> float:
    """The resident memory of our one child that is the app."""
    children = " ".join(p.read_text() for p in Path("/proc/self/task").glob("*/children")).split()
    folders = [Path("/proc", child) for child in children]
    (server,) = [each for each in folders if "streamlit" in (each / "cmdline").read_text()]
    return int((server / "status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, driver.serve(folder) as url:  # noqa: SIM117
        with driver.chromium() as browser:
            apps, memory = opened(browser, url, SESSIONS), []
            print(f"\n{SESSIONS} sessions open: {server_mib():.0f} MiB", flush=True)
            started = time.monotonic()
            while len(memory) < ROUNDS and (spent := time.monotonic() - started) < SECONDS:
                play(apps, len(memory))
                memory.append(server_mib())
                print(
                    f"  round {len(memory)}, from {spent:3.0f} s: {memory[-1]:.0f} MiB", flush=True
                )
            move_on(apps, len(memory) - 1)
    half = (len(memory) + 1) // 2
    growth = max(memory) / max(memory[:half])
    print("  No session crashed, or saw another's case or upload.")
    print(f"  Peak memory is {growth:.2f}x that of the first half of the rounds.")
    sys.exit(growth > LEVEL or len(memory) < 4)


if __name__ == "__main__":
    main()
