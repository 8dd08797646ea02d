// While values are of moderate size, a product is exact as a float, and so is scaling it until the
// last bit that the tensor core keeps is a unit. Converting it to an integer then makes the cut.
#include <algorithm>
#include <cassert>

#include "harness/simulator/events/debug_checks.h"
#include "harness/simulator/events/lane_masks.h"

#include "harness/simulator/exec/instructions/tensor_core_paths.h"

namespace lockstep::sim::exec {
namespace tensor_core {
namespace {

constexpr int16_t kLimit = 48;  // on the size of an input's exponent

template <size_t kCount>
void widen(const std::array<uint16_t, kCount>& codes, MatrixType type, WidenedFactor<kCount>& out) {
  const bool half = type == MatrixType::kHalf;
  for (size_t i = 0; i < kCount; i += kColumns) {
    const __m128i eight = _mm_load_si128(reinterpret_cast<const __m128i*>(&codes[i]));
    const __m256i as_bfloat16 = _mm256_slli_epi32(_mm256_cvtepu16_epi32(eight), 16);
    _mm256_store_ps(&out.values[i],
                    half ? _mm256_cvtph_ps(eight) : _mm256_castsi256_ps(as_bfloat16));
  }
  const int16_t bias = half ? 15 : 127;
  const __m256i limit = _mm256_set1_epi16(std::min(bias, kLimit));
  __m256i unusual = _mm256_setzero_si256();
  for (size_t i = 0; i < kCount; i += 2 * kColumns) {
    const __m256i magnitudes = load(codes[i]) & _mm256_set1_epi16(0x7fff);
    const __m256i zeros = _mm256_cmpeq_epi16(magnitudes, _mm256_setzero_si256());
    const __m256i biased =
        _mm256_max_epi16(_mm256_srli_epi16(magnitudes, half ? 10 : 7), _mm256_set1_epi16(1));
    const __m256i unbiased = _mm256_sub_epi16(biased, _mm256_set1_epi16(bias));
    store(out.exponents[i],
          _mm256_blendv_epi8(unbiased, _mm256_set1_epi16(kExponentOfZero), zeros));
    unusual |= ~zeros & _mm256_cmpgt_epi16(_mm256_abs_epi16(unbiased), limit);
  }
  out.is_moderate = _mm256_movemask_epi8(unusual) == 0;
}

// An e5m2 is the upper half of an f16. The bits of an e4m3 make an f16 that is 2^8 times too small,
// and subnormal just when it is.
template <size_t kCount>
void widen(const std::array<uint8_t, kCount>& codes, MatrixType type, WidenedFactor<kCount>& out) {
  const bool is_e4m3 = type == MatrixType::kE4m3;
  alignas(32) std::array<uint16_t, kCount> halves;
  uint16_t has_nan = 0;
  for (size_t i = 0; i < kCount; ++i) {
    const auto magnitude = static_cast<uint16_t>(codes[i] & 0x7f);
    halves[i] =
        static_cast<uint16_t>((codes[i] & 0x80) << 8 | (is_e4m3 ? magnitude << 7 : magnitude << 8));
    has_nan |= magnitude == 0x7f ? 1 : 0;
  }
  widen(halves, MatrixType::kHalf, out);
  out.is_moderate = out.is_moderate && has_nan == 0;
  if (!is_e4m3) return;
  for (float& value : out.values) value *= 0x1p8F;
  for (int16_t& exponent : out.exponents) exponent += 8;
}

template <typename Code>
class ModerateProduct {
 public:
  static constexpr uint32_t kMaxDepth = MatrixOperandsOf<Code>::kMaxDepth;

  ModerateProduct(const MatrixOperandsOf<Code>& operands, const WidenedA<Code>& a, MatrixType type)
      : a_(a) {
    widen(operands.b, type, b_);
    for (size_t pair = 0; pair < kMaxDepth / 2; ++pair) {
      const auto row = [&](size_t k) {
        return _mm256_cvtepu16_epi32(
            _mm_load_si128(reinterpret_cast<const __m128i*>(&b_.exponents[k * kColumns])));
      };
      store(b_exponent_pairs_[pair * kColumns],
            row(2 * pair) | _mm256_slli_epi32(row(2 * pair + 1), 16));
    }
  }

  // False, with c unchanged, if this is not the usual case.
  template <uint32_t kBlock>
  bool add_to(std::array<uint32_t, kOutputs>& c, uint32_t depth, int32_t fraction_bits) {
    uint32_t unusual = a_.is_moderate && b_.is_moderate ? 0 : 1;
    for (const uint32_t bits : c) unusual |= outside(bits, 2 * kLimit);
    if (unusual != 0) return false;
    alignas(32) std::array<uint32_t, kOutputs> sums = c;
    __m256i overflows = _mm256_setzero_si256();
    // A decode pads its few queries with zeros. Those rows keep their sums, and only lose a -0.
    uint32_t zero_rows = 0;
    for (size_t row = 0; sizeof(Code) == 2 && row < kRows; ++row) {
      const __m256i zeros = _mm256_cmpeq_epi16(load(a_.exponents[row * kMaxDepth]),
                                               _mm256_set1_epi16(kExponentOfZero));
      zero_rows |= uint32_t{_mm256_movemask_epi8(zeros) == -1} << row;
    }
    const auto sum_of = [&](size_t row) -> __m256& {
      return *reinterpret_cast<__m256*>(&sums[row * kColumns]);
    };
    for (const uint32_t row : SetBits(zero_rows)) {
      const __m256 kept = sum_of(row) + _mm256_setzero_ps();
      if constexpr (kDebugChecks) {
        const __m256 slow = add_block<kBlock>(sum_of(row), row, 0, fraction_bits, overflows);
        assert(_mm256_movemask_epi8(
                   _mm256_cmpeq_epi32(_mm256_castps_si256(slow), _mm256_castps_si256(kept))) == -1);
      }
      sum_of(row) = kept;
    }
    for (size_t first_k = 0; first_k < depth; first_k += kBlock) {
      for (const uint32_t row : SetBits(~zero_rows & bit_range(0, kRows))) {
        sum_of(row) = add_block<kBlock>(sum_of(row), row, first_k, fraction_bits, overflows);
      }
    }
    if (_mm256_movemask_ps(_mm256_castsi256_ps(overflows)) != 0) return false;
    c = sums;
    return true;
  }

 private:
  static uint32_t outside(uint32_t bits, uint32_t limit) {
    return ((bits << 1 != 0) & ((bits >> 23 & 0xff) - (127 - limit) > 2 * limit)) ? 1 : 0;
  }

  static __m256 power_of_two(__m256i exponents) {
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_add_epi32(exponents, _mm256_set1_epi32(127)), 23));
  }

  // Exponents of products are added two at a time, in the halves of each 32-bit element.
  template <uint32_t kBlock>
  [[nodiscard]] __m256i top_exponents(__m256 c, size_t row, size_t first_k) const {
    __m256i pairs = _mm256_set1_epi16(-2 * kLimit);
#pragma GCC unroll 16
    for (size_t k = first_k; k < first_k + kBlock; k += 2) {
      const __m256i a =
          _mm256_set1_epi32(*reinterpret_cast<const int32_t*>(&a_.exponents[row * kMaxDepth + k]));
      pairs =
          _mm256_max_epi16(pairs, _mm256_add_epi16(a, load(b_exponent_pairs_[k / 2 * kColumns])));
    }
    const __m256i of_products =
        _mm256_srai_epi32(_mm256_max_epi16(pairs, _mm256_slli_epi32(pairs, 16)), 16);
    const __m256i biased = _mm256_srli_epi32(_mm256_slli_epi32(_mm256_castps_si256(c), 1), 24);
    return _mm256_max_epi32(of_products, _mm256_sub_epi32(biased, _mm256_set1_epi32(127)));
  }

  template <uint32_t kBlock>
  __m256 add_block(__m256 c, size_t row, size_t first_k, int32_t fraction_bits,
                   __m256i& overflows) const {
    const __m256i unit =
        _mm256_sub_epi32(top_exponents<kBlock>(c, row, first_k), _mm256_set1_epi32(fraction_bits));
    const __m256 scale = power_of_two(_mm256_sub_epi32(_mm256_setzero_si256(), unit));
    const auto term = [&](size_t k) {
      return _mm256_cvttps_epi32(a_.values[row * kMaxDepth + k] *
                                 _mm256_load_ps(&b_.values[k * kColumns]) * scale);
    };
    __m256i even = _mm256_cvttps_epi32(c * scale);
    __m256i odd = _mm256_setzero_si256();
#pragma GCC unroll 16
    for (size_t k = first_k; k < first_k + kBlock; k += 2) {
      even = _mm256_add_epi32(even, term(k));
      odd = _mm256_add_epi32(odd, term(k + 1));
    }
    const __m256i sum = _mm256_add_epi32(even, odd);
    overflows |= (even ^ sum) & (odd ^ sum);

    const __m256 nearest = _mm256_cvtepi32_ps(sum);
    const __m256i excess =
        _mm256_sub_epi32(_mm256_abs_epi32(_mm256_cvttps_epi32(nearest)), _mm256_abs_epi32(sum));
    const __m256i minus_one_if_up = _mm256_cmpgt_epi32(excess, _mm256_setzero_si256());
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(nearest), minus_one_if_up)) *
           power_of_two(unit);
  }

  const WidenedA<Code>& a_;
  WidenedFactor<kMaxDepth * kColumns> b_;
  alignas(32) std::array<int32_t, kMaxDepth / 2 * kColumns> b_exponent_pairs_;
};

}  // namespace

bool multiply_moderate_values(MatrixOperands& operands, const WidenedA<uint16_t>& a, uint32_t depth,
                              MatrixType b_type, const Rule& rule) {
  ModerateProduct<uint16_t> product(operands, a, b_type);
  return std::min(rule.block_products, depth) == 8
             ? product.add_to<8>(operands.c, depth, rule.fraction_bits)
             : product.add_to<16>(operands.c, depth, rule.fraction_bits);
}

bool multiply_moderate_values(MatrixOperandsOf<uint8_t>& operands, const WidenedA<uint8_t>& a,
                              uint32_t depth, MatrixType b_type, const Rule& rule) {
  ModerateProduct<uint8_t> product(operands, a, b_type);
  if (!product.add_to<32>(operands.c, depth, rule.fraction_bits)) return false;
  for (uint32_t& sum : operands.c) sum &= rule.kept_bits;
  return true;
}

}  // namespace tensor_core

void widen_a(const MatrixOperands& operands, MatrixType type, WidenedA<uint16_t>& a) {
  tensor_core::widen(operands.a, type, a);
}

void widen_a(const MatrixOperandsOf<uint8_t>& operands, MatrixType type, WidenedA<uint8_t>& a) {
  tensor_core::widen(operands.a, type, a);
}

}  // namespace lockstep::sim::exec
