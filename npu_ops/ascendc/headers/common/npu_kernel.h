// What the vendor's build puts before an operator's kernel.
#pragma once
#include "kernel_operator.h"

#include "npu_dtype_macros.h"
#include "npu_rounding.h"
#include "npu_tensor_list.h"

// For a wrapper that launches the kernel. Nothing calls it here.
template <class Stream> int aclrtSynchronizeStream(Stream) { return 0; }
