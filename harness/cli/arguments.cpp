#include <fmt/core.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "harness/cli/options.h"
#include "harness/engines/traffic.h"
#include "traces/limits.h"

namespace lockstep::cli {
namespace {

constexpr uint64_t kMaxJobs = 1024;
constexpr uint64_t kMostServerLanes = 512;  // Each takes one of the usual 1,024 descriptors.
constexpr const char* kExitCodes =
    "Exit codes: 0 everything held, 1 a finding, 2 bad arguments or input, 3 something went "
    "unchecked.";

// CLI11's own conversion would read 010 as 8, and -1 as the largest number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

template <typename Target>
CLI::Option* add_number(CLI::App& app, const std::string& flag, Target& target, uint64_t least,
                        uint64_t most, const std::string& help) {
  const auto set = [&target, flag, least, most](const std::string& text) {
    const std::optional<uint64_t> number = parse_number<uint64_t>(text);
    if (!number || *number < least || *number > most) {
      throw CLI::ValidationError(
          flag, fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
    }
    target = *number;  // NOLINT(bugprone-optional-value-conversion): some targets are optional
  };
  return app.add_option_function<std::string>(flag, set, help)->type_name("N");
}

template <typename Target>
CLI::Option* add_duration(CLI::App& app, const std::string& flag, Target& target,
                          const std::string& help) {
  const auto set = [&target, flag](const std::string& text) {
    constexpr double kLongest = 365 * 86'400.0;
    const std::map<std::string, double> units = {
        {"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}};
    const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::optional<double> amount = parse_number<double>(text.substr(0, digits));
    const auto unit = units.find(text.substr(digits));
    if (!amount || unit == units.end() || *amount <= 0 || *amount * unit->second > kLongest) {
      throw CLI::ValidationError(flag, "'" + text + "' is not a time such as 90s, 10m or 2h");
    }
    target = Seconds(*amount * unit->second);
  };
  return app.add_option_function<std::string>(flag, set, help)->type_name("TIME");
}

template <typename Target, typename Value>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Target& target,
                        const std::map<std::string, Value>& choices, const std::string& help) {
  const auto set = [&target, choices](const std::string& text) { target = choices.at(text); };
  return app.add_option_function<std::string>(flag, set, help)
      ->check(CLI::IsMember(choices))
      ->type_name("NAME");
}

CLI::Option* add_path(CLI::App& app, const std::string& flag, std::filesystem::path& target,
                      const std::string& type, const std::string& help) {
  const auto set = [&target](const std::string& text) { target = text; };
  return app.add_option_function<std::string>(flag, set, help)->type_name(type);
}

CLI::Option* add_files(CLI::App& app, const std::string& name, Options& options,
                       const std::string& help) {
  const auto set = [&options](const std::vector<std::string>& files) {
    options.files.assign(files.begin(), files.end());
    std::ranges::replace(options.files, "-", "/dev/stdin");
  };
  return app.add_option_function<std::vector<std::string>>(name, set, help)
      ->required()
      ->type_name("");
}

void add_shard(CLI::App& app, report::Shard& shard) {
  const auto set = [&shard](const std::string& text) {
    const size_t slash = text.find('/');
    const auto index = parse_number<uint32_t>(text.substr(0, slash));
    const auto count = parse_number<uint32_t>(text.substr(slash + 1));
    if (slash == std::string::npos || !index || !count || *index >= *count) {
      throw CLI::ValidationError("--shard", "'" + text + "' is not I/N, with I from 0 to N-1");
    }
    shard = {.index = *index, .count = *count};
  };
  app.add_option_function<std::string>("--shard", set, "Run part I of N, counting from 0")
      ->type_name("I/N");
}

void add_outputs(CLI::App& app, Options& options, const std::string& out_help) {
  add_path(app, "--out", options.out, "DIR", out_help);
  add_path(app, "--coverage", options.coverage, "FILE", "Write kernel line coverage, as lcov");
}

CLI::Option* add_profile(CLI::App& app, Options& options) {
  return app.add_flag(
      "--profile", options.profile,
      "Count sectors, bank conflicts, idle lanes and registers, by kernel and line");
}

void add_device(CLI::App& app, Options& options, const std::string& help) {
  std::map<std::string, sim::DeviceId> devices;
  for (const std::string_view name : sim::device_names()) {
    devices.emplace(name, *sim::device_named(name));
  }
  add_choice(app, "--device", options.device, devices, help);
}

void add_backend(CLI::App& app, Options& options) {
  add_choice<report::Backend, report::Backend>(
      app, "--backend", options.backend,
      {{"sim", report::Backend::kSimulator}, {"gpu", report::Backend::kGpu}},
      "Where kernels run (default: sim, which alone checks safety)");
}

void add_suppress(CLI::App& app, Options& options) {
  add_path(app, "--suppress", options.suppress, "FILE",
           "Count, but do not fail on, the findings listed as KIND KERNEL");
}

// What every subcommand that runs traces takes.
void add_trace_running(CLI::App& app, Options& options, const std::string& default_timeout) {
  add_backend(app, options);
  add_device(app, options, "Simulate this device, whatever a trace asks for");
  add_number(app, "-j,--jobs", options.jobs, 1, kMaxJobs,
             "Worker processes (default: one a core, or one on a GPU)");
  add_duration(
      app, "--timeout", options.timeout,
      "Call a case hung after this long without progress (default: " + default_timeout + ")");
  add_outputs(app, options, "Where reports and failing traces go (default: lockstep-out)");
  add_suppress(app, options);
  app.add_flag("--strict", options.strict,
               "Make every warning an error; always so without --variant");
  CLI::Option* variant = app.add_option("--variant", options.variant,
                                        "Test this kernel: a built-in name, FILE.so or FILE.py")
                             ->type_name("NAME");
  app.add_option("--promise", options.promises, "Hold the variant to this promise too")
      ->check(CLI::IsMember({"repeatable", "batch-invariant", "bitwise", "capturable"}))
      ->allow_extra_args(false)
      ->needs(variant)
      ->type_name("NAME");
}

void add_import(CLI::App& app, Options& options) {
  add_number(app, "--requests", options.requests, 1, INT64_MAX, "Import only the first N requests");
  add_number(app, "--max-output", options.max_output, 1, INT32_MAX,
             "Cap each imported request's output at N tokens");
  add_path(app, "--model", options.model, "DIR",
           "Real weights: a Hugging Face folder of Llama, Mistral or Qwen");
}

void add_cache_size(CLI::App& app, Options& options) {
  add_number(app, "--kv-cache-memory", options.kv_cache_bytes, 1, UINT64_MAX,
             "The size of the KV cache, in bytes");
  const std::string flag = "--gpu-memory-utilization";
  const auto set = [&options, flag](const std::string& text) {
    const double share = parse_number<double>(text).value_or(0);
    if (!(share > 0 && share <= 1)) {
      throw CLI::ValidationError(flag, "'" + text + "' is not a number above 0 and at most 1");
    }
    options.memory_utilization = share;
  };
  app.add_option_function<std::string>(flag, set, "Or size it to fill this share of the device")
      ->type_name("SHARE");
}

CLI::App& add_command(CLI::App& app, Options& options, const std::string& name,
                      const std::string& help) {
  return *app.add_subcommand(name, help)->callback([&options, name] { options.command = name; });
}

void add_check(CLI::App& app, Options& options) {
  CLI::App& command =
      add_command(app, options, "check", "Run generated cases on the device and on the reference");
  command.add_option("PROPERTY", options.properties, "See `lockstep list` (default: all)")
      ->type_name("");
  add_number(command, "--seed", options.seed, 0, UINT64_MAX, "Decides every case (default: 0)");
  add_number(command, "--cases", options.cases, 0, INT64_MAX, "In all, over the chosen properties")
      ->excludes(
          add_duration(command, "--time", options.time, "Start cases for this long, such as 10m"));
  add_shard(command, options.shard);
  command.add_flag("--fail-fast", options.fail_fast, "Stop at the first case that fails");
  add_trace_running(command, options, "1m, or 10m for a variant");
  add_profile(command, options)->needs("--variant");
  add_path(command, "--model", options.model, "CONFIG",
           "Give the variant the shapes of this Hugging Face config.json, or of its folder")
      ->needs("--variant");
}

void add_replay(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, options, "replay", "Run saved, recorded or imported traces");
  add_files(command, "FILE", options,
            "The format is recognised from the content; - is standard input");
  add_import(command, options);
  add_cache_size(command, options);
  command.get_option("--kv-cache-memory")->excludes("--gpu-memory-utilization");
  add_number(command, "--drafts", options.drafts, 0, traces::kMaxDrafts,
             "Speculate up to N tokens a step, with the n-gram drafter");
  add_path(command, "--record", options.record, "DIR", "Save each trace with the device's digests");
  add_trace_running(command, options, "10m");
}

void add_minimise(CLI::App& app, Options& options) {
  CLI::App& command =
      add_command(app, options, "minimise", "Shrink a failing trace, keeping its kind of finding");
  command.alias("minimize");
  add_files(command, "FILE", options, "A trace that fails")->expected(1);
  add_import(command, options);
  add_duration(command, "--time", options.time, "Stop shrinking after this long (default: 5m)");
  add_trace_running(command, options, "10m");
}

// What `sim` and `engine --sim` take.
void add_simulation(CLI::App& app, Options& options) {
  app.add_flag("--strict", options.strict, "Make every warning an error");
  add_device(app, options, "The device to simulate (default: h100)");
  add_number(app, "--devices", options.devices, 1, sim::kMostDevices,
             "How many devices the program sees (default: 1)");
  add_number(app, "--multiprocessors", options.multiprocessors, 1, sim::kMostMultiprocessors,
             "How many each device has (default: as the real card)");
  add_suppress(app, options);
}

void add_sim(CLI::App& app, Options& options) {
  CLI::App& command = add_command(
      app, options, "sim", "Run any CUDA program on the simulator: sim -- PROGRAM [ARGS...]");
  command.positionals_at_end();
  command.add_option("PROGRAM", options.program, "The program or test suite, and its arguments")
      ->type_name("");
  add_number(command, "--seed", options.seed, 0, UINT64_MAX,
             "Decides the schedule, and what unwritten memory holds (default: 0)");
  add_simulation(command, options);
  add_duration(command, "--timeout", options.timeout,
               "Stop the program after this long, and fail (default: no limit)");
  add_outputs(command, options, "Where reports go (default: none are written)");
  add_profile(command, options);
}

void add_engine(CLI::App& app, Options& options) {
  CLI::App& command = add_command(
      app, options, "engine",
      "Check an LLM server, with the witness model: engine -- COMMAND, or engine --url URL");
  command.positionals_at_end();
  command
      .add_option("COMMAND", options.program,
                  "Starts the server; {model}, {gguf} and {port} are filled in")
      ->type_name("");
  command.add_option("--url", options.url, "Or drive a server that already runs the witness")
      ->type_name("URL");
  add_number(command, "--seed", options.seed, 0, UINT64_MAX, "Decides the traffic (default: 0)");
  add_duration(
      command, "--time", options.time,
      "Start cases for this long (default: 1m, and at least 1,000 requests, or 100 with --sim)");
  add_number(command, "--requests", options.requests, 1, INT64_MAX,
             "Start cases until N requests are sent; or import only the first N");
  add_number(command, "--lanes", options.lanes, 1, kMostServerLanes,
             "Requests in flight at most (default: 16, or 4 with --sim)");
  add_number(command, "--max-length", options.max_length, engines::kLeastMaxLength,
             witness::kContext,
             "Tokens of one request at most (default: as the server allows, or 128 with --sim)");
  command
      .add_option_function<std::string>(
          "--replay", [&options](const std::string& file) { options.files = {file}; },
          "Send this saved or imported trace, and generate none")
      ->excludes("--time")
      ->type_name("FILE");
  add_number(command, "--max-output", options.max_output, 1, INT32_MAX,
             "Cap each imported request's output at N tokens")
      ->needs("--replay");
  add_duration(command, "--minimise,--minimize", options.minimising,
               "Shrink a failure for this long (default: 2m, but not one of a saved trace)");
  add_duration(
      command, "--timeout", options.timeout,
      "Call the server hung after this long with no token (default: 1m, or 10m with --sim)");
  command.add_flag("--ignore-seeds", options.ignores_seeds,
                   "For a server that does not promise to repeat a seeded request's draws");
  add_path(command, "--out", options.out, "DIR",
           "Where reports, failing traces and the server's log go (default: lockstep-out)");
  CLI::Option* simulates =
      command.add_flag("--sim", options.simulates, "Run the server's CUDA code on the simulator")
          ->excludes("--url");
  add_simulation(command, options);
  for (const char* flag :
       {"--strict", "--device", "--devices", "--multiprocessors", "--suppress"}) {
    command.get_option(flag)->needs(simulates);
  }
}

void add_witness(CLI::App& app, Options& options) {
  CLI::App& command =
      add_command(app, options, "witness", "Write the model that `engine` checks a server with");
  add_files(command, "DIR", options, "A new or empty folder")->expected(1);
}

void apply_engine_defaults(Options& options) {
  if (options.program.empty() == options.url.empty()) {
    throw CLI::ValidationError("engine takes either -- COMMAND or --url URL");
  }
  const auto names_port = [](const std::string& word) { return word.find("{port}") != word.npos; };
  if (options.url.empty() && std::ranges::none_of(options.program, names_port)) {
    throw CLI::ValidationError("the server's command must take {port}, as in --port {port}");
  }
  if (!options.simulates) options.backend = report::Backend::kServer;
  if (options.timeout == Seconds(0)) options.timeout = Seconds(options.simulates ? 600 : 60);
}

size_t core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void add_qualify(CLI::App& app, Options& options) {
  CLI::App& command = add_command(
      app, options, "qualify", "Record what a GPU does, or compare a recording with the simulator");
  add_backend(command, options);
  command.get_option("--backend")->description("What to record (default: gpu; sim is a rehearsal)");
  add_path(command, "--compare", options.compare, "DIR", "Replay this recording on the simulator");
  add_path(command, "--out", options.out, "DIR",
           "Where the recording goes (default: lockstep-recording), or a comparison's reports "
           "(default: lockstep-out)");
  command.add_flag("--profiled", options.is_profiled)->group("");
}

void apply_qualify_defaults(const CLI::App& command, Options& options) {
  const bool compares = command.count("--compare") > 0;
  if (compares && options.compare.empty()) throw CLI::ValidationError("--compare takes a folder");
  if (compares && options.backend == report::Backend::kGpu) {
    throw CLI::ValidationError("--compare runs on the simulator, and takes no --backend gpu");
  }
  if (!compares && command.count("--backend") == 0) options.backend = report::Backend::kGpu;
  if (!compares && options.out.empty()) options.out = "lockstep-recording";
  options.jobs = core_count();
  // A probe on a card takes a moment, unless it hangs.
  if (options.backend == report::Backend::kGpu) options.timeout = Seconds(15);
}

void add_merge(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, options, "merge", "Join the reports of a campaign's shards");
  add_files(command, "DIR", options, "The --out folder of each shard");
  add_outputs(command, options, "Where the joined report goes (default: lockstep-out)");
}

void add_memory(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, options, "memory",
                                  "Show where device memory goes, and suggest KV cache sizes");
  add_path(command, "MODEL,--model", options.model, "PATH",
           "A config.json or its folder (default: the built-in model)");
  add_number(command, "--lanes", options.lanes, 1, traces::kMaxLanes,
             "Requests that decode together (default: 256)");
  add_number(command, "--max-length", options.max_length, 2, traces::kMaxLength,
             "Tokens of one request (default: 8192)");
  using Cache = std::optional<model::CacheType>;
  add_choice<Cache, Cache>(command, "--kv-cache-dtype", options.cache,
                           {{"auto", std::nullopt},
                            {"float16", model::CacheType::kElement},
                            {"bfloat16", model::CacheType::kElement},
                            {"fp8", model::CacheType::kFp8},
                            {"fp8_e4m3", model::CacheType::kFp8},
                            {"fp8_e5m2", model::CacheType::kFp8},
                            {"int8", model::CacheType::kInt8}},
                           "The type of the KV cache (default: auto, as the checkpoint asks)");
  add_number(command, "--tensor-parallel-size", options.shards, 1, kMostShards,
             "Devices that share each layer (default: 1)")
      ->needs("--model");
  add_cache_size(command, options);
  add_backend(command, options);
  add_device(command, options, "The device to simulate (default: h100)");
}

void add_bench(CLI::App& app, Options& options) {
  CLI::App& command = add_command(
      app, options, "bench", "Time the kernels on a GPU, or count their traffic on the simulator");
  add_backend(command, options);
  add_path(command, "--out", options.out, "DIR",
           "Where bench.json and bench.svg go (default: lockstep-out)");
  command.add_flag("--small", options.small, "Use tiny shapes, only to see that everything runs");
}

void apply_defaults(Options& options) {
  const bool on_gpu = options.backend == report::Backend::kGpu;
  if (on_gpu && (options.device || !options.coverage.empty() || options.profile)) {
    throw CLI::ValidationError("--device, --coverage and --profile need --backend sim");
  }
  if (options.command == "sim" && options.program.empty()) throw CLI::RequiredError("PROGRAM");
  if (!options.variant.empty() && !(options.properties.empty() && options.record.empty())) {
    throw CLI::ValidationError("--variant takes no PROPERTY, and cannot --record");
  }
  if (options.command == "sim") return;
  if (options.command == "engine") apply_engine_defaults(options);
  // Some cases fill much of a card's memory, so two at once may not fit.
  if (options.jobs == 0) options.jobs = on_gpu ? 1 : core_count();
  // A step of a real model can take minutes on the simulator, as can compiling a variant's kernel.
  const bool is_quick = options.command == "check" && options.variant.empty();
  if (options.timeout == Seconds(0)) options.timeout = Seconds(is_quick ? 60 : 600);
  if (options.out.empty()) options.out = "lockstep-out";
}

}  // namespace

std::variant<Options, ExitCode> parse_arguments(int argc, char** argv) {
  Options options{.words = {argv, argv + argc}};
  CLI::App app("Checks a CUDA decode path against a CPU reference, bit for bit, with no GPU.",
               "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.footer(kExitCodes);
  app.require_subcommand(0, 1);
  add_check(app, options);
  add_replay(app, options);
  add_minimise(app, options);
  add_sim(app, options);
  add_engine(app, options);
  add_witness(app, options);
  add_command(app, options, "list", "List the properties that `check` tests");
  add_merge(app, options);
  add_qualify(app, options);
  add_memory(app, options);
  add_bench(app, options);

  // What follows their `--` is the program's own, and the parser must not reinterpret any of it.
  const auto dashes = std::ranges::find(options.words, "--");
  const bool has_program =
      dashes != options.words.end() && (options.words[1] == "sim" || options.words[1] == "engine");
  try {
    app.parse(has_program ? static_cast<int>(dashes - options.words.begin()) : argc, argv);
    if (has_program) {
      options.program.insert(options.program.end(), dashes + (options.program.empty() ? 1 : 0),
                             options.words.end());
    }
    if (options.command == "qualify")
      apply_qualify_defaults(*app.get_subcommand("qualify"), options);
    apply_defaults(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::kHeld : ExitCode::kBadInput;
  }
  if (!options.command.empty()) return options;
  fmt::print(stderr, "{}", app.help());
  return ExitCode::kBadInput;
}

}  // namespace lockstep::cli
