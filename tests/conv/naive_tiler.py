"""The tiler and the split, written out plainly with whole lists, as an independent reference."""

from itertools import product
from math import gcd, lcm, prod
from random import Random

from tests.conv.conv_cases import conv3d

BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1}


def ceil(a, b):
    return -(-a // b)


def div(n):
    return [d for d in range(1, n + 1) if n % d == 0]


class Problem:
    def __init__(self, case):
        self.chip, self.lib, groups = case["soc"], "single_core" in case, case["groups"]
        self.N, ci, _, self.H, self.W = case["x"]["shape"]
        co, _, *kernel = case["weight"]["shape"]
        pads, sizes = case["padding"], case["x"]["shape"][2:]
        reach = [d * (k - 1) + 1 for d, k in zip(case["dilation"], kernel, strict=True)]
        self.Do, ho, self.Wo = (
            (sizes[i] + pads[2 * i] + pads[2 * i + 1] - reach[i]) // case["stride"][i] + 1
            for i in range(3)
        )
        self.e = BYTES[case["x"]["dtype"]]
        self.bb = BYTES[case["bias"]["dtype"]] if "bias" in case else 0
        self.b, self.C0 = self.bb * (self.e > 1), 32 // self.e
        ci, co = ci // groups, co // groups
        packed = min(groups, lcm(self.C0 // gcd(ci, self.C0), 16 // gcd(co, 16)))
        self.packs, self.Co, self.C1 = ceil(groups, packed), packed * co, ceil(packed * ci, self.C0)
        self.M, self.Kd, self.u = ho * self.Wo, kernel[0], kernel[1] * kernel[2] * self.C0
        self.K, self.sh, self.reach = self.Kd * self.C1 * self.u, case["stride"][1], reach[1]

    def plane(self, m):
        return 32 * self.W * min(self.H, (m // self.Wo + 1) * self.sh + self.reach)


def split(p):
    cores, co1, m1, t = p.chip["cube_cores"], ceil(p.Co, 16), ceil(p.M, 16), p.K // p.C0

    def own(n):
        return [d for d in div(n) if d <= cores]

    def mix(n):
        return {*own(n), *(d for d in div(cores) if d <= n)}

    def rank(fb, fg, fd, fm, fn):
        terms = (
            p.N / fb * p.Do / fd * (p.H * p.W) / fm * (p.Kd * p.C1 * p.C0) / 110,
            (16 * co1) / fn * (t * p.C0) * p.N / fb / 110,
            p.N / fb * (16 * co1) / fn * p.Do / fd * p.M / fm / 110,
            p.N / fb * co1 / fn * p.Do / fd * t * (m1 / fm),
        )
        a, b, c, d = (term * p.packs / fg for term in terms)
        return int(a + b + c + d), -fb, -fg, -fd, fm, fn

    lists = div(cores) if 2 * cores <= p.N else mix(p.N), own(p.packs), mix(p.Do), mix(m1), own(co1)
    ranks = [rank(*factors) for factors in product(*lists) if prod(factors) <= cores]
    first, second = min(ranks), min(r for r in ranks if ceil(p.Do, ceil(p.Do, -r[3])) == -r[3])
    _, fb, fg, fd, fm, fn = map(abs, second if first[3] >= -6 and second[0] <= first[0] else first)
    share = (p.Co if fn == 1 else 16 * co1 // fn, ceil(p.Do, fd), ceil(p.M, fm))
    return {"batchDim": fb, "groupDim": fg, "doDim": fd, "mDim": fm, "nDim": fn}, share


def l0_tile(p, m16, n16, slots):
    l1, l0a, l0b, l0c = (p.chip[f"{name}_bytes"] for name in ("l1", "l0a", "l0b", "l0c"))
    ms, ns = (
        [
            16 * i
            for i in range(1, min(extent // 16, min(l0, l0c) // 1024) + 1)
            if extent // 16 % i == 0 or i & (i - 1) == 0
        ]
        for extent, l0 in ((m16, l0a), (n16, l0b))
    )

    def valid(m, n):
        in_l0 = 32 * m * p.e <= l0a and 32 * n * p.e <= l0b and 4 * m * n <= l0c
        table = 1024 if p.lib else p.chip["bt_bytes"]
        return in_l0 and slots * p.plane(m) + n * p.b <= l1 and n * p.b <= table

    while valid(ms[0], ns[0]):
        more = (ms[1:], ns) if ms[0] <= ns[0] or len(ns) == 1 else (ms, ns[1:])
        if not more[0] or not valid(more[0][0], more[1][0]):
            break
        ms, ns = more
    return ms[0], ns[0]


def tile(p, co, do, m):
    """The chosen fields, or None where the vendor's tiler finds no input tile."""
    l1, l0a, l0b, l0c = (p.chip[f"{name}_bytes"] for name in ("l1", "l0a", "l0b", "l0c"))
    m16, n16, e, b, u, k = 16 * ceil(m, 16), 16 * ceil(co, 16), p.e, p.b, p.u, p.K
    s = {"pA": 1 + (2 * p.plane(16) + 16 * b <= l1), "pB": 2 - p.lib}
    s |= dict.fromkeys(("order", "bypass", "full", "inA", "inB"), 0)
    m0, n0 = l0_tile(p, m16, n16, s["pA"])
    ks = [u * i for i in div(p.C1) + [j * p.C1 for j in range(2, p.Kd + 1)]]
    lists = {"kB": ks, "kA": [each for each in ks if each <= 65535 + p.C0 * p.lib]}
    lists["mA"] = [m0 * i for i in div(ceil(m16, m0))]
    lists["nB"] = [n0 * i for i in div(ceil(n16, n0))]
    s |= {name: each[0] for name, each in lists.items()}
    room, planes = l1 - n0 * b, p.Kd * p.C1
    af, am = planes * p.plane(m), s["pA"] * p.plane(m0)
    bf, bm = k * n16 * e, s["pB"] * u * n0 * e
    ak, bk = planes * am, planes * bm

    def fits(**changes):
        t = s | changes
        a = af if t["inA"] else t["pA"] * (t["kA"] // u) * p.plane(t["mA"])
        w = 0 if t["bypass"] else bf if t["inB"] else t["pB"] * t["kB"] * t["nB"] * e
        return a + w + b * (n16 if t["full"] else n0) <= l1

    def grown(name):
        return max([lists[name][0]] + [v for v in lists[name] if fits(**{name: v})])

    def grow(*names):
        for name in names:
            s[name] = grown(name)
        return s[name] == lists[name][-1]

    def last(*names):
        s.update({name: lists[name][-1] for name in names})

    def retry():
        if p.lib:
            s["pB"] = 1 + fits(pB=2)

    def n_first(m_tile, n_tile):
        x, y = (af // e, bk) if p.lib else (af, bf)
        return do * (x + y * ceil(m, m_tile)) < do * x * ceil(co, n_tile) + y

    if af + bf <= room:
        s.update(inA=1, inB=1)
    elif not p.lib and af <= bf:
        s.update({"inB": 1} if bf + am <= room else {"inA": int(af + bm <= room)})
    else:
        s.update({"inA": 1} if af <= room else {"inB": int(bf + am <= room)})
    for flag, slots, names in (("inA", "pA", ("kA", "mA")), ("inB", "pB", ("kB", "nB"))):
        if s[flag]:
            s[slots] = 1
            last(*names)
    can_a, can_b = ak + bm <= room, am + bk <= room
    if s["inA"] and s["inB"]:
        pass
    elif s["inA"]:
        s.update(order=1, bypass=int(af + bm > room))
        if not s["bypass"] and grow("kB"):
            grow("nB")
    elif s["inB"]:
        if grow("kA"):
            grow("mA")
    elif ak + bk <= room:
        last("kA", "kB")
        s["order"] = int(n_first(grown("mA"), grown("nB")))
        grow("mA" if s["order"] else "nB")
    elif can_a and (not can_b or n_first(m0, n0)):
        s["order"] = 1
        last("kA")
        retry()
        grow("kB", "mA")
    elif can_b:
        last("kB")
        grow("kA", "nB")
    elif am + bm > room:
        s["bypass"] = 1
    else:
        retry()
        s["kA"] = s["kB"] = max([u] + [v for v in lists["kA"] if fits(kA=v, kB=v)])
    s["full"] = int(b > 0 and fits(full=1))

    g, bits = s["kA"] if s["bypass"] else gcd(s["kA"], s["kB"]), 3
    if g == k and k * m0 * e <= l0a and k * n0 * e <= l0b and (p.lib or k < 4096):
        if m0 == m16 and n0 == n16:
            bits = 0
        elif m0 == m16 and 2 * k * n0 * e <= l0b:
            bits = 2
        elif n0 == n16 and 2 * k * m0 * e <= l0a:
            bits = 1
    steps = [p.C0 * d for d in div(g // p.C0) if p.lib or p.C0 * d < 4096]
    steps = [v for v in steps if 2 * v * m0 * e <= l0a and 2 * v * n0 * e <= l0b]
    k0 = max([p.C0, *steps]) if bits == 3 else k

    if s["bypass"] or (s["kB"], s["nB"]) == (k0, n0):
        s.update(bypass=1, pB=1)
        options = [v for v in lists["kA"] if v >= s["kA"] and v % k0 == 0 and fits(kA=v)]
        if not options:
            return None
        s["kA"] = options[-1]
        if s["kA"] == lists["kA"][-1]:
            grow("mA")
        s["full"] |= b > 0 and fits(full=1)
    elif not s["inB"]:
        retry()
    return {
        **{"mL0": m0, "kL0": k0, "nL0": n0, "kAL1": s["kA"], "kAL1Tail": k % s["kA"] or s["kA"]},
        "mAL1": m16 if s["inA"] else s["mA"],
        "kBL1": 0 if s["bypass"] else s["kB"],
        "kBL1Tail": k % s["kB"] or s["kB"],
        "nBL1": 0 if s["bypass"] else n16 if s["inB"] else s["nB"],
        "pBufferFlag": bits + 4 * (8 * m0 * n0 <= l0c) + 8 * (s["pA"] - 1) + 16 * (s["pB"] - 1),
        **{"al1FullLoad": s["inA"], "bl1FullLoad": s["inB"], "bl1BypassFlag": s["bypass"]},
        **{"biasFullLoadFlag": s["full"], "iterateMNOrder": s["order"]},
        **{"singleCoreCo": co, "singleCoreDo": do, "singleCoreM": m},
    }


def vector_fields(p, data):
    m0, n0, co, bb = data["mL0"], data["nL0"], data["singleCoreCo"], p.bb or 2
    kind = 1 if (4 + bb) * co <= 8192 else 2 if (4 + bb) * n0 <= 8192 else 0
    pairs = product(range(1, m0 + 1), range(1, n0 // 16 + 1))
    for m, n in ((ceil(m0, i), 16 * ceil(n0 // 16, j)) for i, j in pairs):
        if 6 * m * n + (8 if bb == 4 else 10) * (n, co, n0)[kind] <= p.chip["ub_bytes"]:
            return {"scaleAndBiasLoadType": kind, "mUB": m, "nUB": n}
    return {"scaleAndBiasLoadType": kind, "mUB": 0, "nUB": 0}


def tiling_data(case):
    p = Problem(case)
    if p.lib:
        return tile(p, *case["single_core"].values())
    factors, share = split(p)
    data = tile(p, *share)
    return data | factors | (vector_fields(p, data) if p.e == 1 else {})


def wide_case(seed):
    """Sizes and chips spread widely enough to reach the tiler's rare branches."""
    pick = Random(seed).choice
    library, groups = pick(
        [(True, 1), (True, 1), (False, 1), (False, 1), (False, pick([2, 7, 48]))]
    )
    kernel = pick([[1, 1, 1], [3, 3, 3], [1, 3, 3], [2, 1, 3], [5, 7, 7], [16, 2, 2], [3, 21, 15]])
    stride, dilation = ([pick([1, 1, 1, 2, 3]) for _ in range(3)] for _ in range(2))
    size = [
        d * (k - 1) + 1 + pick(more)
        for k, d, more in zip(kernel, dilation, ([0, 4, 6, 12], *[[0, 3, 13, 55]] * 2), strict=True)
    ]
    channels = [1, 3, 16, 24, 96, 200, 512, 1300, 4096][: 9 if groups == 1 else 5]
    inputs, filters = pick(channels), pick(channels)
    x, weight = (
        [pick([1, 1, 2, 5, 50]), inputs * groups, *size],
        [filters * groups, inputs, *kernel],
    )
    soc = {"base": "Ascend910B1", "cube_cores": pick([1, 7, 20, 24])}
    soc |= {"l1_bytes": pick([8, 32, 128, 512, 512, 16384]) * 1024, "bt_bytes": pick([64, 1024])}
    soc |= {f"l0{side}_bytes": pick([1, 8, 64, 64, 64, 1024]) * 1024 for side in "abc"}
    soc |= {"ub_bytes": pick([128, 9000, 196608])}
    more = {"stride": stride, "dilation": dilation, "padding": [pick([0, 0, 1]) for _ in range(6)]}
    dtype = pick(list(BYTES)[: 2 if library else 4])
    case = conv3d(x, weight, dtype, pick([True, False]), soc=soc, groups=groups, **more)
    if library:
        p = Problem(case)
        share = (pick([filters, ceil(filters, 3)]), pick([1, p.Do]), pick([p.M, ceil(p.M, 4), 700]))
        case["single_core"] = dict(zip(("co", "do", "m"), share, strict=True))
    return case
