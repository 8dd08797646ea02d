// Millions of results for each product, kept as digests. So that a digest which differs can be
// explained, a few results are kept whole, and so are the first on which the simulator disagreed.
#include <fmt/core.h>

#include <algorithm>

#include "harness/qualify/second_opinion.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/stages/tiles.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr size_t kSampledResults = 128;  // Of each batch that opens a kind.
constexpr size_t kMostDisagreements = 1000;

uint32_t result_at(const std::vector<Tile>& tiles, size_t index) {
  return tiles[index / Tile::kResults].c.at(index % Tile::kResults);
}

uint64_t digest_of_results(const std::vector<Tile>& tiles) {
  uint64_t digest = 0;
  for (const Tile& tile : tiles) digest = digest_of_all(tile.c, digest);
  return digest;
}

std::vector<Tile> multiplied(const LoadedKernel& kernel, std::vector<Tile> tiles) {
  kernel.run({.blocks = static_cast<unsigned>(tiles.size())}, bytes_of(tiles));
  return tiles;
}

struct Batch {
  size_t number;  // Its kind is this, modulo the number of kinds.
  std::vector<Tile> operands;
  std::vector<Tile> results;

  [[nodiscard]] size_t size() const { return results.size() * Tile::kResults; }
};

struct ProductTrial {
  Product product;
  size_t rounds;  // Of one batch of each kind. Nine make 10^7 results.

  // The simulator has no mma of 8-bit floats. A card's results are kept for the day that it does.
  [[nodiscard]] bool is_simulated() const {
    return product.is_wgmma || !product.a.starts_with('e');
  }

  [[nodiscard]] size_t batches(const Card& card) const {
    return kTileKinds.size() * (card.is_scaled_down ? 1 : rounds);
  }

  // Gives the digest of the operands.
  template <typename Take>
  uint64_t for_each_batch(const LoadedKernel& kernel, const Context& context,
                          const Take& take) const {
    uint64_t inputs = 0;
    for (size_t number = 0; number < batches(context.card); ++number) {
      Batch batch{number, make_tiles(product, number % kTileKinds.size(), number,
                                     context.card.is_scaled_down ? 4 : 256)};
      inputs = digest_of_all(batch.operands, inputs);
      batch.results = multiplied(kernel, batch.operands);
      take(batch);
      context.show_progress();
    }
    return inputs;
  }

  // Is swapping A and B exact? Does wgmma equal mma?
  [[nodiscard]] Facts symmetries(const LoadedKernel& kernel, const Card& card) const {
    std::vector<Tile> tiles;
    for (size_t kind = 0; kind < kTileKinds.size(); ++kind) {
      std::ranges::copy(make_tiles(product, kind, kind, card.is_scaled_down ? 2 : 64),
                        std::back_inserter(tiles));
    }
    const std::vector<Tile> results = multiplied(kernel, tiles);
    const auto changed = [&](const std::vector<Tile>& others, size_t counted_in_tile) {
      size_t count = 0;
      for (size_t at = 0; at < results.size() * Tile::kResults; ++at) {
        count +=
            at % Tile::kResults < counted_in_tile && result_at(results, at) != result_at(others, at)
                ? 1
                : 0;
      }
      return std::to_string(count);
    };
    Facts facts;
    ProductTrial twin = *this;
    twin.product.is_wgmma = false;
    if (product.is_wgmma && product.a != "b1" && twin.is_simulated()) {
      facts["the count of results that differ from mma's"] =
          changed(multiplied(LoadedKernel(twin.product.ptx()), tiles), Tile::kResults);
    }
    if (product.a == product.b) {
      std::ranges::transform(tiles, tiles.begin(), with_factors_swapped);
      tiles = multiplied(kernel, tiles);
      std::ranges::transform(tiles, tiles.begin(), with_factors_swapped);
      facts["the count of results that swapping A and B changes"] =
          changed(tiles, Tile::kColumns * Tile::kColumns);
    }
    return facts;
  }

  // "results" holds triples: a batch, an index in it, and the result there.
  [[nodiscard]] Observation observe(const Context& context) const {
    const LoadedKernel kernel(product.ptx());
    SecondOpinion simulator(context, product.ptx());
    bool asks = is_simulated();
    Words digests;
    Words results;
    size_t disagreements = 0;
    const uint64_t inputs = for_each_batch(kernel, context, [&](Batch& batch) {
      digests.push_back(digest_of_results(batch.results));
      asks = asks && disagreements < kMostDisagreements &&
             simulator.run(batch.operands.size(), bytes_of(batch.operands));
      const size_t sampled = batch.number < kTileKinds.size() ? kSampledResults : 0;
      // No one kind may use up the room.
      const size_t most =
          std::min(disagreements + kMostDisagreements / kTileKinds.size(), kMostDisagreements);
      for (size_t at = 0; at < (asks ? batch.size() : sampled); ++at) {
        const uint32_t result = result_at(batch.results, at);
        const bool disagrees =
            asks && disagreements < most && result != result_at(batch.operands, at);
        disagreements += disagrees ? 1 : 0;
        if (disagrees || at < sampled) results.insert(results.end(), {batch.number, at, result});
      }
    });
    Observation seen{.inputs = inputs, .facts = symmetries(kernel, context.card)};
    if (!asks && disagreements < kMostDisagreements) seen.kept["disagreements"] = "not sought";
    seen.facts.insert({{"digests", to_hex(digests)}, {"results", to_hex(results)}});
    return seen;
  }

  void compare(const Observation& recorded, const Context& context, Comparison& result) const {
    if (!is_simulated()) {
      ++result.remarks
            ["products were recorded that the simulator refuses to run, and were not compared"];
      return;
    }
    const LoadedKernel kernel(product.ptx());
    const Words digests = from_hex(fact(recorded.facts, "digests"), batches(context.card));
    const Words results = from_hex(fact(recorded.facts, "results"));
    std::map<std::string_view, std::string> examples;
    std::map<std::string_view, size_t> wrong_batches;
    const uint64_t inputs = for_each_batch(kernel, context, [&](const Batch& batch) {
      const std::string_view kind = kTileKinds.at(batch.number % kTileKinds.size());
      bool is_wrong = digests[batch.number] != digest_of_results(batch.results);
      for (size_t first = 0; first + 2 < results.size(); first += 3) {
        const size_t at = results[first + 1];
        if (results[first] != batch.number) continue;
        if (at >= batch.size()) throw std::invalid_argument("a result lies past its batch");
        if (results[first + 2] == result_at(batch.results, at)) continue;
        is_wrong = true;
        examples.try_emplace(
            kind, fmt::format(
                      "\n  {}\n{}",
                      difference("one result", fmt::format("{:#x}", results[first + 2]),
                                 fmt::format("{:#x}", result_at(batch.results, at))),
                      product.describe(batch.operands[at / Tile::kResults], at % Tile::kResults)));
      }
      if (is_wrong) ++wrong_batches[kind];
    });
    if (recorded.kept.contains("disagreements")) {
      ++result.remarks
            ["products were recorded with no simulator beside the card, so have few examples"];
    }
    if (!have_same_inputs(recorded, {.inputs = inputs}, result)) return;
    for (const auto& [kind, count] : wrong_batches) {
      result.differences.push_back(fmt::format("with {}, {} of {} batches differ{}", kind, count,
                                               digests.size() / kTileKinds.size(), examples[kind]));
    }
    Facts answers = recorded.facts;
    answers.erase("digests");
    answers.erase("results");
    compare_facts(answers, symmetries(kernel, context.card), result);
  }
};

std::vector<ProductTrial> all_trials() {
  std::vector<ProductTrial> trials;
  for (const bool is_wgmma : {false, true}) {
    for (const char* type : {"f16", "bf16", "tf32", "e4m3", "e5m2"}) {
      trials.push_back({{is_wgmma, type, type, "f32"}, 9});
    }
    trials.push_back({{is_wgmma, "f16", "f16", "f16"}, 1});
  }
  for (const char* type : {"f16", "bf16", "tf32"})
    trials.push_back({{false, type, type, "f32", true}, 1});
  trials.push_back({{false, "f16", "f16", "f16", true}, 1});
  for (const char* a : {"e4m3", "e5m2"}) {
    for (const std::string_view b : {"e4m3", "e5m2"}) {
      trials.push_back({{true, a, b, "f16"}, 1});
      if (a != b) trials.push_back({{true, a, b, "f32"}, 1});
    }
  }
  for (const char* a : {"s8", "u8"}) {
    for (const char* b : {"s8", "u8"}) {
      for (const bool saturates : {false, true}) {
        trials.insert(trials.end(), {{{false, a, b, "s32", false, saturates}, 1},
                                     {{false, a, b, "s32", true, saturates}, 1},
                                     {{true, a, b, "s32", false, saturates}, 1}});
      }
    }
  }
  trials.push_back({{true, "b1", "b1", "s32"}, 1});
  return trials;
}

}  // namespace

std::vector<Probe> tensor_core_probes(const Card& card) {
  std::vector<Probe> probes;
  for (const ProductTrial& trial : all_trials()) {
    if (!runs_on(trial.product.target(), card.architecture)) continue;
    if (card.is_scaled_down && !trial.is_simulated()) continue;
    probes.push_back({.name = trial.product.opcode(),
                      .observe = std::bind_front(&ProductTrial::observe, trial),
                      .compare = std::bind_front(&ProductTrial::compare, trial),
                      .ptx = std::bind_front(&Product::ptx, trial.product)});
  }
  return probes;
}

}  // namespace lockstep::qualify
