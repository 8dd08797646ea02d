#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// What the parser makes of PTX. Every string_view points into the text, which must outlive it.
namespace lockstep::sim::ptx {

enum class StateSpace : uint8_t { kGlobal, kConst, kShared, kLocal, kParam, kReg };

// Part of an initialiser that is (some bytes of) a symbol's address.
struct Relocation {
  uint64_t offset_bytes = 0;
  uint32_t size_bytes = 0;
  uint32_t shift_bits = 0;
  std::string_view symbol;
  uint64_t addend = 0;
};

struct Variable {
  std::string_view name;
  StateSpace space = StateSpace::kGlobal;
  uint64_t size_bytes = 0;
  uint32_t alignment = 1;
  bool is_extern = false;
  bool is_managed = false;
  std::vector<std::byte> initial_bytes;  // the rest is zero
  std::vector<Relocation> relocations;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  // Each is 0 if unstated.
  uint32_t max_threads = 0;
  uint32_t max_registers = 0;
  std::array<uint32_t, 3> required_block = {};
  std::array<uint32_t, 3> required_cluster = {};
  uint32_t max_cluster_blocks = 0;
  bool blocks_are_clusters = false;
  bool needs_cluster = false;  // .explicitcluster
  std::string_view body;       // empty for a declaration; see parse_body
  uint32_t body_line = 0;
};

struct Unit {
  int architecture = 0;
  bool is_triton = false;
  bool is_debug = false;
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::map<uint32_t, std::string> files;
};

enum class OperandKind : uint8_t {
  kRegister,  // value: an index into Body::register_bits
  kVariable,  // value: an index into Body::variables
  kLabel,     // value: an index into Body::labels
  kSymbol,    // declared outside the body: a parameter, module name, special register or `_`
  kInteger,
  kFloat32,
  kFloat64,
  kAddress,  // [a], where a may be name+offset
  kVector,   // {a, b}
  kList,     // (a, b)
  kPair,     // a|b
};

struct Operand {
  OperandKind kind = OperandKind::kSymbol;
  bool negated = false;  // !p
  std::string_view name;
  uint64_t value = 0;
  uint64_t offset = 0;  // name+offset
  std::vector<Operand> elements;
};

inline constexpr uint32_t kNoLocation = UINT32_MAX;

struct Location {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t inlined_at = kNoLocation;  // an earlier index into Body::locations
};

struct Statement {
  std::string_view opcode;  // with its modifiers
  std::vector<Operand> operands;
  std::vector<Operand> guard;  // none, or one predicate
  uint32_t line = 0;
  uint32_t location = kNoLocation;
  uint32_t used_bytes_mask = UINT32_MAX;  // from the pragma before a widened load
  bool only_selects = false;              // as in Site; the decoder sets it
};

struct Label {
  uint32_t statement = 0;        // may be one past the last
  std::vector<Operand> targets;  // of a .branchtargets list
};

// A function's body, with scopes resolved.
struct Body {
  std::vector<Statement> statements;
  std::vector<uint8_t> register_bits;  // of the registers that are used; 1 for a predicate
  std::vector<Variable> variables;
  std::vector<Label> labels;
  std::vector<Location> locations;
};

}  // namespace lockstep::sim::ptx
