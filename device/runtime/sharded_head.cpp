#include "device/runtime/sharded_head.h"

#include <algorithm>

#include "device/kernels/live_rows.h"
#include "device/runtime/cuda_scope.h"

namespace lockstep::device {
namespace {

struct Shard {
  size_t first_token = 0;
  size_t tokens = 0;  // 0 for the last devices, if there are too few tokens to go round.
};

Shard shard_of(const TransformerOptions& options, size_t index) {
  const size_t vocabulary = options.model.vocabulary;
  const size_t share = (vocabulary + options.devices.size() - 1) / options.devices.size();
  const size_t first = std::min(index * share, vocabulary);
  return {.first_token = first, .tokens = std::min(share, vocabulary - first)};
}

void upload_shard(DeviceMatrix& target, const model::ModelConfig& config,
                  const model::Weights& weights, const Shard& shard, const Stream& stream,
                  Allocator& allocator) {
  const std::span<const uint16_t> rows =
      std::span(config.tied_embeddings ? weights.embedding : weights.head)
          .subspan(shard.first_token * config.width, shard.tokens * config.width);
  Uploader uploader(stream, rows.size_bytes(), allocator);
  uploader.send(target, rows, config.width, config.attention.element);
  uploader.finish();
}

}  // namespace

// A shard on a device other than the first.
struct ShardedHead::Remote {
  Shard shard;
  DeviceInfo device;
  DeviceMatrix weights;
  Activations input;
  DeviceBuffer<int32_t> live_list;
  DeviceBuffer<float> logits;
  Event joined;
  Stream stream;
};

ShardedHead::ShardedHead(const TransformerOptions& options, const model::Weights& weights,
                         const PackedMatrix& embedding, const Stream& stream, Allocator& allocator)
    : stream_(stream),
      device_(planned_device(options)),
      profile_(options.profile),
      vocabulary_(options.model.vocabulary),
      local_tokens_(static_cast<int32_t>(shard_of(options, 0).tokens)) {
  if (options.model.tied_embeddings) {
    local_.packed = embedding;
  } else {
    upload_shard(local_, options.model, weights, shard_of(options, 0), stream, allocator);
  }

  const size_t lanes = options.decode_rows;
  for (size_t index = 1; index < options.devices.size(); ++index) {
    const Shard shard = shard_of(options, index);
    if (shard.tokens == 0) break;
    const DeviceScope scope(options.devices[index]);
    Remote& remote = *remotes_.emplace_back(std::make_unique<Remote>());
    remote.shard = shard;
    remote.device = planned_device(options);
    remote.input = Activations(profile_, lanes * options.model.width, allocator);
    remote.live_list = DeviceBuffer<int32_t>(live_list_entries(options.decode_rows), allocator);
    remote.logits = DeviceBuffer<float>(lanes * shard.tokens, allocator);
    upload_shard(remote.weights, options.model, weights, shard, remote.stream, allocator);
  }
}

ShardedHead::~ShardedHead() = default;

std::vector<TransformerBytes> ShardedHead::planned_bytes(const TransformerOptions& options) {
  std::vector<TransformerBytes> bytes(options.devices.size());
  const size_t width = options.model.width;
  for (size_t index = 0; index < bytes.size(); ++index) {
    const size_t tokens = shard_of(options, index).tokens;
    const bool remote = index > 0 && tokens > 0;
    if (remote || !options.model.tied_embeddings) {
      bytes[index].weights = tokens * width * sizeof(uint16_t);
    }
    if (!remote) continue;
    bytes[index].activations =
        Activations::size_bytes(options.profile, options.decode_rows * width) +
        live_list_entries(options.decode_rows) * sizeof(int32_t) +
        options.decode_rows * tokens * sizeof(float);
  }
  return bytes;
}

void ShardedHead::launch(const Activations& input, int32_t rows, const int32_t* live_list,
                         float* logits) {
  try {
    if (!remotes_.empty()) input_ready_.record(stream_.get());
    for (const auto& remote : remotes_) launch_remote(*remote, input, rows, live_list, logits);
    launch_product(device_,
                   {.weights = local_.packed,
                    .input = input.wide(),
                    .element_input = input.elements(),
                    .rows = rows,
                    .columns = local_tokens_,
                    .output = logits,
                    .output_stride = vocabulary_,
                    .profile = profile_,
                    .live_list = live_list},
                   stream_.get());
    for (const auto& remote : remotes_) stream_.wait(remote->joined);
  } catch (...) {
    drain_remotes();
    throw;
  }
}

void ShardedHead::launch_remote(Remote& remote, const Activations& input, int32_t rows,
                                const int32_t* live_list, float* logits) {
  const DeviceScope scope(remote.stream.device());
  const PackedMatrix& weights = remote.weights.packed;
  remote.stream.wait(input_ready_);
  remote.stream.copy(remote.input.data(), input.data(),
                     Activations::size_bytes(profile_, static_cast<size_t>(rows) * weights.inputs));
  remote.stream.copy(remote.live_list.data(), live_list, live_list_entries(rows) * sizeof(int32_t));
  launch_product(remote.device,
                 {.weights = weights,
                  .input = remote.input.wide(),
                  .element_input = remote.input.elements(),
                  .rows = rows,
                  .columns = weights.outputs,
                  .output = remote.logits.data(),
                  .output_stride = weights.outputs,
                  .profile = profile_,
                  .live_list = remote.live_list.data()},
                 remote.stream.get());
  const size_t row_bytes = sizeof(float) * weights.outputs;
  check(cudaMemcpy2DAsync(logits + remote.shard.first_token, sizeof(float) * vocabulary_,
                          remote.logits.data(), row_bytes, row_bytes, rows,
                          cudaMemcpyDeviceToDevice, remote.stream.get()),
        "joining a shard of the logits");
  remote.joined.record(remote.stream.get());
}

// After a failure the first stream may not be waiting for the shards, which would then race with
// its next step. A capture has run nothing, and must not be synchronised.
void ShardedHead::drain_remotes() noexcept {
  if (remotes_.empty()) return;
  finish_quietly([this] {
    if (stream_.capturing()) return;
    for (const auto& remote : remotes_) remote->stream.synchronize();
  });
}

}  // namespace lockstep::device
