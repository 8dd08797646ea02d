// What the simulator can tell about the file of the program that it is loaded into.
#pragma once

#include <string>

namespace lockstep::sim::runtime {

std::string executable_name();
bool lies_in_executable(const void* address);
bool executable_has_device_code();

}  // namespace lockstep::sim::runtime
