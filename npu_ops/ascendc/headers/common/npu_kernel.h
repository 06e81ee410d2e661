// What the vendor's build puts before an operator's kernel.
#pragma once
#include "kernel_operator.h"

#include "npu_dtype_macros.h"
#include "npu_rounding.h"
#include "npu_tensor_list.h"
