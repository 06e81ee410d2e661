"""Each check has a kernel that breaks its rule, and a near relative that it must let pass."""

import pytest

from tests.ascendc.scenes import Scenes

PAD = "DataCopyPadExtParams<float>"
FLUSH = "DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>"
SHARE = "Load(); Sync<HardEvent::MTE2_MTE3>();"
WHOLE = "if (core == 0) { Load(); Store(a); }"

# A name starts with the id and the severity that its marked line must get.
FAULTY = {
    "ub_range__error": "Load();\nAdds(a[48000], a, 1, 1024); //!",
    "ub_range__error__no_buffer": "LocalTensor<float> t;\nDuplicate(t, 0, 8); //!",
    "overflow__error": "TBuf<> big;\npipe.InitBuffer(big, 180000); //!\nDuplicate(big.Get<float>(), 0, 45000);",
    "overflow__warning": "TBuf<> big;\npipe.InitBuffer(big, 180000); //!\nLoad(); Store(a);",
    "ub_overrun__error": "Load(); Adds(c, a, 0, 1024);\nDuplicate(b, 0, 1032); //!\nStore(c);",
    "ub_overrun__error__read": "Load(); Duplicate(b, 0, 1024);\nAdds(c, a[8], 0, 1024); //!\nStore(c);",
    "ub_overrun__warning": "Load();\nDuplicate(b, 0, 1032); //!\nStore(a);",
    "ub_reserved__error": """TBuf<> big; pipe.InitBuffer(big, 163840); auto top = big.Get<float>()[39936];
        Load(); Adds(top, a, 0, 1024); Duplicate(c, 0, 8);
        Select(b, c.ReinterpretCast<uint8_t>(), a, 0.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64); //!
        Store(top);""",
    "scratch_small__error": "Load();\nTanh(b, a, cBuf.Get<uint8_t>(32), 1024); //!",
    "scratch_small__warning": "Load();\nTanh(b, a, cBuf.Get<uint8_t>(128), 1024); //!\nStore(b);",
    "gm_write_range__error": "Load(); Store(a);\nDataCopy(y[1024], a, 16); //!",
    "gm_write_range__warning": "Load(); Store(a);\nDataCopy(y[1024], a, 8); //!",
    "gm_write_range__error__wrapped": "Load(); Store(a);\nDataCopy(y[uint32_t(-8)], a, 8); //!",
    "gm_read_range__error": "Load(); Store(a);\nDataCopy(b, x[1000], 512); //!",
    "gm_read_range__warning": "Load(); Store(a);\nDataCopy(b, x[1000], 64); //!",
    "gm_read_range__error__unset": "GlobalTensor<float> none;\nDataCopy(a, none, 8); //!",
    "misaligned__error": "Load();\nAdds(b, a[3], 1, 8); //!",
    "param_range__error": "Load(); Store(a);\nAdds(b, a, 1, 8, 256, {1, 1, 0, 0}); //!",
    "param_range__error__stride": "Load(); Store(a);\nAdds(b, a, 1, 8, 2, {1, 1, 1, 256}); //!",
    "param_range__error__pad": f"Load(); Store(a);\nDataCopyPad(b, x, {{1, 4, 0, 0, 0}}, {PAD}{{true, 9, 0, 0}}); //!",
    "param_range__warning": "Load(); Store(a);\nDataCopyPad(space, a, {1, 5, 0, 0, 0}); //!",
    "tail_dropped__error": "DataCopy(a, x, 1023); //!\nStore(a);",
    "unsupported__error": "Load();\nCast(b.ReinterpretCast<int32_t>(), a, RoundMode::CAST_NONE, 1024); //!\nStore(b);",
    "unsupported__error__pair": "Load(); Store(a);\nCast(b.ReinterpretCast<int8_t>(), a, RoundMode::CAST_RINT, 64); //!",
    "unsupported__error__compare": "Load(); Store(a); auto i = a.ReinterpretCast<int32_t>();\nCompare(b, i, i, CMPMODE::LT, 64); //!",
    "junk_output__error": "Load(); Add(c, a, b, 1024); PipeBarrier<PIPE_ALL>();\nDataCopy(y, c, 1024); //!",
    "junk_output__error__times_zero": "Muls(c, b, 0, 1024); PipeBarrier<PIPE_ALL>();\nDataCopy(y, c, 1024); //!",
    "junk_output__error__branch": "Load();\nif (b.GetValue(0) > 5) Adds(a, a, 1, 8); //!\nStore(a);",
    "junk_output__error__workspace": "DataCopy(a, space, 1024); PipeBarrier<PIPE_ALL>();\nDataCopy(y, a, 1024); //!",
    "stale_output__warning": """for (int i = 0; i < 3; ++i) {
            auto t = out.AllocTensor<float>(); Duplicate(t, 1, i < 2 ? 1024 : 8);
            out.EnQue(t); t = out.DeQue<float>(); PipeBarrier<PIPE_MTE3>();
            DataCopy(y, t, 1024); //!
            out.FreeTensor(t);
        }""",
    "filler_summed__warning": f"""DataCopyPad(a, x, {{1, 20, 0, 0, 0}}, {PAD}{{}}); Sync<HardEvent::MTE2_V>();
        ReduceSum(b, a, c, 8); //!
        Duplicate(c, b.GetValue(0), 1024); Store(c);""",
    "unwritten__error": f"{SHARE}\nDataCopy(y, a, 1016); //!",
    "overlap__error": "Load();\nAdds(a[64], a, 1, 256); //!\nStore(a);",
    "overlap__warning": "Load();\nAdds(a, a[8], 1, 64); //!\nStore(a);",
    "race__error": "DataCopy(a, x, 1024);\nAdds(b, a, 1, 1024); //!\nStore(b);",
    "race__error__overwrite": "Load(); Adds(b, a, 1, 1024);\nDataCopy(a, x[8], 512); //!\nStore(b);",
    "race__error__vector": "Load(); Adds(b, a, 1, 1024);\nAdds(c, b, 1, 1024); //!\nStore(c);",
    "core_race__error": f"{SHARE}\nDataCopy(y[512 * core], a, core ? 512 : 520); //!",
    "cache_line__error": f"{WHOLE} SyncAll();\ny.SetValue(core, 1); //!",
    "cache_stale__error": "if (core == 0) space.SetValue(0, 1); SyncAll(); if (core == 0) return;\nDuplicate(a, space.GetValue(0), 1024); //!\nStore(a);",
    "atomic_target__error": f"{SHARE} SetAtomicAdd<float>();\nDataCopy(y, a, 1024); //!\nSetAtomicNone();",
    "deadlock__error": "WaitFlag<HardEvent::V_MTE2>(0); //!",
    "deadlock__error__cores": "if (core) SyncAll(); //!",
    "double_set__warning": "Load(); Store(a); SetFlag<HardEvent::V_S>(0);\nSetFlag<HardEvent::V_S>(0); //!\nWaitFlag<HardEvent::V_S>(0); WaitFlag<HardEvent::V_S>(0);",
    "double_set__error": "Load(); SetFlag<HardEvent::V_S>(0);\nSetFlag<HardEvent::V_S>(0); //!\nStore(a); WaitFlag<HardEvent::V_S>(0); WaitFlag<HardEvent::V_S>(0);",
    "unpaired_set__error": "Load(); Store(a);\nin.EnQue(in.AllocTensor<float>()); //!",
    "event_ids__error": "Load(); Store(a);\nfor (int i = 0; i < 9; ++i) pipe.AllocEventID<HardEvent::V_S>(); //!",
    "event_ids__warning": "Load(); Store(a);\nSetFlag<HardEvent::V_S>(7); //!\nWaitFlag<HardEvent::V_S>(7);",
    "queue_full__error": "in.EnQue(in.AllocTensor<float>());\nin.EnQue(in.AllocTensor<float>()); //!",
    "queue_empty__error": "in.DeQue<float>(); //!",
    "queue_empty__warning": "Load(); Store(a); in.EnQue(in.AllocTensor<float>()); in.DeQue<float>();\nin.DeQue<float>(); //!",
    "queue_owner__error": "Load(); Store(a);\nout.FreeTensor(in.AllocTensor<float>()); //!",
    "use_after_free__warning": "Load(); Store(a); auto t = in.AllocTensor<float>(); in.FreeTensor(t);\nDuplicate(t, 0, 8); //!",
    "state_left__warning": "Load(); Store(a);\nSetMaskCount(); //!",
    "pipe_limits__error": "Load(); Store(a); TBufPool<TPosition::VECCALC> pool; TBuf<> t; pipe.InitBufPool(pool, 64);\npool.InitBuffer(t, 96); //!",
    "crash__error": "Load();\nfor (int i = 0; i < 9;) PipeBarrier<PIPE_V>(); //!",
}
RIGHT = {
    "masked_lanes_past_the_end": "Load(); Adds(b[1016], a[1016], 1, 8, 1, {}); Store(a);",
    "foreign_bytes_never_used": "Load(); Store(a); Adds(c, a[512], 1, 1024);",
    "any_work_for_a_counted_sum": "Load(); ReduceSum(b, a, c[1016], 1024); Duplicate(c, b.GetValue(0), 1024); Store(c);",
    "a_last_block_read": "Load(); DataCopy(b, x[1020], 8); Store(a);",
    "an_unaligned_result": "Load(); ReduceMax(a[3], a, b, 64); Store(a);",
    "a_call_that_does_nothing": "Load(); Adds(b[3], a[3], 1, 0); Store(a);",
    "a_tail_done_apart": "DataCopy(a, x, 1023); for (int i = 1016; i < 1024; ++i) a.SetValue(i, x.GetValue(i)); Store(a);",
    "junk_never_stored": "Load(); Add(c, a, b, 1024); Store(a);",
    "junk_read_in_vain": "Load(); c.SetValue(0, b.GetValue(0) > 0 ? 1 : 2); Store(a);",
    "junk_not_selected": "Load(); auto m = c.ReinterpretCast<uint8_t>(); CompareScalar(m, a, 0, CMPMODE::GT, 1024); Select(b, m, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 1024); Store(b);",
    "junk_bits_beside_good_ones": "Load(); Adds(b, a, 0, 5); auto m = c.ReinterpretCast<uint8_t>(); CompareScalar(m, b, 0, CMPMODE::GT, 64); Select(a, m, a, 0.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 5); Store(a);",
    "integers_cleared": "auto i = b.ReinterpretCast<int32_t>(); Sub(i, i, i, 512); Muls(i[512], i[512], 0, 512); Store(b);",
    "bits_anded_away": "Duplicate(a, 0, 1024); auto i = b.ReinterpretCast<uint16_t>(); And(i, i, a.ReinterpretCast<uint16_t>(), 2048); Store(b);",
    "filler_in_a_maximum": f"DataCopyPad(a, x, {{1, 20, 0, 0, 0}}, {PAD}{{}}); Sync<HardEvent::MTE2_V>(); ReduceMax(b, a, c, 8); Duplicate(c, b.GetValue(0), 1024); Store(c);",
    "real_pads_in_a_sum": f"DataCopyPad(a, x, {{1, 20, 0, 0, 0}}, {PAD}{{true, 0, 3, 1}}); Sync<HardEvent::MTE2_V>(); ReduceSum(b, a, c, 8); Duplicate(c, b.GetValue(0), 1024); Store(c);",
    "folding_halves": "Load(); Add(a, a, a[512], 512); Store(a);",
    "narrowing_in_place": "Load(); Cast(a.ReinterpretCast<half>(), a, RoundMode::CAST_NONE, 1024); Store(a);",
    "a_running_sum": "Load(); Duplicate(b, 0, 1024); Add(b, a, b, 64, 16, {1, 1, 1, 0, 8, 0}); Store(b);",
    "raced_lanes_never_used": "Load(); DataCopy(b, x, 1024); Adds(c, b, 1, 1024); Store(a);",
    "order_through_s": "DataCopy(a, x, 1024); Sync<HardEvent::MTE2_S>(); Adds(b, a, 1, 1024); Store(b);",
    "raw_pointers": "auto from = x.GetPhyAddr(); for (int i = 0; i < 1024; ++i) a(i) = from[i]; Store(a);",
    "cores_store_equal_values": "Load(); Store(a);",
    "cores_add": f"if (core == 0) InitGlobalMemory(y, 1024, 0); SyncAll(); {SHARE} SetAtomicAdd<float>(); DataCopy(y, a, 1024); SetAtomicNone();",
    "cores_own_their_lines": "for (int i = 0; i < 512; ++i) y.SetValue(512 * core + i, i);",
    "cores_take_turns_on_a_line": f"{WHOLE} for (int turn = 0; turn < 2; ++turn) {{ SyncAll(); if (turn == core) {{ y.SetValue(core, 1); {FLUSH}(y); }} }}",
    "cores_signal": f"""auto flags = space.ReinterpretCast<int32_t>(); auto t = c.ReinterpretCast<int32_t>();
        if (core) {{ {SHARE} DataCopy(space, a, 1024); IBSet(flags, t, 1, 0); return; }}
        IBWait(flags, t, 1, 0); DataCopy(a, space, 1024); Store(a);""",
    **{
        f"cores_poll_{waiter}": f"""if (core == 0) {{ space.SetValue(0, 0); {FLUSH}(space); }} SyncAll();
            if (core != {waiter}) {{ {SHARE} DataCopy(space[512], a, 512); PipeBarrier<PIPE_ALL>(); space.SetValue(0, 1); {FLUSH}(space); return; }}
            do {FLUSH}(space); while (space.GetValue(0) == 0);
            DataCopy(a, space[512], 512); DataCopy(a[512], x, 512); Store(a);"""
        for waiter in (0, 1)
    },
}
SCENES = Scenes(FAULTY | RIGHT)


def blocks_for(name):
    return 2 if "core" in name or "cache" in name else 1


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_the_first_finding_at_its_line(name):
    done = SCENES.run(name, blocks_for(name), auto_sync=not name.endswith("vector"))
    first = done.findings[0]
    assert [first.id, first.severity] == name.split("__")[:2], done
    assert first.line == SCENES.marked_line(name), done
    assert len(done.findings) <= 2, done
    if first.id != "overflow":
        assert (
            done.trace.sites[done.trace.instructions[first.instruction]["site"]].line == first.line
        )


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_has_no_finding(name):
    done = SCENES.run(name, blocks_for(name))
    assert not [each for each in done.findings if each.severity != "note"], done


def test_a_race_names_its_buffer_its_other_line_and_the_flag():
    (race,) = SCENES.run("race__error").findings
    assert race.place["other_line"] == race.line - 1
    assert all(word in race.message for word in ("aBuf", "4,096 bytes", "MTE2_V"))


def test_more_blocks_than_cores_cannot_meet():
    (finding,) = SCENES.run("cores_add", blocks=49).findings
    assert finding.id == "deadlock" and "at most 48" in finding.message


def test_automatic_sync_covers_vector_after_vector():
    assert not SCENES.run("race__error__vector").findings
