#include "harness/simulator/runtime/loaded_files.h"

#include <dlfcn.h>
#include <elf.h>
#include <fatbinary_section.h>
#include <link.h>

#include <filesystem>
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

// The loader leaves the executable's own name empty.
std::string path_of(const char* loader_name) {
  if (*loader_name != '\0') return loader_name;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace

std::vector<std::string> loaded_files() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->push_back(path_of(object->dlpi_name));
        return 0;
      },
      &paths);
  return paths;
}

std::string file_holding(const void* address) {
  Dl_info symbol;
  link_map* object = nullptr;
  const bool found =
      dladdr1(address, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0;
  return found ? path_of(object->l_name) : "";
}

bool has_device_code(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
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
