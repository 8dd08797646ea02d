#include "reference/sums.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>

namespace lockstep::reference {
namespace {

using Eigen::Index;

// Adds neighbours, then neighbours of those sums. term(i) gives the i-th of them.
template <typename Term>
auto pairwise_sum(Index first, Index count, const Term& term) {
  if (count == 1) return term(first);
  auto sum = pairwise_sum(first, count / 2, term);
  sum += pairwise_sum(first + count / 2, count / 2, term);
  return sum;
}

}  // namespace

Row chain(const RowView& a, const MatrixView& b) {
  assert(a.size() == b.rows());
  Row sums = Row::Zero(b.cols());
  float* const sum = sums.data();
  for (Index i = 0; i < a.size(); ++i) {
    const float left = a[i];
    const float* const right = b.row(i).data();
    for (Index j = 0; j < b.cols(); ++j) sum[j] = std::fma(left, right[j], sum[j]);
  }
  return sums;
}

Row product(const RowView& a, const MatrixView& b) {
  constexpr Index kChunk = 64;
  Row total = Row::Zero(b.cols());
  for (Index first = 0; first < a.size(); first += kChunk) {
    const Index count = std::min(kChunk, a.size() - first);
    total += chain(a.segment(first, count), b.middleRows(first, count));
  }
  return total;
}

Row pairwise_dot(const RowView& a, const MatrixView& b) {
  constexpr Index kRun = 8;
  return pairwise_sum(0, a.size() / kRun, [&](Index run) {
    return chain(a.segment(run * kRun, kRun), b.middleRows(run * kRun, kRun));
  });
}

float sum_of_squares(const RowView& x) {
  constexpr Index kPartials = 32;
  std::array<float, kPartials> partials{};
  for (Index i = 0; i < x.size(); ++i) {
    float& partial = partials[(i / 4) % kPartials];
    partial = std::fma(x[i], x[i], partial);
  }
  return pairwise_sum(0, kPartials, [&](Index i) { return partials[i]; });
}

}  // namespace lockstep::reference
