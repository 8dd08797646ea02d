// The product on tensor cores. A block has a tile of columns and up to 256 live rows, so a decode
// step reads each weight once. The weights are the instruction's 16 rows and the activations its 8
// columns, so that a small batch wastes little. Each sum stays in one register from its first step
// to its last, which is why no shape of tile can change a bit.
#include <algorithm>

#include "device/kernels/async_copy.cuh"
#include "device/kernels/cuda_error.h"
#include "device/kernels/math.cuh"
#include "device/kernels/packed_matrix.cuh"
#include "device/kernels/product/plan.h"
#include "device/kernels/product/rows.cuh"
#include "device/kernels/tensor_core.cuh"

namespace lockstep::device::product {
namespace {

constexpr int kWarpsAcross = 2;
constexpr int kWarpsDown = 4;
constexpr int kThreads = kWarpsAcross * kWarpsDown * kWarpSize;

// One instruction has a strip of columns and a group of rows. Steps are taken two at a time, since
// one ldmatrix brings a group's activations for both.
constexpr int kStripColumns = 16;
constexpr int kGroupRows = 8;
constexpr int kDoubleStepRuns = 4;
constexpr int kRunBytes = 16;

static_assert(kWarpsDown * kGroupRows == kLeastTileRows);

extern __shared__ __align__(128) uint4 ring[];

// A stage holds weights as [runs, columns], as they are packed, and then activations as
// [rows, runs].
template <int kTileColumns, int kTileRows>
struct Tile {
  static constexpr int kColumns = kTileColumns;
  static constexpr int kRows = kTileRows;
  static constexpr int kRuns = ring_of(kColumns, kRows).stage_inputs / kRun;
  static constexpr int kStages = ring_of(kColumns, kRows).stages;
  static constexpr int kStageBytes = ring_of(kColumns, kRows).stage_bytes;

  int first_column;  // Among the product's columns.
  int first_row;     // Among the live rows.
  int rows;

  static __device__ uint32_t weight_offset(unsigned run, unsigned column) {
    return (run * kColumns + column) * kRunBytes;
  }

  // Each row permutes its runs, so that one run of eight rows covers all the banks.
  static __device__ uint32_t activation_offset(unsigned row, unsigned run) {
    const unsigned twist = kRuns >= 8 ? row % 8 : row / 2 % 4;
    return (kRuns * kColumns + row * kRuns + (run ^ twist)) * kRunBytes;
  }

  static __device__ uint32_t stage_after(uint32_t stage) {
    return stage == (kStages - 1) * kStageBytes ? 0 : stage + kStageBytes;
  }
};

// One thread's share of filling the stages, in turn. Past the last input or column it writes zeros.
template <typename Tile>
class StageLoader {
 public:
  __device__ StageLoader(const ProductParams& p, const Tile& tile)
      : rows_(tile.rows),
        runs_left_(p.weights.inputs / kRun),
        run_stride_(int64_t{p.weights.outputs} * kRun),
        has_column_(tile.first_column + column() < p.columns),
        weights_(
            matrix_run(p.weights, p.first_column + tile.first_column + column(), weight_run(0))) {
#pragma unroll
    for (int pass = 0; pass < kRowPasses; ++pass) {
      const int64_t source = live_row(p, tile.first_row + min(row(pass), rows_ - 1));
      activations_[pass] = p.element_input + source * p.weights.inputs + activation_run() * kRun;
    }
  }

  // Commits one group of copies, which is empty once the inputs have run out.
  __device__ void start_next() {
    if (runs_left_ > 0) {
      copy_weights();
      copy_activations();
      runs_left_ -= Tile::kRuns;
      stage_ = Tile::stage_after(stage_);
    }
    commit_copies();
  }

 private:
  static constexpr int kPassRuns = kThreads / Tile::kColumns;
  static constexpr int kPassRows = kThreads / Tile::kRuns;
  static constexpr int kWeightPasses = divide_up(Tile::kRuns, kPassRuns);
  static constexpr int kRowPasses = Tile::kRows / kPassRows;

  static __device__ int column() { return threadIdx.x % Tile::kColumns; }
  static __device__ int weight_run(int pass) {
    return threadIdx.x / Tile::kColumns + pass * kPassRuns;
  }
  static __device__ int activation_run() { return threadIdx.x % Tile::kRuns; }
  static __device__ int row(int pass) { return threadIdx.x / Tile::kRuns + pass * kPassRows; }

  __device__ void copy_weights() {
    const uint32_t first =
        shared_address(ring) + stage_ + Tile::weight_offset(weight_run(0), column());
#pragma unroll
    for (int pass = 0; pass < kWeightPasses; ++pass) {
      if (kPassRuns > Tile::kRuns && weight_run(pass) >= Tile::kRuns) break;
      copy_async(first + Tile::weight_offset(pass * kPassRuns, 0),
                 weights_ + pass * kPassRuns * run_stride_,
                 has_column_ && weight_run(pass) < runs_left_);
    }
    weights_ += Tile::kRuns * run_stride_;
  }

  __device__ void copy_activations() {
    const uint32_t first =
        shared_address(ring) + stage_ + Tile::activation_offset(row(0), activation_run());
#pragma unroll
    for (int pass = 0; pass < kRowPasses; ++pass) {
      if (row(pass) < rows_) {
        copy_async(first + pass * kThreads * kRunBytes, activations_[pass],
                   activation_run() < runs_left_);
      }
      activations_[pass] += Tile::kRuns * kRun;
    }
  }

  int rows_;
  int runs_left_;
  int64_t run_stride_;
  bool has_column_;
  const uint16_t* weights_;
  const uint16_t* activations_[kRowPasses];
  uint32_t stage_ = 0;
};

// One warp's sums: half of the tile's columns, for every fourth group of its rows.
template <ElementType kElement, typename Tile>
class WarpSums {
 public:
  // Rows past the last repeat it. Their sums are never stored.
  explicit __device__ WarpSums(const Tile& tile) : tile_(tile) {
    const int lane = lane_index();
    weights_ = Tile::weight_offset(lane / kStripColumns, first_column() + lane % kStripColumns);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int row = min(first_row(group) + lane % kGroupRows, tile.rows - 1);
      activations_[group] = Tile::activation_offset(row, lane / kGroupRows);
    }
  }

  [[nodiscard]] __device__ bool has_work(const ProductParams& p) const {
    return first_row(0) < tile_.rows && tile_.first_column + first_column() < p.columns;
  }

  __device__ void add_stage(uint32_t stage, int runs_left) {
#pragma unroll
    for (int run = 0; run < Tile::kRuns; run += kDoubleStepRuns) {
      if (run > 0 && run >= runs_left) break;
      take_two_steps(shared_address(ring) + stage, run);
    }
  }

  // The residuals of a batch of rows are all asked for before any is used, so their loads overlap.
  __device__ void store(const ProductParams& p) const {
    LaneRows rows;
#pragma unroll
    for (int index = 0; index < kLaneRows; ++index) {
      rows[index] = live_row(p, tile_.first_row + min(lane_row(index), tile_.rows - 1));
    }
#pragma unroll
    for (int first = 0; first < kLaneRows; first += kBatchRows) {
      float residuals[kBatchRows * 2 * kStrips] = {};
      if (p.accumulate) {
        for_each_in_batch(p, rows, first,
                          [&](int n, float, const float& output) { residuals[n] = output; });
      }
      for_each_in_batch(p, rows, first, [&](int n, float sum, float& output) {
        output = p.accumulate ? residuals[n] + sum : sum;
      });
    }
  }

 private:
  static constexpr int kStrips = Tile::kColumns / kWarpsAcross / kStripColumns;
  static constexpr int kGroups = Tile::kRows / kWarpsDown / kGroupRows;
  static constexpr int kLaneRows = 2 * kGroups;
  static constexpr int kBatchRows = std::min(kLaneRows, 16 / kStrips);
  using LaneRows = int32_t[kLaneRows];

  static __device__ int first_column() {
    return warp_index() % kWarpsAcross * kStrips * kStripColumns;
  }
  static __device__ int first_row(int group) {
    return (group * kWarpsDown + warp_index() / kWarpsAcross) * kGroupRows;
  }

  // A lane's sums are of two neighbouring rows in each group.
  static __device__ int lane_row(int index) {
    return first_row(index / 2) + lane_index() % 4 * 2 + index % 2;
  }

  __device__ void take_two_steps(uint32_t stage, int run) {
    TermsPair early[kStrips];
    TermsPair late[kStrips];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const uint32_t weights = stage + weights_ + Tile::weight_offset(run, strip * kStripColumns);
      early[strip] = load_fragments(weights);
      late[strip] = load_fragments(weights + Tile::weight_offset(2, 0));
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const TermsPair terms = load_fragments(stage + (activations_[group] ^ run * kRunBytes));
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        accumulate_step<kElement>(sums_[group][strip], early[strip], terms.first);
      }
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        accumulate_step<kElement>(sums_[group][strip], late[strip], terms.second);
      }
    }
  }

  // Eight lanes have eight neighbouring columns of a row, which make a whole sector.
  template <typename Visit>
  __device__ void for_each_in_batch(const ProductParams& p, const LaneRows& rows, int first,
                                    const Visit& visit) const {
    const int column = tile_.first_column + first_column() + lane_index() / 4;
#pragma unroll
    for (int index = first; index < first + kBatchRows; ++index) {
      if (lane_row(index) >= tile_.rows) continue;
      float* output = p.output + rows[index] * p.output_stride + column;
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const float4& sums = sums_[index / 2][strip];
        const int n = ((index - first) * kStrips + strip) * 2;
        const int low = strip * kStripColumns;
        const int high = low + kStripColumns / 2;
        if (column + low < p.columns) visit(n, index % 2 == 0 ? sums.x : sums.y, output[low]);
        if (column + high < p.columns) visit(n + 1, index % 2 == 0 ? sums.z : sums.w, output[high]);
      }
    }
  }

  const Tile& tile_;
  uint32_t weights_;
  uint32_t activations_[kGroups];
  float4 sums_[kGroups][kStrips] = {};
};

template <ElementType kElement, typename Tile>
__device__ void multiply_tile(const ProductParams& p, const Tile& tile) {
  StageLoader<Tile> loader(p, tile);
#pragma unroll 1
  for (int ahead = 1; ahead < Tile::kStages; ++ahead) loader.start_next();

  WarpSums<kElement, Tile> sums(tile);
  const bool has_work = sums.has_work(p);
  uint32_t stage = 0;
#pragma unroll 1
  for (int runs_left = p.weights.inputs / kRun; runs_left > 0; runs_left -= Tile::kRuns) {
    wait_for_copies<Tile::kStages - 2>();
    __syncthreads();  // This stage has arrived, and every warp has left the one before it.
    loader.start_next();
    if (has_work) sums.add_stage(stage, runs_left);
    stage = Tile::stage_after(stage);
  }
  if (has_work) sums.store(p);
}

// The height is chosen here, since a graph is captured before anyone knows which rows will be live.
template <ElementType kElement, int kColumns, int kRows = kLeastTileRows>
__device__ void multiply_lowest_tile(const ProductParams& p, int first_row, int rows) {
  if constexpr (kRows < kMostTileRows) {
    if (rows > kRows)
      return multiply_lowest_tile<kElement, kColumns, 2 * kRows>(p, first_row, rows);
  }
  multiply_tile<kElement>(
      p, Tile<kColumns, kRows>{static_cast<int>(blockIdx.y) * kColumns, first_row, rows});
}

template <ElementType kElement, int kColumns>
__global__ void __launch_bounds__(kThreads, kColumns == kNarrowColumns ? 2 : 1)
    tensor_core_product(const __grid_constant__ ProductParams p) {
  const int first_row = blockIdx.x * kMostTileRows;
  const int rows = min(live_count(p) - first_row, kMostTileRows);
  if (rows > 0) multiply_lowest_tile<kElement, kColumns>(p, first_row, rows);
}

template <ElementType kElement>
auto kernel_of(int32_t columns) {
  return columns == kWideColumns ? tensor_core_product<kElement, kWideColumns>
                                 : tensor_core_product<kElement, kNarrowColumns>;
}

// For any number of live rows. A short product does not go round the whole ring.
int32_t ring_bytes(const ProductParams& p, int32_t columns) {
  int32_t bytes = 0;
  for (int32_t rows = kLeastTileRows; rows <= tile_rows(p.rows); rows *= 2) {
    const Ring ring = ring_of(columns, rows);
    const int32_t stages = std::min(ring.stages, divide_up(p.weights.inputs, ring.stage_inputs));
    bytes = std::max(bytes, stages * ring.stage_bytes);
  }
  return bytes;
}

}  // namespace

void launch_mma(const DeviceInfo& device, const ProductParams& params, cudaStream_t stream) {
  constexpr int32_t kBytesWithoutOptIn = 48 * 1024;
  const int32_t columns = tile_columns(device, params.columns);
  const auto kernel = params.weights.element == ElementType::kFp16
                          ? kernel_of<ElementType::kFp16>(columns)
                          : kernel_of<ElementType::kBf16>(columns);
  const int32_t shared_bytes = ring_bytes(params, columns);
  if (shared_bytes > kBytesWithoutOptIn) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostRingBytes),
          "opting in to large shared memory");
  }
  const dim3 grid(divide_up(params.rows, kMostTileRows), divide_up(params.columns, columns));
  kernel<<<grid, kThreads, shared_bytes, stream>>>(params);
  check(cudaGetLastError(), "launching the matrix product");
}

}  // namespace lockstep::device::product
