// Runs `lockstep bench`.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "harness/bench/figures.h"

namespace lockstep::bench {

struct BenchOptions {
  bool small = false;
  std::filesystem::path variant_folder;
  // For bench.json and bench.svg. They are replaced after every case, so a run that is cut short
  // keeps what it has measured.
  std::filesystem::path out;
  // Takes some lines, without the last line ending, as soon as they have been measured.
  std::function<void(const std::string&)> print;
};

// Measures the backend that this process is on: times on a GPU, and exact counts on the simulator.
// A case that fails stops no other. Throws std::system_error if the files cannot be written.
Figures run_benchmarks(const BenchOptions& options);

// Runs `measure`, and turns what it throws into a case that was skipped or has failed.
Figure attempt(const Case& measured, const std::function<void(Figure&)>& measure);

}  // namespace lockstep::bench
