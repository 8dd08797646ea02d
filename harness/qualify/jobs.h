// Probes run in worker processes, so one that crashes, hangs or spoils its device loses no other.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "harness/qualify/recording.h"

namespace lockstep::qualify {

enum class Task : uint8_t { kObserve, kCompare };

struct Job {
  Task task = Task::kObserve;
  Card card;
  Answer answer;  // It names the probe, and holds what is to be compared.
  std::filesystem::path scratch = {};
  std::filesystem::path folder = {};
  Seconds time_left = {};
};

struct JobResult {
  std::string json;    // An Answer or a Comparison; empty if the worker was lost.
  std::string lost;    // Then, why.
  std::string output;  // The end of what it printed.
  Seconds elapsed = {};
};

// How a run reaches its workers and its user.
struct Crew {
  campaign::WorkerCommand command;
  size_t size = 1;
  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const std::string&)> print = [](const std::string&) {};
};

// Hands back results in order, as they come. A job that the deadline or an interruption overtakes
// gets one too, which says so.
void run_jobs(const Crew& crew, std::vector<Job> jobs, Clock::time_point deadline,
              const std::function<void(const Job&, const JobResult&)>& take);

// Asks a worker which device it has. Throws Unobserved if it has none.
Card identify_card(const Crew& crew);

}  // namespace lockstep::qualify
