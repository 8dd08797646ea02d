// Every order of summation in the contract. Most take a row `a` and a matrix `b`, and give one sum
// for each column of b: a column's order is fixed, and the columns run side by side.
#pragma once

#include "model/config.h"
#include "reference/arrays.h"

namespace lockstep::reference {

// A chain over (a[i], b[i, column]).
Row chain(const RowView& a, const MatrixView& b);

// Chains of 64, added in ascending order.
Row product(const RowView& a, const MatrixView& b);

// The pairwise sum of chains of 8. The length is a power of two.
Row pairwise_dot(const RowView& a, const MatrixView& b);

// The norm's S.
float sum_of_squares(const RowView& x);

// Tensor-core steps in ascending order, from `c`. Both operands hold numbers of the element type,
// and their length is a multiple of 16.
Row tensor_core_steps(model::TensorCoreFamily family, model::ElementType type, const RowView& a,
                      const MatrixView& b, Row c);

}  // namespace lockstep::reference
