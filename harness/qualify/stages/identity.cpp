// What the device says of itself and of our kernels.
#include <cxxabi.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <set>

#include "attribute_names.h"
#include "device/kernels/cuda_error.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/ptx/kernel_text.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"
#include "harness/simulator/control/control.h"
#include "harness/simulator/control/descriptor.h"
#include "harness/simulator/ptx/fat_binary.h"

namespace lockstep::qualify {
namespace {

using device::check;

// These place a card in one machine.
bool is_private(std::string_view name) { return contains(name, "PCI") || name.ends_with("_ID"); }

bool has_any(std::string_view name, std::string_view parts) {
  return std::ranges::any_of(split(parts),
                             [&](std::string_view part) { return contains(name, part); });
}

// The host, its driver or its administrator decides these.
bool is_of_the_host(std::string_view name) {
  return has_any(name,
                 "EXEC_TIMEOUT COMPUTE_MODE ECC_ TCC_ MULTI_GPU HOST_ PAGEABLE MANAGED_ACCESS "
                 "DIRECT_MANAGED NUMA RDMA DMA_BUF HANDLE_TYPE MULTICAST MPS_ REMOTE_WRITES CIG_ "
                 "COMPRESS INTEROP");
}

// These differ among the boards that have one chip, such as an H100 PCIe and an H200.
bool is_of_the_board(std::string_view name) {
  return has_any(name,
                 "CLOCK_RATE BUS_WIDTH L2_CACHE MULTIPROCESSOR_COUNT ENGINE_COUNT POLICY_WINDOW");
}

bool is_simulated_board(const Card& card) {
  return card.name == "NVIDIA H100 80GB HBM3" || card.name == "NVIDIA A100-SXM4-80GB";
}

Observation observe_attributes(const Context& /*context*/) {
  Observation seen;
  std::set<int> asked;
  for (const auto& [name, number] : kAttributeNames) {
    int value = 0;
    if (!asked.insert(number).second || is_private(name)) continue;
    if (cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(number), 0) == cudaSuccess) {
      seen.facts[std::string(name)] = std::to_string(value);
    }
  }
  return seen;
}

void compare_attributes(const Observation& recorded, const Context& context, Comparison& result) {
  const Card& card = context.card;
  if (!model_of(card)) throw Unobserved("the simulator has no such card");
  // With the count of multiprocessors that the simulator itself believes in.
  sim::control::simulator()->reset({.model = *model_of(card)});
  Facts theirs = recorded.facts;
  Facts ours = observe_attributes(context).facts;
  if (!card.is_rehearsal) {
    for (const auto& [name, value] : recorded.facts) {
      if (!ours.contains(name)) ++result.remarks["attributes are unknown to the simulator"];
      if (ours.contains(name) && is_of_the_board(name) && !is_simulated_board(card)) {
        result.remarks["attributes belong to another board than the simulator's"] +=
            ours.erase(name);
      }
    }
    std::erase_if(ours, [](const auto& entry) { return is_of_the_host(entry.first); });
    std::erase_if(theirs, [&](const auto& entry) { return !ours.contains(entry.first); });
  }
  compare_facts(theirs, ours, result);
}

Observation observe_driver(const Context& /*context*/) {
  int driver = 0;
  int runtime = 0;
  cudaDeviceProp properties{};
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  check(cudaRuntimeGetVersion(&runtime), "ask for the runtime's version");
  check(cudaGetDeviceProperties(&properties, 0), "ask what the device is");
  return {.kept = {{"driver", std::to_string(driver)},
                   {"runtime", std::to_string(runtime)},
                   {"memory in MiB", std::to_string(properties.totalGlobalMem >> 20)}}};
}

std::string addresses_ptx() {
  return kernel_text(R"(
    .shared .align 4 .b8 small[12]; .shared .align 1024 .b8 aligned[16];
    mov.u32 %r0, small; mov.u32 %r1, aligned; mov.u32 %r2, dynamic; mov.u32 %r3, %dynamic_smem_size;
    st.volatile.shared.b32 [small], 0; st.volatile.shared.b32 [aligned], 0;
    st.global.v4.b32 [%buffer], {%r0, %r1, %r2, %r3};)",
                     Target::kSm80, ".extern .shared .align 16 .b8 dynamic[];");
}

// Blocks on a multiprocessor, for each size of block.
std::string occupancies(const void* kernel, size_t dynamic_bytes) {
  std::vector<int> counts;
  for (const int threads : {32, 96, 128, 256, 1024}) {
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&counts.emplace_back(), kernel, threads,
                                                        dynamic_bytes),
          "ask for a kernel's occupancy");
  }
  return fmt::format("{}", fmt::join(counts, " "));
}

Observation observe_addresses(const Context& /*context*/) {
  std::array<uint32_t, 4> words{};
  uintptr_t buffer = 0;
  LoadedKernel(addresses_ptx())
      .run({.threads = 1, .dynamic_shared_bytes = 100}, bytes_of(words),
           [&](std::byte* place) { buffer = reinterpret_cast<uintptr_t>(place); });
  return {.facts = {{"a buffer's address modulo 256", std::to_string(buffer % 256)},
                    {"an aligned array's address modulo 1024", std::to_string(words[1] % 1024)},
                    {"dynamic memory's address modulo 16", std::to_string(words[2] % 16)},
                    {"%dynamic_smem_size", std::to_string(words[3])}},
          .kept = {{"shared addresses", to_hex(Words(words.begin(), words.begin() + 3))}}};
}

Observation observe_occupancy(const Context& /*context*/) {
  const LoadedKernel kernel(kernel_text("", Target::kSm80));
  Observation seen;
  for (const size_t bytes : {0, 1, 4000, 6272, 6273, 20'000, 49'152}) {
    seen.facts[fmt::format("the occupancy with {} bytes", bytes)] =
        occupancies(kernel.handle(), bytes);
  }
  return seen;
}

// The runtime cannot list the kernels that it has registered, so they are loaded again.
std::vector<std::string> own_fat_binaries() {
  const sim::control::Descriptor file(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                elf_end);
  size_t names = 0;
  if (elf_getshdrstrndx(elf.get(), &names) != 0)
    throw Unobserved("lockstep cannot read its own file");
  std::vector<std::string> binaries;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    gelf_getshdr(section, &header);
    if (std::string_view(elf_strptr(elf.get(), names, header.sh_name)) != ".nv_fatbin") continue;
    const Elf_Data& data = *elf_getdata(section, nullptr);
    for (std::span rest(static_cast<const std::byte*>(data.d_buf), data.d_size); !rest.empty();) {
      const size_t size =
          sim::ptx::is_fat_binary(rest) ? sim::ptx::fat_binary_at(rest.data()).size() : 0;
      if (size != 0) binaries.emplace_back(reinterpret_cast<const char*>(rest.data()), size);
      rest = rest.subspan(std::max<size_t>(size, 1));
    }
  }
  return binaries;
}

// A mangled name has a hash of its file's path.
std::string name_of_kernel(const void* kernel) {
  const char* mangled = nullptr;
  check(cudaFuncGetName(&mangled, kernel), "ask for a kernel's name");
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return name ? replaced(replaced(name.get(), "lockstep::", ""), "(anonymous namespace)::", "")
              : mangled;
}

Observation observe_kernels(const Context& context) {
  Observation seen;
  for (const std::string& binary : own_fat_binaries()) {
    const auto library = load_library(binary.data());
    unsigned count = 0;
    check(cudaLibraryGetKernelCount(&count, library.get()), "count the kernels");
    std::vector<cudaKernel_t> kernels(count);
    if (count > 0)
      check(cudaLibraryEnumerateKernels(kernels.data(), count, library.get()), "list the kernels");
    for (const void* kernel : kernels) {
      context.show_progress();  // A card that has no machine code of ours must compile each.
      cudaFuncAttributes is{};
      check(cudaFuncGetAttributes(&is, kernel), "ask for a kernel's attributes");
      const std::string name = name_of_kernel(kernel);
      seen.kept[name] = fmt::format("{} registers, {} local bytes", is.numRegs, is.localSizeBytes);
      seen.facts[name] =
          fmt::format("{} threads, occupancy {}", is.maxThreadsPerBlock, occupancies(kernel, 0));
    }
  }
  return seen;
}

// Both sides read registers from the same machine code, so those differ only if the build does.
void compare_kernels(const Observation& recorded, const Context& context, Comparison& result) {
  Observation ours = observe_kernels(context);
  Facts theirs = recorded.facts;
  std::erase_if(ours.facts, [&](const auto& entry) {
    return fact(recorded.kept, entry.first) != ours.kept.at(entry.first);
  });
  std::erase_if(theirs, [&](const auto& entry) { return !ours.facts.contains(entry.first); });
  if (recorded.kept != ours.kept)
    result.unchecked.emplace_back("some kernels have changed since the recording");
  compare_facts(theirs, ours.facts, result);
}

}  // namespace

std::vector<Probe> identity_probes(const Card& /*card*/) {
  return {{.name = "attributes",
           .observe = observe_attributes,
           .compare = compare_attributes,
           .provokes_findings = true},
          {.name = "driver", .observe = observe_driver},
          {.name = "addresses", .observe = observe_addresses, .ptx = addresses_ptx},
          {.name = "occupancy", .observe = observe_occupancy},
          {.name = "kernels", .observe = observe_kernels, .compare = compare_kernels}};
}

}  // namespace lockstep::qualify
