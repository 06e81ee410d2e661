// Calls an operator's registered functions, on a call that host.py has written out as words.
#include <cstdarg>

#include "npu_host.h"

namespace npu {
static bool describing;
static struct Named { const char* name; Named* next; Implementation functions; }* first;

Implementation& implementation(const char* op) {
    for (auto* each = first; each; each = each->next)
        if (!strcmp(each->name, op)) return each->functions;
    return (first = new Named{op, first, {}})->functions;
}

void declare(const char* topic, const char* text, const std::vector<int64_t>& numbers) {
    if (describing) npu_tell(topic, text, numbers.data(), numbers.size());
}

void log_error(const char* file, int line, const char* format, ...) {
    char text[1024];
    va_list list;
    va_start(list, format), vsnprintf(text, sizeof text, format, list);
    tell("error_at", file, {line}), tell("error", text);
}

static gert::Side read_side(const int64_t*& words) {
    gert::Side side{size_t(*words++), size_t(*words++)};
    side.anchors = (gert::AnchorInstanceInfo*)words, words += 2 * side.declared;
    side.tensors = new gert::Tensor[side.count]();
    for (auto* tensor = side.tensors; tensor < side.tensors + side.count; tensor++) {
        tensor->position = *words++, tensor->dtype = ge::DataType(*words++), tensor->format = ge::Format(*words++);
        for (int64_t rank = *words++; rank--;) tensor->shape.origin.AppendDim(*words++);
        tensor->shape.storage = tensor->shape.origin;
    }
    return side;
}

static const int64_t* read_sized(const int64_t*& words) {
    const int64_t* start = words + 1;
    return words = start + *words, start;
}

static gert::TensorContext read_call(const int64_t* words) {
    gert::TensorContext call{};
    call.name = (const char*)read_sized(words), call.platform = &platform;
    call.inputs = read_side(words), call.outputs = read_side(words);
    call.attrs.count = *words++, call.attrs.values = new const void*[call.attrs.count];
    for (size_t i = 0; i < call.attrs.count; i++) call.attrs.values[i] = read_sized(words);
    return call;
}
}  // namespace npu

using namespace npu;

extern "C" {
NPU_EXPORT(npu_describing) void npu_describing() { describing = true; }
NPU_EXPORT(npu_platform) fe::PlatFormInfos* npu_platform() { return &platform; }

NPU_EXPORT(npu_infer) void npu_infer(const int64_t* words) {
    constexpr int64_t LAST = gert::Shape::kMaxDimNum - 1, UNSET = gert::Shape::kInvalidDimValue;
    const auto call = read_call(words);
    const auto& op = implementation(call.name);
    gert::InferShapeContext shape{call};
    gert::InferDataTypeContext dtype{call};
    if (!op.shape) return tell("missing");
    for (size_t i = 0; i < call.outputs.count; i++) call.outputs.tensors[i].shape.origin[LAST] = UNSET;
    if (auto status = op.dtype ? op.dtype(&dtype) : 0) return tell("refused", "", {status});
    if (auto status = op.shape(&shape)) return tell("refused", "", {status});
    for (auto* output = call.outputs.tensors; output < call.outputs.tensors + call.outputs.count; output++) {
        if (!output->shape.origin.rank && output->shape.origin[LAST] == UNSET) output->shape.origin = {-1};
        tell("dtype", "", {output->dtype});
        npu_tell("shape", "", output->shape.origin.dims, std::min(output->shape.origin.rank, gert::Shape::kMaxDimNum));
    }
}

NPU_EXPORT(npu_tile) void npu_tile(const int64_t* words) {
    auto call = read_call(words);
    auto op = implementation(call.name);
    for (auto* each = first; each && !op.tiling; each = each->next)
        if (each->functions.tiling) op = each->functions, tell("registered_for", each->name);
    if (!op.tiling) return tell("missing");
    call.compileInfo = op.info ? op.info() : nullptr;
    gert::TilingParseContext parse{call};
    if (auto status = op.parse ? op.parse(&parse) : 0) return tell("refused", "", {status});
    char* bytes = static_cast<char*>(calloc(gert::TilingData::CAPACITY, 1));
    gert::TilingContext context{call, {bytes}};
    if (auto status = op.tiling(&context)) return tell("refused", "", {status});
    const int64_t size = std::min(context.data.size, gert::TilingData::CAPACITY);
    tell("tiled", "", {context.blockDim, int64_t(context.key), int64_t(context.workspaces[0]), context.needAtomic, int64_t(bytes), size});
}
}

namespace Ops::Base {
std::string ToString(const gert::Shape& shape) {
    std::string text = "[";
    for (size_t i = 0; i < shape.rank; i++) text += (i ? ", " : "") + std::to_string(shape[i]);
    return text + "]";
}

bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* both) {
    if (a->rank < b->rank) std::swap(a, b);
    gert::Shape result = *a;
    for (size_t i = 0; i < b->rank; i++) {
        int64_t& extent = result[a->rank - b->rank + i];
        if (extent == 1) extent = b->dims[i];
        else if (b->dims[i] != 1 && b->dims[i] != extent) return false;
    }
    return *both = result, true;
}

ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    for (size_t i = 0; i < context->outputs.count; i++)
        if (auto* shape = context->GetOutputShape(i)) *shape = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    auto* shape = context->GetOutputShape(0);
    for (size_t i = 0; i < inputs; i++)
        if (!BroadcastShape(shape, context->GetInputShape(i), shape)) return log_error("", 0, "the inputs' shapes do not broadcast"), ge::GRAPH_FAILED;
    return ge::GRAPH_SUCCESS;
}
}  // namespace Ops::Base
