// A dynamic input or output. Its argument points at 64-bit words: the offset of the addresses, then
// for each tensor its rank (and the count, in the high half) and extents, then the addresses.
#pragma once

namespace AscendC {
template <class T> struct TensorDesc {
    uint64_t *shape = nullptr, rank = 0, index = 0;
    uint8_t* data = nullptr;
    void SetShapeAddr(uint64_t* room) { shape = room; }
    uint64_t GetDim() const { return rank; }
    uint64_t GetIndex() const { return index; }
    uint64_t GetShape(uint32_t axis) const { return shape[axis]; }
    T* GetDataPtr() const { return reinterpret_cast<T*>(data); }
    GlobalTensor<T> GetDataObj() const {
        GlobalTensor<T> tensor;
        return tensor.SetGlobalBuffer(GetDataPtr()), tensor;
    }
};

class ListTensorDesc {
    uint64_t* words = nullptr;

public:
    ListTensorDesc() = default;
    ListTensorDesc(void* list, uint32_t = 0, uint32_t = 0) { Init(list); }
    void Init(void* list, uint32_t = 0, uint32_t = 0) { words = static_cast<uint64_t*>(list); }
    uint32_t GetSize() const { return words[1] >> 32; }
    template <class T> T* GetDataPtr(uint32_t index) const { return reinterpret_cast<T*>(words[words[0] / 8 + index]); }
    template <class T> void GetDesc(TensorDesc<T>& found, uint32_t index) const {
        const uint64_t* at = words + 1;
        for (uint32_t i = 0; i < index; i++) at += 1 + uint32_t(*at);
        found.rank = uint32_t(*at), found.index = index, found.data = GetDataPtr<uint8_t>(index);
        for (uint32_t axis = 0; found.shape && axis < found.rank; axis++) found.shape[axis] = at[1 + axis];
    }
};
}  // namespace AscendC
