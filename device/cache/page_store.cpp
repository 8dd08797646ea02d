#include "device/cache/page_store.h"

#include "device/cache/transfer.h"

namespace lockstep::device {
namespace {

// Queues a batch of copies, and records `done` behind them. If that fails part of the way, no event
// covers what was queued, so the host waits for it instead.
template <typename QueueCopies>
void queue_batch(const Stream& stream, Event& done, const QueueCopies& queue_copies) {
  try {
    queue_copies();
    done.record(stream.get());
  } catch (...) {
    stream.drain();
    throw;
  }
}

}  // namespace

struct PageStore::HostSide {
  HostSide(const PoolShape& shape, Allocator& allocator) : pool(shape, allocator) {}

  HostPool pool;
  Event computed;
  Event offloaded;
  Event restored;
  // Last, so that their work ends before the pool is freed.
  Stream offload_stream;
  Stream restore_stream;
};

PageStore::PageStore(const DevicePool& pool, int32_t host_pages, const Stream& compute,
                     Allocator& allocator)
    : device_(pool.views()), compute_(compute) {
  if (host_pages == 0) return;
  PoolShape shape = device_.shape;
  shape.pages = host_pages;
  host_ = std::make_unique<HostSide>(shape, allocator);
}

PageStore::~PageStore() = default;

void PageStore::copy(const PageMove& move) {
  const auto from = device_.tokens(move.from, move.token_count);
  const auto to = device_.tokens(move.to, move.token_count);
  copy_on_device(to.keys, from.keys, compute_);
  copy_on_device(to.values, from.values, compute_);
}

void PageStore::offload(std::span<const PageMove> moves) {
  const Stream& stream = host_->offload_stream;
  host_->computed.record(compute_.get());
  stream.wait(host_->computed);  // Steps in flight may still be writing these pages.

  queue_batch(stream, host_->offloaded, [&] {
    for (const PageMove& move : moves) {
      const auto from = device_.tokens(move.from, move.token_count);
      const auto to = host_->pool.views().tokens(move.to, move.token_count);
      download(to.keys, from.keys, stream);
      download(to.values, from.values, stream);
    }
  });
}

void PageStore::restore(std::span<const PageMove> moves) {
  const Stream& stream = host_->restore_stream;
  host_->computed.record(compute_.get());
  stream.wait(host_->computed);   // Steps in flight may still use the pages for their last owner.
  stream.wait(host_->offloaded);  // The host pages may not have been filled yet.

  queue_batch(stream, host_->restored, [&] {
    for (const PageMove& move : moves) {
      const auto from = host_->pool.views().tokens(move.from, move.token_count);
      const auto to = device_.tokens(move.to, move.token_count);
      upload(to.keys, from.keys, stream);
      upload(to.values, from.values, stream);
    }
  });
}

void PageStore::follow_offloads() { compute_.wait(host_->offloaded); }

void PageStore::follow_restores() { compute_.wait(host_->restored); }

void PageStore::synchronize() const {
  if (!host_) return;
  host_->offload_stream.synchronize();
  host_->restore_stream.synchronize();
}

}  // namespace lockstep::device
