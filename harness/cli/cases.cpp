#include "harness/cli/cases.h"

#include <fmt/core.h>

#include <memory>
#include <stdexcept>
#include <utility>

#include "harness/engines/traffic.h"
#include "harness/simulator/control/environment.h"
#include "traces/hugging_face.h"

namespace lockstep::cli {
namespace {

class WithHeader final : public traces::TraceSource {
 public:
  WithHeader(std::unique_ptr<traces::TraceSource> source, traces::Header header)
      : source_(std::move(source)), header_(std::move(header)) {}

  [[nodiscard]] const traces::Header& header() const override { return header_; }
  std::optional<traces::Operation> next() override { return source_->next(); }

 private:
  std::unique_ptr<traces::TraceSource> source_;
  traces::Header header_;
};

void choose_drafts(traces::Header& header, int32_t drafts, const std::filesystem::path& file) {
  constexpr int32_t kNgram = 3;
  if (!header.scenario) throw traces::InputError(file, "--drafts needs a trace of requests");
  if (!header.recorded_on.empty()) {
    throw traces::InputError(file, "--drafts cannot change the steps of a recording");
  }
  header.scenario->engine.max_drafts = drafts;
  header.scenario->engine.draft_ngram = drafts > 0 ? kNgram : 0;
}

}  // namespace

traces::Header with_chosen_device(traces::Header header, const Options& options) {
  if (options.device) header.device.model = *options.device;
  return header;
}

std::filesystem::path variant_folder() {
  return sim::control::simulator_library().parent_path().parent_path() / "variants";
}

std::filesystem::path variant_file(const Options& options) {
  std::filesystem::path given = options.variant;
  if (given.has_parent_path() || given.has_extension()) return given;
  const std::filesystem::path folder = variant_folder();
  const std::filesystem::path file = folder / (options.variant + ".so");
  if (std::filesystem::exists(file)) return file;
  throw std::invalid_argument(
      fmt::format("there is no variant '{}' in {}", options.variant, folder.string()));
}

traces::OpenTrace open_file(const std::filesystem::path& file, const Options& options) {
  traces::ImportOptions import{.requests = options.requests, .max_output = options.max_output};
  if (!options.model.empty()) {
    const model::ModelConfig config = traces::read_model_config(options.model);
    import.model = {.name = std::filesystem::canonical(options.model).filename(), .config = config};
  }
  traces::OpenTrace opened = traces::open_trace(file, import);
  const std::optional<traces::Scenario>& scenario = opened.source->header().scenario;
  if (!import.model && engines::is_for_witness(opened.source->header())) {
    throw traces::InputError(file, "this is traffic for a server: use `lockstep engine --replay`");
  }
  if (import.model &&
      !(scenario && !scenario->weights.empty() && scenario->model == import.model->config)) {
    throw traces::InputError(file, "this trace is not for the model in " + options.model.string());
  }
  const traces::Header& given = opened.source->header();
  traces::Header chosen = with_chosen_device(given, options);
  if (chosen != given && !given.recorded_on.empty() && given.profile != model::Profile::kFp32) {
    throw traces::InputError(file, "--device cannot change the tensor cores of an mma recording");
  }
  if (options.drafts) choose_drafts(chosen, *options.drafts, file);
  replace_header(opened, std::move(chosen));
  return opened;
}

void replace_header(traces::OpenTrace& opened, traces::Header header) {
  opened.source = std::make_unique<WithHeader>(std::move(opened.source), std::move(header));
}

std::filesystem::path recording_path(const std::filesystem::path& file, const Options& options) {
  return options.record / file.filename().replace_extension(".jsonl");
}

}  // namespace lockstep::cli
