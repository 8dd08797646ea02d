#include "harness/qualify/stages/tiles.h"

#include <fmt/format.h>

#include <cstring>

#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

enum Kind : uint8_t {
  kOrdinary,
  kAnyExponent,
  kZeros,
  kSubnormal,
  kCancelling,
  kOverflowing,
  kSpecial,
  kHugeByZero,
  kUnderflowing
};
enum class Role : uint8_t { kA, kB, kC };

int bits_of(std::string_view type) { return type == "b1" ? 1 : find_type(type)->bits(); }

size_t depth_bytes(const Product& product) {
  return sizeof(Tile::Line) / (product.is_half_deep ? 2 : 1);
}

// Integers are any bits, but sums that overflow start near their limits.
uint32_t integer_element(Kind kind, Role role, uint64_t bits) {
  if (role == Role::kC && kind == kOverflowing) return 0x7fff0000 + bits % 0x20000;
  return kind == kZeros && (bits >> 32) % 2 == 0 ? 0 : bits;
}

uint32_t float_element(const FloatFormat& format, Kind kind, Role role, uint64_t bits) {
  const uint64_t sign = bits & format.sign_bit();
  const auto spread = static_cast<int>(bits >> 32 & 0xff);
  const uint64_t chance = bits >> 40 & 63;
  const int top = format.top_exponent();
  const auto with_exponent = [&](int exponent) {
    return static_cast<uint32_t>(sign | format.code(exponent, bits));
  };
  const uint32_t ordinary = with_exponent(format.bias() + spread % 6 - 3);
  switch (kind) {
    case kAnyExponent:
      return with_exponent(spread % top);
    case kZeros:
      return chance < 48 ? sign : ordinary;
    case kSubnormal:
      return role == Role::kB && chance < 56 ? ordinary : with_exponent(spread % 4 - 1);
    case kCancelling:
      return role == Role::kC ? with_exponent(format.bias() - spread % 28) : ordinary;
    case kOverflowing:
      return role == Role::kB ? ordinary : with_exponent(top - 1 - spread % 3);
    case kSpecial:
      return chance == 0 ? with_exponent(top) : chance == 1 ? sign | format.code(top, 0) : ordinary;
    case kHugeByZero:
      if (role == Role::kC) return chance < 32 ? sign : with_exponent(format.bias() - spread % 40);
      return with_exponent(format.bias() - 15 + spread % 2);
    case kUnderflowing:  // Every product of a result lies among the sum's subnormals.
      if (role == Role::kC) return chance < 56 ? sign : sign | (bits & 0xff);
      return with_exponent(format.bias() * 4 / 9 + spread % 7 - 3);
    case kOrdinary:
      break;
  }
  return ordinary;
}

class Filler {
 public:
  Filler(std::string_view type, Role role, Kind kind)
      : format_(type == "b1" ? FloatFormat() : find_type(type)->format),
        size_(std::max(bits_of(type) / 8, 1)),
        role_(role),
        kind_(kind) {}

  uint32_t next(Random& random) const {
    return format_.exponent_bits == 0 ? integer_element(kind_, role_, random())
                                      : float_element(format_, kind_, role_, random());
  }

  void fill(Tile::Line& line, Random& random) const {
    uint32_t element = 0;
    for (size_t k = 0; k < line.size() / size_; ++k) {
      const bool is_float = format_.exponent_bits != 0;
      if (is_float && kind_ == kCancelling && k % 2 == 1) {
        // The product is minus the one before it, or misses that by a last bit.
        element ^= role_ == Role::kA ? format_.sign_bit() : random() % 4 / 3;
      } else if (is_float && kind_ == kHugeByZero && k == 0) {
        element = role_ == Role::kA ? 0 : format_.code(format_.top_exponent() - 1, 0);
      } else {
        element = next(random);
      }
      std::memcpy(&line[k * size_], &element, size_);
    }
  }

  void put(Tile::Line& line, double first, double second) const {
    line = {};
    const std::array<uint64_t, 2> codes = {format_.encode(first), format_.encode(second)};
    for (const size_t k : {0, 1}) std::memcpy(&line[k * size_], &codes.at(k), size_);
  }

 private:
  FloatFormat format_;
  size_t size_;
  Role role_;
  Kind kind_;
};

// %d1 is the tile, and %d2, %d3 and %d4 are where the thread's fragments of A, B and C start.
constexpr const char* kFragments = R"(
.reg .b32 %x<4>, %y<2>, %z<4>;
mov.u32 %r0, %ctaid.x; mad.wide.u32 %d1, %r0, 4352, %buffer;
mov.u32 %r4, %tid.x; shr.u32 %r0, %r4, 5; shr.u32 %r1, %lane, 2; and.b32 %r2, %lane, 3;
mad.lo.u32 %r0, %r0, 16, %r1;
mad.wide.u32 %d2, %r0, 32, %d1; mad.wide.u32 %d4, %r2, 8, %d2; mad.wide.u32 %d2, %r2, 4, %d2;
mad.wide.u32 %d3, %r1, 32, %d1; mad.wide.u32 %d3, %r2, 4, %d3;
ld.global.b32 %x0, [%d2]; ld.global.b32 %x1, [%d2+256]; ld.global.b32 %x2, [%d2+16]; ld.global.b32 %x3, [%d2+272];
ld.global.b32 %y0, [%d3+2048]; ld.global.b32 %y1, [%d3+2064];
ld.global.v2.b32 {%z0, %z1}, [%d4+2304]; ld.global.v2.b32 {%z2, %z3}, [%d4+2560];
)";
static_assert(sizeof(Tile) == 4352 && offsetof(Tile, b) == 2048 && offsetof(Tile, c) == 2304);

// The first warp's fragments of B are two core matrices, 128 bytes apart. %d5 describes them.
constexpr const char* kStageB = R"(
.shared .align 128 .b8 staged[256];
mov.u32 %r0, staged; mad.lo.u32 %r1, %lane, 4, %r0; setp.lt.u32 %p0, %r4, 32;
@%p0 st.shared.b32 [%r1], %y0; @%p0 st.shared.b32 [%r1+128], %y1;
fence.proxy.async; bar.sync 0;
bfe.u32 %r0, %r0, 4, 14; cvt.u64.u32 %d5, %r0; or.b64 %d5, %d5, 0x1000080000;
)";

}  // namespace

std::string Product::opcode() const {
  const size_t depth = 8 * depth_bytes(*this) / bits_of(a);
  const char* limit = saturates ? ".satfinite" : "";
  if (!is_wgmma) {
    return fmt::format("mma.sync.aligned.m16n8k{}.row.col{}.{}.{}.{}.{}", depth, limit, sum, a, b,
                       sum);
  }
  return fmt::format("wgmma.mma_async.sync.aligned.m64n8k{}{}.{}.{}.{}{}", depth, limit, sum, a, b,
                     a == "b1" ? ".and.popc" : "");
}

Target Product::target() const {
  return is_wgmma ? Target::kSm90a : a.starts_with('e') ? Target::kSm90 : Target::kSm80;
}

std::string Product::ptx() const {
  const bool sums_in_half = sum == "f16";
  const std::string sums = register_list("%z", sums_in_half ? 2 : 4);
  const std::string left = register_list("%x", is_half_deep ? 2 : 4);
  std::string body = kFragments;
  if (sums_in_half) body += "prmt.b32 %z0, %z0, %z1, 0x5410; prmt.b32 %z1, %z2, %z3, 0x5410;\n";
  if (is_wgmma) {
    const char* scales = sum == "s32" ? "" : bits_of(a) == 16 ? ", 1, 1, 0" : ", 1, 1";
    body += fmt::format(
        "{}wgmma.fence.sync.aligned; {} {}, {}, %d5, 1{};\n"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n",
        kStageB, opcode(), sums, left, scales);
  } else {
    body += fmt::format("{0} {1}, {2}, {3}, {1};\n", opcode(), sums, left,
                        register_list("%y", is_half_deep ? 1 : 2));
  }
  if (sums_in_half) {
    body +=
        "shr.u32 %z3, %z1, 16; and.b32 %z2, %z1, 0xffff; shr.u32 %z1, %z0, 16; and.b32 %z0, %z0, "
        "0xffff;\n";
  }
  return kernel_text(
      body + "st.global.v2.b32 [%d4+2304], {%z0, %z1}; st.global.v2.b32 [%d4+2560], {%z2, %z3};",
      target());
}

std::string Product::describe(const Tile& tile, size_t result) const {
  const size_t size = std::max(bits_of(a) / 8, 1);
  const auto elements = [&](const Tile::Line& line) {
    Words words(depth_bytes(*this) / size);
    for (size_t k = 0; k < words.size(); ++k) std::memcpy(&words[k], &line.at(k * size), size);
    return to_hex(words);
  };
  return fmt::format("  a = {}\n  b = {}\n  c = {:x}", elements(tile.a.at(result / Tile::kColumns)),
                     elements(tile.b.at(result % Tile::kColumns)), tile.c.at(result));
}

std::vector<Tile> make_tiles(const Product& product, size_t kind, uint64_t seed, size_t count) {
  Random random(seed * kTileKinds.size() + kind);
  const Filler a(product.a, Role::kA, static_cast<Kind>(kind));
  const Filler b(product.b, Role::kB, static_cast<Kind>(kind));
  const Filler c(product.sum, Role::kC, static_cast<Kind>(kind));
  std::vector<Tile> tiles(count);
  for (Tile& tile : tiles) {
    for (Tile::Line& line : tile.a) a.fill(line, random);
    for (Tile::Line& line : tile.b) b.fill(line, random);
    for (uint32_t& element : tile.c) element = c.next(random);
  }
  // The published models disagree on whether a zero's huge partner decides the alignment.
  if (kind == kHugeByZero && product.a == "bf16") {
    a.put(tiles[0].a[0], 0, 0x1p-15);
    b.put(tiles[0].b[0], 0x1p127, 0x1p-15);
    tiles[0].c[0] = 0;
  }
  return tiles;
}

Tile with_factors_swapped(const Tile& tile) {
  Tile swapped = tile;
  for (size_t row = 0; row < Tile::kColumns; ++row) {
    std::swap(swapped.a.at(row), swapped.b.at(row));
    for (size_t column = 0; column < Tile::kColumns; ++column) {
      swapped.c.at(row * Tile::kColumns + column) = tile.c.at(column * Tile::kColumns + row);
    }
  }
  return swapped;
}

}  // namespace lockstep::qualify
