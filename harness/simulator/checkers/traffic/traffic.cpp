#include "harness/simulator/checkers/traffic/traffic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/events/access_shape.h"

namespace lockstep::sim {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr uint64_t kBanks = 32;
constexpr uint64_t kBankBytes = 4;

void count_global(const MemoryEvent& event, Traffic& traffic) {
  if ((bit_range(0, event.size_bytes) & event.used_bytes) == 0) return;
  Traffic::Global request{.requests = 1};
  const AccessShape& shape = **event.shape;
  for (const AccessShape::Piece& piece : shape.pieces) {
    request.used_bytes += std::popcount(piece.bytes);
    for (uint64_t first = 0; first < kLineBytes; first += kSectorBytes) {
      if ((piece.bytes & bit_range(first, first + kSectorBytes)) != 0) {
        request.moved_bytes += kSectorBytes;
      }
    }
  }
  if (writes_memory(event.kind)) {
    traffic.global_stores += request;
  } else {
    traffic.global_loads += request;
    traffic.loaded_bytes_by_width[event.size_bytes] += request.used_bytes;
  }
}

// A pass serves one word of each bank, to any number of lanes.
uint64_t passes_for(const MemoryEvent& event, LaneMask lanes) {
  std::vector<uint64_t> words;
  for (const uint32_t lane : LanesOf(lanes)) {
    for (uint64_t byte = 0; byte < event.size_bytes; byte += kBankBytes) {
      words.push_back((event.address(lane) + byte) / kBankBytes);
    }
  }
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
  std::array<uint64_t, kBanks> words_in_bank = {};
  for (const uint64_t word : words) ++words_in_bank[word % kBanks];
  return std::ranges::max(words_in_bank);
}

// Wide accesses are served a half or a quarter of the warp at a time, which is also one matrix of
// an ldmatrix. Lanes conflict only within such a group.
void count_shared(const MemoryEvent& event, Traffic& traffic) {
  Traffic::Shared& counts =
      writes_memory(event.kind) ? traffic.shared_stores : traffic.shared_loads;
  ++counts.requests;
  const uint64_t group_lanes =
      std::min<uint64_t>(kWarpSize, kBanks * kBankBytes / event.size_bytes);
  for (uint64_t first = 0; first < kWarpSize; first += group_lanes) {
    const auto lanes = static_cast<LaneMask>(event.active & bit_range(first, first + group_lanes));
    if (lanes != 0) counts.bank_conflicts += passes_for(event, lanes) - 1;
  }
}

std::string line_of(const KernelInfo& kernel, SiteId site) {
  const std::vector<SourceFrame> chain = source_chain(kernel, site);
  if (chain.empty()) return fmt::format("PTX:{}", kernel.sites[site].ptx_line);
  return fmt::format("{}:{}", resolve_path(chain.back().file), chain.back().line);
}

}  // namespace

Traffic::Global& Traffic::Global::operator+=(const Global& other) {
  requests += other.requests;
  used_bytes += other.used_bytes;
  moved_bytes += other.moved_bytes;
  return *this;
}

Traffic::Shared& Traffic::Shared::operator+=(const Shared& other) {
  requests += other.requests;
  bank_conflicts += other.bank_conflicts;
  return *this;
}

Traffic& Traffic::operator+=(const Traffic& other) {
  global_loads += other.global_loads;
  global_stores += other.global_stores;
  shared_loads += other.shared_loads;
  shared_stores += other.shared_stores;
  for (const auto& [width, bytes] : other.loaded_bytes_by_width)
    loaded_bytes_by_width[width] += bytes;
  return *this;
}

std::map<std::string, uint64_t> Traffic::by_name() const {
  std::map<std::string, uint64_t> counts = {
      {"global_load_requests", global_loads.requests},
      {"global_load_used_bytes", global_loads.used_bytes},
      {"global_load_moved_bytes", global_loads.moved_bytes},
      {"global_store_requests", global_stores.requests},
      {"global_store_used_bytes", global_stores.used_bytes},
      {"global_store_moved_bytes", global_stores.moved_bytes},
      {"shared_load_requests", shared_loads.requests},
      {"shared_load_bank_conflicts", shared_loads.bank_conflicts},
      {"shared_store_requests", shared_stores.requests},
      {"shared_store_bank_conflicts", shared_stores.bank_conflicts}};
  for (const auto& [width, bytes] : loaded_bytes_by_width) {
    counts[fmt::format("global_load_bytes_width_{}", width)] = bytes;
  }
  return counts;
}

void TrafficObserver::on_launch_begin(const LaunchEvent& launch) {
  sites_ = &sites_of_kernel_[launch.kernel];
}

void TrafficObserver::on_memory(const MemoryEvent& event) {
  if (event.space == Space::kGlobal) count_global(event, (*sites_)[event.site]);
  if (event.space == Space::kShared && !event.agent) count_shared(event, (*sites_)[event.site]);
}

std::map<std::string, KernelTraffic> TrafficObserver::kernels() const {
  std::map<std::string, KernelTraffic> kernels;
  for (const auto& [info, sites] : sites_of_kernel_) {
    KernelTraffic& kernel = kernels[demangle(info->name)];
    for (const auto& [site, traffic] : sites) {
      kernel.total += traffic;
      kernel.lines[line_of(*info, site)] += traffic;
    }
  }
  return kernels;
}

}  // namespace lockstep::sim
