// What every entry point of the runtime API goes through.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <type_traits>

#include "harness/simulator/runtime/context.h"
#include "harness/simulator/runtime/thread_state.h"

namespace lockstep::sim::runtime {

using control::CallClass;

// A borrowed function of the context. One that returns nothing has succeeded.
class Body {
 public:
  template <typename Function>
  Body(const Function& function)
      : function_(&function), invoke_([](const void* erased, Context& context) {
          const auto& typed = *static_cast<const Function*>(erased);
          if constexpr (std::is_void_v<decltype(typed(context))>) {
            typed(context);
            return cudaSuccess;
          } else {
            return typed(context);
          }
        }) {}

  cudaError_t operator()(Context& context) const { return invoke_(function_, context); }

 private:
  const void* function_;
  cudaError_t (*invoke_)(const void*, Context&);
};

// Runs `body` under the lock, and turns what it throws into the call's result and the thread's last
// error. A call with a class also fails after a sticky error, or by injection.
cudaError_t call(const char* name, std::optional<CallClass> call_class, Body body);

// A call that only reads or chooses something.
inline cudaError_t query(const char* name, Body body) { return call(name, std::nullopt, body); }

// In code built for a default stream per thread, that is what the null stream means.
inline cudaStream_t per_thread(cudaStream_t stream) {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

}  // namespace lockstep::sim::runtime
