// Scaling to and from small integers.
#pragma once

namespace AscendC {
struct AscendQuantConfig { uint32_t calcCount = 0, offsetCount = 0, scaleCount = 0, workLocalSize = 0; };
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG;
enum class DeQuantMode : uint8_t { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };
struct DequantParams { uint32_t m, n, calCount; };
struct AntiQuantShapeInfo { uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0; };

// The arguments after the counts are the parameters between the scratch and the place.
#define NPU_QUANT(TMP, SCRATCH, CHANNELS, COUNT, ...)                                                          \
    template <class T, bool = false, const AscendQuantConfig& CONFIG = ASCEND_QUANT_DEFAULT_CFG>               \
    void AscendQuant(NPU_L<int8_t>& dst, NPU_L<T>& src, TMP() __VA_ARGS__, NPU_AT) {                           \
        npu::library(npu::op::AscendQuant, at, {dst, src, scale, offset, CHANNELS, CONFIG.calcCount ? CONFIG.calcCount : COUNT}, SCRATCH); \
    }
#define NPU_DEQUANT(TMP, SCRATCH, Scale, ROWS, ...)                                                            \
    template <class T, class U, DeQuantMode MODE = DeQuantMode::DEQUANT_WITH_SINGLE_ROW>                       \
    void AscendDequant(NPU_L<T>& dst, NPU_L<int32_t>& src, Scale scale, TMP() __VA_ARGS__) {                   \
        const DequantParams rows ROWS;                                                                         \
        npu::library(npu::op::AscendDequant, at, {dst, src, scale, rows.m, rows.n, rows.calCount, MODE == DeQuantMode::DEQUANT_WITH_SINGLE_ROW}, SCRATCH); \
    }
#define NPU_ANTIQUANT(TMP, SCRATCH, OFFSET, GROUPS, ...)                                                       \
    template <class U, class T, bool TRANSPOSED>                                                               \
    void AscendAntiQuant(NPU_L<T>& dst, NPU_L<U>& src, __VA_ARGS__, TMP() uint32_t k, const AntiQuantShapeInfo& p = {}, NPU_AT) { \
        npu::library(npu::op::AscendAntiQuant, at, {dst, src.template ReinterpretCast<int8_t>(), OFFSET, scale, npu::width_of<U> == 4, \
                                                    TRANSPOSED, src.GetSize(), k, GROUPS}, SCRATCH);           \
    }
#define NPU_GROUPS (p.scaleHeight && p.scaleWidth ? TRANSPOSED ? p.scaleWidth : p.scaleHeight : scale.GetShapeInfo().shape[TRANSPOSED])
#define NPU_QUANTIZING(TMP, SCRATCH)                                                                           \
    NPU_QUANT(TMP, SCRATCH, 1, count, float scale, float offset, uint32_t count)                               \
    NPU_QUANT(TMP, SCRATCH, 1, src.GetSize(), float scale, float offset)                                       \
    NPU_QUANT(TMP, SCRATCH, channels, count, NPU_L<T>& scale, npu::Scalar<T> offset, uint32_t channels, uint32_t count) \
    NPU_QUANT(TMP, SCRATCH, channels, count, NPU_L<T>& scale, NPU_L<T>& offset, uint32_t channels, uint32_t, uint32_t count) \
    NPU_QUANT(TMP, SCRATCH, scale.GetSize(), src.GetSize(), NPU_L<T>& scale, npu::Scalar<T> offset)            \
    NPU_QUANT(TMP, SCRATCH, scale.GetSize(), src.GetSize(), NPU_L<T>& scale, NPU_L<T>& offset)                 \
    NPU_DEQUANT(TMP, SCRATCH, U, = p, DequantParams p, NPU_AT)                                                 \
    NPU_DEQUANT(TMP, SCRATCH, NPU_L<U>&, = p, DequantParams p, NPU_AT)                                         \
    NPU_DEQUANT(TMP, SCRATCH, NPU_L<U>&, ({1, src.GetSize(), count}), uint32_t count, NPU_AT)                  \
    NPU_DEQUANT(TMP, SCRATCH, NPU_L<U>&, ({1, src.GetSize(), scale.GetSize()}), NPU_AT)                        \
    NPU_ANTIQUANT(TMP, SCRATCH, offset, NPU_GROUPS, NPU_L<T>& offset, NPU_L<T>& scale)                         \
    NPU_ANTIQUANT(TMP, SCRATCH, 0.0f, NPU_GROUPS, NPU_L<T>& scale)                                             \
    NPU_ANTIQUANT(TMP, SCRATCH, offset, 1, npu::Scalar<T> offset, npu::Scalar<T> scale)
NPU_WITH_AND_WITHOUT_TMP(NPU_QUANTIZING)
NPU_ANTIQUANT(NPU_TMP, npu::scratch(tmp), 0.0f, 1, npu::Scalar<T> scale)

struct VdeqInfo {
    float vdeqScale[16] = {};
    int16_t vdeqOffset[16] = {};
    bool vdeqSignMode[16] = {};
    VdeqInfo() = default;
    VdeqInfo(const float* scales, const int16_t* offsets, const bool* signs) {
        for (int i = 0; i < 16; ++i) vdeqScale[i] = scales[i], vdeqOffset[i] = offsets[i], vdeqSignMode[i] = signs[i];
    }
};
#define NPU_SCALE_WORD(scale, offset, sign) (npu::bits_of(scale) | int64_t(offset & 511) << 37 | int64_t(sign) << 46)
inline void SetDeqScale(float scale, int16_t offset, bool sign, NPU_AT) {
    npu::send(npu::op::SetDeqScale, at, NPU_SCALE_WORD(scale, offset, sign));
}
template <class T> void SetDeqScale(NPU_L<T>& table, const VdeqInfo& p, NPU_AT) {
    int64_t words[16];
    for (int i = 0; i < 16; ++i) words[i] = NPU_SCALE_WORD(p.vdeqScale[i], p.vdeqOffset[i], p.vdeqSignMode[i]);
    npu::library(npu::op::SetDeqScaleTable, at, {table, &words[0]});
}

// From int32 it is the Cast to half, which takes the scale too.
#define NPU_CAST_DEQUANT(Name)                                                                                 \
    template <class T, class U, bool TABLE = true, bool UPPER = true> void Name(NPU_L<T>& dst, NPU_L<U>& src, uint32_t count, NPU_AT) { \
        if constexpr (sizeof(U) == 4) Cast(dst, src, RoundMode::CAST_RINT, count, at);                         \
        else npu::send(npu::op::CastDequant, at, {TABLE, UPPER}, npu::counted(count), 0, dst.operand(1, 8), src.operand(1, 8)); \
    }                                                                                                          \
    template <class T, class U, bool SET = true, bool TABLE = true, bool UPPER = true>                         \
    void Name(NPU_L<T>& dst, NPU_L<U>& src, NPU_REPEATS, const UnaryRepeatParams& p, NPU_AT) {                 \
        if constexpr (sizeof(U) == 4) Cast<T, U, SET>(dst, src, RoundMode::CAST_RINT, mask, repeats, p, at);   \
        else npu::send(npu::op::CastDequant, at, {TABLE, UPPER}, mask.over(repeats, SET), 0, NPU_UNARY_STRIDES(dst, src)); \
    }
NPU_CAST_DEQUANT(CastDequant) NPU_CAST_DEQUANT(CastDeq)
}  // namespace AscendC
