#include "harness/simulator/host/code/ptxas.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "harness/simulator/events/kernel_info.h"
#include "harness/simulator/host/error.h"
#include "harness/verdict/names.h"

namespace lockstep::sim::host {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The toolkit that built the simulator comes first, since the path may hold an older one.
std::optional<fs::path> find_ptxas() {
  std::istringstream folders(fmt::format("{}:{}/bin:{}:/usr/local/cuda/bin", LOCKSTEP_TOOLKIT_BIN,
                                         variable("CUDA_HOME"), variable("PATH")));
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path program = fs::path(folder) / "ptxas";
    if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

std::optional<fs::path> ptxas() {
  // Triton's own is the one that knows the version of PTX that Triton writes.
  if (std::string own = variable("LOCKSTEP_SIM_PTXAS"); !own.empty()) return own;
  static const std::optional<fs::path> program = find_ptxas();
  return program;
}

// A file that has no name on any disk, so that nothing is left behind however the run ends.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view text = "")
      : descriptor_(memfd_create("lockstep", MFD_CLOEXEC)) {
    std::ofstream(path(), std::ios::binary) << text;
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }
  [[nodiscard]] std::string text() const {
    std::ostringstream all;
    all << std::ifstream(path(), std::ios::binary).rdbuf();
    return all.str();
  }

 private:
  int descriptor_;
};

std::vector<std::string> flags_for(const Assembly& assembly) {
  const std::string_view ptx = assembly.ptx;
  std::string_view target = ptx.substr(std::min(ptx.find("\n.target") + 1, ptx.size()));
  target = target.substr(0, target.find('\n'));
  const bool is_specific =
      target.find(fmt::format("sm_{}a", assembly.architecture)) != std::string_view::npos;
  std::vector<std::string> flags = {
      fmt::format("--gpu-name=sm_{}{}", assembly.architecture, is_specific ? "a" : ""),
      "--entry=" + assembly.kernel, "--verbose"};
  if (target.find("debug") != std::string_view::npos) flags.emplace_back("--device-debug");
  if (assembly.most_registers != 0)
    flags.push_back(fmt::format("--maxrregcount={}", assembly.most_registers));
  return flags;
}

// The C library's own, since our hook would load the simulator into ptxas too. It is found at load,
// as dlsym must not run under the gate.
const auto kSpawn = reinterpret_cast<decltype(&posix_spawn)>(
    dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "posix_spawn"));

// Gives the cubin, which is empty after a failure, and what ptxas printed.
std::pair<std::string, std::string> run_ptxas(const fs::path& program,
                                              std::vector<std::string> words,
                                              std::string_view ptx) {
  const MemoryFile input(ptx);
  const MemoryFile output;
  const MemoryFile log;
  words.insert(words.begin(), {program, input.path(), "--output-file=" + output.path()});
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const MemoryFile* file : {&input, &output}) {
    posix_spawn_file_actions_adddup2(&actions, file->descriptor(), file->descriptor());
  }
  posix_spawn_file_actions_adddup2(&actions, log.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  char* no_variables = nullptr;
  if (kSpawn(&child, program.c_str(), &actions, nullptr, arguments.data(), &no_variables) == 0) {
    // The program may reap it first, so its status is not relied on.
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
  posix_spawn_file_actions_destroy(&actions);
  return {output.text(), log.text()};
}

// For the kernel and each function that it calls, ptxas says ", 8 bytes spill stores".
uint32_t spilled_bytes_in(const std::string& log) {
  uint32_t total = 0;
  for (size_t end = 0; (end = log.find(" bytes spill stores", end + 1)) != std::string::npos;) {
    total += std::strtoul(&log[log.rfind(',', end) + 1], nullptr, 10);
  }
  return total;
}

std::string first_complaint_in(const std::string& log) {
  std::istringstream lines(log);
  std::string line;
  while (std::getline(lines, line) && (line.starts_with("ptxas info") || line.starts_with(' '))) {
  }
  return line;
}

fs::path cache_file(const fs::path& program, const std::vector<std::string>& flags,
                    std::string_view ptx) {
  std::error_code ignored;
  const std::string recipe =
      fmt::format("{} {}", fs::file_size(program, ignored), fmt::join(flags, " "));
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(ptx.data(), ptx.size(), XXH3_64bits(recipe.data(), recipe.size()));
  fs::path folder = variable("XDG_CACHE_HOME");
  if (folder.empty() && !variable("HOME").empty()) folder = fs::path(variable("HOME")) / ".cache";
  if (folder.empty()) return {};
  return folder / fmt::format("lockstep/registers/{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

bool has_ptxas() { return ptxas().has_value(); }

KernelResources assemble(const Assembly& assembly) {
  const std::string name = brief_name(demangle(assembly.kernel));
  const std::optional<fs::path> program = ptxas();
  if (!program) {
    throw Unsupported{fmt::format(
        "the registers of kernel {} decide what a card does, and there is no ptxas to count them: "
        "put one on the path, or build with -arch=sm_{} so that the binary says",
        name, assembly.architecture)};
  }
  const std::vector<std::string> flags = flags_for(assembly);
  const fs::path cached = cache_file(*program, flags, assembly.ptx);
  KernelResources resources;
  // The full stop shows that the file was written to its end.
  if (char end = 0; std::ifstream(cached) >> resources.registers >> resources.local_bytes >>
                    resources.spilled_bytes.emplace() >> end) {
    return resources;
  }
  auto [cubin, log] = run_ptxas(*program, flags, assembly.ptx);
  if (!is_cubin(cubin)) {
    throw Unsupported{fmt::format("ptxas refuses kernel {}, so a card may not load it: {}", name,
                                  first_complaint_in(log)),
                      cudaErrorInvalidPtx};
  }
  resources = read_cubin(std::move(cubin)).functions.at(assembly.kernel);
  resources.spilled_bytes = spilled_bytes_in(log);
  std::error_code ignored;
  fs::create_directories(cached.parent_path(), ignored);
  std::ofstream(cached) << fmt::format("{} {} {} .\n", resources.registers, resources.local_bytes,
                                       *resources.spilled_bytes);
  return resources;
}

}  // namespace lockstep::sim::host
