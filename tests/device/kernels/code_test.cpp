// Reads the PTX that ships in the device path's libraries.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "harness/simulator/ptx/fat_binary.h"

namespace lockstep::device {
namespace {

using sim::ptx::Image;

std::vector<Image> shipped_images() {
  // A fat binary's magic number, version and header size.
  const std::string header("\x50\xED\x55\xBA\x01\x00\x10\x00", 8);
  std::vector<Image> images;
  for (const char* path : {KERNELS_ARCHIVE, RUNTIME_ARCHIVE}) {
    std::ostringstream file;
    file << std::ifstream(path, std::ios::binary).rdbuf();
    const std::string archive = file.str();
    for (size_t at = archive.find(header); at != std::string::npos;
         at = archive.find(header, at + 1)) {
      for (const int architecture : {80, 90}) {
        const auto image =
            sim::ptx::extract_image(sim::ptx::fat_binary_at(&archive[at]), architecture);
        if (image) images.push_back(*image);
      }
    }
  }
  return images;
}

// Each distinct word, with a dot after it so that every modifier stands between two.
std::set<std::string> words_of(std::string text) {
  for (char& c : text) c = c == ';' || c == '{' || c == '}' ? ' ' : c;
  std::set<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.insert(word + ".");
  return words;
}

bool leaves_bits_to_the_compiler(const std::string& word) {
  const auto has = [&](const char* part) { return word.find(part) != std::string::npos; };
  if (has(".approx.") || has(".ftz.") || has(".full.")) return true;
  static const std::set<std::string> kRounding = {"add", "sub", "mul", "mad",
                                                  "fma", "div", "rcp", "sqrt"};
  const bool is_float = has(".f16") || has(".bf16") || has(".f32") || has(".f64");
  return is_float && kRounding.contains(word.substr(0, word.find('.'))) && !has(".rn.");
}

TEST(KernelCode, TheCheckKnowsLooseArithmeticWhenItSeesIt) {
  for (const auto& word : words_of("add.f32;{mul.f16x2 }ex2.approx.f32 max.ftz.f32 div.full.f32")) {
    EXPECT_TRUE(leaves_bits_to_the_compiler(word)) << word;
  }
  for (const auto& word : words_of("add.rn.f32 add.s32 max.f32 cvt.rmi.f32.f32")) {
    EXPECT_FALSE(leaves_bits_to_the_compiler(word)) << word;
  }
}

TEST(KernelCode, EveryFloatOperationNamesItsRoundingAndNoneApproximates) {
  std::set<std::string> words;
  for (const Image& image : shipped_images()) words.merge(words_of(image.text));
  for (const char* proof :
       {"fma.rn.f32.", "sqrt.rn.f32.", "cvt.rni.u64.f32.", "cvt.rpi.f32.f32."}) {
    EXPECT_TRUE(words.contains(proof)) << "the PTX that holds " << proof << " was not found";
  }
  for (const std::string& word : words) EXPECT_FALSE(leaves_bits_to_the_compiler(word)) << word;
}

TEST(SlowKernelCode, PtxasSpillsNothingOnEitherArchitecture) {
  const std::string path = testing::TempDir() + "lockstep-" + std::to_string(getpid()) + ".ptx";
  const std::vector<Image> images = shipped_images();
  ASSERT_FALSE(images.empty());
  for (const Image& image : images) {
    std::ofstream(path) << image.text;
    const std::string command = "'" PTXAS
                                "' --warn-on-spills --warning-as-error -o /dev/null -arch=sm_" +
                                std::to_string(image.architecture) + " '" + path + "'";
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace lockstep::device
