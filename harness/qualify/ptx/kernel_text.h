// The PTX around a few instructions. The simulator's tests and a card's probes run the same text.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::qualify {

// The first card that runs some PTX. Only a Hopper runs the last.
enum class Target : uint8_t { kSm80, kSm90, kSm90a };

constexpr bool runs_on(Target target, int architecture) {
  if (target == Target::kSm90a) return architecture == 90;
  return architecture >= (target == Target::kSm80 ? 80 : 90);
}

inline constexpr const char* kKernelName = "test";

// A module with one kernel, whose one parameter is a buffer. `declarations` go before it.
//
// The body has registers %p<8>, %h<8>, %r<16> and %d<8>. %thread is its linear index in the grid,
// %lane its lane, %buffer the buffer, and %mine the address of word number %thread.
std::string kernel_text(std::string_view body, Target target, std::string_view declarations = "");

// "{%r0, %r1}"
std::string register_list(std::string_view prefix, int count);

using Operands = std::array<uint64_t, 4>;

inline constexpr uint32_t kMostLaneThreads = 128;  // in a block

// A body in which each thread runs each of `codes` on one case. The buffer holds the Operands of
// every thread, and then for each code, a result of 64 bits from every thread.
//
// A code reads the operands a, b, c and e as %a16, %a32, %a64 or the predicate %ap, and writes one
// of %d16, %d32, %d64 and %dp. %d0 is the address of its operands. It may also use its block's
// shared array `cells`, in which %cell is the address of its own 32 bytes.
std::string lanes_body(std::span<const std::string> codes);

}  // namespace lockstep::qualify
