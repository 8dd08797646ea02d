// Page tables as the device gets them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "device/runtime/runtime_config.h"
#include "device/runtime/step.h"

namespace lockstep::device {

// A normalised table's width is a multiple of 8, and its unused entries and idle rows hold zeros.
// So two of them are equal exactly when their used entries are.
using NormalisedTable = std::shared_ptr<const PageTable>;

// Remembers its last table, and gives the same object while nothing has changed.
class TableNormaliser {
 public:
  // Throws std::invalid_argument, and then has changed nothing.
  NormalisedTable normalise(const TableLayout& layout, const PageTable& source,
                            std::span<const int32_t> positions, bool feedback);

 private:
  PageTable source_;
  std::vector<int32_t> used_;
  bool feedback_ = false;
  NormalisedTable table_;
};

// The normalised table of prompt rows, no wider than they need.
PageTable normalise_prompt_table(const TableLayout& layout, const PromptInput& input);

}  // namespace lockstep::device
