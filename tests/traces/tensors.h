// Builds small safetensors files.
#pragma once

#include <fmt/core.h>

#include <bit>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "traces/files/safetensors.h"

namespace lockstep::traces {

struct Stored {
  std::string dtype;
  Shape shape;
  std::string bytes;
};
using Tensors = std::map<std::string, Stored>;

template <typename T>
Stored stored(const char* dtype, const Shape& shape, const std::vector<T>& numbers) {
  return {
      dtype, shape, {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)}};
}

// Each run of 64 elements holds its own number: 0, 1, 2 and so on.
inline Stored counting_bf16(const Shape& shape) {
  std::vector<uint16_t> bits(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()));
  for (size_t i = 0; i < bits.size(); ++i) {
    const size_t run = i / 64;
    bits[i] = std::bit_cast<uint32_t>(static_cast<float>(run)) >> 16;
  }
  return stored("BF16", shape, bits);
}

inline std::string with_length(const std::string& header) {
  return stored<uint64_t>("", {}, {header.size()}).bytes + header;
}

inline std::string safetensors(const Tensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name,
                          tensor.dtype, to_string(tensor.shape), data.size(),
                          data.size() + tensor.bytes.size());
    data += tensor.bytes;
  }
  return with_length(header + "}  ") + data;
}

inline Tensors with(Tensors tensors, const std::string& name, const Stored& tensor) {
  tensors[name] = tensor;
  return tensors;
}

// Three rows over four pages of two tokens. The first two share page 0, and the last is idle.
inline const Tensors kDump{{"query", counting_bf16({3, 2, 64})},
                           {"key_cache", counting_bf16({4, 2, 1, 64})},
                           {"value_cache", counting_bf16({4, 2, 1, 64})},
                           {"page_table", stored<int32_t>("I32", {3, 2}, {0, 3, 0, -1, -1, -1})},
                           {"lengths", stored<int64_t>("I64", {3}, {3, 2, 0})}};

}  // namespace lockstep::traces
