// z = x + y, double-buffered. There is no host code: the case gives block_dim and the tiling.
#include "kernel_operator.h"

using namespace AscendC;

struct AddTilingData {
    uint32_t perCore;  // elements; a whole number of tiles
    uint32_t tile;     // elements; a whole number of 32-byte blocks
};

extern "C" __global__ __aicore__ void add_alone(GM_ADDR x, GM_ADDR y, GM_ADDR z, AddTilingData tiling)
{
    const uint64_t first = GetBlockIdx() * tiling.perCore;
    GlobalTensor<DTYPE_X> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((__gm__ DTYPE_X*)x + first);
    yGm.SetGlobalBuffer((__gm__ DTYPE_X*)y + first);
    zGm.SetGlobalBuffer((__gm__ DTYPE_X*)z + first);

    TPipe pipe;
    TQue<TPosition::VECIN, 2> xQueue, yQueue;
    TQue<TPosition::VECOUT, 2> zQueue;
    pipe.InitBuffer(xQueue, 2, tiling.tile * sizeof(DTYPE_X));
    pipe.InitBuffer(yQueue, 2, tiling.tile * sizeof(DTYPE_X));
    pipe.InitBuffer(zQueue, 2, tiling.tile * sizeof(DTYPE_X));

    for (uint32_t at = 0; at < tiling.perCore; at += tiling.tile) {
        LocalTensor<DTYPE_X> xLocal = xQueue.AllocTensor<DTYPE_X>();
        LocalTensor<DTYPE_X> yLocal = yQueue.AllocTensor<DTYPE_X>();
        DataCopy(xLocal, xGm[at], tiling.tile);
        DataCopy(yLocal, yGm[at], tiling.tile);
        xQueue.EnQue(xLocal);
        yQueue.EnQue(yLocal);

        xLocal = xQueue.DeQue<DTYPE_X>();
        yLocal = yQueue.DeQue<DTYPE_X>();
        LocalTensor<DTYPE_X> zLocal = zQueue.AllocTensor<DTYPE_X>();
        Add(zLocal, xLocal, yLocal, tiling.tile);
        zQueue.EnQue(zLocal);
        xQueue.FreeTensor(xLocal);
        yQueue.FreeTensor(yLocal);

        zLocal = zQueue.DeQue<DTYPE_X>();
        DataCopy(zGm[at], zLocal, tiling.tile);
        zQueue.FreeTensor(zLocal);
    }
}
