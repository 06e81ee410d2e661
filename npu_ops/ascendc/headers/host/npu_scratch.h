// Scratch sizes and tilings of the high-level calls, as a tiler asks for them.
//
// The machine needs only the shapes in a tiling struct, so its other fields stay 0. A size for
// which we lack the vendor's figure is an ample one of ours, and the plan then says so.
#pragma once
#include "npu_helpers.h"

namespace npu {
struct Scratch {
    uint32_t most, least;
    bool give(uint32_t& maximum, uint32_t& minimum) const { return maximum = most, minimum = least, true; }
};
constexpr uint32_t blocks(uint64_t bytes) { return (bytes + 31) / 32 * 32; }
inline uint32_t width(const ge::Shape& shape) { return shape.dims.empty() ? 1 : shape.dims.back(); }
inline uint32_t height(const ge::Shape& shape) { return width(shape) ? shape.GetShapeSize() / width(shape) : 0; }

// So many copies of the input at full speed, and of one repeat at the least.
inline Scratch copies(const ge::Shape& shape, uint32_t bytes, uint32_t factor) {
    return {factor * uint32_t(std::max<int64_t>(shape.GetShapeSize() * bytes, 256)), factor * 256};
}
inline Scratch estimated(const char* call, Scratch sizes) { return tell("estimated", call), sizes; }
inline Scratch float_rows(const char* call, const ge::Shape& shape, uint32_t count) {
    const uint32_t row = blocks(4 * width(shape)) * count + 512;
    return estimated(call, {row * height(shape), row});
}

// The upper half of a line is folded onto the lower: the largest power of two below its length.
constexpr uint32_t folded(uint32_t length) { return length > 1 ? 1u << (31 - __builtin_clz(length - 1)) : 1; }

template <class Tiling> void softmax_tiling(const ge::Shape& shape, uint32_t bytes, uint32_t room, Tiling& t) {
    const uint32_t lanes = 32 / bytes;
    t.srcM = t.outMaxM = height(shape), t.srcK = t.splitK = width(shape), t.outMaxK = t.reduceK = lanes;
    const uint32_t fitting = std::clamp(room / 4 / (t.srcK + lanes + 64), 1u, std::max(t.srcM, 1u));
    t.splitM = t.reduceM = fitting < t.srcM && fitting > 8 ? fitting / 8 * 8 : fitting;
    t.rangeM = t.srcM / t.splitM, t.tailM = t.srcM % t.splitM;
    t.srcSize = t.srcM * t.srcK, t.splitSize = t.splitM * t.srcK, t.tailSplitSize = t.tailM * t.srcK;
    t.outMaxSize = t.srcM * lanes, t.reduceSize = t.splitM * lanes, t.tailReduceSize = t.tailM * lanes;
}

template <class Tiling> bool norm_tiling(const ge::Shape& shape, const ge::Shape& original, Tiling& t) {
    t.bLength = shape.GetDim(0), t.sLength = shape.GetDim(1), t.hLength = shape.GetDim(2);
    t.originalHLength = original.GetDimNum() > 3 ? original.GetDim(3) : original.GetDim(2);
    return shape.GetDimNum() >= 3;
}
}  // namespace npu

namespace AscendC {
using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;

#define SHAPE const ge::Shape& shape
#define OUT uint32_t& most, uint32_t& least
#define PLATFORM const platform_ascendc::PlatformAscendC&

// The copies that an element-wise call needs: for half, for float, and for float if it may spoil its source.
#define ELEMENTWISE(Name, HALF, FLOAT, REUSING)                                                     \
    inline bool Get##Name##MaxMinTmpSize(SHAPE, uint32_t bytes, bool reuse, OUT) {                  \
        return npu::copies(shape, bytes, bytes < 4 ? HALF : reuse ? REUSING : FLOAT).give(most, least); \
    }                                                                                               \
    inline void Get##Name##MaxMinTmpSize(PLATFORM, SHAPE, uint32_t bytes, bool reuse, OUT) {        \
        Get##Name##MaxMinTmpSize(shape, bytes, reuse, most, least);                                 \
    }                                                                                               \
    inline void Get##Name##TmpBufferFactorSize(uint32_t bytes, uint32_t& copies, uint32_t& extra) { \
        copies = bytes < 4 ? HALF : FLOAT, extra = 0;                                               \
    }
ELEMENTWISE(Acos, 6, 2, 2) ELEMENTWISE(Acosh, 2, 1, 1) ELEMENTWISE(Asin, 6, 2, 2) ELEMENTWISE(Asinh, 3, 3, 3)
ELEMENTWISE(Atan, 12, 5, 5) ELEMENTWISE(Atanh, 4, 1, 1) ELEMENTWISE(Axpy, 4, 1, 1) ELEMENTWISE(Ceil, 2, 1, 1)
ELEMENTWISE(Clamp, 1, 1, 1) ELEMENTWISE(Cos, 8, 3, 2) ELEMENTWISE(Cosh, 6, 2, 2) ELEMENTWISE(Digamma, 16, 7, 6)
ELEMENTWISE(Erf, 8, 3, 3) ELEMENTWISE(Erfc, 16, 7, 7) ELEMENTWISE(Exp, 8, 3, 3) ELEMENTWISE(Floor, 2, 0, 0)
ELEMENTWISE(Frac, 4, 0, 0) ELEMENTWISE(GeGLU, 4, 0, 0) ELEMENTWISE(Lgamma, 13, 8, 7) ELEMENTWISE(Log, 0, 0, 0)
ELEMENTWISE(Log10, 0, 0, 0) ELEMENTWISE(Log2, 2, 0, 0) ELEMENTWISE(ReGlu, 6, 0, 0) ELEMENTWISE(Round, 1, 1, 1)
ELEMENTWISE(Sigmoid, 1, 1, 1) ELEMENTWISE(Sign, 3, 3, 3) ELEMENTWISE(Sin, 8, 3, 2) ELEMENTWISE(Sinh, 4, 1, 1)
ELEMENTWISE(Tan, 10, 4, 4) ELEMENTWISE(Tanh, 4, 1, 1) ELEMENTWISE(Trunc, 2, 1, 1) ELEMENTWISE(Xor, 1, 1, 1)
ELEMENTWISE(SwiGLU, 6, 0, 0)
inline void GetSwiGLUMaxMinTmpSize(SHAPE, uint32_t bytes, OUT, bool reuse) { GetSwiGLUMaxMinTmpSize(shape, bytes, reuse, most, least); }
inline void GetSiluTmpSize(SHAPE, uint32_t, bool, OUT) { most = least = 0; }
inline void GetSwishTmpSize(SHAPE, uint32_t, bool, OUT) { most = least = 0; }
inline void GetArangeMaxMinTmpSize(OUT) { most = least = 0; }
inline void GetArithProgressionMaxMinTmpSize(OUT) { most = least = 0; }
inline void GetGeluMaxMinTmpSize(SHAPE, uint32_t bytes, OUT) { npu::copies(shape, bytes, 3).give(most, least); }
inline uint32_t GetGeluMaxTmpSize(SHAPE, uint32_t bytes) { return npu::copies(shape, bytes, 3).most; }
inline uint32_t GetGeluMinTmpSize(SHAPE, uint32_t bytes) { return npu::copies(shape, bytes, 3).least; }

inline void GetPowerTmpBufferFactorSize(bool base, bool exponent, bool whole, uint32_t bytes, uint32_t& copies, uint32_t& extra) {
    copies = bytes < 4 ? 14 : (whole ? 6 : 4) + !(base && exponent), extra = 256;
}
inline void GetPowerMaxMinTmpSize(SHAPE, const ge::Shape& exponent, bool whole, uint32_t bytes, bool, OUT) {
    const int64_t bases = shape.GetShapeSize(), exponents = exponent.GetShapeSize();
    GetPowerTmpBufferFactorSize(bases > 1, exponents > 1, whole, bytes, most, least);
    npu::copies(bases > 1 ? shape : exponent, bytes, most).give(most, least);
    most += 256, least += 256;
}

// Softmax takes a float row with a block and a repeat beside it, for each row that it does at once.
#define SOFTMAX(Name, Tiling, SIZES)                                                                \
    template <class... Options> uint32_t Get##Name##MaxTmpSize(SHAPE, uint32_t bytes, Options...) { return SIZES.most; }  \
    template <class... Options> uint32_t Get##Name##MinTmpSize(SHAPE, uint32_t bytes, Options...) { return SIZES.least; } \
    template <class... Options> void Name##TilingFunc(SHAPE, uint32_t bytes, uint32_t room, Tiling& tiling, Options...) {  \
        npu::softmax_tiling(shape, bytes, room, tiling);                                            \
    }
inline npu::Scratch npu_softmax_sizes(SHAPE, uint32_t bytes) {
    const uint32_t row = 4 * (npu::width(shape) + 32 / bytes + 64);
    return {row * npu::height(shape), row};
}
SOFTMAX(SoftMax, SoftMaxTiling, npu_softmax_sizes(shape, bytes))
SOFTMAX(LogSoftMax, LogSoftMaxTiling, npu_softmax_sizes(shape, bytes))
SOFTMAX(SoftMaxGrad, SoftMaxTiling, npu::float_rows("SoftmaxGrad", shape, 3))
SOFTMAX(SoftMaxFlash, SoftMaxTiling, npu::float_rows("SoftmaxFlash", shape, 2))
SOFTMAX(SoftMaxFlashV2, SoftMaxTiling, npu::float_rows("SoftmaxFlashV2", shape, 2))
template <class... Options> void SoftMaxFlashV2TilingFunc(SHAPE, uint32_t, uint32_t bytes, uint32_t room, SoftMaxTiling& tiling, Options...) {
    npu::softmax_tiling(shape, bytes, room, tiling);
}
inline bool IsBasicBlockInSoftMax(SoftMaxTiling& t, uint32_t = 2) { return t.splitM % 8 == 0 && t.srcK % 64 == 0 && t.srcK < 2048 && !t.tailM; }

inline bool GetRmsNormMaxMinTmpSize(SHAPE, uint32_t bytes, OUT, bool = false) {
    const uint32_t row = npu::width(shape) * (bytes < 4 ? 8 : 4), rows = npu::height(shape);
    return npu::Scratch{rows * row + npu::blocks(rows * bytes) / bytes * 4, row + 32}.give(most, least);
}
inline bool GetRmsNormTilingInfo(SHAPE, const ge::Shape& original, uint32_t room, uint32_t bytes, RmsNormTiling& t, bool = false) {
    uint32_t most, least;
    GetRmsNormMaxMinTmpSize(shape, bytes, most, least);
    return npu::norm_tiling(shape, original, t) && (t.reciprocalOfHLength = 1.0f / t.originalHLength, room >= least);
}

inline void GetLayerNormMaxMinTmpSize(SHAPE, uint32_t bytes, bool reuse, OUT) {
    const uint32_t copies = reuse && bytes == 4 ? 2 : 3;
    const uint32_t rows = shape.GetDim(0) * shape.GetDim(1), row = 4 * shape.GetDim(2);
    most = copies * npu::blocks(rows * row) + 2 * npu::blocks(4 * rows), least = copies * npu::blocks(row) + 2 * npu::blocks(4 * rows);
}
inline void GetLayerNormNDTilingInfo(SHAPE, uint32_t, uint32_t, bool, LayerNormTiling& t) {
    npu::norm_tiling(shape, shape, t);
    t.meanVarSize = t.bLength * t.sLength, t.inputXSize = t.meanVarSize * t.hLength, t.lastDimValueBack = 1.0f / t.originalHLength;
}
#define GetLayerNormNDTillingInfo GetLayerNormNDTilingInfo
inline void GetLayerNormMaxMinTmpSize(SHAPE, uint32_t, bool, bool, bool, OUT) { npu::float_rows("LayerNorm", shape, 3).give(most, least); }
inline void GetLayerNormNDTilingInfo(SHAPE, uint32_t, uint32_t, bool, bool, LayerNormSeparateTiling& t) {
    t.aLength = t.meanVarSize = npu::height(shape), t.rLength = npu::width(shape), t.rValueBack = 1.0f / t.rLength;
}
inline bool GetDeepNormMaxMinTmpSize(SHAPE, uint32_t bytes, bool reuse, bool, OUT) { return GetLayerNormMaxMinTmpSize(shape, bytes, reuse, most, least), true; }
inline bool GetDeepNormTilingInfo(SHAPE, const ge::Shape& original, uint32_t, uint32_t, bool, bool, DeepNormTiling& t) {
    return npu::norm_tiling(shape, original, t) && (t.lastDimValueBack = 1.0f / t.originalHLength, true);
}
inline void GetLayerNormGradNDTilingInfo(SHAPE, uint32_t room, uint32_t, bool, LayerNormGradTiling& t) { npu::norm_tiling(shape, shape, t), t.stackBufferSize = room; }
inline void GetLayerNormGradBetaNDTilingInfo(SHAPE, uint32_t room, uint32_t, bool, LayerNormGradBetaTiling& t) { npu::norm_tiling(shape, shape, t), t.stackBufferSize = room; }
inline bool GetBatchNormNDTilingInfo(SHAPE, const ge::Shape& original, uint32_t, uint32_t, bool, BatchNormTiling& t, bool = false) {
    t.originalBLength = original.GetDim(0), t.meanVarSize = shape.GetDim(1) * shape.GetDim(2);
    return t.firstDimValueBack = 1.0f / t.originalBLength, true;
}
inline void GetGroupNormNDTilingInfo(SHAPE, uint32_t, uint32_t bytes, bool, uint32_t groups, GroupNormTiling& t) {
    t.n = shape.GetDim(0), t.c = shape.GetDim(1), t.hw = shape.GetDim(2) * shape.GetDim(3), t.g = groups, t.d = t.c / groups;
    t.hwAlignSize = npu::blocks(t.hw * bytes) / bytes, t.dhwAlignSize = t.d * t.hwAlignSize, t.meanVarSize = t.n * groups;
}

// A reduction folds into scratch, unless it may fold its source.
inline uint32_t npu_reduce_size(SHAPE, ge::DataType type, ReducePattern pattern, bool reuse, bool sums) {
    const uint32_t bytes = ge::GetSizeByDataType(type), rows = npu::height(shape), row = npu::width(shape) * bytes;
    if (reuse) return 0;
    if (pattern != ReducePattern::AR) return npu::folded(rows) * npu::blocks(row);
    if (sums) return row <= 256 ? 0 : rows * npu::folded(npu::width(shape)) * bytes;
    return rows * (row <= 32 ? 0 : row < 256 ? 32 : 256);
}
#define REDUCE(Name, SUMS)                                                                          \
    inline void GetReduce##Name##MaxMinTmpSize(SHAPE, ge::DataType type, ReducePattern pattern, bool, bool reuse, OUT) { \
        most = least = npu_reduce_size(shape, type, pattern, reuse, SUMS);                          \
    }
REDUCE(Sum, true) REDUCE(Mean, true) REDUCE(Prod, true) REDUCE(Max, false) REDUCE(Min, false) REDUCE(Any, false) REDUCE(All, false)
inline void GetSumMaxMinTmpSize(uint32_t count, uint32_t bytes, bool, OUT) { most = least = npu::blocks((count * bytes + 255) / 256 * bytes); }
inline void GetMeanMaxMinTmpSize(uint32_t count, uint32_t bytes, uint32_t wide, bool reuse, OUT) {
    GetSumMaxMinTmpSize(count, wide, reuse, most, least);
    most = least += wide > bytes ? npu::blocks(count * wide) : 0;
}

#define ESTIMATED(Name, COPIES, ...)                                                                \
    inline bool Get##Name##MaxMinTmpSize(__VA_ARGS__) { return npu::float_rows(#Name, shape, COPIES).give(most, least); }
ESTIMATED(Fmod, 4, SHAPE, uint32_t, bool, OUT) ESTIMATED(Hypot, 3, SHAPE, uint32_t, bool, OUT)
ESTIMATED(DropOut, 1, SHAPE, uint32_t, bool, OUT) ESTIMATED(ReduceXorSum, 2, SHAPE, uint32_t, bool, OUT)
ESTIMATED(LayerNormGrad, 9, SHAPE, uint32_t, bool, OUT) ESTIMATED(LayerNormGradBeta, 3, SHAPE, uint32_t, bool, OUT)
ESTIMATED(WelfordFinalize, 4, SHAPE, uint32_t, bool, OUT) ESTIMATED(WelfordUpdate, 3, SHAPE, uint32_t, uint32_t, bool, bool, OUT)
ESTIMATED(Normalize, 2, SHAPE, uint32_t, uint32_t, bool, bool, bool, OUT) ESTIMATED(GroupNorm, 3, SHAPE, uint32_t, bool, uint32_t, OUT)
ESTIMATED(BatchNorm, 3, SHAPE, const ge::Shape&, uint32_t, bool, OUT, bool = false) ESTIMATED(CumSum, 32, SHAPE, uint32_t, bool, bool, OUT)
ESTIMATED(AscendQuant, 1, SHAPE, uint32_t, OUT) ESTIMATED(AscendDequant, 2, SHAPE, uint32_t, OUT)
ESTIMATED(AscendAntiQuant, 3, SHAPE, const ge::Shape&, bool, ge::DataType, ge::DataType, OUT)
ESTIMATED(Pad, 16, SHAPE, uint32_t, OUT) ESTIMATED(UnPad, 16, PLATFORM, SHAPE, uint32_t, OUT)
ESTIMATED(Transpose, 16, SHAPE, uint32_t, uint32_t, OUT) ESTIMATED(ConfusionTranspose, 16, SHAPE, uint32_t, uint32_t, OUT)
ESTIMATED(Select, 1, const ge::Shape&, const ge::Shape&, uint32_t, SHAPE, uint32_t, bool, OUT)
ESTIMATED(SelectWithBytesMask, 1, const ge::Shape&, const ge::Shape&, uint32_t, SHAPE, uint32_t, bool, OUT)
#define SELECT(Name, member)                                                                        \
    inline uint32_t Name(const ge::Shape&, const ge::Shape&, uint32_t, SHAPE, uint32_t, bool) { return npu::float_rows("Select", shape, 1).member; }
SELECT(GetSelectMinTmpSize, least) SELECT(GetSelectWithBytesMaskMinTmpSize, least)
SELECT(GetSelectMaxTmpSize, most) SELECT(GetSelectWithBytesMaskMaxTmpSize, most)

inline void GetBroadCastMaxMinTmpSize(PLATFORM, SHAPE, const ge::Shape& target, uint32_t bytes, bool, OUT) {
    const uint32_t lanes = 32 / std::max(bytes, 2u), row = npu::blocks(npu::width(target) * std::max(bytes, 2u));
    const uint32_t widened = bytes == 1 ? npu::blocks(2 * shape.GetShapeSize()) + npu::blocks(2 * target.GetShapeSize()) : 0;
    const uint32_t each = npu::width(shape) > 1 ? 0 : 32 + (npu::width(target) % lanes ? row : 0);
    const uint32_t rows = (npu::height(target) + lanes - 1) / lanes * lanes;
    npu::estimated("Broadcast", {widened + std::max(rows * each, 32u), widened + std::max(lanes * each, 32u)}).give(most, least);
}
inline void PadTilingFunc(SHAPE, const ge::Shape& original, uint32_t, uint32_t, PadTiling& t) {
    t.srcHeight = npu::height(shape), t.srcWidth = npu::width(shape), t.srcOriWidth = npu::width(original);
}
inline void UnPadTilingFunc(SHAPE, uint32_t, uint32_t, UnPadTiling& t) { t.srcHeight = npu::height(shape), t.srcWidth = npu::width(shape); }

// We keep the shape in the first four fields.
inline void GetTransposeTilingInfo(SHAPE, uint32_t, uint32_t, uint32_t, ConfusionTransposeTiling& t) {
    t.param0 = shape.GetDim(0), t.param1 = shape.GetDim(1), t.param2 = shape.GetDim(2), t.param3 = shape.GetDim(3);
}
#define GetConfusionTransposeTilingInfo GetTransposeTilingInfo
inline void GetConfusionTransposeOnlyTilingInfo(SHAPE, uint32_t, uint32_t, ConfusionTransposeTiling& t) { GetTransposeTilingInfo(shape, 0, 0, 0, t); }

inline uint32_t GetConcatTmpSize(PLATFORM, uint32_t, uint32_t) { return 0; }
enum class SortType { RADIX_SORT, MERGE_SORT };
struct SortConfig { SortType type = SortType::RADIX_SORT; bool isDescend = false; };
inline void GetSortMaxMinTmpSize(SHAPE, ge::DataType, ge::DataType, bool, const SortConfig&, OUT) { npu::float_rows("Sort", shape, 4).give(most, least); }
inline uint32_t GetSortTmpSize(PLATFORM, uint32_t count, uint32_t) { return 8 * count; }
inline bool GetTopKMaxMinTmpSize(PLATFORM, int32_t inner, int32_t outer, bool, bool indexed, TopKMode mode, bool largest, uint32_t, OUT) {
    most = least = mode == TOPK_NSMALL ? inner * outer * (8 + 4 * !largest + 4 * !indexed) + 32 : inner * (16 + 4 * !indexed);
    return true;
}
inline bool TopKTilingFunc(PLATFORM, int32_t inner, int32_t outer, int32_t k, uint32_t, bool, TopKMode, bool, TopkTiling& t) {
    t.allDataSize = inner * outer, t.innerDataSize = 2 * inner, t.sortRepeat = inner / 32;
    return t.kAlignFourBytes = (k + 7) / 8 * 8, t.kAlignTwoBytes = (k + 15) / 16 * 16, true;
}
}  // namespace AscendC
#undef SHAPE
#undef OUT
#undef PLATFORM
#undef ELEMENTWISE
#undef SOFTMAX
#undef REDUCE
#undef SELECT
#undef ESTIMATED
