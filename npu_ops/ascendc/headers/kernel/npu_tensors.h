// LocalTensor and GlobalTensor, and what the scalar unit does with them.
#pragma once

namespace AscendC {
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };
enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
enum class CacheRwMode { READ = 1, WRITE, RW };

struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[8] = {}, originalShape[8] = {};
    DataFormat dataFormat = DataFormat::ND;
    ShapeInfo() = default;
    ShapeInfo(uint8_t rank, const uint32_t* extents, DataFormat format = DataFormat::ND)
        : ShapeInfo(rank, extents, rank, extents, format) {}
    ShapeInfo(uint8_t rank, const uint32_t* extents, uint8_t originalRank, const uint32_t* originals, DataFormat format)
        : shapeDim(rank), originalShapeDim(originalRank), dataFormat(format) {
        for (int i = 0; i < rank && i < 8; ++i) shape[i] = extents[i];
        for (int i = 0; i < originalRank && i < 8; ++i) originalShape[i] = originals[i];
    }
};
}  // namespace AscendC

namespace npu {
// Tensors are copied all the time, so their rare shapes are kept apart.
inline AscendC::ShapeInfo shapes[256];
inline uint8_t last_shape;
struct Shaped {
    uint8_t shape = 0;
    void SetShapeInfo(const AscendC::ShapeInfo& info) { shapes[shape = last_shape = last_shape % 255 + 1] = info; }
    AscendC::ShapeInfo GetShapeInfo() const { return shapes[shape]; }
};
}  // namespace npu

namespace AscendC {
template <class T> struct LocalTensor : npu::Shaped {
    using PrimType = T;
    TPosition position = TPosition::VECCALC;
    int32_t slot = 0, tag = 0;
    int64_t address = 0, bytes = 0;

    LocalTensor() = default;
    LocalTensor(int64_t address, int64_t slot, int64_t bytes, TPosition position)
        : position(position), slot(slot), address(address), bytes(bytes) {}
    LocalTensor(TPosition position, uint32_t address, uint32_t count, NPU_AT)
        : position(position), address(address), bytes(count * npu::width_of<T> / 8) {
        slot = npu::send(npu::op::LocalTensor, at, address, bytes, false).result;
    }

    LocalTensor operator[](int64_t offset) const {
        const int64_t skipped = int32_t(offset) * npu::width_of<T> >> 3;
        return {address + skipped, slot, bytes - skipped, position};
    }
    template <class U> LocalTensor<U> ReinterpretCast() const { return {address, slot, bytes, position}; }
    template <class U> void SetAddrWithOffset(const LocalTensor<U>& other, uint32_t offset) {
        *this = other[offset].template ReinterpretCast<T>();
    }
    T GetValue(uint32_t index, NPU_AT) const {
        return npu::value_of<T>(npu::send(npu::op::GetValue, at, address + int32_t(index) * sizeof(T), slot, npu::type_of<T>).args[3]);
    }
    template <class U> void SetValue(uint32_t index, U value, NPU_AT) const {
        npu::send(npu::op::SetValue, at, address + int32_t(index) * sizeof(T), slot, npu::type_of<T>, npu::bits_of(T(value)));
    }
    T& operator()(uint32_t index) const { return *(T*)npu::element(GetPhyAddr(index), npu_ub, slot + 1); }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return npu_ub + (*this)[offset].address; }
    uint32_t GetSize() const { return bytes * 8 / npu::width_of<T>; }
    uint32_t GetLength() const { return bytes; }
    void SetSize(uint32_t count) { bytes = count * npu::width_of<T> / 8; }
    void SetBufferLen(uint32_t length) { bytes = length; }
    int32_t GetPosition() const { return int32_t(position); }
    void SetUserTag(int32_t value) { tag = value; }
    int32_t GetUserTag() const { return tag; }

    npu::Operand operand(int64_t block_stride = npu::layout::PACKED, int64_t repeat_stride = 0) const {
        return {address, slot, npu::type_of<T>, block_stride, repeat_stride};
    }
};

template <class T> struct GlobalTensor : npu::Shaped {
    using PrimType = T;
    int64_t address = 0, base = 0;  // `base` says which tensor is meant, however far `address` strays
    uint64_t count = 0;

    void SetGlobalBuffer(const T* pointer, uint64_t size = 0) { address = base = int64_t(pointer), count = size; }
    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor moved = *this;
        moved.address += npu::width_of<T> == 4 ? offset / 2 : offset * sizeof(T), moved.count -= offset;
        return moved;
    }
    template <class U> GlobalTensor<U> ReinterpretCast() const { return {{}, address, base, count * sizeof(T) / sizeof(U)}; }
    T GetValue(uint64_t index, NPU_AT) const {
        return npu::value_of<T>(npu::send(npu::op::GlobalGetValue, at, address + index * sizeof(T), base, npu::type_of<T>).args[3]);
    }
    void SetValue(uint64_t index, T value, NPU_AT) const {
        npu::send(npu::op::GlobalSetValue, at, address + index * sizeof(T), base, npu::type_of<T>, npu::bits_of(value));
    }
    T& operator()(uint64_t index) const { return *(T*)npu::element((*this)[index].address, base, 0); }
    T* GetPhyAddr(uint64_t offset = 0) const { return (T*)(*this)[offset].address; }
    uint64_t GetSize() const { return count; }
    template <CacheRwMode = CacheRwMode::RW> void SetL2CacheHint(CacheMode) {}

    npu::Operand operand(int64_t block_stride = npu::layout::PACKED, int64_t repeat_stride = 0) const {
        return {address, base, npu::type_of<T>, block_stride, repeat_stride};
    }
};

template <class T> T ReadGmByPassDCache(T* pointer, NPU_AT) {
    return npu::value_of<T>(npu::send(npu::op::ReadGmByPassDCache, at, int64_t(pointer), int64_t(pointer), npu::type_of<T>).args[3]);
}
template <class T> void WriteGmByPassDCache(T* pointer, npu::Scalar<T> value, NPU_AT) {
    npu::send(npu::op::WriteGmByPassDCache, at, int64_t(pointer), int64_t(pointer), npu::type_of<T>, npu::bits_of(value));
}
template <class T, CacheLine WHICH, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, NPU_AT) {
    npu::send(npu::op::DataCacheCleanAndInvalid, at, WHICH == CacheLine::SINGLE_CACHE_LINE ? tensor.address : -1);
}
template <class T, CacheLine, DcciDst> void DataCacheCleanAndInvalid(const LocalTensor<T>&) {}

template <class T, template <class> class Tensor>
void DumpTensor(const Tensor<T>& tensor, uint32_t desc, uint32_t count, const ShapeInfo& info = {}, NPU_AT) {
    const bool in_gm = std::is_same_v<Tensor<T>, GlobalTensor<T>>;
    const uint32_t* shape = info.shape;
    npu::send(npu::op::DumpTensor, at, {desc, count, in_gm, info.shapeDim, shape[0], shape[1], shape[2], shape[3]},
              npu::no_lanes, 0, tensor.operand());
}
template <class Tensor> void DumpAccChkPoint(const Tensor& tensor, uint32_t desc, uint32_t first, uint32_t count, NPU_AT) {
    DumpTensor(tensor[first], desc, count, {}, at);
}
}  // namespace AscendC
