#include "device/engine/engine.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "device/cache/page_store.h"
#include "device/engine/device_options.h"
#include "device/engine/memory_report.h"
#include "device/engine/ngram_drafter.h"
#include "device/engine/pipeline.h"
#include "device/engine/scheduler.h"
#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

Observer& nobody() {
  static Observer observer;
  return observer;
}

std::function<uint64_t()> system_entropy() {
  return [source = std::make_shared<SystemEntropy>()] { return source->draw(0); };
}

CachePools borrow(const PoolViews<DeviceView>& pool) {
  return {.keys = pool.all.keys.data,
          .values = pool.all.values.data,
          .pages = pool.shape.pages,
          .page_size = pool.shape.page_size};
}

// A step that throws carries on from the same phase when it is tried again, so a fault does not
// change the schedule.
enum class Phase : uint8_t { kBetweenSteps, kSeating, kPrompts, kDecodes, kReading };

}  // namespace

struct Engine::Parts {
  Parts(const model::ModelConfig& config, const model::Weights& weights, model::Profile profile,
        const EngineSettings& chosen, const std::vector<int>& devices, EngineSeams seams)
      : model(config),
        settings(chosen),
        entropy(seams.entropy ? std::move(seams.entropy) : system_entropy()),
        observer(seams.observer != nullptr ? *seams.observer : nobody()),
        pool(pool_shape(model, settings.pages, settings.page_size)),
        store(pool, settings.host_pages, stream),
        pages({.geometry = geometry_of(model, settings),
               .pages = settings.pages,
               .host_pages = settings.host_pages,
               .prefix_sharing = settings.prefix_sharing,
               .order = std::move(seams.page_order)},
              store),
        scheduler(settings, pages, counters),
        transformer(transformer_options(model, profile, settings, devices, seams.multiprocessors),
                    weights, borrow(pool.views()), stream),
        snapshots(pool.views(), pages.geometry(), stream),
        pipeline(runtime_config(model, settings, devices, observer.wants_tensors()), transformer,
                 stream, snapshots, observer, counters) {}

  ~Parts() { stream.drain(); }

  [[nodiscard]] Launch launch() const { return settings.graphs ? Launch::kGraph : Launch::kEager; }

  void require_fit(RequestId id, int64_t length, int32_t max_output) const {
    const std::optional<std::string> why = why_never_fits(model, settings, length, max_output);
    require(!why, "request {} can never finish: {}", id, why.value_or(""));
  }

  std::shared_ptr<Request> new_request(RequestId id, std::span<const int32_t> tokens,
                                       int32_t max_output, const model::SamplingParams& sampling) {
    auto request = std::make_shared<Request>();
    request->id = id;
    request->arrival = ++arrivals;
    request->entropy = entropy();
    request->sampling = sampling;
    request->tokens.assign(tokens.begin(), tokens.end());
    request->prompt_length = request->length = static_cast<int32_t>(tokens.size());
    request->max_output = max_output;
    return request;
  }

  void run_prompts() {
    const std::vector<Work> plan = scheduler.plan_prompts();
    if (plan.empty()) return;
    pipeline.submit_prompts(steps, plan);
    scheduler.commit(plan);
  }

  void require_tokens(std::string_view what, RequestId id, std::span<const int32_t> tokens) const {
    for (const int32_t token : tokens) {
      require(token >= 0 && token < model.vocabulary,
              "the {} of request {} has token {}, outside the vocabulary of {}", what, id, token,
              model.vocabulary);
    }
  }

  // Even if all its drafts are accepted, a step gives one token more.
  [[nodiscard]] int32_t room_for_drafts(const Request& request) const {
    return std::min(settings.max_drafts, request.max_output - request.outputs - 1);
  }

  std::vector<int32_t> drafts_for(const Request& request) {
    const int32_t room = room_for_drafts(request);
    if (!request.drafts.empty() || settings.draft_ngram == 0 || room == 0) return request.drafts;
    pipeline.await_tokens(request, request.length);
    std::vector<int32_t> drafts = draft_from_ngrams(request.tokens, settings.draft_ngram, room);
    counters.ngram_drafts += drafts.size();
    return drafts;
  }

  void run_decodes() {
    std::vector<Work> plan = scheduler.plan_decodes();
    if (plan.empty()) return;
    for (Work& work : plan) scheduler.add_drafts(work, drafts_for(*work.request));
    pipeline.submit_decodes(steps, plan, launch());
    scheduler.commit(plan);
    for (const Work& work : plan) {
      work.request->drafts.clear();
      count_outputs(*work.request, 1);
      if (!work.drafts.empty()) unverified.push_back(work);
    }
  }

  void count_outputs(Request& request, int32_t count) {
    request.length += count;
    request.outputs += count;
    if (request.outputs == request.max_output) leaving.push_back(scheduler.remove(request));
  }

  // Nothing can be decided for a request until its length is known.
  void await_verdicts() {
    for (; !unverified.empty(); unverified.pop_front()) {
      const Work& work = unverified.front();
      Request& request = *work.request;
      pipeline.await_tokens(request, request.length);
      const int32_t accepted = static_cast<int32_t>(request.tokens.size()) - request.length;
      counters.accepted_drafts += accepted;
      counters.rejected_drafts += work.drafts.size() - accepted;
      count_outputs(request, accepted);
      scheduler.keep_accepted(request);
    }
  }

  // For an operation that may come between a failed step and its second try.
  Request* find_settled(RequestId id) {
    await_verdicts();
    return scheduler.find(id);
  }

  // Steps in flight may still use these pages. Their next owner's work queues behind those steps.
  void release_leaving() {
    for (; !leaving.empty(); leaving.pop_front()) {
      Request& request = *leaving.front();
      pages.make_readable(request.sequence);
      pipeline.dismiss(steps, request);
      pages.release(request.sequence);
    }
  }

  model::ModelConfig model;
  EngineSettings settings;
  std::function<uint64_t()> entropy;
  Observer& observer;
  EngineCounters counters;

  Stream stream;
  DevicePool pool;
  PageStore store;
  PageManager pages;
  Scheduler scheduler;
  Transformer transformer;
  CacheSnapshots snapshots;
  Pipeline pipeline;

  // Between operations, both are empty but after a fault.
  std::deque<Work> unverified;
  std::deque<std::shared_ptr<Request>> leaving;
  uint64_t arrivals = 0;
  int64_t steps = 0;
  Phase phase = Phase::kBetweenSteps;
};

Engine::Engine(const model::ModelConfig& model, const model::Weights& weights,
               model::Profile profile, const EngineSettings& settings,
               const std::vector<int>& devices, EngineSeams seams) {
  model::validate(model);
  validate(settings);
  if (spdlog::should_log(spdlog::level::debug)) {
    const bool observe = seams.observer != nullptr && seams.observer->wants_tensors();
    spdlog::debug("device memory, before any graph is captured:\n{}",
                  describe(plan_memory({model, profile, settings, devices, observe}, {})));
  }
  parts_ = std::make_unique<Parts>(model, weights, profile, settings, devices, std::move(seams));
}

Engine::~Engine() = default;

bool Engine::admit(RequestId request, std::span<const int32_t> prompt, int32_t max_output,
                   const model::SamplingParams& sampling) {
  if (parts_->scheduler.find(request) != nullptr) return false;
  model::validate(sampling);
  parts_->require_fit(request, std::ssize(prompt), max_output);
  parts_->require_tokens("prompt", request, prompt);
  const auto added = parts_->new_request(request, prompt, max_output, sampling);
  parts_->scheduler.add(added);
  parts_->observer.on_operation(op::Admit{request, prompt, max_output, sampling, added->entropy});
  return true;
}

std::optional<int32_t> Engine::fork(RequestId parent, RequestId child, int32_t max_output,
                                    const model::SamplingParams& sampling) {
  const Request* source = parts_->find_settled(parent);
  if (source == nullptr || parts_->scheduler.find(child) != nullptr) return std::nullopt;
  model::validate(sampling);
  parts_->require_fit(child, source->length, max_output);
  // All that can fail comes before the entropy is drawn.
  parts_->pipeline.await_tokens(*source, source->length);
  parts_->pages.make_readable(source->sequence);

  const auto added = parts_->new_request(child, source->tokens, max_output, sampling);
  added->prompt_length = source->prompt_length;
  added->sequence = parts_->pages.fork(source->sequence);
  parts_->scheduler.add(added);
  ++parts_->counters.forks;
  parts_->observer.on_operation(op::Fork{parent, child, max_output, sampling, added->entropy});
  return added->length;
}

bool Engine::draft(RequestId request, std::span<const int32_t> tokens) {
  Request* found = parts_->find_settled(request);
  if (found == nullptr || parts_->settings.max_drafts == 0) return false;
  parts_->require_tokens("draft", request, tokens);
  const size_t count = std::min<size_t>(tokens.size(), parts_->room_for_drafts(*found));
  found->drafts.assign(tokens.begin(), tokens.begin() + count);
  parts_->observer.on_operation(op::Draft{request, found->drafts});
  return true;
}

bool Engine::step() {
  Parts& parts = *parts_;
  parts.release_leaving();
  switch (parts.phase) {
    case Phase::kBetweenSteps:
      if (!parts.scheduler.can_advance()) return false;
      parts.observer.on_operation(op::Step{});
      parts.phase = Phase::kSeating;
      [[fallthrough]];
    case Phase::kSeating:
      parts.scheduler.begin_step();
      parts.phase = Phase::kPrompts;
      [[fallthrough]];
    case Phase::kPrompts:
      parts.run_prompts();
      parts.phase = Phase::kDecodes;
      [[fallthrough]];
    case Phase::kDecodes:
      parts.run_decodes();
      parts.phase = Phase::kReading;
      [[fallthrough]];
    case Phase::kReading:
      parts.await_verdicts();
      parts.release_leaving();
      parts.pipeline.finish_through(parts.steps - parts.settings.steps_ahead);
  }
  parts.phase = Phase::kBetweenSteps;
  ++parts.steps;
  return true;
}

bool Engine::remap(RequestId request, int32_t slot) {
  require(slot >= 0 && slot < parts_->settings.lanes, "there is no slot {} among {} lanes", slot,
          parts_->settings.lanes);
  Request* found = parts_->scheduler.find(request);
  if (found == nullptr || !parts_->scheduler.remap(*found, slot)) return false;
  parts_->observer.on_operation(op::Remap{request, slot});
  return true;
}

bool Engine::compact() {
  if (!parts_->scheduler.compact()) return false;
  parts_->observer.on_operation(op::Compact{});
  return true;
}

bool Engine::retire(RequestId request) {
  Request* found = parts_->find_settled(request);
  if (found != nullptr) {
    if (found->slot != kNoSlot && found->sequence.written < found->prompt_length) {
      ++parts_->counters.cancels_before_write;
    }
    parts_->leaving.push_back(parts_->scheduler.remove(*found));
    parts_->observer.on_operation(op::Retire{request});
  }
  parts_->release_leaving();
  return found != nullptr;
}

std::optional<int32_t> Engine::update(RequestId request, const model::SamplingParams& sampling) {
  Request* found = parts_->find_settled(request);
  if (found == nullptr) return std::nullopt;
  model::validate(sampling);
  found->sampling = sampling;
  ++parts_->counters.updates;
  parts_->observer.on_operation(op::Update{request, sampling});
  return found->outputs;
}

bool Engine::preempt(RequestId request, Preemption how) {
  Request* found = parts_->find_settled(request);
  if (found == nullptr || !parts_->scheduler.pause(*found, how)) return false;
  parts_->observer.on_operation(op::Preempt{request, how});
  return true;
}

bool Engine::resume(RequestId request) {
  Request* found = parts_->scheduler.find(request);
  if (found == nullptr || !parts_->scheduler.resume(*found)) return false;
  parts_->observer.on_operation(op::Resume{request});
  return true;
}

bool Engine::warm_up() {
  parts_->pipeline.warm_up(parts_->scheduler.lanes(), parts_->launch());
  parts_->observer.on_operation(op::WarmUp{});
  return true;
}

bool Engine::evict() {
  if (parts_->pages.evict_all() == 0) return false;
  parts_->observer.on_operation(op::Evict{});
  return true;
}

bool Engine::use_graphs(bool on) {
  if (std::exchange(parts_->settings.graphs, on) == on) return false;
  parts_->observer.on_operation(op::UseGraphs{on});
  return true;
}

bool Engine::can_advance() const {
  return parts_->scheduler.can_advance() || parts_->phase != Phase::kBetweenSteps;
}

void Engine::flush() {
  parts_->await_verdicts();
  parts_->release_leaving();
  parts_->pipeline.finish_through(parts_->steps);
  parts_->stream.synchronize();
  parts_->store.synchronize();
}

std::vector<Output> Engine::take_outputs() { return parts_->pipeline.take_outputs(); }

std::optional<int32_t> Engine::length(RequestId request) const {
  const Request* found = parts_->scheduler.find(request);
  return found == nullptr ? std::nullopt : std::optional(found->length);
}

std::vector<RequestId> Engine::preempted() const {
  std::vector<RequestId> ids;
  for (const Request* request : parts_->scheduler.requests()) {
    if (parts_->scheduler.is_paused(*request)) ids.push_back(request->id);
  }
  std::ranges::sort(ids);
  return ids;
}

const PoolViews<DeviceView>& Engine::pool() const { return parts_->pool.views(); }

std::vector<PageId> Engine::pages_handed_out() const {
  const PagePool& pool = parts_->pages.pool();
  std::vector<PageId> pages(pool.frames_used());
  for (Frame frame = 0; frame < pool.frames_used(); ++frame) pages[frame] = pool.page(frame);
  return pages;
}

std::vector<std::string> Engine::audit() const {
  std::vector<const Sequence*> sequences;
  for (const Request* request : parts_->scheduler.requests()) {
    sequences.push_back(&request->sequence);
  }
  for (const auto& request : parts_->leaving) sequences.push_back(&request->sequence);
  std::vector<std::string> problems = parts_->pages.audit(sequences);
  if (parts_->phase != Phase::kBetweenSteps) return problems;
  for (const Request* request : parts_->scheduler.requests()) {
    const int32_t entries = request->sequence.page_count();
    if (entries <= parts_->pages.geometry().pages_for(request->length)) continue;
    problems.push_back(fmt::format("request {} keeps {} pages for {} tokens", request->id, entries,
                                   request->length));
  }
  return problems;
}

std::map<std::string, uint64_t> Engine::counters() const {
  return name_counters(parts_->counters, parts_->pages.counters(), parts_->pipeline.statistics());
}

}  // namespace lockstep::device
