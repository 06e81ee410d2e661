// Constants, type traits and scalar helpers.
#pragma once

enum pipe_t { NPU_PIPES };
enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
#define block_idx (npu::this_block().index + 0)
#define block_num (npu::this_block().count + 0)
inline int64_t get_block_idx() { return npu::this_block().index; }
inline int64_t get_block_num() { return npu::this_block().count; }

template <class A, class B> constexpr auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> constexpr auto max(A a, B b) { return a < b ? b : a; }
template <class T> constexpr T abs(T value) { return value < 0 ? T(-value) : value; }
template <class T, class = std::enable_if_t<std::is_convertible_v<T, float>>> auto sqrt(T value) {
    if constexpr (std::is_integral_v<T>) return T(__builtin_sqrt(value));
    else return __builtin_sqrtf(value);
}

#define likely(condition) (condition)
#define unlikely(condition) (condition)
// A release build drops ASSERT. The documented assertions are kept.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)
#define ascendc_assert(condition, ...) ((condition) ? void() : npu_fail("assert", #condition))
#undef assert
#define assert(condition, ...) ascendc_assert(condition)

namespace AscendC {
using ::half, ::bfloat16_t, ::printf;
template <class... Values> void PRINTF(const char* format, Values... values) {
    auto promoted = [](auto value) {
        if constexpr (npu::type_of<decltype(value)> >= npu::kind::FLOAT) return double(value);
        else return value;
    };
    ::printf(format, promoted(values)...);
}
[[noreturn]] inline void Trap() { npu_fail("assert", "Trap()"); }

constexpr int32_t ONE_BLK_SIZE = 32, DEFAULT_C0_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLOCK_SIZE = 256;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, BLOCK_CUBE = 16;
constexpr int32_t HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2, MAX_REPEAT_TIMES = 255;
constexpr int32_t ONE_BYTE_BIT_SIZE = 8, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
constexpr int32_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8, NCHW_CONV_ADDR_LIST_SIZE = 16;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t TOTAL_UB_SIZE = npu::layout::UB_BYTES, TOTAL_VEC_LOCAL_SIZE = TOTAL_UB_SIZE - 8192;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {}, FULL_MASK = ~uint64_t(0);
constexpr int32_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
constexpr int32_t MIX = 0, AIC = 1, AIV = 2;

enum class RoundMode : uint8_t { NPU_ROUNDINGS };
enum class CMPMODE : uint8_t { NPU_COMPARISONS };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class MaskMode : uint8_t { NORMAL, COUNTER };
enum class HardEvent : uint8_t { NPU_PAIRS };
enum class TPosition : int32_t { GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, MAX };
enum class Hardware : uint8_t { GM, UB };
using QuePosition = TPosition;
using TEventID = int8_t;

template <class A, class B> using IsSameType = std::is_same<A, B>;
template <bool WHICH, class A, class B> using Conditional = std::conditional<WHICH, A, B>;
template <class T> using PrimT = T;
template <class T, class... Among> constexpr bool SupportType() { return (std::is_same_v<T, Among> || ...); }

namespace Std {
using std::is_same, std::is_same_v, std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::is_integral, std::is_integral_v, std::is_floating_point, std::is_floating_point_v, std::is_signed;
using std::is_unsigned, std::is_base_of, std::is_base_of_v, std::is_convertible, std::is_convertible_v;
using std::is_const, std::is_pointer, std::is_reference, std::is_array, std::is_void, std::decay, std::decay_t;
using std::remove_cv, std::remove_cv_t, std::remove_const, std::remove_const_t, std::remove_reference;
using std::remove_reference_t, std::remove_pointer, std::remove_pointer_t, std::integral_constant;
using std::bool_constant, std::true_type, std::false_type, std::tuple, std::make_tuple, std::get, std::tie;
using std::tuple_size, std::tuple_element, std::index_sequence, std::make_index_sequence, std::move, std::forward;
using std::add_const, std::add_const_t, std::add_volatile, std::add_volatile_t, std::add_cv, std::add_cv_t;
using std::add_pointer, std::add_pointer_t, std::add_lvalue_reference, std::add_lvalue_reference_t;
using std::add_rvalue_reference, std::add_rvalue_reference_t, std::remove_volatile, std::remove_volatile_t;
using ::min, ::max, ::abs, ::sqrt;
template <size_t N> using Int = std::integral_constant<size_t, N>;
template <class A, class B> constexpr auto ceil_division(A a, B b) { return b ? (a + b - 1) / b : 0; }
template <class A, class B> constexpr auto ceil_div(A a, B b) { return ceil_division(a, b); }
template <class A, class B> constexpr auto ceil_align(A a, B b) { return ceil_division(a, b) * b; }
}  // namespace Std

constexpr uint32_t F32_INF = 0x7F800000, F32_NEG_INF = 0xFF800000, F32_NAN = 0x7FC00000;
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return Std::ceil_division(a, b); }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
template <class A, class B, class = std::enable_if_t<std::is_integral_v<A> && std::is_integral_v<B>>>
constexpr auto Ceil(A a, B b) { return Std::ceil_division(a, b); }

inline int64_t GetBlockIdx() { return npu::this_block().index; }
inline int64_t GetBlockNum() { return npu::this_block().count; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRation() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
// No measure of time. It only advances, so that a loop which waits for it ends.
inline int64_t GetSystemCycle() { static int64_t cycles; return cycles += 1000; }
inline int64_t GetProgramCounter() { return 0; }
inline void GetArchVersion(uint32_t& version) { version = __CCE_AICORE__; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
constexpr uint32_t GetUBSizeInBytes() { return TOTAL_UB_SIZE; }
inline uint8_t* GetUserWorkspace(uint8_t*) { return (uint8_t*)npu::this_block().workspace; }
inline void SetSysWorkspace(uint8_t*) {}
inline void SetSysWorkSpace(uint8_t*) {}
inline void SetSysWorkspaceForce(uint8_t*) {}
template <class... Any> void PrintTimeStamp(Any...) {}
template <class... Any> void ICachePreLoad(Any...) {}
template <class... Any> void DataCachePreload(const Any&...) {}
inline void MetricsProfStart() {}
inline void MetricsProfStop() {}
inline void WaitPreTaskEnd() {}
inline void SetNextTaskStart() {}
inline void Barrier() {}  // only for the compiler

template <class T> constexpr float ToFloat(const T& value) { return float(value); }
constexpr bfloat16_t ToBfloat16(float value) { return value; }
constexpr float Cast(const bfloat16_t& value) { return value; }
constexpr bfloat16_t Cast(float value) { return value; }
template <class From, class To, RoundMode MODE> To ScalarCast(npu::Scalar<From> value) {
    if constexpr (std::is_same_v<To, half>) {
        half rounded = value;
        if (float(rounded) != value && value == value) rounded.bits = rounded.bits - (abs(float(rounded)) > abs(value)) | 1;
        return rounded;
    } else {
        const double whole = MODE == RoundMode::CAST_FLOOR ? __builtin_floor(value)
                             : MODE == RoundMode::CAST_CEIL ? __builtin_ceil(value)
                             : MODE == RoundMode::CAST_ROUND ? __builtin_trunc(value + __builtin_copysign(0.5, value))
                             : MODE == RoundMode::CAST_TRUNC ? __builtin_trunc(value) : __builtin_rint(value);
        using Range = std::numeric_limits<To>;
        return whole != whole ? 0 : whole >= Range::max() ? Range::max() : whole <= Range::lowest() ? Range::lowest() : To(whole);
    }
}
template <class From, class To, RoundMode MODE> To Cast(npu::Scalar<From> value) { return ScalarCast<From, To, MODE>(value); }
template <int BIT> int64_t GetBitCount(uint64_t value) { return __builtin_popcountll(BIT ? value : ~value); }
template <int BIT> int64_t GetSFFValue(uint64_t value) { return __builtin_ffsll(BIT ? value : ~value) - 1; }
inline int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t value) { return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value); }
template <int BIT> int64_t ScalarGetCountOfValue(uint64_t value) { return GetBitCount<BIT>(value); }
template <int BIT> int64_t ScalarGetSFFValue(uint64_t value) { return GetSFFValue<BIT>(value); }
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }
}  // namespace AscendC

using AscendC::PRINTF;
constexpr int32_t g_coreType = AscendC::AIV;
inline uint8_t* GetSysWorkSpacePtr() { return AscendC::GetUserWorkspace(nullptr) - (16 << 20); }
