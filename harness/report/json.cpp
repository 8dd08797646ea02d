#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "harness/report/formats.h"
#include "harness/report/promises.h"
#include "harness/report/wording.h"

namespace lockstep::sim::control {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Access, actor, action, writes, begin_byte, end_byte)
}  // namespace lockstep::sim::control

namespace lockstep::runner {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DifferenceMap, tensor, rows, columns, differing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Occupant, request, slot, position, pages)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, step, occupants)
}  // namespace lockstep::runner

namespace lockstep::variants {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, held, broken, elements, elements_needed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TraitCount, failed, passed)
}  // namespace lockstep::variants

namespace lockstep::report {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, name, cases, failed, undecided, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shard, index, count)

namespace {

// A field that holds nothing is left out.
template <typename Value>
void write(json& object, const char* key, const Value& value) {
  if (!value.empty()) object[key] = value;
}

template <typename Value>
void write(json& object, const char* key, const std::optional<Value>& value) {
  if (value) object[key] = *value;
}

template <typename Value>
void read(const json& object, const char* key, Value& value) {
  if (object.contains(key)) object[key].get_to(value);
}

template <typename Value>
void read(const json& object, const char* key, std::optional<Value>& value) {
  if (object.contains(key)) value = object[key].get<Value>();
}

json write_finding(const Finding& finding) {
  json object = {{"kind", finding.kind},
                 {"severity", finding.is_error ? "error" : "warning"},
                 {"message", finding.message},
                 {"count", finding.count}};
  write(object, "kernel", finding.kernel);
  write(object, "subject", finding.subject);
  write(object, "case", finding.case_index);
  write(object, "trace", finding.trace);
  write(object, "operations", finding.operations);
  json evidence = json::object();
  write(evidence, "accesses", finding.accesses);
  write(evidence, "frames", finding.frames);
  write(evidence, "difference", finding.difference);
  write(object, "evidence", evidence);
  return object;
}

Finding read_finding(const json& object, bool suppressed) {
  Finding finding;
  finding.suppressed = suppressed;
  object.at("kind").get_to(finding.kind);
  finding.is_error = object.at("severity") != "warning";
  object.at("message").get_to(finding.message);
  object.at("count").get_to(finding.count);
  read(object, "kernel", finding.kernel);
  read(object, "subject", finding.subject);
  read(object, "case", finding.case_index);
  read(object, "trace", finding.trace);
  read(object, "operations", finding.operations);
  const json evidence = object.value("evidence", json::object());
  read(evidence, "accesses", finding.accesses);
  read(evidence, "frames", finding.frames);
  read(evidence, "difference", finding.difference);
  return finding;
}

Report read_fields(const json& object) {
  if (object.at("version") != kReportVersion) {
    throw std::invalid_argument(fmt::format("only version {} can be read", kReportVersion));
  }
  Report report;
  object.at("command").get_to(report.command);
  object.at("lockstep").get_to(report.lockstep_version);
  report.backend = object.at("backend") == "gpu" ? Backend::kGpu : Backend::kSimulator;
  read(object, "seed", report.seed);
  object.at("shard").get_to(report.shard);
  object.at("seconds").get_to(report.seconds);
  report.digest = std::stoull(object.at("digest").get<std::string>(), nullptr, 16);
  object.at("modelled").get_to(report.modelled);
  read(object, "program_exit_code", report.program_failure);
  object.at("subjects").get_to(report.subjects);
  for (const json& item : object.at("findings"))
    report.findings.push_back(read_finding(item, false));
  for (const json& item : object.at("suppressed")) {
    report.findings.push_back(read_finding(item, true));
  }
  object.at("unchecked").get_to(report.unchecked);
  object.at("notes").get_to(report.notes);
  object.at("devices").get_to(report.devices);
  object.at("counters").get_to(report.counters);
  object.at("reached").get_to(report.reached);
  if (object.contains("variant")) {
    object["variant"].at("promises").get_to(report.variant.promises);
    object["variant"].at("traits").get_to(report.variant.traits);
  }
  if (object.contains("coverage")) object["coverage"].at("files").get_to(report.coverage);
  const auto expect = [&](const char* field, std::string_view value) {
    if (object.at(field).get<std::string>() == value) return;
    throw std::invalid_argument(fmt::format("its {} is damaged, or contradicts the rest", field));
  };
  expect("backend", name(report.backend));
  expect("digest", fmt::format("{:016x}", report.digest));
  expect("verdict", name(report.outcome()));
  return report;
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
  write(object, "seed", report.seed);
  write(object, "program_exit_code", report.program_failure);
  for (const Finding& finding : report.findings) {
    object[finding.suppressed ? "suppressed" : "findings"].push_back(write_finding(finding));
  }
  if (!report.variant.promises.empty()) {
    json& variant = object["variant"];
    variant = {{"promises", report.variant.promises}, {"traits", report.variant.traits}};
    for (const PromiseVerdict& row : promise_verdicts(report)) {
      variant["verdicts"][row.promise] = row.verdict;
    }
  }
  if (const Fraction run = lines_run(report.coverage); run.whole > 0) {
    object["coverage"] = {
        {"lines", run.whole}, {"lines_run", run.part}, {"files", report.coverage}};
  }
  return object.dump(1, ' ', false, json::error_handler_t::replace) + '\n';
}

Report from_json(std::string_view text) {
  try {
    return read_fields(json::parse(text));
  } catch (const std::exception& error) {
    throw std::invalid_argument(fmt::format("not a lockstep report: {}", error.what()));
  }
}

}  // namespace lockstep::report
