// The 16-bit floats, which the compiler lacks on this target.
#pragma once
#include <cstdint>
#include <limits>
#include <type_traits>

namespace npu {
// What converts to anything at all makes its own conversion.
template <class T> constexpr bool is_number = std::is_convertible_v<T, double> && !std::is_convertible_v<T, void*>;

// The nearest 16-bit float with so many fraction bits, ties to even.
template <int FRACTION> constexpr uint16_t narrowed(double value) {
    constexpr int bias = (1 << (14 - FRACTION)) - 1;
    constexpr uint64_t infinity = 0x7FFF >> FRACTION << FRACTION;
    const uint64_t bits = __builtin_bit_cast(uint64_t, value), sign = bits >> 63 << 15;
    if (value != value) return sign | infinity | 1 << (FRACTION - 1);
    const int exponent = int(bits >> 52 & 0x7FF) - 1023 + bias;
    const int dropped = 52 - FRACTION + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) return sign;
    const uint64_t whole = (bits & ((1ull << 52) - 1)) | 1ull << 52;
    const uint64_t kept = (whole + (1ull << (dropped - 1)) - 1 + (whole >> dropped & 1)) >> dropped;
    const uint64_t size = kept + (exponent < 1 ? 0 : uint64_t(exponent - 1) << FRACTION);
    return sign | (size < infinity ? size : infinity);
}

template <int FRACTION> constexpr float widened(uint16_t bits) {
    if (FRACTION == 7) return __builtin_bit_cast(float, uint32_t(bits) << 16);
    const uint32_t sign = uint32_t(bits >> 15) << 31, size = uint32_t(bits & 0x7FFF) << 13;
    if (size >= 0x0F800000) return __builtin_bit_cast(float, sign | size | 0x7F800000);
    return __builtin_bit_cast(float, sign | size) * 0x1p112f;
}
}  // namespace npu

// Two of a kind give their own kind. With any other number, the value acts as a float.
#define NPU_FLOAT16_OPERATOR(Name, op)                                                             \
    template <class T, std::enable_if_t<std::is_same_v<T, Name>, int> = 0>                         \
    friend constexpr Name operator op(T a, T b) { return float(a) op float(b); }                   \
    template <class T> constexpr Name& operator op##=(T other) { return *this = float(*this) op other; }

#define NPU_FLOAT16(Name, FRACTION, LARGEST, EPSILON)                                              \
    struct Name {                                                                                  \
        uint16_t bits;                                                                             \
        Name() = default;                                                                          \
        template <class T, std::enable_if_t<npu::is_number<T>, int> = 0>                           \
        constexpr Name(T value) : bits(npu::narrowed<FRACTION>(value)) {}                          \
        constexpr operator float() const { return npu::widened<FRACTION>(bits); }                  \
        constexpr Name operator-() const { return __builtin_bit_cast(Name, uint16_t(bits ^ 0x8000)); } \
        constexpr Name& operator++() { return *this += 1; }                                        \
        constexpr Name& operator--() { return *this -= 1; }                                        \
        NPU_FLOAT16_OPERATOR(Name, +) NPU_FLOAT16_OPERATOR(Name, -)                                \
        NPU_FLOAT16_OPERATOR(Name, *) NPU_FLOAT16_OPERATOR(Name, /)                                \
    };                                                                                             \
    template <> struct std::numeric_limits<Name> {                                                 \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false;         \
        static constexpr bool has_infinity = true, has_quiet_NaN = true;                           \
        static constexpr int digits = FRACTION + 1;                                                \
        static constexpr Name min() { return __builtin_bit_cast(Name, uint16_t(1 << FRACTION)); }  \
        static constexpr Name max() { return LARGEST; }                                            \
        static constexpr Name lowest() { return -LARGEST; }                                        \
        static constexpr Name epsilon() { return EPSILON; }                                        \
        static constexpr Name infinity() { return __builtin_inf(); }                               \
        static constexpr Name quiet_NaN() { return __builtin_nan(""); }                            \
    };

NPU_FLOAT16(half, 10, 65504.0, 0x1p-10)
NPU_FLOAT16(bfloat16_t, 7, 0x1.FEp127, 0x1p-7)
using float16_t = half;
using float32_t = float;
