"""Outputs made faulty by plain test code, a way for each form of each cause.

`python -m tests.verification.broken_kernels 200` prints how often verify names each one first.
"""

import sys
from collections import Counter
from zlib import crc32

import numpy as np

from tests.verification import faulty_values  # noqa: F401  (adds its ways)
from tests.verification.faulty_stores import (
    WAYS,
    any_job,
)
from tests.verification.right_kernels import pick, stored


def changes(job, actual):
    pairs = zip(actual, job.right, strict=False)
    return any(
        a.dtype != r.dtype
        or a.size != r.size
        or not np.array_equal(a.ravel().astype("f8"), r.ravel().astype("f8"), equal_nan=True)
        for a, r in pairs
    )


def trials(key, count):
    """So many draws in which the fault changes the output."""
    rng = np.random.default_rng(crc32(repr(key).encode()))
    for _ in range(200 * count):
        with np.errstate(all="ignore"):
            made = WAYS[key](rng)
            counts = made and changes(*made)
        if counts:
            yield made
            if not (count := count - 1):
                return
    raise AssertionError(f"{key} seldom changes the output")


def corrupted(rng, job):
    """Noise, junk, flipped bits or zeros at random places."""
    actual = [each.copy() for each in job.right]
    flat = pick(rng, actual).reshape(-1)
    many = pick(rng, [1, 2, 5, flat.size // 50, flat.size // 5, flat.size])
    how = pick(rng, ["noise", "junk", "flip", "zero"][: 3 + (1 < many < flat.size > 100)])
    at = rng.choice(flat.size, min(max(many, 1), flat.size), replace=False)
    if how == "flip":
        raw = flat.view(f"u{flat.itemsize}")
        raw[at] ^= (1 << rng.integers(0, 8 * flat.itemsize, at.size)).astype(raw.dtype)
    else:
        size = np.median(np.nan_to_num(np.abs(flat.astype("f8")))) or 1
        noise = rng.normal(0, min(size, 1e30) * 20, at.size) * (how != "zero")
        flat[at] = stored(noise + flat[at].astype("f8") * (how == "noise"), flat.dtype.name)
    return actual


def main(count, only=""):
    total = Counter()
    for key in (key for key in WAYS if only in " ".join(key)):
        tally, others = Counter(outputs=count), Counter()
        for job, actual in trials(key, count):
            report = job.verify(actual)
            ids = [cause.id for cause in report.causes] or [None]
            exact = bool(report.causes) and report.causes[0].exact
            tally.update(first=ids[0] == key[0], exact=exact and ids[0] == key[0])
            tally.update(false_exact=exact and key[0] not in ids, passed=bool(report.passed))
            others.update(f"{id}{'!' * exact}" for id in ids[:1] if id != key[0])
        shares = (f"{name} {tally[name] / count:6.1%}" for name in ("first", "exact", "passed"))
        print(f"{' '.join(key):52}", *shares, dict(others) or "", flush=True)
        total.update(tally)
    rng = np.random.default_rng(0)
    for _ in range(20 * count * (only in "false")):
        with np.errstate(all="ignore"):
            job = any_job(rng)
            report, spoilt = job.verify(job.right), job.verify(corrupted(rng, job))
        total.update(right_and_corrupted=1, right_failed=not report.passed)
        total.update(f"false exact {c.id}" for c in (*report.causes, *spoilt.causes) if c.exact)
    print(dict(total))


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
