#include "harness/simulator/exec/decode/waits.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "harness/simulator/exec/decode/branches.h"

namespace lockstep::sim::exec {
namespace {

bool may_poll(const ptx::Statement& statement) {
  const std::string_view opcode = statement.opcode;
  const auto has = [&](std::string_view part) {
    return opcode.find(part) != std::string_view::npos;
  };
  return opcode.starts_with("call") || opcode.starts_with("atom") ||
         (opcode.starts_with("ld") && (has(".volatile") || has(".relaxed") || has(".acquire")));
}

// Its nodes are statements.
class Flow {
 public:
  explicit Flow(const ptx::Body& body) : body_(body), predecessors_(body.statements.size() + 1) {
    for (size_t at = 0; at < body.statements.size(); ++at) {
      if (falls_through(body, at)) predecessors_[at + 1].push_back(at);
      for (const uint32_t target : targets_of(body, at)) predecessors_[target].push_back(at);
    }
  }

  [[nodiscard]] std::optional<size_t> target_of(size_t at) const {
    const ptx::Statement& statement = body_.statements[at];
    if (!statement.opcode.starts_with("bra") || statement.operands.empty() ||
        statement.operands[0].kind != ptx::OperandKind::kLabel) {
      return std::nullopt;
    }
    return body_.labels[statement.operands[0].value].statement;
  }

  [[nodiscard]] bool is_fork(size_t at) const { return target_of(at) && falls_through(body_, at); }

  // What lies on some cycle through a backward branch, and comes no earlier than its target.
  [[nodiscard]] std::set<size_t> loop_of(size_t head, size_t branch) const {
    std::set<size_t> leading;
    for (std::vector<size_t> pending = {branch}; !pending.empty();) {
      const size_t at = pending.back();
      pending.pop_back();
      if (at < head || !leading.insert(at).second) continue;
      pending.insert(pending.end(), predecessors_[at].begin(), predecessors_[at].end());
    }
    return leading.contains(head) ? leading : std::set<size_t>();
  }

  // The last forks before a loop. Compilers test a loop's condition once there too.
  [[nodiscard]] std::vector<size_t> forks_before(const std::set<size_t>& loop) const {
    std::vector<size_t> forks;
    std::set<size_t> seen = loop;
    for (std::vector<size_t> pending(loop.begin(), loop.end()); !pending.empty();) {
      const size_t at = pending.back();
      pending.pop_back();
      for (const size_t before : predecessors_[at]) {
        if (seen.insert(before).second) (is_fork(before) ? forks : pending).push_back(before);
      }
    }
    return forks;
  }

 private:
  const ptx::Body& body_;
  std::vector<std::vector<size_t>> predecessors_;
};

}  // namespace

std::vector<bool> branches_of_waits(const ptx::Body& body) {
  std::vector<bool> waits(body.statements.size());
  if (std::ranges::none_of(body.statements, may_poll)) return waits;
  const Flow flow(body);
  std::map<size_t, std::set<size_t>> loops;  // by head
  for (size_t at = 0; at < waits.size(); ++at) {
    if (const auto head = flow.target_of(at); head && *head <= at)
      loops[*head].merge(flow.loop_of(*head, at));
  }
  for (const auto& [head, loop] : loops) {
    if (std::ranges::none_of(loop, [&](size_t at) { return may_poll(body.statements[at]); }))
      continue;
    for (const size_t at : loop) {
      if (flow.is_fork(at) && loop.contains(at + 1) != loop.contains(*flow.target_of(at)))
        waits[at] = true;
    }
    for (const size_t at : flow.forks_before(loop)) waits[at] = true;
  }
  return waits;
}

}  // namespace lockstep::sim::exec
