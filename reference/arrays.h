// Eigen holds the numbers and does coefficient-wise work. Its own sums and products pick their
// order by the compiler's flags, so the contract's are spelled out in sums.h. Private to
// reference/.
#pragma once

#include <Eigen/Core>
#include <span>

namespace lockstep::reference {

using Row = Eigen::Array<float, 1, Eigen::Dynamic>;
using Matrix = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using RowView = Eigen::Ref<const Row>;
using MatrixView = Eigen::Ref<const Matrix>;

inline Eigen::Map<const Row> as_row(std::span<const float> numbers) {
  return {numbers.data(), std::ssize(numbers)};
}

inline std::span<const float> as_span(const Row& row) {
  return {row.data(), static_cast<size_t>(row.size())};
}

}  // namespace lockstep::reference
