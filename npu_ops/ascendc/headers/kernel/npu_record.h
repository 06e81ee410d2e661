// How a call reaches the machine.
#pragma once

namespace AscendC {
struct int4b_t { uint8_t bits; };
}

namespace npu {
// The place of the user's call, as every call's last argument.
struct Loc {
    struct Here { explicit Here() = default; };
    [[no_unique_address]] Here here = Here();  // so that no other list in braces is taken for a place
    int64_t file = int64_t(__builtin_FILE()), place = int64_t(__builtin_LINE()) << 32 | __builtin_COLUMN();
};
#define NPU_AT const npu::Loc& at = {}

// `tensor(index)` gives a plain reference. This says whose it is, however far it strays.
// `slot` counts from 1, and is 0 in GM.
void* element(int64_t address, int64_t base, int64_t slot);

// A call that has only numbers sends the start of a record.
struct Short { int64_t op, file, place, result, args[4]; };
Short send(int64_t op, const Loc& at, int64_t a = 0, int64_t b = 0, int64_t c = 0, int64_t d = 0);

struct Arguments { int64_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0; };
struct Lanes { int64_t form, low, high, repeats; };
inline constexpr Operand none{0, 0, 0, layout::PACKED, 0};
inline constexpr Lanes no_lanes{};

Call send(int64_t op, const Loc& at, const Arguments& n, const Lanes& lanes, int64_t scalar,
          const Operand& a = none, const Operand& b = none, const Operand& c = none, const Operand& d = none);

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

// Each block starts with this unknown.
inline struct { int64_t index, count, workspace; } block;
inline auto& this_block() {
    if (!block.count) {
        const Short call = send(op::GetBlockIdx, {Loc::Here(), 0, 0});
        block = {call.args[0], call.args[1], call.args[2]};
    }
    return block;
}
}  // namespace npu
