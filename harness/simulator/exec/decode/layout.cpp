#include <algorithm>
#include <utility>

#include "harness/simulator/exec/decode/builder.h"
#include "harness/simulator/exec/decode/flow.h"
#include "harness/simulator/exec/decode/loop_passes.h"

namespace lockstep::sim::exec {
namespace {

using Indices = std::vector<uint32_t>;
constexpr uint32_t kUnreached = UINT32_MAX;

// Visits each field of the block's last instruction that names a block that may come next.
template <typename Visit>
void for_each_edge(DraftBlock& block, Program& program, Visit visit) {
  Instruction& last = block.code.back();
  if (last.guard != Draft::kAlways || last.step == Step::kBarrier || last.step == Step::kCall) {
    visit(last.next);
  }
  if (last.step == Step::kBranch) visit(last.target);
  if (last.step == Step::kIndexedBranch) {
    for (uint32_t& target : program.jump_tables[last.target]) visit(target);
  }
}

Indices reverse_postorder(const std::vector<DraftBlock>& blocks) {
  Indices order;
  Indices edges_left(blocks.size(), kUnreached);
  Indices path = {0};
  edges_left[0] = blocks[0].successors.size();
  while (!path.empty()) {
    const uint32_t block = path.back();
    if (edges_left[block] == 0) {
      order.push_back(block);
      path.pop_back();
      continue;
    }
    const uint32_t next = blocks[block].successors[--edges_left[block]];
    if (edges_left[next] != kUnreached) continue;
    edges_left[next] = blocks[next].successors.size();
    path.push_back(next);
  }
  std::ranges::reverse(order);
  return order;
}

class Layout {
 public:
  Layout(std::vector<DraftBlock>& blocks, Program& program)
      : blocks_(blocks),
        program_(program),
        order_(reverse_postorder(blocks)),
        rank_(blocks.size(), kUnreached),
        predecessors_(blocks.size()),
        keys_(blocks.size()) {
    for (uint32_t rank = 0; rank < order_.size(); ++rank) {
      const uint32_t block = order_[rank];
      rank_[block] = rank;
      for (const uint32_t next : blocks[block].successors) predecessors_[next].push_back(block);
    }
  }

  // A block's key is the ranks of the headers of its loops, outermost first, and then its own.
  Indices sorted() && {
    mark_endless_blocks();
    const Indices original = order_;
    for (const uint32_t header : original) {
      Indices loop = reaching(latches_of(header), rank_[header]);
      for (const uint32_t block : loop) keys_[block].push_back(rank_[header]);
      std::ranges::sort(loop, {}, [&](uint32_t block) { return rank_[block]; });
      count_loop_passes(blocks_, loop, predecessors_[header]);
    }
    for (const uint32_t header : original) join_latches(header);
    for (const uint32_t block : original) keys_[block].push_back(rank_[block]);
    std::ranges::sort(order_, [&](uint32_t a, uint32_t b) { return keys_[a] < keys_[b]; });
    return std::move(order_);
  }

 private:
  [[nodiscard]] Indices latches_of(uint32_t header) const {
    Indices latches = predecessors_[header];
    std::erase_if(latches, [&](uint32_t block) { return rank_[block] < rank_[header]; });
    return latches;
  }

  // The blocks that lead to `ends`, going back no further than the block of `first_rank`.
  [[nodiscard]] Indices reaching(Indices ends, uint32_t first_rank) const {
    Indices found;
    if (ends.empty()) return found;
    std::vector<bool> seen(blocks_.size());
    while (!ends.empty()) {
      const uint32_t block = ends.back();
      ends.pop_back();
      if (seen[block] || rank_[block] < first_rank) continue;
      seen[block] = true;
      found.push_back(block);
      if (rank_[block] == first_rank && first_rank != 0) continue;
      ends.insert(ends.end(), predecessors_[block].begin(), predecessors_[block].end());
    }
    return found;
  }

  // Lanes that `continue` must wait for the others, so every way back leads through one last block.
  void join_latches(uint32_t header) {
    const Indices latches = latches_of(header);
    if (latches.empty() || (latches.size() == 1 && keys_[latches[0]] == keys_[header])) return;
    const auto joint = static_cast<uint32_t>(blocks_.size());
    for (const uint32_t latch : latches) {
      for_each_edge(blocks_[latch], program_,
                    [&](uint32_t& next) { next = next == header ? joint : next; });
      std::ranges::replace(blocks_[latch].successors, header, joint);
    }
    const Instruction jump = {.step = Step::kBranch,
                              .site = blocks_[header].code.front().site,
                              .target = header,
                              .basic_block = static_cast<uint32_t>(program_.basic_blocks.size())};
    program_.basic_blocks.emplace_back();
    blocks_.push_back({{jump}, {header}});
    order_.push_back(joint);
    keys_.push_back(Indices(keys_[header]));
    keys_.back().push_back(kUnreached);
  }

  void mark_endless_blocks() {
    const auto endless = [&](uint32_t block) -> bool& {
      return program_.basic_blocks[blocks_[block].code.back().basic_block].endless;
    };
    Indices ends;
    for (const uint32_t block : order_) {
      endless(block) = true;
      if (blocks_[block].code.back().step >= Step::kCall) ends.push_back(block);
    }
    for (const uint32_t block : reaching(ends, 0)) endless(block) = false;
  }

  std::vector<DraftBlock>& blocks_;
  Program& program_;
  Indices order_;
  Indices rank_;
  std::vector<Indices> predecessors_;
  std::vector<Indices> keys_;
};

PlainStep plain_step_of(const Instruction& instruction) {
  PlainStep step;
  if (instruction.step != Step::kRow || instruction.guard != kAlwaysSlot ||
      instruction.source_count > step.sources.size()) {
    return step;
  }
  step.row = instruction.row;
  step.result = instruction.results[0];
  step.width = instruction.result_widths[0];
  step.run = 1;
  step.rows = RowFilter{1} << filter_bit_of(step.result);
  for (size_t i = 0; i < instruction.source_count; ++i) {
    step.sources[i] = instruction.sources[i];
    if (step.sources[i] >= 0) step.rows |= RowFilter{1} << filter_bit_of(step.sources[i]);
  }
  return step;
}

}  // namespace

void lay_out(std::vector<DraftBlock> blocks, Draft& draft, Function& function) {
  Program& program = draft.program;
  for (DraftBlock& block : blocks) {
    for_each_edge(block, program, [&](uint32_t next) { block.successors.push_back(next); });
  }
  const Indices order = Layout(blocks, program).sorted();
  hoist_invariants(blocks, order, draft);
  allocate_registers(blocks, order, draft.registers, program, function);

  Indices starts(blocks.size());
  auto pc = static_cast<uint32_t>(program.code.size());
  for (const uint32_t block : order) {
    starts[block] = std::exchange(pc, pc + blocks[block].code.size());
  }
  for (const uint32_t block : order) {
    for_each_edge(blocks[block], program, [&](uint32_t& next) { next = starts[next]; });
  }
  function.entry = starts[0];

  program.code.reserve(pc);
  program.plain_steps.reserve(pc);
  for (const uint32_t block : order) {
    for (const Instruction& instruction : blocks[block].code) {
      program.code.push_back(instruction);
      program.plain_steps.push_back(plain_step_of(instruction));
    }
  }
  for (std::vector<PlainStep>& steps = program.plain_steps; --pc > function.entry;) {
    if (steps[pc - 1].run != 0) steps[pc - 1].run += steps[pc].run;
  }
}

}  // namespace lockstep::sim::exec
