// Sorts, merges and the largest k.
#pragma once

namespace AscendC {
constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;
template <class T> struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;
    MrgSortSrcList() = default;
    MrgSortSrcList(NPU_L<T>& a, NPU_L<T>& b, NPU_L<T>& c, NPU_L<T>& d) : src1(a), src2(b), src3(c), src4(d) {}
};
struct MrgSort4Info {
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    int64_t validBit = 0, repeatTimes = 1;
    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t* n, bool suspends, int64_t valid, int64_t repeats)
        : elementLengths{n[0], n[1], n[2], n[3]}, ifExhaustedSuspension(suspends), validBit(valid), repeatTimes(repeats) {}
};
struct TopKInfo { int32_t outter = 1, inner, n; };

// In elements of T, as a sorted entry has 8 bytes.
template <class T> constexpr uint32_t GetSortLen(uint32_t count) { return count * (8 / sizeof(T)); }
template <class T> constexpr uint32_t GetSortOffset(uint32_t offset) { return GetSortLen<T>(offset); }

template <class T> void Sort32(NPU_L<T>& dst, NPU_L<T>& scores, NPU_L<uint32_t>& indices, int32_t repeats, NPU_AT) {
    npu::library(npu::op::Sort32, at, {dst, scores, indices, repeats, false});
}
template <class T, bool WHOLE> void Sort(NPU_L<T>& dst, NPU_L<T>& scores, NPU_L<uint32_t>& indices, NPU_L<T>& tmp, int32_t repeats, NPU_AT) {
    npu::library(npu::op::Sort, at, {dst, scores, indices, repeats, WHOLE}, tmp.operand(tmp.bytes));
}
// The A2 sorts scores as they lie, so this only names them.
template <class T> void Concat(LocalTensor<T>& concat, NPU_L<T>& src, NPU_L<T>&, int32_t) { concat = src; }
template <class T> void Extract(NPU_L<T>& scores, NPU_L<uint32_t>& indices, NPU_L<T>& sorted, int32_t repeats, NPU_AT) {
    npu::library(npu::op::Extract, at, {scores, indices, sorted, repeats});
}

template <class T> void MrgSort(NPU_L<T>& dst, const MrgSortSrcList<T>& s, const MrgSort4Info& p, NPU_AT) {
    const uint16_t* n = p.elementLengths;
    npu::library(npu::op::MrgSort, at, {dst, s.src1, s.src2, s.src3, s.src4, n[0], n[1], n[2], n[3], p.validBit, p.ifExhaustedSuspension, p.repeatTimes});
}
inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d, NPU_AT) {
    const int64_t taken = npu::library(npu::op::GetMrgSortResult, at, {});
    a = taken, b = taken >> 16, c = taken >> 32, d = taken >> 48;
}
template <class T, bool SUSPENDS = false>
void MrgSort(NPU_L<T>& dst, const MrgSortSrcList<T>& lists, const uint16_t* lengths, uint32_t* taken, uint16_t valid, int32_t repeats, NPU_AT) {
    MrgSort(dst, lists, MrgSort4Info(lengths, SUSPENDS, valid, repeats), at);
    if constexpr (SUSPENDS) {
        uint16_t n[4];
        GetMrgSortResult(n[0], n[1], n[2], n[3], at);
        for (int i = 0; i < 4; ++i) taken[i] = n[i];
    }
}

#define NPU_TOP(TMP, SCRATCH)                                                                                  \
    template <class T, bool INDEXED = false, bool FINISHES = false, bool = false, TopKMode MODE = TopKMode::TOPK_NORMAL> \
    void TopK(NPU_L<T>& dst, NPU_L<int32_t>& dstIndex, NPU_L<T>& src, NPU_L<int32_t>& srcIndex, NPU_L<bool>& finished, \
              TMP() int32_t k, const TopkTiling&, const TopKInfo& p, bool largest = true, NPU_AT) {            \
        npu::library(npu::op::TopK, at, {dst, dstIndex, src, npu::when(INDEXED, srcIndex), npu::when(FINISHES, finished), k, \
                                         p.outter, p.inner, p.n, MODE == TopKMode::TOPK_NSMALL, largest}, SCRATCH); \
    }
NPU_WITH_AND_WITHOUT_TMP(NPU_TOP)
}  // namespace AscendC
