#include "traces/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string_view>

#include "traces/limits.h"
#include "traces/recipes.h"

namespace lockstep::traces {
namespace {

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

void within(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  throw std::invalid_argument(
      fmt::format("{} is {}, but must be from {} to {}", name, value, least, most));
}

// Sizes are multiplied in fp64, where hostile factors cannot wrap around.
void at_most(std::string_view what, double size, int64_t limit) {
  if (size <= static_cast<double>(limit)) return;
  throw std::invalid_argument(fmt::format("{}: {:.0f} is over the limit of {}", what, size, limit));
}

void check_page_size(int32_t page_size) {
  within("page_size", page_size, 1, model::kMaxPageSize);
  require(std::has_single_bit<uint32_t>(page_size), "page_size must be a power of two");
}

void check_tokens(std::string_view name, const std::vector<int32_t>& tokens, int32_t vocabulary) {
  for (const int32_t token : tokens) within(name, token, 0, vocabulary - 1);
}

double token_bytes(const model::AttentionConfig& config) {
  return 2.0 * model::kv_width(config) * model::cache_element_bytes(config);
}

double weight_count(const model::ModelConfig& config) {
  const model::AttentionConfig& attention = config.attention;
  const double layer_rows =
      model::qkv_width(attention) + model::query_width(attention) + 3.0 * config.mlp_width;
  return config.width * (config.layers * layer_rows + 2.0 * config.vocabulary +
                         attention.position.learned_positions);
}

void check(const Scenario& scenario) {
  const EngineSettings& engine = scenario.engine;
  const model::AttentionConfig& attention = scenario.model.attention;
  model::validate(scenario.model);
  if (scenario.weights.empty()) {
    at_most("seeded weights", weight_count(scenario.model), kMaxSeededWeights);
  }
  within("lanes", engine.lanes, 1, kMaxLanes);
  if (engine.sampler_rows != 0)
    within("sampler_rows", engine.sampler_rows, engine.lanes, kMaxLanes);
  check_page_size(engine.page_size);
  within("pages", engine.pages, 2, kMaxScenarioPages);
  within("host_pages", engine.host_pages, 0, kMaxScenarioPages);
  within("max_length", engine.max_length, 2, kMaxLength);
  within("prompt_rows", engine.prompt_rows, 1, kMaxPromptRows);
  within("steps_ahead", engine.steps_ahead, 0, kMaxStepsAhead);
  within("max_drafts", engine.max_drafts, 0, kMaxDrafts);
  within("draft_ngram", engine.draft_ngram, 0, kMaxDraftNgram);
  require(engine.draft_ngram == 0 || engine.max_drafts > 0, "draft_ngram needs max_drafts");
  require(attention.position.scheme != model::PositionScheme::kLearned ||
              engine.max_length <= attention.position.learned_positions,
          "max_length must not exceed learned_positions");
  const double page_bytes = token_bytes(attention) * scenario.model.layers * engine.page_size;
  at_most("bytes in the pool", page_bytes * engine.pages, kMaxPoolBytes);
  at_most("bytes in the host pool", page_bytes * engine.host_pages, kMaxHostPoolBytes);
  const double rows = engine.prompt_rows + engine.lanes * (1 + engine.max_drafts);
  const int32_t widest =
      std::max({scenario.model.width, 2 * scenario.model.mlp_width, model::qkv_width(attention)});
  at_most("activations of one step", rows * widest, kMaxTensorElements);
}

// ---- Scenario operations ----

void check(const Admit& admit, const Scenario& scenario) {
  const Prompt& prompt = admit.prompt;
  const int32_t max_length = scenario.engine.max_length;
  check_tokens("a prompt token", prompt.tokens, scenario.model.vocabulary);
  within("block_size", prompt.block_size, 1, kMaxLength);
  within("length", prompt.length, 0, max_length);
  require(std::ssize(prompt.blocks) * prompt.block_size >= prompt.length,
          "the prompt has too few blocks for its length");
  within("the prompt's token count", token_count(prompt), 1, max_length - 1);
  within("max_output", admit.max_output, 1, max_length - token_count(prompt));
  model::validate(admit.sampling);
}

void check(const Fork& fork, const Scenario& scenario) {
  within("max_output", fork.max_output, 1, scenario.engine.max_length);
  model::validate(fork.sampling);
}

void check(const Draft& draft, const Scenario& scenario) {
  check_tokens("a draft token", draft.tokens, scenario.model.vocabulary);
  within("length", draft.length, 0, kMaxDrafts);
  within("the draft's token count", std::ssize(draft.tokens) + draft.length, 0, kMaxDrafts);
  for (const int32_t index : draft.wrong) within("an index in wrong", index, 0, draft.length - 1);
}

void check(const Step& step, const Scenario&) { within("count", step.count, 1, kMaxSteps); }
void check(const Remap& remap, const Scenario&) { within("slot", remap.slot, 0, kMaxInt32); }
void check(const Update& update, const Scenario&) { model::validate(update.sampling); }
void check(const Compact&, const Scenario&) {}
void check(const Retire&, const Scenario&) {}
void check(const Preempt&, const Scenario&) {}
void check(const Resume&, const Scenario&) {}
void check(const WarmUp&, const Scenario&) {}
void check(const Evict&, const Scenario&) {}
void check(const UseGraphs&, const Scenario&) {}

// A wrong token is for the replay to find: it is what a faulty device would record.
void check(const Recorded& recorded, const Scenario& scenario) {
  within("position", recorded.position, 0, scenario.engine.max_length - 1);
}

void check(const Expected& expected, const Scenario& scenario) {
  const int64_t prompt_length = std::ssize(expected.prompt);
  check_tokens("a prompt token", expected.prompt, scenario.model.vocabulary);
  check_tokens("an output token", expected.output, scenario.model.vocabulary);
  within("the prompt's token count", prompt_length, 1, scenario.engine.max_length - 1);
  within("the output's token count", std::ssize(expected.output), 1,
         scenario.engine.max_length - prompt_length);
  require(std::isfinite(expected.tolerance) && expected.tolerance >= 0,
          "tolerance must be finite, and not negative");
}

// ---- Calls ----

void check_recipe(std::string_view name, const Recipe& recipe, int64_t elements) {
  if (!std::isfinite(recipe.scale) || !std::isfinite(recipe.offset)) {
    throw std::invalid_argument(fmt::format("the scale and offset of {} must be finite", name));
  }
  for (const Recipe::Override& named : recipe.overrides) {
    if (named.index < static_cast<uint64_t>(elements)) continue;
    throw std::invalid_argument(fmt::format("an override names element {} of {}, which has {}",
                                            named.index, name, elements));
  }
}

// `width` is the elements of one token's keys or values, whichever has more.
template <typename Call>
void check_pages(const Call& call, double width, model::CacheType cache) {
  const bool is_empty = std::ranges::all_of(call.rows, [](auto& row) { return row.pages.empty(); });
  within("pages", call.pages, is_empty ? 1 : 2, kMaxInt32);
  std::vector<int32_t> used;
  for (const auto& row : call.rows) {
    const int32_t needed = (row.length + call.page_size - 1) / call.page_size;
    if (std::ssize(row.pages) != needed) {
      throw std::invalid_argument(fmt::format("a row of length {} needs {} pages, but has {}",
                                              row.length, needed, row.pages.size()));
    }
    for (const int32_t page : row.pages) within("a row's page", page, 1, call.pages - 1);
    used.insert(used.end(), row.pages.begin(), row.pages.end());
  }
  std::ranges::sort(used);
  if (const auto twice = std::ranges::adjacent_find(used); twice != used.end()) {
    throw std::invalid_argument(fmt::format("page {} is used twice", *twice));
  }
  const double page_elements = call.page_size * width;
  at_most("elements in the used pages", page_elements * used.size(), kMaxTensorElements);
  at_most("bytes in the pool",
          page_elements * call.pages * (cache == model::CacheType::kElement ? 4 : 2),
          kMaxPoolBytes);
}

void check_beams(const AttentionCall& call) {
  within("beam_width", call.beam_width, 1, model::kMaxBeamWidth);
  require(call.rows.size() % call.beam_width == 0, "the rows must be whole groups of beams");
  for (size_t i = 0; i < call.rows.size(); ++i) {
    require(call.rows[i].length == call.rows[i - i % call.beam_width].length,
            "the beams of a group must have one length");
  }
}

void check(const AttentionCall& call) {
  model::validate(call.config);
  const int64_t kv_width = model::kv_width(call.config);
  const int64_t qkv_width = model::qkv_width(call.config);
  within("the number of rows", std::ssize(call.rows), 1, kMaxCallRows);
  within("spare_width", call.spare_width, 0, kMaxLength);
  within("max_splits", call.max_splits, 0, sim::kMostMultiprocessors);
  if (call.bias) check_recipe("bias", *call.bias, qkv_width);

  int64_t tokens = 0;
  int32_t longest = 0;
  for (const AttentionRow& row : call.rows) {
    within("length", row.length, 0, kMaxLength);
    check_recipe("keys", row.keys, std::max(row.length - 1, 0) * kv_width);
    check_recipe("values", row.values, std::max(row.length - 1, 0) * kv_width);
    check_recipe("projected", row.projected, qkv_width);
    require(call.page_size != 0 || row.pages.empty(), "a linear cache has no pages");
    tokens += row.length;
    longest = std::max(longest, row.length);
  }
  const auto rows = static_cast<double>(call.rows.size());
  at_most("elements in the keys", static_cast<double>(tokens * kv_width), kMaxTensorElements);
  at_most("elements in the queries", rows * qkv_width, kMaxTensorElements);
  at_most("rows x the longest row", rows * (longest + call.spare_width), kMaxTensorElements);
  check_beams(call);
  if (call.page_size != 0) {
    check_page_size(call.page_size);
    return check_pages(call, kv_width, call.config.cache);
  }
  at_most("bytes in the cache", token_bytes(call.config) * rows * (longest + call.spare_width),
          kMaxPoolBytes);
}

// The reader checks the file's tensors.
void check(const DumpedCall&) {}

void check(const SamplingCall& call) {
  within("vocabulary", call.vocabulary, 1, kMaxCallVocabulary);
  within("the number of rows", std::ssize(call.rows), 1, kMaxCallRows);
  at_most("logits", 1.0 * call.vocabulary * call.rows.size(), kMaxTensorElements);
  for (const SamplingRow& row : call.rows) {
    check_recipe("logits", row.logits, call.vocabulary);
    model::validate(row.sampling);
    within("position", row.position, 0, model::kMaxPosition);
    check_tokens("a prompt token", row.prompt, call.vocabulary);
    check_tokens("an output token", row.output, call.vocabulary);
  }
}

void check(const ProductCall& call) {
  within("rows", call.rows, 1, kMaxCallRows);
  for (const int32_t row : call.idle) within("an idle row", row, 0, call.rows - 1);
  within("inputs", call.inputs, 8, model::kMaxWidth);
  require(call.inputs % 8 == 0, "inputs must be a multiple of 8");
  within("outputs", call.outputs, 1, model::kMaxVocabulary);
  within("first_column", call.first_column, 0, call.outputs - 1);
  within("columns", call.columns, 0, call.outputs - call.first_column);
  require(call.norm_epsilon >= 1e-20F && call.norm_epsilon <= 1,
          "norm_epsilon must be from 1e-20 to 1");
  const auto check_tensor = [](std::string_view name, const Recipe& recipe, int64_t rows,
                               int64_t columns) {
    at_most(fmt::format("elements in {}", name), 1.0 * rows * columns, kMaxTensorElements);
    check_recipe(name, recipe, rows * columns);
  };
  check_tensor("input", call.input, call.rows, input_width(call));
  check_tensor("norm_weights", call.norm_weights, 1, call.inputs);
  check_tensor("weights", call.weights, call.outputs, call.inputs);
  check_tensor("output", call.output, call.rows, call.outputs);
}

void check_row(const PagedRow& row, const model::AttentionProblem& problem) {
  within("length", row.length, problem.idle_rows ? 0 : 1, kMaxLength);
  const int32_t most_new = problem.tree ? model::kMaxTreeQueries : kMaxPromptRows;
  within("new_tokens", row.new_tokens, problem.several_queries && row.length == 0 ? 0 : 1,
         problem.several_queries ? std::clamp(row.length, 1, most_new) : 1);
  require(row.parents.empty() || (problem.tree && std::ssize(row.parents) == row.new_tokens),
          "parents needs a tree, and one entry for each new token");
  for (int64_t token = 0; token < std::ssize(row.parents); ++token) {
    within("a parent", row.parents[token], -1, token - 1);
  }
  const int64_t heads = int64_t{row.length} * problem.kv_heads;
  check_recipe("queries", row.queries,
               int64_t{row.new_tokens} * problem.query_heads * problem.head_size);
  check_recipe("keys", row.keys, heads * problem.head_size);
  check_recipe("values", row.values, heads * value_size(problem));
}

void check(const PagedCall& call) {
  const model::AttentionProblem& problem = call.problem;
  model::validate(problem);
  within("the number of rows", std::ssize(call.rows), 1, kMaxCallRows);
  within("page_size", call.page_size, 1, model::kMaxPageSize);
  within("spare_width", call.spare_width, 0, kMaxLength);
  check_recipe("sink_logits", call.sink_logits, problem.query_heads);
  const double size = std::max(problem.head_size, value_size(problem));
  double tokens = 0;
  double longest = 0;
  for (const PagedRow& row : call.rows) {
    check_row(row, problem);
    tokens += row.new_tokens;
    longest = std::max<double>(longest, row.length);
    at_most("the scores of one KV head in one row",
            1.0 * row.new_tokens * row.length * group_size(problem), kMaxTensorElements);
  }
  require(longest > 0, "some row must have a token");
  at_most("elements in the queries", tokens * problem.query_heads * size, kMaxTensorElements / 8);
  at_most("entries in the page table",
          (longest / call.page_size + call.spare_width) * call.rows.size(), kMaxTensorElements);
  check_pages(call, problem.kv_heads * size, problem.cache);
}

void check(const MergeCall& call) {
  within("parts", call.parts, 1, kMaxCallRows);
  within("heads", call.heads, 1, kMaxCallRows);
  within("head_size", call.head_size, 1, model::kMaxHeadSize);
  within("the number of rows", std::ssize(call.rows), 1, kMaxCallRows);
  const int64_t states = int64_t{call.parts} * call.heads;
  at_most("elements in the parts", 1.0 * states * call.head_size * call.rows.size(),
          kMaxTensorElements);
  for (const MergeRow& row : call.rows) {
    check_recipe("outputs", row.outputs, states * call.head_size);
    check_recipe("log_sum_exps", row.log_sum_exps, states);
    for (const int32_t part : row.empty_parts) within("an empty part", part, 0, call.parts - 1);
  }
}

void check(const TransferCall& call) {
  within("rows", call.rows, 1, kMaxTransferBytes);
  within("row_bytes", call.row_bytes, 1, kMaxTransferBytes);
  const auto check_buffer = [&](int32_t offset_bytes, int32_t gap_bytes) {
    within("an offset", offset_bytes, 0, kMaxTransferBytes);
    within("a gap", gap_bytes, 0, kMaxTransferBytes);
    at_most("bytes in a buffer", offset_bytes + 1.0 * call.rows * (call.row_bytes + gap_bytes),
            kMaxTransferBytes);
  };
  check_buffer(call.source.offset_bytes, call.source.gap_bytes);
  check_buffer(call.destination.offset_bytes, call.destination.gap_bytes);
  check_buffer(call.device_offset_bytes, call.device_gap_bytes);
}

}  // namespace

void validate(const Header& header) {
  within("multiprocessors", header.device.multiprocessors, 1, sim::kMostMultiprocessors);
  within("the device count", header.device.count, 1, kMaxDevices);
  within("stalled_stream", header.device.stalled_stream, -1, kMaxInt32);
  if (!header.scenario) return;
  check(*header.scenario);
  require(header.device.count <= header.scenario->model.vocabulary,
          "there are more devices than tokens to share among them");
}

void validate(const Operation& operation, const Header& header) {
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { check(op); }) {
          require(!header.scenario, "a call cannot be part of a scenario");
          check(op);
        } else {
          require(header.scenario.has_value(), "this operation needs a header with a scenario");
          check(op, *header.scenario);
        }
      },
      operation);
}

void validate(const Trace& trace) {
  validate(trace.header);
  for (const Operation& operation : trace.operations) validate(operation, trace.header);
}

bool is_valid(const Trace& trace) {
  try {
    validate(trace);
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

}  // namespace lockstep::traces
