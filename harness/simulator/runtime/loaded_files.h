// The executable and the shared libraries of this process, by their paths.
#pragma once

#include <string>
#include <vector>

namespace lockstep::sim::runtime {

std::vector<std::string> loaded_files();
std::string file_holding(const void* address);
bool has_device_code(const std::string& path);

}  // namespace lockstep::sim::runtime
