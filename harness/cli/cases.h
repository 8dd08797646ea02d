// Which traces a command line stands for. lockstep and its workers must agree on that.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "harness/cli/options.h"
#include "traces/reader.h"

namespace lockstep::cli {

// It applies --device.
traces::OpenTrace open_file(const std::filesystem::path& file, const Options& options);

void replace_header(traces::OpenTrace& opened, traces::Header header);

// Where --record puts the recording of a file.
std::filesystem::path recording_path(const std::filesystem::path& file, const Options& options);

traces::Header with_chosen_device(traces::Header header, const Options& options);

// It lies beside the simulator.
std::filesystem::path variant_folder();
// A bare name is that of a variant in that folder.
std::filesystem::path variant_file(const Options& options);

}  // namespace lockstep::cli
