"""Every benchmark, or those named: `python -m benchmarks [NAME ...]`."""

import subprocess
import sys

NAMES = (
    "pad", "pooling", "convolution", "vector", "random_calls",
    "verification", "scaling", "hazards",
    "kernels", "kernel_page", "improve",
    "planning", "command_line", "cold_start", "browser", "notebook", "sessions", "models",
)  # fmt: skip

# A process each, so that one's threads and caches do not touch another's times.
runs = [subprocess.run([sys.executable, "-m", f"benchmarks.{n}"]) for n in sys.argv[1:] or NAMES]
sys.exit(any(run.returncode for run in runs))
