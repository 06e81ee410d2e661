// The C library, as far as tilers and test programs use it. Formatting and the maths functions
// are imports. Files live in the sandbox, and are never the machine's own.
#include <cctype>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "npu_tiling_data.h"

#define WEAK __attribute__((weak))
using Byte = unsigned char;

extern "C" {
NPU_IMPORT(format) int64_t npu_format(char* text, size_t capacity, const char* format, void* arguments);
NPU_IMPORT(parse) int64_t npu_parse(const char* text, int64_t base, void* number);
NPU_IMPORT(file) int64_t npu_file(const char* action, int64_t file, const void* data, int64_t size);
[[noreturn]] NPU_IMPORT(exit) void npu_exit(int64_t status);
void __wasm_call_ctors();
extern char __heap_base, __global_base, __data_end;

uintptr_t npu_ub;
static char *heap, *heap_end;
static void* freed[64];  // lists of blocks, by the power of two of their size

NPU_EXPORT(npu_statics) char* npu_statics(int64_t end) { return end ? &__data_end : &__global_base; }
NPU_EXPORT(npu_start) void npu_start(char* end, uintptr_t ub) { heap = &__heap_base, heap_end = end, npu_ub = ub, __wasm_call_ctors(); }
NPU_EXPORT(npu_run) void npu_run(void (*run)(void*), void* closure) { run(closure); }
NPU_EXPORT(npu_layouts) void npu_layouts() {
    for (auto* layout = npu::Layout::first; layout; layout = layout->next) layout->describe();
}

void* malloc(size_t size) {
    if (size > size_t(heap_end - &__heap_base)) npu_fail("memory", "");
    const size_t power = 64 - __builtin_clzl(size + 31);
    auto* block = static_cast<size_t*>(freed[power]);
    if (block) {
        freed[power] = reinterpret_cast<void*>(block[1]);
    } else {
        if (1ul << power > size_t(heap_end - heap)) npu_fail("memory", "");
        block = reinterpret_cast<size_t*>(heap), heap += 1ul << power;
    }
    block[0] = power;
    return block + 2;
}
void free(void* data) {
    if (!data) return;
    auto* block = static_cast<size_t*>(data) - 2;
    if (block[0] < 5 || block[0] > 40) npu_fail("free", "");
    block[1] = reinterpret_cast<size_t>(freed[block[0]]), freed[block[0]] = block, block[0] = 0;
}
void* calloc(size_t count, size_t size) { return memset(malloc(count * size), 0, count * size); }
void* realloc(void* old, size_t size) {
    void* data = malloc(size);
    const size_t held = old ? (1ul << static_cast<size_t*>(old)[-2]) - 16 : 0;
    memcpy(data, old, held < size ? held : size), free(old);
    return data;
}
void* aligned_alloc(size_t, size_t size) { return malloc(size); }
int posix_memalign(void** data, size_t, size_t size) { return *data = malloc(size), 0; }

WEAK void* memcpy(void* to, const void* from, size_t size) { return __builtin_memcpy(to, from, size); }
WEAK void* memmove(void* to, const void* from, size_t size) { return __builtin_memmove(to, from, size); }
WEAK void* memset(void* to, int byte, size_t size) { return __builtin_memset(to, byte, size); }
int memcmp(const void* a, const void* b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (int step = static_cast<const Byte*>(a)[i] - static_cast<const Byte*>(b)[i]) return step;
    return 0;
}
void* memchr(const void* data, int byte, size_t size) {
    for (auto* at = (Byte*)data; size--; at++)
        if (*at == Byte(byte)) return at;
    return nullptr;
}
size_t strnlen(const char* text, size_t most) { size_t n = 0; while (n < most && text[n]) n++; return n; }
size_t strlen(const char* text) { return strnlen(text, -1); }
int strncmp(const char* a, const char* b, size_t most) {
    const size_t size = strnlen(a, most);
    return memcmp(a, b, size < most ? size + 1 : most);
}
int strcmp(const char* a, const char* b) { return strncmp(a, b, -1); }
int strcasecmp(const char* a, const char* b) {
    while (*a && tolower(*a) == tolower(*b)) a++, b++;
    return tolower(*a) - tolower(*b);
}
char* strcpy(char* to, const char* from) { return (char*)memcpy(to, from, strlen(from) + 1); }
char* strncpy(char* to, const char* from, size_t size) { return (char*)memcpy(memset(to, 0, size), from, strnlen(from, size)); }
char* strcat(char* to, const char* from) { return strcpy(to + strlen(to), from), to; }
char* strchr(const char* text, int letter) { return (char*)memchr(text, letter, strlen(text) + 1); }
char* strrchr(const char* text, int letter) {
    char* later = (char*)strchr(text, letter);
    return later && letter && strchr(later + 1, letter) ? strrchr(later + 1, letter) : later;
}
char* strstr(const char* text, const char* part) {
    for (;; text++) {
        if (!strncmp(part, text, strlen(part))) return (char*)text;
        if (!*text) return nullptr;
    }
}
char* strerror(int) { return (char*)"No such file"; }
int isdigit(int c) { return c >= '0' && c <= '9'; }
int isupper(int c) { return c >= 'A' && c <= 'Z'; }
int islower(int c) { return c >= 'a' && c <= 'z'; }
int isalpha(int c) { return isupper(c) || islower(c); }
int isalnum(int c) { return isalpha(c) || isdigit(c); }
int isspace(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
int tolower(int c) { return isupper(c) ? c + 32 : c; }
int toupper(int c) { return islower(c) ? c - 32 : c; }

#define PARSER(Type, Parsed, name, base, ...)                     \
    Type name(const char* text, char** end, ##__VA_ARGS__) {      \
        Parsed number;                                            \
        const int64_t used = npu_parse(text, base, &number);      \
        if (end) *end = const_cast<char*>(text) + used;           \
        return number;                                            \
    }
PARSER(double, double, strtod, -1) PARSER(float, double, strtof, -1)
PARSER(long, long, strtol, base, int base) PARSER(long long, long, strtoll, base, int base)
PARSER(unsigned long, long, strtoul, base, int base) PARSER(unsigned long long, long, strtoull, base, int base)
int atoi(const char* text) { return strtol(text, nullptr, 10); }
long atol(const char* text) { return strtol(text, nullptr, 10); }
double atof(const char* text) { return strtod(text, nullptr); }
WEAK int abs(int value) { return value < 0 ? -value : value; }
WEAK long labs(long value) { return value < 0 ? -value : value; }
WEAK long long llabs(long long value) { return value < 0 ? -value : value; }
float nanf(const char*) { return __builtin_nanf(""); }
double nan(const char*) { return __builtin_nan(""); }

// A run is repeatable: there is no environment, and the clock ticks once for each look at it.
static uint64_t seed = 1, ticks;
void srand(unsigned value) { seed = value; }
int rand() { return (seed = seed * 6364136223846793005 + 1442695040888963407) >> 33; }
char* getenv(const char*) { return nullptr; }
time_t time(time_t* now) { return now ? *now = 0 : 0; }
clock_t clock() { return ++ticks; }
int gettimeofday(timeval* now, void*) { return *now = {0, suseconds_t(++ticks)}, 0; }
int clock_gettime(clockid_t, timespec* now) { return *now = {0, long(++ticks * 1000)}, 0; }
int usleep(unsigned) { return 0; }
int* __errno_location() { static int number; return &number; }
void abort() { npu_fail("abort", ""); }
void __ubsan_handle_type_mismatch_minimal_abort() { npu_fail("null", ""); }
void __ubsan_handle_out_of_bounds_minimal_abort() { npu_fail("index", ""); }
void exit(int status) { npu_exit(status); }
void __assert_fail(const char* test, const char*, int, const char*) { npu_fail("assert", test); }
int __cxa_atexit(void (*)(void*), void*, void*) { return 0; }
void __cxa_pure_virtual() { abort(); }

int open(const char* path, int flags, ...) { return npu_file("open", flags, path, 0); }
int close(int file) { return npu_file("close", file, nullptr, 0); }
ssize_t read(int file, void* data, size_t size) { return npu_file("read", file, data, size); }
ssize_t write(int file, const void* data, size_t size) { return npu_file("write", file, data, size); }
off_t lseek(int file, off_t offset, int from) { return npu_file("seek", file, (void*)int64_t(from), offset); }
int mkdir(const char*, mode_t) { return 0; }
int stat(const char* path, struct stat* facts) {
    const int file = open(path, O_RDONLY);
    if (file < 0) return -1;
    *facts = {}, facts->st_mode = S_IFREG | 0644, facts->st_size = lseek(file, 0, SEEK_END);
    return close(file);
}
int access(const char* path, int) { struct stat facts; return stat(path, &facts); }

// A FILE* is its descriptor.
FILE *const stdout = (FILE*)1, *const stderr = (FILE*)2;
int fileno(FILE* file) { return int64_t(file); }
FILE* fopen(const char* path, const char* mode) {
    const int file = open(path, *mode == 'r' ? O_RDONLY : O_CREAT | (*mode == 'w' ? O_TRUNC : O_APPEND));
    return file < 0 ? nullptr : (FILE*)int64_t(file);
}
int fclose(FILE* file) { return close(fileno(file)); }
int fflush(FILE*) { return 0; }
int fseek(FILE* file, long offset, int from) { return lseek(fileno(file), offset, from) < 0 ? -1 : 0; }
long ftell(FILE* file) { return lseek(fileno(file), 0, SEEK_CUR); }
void rewind(FILE* file) { fseek(file, 0, SEEK_SET); }
static size_t items(ssize_t bytes, size_t size) { return bytes > 0 ? bytes / size : 0; }
size_t fread(void* data, size_t size, size_t count, FILE* file) { return items(read(fileno(file), data, size * count), size); }
size_t fwrite(const void* data, size_t size, size_t count, FILE* file) { return items(write(fileno(file), data, size * count), size); }
int fputs(const char* text, FILE* file) { return fwrite(text, 1, strlen(text), file); }
int fputc(int letter, FILE* file) { return fwrite(&letter, 1, 1, file), letter; }
int putchar(int letter) { return fputc(letter, stdout); }
int puts(const char* text) { return fputs(text, stdout), putchar('\n'); }
void perror(const char* text) { puts(text); }

int vsnprintf(char* text, size_t capacity, const char* format, va_list list) { return npu_format(text, capacity, format, list); }
int vfprintf(FILE* file, const char* format, va_list list) {
    char text[4096];
    const int size = vsnprintf(text, sizeof text, format, list);
    return fwrite(text, 1, size < sizeof text ? size : sizeof text - 1, file);
}
int vprintf(const char* format, va_list list) { return vfprintf(stdout, format, list); }
#define WITH_LIST(call) { va_list list; va_start(list, format); return call; }
int printf(const char* format, ...) WITH_LIST(vprintf(format, list))
int fprintf(FILE* file, const char* format, ...) WITH_LIST(vfprintf(file, format, list))
int sprintf(char* text, const char* format, ...) WITH_LIST(vsnprintf(text, 1 << 30, format, list))
int snprintf(char* text, size_t capacity, const char* format, ...) WITH_LIST(vsnprintf(text, capacity, format, list))

// 128-bit integers, built from 64-bit halves so that the compiler does not call these again.
using Wide = unsigned __int128;
static Wide joined(uint64_t low, uint64_t high) { const uint64_t halves[] = {low, high}; return __builtin_bit_cast(Wide, halves); }
Wide __ashlti3(Wide a, int n) { while (n--) a += a; return a; }
Wide __lshrti3(Wide a, int n) { while (n--) a = joined(uint64_t(a) >> 1 | uint64_t(a >> 64) << 63, uint64_t(a >> 64) >> 1); return a; }
Wide __ashrti3(Wide a, int n) { return __int128(a) < 0 ? ~__lshrti3(~a, n) : __lshrti3(a, n); }
Wide __multi3(Wide a, Wide b) {
    const uint64_t a0 = uint32_t(a), a1 = uint64_t(a) >> 32, b0 = uint32_t(b), b1 = uint64_t(b) >> 32;
    const uint64_t middle = a1 * b0 + (a0 * b0 >> 32), carry = a0 * b1 + uint32_t(middle);
    const uint64_t high = a1 * b1 + (middle >> 32) + (carry >> 32);
    return joined(uint64_t(a) * uint64_t(b), high + uint64_t(a >> 64) * uint64_t(b) + uint64_t(a) * uint64_t(b >> 64));
}
Wide __udivti3(Wide a, Wide b) {
    if (!b) npu_fail("division", "");
    Wide rest = 0;
    for (int bit = 0; bit < 128; bit++) {
        rest += rest + (a >> 127), a += a;
        if (rest >= b) rest -= b, a++;
    }
    return a;
}
Wide __umodti3(Wide a, Wide b) { return a - __multi3(__udivti3(a, b), b); }
__int128 __divti3(__int128 a, __int128 b) {
    const __int128 size = __udivti3(a < 0 ? -a : a, b < 0 ? -b : b);
    return (a < 0) != (b < 0) ? -size : size;
}
__int128 __modti3(__int128 a, __int128 b) { return a - __multi3(__divti3(a, b), b); }
}
