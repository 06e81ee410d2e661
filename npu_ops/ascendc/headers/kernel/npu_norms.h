// Normalization.
#pragma once

namespace AscendC {
struct LayerNormConfig { bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false, isOutputRstd = true; };
struct LayerNormPara { uint32_t aLength, rLength, rLengthWithPadding; };
struct LayerNormGradShapeInfo { DataFormat dataFormat = DataFormat::ND; };
struct NormalizeConfig {
    ReducePattern reducePattern = ReducePattern::AR;
    int32_t aLength = -1;
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};
struct NormalizePara { uint32_t aLength, rLength, rLengthWithPadding; };
struct WelfordUpdateConfig { bool isInplace = false; };
struct WelfordUpdateParam { uint32_t rnLength, abLength, abComputeLength; float nRec; };
struct WelfordFinalizeConfig { bool isCorrection = false; };
struct WelfordFinalizePara {
    uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
    float abRec, rRec, rRecWithCorrection;
};
inline constexpr LayerNormConfig LNCFG_NORM;
inline constexpr NormalizeConfig NLCFG_NORM, NLCFG_NOBETA{ReducePattern::AR, -1, true},
    NLCFG_NOGAMMA{ReducePattern::AR, -1, false, true}, NLCFG_NOOPT{ReducePattern::AR, -1, true, true};
inline constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG;
inline constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG;

#define NPU_BSH t.bLength * t.sLength, t.hLength, t.originalHLength
#define NPU_AR p.aLength, p.rLengthWithPadding, p.rLength
#define NPU_WEIGHTS npu::when(!CONFIG.isNoGamma, gamma), npu::when(!CONFIG.isNoBeta, beta)
#define NPU_REUSED npu::when(REUSE && sizeof(T) == 4, src)
#define NPU_WELFORD_LANES p.abLength, p.rnLength, p.headCount, p.headCountLength, p.tailCount, p.abRec, p.rRec, \
                          CONFIG.isCorrection ? p.rRecWithCorrection : p.rRec

#define NPU_NORMS(TMP, SCRATCH)                                                                                \
    template <class T, bool REUSE = false>                                                                     \
    void LayerNorm(NPU_L<T>& dst, NPU_L<T>& mean, NPU_L<T>& variance, NPU_L<T>& src, NPU_L<T>& gamma, NPU_L<T>& beta, \
                   TMP() npu::Scalar<T> epsilon, const LayerNormTiling& t, NPU_AT) {                           \
        npu::library(npu::op::LayerNorm, at, {dst, mean, variance, src, npu::none, gamma, beta, 1.0f, epsilon, NPU_BSH}, SCRATCH, NPU_REUSED); \
    }                                                                                                          \
    template <class U, class T, bool = false, const LayerNormConfig& CONFIG = LNCFG_NORM>                      \
    void LayerNorm(NPU_L<T>& dst, NPU_L<float>& mean, NPU_L<float>& rstd, NPU_L<T>& src, NPU_L<U>& gamma, NPU_L<U>& beta, \
                   float epsilon, TMP() const LayerNormPara& p, const LayerNormSeparateTiling&, NPU_AT) {      \
        npu::library(npu::op::LayerNormWithRstd, at, {dst, mean, npu::none, rstd, src, NPU_WEIGHTS, epsilon, CONFIG.isOutputRstd, NPU_AR}, SCRATCH); \
    }                                                                                                          \
    template <class U, class T, bool = false, const NormalizeConfig& CONFIG = NLCFG_NORM>                      \
    void Normalize(NPU_L<T>& dst, NPU_L<float>& rstd, NPU_L<float>& mean, NPU_L<float>& variance, NPU_L<T>& src, \
                   NPU_L<U>& gamma, NPU_L<U>& beta, TMP() float epsilon, const NormalizePara& p, NPU_AT) {     \
        npu::library(npu::op::Normalize, at, {dst, mean, variance, rstd, src, NPU_WEIGHTS, epsilon, true, NPU_AR}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool REUSE = false, bool = false>                                                       \
    void DeepNorm(NPU_L<T>& dst, NPU_L<T>& mean, NPU_L<T>& rstd, NPU_L<T>& src, NPU_L<T>& gx, NPU_L<T>& beta, NPU_L<T>& gamma, \
                  TMP() npu::Scalar<T> alpha, npu::Scalar<T> epsilon, const DeepNormTiling& t, NPU_AT) {       \
        npu::library(npu::op::DeepNorm, at, {dst, mean, rstd, src, gx, gamma, beta, alpha, epsilon, NPU_BSH}, SCRATCH, NPU_REUSED); \
    }                                                                                                          \
    template <class T, bool = false>                                                                           \
    void RmsNorm(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& gamma, TMP() npu::Scalar<T> epsilon, const RmsNormTiling& t, NPU_AT) { \
        npu::library(npu::op::RmsNorm, at, {dst, src, gamma, epsilon, NPU_BSH}, SCRATCH);                      \
    }                                                                                                          \
    template <class T, bool REUSE = false>                                                                     \
    void GroupNorm(NPU_L<T>& dst, NPU_L<T>& mean, NPU_L<T>& variance, NPU_L<T>& src, NPU_L<T>& gamma, NPU_L<T>& beta, \
                   TMP() npu::Scalar<T> epsilon, const GroupNormTiling& t, NPU_AT) {                           \
        npu::library(npu::op::GroupNorm, at, {dst, mean, variance, src, gamma, beta, epsilon, t.n, t.g, t.d, t.hwAlignSize, t.hw}, SCRATCH, NPU_REUSED); \
    }                                                                                                          \
    template <class T, bool = false, bool = false>                                                             \
    void BatchNorm(NPU_L<T>& dst, NPU_L<T>& mean, NPU_L<T>& variance, NPU_L<T>& src, NPU_L<T>& gamma, NPU_L<T>& beta, \
                   TMP() npu::Scalar<T> epsilon, const BatchNormTiling& t, NPU_AT) {                           \
        npu::library(npu::op::BatchNorm, at, {dst, mean, variance, src, gamma, beta, epsilon, t.originalBLength, t.meanVarSize}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool = false>                                                                           \
    void LayerNormGrad(NPU_L<T>& dx, NPU_L<T>& normalized, NPU_L<T>& dy, NPU_L<T>& src, NPU_L<T>& variance, NPU_L<T>& mean, NPU_L<T>& gamma, \
                       TMP() npu::Scalar<T> epsilon, const LayerNormGradTiling& t, const LayerNormGradShapeInfo& = {}, NPU_AT) { \
        npu::library(npu::op::LayerNormGrad, at, {dx, normalized, dy, src, variance, mean, gamma, epsilon, NPU_BSH}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool = false>                                                                           \
    void LayerNormGradBeta(NPU_L<T>& dgamma, NPU_L<T>& dbeta, NPU_L<T>& normalized, NPU_L<T>& dy, TMP() const LayerNormGradBetaTiling& t, NPU_AT) { \
        npu::library(npu::op::LayerNormGradBeta, at, {dgamma, dbeta, normalized, dy, t.bLength * t.sLength, t.hLength}, SCRATCH); \
    }                                                                                                          \
    template <class T, class U, bool = false, const WelfordUpdateConfig& CONFIG = WFUPDATE_DEFAULT_CFG>        \
    void WelfordUpdate(NPU_L<U>& mean, NPU_L<U>& squares, NPU_L<U>& inMean, NPU_L<U>& inSquares, NPU_L<T>& src, \
                       TMP() const WelfordUpdateParam& p, NPU_AT) {                                            \
        npu::library(npu::op::WelfordUpdate, at, {mean, squares, inMean, inSquares, src, p.abComputeLength, CONFIG.isInplace * p.abLength, p.nRec}, SCRATCH); \
    }                                                                                                          \
    template <bool = false, const WelfordFinalizeConfig& CONFIG = WFFINALIZE_DEFAULT_CFG>                      \
    void WelfordFinalize(NPU_L<float>& mean, NPU_L<float>& variance, NPU_L<float>& inMean, NPU_L<float>& inSquares, \
                         TMP() const WelfordFinalizePara& p, NPU_AT) {                                         \
        npu::library(npu::op::WelfordFinalize, at, {mean, variance, inMean, inSquares, npu::none, NPU_WELFORD_LANES}, SCRATCH); \
    }                                                                                                          \
    template <bool = false, const WelfordFinalizeConfig& CONFIG = WFFINALIZE_DEFAULT_CFG>                      \
    void WelfordFinalize(NPU_L<float>& mean, NPU_L<float>& variance, NPU_L<float>& inMean, NPU_L<float>& inSquares, \
                         NPU_L<int32_t>& counts, TMP() const WelfordFinalizePara& p, NPU_AT) {                 \
        npu::library(npu::op::WelfordFinalize, at, {mean, variance, inMean, inSquares, counts, NPU_WELFORD_LANES}, SCRATCH); \
    }
NPU_WITH_AND_WITHOUT_TMP(NPU_NORMS)
}  // namespace AscendC
