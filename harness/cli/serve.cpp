#include "harness/cli/serve.h"

#include <fmt/core.h>
#include <malloc.h>
#include <xxhash.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "harness/campaign/pool.h"
#include "harness/cli/backend.h"
#include "harness/cli/cache_size.h"
#include "harness/cli/cases.h"
#include "harness/report/formats.h"
#include "harness/runner/runner.h"
#include "harness/simulator/control/control.h"
#include "harness/variants/variant.h"
#include "traces/hugging_face.h"
#include "traces/writer.h"

namespace lockstep::cli {
namespace {

constexpr Seconds kProgressInterval{0.1};
constexpr int kLargestKeptBytes = 32 << 20;

campaign::Message reply_with(const report::Report& report, bool last = false) {
  return {.type = campaign::MessageType::kReport,
          .number = last ? 1U : 0U,
          .text = report::to_json(report)};
}

report::Report report_of(const variants::Result& result) {
  report::Report report = report::from_verdict(result.verdict);
  report.variant = result.evidence;
  return report;
}

class Server {
 public:
  Server(const Options& options, WorkerHost host) : options_(options), host_(std::move(host)) {}

  void serve() {
    const std::optional<std::string> problem = backend_problem(options_.backend);
    while (const std::optional<campaign::Message> job = channel_.receive()) {
      const campaign::Message reply =
          problem ? campaign::Message{.type = campaign::MessageType::kNoBackend, .text = *problem}
                  : answer(*job);
      std::fflush(nullptr);
      channel_.send(reply);
    }
  }

 private:
  campaign::Message answer(const campaign::Message& job) {
    if (!options_.variant.empty() && job.type != campaign::MessageType::kCoverage) {
      try {
        load_variant(job);
        if (job.type == campaign::MessageType::kLaunch) {
          return {.type = campaign::MessageType::kBytes, .text = variant_->run_launch(job.text)};
        }
        if (job.type == campaign::MessageType::kCase ||
            job.type == campaign::MessageType::kGenerate) {
          return variant_case(job);
        }
      } catch (const std::invalid_argument& error) {
        return {.type = campaign::MessageType::kBadInput, .text = error.what()};
      }
    }
    if (job.type == campaign::MessageType::kCase) {
      return run_case(host_.generate(job.number), job.number);
    }
    if (job.type == campaign::MessageType::kCoverage) {
      sim::control::Simulator& simulator = *sim::control::simulator();
      return reply_with(
          {.coverage = simulator.coverage(our_own_code()), .profile = simulator.profile()});
    }
    const std::filesystem::path file =
        job.type == campaign::MessageType::kFile ? options_.files[job.number] : "";
    try {
      return job.type == campaign::MessageType::kFile ? run_file(file) : run_text(job);
    } catch (const traces::InputError& error) {
      return {.type = campaign::MessageType::kBadInput, .text = error.what()};
    } catch (const std::system_error& error) {
      return {.type = campaign::MessageType::kBadInput, .text = error.what()};
    } catch (const std::invalid_argument& error) {
      return {.type = campaign::MessageType::kBadInput,
              .text = file.string() + ": " + error.what()};
    }
  }

  // Our own kernels are in this executable, and are no part of a variant.
  [[nodiscard]] const void* our_own_code() const {
    return options_.variant.empty() ? nullptr : &kProgressInterval;
  }

  void load_variant(const campaign::Message& first_job) {
    if (variant_) return;
    if (options_.profile) sim::control::simulator()->start_profile(our_own_code());
    variants::VariantOptions wanted{.promises = options_.promises,
                                    .strict = options_.strict,
                                    .collect_coverage = run_options().collect_coverage,
                                    .model = options_.model,
                                    .on_progress = [this] { show_progress(0); }};
    if (options_.has_python_variant()) {
      wanted.python = {host_.ask_python, options_.device.value_or(sim::kDefaultDevice)};
      if (first_job.type != campaign::MessageType::kLaunch) {
        wanted.python->ask_twin = [this](const std::string& launch) { return ask_twin(launch); };
      }
    }
    variant_.emplace(variant_file(options_), std::move(wanted));
  }

  // If the twin is lost, so is this worker, and its parent says how.
  std::string ask_twin(const std::string& launch) {
    if (!twin_) {
      twin_.emplace(campaign::WorkerCommand{.program = host_.python_command.front(),
                                            .arguments = host_.python_command,
                                            .patience = options_.timeout},
                    1);
    }
    campaign::Reply reply = *twin_->run_one(
        {.type = campaign::MessageType::kLaunch, .text = launch}, [] { return true; });
    if (reply.message.type == campaign::MessageType::kBytes) return std::move(reply.message.text);
    fmt::print(stderr, "on a device of another size, {}\n{}", reply.message.text, reply.output);
    std::_Exit(EXIT_FAILURE);
  }

  campaign::Message variant_case(const campaign::Message& job) {
    if (std::string obstacle = variant_->obstacle(); !obstacle.empty()) {
      return {.type = campaign::MessageType::kNoBackend, .text = std::move(obstacle)};
    }
    traces::Trace trace = variant_->generate(options_.seed, job.number);
    if (job.type == campaign::MessageType::kCase) return run_case(std::move(trace), job.number);
    trace.header = with_chosen_device(trace.header, options_);
    return {.type = campaign::MessageType::kTrace, .text = traces::to_string(trace)};
  }

  campaign::Message run_case(traces::Trace trace, uint64_t index) {
    const bool has_digests = index < report::kCasesWithDigests;
    const std::string generated = has_digests ? traces::to_string(trace) : "";
    trace.header = with_chosen_device(trace.header, options_);
    const variants::Result result =
        variant_ ? variant_->run_generated(trace)
                 : variants::Result{runner::run(std::move(trace), run_options())};
    report::Report report = report_of(result);
    // Digests are summed, so each is tied to its place in the campaign.
    report.digest = XXH64(&report.digest, sizeof report.digest, index);
    if (has_digests) {
      report.case_digests[index] = {.trace = XXH64(generated.data(), generated.size(), 0),
                                    .outputs = report.digest};
    }
    return reply_with(report, result.verdict.device_lost);
  }

  variants::Result run_source(traces::TraceSource& source, const runner::RunOptions& run) {
    return variant_ ? variant_->run(source) : variants::Result{runner::run(source, run)};
  }

  campaign::Message run_text(const campaign::Message& job) {
    // Tensor files lie beside the trace that is being minimised.
    const std::filesystem::path folder =
        options_.files.empty() ? "." : std::filesystem::absolute(options_.files[0]).parent_path();
    traces::MemorySource source(traces::from_string(job.text, folder));
    if (job.type == campaign::MessageType::kTensors) {
      return {.type = campaign::MessageType::kBytes, .text = variant_->failing_tensors(source)};
    }
    const variants::Result result = run_source(source, run_options());
    return reply_with(report_of(result), result.verdict.device_lost);
  }

  campaign::Message run_file(const std::filesystem::path& file) {
    traces::OpenTrace opened = open_file(file, options_);
    const traces::Survey& survey = opened.survey;
    size_cache(opened, options_);
    const uint64_t work = survey.prompt_tokens + survey.output_tokens + survey.calls;
    channel_.send({.type = campaign::MessageType::kTotal, .number = work});

    runner::RunOptions run = run_options();
    std::optional<traces::TraceWriter> recording;
    std::string recording_error;
    // A full disk must not end the comparison, which may be about to report a mismatch.
    const auto record = [&](const auto& write) {
      try {
        if (recording_error.empty()) write();
      } catch (const std::system_error& error) {
        recording_error = error.what();
      }
    };
    if (!options_.record.empty()) {
      run.record_header = [&](const traces::Header& header) {
        record([&] { recording.emplace(recording_path(file, options_), header); });
      };
      run.record_operation = [&](const traces::Operation& operation) {
        record([&] { recording->write(operation); });
      };
    }
    const variants::Result result = run_source(*opened.source, run);
    report::Report report = report_of(result);
    const std::string prefix = options_.files.size() > 1 ? file.string() + ": " : "";
    for (const std::string& note : survey.notes) report.notes.insert(prefix + note);
    if (survey.cut_off) report.unchecked.insert(prefix + "the recording lacks its end");
    if (recording && report.first_failure() == nullptr && report.unchecked.empty()) {
      record([&] { recording->finish(); });
    }
    if (!recording_error.empty()) report.unchecked.insert(recording_error);
    return reply_with(report, result.verdict.device_lost);
  }

  runner::RunOptions run_options() {
    if (!weights_ && !options_.model.empty() && options_.variant.empty()) {
      weights_ =
          traces::read_model_weights(options_.model, traces::read_model_config(options_.model));
    }
    return {.collect_coverage = options_.backend == report::Backend::kSimulator,
            .sum_up_outputs = options_.command == "replay",
            .weights = weights_ ? &*weights_ : nullptr,
            .on_progress = [this](uint64_t done) { show_progress(done); }};
  }

  void show_progress(uint64_t done) {
    if (Clock::now() - last_progress_ < kProgressInterval) return;
    last_progress_ = Clock::now();
    channel_.send({.type = campaign::MessageType::kProgress, .number = done});
  }

  const Options& options_;
  WorkerHost host_;
  std::optional<campaign::Pool> twin_;
  std::optional<model::Weights> weights_;
  std::optional<variants::Variant> variant_;
  campaign::Channel channel_{campaign::kWorkerDescriptor};
  Clock::time_point last_progress_;
};

}  // namespace

ExitCode serve_jobs(const Options& options, WorkerHost host) {
  // Each case frees what the next one allocates, and pages that went back would fault in again.
  mallopt(M_MMAP_THRESHOLD, kLargestKeptBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * kLargestKeptBytes);
  Server(options, std::move(host)).serve();
  return ExitCode::kHeld;
}

}  // namespace lockstep::cli
