#include "harness/simulator/runtime/executable.h"

#include <dlfcn.h>
#include <elf.h>
#include <fatbinary_section.h>
#include <link.h>

#include <cerrno>
#include <fstream>

namespace lockstep::sim::runtime {
namespace {

template <typename T>
T read_at(std::istream& file, uint64_t offset) {
  T value = {};
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace

std::string executable_name() { return program_invocation_short_name; }

bool lies_in_executable(const void* address) {
  Dl_info symbol;
  link_map* object = nullptr;
  return dladdr1(address, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 &&
         object->l_prev == nullptr;
}

bool executable_has_device_code() {
  std::ifstream file("/proc/self/exe", std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const uint64_t names = section(header.e_shstrndx).sh_offset;
  for (uint64_t index = 0; index < header.e_shnum && file; ++index) {
    file.seekg(static_cast<std::streamoff>(names + section(index).sh_name));
    std::string name;
    std::getline(file, name, '\0');
    if (name == FATBIN_CONTROL_SECTION_NAME) return true;
  }
  return false;
}

}  // namespace lockstep::sim::runtime
