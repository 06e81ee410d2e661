// Buffers, queues, flags and meetings of cores.
#pragma once

namespace npu {
constexpr int64_t route_of(AscendC::TPosition source, AscendC::TPosition target) {
    using AscendC::TPosition;
    return source == TPosition::GM ? route::LOAD : target == TPosition::GM ? route::STORE : route::WITHIN;
}

// What TPipe and TBufPool share. The machine knows a pool by its address, and the TPipe as 0.
struct Pool {
    int64_t identity;
    Pool() : identity(0) {}
    template <class Queue> bool InitBuffer(Queue& queue, int64_t count, int64_t bytes, NPU_AT) {
        const Arguments arguments{identity, int64_t(&queue), count, bytes, Queue::depth, Queue::route, Queue::is_queue};
        const Call call = send(op::InitBuffer, at, arguments, no_lanes, 0);
        queue.start = call.args[0], queue.slot = call.args[1], queue.bytes = call.args[2], queue.number = call.args[3];
        return true;
    }
    template <class Buffer> bool InitBuffer(Buffer& buffer, int64_t bytes, NPU_AT) { return InitBuffer(buffer, 1, bytes, at); }
    template <class Child> bool InitBufPool(Child& child, int64_t bytes, const Pool& shared = {}, NPU_AT) {
        child.identity = int64_t(&child);
        send(op::InitBufPool, at, {identity, child.identity, bytes, Child::most, shared.identity}, no_lanes, 0);
        return true;
    }
};

struct Placed { int64_t number = 0, start = 0, slot = 0, bytes = 0; };
}  // namespace npu

namespace AscendC {
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <TPosition SOURCE, TPosition TARGET, int32_t DEPTH, auto = 0> struct TQueBind : npu::Placed {
    static constexpr int64_t depth = DEPTH, route = npu::route_of(SOURCE, TARGET), is_queue = true;

    template <class T> LocalTensor<T> AllocTensor(NPU_AT) { return take<T>(npu::op::AllocTensor, 0, route, at); }
    template <class T> void AllocTensor(LocalTensor<T>& tensor, NPU_AT) { tensor = AllocTensor<T>(at); }
    template <class T> bool EnQue(const LocalTensor<T>& tensor, NPU_AT) { return EnQue<SOURCE, TARGET>(tensor, at); }
    template <TPosition FROM, TPosition TO, class T> bool EnQue(const LocalTensor<T>& tensor, NPU_AT) {
        npu::send(npu::op::EnQue, at, number, tensor.slot, npu::route_of(FROM, TO));
        return true;
    }
    template <class T> LocalTensor<T> DeQue(NPU_AT) { return take<T>(npu::op::DeQue, 0, route, at); }
    template <class T> void DeQue(LocalTensor<T>& tensor, NPU_AT) { tensor = take<T>(npu::op::DeQue, tensor.slot, route, at); }
    template <TPosition FROM, TPosition TO, class T> LocalTensor<T> DeQue(NPU_AT) {
        return take<T>(npu::op::DeQue, 0, npu::route_of(FROM, TO), at);
    }
    template <class T> void FreeTensor(const LocalTensor<T>& tensor, NPU_AT) { npu::send(npu::op::FreeTensor, at, number, tensor.slot); }
    void FreeAllEvent(NPU_AT) { if (number) npu::send(npu::op::FreeAllEvent, at, number); }
    int32_t GetTensorCountInQue(NPU_AT) { return npu::send(npu::op::Query, at, number).args[0]; }
    bool HasTensorInQue(NPU_AT) { return GetTensorCountInQue(at) > 0; }
    bool VacantInQue(NPU_AT) { return GetTensorCountInQue(at) < DEPTH; }
    bool HasIdleBuffer(NPU_AT) { return npu::send(npu::op::Query, at, number).args[1] > 0; }

private:
    template <class T> LocalTensor<T> take(int64_t op, int64_t slot, int64_t route, const npu::Loc& at) {
        const npu::Short call = npu::send(op, at, number, slot, route);
        return {call.args[0], call.args[1], call.args[2], SOURCE == TPosition::GM ? TARGET : SOURCE};
    }
};

template <TPosition POSITION, int32_t DEPTH, auto = 0>
struct TQue : TQueBind<POSITION == TPosition::VECIN ? TPosition::GM : POSITION,
                       POSITION == TPosition::VECOUT ? TPosition::GM : POSITION, DEPTH> {};

template <TPosition POSITION = TPosition::LCM> struct TBuf : npu::Placed {
    static constexpr int64_t depth = 0, route = npu::route::WITHIN, is_queue = false;

    template <class T> LocalTensor<T> Get() const { return {start, slot, bytes, POSITION}; }
    template <class T> LocalTensor<T> Get(uint32_t count) const { return GetWithOffset<T>(count, 0); }
    template <class T> LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset) const {
        return {start + offset, slot, count * npu::width_of<T> / 8, POSITION};
    }
    template <class T> LocalTensor<T> AllocTensor() const { return Get<T>(); }
    template <class T> LocalTensor<T> DeQue() const { return Get<T>(); }
    template <class T> void EnQue(const LocalTensor<T>&) const {}
    template <class T> void FreeTensor(const LocalTensor<T>&) const {}
};

template <TPosition, uint32_t MOST = 4> struct TBufPool : npu::Pool {
    static constexpr int64_t most = MOST;
    void Reset(NPU_AT) { npu::send(npu::op::FreeAllEvent, at), npu::send(npu::op::ResetPool, at, identity); }
};

// We lack this one. As an undeclared name it is reported so.
#define EXTERN_IMPL_BUFPOOL(...) static_assert(EXTERN_IMPL_BUFPOOL)

template <HardEvent PAIR> void SetFlag(int32_t id, NPU_AT) { npu::send(npu::op::SetFlag, at, int64_t(PAIR), id); }
template <HardEvent PAIR> void WaitFlag(int32_t id, NPU_AT) { npu::send(npu::op::WaitFlag, at, int64_t(PAIR), id); }
template <pipe_t PIPE> void PipeBarrier(NPU_AT) { npu::send(npu::op::PipeBarrier, at, PIPE); }
template <pipe_t SOURCE, pipe_t TARGET> struct TQueSync {
    void SetFlag(TEventID id, NPU_AT) { AscendC::SetFlag<HardEvent(8 * SOURCE + TARGET)>(id, at); }
    void WaitFlag(TEventID id, NPU_AT) { AscendC::WaitFlag<HardEvent(8 * SOURCE + TARGET)>(id, at); }
};
enum class MemDsbT { ALL, DDR, UB, SEQ };
template <MemDsbT> void DataSyncBarrier() {}
inline void InitSocState(NPU_AT) { npu::send(npu::op::InitSocState, at); }

struct TPipe : npu::Pool {
    static inline TPipe* current;
    npu::Loc made;
    bool alive = false;

    TPipe(NPU_AT) { Init(at); }
    ~TPipe() { Destroy(made); }
    void Init(NPU_AT) {
        npu::send(alive ? npu::op::Reset : npu::op::TPipe, at);
        current = this, made = at, alive = true;
    }
    void Reset(NPU_AT) { npu::send(npu::op::FreeAllEvent, at), npu::send(npu::op::Reset, at); }
    void DestroyWithoutPipeAll(NPU_AT) {
        if (alive) npu::send(npu::op::FreeAllEvent, at), npu::send(npu::op::Destroy, at);
        alive = false;
    }
    void Destroy(NPU_AT) { if (alive) DestroyWithoutPipeAll(at), PipeBarrier<PIPE_ALL>(at); }
    TEventID FetchEventID(HardEvent pair, NPU_AT) { return npu::send(npu::op::FetchEventID, at, int64_t(pair)).result; }
    template <HardEvent PAIR> TEventID FetchEventID(NPU_AT) { return FetchEventID(PAIR, at); }
    template <HardEvent PAIR> TEventID AllocEventID(NPU_AT) { return npu::send(npu::op::AllocEventID, at, int64_t(PAIR)).result; }
    template <HardEvent PAIR> void ReleaseEventID(TEventID id, NPU_AT) { npu::send(npu::op::ReleaseEventID, at, int64_t(PAIR), id); }
};

template <Hardware = Hardware::UB> struct LocalMemAllocator {
    uint32_t next = 0;
    uint32_t GetCurAddr() const { return next; }
    template <class T> LocalTensor<T> Alloc(uint32_t count, NPU_AT) {
        const int64_t start = next, bytes = count * npu::width_of<T> / 8;
        next += bytes;
        return {start, npu::send(npu::op::LocalTensor, at, start, bytes, true).result, bytes, TPosition::VECCALC};
    }
    template <TPosition, class T> LocalTensor<T> Alloc(uint32_t count, NPU_AT) { return Alloc<T>(count, at); }
    template <class T, uint32_t COUNT> LocalTensor<T> Alloc(NPU_AT) { return Alloc<T>(COUNT, at); }
    template <TPosition, class T, uint32_t COUNT> LocalTensor<T> Alloc(NPU_AT) { return Alloc<T>(COUNT, at); }
};

template <class T, TPosition POSITION> bool PopStackBuffer(LocalTensor<T>& tensor, NPU_AT) {
    const int64_t start = npu::send(npu::op::PopStackBuffer, at).result;
    tensor = {start, npu::layout::WHOLE_UB, npu::layout::STACK_END - start, POSITION};
    return true;
}

#define NPU_WORKSPACES const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&
template <bool = true> void SyncAll(NPU_WORKSPACES, int32_t cores = 0, NPU_AT) {
    PipeBarrier<PIPE_ALL>(at), npu::send(npu::op::SyncAll, at, cores);
}
template <bool VECTOR_ONLY = true> void SyncAll(NPU_AT) {
    PipeBarrier<PIPE_ALL>(at), npu::send(npu::op::SyncAll, at, 0, !VECTOR_ONLY);
}
template <bool = true> void IBSet(NPU_WORKSPACES, int32_t block, int32_t id, NPU_AT) { npu::send(npu::op::IBSet, at, block, id); }
template <bool = true> void IBWait(NPU_WORKSPACES, int32_t block, int32_t id, NPU_AT) { npu::send(npu::op::IBWait, at, block, id); }
inline void InitDetermineComputeWorkspace(NPU_WORKSPACES, NPU_AT) { SyncAll(at); }
inline void WaitPreBlock(NPU_WORKSPACES, NPU_AT) { npu::send(npu::op::WaitPreBlock, at); }
inline void NotifyNextBlock(NPU_WORKSPACES, NPU_AT) { npu::send(npu::op::NotifyNextBlock, at); }
template <uint8_t MODE, pipe_t PIPE> void CrossCoreSetFlag(uint16_t id, NPU_AT) { npu::send(npu::op::CrossCoreSetFlag, at, MODE, PIPE, id); }
template <uint8_t = 0, pipe_t = PIPE_S> void CrossCoreWaitFlag(uint16_t id, NPU_AT) { npu::send(npu::op::CrossCoreWaitFlag, at, id); }
}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::current; }
namespace AscendC { using ::GetTPipePtr; }
inline void pipe_barrier(pipe_t pipe, NPU_AT) { npu::send(npu::op::PipeBarrier, at, pipe); }
inline void set_flag(pipe_t source, pipe_t target, int id, NPU_AT) { npu::send(npu::op::SetFlag, at, 8 * source + target, id); }
inline void wait_flag(pipe_t source, pipe_t target, int id, NPU_AT) { npu::send(npu::op::WaitFlag, at, 8 * source + target, id); }
