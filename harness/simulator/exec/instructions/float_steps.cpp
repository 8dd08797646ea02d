#include "harness/simulator/exec/instructions/float_steps.h"

#include <immintrin.h>

#include "harness/simulator/exec/instructions/float_formats.h"

namespace lockstep::sim::exec {
namespace {

template <typename T>
T clamp_to_unit(T value) {
  return value > 0 ? std::min(value, T{1}) : T{0};  // NaN gives 0
}

float relu(float value) { return value <= 0 ? 0.0F : value; }

uint32_t flush_half(uint32_t code) { return (code & 0x7c00) == 0 ? code & 0x8000 : code; }
uint32_t upper_half(uint32_t pair) { return pair >> 16; }
uint32_t upper_byte(uint32_t pair) { return pair >> 8; }
uint32_t join_halves(uint16_t low, uint32_t high) { return high << 16 | low; }
uint32_t join_bytes(uint8_t low, uint8_t high) { return uint32_t{high} << 8 | low; }

uint32_t narrow_bfloat16_to_nearest(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? BFloat16::kNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
uint32_t narrow_tensor_float(float value, uint32_t rounding, uint32_t saturate) {
  return TensorFloat::narrow(value, rounding, saturate) << 13;
}

// Every fp16 value that a kernel reads or writes passes through these two, so they use the host's
// own conversions.
void widen_halves(void* result, const void* codes, const void*, const void*, const void*) {
  const __m256i low_halves = _mm256_setr_epi64x(0x0d0c090805040100, 0, 0x0d0c090805040100, 0);
  for (uint32_t part = 0; part < kWarpSize / 8; ++part) {
    const __m256i packed =
        _mm256_shuffle_epi8(static_cast<const __m256i*>(codes)[part], low_halves);
    const __m256 values =
        _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64(packed, 0b1000)));
    static_cast<__m256*>(result)[part] =
        _mm256_blendv_ps(values, _mm256_set1_ps(std::bit_cast<float>(kCanonicalNan)),
                         _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
  }
}

void narrow_halves_to_nearest(void* result, const void* floats, const void*, const void*,
                              const void*) {
  for (uint32_t part = 0; part < kWarpSize / 8; ++part) {
    const __m256 values = static_cast<const __m256*>(floats)[part];
    // The host keeps the top of a NaN's payload, so this one gives the canonical code.
    const __m256 canonical_values =
        _mm256_blendv_ps(values, _mm256_set1_ps(std::bit_cast<float>(kCanonicalNan)),
                         _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    static_cast<__m256i*>(result)[part] =
        _mm256_cvtepu16_epi32(_mm256_cvtps_ph(canonical_values, _MM_FROUND_TO_NEAREST_INT));
  }
}

struct Format {
  std::string_view prefix;
  LaneFunction widen;
  LaneFunction narrow;
  LaneFunction narrow_to_nearest;  // a faster special case
};

constexpr Format kFormats[] = {
    {"f16",
     {widen_halves, Width::k32, 1, {Width::k32}, MarkFlow::kMixesLowHalf},
     lanewise<Half::narrow>,
     {narrow_halves_to_nearest, Width::k32, 1, {Width::k32}}},
    {"bf16", lanewise<BFloat16::widen, MarkFlow::kMixesLowHalf>, lanewise<BFloat16::narrow>,
     lanewise<narrow_bfloat16_to_nearest>},
    {"e4m3", lanewise<E4m3::widen, MarkFlow::kMixesLowByte>, lanewise<E4m3::narrow>, {}},
    {"e5m2", lanewise<E5m2::widen, MarkFlow::kMixesLowByte>, lanewise<E5m2::narrow>, {}},
    {"tf32", {}, lanewise<narrow_tensor_float>, {}},
};

const Format& format_of(const Type& type) {
  for (const Format& format : kFormats) {
    if (type.name.starts_with(format.prefix)) return format;
  }
  throw Unsupported{};
}

Value flush_value(Builder& builder, Value value) {
  const bool wide = value.width == Width::k64;
  return builder.apply(wide ? lanewise<flush_subnormal<double>> : lanewise<flush_subnormal<float>>,
                       {value});
}

}  // namespace

Limits take_limits(Opcode& opcode) {
  return {opcode.take("ftz"), opcode.take("sat"), opcode.take("relu"), opcode.take("satfinite")};
}

Value as_float(Builder& builder, Value value, const Type& type, bool flush, size_t part) {
  if (type.kind == TypeKind::kFloat) return flush ? flush_value(builder, value) : value;
  if (part == 1) {
    value = builder.apply(type.bits == 32 ? bitwise<upper_half> : bitwise<upper_byte>, {value});
  }
  const bool half = type.name.starts_with("f16");
  if (flush && half) value = builder.apply(lanewise<flush_half, MarkFlow::kMixesLowHalf>, {value});
  value = builder.apply(format_of(type).widen, {value});
  return flush && !half ? flush_value(builder, value) : value;
}

Value finish_float(Builder& builder, Value value, const Type& type, const Limits& limits,
                   Rounding rounding) {
  const bool half = type.name.starts_with("f16");
  if (limits.flush && !half) value = flush_value(builder, value);
  if (limits.unit) {
    value = builder.apply(
        type.bits == 64 ? lanewise<clamp_to_unit<double>> : lanewise<clamp_to_unit<float>>,
        {value});
  }
  if (limits.relu) value = builder.apply(lanewise<relu>, {value});
  if (type.kind == TypeKind::kFloat) {
    if (limits.finite) throw Unsupported{};
    return value;
  }

  const Format& format = format_of(type);
  if (rounding == Rounding::kNearest && !limits.finite && format.narrow_to_nearest.row != nullptr) {
    value = builder.apply(format.narrow_to_nearest, {value});
  } else {
    value = builder.apply(format.narrow, {value, builder.constant(static_cast<uint64_t>(rounding)),
                                          builder.constant(limits.finite ? 1 : 0)});
  }
  return limits.flush && half
             ? builder.apply(lanewise<flush_half, MarkFlow::kMixesLowHalf>, {value})
             : value;
}

Value join_pair(Builder& builder, const Type& type, Value low, Value high) {
  return builder.apply(type.bits == 32 ? bitwise<join_halves, 2> : bitwise<join_bytes, 2>,
                       {low, high});
}

}  // namespace lockstep::sim::exec
