// ncu's counts for small kernels, against those that the simulator gives for the same.
#include <fmt/format.h>

#include "harness/qualify/child.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/ptx/kernel_text.h"
#include "harness/qualify/qualify.h"
#include "harness/qualify/stages/tool_output.h"
#include "harness/simulator/control/control.h"

namespace lockstep::qualify {
namespace {

// Each of a block's first `threads` loads and stores `bytes`, at `stride` times its index.
struct Access {
  const char* space;
  int bytes;
  int stride;
  int offset = 0;
  int threads = 128;

  [[nodiscard]] std::string name() const {
    return fmt::format("{} threads with {} {} bytes at {}i+{}", threads, bytes, space, stride,
                       offset);
  }
};

constexpr Access kAccesses[] = {{"global", 4, 4},       {"global", 8, 8},   {"global", 16, 16},
                                {"global", 1, 1},       {"global", 2, 2},   {"global", 4, 8},
                                {"global", 4, 32},      {"global", 4, 128}, {"global", 4, 4, 4},
                                {"global", 16, 16, 16}, {"global", 4, 0},   {"global", 4, 4, 0, 40},
                                {"shared", 4, 4},       {"shared", 4, 8},   {"shared", 4, 128},
                                {"shared", 4, 132},     {"shared", 4, 0},   {"shared", 2, 2},
                                {"shared", 8, 8},       {"shared", 16, 16}, {"shared", 16, 32}};

constexpr size_t kRegionBytes = 20 << 10;

// Volatile, so that ptxas keeps both accesses to shared memory as they are.
std::string ptx_of(const Access& access) {
  const std::string type = access.bytes == 16 ? "v2.b64" : fmt::format("b{}", 8 * access.bytes);
  const char* value = access.bytes == 16 ? "{%d2, %d3}" : access.bytes == 8 ? "%d2" : "%r2";
  const std::string start =
      fmt::format("setp.lt.u32 %p0, %thread, {}; mad.lo.u32 %r0, %thread, {}, {};\n",
                  access.threads, access.stride, access.offset);
  if (std::string_view(access.space) == "global") {
    return kernel_text(
        start + fmt::format("cvt.u64.u32 %d1, %r0; add.u64 %d1, %d1, %buffer; @!%p0 exit;\n"
                            "ld.global.{0} {1}, [%d1]; st.global.{0} [%d1+{2}], {1};",
                            type, value, kRegionBytes),
        Target::kSm80);
  }
  return kernel_text(
      start +
          fmt::format(
              ".shared .align 128 .b8 words[{2}]; mov.u32 %r1, words; add.u32 %r0, %r0, %r1;\n"
              "mov.b32 %r2, 1; mov.b64 %d2, 1; mov.b64 %d3, 1;\n"
              "st.volatile.shared.{0} [%r0], {1}; bar.sync 0; ld.volatile.shared.{0} {1}, [%r0];",
              type, value, kRegionBytes),
      Target::kSm80);
}

void run(const Access& access) {
  std::vector<std::byte> buffer(2 * kRegionBytes);
  LoadedKernel(ptx_of(access)).run({}, buffer);
}

using Counts = std::map<std::string, uint64_t>;

struct Metric {
  const char* name;
  const char* ncu;
  bool is_compared = true;
};

constexpr Metric kMetrics[] = {
    {"global load requests", "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"},
    {"global store requests", "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"},
    {"global load sectors", "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"},
    {"global store sectors", "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"},
    {"shared load requests", "smsp__inst_executed_op_shared_ld.sum"},
    {"shared store requests", "smsp__inst_executed_op_shared_st.sum"},
    {"shared load wavefronts", "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"},
    {"shared store wavefronts", "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum"},
    {"thread instructions", "smsp__thread_inst_executed.sum", false},
    {"warp instructions", "smsp__inst_executed.sum", false}};

Counts simulated_counts(const Access& access, const Card& card) {
  sim::control::Simulator& simulator = *sim::control::simulator();
  sim::control::Settings settings = settings_like(card);
  settings.count_traffic = true;
  simulator.reset(settings);
  run(access);
  sim::control::Counters counters = simulator.counters();
  Counts& traffic = counters.traffic[kKernelName];
  Counts counts = {{"thread instructions", counters.thread_instructions}};
  for (const std::string way : {"load", "store"}) {
    const uint64_t shared = traffic["shared_" + way + "_requests"];
    counts["global " + way + " requests"] = traffic["global_" + way + "_requests"];
    counts["global " + way + " sectors"] = traffic["global_" + way + "_moved_bytes"] / 32;
    counts["shared " + way + " requests"] = shared;
    // A wavefront carries 128 bytes, and the simulator counts the passes beyond those.
    counts["shared " + way + " wavefronts"] =
        shared * std::max(access.bytes / 4, 1) + traffic["shared_" + way + "_bank_conflicts"];
  }
  return counts;
}

std::vector<Counts> profiled_counts(const Context& context) {
  std::string metrics;
  for (const Metric& metric : kMetrics)
    metrics += fmt::format("{}{}", metrics.empty() ? "" : ",", metric.ncu);
  const Ended ended =
      run_child({find_tool("ncu"), "--clock-control", "none", "--csv", "--page", "raw", "--metrics",
                 metrics, own_program("lockstep"), "qualify", "--profiled"},
                Seconds(60), context);
  std::vector<Counts> kernels = profiled_kernels(ended.output);
  if (ended.code != 0) give_up_on("ncu", ended);
  if (kernels.size() != std::size(kAccesses)) throw Unobserved("ncu did not profile every kernel");
  for (Counts& kernel : kernels) {
    Counts named;
    for (const Metric& metric : kMetrics) {
      if (kernel.contains(metric.ncu)) named[metric.name] = kernel.at(metric.ncu);
    }
    kernel = std::move(named);
  }
  return kernels;
}

// On the simulator, its own counts stand in for ncu's.
Observation observe(const Context& context) {
  const std::vector<Counts> profiled =
      is_on_simulator() ? std::vector<Counts>() : profiled_counts(context);
  Observation seen;
  for (size_t index = 0; index < std::size(kAccesses); ++index) {
    const Access& access = kAccesses[index];
    const Counts counts =
        is_on_simulator() ? simulated_counts(access, context.card) : profiled[index];
    for (const Metric& metric : kMetrics) {
      if (!counts.contains(metric.name)) continue;
      (metric.is_compared
           ? seen.facts
           : seen.kept)[fmt::format("the count of {} for {}", metric.name, access.name())] =
          std::to_string(counts.at(metric.name));
    }
  }
  return seen;
}

}  // namespace

void run_counted_kernels() {
  for (const Access& access : kAccesses) run(access);
}

std::vector<Probe> counter_probes(const Card& /*card*/) {
  return {{.name = "ncu", .observe = observe, .calls_cuda = false}};
}

}  // namespace lockstep::qualify
