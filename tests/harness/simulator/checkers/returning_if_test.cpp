#include "harness/simulator/checkers/barriers/returning_if.h"

#include <gtest/gtest.h>

#include <sstream>

namespace lockstep::sim {
namespace {

bool returns(const std::string& text, uint32_t line = 1, uint32_t column = 1) {
  std::istringstream source(text);
  return is_returning_if(source, line, column);
}

TEST(ReturningIf, HasAReturnInEitherArm) {
  for (const char* text :
       {"if (f(a)) return;", "if(a){x=1;return g(x);}", "if (a) x = 1; else { x = 2; return; }",
        "if (a) {\r\n  // }\r\n  puts(\"}\\\"\"); x = 1'000;\r\n#endif\r\n  return;\r\n}",
        "if constexpr (a) { for (;;) { f(); } return; }"}) {
    EXPECT_TRUE(returns(text)) << text;
  }
}

TEST(ReturningIf, IsNotOneThatOnlyMayReturn) {
  for (const char* text :
       {"", "if (a) {", "if (a) f(); return;", "if (a) { f(); } return;", "while (a) { return; }",
        "if (a) { if (b) return; }", "if (a) { if (b) { return; } }", "if (a) { /* return; */ }",
        "if (a) f(); else if (b) return;", "if (a) f([] { return 1; });", "if (a) returned = 1;"}) {
    EXPECT_FALSE(returns(text)) << text;
  }
}

TEST(ReturningIf, IsFoundByLineAndColumn) {
  const std::string text = "f();\nif (a) return; if (b) f();\n";
  EXPECT_TRUE(returns(text, 2, 1));
  EXPECT_TRUE(returns(text, 2, 5));
  EXPECT_FALSE(returns(text, 2, 16));
  EXPECT_FALSE(returns(text, 1, 1));
  EXPECT_FALSE(returns(text, 9, 1));
}

}  // namespace
}  // namespace lockstep::sim
