#include <bit>
#include <cmath>

#include "scratch.h"
#include "traces/limits.h"
#include "traces/reader.h"
#include "traces/recipes.h"
#include "traces/writer.h"

namespace lockstep::traces {
namespace {

using testing::HasSubstr;

const std::string kVersions = R"({"format":"lockstep","version":1,"contract":1)";
const std::string kCalls = kVersions + "}\n";
const std::string kScenario = kVersions + ",\"scenario\":{}}\n";

constexpr model::SamplingParams kSampling{0.7F, 5, 0.9F, 0.01F, 1.1F, -0.5F, 0.25F, INT64_MIN, 3};
constexpr model::AttentionConfig kAttention{4,
                                            2,
                                            128,
                                            model::ElementType::kBf16,
                                            model::CacheType::kFp8,
                                            0.1F,
                                            0.3F,
                                            {model::PositionScheme::kRotaryInterleaved, 32, 5e5,
                                             model::RotaryScaling::kLlama3, 8, 2, 3, 77, 9},
                                            10,
                                            2,
                                            true};

// Structs are filled by position, and no field keeps its default.
Trace every_scenario_field() {
  const EngineSettings engine{5, 6, 8,    99,   7,     100,  11,   2,
                              4, 3, true, true, false, true, true, false};
  return {
      {model::Profile::kMma,
       {sim::kA100, 3, 2, StreamPolicy::kSeeded, 1},
       {~0ULL, (1ULL << 53) + 1, 3, 4},
       Scenario{{3, 72, 80, 600, 1e-6F, false, true, true, kAttention}, engine, "a \"name\"\n"},
       "some GPU"},
      {Admit{1, {{2, 3}, {~0ULL, 5}, 4, 7}, 9, kSampling, 8}, Fork{1, 2, 3, kSampling, 4}, Step{2},
       Remap{1, 2}, Compact{}, Retire{2}, Update{1, kSampling}, Preempt{1, true}, Resume{1},
       WarmUp{}, Evict{}, Draft{1, {2}, 3, {1}}, UseGraphs{false}, Recorded{1, 2, 3, ~0ULL, 0}}};
}

Trace every_call_field() {
  const Recipe recipe{Distribution::kWide, 1, 2, 3, {{4, 0x7fc00000}}};
  const std::vector<AttentionRow> rows{{3, {4}, recipe, recipe, recipe}, {3, {1}}};
  return {{model::Profile::kMma16},
          {AttentionCall{kAttention, 4, 5, 6, rows, Recipe{}, 2, 7, 8, Dispatch::kSingleHead, 9},
           SamplingCall{7, {{recipe, kSampling, 1, ~0ULL, {2}, {3}}}, 4},
           ProductCall{model::ElementType::kBf16,
                       ProductSource::kGate,
                       2,
                       {1},
                       16,
                       7,
                       3,
                       4,
                       true,
                       0.5F,
                       recipe,
                       recipe,
                       recipe,
                       recipe,
                       5},
           TransferCall{2, 3, {false, 4, 5}, {false, 6, 7}, 8, 9, true, 10, 11}}};
}

TEST(Format, EveryFieldSurvivesTheRoundTrip) {
  for (const Trace& trace : {every_scenario_field(), every_call_field()}) {
    EXPECT_TRUE(from_string(to_string(trace)) == trace) << to_string(trace);
  }
}

TEST(Format, FloatsComeBackInEveryBit) {
  // The shortest spelling of the first rounds to its neighbour by way of fp64.
  std::vector<float> floats{7.038531e-26F, -0.0F, 1e-45F, 3.4028235e38F, 16777216};
  for (uint64_t i = 0; i < 2000; ++i) floats.push_back(std::bit_cast<float>(random_word(1, i)));
  for (const float x : floats) {
    if (!std::isfinite(x)) continue;
    const Trace back = from_string(to_string({{}, {SamplingCall{.rows = {{{.scale = x}}}}}}));
    ASSERT_EQ(
        std::bit_cast<uint32_t>(std::get<SamplingCall>(back.operations[0]).rows[0].logits.scale),
        std::bit_cast<uint32_t>(x));
  }
}

TEST(Format, SurvivesToolsThatHoldNumbersAsDoubles) {
  EXPECT_EQ(to_string(Fork{.request = 1ULL << 53, .child = (1ULL << 53) + 1}),
            R"({"op":"fork","request":9007199254740992,"child":"9007199254740993"})");
  const Trace trace = from_string(
      kCalls + R"({"rows": [{"logits": {"scale": -0}}], "vocabulary": 1e3, "op": "sampling"})");
  const auto& call = std::get<SamplingCall>(trace.operations.at(0));
  EXPECT_EQ(call.vocabulary, 1000);
  EXPECT_TRUE(std::signbit(call.rows[0].logits.scale));
}

// Lines leave their defaults out, so the defaults are part of the format.
TEST(Format, DefaultsAreFrozen) {
  EXPECT_EQ(
      to_string(from_string(kScenario).header),
      kVersions +
          R"(,"profile":"fp32","device":{"model":"h100","multiprocessors":132,"count":1,)"
          R"("streams":"late","stalled_stream":-1},"seeds":{"weights":0,"schedule":0,"junk":0,)"
          R"("page_order":0},"scenario":{"model":{"layers":2,"width":64,"mlp_width":128,)"
          R"("vocabulary":512,"norm_epsilon":1e-05,"qkv_bias":false,"qk_norm":false,)"
          R"("tied_embeddings":false,)"
          R"("attention":{"query_heads":1,"kv_heads":1,"head_size":64,"element":"fp16",)"
          R"("cache":"element","key_scale":1,"value_scale":1,"position":{"scheme":"rotary_half",)"
          R"("rotary_size":0,"base":10000,"scaling":"none","factor":1,"low_frequency_factor":1,)"
          R"("high_frequency_factor":4,"original_context":8192,"learned_positions":0},"window":0,)"
          R"("sinks":0,"position_shift":false}},"engine":{"lanes":4,"sampler_rows":0,)"
          R"("page_size":16,"pages":64,"host_pages":0,"max_length":1024,"prompt_rows":64,)"
          R"("steps_ahead":0,"max_drafts":0,"draft_ngram":0,)"
          R"("graphs":false,"device_feedback":false,"device_sampling":true,)"
          R"("force_top_k":false,"prefix_sharing":false,"observe":true}}})");

  const model::SamplingParams sampling{1, 0, 1, 0, 1, 0, 0, -1, -1};
  const Recipe recipe{Distribution::kUniform, 0, 1, 0};
  const std::vector<std::pair<Operation, std::string>> lines{
      {Admit{0, {{}, {}, 16, 0}, 1, sampling, 0}, R"("admit","request":0,"prompt":{})"},
      {Fork{0, 0, 1, sampling, 0}, R"("fork","request":0,"child":0)"},
      {Step{1}, R"("step")"},
      {Remap{0, 0}, R"("remap","request":0)"},
      {Preempt{0, false}, R"("preempt","request":0)"},
      {Draft{0, {}, 0, {}}, R"("draft","request":0)"},
      {UseGraphs{true}, R"("use_graphs")"},
      {AttentionCall{{}, 16, 0, 0, {{0, {}, recipe}}, {}, 1, 0, 0, Dispatch::kAutomatic},
       R"("attention","rows":[{}])"},
      {SamplingCall{1, {{recipe, sampling, 0}}}, R"("sampling","vocabulary":1,"rows":[{}])"},
      {ProductCall{
           model::ElementType::kFp16, ProductSource::kElements, 1, {}, 8, 1, 0, 0, false, 1e-5F},
       R"("product")"},
      {TransferCall{1, 1, {true, 0, 0}, {true, 0, 0}, 0, 0, false, 0}, R"("transfer")"}};
  for (const auto& [operation, text] : lines) {
    EXPECT_EQ(to_string(operation), "{\"op\":" + text + "}");
  }
}

TEST(Format, RefusalsNameTheLineAndTheCause) {
  const std::string admit = kScenario + R"({"op":"admit","request":1,"prompt":)";
  const std::string attention = kCalls + R"({"op":"attention","pages":9,)";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", ":1: the file is empty"},
      {replaced(kCalls, "version\":1", "version\":2"), ":1: version is 2, but this lockstep knows"},
      {replaced(kCalls, "contract\":1", "contract\":2"), ":1: contract is 2"},
      {replaced(kScenario, "{}", R"({"engine":{"lane":2}})"),
       "unknown field scenario.engine.lane;"},
      {replaced(kScenario, "{}", R"({"engine":{"page_size":24}})"), "a power of two"},
      {replaced(kScenario, "{}", R"({"model":{"width":65536,"layers":99}})"), "seeded weights"},
      {kScenario + "\n\n{\"op\":\"stop\"}", ":4: op is \"stop\", but must be one of admit, fork"},
      {kScenario + R"({"op":"step")", ":2: malformed JSON"},
      {kScenario + "[]", ":2: this is a list, but must be an object"},
      {kScenario + R"({"op":"retire"})", ":2: request is missing"},
      {kScenario + R"({"op":"retire","request":-1})", "request is -1, but must be a whole number"},
      {kScenario + R"({"op":"retire","request":1e19})", "must be a whole number"},
      {kScenario + R"({"op":"step","count":1.5})", "count is 1.5"},
      {kScenario + R"({"op":"step","count":4294967297})", "count is 4294967297"},
      {kScenario + R"({"op":"step","count":1,"count":2})", "the field \"count\" occurs twice"},
      {kScenario + R"({"op":"transfer"})", "a call cannot be part of a scenario"},
      {kCalls + R"({"op":"step"})", "needs a header with a scenario"},
      {admit + R"({"tokens":[1,512]}})", "a prompt token is 512, but must be from 0 to 511"},
      {admit + R"({"tokens":[1,null]}})", "prompt.tokens[1] is null"},
      {admit + R"({}})", "the prompt's token count is 0"},
      {admit + R"({"blocks":[1],"length":17}})", "too few blocks"},
      {admit + R"({"tokens":[1]},"max_output":1024})", "max_output is 1024"},
      {admit + R"({"tokens":[1]},"sampling":{"temperature":1e39}})", "must fit fp32"},
      {attention + R"("rows":[{"length":17,"pages":[1]}]})", "needs 2 pages, but has 1"},
      {attention + R"("rows":[{"length":17,"pages":[3,3]}]})", "page 3 is used twice"},
      {attention + R"("rows":[{"length":1,"pages":[9]}]})", "a row's page is 9"},
      {attention + R"("beam_width":2,"rows":[{"length":1,"pages":[1]},{}]})", "one length"},
      {attention + R"("rows":[{"keys":{"overrides":[{"index":0,"bits":0}]}}]})",
       "element 0 of keys"},
      {kCalls + R"({"op":"product","inputs":12})", "inputs must be a multiple of 8"},
      {kCalls + R"({"op":"product","idle":[1]})", "an idle row is 1, but must be from 0 to 0"},
      {kCalls + R"({"op":"product","outputs":4,"first_column":2,"columns":3})", "columns is 3"},
      {kCalls + R"({"op":"product","inputs":65536,"outputs":65536})", "elements in weights"},
      {kCalls + R"({"op":"transfer","rows":99999,"row_bytes":99999})", "over the limit"},
      {kCalls + std::string(100'000, '['), ":2: nested deeper than 16 levels"},
      {kCalls + std::string(kMaxLineBytes + 1, 'x'), ":2: the line is longer than 16 MiB"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(refusal([&text = text] { from_string(text); }), HasSubstr(cause));
  }
}

using TraceFiles = ScratchTest;

TEST_F(TraceFiles, AreCheckedWholeBeforeAnythingRuns) {
  const auto file = write("bad.jsonl", kScenario + "{\"op\":\"step\"}\n{\"op\":7}\n");
  EXPECT_EQ(refusal([&] { open_trace(file); }),
            file.string() + ":3: op is 7, but must be a string");
  EXPECT_THAT(refusal([&] { open_trace(folder_); }), HasSubstr("a folder"));
  EXPECT_THAT(refusal([&] { open_trace(folder_ / "none"); }), HasSubstr("none: No such file"));
}

TEST_F(TraceFiles, ARecordingCutAnywhereReplaysItsWholeLines) {
  const Trace trace = every_scenario_field();
  write_trace(folder_ / "whole.jsonl", trace);
  EXPECT_FALSE(open_trace(folder_ / "whole.jsonl").survey.cut_off);

  const std::string text = to_string(trace);
  for (size_t size = text.find('\n'); size + 1 < text.size(); ++size) {
    const OpenTrace cut = open_trace(write("cut.jsonl", text.substr(0, size)));
    const auto whole_lines = std::count(text.data(), text.data() + size + 1, '\n');
    ASSERT_TRUE(cut.survey.cut_off) << size;
    ASSERT_EQ(std::ssize(collect(*cut.source).operations), whole_lines - 1);
    ASSERT_THAT(cut.survey.notes[0], HasSubstr("up to line " + std::to_string(whole_lines) + ","));
  }
  EXPECT_THAT(refusal([&] { from_string(replaced(text, "\"compact\"}", "\"comp")); }),
              HasSubstr(":6: malformed JSON"));
  EXPECT_THAT(refusal([&] { from_string(text + text); }), HasSubstr("has already ended"));
}

TEST_F(TraceFiles, TheWriterFlushesEachLineAndReportsAFullDisk) {
  TraceWriter writer(folder_ / "live.jsonl", every_scenario_field().header);
  writer.write(Step{});
  const Survey survey = open_trace(folder_ / "live.jsonl").survey;
  EXPECT_EQ(survey.operations, 1);
  EXPECT_TRUE(survey.cut_off);
  EXPECT_THROW(write_trace("/dev/full", {}), std::system_error);
}

}  // namespace
}  // namespace lockstep::traces
