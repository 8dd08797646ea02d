// Other people's files, given as people give them.
#include "tests/harness/cli/command_line.h"

namespace lockstep::cli {
namespace {

using testing::AllOf;

class Files : public CommandLine {
 protected:
  Files() { std::ofstream("rows.csv") << "num_prefill_tokens,num_decode_tokens\n9,2\n20,3\n"; }

  // Gives a file, then pipes it through the command in the refusal.
  static Result follow_advice(const std::string& file, const std::string& end = "") {
    Result refused = shell("lockstep replay " + file);
    const size_t start = refused.output.find("jq -c");
    if (refused.code != 2 || start == std::string::npos) return refused;
    const size_t length = refused.output.find(end.empty() ? "\n" : end, start) - start;
    return shell(fmt::format("cat {} | {}{}", file, refused.output.substr(start, length),
                             end.empty() ? "" : " | lockstep replay -"));
  }
};

TEST_F(Files, PipedAndGzippedTracesGiveTheSameDigest) {
  ASSERT_THAT(shell("lockstep replay rows.csv"), Ends(0, "PASS"));
  const uint64_t digest = saved().digest;
  for (const char* script : {"cat rows.csv | lockstep replay -",
                             "lockstep replay <(gzip <rows.csv)", "lockstep replay - <rows.csv"}) {
    EXPECT_THAT(shell(script), Ends(0, "PASS")) << script;
    EXPECT_EQ(saved().digest, digest) << script;
  }
  EXPECT_THAT(shell("sed s/20/x/ rows.csv | lockstep replay -"),
              Ends(2, "/dev/stdin:3: num_prefill_tokens is \"x\""));
  EXPECT_THAT(shell("mkfifo named; lockstep replay named"), Ends(2, "give a pipe as -"));
}

TEST_F(Files, TheAdviceForShareGptWorks) {
  const std::string chat =
      R"({"id": "a", "conversations": [{"from": "human", "value": "Why is that?"},
      {"from": "gpt", "value": "Because."}]})";
  std::ofstream("list.json") << "[\n" << chat << R"(, {"conversations": []}])";
  EXPECT_THAT(follow_advice("list.json"), Ends(0, "PASS"));
  ASSERT_THAT(shell("jq -c '.[]' list.json >lines.json"), Ends(0, ""));
  EXPECT_THAT(follow_advice("lines.json"), Ends(0, "PASS"));
}

TEST_F(Files, TheAdviceForLargeResultsAndIndentedTracesWorks) {
  std::ofstream("results.json")
      << R"({"input_lens": [9], "output_lens": [2], "generated_texts": [")"
      << std::string(17 << 20, 'a') << R"("]})";
  EXPECT_THAT(follow_advice("results.json"), Ends(0, "PASS"));
  write_scenario("trace.jsonl");
  ASSERT_THAT(shell("jq . trace.jsonl >indented.json"), Ends(0, ""));
  EXPECT_THAT(follow_advice("indented.json", " to put"), Ends(0, "PASS"));
}

TEST_F(Files, MemoryPlansWhatRunsAndBoundsTheRest) {
  std::ofstream("qwen.json") << R"({"model_type": "qwen3", "num_hidden_layers": 2})";
  EXPECT_THAT(shell("lockstep memory qwen.json --kv-cache-dtype fp8"),
              AllOf(Ends(0, "16384 bytes a token"), Ends(0, "pages of 262144 bytes")));
  std::ofstream("deepseek.json")
      << R"({"model_type": "deepseek_v3", "quantization_config": {"quant_method": "fp8"}})";
  EXPECT_THAT(shell("lockstep memory <(cat deepseek.json)"),
              AllOf(Ends(2, "70272 bytes a token"), Ends(2, "try --tensor-parallel-size 16")));
  const std::string split = "lockstep memory deepseek.json --tensor-parallel-size 16";
  EXPECT_THAT(shell(split), Ends(0, "70272 bytes a token on each of 16 devices"));
  EXPECT_THAT(shell(split + " --kv-cache-memory 50000000000"), Ends(2, "does not fit"));
  EXPECT_THAT(shell("sed -i s/fp8/hqq/ deepseek.json; " + split),
              AllOf(Ends(3, "70272 bytes a token"), Ends(3, "weights were not sized")));
}

TEST_F(Files, AQwen3CheckpointRunsWithTheReferencesBits) {
  EXPECT_THAT(shell("lockstep replay rows.csv --model '" QWEN3 "'"), Ends(0, "PASS"));
}

TEST_F(CommandLine, LoadsNoLibraryFromTheWorkingFolder) {
  EXPECT_THAT(shell("touch libz.so.1 libfmt.so.9; lockstep check transfer --cases 1"),
              Ends(0, "PASS"));
}

}  // namespace
}  // namespace lockstep::cli
