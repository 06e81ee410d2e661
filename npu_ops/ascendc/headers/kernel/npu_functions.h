// High-level math on each element. Each call may leave out its scratch, its count, or both.
#pragma once

namespace npu {
// Scratch carries its length. Without one, a call uses the stack buffer.
inline Operand scratch(const AscendC::LocalTensor<uint8_t>& tensor) { return tensor.operand(tensor.bytes); }

// A source that is a tensor or a scalar.
template <class T> struct Source {
    Operand operand = none;
    int64_t bits = 0;
    Source(const AscendC::LocalTensor<T>& tensor) : operand(tensor.operand()) {}
    template <class U, class = std::enable_if_t<std::is_convertible_v<U, T>>> Source(U scalar) : bits(bits_of(T(scalar))) {}
};
}  // namespace npu

namespace AscendC {
// SOURCES are the parameters between the result and the scratch, and OPERANDS what they send.
#define NPU_FUNCTION_FORMS(Name, SOURCES, SCALAR, OPERANDS)                                                    \
    template <class T, bool = false, bool = false> void Name(NPU_L<T>& dst, SOURCES, NPU_L<uint8_t>& tmp, int64_t count, NPU_AT) { \
        npu::send(npu::op::Name, at, {count}, npu::no_lanes, SCALAR, dst.operand(), OPERANDS, npu::scratch(tmp)); \
    }                                                                                                          \
    template <class T, bool = false, bool = false> void Name(NPU_L<T>& dst, SOURCES, int64_t count, NPU_AT) {  \
        npu::send(npu::op::Name, at, {count}, npu::no_lanes, SCALAR, dst.operand(), OPERANDS);                 \
    }                                                                                                          \
    template <class T, bool = false> void Name(NPU_L<T>& dst, SOURCES, NPU_L<uint8_t>& tmp, NPU_AT) {          \
        npu::send(npu::op::Name, at, {NPU_WHOLE}, npu::no_lanes, SCALAR, dst.operand(), OPERANDS, npu::scratch(tmp)); \
    }                                                                                                          \
    template <class T, bool = false> void Name(NPU_L<T>& dst, SOURCES, NPU_AT) {                               \
        npu::send(npu::op::Name, at, {NPU_WHOLE}, npu::no_lanes, SCALAR, dst.operand(), OPERANDS);             \
    }
#define NPU_LIST(...) __VA_ARGS__

#define NPU_WHOLE src.GetSize()
#define NPU_FUNCTION(Name) NPU_FUNCTION_FORMS(Name, NPU_L<T>& src, 0, NPU_LIST(src.operand(), npu::none))
NPU_EACH_FUNCTION(NPU_FUNCTION)
#undef NPU_WHOLE

#define NPU_WHOLE dst.GetSize()
#define NPU_SOURCE const npu::Scalar<npu::Source<T>>&
#define NPU_FUNCTION_OF_TWO(Name) \
    NPU_FUNCTION_FORMS(Name, NPU_LIST(NPU_SOURCE a, NPU_SOURCE b), a.bits | b.bits, NPU_LIST(a.operand, b.operand))
NPU_EACH_FUNCTION_OF_TWO(NPU_FUNCTION_OF_TWO)

// A config picks one of the vendor's approximations, none of which we follow.
enum class SinAlgo { POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION };
enum class CosAlgo { POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION };
enum class TanhAlgo { INTRINSIC, SUBSECTION_COMPENSATION };
enum class ErfAlgo { PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION };
enum class AtanAlgo { TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION };
enum class PowerAlgo { INTRINSIC, DOUBLE_FLOAT_TECH };
enum class FmodAlgo { NORMAL, ITERATION_COMPENSATION };
constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;
#define NPU_CONFIGURED(Name, DEFAULT, SOURCES, NAMES, ...)                                                     \
    struct Name##Config { Name##Algo algo{}; __VA_ARGS__ };                                                    \
    inline constexpr Name##Config DEFAULT;                                                                     \
    template <class T, bool, const Name##Config&> void Name(NPU_L<T>& dst, SOURCES, NPU_L<uint8_t>& tmp, int64_t count, NPU_AT) { \
        Name(dst, NAMES, tmp, count, at);                                                                      \
    }                                                                                                          \
    template <class T, bool, const Name##Config&> void Name(NPU_L<T>& dst, SOURCES, int64_t count, NPU_AT) { Name(dst, NAMES, count, at); } \
    template <class T, bool, const Name##Config&> void Name(NPU_L<T>& dst, SOURCES, NPU_L<uint8_t>& tmp, NPU_AT) { Name(dst, NAMES, tmp, at); } \
    template <class T, bool, const Name##Config&> void Name(NPU_L<T>& dst, SOURCES, NPU_AT) { Name(dst, NAMES, at); }
NPU_CONFIGURED(Sin, defaultSinConfig, NPU_L<T>& src, src) NPU_CONFIGURED(Cos, defaultCosConfig, NPU_L<T>& src, src)
NPU_CONFIGURED(Erf, defaultErfConfig, NPU_L<T>& src, src) NPU_CONFIGURED(Atan, defaultAtanConfig, NPU_L<T>& src, src)
NPU_CONFIGURED(Tanh, DEFAULT_TANH_CONFIG, NPU_L<T>& src, src)
NPU_CONFIGURED(Power, defaultPowerConfig, NPU_LIST(NPU_SOURCE a, NPU_SOURCE b), NPU_LIST(a, b))
NPU_CONFIGURED(Fmod, DEFAULT_FMOD_CONFIG, NPU_LIST(NPU_SOURCE a, NPU_SOURCE b), NPU_LIST(a, b), uint32_t iterationNum = FMOD_ITERATION_NUM_MAX;)

template <class T, bool = false> void ClampMax(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint8_t>& tmp, npu::Scalar<T> most, int64_t count, NPU_AT) {
    ClampMax(dst, src, most, tmp, count, at);
}
template <class T, bool = false> void ClampMin(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint8_t>& tmp, npu::Scalar<T> least, int64_t count, NPU_AT) {
    ClampMin(dst, src, least, tmp, count, at);
}
template <class T, bool = false> void Swish(NPU_L<T>& dst, NPU_L<T>& src, int64_t count, npu::Scalar<T> beta, NPU_AT) {
    npu::send(npu::op::Swish, at, {count}, npu::no_lanes, npu::bits_of(beta), dst.operand(), src.operand());
}
template <class T, uint8_t TERMS, bool = false> void Exp(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint8_t>& tmp, int64_t count, NPU_AT) {
    npu::send(npu::op::TaylorExp, at, {count}, npu::no_lanes, 0, dst.operand(), src.operand(), npu::none, npu::scratch(tmp));
}
template <class T, uint8_t TERMS, bool = false, class = std::enable_if_t<(TERMS > 1)>> void Exp(NPU_L<T>& dst, NPU_L<T>& src, int64_t count, NPU_AT) {
    npu::send(npu::op::TaylorExp, at, {count}, npu::no_lanes, 0, dst.operand(), src.operand());
}
template <class T, class U, bool = false> void Axpy(NPU_L<T>& dst, NPU_L<U>& src, npu::Scalar<U> scalar, NPU_L<uint8_t>&, int64_t count, NPU_AT) {
    Axpy(dst, src, scalar, count, at);
}
}  // namespace AscendC
