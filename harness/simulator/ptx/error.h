#pragma once

#include <stdexcept>

namespace lockstep::sim::ptx {

// A fat binary or PTX text that is malformed or past a limit. The message says where and why.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace lockstep::sim::ptx
