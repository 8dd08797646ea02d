// Counts the prompt blocks that an unbounded prefix cache would hit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::traces {

// Its memory is fixed, so it stops counting once it holds half a million distinct prefixes.
class PrefixHits {
 public:
  void add(std::span<const uint64_t> prompt_blocks);

  [[nodiscard]] int64_t hits() const { return hits_; }
  [[nodiscard]] int64_t blocks() const { return blocks_; }
  [[nodiscard]] int64_t prompts() const { return prompts_; }

 private:
  bool insert(uint64_t prefix_hash);

  std::vector<uint64_t> slots_;  // An open-addressed set, in which 0 is a free slot.
  int64_t hits_ = 0;
  int64_t blocks_ = 0;
  int64_t prompts_ = 0;
  bool full_ = false;
};

}  // namespace lockstep::traces
