// The scheduler and the page manager under generated histories, with no device.
#include "device/engine/scheduler.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <array>
#include <cstdint>

#include "tests/device/cache/model_device.h"

namespace lockstep::device {
namespace {

// An operation and its arguments, each taken modulo its range.
using Choice = std::array<uint8_t, 4>;

class World {
 public:
  World(const model::ModelConfig& model, const EngineSettings& settings)
      : model_(model),
        settings_(settings),
        device_(geometry_of(model, settings)),
        pages_({geometry_of(model, settings), settings.pages, settings.host_pages,
                settings.prefix_sharing, shuffled_page_order(settings.pages, 1)},
               device_),
        scheduler_(settings, pages_, counters_) {}

  void apply(const Choice& choice) {
    try {
      act(choice[0] % 16, choice[1] % 5, choice[2], choice[3]);
    } catch (const testing::InjectedFault&) {
      ++faults_;
    }
    require_balanced();
  }

  // Everything must finish in time, and give everything back.
  void drain() {
    device_.fail_next_call = false;
    for (const Request* request : scheduler_.requests()) {
      scheduler_.resume(*scheduler_.find(request->id));
    }
    for (int steps = 0; scheduler_.can_advance(); ++steps) {
      RC_ASSERT(steps < 2000);
      step();
      require_balanced();
    }
    RC_ASSERT(scheduler_.requests().empty());
    pages_.evict_all();
    RC_ASSERT(pages_.pool().free_count() == settings_.pages - 1);
    if (pages_.prefixes() != nullptr) RC_ASSERT(pages_.prefixes()->nodes().empty());
  }

  void add_counts(std::map<std::string, uint64_t>& totals) const {
    for (const auto& [name, count] : name_counters(counters_, pages_.counters(), {})) {
      totals[name] += count;
    }
    totals["fault"] += faults_;
  }

 private:
  void act(int operation, RequestId id, uint8_t first, uint8_t second) {
    Request* request = scheduler_.find(id);
    if (operation < 6) return step();
    if (request == nullptr) return admit(id, first, second);
    switch (operation) {
      case 6:
      case 7:
        return fork(*request, first % 5, 1 + second % 12);
      case 8:
      case 9:
        scheduler_.pause(*request, first % 4 == 0 ? Preemption::kRecompute : Preemption::kOffload);
        return;
      case 10:
      case 11:
      case 12:
        scheduler_.resume(*request);
        return;
      case 13:
        return leave(*request);
      case 14:
        device_.fail_next_call = true;
        return;
      default:
        if (!scheduler_.remap(*request, first % settings_.lanes)) pages_.evict_all();
    }
  }

  std::shared_ptr<Request> make(RequestId id, const std::vector<int32_t>& tokens, int max_output) {
    if (why_never_fits(model_, settings_, std::ssize(tokens), max_output)) return nullptr;
    auto request = std::make_shared<Request>();
    request->id = id;
    request->arrival = ++arrivals_;
    request->tokens = tokens;
    request->length = static_cast<int32_t>(tokens.size());
    request->max_output = max_output;
    return request;
  }

  // Prompts differ in one token, so prefixes are common, and so are equal pages on other chains.
  void admit(RequestId id, uint8_t first, uint8_t second) {
    std::vector<int32_t> tokens(1 + first % 16);
    tokens[second / 16 % tokens.size()] = first / 16 % 3;
    if (const auto request = make(id, tokens, 1 + second % 12)) scheduler_.add(request);
  }

  void fork(const Request& parent, RequestId id, int max_output) {
    const auto child = make(id, parent.tokens, max_output);
    if (!child || scheduler_.find(id) != nullptr) return;
    child->sequence = pages_.fork(parent.sequence);
    scheduler_.add(child);
  }

  void leave(Request& request) {
    pages_.release(request.sequence);
    scheduler_.remove(request);
  }

  void run(const std::vector<Work>& plan) {
    for (const Work& work : plan) {
      device_.compute(work.request->sequence, work.end(), work.request->tokens);
    }
    scheduler_.commit(plan);
  }

  void step() {
    scheduler_.begin_step();
    run(scheduler_.plan_prompts());
    const std::vector<Work> plan = scheduler_.plan_decodes();
    run(plan);
    for (const Work& work : plan) {
      Request& request = *work.request;
      request.tokens.push_back(static_cast<int32_t>(request.arrival % 2));
      ++request.length;
      if (++request.outputs == request.max_output) leave(request);
    }
  }

  void require_balanced() const {
    std::vector<const Sequence*> sequences;
    for (const Request* request : scheduler_.requests()) {
      sequences.push_back(&request->sequence);
      if (request->slot != kNoSlot) RC_ASSERT(scheduler_.lanes()[request->slot] == request);
    }
    const std::vector<std::string> problems = pages_.audit(sequences);
    if (!problems.empty()) RC_FAIL(problems.front());
  }

  model::ModelConfig model_;
  EngineSettings settings_;
  testing::ModelDevice device_;
  PageManager pages_;
  EngineCounters counters_;
  Scheduler scheduler_;
  uint64_t arrivals_ = 0;
  uint64_t faults_ = 0;
};

int32_t between(int32_t least, int32_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

World generate_world() {
  model::ModelConfig model;
  model.attention.window = between(0, 1) * between(1, 7);
  model.attention.sinks = model.attention.window == 0 ? 0 : between(0, 3);
  return {model,
          {.lanes = between(1, 4),
           .page_size = 1 << between(0, 2),
           .pages = between(2, 14),
           .host_pages = between(0, 10),
           .max_length = 40,
           .prompt_rows = between(1, 9),
           .steps_ahead = between(0, 3),
           .prefix_sharing = between(0, 3) > 0}};
}

TEST(Scheduler, EveryHistoryReadsItsOwnTokensBalancesAndFinishes) {
  std::map<std::string, uint64_t> reached;
  const auto property = [&] {
    World world = generate_world();
    const auto bytes = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<Choice>());
    for (const Choice& choice : *rc::gen::container<std::vector<Choice>>(bytes)) {
      world.apply(choice);
    }
    world.drain();
    world.add_counts(reached);
  };
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{},
                                rc::detail::TestParams{.seed = 1, .maxSuccess = 5000}, silent);
  ASSERT_TRUE(result.is<rc::detail::SuccessResult>()) << rc::toString(result);

  for (const char* name :
       {"prefix_hit", "eviction", "copy_on_write", "copy_on_write_under_window", "page_recycled",
        "offload", "restore", "restore_beside_decode", "page_reused_after_offload",
        "preemption_by_pressure", "recompute", "host_pool_full", "fault"}) {
    EXPECT_GT(reached[name], 20) << name;
  }
}

}  // namespace
}  // namespace lockstep::device
