// Tiling structs, alike on the host and in a kernel, and how Python learns their fields.
#pragma once
#include "npu_half.h"
#include "npu_sandbox.h"

namespace npu {
// A number's kind, as numpy spells it; 'E' is bfloat16, and 'V' anything else.
template <class T> constexpr int64_t kind_of() {
    if constexpr (std::is_enum_v<T>) return kind_of<std::underlying_type_t<T>>();
    if (std::is_same_v<T, bool>) return 'b';
    if (std::is_same_v<T, bfloat16_t>) return 'E';
    if (std::is_same_v<T, half> || std::is_floating_point_v<T>) return 'f';
    if (std::is_integral_v<T>) return std::is_signed_v<T> ? 'i' : 'u';
    return 'V';
}

template <class T> void tell_value(const char* name, const T* at);

// The compiler calls this as it would printf, once for each piece of a struct. A base class
// opens a brace that no "struct" announced.
struct FieldTeller {
    template <class... Piece> void operator()(const char* format, const Piece&... pieces) const {
        if constexpr (sizeof...(pieces) >= 3) member(pieces...);
        else if (format[0] == ' ' && format[1] == '{') tell("open");
        else if (format[0] == '}' || (format[1] == 's' && format[2] == '}')) tell("close");
    }
    static void member(const char*, const char* type, const char* name) { tell("type", type), tell("struct", name); }
    template <class V> static void member(const char*, const char* type, const char* name, const V& value) {
        tell("type", type);
        if constexpr (!std::is_pointer_v<V>) tell_value(name, &value);
        else if constexpr (!std::is_void_v<std::remove_pointer_t<V>>) if (value) tell_value(name, value);
    }
    template <class Bits> static void member(const char*, const char*, const char*, size_t, const Bits&) {}
};

template <class T> void tell_value(const char* name, const T* at) {
    if constexpr (std::is_array_v<T>) {
        tell("array", name, {std::extent_v<T>, sizeof(**at)});
        tell_value("", &**at);
    } else if constexpr ((std::is_class_v<T> || std::is_union_v<T>) && kind_of<T>() == 'V') {
        tell("struct", name);
        __builtin_dump_struct(at, FieldTeller{});
    } else {
        tell("number", name, {int64_t(at), sizeof(T), kind_of<T>()});
    }
}

// Every type that has served as tiling data is on a list, which Python asks for once.
struct Layout {
    static inline Layout* first;
    void (*describe)();
    Layout* next;
    Layout(void (*describe)()) : describe(describe), next(first) { first = this; }
};

template <class T> void describe();
template <class T> inline Layout layout_of{describe<T>};
template <class T> void describe() {
    alignas(T) static char sample[sizeof(T)];
    tell("layout", __PRETTY_FUNCTION__, {int64_t(&layout_of<T>), int64_t(sample), sizeof(T)});
    tell_value("", reinterpret_cast<const T*>(sample));
}

template <class T> struct TilingDef {
    size_t GetDataSize() const { return (sizeof(T) + 7) / 8 * 8; }
    void SaveToBuffer(void* buffer, size_t capacity) const {
        if (capacity < sizeof(T)) return;
        memcpy(buffer, this, sizeof(T));
        tell("saved", "", {int64_t(&layout_of<T>), int64_t(buffer)});
    }
};

template <class T> T read_tiling(const void* address) {
    union Copy { T value; Copy() {} ~Copy() {} } copy;
    memcpy(&copy.value, address, sizeof(T));
    return copy.value;
}

template <class T> bool define_tiling(const char* name) {
    tell("defined", name, {int64_t(&layout_of<T>)});
    return true;
}
}  // namespace npu

#define NPU_TILING_STRUCT(Name) struct Name : npu::TilingDef<Name>
#define BEGIN_TILING_DATA_DEF(Name)                                                \
    struct Name;                                                                   \
    inline const bool npu_defined_##Name = npu::define_tiling<Name>(#Name);        \
    NPU_TILING_STRUCT(Name) {
#define TILING_DATA_FIELD_DEF(Type, name)                                          \
    Type name = {};                                                                \
    void set_##name(Type npu_value) { name = npu_value; }                          \
    Type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                               \
    Type name[count] = {};                                                         \
    void set_##name(const Type* npu_values) { memcpy(name, npu_values, sizeof name); } \
    Type* get_##name() { return name; }
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) alignas(8) Type name;
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(op, Type)
