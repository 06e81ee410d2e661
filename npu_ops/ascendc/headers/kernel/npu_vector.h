// The lane-wise vector calls, in their count, mask and stride forms.
#pragma once

namespace npu {
// A number of lanes, or two words of bits.
struct Mask {
    int64_t form, low, high;
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
    Mask(T lanes) : form(form::NUMBER), low(lanes), high(0) {}
    Mask(const uint64_t* bits) : form(form::BITS), low(bits[0]), high(bits[1]) {}
    Lanes over(int64_t repeats, bool set = true) const { return {set ? form : form::KEPT, low, high, repeats}; }
};
inline Lanes counted(int64_t count, bool set = true) { return {set ? form::COUNT : form::KEPT, count, 0, 1}; }

inline constexpr Operand compare_register{layout::UB_BYTES, layout::REGISTER, kind::UNSIGNED | 8, layout::PACKED, 0};
inline Operand as_bits(Operand operand) { return operand.type = kind::UNSIGNED | 1, operand; }
}  // namespace npu

namespace AscendC {
struct UnaryRepeatParams {
    int64_t dstBlkStride = 1, srcBlkStride = 1, dstRepStride = 8, srcRepStride = 8, blockNumber = 8;
    bool repeatStrideMode = false, strideSizeMode = false, halfBlock = false;
    UnaryRepeatParams() = default;
    constexpr UnaryRepeatParams(int64_t dstBlk, int64_t srcBlk, int64_t dstRep, int64_t srcRep, bool halfBlock = false)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep), halfBlock(halfBlock) {}
};
struct BinaryRepeatParams {
    int64_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    int64_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8, blockNumber = 8;
    bool repeatStrideMode = false, strideSizeMode = false;
    BinaryRepeatParams() = default;
    constexpr BinaryRepeatParams(int64_t dstBlk, int64_t src0Blk, int64_t src1Blk, int64_t dstRep, int64_t src0Rep, int64_t src1Rep)
        : dstBlkStride(dstBlk), src0BlkStride(src0Blk), src1BlkStride(src1Blk), dstRepStride(dstRep),
          src0RepStride(src0Rep), src1RepStride(src1Rep) {}
};
struct CopyRepeatParams {
    int64_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
    CopyRepeatParams() = default;
    constexpr CopyRepeatParams(int64_t dstBlk, int64_t srcBlk, int64_t dstRep, int64_t srcRep)
        : dstStride(dstBlk), srcStride(srcBlk), dstRepeatSize(dstRep), srcRepeatSize(srcRep) {}
};

inline void SetMaskCount(NPU_AT) { npu::send(npu::op::SetMaskCount, at, true); }
inline void SetMaskNorm(NPU_AT) { npu::send(npu::op::SetMaskNorm, at, false); }
template <class T, MaskMode = MaskMode::NORMAL> void SetVectorMask(uint64_t high, uint64_t low, NPU_AT) {
    npu::send(npu::op::SetVectorMask, at, low, high);
}
template <class T, MaskMode MODE = MaskMode::NORMAL> void SetVectorMask(int32_t lanes, NPU_AT) {
    npu::send(npu::op::SetVectorMask, at, lanes, 0, MODE == MaskMode::NORMAL);
}
inline void ResetMask(NPU_AT) { npu::send(npu::op::SetVectorMask, at, -1, -1); }
inline void SetDeqScale(half scale, NPU_AT) { npu::send(npu::op::SetDeqScale, at, scale.bits); }

enum class SaturationMode { FLOAT, CAST };
template <SaturationMode MODE> void SetSaturationFlag(bool on, NPU_AT) { npu::send(npu::op::SetSaturationFlag, at, int64_t(MODE), on); }
template <SaturationMode MODE> bool GetSaturationFlag(NPU_AT) { return npu::send(npu::op::SetSaturationFlag, at, int64_t(MODE), -1).result; }
struct AscendCUtils {
    template <class T> static void SetMask(int32_t lanes, NPU_AT) { SetVectorMask<T>(lanes, at); }
    static void SetOverflow(uint64_t infinite, NPU_AT) { SetSaturationFlag<SaturationMode::FLOAT>(!infinite, at); }
};

#define NPU_L const LocalTensor
#define NPU_REPEATS const npu::Mask& mask, int64_t repeats
#define NPU_UNARY_STRIDES(dst, src) dst.operand(p.dstBlkStride, p.dstRepStride), src.operand(p.srcBlkStride, p.srcRepStride)
#define NPU_SOURCE_STRIDES src0.operand(p.src0BlkStride, p.src0RepStride), src1.operand(p.src1BlkStride, p.src1RepStride)
#define NPU_TARGET_STRIDES dst.operand(p.dstBlkStride, p.dstRepStride)

#define NPU_UNARY(Name)                                                                                       \
    template <class T, bool SET = true> void Name(NPU_L<T>& dst, NPU_L<T>& src, int64_t count, NPU_AT) {      \
        npu::send(npu::op::Name, at, {}, npu::counted(count), 0, dst.operand(), src.operand());               \
    }                                                                                                         \
    template <class T, bool SET = true>                                                                       \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, NPU_REPEATS, const UnaryRepeatParams& p, NPU_AT) {                \
        npu::send(npu::op::Name, at, {}, mask.over(repeats, SET), 0, NPU_UNARY_STRIDES(dst, src));            \
    }
NPU_EACH_UNARY(NPU_UNARY)

// The arguments after the name declare T, and U where the sources' type may differ from the result's.
#define NPU_TWO_SOURCES(Name, U, ...)                                                                         \
    template <__VA_ARGS__, bool SET = true> void Name(NPU_L<T>& dst, NPU_L<U>& src0, NPU_L<U>& src1, int64_t count, NPU_AT) { \
        npu::send(npu::op::Name, at, {}, npu::counted(count), 0, dst.operand(), src0.operand(), src1.operand()); \
    }                                                                                                         \
    template <__VA_ARGS__, bool SET = true>                                                                   \
    void Name(NPU_L<T>& dst, NPU_L<U>& src0, NPU_L<U>& src1, NPU_REPEATS, const BinaryRepeatParams& p, NPU_AT) { \
        npu::send(npu::op::Name, at, {}, mask.over(repeats, SET), 0, NPU_TARGET_STRIDES, NPU_SOURCE_STRIDES); \
    }
#define NPU_BINARY(Name) NPU_TWO_SOURCES(Name, T, class T)
#define NPU_MIXED(Name) NPU_TWO_SOURCES(Name, U, class T, class U)
NPU_EACH_BINARY(NPU_BINARY)
NPU_EACH_MIXED(NPU_MIXED)

#define NPU_WITH_SCALAR(Name, U, ...)                                                                         \
    template <__VA_ARGS__, bool SET = true>                                                                   \
    void Name(NPU_L<T>& dst, NPU_L<U>& src, npu::Scalar<U> scalar, int64_t count, NPU_AT) {                   \
        npu::send(npu::op::Name, at, {}, npu::counted(count, SET), npu::bits_of(scalar), dst.operand(), src.operand()); \
    }                                                                                                         \
    template <__VA_ARGS__, bool SET = true>                                                                   \
    void Name(NPU_L<T>& dst, NPU_L<U>& src, npu::Scalar<U> scalar, NPU_REPEATS, const UnaryRepeatParams& p,   \
              bool rounds = false, NPU_AT) {                                                                  \
        npu::send(npu::op::Name, at, {rounds}, mask.over(repeats, SET), npu::bits_of(scalar), NPU_UNARY_STRIDES(dst, src)); \
    }
#define NPU_SCALAR(Name) NPU_WITH_SCALAR(Name, T, class T) NPU_WITH_SCALAR(Name, T, class T, class Named)
NPU_EACH_SCALAR(NPU_SCALAR)
NPU_WITH_SCALAR(Axpy, U, class T, class U)

template <class T, bool SET = true> void Duplicate(NPU_L<T>& dst, npu::Scalar<T> scalar, int64_t count, NPU_AT) {
    npu::send(npu::op::Duplicate, at, {}, npu::counted(count), npu::bits_of(scalar), dst.operand());
}
template <class T, bool SET = true>
void Duplicate(NPU_L<T>& dst, npu::Scalar<T> scalar, NPU_REPEATS, int64_t blockStride, int64_t repeatStride, NPU_AT) {
    npu::send(npu::op::Duplicate, at, {}, mask.over(repeats, SET), npu::bits_of(scalar), dst.operand(blockStride, repeatStride));
}

template <class T, class U> void Cast(NPU_L<T>& dst, NPU_L<U>& src, RoundMode mode, int64_t count, NPU_AT) {
    npu::send(npu::op::Cast, at, {int64_t(mode)}, npu::counted(count), 0, dst.operand(), src.operand());
}
template <class T, class U, bool SET = true>
void Cast(NPU_L<T>& dst, NPU_L<U>& src, RoundMode mode, NPU_REPEATS, const UnaryRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Cast, at, {int64_t(mode)}, mask.over(repeats, SET), 0, NPU_UNARY_STRIDES(dst, src));
}

template <class T, bool SET = true> void Copy(NPU_L<T>& dst, NPU_L<T>& src, NPU_REPEATS, const CopyRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Copy, at, {}, mask.over(repeats, SET), 0, dst.operand(p.dstStride, p.dstRepeatSize),
              src.operand(p.srcStride, p.srcRepeatSize));
}

template <class T, class U> void Compare(NPU_L<U>& dst, NPU_L<T>& src0, NPU_L<T>& src1, CMPMODE mode, int64_t count, NPU_AT) {
    npu::send(npu::op::Compare, at, {int64_t(mode)}, npu::counted(count), 0, npu::as_bits(dst.operand()), src0.operand(), src1.operand());
}
template <class T, class U, bool SET = true>
void Compare(NPU_L<U>& dst, NPU_L<T>& src0, NPU_L<T>& src1, CMPMODE mode, NPU_REPEATS, const BinaryRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Compare, at, {int64_t(mode)}, mask.over(repeats, SET), 0, npu::as_bits(dst.operand()), NPU_SOURCE_STRIDES);
}
template <class T, bool SET = true>
void Compare(NPU_L<T>& src0, NPU_L<T>& src1, CMPMODE mode, const npu::Mask& mask, const BinaryRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Compare, at, {int64_t(mode)}, mask.over(1, SET), 0, npu::as_bits(npu::compare_register), NPU_SOURCE_STRIDES);
}
#define NPU_COMPARE_SCALAR(Name)                                                                              \
    template <class T, class U> void Name(NPU_L<U>& dst, NPU_L<T>& src, npu::Scalar<T> scalar, CMPMODE mode, int64_t count, NPU_AT) { \
        npu::send(npu::op::Name, at, {int64_t(mode)}, npu::counted(count), npu::bits_of(scalar), npu::as_bits(dst.operand()), src.operand()); \
    }                                                                                                         \
    template <class T, class U, bool SET = true>                                                              \
    void Name(NPU_L<U>& dst, NPU_L<T>& src, npu::Scalar<T> scalar, CMPMODE mode, NPU_REPEATS, const UnaryRepeatParams& p, NPU_AT) { \
        npu::send(npu::op::Name, at, {int64_t(mode)}, mask.over(repeats, SET), npu::bits_of(scalar),          \
                  npu::as_bits(dst.operand()), src.operand(p.srcBlkStride, p.srcRepStride));                  \
    }
NPU_COMPARE_SCALAR(CompareScalar)
NPU_COMPARE_SCALAR(Compares)

template <class T> void GetCmpMask(NPU_L<T>& dst, NPU_AT) {
    npu::send(npu::op::GetCmpMask, at, {}, npu::no_lanes, 0, dst.operand(), npu::compare_register);
}
template <class T> void SetCmpMask(NPU_L<T>& src, NPU_AT) {
    npu::send(npu::op::SetCmpMask, at, {}, npu::no_lanes, 0, npu::compare_register, src.operand());
}

template <class T, class U> void Select(NPU_L<T>& dst, NPU_L<U>& bits, NPU_L<T>& src0, NPU_L<T>& src1, SELMODE mode, int64_t count, NPU_AT) {
    npu::send(npu::op::Select, at, {int64_t(mode)}, npu::counted(count), 0, dst.operand(), src0.operand(), src1.operand(), bits.operand());
}
template <class T, class U> void Select(NPU_L<T>& dst, NPU_L<U>& bits, NPU_L<T>& src0, npu::Scalar<T> src1, SELMODE mode, int64_t count, NPU_AT) {
    npu::send(npu::op::Select, at, {int64_t(mode)}, npu::counted(count), npu::bits_of(src1), dst.operand(), src0.operand(), npu::none, bits.operand());
}
template <class T, class U, bool SET = true>
void Select(NPU_L<T>& dst, NPU_L<U>& bits, NPU_L<T>& src0, NPU_L<T>& src1, SELMODE mode, NPU_REPEATS, const BinaryRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Select, at, {int64_t(mode)}, mask.over(repeats, SET), 0, NPU_TARGET_STRIDES, NPU_SOURCE_STRIDES, bits.operand());
}
template <class T, class U, bool SET = true>
void Select(NPU_L<T>& dst, NPU_L<U>& bits, NPU_L<T>& src0, npu::Scalar<T> src1, SELMODE mode, NPU_REPEATS, const BinaryRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Select, at, {int64_t(mode)}, mask.over(repeats, SET), npu::bits_of(src1), NPU_TARGET_STRIDES,
              src0.operand(p.src0BlkStride, p.src0RepStride), npu::none, bits.operand());
}
// In these two, the compare register holds what is left out: the scalar, the bits, or their address.
template <class T, class U> void Select(NPU_L<T>& dst, NPU_L<U>& bits, NPU_L<T>& src0, int64_t repeats, const BinaryRepeatParams& p, NPU_AT) {
    const T scalar = LocalTensor<T>(npu::layout::UB_BYTES, npu::layout::REGISTER, 16, TPosition::VECCALC).GetValue(0, at);
    Select<T, U, false>(dst, bits, src0, scalar, SELMODE::VSEL_TENSOR_SCALAR_MODE, 0, repeats, p, at);
}
template <class T, SELMODE MODE> void Select(NPU_L<T>& dst, NPU_L<T>& src0, NPU_L<T>& src1, int64_t repeats, const BinaryRepeatParams& p, NPU_AT) {
    LocalTensor<uint32_t> bits(npu::layout::UB_BYTES, npu::layout::REGISTER, 16, TPosition::VECCALC);
    if (MODE != SELMODE::VSEL_CMPMASK_SPR) bits.address = int64_t(bits.GetValue(0, at)) - int64_t(npu_ub), bits.slot = npu::layout::WHOLE_UB;
    Select<T, uint32_t, false>(dst, bits, src0, src1, MODE, 0, repeats, p, at);
}
}  // namespace AscendC
