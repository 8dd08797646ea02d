#include "harness/simulator/runtime/api/call.h"

#include <fmt/core.h>

#include <exception>

#include "harness/simulator/runtime/api/generated.h"
#include "harness/simulator/runtime/process.h"

namespace lockstep::sim::runtime {
namespace {

// Correct programs try these, and fall back.
bool may_be_expected(cudaError_t code) {
  return code == cudaErrorMemoryAllocation || code == cudaErrorPeerAccessAlreadyEnabled ||
         code == cudaErrorPeerAccessNotEnabled || code == cudaErrorHostMemoryAlreadyRegistered ||
         code == cudaErrorHostMemoryNotRegistered || code == cudaErrorGraphExecUpdateFailure;
}

// A program that ignores the error would otherwise pass, with the refused work never checked. One
// that controls the simulator from within provokes errors on purpose, and judges them itself.
void report_refusal(Context& context, const ApiError& error, bool is_query) {
  if (context.report.journal() == nullptr || error.accounted_for ||
      error.code == context.sticky_error)
    return;
  context.report.findings().add(
      {.kind = FindingKind::kCrash,
       .severity = is_query || may_be_expected(error.code) ? Severity::kWarning : Severity::kError,
       .message = fmt::format("{} failed with {}: {}", context.call, cudaGetErrorName(error.code),
                              error.why.empty() ? cudaGetErrorString(error.code) : error.why),
       .kernel = error.kernel});
}

}  // namespace

cudaError_t call(const char* name, std::optional<CallClass> call_class, Body body) {
  if (in_host_function()) return cudaErrorNotPermitted;
  Process& process = Process::get();
  const std::scoped_lock lock(process.mutex);
  Context& context = process.context();
  context.call = name;
  ++context.counters.api_calls;
  cudaError_t result = cudaSuccess;
  try {
    if (call_class) {
      require(context.sticky_error == cudaSuccess, context.sticky_error);
      context.faults.on_call(name, *call_class);
    }
    result = body(context);
  } catch (const ApiError& error) {
    report_refusal(context, error, /*is_query=*/!call_class);
    result = this_thread().last_error = error.code;
  } catch (const Unsupported& unsupported) {
    context.report.add_unchecked(unsupported.what);
    result = this_thread().last_error = unsupported.code;
  } catch (const std::exception& error) {
    context.report.add_unchecked(fmt::format("the simulator failed in {}: {}", name, error.what()));
    result = this_thread().last_error = context.sticky_error = cudaErrorUnknown;
  }
  context.report.write_new_findings();
  process.watch_host_functions();
  return result;
}

int unsupported_call(const char* name) {
  return query(name, [&](Context&) {
    throw Unsupported{fmt::format("the simulator does not support {}", name)};
  });
}

}  // namespace lockstep::sim::runtime
