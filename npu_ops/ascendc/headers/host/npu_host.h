// Everything that an operator's host code can include.
#pragma once
#include "npu_helpers.h"
#include "npu_registry.h"
#include "npu_scratch.h"
#include "npu_tiling_base.h"
