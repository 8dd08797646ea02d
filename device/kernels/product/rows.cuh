// A product's live rows, counted from 0 as if the idle ones were not there.
#pragma once

#include <cstdint>

#include "device/kernels/product.h"

namespace lockstep::device::product {

__device__ inline int live_count(const ProductParams& p) {
  return p.live_list == nullptr ? p.rows : p.live_list[0];
}

__device__ inline int64_t live_row(const ProductParams& p, int index) {
  return p.live_list == nullptr ? index : p.live_list[1 + index];
}

}  // namespace lockstep::device::product
