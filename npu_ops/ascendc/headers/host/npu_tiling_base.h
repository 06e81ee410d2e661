// Tilers written as classes: the registered ones are tried by priority, until one is capable.
#pragma once
#include "npu_registry.h"

namespace Ops::Base {
class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }

    ge::graphStatus DoTiling() {
        ge::graphStatus status;
        if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo())) return status;
        if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
        if ((status = DoOpTiling()) || (status = DoLibApiTiling()) || (status = GetWorkspaceSize())) return status;
        return (status = PostTiling()) ? status : context_->SetTilingKey(GetTilingKey());
    }

protected:
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    uint32_t blockDim_ = 0, numBlocks_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    struct { uint64_t ubSize, blockDim, numBlocks, aicNum, l1Size, l0aSize, l0bSize, l0cSize; } aicoreParams_ = {};
};

struct TilingRegistry {
    struct Template { const char* op; int priority; ge::graphStatus (*run)(gert::TilingContext*); Template* next; };
    Template* first;

    static TilingRegistry& GetInstance() { static TilingRegistry only; return only; }
    template <class Tiler> bool add(const char* op, int priority) {
        Template** at = &first;
        while (*at && (*at)->priority < priority) at = &(*at)->next;
        return *at = new Template{op + (*op == '"'), priority, [](auto* context) { return Tiler(context).DoTiling(); }, *at};
    }
    ge::graphStatus DoTilingImpl(gert::TilingContext* context) const {
        for (auto* each = first; each; each = each->next) {
            if (strncmp(each->op, context->name, strlen(context->name))) continue;
            if (auto status = each->run(context); status != ge::GRAPH_PARAM_INVALID) return status;
        }
        return npu::log_error("", 0, "no registered tiling template is capable of this call"), ge::GRAPH_FAILED;
    }
};
}  // namespace Ops::Base

namespace Ops::Math::OpTiling { using Base::TilingBaseClass, Base::TilingRegistry; }
namespace Ops::NN::Optiling { using Base::TilingBaseClass, Base::TilingRegistry; }
namespace Ops::Transformer { using namespace Base; namespace OpTiling { using namespace Base; } }
#define REGISTER_OPS_TILING_TEMPLATE(op, Tiler, priority) \
    static bool NPU_UNIQUE(__COUNTER__) = Ops::Base::TilingRegistry::GetInstance().add<Tiler>(#op, priority)
#define REGISTER_TILING_TEMPLATE REGISTER_OPS_TILING_TEMPLATE
