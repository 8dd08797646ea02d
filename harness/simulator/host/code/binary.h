#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/simulator/exec/module.h"
#include "harness/simulator/host/code/cubin.h"
#include "harness/verdict/verdict.h"

namespace lockstep::sim::host {

// Each context has its own copy of a module, and each architecture may have its own PTX.
struct Target {
  int architecture = 0;
  int device = 0;
  int context = 0;  // its number

  auto operator<=>(const Target&) const = default;
};

// The device code of one translation unit: a fat binary, a cubin or PTX. Nothing is parsed until it
// is needed, so that code which is never used never makes a run undecided.
class Binary {
 public:
  // One that nvcc embedded, in the file `file`. It is read in place, until `unload`.
  Binary(DeviceMemory& memory, const void* wrapper, std::string file);
  // One that the program handed over.
  Binary(DeviceMemory& memory, std::string image, unsigned most_registers);

  // The extent of the image that starts at `first`. Throws ptx::Error.
  static std::string_view image_at(const void* first);

  // These throw Unsupported. `wanted` is for its message: "kernel scale".
  Module& module(Target target, const std::string& wanted);
  KernelResources resources_of(const std::string& kernel, int architecture);
  uint32_t spilled_bytes_of(const std::string& kernel, int architecture);

  // Nothing if it is all machine code for other cards, whose kernels cannot be listed.
  std::optional<std::vector<std::string>> kernel_names(Target target);
  // Each source line of its kernels, with a count of 0. Throws ptx::Error.
  const Coverage& lines(int architecture);
  void add_executions(Coverage& coverage) const;
  void reset_variables();
  // Frees the variables of one context's copy, or of all. No queued work may be left to use them.
  void drop_copies(std::optional<int> context);
  // Its modules stay, since queued work may outlive its library.
  void unload();

  [[nodiscard]] const std::string& file() const { return file_; }
  [[nodiscard]] bool was_used() const { return !modules_.empty() || !dropped_.empty(); }
  // Whether it is PTX that no assembler is known to have accepted.
  [[nodiscard]] bool is_bare_ptx() const;

  // A module belongs to the context that loaded it, and a library to none.
  std::optional<int> owner;

 private:
  [[nodiscard]] std::string_view image() const;
  [[nodiscard]] std::optional<Cubin> cubin_for(int architecture) const;
  [[nodiscard]] std::string ptx_for(int architecture) const;

  DeviceMemory& memory_;
  const void* wrapper_ = nullptr;
  std::string file_;
  std::string own_image_;
  unsigned most_registers_ = 0;
  std::map<Target, std::unique_ptr<Module>> modules_;
  std::vector<std::unique_ptr<Module>> dropped_;  // for their coverage
  Module::ManagedVariables managed_;
  std::map<int, std::map<std::string, KernelResources>> resources_;  // by architecture
  std::map<int, Coverage> lines_;
};

}  // namespace lockstep::sim::host
