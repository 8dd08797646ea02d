#include "traces/reader.h"

#include <fmt/core.h>

#include "traces/dumped_call.h"
#include "traces/files/safetensors.h"
#include "traces/format/native_source.h"
#include "traces/importers/flashinfer.h"
#include "traces/importers/serving.h"
#include "traces/limits.h"
#include "traces/recipes.h"

namespace lockstep::traces {
namespace {

namespace fs = std::filesystem;

// A dumped call on its own, as a trace of one operation.
class DumpSource final : public FileSource {
 public:
  explicit DumpSource(const fs::path& file) : call_(DumpedCall{.file = fs::absolute(file)}) {
    check_tensors({.file = file});
  }

  [[nodiscard]] const Header& header() const override { return header_; }
  std::optional<Operation> next() override { return std::exchange(call_, std::nullopt); }

  void describe(Survey& survey) const override {
    survey.format = "dumped call";
    survey.imported = true;
  }

 private:
  Header header_;
  std::optional<Operation> call_;
};

Opener recognise(const fs::path& file, const ImportOptions& options) {
  if (Safetensors::recognises(file)) return [=] { return std::make_unique<DumpSource>(file); };

  Lines lines(file);
  const std::string_view first = trim(lines.next().value_or(""));
  if (first.empty()) lines.fail("the file is empty");
  if (first == "{" || first == "[" || first.starts_with("[{")) {
    lines.fail("JSON must have one whole object on each line; jq -c writes it that way");
  }
  if (!first.starts_with('{')) {
    return import_requests([=] { return open_csv_requests(file); }, options);
  }
  return lines.locate([&]() -> Opener {
    const Json json = Json::parse(first);
    if (is_request_row(json)) {
      return import_requests([=] { return open_json_requests(file); }, options);
    }
    if (is_flashinfer_workload(json)) return [=] { return open_flashinfer(file, options); };
    if (json.find("format")) {
      return [=] { return std::make_unique<NativeSource>(Lines(file), file.parent_path()); };
    }
    lines.fail(
        "the format is not recognised: the first line has no \"format\" (a lockstep header), "
        "\"hash_ids\" (Mooncake, Bailian) or \"workload\" (flashinfer-bench)");
  });
}

void count(const Operation& operation, const Header& header, Survey& survey) {
  ++survey.operations;
  if (!header.scenario) ++survey.calls;
  if (const auto* admit = std::get_if<Admit>(&operation)) {
    ++survey.requests;
    survey.prompt_tokens += token_count(admit->prompt);
    survey.output_tokens += admit->max_output;
  } else if (const auto* fork = std::get_if<Fork>(&operation)) {
    ++survey.requests;
    survey.output_tokens += fork->max_output;
  }
}

std::string describe(const Scenario& scenario) {
  const model::ModelConfig& model = scenario.model;
  const bool one_layer = model.layers == 1;
  return fmt::format("the model is {}, with {} {} of width {} and a vocabulary of {}{}",
                     scenario.weights.empty() ? "seeded" : excerpt(scenario.weights), model.layers,
                     one_layer ? "layer" : "layers", model.width, model.vocabulary,
                     one_layer ? "; one layer cannot see a prefix hit on the wrong chain" : "");
}

}  // namespace

OpenTrace open_trace(const fs::path& file, const ImportOptions& options) {
  if (options.requests.value_or(1) < 1 || options.max_output.value_or(1) < 1) {
    throw InputError(file, "a cap on requests or on output must be at least 1");
  }
  const Opener open = recognise(file, options);
  const std::unique_ptr<FileSource> first_pass = open();
  const Header& header = first_pass->header();
  Survey survey;
  while (const std::optional<Operation> operation = first_pass->next()) {
    count(*operation, header, survey);
    if (survey.requests <= kMaxRequests) continue;
    throw InputError(file, fmt::format("more than {} requests, the limit", kMaxRequests));
  }
  first_pass->describe(survey);
  if (survey.imported && !header.scenario && options.max_output) {
    survey.notes.emplace_back("calls have no output length, so the cap on it does nothing");
  }
  if (!survey.imported && (options.requests || options.max_output)) {
    survey.notes.emplace_back("caps apply only to imported files, so this trace is replayed whole");
  }
  if (header.scenario) survey.notes.push_back(describe(*header.scenario));
  return {.survey = std::move(survey), .source = open()};
}

Trace collect(TraceSource& source) {
  Trace trace{.header = source.header()};
  while (std::optional<Operation> operation = source.next()) {
    trace.operations.push_back(*std::move(operation));
  }
  return trace;
}

Trace read_trace(const fs::path& file, const ImportOptions& options) {
  return collect(*open_trace(file, options).source);
}

Trace from_string(std::string_view text, const fs::path& folder) {
  NativeSource source(Lines("trace", text), folder);
  return collect(source);
}

}  // namespace lockstep::traces
