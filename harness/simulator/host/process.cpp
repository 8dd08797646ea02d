#include "harness/simulator/host/process.h"

#include <fmt/core.h>
#include <pthread.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "harness/simulator/host/calls/loaded_files.h"
#include "harness/simulator/host/calls/thread_state.h"
#include "harness/simulator/host/teardown.h"
#include "harness/simulator/host/watch/interception.h"
#include "harness/simulator/host/work/profiling.h"

namespace lockstep::sim::host {
namespace {

constexpr std::chrono::milliseconds kSilence{250};

__attribute__((constructor)) void begin() { want_whole_stacks(control::current_run() != nullptr); }

// This runs after the destructors of the program and of every library that links to CUDA.
__attribute__((destructor)) void finish() {
  if (Gate::held_by_this_thread()) return;  // The journal stays unfinished, which is no pass.
  const std::scoped_lock lock(Process::get().gate);
  Process::get().on_exit();
}

// The program's signals belong to its own threads.
void start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGTRAP);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(std::move(body)).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

Process& Process::get() {
  static Process& process = *new Process;
  return process;
}

Process::Process() {
  memory.on_host_buffer_made = intercept_uses_of;
  static thread_local bool locked = false;
  pthread_atfork(
      [] {
        locked = !Gate::held_by_this_thread();
        if (locked) get().gate.lock();
      },
      [] {
        if (locked) get().gate.unlock();
      },
      [] {
        get().forked_ = get().machine_.has_value();
        if (locked && get().forked_) get().machine_->performer.watch().let_go();
        get().reported_from_child_.clear();
        get().settling_ = false;
        if (locked) get().gate.unlock();
      });
}

void Process::start() {
  if (std::exchange(forked_, false)) ledger.disown();
  control::Settings settings;
  if (control::current_run() != nullptr) {
    ledger.open_journal(control::current_run());
    settings = control::read_settings(control::current_run());
  }
  wants_coverage_ = settings.collect_coverage;
  ledger.profiling = settings.collect_profile ? std::make_shared<Profiling>(nullptr) : nullptr;
  reset(settings);
}

Machine& Process::machine() {
  if (!machine_ || (forked_ && !initialised_)) start();
  if (this_thread().machine_number != machine_number_) {
    this_thread() = {.machine_number = machine_number_, .id = ++thread_count_};
  }
  return *machine_;
}

void Process::reset(const control::Settings& settings) {
  control::validate(settings);
  if (machine_) machine_->queue.wait_for_other_threads();
  machine_.reset();
  memory.reset(settings.junk_seed);
  registry.reset_variables();
  ledger.findings().set_strict(settings.strict);
  ++machine_number_;
  machine_.emplace(settings, gate, memory, registry, ledger);
  if (serves_framework_) serve_framework();
}

void Process::serve_framework() {
  serves_framework_ = true;
  registry.list_only_used_code();
  if (!machine_) return;
  machine_->settings.for_framework = true;
  machine_->note_if_idle();
  machine_->settings.stream_policy = control::StreamPolicy::kEager;
}

control::Counters Process::counters() {
  control::Counters all = machine().counters;
  machine().performer.add_to(all);
  return all;
}

Coverage Process::coverage(const void* except_beside) {
  try {
    return registry.coverage(machine().card.spec().capability, except_beside);
  } catch (const ptx::Error& error) {
    ledger.add_unchecked(fmt::format("no coverage: {}", error.what()));
  }
  return {};
}

void Process::unload(Binary& binary) {
  try {
    // Kernels that never ran count too, and soon their code will be gone.
    if (wants_coverage_ && !forked_ && registry.lists(binary))
      binary.lines(machine_->card.spec().capability);
  } catch (const ptx::Error& error) {
    ledger.add_unchecked(fmt::format("no coverage: {}", error.what()));
  }
  registry.unload(binary);
}

void Process::watch_host_functions() {
  if (watching_ || !machine_->queue.has_host_functions()) return;
  watching_ = true;
  start_thread([this] { run_host_functions_when_wanted(); });
}

void Process::watch_for_quiet() {
  if (!machine_->settings.is_server || std::exchange(settling_, true)) return;
  start_thread([this] { settle_whenever_quiet(); });
}

void Process::settle_whenever_quiet() {
  std::optional<uint64_t> seen;
  std::optional<uint64_t> settled;
  while (true) {
    std::this_thread::sleep_for(kSilence);
    const std::scoped_lock lock(gate);
    if (!settling_) return;
    const uint64_t queued = machine_->operations_queued;
    if (std::exchange(seen, queued) != queued || settled == queued) continue;
    machine_->drain_unseen();
    if (!machine_->queue.is_empty() || machine_->operations_queued != queued) continue;
    settled = queued;
    ledger.flush();
    ledger.journal().settle(counters());
    machine_->note_if_idle();
  }
}

void Process::run_host_functions_when_wanted() {
  const std::scoped_lock lock(gate);
  const auto activity = [&] { return std::pair(machine_number_, machine_->counters.api_calls); };
  auto before = activity();
  for (int busy_turns = 0; machine_->queue.has_host_functions(); before = activity()) {
    if (gate.wait_for(kSilence, [&] { return machine_->queue.has_polled_host_function(); })) {
      machine_->queue.run_polled_host_function();
    } else if (activity() == before || ++busy_turns % 8 == 0) {
      // A host that keeps calling CUDA about other things may be waiting for one too.
      machine_->queue.run_host_functions();
    }
    ledger.write_new_findings();
  }
  watching_ = false;
}

// Such a child often ends with _exit, so its journal is finished at once.
void Process::report_from_forked_child(Finding finding) {
  if (!reported_from_child_.insert(finding.severity).second) return;
  ledger.disown();
  if (control::current_run() != nullptr) ledger.open_journal(control::current_run());
  ledger.findings().add(std::move(finding));
  ledger.flush();
  if (ledger.has_journal()) ledger.journal().finish({}, {}, {});
}

// A program may open a real driver by its path. It finds no device there, and may skip its work.
void Process::report_other_drivers() {
  const auto folder_of = [](const LoadedFile& file) {
    std::error_code ignored;
    return std::filesystem::canonical(file.path, ignored).parent_path();
  };
  for (const LoadedFile& file : loaded_files()) {
    if (file.name().starts_with("libcuda.so") &&
        folder_of(file) != folder_of(*file_holding(&kSilence))) {
      machine().ledger.add_unchecked(fmt::format(
          "the driver {} was loaded by its path, and the simulator cannot see its use", file.path));
    }
  }
}

void Process::on_exit() {
  settling_ = false;
  if (forked_) return;
  if (control::current_run() != nullptr) report_other_drivers();
  if (!machine_) return;
  Machine& last = machine();
  last.pageable_copies.on_exit();
  last.performer.on_exit();
  if (!last.queue.drain()) {
    ledger.add_unchecked("the program ended while a host function ran, so later work never did");
  }
  // A refusal may have cut the program short.
  if (ledger.has_journal() && !ledger.has_unchecked() && !serves_framework_) check_leaks(last);
  ledger.flush();
  if (!ledger.has_journal()) return;
  if (ledger.profiling)
    ledger.journal().profile(std::exchange(ledger.profiling, nullptr)->profiler().profile());
  ledger.journal().finish(counters(), registry.kernel_names(),
                          wants_coverage_ ? coverage() : Coverage{});
}

}  // namespace lockstep::sim::host

// The linker sends our own statics' destructors here, to be dropped.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
