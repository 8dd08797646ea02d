#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::sim {

// The finaliser of SplitMix64: every seeded choice of the simulator's memory and streams uses it.
constexpr uint64_t scramble(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// What memory holds before anybody writes it. About one aligned 32-bit word in four is a NaN as
// fp32, and two NaNs as fp16 and as bf16; the others are random bits.
class Junk {
 public:
  static constexpr size_t kRunBytes = 4096;

  explicit Junk(uint64_t seed);

  // kRunBytes of junk, which depend on the seed and `place` alone.
  [[nodiscard]] std::span<const std::byte> run(uint64_t place) const;
  void fill(std::span<std::byte> bytes, uint64_t place) const;

 private:
  std::vector<uint32_t> words_;
};

}  // namespace lockstep::sim
