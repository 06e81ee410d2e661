// Gathers, broadcasts of blocks, indices and transposes.
#pragma once

namespace AscendC {
struct BrcbRepeatParams {
    int64_t dstBlkStride = 1, dstRepStride = 8;
    BrcbRepeatParams() = default;
    constexpr BrcbRepeatParams(int64_t block, int64_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
};
struct GatherRepeatParams : BrcbRepeatParams { using BrcbRepeatParams::BrcbRepeatParams; };
struct GatherMaskParams {
    int64_t src0BlockStride = 1, repeatTimes = 0, src0RepeatStride = 8, src1RepeatStride = 8;
    GatherMaskParams() = default;
    constexpr GatherMaskParams(int64_t block, int64_t repeats, int64_t repeat0, int64_t repeat1)
        : src0BlockStride(block), repeatTimes(repeats), src0RepeatStride(repeat0), src1RepeatStride(repeat1) {}
};
struct TransDataTo5HDParams {
    bool dstHighHalf = false, srcHighHalf = false;
    int64_t repeatTimes = 1, dstRepStride = 0, srcRepStride = 0;
    TransDataTo5HDParams() = default;
    constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, int64_t repeats, int64_t dstRep, int64_t srcRep)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(repeats), dstRepStride(dstRep), srcRepStride(srcRep) {}
};

template <class T> void Gather(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint32_t>& offsets, uint32_t base, int64_t count, NPU_AT) {
    npu::send(npu::op::Gather, at, {base}, npu::counted(count), 0, dst.operand(), src.operand(), offsets.operand());
}
template <class T> void Gather(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint32_t>& offsets, uint32_t base, NPU_REPEATS, int64_t dstRepStride, NPU_AT) {
    npu::send(npu::op::Gather, at, {base}, mask.over(repeats), 0, dst.operand(1, dstRepStride), src.operand(), offsets.operand());
}
template <class T> void Gatherb(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<uint32_t>& offsets, int64_t repeats, const GatherRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Gatherb, at, {}, {0, 0, 0, repeats}, 0, NPU_TARGET_STRIDES, src.operand(), offsets.operand());
}
template <class T> void Brcb(NPU_L<T>& dst, NPU_L<T>& src, int64_t repeats, const BrcbRepeatParams& p, NPU_AT) {
    npu::send(npu::op::Brcb, at, {}, {0, 0, 0, repeats}, 0, NPU_TARGET_STRIDES, src.operand());
}

#define NPU_GATHER_MASK(pattern, bits)                                                                         \
    kept = npu::send(npu::op::GatherMask, at, {pattern, counted}, {0, mask, 0, p.repeatTimes}, 0, dst.operand(), \
                     src.operand(p.src0BlockStride, p.src0RepeatStride), bits).result
template <class T, class U>
void GatherMask(NPU_L<T>& dst, NPU_L<T>& src, NPU_L<U>& bits, bool counted, uint32_t mask, const GatherMaskParams& p, uint64_t& kept, NPU_AT) {
    NPU_GATHER_MASK(0, bits.operand(1, p.src1RepeatStride));
}
template <class T>
void GatherMask(NPU_L<T>& dst, NPU_L<T>& src, uint8_t pattern, bool counted, uint32_t mask, const GatherMaskParams& p, uint64_t& kept, NPU_AT) {
    NPU_GATHER_MASK(pattern, npu::none);
}

template <class T> void CreateVecIndex(NPU_L<T>& dst, npu::Scalar<T> first, int64_t count, NPU_AT) {
    npu::send(npu::op::CreateVecIndex, at, {npu::bits_of(T(1))}, npu::counted(count), npu::bits_of(first), dst.operand());
}
template <class T> void CreateVecIndex(NPU_L<T>& dst, npu::Scalar<T> first, NPU_REPEATS, int64_t blockStride, int64_t repeatStride, NPU_AT) {
    npu::send(npu::op::CreateVecIndex, at, {npu::bits_of(T(1))}, mask.over(repeats), npu::bits_of(first), dst.operand(blockStride, repeatStride));
}
template <class T> void ArithProgression(NPU_L<T>& dst, npu::Scalar<T> first, npu::Scalar<T> step, int64_t count, NPU_AT) {
    npu::send(npu::op::ArithProgression, at, {npu::bits_of(step)}, npu::counted(count), npu::bits_of(first), dst.operand());
}
template <class T> void Arange(NPU_L<T>& dst, npu::Scalar<T> first, npu::Scalar<T> step, int64_t count, NPU_AT) {
    ArithProgression(dst, first, step, count, at);
}

template <class T> void Transpose(NPU_L<T>& dst, NPU_L<T>& src, NPU_AT) {
    npu::send(npu::op::Transpose, at, {}, npu::no_lanes, 0, dst.operand(), src.operand());
}
template <class T> void TransDataTo5HD(const uint64_t* targets, const uint64_t* sources, const TransDataTo5HDParams& p, NPU_AT) {
    uint64_t pointers[32];
    for (int i = 0; i < 16; ++i) pointers[i] = targets[i], pointers[16 + i] = sources[i];
    npu::send(npu::op::TransDataTo5HD, at, {int64_t(pointers), p.dstHighHalf, p.srcHighHalf}, {0, 0, 0, p.repeatTimes}, 0,
              LocalTensor<T>().operand(1, p.dstRepStride), LocalTensor<T>().operand(1, p.srcRepStride));
}
template <class T> void TransDataTo5HD(NPU_L<T> (&targets)[16], NPU_L<T> (&sources)[16], const TransDataTo5HDParams& p, NPU_AT) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = targets[i].GetPhyAddr(), from[i] = sources[i].GetPhyAddr();
    TransDataTo5HD<T>(to, from, p, at);
}
template <class T> void TransDataTo5HD(NPU_L<uint64_t>& targets, NPU_L<uint64_t>& sources, const TransDataTo5HDParams& p, NPU_AT) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = targets.GetValue(i, at), from[i] = sources.GetValue(i, at);
    TransDataTo5HD<T>(to, from, p, at);
}
}  // namespace AscendC
