// The executor with no checkers, on small loops. checked_kernels_benchmark has the decode kernels.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "machine.h"

namespace lockstep::sim::test {
namespace {

constexpr int kIterations = 2000;
constexpr int kUnrolled = 8;
constexpr int kWarps = 4;

void loop(benchmark::State& state, const char* instruction,
          TensorCoreFamily family = TensorCoreFamily::kHopper) {
  std::string body = R"(
    .shared .align 16 .b8 tile[2048];
    mad.lo.u32 %r14, %thread, 16, tile; mad.wide.u32 %d0, %thread, 16, %buffer;
    mov.u32 %r4, 0x3c003555; mov.u32 %r15, 0;
    again:)";
  for (int i = 0; i < kUnrolled; ++i) body += instruction;
  body +=
      fmt::format("add.u32 %r15, %r15, 1; setp.lt.u32 %p7, %r15, {}; @%p7 bra again;", kIterations);
  for ([[maybe_unused]] auto iteration : state) {
    const Result result =
        run_body(body, std::vector<uint32_t>(kWarps * kWarpSize * 4),
                 {.block = {kWarps * kWarpSize, 1, 1}, .device = {.tensor_cores = family}});
    if (result.status != LaunchStatus::kOk) state.SkipWithError(result.message.c_str());
  }
  state.counters["warp_instructions"] = {kIterations * kUnrolled * kWarps,
                                         benchmark::Counter::kIsIterationInvariantRate};
}

constexpr const char* kMma =
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r0, %r1, %r2, %r3}, {%r4, %r4, %r4, %r4},"
    "{%r4, %r4}, {%r0, %r1, %r2, %r3};";
BENCHMARK_CAPTURE(loop, mma_hopper, kMma);
BENCHMARK_CAPTURE(loop, mma_ampere, kMma, TensorCoreFamily::kAmpere);
BENCHMARK_CAPTURE(loop, fma, "fma.rn.f32 %r0, %r4, %r4, %r0;");
BENCHMARK_CAPTURE(loop, fma_half2, "fma.rn.f16x2 %r0, %r4, %r4, %r4;");
BENCHMARK_CAPTURE(loop, widen_half, "cvt.f32.f16 %r0, %h0;");
BENCHMARK_CAPTURE(loop, compare, "setp.lt.u32 %p0, %r4, %lane;");
BENCHMARK_CAPTURE(loop, shuffle, "shfl.sync.bfly.b32 %r0, %r4, 1, 31, -1;");
BENCHMARK_CAPTURE(loop, barrier, "bar.sync 0;");
BENCHMARK_CAPTURE(loop, load_shared, "ld.shared.u32 %r0, [%r14];");
BENCHMARK_CAPTURE(loop, load_global_vector, "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d0];");
BENCHMARK_CAPTURE(loop, store_shared, "st.shared.u32 [%r14], %r4;");

}  // namespace
}  // namespace lockstep::sim::test
