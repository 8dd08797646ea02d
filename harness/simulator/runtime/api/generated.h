// Between the runtime and the source that the build generates from the toolkit's own libcudart.
#pragma once

#include <span>

namespace lockstep::sim::runtime {

struct ErrorText {
  int code;
  const char* name;
  const char* description;
};

std::span<const ErrorText> error_texts();

// What each export that we lack does: it leaves the run undecided, and returns an error.
int unsupported_call(const char* name);

}  // namespace lockstep::sim::runtime
