// ldmatrix, stmatrix and movmatrix.
#include <cstring>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/instructions/matrix_tiles.h"
#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// Each run of eight lanes gives the addresses of one tile's rows.
LaneMask lanes_with_rows(size_t tile_count) {
  return kAllLanes >> (kWarpSize - kTileSize * tile_count);
}

// Calls `visit(lane, byte, row, offset)` for each byte of a register, with its place in the tile.
template <typename Visit>
void for_each_tile_byte(bool transpose, Visit visit) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    for (uint32_t byte = 0; byte < sizeof(uint32_t); ++byte) {
      const uint32_t row = lane / kLanesPerTileRow;
      const uint32_t column = lane % kLanesPerTileRow * 2 + byte / 2;
      visit(lane, byte, transpose ? column : row, (transpose ? row : column) * 2 + byte % 2);
    }
  }
}

void follow_load(Context& context, const Instruction& instruction, LaneMask /*lanes*/,
                 ResultMarks& /*results*/) {
  report_use(context, instruction, 1, lanes_with_rows(instruction.result_count),
             ValueUseKind::kAddress);
}

[[gnu::noinline]] void mark_loaded_tiles(Context& context, const Instruction& instruction,
                                         bool transpose) {
  for (size_t i = 0; i < instruction.result_count; ++i) {
    for_each_tile_byte(transpose, [&](uint32_t lane, uint32_t byte, uint32_t row, uint32_t offset) {
      const Mark mark = context.marks.loaded.at(i * kTileSize + row, offset);
      if (mark.bits != 0) mark_result(context, instruction, i, lane, LaneMark::of_byte(mark, byte));
    });
  }
}

template <bool kTranspose>
void follow_store(Context& context, const Instruction& instruction, LaneMask /*lanes*/,
                  ResultMarks& /*results*/) {
  const size_t count = instruction.source_count - 2;
  report_use(context, instruction, 1, lanes_with_rows(count), ValueUseKind::kAddress);
  for (size_t i = 0; i < count; ++i) {
    for_each_tile_byte(
        kTranspose, [&](uint32_t lane, uint32_t byte, uint32_t row, uint32_t offset) {
          context.marks.stored.add(i * kTileSize + row, offset,
                                   mark_of(context, instruction, i + 2, lane).byte(byte));
        });
  }
}

void follow_move(Context& context, const Instruction& instruction, LaneMask /*lanes*/,
                 ResultMarks& results) {
  for_each_tile_byte(true, [&](uint32_t lane, uint32_t byte, uint32_t row, uint32_t offset) {
    const LaneMark held = mark_of(context, instruction, 1, row * kLanesPerTileRow + offset / 4);
    results.add(0, lane, LaneMark::of_byte(held.byte(offset % 4), byte));
  });
}

LaneMask locate_rows(Context& context, const Instruction& instruction, size_t tile_count,
                     const Tile* stored, Places& places) {
  const LaneMask lanes = lanes_with_rows(tile_count);

  locate(context, instruction,
         {.space = instruction.space,
          .kind = stored != nullptr ? AccessKind::kStore : AccessKind::kLoad,
          .size_bytes = kTileRowBytes,
          .values = reinterpret_cast<const std::byte*>(stored)},
         lanes, {1, instruction.offset}, places);
  return lanes;
}

template <bool kTranspose>
void load_matrices(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  Places places;
  locate_rows(context, instruction, instruction.result_count, nullptr, places);
  if (context.marks.loaded.lanes() != 0) mark_loaded_tiles(context, instruction, kTranspose);
  for (size_t i = 0; i < instruction.result_count; ++i) {
    Tile tile;
    for (size_t row = 0; row < kTileSize; ++row) {
      std::memcpy(&tile[row * kTileSize], places[i * kTileSize + row], kTileRowBytes);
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
  write_places(context, places, reinterpret_cast<const std::byte*>(tiles.data()), kTileRowBytes,
               storing);
}

void move_matrix(Context& context, const Instruction& instruction, LaneMask lanes) {
  require_whole_warp(instruction, lanes);
  context.set_result(instruction, 0, transposed(tile_of(context, instruction, 1)), lanes);
}

}  // namespace

void decode_ldmatrix_or_stmatrix(Builder& builder) {
  Opcode& opcode = builder.opcode;
  const bool is_load = opcode.name() == "ldmatrix";
  const size_t count = size_t{1} << opcode.require_one_of({"x1", "x2", "x4"});
  const bool transpose = opcode.take("trans");
  const Address address = builder.address(is_load ? 1 : 0, take_memory_modifiers(opcode).space);
  if (!opcode.take_all("sync.aligned.m8n8.b16")) throw Unsupported{};

  std::vector<Value> sources;
  if (!is_load) sources = read_parts(builder, 1, count, Width::k32);
  sources.insert(sources.begin(), address.base);
  const Handler load = transpose ? load_matrices<true> : load_matrices<false>;
  const Handler store = transpose ? store_matrices<true> : store_matrices<false>;
  Instruction& step = emit_for_warp(builder, is_load ? load : store, sources);
  const MarkRule store_rule = transpose ? follow_store<true> : follow_store<false>;
  step.mark_rule = is_load ? follow_load : store_rule;
  step.space = address.space;
  step.offset = address.offset;
  if (is_load) builder.write_results(builder.parts(0, count), Width::k32);
}

void decode_movmatrix(Builder& builder) {
  if (!builder.opcode.take_all("sync.aligned.m8n8.trans.b16")) throw Unsupported{};
  emit_for_warp(builder, move_matrix, {builder.read(1, Width::k32)}).mark_rule = follow_move;
  builder.write(0, builder.result(Width::k32));
}

}  // namespace lockstep::sim::exec
