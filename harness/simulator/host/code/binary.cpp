#include "harness/simulator/host/code/binary.h"

#include <fatbinary_section.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "harness/simulator/checkers/coverage.h"
#include "harness/simulator/host/code/ptxas.h"
#include "harness/simulator/host/error.h"
#include "harness/simulator/ptx/fat_binary.h"
#include "harness/simulator/ptx/parser.h"

namespace lockstep::sim::host {
namespace {

std::span<const std::byte> raw(std::string_view text) { return std::as_bytes(std::span(text)); }

// It keeps nothing of a function but its lines, since a binary may have thousands.
Coverage lines_of(std::string_view text) {
  const ptx::Unit unit = ptx::parse_unit(text);
  std::map<uint32_t, std::set<uint32_t>> found;
  for (const ptx::Function& function : unit.functions) {
    if (function.body.empty()) continue;
    const ptx::Body body = ptx::parse_body(function);
    std::vector<bool> seen(body.locations.size());
    for (const ptx::Statement& statement : body.statements) {
      for (uint32_t at = statement.location; at < seen.size() && !seen[at];
           at = body.locations[at].inlined_at) {
        seen[at] = true;
        if (body.locations[at].line != 0)
          found[body.locations[at].file].insert(body.locations[at].line);
      }
    }
  }
  Coverage coverage;
  for (const auto& [file, lines] : found) {
    if (!unit.files.contains(file)) continue;
    auto& counts = coverage[resolve_path(unit.files.at(file))];
    for (const uint32_t line : lines) counts[line];
  }
  return coverage;
}

}  // namespace

Binary::Binary(DeviceMemory& memory, const void* wrapper, std::string file)
    : memory_(memory), wrapper_(wrapper), file_(std::move(file)) {}

Binary::Binary(DeviceMemory& memory, std::string image, unsigned most_registers)
    : memory_(memory), own_image_(std::move(image)), most_registers_(most_registers) {}

std::string_view Binary::image_at(const void* first) {
  const auto* text = static_cast<const char*>(first);
  const std::string_view magic(text, strnlen(text, sizeof(int)));
  if (is_cubin(magic)) return cubin_at(first);
  constexpr int kWrapperMagic = FATBINC_MAGIC;
  if (magic == std::string_view(reinterpret_cast<const char*>(&kWrapperMagic), sizeof(int))) {
    first = static_cast<const __fatBinC_Wrapper_t*>(first)->data;
  } else if (!ptx::is_fat_binary(raw(magic))) {
    return text;
  }
  return {static_cast<const char*>(first), ptx::fat_binary_at(first).size()};
}

std::string_view Binary::image() const {
  return wrapper_ != nullptr ? image_at(wrapper_) : own_image_;
}

std::optional<Cubin> Binary::cubin_for(int architecture) const {
  const std::string_view bytes = image();
  if (ptx::is_fat_binary(raw(bytes))) {
    std::optional<ptx::Image> entry = ptx::extract_cubin(raw(bytes), architecture);
    return entry ? std::optional(read_cubin(std::move(entry->text))) : std::nullopt;
  }
  if (!is_cubin(bytes)) return std::nullopt;
  Cubin cubin = read_cubin(std::string(bytes));
  return ptx::machine_code_runs(cubin.architecture, architecture) ? std::optional(std::move(cubin))
                                                                  : std::nullopt;
}

// Empty if there is none. A cubin's copy has no source lines, so it comes second.
std::string Binary::ptx_for(int architecture) const {
  const std::string_view bytes = image();
  if (ptx::is_fat_binary(raw(bytes))) {
    if (auto entry = ptx::extract_image(raw(bytes), architecture)) return std::move(entry->text);
  } else if (!is_cubin(bytes)) {
    const std::string_view text = bytes.substr(0, bytes.find('\0'));
    return std::string(!text.empty() && ptx::parse_unit(text).architecture <= architecture ? text
                                                                                           : "");
  }
  std::optional<Cubin> cubin = cubin_for(architecture);
  return cubin ? std::move(cubin->ptx) : "";
}

Module& Binary::module(Target target, const std::string& wanted) {
  if (const auto found = modules_.find(target); found != modules_.end()) return *found->second;
  try {
    std::string text = ptx_for(target.architecture);
    if (text.empty() && file_.ends_with("/libtorch_cuda.so")) {
      throw Unsupported{
          fmt::format(
              "PyTorch's own {} has no PTX. Only its operators can be computed in their place, "
              "and only under Python 3.11 or later, without -I, -E or -S",
              wanted),
          cudaErrorNoKernelImageForDevice};
    }
    if (text.empty()) {
      throw Unsupported{
          fmt::format("{0} has no PTX that the simulated device can run: rebuild with -gencode "
                      "arch=compute_{1},code=compute_{1}, and without -rdc{2}",
                      wanted, target.architecture,
                      wrapper_ == nullptr
                          ? "; from NVRTC, load the PTX or a cubin made with -lineinfo"
                          : ""),
          cudaErrorNoKernelImageForDevice};
    }
    // Now, since its library may be gone by the time that a launch needs to know.
    if (!resources_.contains(target.architecture)) {
      resources_[target.architecture] = cubin_for(target.architecture).value_or(Cubin{}).functions;
    }
    auto loaded = std::make_unique<Module>(std::move(text), memory_, &managed_);
    for (Allocation* variable : loaded->variables()) {
      if (!is_host_visible(variable->kind)) variable->device = target.device;
    }
    return *(modules_[target] = std::move(loaded));
  } catch (const ptx::Error& error) {
    throw Unsupported{fmt::format("the code of {} could not be read: {}", wanted, error.what()),
                      cudaErrorInvalidPtx};
  }
}

KernelResources Binary::resources_of(const std::string& kernel, int architecture) {
  KernelResources& resources = resources_.at(architecture)[kernel];
  if (resources.registers != 0) return resources;
  const Module& loaded = *modules_.lower_bound({.architecture = architecture})->second;
  return resources = assemble({loaded.text(), kernel, architecture, most_registers_});
}

uint32_t Binary::spilled_bytes_of(const std::string& kernel, int architecture) {
  KernelResources resources = resources_of(kernel, architecture);
  if (resources.local_bytes == 0) return 0;
  if (!resources.spilled_bytes) {
    // The program's own machine code may have been held to fewer registers than its PTX says.
    const Module& loaded = *modules_.lower_bound({.architecture = architecture})->second;
    resources = assemble({loaded.text(), kernel, architecture, resources.registers});
  }
  return resources.spilled_bytes.value_or(0);
}

std::optional<std::vector<std::string>> Binary::kernel_names(Target target) {
  if (modules_.contains(target) || !ptx_for(target.architecture).empty()) {
    return module(target, "a module").kernel_names();
  }
  const std::optional<Cubin> cubin = cubin_for(target.architecture);
  if (!cubin) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [name, resources] : cubin->functions) names.push_back(name);
  return names;
}

const Coverage& Binary::lines(int architecture) {
  if (!lines_.contains(architecture)) {
    const std::string text = ptx_for(architecture);
    lines_[architecture] = text.find(".file") == std::string::npos ? Coverage{} : lines_of(text);
  }
  return lines_[architecture];
}

void Binary::add_executions(Coverage& coverage) const {
  const auto add = [&](const Module& copy) {
    for (const Kernel* kernel : copy.decoded_kernels())
      add_coverage(coverage, kernel_info(*kernel));
  };
  for (const auto& [target, loaded] : modules_) add(*loaded);
  for (const auto& dropped : dropped_) add(*dropped);
}

void Binary::reset_variables() {
  for (const auto& [target, loaded] : modules_) loaded->reset_variables();
}

void Binary::drop_copies(std::optional<int> context) {
  for (auto copy = modules_.begin(); copy != modules_.end();) {
    if (copy->first.context != context.value_or(copy->first.context)) {
      ++copy;
      continue;
    }
    // The copies share their __managed__ variables, which start afresh after the last.
    if (modules_.size() == 1) copy->second->reset_variables();
    for (Allocation* variable : copy->second->variables()) {
      if (!is_host_visible(variable->kind)) DeviceMemory::free_variable(*variable);
    }
    dropped_.push_back(std::move(copy->second));
    copy = modules_.erase(copy);
  }
}

bool Binary::is_bare_ptx() const { return !is_cubin(image()) && !ptx::is_fat_binary(raw(image())); }

void Binary::unload() {
  wrapper_ = nullptr;
  own_image_ = std::string();
}

}  // namespace lockstep::sim::host
