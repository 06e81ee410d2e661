// The run-time calls of a program with its own main(). A launch runs at once, so streams, events
// and contexts have nothing to do.
#pragma once
#include <cstdlib>

#include "npu_half.h"
#include "npu_sandbox.h"

extern "C" {
NPU_IMPORT(allocate) void* npu_allocate(const char* expression, size_t size);
NPU_IMPORT(copy) int64_t npu_copy(void* to, const void* from, size_t size);
NPU_IMPORT(fill) int64_t npu_fill(void* to, int64_t byte, size_t size);
}

using aclError = int;
using aclFloat16 = uint16_t;
using aclrtStream = void*;
using aclrtContext = void*;
using aclrtEvent = void*;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_REPEAT_INITIALIZE = 100002;
constexpr uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_TIME_LINE = 8;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE, ACL_MEMCPY_DEFAULT };
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
enum aclrtDevAttr { ACL_DEV_ATTR_AICORE_CORE_NUM = 101, ACL_DEV_ATTR_CUBE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM = 201 };
enum aclDataType { ACL_DT_UNDEFINED = -1, ACL_FLOAT, ACL_FLOAT16, ACL_INT8, ACL_INT32, ACL_UINT8, ACL_INT16 = 6, ACL_UINT16,
                   ACL_UINT32, ACL_INT64, ACL_UINT64, ACL_DOUBLE, ACL_BOOL, ACL_BF16 = 27 };
enum aclFormat { ACL_FORMAT_NCHW, ACL_FORMAT_NHWC, ACL_FORMAT_ND, ACL_FORMAT_NCDHW = 30, ACL_FORMAT_NCL = 47 };

#define NPU_NOTHING(name) template <class... T> aclError name(T...) { return ACL_SUCCESS; }
NPU_NOTHING(aclInit) NPU_NOTHING(aclFinalize) NPU_NOTHING(aclrtSetDevice) NPU_NOTHING(aclrtResetDevice) NPU_NOTHING(aclrtResetDeviceForce)
NPU_NOTHING(aclrtDestroyStream) NPU_NOTHING(aclrtDestroyStreamForce) NPU_NOTHING(aclrtDestroyContext) NPU_NOTHING(aclrtSetCurrentContext)
NPU_NOTHING(aclrtSynchronizeStream) NPU_NOTHING(aclrtSynchronizeStreamWithTimeout) NPU_NOTHING(aclrtSynchronizeDevice)
NPU_NOTHING(aclrtRecordEvent) NPU_NOTHING(aclrtSynchronizeEvent) NPU_NOTHING(aclrtStreamWaitEvent) NPU_NOTHING(aclrtDestroyEvent)
NPU_NOTHING(aclrtGetLastError) NPU_NOTHING(aclrtPeekAtLastError) NPU_NOTHING(aclrtFree)
#define NPU_HANDLE(name) template <class... T> aclError name(void** handle, T...) { return *handle = handle, ACL_SUCCESS; }
NPU_HANDLE(aclrtCreateStream) NPU_HANDLE(aclrtCreateContext) NPU_HANDLE(aclrtGetCurrentContext) NPU_HANDLE(aclrtCreateEvent)
NPU_HANDLE(aclrtCreateEventWithFlag) NPU_HANDLE(aclrtCreateEventExWithFlag)

inline aclError aclrtGetDevice(int32_t* device) { return *device = 0, ACL_SUCCESS; }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return *count = 1, ACL_SUCCESS; }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return *mode = ACL_HOST, ACL_SUCCESS; }
inline aclError aclrtEventElapsedTime(float* ms, aclrtEvent, aclrtEvent) { return *ms = 0, ACL_SUCCESS; }
inline aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr what, int64_t* value) {
    return *value = what == ACL_DEV_ATTR_VECTOR_CORE_NUM ? npu::platform.vectorCores : npu::platform.cubeCores, ACL_SUCCESS;
}
inline const char* aclGetRecentErrMsg() { return nullptr; }
inline const char* aclrtGetSocName() { return "Ascend910B1"; }
inline float aclFloat16ToFloat(aclFloat16 bits) { return npu::widened<10>(bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return npu::narrowed<10>(value); }

namespace npu {
inline aclError allocate(const char* expression, void** address, size_t size, int) {
    return size ? *address = npu_allocate(expression, size), ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
}  // namespace npu
// The text of the first argument names the buffer.
#define aclrtMalloc(address, ...) npu::allocate(#address, address, __VA_ARGS__)
#define aclrtMallocAlign32 aclrtMalloc
inline aclError aclrtMallocHost(void** address, size_t size) { return *address = calloc(size, 1), ACL_SUCCESS; }
inline aclError aclrtFreeHost(void* address) { return free(address), ACL_SUCCESS; }
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind) {
    return size > room || !to || !from ? ACL_ERROR_INVALID_PARAM : npu_copy(to, from, size);
}
inline aclError aclrtMemset(void* to, size_t room, int32_t byte, size_t size) {
    return size > room || !to ? ACL_ERROR_INVALID_PARAM : npu_fill(to, byte, size);
}
inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(to, room, from, size, kind);
}
inline aclError aclrtMemsetAsync(void* to, size_t room, int32_t byte, size_t size, aclrtStream) { return aclrtMemset(to, room, byte, size); }

// The build makes one such function for each kernel of a CMake project.
#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel
