"""One clean text for each reader."""

CASE = """{
  "op": "pad",
  "x": {"shape": [2, 3], "dtype": "float16"},
  "paddings": [0, 1, 2, 0],
  "paddings_contiguous": true,
  "value": -1.5
}
"""

PLATFORM = """# 100% made up
[version]
SoC_version=Ascend910B9
Short_SoC_version=Ascend910B
AIC_version=AIC-C-220

[SoCInfo]
ai_core_cnt=4
cube_core_cnt=4
vector_core_cnt=8
memory_type=
core_type_list=CubeCore,VectorCore

[AICoreSpec]
cube_freq=1000
ub_size=1024
ub_size=65536
l1_size=131072
l0_a_size=4096
l0_b_size=8192
l0_c_size=16384

[VectorCoreSpec]
ub_size=7
"""

PREFIX = "[DEBUG] OP(12,python3):2025-12-22-19:40:01.899.541 [tiling.cpp:105][DoTiling][tid:5680] "
POOL_LOG = (
    f"{PREFIX}Tiling result: ub factor 64, 1, 1, 2\n"
    f"{PREFIX}Tiling result: multi core factor 1, 3, 12, 5\n"
    f"{PREFIX}Tiling key is 320000\n"
)

SOURCE = """constexpr int32_t TOTAL_LENGTH = 8 * 2048;  // tileLength = 5 was too small
constexpr int32_t USE_CORE_NUM = 8;
constexpr int32_t BLOCK_LENGTH = TOTAL_LENGTH / USE_CORE_NUM;
#define BUFFER_NUM 2
tiling.set_tileLength(128U);
coreRanges: [[0, 4], [4, 8]]
"""

JUDGE_LOG = """data index: 000123, expected: 1.500000000, actual: 0.000000000, rdiff: 1.000000
data index: 000007, expected: -2e-3, actual: nan
error ratio: 0.0312, tolerance: 0.0010
[ERROR] result error
"""
