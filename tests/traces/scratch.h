// Files for a test to read, in a folder of its own.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "traces/error.h"

namespace lockstep::traces {

class ScratchTest : public testing::Test {
 public:
  ~ScratchTest() override { std::filesystem::remove_all(folder_); }

 protected:
  ScratchTest() {
    std::string pattern = testing::TempDir() + "lockstep-XXXXXX";
    folder_ = std::filesystem::canonical(mkdtemp(pattern.data()));
  }

  std::filesystem::path write(const std::string& name, const std::string& content) {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << content;
    return folder_ / name;
  }

  std::filesystem::path folder_;
};

// The message of the InputError that `read` throws.
template <typename Read>
std::string refusal(const Read& read) {
  try {
    read();
  } catch (const InputError& error) {
    return error.what();
  }
  return "it was accepted";
}

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, testing::HasSubstr(from));
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace lockstep::traces
