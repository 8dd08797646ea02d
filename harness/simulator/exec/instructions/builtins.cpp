// The functions that the driver provides to kernels: printf, assert, malloc and free.
#include "harness/simulator/exec/instructions/builtins.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/calls.h"

namespace lockstep::sim::exec {
namespace {

// A GPU's buffer holds 1 MiB, and loses the oldest text. We keep the first.
constexpr size_t kMaxPrintedBytes = size_t{16} << 20;
constexpr size_t kMaxFieldBytes = 4096;

// One lane's view of a call and of memory.
class Caller {
 public:
  Caller(Context& context, const Instruction& call, uint32_t lane)
      : context_(context), call_(call), lane_(lane) {}

  [[nodiscard]] uint64_t argument(size_t index) const {
    const FrameSlot slot = site().arguments[index];
    uint64_t value = 0;
    std::memcpy(&value, frame() + slot.offset, std::min<size_t>(slot.size_bytes, sizeof value));
    return value;
  }

  void set_result(int64_t value) const {
    for (const FrameSlot& slot : site().results) {
      const size_t size_bytes = std::min<size_t>(slot.size_bytes, sizeof value);
      std::memcpy(frame() + slot.offset, &value, size_bytes);
      std::fill_n(context_.warp->local_marks_of(lane_) + frame_of(context_, lane_) + slot.offset,
                  size_bytes, Mark{});
    }
  }

  [[nodiscard]] uint64_t read(uint64_t generic_address, uint32_t size_bytes) const {
    Row<uint64_t> addresses;
    addresses.fill(generic_address);
    Places places;
    locate(context_, call_, {.size_bytes = size_bytes, .observed = false}, kLaneBits[lane_],
           addresses, places);
    for (uint32_t byte = 0; byte < size_bytes; ++byte) {
      const Mark mark = context_.marks.loaded.at(lane_, byte);
      if (mark.bits == 0) continue;
      context_.observer->on_marked_use(mark.source, ValueUseKind::kPrinted,
                                       {context_.warp->id, lane_, call_.site});
      break;
    }
    uint64_t value = 0;
    std::memcpy(&value, places[lane_], size_bytes);
    return value;
  }

  [[nodiscard]] std::string read_string(uint64_t generic_address, size_t limit = SIZE_MAX) const {
    if (generic_address == 0) return "(null)";
    std::string text;
    while (text.size() < limit) {
      const auto character = static_cast<char>(read(generic_address + text.size(), 1));
      if (character == '\0') break;
      text += character;
    }
    return text;
  }

 private:
  [[nodiscard]] const CallSite& site() const { return context_.program.call_sites[call_.target]; }
  [[nodiscard]] std::byte* frame() const {
    return context_.warp->local(lane_) + frame_of(context_, lane_);
  }

  Context& context_;
  const Instruction& call_;
  uint32_t lane_;
};

// Formats one call of printf. The arguments are packed, each at its natural alignment.
class Printer {
 public:
  explicit Printer(const Caller& caller) : caller_(caller), next_argument_(caller.argument(1)) {}

  std::string print(std::string_view format) {
    std::string text;
    while (!format.empty()) {
      const size_t start = format.find('%');
      const size_t end = format.find_first_not_of("#0-+ 123456789.*hljzt", start + 1);
      if (start == std::string_view::npos || end == std::string_view::npos) break;
      text += format.substr(0, start);
      text += convert(format.substr(start, end - start), format[end]);
      format.remove_prefix(end + 1);
    }
    return text += format;
  }

  [[nodiscard]] int32_t argument_count() const { return argument_count_; }

 private:
  uint64_t take(uint32_t size_bytes) {
    ++argument_count_;
    next_argument_ = align_up(next_argument_, size_bytes) + size_bytes;
    return caller_.read(next_argument_ - size_bytes, size_bytes);
  }

  template <typename T>
  static std::string host_format(const std::string& specification, T value) {
    std::array<char, kMaxFieldBytes> field = {};
    std::snprintf(field.data(), field.size(), specification.c_str(), value);
    return field.data();
  }

  // `prefix` is the % with its flags, width, precision and size.
  std::string convert(std::string_view prefix, char conversion) {
    std::string flags;
    for (const char character : prefix.substr(0, prefix.find_first_of("hljzt"))) {
      flags += character == '*' ? std::to_string(static_cast<int32_t>(take(4)))
                                : std::string(1, character);
    }
    const auto is_one_of = [&](std::string_view set) { return set.find(conversion) != set.npos; };
    if (is_one_of("diouxX")) {
      if (prefix.find_first_of("ljzt") != std::string_view::npos) {
        return host_format(flags + "ll" + conversion, static_cast<long long>(take(8)));
      }
      const std::string shorts(std::min<size_t>(std::ranges::count(prefix, 'h'), 2), 'h');
      return host_format(flags + shorts + conversion, static_cast<int>(take(4)));
    }
    flags += conversion;
    if (is_one_of("eEfFgGaA")) return host_format(flags, std::bit_cast<double>(take(8)));
    if (conversion == 'c') return host_format(flags, static_cast<int>(take(4)));
    if (conversion == 'p') return host_format(flags, reinterpret_cast<void*>(take(8)));
    if (conversion == 's') {
      const size_t dot = flags.find('.');
      const size_t limit =
          dot == std::string::npos ? SIZE_MAX : std::strtoul(&flags[dot + 1], nullptr, 10);
      return host_format(flags, caller_.read_string(take(8), limit).c_str());
    }
    return conversion == '%' ? "%" : std::string(prefix) + conversion;
  }

  const Caller& caller_;
  uint64_t next_argument_;
  int32_t argument_count_ = 0;
};

void print(Context& context, const Instruction& call, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) {
    const Caller caller(context, call, lane);
    if (caller.argument(0) == 0) {
      caller.set_result(-1);
      continue;
    }
    Printer printer(caller);
    const std::string text = printer.print(caller.read_string(caller.argument(0)));
    if (context.printed.size() < kMaxPrintedBytes) context.printed += text;
    caller.set_result(printer.argument_count());
  }
}

void fail_assertion(Context& context, const Instruction& call, LaneMask lanes) {
  const Caller caller(context, call, first_lane(lanes));
  throw Fault{
      LaunchStatus::kAssert,
      fmt::format("{}:{}: {}: Assertion `{}` failed", caller.read_string(caller.argument(1)),
                  caller.argument(2), caller.read_string(caller.argument(3)),
                  caller.read_string(caller.argument(0))),
      call.site, first_lane(lanes)};
}

// Each block is a buffer of its own, so it is checked to the byte like any other.
uint64_t allocate_block(Context& context, const Instruction& call, uint32_t lane,
                        uint64_t size_bytes) {
  const Launch& launch = context.launch;
  const uint64_t used_bytes = context.memory.heap_bytes_used(launch.device_ordinal);
  if (size_bytes == 0 || size_bytes > launch.heap_bytes ||
      used_bytes + DeviceMemory::heap_bytes_of(size_bytes) > launch.heap_bytes) {
    return 0;
  }
  const Allocation* block =
      context.memory.allocate(MemoryKind::kHeap, size_bytes, launch.device_ordinal);
  if (block == nullptr) {
    throw Fault{LaunchStatus::kUnsupported, "the simulator has no room for another block of malloc",
                call.site, lane};
  }
  context.changed = context.used_heap = true;
  return block->address;
}

void allocate(Context& context, const Instruction& call, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) {
    const Caller caller(context, call, lane);
    caller.set_result(
        static_cast<int64_t>(allocate_block(context, call, lane, caller.argument(0))));
  }
}

Allocation& block_to_free(Context& context, const Instruction& call, uint32_t lane,
                          uint64_t address) {
  Allocation* block = context.memory.find(address);
  if (block == nullptr || block->kind != MemoryKind::kHeap || block->address != address) {
    throw Fault{LaunchStatus::kTrap,
                fmt::format("free is given {:#x}, which no malloc in a kernel returned", address),
                call.site, lane};
  }
  if (block->freed()) {
    throw Fault{LaunchStatus::kTrap, fmt::format("{} is freed twice", block->name()), call.site,
                lane};
  }
  return *block;
}

void release(Context& context, const Instruction& call, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) {
    const uint64_t address = Caller(context, call, lane).argument(0);
    if (address == 0) continue;
    Allocation& block = block_to_free(context, call, lane, address);
    if (context.observer != nullptr) {
      context.observer->on_free(
          {.warp = context.warp->id, .site = call.site, .lane = lane, .address = address});
    }
    context.memory.free(block);
    context.changed = context.used_heap = true;
  }
}

}  // namespace

bool decode_builtin_call(Builder& builder, std::string_view name, uint32_t call_site) {
  const size_t argument_count = builder.draft().program.call_sites[call_site].arguments.size();
  if (name == "vprintf" && argument_count == 2) {
    builder.emit(print).target = call_site;
  } else if (name == "malloc" && argument_count == 1) {
    builder.emit(allocate).target = call_site;
  } else if (name == "free" && argument_count == 1) {
    builder.emit(release).target = call_site;
  } else if (name == "__assertfail" && argument_count == 5) {
    builder.emit(fail_assertion).target = call_site;
    builder.emit(Step::kExit);
  } else {
    return false;
  }
  return true;
}

}  // namespace lockstep::sim::exec
