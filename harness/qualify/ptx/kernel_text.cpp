#include "harness/qualify/ptx/kernel_text.h"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep::qualify {
namespace {

bool mentions(std::string_view code, std::string_view name) {
  return code.find(name) != std::string_view::npos;
}

std::string operand_loads(std::span<const std::string> codes) {
  std::string text;
  for (size_t index = 0; index < Operands().size(); ++index) {
    const char letter = "abce"[index];
    const auto is_read_as = [&](std::string_view suffix) {
      const std::string name = fmt::format("%{}{}", letter, suffix);
      return std::ranges::any_of(codes, [&](const auto& code) { return mentions(code, name); });
    };
    for (const std::string_view bits : {"16", "32", "64"}) {
      if (!is_read_as(bits)) continue;
      text += fmt::format(".reg .b{1} %{0}{1}; ld.global.b{1} %{0}{1}, [%d0+{2}];\n", letter, bits,
                          8 * index);
    }
    if (!is_read_as("p")) continue;
    text +=
        fmt::format(".reg .pred %{0}p; ld.global.b64 %d1, [%d0+{1}]; setp.ne.u64 %{0}p, %d1, 0;\n",
                    letter, 8 * index);
  }
  return text;
}

std::string_view widened_result(std::string_view code) {
  if (mentions(code, "%d64")) return "";
  if (mentions(code, "%d32")) return "cvt.u64.u32 %d64, %d32;";
  return mentions(code, "%d16") ? "cvt.u64.u16 %d64, %d16;" : "selp.u64 %d64, 1, 0, %dp;";
}

}  // namespace

std::string kernel_text(std::string_view body, Target target, std::string_view declarations) {
  constexpr std::array kTargets = {"sm_80", "sm_90", "sm_90a"};
  return fmt::format(R"(
.version 9.0
.target {}
.address_size 64
{}
.visible .entry {}(.param .u64 buffer) {{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %thread, %lane; .reg .b64 %d<8>, %buffer, %mine;
ld.param.u64 %buffer, [buffer];
mov.u32 %thread, %ctaid.x; mov.u32 %lane, %ntid.x; mul.lo.u32 %thread, %thread, %lane;
mov.u32 %lane, %tid.x; add.u32 %thread, %thread, %lane; mov.u32 %lane, %laneid;
mad.wide.u32 %mine, %thread, 4, %buffer;
{}
}})",
                     kTargets.at(static_cast<size_t>(target)), declarations, kKernelName, body);
}

std::string register_list(std::string_view prefix, int count) {
  std::string list;
  for (int index = 0; index < count; ++index) {
    list += fmt::format("{}{}{}", index == 0 ? "{" : ", ", prefix, index);
  }
  return list + '}';
}

std::string lanes_body(std::span<const std::string> codes) {
  std::string body = R"(
.reg .b64 %d64, %slot, %pitch; .reg .b32 %d32, %cell; .reg .b16 %d16; .reg .pred %dp;
mov.u32 %r0, %nctaid.x; mov.u32 %r1, %ntid.x; mul.lo.u32 %r0, %r0, %r1;
mul.wide.u32 %pitch, %r0, 8;
mad.wide.u32 %slot, %r0, 32, %buffer; mad.wide.u32 %slot, %thread, 8, %slot;
mad.wide.u32 %d0, %thread, 32, %buffer;
)" + operand_loads(codes);
  if (std::ranges::any_of(codes, [](const auto& code) { return mentions(code, "cell"); })) {
    body += fmt::format(
        ".shared .align 128 .b8 cells[{}];\n"
        "mov.u32 %cell, cells; mov.u32 %r0, %tid.x; mad.lo.u32 %cell, %r0, 32, %cell;\n",
        32 * kMostLaneThreads);
  }
  for (const std::string& code : codes) {
    body +=
        fmt::format("{{ {}; }} {} st.global.b64 [%slot], %d64; add.u64 %slot, %slot, %pitch; {}\n",
                    code, widened_result(code), mentions(code, "cell") ? "bar.sync 0;" : "");
  }
  return body;
}

}  // namespace lockstep::qualify
