// mma, ldmatrix, stmatrix and movmatrix.
//
// Fragments are made of 8x8 tiles of 16-bit values. Lane i holds the pair in row i / 4 at column
// 2 * (i % 4), so a register's row of 32 words is simply the tile in row-major order.
#include <emmintrin.h>

#include <cstring>

#include "harness/simulator/exec/instructions/families.h"
#include "harness/simulator/exec/instructions/tensor_core.h"
#include "harness/simulator/exec/machine/access.h"

namespace lockstep::sim::exec {
namespace {

constexpr size_t kTileSize = 8;
constexpr size_t kTileRowBytes = kTileSize * sizeof(uint16_t);

struct alignas(32) Tile : std::array<uint16_t, kTileSize * kTileSize> {};

const Tile& tile_of(const Context& context, const Instruction& instruction, size_t source) {
  return *reinterpret_cast<const Tile*>(context.row(instruction.sources[source]));
}

// Interleaving the upper four rows with the lower four, three times over, transposes a tile.
Tile transposed(Tile tile) {
#pragma GCC unroll 3
  for (int pass = 0; pass < 3; ++pass) {
    Tile mixed;
    const auto* rows = reinterpret_cast<const __m128i*>(tile.data());
    auto* mixed_rows = reinterpret_cast<__m128i*>(mixed.data());
#pragma GCC unroll 4
    for (size_t row = 0; row < kTileSize / 2; ++row) {
      mixed_rows[2 * row] = _mm_unpacklo_epi16(rows[row], rows[row + kTileSize / 2]);
      mixed_rows[2 * row + 1] = _mm_unpackhi_epi16(rows[row], rows[row + kTileSize / 2]);
    }
    tile = mixed;
  }
  return tile;
}

void require_whole_warp(const Instruction& instruction, LaneMask lanes) {
  if (lanes == kAllLanes) return;
  throw Fault{LaunchStatus::kTrap, "a matrix instruction needs all 32 lanes of its warp",
              instruction.site, first_lane(lanes)};
}

// The sources of each handler start with the member mask.

// Each run of eight lanes gives the addresses of one tile's rows.
LaneMask locate_rows(Context& context, const Instruction& instruction, size_t tile_count,
                     const Tile* stored, Places& places) {
  const LaneMask lanes = kAllLanes >> (kWarpSize - kTileSize * tile_count);
  Row<uint64_t> addresses;
  read_addresses(context, instruction, 1, addresses);
  locate(context, instruction,
         {.space = instruction.space,
          .kind = stored != nullptr ? AccessKind::kStore : AccessKind::kLoad,
          .size_bytes = kTileRowBytes,
          .values = reinterpret_cast<const std::byte*>(stored)},
         lanes, addresses, places);
  return lanes;
}

template <bool kTranspose>
void load_matrices(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  Places places;
  locate_rows(context, instruction, instruction.result_count, nullptr, places);
  for (size_t i = 0; i < instruction.result_count; ++i) {
    Tile tile;
    for (size_t row = 0; row < kTileSize; ++row) {
      std::memcpy(&tile[row * kTileSize], places.lanes[i * kTileSize + row], kTileRowBytes);
    }
    context.set_result(instruction, i, kTranspose ? transposed(tile) : tile, lanes);
  }
}

template <bool kTranspose>
void store_matrices(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  const size_t count = instruction.source_count - 2;
  std::array<Tile, 4> tiles{};
  for (size_t i = 0; i < count; ++i) {
    const Tile& tile = tile_of(context, instruction, i + 2);
    tiles[i] = kTranspose ? transposed(tile) : tile;
  }
  Places places;
  const LaneMask storing = locate_rows(context, instruction, count, tiles.data(), places);
  write_places(context, places.lanes, reinterpret_cast<const std::byte*>(tiles.data()),
               kTileRowBytes, storing);
}

void move_matrix(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  context.set_result(instruction, 0, transposed(tile_of(context, instruction, 1)), lanes);
}

// An accumulator is two 8x8 tiles of floats, one above the other. Each takes two registers, one for
// each element of a lane's pair.
constexpr size_t kAccumulatorTile = kTileSize * kTileSize;

void interleave(const Row<uint32_t>& even, const Row<uint32_t>& odd, uint32_t* tile) {
#pragma GCC ivdep
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    tile[2 * lane] = even[lane];
    tile[2 * lane + 1] = odd[lane];
  }
}

std::array<Row<uint32_t>, 2> deinterleave(const uint32_t* tile) {
  std::array<Row<uint32_t>, 2> rows;
#pragma GCC ivdep
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    rows[0][lane] = tile[2 * lane];
    rows[1][lane] = tile[2 * lane + 1];
  }
  return rows;
}

// Sources: the tiles of a (down, then across), those of b (transposed), and four of c.
template <uint32_t kDepth>
void multiply(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  constexpr size_t kDepthTiles = kDepth / kTileSize;
  MatrixOperands operands;
  if constexpr (kDepth < MatrixOperands::kMaxDepth) operands = {};
  size_t source = 1;
  for (size_t i = 0; i < 2 * kDepthTiles; ++i) {
    const Tile& tile = tile_of(context, instruction, source++);
    for (size_t row = 0; row < kTileSize; ++row) {
      const size_t first =
          (i % 2 * kTileSize + row) * MatrixOperands::kMaxDepth + i / 2 * kTileSize;
      std::memcpy(&operands.a[first], &tile[row * kTileSize], kTileRowBytes);
    }
  }
  for (size_t i = 0; i < kDepthTiles; ++i) {
    const Tile tile = transposed(tile_of(context, instruction, source++));
    std::memcpy(&operands.b[i * tile.size()], tile.data(), sizeof tile);
  }
  for (size_t i = 0; i < 2; ++i, source += 2) {
    interleave(context.source<uint32_t>(instruction, source),
               context.source<uint32_t>(instruction, source + 1),
               &operands.c[i * kAccumulatorTile]);
  }

  multiply_accumulate(operands, kDepth, static_cast<MatrixType>(instruction.variant),
                      context.launch.device.tensor_cores);
  for (size_t i = 0; i < 2; ++i) {
    const auto rows = deinterleave(&operands.c[i * kAccumulatorTile]);
    context.set_result(instruction, 2 * i, rows[0], lanes);
    context.set_result(instruction, 2 * i + 1, rows[1], lanes);
  }
}

void read_parts(Builder& builder, size_t index, size_t count, std::vector<Value>& sources) {
  for (const ptx::Operand& part : builder.parts(index, count)) {
    sources.push_back(builder.read(part, Width::k32));
  }
}

Instruction& emit_for_warp(Builder& builder, Handler handler, std::vector<Value> sources) {
  sources.insert(sources.begin(), builder.constant(kAllLanes));
  Instruction& step = builder.emit(handler, sources);
  step.step = Step::kCollective;
  step.aligned = true;
  return step;
}

void decode_mma(Builder& builder) {
  Opcode& opcode = builder.opcode;
  const size_t depth_tiles = 1 + opcode.require_one_of({"m16n8k8", "m16n8k16"});
  const MatrixType type = opcode.has("bf16") ? MatrixType::kBFloat16 : MatrixType::kHalf;
  const std::string_view input = type == MatrixType::kHalf ? "f16" : "bf16";
  for (const std::string_view expected :
       {std::string_view("f32"), input, input, std::string_view("f32")}) {
    if (opcode.take_type().name != expected) throw Unsupported{};
  }
  if (!opcode.take_all("sync.aligned.row.col")) throw Unsupported{};
  std::vector<Value> sources;
  read_parts(builder, 1, 2 * depth_tiles, sources);
  read_parts(builder, 2, depth_tiles, sources);
  read_parts(builder, 3, 4, sources);
  emit_for_warp(builder, depth_tiles == 1 ? multiply<8> : multiply<16>, sources).variant =
      static_cast<uint8_t>(type);
  builder.write_results(builder.parts(0, 4), Width::k32);
}

void decode_transfer(Builder& builder, bool is_load) {
  Opcode& opcode = builder.opcode;
  const size_t count = size_t{1} << opcode.require_one_of({"x1", "x2", "x4"});
  const bool transpose = opcode.take("trans");
  const Address address = builder.address(is_load ? 1 : 0, take_memory_modifiers(opcode).space);
  if (!opcode.take_all("sync.aligned.m8n8.b16")) throw Unsupported{};

  std::vector<Value> sources = {address.base};
  if (!is_load) read_parts(builder, 1, count, sources);
  const Handler load = transpose ? load_matrices<true> : load_matrices<false>;
  const Handler store = transpose ? store_matrices<true> : store_matrices<false>;
  Instruction& step = emit_for_warp(builder, is_load ? load : store, sources);
  step.space = address.space;
  step.offset = address.offset;
  if (is_load) builder.write_results(builder.parts(0, count), Width::k32);
}

}  // namespace

bool decode_matrix(Builder& builder) {
  const std::string_view name = builder.opcode.name();
  if (name == "mma") {
    decode_mma(builder);
  } else if (name == "ldmatrix" || name == "stmatrix") {
    decode_transfer(builder, name == "ldmatrix");
  } else if (name == "movmatrix" && builder.opcode.take_all("sync.aligned.m8n8.trans.b16")) {
    emit_for_warp(builder, move_matrix, {builder.read(1, Width::k32)});
    builder.write(0, builder.result(Width::k32));
  } else {
    return false;
  }
  return true;
}

}  // namespace lockstep::sim::exec
