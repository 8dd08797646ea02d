// The matrix instructions that stages/tensor_cores.cpp does not try.
#include <fmt/format.h>

#include "harness/qualify/forms/forms.h"

namespace lockstep::qualify {
namespace {

FormRow matrix_moves(int count, bool stores) {
  const std::string registers = register_list("%r", count);
  const std::string pattern = fmt::format("{}matrix.sync.aligned.m8n8.x{}{{,.trans}}.shared.b16",
                                          stores ? "st" : "ld", count);
  const std::string mixed =
      "mov.b64 %d1, {%r0, %r1}; mov.b64 %d2, {%r2, %r3}; mad.lo.u64 %D, %d1, 0x10003, %d2";
  const std::string start =
      "mov.b64 {%r0, %r1}, %A; mov.b64 {%r2, %r3}, %B; st.shared.v2.b64 [%cell], {%B, %A}; "
      "bar.warp.sync -1; ";
  if (!stores)
    return {pattern, "b64 b64 b64", Target::kSm80,
            start + "$ " + registers + ", [%cell]; " + mixed};
  return {pattern, "b64 b64 b64", Target::kSm90,
          start + "$ [%cell], " + registers +
              "; bar.warp.sync -1; ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%cell]; " + mixed};
}

struct Product {
  const char* shape;
  const char* input;
  int a_registers;
  int b_registers;
};

// Which lane holds which element is the card's own affair, so D is stored before it is looked at.
// A, B, C and D each take 1 KiB of `cells`.
FormRow wmma_row(const Product& product, const char* a_layout, const char* b_layout) {
  const std::string_view input = product.input;
  const bool is_double = input == "f64";
  const bool is_integer = input.ends_with('8');
  const char* sum = is_double ? "f64" : is_integer ? "s32" : "f32";
  const std::string types = input == "f16" ? ".f32.f32"
                                           : fmt::format("{2}.{0}.{1}.{1}.{0}", sum, input,
                                                         is_integer ? "{,.satfinite}" : "");
  const std::string fill =
      is_double
          ? "st.shared.b64 [%r0], %A; st.shared.b64 [%r0+1024], %B; st.shared.b64 [%r0+2048], %C; "
          : "st.shared.v2.b32 [%r0], {%A, %B}; st.shared.v2.b32 [%r0+1024], {%B, %A}; "
            "st.shared.v2.b32 [%r0+2048], {%C, %E}; ";
  const std::string code = fmt::format(
      ".reg .b{bits} %x<8>, %y<8>, %z<8>; mov.u32 %r1, %tid.x; mov.u32 %r0, cells; mad.lo.u32 %r0, "
      "%r1, 8, %r0; "
      "{fill}st.shared.b64 [%r0+3072], 0; bar.sync 0; "
      "wmma.load.a.sync.aligned.{a_layout}.{shape}.shared.{input} {a}, [cells]; "
      "wmma.load.b.sync.aligned.{b_layout}.{shape}.shared.{input} {b}, [cells+1024]; "
      "wmma.load.c.sync.aligned.{a_layout}.{shape}.shared.{sum} {c}, [cells+2048]; $ {c}, {a}, "
      "{b}, {c}; "
      "setp.ge.u32 %p0, %r1, 32; @%p0 bra stored; "
      "wmma.store.d.sync.aligned.{b_layout}.{shape}.shared.{sum} [cells+3072], {c}; "
      "stored: bar.sync 0; ld.shared.b64 %D, [%r0+3072]",
      fmt::arg("bits", is_double ? 64 : 32), fmt::arg("fill", fill),
      fmt::arg("shape", product.shape), fmt::arg("input", input), fmt::arg("sum", sum),
      fmt::arg("a_layout", a_layout), fmt::arg("b_layout", b_layout),
      fmt::arg("a", register_list("%x", product.a_registers)),
      fmt::arg("b", register_list("%y", product.b_registers)),
      fmt::arg("c", register_list("%z", is_double ? 2 : 8)));
  const std::string_view operands = is_double         ? "b64 f64 f64 f64"
                                    : is_integer      ? "b64 b32 b32 b32 b32"
                                    : input == "f16"  ? "b64 f16x2 f16x2 f32 f32"
                                    : input == "bf16" ? "b64 bf16x2 bf16x2 f32 f32"
                                                      : "b64 f32 f32 f32 f32";
  return {fmt::format("wmma.mma.sync.aligned.{}.{}.{}{}", a_layout, b_layout, product.shape, types),
          operands, Target::kSm80, code};
}

}  // namespace

Family matrix_family() {
  constexpr Product kProducts[] = {
      {"m16n16k16", "f16", 8, 8},  {"m32n8k16", "f16", 8, 8},  {"m8n32k16", "f16", 8, 8},
      {"m16n16k16", "bf16", 4, 4}, {"m32n8k16", "bf16", 8, 2}, {"m8n32k16", "bf16", 2, 8},
      {"m16n16k16", "s8", 2, 2},   {"m32n8k16", "s8", 4, 1},   {"m8n32k16", "s8", 1, 4},
      {"m16n16k16", "u8", 2, 2},   {"m32n8k16", "u8", 4, 1},   {"m8n32k16", "u8", 1, 4},
      {"m16n16k8", "tf32", 4, 4},  {"m8n8k4", "f64", 1, 1}};
  Family family{
      "matrices",
      {{"movmatrix.sync.aligned.m8n8.trans.b16", "b32 b32"},
       {"mma.sync.aligned.m8n8k4.row.col{,.rn}.f64.f64.f64.f64", "b64 T T T", Target::kSm80,
        "$ {%d1, %d2}, {%A}, {%B}, {%C, %A}; mad.lo.u64 %D, %d1, 0x10003, %d2"}},
      false};
  for (const int count : {1, 2, 4}) {
    for (const bool stores : {false, true}) family.rows.push_back(matrix_moves(count, stores));
  }
  for (const Product& product : kProducts) {
    for (const char* a_layout : {"row", "col"}) {
      for (const char* b_layout : {"row", "col"})
        family.rows.push_back(wmma_row(product, a_layout, b_layout));
    }
  }
  return family;
}

}  // namespace lockstep::qualify
