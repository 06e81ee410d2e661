// The tiling structs of the high-level calls. Users copy them into their own tiling data and may
// read their fields, so the names and order are the vendor's.
#pragma once
#include "npu_tiling_data.h"

namespace AscendC {
enum class ReducePattern : uint32_t { AR, RA, R, ARA };
enum TopKMode { TOPK_NORMAL, TOPK_NSMALL };
}  // namespace AscendC

#define U(name) TILING_DATA_FIELD_DEF(uint32_t, name)
#define I(name) TILING_DATA_FIELD_DEF(int32_t, name)
#define H(name) TILING_DATA_FIELD_DEF(uint16_t, name)
#define F(name) TILING_DATA_FIELD_DEF(float, name)
#define B(name) TILING_DATA_FIELD_DEF(bool, name)
namespace AscendC::tiling {
NPU_TILING_STRUCT(LogSoftMaxTiling) {
    U(srcM) U(srcK) U(srcSize) U(outMaxM) U(outMaxK) U(outMaxSize) U(splitM) U(splitK) U(splitSize) U(reduceM)
    U(reduceK) U(reduceSize) U(rangeM) U(tailM) U(tailSplitSize) U(tailReduceSize)
};
NPU_TILING_STRUCT(SoftMaxTiling) {
    U(srcM) U(srcK) U(srcSize) U(outMaxM) U(outMaxK) U(outMaxSize) U(splitM) U(splitK) U(splitSize) U(reduceM)
    U(reduceK) U(reduceSize) U(rangeM) U(tailM) U(tailSplitSize) U(tailReduceSize)
};
NPU_TILING_STRUCT(BatchNormTiling) {
    U(originalBLength) U(meanVarSize) U(meanTmpTensorPos) U(varianceTmpTensorPos) U(tmpBufSize) U(oneTmpSize)
    U(firstTmpStartPos) U(secondTmpStartPos) U(thirdTmpStartPos) U(loopRound) U(inputTailSize) U(inputTailPos)
    U(meanVarTailSize) U(meanVarTailPos) U(bshCurLength) U(shCurLength) F(firstDimValueBack)
    U(castHalfRepStride) U(shCurLengthBlockNum) U(castHalfOutRepStride)
};
NPU_TILING_STRUCT(DeepNormTiling) {
    U(bLength) U(sLength) U(hLength) U(originalHLength) U(inputXSize) U(meanVarSize) U(numberOfTmpBuf)
    U(meanTmpTensorPos) U(meanTmpTensorSize) U(varianceTmpTensorPos) U(varianceTmpTensorSize) U(tmpBufSize)
    U(oneTmpSize) U(firstTmpStartPos) U(secondTmpStartPos) U(thirdTmpStartPos) U(loopRound) U(inputRoundSize)
    U(inputTailSize) U(inputTailPos) U(meanVarRoundSize) U(meanVarTailSize) U(meanVarTailPos) U(bshCurLength)
    U(bsCurLength) F(lastDimValueBack)
};
NPU_TILING_STRUCT(GroupNormTiling) {
    U(n) U(c) U(hw) U(g) U(d) U(hwAlignSize) U(dhwAlignSize) U(inputXSize) U(meanVarSize) U(numberOfTmpBuf)
    U(meanTmpTensorPos) U(meanTmpTensorSize) U(varianceTmpTensorPos) U(varianceTmpTensorSize) U(tmpBufSize)
    U(oneTmpSize) U(firstTmpStartPos) U(secondTmpStartPos) U(thirdTmpStartPos) U(loopRound) U(inputRoundSize)
    U(inputTailSize) U(inputTailPos) U(meanVarRoundSize) U(meanVarTailSize) U(meanVarTailPos) U(bshCurLength)
    U(bsCurLength) F(factor) B(smallShape)
};
NPU_TILING_STRUCT(LayerNormGradBetaTiling) {
    U(stackBufferSize) U(bLength) U(sLength) U(hLength) U(originalHLength) U(bshLength) U(bsLength)
    U(oneCalSize) U(numberOfTmpBuf) U(loopRound) U(inputTailSize) U(inputTailPos) U(bsTailSize)
    U(bshCurLength) U(bsCurLength) U(gammaTempTensorPos) U(betaTempTensorPos) U(inputDyTmpTensorPos)
    U(resForGammaTmpTensorPos) U(reserved)
};
NPU_TILING_STRUCT(LayerNormGradTiling) {
    U(stackBufferSize) U(bLength) U(sLength) U(hLength) U(originalHLength) U(oneCalSize) U(nohCalSize)
    U(loopNum) U(tailSize) U(nohTailSize) U(tmpTensorBSHPos) U(tmpTensorBSHSize) U(pdVarTensorPos)
    U(pdVarTensorSize) U(pdMeanTensorPos) U(pdMeanTensorSize) U(x1TensorPos) U(x1TensorSize) U(x2TensorPos)
    U(x2TensorSize) U(x3TensorPos) U(x3TensorSize) U(tmpTensorPos) U(tmpTensorSize) U(tmpTensor1Pos)
    U(tmpTensor1Size) U(tmpTensor2Pos) U(tmpTensor2Size) U(lastDimValueBack) U(lastDimValueBackMulTwo)
};
NPU_TILING_STRUCT(LayerNormTiling) {
    U(bLength) U(sLength) U(hLength) U(originalHLength) U(inputXSize) U(meanVarSize) U(numberOfTmpBuf)
    U(meanTmpTensorPos) U(meanTmpTensorSize) U(varianceTmpTensorPos) U(varianceTmpTensorSize) U(tmpBufSize)
    U(oneTmpSize) U(firstTmpStartPos) U(secondTmpStartPos) U(thirdTmpStartPos) U(loopRound) U(inputRoundSize)
    U(inputTailSize) U(inputTailPos) U(meanVarRoundSize) U(meanVarTailSize) U(meanVarTailPos) U(bshCurLength)
    U(bsCurLength) F(lastDimValueBack)
};
NPU_TILING_STRUCT(LayerNormSeparateTiling) {
    U(aLength) U(rLength) U(halfAddRepeatTimes) U(rHeadLength) F(k2Rec) F(k2RRec) U(inputXSize) U(meanVarSize)
    U(numberOfTmpBuf) U(varianceTmpTensorPos) U(varianceTmpTensorSize) U(tmpBufSize) U(oneTmpSize)
    U(firstTmpStartPos) U(secondTmpStartPos) U(thirdTmpStartPos) U(loopRound) U(inputRoundSize)
    U(inputTailSize) U(inputTailPos) U(meanVarRoundSize) U(meanVarTailSize) U(meanVarTailPos) U(arCurLength)
    U(aCurLength) F(rValueBack)
};
NPU_TILING_STRUCT(RmsNormTiling) {
    U(bLength) U(sLength) U(hLength) U(originalHLength) F(reciprocalOfHLength) U(mainBshLength)
    U(mainBsLength) U(mainBsLengthAlign) U(loopRound) U(inputTailPos) U(tailBshLength) U(tailBsLength)
};
NPU_TILING_STRUCT(UnPadTiling) {
    U(srcHeight) U(srcWidth) U(tmpBuffer1BlockNum) U(tmpBuffer1RowNum) U(tmpBuffer2Offset) U(widthTiling)
    U(widthFractal) U(widthFractalTail)
};
NPU_TILING_STRUCT(PadTiling) {
    U(srcHeight) U(srcWidth) U(srcOriWidth) U(widthWithoutLastBlock) U(blocksPerRow) U(heightTiling)
    U(heightFractal) U(heightFractalTail) U(mainLoopOffset) U(tailBlockOffset) U(tmpBuffer1BlockNum)
    U(tmpBuffer1RowNum) U(tmpBuffer2Offset) U(widthTiling) U(widthFractal) U(widthFractalTail)
    U(widthFractalTailAlingned) U(brcbTiling) U(brcbFractal) U(brcbFractalTail) U(maxRepeatTimes)
    U(brcbTilingRepeatTimes) U(brcbTilingRepeatTimesTail) U(brcbFractalTailRepeatTimes)
    U(brcbFractalTailRepeatTimesTail) U(reserved)
};
NPU_TILING_STRUCT(TopkTiling) {
    I(tmpLocalSize) I(allDataSize) I(innerDataSize) U(sortRepeat) I(mrgSortRepeat) I(kAlignFourBytes)
    I(kAlignTwoBytes) I(maskOffset) I(maskVreducev2FourBytes) I(maskVreducev2TwoBytes) I(mrgSortSrc1offset)
    I(mrgSortSrc2offset) I(mrgSortSrc3offset) I(mrgSortTwoQueueSrc1Offset) I(mrgFourQueueTailPara1)
    I(mrgFourQueueTailPara2) I(srcIndexOffset) U(copyUbToUbBlockCount) I(topkMrgSrc1MaskSizeOffset)
    I(topkNSmallSrcIndexOffset) U(vreduceValMask0) U(vreduceValMask1) U(vreduceIdxMask0) U(vreduceIdxMask1)
    H(vreducehalfValMask0) H(vreducehalfValMask1) H(vreducehalfValMask2) H(vreducehalfValMask3)
    H(vreducehalfValMask4) H(vreducehalfValMask5) H(vreducehalfValMask6) H(vreducehalfValMask7)
};
NPU_TILING_STRUCT(ConfusionTransposeTiling) {
    U(param0) U(param1) U(param2) U(param3) U(param4) U(param5) U(param6) U(param7) U(param8) U(param9)
    U(param10) U(param11) U(param12) U(param13) U(param14) U(param15) U(param16) U(param17)
};
}  // namespace AscendC::tiling
#undef U
#undef I
#undef H
#undef F
#undef B

#define NPU_API_TILINGS \
    using AscendC::tiling::LogSoftMaxTiling, AscendC::tiling::SoftMaxTiling, AscendC::tiling::BatchNormTiling, \
    AscendC::tiling::DeepNormTiling, AscendC::tiling::GroupNormTiling, \
    AscendC::tiling::LayerNormGradBetaTiling, AscendC::tiling::LayerNormGradTiling, \
    AscendC::tiling::LayerNormTiling, AscendC::tiling::LayerNormSeparateTiling, \
    AscendC::tiling::RmsNormTiling, AscendC::tiling::UnPadTiling, AscendC::tiling::PadTiling, \
    AscendC::tiling::TopkTiling, AscendC::tiling::ConfusionTransposeTiling;
NPU_API_TILINGS
namespace optiling { NPU_API_TILINGS }
