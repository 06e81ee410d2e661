// How compiled code speaks to the sandbox around it.
#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#define NPU_IMPORT(name) __attribute__((import_module("npu"), import_name(#name)))
#define NPU_EXPORT(name) __attribute__((export_name(#name)))

extern "C" {
int printf(const char*, ...);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
__attribute__((noreturn)) void abort();

extern uintptr_t npu_ub;  // where UB starts; all of GM lies above it

NPU_IMPORT(tell) void npu_tell(const char* topic, const char* text, const int64_t* numbers, size_t count);
// Ends the run with a `crash` finding at the caller's line. `cause` is a key of crashes.CAUSES.
[[noreturn]] NPU_IMPORT(fail) void npu_fail(const char* cause, const char* detail);
}

namespace npu {
inline void tell(const char* topic, const char* text = "", std::initializer_list<int64_t> numbers = {}) {
    npu_tell(topic, text, numbers.begin(), numbers.size());
}
}  // namespace npu
