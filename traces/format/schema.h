// The names that the file gives to the fields of trace.h. The encoder and the decoder both walk
// these lists, so they cannot disagree. A field that is left out has its struct's default.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>
#include <variant>

#include "traces/trace.h"

namespace lockstep::traces::schema {

inline constexpr std::string_view kFormatName = "lockstep";
inline constexpr std::string_view kEndName = "end";  // The last line of a whole recording.

// In the order of Operation's alternatives.
inline constexpr auto kOperationNames = std::to_array<std::string_view>({"admit",
                                                                         "fork",
                                                                         "step",
                                                                         "remap",
                                                                         "compact",
                                                                         "retire",
                                                                         "update",
                                                                         "preempt",
                                                                         "resume",
                                                                         "warm_up",
                                                                         "evict",
                                                                         "draft",
                                                                         "use_graphs",
                                                                         "recorded",
                                                                         "expected",
                                                                         "attention",
                                                                         "dumped_attention",
                                                                         "sampling",
                                                                         "product",
                                                                         "transfer",
                                                                         "paged",
                                                                         "merge"});
static_assert(kOperationNames.size() == std::variant_size_v<Operation>);

template <size_t N>
using Names = std::array<std::string_view, N>;

// In the order of each enumeration.
constexpr Names<2> names(model::ElementType) { return {"fp16", "bf16"}; }
constexpr Names<3> names(model::CacheType) { return {"element", "int8", "fp8"}; }
constexpr Names<3> names(model::Profile) { return {"fp32", "mma", "mma16"}; }
constexpr Names<4> names(model::PositionScheme) {
  return {"rotary_half", "rotary_interleaved", "alibi", "learned"};
}
constexpr Names<3> names(model::RotaryScaling) { return {"none", "linear", "llama3"}; }
constexpr auto names(sim::DeviceId) { return sim::device_names(); }
constexpr Names<3> names(StreamPolicy) { return {"late", "seeded", "early"}; }
constexpr Names<5> names(Distribution) { return {"uniform", "normal", "levels", "flat", "wide"}; }
constexpr Names<3> names(Dispatch) { return {"automatic", "head_group", "single_head"}; }
constexpr Names<3> names(ProductSource) { return {"elements", "norm", "gate"}; }
constexpr Names<2> names(PagedKernel) { return {"attention", "append"}; }

// Each `fields` takes a visitor with the members optional(name, member) and required(name, member).
template <typename T, typename Struct>
concept Is = std::is_same_v<T, Struct>;

template <Is<model::PositionConfig> T>
void fields(auto& visit) {
  visit.optional("scheme", &T::scheme);
  visit.optional("rotary_size", &T::rotary_size);
  visit.optional("base", &T::base);
  visit.optional("scaling", &T::scaling);
  visit.optional("factor", &T::factor);
  visit.optional("low_frequency_factor", &T::low_frequency_factor);
  visit.optional("high_frequency_factor", &T::high_frequency_factor);
  visit.optional("original_context", &T::original_context);
  visit.optional("learned_positions", &T::learned_positions);
}

template <Is<model::AttentionConfig> T>
void fields(auto& visit) {
  visit.optional("query_heads", &T::query_heads);
  visit.optional("kv_heads", &T::kv_heads);
  visit.optional("head_size", &T::head_size);
  visit.optional("element", &T::element);
  visit.optional("cache", &T::cache);
  visit.optional("key_scale", &T::key_scale);
  visit.optional("value_scale", &T::value_scale);
  visit.optional("position", &T::position);
  visit.optional("window", &T::window);
  visit.optional("sinks", &T::sinks);
  visit.optional("position_shift", &T::position_shift);
}

template <Is<model::ModelConfig> T>
void fields(auto& visit) {
  visit.optional("layers", &T::layers);
  visit.optional("width", &T::width);
  visit.optional("mlp_width", &T::mlp_width);
  visit.optional("vocabulary", &T::vocabulary);
  visit.optional("norm_epsilon", &T::norm_epsilon);
  visit.optional("qkv_bias", &T::qkv_bias);
  visit.optional("qk_norm", &T::qk_norm);
  visit.optional("tied_embeddings", &T::tied_embeddings);
  visit.optional("attention", &T::attention);
}

template <Is<model::SamplingParams> T>
void fields(auto& visit) {
  visit.optional("temperature", &T::temperature);
  visit.optional("top_k", &T::top_k);
  visit.optional("top_p", &T::top_p);
  visit.optional("min_p", &T::min_p);
  visit.optional("repetition_penalty", &T::repetition_penalty);
  visit.optional("frequency_penalty", &T::frequency_penalty);
  visit.optional("presence_penalty", &T::presence_penalty);
  visit.optional("seed", &T::seed);
  visit.optional("logprobs", &T::logprobs);
}

template <Is<Device> T>
void fields(auto& visit) {
  visit.optional("model", &T::model);
  visit.optional("multiprocessors", &T::multiprocessors);
  visit.optional("count", &T::count);
  visit.optional("streams", &T::streams);
  visit.optional("stalled_stream", &T::stalled_stream);
}

template <Is<Seeds> T>
void fields(auto& visit) {
  visit.optional("weights", &T::weights);
  visit.optional("schedule", &T::schedule);
  visit.optional("junk", &T::junk);
  visit.optional("page_order", &T::page_order);
}

template <Is<EngineSettings> T>
void fields(auto& visit) {
  visit.optional("lanes", &T::lanes);
  visit.optional("sampler_rows", &T::sampler_rows);
  visit.optional("page_size", &T::page_size);
  visit.optional("pages", &T::pages);
  visit.optional("host_pages", &T::host_pages);
  visit.optional("max_length", &T::max_length);
  visit.optional("prompt_rows", &T::prompt_rows);
  visit.optional("steps_ahead", &T::steps_ahead);
  visit.optional("max_drafts", &T::max_drafts);
  visit.optional("draft_ngram", &T::draft_ngram);
  visit.optional("graphs", &T::graphs);
  visit.optional("device_feedback", &T::device_feedback);
  visit.optional("device_sampling", &T::device_sampling);
  visit.optional("force_top_k", &T::force_top_k);
  visit.optional("prefix_sharing", &T::prefix_sharing);
  visit.optional("observe", &T::observe);
}

template <Is<Scenario> T>
void fields(auto& visit) {
  visit.optional("model", &T::model);
  visit.optional("engine", &T::engine);
  visit.optional("weights", &T::weights);
}

template <Is<Header> T>
void fields(auto& visit) {
  visit.optional("profile", &T::profile);
  visit.optional("device", &T::device);
  visit.optional("seeds", &T::seeds);
  visit.optional("scenario", &T::scenario);
  visit.optional("recorded_on", &T::recorded_on);
}

template <Is<Prompt> T>
void fields(auto& visit) {
  visit.optional("tokens", &T::tokens);
  visit.optional("blocks", &T::blocks);
  visit.optional("block_size", &T::block_size);
  visit.optional("length", &T::length);
}

template <Is<Admit> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.required("prompt", &T::prompt);
  visit.optional("max_output", &T::max_output);
  visit.optional("sampling", &T::sampling);
  visit.optional("entropy", &T::entropy);
}

template <Is<Fork> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.required("child", &T::child);
  visit.optional("max_output", &T::max_output);
  visit.optional("sampling", &T::sampling);
  visit.optional("entropy", &T::entropy);
}

template <Is<Step> T>
void fields(auto& visit) {
  visit.optional("count", &T::count);
}

template <Is<Remap> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.optional("slot", &T::slot);
}

template <Is<Retire> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
}

template <Is<Update> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.optional("sampling", &T::sampling);
}

template <Is<Preempt> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.optional("offload", &T::offload);
}

template <Is<Resume> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
}

template <Is<Draft> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.optional("tokens", &T::tokens);
  visit.optional("length", &T::length);
  visit.optional("wrong", &T::wrong);
}

template <Is<UseGraphs> T>
void fields(auto& visit) {
  visit.optional("on", &T::on);
}

template <Is<Recorded> T>
void fields(auto& visit) {
  visit.required("request", &T::request);
  visit.required("position", &T::position);
  visit.required("token", &T::token);
  visit.required("sample_digest", &T::sample_digest);
  visit.optional("tensor_digest", &T::tensor_digest);
}

template <Is<Expected> T>
void fields(auto& visit) {
  visit.required("prompt", &T::prompt);
  visit.required("output", &T::output);
  visit.required("file", &T::file);
  visit.required("logits", &T::logits);
  visit.required("tolerance", &T::tolerance);
}

template <Is<Recipe::Override> T>
void fields(auto& visit) {
  visit.required("index", &T::index);
  visit.required("bits", &T::bits);
}

template <Is<Recipe> T>
void fields(auto& visit) {
  visit.optional("distribution", &T::distribution);
  visit.optional("seed", &T::seed);
  visit.optional("scale", &T::scale);
  visit.optional("offset", &T::offset);
  visit.optional("overrides", &T::overrides);
}

template <Is<AttentionRow> T>
void fields(auto& visit) {
  visit.optional("length", &T::length);
  visit.optional("pages", &T::pages);
  visit.optional("keys", &T::keys);
  visit.optional("values", &T::values);
  visit.optional("projected", &T::projected);
}

template <Is<AttentionCall> T>
void fields(auto& visit) {
  visit.optional("config", &T::config);
  visit.optional("page_size", &T::page_size);
  visit.optional("pages", &T::pages);
  visit.optional("spare_width", &T::spare_width);
  visit.required("rows", &T::rows);
  visit.optional("bias", &T::bias);
  visit.optional("beam_width", &T::beam_width);
  visit.optional("beam_seed", &T::beam_seed);
  visit.optional("max_splits", &T::max_splits);
  visit.optional("dispatch", &T::dispatch);
  visit.optional("recorded", &T::recorded);
}

template <Is<DumpedCall> T>
void fields(auto& visit) {
  visit.required("file", &T::file);
  visit.optional("recorded", &T::recorded);
}

template <Is<SamplingRow> T>
void fields(auto& visit) {
  visit.optional("logits", &T::logits);
  visit.optional("sampling", &T::sampling);
  visit.optional("position", &T::position);
  visit.optional("draw", &T::draw);
  visit.optional("prompt", &T::prompt);
  visit.optional("output", &T::output);
}

template <Is<SamplingCall> T>
void fields(auto& visit) {
  visit.required("vocabulary", &T::vocabulary);
  visit.required("rows", &T::rows);
  visit.optional("recorded", &T::recorded);
}

template <Is<ProductCall> T>
void fields(auto& visit) {
  visit.optional("element", &T::element);
  visit.optional("source", &T::source);
  visit.optional("rows", &T::rows);
  visit.optional("idle", &T::idle);
  visit.optional("inputs", &T::inputs);
  visit.optional("outputs", &T::outputs);
  visit.optional("first_column", &T::first_column);
  visit.optional("columns", &T::columns);
  visit.optional("accumulate", &T::accumulate);
  visit.optional("norm_epsilon", &T::norm_epsilon);
  visit.optional("input", &T::input);
  visit.optional("norm_weights", &T::norm_weights);
  visit.optional("weights", &T::weights);
  visit.optional("output", &T::output);
  visit.optional("recorded", &T::recorded);
}

template <Is<TransferCall::Slice> T>
void fields(auto& visit) {
  visit.optional("pinned", &T::pinned);
  visit.optional("offset_bytes", &T::offset_bytes);
  visit.optional("gap_bytes", &T::gap_bytes);
}

template <Is<TransferCall> T>
void fields(auto& visit) {
  visit.optional("rows", &T::rows);
  visit.optional("row_bytes", &T::row_bytes);
  visit.optional("source", &T::source);
  visit.optional("destination", &T::destination);
  visit.optional("device_offset_bytes", &T::device_offset_bytes);
  visit.optional("device_gap_bytes", &T::device_gap_bytes);
  visit.optional("pack", &T::pack);
  visit.optional("seed", &T::seed);
  visit.optional("recorded", &T::recorded);
}

template <Is<model::AttentionProblem> T>
void fields(auto& visit) {
  visit.optional("query_heads", &T::query_heads);
  visit.optional("kv_heads", &T::kv_heads);
  visit.optional("head_size", &T::head_size);
  visit.optional("element", &T::element);
  visit.optional("cache", &T::cache);
  visit.optional("key_scale", &T::key_scale);
  visit.optional("value_scale", &T::value_scale);
  visit.optional("several_queries", &T::several_queries);
  visit.optional("tree", &T::tree);
  visit.optional("idle_rows", &T::idle_rows);
  visit.optional("sink_logits", &T::sink_logits);
  visit.optional("soft_cap", &T::soft_cap);
  visit.optional("score_scale", &T::score_scale);
  visit.optional("log_sum_exp", &T::log_sum_exp);
  visit.optional("head_scales", &T::head_scales);
  visit.optional("token_scales", &T::token_scales);
  visit.optional("value_size", &T::value_size);
  visit.optional("latent", &T::latent);
  visit.optional("chunk", &T::chunk);
  visit.optional("window", &T::window);
  visit.optional("sinks", &T::sinks);
  visit.optional("alibi", &T::alibi);
}

template <Is<PagedRow> T>
void fields(auto& visit) {
  visit.optional("length", &T::length);
  visit.optional("new_tokens", &T::new_tokens);
  visit.optional("parents", &T::parents);
  visit.optional("pages", &T::pages);
  visit.optional("queries", &T::queries);
  visit.optional("keys", &T::keys);
  visit.optional("values", &T::values);
}

template <Is<PagedCall> T>
void fields(auto& visit) {
  visit.optional("kernel", &T::kernel);
  visit.optional("problem", &T::problem);
  visit.optional("page_size", &T::page_size);
  visit.optional("pages", &T::pages);
  visit.optional("spare_width", &T::spare_width);
  visit.required("rows", &T::rows);
  visit.optional("sink_logits", &T::sink_logits);
}

template <Is<MergeRow> T>
void fields(auto& visit) {
  visit.optional("outputs", &T::outputs);
  visit.optional("log_sum_exps", &T::log_sum_exps);
  visit.optional("empty_parts", &T::empty_parts);
}

template <Is<MergeCall> T>
void fields(auto& visit) {
  visit.optional("parts", &T::parts);
  visit.optional("heads", &T::heads);
  visit.optional("head_size", &T::head_size);
  visit.optional("element", &T::element);
  visit.optional("fp32_parts", &T::fp32_parts);
  visit.optional("log_sum_exp", &T::log_sum_exp);
  visit.required("rows", &T::rows);
}

template <typename T>
requires std::is_empty_v<T>
void fields(auto&) {}

}  // namespace lockstep::traces::schema
