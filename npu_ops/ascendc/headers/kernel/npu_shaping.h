// Broadcasts, pads, transposes, masks, and the copies that change a layout.
#pragma once

namespace AscendC {
struct PadParams {
    uint16_t leftPad = 0, rightPad = 0;
    int32_t padValue = 0;
    constexpr PadParams(uint16_t left = 0, uint16_t right = 0, int32_t value = 0) : leftPad(left), rightPad(right), padValue(value) {}
};
struct UnPadParams {
    uint16_t leftPad, rightPad;
    constexpr UnPadParams(uint16_t left = 0, uint16_t right = 0) : leftPad(left), rightPad(right) {}
};
struct SelectWithBytesMaskShapeInfo { uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0; };
struct DropOutShapeInfo { uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0; };
enum class TransposeType : uint8_t {
    TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213, TRANSPOSE_NZ2NZ_012_WITH_N, TRANSPOSE_NZ2ND_012_WITH_N,
    TRANSPOSE_NZ2ND_012_WITHOUT_N, TRANSPOSE_NZ2NZ_012_WITHOUT_N, TRANSPOSE_ND2ND_ONLY, TRANSPOSE_ND_UB_GM,
    TRANSPOSE_GRAD_ND_UB_GM, TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW
};
struct TransposeParamsExt {
    uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
    TransposeParamsExt() = default;
    constexpr TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
};

#define NPU_BROADCAST(TMP, SCRATCH, Name)                                                                      \
    template <class T, int32_t RANK, int32_t AXIS, bool = false>                                               \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, const uint32_t* to, const uint32_t* from, TMP() NPU_AT) {          \
        static_assert(RANK == 1 || RANK == 2, "Broadcast takes one or two dimensions");                        \
        npu::library(npu::op::Broadcast, at, {dst, src, to[0], RANK == 2 ? to[1] : 1, from[0], RANK == 2 ? from[1] : 1, AXIS}, SCRATCH); \
    }
#define NPU_TRANSPOSE_HEADS(TMP, SCRATCH, Name)                                                                \
    template <class T> void Name(NPU_L<T>& dst, NPU_L<T>& src, TMP() TransposeType type, const ConfusionTransposeTiling& t, NPU_AT) { \
        npu::library(npu::op::TransposeHeads, at, {dst, src, type, t.param0, t.param1, t.param2, t.param3}, SCRATCH); \
    }
#define NPU_SHAPING(TMP, SCRATCH)                                                                              \
    NPU_BROADCAST(TMP, SCRATCH, Broadcast) NPU_BROADCAST(TMP, SCRATCH, BroadCast)                              \
    NPU_TRANSPOSE_HEADS(TMP, SCRATCH, Transpose) NPU_TRANSPOSE_HEADS(TMP, SCRATCH, ConfusionTranspose)         \
    template <class T> void Pad(NPU_L<T>& dst, NPU_L<T>& src, const PadParams& p, TMP() const PadTiling& t, NPU_AT) { \
        npu::library(npu::op::Pad, at, {dst, src, t.srcHeight, t.srcWidth, t.srcOriWidth, p.leftPad, p.rightPad, p.padValue}, SCRATCH); \
    }                                                                                                          \
    template <class T> void UnPad(NPU_L<T>& dst, NPU_L<T>& src, const UnPadParams& p, TMP() const UnPadTiling& t, NPU_AT) { \
        npu::library(npu::op::UnPad, at, {dst, src, t.srcHeight, t.srcWidth, p.rightPad}, SCRATCH);            \
    }                                                                                                          \
    template <class T, bool = false, uint32_t MODE = 0>                                                        \
    void DropOut(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint8_t>& mask, TMP() float keep, const DropOutShapeInfo& p, NPU_AT) { \
        npu::library(npu::op::DropOut, at, {dst, src, mask, keep, MODE, p.firstAxis, p.srcLastAxis, p.maskLastAxis}, SCRATCH); \
    }
NPU_WITH_AND_WITHOUT_TMP(NPU_SHAPING)

template <class T> void Transpose(NPU_L<T>& dst, NPU_L<T>& src, NPU_TMP() const TransposeParamsExt& p, NPU_AT) {
    npu::library(npu::op::TransposeImages, at, {dst, src, p.transposeType, p.nSize, p.cSize, uint32_t(p.hSize) * p.wSize}, npu::scratch(tmp));
}

#define NPU_SELECT_BY_BYTES(Name, First, Second)                                                               \
    template <class T, class U, bool = true>                                                                   \
    void Name(NPU_L<T>& dst, First src0, Second src1, NPU_L<U>& mask, NPU_TMP() const SelectWithBytesMaskShapeInfo& p, NPU_AT) { \
        npu::library(npu::op::SelectWithBytesMask, at, {dst, src0, src1, mask, p.firstAxis, p.srcLastAxis, p.maskLastAxis}, npu::scratch(tmp)); \
    }
NPU_SELECT_BY_BYTES(Select, NPU_L<T>&, npu::Scalar<T>) NPU_SELECT_BY_BYTES(SelectWithBytesMask, NPU_L<T>&, npu::Scalar<T>)
NPU_SELECT_BY_BYTES(Select, npu::Scalar<T>, NPU_L<T>&) NPU_SELECT_BY_BYTES(SelectWithBytesMask, npu::Scalar<T>, NPU_L<T>&)

constexpr int32_t K_MAX_DIM = 8;
struct SliceInfo {
    int64_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 1, shapeValue = 0;
    SliceInfo() = default;
    constexpr SliceInfo(int64_t start, int64_t end, int64_t stride, int64_t burst, int64_t extent = 0)
        : startIndex(start), endIndex(end), stride(stride), burstLen(burst), shapeValue(extent) {}
};
struct Nd2NzParams {
    int64_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0, dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
    Nd2NzParams() = default;
    constexpr Nd2NzParams(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g, int64_t h)
        : ndNum(a), nValue(b), dValue(c), srcNdMatrixStride(d), srcDValue(e), dstNzC0Stride(f), dstNzNStride(g), dstNzMatrixStride(h) {}
};
struct Nz2NdParamsFull {
    int64_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0, dstDStride = 0, dstNdMatrixStride = 1;
    Nz2NdParamsFull() = default;
    constexpr Nz2NdParamsFull(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g)
        : ndNum(a), nValue(b), dValue(c), srcNdMatrixStride(d), srcNStride(e), dstDStride(f), dstNdMatrixStride(g) {}
};

#define NPU_IN_PIECES(Op, ...) for (uint32_t piece = 0; npu::library(npu::op::Op, at, {piece, dst, src, __VA_ARGS__}); ++piece) {}
template <class T> void DataCopy(NPU_L<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& p, NPU_AT) {
    NPU_IN_PIECES(DataCopyToFractals, p.ndNum, p.nValue, p.dValue, p.srcNdMatrixStride, p.srcDValue, p.dstNzC0Stride, p.dstNzNStride, p.dstNzMatrixStride)
}
template <class T> void DataCopy(const GlobalTensor<T>& dst, NPU_L<T>& src, const Nz2NdParamsFull& p, NPU_AT) {
    NPU_IN_PIECES(DataCopyFromFractals, p.ndNum, p.nValue, p.dValue, p.srcNdMatrixStride, p.srcNStride, p.dstDStride, p.dstNdMatrixStride)
}
// A slice with no shapeValue has the extent in its tensor's ShapeInfo.
#define NPU_SLICES(Target, Source, STORES)                                                                     \
    template <class T>                                                                                         \
    void DataCopy(const Target<T>& dst, const Source<T>& src, const SliceInfo* to, const SliceInfo* from, uint32_t rank = 1, NPU_AT) { \
        SliceInfo slices[2][K_MAX_DIM];                                                                        \
        for (uint32_t i = 0; i < rank && i < K_MAX_DIM; ++i) {                                                 \
            slices[0][i] = to[i], slices[1][i] = from[i];                                                      \
            if (!to[i].shapeValue) slices[0][i].shapeValue = dst.GetShapeInfo().shape[i];                      \
            if (!from[i].shapeValue) slices[1][i].shapeValue = src.GetShapeInfo().shape[i];                    \
        }                                                                                                      \
        NPU_IN_PIECES(DataCopySlices, &slices[0][0], &slices[1][0], rank, STORES)                              \
    }
NPU_SLICES(LocalTensor, GlobalTensor, false)
NPU_SLICES(GlobalTensor, LocalTensor, true)
}  // namespace AscendC
