// OpDef and the registries. A declaration is told to Python as it is made; functions are kept.
#pragma once
#include "npu_graph.h"

namespace npu {
struct Implementation {
    ge::graphStatus (*tiling)(gert::TilingContext*);
    ge::graphStatus (*parse)(gert::TilingParseContext*);
    ge::graphStatus (*shape)(gert::InferShapeContext*);
    ge::graphStatus (*dtype)(gert::InferDataTypeContext*);
    void* (*info)();
};
Implementation& implementation(const char* op);
void declare(const char* topic, const char* text = "", const std::vector<int64_t>& numbers = {});
inline int64_t bits(double value) { return __builtin_bit_cast(int64_t, value); }
}  // namespace npu

// A call that changes nothing that we model.
#define NPU_IGNORED(name) \
    template <class... T> auto& name(const T&...) { return *this; } \
    template <class T> auto& name(std::initializer_list<T>) { return *this; }

namespace gert {
enum class TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

struct OpImplRegisterV2 {
    npu::Implementation& op;
    OpImplRegisterV2(const char* name) : op(npu::implementation(name)) {}
    auto& Tiling(decltype(op.tiling) function, size_t = 0) { return op.tiling = function, *this; }
    auto& InferShape(decltype(op.shape) function) { return op.shape = function, *this; }
    auto& InferDataType(decltype(op.dtype) function) { return op.dtype = function, *this; }
    auto& InferOutDataTypeSameWithFirstInput() { return *this; }
    template <class Info> auto& TilingParse(decltype(op.parse) function) {
        return op.parse = function, op.info = []() -> void* { return new Info(); }, *this;
    }
    auto& TilingInputsDataDependency(std::initializer_list<int32_t>, std::initializer_list<TilingPlacement> = {}) { return *this; }
    NPU_IGNORED(InputsDataDependency) NPU_IGNORED(InferShapeRange) NPU_IGNORED(OutputShapeDependOnCompute) NPU_IGNORED(PrivateAttr)
};
}  // namespace gert

#define NPU_JOINED(a, b) a##b
#define NPU_UNIQUE(count) NPU_JOINED(npu_registered_, count)
#define IMPL_OP(Op) static gert::OpImplRegisterV2 NPU_UNIQUE(__COUNTER__) = gert::OpImplRegisterV2(#Op)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP
#define OP_ADD(Op, ...) static const bool npu_added_##Op = (npu::declare("op", #Op), Op(#Op), true)
#define ASCENDC_EXTERN_C

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };
enum class InitValueType { INIT_VALUE_UINT64_T };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };
union ScalarNum { uint64_t value_u64; int64_t value_i64; float value_f32; };
struct ScalarVar {
    double value;
    template <class T> ScalarVar(ScalarType, T value) : value(value) {}
};

// Each call names what it is about, as a reference may be kept and used later.
struct Declared {
    const char *kind, *name;
    int64_t config;
    void say(const char* topic, const std::vector<int64_t>& numbers = {}, const char* text = "") const {
        npu::declare(kind, name, {config}), npu::declare(topic, text, numbers);
    }
};

struct OpParamDef : Declared {
    auto& ParamType(Option option) { return say("option", {option}), *this; }
    auto& DataType(std::vector<ge::DataType> list) { return say("dtypes", {list.begin(), list.end()}), *this; }
    auto& DataTypeList(std::vector<ge::DataType> list) { return say("any_dtype", {list.begin(), list.end()}), *this; }
    auto& Format(std::vector<ge::Format> list) { return say("formats", {list.begin(), list.end()}), *this; }
    auto& FormatList(std::vector<ge::Format> list) { return say("formats", {std::count(list.begin(), list.end(), ge::FORMAT_ND) ? ge::FORMAT_ND : list.at(0)}), *this; }
    auto& ValueDepend(Option option, DependScope = {}) { return say("value_depend", {option}), *this; }
    auto& Follow(const char* input, FollowType type = FollowType::ALL) { return say("follow", {int64_t(type)}, input), *this; }
    auto& InitValue(uint64_t value) { return say("initial", {npu::bits(value)}), *this; }
    auto& InitValue(ScalarVar scalar) { return say("initial", {npu::bits(scalar.value)}), *this; }
    auto& InitValue(std::vector<ScalarVar> list) { return InitValue(list.at(0)); }
    auto& OutputShapeDependOnCompute() { return say("open_ended"), *this; }
    NPU_IGNORED(UnknownShapeFormat) NPU_IGNORED(AutoContiguous) NPU_IGNORED(IgnoreContiguous) NPU_IGNORED(Scalar)
    NPU_IGNORED(ScalarList) NPU_IGNORED(To) NPU_IGNORED(Version) NPU_IGNORED(Comment) NPU_IGNORED(DataTypeForBinQuery)
    NPU_IGNORED(FormatForBinQuery)
};

struct OpAttrDef : Declared {
    auto& AttrType(Option option) { return say("option", {option}), *this; }
#define NPU_ATTRIBUTE(Name, kind, Type, ...)                                                       \
    auto& Name() { return say("kind", {}, kind), *this; }                                          \
    auto& Name(Type value) { return Name(), say("default", __VA_ARGS__), *this; }
    NPU_ATTRIBUTE(Int, "int", int64_t, {value})
    NPU_ATTRIBUTE(Bool, "bool", bool, {value})
    NPU_ATTRIBUTE(Float, "float", float, {npu::bits(value)})
    NPU_ATTRIBUTE(String, "string", const char*, {}, value)
    NPU_ATTRIBUTE(ListInt, "list_int", std::vector<int64_t>, value)
    NPU_ATTRIBUTE(ListBool, "list_bool", std::vector<bool>, {value.begin(), value.end()})
    NPU_ATTRIBUTE(ListFloat, "list_float", std::vector<float>, all_bits(value))
    NPU_IGNORED(Version) NPU_IGNORED(Comment)
    static std::vector<int64_t> all_bits(std::vector<float> list) {
        std::vector<int64_t> numbers;
        for (float value : list) numbers.push_back(npu::bits(value));
        return numbers;
    }
};

struct Signature {
    int64_t config = 0;  // 0 for the operator's own
    template <class Def> Def& add(const char* kind, const char* name) {
        return npu::declare(kind, name, {config}), *new Def{{kind, name, config}};
    }
    OpParamDef& Input(const char* name) { return add<OpParamDef>("input", name); }
    OpParamDef& Output(const char* name) { return add<OpParamDef>("output", name); }
};

struct OpAICoreConfig : Signature {
    static inline int64_t made;
    OpAICoreConfig(const char* = "") : Signature{++made} {}
    auto& ExtendCfgInfo(const char* key, const char* value) {
        if (!strcmp(key, "opFile.value")) npu::declare("file", value, {config});
        if (!strcmp(key, "opInterface.value")) npu::declare("interface", value, {config});
        return *this;
    }
    NPU_IGNORED(DynamicCompileStaticFlag) NPU_IGNORED(DynamicFormatFlag) NPU_IGNORED(DynamicRankSupportFlag)
    NPU_IGNORED(DynamicShapeSupportFlag) NPU_IGNORED(NeedCheckSupportFlag) NPU_IGNORED(PrecisionReduceFlag)
};

struct OpAICoreDef {
    npu::Implementation& op;
    auto& SetTiling(decltype(op.tiling) function) { return op.tiling = function, *this; }
    auto& AddConfig(const char* chip, const OpAICoreConfig& config = {}) { return npu::declare("chip", chip, {config.config}), *this; }
    NPU_IGNORED(SetCheckSupport) NPU_IGNORED(SetOpSelectFormat) NPU_IGNORED(LaunchWithZeroEleOutputTensors)
};

class OpDef : public Signature {
    OpAICoreDef npu_core;

public:
    explicit OpDef(const char* name) : npu_core{npu::implementation(name)} {}
    OpAttrDef& Attr(const char* name) { return add<OpAttrDef>("attribute", name); }
    OpAICoreDef& AICore() { return npu_core; }
    OpDef& SetInferShape(decltype(npu_core.op.shape) function) { return npu_core.op.shape = function, *this; }
    OpDef& SetInferDataType(decltype(npu_core.op.dtype) function) { return npu_core.op.dtype = function, *this; }
    NPU_IGNORED(SetInferShapeRange) NPU_IGNORED(Comment) NPU_IGNORED(EnableFallBack) NPU_IGNORED(FormatMatchMode)
};
}  // namespace ops
