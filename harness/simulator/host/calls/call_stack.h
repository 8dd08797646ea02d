// Where the program called CUDA. A call keeps only addresses; a finding turns them into lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/simulator/host/calls/unwinding.h"
#include "harness/verdict/finding.h"

namespace lockstep::sim::host {

// Those of this thread, from `caller` outwards. Unwinding costs microseconds, so unless the whole
// stack is wanted, it is `caller` alone.
ReturnAddresses return_addresses(const void* caller, bool whole = false);
void want_whole_stacks(bool wanted);

// There is one of these for each distinct name and addresses, and it lasts for good. On a thread
// that runs Python, its lines stand in for the addresses.
class CallStack {
 public:
  static const CallStack& of(std::string_view name, const ReturnAddresses& addresses);

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] const HostCall& describe() const;
  [[nodiscard]] bool is_from_python() const { return is_from_python_; }
  // Whether Thrust or CUB made the call, as far as the binary shows.
  [[nodiscard]] bool is_from_cuda_library() const;

 private:
  // A library may be unloaded before anything is described, so an address is kept by its file.
  struct Place {
    std::string file;
    uint64_t offset;
  };

  std::string name_;
  std::vector<Place> places_;
  bool is_from_python_ = false;
  mutable std::optional<HostCall> description_;
  mutable bool is_from_cuda_library_ = false;  // once it has been described
};

inline HostCall describe(const CallStack* stack) {
  return stack == nullptr ? HostCall{} : stack->describe();
}

// The stack of the API call in progress.
const CallStack* current_call_stack();

}  // namespace lockstep::sim::host
