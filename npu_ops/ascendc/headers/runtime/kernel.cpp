// What every call of a kernel goes through. It is compiled once, so it can afford to be optimised.
#include "device_base.h"
#include "npu_instructions.h"
#include "npu_record.h"

extern "C" {
NPU_IMPORT(step) int npu_step(void* record);
NPU_IMPORT(serve) int npu_serve(void* record);
// It is told how far the stack reaches, as all cores take turns on one stack.
NPU_IMPORT(wait) void npu_wait(const void* stack);
}

namespace npu {
__attribute__((noinline)) static void persist(void* record, int reply) {
    while (reply != reply::DONE) {
        if (reply == reply::STOP) __builtin_trap();
        if (reply == reply::PAUSE) npu_wait(__builtin_frame_address(0));
        reply = reply == reply::SERVE ? npu_serve(record) : npu_step(record);
    }
}

Short send(int64_t op, const Loc& at, int64_t a, int64_t b, int64_t c, int64_t d) {
    Short call{op, at.file, at.place, 0, {a, b, c, d}};
    if (int reply = npu_step(&call)) persist(&call, reply);
    return call;
}

Call send(int64_t op, const Loc& at, const Arguments& n, const Lanes& lanes, int64_t scalar,
          const Operand& a, const Operand& b, const Operand& c, const Operand& d) {
    Call call{op, at.file, at.place, 0, {n.a, n.b, n.c, n.d, n.e, n.f, n.g, n.h},
              lanes.form, lanes.low, lanes.high, lanes.repeats, scalar, {a, b, c, d}};
    if (int reply = npu_step(&call)) persist(&call, reply);
    return call;
}

__attribute__((noinline)) static void raw_access(int64_t op, uintptr_t address, int64_t size) {
    send(op, {Loc::Here(), 0, 0}, address, 0, 8 * size);
}
}  // namespace npu

// `raw_pointers.py` puts these before the user's loads and stores.
extern "C" void npu_watch_load(uintptr_t address, int64_t size) { if (address >= npu_ub) npu::raw_access(npu::op::RawRead, address, size); }
extern "C" void npu_watch_store(uintptr_t address, int64_t size) { if (address >= npu_ub) npu::raw_access(npu::op::RawWrite, address, size); }
