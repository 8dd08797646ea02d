#include "harness/simulator/runtime/api/call.h"

#include <fmt/core.h>

#include <exception>

#include "harness/simulator/runtime/api/generated.h"
#include "harness/simulator/runtime/process.h"

namespace lockstep::sim::runtime {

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
