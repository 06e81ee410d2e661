// Scratch sizes and tilings of the high-level calls.
#pragma once
#include "npu_graph.h"
