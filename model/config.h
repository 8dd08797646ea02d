// The shape of a model, as plain data. docs/reference/numerics.md gives each field's meaning.
#pragma once

#include <cstdint>

namespace lockstep::model {

inline constexpr int kContractVersion = 1;

inline constexpr int32_t kMaxVocabulary = 262'144;
inline constexpr int32_t kMaxWidth = 65'536;
inline constexpr int32_t kMaxGroupSize = 16;
inline constexpr int32_t kMaxPageSize = 1024;
inline constexpr int32_t kMaxBeamWidth = 4;
inline constexpr int32_t kMaxPosition = (1 << 24) - 1;  // Distances stay exact in fp32.

// The type of weights, queries and attention outputs.
enum class ElementType : uint8_t { kFp16, kBf16 };

// kElement stores keys and values in the element type.
enum class CacheType : uint8_t { kElement, kInt8, kFp8 };

// Where tensor cores are used: nowhere, in attention, or also in products, on 16-bit activations.
enum class Profile : uint8_t { kFp32, kMma, kMma16 };

constexpr Profile attention_profile(Profile profile) {
  return profile == Profile::kMma16 ? Profile::kMma : profile;
}

enum class TensorCoreFamily : uint8_t { kAmpere, kHopper };

enum class PositionScheme : uint8_t { kRotaryHalf, kRotaryInterleaved, kAlibi, kLearned };

enum class RotaryScaling : uint8_t { kNone, kLinear, kLlama3 };

struct PositionConfig {
  PositionScheme scheme = PositionScheme::kRotaryHalf;
  int32_t rotary_size = 0;  // Leading elements of a head that rotate; 0 means all of them.
  double base = 10'000;
  RotaryScaling scaling = RotaryScaling::kNone;
  double factor = 1;
  double low_frequency_factor = 1;   // Llama 3 scaling only.
  double high_frequency_factor = 4;  // Llama 3 scaling only.
  int32_t original_context = 8192;   // Llama 3 scaling only.
  int32_t learned_positions = 0;     // Rows of the learned table.

  bool operator==(const PositionConfig&) const = default;
};

struct AttentionConfig {
  int32_t query_heads = 1;
  int32_t kv_heads = 1;
  int32_t head_size = 64;
  ElementType element = ElementType::kFp16;
  CacheType cache = CacheType::kElement;
  float key_scale = 1;  // Both scales are 1 unless the cache is 8-bit.
  float value_scale = 1;
  PositionConfig position;
  int32_t window = 0;  // Newest tokens visible, the query's own included; 0 means all.
  int32_t sinks = 0;   // First tokens that stay visible outside the window.
  bool position_shift = false;

  bool operator==(const AttentionConfig&) const = default;
};

struct ModelConfig {
  int32_t layers = 2;
  int32_t width = 64;
  int32_t mlp_width = 128;
  int32_t vocabulary = 512;
  float norm_epsilon = 1e-5F;
  bool qkv_bias = false;
  bool qk_norm = false;
  bool tied_embeddings = false;
  AttentionConfig attention;

  bool operator==(const ModelConfig&) const = default;
};

constexpr bool is_rotary(const PositionConfig& position) {
  return position.scheme == PositionScheme::kRotaryHalf ||
         position.scheme == PositionScheme::kRotaryInterleaved;
}
constexpr int32_t rotary_size(const AttentionConfig& config) {
  return config.position.rotary_size == 0 ? config.head_size : config.position.rotary_size;
}
constexpr int32_t group_size(const AttentionConfig& config) {
  return config.query_heads / config.kv_heads;
}
constexpr int32_t query_width(const AttentionConfig& config) {
  return config.query_heads * config.head_size;
}
constexpr int32_t kv_width(const AttentionConfig& config) {
  return config.kv_heads * config.head_size;
}
// A projected row holds the queries, then the keys, then the values.
constexpr int32_t qkv_width(const AttentionConfig& config) {
  return query_width(config) + 2 * kv_width(config);
}
constexpr int32_t cache_element_bytes(const AttentionConfig& config) {
  return config.cache == CacheType::kElement ? 2 : 1;
}

// Each throws std::invalid_argument, naming the field that is wrong.
void validate(const AttentionConfig& config);
void validate(const ModelConfig& config);

}  // namespace lockstep::model
