// Copies. A parameter is wider here than on the device, so that the machine sees it wrap.
#pragma once

namespace AscendC {
struct DataCopyParams {
    int64_t blockCount, blockLen;
    union { int64_t srcStride, srcGap; };
    union { int64_t dstStride, dstGap; };
    constexpr DataCopyParams() : DataCopyParams(1, 0, 0, 0) {}
    constexpr DataCopyParams(int64_t count, int64_t length, int64_t source, int64_t target)
        : blockCount(count), blockLen(length), srcStride(source), dstStride(target) {}
};
struct DataCopyExtParams {
    int64_t blockCount = 1, blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
    DataCopyExtParams() = default;
    constexpr DataCopyExtParams(int64_t count, int64_t length, int64_t source, int64_t target, int64_t)
        : blockCount(count), blockLen(length), srcStride(source), dstStride(target) {}
};
template <class T> struct DataCopyPadExtParams {
    bool isPad = false;
    int64_t leftPadding = 0, rightPadding = 0;
    T paddingValue = {};
    DataCopyPadExtParams() = default;
    constexpr DataCopyPadExtParams(bool isPad, int64_t left, int64_t right, T value)
        : isPad(isPad), leftPadding(left), rightPadding(right), paddingValue(value) {}
};
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> { using DataCopyPadExtParams::DataCopyPadExtParams; };
enum class PaddingMode : uint8_t { Normal };

#define NPU_COPIES(Target, Source, ROUTE)                                                                          \
    template <class T> void DataCopy(const Target<T>& dst, const Source<T>& src, int64_t count, NPU_AT) {          \
        npu::send(npu::op::DataCopy, at, {npu::copy::COUNT, npu::route::ROUTE, 1, count}, npu::no_lanes, 0,        \
                  dst.operand(), src.operand());                                                                   \
    }                                                                                                              \
    template <class T> void DataCopy(const Target<T>& dst, const Source<T>& src, const DataCopyParams& p, NPU_AT) { \
        npu::send(npu::op::DataCopy, at, {npu::copy::BLOCKS, npu::route::ROUTE, p.blockCount, p.blockLen},         \
                  npu::no_lanes, 0, dst.operand(0, p.dstStride), src.operand(0, p.srcStride));                     \
    }
NPU_COPIES(LocalTensor, GlobalTensor, LOAD)
NPU_COPIES(GlobalTensor, LocalTensor, STORE)
NPU_COPIES(LocalTensor, LocalTensor, WITHIN)

#define NPU_PADDED_LOAD(Params, Pads, FORM)                                                                        \
    template <class T, PaddingMode = PaddingMode::Normal>                                                          \
    void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& p, const Pads& pads, NPU_AT) { \
        const npu::Arguments arguments{npu::copy::FORM, npu::route::LOAD, p.blockCount, p.blockLen, pads.isPad,    \
                                       pads.leftPadding, pads.rightPadding, npu::bits_of(pads.paddingValue)};      \
        npu::send(npu::op::DataCopyPad, at, arguments, npu::no_lanes, 0, dst.operand(0, p.dstStride),              \
                  src.operand(0, p.srcStride));                                                                    \
    }
NPU_PADDED_LOAD(DataCopyExtParams, DataCopyPadExtParams<npu::Scalar<T>>, PADDED)
NPU_PADDED_LOAD(DataCopyParams, DataCopyPadParams, SHORT_PADDED)

#define NPU_PADDED_STORE(Params, FORM)                                                                             \
    template <class T, PaddingMode = PaddingMode::Normal>                                                          \
    void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& p, NPU_AT) {             \
        npu::send(npu::op::DataCopyPad, at, {npu::copy::FORM, npu::route::STORE, p.blockCount, p.blockLen},        \
                  npu::no_lanes, 0, dst.operand(0, p.dstStride), src.operand(0, p.srcStride));                     \
    }
NPU_PADDED_STORE(DataCopyExtParams, PADDED)
NPU_PADDED_STORE(DataCopyParams, SHORT_PADDED)

template <class T, TPosition = TPosition::MAX> void SetPadValue(T value, NPU_AT) { npu::send(npu::op::SetPadValue, at, npu::bits_of(value)); }

#define NPU_ATOMIC(Name) template <class T> void Name(NPU_AT) { npu::send(npu::op::Name, at, npu::type_of<T>); }
NPU_ATOMIC(SetAtomicAdd) NPU_ATOMIC(SetAtomicMax) NPU_ATOMIC(SetAtomicMin) NPU_ATOMIC(SetAtomicType)
inline void SetAtomicNone(NPU_AT) { npu::send(npu::op::SetAtomicNone, at); }
inline void DisableDmaAtomic(NPU_AT) { SetAtomicNone(at); }

template <class T> void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, npu::Scalar<T> value, NPU_AT) {
    npu::send(npu::op::InitGlobalMemory, at, {int64_t(count)}, npu::no_lanes, npu::bits_of(value), dst.operand());
}
template <class T> void Fill(const GlobalTensor<T>& dst, uint64_t count, npu::Scalar<T> value, NPU_AT) { InitGlobalMemory(dst, count, value, at); }
template <class T> void InitOutput(const GlobalTensor<T>& dst, uint64_t count, npu::Scalar<T> value = 0, NPU_AT) { InitGlobalMemory(dst, count, value, at); }
}  // namespace AscendC
