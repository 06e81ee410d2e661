"""The tiling fields that stored cases may hold, whichever tiler serves them now."""

FIELDS = """
KBL1Divk0 KBL1TailDivk0 al1FullLoad batchDim biasFullLoadFlag bl1BypassFlag bl1FullLoad cin1InAL1
cin1InAL1Tail cin1xOriHixOriWixk0 cinOpt coutOpt dilationD dilationH dilationW doDim
fixpParamsFullLoadFlag groupDim groupOpt groups hf32Enable hf32TransMode iterateMNOrder kAL1
kAL1Tail kBL1 kBL1DivK0 kBL1Tail kBL1TailDivK0 kL0 kL0xorgCoAlignN0 kernelD kernelH kernelHxkernelW
kernelW mAL1 mAL1DivmL0 mDim mL0 mUB nBL1 nBL1DivnL0 nDim nL0 nL0xk0 nUB offsetx orgCi orgCo orgDi
orgDo orgHi orgHixWi orgHo orgHoxWo orgWi orgWo oriHixOriWixk0 oriWixk0 pBufferFlag padBottom
padHead padLeft padRight padTail padTop quantType scaleAndBiasLoadType singleCoreCo singleCoreDo
singleCoreGroupOpt singleCoreM strideD strideH strideW
"""
