// flashinfer-bench's paged-decode workloads, as attention calls.
#pragma once

#include <filesystem>
#include <memory>

#include "traces/files/json.h"
#include "traces/files/source.h"

namespace lockstep::traces {

bool is_flashinfer_workload(const Json& first_line);

std::unique_ptr<FileSource> open_flashinfer(const std::filesystem::path& file,
                                            const ImportOptions& options);

}  // namespace lockstep::traces
