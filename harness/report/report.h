// What a run showed. One case, one shard and a whole campaign all have this shape, and add up.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "harness/verdict/profile.h"
#include "harness/verdict/promises.h"
#include "harness/verdict/verdict.h"

namespace lockstep::report {

// kServer is whatever hardware a server under test uses.
enum class Backend : uint8_t { kSimulator, kGpu, kServer };
enum class Outcome : uint8_t { kPass, kFail, kUndecided };

// The cases of one property, file or program.
struct Subject {
  std::string name;
  uint64_t cases = 0;
  uint64_t failed = 0;
  uint64_t undecided = 0;
  double seconds = 0;  // Summed over the workers.
};

struct Shard {
  uint64_t index = 0;
  uint64_t count = 1;
};

// What ties one generated case on a card to the same case on the simulator.
struct CaseDigest {
  Outcome outcome = Outcome::kUndecided;
  uint64_t trace = 0;    // Of the case itself, which another release may generate differently.
  uint64_t outputs = 0;  // Its term of the report's digest.
};

// A long campaign would otherwise rewrite megabytes at each checkpoint.
inline constexpr uint64_t kCasesWithDigests = 10'000;

struct Report {
  std::string command;  // The arguments that decide the cases, equal in every shard of a campaign.
  std::string lockstep_version;
  std::string variant_build;  // A digest of the code of a campaign's variant; empty if unknown.
  Backend backend = Backend::kSimulator;
  std::optional<uint64_t> seed;
  Shard shard;
  double seconds = 0;

  // A sum over the cases, so neither their order nor their sharding changes it.
  uint64_t digest = 0;
  std::map<uint64_t, CaseDigest> case_digests;  // By index, below kCasesWithDigests.
  bool modelled = false;  // Some case rests on the simulator's model of tensor cores.
  std::optional<int>
      program_failure;  // Under `sim`, an exit code that the program is to blame for.
  std::vector<Subject> subjects;
  std::vector<Finding> findings;
  std::set<std::string> unchecked;
  std::set<std::string> notes;
  std::set<std::string> devices;
  std::map<std::string, uint64_t> counters;
  std::map<std::string, uint64_t> reached;
  Coverage coverage;
  Profile profile;
  variants::Evidence variant;

  [[nodiscard]] uint64_t cases() const;
  [[nodiscard]] Outcome outcome() const;
  // Null if no finding fails the run.
  [[nodiscard]] const Finding* first_failure() const;

  [[nodiscard]] bool tests_variant() const { return !variant.promises.empty(); }
  // Whether one of its findings is this hazard, at the same lines or with the same cause.
  [[nodiscard]] bool has_hazard(const Finding& finding) const;

  // Adds the results of `other`. Repeats of a warning, of a suppressed finding and of a variant's
  // hazard are folded.
  void absorb(Report other);
  // Makes this the report of one finished case, counted by its outcome.
  void count_as_case(const std::string& subject, double case_seconds);
};

Report from_verdict(Verdict verdict);

std::string_view name(Backend backend);
std::string_view name(Outcome outcome);

}  // namespace lockstep::report
