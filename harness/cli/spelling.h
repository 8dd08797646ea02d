// Options written back as words of a command line, for the user to paste.
#pragma once

#include <string>

#include "harness/cli/options.h"

namespace lockstep::cli {

std::string shell_quoted(const std::string& word);

// Each of these puts a space before every word, and is empty if there is none.
std::string shell_words(const std::vector<std::string>& words);
std::string device_flag(const Options& options);
// The flags that decide which trace a file stands for.
std::string import_flags(const Options& options);
// The flags that a saved trace needs to run as it did.
std::string running_flags(const Options& options);

}  // namespace lockstep::cli
