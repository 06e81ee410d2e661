// Softmax and its kin.
#pragma once

namespace AscendC {
struct SoftMaxShapeInfo { uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0; };
enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };
struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0, oriSrcK = 0;
    SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;

// A kernel's own tiling leaves the split to the call.
constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape, uint32_t, uint32_t, uint32_t, bool = false,
                                                 bool = false, bool = false, bool = false) {
    SoftMaxTiling tiling;
    tiling.srcM = shape.srcM, tiling.srcK = shape.srcK, tiling.srcSize = shape.srcM * shape.srcK;
    return tiling;
}
}  // namespace AscendC

namespace npu {
// The shape comes from the first that has one: the config, the argument, the tensor, the tiling.
struct SoftmaxRows {
    int64_t count, pitch, length, at_once, fractal, bare;
    template <class T, class Tiling>
    SoftmaxRows(const AscendC::LocalTensor<T>& source, const Tiling& tiling, AscendC::SoftMaxShapeInfo shape, bool fractal,
                const AscendC::SoftmaxConfig& config = {}, bool bare = false) : fractal(fractal), bare(bare) {
        const AscendC::ShapeInfo info = source.GetShapeInfo();
        if (config.oriSrcM && config.oriSrcK) {
            shape = {config.oriSrcM, AscendC::AlignUp(config.oriSrcK, 32 / sizeof(T)), config.oriSrcM, config.oriSrcK};
        } else if (!(shape.srcM && shape.srcK) && info.shapeDim && info.originalShapeDim) {
            shape = {1, info.shape[(info.shapeDim - 1) & 7], 0, info.originalShape[(info.originalShapeDim - 1) & 7]};
            for (int i = 0; i < ((info.shapeDim - 1) & 7); ++i) shape.srcM *= info.shape[i];
        } else if (!(shape.srcM && shape.srcK)) {
            shape = {tiling.srcM, tiling.srcK, tiling.srcM, tiling.srcK};
        }
        count = shape.srcM, pitch = shape.srcK, length = shape.oriSrcK ? shape.oriSrcK : shape.srcK;
        at_once = tiling.srcM == count && tiling.srcK == pitch ? tiling.splitM : 0;
    }
    operator Given() const { return this; }
};
}  // namespace npu

namespace AscendC {
#define NPU_CONFIG const SoftmaxConfig& CONFIG = SOFTMAX_DEFAULT_CFG
#define NPU_SHAPE const SoftMaxShapeInfo& shape = {}, NPU_AT
#define NPU_ROWS(...) npu::SoftmaxRows(src, tiling, shape, __VA_ARGS__)
#define NPU_FLASH_ROWS NPU_ROWS(NZ, CONFIG, CONFIG.mode == SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC)

// U is the type of the sums and maxima, which may be float for half rows.
#define NPU_SOFTMAX(TMP, SCRATCH)                                                                              \
    template <class T = void, bool = false, bool = false, bool NZ = false, NPU_CONFIG, class R, class U>              \
    void SoftMax(NPU_L<R>& dst, NPU_L<U>& sum, NPU_L<U>& max, NPU_L<R>& src, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) { \
        npu::library(npu::op::SoftMax, at, {dst, sum, max, src, NPU_ROWS(NZ, CONFIG)}, SCRATCH);               \
    }                                                                                                          \
    template <class T, bool = false, bool = false, NPU_CONFIG>                                                 \
    void SoftMax(NPU_L<T>& dst, NPU_L<T>& src, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) {                 \
        npu::library(npu::op::SoftMax, at, {dst, npu::none, npu::none, src, NPU_ROWS(false, CONFIG)}, SCRATCH); \
    }                                                                                                          \
    template <class T = void, bool = false, bool = false, bool NZ = false, NPU_CONFIG, class R, class U>              \
    void SimpleSoftMax(NPU_L<R>& dst, NPU_L<U>& sum, NPU_L<U>& max, NPU_L<R>& src, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) { \
        npu::library(npu::op::SimpleSoftMax, at, {dst, sum, max, src, NPU_ROWS(NZ, CONFIG)}, SCRATCH);         \
    }                                                                                                          \
    template <class T = void, bool = false, bool = false, class R, class U>                                           \
    void SoftmaxFlash(NPU_L<R>& dst, NPU_L<U>& sum, NPU_L<U>& max, NPU_L<R>& src, NPU_L<R>& expMax, NPU_L<U>& inSum, \
                      NPU_L<U>& inMax, TMP() const SoftMaxTiling& tiling, bool update = false, NPU_SHAPE) {    \
        npu::library(npu::op::SoftmaxFlash, at, {dst, npu::none, sum, max, src, expMax, inSum, inMax, update, NPU_ROWS(false)}, SCRATCH); \
    }                                                                                                          \
    template <class T = void, bool UPDATE = false, bool = false, bool = false, bool NZ = false, NPU_CONFIG, class R, class U> \
    void SoftmaxFlashV2(NPU_L<R>& dst, NPU_L<U>& sum, NPU_L<U>& max, NPU_L<R>& src, NPU_L<R>& expMax, NPU_L<U>& inSum, \
                        NPU_L<U>& inMax, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) {                       \
        npu::library(npu::op::SoftmaxFlashV2, at, {dst, npu::none, sum, max, src, expMax, inSum, inMax, UPDATE, NPU_FLASH_ROWS}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool UPDATE = false, bool = false, bool = false, bool NZ = false, NPU_CONFIG>           \
    void SoftmaxFlashV2(NPU_L<T>& dst, NPU_L<T>& ownMax, NPU_L<T>& sum, NPU_L<T>& max, NPU_L<T>& src, NPU_L<T>& expMax, \
                        NPU_L<T>& inSum, NPU_L<T>& inMax, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) {      \
        if (CONFIG.mode == SoftmaxMode::SOFTMAX_NORMAL) return;                                                \
        npu::library(npu::op::SoftmaxFlashV2, at, {dst, ownMax, sum, max, src, expMax, inSum, inMax, UPDATE, NPU_FLASH_ROWS}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool = false, bool NZ = false>                                                          \
    void SoftmaxGrad(NPU_L<T>& dst, NPU_L<T>& grad, NPU_L<T>& src, TMP() const SoftMaxTiling& tiling, bool front = false, NPU_SHAPE) { \
        npu::library(npu::op::SoftmaxGrad, at, {dst, grad, src, front, NPU_ROWS(NZ)}, SCRATCH);                \
    }                                                                                                          \
    template <class T, bool = false, bool NZ = false>                                                          \
    void SoftmaxGradFront(NPU_L<T>& dst, NPU_L<T>& grad, NPU_L<T>& src, TMP() const SoftMaxTiling& tiling, NPU_SHAPE) { \
        npu::library(npu::op::SoftmaxGradFront, at, {dst, grad, src, true, NPU_ROWS(NZ)}, SCRATCH);            \
    }                                                                                                          \
    template <class T, bool = false> void SwiGLU(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& gate, float beta, TMP() uint32_t count, NPU_AT) { \
        npu::library(npu::op::SwiGLU, at, {dst, src, gate, beta, count}, SCRATCH);                             \
    }                                                                                                          \
    template <class T, bool = false> void SwiGLU(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& gate, float beta, TMP() NPU_AT) { \
        npu::library(npu::op::SwiGLU, at, {dst, src, gate, beta, src.GetSize()}, SCRATCH);                     \
    }
NPU_WITH_AND_WITHOUT_TMP(NPU_SOFTMAX)

template <class T, bool = false, bool NZ = false>
void LogSoftMax(NPU_L<T>& dst, NPU_L<T>& sum, NPU_L<T>& max, NPU_L<T>& src, NPU_TMP() const LogSoftMaxTiling& tiling, NPU_SHAPE) {
    npu::library(npu::op::LogSoftMax, at, {dst, sum, max, src, NPU_ROWS(NZ)}, npu::scratch(tmp));
}
template <class T, class U, bool NZ = false, uint8_t BARE = 0>
bool AdjustSoftMaxRes(NPU_L<T>& src, NPU_L<U>& max, uint32_t from, npu::Scalar<T> to, const SoftMaxShapeInfo& shape, NPU_AT) {
    const SoftMaxTiling tiling;
    return npu::library(npu::op::AdjustSoftMaxRes, at, {src, max, from, to, NPU_ROWS(NZ, {}, BARE)});
}
}  // namespace AscendC
