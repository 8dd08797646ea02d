// Copies tiles of keys and values from the cache to shared memory, without passing through
// registers.
#pragma once

#include <cstdint>

#include "device/kernels/attention/block.cuh"
#include "device/kernels/cache_view.cuh"
#include "device/kernels/elements.cuh"

namespace lockstep::device::attention {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Writes 16 bytes: the source's, or zeros without reading it.
__device__ inline void copy_async(uint32_t destination, const void* source, bool read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination),
               "l"(__cvta_generic_to_global(source)), "r"(read ? 16 : 0)
               : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

__device__ inline void wait_for_all_but_newest_copies() {
  asm volatile("cp.async.wait_group 1;" ::: "memory");
}

enum class Pool : uint8_t { kKeys, kValues };

// Keys and values have a buffer each, so one can be refilled while the other is in use. For an
// 8-bit cache, both hold codes and fit in the first buffer, and each in turn is widened into the
// second.
template <ElementType kElement, int kHeadSize>
class TileLoader {
 public:
  static constexpr int kPitch = kHeadSize + kRowPadding;

  explicit __device__ TileLoader(const Block& block)
      : block_(block),
        sequence_(sequence_of(block.a.rows, block.row)),
        kv_head_(block.first_head / block.a.group_size) {}

  // Finds a tile's tokens for the following calls of start(), which need a barrier first.
  __device__ void locate(const Tile& tile) {
    parity_ ^= 1;
#pragma unroll 1
    for (int token = threadIdx.x; token < tile.tokens; token += blockDim.x) {
      const int position = tile.first + token;
      offsets()[token] = block_.visible.sees(position) ? offset_of(position) : -1;
    }
  }

  // A hidden token becomes zeros: memory there may hold NaN, and a zero weight would not hide that.
  __device__ void start(Pool pool, const Tile& tile) const {
    const void* source = pool == Pool::kKeys ? block_.a.cache.keys : block_.a.cache.values;
    if (holds_codes()) {
      copy_rows<kHeadSize, kHeadSize>(codes(pool), source, tile.tokens);
    } else {
      copy_rows<2 * kHeadSize, 2 * kPitch>(elements(pool), source, tile.tokens);
    }
  }

  // The whole block calls it, when this is the older of two groups of copies in flight.
  __device__ const uint16_t* await(Pool pool, const Tile& tile) const {
    wait_for_all_but_newest_copies();
    __syncthreads();
    if (!holds_codes()) return elements(pool);
    widen_codes(codes(pool), elements(Pool::kValues), tile.tokens);
    __syncthreads();
    return elements(Pool::kValues);
  }

 private:
  [[nodiscard]] __device__ bool holds_codes() const { return block_.a.element_bytes == 1; }

  [[nodiscard]] __device__ int64_t* offsets() const {
    return shared_at<TileOffsets>(0)->bytes[parity_];
  }
  static __device__ uint16_t* elements(Pool pool) {
    return shared_at<uint16_t>(sizeof(TileOffsets)) + static_cast<int>(pool) * kTileTokens * kPitch;
  }
  static __device__ uint16_t* codes(Pool pool) {
    return elements(Pool::kKeys) + static_cast<int>(pool) * kTileTokens * kHeadSize / 2;
  }

  [[nodiscard]] __device__ int64_t offset_of(int position) const {
    const Arguments& a = block_.a;
    int sequence = sequence_;
    if (a.beams.width > 1 && position != block_.visible.newest) {
      sequence += a.beams.sources[sequence * a.capacity + position] - sequence % a.beams.width;
    }
    return cache_offset(a.cache, sequence, position, kv_head_) * a.element_bytes;
  }

  template <int kRowBytes, int kPitchBytes>
  __device__ void copy_rows(uint16_t* buffer, const void* pool, int tokens) const {
    constexpr unsigned kRowThreads = kRowBytes / 16;
    const unsigned piece = threadIdx.x % kRowThreads * 16;
    const char* source = static_cast<const char*>(pool) + piece;
    const uint32_t destination = shared_address(buffer) + piece;
    const int64_t* token_offsets = offsets();
#pragma unroll 1
    for (int token = threadIdx.x / kRowThreads; token < tokens; token += blockDim.x / kRowThreads) {
      const int64_t offset = token_offsets[token];
      copy_async(destination + token * kPitchBytes, source + max(offset, int64_t{0}), offset >= 0);
    }
  }

  // Every code is exact in both element types.
  __device__ void widen_codes(const uint16_t* pairs, uint16_t* buffer, int tokens) const {
    const bool is_int8 = block_.a.config.cache == model::CacheType::kInt8;
    const unsigned count = tokens * kHeadSize;
#pragma unroll 1
    for (unsigned i = threadIdx.x * kRun; i < count; i += blockDim.x * kRun) {
      const auto run = load_vector<kRun / 2>(pairs + i / 2);
      const auto widen_with = [&](auto decode) {
        Vector<uint32_t, kRun / 2> wide;
#pragma unroll
        for (int j = 0; j < kRun / 2; ++j) wide.at[j] = round_pair(kElement, decode(run.at[j]));
        return wide;
      };
      uint16_t* destination = buffer + i / kHeadSize * kPitch + i % kHeadSize;
      store_vector(reinterpret_cast<uint32_t*>(destination),
                   is_int8 ? widen_with(decode_int8_pair) : widen_with(decode_fp8_pair));
    }
  }

  const Block& block_;
  int sequence_;
  int kv_head_;
  int parity_ = 0;
};

}  // namespace lockstep::device::attention
