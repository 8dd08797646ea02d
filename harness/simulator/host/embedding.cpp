// The two exports for code that drives the simulator from inside the process: the public functions
// of lockstep/simulator.h, and the instruments that only our own harness and tests use.
#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "harness/simulator/host/calls/call.h"
#include "harness/simulator/host/process.h"
#include "harness/simulator/host/teardown.h"
#include "harness/simulator/host/work/computed_work.h"
#include "harness/simulator/host/work/profiling.h"
#include "harness/verdict/json.h"
#include "harness/verdict/json_fields.h"
#include "lockstep/simulator.h"

namespace lockstep::sim::host {
namespace {

const char* lasting(std::string text) {
  static thread_local std::string kept;
  return (kept = std::move(text)).c_str();
}

// Why work cannot be run from here, if it cannot.
const char* obstacle(const Locked& process) {
  if (in_host_function()) return "the simulator was driven from inside queued work";
  return process->forked_too_late()
             ? "the simulator was driven from a child that was forked after CUDA had been used"
             : nullptr;
}

const char* begin_case(const char* changes, int reset) {
  const Locked process;
  if (const char* why = obstacle(process)) return why;
  try {
    Machine& machine = process->machine();
    const control::Settings settings =
        control::with_changes(machine.settings, changes == nullptr ? "{}" : changes);
    if (reset == 0) {
      machine.begin_case(settings);
    } else {
      if (!machine.queue.is_empty())
        process->ledger.add_unchecked("a reset dropped work that was still queued");
      process->reset(settings);
    }
  } catch (const std::exception& error) {
    return lasting(error.what());
  }
  return nullptr;
}

const char* take_findings() {
  const Locked process;
  std::vector<std::string> unchecked;
  if (const char* why = obstacle(process)) {
    return lasting(json_text({{"findings", nlohmann::json::array()}, {"unchecked", {why}}}));
  }
  process->machine().drain_unseen();
  unchecked = process->ledger.take_unchecked();
  if (!process->machine().queue.is_empty()) {
    unchecked.emplace_back("work behind a host function has yet to run");
  }
  return lasting(
      json_text({{"findings", process->ledger.take_findings()}, {"unchecked", unchecked}}));
}

const char* name_buffer(const void* pointer, const char* name) {
  const Locked process;
  Allocation* buffer = process->machine().buffers.holding(reinterpret_cast<uint64_t>(pointer));
  if (buffer == nullptr || buffer->serial == 0)
    return "the pointer is in no buffer that CUDA allocated";
  buffer->label = name == nullptr ? "" : name;
  return nullptr;
}

const char* queue_work(const lockstep_work* work) {
  static constexpr Dialect kDialect = {
      Api::kRuntime, [](cudaError_t) { return "an error"; },
      [](cudaError_t) { return "its stream cannot take the work"; }};
  if (work == nullptr || work->size < sizeof(lockstep_work) || work->name == nullptr) {
    return "the work needs its `size` and a `name`";
  }
  Entry entry(__func__);
  entry.name = work->name;
  std::string why;
  const cudaError_t result = call(kDialect, entry, CallClass::kLaunch, [&](Machine& machine) {
    try {
      submit_computed_work(machine, *work);
    } catch (const ApiError& error) {
      why = error.accounted_for ? "an operand is outside its buffer, or freed" : error.why;
      throw;
    }
  });
  if (result == cudaSuccess) return nullptr;
  return lasting(why.empty() ? "CUDA error " + std::to_string(result) : why);
}

class OwnInstruments final : public control::Instruments {
 public:
  control::Settings settings() override { return Locked()->machine().settings; }
  size_t finding_count() override { return Locked()->ledger.findings().all().size(); }
  void check_leaks() override { host::check_leaks(Locked()->machine()); }
  control::Counters counters() override { return Locked()->counters(); }
  Coverage coverage(const void* except_beside) override {
    return Locked()->coverage(except_beside);
  }
  void start_profile(const void* except_beside) override {
    Locked()->ledger.profiling = std::make_shared<Profiling>(except_beside);
  }
  Profile profile() override {
    const Locked process;
    return process->ledger.profiling ? process->ledger.profiling->profiler().profile() : Profile{};
  }
  std::map<std::string, std::string> inexact_kernels() override {
    return Locked()->machine().performer.inexact_kernels();
  }
  void inject_fault(const control::Fault& fault) override {
    Locked()->machine().faults = FaultInjector(fault);
  }
  control::FaultReport fault_report() override { return Locked()->machine().faults.report(); }
};

}  // namespace
}  // namespace lockstep::sim::host

extern "C" const lockstep_simulator* lockstep_get_simulator() {
  using namespace lockstep::sim::host;
  static constexpr lockstep_simulator kFunctions = {sizeof kFunctions, begin_case, take_findings,
                                                    name_buffer, queue_work};
  return &kFunctions;
}

extern "C" lockstep::sim::control::Instruments* lockstep_get_instruments() {
  static lockstep::sim::host::OwnInstruments instruments;
  return &instruments;
}
