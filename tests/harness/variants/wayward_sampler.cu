// A plain sampler with its own random stream. The environment variable FAULT makes it go wrong.
#include <lockstep/variant.h>

#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace {

bool has(std::string_view fault) {
  const char* chosen = std::getenv("FAULT");
  return chosen != nullptr && fault == chosen;
}

struct Faults {
  bool one_more_than_k;
  bool one_fewer_than_k;
  bool ignores_temperature;
  bool ignores_position;
  bool cuts_the_seed;
  bool draws_by_row;
  bool draws_by_row_alone;
  bool spins;
};

constexpr int kMostTokens = 100;

__device__ float uniform(uint64_t seed, uint64_t position) {
  uint64_t bits = seed * 0x9e3779b97f4a7c15 + position * 0xd1342543de82ef95;
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9;
  return static_cast<float>(bits >> 40) * 0x1p-24F;
}

__global__ void sample(lockstep_sampling_call call, int vocabulary, Faults faults) {
  const int row = blockIdx.x;
  while (faults.spins && *const_cast<volatile int32_t*>(call.top_k) > 0) {
  }
  const float* logits = call.logits + row * vocabulary;
  const float temperature = faults.ignores_temperature ? 1 : call.temperatures[row];
  const int k = max(1, call.top_k[row] + faults.one_more_than_k - faults.one_fewer_than_k);
  float best = -INFINITY;
  for (int token = 0; token < vocabulary; ++token) best = fmaxf(best, logits[token]);

  float sums[kMostTokens];
  float total = 0;
  for (int token = 0; token < vocabulary; ++token) {
    int rank = 0;
    for (int other = 0; other < vocabulary && k < vocabulary; ++other) {
      rank += logits[other] > logits[token] || (logits[other] == logits[token] && other < token);
    }
    if (rank < k) total += __expf((logits[token] - best) / temperature);
    sums[token] = total;
  }
  const uint64_t seed = call.seeds[row] & (faults.cuts_the_seed ? UINT32_MAX : UINT64_MAX);
  float target = total * uniform(seed + (faults.draws_by_row ? row << 20 : 0),
                                 faults.ignores_position ? 0 : call.positions[row]);
  if (faults.draws_by_row_alone) target = total * uniform(row, 0);
  int token = 0;
  while (sums[token] <= target) ++token;
  call.tokens[row] = token;
}

lockstep_status query(const lockstep_sampling_shape* shape, lockstep_needs* /*needs*/) {
  if (has("query_throws")) throw std::runtime_error("no such shape");
  const bool supported = !has("supports_nothing") && shape->rows <= 256 &&
                         shape->vocabulary <= kMostTokens &&
                         (shape->features & (LOCKSTEP_TOP_P | LOCKSTEP_MIN_P)) == 0;
  return supported ? LOCKSTEP_OK : LOCKSTEP_UNSUPPORTED;
}

lockstep_status run(const lockstep_sampling_call* call) {
  if (has("crashes")) std::abort();
  if (has("throws")) throw std::runtime_error("out of luck");
  if (has("fails")) return LOCKSTEP_FAILED;
  if (has("declines_late")) return LOCKSTEP_UNSUPPORTED;
  while (has("hangs")) {
  }
  const Faults faults{has("one_more_than_k"),     has("one_fewer_than_k"),
                      has("ignores_temperature"), has("ignores_position"),
                      has("cuts_the_seed"),       has("draws_by_row"),
                      has("draws_by_row_alone"),  has("spins")};
  sample<<<call->shape->rows, 1, 0, call->resources->stream>>>(*call, call->shape->vocabulary,
                                                               faults);
  return LOCKSTEP_OK;
}

}  // namespace

const lockstep_variant* lockstep_get_variant() {
  if (has("crashes_on_loading")) std::abort();
  static const lockstep_sampler sampler{sizeof(lockstep_sampler), 0, query, run};
  static lockstep_variant variant{sizeof(lockstep_variant)};
  variant.version = has("wrong_version") ? 99 : LOCKSTEP_VARIANT_VERSION;
  variant.promises = has("draws_by_row_alone") ? 0 : LOCKSTEP_REPEATABLE | LOCKSTEP_BATCH_INVARIANT;
  variant.sampler = &sampler;
  return &variant;
}
