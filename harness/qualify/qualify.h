// Records what a card does, and compares that with the simulator.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "harness/qualify/jobs.h"
#include "harness/qualify/stages.h"
#include "harness/report/report.h"

namespace lockstep::qualify {

// In both reports, a subject is a stage and a case is a probe.

// Its findings are only those that need no simulator to see. Throws std::system_error if the
// recording cannot be written.
report::Report record(const Crew& crew, const Card& card, const std::filesystem::path& folder,
                      std::span<const Stage> chosen = stages());

// The crew is on the simulator. Each difference is a mismatch, and is printed as it is found.
report::Report compare(const Crew& crew, const Recording& recording,
                       const std::filesystem::path& folder,
                       std::span<const Stage> chosen = stages());

// A worker's whole life. With a `problem`, it has no device, and says so.
void serve_probes(const std::optional<std::string>& problem,
                  const campaign::WorkerCommand& simulator);

// The program that ncu profiles.
void run_counted_kernels();

}  // namespace lockstep::qualify
