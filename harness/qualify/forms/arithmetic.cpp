// The forms that compute. A test holds this list against what the decoder and ptxas both accept.
#include "harness/qualify/forms/forms.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

using enum Target;
using enum Undefined;

const std::string kIntegers = ".{u,s}{16,32,64}";
const std::string kWords = ".{u,s}{32,64}";
const std::string kRounded = ".{rn,rz,rm,rp}";
const std::string kIntegral = ".{rni,rzi,rmi,rpi}";
const std::string kFlushed = "{,.ftz}";
const std::string kSaturated = "{,.sat}";

// The last source sets the carry flag, and the result is twice the sum, plus the flag after it.
std::string with_carry(const char* operands, const char* carry) {
  return std::string("selp.u32 %r0, -1, 0, ") + carry + "; add.cc.u32 %r0, %r0, 1; $ %D, " +
         operands + "; addc.# %D, %D, %D";
}

// A borrow is the flag that a subtraction leaves.
std::string with_borrow() {
  return "selp.u32 %r0, 1, 0, %C; sub.cc.u32 %r0, 0, %r0; $ %D, %A, %B; subc.u32 %r0, 0, 0; "
         "cvt.#.u32 %r1, %r0; add.# %D, %D, %r1";
}

Family integers() {
  return {"integers",
          {{"{add,sub,min,max,mul.lo,mul.hi}" + kIntegers, "T T T"},
           {"{add,sub}.sat.s32", "T T T"},
           {"{div,rem}" + kIntegers, "T T T", kSm80, "", kZeroDivisor},
           {"{abs,neg}.s{16,32,64}", "T T"},
           {"mul.wide.{u,s}{16,32}", "W T T"},
           {"mad.lo" + kIntegers, "T T T T"},
           {"mad.hi" + kWords, "T T T T"},
           {"mad.wide.{u,s}{16,32}", "W T T W"},
           {"mul24.{lo,hi}.{u,s}32", "T T T"},
           {"{mad24.lo,sad}.{u,s}32", "T T T T"},
           {"{dp4a,dp2a.lo,dp2a.hi}.{u,s}32.{u,s}32", "u32 u32 u32 u32"},
           {"vabsdiff{2,4}.u32.u32.u32{,.add}", "T T T T"},
           {"{add,min,max}.{u,s}16x2", "T T T", kSm90},
           {"{min,max}.relu.{s32,s16x2}", "T T T", kSm90},
           {"{add.cc,addc,addc.cc}" + kWords, "T T T pred", kSm80, with_carry("%A, %B", "%C")},
           {"{sub.cc,subc,subc.cc}.{u,s}32", "T T T pred", kSm80, with_borrow()},
           {"{sub.cc,subc,subc.cc}.{u,s}64", "T T T pred", kSm80,
            replaced(with_borrow(), "%r1", "%d1")},
           {"{mad.{lo,hi}.cc,madc.{lo,hi}{,.cc}}" + kWords, "T T T T pred", kSm80,
            with_carry("%A, %B, %C", "%E")}}};
}

Family bits() {
  return {
      "bits",
      {{"{and,or,xor}.{pred,b16,b32,b64}", "T T T"},
       {"{not.pred,{not,cnot}.b{16,32,64},brev.b{32,64}}", "T T"},
       {"{popc,clz}.b{32,64}", "u32 T"},
       {"bfind{,.shiftamt}" + kWords, "u32 T"},
       {"{shl.b,shr.{b,u,s}}{16,32,64}", "T T count"},
       {"shf.{l,r}.{wrap,clamp}.b32", "T T T count"},
       {"szext.{wrap,clamp}.{u,s}32", "T T count"},
       {"bmsk.{wrap,clamp}.b32", "T count count"},
       {"bfe" + kWords, "T T count count", kSm80, "", kFieldPast255},
       {"bfi.b{32,64}", "T T T count count", kSm80, "", kFieldPast255},
       {"fns.b32", "T T count count", kSm80, "sub.s32 %r0, %C, 32; $ %D, %A, %B, %r0", kBasePast31},
       {"prmt.b32", "T T T T"},
       {"lop3.b32", "T T T T", kSm80,
        "$ %r0, %A, %B, %C, 0xca; $ %r1, %A, %B, %C, 0x35; $ %r2, %A, %B, %C, 0x96; "
        "mad.lo.u32 %r0, %r0, 3, %r1; mad.lo.u32 %D, %r0, 5, %r2"},
       {"mov.{pred,{b,u,s}{16,32,64},f32,f64}", "T T"},
       {"mov.b32 packing", "b32 b16 b16", kSm80, "$ %D, {%A, %B}"},
       {"mov.b64 packing", "b64 b32 b32", kSm80, "$ %D, {%A, %B}"},
       {"mov.b32 unpacking", "b32 b32", kSm80, "$ {%h0, %h1}, %A; $ %D, {%h1, %h0}"},
       {"mov.b64 unpacking", "b64 b64", kSm80,
        "$ {%h0, %h1, %h2, %h3}, %A; $ %D, {%h2, %h0, %h3, %h1}"}}};
}

Family floats() {
  const std::string maybe_rounded = "{,.rn,.rz,.rm,.rp}";
  const std::string extremum = "{min,max}";
  return {
      "floats",
      {{"{add,sub,mul}" + maybe_rounded + "{" + kFlushed + kSaturated + ".f32,.f64}", "T T T",
        kSm80, "", kTwoPayloads},
       {"{add,sub,mul}{,.rn}" + kFlushed + kSaturated + ".f16{,x2}", "T T T"},
       {"{add,sub,mul}{,.rn}.bf16{,x2}", "T T T", kSm90},
       {"{fma,mad}" + kRounded + "{" + kFlushed + kSaturated + ".f32,.f64}", "T T T T", kSm80, "",
        kTwoPayloads},
       {"fma.rn{" + kFlushed + "{,.sat,.relu}.f16,{,.relu}.bf16}{,x2}", "T T T T"},
       {"div" + kRounded + "{.f32,.ftz.f32,.f64}", "T T T", kSm80, "", kTwoPayloads},
       {"{rcp,sqrt}" + kRounded + "{.f32,.ftz.f32,.f64}", "T T"},
       {"rcp" + kRounded + ".ftz.f64", "T T"},
       {"{abs,neg}{" + kFlushed + ".{f32,f16,f16x2},.bf16,.bf16x2,.f64}", "T T", kSm80, "", kNan},
       {"copysign.f{32,64}", "T T T"},
       {extremum + "{" + kFlushed + "{,.NaN}.{f32,f16,f16x2},{,.NaN}.bf16{,x2},.f64}", "T T T",
        kSm80, "", kTwoPayloads},
       {extremum + "{" + kFlushed +
            "{,.NaN}.xorsign.abs.{f32,f16,f16x2},{,.NaN}.xorsign.abs.bf16{,x2}}",
        "T T T", kSm90},
       {"testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}", "pred T"},
       {"div.{approx,full}" + kFlushed + ".f32", "T T T"},
       {"{rcp,sqrt,rsqrt,ex2,lg2,sin,cos}.approx" + kFlushed + ".f32", "T T"},
       {"{tanh.approx.f32,{tanh,ex2}.approx.f16{,x2}}", "T T"},
       {"{tanh.approx,ex2.approx.ftz}.bf16{,x2}", "T T", kSm90},
       {"{rcp.approx.ftz,rsqrt.approx" + kFlushed + "}.f64", "T T"}}};
}

const std::string kEqualities = ".{eq,ne}";
const std::string kOrders = ".{eq,ne,lt,le,gt,ge}";
const std::string kUnsignedOrders = ".{eq,ne,lt,le,gt,ge,lo,ls,hi,hs}";
const std::string kFloatOrders = ".{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}";

// Each row of `set` or `setp` has ~ where a Boolean operation may go, which takes one more source.
Family with_boolean_operations(std::string_view name, const std::vector<FormRow>& rows,
                               std::string_view combined_types) {
  Family family{name};
  for (const FormRow& row : rows) {
    family.rows.push_back({replaced(row.opcodes, "~", ""), row.types, row.target, row.code});
    family.rows.push_back({replaced(row.opcodes, "~", ".{and,or,xor}"), combined_types, row.target,
                           replaced(row.code, "%B", "%B, %C")});
  }
  return family;
}

Family predicates() {
  const std::string both =
      "$ %p0|%p1, %A, %B; selp.u32 %r0, 1, 0, %p0; selp.u32 %r1, 2, 0, %p1; or.b32 %D, %r0, %r1";
  const std::string one = "$ %p0, %A, %B; selp.u32 %D, 1, 0, %p0";
  const std::string_view types = "u32 T T";
  return with_boolean_operations(
      "setp",
      {{"setp{" + kEqualities + "~.b," + kOrders + "~.s," + kUnsignedOrders + "~.u}{16,32,64}",
        types, kSm80, both},
       {"setp" + kFloatOrders + "~{" + kFlushed + ".{f32,f16x2},.f64}", types, kSm80, both},
       {"setp" + kFloatOrders + "~" + kFlushed + ".f16", types, kSm80, one},
       {"setp" + kFloatOrders + "~.bf16", types, kSm90, one},
       {"setp" + kFloatOrders + "~.bf16x2", types, kSm90, both}},
      "u32 T T pred");
}

// `results` are a choice of types, such as ".{u32,s32}".
std::string set_from_integers(const std::string& results) {
  return "set{" + kEqualities + "~" + results + ".b," + kOrders + "~" + results + ".s," +
         kUnsignedOrders + "~" + results + ".u}{16,32,64}";
}

Family masks() {
  const std::string words = ".{u32,s32,f32}";
  const std::string set = "set" + kFloatOrders + "~";
  const std::string_view types = "F T T";
  return with_boolean_operations(
      "set",
      {{set_from_integers(words), types},
       {set + "{" + kFlushed + words + ".f32," + words + ".f64}", types},
       {set_from_integers(".f16"), types},
       {set_from_integers(".bf16"), types, kSm90},
       {set + "{" + kFlushed + ".f16.{f16,f32},.f16.f64}", types},
       {set + ".bf16.{f16,bf16,f32,f64}", types, kSm90},
       {set + kFlushed + "{.{u,s}{16,32}.f16,.{f16x2,u32,s32}.f16x2}", types},
       {set + "{.{u,s}{16,32}.bf16,.{bf16x2,u32,s32}.bf16x2}", types, kSm90}},
      "F T T pred");
}

Family choices() {
  const std::string any = ".{{b,u,s}{16,32,64},f32,f64}";
  return {"choices",
          {{"selp" + any, "T T T pred"},
           {"slct{" + any + ".s32," + kFlushed + any + ".f32}", "F F F T"}}};
}

Family conversions() {
  const std::string whole = ".{u,s}{8,16,32,64}";
  const std::string limited = "{,.relu}{,.satfinite}";
  const std::string maybe_integral = "{,.rni,.rzi,.rmi,.rpi}";
  return {
      "cvt",
      {{"cvt" + whole + whole, "F T"},
       // Only where some value is out of range.
       {"cvt.sat{.u8.{s8,{u,s}{16,32,64}},.s8.{u8,{u,s}{16,32,64}},.u16.{s8,s16,{u,s}{32,64}},"
        ".s16.{u16,{u,s}{32,64}},.u32.{s8,s16,s32,u64,s64},.s32.{u32,u64,s64},"
        ".u64.s{8,16,32,64},.s64.u64}",
        "F T"},
       {"cvt" + kRounded + "{" + kFlushed + kSaturated + ".f32," + kSaturated + ".{f16,f64}}" +
            whole,
        "F T"},
       {"cvt" + kRounded + ".bf16" + kIntegers, "F T", kSm90},
       {"cvt" + kIntegral + "{" + kFlushed + kSaturated + whole + ".f32," + kSaturated + whole +
            ".{f16,f64}}",
        "F T"},
       {"cvt" + kIntegral + kIntegers + ".bf16", "F T", kSm90},
       {"cvt" + maybe_integral + "{" + kFlushed + kSaturated + ".f32.f32," + kSaturated +
            ".{f16.f16,f64.f64}}",
        "F T"},
       {"cvt" + maybe_integral + ".bf16.bf16", "F T", kSm90},
       {"cvt{" + kFlushed + kSaturated + ".{f32.f16,f64.f32}," + kSaturated + ".f64.f16}", "F T"},
       {"cvt" + kRounded + "{" + kFlushed + kSaturated + ".{f16.f32,f32.f64}," + kSaturated +
            ".f16.f64}",
        "F T"},
       {"cvt.{rn,rz}{{.relu,.satfinite,.relu.satfinite}.f16," + limited + ".bf16}.f32", "F T"},
       {"cvt.{rn,rz}" + limited + ".{f16x2,bf16x2}.f32", "F T T"},
       {"cvt{.f32.bf16,.rna{,.satfinite}.tf32.f32}", "F T"},
       {"cvt{.ftz.f32.bf16,.f64.bf16,.{rm,rp}.bf16.f32," + kRounded + "{.ftz.bf16.f32,.bf16.f64}}",
        "F T", kSm90},
       {"cvt" + kRounded + "{.f32,.ftz.f32,.f64}.bf16", "F T", kSm90},
       {"cvt{,.rn,.rz,.rm,.rp}.{bf16.f16,f16.bf16}", "F T", kSm90},
       {"cvt.{rn,rz}{,.relu}.tf32.f32", "F T", kSm90},
       {"cvt.rn.satfinite{,.relu}.{e4m3,e5m2}x2.f32", "F T T", kSm90},
       {"cvt.rn{.satfinite{,.relu}.{e4m3,e5m2}x2.f16x2,{,.relu}.f16x2.{e4m3,e5m2}x2}", "F T",
        kSm90}}};
}

}  // namespace

std::vector<Family> arithmetic_families() {
  return {integers(), bits(), floats(), predicates(), masks(), choices(), conversions()};
}

}  // namespace lockstep::qualify
