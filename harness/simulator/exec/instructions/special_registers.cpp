#include <algorithm>

#include "harness/simulator/exec/instructions/special_registers.h"
#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {
namespace {

uint32_t along(const Dim3& dimensions, uint32_t axis) {
  return std::array{dimensions.x, dimensions.y, dimensions.z}[axis];
}

// Time is the number of instructions that the launch has run.
uint64_t clock(Context& context, uint32_t /*axis*/) {
  context.changed = true;
  return context.warp_instructions;
}

// A register that is the same in all lanes.
struct Uniform {
  std::string_view name;
  uint64_t (*read)(Context& context, uint32_t axis);
  Width width = Width::k32;
};

constexpr Uniform kUniforms[] = {
    {"%ntid", [](Context& c, uint32_t axis) -> uint64_t { return along(c.shape.block, axis); }},
    {"%ctaid",
     [](Context& c, uint32_t axis) -> uint64_t { return along(c.block->coordinates, axis); }},
    {"%nctaid", [](Context& c, uint32_t axis) -> uint64_t { return along(c.shape.grid, axis); }},
    {"%warpid", [](Context& c, uint32_t) -> uint64_t { return c.warp->id.index; }},
    {"%nwarpid", [](Context&, uint32_t) -> uint64_t { return 64; }},
    {"%smid",
     [](Context& c, uint32_t) -> uint64_t {
       return c.block->index % c.launch.device.multiprocessors;
     }},
    {"%nsmid", [](Context& c, uint32_t) -> uint64_t { return c.launch.device.multiprocessors; }},
    {"%dynamic_smem_size",
     [](Context& c, uint32_t) -> uint64_t { return c.launch.dynamic_shared_bytes; }},
    {"%clock", clock},
    {"%clock64", clock, Width::k64},
    {"%globaltimer", clock, Width::k64},
    // The address of the grid's barrier, which only a cooperative launch has.
    {"%envreg1",
     [](Context& c, uint32_t) -> uint64_t { return c.launch.grid_barrier_address >> 32; }},
    {"%envreg2", [](Context& c, uint32_t) -> uint64_t { return c.launch.grid_barrier_address; }},
    {"%clusterid",
     [](Context& c, uint32_t axis) -> uint64_t {
       return along(c.block->coordinates, axis) / along(c.shape.cluster, axis);
     }},
    {"%nclusterid",
     [](Context& c, uint32_t axis) -> uint64_t {
       return along(c.shape.grid, axis) / along(c.shape.cluster, axis);
     }},
    {"%cluster_ctaid",
     [](Context& c, uint32_t axis) -> uint64_t {
       return along(c.block->coordinates, axis) % along(c.shape.cluster, axis);
     }},
    {"%cluster_nctaid",
     [](Context& c, uint32_t axis) -> uint64_t { return along(c.shape.cluster, axis); }},
    {"%cluster_ctarank", [](Context& c, uint32_t) -> uint64_t { return c.block->rank; }},
    {"%cluster_nctarank", [](Context& c, uint32_t) -> uint64_t { return c.cluster_size; }},
};

// `variant` is the register, and `offset` the axis.
template <typename T>
void read_uniform(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<T> values;
  values.fill(static_cast<T>(kUniforms[instruction.variant].read(context, instruction.offset)));
  context.set_result(instruction, 0, values, lanes);
}

void read_thread_index(Context& context, const Instruction& instruction, LaneMask lanes) {
  const Dim3& block = context.shape.block;
  const uint32_t first = context.warp->id.index * kWarpSize;
  const auto axis = static_cast<uint32_t>(instruction.offset);
  Row<uint32_t> values;
  const bool is_flat = block.y * block.z == 1;
  if (is_flat || block.x % kWarpSize == 0) {  // the warp lies along x
    const uint32_t start = along(is_flat ? Dim3{first, 0, 0} : block.coordinates_of(first), axis);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) values[lane] = start + (axis == 0 ? lane : 0);
  } else {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      values[lane] = along(block.coordinates_of(first + lane), axis);
    }
  }
  context.set_result(instruction, 0, values, lanes);
}

// A register that depends on the lane alone.
struct PerLane {
  std::string_view name;
  Row<uint32_t> values;
};

constexpr Row<uint32_t> tabulate(uint32_t (*of_bit)(LaneMask)) {
  Row<uint32_t> values{};
  std::ranges::transform(kLaneBits, values.begin(), of_bit);
  return values;
}

constexpr PerLane kPerLane[] = {
    {"%laneid", tabulate(first_lane)},
    {"%lanemask_eq", {kLaneBits}},
    {"%lanemask_lt", tabulate([](LaneMask bit) { return bit - 1; })},
    {"%lanemask_le", tabulate([](LaneMask bit) { return bit | (bit - 1); })},
    {"%lanemask_gt", tabulate([](LaneMask bit) { return ~(bit | (bit - 1)); })},
    {"%lanemask_ge", tabulate([](LaneMask bit) { return ~(bit - 1); })},
};

void read_per_lane(Context& context, const Instruction& instruction, LaneMask lanes) {
  context.set_result(instruction, 0, kPerLane[instruction.variant].values, lanes);
}

void read_is_explicit_cluster(Context& context, const Instruction& instruction, LaneMask lanes) {
  context.set_result(instruction, 0, context.launch.cluster ? kAllLanes : 0, lanes);
}

}  // namespace

Value read_special_register(Builder& builder, std::string_view name) {
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const std::string_view stem = name.substr(0, name.size() - (has_axis ? 2 : 0));
  const auto emit = [&](Handler handler, ptrdiff_t variant, Width width) {
    Instruction& step = builder.emit(handler);
    step.variant = static_cast<uint8_t>(variant);
    step.reads_launch = stem == "%ntid" || stem == "%nctaid";
    step.offset = has_axis ? name.back() - 'x' : 0;
    return builder.result(width);
  };
  if (stem == "%is_explicit_cluster") return emit(read_is_explicit_cluster, 0, Width::kPredicate);
  if (stem == "%tid") return emit(read_thread_index, 0, Width::k32);
  if (const auto* found = std::ranges::find(kUniforms, stem, &Uniform::name);
      found != std::end(kUniforms)) {
    return emit(found->width == Width::k64 ? read_uniform<uint64_t> : read_uniform<uint32_t>,
                found - kUniforms, found->width);
  }
  if (const auto* found = std::ranges::find(kPerLane, name, &PerLane::name);
      found != std::end(kPerLane)) {
    return emit(read_per_lane, found - kPerLane, Width::k32);
  }
  throw Unsupported{"of " + std::string(name)};
}

}  // namespace lockstep::sim::exec
