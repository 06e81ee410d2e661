"""From the 910B's tiling data to the loop nest that its kernels run."""

from collections.abc import Mapping
from dataclasses import replace

from npu_ops.core.decisions import Draft
from npu_ops.ops.conv.a2.job import TilerJob
from npu_ops.ops.conv.cube import FRACTAL, cube
from npu_ops.ops.conv.nest import L0A_BIT, L0B_BIT, ONE_BLOCK, WEIGHT_BIT, Nest, Staging

_STAGING: dict[str, Staging] = {"pointwise": "positions", "hw_mode": "window"}


def nest(job: TilerJob, data: Mapping[str, int], as_shipped: bool, draft: Draft) -> Nest:
    """The library's kernel ships with the bypass on and no L0 ping-pong, whatever was tiled."""
    product, pointwise = job.cube, job.mode == "pointwise"
    if pointwise:  # K moves in blocks of 16, even for float32
        product = cube(product.shape, product.item_bytes, product.bias_bytes, c0=FRACTAL)
    full = Nest(
        cube=product,
        m_l0=data["mL0"],
        k_l0=data["kL0"],
        n_l0=data["nL0"],
        m_al1=min(data["mAL1"], ONE_BLOCK),
        k_al1=data["kAL1"],
        k_bl1=data["kBL1"],
        n_bl1=data["nBL1"],
        double=data["pBufferFlag"] & ~((L0A_BIT | L0B_BIT | WEIGHT_BIT) * as_shipped),
        bypass=as_shipped or bool(data["bl1BypassFlag"]),
        n_first=bool(data["iterateMNOrder"]),
        bias_full=bool(data["biasFullLoadFlag"] and product.bias_bytes),
        staging=_STAGING.get(job.mode, "rows"),
        blocked=not pointwise,
    )
    return replace(full, short=_last_pack(full, draft)) if product.packs > 1 else full


def _last_pack(full: Nest, draft: Draft) -> Nest | None:
    """A pack with fewer groups has a shorter K, so the kernel sizes its loads anew."""
    if not (short := full.cube.last_pack()):
        return None
    depth, new_depth = (each.c1 * each.plane_k for each in (full.cube, short))
    anew = []

    def resized(k: int) -> int:
        if k < new_depth and new_depth % k == 0:
            return k
        anew.append(
            k // depth * new_depth if k > depth else new_depth if k >= new_depth else short.plane_k
        )
        return anew[-1]

    k_a, k_b = resized(full.k_al1), 0 if full.bypass else resized(full.k_bl1)
    step = short.c0 if any(k % full.k_l0 for k in anew) else full.k_l0
    draft.decide(
        "kernel.last_pack",
        "A short last pack keeps the same depths in a load, or a length that divides one depth",
        f"kAL1 {k_a}, kBL1 {k_b}, kL0 {step}",
        inputs=short.inputs,
        K=short.k,
    )
    if full.bypass and step != full.k_l0:
        message = (
            f"The last pack has only {short.inputs} input channels, so the kernel loads "
            f"{k_a} columns of K at a time. With the weight bypassing L1 it keeps kL0 = "
            f"{full.k_l0}, which does not divide that, so its sums may be wrong. That was "
            f"read in its source, not run. We draw kL0 = {step} and compute the right values."
        )
        draft.find("last_pack_steps", "warning", message)
    return replace(full, cube=short, k_al1=k_a, k_bl1=k_b, k_l0=step)
