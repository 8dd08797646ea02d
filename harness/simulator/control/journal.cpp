#include "harness/simulator/control/journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "harness/simulator/control/descriptor.h"
#include "harness/simulator/control/run_address.h"
#include "harness/verdict/json.h"
#include "harness/verdict/json_fields.h"

namespace lockstep::sim::control {
namespace {

using nlohmann::json;

constexpr int kUndecidedExitCode = 3;

__attribute__((constructor)) void remember_run() { current_run(); }

std::vector<uint64_t*> totals_of(Counters& c) {
  std::vector totals = {&c.api_calls,       &c.thread_instructions,  &c.launches,
                        &c.graph_launches,  &c.graph_instantiations, &c.synchronisations,
                        &c.streams_created, &c.modelled_launches,    &c.warp_instructions};
  for (MemoryCounters* m : {&c.device, &c.pinned}) {
    totals.insert(totals.end(), {&m->allocations, &m->frees, &m->live_bytes, &m->peak_bytes});
  }
  for (Transfers* t : {&c.uploads.pinned, &c.uploads.pageable, &c.downloads.pinned,
                       &c.downloads.pageable, &c.device_copies, &c.host_copies, &c.memsets}) {
    totals.insert(totals.end(), {&t->calls, &t->bytes});
  }
  return totals;
}

std::string record(const char* type, const std::string& process, json fields) {
  fields["record"] = type;
  fields["process"] = process;
  return json_text(fields) + '\n';
}

// One write, so that the records of several processes do not mix.
void append_to(const char* path, std::string_view text) {
  const Descriptor file(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
  std::ignore = write(file.get(), text.data(), text.size());
}

json end_fields(Counters& counters, const std::vector<std::string>& kernels,
                const Coverage& coverage) {
  json end = {{"kernels", kernels}, {"runs", counters.kernels}, {"coverage", coverage}};
  for (const uint64_t* total : totals_of(counters)) end["totals"].push_back(*total);
  return end;
}

void add_end(const json& end, Journals& all) {
  size_t index = 0;
  for (uint64_t* total : totals_of(all.counters)) {
    *total += end.at("totals").at(index++).get<uint64_t>();
  }
  all.kernels.merge(end.at("kernels").get<std::set<std::string>>());
  for (const auto& [kernel, runs] : end.at("runs").get<std::map<std::string, uint64_t>>()) {
    all.counters.kernels[kernel] += runs;
  }
  for (const auto& [file, lines] : end.at("coverage").get<Coverage>()) {
    for (const auto& [line, executions] : lines) all.coverage[file][line] += executions;
  }
}

}  // namespace

const char* current_run() {
  // A copy, since a program that sets its title overwrites its first environment.
  static const char* const run = [] {
    const char* value = std::getenv(kRunVariable);
    return value == nullptr ? nullptr : strdup(value);
  }();
  return run;
}

Settings read_settings(const std::string& run) {
  return with_changes({}, RunAddress(run).settings());
}

JournalWriter::JournalWriter(std::string run, const std::string& program)
    : run_(std::move(run)),
      process_(fmt::format("{:020}-{}", std::chrono::steady_clock::now().time_since_epoch().count(),
                           getpid())) {
  if (send(record("start", process_, {{"program", program}, {"pid", getpid()}}))) return;
  if (RunAddress(run_).signal_distress()) return;
  std::fprintf(stderr, "lockstep simulator: %s cannot reach `lockstep sim`, so it is stopped\n",
               program.c_str());
  _exit(kUndecidedExitCode);
}

bool JournalWriter::send(const std::string& record) {
  undelivered_ += record;
  const int programs_errno = errno;
  if (const char* copy = std::getenv(kJournalCopyVariable)) append_to(copy, record);
  if (RunAddress(run_).deliver(undelivered_)) undelivered_.clear();
  errno = programs_errno;
  return undelivered_.empty();
}

void JournalWriter::finding(size_t index, const Finding& finding) {
  send(record("finding", process_, {{"index", index}, {"finding", finding}}));
}

void JournalWriter::unchecked(const std::string& what) {
  send(record("unchecked", process_, {{"what", what}}));
}

void JournalWriter::fault(const std::string& operation) {
  send(record("fault", process_, {{"operation", operation}}));
}

void JournalWriter::own_failure() { send(record("own-failure", process_, json::object())); }

void JournalWriter::set_idle(bool is_idle) {
  send(record("idle", process_, {{"is_idle", is_idle}}));
}

void JournalWriter::profile(const Profile& profile) {
  send(record("profile", process_, {{"kernels", profile}}));
}

void JournalWriter::settle(Counters counters) {
  send(record("settled", process_, end_fields(counters, {}, {})));
}

void JournalWriter::finish(Counters counters, const std::vector<std::string>& kernels,
                           const Coverage& coverage) {
  send(record("end", process_, end_fields(counters, kernels, coverage)));
}

void Journals::read(std::string_view lines) {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    try {
      read_record(line);
    } catch (const std::exception&) {
      gaps.insert("part of what a process reported was cut off or damaged");
    }
  }
}

void Journals::read_record(std::string_view line) {
  const json fields = json::parse(line);
  const auto text = [&](const char* key) { return fields.at(key).get<std::string>(); };
  const std::string type = text("record");
  if (type == "escaped") {
    gaps.insert(escaped_program(text("program"), text("how")));
    return;
  }
  Process& process = processes_[text("process")];
  if (type == "start") {
    process.program = text("program");
    fields.at("pid").get_to(process.pid);
  } else if (type == "finding") {
    auto finding = fields.at("finding").get<Finding>();
    const auto [known, is_new] = process.findings.try_emplace(fields.at("index"));
    finding.case_index = is_new ? current_case : known->second.case_index;
    known->second = std::move(finding);
  } else if (type == "unchecked") {
    unchecked.insert(text("what"));
  } else if (type == "fault") {
    faults.push_back(text("operation"));
  } else if (type == "own-failure") {
    has_own_failure = true;
  } else if (type == "idle") {
    fields.at("is_idle").get_to(process.is_idle);
  } else if (type == "profile") {
    add_profile(profile, fields.at("kernels").get<Profile>());
  } else if (type == "settled") {
    process.settled = line;
  } else if (type == "end") {
    add_end(fields, *this);
    process.ended = true;
  } else {
    throw std::invalid_argument(type);
  }
}

std::vector<Finding> Journals::findings() const {
  std::vector<Finding> all;
  for (const auto& [name, process] : processes_) {
    for (const auto& [index, finding] : process.findings) all.push_back(finding);
  }
  return all;
}

std::vector<std::string> Journals::unfinished_programs() const {
  std::vector<std::string> programs;
  for (const auto& [name, process] : processes_) {
    if (!process.ended && !process.is_idle && !process.is_accepted) {
      programs.push_back(process.program);
    }
  }
  return programs;
}

bool Journals::is_open(pid_t pid) const {
  return std::ranges::any_of(processes_, [&](const auto& named) {
    return named.second.pid == pid && !named.second.ended;
  });
}

void Journals::check_is_seen(const Descendant& process) {
  if (is_open(process.pid) || !uses_cuda_unsimulated(process.pid)) return;
  gaps.insert(escaped_program(process.name,
                              "a statically linked or Go program started it without LD_PRELOAD"));
}

void Journals::accept_idle_processes() {
  for (auto& [name, process] : processes_) process.is_accepted = process.is_idle;
}

void Journals::count_settled_processes() {
  for (const auto& [name, process] : processes_) {
    if (!process.ended && !process.settled.empty()) add_end(json::parse(process.settled), *this);
  }
}

std::string escaped_program(std::string_view program, std::string_view how) {
  return fmt::format("{} ran without the simulator, since {}", program, how);
}

}  // namespace lockstep::sim::control
