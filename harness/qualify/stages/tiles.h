// Operands for tensor cores, and the kernels that multiply them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "harness/qualify/forms/operands.h"

namespace lockstep::qualify {

// One block's work. `mma` and `wgmma` find each element in the same place, so they can be compared.
struct Tile {
  static constexpr size_t kRows = 64;
  static constexpr size_t kColumns = 8;
  static constexpr size_t kResults = kRows * kColumns;
  using Line = std::array<uint8_t, 32>;  // Along k.

  std::array<Line, kRows> a;
  std::array<Line, kColumns> b;
  std::array<uint32_t, kResults> c;  // By row. The results replace it. An f16 is in the low half.
};

struct Product {
  bool is_wgmma = false;
  std::string_view a;  // Types.
  std::string_view b;
  std::string_view sum;
  bool is_half_deep = false;  // It reads only the first half of each line.
  bool saturates = false;

  [[nodiscard]] std::string opcode() const;
  [[nodiscard]] Target target() const;
  [[nodiscard]] std::string ptx() const;
  // The operands of one result, in hex.
  [[nodiscard]] std::string describe(const Tile& tile, size_t result) const;
};

inline constexpr std::array<std::string_view, 9> kTileKinds = {
    "ordinary values",     "any exponents",        "zeros",
    "subnormals",          "cancellation",         "overflow",
    "NaNs and infinities", "huge factors of zero", "underflow"};

// They depend on the product's types, and not on its instruction.
std::vector<Tile> make_tiles(const Product& product, size_t kind, uint64_t seed, size_t count);

// Its first eight rows give the transpose of the tile's.
Tile with_factors_swapped(const Tile& tile);

}  // namespace lockstep::qualify
