// What the vendor's compiler and build give a kernel before any API: types, qualifiers and macros.
#pragma once
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "npu_api_tilings.h"
#include "npu_half.h"
#include "npu_sandbox.h"
#include "npu_tiling_data.h"
#include "npu_tiling_key.h"

#define __CCE_AICORE__ 220
#define __NPU_ARCH__ 2201
#define __DAV_C220_VEC__ 1

// The qualifiers of cube, SIMT and register-level code stay undefined, so such code is named.
#define __global__
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __gm__
#define __ubuf__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __sync_alias__
#define __forceinline__ inline
#define __schedmode__(mode)
#define __BLOCK_LOCAL__
#define __bf16 bfloat16_t
#define __fp16 half
#define ENABLE_PRINTF()
#define ENABLE_PRINTF_DUMP_SIZE()
#define __mix__(cubes, vectors) NPU_CUBES_##cubes
#define NPU_CUBES_0
#define GM_ADDR __gm__ uint8_t*
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)

enum KernelMetaType { KERNEL_TYPE_AIV_ONLY = 0, KERNEL_TYPE_MIX_AIV_1_0 = 4 };
#define KERNEL_TASK_TYPE_DEFAULT(type) (void)(type)
#define KERNEL_TASK_TYPE(key, type) (void)(type)

// The build defines TILING_KEY_VAR and NPU_TILING_TYPE, and the dtypes of the tensors.
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(...) npu::is_among(TILING_KEY_VAR, __VA_ARGS__)
#define REGISTER_TILING_DEFAULT(...)
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define __tiling_data_ptr__
#define GET_TILING_DATA_WITH_STRUCT(Type, name, address) Type name = npu::read_tiling<Type>(address);
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(NPU_TILING_TYPE, name, address)
#define GET_TILING_DATA_MEMBER(Type, member, name, address) \
    GET_TILING_DATA_WITH_STRUCT(Type, npu_whole_##name, address) auto& name = npu_whole_##name.member;
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, address) \
    GET_TILING_DATA_WITH_STRUCT(Type, npu_whole_##name, address) Type* name = &npu_whole_##name;
#define COPY_TILING_WITH_STRUCT(Type, source, name) GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, source)
#define COPY_TILING_WITH_ARRAY(Type, count, source, name) \
    Type npu_whole_##name[count];                         \
    memcpy(npu_whole_##name, source, sizeof npu_whole_##name); auto* name = &npu_whole_##name;

// It is told how far the stack reaches, as the cores take turns on the rest.
extern "C" NPU_IMPORT(launch) void npu_launch(const char* name, int64_t blocks, void (*run)(void*), void* closure, const void* stack);

namespace npu {
template <class... T> constexpr bool is_among(uint64_t key, T... keys) { return ((key == keys) || ...); }

// The type that a template key's dtype number stands for.
template <int DTYPE> struct TypeOf;
#define NPU_TYPE_OF(name, Type) template <> struct TypeOf<C_DT_##name> { using type = Type; };
NPU_TYPE_OF(FLOAT, float) NPU_TYPE_OF(FLOAT16, half) NPU_TYPE_OF(BF16, bfloat16_t) NPU_TYPE_OF(DOUBLE, double)
NPU_TYPE_OF(INT8, int8_t) NPU_TYPE_OF(INT16, int16_t) NPU_TYPE_OF(INT32, int32_t) NPU_TYPE_OF(INT64, int64_t)
NPU_TYPE_OF(UINT8, uint8_t) NPU_TYPE_OF(UINT16, uint16_t) NPU_TYPE_OF(UINT32, uint32_t)
NPU_TYPE_OF(UINT64, uint64_t) NPU_TYPE_OF(BOOL, bool)

// An argument of the entry: the address of a tensor, or of a value of whatever type is wanted.
template <int POSITION> struct Argument {
    void* address;
    template <class T> static inline const bool noted = (tell("parameter", "", {POSITION, int64_t(&layout_of<T>)}), true);
    template <class T> operator T() const {
        if constexpr (std::is_pointer_v<T>) return static_cast<T>(address);
        else return (void)noted<T>, read_tiling<T>(address);
    }
};

// `kernel<<<blocks, l2, stream>>>(arguments)` is rewritten to `Launch(...).of(...)(arguments)`.
struct Launch {
    int64_t blocks;
    template <class... Rest> Launch(uint32_t blocks, Rest...) : blocks(blocks) {}
    template <class Kernel> auto of(const char* name, Kernel kernel) const {
        return [=, blocks = blocks](auto... arguments) {
#ifdef NPU_PROGRAM  // elsewhere a launch stands only in a wrapper that nothing calls
            auto call = [&] { kernel(arguments...); };
            auto run = [](void* closure) { (*static_cast<decltype(call)*>(closure))(); };
            npu_launch(name, blocks, run, &call, __builtin_frame_address(0));
#endif
        };
    }
};
}  // namespace npu
