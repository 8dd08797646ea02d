// Unwinding costs microseconds, and a program makes the same calls again and again. So each stack
// is kept with the places of its return addresses, and is known again by looking at those.
#include "harness/simulator/host/calls/unwinding.h"

#include <unwind.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstddef>

#include "harness/simulator/events/debug_checks.h"

namespace lockstep::sim::host {
namespace {

constexpr size_t kKnownStacks = 16;

struct Unwound {
  const void* top = nullptr;
  size_t count = 0;  // 0 until the caller's frame has been met
  ReturnAddresses addresses = {};
  std::array<const uintptr_t*, ReturnAddresses().size()> places = {};

  // Each place is read only if the frames before it are as they were, so it is still on the stack.
  [[nodiscard]] [[gnu::no_sanitize_address]] bool is_current() const {
    for (size_t frame = 0; frame < count; ++frame) {
      if (places[frame] == nullptr || *places[frame] != addresses[frame]) return false;
    }
    return count > 0;
  }
};

_Unwind_Reason_Code take_frame(_Unwind_Context* frame, void* state) {
  auto& [top, count, addresses, places] = *static_cast<Unwound*>(state);
  int is_interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
  if (address == 0 || (count == 0 && address != addresses[0])) return _URC_NO_REASON;
  // A call leaves its return address just below its frame. A signal does not.
  if (is_interrupted == 0)
    places[count] = std::bit_cast<const uintptr_t*>(_Unwind_GetCFA(frame)) - 1;
  addresses[count++] = address;
  return count == addresses.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
}

Unwound unwind(uintptr_t caller, const void* top) {
  Unwound stack = {.top = top, .addresses = {caller}};
  _Unwind_Backtrace(take_frame, &stack);
  return stack;
}

}  // namespace

ReturnAddresses unwind_from(uintptr_t caller) {
  static thread_local std::array<Unwound, kKnownStacks> known;
  static thread_local size_t oldest = 0;
  const void* const top = __builtin_frame_address(0);
  for (const Unwound& stack : known) {
    if (stack.top != top || stack.addresses[0] != caller || !stack.is_current()) continue;
    if constexpr (kDebugChecks) assert(stack.addresses == unwind(caller, top).addresses);
    return stack.addresses;
  }
  const Unwound stack = unwind(caller, top);
  if (stack.is_current()) known[oldest++ % kKnownStacks] = stack;
  return stack.addresses;
}

}  // namespace lockstep::sim::host
