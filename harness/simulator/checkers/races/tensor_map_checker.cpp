#include "harness/simulator/checkers/races/tensor_map_checker.h"

#include <fmt/core.h>

#include <functional>
#include <string_view>

namespace lockstep::sim {

void TensorMapChecker::note_store(const LocatedAccess& access, BufferShadow& shadow) const {
  const MemoryEvent& event = access.event;
  for (const uint32_t lane : LanesOf(event.active)) {
    const uint64_t address = event.address(lane);
    TensorMapHistory& map = shadow.tensor_maps[address - address % kTensorMapBytes];
    if (map.edited_in != launch_)
      map.editor = context_.party({event.warp, lane, event.site}, "changes it");
    map.edited_in = launch_;
  }
}

void TensorMapChecker::check_use(const LocatedAccess& access, BufferShadow& shadow) {
  const MemoryEvent& event = access.event;
  const uint64_t address = access.begin();
  TensorMapHistory& map = shadow.tensor_maps[address];
  const size_t contents = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(access.allocation->bytes(address, kTensorMapBytes)),
       kTensorMapBytes});
  if (map.used_in != launch_) map.has_changed |= map.used_in != 0 && contents != map.contents;
  map.used_in = launch_;
  map.contents = contents;
  if ((!map.has_changed && !map.editor) || map.edited_in == launch_ ||
      order_.has_acquired(event.warp, event.issuers_of(event.active), address)) {
    return;
  }
  context_.report({FindingKind::kGlobalRace, Severity::kError, event.site, event.site}, [&] {
    const LaunchContext::Place place = context_.place_of(access.allocation, address);
    Finding finding = {.message = fmt::format(
                           "the tensor map at offset {} of {} has changed before this launch, "
                           "and no fence.proxy.tensormap in this block acquires it before its use",
                           place.offset, place.buffer.name),
                       .buffer = place.buffer,
                       .parties = {context_.party(event, 0)}};
    if (map.editor) finding.parties.push_back(*map.editor);
    return finding;
  });
}

}  // namespace lockstep::sim
