// A trace in memory. docs/guides/traces.md describes the file. Any subsequence of its operations is
// a trace: an operation on an absent request, or one that admits an id again, does nothing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "harness/simulator/devices/devices.h"
#include "model/attention_problem.h"
#include "model/config.h"
#include "model/sampling.h"

namespace lockstep::traces {

inline constexpr int kFormatVersion = 1;

using RequestId = uint64_t;

// When the simulator runs queued work.
enum class StreamPolicy : uint8_t { kLate, kSeeded, kEarly };

// The device to simulate. On a real GPU, launches are planned for its multiprocessors.
struct Device {
  sim::DeviceId model = sim::kH100;
  int32_t multiprocessors = 132;
  int32_t count = 1;  // The vocabulary is sharded over this many devices.
  StreamPolicy streams = StreamPolicy::kLate;
  int32_t stalled_stream = -1;  // In order of creation; -1 stalls none.

  bool operator==(const Device&) const = default;
};

struct Seeds {
  uint64_t weights = 0;
  uint64_t schedule = 0;    // Orders warps, blocks and streams.
  uint64_t junk = 0;        // Fills unused memory.
  uint64_t page_order = 0;  // Shuffles the free pages; 0 leaves them ascending.

  bool operator==(const Seeds&) const = default;
};

struct EngineSettings {
  int32_t lanes = 4;
  int32_t sampler_rows = 0;  // 0 means one for each lane.
  int32_t page_size = 16;
  int32_t pages = 64;         // Page 0, which is never handed out, included.
  int32_t host_pages = 0;     // Pinned pages to offload to.
  int32_t max_length = 1024;  // Prompt and output of one request.
  int32_t prompt_rows = 64;   // Prompt tokens that one step may take.
  int32_t steps_ahead = 0;    // Steps that may be in flight behind the newest.
  int32_t max_drafts = 0;     // Guessed tokens that one step may verify for each request.
  int32_t draft_ngram = 0;    // The longest match that the engine's own drafter seeks; 0 is none.
  bool graphs = false;
  bool device_feedback = false;
  bool device_sampling = true;
  bool force_top_k = false;
  bool prefix_sharing = false;
  bool observe = true;  // Off, as in production, only samples are compared.

  bool operator==(const EngineSettings&) const = default;
};

// What scenario operations run on.
struct Scenario {
  model::ModelConfig model;
  EngineSettings engine;
  std::string weights;  // Names real weights, which `--model` supplies; empty means seeded ones.

  bool operator==(const Scenario&) const = default;
};

struct Header {
  model::Profile profile = model::Profile::kFp32;
  Device device;
  Seeds seeds;
  std::optional<Scenario> scenario;  // Absent from a trace of calls.
  std::string recorded_on;           // The device behind the digests; empty if there are none.

  bool operator==(const Header&) const = default;
};

// ---- Scenario operations: intents that the engine schedules. ----

// The listed tokens, then `length` more. Those come in blocks whose tokens follow from their ids,
// so equal ids give equal tokens. The last block may be cut short.
struct Prompt {
  std::vector<int32_t> tokens;
  std::vector<uint64_t> blocks;
  int32_t block_size = 16;
  int32_t length = 0;

  bool operator==(const Prompt&) const = default;
};

struct Admit {
  RequestId request = 0;
  Prompt prompt;
  int32_t max_output = 1;
  model::SamplingParams sampling;
  uint64_t entropy = 0;  // What the entropy source gives this request.

  bool operator==(const Admit&) const = default;
};

// A new request that starts with every token of `request`, and draws `max_output` more.
struct Fork {
  RequestId request = 0;
  RequestId child = 0;
  int32_t max_output = 1;
  model::SamplingParams sampling;
  uint64_t entropy = 0;

  bool operator==(const Fork&) const = default;
};

// The end of a trace steps until every request has finished.
struct Step {
  int32_t count = 1;
  bool operator==(const Step&) const = default;
};

// Swaps the request with whatever is in the slot, which is taken modulo the lanes.
struct Remap {
  RequestId request = 0;
  int32_t slot = 0;
  bool operator==(const Remap&) const = default;
};

// Moves the running requests down to the lowest slots.
struct Compact {
  bool operator==(const Compact&) const = default;
};

struct Retire {
  RequestId request = 0;
  bool operator==(const Retire&) const = default;
};

// Applies from the first token that has not been submitted.
struct Update {
  RequestId request = 0;
  model::SamplingParams sampling;
  bool operator==(const Update&) const = default;
};

// The request waits for a Resume. Its pages are offloaded, or dropped and recomputed.
struct Preempt {
  RequestId request = 0;
  bool offload = false;
  bool operator==(const Preempt&) const = default;
};

struct Resume {
  RequestId request = 0;
  bool operator==(const Resume&) const = default;
};

struct WarmUp {
  bool operator==(const WarmUp&) const = default;
};

// Drops every cached prefix that no request holds.
struct Evict {
  bool operator==(const Evict&) const = default;
};

// Guesses at a request's next outputs: the listed tokens, then `length` more. Each of those is what
// the request would draw after the guesses before it, or another token if `wrong` has its index.
struct Draft {
  RequestId request = 0;
  std::vector<int32_t> tokens;
  int32_t length = 0;
  std::vector<int32_t> wrong;

  bool operator==(const Draft&) const = default;
};

struct UseGraphs {
  bool on = true;
  bool operator==(const UseGraphs&) const = default;
};

// What a recorded device sampled from the logits at `position`.
struct Recorded {
  RequestId request = 0;
  int32_t position = 0;
  int64_t token = 0;
  uint64_t sample_digest = 0;             // The token, its status and its logprobs.
  std::optional<uint64_t> tensor_digest;  // Attention outputs and logits, if they were observed.

  bool operator==(const Recorded&) const = default;
};

// What another implementation of the model gave for a prompt, decoding greedily. The reference is
// fed the same tokens, and its logits must be within the tolerance. The engine takes no part.
struct Expected {
  std::vector<int32_t> prompt;
  std::vector<int32_t> output;
  std::filesystem::path file;  // Safetensors, beside the trace. The reader gives its full path.
  std::string logits;          // Names a tensor there: [output, vocabulary], in fp32.
  float tolerance = 0;

  bool operator==(const Expected&) const = default;
};

// ---- Calls: one kernel or transfer, with inputs that no scenario would give it. ----

enum class Distribution : uint8_t {
  kUniform,  // In (-scale, scale).
  kNormal,   // A bell with standard deviation `scale`.
  kLevels,   // Multiples of scale / 4 in [-scale, scale], with both zeros: ties everywhere.
  kFlat,     // Zero.
  kWide,     // Either sign, with an exponent anywhere from scale * 2^-24 to scale.
};

// Element i of a tensor is a function of the recipe and i alone: a value of the distribution, plus
// the offset, unless an override names it.
struct Recipe {
  struct Override {
    uint64_t index = 0;
    uint32_t bits = 0;  // An fp32 pattern, so that NaN and infinity can be written.
    bool operator==(const Override&) const = default;
  };

  Distribution distribution = Distribution::kUniform;
  uint64_t seed = 0;
  float scale = 1;
  float offset = 0;
  std::vector<Override> overrides;
  std::vector<float> given;  // A dumped tensor, in place of the distribution. Never in a file.

  bool operator==(const Recipe&) const = default;
};

// One sequence of an attention call. Its history is put in the cache; its newest token is appended
// by the kernel, and attends.
struct AttentionRow {
  int32_t length = 0;          // With the newest token; 0 is an idle row.
  std::vector<int32_t> pages;  // One for each page_size tokens. None with a linear cache.
  Recipe keys;                 // [length - 1, kv_width], stored as the cache would store them.
  Recipe values;               // [length - 1, kv_width]
  Recipe projected;            // [qkv_width]: the newest token, before bias and rotation.

  bool operator==(const AttentionRow&) const = default;
};

enum class Dispatch : uint8_t { kAutomatic, kHeadGroup, kSingleHead };

struct AttentionCall {
  model::AttentionConfig config;
  int32_t page_size = 16;   // 0 is a linear cache, with one span for each row.
  int32_t pages = 0;        // In the pool. No two entries of the rows name one page.
  int32_t spare_width = 0;  // Table entries, or linear tokens, past those of the longest row.
  std::vector<AttentionRow> rows;
  std::optional<Recipe> bias;  // [qkv_width]
  // Consecutive rows of one length form a group of beams. Each history token of a beam comes from
  // the row of its group that the seed picks.
  int32_t beam_width = 1;
  uint64_t beam_seed = 0;
  int32_t max_splits = 0;  // Sizes the workspace; 0 leaves it to the dispatcher.
  Dispatch dispatch = Dispatch::kAutomatic;
  std::optional<uint64_t> recorded;  // The digest of what a recorded device gave.

  bool operator==(const AttentionCall&) const = default;
};

// An attention call that an engine dumped. traces/dumped_call.h turns it into an AttentionCall.
struct DumpedCall {
  std::filesystem::path file;  // As in Expected.
  std::optional<uint64_t> recorded;

  bool operator==(const DumpedCall&) const = default;
};

struct SamplingRow {
  Recipe logits;  // [vocabulary]
  model::SamplingParams sampling;
  int32_t position = 0;
  std::optional<uint64_t> draw;  // Stands in for the seed's draw, to reach the extremes.
  std::vector<int32_t> prompt;   // Tokens that the penalties have seen.
  std::vector<int32_t> output;

  bool operator==(const SamplingRow&) const = default;
};

struct SamplingCall {
  int32_t vocabulary = 1;
  std::vector<SamplingRow> rows;
  std::optional<uint64_t> recorded;

  bool operator==(const SamplingCall&) const = default;
};

// What makes a product's activations from its input.
enum class ProductSource : uint8_t {
  kElements,  // Rounding to the element type, as for what attention writes.
  kNorm,
  kGate,
};

// A matrix product, with the layer that feeds it.
struct ProductCall {
  model::ElementType element = model::ElementType::kFp16;
  ProductSource source = ProductSource::kElements;
  int32_t rows = 1;
  std::vector<int32_t> idle;  // Rows that must be left alone.
  int32_t inputs = 8;
  int32_t outputs = 1;
  int32_t first_column = 0;
  int32_t columns = 0;      // 0 is all that follow the first.
  bool accumulate = false;  // Adds the product to the output.
  float norm_epsilon = 1e-5F;
  Recipe input;         // [rows, input_width]
  Recipe norm_weights;  // [inputs]
  Recipe weights;       // [outputs, inputs]
  Recipe output;        // [rows, outputs], as it is before the call.
  std::optional<uint64_t> recorded;

  bool operator==(const ProductCall&) const = default;
};

constexpr int32_t input_width(const ProductCall& call) {
  return call.source == ProductSource::kGate ? 2 * call.inputs : call.inputs;
}
constexpr int32_t column_count(const ProductCall& call) {
  return call.columns == 0 ? call.outputs - call.first_column : call.columns;
}

// A pitched slice of one host buffer goes up on one stream, and comes down into another on a
// second.
struct TransferCall {
  struct Slice {
    bool pinned = true;
    int32_t offset_bytes = 0;
    int32_t gap_bytes = 0;  // Between one row's end and the next one's start.
    bool operator==(const Slice&) const = default;
  };

  int32_t rows = 1;
  int32_t row_bytes = 1;
  Slice source;
  Slice destination;
  int32_t device_offset_bytes = 0;
  int32_t device_gap_bytes = 0;
  bool pack = false;  // Sends a packed copy of the source slice.
  uint64_t seed = 0;
  std::optional<uint64_t> recorded;

  bool operator==(const TransferCall&) const = default;
};

// ---- Calls for a variant alone. Our own kernels' limits do not bind them. ----

// One sequence of a paged cache. Its last tokens are new: they are the queries of attention, and
// what an append writes.
struct PagedRow {
  int32_t length = 0;  // With the new tokens; 0 is an idle row.
  int32_t new_tokens = 1;
  std::vector<int32_t> parents;  // In a tree, of each new token; -1 is the history.
  std::vector<int32_t> pages;    // One for each page_size tokens.
  Recipe queries;                // [new_tokens, query_heads, head_size]
  Recipe keys;                   // [length, kv_heads, head_size]
  Recipe values;                 // [length, kv_heads, value_size]

  bool operator==(const PagedRow&) const = default;
};

enum class PagedKernel : uint8_t { kAttention, kAppend };

struct PagedCall {
  PagedKernel kernel = PagedKernel::kAttention;
  model::AttentionProblem problem;
  int32_t page_size = 16;
  int32_t pages = 0;
  int32_t spare_width = 0;
  std::vector<PagedRow> rows;
  Recipe sink_logits;  // [query_heads]

  bool operator==(const PagedCall&) const = default;
};

// The partial states of one token.
struct MergeRow {
  Recipe outputs;       // [parts, heads, head_size]
  Recipe log_sum_exps;  // [parts, heads]
  std::vector<int32_t> empty_parts;

  bool operator==(const MergeRow&) const = default;
};

struct MergeCall {
  int32_t parts = 2;
  int32_t heads = 1;
  int32_t head_size = 64;
  model::ElementType element = model::ElementType::kFp16;
  bool fp32_parts = false;   // Else they have the element type, as the output does.
  bool log_sum_exp = false;  // Whether that is an output too.
  std::vector<MergeRow> rows;

  bool operator==(const MergeCall&) const = default;
};

using Operation =
    std::variant<Admit, Fork, Step, Remap, Compact, Retire, Update, Preempt, Resume, WarmUp, Evict,
                 Draft, UseGraphs, Recorded, Expected, AttentionCall, DumpedCall, SamplingCall,
                 ProductCall, TransferCall, PagedCall, MergeCall>;

struct Trace {
  Header header;
  std::vector<Operation> operations;

  bool operator==(const Trace&) const = default;
};

// A trace read one operation at a time, so that a long file costs no more memory than a short one.
class TraceSource {
 public:
  virtual ~TraceSource() = default;
  [[nodiscard]] virtual const Header& header() const = 0;
  virtual std::optional<Operation> next() = 0;
};

}  // namespace lockstep::traces
