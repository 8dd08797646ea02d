#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::ptx {

// The names declared in a body's nested braces. They are looked up once the whole body has been
// read, since a branch may come before its label.
class Scopes {
 public:
  using Id = uint32_t;

  void open();
  void close() { current_ = scopes_[current_].parent; }
  [[nodiscard]] Id current() const { return current_; }

  void declare(std::string_view name, OperandKind kind, uint64_t index);
  void declare_register(std::string_view name, uint8_t bits);
  // `%r<9>` declares %r0 to %r8.
  void declare_registers(std::string_view prefix, uint64_t count, uint8_t bits);

  // Turns each kSymbol that `scope` can see into what it names. A register gets its index, and its
  // place in `register_bits`, at its first use.
  void resolve(Operand& operand, Id scope, std::vector<uint8_t>& register_bits);

 private:
  static constexpr Id kNone = UINT32_MAX;
  static constexpr uint64_t kUnused = UINT64_MAX;

  struct Meaning {
    OperandKind kind;
    uint64_t index;
    uint8_t register_bits;
  };
  struct RegisterRange {
    uint64_t count;
    uint8_t bits;
  };
  struct Scope {
    Id parent;
    std::unordered_map<std::string_view, Meaning> names;
    std::unordered_map<std::string_view, RegisterRange> ranges;

    Meaning* find(std::string_view name);
  };

  std::vector<Scope> scopes_;
  Id current_ = kNone;
};

}  // namespace lockstep::sim::ptx
