#include "harness/simulator/exec/decode/linker.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "harness/simulator/exec/decode/branches.h"
#include "harness/simulator/exec/decode/function_decoder.h"
#include "harness/simulator/exec/decode/pointees.h"
#include "harness/simulator/exec/decode/selections.h"
#include "harness/simulator/exec/decode/value_use.h"
#include "harness/simulator/exec/machine/audit.h"
#include "harness/simulator/exec/machine/calls.h"
#include "harness/simulator/ptx/parser.h"

namespace lockstep::sim::exec {
namespace {

using ptx::StateSpace;

constexpr uint64_t kMaxStaticSharedBytes = 1 << 20;
constexpr uint64_t kMaxParameterBytes = 1 << 16;
constexpr uint32_t kFrameAlignment = 16;

// Cooperative groups keep the barriers of tiles larger than a warp here. It counts against no
// limit.
constexpr std::string_view kReservedShared = "%reserved_smem_offset_1";
constexpr uint32_t kReservedSharedBytes = 1024;

// Places a variable after those that `end` covers.
uint32_t append(uint32_t& end, const ptx::Variable& variable, uint64_t limit) {
  const uint64_t offset = align_up(end, variable.alignment);
  if (offset + variable.size_bytes > limit) {
    throw ptx::Error(
        fmt::format("`{}` does not fit in the {} bytes of its state space", variable.name, limit));
  }
  end = static_cast<uint32_t>(offset + variable.size_bytes);
  return static_cast<uint32_t>(offset);
}

class Linker {
 public:
  Linker(const LinkedModule& module, size_t entry, Kernel& kernel)
      : module_(module),
        entry_(entry),
        attributes_(kernel.attributes),
        program_(kernel.program),
        info_(*kernel.program.info) {}

  void link() {
    const ptx::Function& entry = module_.unit.functions[entry_];
    info_.name = attributes_.name = entry.name;
    info_.is_triton = module_.unit.is_triton;
    info_.is_debug = module_.unit.is_debug;
    attributes_.max_threads_per_block = entry.max_threads;
    attributes_.max_registers = entry.max_registers;
    attributes_.required_block = entry.required_block;
    attributes_.sizes_its_blocks = entry.blocks_are_clusters && entry.required_block[0] != 0;
    attributes_.required_cluster = entry.required_cluster;
    attributes_.max_cluster_blocks = entry.max_cluster_blocks;
    attributes_.needs_cluster = entry.needs_cluster;
    attributes_.counts_clusters = entry.blocks_are_clusters;
    attributes_.architecture = module_.unit.architecture;

    gather_functions();
    uses_ = value_uses(bodies_, module_.definitions);
    place_shared_variables();
    program_.functions.reserve(bodies_.size());
    decode(entry_);
    for (const auto& [index, body] : bodies_) {
      if (index != entry_) decode(index);
    }
    program_.constants = constants_.lay_out();
    program_.info->is_barrier_free =
        !program_.has_cluster_barrier &&
        std::ranges::count(program_.code, Step::kBarrier, &Instruction::step) == 0;
    attributes_.local_bytes = program_.functions.front().frame_bytes;
  }

 private:
  void gather_functions() {
    for (wanted_ = {entry_}; !wanted_.empty();) {
      const size_t index = wanted_.back();
      wanted_.pop_back();
      if (bodies_.contains(index)) continue;
      ptx::Body& body = bodies_[index] = ptx::parse_body(module_.unit.functions[index]);
      find_selections(module_.unit.functions[index], body);
      for (const ptx::Statement& statement : body.statements) {
        for (const ptx::Operand& operand : statement.operands) {
          note_names(operand);
          if (statement.opcode.starts_with("call")) note_callee(operand);
        }
      }
    }
  }

  void note_names(const ptx::Operand& operand) {
    for (const ptx::Operand& element : operand.elements) note_names(element);
    if (operand.kind != ptx::OperandKind::kSymbol || !names_.insert(operand.name).second) return;
    if (const auto symbol = module_.symbols.find(operand.name); symbol != module_.symbols.end()) {
      symbols_.insert(*symbol);
    }
  }

  // A pointer may have been made by another kernel, so it could reach any function.
  void note_callee(const ptx::Operand& operand) {
    const auto want = [&](size_t index) {
      if (!module_.unit.functions[index].is_kernel) wanted_.push_back(index);
    };
    if (operand.kind == ptx::OperandKind::kRegister && !std::exchange(wants_all_, true)) {
      for (const auto& [name, index] : module_.definitions) want(index);
    } else if (operand.kind == ptx::OperandKind::kSymbol) {
      const auto definition = module_.definitions.find(operand.name);
      if (definition != module_.definitions.end()) want(definition->second);
    }
  }

  // Each variable lies where a GPU would pack it, plus a gap for each one so far.
  [[nodiscard]] uint32_t with_gaps(uint32_t packed_offset, uint32_t alignment) const {
    const size_t gaps = (info_.shared_variables.size() + 1) * kSharedGapBytes;
    return static_cast<uint32_t>(align_up(packed_offset + gaps, alignment));
  }

  Symbol place_shared(const ptx::Variable& variable) {
    if (variable.alignment > kSharedGapBytes) {
      throw ptx::Error(fmt::format("shared variable `{}` is aligned to more than {} bytes",
                                   variable.name, kSharedGapBytes));
    }
    const uint32_t offset =
        with_gaps(append(attributes_.static_shared_bytes, variable, kMaxStaticSharedBytes),
                  variable.alignment);
    info_.shared_variables.push_back(
        {std::string(variable.name), offset, static_cast<uint32_t>(variable.size_bytes)});
    return {AddressSpace::kShared, offset, variable.size_bytes};
  }

  void place_shared_variables() {
    for (const auto& [index, body] : bodies_) {
      for (const ptx::Variable& variable : body.variables) {
        if (variable.space == StateSpace::kShared) body_shared_[&variable] = place_shared(variable);
      }
    }
    if (names_.contains(kReservedShared)) {
      symbols_[kReservedShared] = place_shared({.name = "the driver's reserved shared memory",
                                                .size_bytes = kReservedSharedBytes,
                                                .alignment = 16});
      info_.shared_variables.back().is_reserved = true;
    }
    std::vector<std::string_view> dynamic_names;
    uint32_t dynamic_alignment = 16;
    for (const ptx::Variable& variable : module_.unit.variables) {
      if (variable.space != StateSpace::kShared || !names_.contains(variable.name)) continue;
      if (variable.is_extern) {
        dynamic_names.push_back(variable.name);
        dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
      } else {
        symbols_[variable.name] = place_shared(variable);
      }
    }
    info_.dynamic_shared_offset = with_gaps(attributes_.static_shared_bytes, dynamic_alignment);
    if (names_.contains(kReservedShared)) attributes_.static_shared_bytes -= kReservedSharedBytes;
    for (const std::string_view name : dynamic_names) {
      symbols_[name] = {AddressSpace::kShared, info_.dynamic_shared_offset};
    }
  }

  static Symbol place_in_frame(Draft& draft, const ptx::Variable& variable) {
    return {AddressSpace::kLocal, append(draft.frame_bytes, variable, kMaxLocalBytes),
            variable.size_bytes};
  }

  std::vector<FrameSlot> place_parameters(Draft& draft, const std::vector<ptx::Variable>& list) {
    std::vector<FrameSlot> slots;
    for (const ptx::Variable& parameter : list) {
      const auto size_bytes = static_cast<uint32_t>(parameter.size_bytes);
      if (draft.function.is_kernel) {
        const uint32_t offset = append(attributes_.parameter_bytes, parameter, kMaxParameterBytes);
        attributes_.parameters.push_back({offset, size_bytes});
        draft.parameters[parameter.name] = {AddressSpace::kParam, offset, size_bytes};
      } else if (parameter.space == StateSpace::kParam) {
        const Symbol symbol = draft.parameters[parameter.name] = place_in_frame(draft, parameter);
        slots.push_back({static_cast<uint32_t>(symbol.address), size_bytes});
      }
    }
    return slots;
  }

  void decode(size_t index) {
    const ptx::Function& source = module_.unit.functions[index];
    Draft draft{source, bodies_[index], symbols_, constants_, program_};
    Function& function = program_.functions.emplace_back();
    function.address = function_address(index);
    function.parameters = place_parameters(draft, source.parameters);
    function.results = place_parameters(draft, source.results);
    for (const ptx::Variable& variable : draft.body.variables) {
      if (variable.space == StateSpace::kGlobal || variable.space == StateSpace::kConst) {
        throw ptx::Error(fmt::format("`{}` must be declared outside its function", variable.name));
      }
      const bool shared = variable.space == StateSpace::kShared;
      draft.variables.push_back(shared ? body_shared_[&variable] : place_in_frame(draft, variable));
      if (variable.space == StateSpace::kLocal) function.variable_bytes += variable.size_bytes;
    }
    function.frame_bytes = draft.frame_bytes = align_up(draft.frame_bytes, kFrameAlignment);
    function.first_site = add_sites(draft, uses_[index]);
    function.site_count = static_cast<uint32_t>(draft.body.statements.size());
    decode_function(draft, function.first_site, function);
  }

  uint32_t file_index(uint32_t ptx_file) {
    const auto [entry, is_new] = file_indices_.try_emplace(ptx_file, info_.files.size());
    if (is_new) {
      const auto file = module_.unit.files.find(ptx_file);
      info_.files.emplace_back(file != module_.unit.files.end() ? file->second : "unknown");
    }
    return entry->second;
  }

  SiteId add_sites(const Draft& draft, const std::vector<ValueUse>& uses) {
    const ptx::Body& body = draft.body;
    const auto first_location = static_cast<uint32_t>(info_.locations.size());
    const auto moved = [&](uint32_t location) {
      return location == ptx::kNoLocation ? kNoLocation : first_location + location;
    };
    for (const ptx::Location& location : body.locations) {
      info_.locations.push_back(
          {file_index(location.file), location.line, location.column, moved(location.inlined_at)});
    }
    const auto first_site = static_cast<SiteId>(info_.sites.size());
    const std::vector<Pointee> pointees = pointees_of(draft);
    for (size_t number = 0; number < body.statements.size(); ++number) {
      const ptx::Statement& statement = body.statements[number];
      info_.sites.push_back({std::string(statement.opcode), statement.line,
                             moved(statement.location), uses[number], pointees[number],
                             statement.only_selects, falls_through(body, number),
                             targets_of(body, number)});
      for (SiteId& target : info_.sites.back().targets) target += first_site;
    }
    return first_site;
  }

  const LinkedModule& module_;
  size_t entry_;
  KernelAttributes& attributes_;
  Program& program_;
  KernelInfo& info_;

  std::vector<size_t> wanted_;
  bool wants_all_ = false;
  std::map<size_t, ptx::Body> bodies_;  // in order of address, which calls search by
  std::map<size_t, std::vector<ValueUse>> uses_;
  std::unordered_set<std::string_view> names_;
  SymbolTable symbols_;
  std::map<const ptx::Variable*, Symbol> body_shared_;
  std::map<uint32_t, uint32_t> file_indices_;
  ConstantPool constants_;
};

}  // namespace

void link_kernel(const LinkedModule& module, size_t entry, Kernel& kernel) {
  Linker(module, entry, kernel).link();
  if (kernel.program.unsupported.empty()) audit_program(kernel.program);
  kernel.basic_block_counts.resize(kernel.program.basic_blocks.size());
}

}  // namespace lockstep::sim::exec
