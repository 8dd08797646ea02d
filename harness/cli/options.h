// The command line, parsed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "harness/campaign/worker.h"
#include "harness/report/report.h"
#include "harness/simulator/devices/devices.h"
#include "model/config.h"

namespace lockstep::cli {

using campaign::Clock;
using campaign::Seconds;

enum class ExitCode : uint8_t { kHeld = 0, kFinding = 1, kBadInput = 2, kUnchecked = 3 };

inline constexpr int32_t kMostShards = 256;

struct Options {
  std::string command;             // The name of the subcommand.
  std::vector<std::string> words;  // The whole command line, with argument 0.

  report::Backend backend = report::Backend::kSimulator;
  std::optional<sim::DeviceId> device;
  size_t jobs = 0;
  Seconds timeout{};  // Under `sim`, 0 is no limit.
  uint64_t seed = 0;
  bool strict = false;
  bool profile = false;
  std::filesystem::path out;  // Empty: write no reports.
  std::filesystem::path coverage;
  std::filesystem::path suppress;

  // check, replay and minimise
  std::string variant;
  std::vector<std::string> promises;

  // check
  std::vector<std::string> properties;
  std::optional<uint64_t> cases;
  std::optional<Seconds> time;  // Also the budget of `minimise`.
  report::Shard shard;
  bool fail_fast = false;

  // replay, minimise and engine; the folders of merge and witness
  std::vector<std::filesystem::path> files;
  std::optional<int64_t> requests;
  std::optional<int32_t> max_output;
  std::optional<int32_t> drafts;
  std::filesystem::path record;

  // replay, minimise and memory; with a variant, check too
  std::filesystem::path model;
  std::optional<uint64_t> kv_cache_bytes;
  std::optional<double> memory_utilization;
  std::optional<model::CacheType> cache;  // Only memory has these two.
  int32_t shards = 1;                     // The devices of tensor parallelism.

  // memory and engine
  std::optional<int32_t> lanes;
  std::optional<int32_t> max_length;

  // engine
  std::string url;
  bool simulates = false;
  bool ignores_seeds = false;
  std::optional<Seconds> minimising;

  // bench
  bool small = false;

  // qualify
  std::filesystem::path compare;
  bool is_profiled = false;  // This is the program that ncu runs.

  // sim and engine
  std::vector<std::string> program;
  std::optional<int> devices;
  std::optional<int> multiprocessors;

  [[nodiscard]] bool has_python_variant() const { return variant.ends_with(".py"); }
};

// Prints help or an error itself, and then gives the exit code in place of options.
std::variant<Options, ExitCode> parse_arguments(int argc, char** argv);

}  // namespace lockstep::cli
