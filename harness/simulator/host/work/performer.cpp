// All of the Performer but kernels.
#include "harness/simulator/host/work/performer.h"

#include <fmt/core.h>

#include <cstring>

#include "harness/simulator/host/code/registry.h"
#include "harness/simulator/host/error.h"
#include "harness/simulator/host/watch/tracing.h"

namespace lockstep::sim::host {
namespace {

std::byte* bytes_at(Allocation* buffer, ByteRange row) {
  return buffer == nullptr ? reinterpret_cast<std::byte*>(row.begin)
                           : buffer->bytes(row.begin, row.end - row.begin);
}

// One row is much cheaper than many.
void join_rows(Region& region) { region = Region::linear(region.address, region.size_bytes()); }

void repeat_element(std::byte* bytes, uint64_t size_bytes, const FillWork& work) {
  for (uint64_t offset = 0; offset < size_bytes; offset += work.element_bytes) {
    std::memcpy(bytes + offset, &work.value, work.element_bytes);
  }
}

bool repeats_one_byte(const FillWork& work) {
  const auto* bytes = reinterpret_cast<const std::byte*>(&work.value);
  return std::memcmp(bytes, bytes + 1, work.element_bytes - 1) == 0;
}

thread_local const Operation* computed_here = nullptr;

}  // namespace

const Operation* Performer::computed_by_this_thread() { return computed_here; }

Performer::Performer(const control::Settings& settings, const Card& card, Buffers& buffers,
                     Ledger& ledger, WorkQueue& queue)
    : settings_(settings),
      card_(card),
      buffers_(buffers),
      memory_(buffers.memory()),
      ledger_(ledger),
      races_(queue, ledger.findings()),
      dependents_(queue, ledger.findings()),
      watch_(memory_, ledger, queue, races_),
      checkers_(Checkers::create(memory_, ledger.findings())) {
  reseed();
}

void Performer::reseed() {
  launch_seed_ = scramble(scramble(settings_.schedule_seed) + settings_.junk_seed);
}

Allocation* Performer::locate(const Region& region, const Origin& origin) {
  Allocation* buffer = memory_.find(region.address);
  require(buffer == nullptr || buffer->kind != MemoryKind::kHeap,
          "the pointer comes from malloc in a kernel, and no host call takes such a pointer");
  if (buffer != nullptr && buffer->contains(region.address, region.extent_bytes())) return buffer;
  if (!DeviceMemory::is_device_address(region.address) &&
      (buffer == nullptr || (buffer->kind == MemoryKind::kRegistered &&
                             region.address == buffer->address + buffer->size_bytes))) {
    require(region.address != 0, "a pointer is null");
    return nullptr;
  }
  const bool freed = buffer != nullptr && buffer->freed();
  const ByteRange extent = {region.address, region.address + region.extent_bytes()};
  ledger_.findings().add(
      {.kind = freed ? FindingKind::kUseAfterFree : FindingKind::kOutOfBounds,
       .message = fmt::format("{} {}", origin.subject(),
                              freed ? "uses memory that was freed" : "reaches outside its buffer"),
       .buffer = buffer == nullptr ? Resource{} : bytes_of(*buffer, extent),
       .parties = {origin.party()}});
  throw ApiError{.code = cudaErrorInvalidValue, .accounted_for = true};
}

Allocation* Performer::locate_in_use(const Region& region, const Origin& origin) {
  Allocation* buffer = locate(region, origin);
  require(buffer == nullptr || check_allocated(*buffer, origin));
  return buffer;
}

bool Performer::check_allocated(const Allocation& buffer, const Origin& origin) {
  const GraphMemory* memory = buffers_.graph_memory_of(buffer).get();
  if (memory == nullptr || memory->usable) return true;
  ledger_.findings().add(
      {.kind = FindingKind::kUseAfterFree,
       .message = fmt::format("{} uses a graph's memory before its allocation or after its free",
                              origin.subject()),
       .kernel = origin.kernel == nullptr ? "" : origin.kernel->name(),
       .buffer = buffer.resource(),
       .parties = {origin.party()}});
  return false;
}

bool Performer::check_writable(const Allocation& buffer, const Origin& origin) {
  if (!buffers_.record_of(buffer).is_read_only) return true;
  ledger_.findings().add(
      {.kind = FindingKind::kOutOfBounds,
       .message =
           fmt::format("{} writes memory that was registered as read-only", origin.subject()),
       .kernel = origin.kernel == nullptr ? "" : origin.kernel->name(),
       .buffer = buffer.resource(),
       .parties = {origin.party()}});
  return false;
}

bool Performer::check_reachable(const Allocation& buffer, const Operation& operation) {
  if (buffers_.can_reach(operation.device, buffer)) return true;
  const Origin& origin = operation.origin;
  ledger_.findings().add(
      {.kind = FindingKind::kOutOfBounds,
       .message = fmt::format("{} on device {} uses memory of device {} without peer access",
                              origin.subject(), operation.device, buffer.device),
       .kernel = origin.kernel == nullptr ? "" : origin.kernel->name(),
       .buffer = buffer.resource(),
       .parties = {origin.party()}});
  return false;
}

void Performer::on_queue(Operation& operation) {
  if (auto* kernel = std::get_if<KernelWork>(&operation.work)) {
    kernel->seed = scramble(launch_seed_++);
    dependents_.on_queue(operation, *kernel);
  } else if (auto* copy = std::get_if<CopyWork>(&operation.work)) {
    if (copy->source.is_packed() && copy->destination.is_packed()) {
      join_rows(copy->source);
      join_rows(copy->destination);
    }
  } else if (auto* fill = std::get_if<FillWork>(&operation.work)) {
    if (fill->destination.is_packed()) join_rows(fill->destination);
  }
  watch_.on_queue(operation);
}

void Performer::on_begin(const Operation& operation) {
  dependents_.on_begin(operation);
  watch_.on_begin(operation);
}

void Performer::guarded(const Operation& operation, const std::function<void()>& work) {
  if (fault_ != cudaSuccess) return;
  try {
    work();
  } catch (const ApiError&) {
    fault_ = cudaErrorIllegalAddress;  // Its memory was freed after it was queued or captured.
  } catch (const std::exception& error) {
    ledger_.add_unchecked(
        fmt::format("the simulator failed in {}: {}", operation.origin.subject(), error.what()));
    fault_ = cudaErrorUnknown;
  }
  ledger_.write_new_findings();
  if (fault_ != cudaSuccess && ledger_.has_journal()) {
    ledger_.journal().fault(operation.origin.subject());
  }
}

void Performer::perform(Operation& operation) {
  std::visit(
      [&]<typename Kind>(const Kind& work) {
        if constexpr (std::is_same_v<Kind, FreeWork> || std::is_same_v<Kind, AllocateWork>) {
          run(operation, work);
          ledger_.write_new_findings();
        } else if constexpr (requires { run(operation, work); }) {
          const auto body = [&] { run(operation, work); };
          guarded(operation, std::cref(body));  // A reference is not copied to the heap.
        }
      },
      operation.work);
}

void Performer::call(const Operation& operation, const HostWork& work, const Outside& outside) {
  if (exiting_) return;
  const cudaError_t status = fault_;
  watch_.plan_tracing(operation.origin.call);
  outside([&] {
    start_tracing();
    if (work.callback) {
      work.callback(status);
    } else if (status == cudaSuccess) {
      work.function(work.data);
    }
    stop_tracing();
  });
}

void* Performer::open(const Operation& operation, const ComputedWork::Operand& operand) {
  const auto& [extent, ranges, reads, writes] = operand;
  if (ranges.empty()) return nullptr;
  Allocation* buffer = locate_in_use(extent, operation.origin);
  require(buffer != nullptr && check_reachable(*buffer, operation));
  std::vector<ByteRange> offsets;
  for (const ByteRange range : ranges) {
    bytes_at(buffer, range);  // Only what has been asked for is there.
    offsets.push_back({range.begin - buffer->address, range.end - buffer->address});
    if (writes) note_write(*buffer, offsets.back().begin, range.end - range.begin);
  }
  if (reads) races_.on_use(operation, *buffer, offsets, StreamRaces::Use::kRead);
  if (writes) races_.on_use(operation, *buffer, offsets, StreamRaces::Use::kWrite);
  return bytes_at(buffer, ranges.front()) - (ranges.front().begin - extent.address);
}

void Performer::deliver(const Origin& origin, Allocation& buffer, ByteRange range) {
  checkers_->check_delivery(buffer, range, [&] { return origin.party(); });
}

void Performer::compute(const Operation& operation, const ComputedWork& work,
                        const Outside& outside) {
  guarded(operation, [&] {
    if (work.perform) return work.perform(operation);
    for (const ComputedWork::Operand& operand : work.operands) {
      if (!operand.reads || operand.ranges.empty()) continue;
      Allocation* buffer = locate_in_use(operand.extent, operation.origin);
      require(buffer != nullptr);
      for (const ByteRange range : operand.ranges) deliver(operation.origin, *buffer, range);
    }
    std::vector<void*> pointers;
    pointers.reserve(work.operands.size());
    for (const ComputedWork::Operand& operand : work.operands)
      pointers.push_back(open(operation, operand));
    if (exiting_) return;
    const char* problem = nullptr;
    computed_here = &operation;
    outside([&] { problem = work.compute(work.data, pointers.data()); });
    computed_here = nullptr;
    if (problem == nullptr) return;
    ledger_.add_unchecked(
        fmt::format("{} could not be computed: {}", operation.origin.subject(), problem));
    fault_ = cudaErrorNotSupported;
  });
}

void Performer::on_exit() {
  exiting_ = true;
  watch_.on_exit();
}

bool Performer::is_gone(const Allocation* buffer) const {
  return exiting_ && (buffer == nullptr || buffer->kind == MemoryKind::kRegistered);
}

void Performer::run(const Operation& operation, const CopyWork& work) {
  const bool staged = !work.staged.empty();
  Allocation* source = staged ? nullptr : locate_in_use(work.source, operation.origin);
  Allocation* destination = locate_in_use(work.destination, operation.origin);
  if ((!staged && is_gone(source)) || is_gone(destination)) return;
  // The host's own CPU may do a copy between two of its buffers.
  require(destination == nullptr || work.source_device == kOnHost ||
          check_writable(*destination, operation.origin));
  const uint64_t width = work.source.width_bytes;
  for (uint64_t row = 0; row < work.source.row_count(); ++row) {
    const ByteRange from = work.source.row(row);
    const ByteRange to = work.destination.row(row);
    const std::byte* input = staged ? &work.staged[row * width] : bytes_at(source, from);
    std::memmove(bytes_at(destination, to), input, width);
    if (source != nullptr && (destination == nullptr || is_host_visible(destination->kind))) {
      deliver(operation.origin, *source, from);
    }
    if (destination == nullptr) continue;
    const uint64_t offset = to.begin - destination->address;
    if (source == nullptr) {
      note_write(*destination, offset, width);
    } else {
      note_copy(*destination, offset, *source, from.begin - source->address, width, memory_.junk());
    }
  }
  if (source != nullptr) races_.on_use(operation, *source, work.source, StreamRaces::Use::kRead);
  if (destination != nullptr) {
    races_.on_use(operation, *destination, work.destination, StreamRaces::Use::kWrite);
  }
}

void Performer::run(const Operation& operation, const FillWork& work) {
  Allocation* buffer = locate_in_use(work.destination, operation.origin);
  require(buffer != nullptr);
  if (is_gone(buffer)) return;
  const uint64_t width = work.destination.width_bytes;
  for (uint64_t row = 0; row < work.destination.row_count(); ++row) {
    const ByteRange range = work.destination.row(row);
    if (repeats_one_byte(work)) {
      buffer->fill(range.begin, width, static_cast<uint8_t>(work.value));
    } else {
      repeat_element(bytes_at(buffer, range), width, work);
    }
    note_write(*buffer, range.begin - buffer->address, width);
  }
  races_.on_use(operation, *buffer, work.destination, StreamRaces::Use::kWrite);
}

void Performer::run(const Operation& operation, const AllocateWork& work) {
  Allocation& buffer = *memory_.find(work.address);
  if (buffer.freed()) return;
  if (work.graph_memory) {
    memory_.renew(buffer);
    buffer.freed_by = nullptr;
    work.graph_memory->usable = true;
  }
  const ByteRange whole = {0, buffer.size_bytes};
  races_.on_use(operation, buffer, {&whole, 1}, StreamRaces::Use::kAllocate);
}

void Performer::run(const Operation& operation, const FreeWork& work) {
  Allocation& buffer = *memory_.find(work.address);
  if (!work.graph_memory || check_allocated(buffer, operation.origin)) free(operation, buffer);
}

void Performer::free(const Operation& operation, Allocation& buffer) {
  races_.on_free(operation, buffer);
  watch_.on_free(buffer);
  buffer.freed_by = [call = operation.origin.call] { return describe(call); };
  buffers_.release(buffer);
}

void Performer::add_to(control::Counters& counters) const {
  counters.thread_instructions += thread_instructions_;
  counters.warp_instructions += warp_instructions_;
  counters.modelled_launches += modelled_launches_;
  for (const auto& [function, runs] : kernel_runs_) counters.kernels[function->name()] += runs;
  for (const auto& [name, kernel] : traffic_.profile()) counters.traffic[name] = kernel.totals();
}

}  // namespace lockstep::sim::host
