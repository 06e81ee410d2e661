// Reductions and running sums along an axis.
#pragma once

namespace AscendC {
namespace Pattern::Reduce {
struct AR { static constexpr bool across = true; };
struct RA { static constexpr bool across = false; };
}  // namespace Pattern::Reduce

struct SumParams { uint32_t outter = 1, inner, n; };
struct MeanParams { uint32_t outter = 1, inner, n; };
enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };
struct CumSumConfig {
    bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
    CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE;
};
struct CumSumInfo { uint32_t outter = 0, inner = 0; };
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};

#define NPU_REDUCE_ALONG(TMP, SCRATCH, Name, Op)                                                               \
    template <class T, class Axes, bool REUSE = false>                                                         \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, TMP() const uint32_t* shape, bool, NPU_AT) {                       \
        npu::library(npu::op::Op, at, {dst, src, shape[0], shape[1], Axes::across}, SCRATCH, npu::when(REUSE, src)); \
    }
#define NPU_FOLDS(TMP, SCRATCH)                                                                                \
    NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceSum, ReduceSumAlong) NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceMean, ReduceMean) \
    NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceMax, ReduceMaxAlong) NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceMin, ReduceMinAlong) \
    NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceAny, ReduceAny) NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceAll, ReduceAll)  \
    NPU_REDUCE_ALONG(TMP, SCRATCH, ReduceProd, ReduceProd)                                                     \
    template <class T, int32_t = -1, bool = false, bool = false>                                               \
    void Sum(NPU_L<T>& dst, NPU_L<T>& src, TMP() const SumParams& p, NPU_AT) {                                 \
        npu::library(npu::op::Sum, at, {dst, src, p.outter, p.inner, p.n, false}, SCRATCH);                    \
    }                                                                                                          \
    template <class T, class Wide = T, bool = false, bool = false, int32_t = -1>                               \
    void Mean(NPU_L<T>& dst, NPU_L<T>& src, TMP() const MeanParams& p, NPU_AT) {                               \
        npu::library(npu::op::Mean, at, {dst, src, p.outter, p.inner, p.n, sizeof(Wide) == 4}, SCRATCH);       \
    }                                                                                                          \
    template <class T, const CumSumConfig& CONFIG = defaultCumSumConfig>                                       \
    void CumSum(NPU_L<T>& dst, NPU_L<T>& lastRow, NPU_L<T>& src, TMP() const CumSumInfo& p, NPU_AT) {          \
        npu::library(npu::op::CumSum, at, {dst, npu::when(CONFIG.outputLastRow, lastRow), src, p.outter, p.inner, CONFIG.isLastAxis}, SCRATCH); \
    }                                                                                                          \
    template <class T, bool = false> void ReduceXorSum(NPU_L<T>& dst, NPU_L<T>& src0, NPU_L<T>& src1, TMP() uint32_t count, NPU_AT) { \
        npu::library(npu::op::ReduceXorSum, at, {dst, src0, src1, count}, SCRATCH);                            \
    }
NPU_WITH_AND_WITHOUT_TMP(NPU_FOLDS)

template <class T> void GetReduceMaxMinCount(T& value, T& index, NPU_AT) {
    const int64_t bits = npu::library(npu::op::GetReduceMaxMinCount, at, {});
    value = npu::value_of<T>(bits), index = npu::value_of<T>(bits >> 32);
}
template <class T> void GetReduceMaxMinCount(T& value, NPU_AT) { T index; GetReduceMaxMinCount(value, index, at); }
template <class T> void GetReduceRepeatMaxMinSpr(T& value, T& index, NPU_AT) { GetReduceMaxMinCount(value, index, at); }
}  // namespace AscendC
