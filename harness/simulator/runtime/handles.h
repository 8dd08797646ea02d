#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "harness/simulator/runtime/error.h"

namespace lockstep::sim::runtime {

// No two handles of a process are equal, so a stale one is always refused.
inline uintptr_t next_handle() {
  static uintptr_t last = 0x1000;
  return last += 0x10;
}

template <typename Handle, typename Object>
class Handles {
 public:
  explicit Handles(cudaError_t if_unknown = cudaErrorInvalidResourceHandle)
      : if_unknown_(if_unknown) {}

  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next_handle());
    objects.emplace(handle, std::move(object));
    return handle;
  }

  Object& at(Handle handle) {
    const auto found = objects.find(handle);
    require(found != objects.end(), if_unknown_);
    return found->second;
  }

  void remove(Handle handle) { require(objects.erase(handle) == 1, if_unknown_); }

  std::map<Handle, Object> objects;

 private:
  cudaError_t if_unknown_;
};

}  // namespace lockstep::sim::runtime
