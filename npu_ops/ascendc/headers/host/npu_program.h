// What a program with its own main() can include: the host's side, and then the kernel's.
#pragma once
#define NPU_PROGRAM
#include <cassert>
#include <chrono>
#include <iterator>
#include <sys/stat.h>

#include "npu_helpers.h"
#include "npu_scratch.h"

#include "npu_acl.h"
#include "kernel_operator.h"
#include "npu_tensor_list.h"

extern "C" __attribute__((weak)) NPU_EXPORT(npu_platform) void* npu_platform() { return &npu::platform; }
