#include "harness/simulator/checkers/profile/profiler.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "harness/simulator/checkers/access.h"

namespace lockstep::sim {
namespace {

constexpr size_t kMostShapes = 1 << 16;
// A block is busy if it runs at least one part in so many of what the longest does.
constexpr uint64_t kBusyShare = 10;

// The user's innermost, since that is where the access or the loop is written.
KernelProfile::Line line_of(const KernelInfo& kernel, SiteId site) {
  std::vector<SourceFrame> chain = source_chain(kernel, site);
  std::erase_if(chain, [](const SourceFrame& frame) { return frame.line == 0; });
  if (chain.empty()) return {"", kernel.sites[site].ptx_line};
  const auto users = std::ranges::find_if_not(chain, is_library_file, &SourceFrame::file);
  const SourceFrame& frame = users != chain.end() ? *users : chain.back();
  return {frame.file, frame.line};
}

}  // namespace

Quantities Profiler::SiteTotals::by_name() const {
  Quantities counts = {{"warp_instructions", executed.warps},
                       {"idle_lanes", executed.warps * kWarpSize - executed.lanes},
                       {"divergent_branches", executed.partings},
                       {"barriers", barriers},
                       {"copy_waits", executed.waits},
                       {"copy_bytes_in_flight", executed.bytes_in_flight},
                       {"atomic_repeats", atomic_repeats}};
  for (const auto& [name, requests] :
       {std::pair("global_load_", global_loads), {"global_store_", global_stores}}) {
    counts[name + std::string("requests")] = requests.count;
    counts[name + std::string("used_bytes")] = requests.traffic.used_bytes;
    counts[name + std::string("moved_bytes")] = requests.traffic.moved_bytes;
    counts[name + std::string("wasted_bytes")] = requests.traffic.wasted_bytes;
  }
  for (const auto& [name, requests] :
       {std::pair("shared_load_", shared_loads), {"shared_store_", shared_stores}}) {
    counts[name + std::string("requests")] = requests.count;
    counts[name + std::string("bank_conflicts")] = requests.traffic.bank_conflicts;
  }
  if (load_width != 0)
    counts["global_load_bytes_width_" + std::to_string(load_width)] =
        global_loads.traffic.used_bytes;
  return counts;
}

void Profiler::Requests::add(const Traffic& request) {
  ++count;
  traffic.used_bytes += request.used_bytes;
  traffic.moved_bytes += request.moved_bytes;
  traffic.wasted_bytes += request.wasted_bytes;
  traffic.bank_conflicts += request.bank_conflicts;
}

void Profiler::on_launch_begin(const LaunchEvent& launch) {
  running_ = &kernels_[launch.kernel];
  running_->sites.resize(launch.kernel->sites.size());
}

void Profiler::on_memory(const MemoryEvent& event) {
  const AccessShape& shape = **event.shape;
  // What a bulk copy or a wgmma does to the banks is not documented.
  const bool is_counted =
      event.space == Space::kGlobal || (event.space == Space::kShared && !event.agent);
  // Constants have a cache of their own, which knows no sectors.
  const bool is_constant = event.buffer != nullptr && event.buffer->kind == MemoryKind::kConstant;
  if (!is_counted || is_constant || shape.pieces.empty()) return;
  SiteTotals& site = running_->sites[event.site];
  const bool writes = writes_memory(event.kind);
  Requests& requests = event.space == Space::kGlobal
                           ? (writes ? site.global_stores : site.global_loads)
                           : (writes ? site.shared_stores : site.shared_loads);
  if (event.agent) return add_to_bulk_copy(event, requests);

  if (traffic_of_shape_.size() == kMostShapes) traffic_of_shape_.clear();
  const auto [known, is_new] = traffic_of_shape_.try_emplace(shape.fingerprint);
  if (is_new) known->second = traffic_of(shape);
  const Traffic& traffic = known->second;
  requests.add(traffic);
  if (&requests == &site.global_loads) site.load_width = event.size_bytes;
  if (is_atomic(event.kind)) site.atomic_repeats += traffic.repeats;
}

void Profiler::add_to_bulk_copy(const MemoryEvent& event, Requests& requests) {
  if (event.agent.channel() == Channel::kTensorMap) return;
  bulk_requests_ = &requests;
  for (const AccessShape::Piece& piece : (*event.shape)->pieces)
    bulk_lines_[event.anchor / kLineBytes + piece.line] |= piece.bytes;
}

void Profiler::end_bulk_copy() {
  if (bulk_lines_.empty()) return;
  Traffic traffic;
  for (const auto& [line, bytes] : bulk_lines_) add_line(traffic, bytes);
  bulk_requests_->add(traffic);
  bulk_lines_.clear();
}

void Profiler::add_launch(const LaunchCounts& counts, Quantities launch) {
  for (size_t site = 0; site < counts.sites.size(); ++site) {
    SiteCounts& total = running_->sites[site].executed;
    const auto& [warps, lanes, partings, waits, bytes_in_flight] = counts.sites[site];
    total = {total.warps + warps, total.lanes + lanes, total.partings + partings,
             total.waits + waits, total.bytes_in_flight + bytes_in_flight};
  }
  const std::vector<uint64_t>& blocks = counts.block_instructions;
  const uint64_t longest = blocks.empty() ? 0 : std::ranges::max(blocks);
  launch["warp_instructions"] = std::reduce(blocks.begin(), blocks.end());
  launch["finished_blocks"] = blocks.size();
  launch["longest_block_instructions"] = longest;
  launch["busy_blocks"] =
      std::ranges::count_if(blocks, [&](uint64_t ran) { return ran * kBusyShare >= longest; });
  running_->launches.add_launches(1, launch);
}

Profile Profiler::profile() const {
  Profile all;
  for (const auto& [info, totals] : kernels_) {
    std::map<KernelProfile::Line, Quantities> lines;
    for (SiteId site = 0; site < totals.sites.size(); ++site) {
      const SiteTotals& of = totals.sites[site];
      if (of.executed.warps + of.global_loads.count + of.global_stores.count +
              of.shared_loads.count + of.shared_stores.count ==
          0)
        continue;
      add_quantities(lines[line_of(*info, site)], of.by_name());
    }
    KernelProfile& kernel = all[demangle(info->name)];
    kernel.add_launches(totals.launches.launches, totals.launches.largest_launch);
    for (const auto& [line, counts] : lines) {
      add_quantities(
          kernel.lines[{line.first.empty() ? "" : resolve_path(line.first), line.second}], counts);
    }
  }
  return all;
}

}  // namespace lockstep::sim
