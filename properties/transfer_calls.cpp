#include "properties/choices.h"
#include "properties/configurations.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

int32_t any_padding() { return chance(35) ? 0 : near_an_edge({2, 16, 256}, 0, 5000); }

traces::TransferCall::Slice any_slice() {
  return {.pinned = chance(65), .offset_bytes = any_padding(), .gap_bytes = any_padding()};
}

}  // namespace

traces::Trace transfer_call(uint64_t /*ordinal*/) {
  traces::TransferCall call{.rows = near_an_edge({1, 8}, 1, 40),
                            .row_bytes = near_an_edge({1, 16, 128, 4096}, 1, 9000),
                            .source = any_slice(),
                            .destination = any_slice(),
                            .device_offset_bytes = any_padding(),
                            .device_gap_bytes = any_padding(),
                            .pack = chance(25),
                            .seed = any_bits()};
  traces::Trace trace{any_header(), {call}};
  trace.header.profile = model::Profile::kFp32;
  return trace;
}

}  // namespace lockstep::properties
