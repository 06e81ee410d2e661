"""The high-level calls against numpy, and what they do with junk, scratch and bad arguments."""
# ruff: noqa: E501

import contextlib
import inspect
import random

import numpy as np
import pytest

import npu_ops
from npu_ops.ascendc.machine import UB_SPAN, Machine
from npu_ops.ascendc.machine.layout import CALL, Reply
from npu_ops.ascendc.machine.library.calls import Address, PaddedRows
from npu_ops.ascendc.machine.serving import INSTRUCTIONS, SERVERS
from npu_ops.ascendc.machine.types import FLOAT16, FLOAT32, NAMES
from npu_ops.core.chips import CHIPS
from tests.ascendc.library_kernels import RNG, check, f32, findings, uniform
from tests.ascendc.projects import kernel, program, tensor


def blocks(column):
    return column.reshape(-1, 1).repeat(8, 1)


def padded(array, pitch):
    """Lanes that the call need not write."""
    whole = np.ma.array(np.zeros((len(array), pitch), array.dtype), mask=True)
    whole[:, : array.shape[1]] = array
    return whole


def softmax(x):
    powers = np.exp(x.astype(float))
    return powers / powers.sum(-1, keepdims=True)


def fractals(x):
    return np.stack(np.split(x, x.shape[1] // 16, 1))


def test_softmax_and_its_kin():
    x, dy, h = uniform(5, 32), uniform(5, 32), uniform(5, 32, dtype=np.float16)
    peak = x.max(1, keepdims=True)
    total, front = np.exp(x - peak).sum(1), (dy * x).sum(1, keepdims=True)
    body = """SoftMaxTiling t; LogSoftMaxTiling u; SoftMaxShapeInfo s{5, 32, 5, 32};
    SoftMax<half>(hy, sum, top, h, t, s);
    LogSoftMax(logs, sum, top, x, tmp, u, s);
    SoftMax(y, sum, top, x, tmp, t, s);
    SimpleSoftMax(again, sum, top, x, t, s);
    SoftMax<float, false, false>(part, x, t, {5, 32, 5, 27});
    SoftMax<float, false, false, true>(nzy, sum, top, nz, t, s);
    SoftmaxGrad(dx, dy, x, tmp, t, false, s);
    SoftmaxGradFront(front, dy, x, t, s);
    SwiGLU(gated, x, dy, 1.5f, 160);
    Sin<float, false, config>(sines, x, 160);
    uint32_t extents[] = {5, 32}; x.SetShapeInfo(ShapeInfo(2, extents)); SoftMax(filled, x, t);
    float third = top.GetValue(16);
    AdjustSoftMaxRes(filled, top, *(uint32_t*)&third, 7.0f, s);"""
    expected = f32(y=softmax(x), again=softmax(x), logs=np.log10(softmax(x)), sines=np.sin(x))
    expected |= f32(sum=blocks(total), top=blocks(peak), part=padded(softmax(x[:, :27]), 32))
    expected |= f32(nzy=fractals(softmax(x)), dx=(dy - front) * x, front=blocks(front))
    expected |= f32(gated=x * dy / (1 + np.exp(-1.5 * dy)))
    expected |= f32(filled=np.where(np.arange(5)[:, None] == 2, 7, softmax(x)))
    inputs = {"x": x, "dy": dy, "h": h, "nz": fractals(x)}
    top = "constexpr SinConfig config{SinAlgo::RADIAN_REDUCTION};"
    check(body, inputs, expected | {"hy": softmax(h).astype(np.float16)}, top=top)


def test_flash_softmax_joins_two_tiles_of_a_row():
    x = uniform(4, 32)
    a, b, whole = x[:, :16].copy(), x[:, 16:].copy(), softmax(x)
    body = """SoftMaxTiling t; SoftMaxShapeInfo s{4, 16, 4, 16};
    SoftmaxFlash(scale, sum, top, a, scale, sum, top, t, false, {4, 8, 4, 8});
    SoftmaxFlash(b1, sum, top, a, scale, sum, top, t, false, s);
    SoftmaxFlash(b1, sum, top, b, scale, sum, top, t, true, s);
    SoftmaxFlashV2<float, false>(a, sum, top, a, scale, sum, top, tmp, t, s);
    SoftmaxFlashV2<float, true>(b2, sum, top, b, scale, sum, top, tmp, t, s);"""
    peak = x.max(1, keepdims=True)
    expected = f32(b1=whole[:, 16:], b2=np.exp(b - peak), top=blocks(peak))
    expected |= f32(sum=blocks(np.exp(x - peak).sum(1)))
    check(body, {"a": a, "b": b}, expected | f32(scale=blocks(np.exp(a.max(1) - peak[:, 0]))))


def standardized(x, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.01)


def test_norms():
    x, dy, gamma, beta = uniform(6, 16), uniform(6, 16), uniform(16), uniform(16)
    body = """#define BSH(n) t.bLength = 2, t.sLength = 3, t.hLength = 16, t.originalHLength = n
    { LayerNormTiling t; BSH(13); LayerNorm(layer, mean, var, x, gamma, beta, tmp, 0.01f, t); }
    { DeepNormTiling t; BSH(16); DeepNorm(deep, mean, var, x, dy, beta, gamma, 3.0f, 0.01f, t); }
    { RmsNormTiling t; BSH(13); RmsNorm(rms, x, gamma, 0.01f, t); }
    { GroupNormTiling t; t.n = 1, t.g = 2, t.d = 3, t.hw = 13, t.hwAlignSize = 16;
      GroupNorm(group, mean, var, x, gamma, beta, 0.01f, t); }
    { BatchNormTiling t; t.originalBLength = 6, t.meanVarSize = 16;
      BatchNorm(batch, dgamma, dbeta, x, gamma, beta, 0.01f, t); }
    LayerNorm(second, mean, rstd, x, gamma, beta, 0.01f, LayerNormPara{6, 13, 16}, {});
    { LayerNormTiling t; BSH(16); LayerNorm(third, mean, var, x, gamma, beta, 0.01f, t); }
    Normalize<float, float, false, NLCFG_NOBETA>(third, dx, mean, var, x, gamma, beta, 0.01f, {6, 16, 16});
    { LayerNormGradTiling t; BSH(16); LayerNormGrad(dx, hat, dy, x, var, mean, gamma, 0.01f, t); }
    { LayerNormGradBetaTiling t; BSH(16); LayerNormGradBeta(dgamma, dbeta, hat, dy, t); }"""
    real, hat, pulled = x[:, :13], standardized(x), dy * gamma
    layer = padded(standardized(real) * gamma[:13] + beta[:13], 16)
    rms = real / np.sqrt(np.mean(real**2, 1, keepdims=True) + 0.01) * gamma[:13]
    group = standardized(real.reshape(2, -1)).reshape(6, 13) * gamma[:6, None] + beta[:6, None]
    dx = pulled - pulled.mean(1, keepdims=True) - hat * (pulled * hat).mean(1, keepdims=True)
    expected = f32(layer=layer, second=layer, third=hat * gamma, rms=padded(rms, 16), hat=hat)
    expected |= f32(deep=standardized(3 * x + dy) * gamma + beta, group=padded(group, 16))
    expected |= f32(batch=standardized(x, 0) * gamma[:6, None] + beta[:6, None])
    expected |= f32(mean=x.mean(1), var=x.var(1), rstd=(real.var(1) + 0.01) ** -0.5)
    expected |= f32(dx=dx / np.sqrt(x.var(1, keepdims=True) + 0.01))
    expected |= f32(dgamma=(dy * hat).sum(0), dbeta=dy.sum(0))
    check(body, {"x": x, "dy": dy, "gamma": gamma, "beta": beta}, expected)


def test_welford_gives_the_moments_of_a_row_with_a_tail():
    x, zeros = uniform(43), np.zeros(16, np.float32)
    body = """for (int i = 0; i < 3; i++)
        WelfordUpdate(m, s, m, s, x[16 * i], WelfordUpdateParam{1, 16, i < 2 ? 16u : 11u, 1.0f / (i + 1)});
    WelfordFinalize(mean, var, m, s, WelfordFinalizePara{3, 16, 3, 11, 2, 5, 1.0f / 16, 1.0f / 43});"""
    check(body, {"x": x, "m": zeros, "s": zeros}, f32(mean=[x.mean()], var=[x.var()]))


def test_reductions_leave_out_the_padding():
    x, flags = uniform(5, 80), (uniform(5, 32) > 1.5).astype(np.uint8)
    real, body, expected = x[:, :75].astype(float), "uint32_t shape[] = {5, 75};", {}
    for name in ("Sum", "Mean", "Max", "Min", "Prod"):
        for axis, pattern in enumerate(("RA", "AR")):
            expected |= f32(**{name + pattern: getattr(real, name.lower())(axis)})
            body += f"Reduce{name}<float, Pattern::Reduce::{pattern}>({name}{pattern}, x, tmp, shape, true);"
    body += """uint32_t few[] = {5, 9};
    ReduceAny<uint8_t, Pattern::Reduce::AR>(any, flags, few, true);
    ReduceAll<uint8_t, Pattern::Reduce::RA>(all, flags, few, true);
    Sum(sums, x, {5, 80, 75}); Mean(means, x, tmp, {5, 80, 75});
    CumSum(running, last, x, {5, 80}); CumSum<float, down>(columns, last, x, tmp, {5, 80});
    WholeReduceMin(lowest, x, 64, 3, 1, 1, 8);
    float value, index; GetReduceMaxMinCount(value, index);
    lowest.SetValue(0, value); for (int i = 1; i < 6; i++) lowest.SetValue(i, *(uint32_t*)&index);"""
    expected |= {"any": flags[:, :9].max(1), "all": flags[:, :9].min(0)}
    expected |= f32(sums=real.sum(1), means=real.mean(1), running=x.cumsum(1), columns=x.cumsum(0))
    expected |= f32(last=x.cumsum(1)[-1], lowest=[x.flat[:192].min(), *[x.flat[:192].argmin()] * 5])
    top = "constexpr CumSumConfig down{false, false, false};"
    check(body, {"x": x, "flags": flags}, expected, top=top)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sorts_are_stable_and_descending(dtype):
    x = RNG.integers(-20, 20, 128).astype(dtype)
    numbers, order = np.arange(128, dtype=np.uint32), np.argsort(-x, kind="stable")
    body = """using T = decltype(x)::PrimType; const int G = GetSortLen<T>(32);
    auto a = tmp.ReinterpretCast<T>(), b = a[4 * G], c = a[8 * G]; LocalTensor<T> named;
    Concat(named, x, c, 8); Sort<T, true>(a, named, numbers, c, 4); Extract(whole, order, a, 4);
    Sort32(a, x, numbers, 4); Extract(groups, merged, a, 4);
    MrgSortSrcList<T> lists(a, a[G], a[2 * G], a[3 * G]); uint16_t n[] = {32, 32, 32, 32};
    MrgSort<T, true>(b, lists, n, (uint32_t*)&counts, 7, 1);
    for (int i = 0; i < 4; i++) taken.SetValue(i, counts[i]);
    MrgSort(b, lists, {n, false, 15, 1}); Extract(whole, merged, b, 4);
    TopK<T>(top, where, x, where, {}, 3, {}, {2, 64, 64});
    TopK<T, false, false, false, TopKMode::TOPK_NSMALL>(low, at, x, at, {}, tmp, 2, {}, {4, 32, 32}, false);"""
    three = order[order < 96] // 32
    taken = np.bincount(
        three[: min(np.flatnonzero(three == i)[-1] for i in range(3)) + 1], minlength=4
    )
    where = np.argsort(-x.reshape(2, 64), kind="stable")[:, :3].astype(np.int32)
    expected = {
        "whole": x[order],
        "order": numbers[order],
        "merged": numbers[order],
        "groups": -np.sort(-x.reshape(4, 32)),
        "taken": taken.astype(np.int32),
        "top": padded(-np.sort(-x.reshape(2, 64))[:, :3], 32 // x.itemsize),
        "where": padded(where, 8),
        "low": np.sort(x.reshape(4, 32))[:, :2],
        "at": np.argsort(x.reshape(4, 32), kind="stable")[:, :2].astype(np.int32),
    }
    check("uint32_t counts[4];" + body, {"x": x, "numbers": numbers}, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_sort_puts_nans_first_and_keeps_the_order_of_zeros(dtype):
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    scores = [0.0, np.nan, -0.0, np.inf, -np.nan, -np.inf, tiny, -tiny, huge, -huge]
    x, numbers = np.resize(np.array(scores, dtype), 32), np.arange(32, dtype=np.uint32)
    order = sorted(numbers, key=lambda at: (0, 0) if np.isnan(x[at]) else (1, -float(x[at])))
    body = """auto a = tmp.ReinterpretCast<decltype(x)::PrimType>();
    Sort32(a, x, numbers, 1); Extract(a[256], order, a, 1);"""
    check(body, {"x": x, "numbers": numbers}, {"order": np.array(order)})


def test_calls_that_move_lanes():
    x, mask = uniform(16, 32), (uniform(4, 32) > 0).astype(np.uint8)
    flat = x.ravel()
    body = """uint32_t wide[] = {3, 5}, column[] = {3, 1}, tall[] = {3, 8}, row[] = {1, 8};
    Broadcast<float, 2, 1>(across, x, wide, column); BroadCast<float, 2, 0>(down, x, tall, row, tmp);
    PadTiling p; p.srcHeight = 8, p.srcWidth = p.srcOriWidth = 5; Pad(spread, x, {1, 2, -3}, p);
    p.srcWidth = 8; Pad(capped, x, {0, 3, 9}, tmp, p);
    UnPadTiling u; u.srcHeight = 8, u.srcWidth = 8; UnPad(dense, x, {0, 3}, u);
    Transpose(nhwc, x, tmp, {2, 3, 2, 4, TransposeType::TRANSPOSE_NCHW2NHWC});
    Transpose(nchw, nhwc, tmp, {2, 3, 2, 4, TransposeType::TRANSPOSE_NHWC2NCHW});
    ConfusionTransposeTiling t; t.param0 = 16, t.param1 = 32;
    Transpose(turned, x, TransposeType::TRANSPOSE_ND2ND_ONLY, t);
    Select(chosen, x, 5.0f, mask, tmp, {4, 16, 32});
    DropOut(kept, x, mask, 0.5f, {4, 32, 32}); DropOut(by_bits, x, mask, 0.5f, {2, 64, 8});
    DataCopy(nz, x_gm, Nd2NzParams(1, 3, 13, 0, 32, 3, 1, 0));
    SliceInfo to[] = {{0, 15, 0, 1, 16}, {0, 2, 0, 1, 3}}, from[] = {{3, 23, 5, 1, 32}, {1, 7, 2, 1, 16}};
    DataCopy(sliced, x_gm, to, from, 2);
    DataCopy(nd_gm, x, Nz2NdParamsFull(1, 4, 32, 1, 4, 32, 1));
    PipeBarrier<PIPE_ALL>(); DataCopy(nd, nd_gm, 128);"""
    bits = np.unpackbits(mask.flat[:16], bitorder="little")
    expected = f32(
        across=flat[:3].repeat(5),
        down=np.tile(flat[:8], 3),
        spread=np.pad(flat[:40].reshape(8, 5), ((0, 0), (1, 2)), constant_values=-3),
        capped=np.where(np.arange(8) < 5, flat[:64].reshape(8, 8), 9),
        dense=flat[:64].reshape(8, 8)[:, :5],
        nhwc=np.moveaxis(flat[:48].reshape(2, 3, 2, 4), 1, 3),
        nchw=flat[:48],
        turned=x.T,
        chosen=np.where(mask[:, :16], 5, flat[:64].reshape(4, 16)),
        kept=2 * x[:4] * mask,
        by_bits=2 * flat[:128] * bits,
        nz=np.stack([x[:3, :8], np.pad(x[:3, 8:13], ((0, 0), (0, 3)))]),
        sliced=x[1:8:3][:, np.r_[3:11, 16:24]],
        nd=np.hstack(flat[:128].reshape(2, 4, 16)),
    )
    check(body, {"x": x, "mask": mask}, expected)


def test_quantizing():
    x, scale = RNG.integers(-90, 90, (2, 32)), RNG.integers(1, 8, 64) / 4
    inputs = {"h": x.astype(np.float16), "s": scale.astype(np.float16), "b": x.astype(np.int8)}
    inputs |= {"i": x.astype(np.int32), "f": scale.astype(np.float32), "w": x.astype(np.int16)}
    body = """AscendQuant(plain, h, 1.5f, 3.0f); AscendQuant(each, h, tmp, s, s, 32, 32, 64);
    AscendDequant(real, i, f, {2, 32, 32}); AscendDequant(scaled, i, 0.5f, tmp, {2, 32, 32});
    AscendAntiQuant<int8_t, half, false>(back, b, s, s, 2, {1, 32, 1, 32});
    AscendAntiQuant<int8_t, half, true>(rows, b, s, tmp, 32, {2, 1, 2, 1});
    AscendAntiQuant<int4b_t, half, false>(wide, b.ReinterpretCast<int4b_t>(), half(1), half(2), 2);
    SetDeqScale(half(0.25)); CastDequant(quarter, i, 64);
    SetDeqScale(2.0f, -3, true); CastDequant<int8_t, int16_t, false, false>(halves, w, 64);
    VdeqInfo info; for (int n = 0; n < 16; n++) info.vdeqScale[n] = 1, info.vdeqOffset[n] = n, info.vdeqSignMode[n] = true;
    SetDeqScale(tmp.ReinterpretCast<uint64_t>(), info); CastDequant(halves, w, 64, 1, {1, 1, 8, 8});"""
    first, lanes = scale[:32], x.reshape(4, 16)
    nibbles = np.dstack([(x + 8) % 16 - 8, x // 16])
    small = {"plain": x * 1.5 + 3, "each": x * first + first}
    small["halves"] = np.hstack([2 * lanes - 3, lanes + np.arange(16)])
    halves = {"back": (x + first) * first, "rows": x * scale[:2, None], "wide": 2 * nibbles + 2}
    expected = {name: np.rint(a).clip(-128, 127).astype(np.int8) for name, a in small.items()}
    expected |= {name: a.astype(np.float16) for name, a in (halves | {"quarter": x / 4}).items()}
    check(body, inputs, expected | f32(real=x * first, scaled=x / 2))


ROWS = {"x": uniform(4, 32)}
LOAD_27 = "DataCopyPad(x, x_gm, DataCopyExtParams(4, 108, 20, 0, 0), {}); PipeBarrier<PIPE_ALL>();"
UNSET = "TBuf<> unset; pipe.InitBuffer(unset, 512); auto z = unset.Get<float>();"
NORM = "RmsNormTiling t; t.bLength = 1, t.sLength = 4, t.hLength = 32, t.originalHLength = 24;"
AR = "Adds(z, x, 0, 27, 3, {1, 1, 4, 4}); uint32_t shape[] = {4, 27}; ReduceMax<float, Pattern::Reduce::AR>"


@pytest.mark.parametrize(
    ("call", "size", "spoilt"),
    [
        ("SoftMax(y, z, SoftMaxTiling(), {4, 32, 4, 24});", 128, 24 + 4 * 8),
        (NORM + "RmsNorm(y, z, x, 0.01f, t);", 128, 24 + 4 * 8),
        (AR + "(y, z, shape, true);", 4, 1),
        ("CumSum(y, x, z, {4, 32});", 128, 8 + 4 * 8),
        ("TopK(y, tmp.ReinterpretCast<int>(), z, {}, {}, 8, {}, {4, 32, 32});", 32, 32),
    ],
)
def test_junk_spoils_its_own_row_and_padding_only_itself(call, size, spoilt):
    """Lanes from 24 on are never set, and in the last row those from 16 on."""
    body = UNSET + "Adds(z, x, 0, 24, 3, {1, 1, 4, 4}); Adds(z[96], x, 0, 16);" + call
    (finding,) = findings(body, ROWS, f32(y=np.zeros(size)))
    assert (finding.id, finding.count) == ("junk_output", spoilt)


@pytest.mark.parametrize(
    ("body", "found", "words"),
    [
        (LOAD_27 + "SoftMax(y, x, {}, {4, 32, 4, 32});", "filler_summed", "SoftMax"),
        ("SoftMax(y, x, {}, {4, 27, 4, 27});", "param_range", "27 as its srcK"),
        ("SoftMax(y, x, tmp[16352], {}, {4, 32, 4, 32});", "scratch_small", "has 32"),
        ("SoftMax(y, x, x.ReinterpretCast<uint8_t>(), {}, {4, 32, 4, 32});", "junk_output", "scratch"),
        ("uint32_t s[] = {4, 32}; ReduceSum<float, Pattern::Reduce::RA, true>(y, x, s, true);"
         "Abs(y, x, 128);", "junk_output", "ReduceSum"),
        ("uint32_t a[] = {4, 32}, b[] = {4, 1}; Broadcast<float, 2, 0>(y, x, a, b);", "param_range", "axis 0"),
        ("uint32_t a[] = {~0u, ~0u}, b[] = {1, 1}; Broadcast<float, 2, 0>(y, x, a, b);", "ub_range", "Broadcast"),
    ],
)  # fmt: skip
def test_a_mistake_with_a_call_is_found(body, found, words):
    first, *_ = findings(body, ROWS, f32(y=np.zeros(128)))
    assert first.id == found
    assert words in first.message


def test_the_least_scratch_that_the_host_names_is_enough():
    top = """using namespace AscendC;
    struct Plan { SoftMaxTiling soft; LayerNormTiling layer; RmsNormTiling rms; uint32_t least[5]; };
    __global__ __aicore__ void run(Plan p) {
        TPipe pipe; TBuf<> data, spaces[5]; pipe.InitBuffer(data, 16384);
        for (int i = 0; i < 5; i++) pipe.InitBuffer(spaces[i], p.least[i]);
        auto x = data.Get<float>(), y = x[1024], z = x[2048]; uint32_t shape[] = {6, 128};
        SoftMax(y, x, spaces[0].Get<uint8_t>(), p.soft);
        LayerNorm(y, z, z[8], x, x, x, spaces[1].Get<uint8_t>(), 1.0f, p.layer);
        RmsNorm(y, x, x, spaces[2].Get<uint8_t>(), 1.0f, p.rms);
        ReduceSum<float, Pattern::Reduce::AR>(y, x, spaces[3].Get<uint8_t>(), shape, true);
        TopK(y, z.ReinterpretCast<int>(), x, {}, {}, spaces[4].Get<uint8_t>(), 2, {}, {6, 128, 128});
    }"""
    body = """Plan p; uint32_t most, *least = p.least; ge::Shape rows({6, 128}), bsh({2, 3, 128, 128});
    least[0] = GetSoftMaxMinTmpSize(rows, 4, false); SoftMaxTilingFunc(rows, 4, least[0], p.soft);
    GetLayerNormMaxMinTmpSize(bsh, 4, false, most, least[1]);
    GetLayerNormNDTilingInfo(bsh, least[1], 4, false, p.layer);
    GetRmsNormMaxMinTmpSize(bsh, 4, most, least[2]); GetRmsNormTilingInfo(bsh, bsh, least[2], 4, p.rms);
    GetReduceSumMaxMinTmpSize(rows, ge::DT_FLOAT, ReducePattern::AR, true, false, most, least[3]);
    GetTopKMaxMinTmpSize(*platform_ascendc::PlatformAscendCManager::GetInstance(), 128, 6, false,
                         false, TopKMode::TOPK_NORMAL, true, 4, most, least[4]);
    run<<<1, nullptr, nullptr>>>(p);
    for (int i = 0; i < 5; i++) least[i] = least[i] * 3 / 128 * 32;
    if (SHORT) run<<<1, nullptr, nullptr>>>(p);"""
    assert npu_ops.execute(program(body, top, defines={"SHORT": 0})).findings == ()
    short = npu_ops.execute(program(body, top, defines={"SHORT": 1})).findings
    assert sum(finding.id == "scratch_small" for finding in short) >= 3


def test_no_arguments_can_break_a_call():
    """Records as no header packs them: each ends in a reply or a message, and soon."""
    memory = np.zeros(2**16 + UB_SPAN, np.uint8)
    machine = Machine(memory, 2**16, CHIPS["Ascend910B1"], True)
    machine.launch(1)
    machine.enter(0)
    rng, record = random.Random(0), memory[: CALL.itemsize].view(CALL)[0]
    words = memory[1024:8192].view(np.int64)
    usual, odd = (
        [0, 1, 1, 2, 3, 7, 15, 16, 32, 32, 64],
        [-1, 4095, 2**16, 2**31, 2**63 - 1, -(2**63)],
    )
    types = [code for code in NAMES if code & 255 >= 8] + [FLOAT16, FLOAT32] * 20 + [0] * 3

    def number():
        return rng.choice(usual if rng.random() < 0.9 else odd)

    finished = set()
    for op, row in enumerate(INSTRUCTIONS):
        known = inspect.getclosurevars(SERVERS[row.name]).nonlocals if row.name in SERVERS else {}
        if (kinds := known.get("kinds")) is None:
            continue
        kinds = [each for kind in kinds for each in ([int] * 3 if kind is PaddedRows else [kind])]
        for _ in range(60):
            words[128:228] = [number() for _ in range(100)]
            for place, kind in enumerate(kinds):
                value = 2048 if kind is Address else number()
                start = value * 32 if 0 <= value < 2**32 else value
                words[3 * place : 3 * place + 3] = (
                    value if kind in (int, bool, Address) else start,
                    1,
                    rng.choice(types),
                )
            record["args"][:2], record["operands"]["type"] = (1024, len(kinds)), 0
            machine.state["op"], machine.state["stopped"], machine.state["work"] = op, 0, 0
            with contextlib.suppress(npu_ops.CaseError):
                if machine.serve(0) != Reply.STOP:
                    finished.add(row.name)
    assert len(finished) > 40


def test_a_core_may_poll_the_flags_of_several_others():
    body = """GlobalTensor<int> flags; flags.SetGlobalBuffer((__gm__ int*)x);
    if (GetBlockIdx()) return WriteGmByPassDCache(flags.GetPhyAddr(16 * GetBlockIdx()), 1);
    auto flag = [&](int core) { return ReadGmByPassDCache(flags.GetPhyAddr(16 * core)); };
    while (flag(1) + flag(2) < 2) {}
    for (int i = 0; i < 8; i++) ((__gm__ float*)y)[i] = 1;"""
    flags = {"x": tensor(48, dtype="int32")}
    case = kernel(body, inputs=flags, tiling={"block_dim": 3})
    case["outputs"] |= flags
    assert npu_ops.execute(case, x=np.zeros(48, np.int32)).ok


def test_waiting_for_the_previous_block_ends_earlier_loads():
    body = """DataCopy(y, x_gm, 8); WaitPreBlock({}, {}); DataCopy(y_gm, y, 8);"""
    check(body, {"x": ROWS["x"][0]}, {"y": ROWS["x"][0, :8]})


def test_a_loop_that_waits_for_the_clock_ends():
    body = "for (auto start = GetSystemCycle(); GetSystemCycle() - start < 1000000;) {}"
    assert npu_ops.execute(kernel(body, outputs={}, inputs={"x": tensor(8), "y": tensor(8)})).ok
