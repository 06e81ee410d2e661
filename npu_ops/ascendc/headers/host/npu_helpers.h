// The platform query, logging, and the helpers that the vendor's operator repositories share.
#pragma once
#include "npu_graph.h"
#include "npu_rounding.h"

enum class NpuArch { DAV_1001 = 1001, DAV_2002 = 2002, DAV_2201 = 2201, DAV_3002 = 3002, DAV_3510 = 3510, DAV_5102 = 5102, DAV_RESV = 0xFFFF };

namespace npu {
inline fe::PlatFormInfos platform;
// Logs the reason for a refusal, with its place.
void log_error(const char* file, int line, const char* format, ...);
inline const char* text_of(const char* text) { return text; }
inline const char* text_of(const std::string& text) { return text.c_str(); }
}  // namespace npu

namespace platform_ascendc {
enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class SocVersion { ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_95 = ASCEND950, ASCEND910_93,
                        ASCEND910_55, KIRINX90, KIRIN9030, MC62CM12A, RESERVED_VERSION = 99999 };
enum class ReservedSize { RESERVED_SIZE_8K = 8, RESERVED_SIZE_16K = 16, RESERVED_SIZE_32K = 32 };

class PlatformAscendC {
    mutable uint64_t reserved = 0;

public:
    explicit PlatformAscendC(const fe::PlatFormInfos*) {}
    uint32_t GetCoreNum() const { return npu::platform.vectorCores; }
    uint32_t GetCoreNumAiv() const { return npu::platform.vectorCores; }
    uint32_t GetCoreNumAic() const { return npu::platform.cubeCores; }
    uint32_t GetCoreNumVector() const { return 0; }
    uint32_t GetLibApiWorkSpaceSize() const { return npu::platform.workspace; }
    uint32_t GetResGroupBarrierWorkSpaceSize() const { return 1 << 20; }
    uint32_t GetVecRegLen() const { return 256; }
    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
    NpuArch GetCurNpuArch() const { return NpuArch::DAV_2201; }
    void ReserveLocalMemory(ReservedSize size) const { reserved = uint64_t(size) * 1024; }
    void GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const {
        bytes = memory > CoreMemType::FB ? 0 : npu::platform.memories[int(memory)] - (memory == CoreMemType::UB ? reserved : 0);
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        return cubes && vectors >= cubes ? (slices + vectors / cubes - 1) / (vectors / cubes) : slices;
    }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const { return CalcTschBlockDim(slices, cubes, vectors); }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) { static PlatformAscendC only(nullptr); return &only; }
};
}  // namespace platform_ascendc

using errno_t = int;
constexpr errno_t EOK = 0;
inline errno_t memset_s(void* to, size_t room, int byte, size_t size) { return !to || size > room ? 34 : (memset(to, byte, size), EOK); }
inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t size) { return !to || !from || size > room ? 34 : (memmove(to, from, size), EOK); }
#define memmove_s memcpy_s
#define sprintf_s snprintf
#define snprintf_s(text, room, most, ...) snprintf(text, room, __VA_ARGS__)

#define NPU_LOG(...) npu::log_error(__FILE__, __LINE__, __VA_ARGS__)
#define OP_LOGE(who, ...) NPU_LOG(__VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define OPS_LOG_E OP_LOGE
#define OPS_REPORT_VECTOR_INNER_ERR OP_LOGE
#define OPS_REPORT_CUBE_INNER_ERR OP_LOGE
#define CUBE_INNER_ERR_REPORT OP_LOGE
#define VECTOR_INNER_ERR_REPORT_TILIING OP_LOGE
#define OP_LOGW(...) ((void)0)
#define OP_LOGI OP_LOGW
#define OP_LOGD OP_LOGW
#define OPS_LOG_W OP_LOGW
#define OPS_LOG_I OP_LOGW
#define OPS_LOG_D OP_LOGW
#define NPU_LOG_INVALID(what, joint, name, found, wanted) \
    NPU_LOG("the " what " of %s is %s" joint "%s", npu::text_of(name), npu::text_of(found), npu::text_of(wanted))
#define NPU_INVALID(what, who, ...) NPU_LOG_INVALID(what, ", but should be ", __VA_ARGS__)
#define NPU_INVALID_BECAUSE(what, who, ...) NPU_LOG_INVALID(what, ": ", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(...) NPU_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_FORMAT(...) NPU_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(...) NPU_INVALID("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(...) NPU_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(...) NPU_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(...) NPU_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(...) NPU_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(...) NPU_INVALID_BECAUSE("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(...) NPU_INVALID_BECAUSE("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(...) NPU_INVALID_BECAUSE("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(...) NPU_INVALID_BECAUSE("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(...) NPU_INVALID_BECAUSE("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON OP_LOGE_FOR_INVALID_VALUE_WITH_REASON
#define OP_CHECK_IF(condition, log, action) do { if (condition) { log; action; } } while (0)
#define OPS_LOG_E_IF_NULL(who, pointer, action) OP_CHECK_IF((pointer) == nullptr, NPU_LOG("%s is null", #pointer), action)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) OPS_LOG_E_IF_NULL(context, pointer, return ge::GRAPH_FAILED)
#define OP_LOGE_WITH_INVALID_INPUT(who, name) NPU_LOG("%s is null", npu::text_of(name))
#define OPS_ERR_IF OP_CHECK_IF
#define OPS_CHECK OP_CHECK_IF
#define OP_TILING_CHECK OP_CHECK_IF
#define OPS_CHECK_NULL_WITH_CONTEXT OP_CHECK_NULL_WITH_CONTEXT
#ifndef NPU_PROGRAM
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#endif

namespace Ops::Base {
using fp16_t = half;
using bfloat16 = bfloat16_t;
template <class Context> uint32_t GetAivCoreNum(Context) { return npu::platform.vectorCores; }
template <class Context> uint32_t GetAicCoreNum(Context) { return npu::platform.cubeCores; }
template <class Context> uint32_t GetUbSize(Context) { return npu::platform.memories[int(platform_ascendc::CoreMemType::UB)]; }
template <class Context> uint32_t GetWorkspaceSize(Context) { return npu::platform.workspace; }
template <class... Context> bool IsRegbaseSocVersion(Context...) { return false; }
inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) { static const gert::Shape one{1}; return shape.IsScalar() ? one : shape; }
inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownShape(const gert::Shape& shape) { return std::count(shape.dims, shape.dims + shape.rank, ge::UNKNOWN_DIM); }
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
inline void SetUnknownShape(int64_t rank, gert::Shape& shape) { std::fill_n(shape.dims, shape.rank = rank, ge::UNKNOWN_DIM); }
inline std::string ToString(ge::DataType type) { return ge::TypeUtils::DataTypeToSerialString(type); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }
std::string ToString(const gert::Shape& shape);
bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* both);
ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs);
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) { return InferShape4Broadcast(context, 2); }

template <class T> ge::graphStatus ReduceDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* reduced, bool keep) {
    const int64_t rank = shape->rank;
    if (std::any_of(axes, axes + count, [&](T axis) { return axis < -rank || axis >= rank; })) return ge::GRAPH_FAILED;
    gert::Shape result;
    for (int64_t i = 0; i < rank; i++) {
        const bool gone = std::any_of(axes, axes + count, [&](T axis) { return axis == i || axis + rank == i; });
        if (keep || !gone) result.AppendDim(gone ? 1 : shape->dims[i]);
    }
    return *reduced = result, ge::GRAPH_SUCCESS;
}
template <class T> auto ReduceDimsWithKeepDims(const gert::Shape* a, const T* axes, int32_t n, gert::Shape* b) { return ReduceDims(a, axes, n, b, true); }
template <class T> auto ReduceDimsWithoutKeepDims(const gert::Shape* a, const T* axes, int32_t n, gert::Shape* b) { return ReduceDims(a, axes, n, b, false); }
template <class T> void GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
    shape = {};
    for (int64_t i = 0; i < tensor->GetShapeSize(); i++) shape.AppendDim(tensor->GetData<T>()[i]);
}
}  // namespace Ops::Base

namespace Ops::NN::OpTiling { using Base::EnsureNotScalar, Base::IsRegbaseSocVersion; }
namespace Ops::Math::OpTiling { using Base::EnsureNotScalar, Base::IsRegbaseSocVersion; }

struct TilingUtils {
    template <class Shape> static size_t GetDimNum(const Shape& shape) { return shape.GetDimNum(); }
    template <class Shape> static int64_t GetDim(const Shape& shape, size_t axis) { return shape.GetDim(axis); }
};
