// How a call reaches the machine.
#pragma once

extern "C" {
NPU_IMPORT(step) int npu_step(void* record);
NPU_IMPORT(serve) int npu_serve(void* record);
}

namespace AscendC {
struct int4b_t { uint8_t bits; };
}

namespace npu {
// The place of the user's call, as every call's last argument.
struct Loc {
    struct Here { explicit Here() = default; };
    int64_t file, place;
    Loc(Here = Here(), const char* file = __builtin_FILE(), int64_t line = __builtin_LINE(),
        int64_t column = __builtin_COLUMN())
        : file(int64_t(file)), place(line << 32 | column) {}
};
#define NPU_AT const npu::Loc& at = {}

// An operator has no default arguments, so its index brings the place.
struct Index {
    int64_t value;
    Loc at;
    template <class T, class = decltype(int64_t(std::declval<T>()))> Index(const T& value, NPU_AT) : value(int64_t(value)), at(at) {}
};

inline void persist(void* record, int reply) {
    while (reply != reply::DONE) {
        if (reply == reply::STOP) __builtin_trap();
        if (reply == reply::PAUSE) npu_pause();
        reply = reply == reply::SERVE ? npu_serve(record) : npu_step(record);
    }
}
#define NPU_SEND(record) if (int reply = npu_step(record)) npu::persist(record, reply)

// A call that has only numbers sends the start of a record.
struct Short { int64_t op, file, place, result, args[4]; };
inline Short send(int64_t op, const Loc& at, int64_t a = 0, int64_t b = 0, int64_t c = 0, int64_t d = 0) {
    Short call{op, at.file, at.place, 0, {a, b, c, d}};
    NPU_SEND(&call);
    return call;
}

struct Arguments { int64_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0; };
struct Lanes { int64_t form, low, high, repeats; };
inline constexpr Operand none{0, 0, 0, layout::PACKED, 0};
inline constexpr Lanes no_lanes{};

inline Call send(int64_t op, const Loc& at, const Arguments& n, const Lanes& lanes, int64_t scalar,
                 const Operand& a = none, const Operand& b = none, const Operand& c = none, const Operand& d = none) {
    Call call{op, at.file, at.place, 0, {n.a, n.b, n.c, n.d, n.e, n.f, n.g, n.h},
              lanes.form, lanes.low, lanes.high, lanes.repeats, scalar, {a, b, c, d}};
    NPU_SEND(&call);
    return call;
}

template <class T> inline constexpr int64_t width_of = 8 * sizeof(T);
template <> inline constexpr int64_t width_of<AscendC::int4b_t> = 4;
template <class T> inline constexpr int64_t type_of =
    (std::is_same_v<T, bfloat16_t> ? kind::BFLOAT
     : std::is_same_v<T, half> || std::is_floating_point_v<T> ? kind::FLOAT
     : std::is_signed_v<T> || width_of<T> == 4 ? kind::SIGNED : kind::UNSIGNED) | width_of<T>;
template <class T> inline constexpr int64_t type_of<const T> = type_of<T>;

// As a parameter's type, it takes any number and does not help to deduce T.
template <class T> struct Same { using type = T; };
template <class T> using Scalar = typename Same<T>::type;

template <class T> int64_t bits_of(const T& value) {
    int64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T) < 8 ? sizeof(T) : 8);
    return bits;
}
template <class T> T value_of(int64_t bits) {
    static_assert(sizeof(T) <= 8, "an element is at most 64 bits");
    std::remove_const_t<T> value;
    __builtin_memcpy(&value, &bits, sizeof(T));
    return value;
}

// Each block starts with this unknown. `ub` is where UB starts, and all of GM lies above it.
inline struct { int64_t index, count, workspace; uintptr_t ub; } block;
inline auto& this_block() {
    if (!block.count) {
        Short call{op::GetBlockIdx};
        NPU_SEND(&call);
        block = {call.args[0], call.args[1], call.args[2], uintptr_t(call.args[3])};
    }
    return block;
}

inline void raw_access(int64_t op, void* pointer, int64_t size) {
    if (uintptr_t(pointer) < this_block().ub) return;
    Short call{op, 0, 0, 0, {int64_t(pointer), 0, 8 * size}};
    NPU_SEND(&call);
}
}  // namespace npu

#define NPU_WATCH(name, size, Op)                                                \
    extern "C" __attribute__((weak)) void __sanitizer_cov_##name##size(void* p) { \
        if (uintptr_t(p) >= npu::block.ub) npu::raw_access(npu::op::Op, p, size); \
    }
#define NPU_WATCH_BOTH(size) NPU_WATCH(load, size, RawRead) NPU_WATCH(store, size, RawWrite)
NPU_WATCH_BOTH(1) NPU_WATCH_BOTH(2) NPU_WATCH_BOTH(4) NPU_WATCH_BOTH(8) NPU_WATCH_BOTH(16)
