// Which element of shared memory a wgmma reads for each place in a factor. Each element holds its
// own index, and the other factor is an identity, so the results are those indices.
#include <fmt/core.h>

#include <bit>

#include "harness/qualify/forms/operands.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr size_t kElements = 8192;
constexpr size_t kIndices = 2039;  // A prime, below which f16 holds every integer.
constexpr size_t kThreads = 128;

struct ProductBuffer {
  std::array<uint16_t, kElements> indices;
  std::array<uint16_t, 64 * 16> identity;  // As core matrices, with no swizzle.
  uint64_t descriptor;                     // Of the indices, as if they started at 0.
  std::array<uint32_t, kThreads * 128> sums;
};
static_assert(offsetof(ProductBuffer, identity) == 16384 &&
              offsetof(ProductBuffer, descriptor) == 18432);

struct Reading {
  bool is_of_a;
  bool transposes;
  int columns;
  bool negates = false;
};

std::string ptx_of(const Reading& reading) {
  const int count = reading.columns / 2;
  std::string stores;
  for (int index = 0; index < count; ++index)
    stores += fmt::format("st.global.b32 [%mine+{}], %z{};\n", 18440 + 4 * kThreads * index, index);
  std::string zeros;
  for (int index = 0; index < count; ++index) zeros += fmt::format("mov.b32 %z{}, 0; ", index);
  const int transposes = reading.transposes ? 1 : 0;
  return kernel_text(
      fmt::format(R"(
.shared .align 1024 .b8 factors[18432]; .reg .b32 %z<128>;
mov.u32 %r0, factors; mul.lo.u32 %r1, %thread, 16;
next: cvt.u64.u32 %d1, %r1; add.u64 %d1, %d1, %buffer; add.u32 %r2, %r0, %r1;
ld.global.v2.b64 {{%d2, %d3}}, [%d1]; st.shared.v2.b64 [%r2], {{%d2, %d3}};
add.u32 %r1, %r1, 2048; setp.lt.u32 %p0, %r1, 18432; @%p0 bra next;
fence.proxy.async; bar.sync 0;
bfe.u32 %r0, %r0, 4, 14; cvt.u64.u32 %d1, %r0;
ld.global.b64 %d2, [%buffer+18432]; add.u64 %d2, %d2, %d1; add.u64 %d3, %d1, 0x1000080400;
{}
wgmma.fence.sync.aligned;
wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16 {}, {}, 0, 1, {}, {}, {};
wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
{})",
                  zeros, reading.columns, register_list("%z", count),
                  reading.is_of_a ? "%d2, %d3" : "%d3, %d2", reading.negates ? -1 : 1,
                  reading.is_of_a ? transposes : 0, reading.is_of_a ? 0 : transposes, stores),
      Target::kSm90a);
}

struct Layout {
  uint64_t mode;  // 0 for no swizzle, and 1 to 3 for 128, 64 and 32 bytes.
  uint64_t start;
  uint64_t leading;
  uint64_t stride;
  uint64_t base_offset = 0;
};

std::vector<Layout> every_layout() {
  std::vector<Layout> layouts = {{0, 0, 128, 256}, {0, 48, 1024, 128}};
  for (const uint64_t mode : {1, 2, 3}) {
    const uint64_t group = 2048 >> mode;  // Eight rows, each as wide as the swizzle.
    layouts.insert(layouts.end(), {{mode, 0, 2 * group, group},
                                   {mode, 1024, group, 4 * 256},
                                   {mode, 128, 2 * group, group, 1}});
    if (mode < 3) layouts.push_back({mode, 32, 2 * group, group});
  }
  return layouts;
}

Observation observe(const Reading& reading, const std::vector<Layout>& layouts) {
  const FloatFormat half = find_type("f16")->format;
  const LoadedKernel kernel(ptx_of(reading));
  std::vector<ProductBuffer> buffers(1);
  ProductBuffer& buffer = buffers[0];
  for (size_t at = 0; at < kElements; ++at)
    buffer.indices.at(at) = half.encode(1.0 + at % kIndices);
  for (size_t row = 0; row < 64; ++row) {
    buffer.identity.at(row / 8 * 128 + row % 16 / 8 * 64 + row % 8 * 9) = half.encode(1);
  }
  Observation seen;
  for (const auto& [mode, start, leading, stride, base_offset] : layouts) {
    buffer.descriptor =
        start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base_offset << 49 | mode << 62;
    kernel.run({}, bytes_of(buffers));
    const auto sums = std::span(buffer.sums).first(kThreads * reading.columns / 2);
    seen.facts[fmt::format("the sums for descriptor {:#018x}", buffer.descriptor)] =
        to_hex(layouts.size() == 1 ? Words{digest_of_all(sums)} : Words(sums.begin(), sums.end()));
  }
  return seen;
}

Probe probe_of(std::string name, const Reading& reading, const std::vector<Layout>& layouts) {
  return {.name = std::move(name),
          .observe = [=](const Context&) { return observe(reading, layouts); },
          .ptx = [=] { return ptx_of(reading); }};
}

}  // namespace

std::vector<Probe> descriptor_probes(const Card& card) {
  if (!runs_on(Target::kSm90a, card.architecture)) return {};
  std::vector<Probe> probes;
  for (const bool transposes : {false, true}) {
    const std::string how = transposes ? ", transposed" : "";
    probes.push_back(probe_of("wgmma's A" + how, {true, transposes, 16}, every_layout()));
    probes.push_back(probe_of("wgmma's B" + how, {false, transposes, 64}, every_layout()));
  }
  const std::vector<Layout> plain = {every_layout().front()};
  probes.push_back(probe_of("wgmma's B, negated", {false, false, 8, true}, plain));
  std::vector<Probe> shapes;
  for (int columns = 256; columns > 0; columns -= 8) {
    shapes.push_back(
        probe_of(fmt::format("wgmma of {} columns", columns), {false, false, columns}, plain));
  }
  std::ranges::move(sample_of(shapes, card), std::back_inserter(probes));
  return probes;
}

}  // namespace lockstep::qualify
