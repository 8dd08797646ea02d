#include "harness/simulator/host/calls/call_stack.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>
#include <utility>

#include "harness/simulator/host/calls/host_symbols.h"
#include "harness/simulator/host/calls/loaded_files.h"
#include "harness/simulator/host/calls/python_stack.h"
#include "harness/simulator/host/calls/thread_state.h"

namespace lockstep::sim::host {
namespace {

// Enough to see through one helper of the user's, such as a buffer's constructor.
constexpr size_t kFramesShown = 2;

std::atomic<bool> whole_stacks_wanted = false;

bool is_system_file(const std::string& name) {
  return std::ranges::any_of(std::array{"libc.so", "libstdc++.so", "ld-linux", "libcuda.so",
                                        "libcudart.so", "liblockstep"},
                             [&](const char* start) { return name.starts_with(start); });
}

// Without debug information, only a function's name shows whose it is.
bool is_users(const HostFrame& frame) {
  constexpr std::array<std::string_view, 9> kLibraryNames = {
      "__",     "_start",     "std::",      "thrust::",  "cub::",
      "cuda::", "cudaMalloc", "cudaMemcpy", "cudaLaunch"};
  if (frame.line != 0) return !is_library_file(frame.file) && !frame.file.ends_with(".stub.c");
  return std::ranges::none_of(
      kLibraryNames, [&](std::string_view start) { return frame.function.starts_with(start); });
}

bool is_thrust_or_cub(const HostFrame& frame) {
  return std::ranges::any_of(std::array<std::string, 2>{"thrust", "cub"}, [&](const auto& name) {
    return frame.function.starts_with(name + "::") ||
           frame.file.find("/" + name + "/") != std::string::npos;
  });
}

}  // namespace

void want_whole_stacks(bool wanted) { whole_stacks_wanted = wanted; }

ReturnAddresses return_addresses(const void* caller, bool whole) {
  const auto address = reinterpret_cast<uintptr_t>(caller);
  return (whole || whole_stacks_wanted) && !thread_runs_python() ? unwind_from(address)
                                                                 : ReturnAddresses{address};
}

const CallStack& CallStack::of(std::string_view name, const ReturnAddresses& addresses) {
  if (std::vector<HostFrame> frames = python_frames(kFramesShown); !frames.empty()) {
    static std::map<std::pair<std::string, std::vector<HostFrame>>, CallStack> of_python;
    const auto [entry, is_new] = of_python.try_emplace({std::string(name), std::move(frames)});
    if (is_new) {
      entry->second.name_ = name;
      entry->second.is_from_python_ = true;
      entry->second.description_ = {entry->first.first, entry->first.second};
    }
    return entry->second;
  }
  static std::map<ReturnAddresses, std::map<std::string, CallStack, std::less<>>> known;
  auto& named = known[addresses];
  if (const auto found = named.find(name); found != named.end()) return found->second;
  CallStack& stack = named[std::string(name)];
  stack.name_ = name;
  for (const uintptr_t address : addresses) {
    // The byte before a return address belongs to the call.
    const auto file = file_holding(reinterpret_cast<const void*>(address - 1));
    if (file && !is_system_file(file->name())) {
      stack.places_.push_back({file->path, address - 1 - file->load_bias});
    }
  }
  return stack;
}

const HostCall& CallStack::describe() const {
  if (description_) return *description_;
  std::vector<HostFrame>& frames = description_.emplace(HostCall{name_}).frames;
  for (const auto& [file, offset] : places_) {
    for (HostFrame& frame : frames_at(file, offset)) {
      if (is_users(frame)) {
        frames.push_back(std::move(frame));
      } else if (frames.empty() && is_thrust_or_cub(frame)) {
        is_from_cuda_library_ = true;
      }
      if (frames.size() == kFramesShown) return *description_;
    }
  }
  return *description_;
}

bool CallStack::is_from_cuda_library() const {
  std::ignore = describe();
  return is_from_cuda_library_;
}

const CallStack* current_call_stack() {
  CurrentCall& call = this_call();
  if (call.stack == nullptr) call.stack = &CallStack::of(call.name, return_addresses(call.caller));
  return call.stack;
}

}  // namespace lockstep::sim::host
