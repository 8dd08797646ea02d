#include "harness/verdict/names.h"

namespace lockstep {

std::string qualified_name(const std::string& signature) {
  std::string name;
  int depth = 0;
  for (const char letter : signature) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) name += letter;
    if ((letter == '>' || letter == ')') && depth > 0) --depth;
  }
  if (name.ends_with(" const")) name.erase(name.rfind(' '));
  return name.substr(name.rfind(' ') + 1);
}

std::string short_name(const std::string& signature) {
  const std::string name = qualified_name(signature);
  return name.substr(name.rfind(':') + 1);
}

std::string brief_name(const std::string& signature) {
  constexpr size_t kLongest = 80;
  if (signature.size() <= kLongest) return signature;
  std::string name = qualified_name(signature);
  // What is left of "(anonymous namespace)::".
  for (size_t place = 0; (place = name.find("::::")) != std::string::npos;) name.erase(place, 2);
  if (name.starts_with("::")) name.erase(0, 2);
  const bool is_template = signature.find(short_name(signature) + '<') != std::string::npos;
  return name + (is_template ? "<...>(...)" : "(...)");
}

}  // namespace lockstep
