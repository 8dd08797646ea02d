#include "float_oracle.h"

#include <algorithm>
#include <cmath>

namespace lockstep::sim::test {

double Format::decode(uint64_t code) const {
  const uint64_t magnitude = code & (sign_bit() - 1);
  const uint64_t one = uint64_t{1} << fraction_bits;
  const auto exponent = static_cast<int>(magnitude / one);
  double value = std::ldexp(static_cast<double>(magnitude % one + (exponent > 0 ? one : 0)),
                            std::max(exponent, 1) - bias() - fraction_bits);
  if (magnitude > largest()) value = has_infinity && magnitude % one == 0 ? INFINITY : NAN;
  return (code & sign_bit()) != 0 ? -value : value;
}

uint64_t Format::encode(double value) const {
  if (std::isnan(value)) return sign_bit() - 1;
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  if (std::isinf(value)) return sign | (largest() + 1);
  const int exponent = std::max(std::ilogb(value), 1 - bias());
  const auto significand =
      static_cast<uint64_t>(std::ldexp(std::abs(value), fraction_bits - exponent));
  return sign | ((static_cast<uint64_t>(exponent + bias() - 1) << fraction_bits) + significand);
}

uint64_t Format::flush(uint64_t code) const {
  return (code & (sign_bit() - 1)) >> fraction_bits == 0 ? code & sign_bit() : code;
}

uint64_t Format::round(const std::function<int(mpfr_ptr)>& compute, mpfr_rnd_t mode) const {
  Number result(fraction_bits + 1);
  const int ternary = compute(result.get());
  const mpfr_exp_t emin = mpfr_get_emin();
  const mpfr_exp_t emax = mpfr_get_emax();
  // MPFR's significands lie in [1/2, 1).
  mpfr_set_emin(2 - bias() - fraction_bits);
  mpfr_set_emax(bias() + (has_infinity ? 1 : 2));
  mpfr_subnormalize(result.get(), mpfr_check_range(result.get(), ternary, mode), mode);
  mpfr_set_emin(emin);
  mpfr_set_emax(emax);
  return encode(mpfr_get_d(result.get(), MPFR_RNDN));
}

uint64_t Format::round(double value, mpfr_rnd_t mode) const {
  return round([&](mpfr_ptr result) { return mpfr_set_d(result, value, mode); }, mode);
}

std::vector<uint64_t> Format::edges() const {
  const uint64_t least_normal = uint64_t{1} << fraction_bits;
  const uint64_t one = encode(1);
  std::vector<uint64_t> codes;
  for (const uint64_t code :
       {uint64_t{0}, uint64_t{1}, least_normal - 1, least_normal,
        encode(std::ldexp(1, -fraction_bits - 1)), encode(0.5), one - 1, one, one + 1, encode(1.5),
        encode(2.5), largest(), largest() + 1, sign_bit() - 1}) {
    codes.insert(codes.end(), {code, code | sign_bit()});
  }
  return codes;
}

uint64_t Format::random(std::mt19937_64& generator) const {
  uint64_t code = generator() >> (64 - bits());
  if (generator() % 2 == 0) {
    const uint64_t spread = std::min(bias(), 70);
    const uint64_t exponent = bias() - spread / 2 + generator() % (spread + spread / 2);
    code = (code & (sign_bit() | ((uint64_t{1} << fraction_bits) - 1))) | exponent << fraction_bits;
  }
  return generator() % 2 == 0 ? code : code & UINT64_MAX << generator() % (fraction_bits + 1);
}

}  // namespace lockstep::sim::test
