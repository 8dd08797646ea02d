// Shorter names for a demangled kernel, such as "void ns::scale<4>(float*)".
#pragma once

#include <string>

namespace lockstep::sim::control {

// "ns::scale"
inline std::string qualified_name(const std::string& signature) {
  std::string name;
  int depth = 0;
  for (const char letter : signature) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) name += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  return name.substr(name.rfind(' ') + 1);
}

// "scale"
inline std::string short_name(const std::string& signature) {
  const std::string name = qualified_name(signature);
  return name.substr(name.rfind(':') + 1);
}

}  // namespace lockstep::sim::control
