// Three ways to bring one page, across all layers, from a pinned host pool to the device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::bench {

// The figures are for one page's keys and values.
struct PageMoveResult {
  std::string way;
  uint64_t size_bytes = 0;

  struct Counts {
    uint64_t copy_calls = 0;
    uint64_t pageable_bytes = 0;
    uint64_t host_waits = 0;
  };
  std::optional<Counts> counts;   // On the simulator, whose times would mean nothing.
  std::optional<double> seconds;  // On a GPU: wall time, since packing costs the host.
};

// The pool is [8 layers, 16 pages, 1,024 tokens, 8 KV heads, 64] in fp16. Throws std::runtime_error
// if a way delivers the wrong bytes.
std::vector<PageMoveResult> bench_page_moves();

}  // namespace lockstep::bench
