// mma, ldmatrix, stmatrix and movmatrix.
//
// Fragments are made of 8x8 tiles of 16-bit values. Lane i holds the pair in row i / 4 at column
// 2 * (i % 4), so a register's row of 32 words is simply the tile in row-major order.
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

Tile transposed(const Tile& tile) {
  Tile result;
  for (size_t row = 0; row < kTileSize; ++row) {
    for (size_t column = 0; column < kTileSize; ++column) {
      result[row * kTileSize + column] = tile[column * kTileSize + row];
    }
  }
  return result;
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
  read_addresses(context, instruction, 1, instruction.offset, addresses);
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

// Register i of an accumulator holds element i % 2 of a lane's pair, in the tile of rows i / 2.
constexpr size_t accumulator_index(size_t i, size_t lane) {
  return i / 2 * kTileSize * kTileSize + 2 * lane + i % 2;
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
  for (size_t i = 0; i < 4; ++i) {
    const Row<uint32_t>& row = context.source<uint32_t>(instruction, source++);
    for (size_t lane = 0; lane < kWarpSize; ++lane)
      operands.c[accumulator_index(i, lane)] = row[lane];
  }

  multiply_accumulate(operands, kDepth, static_cast<MatrixType>(instruction.variant),
                      context.launch.device.tensor_cores);
  for (size_t i = 0; i < 4; ++i) {
    Row<uint32_t> row;
    for (size_t lane = 0; lane < kWarpSize; ++lane)
      row[lane] = operands.c[accumulator_index(i, lane)];
    context.set_result(instruction, i, row, lanes);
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
