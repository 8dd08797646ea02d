#include "device/engine/cache_snapshots.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "device/cache/transfer.h"

namespace lockstep::device {

std::vector<CachedRun> CacheSnapshots::held_runs(const Request& request) const {
  const int32_t written = request.sequence.written;
  const PageRange hidden = geometry_.hidden(written);
  if (hidden.size() == 0) return {{.request = request.id, .position = 0, .count = written}};

  const int32_t window_start = hidden.end * geometry_.page_size;
  std::vector<CachedRun> runs = {
      {.request = request.id, .position = 0, .count = hidden.begin * geometry_.page_size},
      {.request = request.id, .position = window_start, .count = written - window_start}};
  std::erase_if(runs, [](const CachedRun& run) { return run.count == 0; });
  return runs;
}

// Pages that are neighbours in the pool go in one copy.
void CacheSnapshots::download_run(const CachedRun& run, const Sequence& sequence,
                                  const KvViews<HostView>& to) const {
  const auto pages = std::span(sequence.table).subspan(run.position / geometry_.page_size);
  const size_t token_bytes = pool_.shape.token_bytes;
  const int32_t page_count = geometry_.pages_for(run.count);
  for (int32_t first = 0, end = 1; first < page_count; first = end++) {
    while (end < page_count && pages[end] == pages[end - 1] + 1) ++end;
    const int32_t offset = first * geometry_.page_size;
    const int32_t count = std::min(run.count, end * geometry_.page_size) - offset;
    const auto from = pool_.tokens(pages[first], count);
    const auto slice = to.columns(offset * token_bytes, count * token_bytes);
    download(slice.keys, from.keys, stream_);
    download(slice.values, from.values, stream_);
  }
}

std::unique_ptr<CacheSnapshot> CacheSnapshots::take(const Request& request) {
  std::vector<CachedRun> runs = held_runs(request);
  const size_t layers = pool_.shape.layers;
  size_t size_bytes = 0;
  for (const CachedRun& run : runs) size_bytes += 2 * layers * run.count * pool_.shape.token_bytes;

  auto spare = spares_.lower_bound(size_bytes);
  if (spare == spares_.end()) {
    auto made = std::make_unique<CacheSnapshot>();
    made->buffer = HostBuffer(std::bit_ceil(size_bytes), HostMemory::kPinned);
    spare = spares_.emplace(std::bit_ceil(size_bytes), std::move(made));
  }

  // It stays among the spares until all is queued, so that a failure frees nothing that is in use.
  CacheSnapshot& snapshot = *spare->second;
  size_t offset_bytes = 0;
  const auto next_view = [&](const CachedRun& run) {
    const size_t row_bytes = run.count * pool_.shape.token_bytes;
    const size_t start = std::exchange(offset_bytes, offset_bytes + layers * row_bytes);
    return snapshot.buffer.view({start, layers, row_bytes, row_bytes});
  };
  for (CachedRun& run : runs) {
    const KvViews<HostView> to{next_view(run), next_view(run)};
    download_run(run, request.sequence, to);
    run.keys = {to.keys.data, to.keys.size_bytes()};
    run.values = {to.values.data, to.values.size_bytes()};
  }
  snapshot.copied.record(stream_.get());
  snapshot.runs = std::move(runs);
  return std::move(spares_.extract(spare).mapped());
}

void CacheSnapshots::recycle(std::unique_ptr<CacheSnapshot> snapshot) {
  const size_t size_bytes = snapshot->buffer.bytes().size();
  spares_.emplace(size_bytes, std::move(snapshot));
}

}  // namespace lockstep::device
