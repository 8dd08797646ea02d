#include "harness/simulator/exec/decode/function_decoder.h"

#include <algorithm>
#include <utility>

#include "harness/simulator/exec/decode/flow.h"
#include "harness/simulator/exec/decode/fragment_registers.h"
#include "harness/simulator/exec/instructions/instruction_set.h"

namespace lockstep::sim::exec {
namespace {

constexpr size_t kMaxReported = 200;

void decode_statement(Draft& draft, const FragmentRegisters& fragments,
                      const ptx::Statement& statement, SiteId site) {
  try {
    Builder builder(draft, statement, site);
    const InstructionGroup* group = find_instruction(builder.opcode);
    if (group == nullptr) throw Unsupported{};
    fragments.emit_check(builder);
    group->decode(builder);
    if (!builder.opcode.all_taken()) throw Unsupported{};
  } catch (const Unsupported& problem) {
    std::string name(statement.opcode);
    if (!problem.reason.empty()) name += " " + problem.reason;
    std::vector<std::string>& names = draft.program.unsupported;
    if (names.size() < kMaxReported && std::ranges::find(names, name) == names.end()) {
      names.push_back(std::move(name));
    }
    draft.code.clear();
  }
}

// Makes the statements [first, end) a block. Its edges still name statements.
DraftBlock close_block(Draft& draft, SiteId first_site, uint32_t first, uint32_t end) {
  if (draft.code.empty() || !draft.code.back().ends_block()) {
    draft.code.push_back({.step = Step::kBranch, .site = first_site + end - 1, .target = end});
  }
  Instruction& last = draft.code.back();
  last.next = end;
  last.weight = end - first;
  last.basic_block = static_cast<uint32_t>(draft.program.basic_blocks.size());
  draft.program.basic_blocks.push_back(
      {.first_site = first_site + first, .site_count = end - first});
  return {std::exchange(draft.code, {})};
}

void link_blocks(std::vector<DraftBlock>& blocks, const std::vector<uint32_t>& block_at,
                 Program& program) {
  for (DraftBlock& block : blocks) {
    Instruction& last = block.code.back();
    last.next = block_at[last.next];
    if (last.step == Step::kBranch) last.target = block_at[last.target];
    if (last.step == Step::kIndexedBranch) {
      for (uint32_t& target : program.jump_tables[last.target]) target = block_at[target];
    }
  }
}

}  // namespace

void decode_function(Draft& draft, SiteId first_site, Function& function) {
  draft.registers = {Width::kPredicate, Width::k64, Width::k64, Width::k64, Width::k32};
  for (const uint8_t bits : draft.body.register_bits) {
    const Width width = bits <= 32 ? Width::k32 : Width::k64;
    draft.registers.push_back(bits == 1 ? Width::kPredicate : width);
  }
  const auto count = static_cast<uint32_t>(draft.body.statements.size());
  std::vector<bool> starts_block(count + 1);
  starts_block[count] = true;
  for (const ptx::Label& label : draft.body.labels) starts_block[label.statement] = true;

  const FragmentRegisters fragments(draft.body, draft.program);
  std::vector<DraftBlock> blocks;
  std::vector<uint32_t> block_at(count + 1);
  for (uint32_t first = 0, end = 1; end <= count; ++end) {
    decode_statement(draft, fragments, draft.body.statements[end - 1], first_site + end - 1);
    if (starts_block[end] || (!draft.code.empty() && draft.code.back().ends_block())) {
      blocks.push_back(close_block(draft, first_site, std::exchange(first, end), end));
      block_at[end] = static_cast<uint32_t>(blocks.size());
    }
  }
  // Running off the end is a return.
  draft.code.push_back({.step = draft.function.is_kernel ? Step::kExit : Step::kReturn,
                        .site = count > 0 ? first_site + count - 1 : 0});
  blocks.push_back(close_block(draft, first_site, count, count));

  link_blocks(blocks, block_at, draft.program);
  lay_out(std::move(blocks), draft, function);
}

}  // namespace lockstep::sim::exec
