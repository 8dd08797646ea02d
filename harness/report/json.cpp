#include <fmt/core.h>

#include <stdexcept>

#include "harness/report/formats.h"
#include "harness/report/profile.h"
#include "harness/report/promises.h"
#include "harness/report/wording.h"
#include "harness/verdict/json.h"
#include "harness/verdict/json_fields.h"

namespace lockstep::variants {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, held, broken, elements, elements_needed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TraitCount, failed, passed)
}  // namespace lockstep::variants

namespace lockstep::report {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, name, cases, failed, undecided, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shard, index, count)

namespace {

uint64_t read_digest(const json& text) { return std::stoull(text.get<std::string>(), nullptr, 16); }

CaseDigest read_case(const json& object) {
  CaseDigest entry{.trace = read_digest(object.at("trace")),
                   .outputs = read_digest(object.at("digest"))};
  for (const Outcome outcome : {Outcome::kPass, Outcome::kFail}) {
    if (object.at("verdict").get<std::string>() == name(outcome)) entry.outcome = outcome;
  }
  return entry;
}

Report read_fields(const json& object) {
  if (object.at("version") != kReportVersion) {
    throw std::invalid_argument(fmt::format("only version {} can be read", kReportVersion));
  }
  Report report;
  object.at("command").get_to(report.command);
  object.at("lockstep").get_to(report.lockstep_version);
  for (const Backend backend : {Backend::kGpu, Backend::kServer}) {
    if (object.at("backend").get<std::string>() == name(backend)) report.backend = backend;
  }
  read_field(object, "variant_build", report.variant_build);
  read_field(object, "seed", report.seed);
  object.at("shard").get_to(report.shard);
  object.at("seconds").get_to(report.seconds);
  report.digest = read_digest(object.at("digest"));
  for (const json& item : object.value("case_digests", json::array())) {
    report.case_digests[item.at("case")] = read_case(item);
  }
  object.at("modelled").get_to(report.modelled);
  read_field(object, "program_exit_code", report.program_failure);
  object.at("subjects").get_to(report.subjects);
  object.at("findings").get_to(report.findings);
  for (const json& item : object.at("suppressed")) {
    report.findings.emplace_back(item.get<Finding>()).suppressed = true;
  }
  object.at("unchecked").get_to(report.unchecked);
  object.at("notes").get_to(report.notes);
  object.at("devices").get_to(report.devices);
  object.at("counters").get_to(report.counters);
  object.at("reached").get_to(report.reached);
  if (object.contains("variant")) {
    object["variant"].at("promises").get_to(report.variant.promises);
    object["variant"].at("traits").get_to(report.variant.traits);
    read_field(object["variant"], "tried", report.variant.tried);
    read_field(object["variant"], "accepted", report.variant.accepted);
  }
  if (object.contains("coverage")) object["coverage"].at("files").get_to(report.coverage);
  for (const json& kernel : object.value("profile", json::array()))
    kernel.get_to(report.profile[kernel.at("kernel")]);
  const auto expect = [&](const char* field, std::string_view value) {
    if (object.at(field).get<std::string>() == value) return;
    throw std::invalid_argument(fmt::format("its {} is damaged, or contradicts the rest", field));
  };
  expect("backend", name(report.backend));
  expect("digest", fmt::format("{:016x}", report.digest));
  expect("verdict", name(report.outcome()));
  return report;
}

json kernel_fields(const RankedKernel& kernel) {
  json object = *kernel.profile;
  object["kernel"] = *kernel.name;
  object["totals"] = kernel.totals;
  object["hints"] = json::array();
  for (const Hint& hint : kernel.hints) {
    object["hints"].push_back({{"kind", hint.kind},
                               {"file", hint.line.first},
                               {"line", hint.line.second},
                               {"extra_steps", hint.extra_steps}});
  }
  return object;
}

}  // namespace

std::string to_json(const Report& report) {
  json object = {{"version", kReportVersion},
                 {"lockstep", report.lockstep_version},
                 {"command", report.command},
                 {"verdict", name(report.outcome())},
                 {"backend", name(report.backend)},
                 {"safety_checked", report.backend == Backend::kSimulator},
                 {"modelled", report.modelled},
                 {"shard", report.shard},
                 {"seconds", report.seconds},
                 {"cases", report.cases()},
                 {"digest", fmt::format("{:016x}", report.digest)},
                 {"subjects", report.subjects},
                 {"findings", json::array()},
                 {"suppressed", json::array()},
                 {"unchecked", report.unchecked},
                 {"notes", report.notes},
                 {"devices", report.devices},
                 {"counters", report.counters},
                 {"reached", report.reached}};
  write_field(object, "variant_build", report.variant_build);
  write_field(object, "seed", report.seed);
  write_field(object, "program_exit_code", report.program_failure);
  for (const auto& [index, entry] : report.case_digests) {
    object["case_digests"].push_back({{"case", index},
                                      {"verdict", name(entry.outcome)},
                                      {"trace", fmt::format("{:016x}", entry.trace)},
                                      {"digest", fmt::format("{:016x}", entry.outputs)}});
  }
  for (const Finding& finding : report.findings) {
    object[finding.suppressed ? "suppressed" : "findings"].push_back(finding);
  }
  if (report.tests_variant()) {
    json& variant = object["variant"];
    variant = {{"promises", report.variant.promises}, {"traits", report.variant.traits}};
    write_field(variant, "tried", report.variant.tried);
    write_field(variant, "accepted", report.variant.accepted);
    for (const PromiseVerdict& row : promise_verdicts(report)) {
      variant["verdicts"][row.promise] = row.verdict;
    }
  }
  if (const Fraction run = lines_run(report.coverage); run.whole > 0) {
    object["coverage"] = {
        {"lines", run.whole}, {"lines_run", run.part}, {"files", report.coverage}};
  }
  for (const RankedKernel& kernel : ranked(report.profile))
    object["profile"].push_back(kernel_fields(kernel));
  return json_text(object, 1) + '\n';
}

Report from_json(std::string_view text) {
  try {
    return read_fields(json::parse(text));
  } catch (const std::exception& error) {
    throw std::invalid_argument(fmt::format("not a lockstep report: {}", error.what()));
  }
}

}  // namespace lockstep::report
