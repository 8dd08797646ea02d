// --kv-cache-memory and --gpu-memory-utilization.
#pragma once

#include "device/engine/memory_report.h"
#include "harness/cli/options.h"
#include "traces/reader.h"

namespace lockstep::cli {

device::CacheSize cache_size(const Options& options);

// Gives the trace's pool that size, if either flag is set. Only a worker may call it. Throws
// std::invalid_argument if the size does not fit on the device.
void size_cache(traces::OpenTrace& opened, const Options& options);

}  // namespace lockstep::cli
