// The types that an operator's host code sees: shapes, tensors, attributes and the contexts.
#pragma once
#include <algorithm>
#include <array>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <strings.h>
#include <sys/types.h>
#include <unordered_map>
#include <vector>

#include "npu_api_tilings.h"
#include "npu_tiling_key.h"

extern "C" NPU_IMPORT(values) const void* npu_values(int64_t input);

namespace ge {
#define NPU_DTYPE(name, number) DT_##name = number,
#define NPU_FORMAT(name, number) FORMAT_##name = number,
enum DataType { NPU_DTYPES(NPU_DTYPE) };
enum Format { NPU_FORMATS(NPU_FORMAT) };
using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus GRAPH_SUCCESS = 0, SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649, GRAPH_NULL_PTR = 1343225857, PARAM_INVALID = 0x07FFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int32_t kDataTypeSizeBitOffset = 1000;  // a size above it counts bits

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
inline int GetSizeByDataType(DataType type) {
    switch (type) {
        case DT_FLOAT16: case DT_BF16: case DT_INT16: case DT_UINT16: return 2;
        case DT_FLOAT: case DT_INT32: case DT_UINT32: case DT_COMPLEX32: return 4;
        case DT_INT64: case DT_UINT64: case DT_DOUBLE: case DT_COMPLEX64: return 8;
        case DT_COMPLEX128: return 16;
        case DT_INT4: case DT_FLOAT4_E2M1: case DT_FLOAT4_E1M2: return kDataTypeSizeBitOffset + 4;
        case DT_UNDEFINED: case DT_STRING: case DT_MAX: return -1;
        default: return 1;
    }
}
inline int64_t GetSizeInBytes(int64_t count, DataType type) {
    const int size = GetSizeByDataType(type);
    return size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8 : count * size;
}

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& bytes) { return int(bytes = GetSizeByDataType(type)) > 0; }
#define NPU_DTYPE_NAME(name, number) case number: return "DT_" #name;
#define NPU_FORMAT_NAME(name, number) case number: return #name;
    static std::string DataTypeToSerialString(DataType type) { switch (type) { NPU_DTYPES(NPU_DTYPE_NAME) } return "UNDEFINED"; }
    static std::string FormatToSerialString(Format format) { switch (format) { NPU_FORMATS(NPU_FORMAT_NAME) } return "RESERVED"; }
};

struct Shape {
    std::vector<int64_t> dims;
    Shape(std::vector<int64_t> dims = {}) : dims(dims) {}
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return axis < dims.size() ? dims[axis] : 0; }
    std::vector<int64_t> GetDims() const { return dims; }
    int64_t GetShapeSize() const { return dims.empty() ? 0 : std::accumulate(dims.begin(), dims.end(), 1L, std::multiplies<>()); }
};
}  // namespace ge

namespace fe {
struct PlatFormInfos {
    int64_t cubeCores, vectorCores, workspace, memories[8];  // the memories by CoreMemType
    uint32_t GetCoreNum() const { return vectorCores; }
    uint32_t GetCoreNumByType(const std::string& type) const { return type == "VectorCore" ? vectorCores : cubeCores; }
};
}  // namespace fe

namespace gert {
struct Shape {
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;
    size_t rank = 0;
    int64_t dims[kMaxDimNum] = {};

    Shape() = default;
    Shape(std::initializer_list<int64_t> extents) { for (auto extent : extents) AppendDim(extent); }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count, dims[kMaxDimNum - 1] = 0; }  // the last marks a shape as unset
    bool IsScalar() const { return !rank; }
    void SetScalar() { SetDimNum(0); }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims[axis] : kInvalidDimValue; }
    void SetDim(size_t axis, int64_t extent) { if (axis < kMaxDimNum) dims[axis] = extent, rank = std::max(rank, axis + 1); }
    Shape& AppendDim(int64_t extent) { return SetDim(rank, extent), *this; }
    int64_t& operator[](size_t axis) { return dims[axis]; }
    const int64_t& operator[](size_t axis) const { return dims[axis]; }
    int64_t GetShapeSize() const { return std::accumulate(dims, dims + rank, 1L, std::multiplies<>()); }
    bool operator==(const Shape& other) const { return rank == other.rank && std::equal(dims, dims + rank, other.dims); }
    bool operator!=(const Shape& other) const { return !(*this == other); }
};

struct StorageShape {
    Shape origin, storage;
    const Shape& GetOriginShape() const { return origin; }
    const Shape& GetStorageShape() const { return storage; }
    const Shape& GetShape() const { return origin; }
    Shape& MutableOriginShape() { return origin; }
    Shape& MutableStorageShape() { return storage; }
    bool operator==(const StorageShape& other) const { return storage == other.storage; }
    bool operator!=(const StorageShape& other) const { return storage != other.storage; }
};

struct StorageFormat {
    ge::Format format;
    ge::Format GetStorageFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format; }
};

// One class serves as a tensor and as its description.
struct Tensor : StorageFormat {
    StorageShape shape;
    ge::DataType dtype;
    int64_t position;  // among the inputs; -1 if absent
    ge::DataType GetDataType() const { return dtype; }
    const StorageFormat& GetFormat() const { return *this; }
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape.origin; }
    const Shape& GetStorageShape() const { return shape.storage; }
    int64_t GetShapeSize() const { return shape.storage.GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }
    const void* GetAddr() const { return npu_values(position); }
    template <class T> const T* GetData() const { return static_cast<const T*>(GetAddr()); }
};
using CompileTimeTensorDesc = Tensor;

struct ContinuousVector {
    size_t size;
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return this + 1; }
};
template <class T> struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return reinterpret_cast<const T*>(this + 1); }
};

struct RuntimeAttrs {
    size_t count;
    const void** values;
    size_t GetAttrNum() const { return count; }
    template <class T> const T* GetAttrPointer(size_t i) const { return i < count ? static_cast<const T*>(values[i]) : nullptr; }
    auto GetInt(size_t i) const { return GetAttrPointer<int64_t>(i); }
    auto GetFloat(size_t i) const { return GetAttrPointer<float>(i); }
    auto GetBool(size_t i) const { return GetAttrPointer<bool>(i); }
    auto GetStr(size_t i) const { return GetAttrPointer<char>(i); }
    auto GetListInt(size_t i) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(i); }
    auto GetListFloat(size_t i) const { return GetAttrPointer<TypedContinuousVector<float>>(i); }
};

struct AnchorInstanceInfo {
    size_t start, count;
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
};

// The inputs or the outputs. A declared one has one tensor, or several if it is dynamic.
struct Side {
    size_t declared, count;
    AnchorInstanceInfo* anchors;
    Tensor* tensors;
    Tensor* at(size_t i) const { return i < count && tensors[i].position >= 0 ? tensors + i : nullptr; }
    Tensor* of(size_t i, size_t n = 0) const { return i < declared && n < anchors[i].count ? at(anchors[i].start + n) : nullptr; }
};

struct ExtendedKernelContext {
    const char* name;
    fe::PlatFormInfos* platform;
    Side inputs, outputs;
    RuntimeAttrs attrs;
    void* compileInfo;

    const char* GetNodeName() const { return name; }
    const char* GetNodeType() const { return name; }
    const RuntimeAttrs* GetAttrs() const { return &attrs; }
    fe::PlatFormInfos* GetPlatformInfo() const { return platform; }
    const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const {
        return std::count_if(inputs.tensors, inputs.tensors + inputs.count, [](auto& each) { return each.position >= 0; });
    }
    size_t GetComputeNodeOutputNum() const { return outputs.count; }
    size_t GetInputsNum() const { return GetComputeNodeInputNum(); }
    size_t GetOutputsNum() const { return outputs.count; }
    size_t GetIrInputsNum() const { return inputs.declared; }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t i) const { return i < inputs.declared ? inputs.anchors + i : nullptr; }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t i) const { return i < outputs.declared ? outputs.anchors + i : nullptr; }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t i) const { return GetIrInputInstanceInfo(i); }
    const Tensor* GetOutputDesc(size_t i) const { return outputs.at(i); }
};
using ComputeNodeInfo = ExtendedKernelContext;

#define NPU_INPUT_GETTERS(What, view)                                                              \
    auto GetInput##What(size_t i) const { const Tensor* t = inputs.at(i); return view; }           \
    auto GetRequiredInput##What(size_t i) const { const Tensor* t = inputs.of(i); return view; }   \
    auto GetOptionalInput##What(size_t i) const { const Tensor* t = inputs.of(i); return view; }   \
    auto GetDynamicInput##What(size_t i, size_t n) const { const Tensor* t = inputs.of(i, n); return view; }

struct TensorContext : ExtendedKernelContext {
    NPU_INPUT_GETTERS(Desc, t)
    NPU_INPUT_GETTERS(Tensor, t)
};

struct InferShapeContext : TensorContext {
    NPU_INPUT_GETTERS(Shape, t ? &t->shape.origin : nullptr)
    Shape* GetOutputShape(size_t i) const { return outputs.at(i) ? &outputs.at(i)->shape.origin : nullptr; }
};

struct InferDataTypeContext : TensorContext {
    NPU_INPUT_GETTERS(DataType, t ? t->dtype : ge::DT_UNDEFINED)
    ge::DataType GetOutputDataType(size_t i) const { return outputs.at(i) ? outputs.at(i)->dtype : ge::DT_UNDEFINED; }
    ge::graphStatus SetOutputDataType(size_t i, ge::DataType dtype) {
        return outputs.at(i) ? outputs.at(i)->dtype = dtype, ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
    }
};

// Shapes are always known here, so a function over their ranges only has to compile.
template <class T> struct Range {
    T *least, *most;
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }
    void SetMin(T* value) { least = value; }
    void SetMax(T* value) { most = value; }
};
struct InferShapeRangeContext : TensorContext {
    const Range<Shape>* GetInputShapeRange(size_t) const;
    Range<Shape>* GetOutputShapeRange(size_t);
};

struct TilingParseContext : TensorContext {
    template <class T> T* GetCompiledInfo() const { return static_cast<T*>(compileInfo); }
    const char* GetCompiledJson() const { return "{}"; }
};

struct TilingData {
    static constexpr size_t CAPACITY = 1 << 16;
    char* bytes;
    size_t size;
    void* GetData() const { return bytes; }
    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t count) { size = count; }
    template <class T> ge::graphStatus Append(const T* items, size_t count) {
        if (size + count * sizeof(T) > CAPACITY) return ge::GRAPH_FAILED;
        memcpy(bytes + size, items, count * sizeof(T));
        if (count == 1 && std::is_class_v<T>) npu::tell("saved", "", {int64_t(&npu::layout_of<T>), int64_t(bytes + size)});
        return size += count * sizeof(T), ge::GRAPH_SUCCESS;
    }
    template <class T> ge::graphStatus Append(const T& item) { return Append(&item, 1); }
};

struct TilingContext : TensorContext {
    TilingData data;
    uint64_t key;
    uint32_t blockDim;
    bool needAtomic;
    size_t workspaces[16];

    NPU_INPUT_GETTERS(Shape, t ? &t->shape : nullptr)
    const StorageShape* GetOutputShape(size_t i) const { return outputs.at(i) ? &outputs.at(i)->shape : nullptr; }
    template <class T = void> const T* GetCompileInfo() const { return static_cast<const T*>(compileInfo); }
    TilingData* GetRawTilingData() { return &data; }
    template <class T> T* GetTilingData() {
        if (sizeof(T) > data.CAPACITY) return nullptr;
        npu::tell("saved", "", {int64_t(&npu::layout_of<T>), int64_t(data.bytes)});
        return data.size = sizeof(T), reinterpret_cast<T*>(data.bytes);
    }
    size_t* GetWorkspaceSizes(size_t count) { return count <= 16 ? workspaces : nullptr; }
    uint32_t GetBlockDim() const { return blockDim; }
    uint64_t GetTilingKey() const { return key; }
    int32_t GetDeterministic() const { return 0; }
    ge::graphStatus SetBlockDim(uint32_t count) { return blockDim = count, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetSimdNumBlocks(uint32_t count) { return SetBlockDim(count); }
    ge::graphStatus SetTilingKey(uint64_t value) { return key = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool need) { return needAtomic = need, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetDynUBufSize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetAicpuBlockDim(uint32_t) { return ge::GRAPH_SUCCESS; }
};
}  // namespace gert
