// A runtime over a small transformer, with requests that the reference decodes alongside it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "device/runtime/decode_runtime.h"
#include "device/runtime/transformer.h"
#include "harness/simulator/control/control.h"
#include "reference/transformer.h"
#include "support.h"

namespace lockstep::device {

class MockEntropy : public EntropySource {
 public:
  MOCK_METHOD(uint64_t, draw, (RequestId), (override));
};

class MockModel : public DeviceModel {
 public:
  MOCK_METHOD(ModelShape, shape, (), (const, override));
  MOCK_METHOD(void, prefill, (const ModelRows&, uint16_t*), (override));
  MOCK_METHOD(void, decode, (const ModelRows&, uint16_t*, float*), (override));
};

// Flat enough that a wrong draw almost always gives another token.
constexpr model::SamplingParams seeded(int64_t seed) { return {.temperature = 8, .seed = seed}; }
constexpr model::SamplingParams unseeded() { return seeded(model::kNoSeed); }
// Strong enough that wrong counts almost always give another token.
constexpr model::SamplingParams penalised(int64_t seed) {
  return {.temperature = 2,
          .repetition_penalty = 1.5,
          .frequency_penalty = -1.25,
          .presence_penalty = -4,
          .seed = seed};
}

// Every result that is read is compared with the reference's, in every bit. On the simulator,
// work runs as late as it may, and any finding or leak fails the test.
class Rig : public testing::Test {
 protected:
  struct Request {
    reference::Sequence sequence;  // Holds every token but the newest.
    std::vector<int32_t> tokens;
    int32_t prompt_length = 0;
    model::SamplingParams sampling;
    int32_t first_page = 0;
    int32_t last_lane = -1;  // In the previous step.
  };

  static constexpr int32_t kPageSize = 2;
  static constexpr int32_t kCapacity = 16;
  static constexpr int32_t kVocabulary = 101;
  static constexpr int32_t kPages = 1 + 33 * kCapacity;

  Rig();
  void TearDown() override;

  // Builds everything from the fields below.
  void start();
  void stop();

  static uint64_t entropy_of(RequestId id) { return 0xC0FFEE0000000000 + id * 0x100000001; }
  // Prefills all of the prompt but its last token.
  void admit(RequestId id, int32_t lane, const model::SamplingParams& sampling,
             std::vector<int32_t> prompt = {});

  // What the next step of `lanes` would be. `reset` gives explicit tokens and every history.
  StepInput input(bool reset = false);
  // Submits the input, and moves the requests on.
  void submit(const StepInput& step);
  void submit(const PreparedStep& step);
  StepResult read();
  StepResult step(const StepInput& step);
  StepResult step() { return step(input()); }
  StepResult reset() { return step(input(true)); }
  void steps(int count);

  auto submitting(const StepInput& step) {
    return [this, step] { (void)runtime->submit(runtime->prepare(step), launch); };
  }
  [[nodiscard]] const RuntimeStatistics& statistics() const { return runtime->statistics(); }
  [[nodiscard]] TransformerOptions transformer_options() const;

  sim::control::Simulator* simulator = sim::control::simulator();
  model::ModelConfig config{.layers = 2, .mlp_width = 32, .vocabulary = kVocabulary};
  RuntimeOptions options{.lanes = 4,
                         .vocabulary = kVocabulary,
                         .layout = {.page_size = kPageSize, .capacity = kCapacity},
                         .prompt_rows = 16,
                         .steps_in_flight = 4,
                         .feedback = true};
  Launch launch = Launch::kGraph;
  int32_t table_width = kCapacity;
  Allocator* allocator = &cuda_allocator();
  std::function<OutputReader*()> make_reader = [] { return nullptr; };

  testing::NiceMock<MockEntropy> entropy;
  testing::NiceMock<MockModel> mock_model;  // Passes each call on to the transformer.
  std::optional<Stream> stream;
  std::optional<PinnedOutputReader> own_reader;  // For a mock reader to pass its calls on to.
  std::optional<DecodeRuntime> runtime;
  std::map<RequestId, Request> requests;
  std::vector<std::optional<RequestId>> lanes;

 private:
  struct Expected {
    int32_t lane = 0;
    reference::Activations activations;
    model::Sample sample;
  };
  struct InFlight {
    PendingStep pending;
    std::vector<Expected> rows;
    bool sampled = false;
  };

  void prefill(Request& request);
  Expected advance(RequestId id, int32_t lane);
  void expect_attention(const StepResult& result, size_t row, size_t rows,
                        const reference::Activations& expected) const;

  std::optional<reference::Model> reference_;
  DeviceBuffer<uint16_t> keys_;
  DeviceBuffer<uint16_t> values_;
  std::optional<Transformer> transformer_;
  std::deque<InFlight> in_flight_;
};

}  // namespace lockstep::device
