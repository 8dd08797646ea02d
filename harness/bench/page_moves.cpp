#include "harness/bench/page_moves.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "device/cache/kv_pool.h"
#include "device/cache/transfer.h"
#include "harness/simulator/control/control.h"

namespace lockstep::bench {
namespace {

using device::DeviceView;
using device::HostView;
using device::Stream;

constexpr device::PoolShape kShape{
    .layers = 8, .pages = 16, .page_size = 1024, .token_bytes = 8 * 64 * 2};
constexpr int kTimedMoves = 64;

void pitched(const DeviceView& to, const HostView& from, const Stream& stream) {
  device::upload(to, from, stream);
}

void per_layer(const DeviceView& to, const HostView& from, const Stream& stream) {
  for (size_t layer = 0; layer < from.rows; ++layer) {
    stream.upload(to.data + layer * to.pitch_bytes, from.row(layer).data(), from.row_bytes);
  }
}

void packed_pageable(const DeviceView& to, const HostView& from, const Stream& stream) {
  device::upload_blocking(to, device::packed_copy(from).view, stream);
}

struct Way {
  const char* name;
  void (*move)(const DeviceView& to, const HostView& from, const Stream& stream);
};

constexpr Way kWays[] = {
    {"pitched, from pinned memory", pitched},
    {"a copy for each layer", per_layer},
    {"through a packed pageable copy", packed_pageable},
};

class Pools {
 public:
  void fill(int32_t page) const {
    const auto slices = host_.views().page(page);
    int value = page * 2 * kShape.layers;
    for (const HostView& slice : {slices.keys, slices.values}) {
      for (size_t layer = 0; layer < slice.rows; ++layer) {
        std::ranges::fill(slice.row(layer), static_cast<std::byte>(++value));
      }
    }
  }

  void move(const Way& way, int32_t page) const {
    const auto from = host_.views().page(page);
    const auto to = device_.views().page(page);
    way.move(to.keys, from.keys, stream_);
    way.move(to.values, from.values, stream_);
  }

  void wait() const { stream_.synchronize(); }

  [[nodiscard]] bool arrived(int32_t page) const {
    const auto sent = host_.views().page(page);
    const auto landed = device_.views().page(page);
    return same(sent.keys, landed.keys) && same(sent.values, landed.values);
  }

 private:
  [[nodiscard]] bool same(const HostView& sent, const DeviceView& landed) const {
    device::PackedCopy expected = device::packed_copy(sent);
    device::HostBuffer actual(sent.size_bytes(), device::HostMemory::kPageable);
    device::download_blocking(actual.view({0, sent.rows, sent.row_bytes, sent.row_bytes}), landed,
                              stream_);
    return std::ranges::equal(actual.bytes(), expected.buffer.bytes());
  }

  device::HostPool host_{kShape};
  device::DevicePool device_{kShape};
  Stream stream_;
};

PageMoveResult::Counts count_move(const Pools& pools, const Way& way, int32_t page,
                                  sim::control::Simulator& simulator) {
  const sim::control::Counters before = simulator.counters();
  pools.move(way, page);
  const sim::control::Counters after = simulator.counters();
  return {.copy_calls = after.uploads.pinned.calls + after.uploads.pageable.calls -
                        before.uploads.pinned.calls - before.uploads.pageable.calls,
          .pageable_bytes = after.uploads.pageable.bytes - before.uploads.pageable.bytes,
          .host_waits = after.synchronisations - before.synchronisations};
}

double time_move(const Pools& pools, const Way& way, int32_t page) {
  pools.move(way, page);
  pools.wait();
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < kTimedMoves; ++turn) pools.move(way, page);
  pools.wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         kTimedMoves;
}

}  // namespace

std::vector<PageMoveResult> bench_page_moves() {
  const Pools pools;
  std::vector<PageMoveResult> results;
  int32_t page = 0;
  for (const Way& way : kWays) {
    pools.fill(++page);
    PageMoveResult result{.way = way.name, .size_bytes = kShape.total_bytes() / kShape.pages};
    if (sim::control::Simulator* simulator = sim::control::simulator()) {
      result.counts = count_move(pools, way, page, *simulator);
    } else {
      result.seconds = time_move(pools, way, page);
    }
    if (!pools.arrived(page)) throw std::runtime_error(result.way + ": the page arrived changed");
    results.push_back(result);
  }
  return results;
}

}  // namespace lockstep::bench
