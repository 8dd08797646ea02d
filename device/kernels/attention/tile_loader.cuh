// Copies tiles of keys and values from the cache to shared memory, without passing through
// registers.
#pragma once

#include <cstdint>

#include "device/kernels/async_copy.cuh"
#include "device/kernels/attention/block.cuh"
#include "device/kernels/attention/codes.cuh"
#include "device/kernels/attention/unroll.cuh"
#include "device/kernels/cache_view.cuh"
#include "device/kernels/elements.cuh"

namespace lockstep::device::attention {

enum class Pool : uint8_t { kKeys, kValues };

// Keys and values have a buffer each, so one can be refilled while the other is in use. Its rows
// are as the cache has them, and padded. With kWiden, 8-bit codes go on to a third buffer, as
// elements.
template <ElementType kElement, int kHeadSize, bool kWiden>
class TileLoader {
 public:
  explicit __device__ TileLoader(const Block& block)
      : block_(block),
        sequence_(sequence_of(block.a.rows, block.row)),
        kv_head_(block.first_head / block.a.group_size),
        share_(block.holds_codes() ? share_of<kHeadSize>() : share_of<2 * kHeadSize>()) {}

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
    if (block_.holds_codes()) {
      copy_rows<kHeadSize>(buffer(pool), source, tile);
    } else {
      copy_rows<2 * kHeadSize>(buffer(pool), source, tile);
    }
  }

  // The whole block calls it, when this is the older of two groups of copies in flight.
  __device__ const uint16_t* await(Pool pool, const Tile& tile) const {
    wait_for_copies<1>();
    __syncthreads();
    if (!kWiden || !block_.holds_codes()) return buffer(pool);
    auto* widened = shared_at<uint16_t>(block_.a.shared.widened);
    if (block_.a.config.cache == CacheType::kInt8) {
      widen_rows<CacheType::kInt8>(buffer(pool), widened, tile.tokens);
    } else {
      widen_rows<CacheType::kFp8>(buffer(pool), widened, tile.tokens);
    }
    __syncthreads();
    return widened;
  }

 private:
  // So many threads copy a full tile, in a block that has them.
  static constexpr unsigned kFullTileThreads = kTeamWarps * kWarpSize;

  // A thread copies the same 16 bytes of several rows. In a full tile those are consecutive, so
  // that it reads their offsets in vectors.
  struct Share {
    uint32_t piece;
    uint32_t first_token;
    uint32_t destination;  // Of that token's piece, in a buffer.
  };

  template <int kRowBytes>
  static constexpr int kShareTokens = kTileTokens* kRowBytes / 16 / kFullTileThreads;

  template <int kRowBytes>
  static __device__ Share share_of() {
    const unsigned piece = threadIdx.x * 16 % kRowBytes;
    const unsigned first = threadIdx.x * 16 / kRowBytes * kShareTokens<kRowBytes>;
    return {kept(piece), kept(first), kept(first * (kRowBytes + kPaddingBytes) + piece)};
  }

  [[nodiscard]] __device__ int64_t* offsets() const {
    return shared_at<TileOffsets>(0)->bytes[parity_];
  }
  [[nodiscard]] __device__ uint16_t* buffer(Pool pool) const {
    return shared_at<uint16_t>(pool == Pool::kKeys ? sizeof(TileOffsets) : block_.a.shared.values);
  }

  [[nodiscard]] __device__ int64_t offset_of(int position) const {
    const Arguments& a = block_.a;
    int sequence = sequence_;
    if (a.beams.width > 1 && position != block_.visible.newest) {
      sequence += a.beams.sources[sequence * a.capacity + position] - sequence % a.beams.width;
    }
    return cache_offset(a.cache, sequence, position, kv_head_) * a.element_bytes;
  }

  template <int kRowBytes>
  __device__ void copy_rows(uint16_t* rows, const void* pool, const Tile& tile) const {
    constexpr unsigned kRowThreads = kRowBytes / 16;
    constexpr unsigned kPitchBytes = kRowBytes + kPaddingBytes;
    const char* source = static_cast<const char*>(pool) + share_.piece;
    const int64_t* token_offsets = offsets();
    if (tile.full && blockDim.x >= kFullTileThreads) {
      if (share_.first_token >= kTileTokens) return;
      const auto own = load_vector<kShareTokens<kRowBytes>>(token_offsets + share_.first_token);
      const uint32_t to = shared_address(rows) + share_.destination;
      const size_t from = kept_address(source);
      unrolled<kShareTokens<kRowBytes>>(
          [&]<int kToken>() { copy_async<kToken * kPitchBytes>(to, from + own.at[kToken]); });
      return;
    }
    const uint32_t destination = shared_address(rows) + share_.piece;
#pragma unroll 1
    for (int token = threadIdx.x / kRowThreads; token < tile.tokens;
         token += blockDim.x / kRowThreads) {
      const int64_t offset = token_offsets[token];
      copy_async(destination + token * kPitchBytes, source + max(offset, int64_t{0}), offset >= 0);
    }
  }

  template <CacheType kCache>
  static __device__ void widen_rows(const uint16_t* codes, uint16_t* elements, int tokens) {
    const unsigned count = tokens * kHeadSize;
#pragma unroll 1
    for (unsigned i = threadIdx.x * kRun; i < count; i += blockDim.x * kRun) {
      const unsigned token = i / kHeadSize;
      const auto words = load_pairs<kRun / 2>(codes + (i + token * kPaddingBytes) / 2);
      Vector<uint32_t, kRun / 2> wide;
#pragma unroll
      for (int j = 0; j < kRun / 4; ++j) {
        wide.at[2 * j] = widen_codes<kElement, kCache, 0, 1>(words.at[j]);
        wide.at[2 * j + 1] = widen_codes<kElement, kCache, 2, 3>(words.at[j]);
      }
      store_vector(reinterpret_cast<uint32_t*>(elements + i + token * kRowPadding), wide);
    }
  }

  const Block& block_;
  int sequence_;
  int kv_head_;
  Share share_;
  int parity_ = 0;
};

}  // namespace lockstep::device::attention
