"""Small sources for the tests of everything around the machine."""

HOST = """#include "register/op_def_registry.h"
#include "log/log.h"
#include "../op_kernel/data.h"
{top}
static ge::graphStatus Tile(gert::TilingContext* context) {{
    auto* data = context->GetTilingData<Data>();
    int64_t n = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    context->SetBlockDim(1);
    {body}
    return ge::GRAPH_SUCCESS;
}}
namespace ops {{
struct Probe : OpDef {{
    Probe(const char* name) : OpDef(name) {{
        Input("x").ParamType(REQUIRED).DataType({{ge::DT_FLOAT, ge::DT_FLOAT16}});
        Output("y").ParamType(REQUIRED).DataType({{ge::DT_FLOAT, ge::DT_FLOAT16}});
        {declared}
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }}
}};
OP_ADD(Probe);
}}
"""
TOP_LINE, BODY_LINE = 4, 9
KERNEL = """#include "kernel_operator.h"
#include "data.h"
extern "C" __global__ __aicore__ void probe(GM_ADDR x, GM_ADDR y, GM_ADDR space, GM_ADDR tiling) {}
"""


def tensor(*shape, dtype="float32", **more):
    return {"shape": list(shape), "dtype": dtype, **more}


def operator(body="", top="", declared="", data="struct Data { int64_t n; };", **keys):
    """An operator whose tiling function runs `body`."""
    files = {
        "op_host/probe.cpp": HOST.format(body=body, top=top, declared=declared),
        "op_kernel/data.h": data,
        "op_kernel/probe.cpp": KERNEL,
    }
    tensors = {"inputs": {"x": tensor(8)}, "outputs": {"y": tensor(8)}}
    return {"op": "ascendc", "files": files, **tensors, **keys}


def kernel(body, top="", parameters="", **keys):
    """A kernel alone, with `body` on line 5."""
    text = f"""#include "kernel_operator.h"
using namespace AscendC;
{top}
extern "C" __global__ __aicore__ void probe(GM_ADDR x, GM_ADDR y{parameters}) {{
    {body}
}}"""
    tensors = {"inputs": {"x": tensor(8)}, "outputs": {"y": tensor(8)}}
    tiling = {"block_dim": 1} | keys.pop("tiling", {})
    return {"op": "ascendc", "files": {"probe.cpp": text}, **tensors, "tiling": tiling, **keys}


def program(body, top="", **keys):
    """One file whose main() runs `body`, on line 6."""
    text = f"""#include "acl/acl.h"
#include "kernel_operator.h"
__global__ __aicore__ void idle() {{}}
{top}
int main() {{
    {body}
}}"""
    return {"op": "ascendc", "files": {"main.asc": text}, **keys}
