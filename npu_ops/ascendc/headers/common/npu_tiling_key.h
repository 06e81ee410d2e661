// Template tiling keys. The declared parameters are packed from bit 0 up.
#pragma once
#include "npu_sandbox.h"

#define NPU_DTYPES(X)                                                                              \
    X(FLOAT, 0) X(FLOAT16, 1) X(INT8, 2) X(INT32, 3) X(UINT8, 4) X(INT16, 6) X(UINT16, 7)          \
    X(UINT32, 8) X(INT64, 9) X(UINT64, 10) X(DOUBLE, 11) X(BOOL, 12) X(STRING, 13)                 \
    X(COMPLEX64, 16) X(COMPLEX128, 17) X(QINT8, 18) X(QINT16, 19) X(QINT32, 20) X(QUINT8, 21)      \
    X(QUINT16, 22) X(RESOURCE, 23) X(VARIANT, 26) X(BF16, 27) X(UNDEFINED, 28) X(INT4, 29)         \
    X(UINT1, 30) X(INT2, 31) X(UINT2, 32) X(COMPLEX32, 33) X(HIFLOAT8, 34) X(FLOAT8_E5M2, 35)      \
    X(FLOAT8_E4M3FN, 36) X(FLOAT8_E8M0, 37) X(FLOAT6_E3M2, 38) X(FLOAT6_E2M3, 39)                  \
    X(FLOAT4_E2M1, 40) X(FLOAT4_E1M2, 41) X(MAX, 42)
#define NPU_FORMATS(X)                                                                             \
    X(NCHW, 0) X(NHWC, 1) X(ND, 2) X(NC1HWC0, 3) X(FRACTAL_Z, 4) X(HWCN, 16) X(C1HWNCoC0, 25)      \
    X(NDHWC, 27) X(FRACTAL_NZ, 29) X(NCDHW, 30) X(DHWCN, 31) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33)   \
    X(NC, 35) X(RESERVED, 40) X(ALL, 41) X(NULL, 42) X(NCL, 47)

#define NPU_C_DTYPE(name, number) C_DT_##name = number,
#define NPU_C_FORMAT(name, number) C_FORMAT_##name = number,
enum C_DataType { NPU_DTYPES(NPU_C_DTYPE) };
enum C_Format { NPU_FORMATS(NPU_C_FORMAT) };

namespace npu {
constexpr uint64_t UNDECLARED = ~0ull;

// One template parameter. A list stores a value's index; the other kinds store the value.
struct KeyField {
    enum Kind { RANGE, LIST, MIX, VALUE };
    const char* name;
    int bits, kind, count = 0;
    uint64_t declared[260] = {};

    template <class... T>
    constexpr KeyField(const char* name, int bits, int kind, T... values)
        : name(name), bits(bits), kind(kind), count(sizeof...(T)), declared{uint64_t(values)...} {}

    // Ranges come first: their number, then each one's first and last value.
    constexpr int singles() const { return kind == LIST ? 0 : 1 + 2 * declared[0]; }

    constexpr uint64_t decode(uint64_t index) const {
        if (kind == VALUE) return index;
        for (int i = 1; i < singles(); i += 2) {
            if (index <= declared[i + 1] - declared[i]) return declared[i] + index;
            index -= declared[i + 1] - declared[i] + 1;
        }
        return singles() + index < count ? declared[singles() + index] : UNDECLARED;
    }

    constexpr uint64_t encode(uint64_t value) const {
        if (kind == VALUE) return value;
        for (uint64_t index = 0; decode(index) != UNDECLARED; index++)
            if (decode(index) == value) return index;
        return UNDECLARED;
    }
};

// The fields may be declared in any namespace, and a friend is found from all of them.
template <class = void> struct KeyTag {};
constexpr auto& key_fields(KeyTag<>);
template <auto& FIELDS> struct DeclareKey {
    friend constexpr auto& key_fields(KeyTag<>) { return FIELDS; }
};

// Converts to whatever type the entry's template parameter has.
struct KeyValue {
    uint64_t value;
    template <class T> constexpr operator T() const { return static_cast<T>(value); }
};

template <size_t POSITION, uint64_t KEY> constexpr KeyValue key_value() {
    const auto& fields = key_fields(std::conditional_t<true, KeyTag<>, char[KEY % 2 + 1]>{});
    uint64_t key = KEY;
    for (size_t i = 0; i < POSITION; i++) key >>= fields[i].bits;
    const int bits = fields[POSITION].bits;
    return {KEY == UNDECLARED ? KEY : fields[POSITION].decode(bits < 64 ? key & ((1ull << bits) - 1) : key)};
}

template <size_t N, class... T> constexpr uint64_t make_key(const KeyField (&fields)[N], T... given) {
    const uint64_t values[] = {uint64_t(given)...};
    uint64_t key = 0;
    for (size_t i = 0, shift = 0; i < N && i < sizeof...(T); shift += fields[i++].bits) {
        const uint64_t code = fields[i].encode(values[i]);
        if (code == UNDECLARED) return UNDECLARED;
        key |= code << shift;
    }
    return key;
}
}  // namespace npu

// The vendor's expands to nothing in a kernel, so its header may lack an include guard.
#define ASCENDC_TPL_ARGS_DECL(op, ...)                                       \
    _Pragma("once")                                                          \
    static constexpr npu::KeyField npu_key_of_##op[] = {__VA_ARGS__};        \
    static_assert(sizeof(npu::DeclareKey<npu_key_of_##op>));
#define NPU_KEY_FIELD(name, bits, ...) npu::KeyField{name, bits, __VA_ARGS__}
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) NPU_KEY_FIELD(#name, bits, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) NPU_KEY_FIELD(#name, 1, npu::KeyField::VALUE)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) NPU_KEY_FIELD(#name, 8, npu::KeyField::VALUE)
#define ASCENDC_TPL_DATATYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_DETERMINISTIC_DECL(...) ASCENDC_TPL_BOOL_DECL(DETERMINISTIC)
#define ASCENDC_TPL_SEL(...)
#define ASCENDC_TPL_UI_RANGE npu::KeyField::RANGE
#define ASCENDC_TPL_UI_LIST npu::KeyField::LIST
#define ASCENDC_TPL_UI_MIX npu::KeyField::MIX
#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define GET_TPL_TILING_KEY(...) npu::make_key(npu::key_fields(npu::KeyTag<>{}), __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
