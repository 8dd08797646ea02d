// What the small layers share: rows that may be idle, and outputs of either precision.
#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"
#include "device/kernels/launch.h"

namespace lockstep::device {

inline constexpr int kQuad = 4;

inline void require_width(int32_t width) {
  require(width > 0 && width % kRun == 0, "a layer's width must be a multiple of 8");
}

template <typename Params>
void require_one_output(const Params& p) {
  require((p.output == nullptr) != (p.element_output == nullptr),
          "a layer takes exactly one output");
}

template <typename Params>
__device__ bool is_idle(const Params& p, int64_t row) {
  return p.positions != nullptr && p.positions[row] < 0;
}

template <typename Params>
__device__ void store_activations(const Params& p, int64_t index, const Floats<kQuad>& x) {
  if (p.output != nullptr) return store_vector(p.output + index, x);
  const Vector<uint32_t, kQuad / 2> pairs = {round_pair(p.element, {x.at[0], x.at[1]}),
                                             round_pair(p.element, {x.at[2], x.at[3]})};
  store_vector(reinterpret_cast<uint32_t*>(p.element_output + index), pairs);
}

}  // namespace lockstep::device
