#include "kernel_test.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "device/kernels/profile.h"
#include "traces/recipes.h"

namespace lockstep::device {

void KernelTest::use_device(sim::control::Settings settings) {
  if (stream_) KernelTest::TearDown();
  if (sim::control::Simulator* simulator = sim::control::simulator()) {
    settings.schedule_seed = 1;
    settings.junk_seed = 2;
    settings.strict = true;
    simulator->reset(settings);
  }
  device = query_device();
  stream_.emplace();
}

void KernelTest::TearDown() {
  stream_.reset();
  arrays_.clear();
  sim::control::Simulator* simulator = sim::control::simulator();
  if (simulator == nullptr) return;
  for (const auto& finding : simulator->take_findings()) ADD_FAILURE() << describe(finding);
  for (const auto& unchecked : simulator->take_unchecked()) ADD_FAILURE() << unchecked;
}

reference::Arithmetic KernelTest::arithmetic(model::Profile profile) const {
  if (profile == model::Profile::kFp32) return {};
  return {profile, probe_tensor_cores(stream().get()).value()};
}

void* KernelTest::allocate(size_t size_bytes) { return arrays_.emplace_back(size_bytes).data(); }

void KernelTest::write(void* array, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const PinnedBuffer<std::byte> staging(bytes.size());
  std::ranges::copy(bytes, staging.data());
  stream().upload(array, staging.data(), bytes.size());
  stream().synchronize();
}

void KernelTest::read(std::span<std::byte> bytes, const void* array) {
  const PinnedBuffer<std::byte> staging(bytes.size());
  stream().download(staging.data(), array, bytes.size());
  stream().synchronize();
  std::ranges::copy(staging.span(), bytes.begin());
}

std::vector<float> bell(uint64_t seed, size_t count, float deviation, float mean) {
  return traces::expand({traces::Distribution::kNormal, seed, deviation, mean}, count);
}

std::vector<uint32_t> bits_of(std::span<const float> numbers) {
  std::vector<uint32_t> bits(numbers.size());
  std::ranges::transform(numbers, bits.begin(), [](float number) {
    return std::isnan(number) ? ~0U : std::bit_cast<uint32_t>(number);
  });
  return bits;
}

}  // namespace lockstep::device
