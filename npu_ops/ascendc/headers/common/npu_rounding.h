// The helpers of the vendor's operator repositories that tilers and kernels share.
#pragma once
#include <cstdint>

namespace Ops::Base {
template <class T> constexpr T FloorDiv(T a, T b) { return b ? a / b : a; }
template <class T> constexpr T CeilDiv(T a, T b) { return b ? a / b + (a % b != 0 && (a < 0) == (b < 0)) : a; }
template <class T> constexpr T FloorAlign(T a, T b) { return b ? a / b * b : 0; }
template <class T> constexpr T CeilAlign(T a, T b) { return CeilDiv(a, b) * b; }
template <class... Context> constexpr uint32_t GetUbBlockSize(Context...) { return 32; }
template <class... Context> constexpr uint32_t GetVRegSize(Context...) { return 256; }
template <class... Context> constexpr uint32_t GetCacheLineSize(Context...) { return 512; }
}  // namespace Ops::Base
