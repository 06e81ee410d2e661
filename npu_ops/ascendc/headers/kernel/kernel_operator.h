// Our stand-in for the Ascend C API. Each call packs a record, which the machine carries out.
#pragma once
#include <cstring>
#include <tuple>
#include <utility>

#include "device_base.h"
#include "npu_instructions.h"

// Unoptimised, a call costs more than most of our functions' work, so their helpers are inlined.
#pragma clang attribute push(__attribute__((flatten)), apply_to = function)
#include "npu_record.h"
#include "npu_basics.h"
#include "npu_tensors.h"
#include "npu_pipes.h"
#include "npu_copies.h"
#include "npu_vector.h"
#include "npu_reductions.h"
#include "npu_rearranging.h"
#include "npu_functions.h"
#include "npu_library.h"
#include "npu_softmax.h"
#include "npu_norms.h"
#include "npu_folds.h"
#include "npu_sorting.h"
#include "npu_shaping.h"
#include "npu_quantizing.h"
#pragma clang attribute pop
