// The model, and one request's passage through it. There are no slots, pages or batches here.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "model/config.h"
#include "model/weights.h"
#include "reference/attention.h"
#include "reference/numbers.h"

namespace lockstep::reference {

// Immutable. Copies share one set of weights, widened to fp32.
class Model {
 public:
  // Throws std::invalid_argument if the configuration is wrong, or the weights do not fit it.
  Model(const model::ModelConfig& config, const model::Weights& weights, Arithmetic arithmetic);

  [[nodiscard]] const model::ModelConfig& config() const;

 private:
  friend class Sequence;
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct Activations {
  // [query_width] for each layer that attended: without logits, all but the last.
  std::vector<std::vector<Element>> attention;
  std::vector<float> logits;  // [vocabulary], or empty.
};

enum class Logits : uint8_t { kSkip, kCompute };

// A copy is a fork.
class Sequence {
 public:
  explicit Sequence(Model model);

  // Takes the token at position length(). Without logits, the last layer computes only its key and
  // value. Throws std::out_of_range for a token or a position that the model does not have.
  Activations feed(int32_t token, Logits logits);

  [[nodiscard]] int32_t length() const { return static_cast<int32_t>(tokens_.size()); }
  [[nodiscard]] std::span<const int32_t> tokens() const { return tokens_; }

  // [length(), kv_width] each. The next `feed` invalidates them.
  [[nodiscard]] History history(int32_t layer) const;

 private:
  struct LayerCache {
    std::vector<Code> keys;
    std::vector<Code> values;
  };

  Model model_;
  std::vector<int32_t> tokens_;
  std::vector<LayerCache> caches_;
};

}  // namespace lockstep::reference
