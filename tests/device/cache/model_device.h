// Stands in for the device behind a PageManager. Each token's cache entry is a hash of its whole
// prefix, so a wrong page, a wrong chain or a missed copy shows when it is read back. It also
// tracks what the copy streams may still be touching.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "device/cache/page_manager.h"

namespace lockstep::device::testing {

struct InjectedFault : std::runtime_error {
  InjectedFault() : std::runtime_error("injected fault") {}
};

class ModelDevice final : public PageMover {
 public:
  explicit ModelDevice(const Geometry& geometry) : geometry_(geometry) {}

  bool fail_next_call = false;
  int waits = 0;

  // As a step would: writes the positions [written, end), and checks all that the first can see.
  void compute(const Sequence& sequence, int32_t end, std::span<const int32_t> tokens) {
    uint64_t entry = 0;
    for (int32_t position = 0; position < end; ++position) {
      entry = (entry + tokens[position] + 1) * 0x9e3779b97f4a7c15;
      if (!is_needed(position, sequence.written)) continue;
      const Slot slot{sequence.table.at(position / geometry_.page_size),
                      position % geometry_.page_size};
      if (position >= sequence.written) write(slot, entry);
      expect(read(slot) == entry, "a sequence sees another's token");
    }
  }

  void copy(const PageMove& move) override {
    maybe_fail();
    for (int32_t token = 0; token < move.token_count; ++token) {
      write({move.to, token}, read({move.from, token}));
    }
  }

  void offload(std::span<const PageMove> moves) override {
    maybe_fail();
    for (const PageMove& move : moves) {
      expect(!host_being_restored_.contains(move.to), "an offload overtakes a restore");
      for (int32_t token = 0; token < move.token_count; ++token) {
        host_[{move.to, token}] = read({move.from, token});
        being_offloaded_[{move.from, token}] = offloads_ + 1;
      }
    }
    ++offloads_;
  }

  void restore(std::span<const PageMove> moves) override {
    maybe_fail();
    for (const PageMove& move : moves) {
      host_being_restored_.insert(move.from);
      being_restored_.insert(move.to);
      for (int32_t token = 0; token < move.token_count; ++token) {
        device_[{move.to, token}] = host_.at({move.from, token});
      }
    }
    offloads_before_restore_ = offloads_;
  }

  void follow_offloads() override {
    maybe_fail();
    ++waits;
    being_offloaded_.clear();
  }

  void follow_restores() override {
    maybe_fail();
    ++waits;
    being_restored_.clear();
    host_being_restored_.clear();
    std::erase_if(being_offloaded_,
                  [&](const auto& entry) { return entry.second <= offloads_before_restore_; });
  }

 private:
  using Slot = std::pair<int32_t, int32_t>;  // A page, and a token in it.

  static void expect(bool holds, const char* problem) {
    if (!holds) throw std::logic_error(problem);
  }

  void maybe_fail() {
    if (std::exchange(fail_next_call, false)) throw InjectedFault();
  }

  [[nodiscard]] bool is_needed(int32_t position, int32_t query) const {
    return geometry_.window == 0 || position < geometry_.sinks ||
           position > query - geometry_.window;
  }

  [[nodiscard]] uint64_t read(const Slot& slot) const {
    expect(!being_restored_.contains(slot.first), "compute reads a page that is being restored");
    return device_.at(slot);
  }

  void write(const Slot& slot, uint64_t entry) {
    expect(slot.first != kNoPage, "compute writes to page 0");
    expect(!being_restored_.contains(slot.first), "compute writes a page that is being restored");
    expect(!being_offloaded_.contains(slot), "compute writes a page that is being offloaded");
    device_[slot] = entry;
  }

  Geometry geometry_;
  std::map<Slot, uint64_t> device_;
  std::map<Slot, uint64_t> host_;
  std::map<Slot, int> being_offloaded_;  // With the offload's number.
  std::set<int32_t> being_restored_;
  std::set<int32_t> host_being_restored_;
  int offloads_ = 0;
  int offloads_before_restore_ = 0;
};

}  // namespace lockstep::device::testing
