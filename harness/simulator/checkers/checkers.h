// Every in-kernel checker behind one observer.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/events/events.h"
#include "harness/simulator/memory/device_memory.h"
#include "harness/verdict/finding_list.h"

namespace lockstep::sim {

// What outlasts a launch is kept in Allocation::shadow, so DeviceMemory::reset starts a new case.
class Checkers : public Observer {
 public:
  // Both arguments must outlive the result.
  static std::unique_ptr<Checkers> create(DeviceMemory& memory, FindingList& findings);

  // Reports what waits for the end of the launch. Without a replay, every racing load counts.
  virtual void flush() = 0;

  // What the last launch touched.
  virtual std::vector<Footprint> take_footprint() = 0;
  virtual Overlap take_overlap() = 0;

  // The host is given these addresses of a buffer. Reports the undefined values among them.
  virtual void check_delivery(Allocation& buffer, ByteRange range,
                              const std::function<Party()>& receiver) = 0;

  // A marked value has met this fate outside a kernel.
  virtual void report_use(MarkSource source, const std::string& fate, const Party& user) = 0;

  // It also hears of launches, accesses, bulk copies and barriers, but of no replay. It may be
  // null.
  virtual void set_profiler(Observer* observer) = 0;
};

// Variables and registered memory start as written, and all else as unwritten. Call these between
// launches, with ranges that lie within live allocations.

// A memset or an upload wrote these bytes.
void note_write(Allocation& destination, uint64_t offset, uint64_t size_bytes);

// A copy moved these bytes, written or not, and their marks. `junk` is the DeviceMemory's.
void note_copy(Allocation& destination, uint64_t destination_offset, Allocation& source,
               uint64_t source_offset, uint64_t size_bytes, const Junk& junk);

}  // namespace lockstep::sim
