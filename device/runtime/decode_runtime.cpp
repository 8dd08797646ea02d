#include "device/runtime/decode_runtime.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "device/runtime/require.h"
#include "device/runtime/roster.h"
#include "device/runtime/step_counter.h"
#include "device/runtime/step_executor.h"

namespace lockstep::device {
namespace {

// Prefills are read only when they are observed.
size_t output_blocks(const RuntimeConfig& config) {
  return static_cast<size_t>(config->steps_in_flight) * (config->observe ? 2 : 1);
}

ModelShape matching_shape(const RuntimeConfig& config, const Collaborators& collaborators) {
  ModelShape shape = collaborators.model.shape();
  require(collaborators.stream.device() == config->devices.front(),
          "the stream is on device {}, and the runtime on device {}", collaborators.stream.device(),
          config->devices.front());
  require(shape.devices == config->devices, "the model is on devices {}, and the runtime on {}",
          shape.devices, config->devices);
  require(shape.vocabulary == config->vocabulary,
          "the model has a vocabulary of {}, and the runtime of {}", shape.vocabulary,
          config->vocabulary);
  require(shape.decode_rows >= config.decode_rows() && shape.prompt_rows >= config->prompt_rows,
          "the model takes {} decode rows and {} prompt rows, and the runtime gives {} and {}",
          shape.decode_rows, shape.prompt_rows, config.decode_rows(), config->prompt_rows);
  return shape;
}

std::unique_ptr<OutputReader> default_reader(const RuntimeConfig& config, const ModelShape& shape,
                                             const Collaborators& collaborators) {
  if (collaborators.reader != nullptr) return nullptr;
  return std::make_unique<PinnedOutputReader>(collaborators.stream, output_blocks(config),
                                              StepExecutor::output_bytes(config, shape),
                                              collaborators.allocator);
}

void require_fit(const RuntimeConfig& config, const PreparedStep& step) {
  const TableLayout& layout = config.first_layout();
  const size_t sampler_rows = config->device_sampling ? config->sampler_rows : 0;
  const bool fits = std::ssize(step.positions) == config->lanes &&
                    step.signature.drafts <= config->max_drafts &&
                    step.signature.table_width <= layout.width &&
                    step.histories.width <= layout.capacity * layout.page_size &&
                    (step.sampling.empty() || step.sampling.size() == sampler_rows);
  require(fits, "the step was prepared for another runtime");
}

std::vector<int32_t> wanted_logprobs(const PreparedStep& step) {
  std::vector<int32_t> wanted(step.seeds.size());
  for (size_t lane = 0; lane < wanted.size(); ++lane) wanted[lane] = step.sampling[lane].logprobs;
  return wanted;
}

template <typename T>
std::vector<T> copy_of(std::span<const std::byte> bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

// Turns [any, bucket, width] into [any, lanes, width].
template <typename T>
void pad_to_lanes(std::vector<T>& values, size_t bucket, size_t lanes, size_t width) {
  if (bucket == lanes) return;
  std::vector<T> padded(values.size() / bucket * lanes);
  for (size_t group = 0; group * bucket * width < values.size(); ++group) {
    std::copy_n(&values[group * bucket * width], bucket * width, &padded[group * lanes * width]);
  }
  values = std::move(padded);
}

}  // namespace

class DecodeRuntime::Implementation {
 public:
  Implementation(const RuntimeConfig& first_config, const Collaborators& collaborators)
      : config(first_config),
        shape(matching_shape(config, collaborators)),
        keys(collaborators.entropy),
        roster(config->lanes),
        executor(config, collaborators.stream, collaborators.model, progress,
                 collaborators.allocator),
        own_reader(default_reader(config, shape, collaborators)),
        reader(own_reader ? *own_reader : *collaborators.reader),
        ledger(reader) {}

  void require_room(bool prefill) const {
    ledger.require_clean();
    if (ledger.open_count(prefill) < config->steps_in_flight) return;
    throw std::logic_error(fmt::format("the limit of {} unread {} is reached; read one first",
                                       config->steps_in_flight, prefill ? "prefills" : "steps"));
  }

  void require_within_model(std::span<const int32_t> positions) const {
    const int32_t last = std::ranges::max(positions);
    require(last < shape.max_length, "position {} is past the model's length of {}", last,
            shape.max_length);
  }

  PendingStep start_read(const StepOutputs& outputs, OpenRead read) {
    read.batch = progress.queued;
    read.sample_bytes = outputs.samples.size_bytes;
    read.accepted_bytes = outputs.accepted.size_bytes;
    read.logit_bytes = outputs.logits.size_bytes;
    return ledger.open(std::move(read),
                       {outputs.samples, outputs.accepted, outputs.logits, outputs.attention});
  }

  RuntimeConfig config;
  ModelShape shape;
  TableNormaliser tables;
  StreamKeys keys;
  Roster roster;
  uint64_t steps = 0;  // Those that led to the roster.
  StepCounter counter;
  StreamProgress progress;
  StepExecutor executor;
  std::unique_ptr<OutputReader> own_reader;
  OutputReader& reader;
  ReadLedger ledger;
};

DecodeRuntime::DecodeRuntime(const RuntimeConfig& config, const Collaborators& collaborators)
    : implementation_(std::make_unique<Implementation>(config, collaborators)) {}

DecodeRuntime::~DecodeRuntime() = default;

RuntimeBytes DecodeRuntime::planned_bytes(const RuntimeConfig& config, const ModelShape& model) {
  RuntimeBytes bytes = StepExecutor::planned_bytes(config, model);
  bytes.pinned += output_blocks(config) * StepExecutor::output_bytes(config, model);
  return bytes;
}

RuntimeConfig DecodeRuntime::config() const { return implementation_->config; }

void DecodeRuntime::replace_layout(const TableLayout& layout) {
  implementation_->config = implementation_->config.with_layout(layout);
}

PendingStep DecodeRuntime::prefill(const PromptInput& input) {
  Implementation& self = *implementation_;
  self.require_room(true);
  const PageTable table = prepare_prompt(self.config, input);
  self.require_within_model(input.positions);

  const StepOutputs outputs = self.executor.prefill(input, table);
  PendingStep pending;
  if (outputs.attention.size_bytes > 0) pending = self.start_read(outputs, {.prefill = true});
  ++self.counter.statistics.prefills;
  self.counter.statistics.prompt_rows += input.tokens.size();
  return pending;
}

PreparedStep DecodeRuntime::prepare(const StepInput& input) {
  Implementation& self = *implementation_;
  self.ledger.require_clean();
  PreparedStep step = prepare_step(self.config, input, self.tables);
  self.require_within_model(step.last_positions());
  return step;
}

PendingStep DecodeRuntime::submit(const PreparedStep& step, Launch launch) {
  Implementation& self = *implementation_;
  self.require_room(false);
  require_fit(self.config, step);
  Roster next = self.roster.after(step, self.keys);
  const bool ahead = self.ledger.open_count(false) > 0;

  PendingStep pending;
  try {
    const StepOutputs outputs = self.executor.decode(step, next, launch, self.counter.statistics);
    pending = self.start_read(outputs, {.step = self.steps + 1,
                                        .levels = 1 + step.signature.drafts,
                                        .bucket = step.signature.lanes,
                                        .wanted_logprobs = wanted_logprobs(step)});
  } catch (...) {
    self.roster.lose_device_state();
    throw;
  }
  self.counter.count(step, launch, ahead, next.live_count() < self.roster.live_count());
  self.roster = std::move(next);
  ++self.steps;
  return pending;
}

StepResult DecodeRuntime::read(PendingStep& pending) {
  Implementation& self = *implementation_;
  const OpenRead& read = self.ledger.find(pending);
  std::span<const std::byte> bytes = self.reader.wait(read.ticket);
  self.progress.finished = std::max(self.progress.finished, read.batch);

  const auto take = [&bytes](size_t count) {
    return std::exchange(bytes, bytes.subspan(count)).first(count);
  };
  StepResult result{.samples = self.executor.sampler().parse(take(read.sample_bytes), read.levels,
                                                             read.wanted_logprobs),
                    .accepted = copy_of<int32_t>(take(read.accepted_bytes)),
                    .logits = copy_of<float>(take(read.logit_bytes)),
                    .attention = copy_of<uint16_t>(bytes)};
  if (!read.prefill) {
    pad_to_lanes(result.accepted, read.bucket, self.config->lanes, 1);
    pad_to_lanes(result.logits, read.bucket, self.config->lanes, self.shape.vocabulary);
    pad_to_lanes(result.attention, read.bucket, self.config->lanes, self.shape.query_width);
  }
  if (read.step == self.steps) self.roster.accept(result.accepted);
  pending = {};
  return result;
}

StepResult DecodeRuntime::run(const PreparedStep& step, Launch launch) {
  PendingStep pending = submit(step, launch);
  return read(pending);
}

// Idle lanes touch no cache page, count and fed token, so there is nothing to restore afterwards.
void DecodeRuntime::warm_up(const StepSignature& signature, Launch launch) {
  Implementation& self = *implementation_;
  self.ledger.require_clean();
  RuntimeStatistics scratch;
  self.executor.decode(idle_step(self.config, signature), Roster(self.config->lanes), launch,
                       scratch);
  self.counter.statistics.graph_captures += scratch.graph_captures;
  ++self.counter.statistics.warm_ups;
}

void DecodeRuntime::clean_up() { implementation_->ledger.retry(); }

bool DecodeRuntime::needs_clean_up() const { return !implementation_->ledger.clean(); }

uint64_t DecodeRuntime::stream_key(RequestId request, int64_t seed) {
  return implementation_->keys.key(request, seed);
}

void DecodeRuntime::forget(RequestId request) {
  implementation_->keys.forget(request);
  implementation_->roster.forget(request);
}

const RuntimeStatistics& DecodeRuntime::statistics() const {
  return implementation_->counter.statistics;
}

}  // namespace lockstep::device
