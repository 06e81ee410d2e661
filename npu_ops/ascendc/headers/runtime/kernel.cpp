// What every call of a kernel goes through. It is compiled once, so it can afford to be optimised.
#include "device_base.h"
#include "npu_instructions.h"
#include "npu_record.h"

extern "C" {
NPU_IMPORT(step) int npu_step(void* record);
NPU_IMPORT(serve) int npu_serve(void* record);
// It is told how far the stack reaches, as all cores take turns on one stack.
NPU_IMPORT(wait) void npu_wait(const void* stack);
extern char __stack_high;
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

// The latest two, since `y(i) = x(j)` can name both before it reads either.
static struct { uintptr_t address, base; int64_t slot; } elements[2] = {{1}, {1}};
static struct { int64_t file, place; } caller;  // of the library function that is running

void* element(int64_t address, int64_t base, int64_t slot) {
    elements[1] = elements[0], elements[0] = {uintptr_t(address), uintptr_t(base), slot};
    return (void*)address;
}

// One record for each cache line. `base` says which buffer or tensor is meant.
__attribute__((noinline)) static void raw_access(int64_t op, uintptr_t address, uintptr_t base, size_t size, const Loc& at) {
    int64_t slot = 0;
    if (base < npu_ub) base = address;
    else if (base < address) base += address - base < 8 ? address - base : 8;  // `(p - 1)[1]` means p's
    for (const auto& each : elements)
        if (each.address == address) { base = each.base, slot = each.slot; break; }
    for (size_t part; size; address += part, size -= part) {
        part = 64 - address % 64 < size ? 64 - address % 64 : size;
        send(op, at.file ? at : Loc{Loc::Here(), caller.file, caller.place}, address, base, part, slot);
    }
}

__attribute__((always_inline)) static void watch(int64_t op, uintptr_t address, uintptr_t base, size_t size, int64_t file, int64_t place) {
    if (address >= npu_ub || base >= npu_ub || address == elements[0].address || address == elements[1].address)
        raw_access(op, address, base, size, {Loc::Here(), file, place});
    else if (base < uintptr_t(&__stack_high) && address + size > uintptr_t(&__stack_high))
        npu_fail("index", "");  // before it spoils the statics, among which are the files' names
}

// `raw_pointers.py` puts these before the user's loads and stores, and calls of library functions.
extern "C" {
void npu_watch_load(uintptr_t address, uintptr_t base, size_t size, int64_t file, int64_t place) { watch(op::RawRead, address, base, size, file, place); }
void npu_watch_store(uintptr_t address, uintptr_t base, size_t size, int64_t file, int64_t place) { watch(op::RawWrite, address, base, size, file, place); }
void npu_watch_line(int64_t file, int64_t place) { caller = {file, place}; }
}
}  // namespace npu
