"""The rarer calls, from their declarations to their values."""

import numpy as np
import pytest

from tests.ascendc.scenes import Scenes, X

CALLS = {
    "index": ("CreateVecIndex(b,3.0f,1024); Store(b);", np.arange(1024) + 3),
    "progression": ("ArithProgression<float>(b,1,0.5f,1024); Store(b);", np.arange(1024) * 0.5 + 1),
    "counter_mode": (
        "Load(); SetMaskCount(); SetVectorMask<float,MaskMode::COUNTER>(0,1024); Adds<float,false>(b,a,1.f,MASK_PLACEHOLDER,1,{1,1,8,8}); SetMaskNorm(); ResetMask(); Store(b);",
        X + 1,
    ),
    "masked_copy": ("Load(); uint64_t m[2]={UINT64_MAX,0}; Copy(b,a,m,16,{1,1,8,8}); Store(b);", X),
    "multiply_add": (
        "Load(); Duplicate(b,1.f,1024); Axpy(b,a,2.f,1024); MulAddDst(b,a,a,1024); Store(b);",
        1 + 2 * X + X * X,
    ),
    "gather_mask": (
        "Load(); Duplicate(b,0.f,1024); uint64_t n=0; GatherMask(b,a,2,false,0,{1,16,8,0},n); b.SetValue(1023,n); Store(b);",
        np.r_[X[1::2], np.zeros(511), 512],
    ),
    "block_transpose": (
        "Load(); Duplicate(b,0.f,1024); LocalTensor<float> d[16],s[16]; for(int i=0;i<16;i++){s[i]=a[8*i];d[i]=b[8*i];} TransDataTo5HD<float>(d,s,{false,false,1,0,0}); Store(b);",
        np.r_[X[:128].reshape(16, 8).T.ravel(), np.zeros(896)],
    ),
    "broadcast": (
        "Load(); uint32_t ds[2]={16,64},ss[2]={16,1}; BroadCast<float,2,1>(b,a,ds,ss); Store(b);",
        X[:16].repeat(64),
    ),
    "row_sums": (
        "Load(); Duplicate(b,0.f,1024); uint32_t sh[2]={16,64}; ReduceSum<float,Pattern::Reduce::AR>(b,a,sh,true); Store(b);",
        np.r_[X.reshape(16, 64).sum(1), np.zeros(1008)],
    ),
    "compare_register": (
        "Load(); Duplicate(b,1.5f,1024); Adds(c,a,0,1024); Compare(a,b,CMPMODE::GT,64,{}); Select<float,SELMODE::VSEL_CMPMASK_SPR>(c,a,b,1,{}); Store(c);",
        np.r_[np.maximum(X[:64], 1.5), X[64:]],
    ),
    "dequantising_cast": (
        "Duplicate(a.ReinterpretCast<int32_t>(),6,1024); SetDeqScale((half)0.5); Cast(b.ReinterpretCast<half>(),a.ReinterpretCast<int32_t>(),RoundMode::CAST_NONE,1024); Cast(c,b.ReinterpretCast<half>(),RoundMode::CAST_NONE,1024); Store(c);",
        X * 0 + 3,
    ),
    "shifts": (
        "auto i=a.ReinterpretCast<int32_t>(); Duplicate(i,-20,1024); ShiftRight(i,i,2,1024); ShiftLeft(i,i,1,1024); Cast(b,i,RoundMode::CAST_NONE,1024); Store(b);",
        X * 0 - 10,
    ),
    "scalar_helpers": (
        'Load(); event_t e=static_cast<event_t>(GetTPipePtr()->FetchEventID(HardEvent::V_S)); set_flag(PIPE_V,PIPE_S,e); wait_flag(PIPE_V,PIPE_S,e); pipe_barrier(PIPE_V); x.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE); float v=ToFloat(ToBfloat16(2.f))+ScalarCast<float,int32_t,RoundMode::CAST_ROUND>(2.5f)+AlignUp(3,8)+DivCeil(9,8)+min(1,2L)+sqrt(4.f)+block_idx; PRINTF("%f %d\\n",v,3); DumpTensor(a,1,8); Duplicate(b,v,1024); Store(b);',
        X * 0 + 18,
    ),
    "atomic_maximum": (
        "InitGlobalMemory(y,1024,1.5f); Load(); PipeBarrier<PIPE_ALL>(); SetAtomicMax<float>(); DataCopy(y,a,1024); SetAtomicNone();",
        np.maximum(X, 1.5),
    ),
    "reset_and_bound_queue": (
        "PipeBarrier<PIPE_ALL>(); pipe.Reset(); TQueBind<TPosition::VECIN,TPosition::VECOUT,1> q; pipe.InitBuffer(q,2,2048); for(int i=0;i<2;i++){auto t=q.AllocTensor<float>(); DataCopy(t,x[512*i],512); q.EnQue(t); t=q.DeQue<float>(); DataCopy(y[512*i],t,512); q.FreeTensor(t);}",
        X,
    ),
    "functions": (
        "Load(); Sigmoid(b,a,1024); Power(c,a,2.f,1024); Sign(a,a,1024); Add(b,b,c,1024); Add(b,b,a,1024); Floor(c,b,1024); Store(b);",
        1 / (1 + np.exp(-X)) + X * X + 1,
    ),
    "in_place_queue": (
        "TQue<TPosition::VECIN,0> q; pipe.InitBuffer(q,1,2048); for(int i=0;i<2;i++){LocalTensor<float> t; q.AllocTensor(t); DataCopy(t,x[512*i],512); q.EnQue(t); q.DeQue(t); Adds(b[512*i],t,0,512); q.FreeTensor(t);} Store(b);",
        X,
    ),
}
SCENES = Scenes({name: source for name, (source, _) in CALLS.items()})


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_numpys_values_and_no_finding(name):
    done = SCENES.run(name)
    assert not done.findings
    assert np.allclose(done.outputs["y"], CALLS[name][1], rtol=1e-5)


def test_printf_and_dumps_come_in_order():
    printed = SCENES.run("scalar_helpers").printed
    assert printed.startswith("18.000000 3\nDumpTensor: desc=1,") and f"[{X[0]:.6f}, " in printed
