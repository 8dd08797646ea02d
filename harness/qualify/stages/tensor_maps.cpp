// Which tensor maps the driver refuses, and which bytes a tensor copy puts where.
#include <cuda.h>
#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "device/kernels/cuda_error.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/ptx/kernel_text.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

struct MapArguments {
  int type = CU_TENSOR_MAP_DATA_TYPE_INT32;
  unsigned rank = 2;
  size_t offset = 0;
  std::array<cuuint64_t, 6> sizes = {40, 6, 3, 2, 2, 2};
  std::array<cuuint64_t, 5> strides = {160, 960, 2880, 5760, 11520};
  std::array<cuuint32_t, 6> box = {8, 4, 2, 2, 2, 2};
  std::array<cuuint32_t, 6> steps = {1, 1, 1, 1, 1, 1};
  int interleave = 0;
  int swizzle = 0;
  int promotion = 0;
  int fill = 0;
};
constexpr size_t kTensorWords = 40 * 6 * 3 * 2 * 2;

CUresult encode(CUtensorMap& map, std::byte* tensor, const MapArguments& with) {
  void* entry = nullptr;
  device::check(
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault),
      "find cuTensorMapEncodeTiled");
  if (entry == nullptr) throw Unobserved("the driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry)(
      &map, static_cast<CUtensorMapDataType>(with.type), with.rank, tensor + with.offset,
      with.sizes.data(), with.strides.data(), with.box.data(), with.steps.data(),
      static_cast<CUtensorMapInterleave>(with.interleave),
      static_cast<CUtensorMapSwizzle>(with.swizzle),
      static_cast<CUtensorMapL2promotion>(with.promotion),
      static_cast<CUtensorMapFloatOOBfill>(with.fill));
}

// Each varies one or two arguments, over the limits that the driver's manual gives them.
std::map<std::string, MapArguments> argument_sets() {
  std::map<std::string, MapArguments> sets;
  const auto with = [&](std::string_view what, auto... values) -> MapArguments& {
    return sets[fmt::format(fmt::runtime(what), values...)];
  };
  for (int type = 0; type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ; ++type) {
    for (const int fill : {0, 1})
      with("type {}, fill {}", type, fill) = {.type = type, .box = {16, 4}, .fill = fill};
  }
  for (const int swizzle : {0, 1, 2, 3}) {
    for (const cuuint32_t width : {0, 1, 2, 4, 8, 12, 16, 20, 32, 36, 256, 260}) {
      with("swizzle {}, width {}", swizzle, width) = {.box = {width, 4}, .swizzle = swizzle};
    }
    for (unsigned rank = 0; rank <= 6; ++rank)
      with("swizzle {}, rank {}", swizzle, rank) = {.rank = rank, .swizzle = swizzle};
    for (const size_t offset : {4, 8, 16, 32, 64, 128})
      with("swizzle {}, offset {}", swizzle, offset) = {.offset = offset, .swizzle = swizzle};
    for (const int interleave : {1, 2}) {
      for (const unsigned rank : {2, 3, 5}) {
        with("swizzle {}, interleave {}, rank {}", swizzle, interleave, rank) = {
            .rank = rank, .interleave = interleave, .swizzle = swizzle};
      }
    }
  }
  for (const size_t axis : {0, 1}) {
    for (const cuuint32_t step : {0, 1, 2, 3, 8, 9})
      with("step {} on axis {}", step, axis).steps.at(axis) = step;
    for (const cuuint64_t size : {0UL, 1UL, 7UL, 1UL << 32, (1UL << 32) + 1})
      with("size {} on axis {}", size, axis).sizes.at(axis) = size;
  }
  for (const cuuint32_t height : {0, 1, 7, 256, 257}) with("height {}", height).box[1] = height;
  for (const cuuint64_t stride :
       {0UL, 8UL, 16UL, 168UL, 176UL, 1UL << 32, (1UL << 40) - 16, 1UL << 40}) {
    with("stride {}", stride).strides[0] = stride;
  }
  for (const int promotion : {0, 1, 2, 3}) with("promotion {}", promotion).promotion = promotion;
  return sets;
}

Observation observe_encodings(const Context& /*context*/) {
  const std::shared_ptr<void> tensor = allocate(kTensorWords * sizeof(uint32_t));
  Observation seen;
  for (const auto& [name, arguments] : argument_sets()) {
    CUtensorMap map{};
    const CUresult status = encode(map, static_cast<std::byte*>(tensor.get()), arguments);
    seen.facts["the status for " + name] = std::to_string(status);
    if (status != CUDA_SUCCESS) continue;
    Words words(std::begin(map.opaque), std::end(map.opaque));
    words[0] -= reinterpret_cast<uintptr_t>(tensor.get());
    seen.kept[name] = to_hex(words);
  }
  return seen;
}

constexpr size_t kImageWords = 1024;

// A kernel copies `image` to shared memory, makes its tensor copy, and copies that back.
struct alignas(128) CopyBuffer {
  CUtensorMap map;
  std::array<int32_t, 5> corner;
  uint32_t box_bytes;
  alignas(128) std::array<uint32_t, kImageWords> image;
  std::array<uint32_t, kTensorWords> tensor;
};
static_assert(offsetof(CopyBuffer, corner) == 128 && offsetof(CopyBuffer, image) == 256);

// One thread runs `copy`. %r0 to %r4 are the corner, %r5 the box's bytes, and %r6 the image.
std::string copy_ptx(const std::string& copy) {
  constexpr std::string_view kEachWord =
      "mov.u32 %r7, %thread; {0}: mad.wide.u32 %d1, %r7, 4, %buffer; mad.lo.u32 %r8, %r7, 4, %r6; "
      "{1}"
      "add.u32 %r7, %r7, 128; setp.lt.u32 %p0, %r7, 1024; @%p0 bra {0};\n";
  return kernel_text(
      ".shared .align 1024 .b8 image[4096]; .shared .align 128 .b8 edited[128]; .shared .align 8 "
      ".b64 full;\n"
      "ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%buffer+128]; ld.global.v2.b32 {%r4, %r5}, "
      "[%buffer+144];\n"
      "mov.u32 %r6, image;\n" +
          fmt::format(kEachWord, "in", "ld.global.b32 %r9, [%d1+256]; st.shared.b32 [%r8], %r9; ") +
          "fence.proxy.async; bar.sync 0;\n" + copy + "\ncopied: bar.sync 0;\n" +
          fmt::format(kEachWord, "out", "ld.shared.b32 %r9, [%r8]; st.global.b32 [%d1+256], %r9; "),
      Target::kSm90a);
}

constexpr const char* kFirstThread = "setp.ne.u32 %p0, %thread, 0; @%p0 bra copied;\n";
constexpr const char* kAcquireMap = "fence.proxy.tensormap::generic.acquire.sys [%buffer], 128;\n";

std::string load_code(unsigned rank) {
  return fmt::format(
      "{0}mbarrier.init.shared.b64 [full], 1; fence.proxy.async; "
      "mbarrier.arrive.expect_tx.shared.b64 _, [full], %r5;\n"
      "cp.async.bulk.tensor.{1}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%r6], "
      "[%buffer, {2}], [full];\n"
      "again: mbarrier.try_wait.parity.shared.b64 %p0, [full], 0; @!%p0 bra again;",
      kAcquireMap, rank, register_list("%r", static_cast<int>(rank)));
}

std::string store_code(unsigned rank, std::string_view reduction) {
  return fmt::format(
      "{}cp{}.async.bulk.tensor.{}d.global.shared::cta{}.tile.bulk_group [%buffer, {}], [%r6];\n"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
      kAcquireMap, reduction.empty() ? "" : ".reduce", rank, reduction,
      register_list("%r", static_cast<int>(rank)));
}

// The first warp edits a copy of the map in shared memory, as CUDA's programming guide has it.
std::string edit_code(std::string_view replacement) {
  return fmt::format(
      "setp.ge.u32 %p0, %thread, 32; @%p0 bra copied;\n"
      "mov.u32 %r7, edited; mad.lo.u32 %r8, %lane, 4, %r7; ld.global.b32 %r9, [%mine]; "
      "st.shared.b32 [%r8], %r9;\n"
      "add.u64 %d2, %buffer, {}; bar.warp.sync -1; setp.eq.u32 %p0, %lane, 0; @%p0 "
      "tensormap.replace.tile.{}; bar.warp.sync -1;\n"
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%buffer], [%r7], 128;\n",
      offsetof(CopyBuffer, tensor) + 320, replacement);
}

struct Copy {
  std::string name;
  MapArguments arguments;
  std::array<int32_t, 5> corner;  // Its first entry is a multiple of 16 bytes, as a card demands.
  uint32_t box_bytes = 0;         // 0 is what the arguments give.
};

Observation observe_copies(const std::string& ptx, const std::vector<Copy>& copies, bool loads) {
  const LoadedKernel kernel(ptx);
  Observation seen;
  for (const Copy& copy : copies) {
    std::vector<CopyBuffer> buffers(1, {.corner = copy.corner, .box_bytes = sizeof(uint32_t)});
    CopyBuffer& buffer = buffers[0];
    for (unsigned axis = 0; axis < copy.arguments.rank; ++axis) {
      const cuuint32_t step = copy.arguments.steps.at(axis);
      buffer.box_bytes *= (copy.arguments.box.at(axis) + step - 1) / step;
    }
    if (copy.box_bytes != 0) buffer.box_bytes = copy.box_bytes;
    std::iota(buffer.image.begin(), buffer.image.end(), 0x1000);
    std::iota(buffer.tensor.begin(), buffer.tensor.end(), 1);
    kernel.run({}, bytes_of(buffers), [&](std::byte* place) {
      if (encode(buffer.map, place + offsetof(CopyBuffer, tensor), copy.arguments) !=
          CUDA_SUCCESS) {
        throw Unobserved("the driver refuses the tensor map for " + copy.name);
      }
    });
    // Each word less the one that it started as, so that what did not move is zeros.
    Words words = loads ? Words(buffer.image.begin(), buffer.image.end())
                        : Words(buffer.tensor.begin(), buffer.tensor.end());
    for (size_t at = 0; at < words.size(); ++at)
      words[at] = words[at] == at + (loads ? 0x1000 : 1) ? 0 : words[at] + 1;
    seen.facts[(loads ? "shared memory after " : "the tensor after ") + copy.name] = to_hex(words);
  }
  return seen;
}

Probe copy_probe(std::string name, const std::string& code, const std::vector<Copy>& copies,
                 bool loads) {
  const std::string ptx = copy_ptx(code);
  return {.name = std::move(name),
          .observe = [=](const Context&) { return observe_copies(ptx, copies, loads); },
          .ptx = [=] { return std::string(ptx); }};
}

// A store may not start before the tensor.
std::vector<Copy> boxes(unsigned rank, bool loads) {
  std::vector<Copy> copies;
  for (const int swizzle : {0, 1, 2, 3}) {
    MapArguments arguments{.rank = rank, .swizzle = swizzle};
    arguments.box[0] = 4U << swizzle;
    const auto add = [&](const char* where, std::array<int32_t, 5> corner) {
      copies.push_back(
          {fmt::format("a box {} with swizzle {}", where, swizzle), arguments, corner});
    };
    add("inside", {4, 1, 1, 0, 0});
    add("over the end", {36, 4, 2, 1, 1});
    add("outside", {400, 0, 0, 0, 0});
    if (!loads) continue;
    add("over the start", {-4, -1, -1, 0, -1});
    arguments.steps[1] = 2;
    add("of every other row", {0, 1, 0, 0, 0});
    arguments.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    arguments.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
    add("filled with NaN", {36, 4, 0, 0, 0});
  }
  return copies;
}

}  // namespace

std::vector<Probe> tensor_map_probes(const Card& card) {
  if (!runs_on(Target::kSm90a, card.architecture)) return {};
  std::vector<Probe> probes = {{.name = "cuTensorMapEncodeTiled", .observe = observe_encodings}};
  for (unsigned rank = 1; rank <= 5; ++rank) {
    probes.push_back(copy_probe(fmt::format("tensor loads of rank {}", rank),
                                kFirstThread + load_code(rank), boxes(rank, true), true));
    probes.push_back(copy_probe(fmt::format("tensor stores of rank {}", rank),
                                kFirstThread + store_code(rank, ""), boxes(rank, false), false));
  }
  for (const std::string reduction :
       {".add", ".min", ".max", ".inc", ".dec", ".and", ".or", ".xor"}) {
    const Copy copy{"a box over the end", {.type = CU_TENSOR_MAP_DATA_TYPE_UINT32}, {36, 4}};
    probes.push_back(copy_probe("tensor reductions by " + reduction,
                                kFirstThread + store_code(2, reduction), {copy}, false));
  }
  const std::pair<const char*, uint32_t> edits[] = {
      {"global_address.shared::cta.b1024.b64 [%r7], %d2", 128},
      {"global_stride.shared::cta.b1024.b64 [%r7], 0, 320", 128},
      {"global_dim.shared::cta.b1024.b32 [%r7], 1, 3", 128},
      {"box_dim.shared::cta.b1024.b32 [%r7], 1, 2", 64},
      {"element_stride.shared::cta.b1024.b32 [%r7], 1, 2", 64},
      {"swizzle_mode.shared::cta.b1024.b32 [%r7], 1", 128},
      {"elemtype.shared::cta.b1024.b32 [%r7], 2", 128},
      {"rank.shared::cta.b1024.b32 [%r7], 1", 128},
      {"fill_mode.shared::cta.b1024.b32 [%r7], 0", 128},
      {"interleave_layout.shared::cta.b1024.b32 [%r7], 0", 128}};
  for (const auto& [replacement, box_bytes] : edits) {
    probes.push_back(copy_probe(fmt::format("tensormap.replace of {}", split(replacement, '.')[0]),
                                edit_code(replacement) + kFirstThread + load_code(2),
                                {{"a load", {}, {8, 1}, box_bytes}}, true));
  }
  return probes;
}

}  // namespace lockstep::qualify
