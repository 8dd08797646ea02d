// A host program that serves a few requests with the device path, and records what it did.
//
//   lockstep sim -- build/bin/serve_and_record served.jsonl     (on a GPU, run it directly)
//   lockstep replay served.jsonl
#include <fmt/core.h>

#include <exception>
#include <vector>

#include "device/engine/engine.h"
#include "device/kernels/profile.h"
#include "device/runtime/stream.h"
#include "harness/recorder/recorder.h"
#include "traces/recipes.h"
#include "traces/writer.h"

namespace {

using namespace lockstep;

void serve(device::Engine& engine) {
  engine.admit(1, std::vector{5, 8, 13, 21}, /*max_output=*/6, {.temperature = 0.8F, .seed = 42});
  engine.step();
  // With no seed, this one draws from the system's entropy. The recording keeps those bits.
  engine.admit(2, std::vector{1, 2, 3}, /*max_output=*/4, {.top_k = 40, .top_p = 0.9F});
  while (engine.step()) {
  }
  engine.flush();
  for (const device::Output& output : engine.take_outputs()) {
    fmt::print("request {}: token {}\n", output.request, output.sample.token);
  }
}

void serve_and_record(const char* file) {
  // For real weights, name them in `weights`, and give `lockstep replay` their folder with --model.
  const traces::Scenario scenario{
      .engine = {.steps_ahead = 2, .graphs = true, .device_feedback = true, .observe = true}};
  const device::ProfileChoice choice = device::choose_profile(
      device::query_device(), {.config = scenario.model.attention,
                               .family = device::probe_tensor_cores(device::Stream().get())});
  if (!choice.fallback.empty()) fmt::print(stderr, "{}\n", choice.fallback);
  const traces::Header header{
      .profile = choice.profile, .seeds = {.weights = 7}, .scenario = scenario};

  traces::TraceWriter writer(file, recorder::recording_header(header));
  recorder::Recorder recorder(scenario, [&](const traces::Operation& line) { writer.write(line); });
  device::Engine engine(
      scenario.model, traces::seeded_weights(scenario.model, header.seeds.weights), header.profile,
      recorder::engine_settings(scenario.engine), /*devices=*/{0}, {.observer = &recorder});
  serve(engine);
  recorder.rethrow_failure();
  writer.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: serve_and_record FILE\n");
    return 2;
  }
  try {
    serve_and_record(argv[1]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
