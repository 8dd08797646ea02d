// The time for a page should not grow with the pool, beyond what the processor's caches explain.
#include <benchmark/benchmark.h>

#include <numeric>
#include <vector>

#include "device/cache/page_manager.h"

namespace lockstep::device {
namespace {

constexpr int32_t kPageSize = 16;
constexpr int32_t kRequestPages = 64;
constexpr int32_t kRequestTokens = kRequestPages * kPageSize;

struct NoDevice final : PageMover {
  void copy(const PageMove& /*move*/) override {}
  void offload(std::span<const PageMove> /*moves*/) override {}
  void restore(std::span<const PageMove> /*moves*/) override {}
  void follow_offloads() override {}
  void follow_restores() override {}
};

// Requests come and go through a full pool, half of which is held at any time. With sharing, each
// hits half of its predecessor's pages, and evicts for the rest.
void churn(benchmark::State& state, bool prefix_sharing, bool offload) {
  const auto pool_pages = static_cast<int32_t>(state.range(0));
  NoDevice device;
  PageManager pages({.geometry = {.page_size = kPageSize},
                     .pages = pool_pages,
                     .host_pages = kRequestPages,
                     .prefix_sharing = prefix_sharing,
                     .order = shuffled_page_order(pool_pages, 1)},
                    device);
  std::vector<Sequence> live(pool_pages / kRequestPages / 2);
  std::vector<int32_t> tokens(kRequestTokens);
  std::iota(tokens.begin(), tokens.end(), 0);

  int32_t served = 0;
  const auto serve = [&] {
    Sequence& sequence = live[served % live.size()];
    pages.release(sequence);
    tokens[0] = served / 2;
    tokens[kRequestTokens / 2] = served++;
    pages.adopt_prefix(sequence, tokens);
    pages.make_writable(sequence, kRequestTokens);
    pages.commit(sequence, kRequestTokens, tokens);
    if (offload && pages.offload(sequence)) pages.restore(sequence);
  };
  while (served < 2 * pool_pages / kRequestPages) serve();

  for (auto iteration : state) {
    benchmark::DoNotOptimize(iteration);
    serve();
  }
  state.counters["time_per_page"] = benchmark::Counter(
      kRequestPages, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert);
}

BENCHMARK_CAPTURE(churn, plain, false, false)->Arg(100'000)->Arg(1'000'000);
BENCHMARK_CAPTURE(churn, offload, false, true)->Arg(100'000)->Arg(1'000'000);
BENCHMARK_CAPTURE(churn, sharing, true, false)->Arg(100'000)->Arg(1'000'000);

}  // namespace
}  // namespace lockstep::device
