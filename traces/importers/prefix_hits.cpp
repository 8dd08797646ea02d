#include "traces/importers/prefix_hits.h"

#include <xxhash.h>

namespace lockstep::traces {
namespace {

constexpr int64_t kSlots = 1 << 20;

}  // namespace

bool PrefixHits::insert(uint64_t prefix_hash) {
  size_t slot = prefix_hash % kSlots;
  const uint64_t entry = prefix_hash | 1;
  while (slots_[slot] != 0 && slots_[slot] != entry) slot = (slot + 1) % kSlots;
  const bool is_new = slots_[slot] == 0;
  slots_[slot] = entry;
  return is_new;
}

// Bailian's ids name a block's content alone, so a block hits only if all before it are equal too.
void PrefixHits::add(std::span<const uint64_t> prompt_blocks) {
  full_ = full_ || blocks_ - hits_ + std::ssize(prompt_blocks) > kSlots / 2;
  if (full_ || prompt_blocks.empty()) return;
  slots_.resize(kSlots);
  uint64_t prefix_hash = 0;
  for (const uint64_t id : prompt_blocks) {
    prefix_hash = XXH64(&id, sizeof id, prefix_hash);
    if (!insert(prefix_hash)) ++hits_;
  }
  blocks_ += std::ssize(prompt_blocks);
  ++prompts_;
}

}  // namespace lockstep::traces
