#include "traces/expected.h"

#include "traces/files/safetensors.h"

namespace lockstep::traces {

void check_tensors(const Expected& expected, int32_t vocabulary) {
  read_logits(expected, vocabulary, 0);
}

std::vector<float> read_logits(const Expected& expected, int32_t vocabulary, int32_t index) {
  const Safetensors file(expected.file);
  const auto& logits = file.at(expected.logits, {std::ssize(expected.output), vocabulary});
  return file.read_floats(logits, int64_t{index} * vocabulary, vocabulary);
}

}  // namespace lockstep::traces
