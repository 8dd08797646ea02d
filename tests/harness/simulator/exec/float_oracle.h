// Float formats described by their parameters, with MPFR doing all the rounding.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

// It declares its functions of intmax_t only after <cstdint>.
#include <mpfr.h>

namespace lockstep::sim::test {

// Holds any operand exactly, or a result at the precision of its format.
class Number {
 public:
  explicit Number(int precision = 64) { mpfr_init2(value_, precision); }
  explicit Number(double value) : Number() { mpfr_set_d(value_, value, MPFR_RNDN); }
  Number(const Number&) = delete;
  Number& operator=(const Number&) = delete;
  ~Number() { mpfr_clear(value_); }

  mpfr_ptr get() { return value_; }

 private:
  mpfr_t value_;
};

struct Format {
  std::string_view name;
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;

  [[nodiscard]] int bits() const { return 1 + exponent_bits + fraction_bits; }
  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] uint64_t sign_bit() const { return uint64_t{1} << (bits() - 1); }
  [[nodiscard]] uint64_t largest() const {
    return sign_bit() - 2 - (has_infinity ? (uint64_t{1} << fraction_bits) - 1 : 0);
  }

  [[nodiscard]] double decode(uint64_t code) const;
  // `value` is a number of the format, an infinity, or a NaN, which gives all ones but the sign.
  [[nodiscard]] uint64_t encode(double value) const;
  [[nodiscard]] uint64_t flush(uint64_t code) const;

  // `compute` sets its argument to the correctly rounded result, and returns MPFR's ternary value.
  [[nodiscard]] uint64_t round(const std::function<int(mpfr_ptr)>& compute, mpfr_rnd_t mode) const;
  [[nodiscard]] uint64_t round(double value, mpfr_rnd_t mode) const;

  // Zeros, subnormals, ties, the largest numbers, infinities and NaNs, with both signs.
  [[nodiscard]] std::vector<uint64_t> edges() const;
  // Often near 1, and often with few bits set, so that operands interact and results tie.
  [[nodiscard]] uint64_t random(std::mt19937_64& generator) const;
};

inline constexpr Format kF64 = {"f64", 11, 52};
inline constexpr Format kF32 = {"f32", 8, 23};
inline constexpr Format kF16 = {"f16", 5, 10};
inline constexpr Format kBF16 = {"bf16", 8, 7};
inline constexpr Format kE5m2 = {"e5m2", 5, 2};
inline constexpr Format kE4m3 = {"e4m3", 4, 3, false};

}  // namespace lockstep::sim::test
