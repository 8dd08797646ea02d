// One call of a kernel under test as plain data: its shape, and its arrays by name. From this one
// form, a C variant gets its struct, a Python variant its tensors, and the user a file.
#pragma once

#include <lockstep/variant.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/config.h"

namespace lockstep::variants {

// The first five are those of lockstep_type.
enum class Type : uint8_t { kFp32, kFp16, kBf16, kInt8, kFp8, kInt32, kInt64, kBool, kFp64 };

struct TypeFacts {
  size_t bytes;
  const char* in_torch;
  const char* in_safetensors;
};
const TypeFacts& facts_of(Type type);

lockstep_type type_of(model::ElementType element,
                      model::CacheType cache = model::CacheType::kElement);

enum class Use : uint8_t {
  kRead,     // It must come back unchanged.
  kSpoilt,   // It is read, and may be overwritten.
  kWritten,  // It starts as junk.
  kUpdated,
  kOnHost,
};

struct Piece {
  size_t offset = 0;  // In bytes.
  std::vector<std::byte> bytes;

  template <typename T>
  [[nodiscard]] std::vector<T> as() const {
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
};

// It is contiguous. One with no elements is null, or None.
struct Array {
  std::string name;
  Type type = Type::kFp32;
  std::vector<int64_t> shape;
  Use use = Use::kRead;
  // The bytes that are set before the call, or read after it. They ascend.
  std::vector<Piece> pieces;

  [[nodiscard]] size_t size_bytes() const;
};

// With no shape given, it has one dimension.
template <typename T>
Array whole_array(std::string name, Type type, const std::vector<T>& values,
                  std::vector<int64_t> shape = {}, Use use = Use::kRead) {
  if (shape.empty() || values.empty()) shape = {std::ssize(values)};
  const auto bytes = std::as_bytes(std::span(values));
  return {std::move(name), type, std::move(shape), use, {{0, {bytes.begin(), bytes.end()}}}};
}

// A run along an output's first dimension.
struct Span {
  int64_t first = 0;
  int64_t count = 0;
};
// It has a piece for each span, and nothing else of it is read.
Array output_array(std::string name, Type type, std::vector<int64_t> shape,
                   const std::vector<Span>& spans);

// Its `features` also have a bit for each of window, sinks and ALiBi, as in model::features().
using Shape = std::variant<lockstep_attention_shape, lockstep_sampling_shape, lockstep_merge_shape>;

struct Launch {
  Shape shape;
  std::map<std::string, float> numbers;
  std::vector<Array> arrays;
};

// The arrays that a launch wrote or updated, with their pieces read back.
using Outputs = std::vector<Array>;

const Array& named(const std::vector<Array>& arrays, std::string_view name);

// The fields of the shape but its features, and then the launch's numbers.
using Scalar = std::variant<int64_t, double, Type>;
std::vector<std::pair<std::string, Scalar>> scalars_of(const Launch& launch);

}  // namespace lockstep::variants
