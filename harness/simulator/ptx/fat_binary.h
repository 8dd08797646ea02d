#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "harness/simulator/ptx/error.h"

namespace lockstep::sim::ptx {

struct Image {
  int architecture = 0;  // 80 for compute_80
  std::string text;
};

// The extent of the fat binary that starts at `header`: the `data` of nvcc's wrapper.
// Throws Error if there is none.
std::span<const std::byte> fat_binary_at(const void* header);

// The newest PTX that a device of `architecture` (such as 90) can run; nothing if there is none.
// Throws Error.
std::optional<Image> extract_image(std::span<const std::byte> fat_binary, int architecture);

}  // namespace lockstep::sim::ptx
