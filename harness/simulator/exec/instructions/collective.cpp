// Instructions in which the lanes of a warp exchange values. The first source of each is the member
// mask, and by the time a handler runs, every live member is among `lanes`.
#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cassert>

#include "harness/simulator/events/debug_checks.h"

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// PTX leaves the value undefined when the source lane takes no part. This is a NaN in every format.
constexpr auto kUndefined = static_cast<int32_t>(0xffffffff);

// PTX defines no result for a lane that its own mask leaves out.
void require_members(const Instruction& instruction, LaneMask outsiders) {
  if (outsiders == 0) return;
  throw Fault{LaunchStatus::kTrap, "a lane calls a warp primitive with a mask that leaves it out",
              instruction.site, first_lane(outsiders)};
}

enum class Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };

using EightLanes = int32_t __attribute__((vector_size(32)));  // a comparison gives 0 or -1
using WholeWarp = std::array<EightLanes, kWarpSize / 8>;

template <Shuffle kMode>
EightLanes source_lanes(EightLanes lanes, EightLanes offsets, EightLanes segments) {
  if constexpr (kMode == Shuffle::kUp) return lanes - offsets;
  if constexpr (kMode == Shuffle::kDown) return lanes + offsets;
  if constexpr (kMode == Shuffle::kButterfly) return lanes ^ offsets;
  return (lanes & segments) | (offsets & ~segments);
}

LaneMask mask_of(EightLanes comparison) {
  return static_cast<LaneMask>(_mm256_movemask_ps(std::bit_cast<__m256>(comparison)));
}

EightLanes among_eight(EightLanes values, EightLanes lanes) {
  return std::bit_cast<EightLanes>(
      _mm256_permutevar8x32_epi32(std::bit_cast<__m256i>(values), std::bit_cast<__m256i>(lanes)));
}

EightLanes values_of_lanes(const WholeWarp& values, EightLanes lanes) {
  const auto among = [&](size_t part) { return among_eight(values[part], lanes); };
  const EightLanes odd_part = (lanes & 8) != 0;
  return lanes < 16 ? (odd_part ? among(1) : among(0)) : (odd_part ? among(3) : among(2));
}

// Where each lane's value comes from.
struct Routes {
  WholeWarp from;
  WholeWarp present;  // whether that lane takes part
  LaneMask in_range = 0;
  LaneMask in_own_mask = 0;
};

const WholeWarp& whole_source(const Context& context, const Instruction& instruction,
                              size_t index) {
  return reinterpret_cast<const WholeWarp&>(context.source<int32_t>(instruction, index));
}

template <Shuffle kMode>
[[gnu::always_inline]] inline Routes routes_of(const Context& context,
                                               const Instruction& instruction, LaneMask lanes) {
  const auto source = [&](size_t index) -> auto& {
    return whole_source(context, instruction, index);
  };
  Routes routes;
  for (int32_t part = 0; part < static_cast<int32_t>(routes.from.size()); ++part) {
    const EightLanes own = EightLanes{0, 1, 2, 3, 4, 5, 6, 7} + 8 * part;
    const EightLanes segments = source(3)[part] >> 8 & 31;
    const EightLanes limits = (own & segments) | (source(3)[part] & 31 & ~segments);
    const EightLanes wanted = source_lanes<kMode>(own, source(2)[part] & 31, segments);
    const EightLanes valid = kMode == Shuffle::kUp ? wanted >= limits : wanted <= limits;
    const EightLanes from = routes.from[part] = valid ? wanted : own;
    routes.present[part] = ((source(0)[part] & static_cast<int32_t>(lanes)) >> from & 1) != 0;
    routes.in_range |= mask_of(valid) << 8 * part;
    routes.in_own_mask |= mask_of((source(0)[part] >> own & 1) != 0) << 8 * part;
  }
  if ((lanes & ~routes.in_own_mask) == 0) return routes;
  // That is a finding. The lanes that are here still exchange, so that the rest can be checked.
  for (size_t part = 0; part < routes.from.size(); ++part) {
    routes.present[part] =
        ((EightLanes{} + static_cast<int32_t>(lanes)) >> routes.from[part] & 1) != 0;
  }
  return routes;
}

// Reductions and scans shuffle the whole warp by constants, which are the same in every lane.
template <Shuffle kMode>
bool is_plain(const Context& context, const Instruction& instruction, LaneMask lanes) {
  const auto operand = [&](size_t index) { return context.source<int32_t>(instruction, index)[0]; };
  const auto& slots = instruction.sources;
  return lanes == kAllLanes && slots[0] < 0 && slots[2] < 0 && slots[3] < 0 && operand(0) == -1 &&
         (operand(3) & 0x1f1f) == (kMode == Shuffle::kUp ? 0 : 0x1f);
}

template <Shuffle kMode>
void shuffle_plainly(Context& context, const Instruction& instruction) {
  const WholeWarp& values = whole_source(context, instruction, 1);
  const int32_t offset = context.source<int32_t>(instruction, 2)[0] & 31;
  WholeWarp result;
  LaneMask in_range = 0;
  for (int32_t part = 0; part < static_cast<int32_t>(result.size()); ++part) {
    const EightLanes own = EightLanes{0, 1, 2, 3, 4, 5, 6, 7} + 8 * part;
    const EightLanes wanted = source_lanes<kMode>(own, EightLanes{} + offset, EightLanes{});
    const auto from_part_of = [&](int32_t lane) {
      return among_eight(values[lane >> 3 & 3], wanted);
    };
    if constexpr (kMode == Shuffle::kButterfly || kMode == Shuffle::kIndex) {
      result[part] = from_part_of(kMode == Shuffle::kIndex ? offset : 8 * part ^ offset);
      in_range = kAllLanes;
    } else {  // Eight lanes in a row come from two parts.
      const int32_t first = 8 * part + (kMode == Shuffle::kUp ? -offset : offset);
      const EightLanes valid = (wanted & ~31) == 0;
      const EightLanes moved =
          (wanted >> 3) == (first >> 3) ? from_part_of(first) : from_part_of(first + 8);
      result[part] = valid ? moved : values[part];
      in_range |= mask_of(valid) << 8 * part;
    }
  }
  if constexpr (kDebugChecks) {
    const Routes routes = routes_of<kMode>(context, instruction, kAllLanes);
    assert(routes.in_range == in_range && routes.in_own_mask == kAllLanes);
    for (size_t part = 0; part < result.size(); ++part) {
      assert(mask_of(routes.present[part] &
                     (result[part] == values_of_lanes(values, routes.from[part]))) == 0xff);
    }
  }
  context.set_result(instruction, 0, result, kAllLanes);
  context.set_result(instruction, 1, in_range, kAllLanes);
}

template <Shuffle kMode>
void shuffle(Context& context, const Instruction& instruction, LaneMask lanes) {
  if (is_plain<kMode>(context, instruction, lanes))
    return shuffle_plainly<kMode>(context, instruction);
  const Routes routes = routes_of<kMode>(context, instruction, lanes);
  if (const LaneMask strays = lanes & ~routes.in_own_mask; strays != 0) {
    if (context.observer == nullptr) require_members(instruction, strays);
    context.observer->on_stray_shuffle({context.warp->id, first_lane(strays), instruction.site});
  }
  WholeWarp result;
  LaneMask served = 0;
  for (size_t part = 0; part < result.size(); ++part) {
    result[part] = routes.present[part]
                       ? values_of_lanes(whole_source(context, instruction, 1), routes.from[part])
                       : EightLanes{} + kUndefined;
    served |= mask_of(routes.present[part]) << 8 * part;
  }
  context.set_result(instruction, 0, result, lanes);
  context.set_result(instruction, 1, routes.in_range, lanes);
  if ((lanes & ~served) != 0) {
    mark_undefined(context, instruction, lanes & ~served, Undefined::kAbsentLane);
  }
}

template <Shuffle kMode>
void follow_shuffle(Context& context, const Instruction& instruction, LaneMask lanes,
                    ResultMarks& results) {
  report_use(context, instruction, 0, lanes, ValueUseKind::kBranch);
  const Routes routes = routes_of<kMode>(context, instruction, lanes);
  for (const uint32_t lane : LanesOf(lanes)) {
    if (routes.present[lane / 8][lane % 8] != 0) {
      results.add(0, lane, mark_of(context, instruction, 1, routes.from[lane / 8][lane % 8]));
    }
    LaneMark route = mark_of(context, instruction, 2, lane);
    route.add(mark_of(context, instruction, 3, lane));
    for (const size_t result : {0, 1}) results.add(result, lane, route.mixed());
  }
}

// Calls `visit` for each set of lanes that name the same members, with the members that are here.
template <typename Visit>
void for_each_team(Context& context, const Instruction& instruction, LaneMask lanes, Visit visit) {
  const auto& members = context.source<LaneMask>(instruction, 0);
  for (LaneMask rest = lanes; rest != 0;) {
    const LaneMask mask = members[first_lane(rest)];
    const LaneMask team = rest & lanes_equal_to(members, mask);
    rest &= ~team;
    require_members(instruction, team & ~mask);
    visit(team, mask & lanes);
  }
}

void fill_lanes(Row<uint32_t>& row, uint32_t value, LaneMask lanes) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    row[lane] = has_lane(lanes, lane) ? value : row[lane];
  }
}

enum class Vote : uint8_t { kAll, kAny, kUniform, kBallot };

void vote(Context& context, const Instruction& instruction, LaneMask lanes) {
  const LaneMask votes = context.predicate(instruction.sources[1]);
  const auto mode = static_cast<Vote>(instruction.variant);
  Row<uint32_t> ballots{};
  LaneMask holds = 0;
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    const LaneMask ayes = votes & members;
    fill_lanes(ballots, ayes, team);
    const bool unanimous = ayes == members || (mode == Vote::kUniform && ayes == 0);
    if (mode == Vote::kAny ? ayes != 0 : unanimous) holds |= team;
  });
  if (mode == Vote::kBallot) {
    context.set_result(instruction, 0, ballots, lanes);
  } else {
    context.set_result(instruction, 0, holds, lanes);
  }
}

// Every member's value mixes into every result.
void follow_team(Context& context, const Instruction& instruction, LaneMask lanes,
                 ResultMarks& results) {
  report_use(context, instruction, 0, lanes, ValueUseKind::kBranch);
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    LaneMark all{};
    for (const uint32_t lane : LanesOf(members)) all.add(mark_of(context, instruction, 1, lane));
    for (const uint32_t lane : LanesOf(team)) {
      for (size_t i = 0; i < instruction.result_count; ++i) results.add(i, lane, all.mixed());
    }
  });
}

// A ballot has a bit for each vote, and one sure vote can settle `any` or `all`.
void follow_vote(Context& context, const Instruction& instruction, LaneMask lanes,
                 ResultMarks& results) {
  follow_team(context, instruction, lanes, results);
  const LaneMask votes = context.predicate(instruction.sources[1]);
  const LaneMask unsure = marked_lanes(context, instruction, 1);
  const auto mode = static_cast<Vote>(instruction.variant);
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    const bool has_aye = (members & ~unsure & votes) != 0;
    const bool has_no = (members & ~unsure & ~votes) != 0;
    if (mode == Vote::kBallot) {
      for (const uint32_t lane : LanesOf(team)) results.rows[0][lane].bits = members & unsure;
    } else if ((has_aye || mode == Vote::kAll) && (has_no || mode == Vote::kAny)) {
      results.lanes[0] &= ~team;
    }
  });
}

template <bool kAll>
void match(Context& context, const Instruction& instruction, LaneMask lanes) {
  const auto& values = context.source<uint64_t>(instruction, 1);
  Row<uint32_t> matches{};
  LaneMask all_equal = 0;
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    for (LaneMask rest = team; rest != 0;) {
      const LaneMask equal = members & lanes_equal_to(values, values[first_lane(rest)]);
      if (!kAll || equal == members) fill_lanes(matches, equal, equal & team);
      if (equal == members) all_equal |= team;
      rest &= ~equal;
    }
  });
  context.set_result(instruction, 0, matches, lanes);
  context.set_result(instruction, 1, all_equal, lanes);
}

struct Reduction {
  std::string_view modifiers;
  uint32_t (*combine)(uint32_t a, uint32_t b);
};

constexpr Reduction kReductions[] = {
    {"add.u32|s32", [](uint32_t a, uint32_t b) { return a + b; }},
    {"min.u32", [](uint32_t a, uint32_t b) { return std::min(a, b); }},
    {"max.u32", [](uint32_t a, uint32_t b) { return std::max(a, b); }},
    {"min.s32", [](uint32_t a, uint32_t b) -> uint32_t { return std::min<int32_t>(a, b); }},
    {"max.s32", [](uint32_t a, uint32_t b) -> uint32_t { return std::max<int32_t>(a, b); }},
    {"and.b32", [](uint32_t a, uint32_t b) { return a & b; }},
    {"or.b32", [](uint32_t a, uint32_t b) { return a | b; }},
    {"xor.b32", [](uint32_t a, uint32_t b) { return a ^ b; }},
};

void reduce(Context& context, const Instruction& instruction, LaneMask lanes) {
  const auto& values = context.source<uint32_t>(instruction, 1);
  Row<uint32_t> totals{};
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    uint32_t total = values[first_lane(members)];
    for (const uint32_t lane : LanesOf(members & (members - 1))) {
      total = kReductions[instruction.variant].combine(total, values[lane]);
    }
    fill_lanes(totals, total, team);
  });
  context.set_result(instruction, 0, totals, lanes);
}

void elect(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<uint32_t> leaders{};
  LaneMask elected = 0;
  for_each_team(context, instruction, lanes, [&](LaneMask team, LaneMask members) {
    fill_lanes(leaders, first_lane(members), team);
    elected |= kLaneBits[first_lane(members)];
  });
  context.set_result(instruction, 0, leaders, lanes);
  context.set_result(instruction, 1, elected, lanes);
}

void synchronise(Context& context, const Instruction& instruction, LaneMask lanes) {
  if (context.observer == nullptr) return;
  for_each_team(context, instruction, lanes, [&](LaneMask /*team*/, LaneMask members) {
    context.observer->on_warp_sync(context.warp->id, members);
  });
}

void active_mask(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<uint32_t> masks;
  masks.fill(lanes);
  context.set_result(instruction, 0, masks, lanes);
}

// The member mask is the last operand.
void emit_collective(Builder& builder, Handler handler, MarkRule rule, size_t variant,
                     std::initializer_list<Value> operands) {
  builder.opcode.require_one_of({"sync"});
  std::vector<Value> sources = {builder.read(builder.operand_count() - 1, Width::k32)};
  sources.insert(sources.end(), operands);
  Instruction& step = builder.emit(handler, sources);
  step.step = Step::kCollective;
  step.mark_rule = rule;
  step.variant = static_cast<uint8_t>(variant);
}

// `d` or `d|p`.
void write_value_and_predicate(Builder& builder) {
  const std::array results = {builder.result(Width::k32), builder.result(Width::kPredicate)};
  const std::span<const ptx::Operand> destinations = builder.parts(0);
  for (size_t i = 0; i < std::min(destinations.size(), results.size()); ++i) {
    builder.write(destinations[i], results[i]);
  }
}

}  // namespace

void decode_shfl(Builder& builder) {
  static constexpr std::array kModes = {shuffle<Shuffle::kUp>, shuffle<Shuffle::kDown>,
                                        shuffle<Shuffle::kButterfly>, shuffle<Shuffle::kIndex>};
  static constexpr std::array kRules = {
      follow_shuffle<Shuffle::kUp>, follow_shuffle<Shuffle::kDown>,
      follow_shuffle<Shuffle::kButterfly>, follow_shuffle<Shuffle::kIndex>};
  builder.expect_operands(5);
  builder.opcode.take("b32");
  const size_t mode = builder.opcode.require_one_of({"up", "down", "bfly", "idx"});
  emit_collective(
      builder, kModes[mode], kRules[mode], 0,
      {builder.read(1, Width::k32), builder.read(2, Width::k32), builder.read(3, Width::k32)});
  write_value_and_predicate(builder);
}

void decode_vote(Builder& builder) {
  const size_t mode = builder.opcode.require_one_of({"all", "any", "uni", "ballot"});
  builder.opcode.take_one_of({"pred", "b32"});
  emit_collective(builder, vote, follow_vote, mode, {builder.read(1, Width::kPredicate)});
  const bool ballot = static_cast<Vote>(mode) == Vote::kBallot;
  builder.write(0, builder.result(ballot ? Width::k32 : Width::kPredicate));
}

void decode_match(Builder& builder) {
  const bool all = builder.opcode.require_one_of({"any", "all"}) == 1;
  const Value value = builder.read(1, builder.opcode.take_type().width());
  emit_collective(builder, all ? match<true> : match<false>, follow_team, 0,
                  {builder.resize(value, Width::k64)});
  write_value_and_predicate(builder);
}

void decode_redux(Builder& builder) {
  emit_collective(builder, reduce, follow_team, 0, {builder.read(1, Width::k32)});
  const Reduction* reduction = std::ranges::find_if(
      kReductions, [&](const Reduction& each) { return builder.opcode.take_all(each.modifiers); });
  if (reduction == std::end(kReductions)) throw Unsupported{};
  builder.draft().code.back().variant = static_cast<uint8_t>(reduction - kReductions);
  builder.write(0, builder.result(Width::k32));
}

void decode_elect(Builder& builder) {
  emit_collective(builder, elect, nullptr, 0, {});
  write_value_and_predicate(builder);
}

void decode_warp_barrier(Builder& builder) {
  builder.opcode.take("warp");
  emit_collective(builder, synchronise, nullptr, 0, {});
}

void decode_activemask(Builder& builder) {
  builder.opcode.require_one_of({"b32"});
  builder.emit(active_mask);
  builder.write(0, builder.result(Width::k32));
}

}  // namespace lockstep::sim::exec
