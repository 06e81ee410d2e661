// What libc++'s headers leave to its library.
#include <algorithm>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <random>
#include <string>
#include <unordered_map>

#include "npu_sandbox.h"

void* operator new(size_t size) { return malloc(size); }
void* operator new[](size_t size) { return malloc(size); }
void* operator new(size_t size, std::align_val_t) { return malloc(size); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return malloc(size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return malloc(size); }
void operator delete(void* data) noexcept { free(data); }
void operator delete[](void* data) noexcept { free(data); }
void operator delete(void* data, size_t) noexcept { free(data); }
void operator delete[](void* data, size_t) noexcept { free(data); }
void operator delete(void* data, size_t, std::align_val_t) noexcept { free(data); }

// A `throw` must link, though a run ends on reaching one.
extern "C" {
char _ZTVN10__cxxabiv117__class_type_infoE[32], _ZTVN10__cxxabiv120__si_class_type_infoE[32], _ZTIi[8], _ZTIPKc[8];
char _ZTISt9exception[8], _ZTISt13runtime_error[8], _ZTISt11logic_error[8], _ZTISt16invalid_argument[8], _ZTISt12out_of_range[8];
char _ZTVSt9exception[64], _ZTVSt16invalid_argument[64], _ZTVSt12out_of_range[64];
}

namespace std {
const nothrow_t nothrow{};
void __throw_bad_alloc() { npu_fail("memory", ""); }
}

_LIBCPP_BEGIN_NAMESPACE_STD
void __libcpp_verbose_abort(const char* format, ...) noexcept {
    char text[256];
    va_list list;
    va_start(list, format), vsnprintf(text, sizeof text, format, list);
    npu_fail("library", text);
}

template string operator+ <char, char_traits<char>, allocator<char>>(const char*, const string&);

#define TO_STRING(Type, format) \
    string to_string(Type value) { char text[320]; return string(text, snprintf(text, sizeof text, format, value)); }
TO_STRING(int, "%d") TO_STRING(long, "%ld") TO_STRING(long long, "%lld") TO_STRING(float, "%f") TO_STRING(double, "%f")
TO_STRING(unsigned, "%u") TO_STRING(unsigned long, "%lu") TO_STRING(unsigned long long, "%llu")

#define FROM_STRING(Type, name, call, ...)                        \
    Type name(const string& text, size_t* used, ##__VA_ARGS__) {  \
        const char* start = text.c_str();                         \
        char* end;                                                \
        const Type value = call;                                  \
        if (end == start) npu_fail("library", #name ": no number"); \
        if (used) *used = end - start;                            \
        return value;                                             \
    }
FROM_STRING(int, stoi, strtol(start, &end, base), int base) FROM_STRING(long, stol, strtol(start, &end, base), int base)
FROM_STRING(long long, stoll, strtol(start, &end, base), int base)
FROM_STRING(unsigned long, stoul, strtol(start, &end, base), int base)
FROM_STRING(unsigned long long, stoull, strtol(start, &end, base), int base)
FROM_STRING(float, stof, strtod(start, &end)) FROM_STRING(double, stod, strtod(start, &end))

template <class Order, class Item> void __sort(Item first, Item last, Order) {
    std::sort(first, last, [](auto a, auto b) { return a < b; });
}
#define SORT(Type) template void __sort<__less<Type>&, Type*>(Type*, Type*, __less<Type>&);
SORT(char) SORT(signed char) SORT(unsigned char) SORT(short) SORT(unsigned short) SORT(int) SORT(unsigned)
SORT(long) SORT(unsigned long) SORT(long long) SORT(unsigned long long) SORT(float) SORT(double)

size_t __next_prime(size_t number) { return number | 1; }  // any odd count of buckets serves
size_t __hash_memory(_LIBCPP_NOESCAPE const void* data, size_t size) noexcept { return __murmur2_or_cityhash<size_t>()(data, size); }

__shared_count::~__shared_count() {}
__shared_weak_count::~__shared_weak_count() {}
void __shared_weak_count::__release_weak() noexcept { if (__shared_weak_owners_-- == 0) __on_zero_shared_weak(); }
const void* __shared_weak_count::__get_deleter(const type_info&) const noexcept { return nullptr; }

random_device::random_device(const string&) {}
random_device::~random_device() {}
unsigned random_device::operator()() { return rand(); }

chrono::steady_clock::time_point chrono::steady_clock::now() noexcept { return time_point(microseconds(clock())); }
chrono::system_clock::time_point chrono::system_clock::now() noexcept { return time_point(microseconds(clock())); }
_LIBCPP_END_NAMESPACE_STD
