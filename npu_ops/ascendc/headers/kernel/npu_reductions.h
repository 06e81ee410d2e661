// Reductions over pairs, blocks, repeats or a whole tensor.
#pragma once

namespace AscendC {
enum class ReduceType { SUM = npu::fold::SUM, MAX = npu::fold::MAX, MIN = npu::fold::MIN };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

#define NPU_REDUCE_STRIDES int64_t dstRepStride, int64_t srcBlkStride, int64_t srcRepStride
#define NPU_REDUCE_GROUPS(Name, FOLD, ...)                                                                    \
    template <__VA_ARGS__, bool SET = true>                                                                   \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, NPU_REPEATS, NPU_REDUCE_STRIDES,                                  \
              ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, NPU_AT) {                                   \
        npu::send(npu::op::Name, at, {int64_t(FOLD), int64_t(order)}, mask.over(repeats, SET), 0,             \
                  dst.operand(1, dstRepStride), src.operand(srcBlkStride, srcRepStride));                     \
    }
#define NPU_REDUCE_BY_TYPE(Name) NPU_REDUCE_GROUPS(Name, FOLD, ReduceType FOLD, class T, class = T)
NPU_REDUCE_BY_TYPE(ReducePairElem) NPU_REDUCE_BY_TYPE(ReduceDataBlock) NPU_REDUCE_BY_TYPE(ReduceRepeat)
NPU_REDUCE_GROUPS(WholeReduceSum, ReduceType::SUM, class T)
NPU_REDUCE_GROUPS(WholeReduceMax, ReduceType::MAX, class T)
NPU_REDUCE_GROUPS(WholeReduceMin, ReduceType::MIN, class T)

// These older calls take the repeats before the mask.
#define NPU_REDUCE_BLOCKS(Name, FOLD)                                                                         \
    template <class T, bool SET = true>                                                                       \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, int64_t repeats, const npu::Mask& mask, NPU_REDUCE_STRIDES, NPU_AT) { \
        npu::send(npu::op::Name, at, {npu::fold::FOLD}, mask.over(repeats, SET), 0, dst.operand(1, dstRepStride), \
                  src.operand(srcBlkStride, srcRepStride));                                                   \
    }
NPU_REDUCE_BLOCKS(PairReduceSum, SUM) NPU_REDUCE_BLOCKS(BlockReduceSum, SUM)
NPU_REDUCE_BLOCKS(BlockReduceMax, MAX) NPU_REDUCE_BLOCKS(BlockReduceMin, MIN)

template <class T, bool SET = true> void ReduceSum(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& work, int64_t count, NPU_AT) {
    npu::send(npu::op::ReduceSum, at, {npu::fold::SUM}, npu::counted(count), 0, dst.operand(), src.operand(), work.operand());
}
template <class T> void ReduceSum(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& work, NPU_REPEATS, int64_t srcRepStride, NPU_AT) {
    npu::send(npu::op::ReduceSum, at, {npu::fold::SUM}, mask.over(repeats), 0, dst.operand(), src.operand(1, srcRepStride), work.operand());
}
#define NPU_EXTREME(FOLD) {npu::fold::FOLD, int64_t(indexed ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE)}
#define NPU_REDUCE_EXTREME(Name, FOLD)                                                                        \
    template <class T> void Name(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& work, int64_t count, bool indexed = false, NPU_AT) { \
        npu::send(npu::op::Name, at, NPU_EXTREME(FOLD), npu::counted(count), 0, dst.operand(), src.operand(), work.operand()); \
    }                                                                                                         \
    template <class T>                                                                                        \
    void Name(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<T>& work, NPU_REPEATS, int64_t srcRepStride, bool indexed = false, NPU_AT) { \
        npu::send(npu::op::Name, at, NPU_EXTREME(FOLD), mask.over(repeats), 0, dst.operand(), src.operand(1, srcRepStride), work.operand()); \
    }
NPU_REDUCE_EXTREME(ReduceMax, MAX) NPU_REDUCE_EXTREME(ReduceMin, MIN)

template <class T> T GetAccVal(NPU_AT) { return npu::value_of<T>(npu::send(npu::op::GetAccVal, at).result); }
template <class T> T GetReduceRepeatSumSpr(NPU_AT) { return GetAccVal<T>(at); }
}  // namespace AscendC
