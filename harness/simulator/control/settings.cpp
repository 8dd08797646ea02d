#include "harness/simulator/control/settings.h"

#include <fmt/format.h>

#include <stdexcept>
#include <type_traits>
#include <utility>

#include "harness/verdict/json_fields.h"

namespace lockstep::sim::control {
namespace {

using nlohmann::json;

constexpr std::array<std::string_view, 3> kPolicyNames = {"seeded", "lazy", "eager"};

constexpr auto names_of(DeviceId /*any*/) { return device_names(); }
constexpr auto names_of(StreamPolicy /*any*/) { return kPolicyNames; }

void for_each_setting(auto& settings, auto visit) {
  visit("schedule_seed", settings.schedule_seed);
  visit("junk_seed", settings.junk_seed);
  visit("device", settings.model);
  visit("multiprocessors", settings.multiprocessor_count);
  visit("memory_bytes", settings.memory_bytes);
  visit("devices", settings.device_count);
  visit("strict", settings.strict);
  visit("stream_policy", settings.stream_policy);
  visit("stalled_stream", settings.stalled_stream);
  visit("launch_instruction_limit", settings.launch_instruction_limit);
  visit("collect_coverage", settings.collect_coverage);
  visit("collect_profile", settings.collect_profile);
  visit("count_traffic", settings.count_traffic);
  visit("is_server", settings.is_server);
}

template <typename Value>
json spelled(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return names_of(value).at(static_cast<size_t>(value));
  } else if constexpr (std::is_same_v<Value, std::optional<int>>) {
    return value ? json(*value) : json();
  } else {
    return value;
  }
}

// False if `given` is no such value.
template <typename Value>
bool parse(const json& given, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    for (size_t index = 0; index < names_of(value).size(); ++index) {
      value = static_cast<Value>(index);
      if (given == spelled(value)) return true;
    }
    return false;
  } else if constexpr (std::is_same_v<Value, std::optional<int>>) {
    value.reset();
    return given.is_null() || parse(given, value.emplace());
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = given == true;
    return given.is_boolean();
  } else {
    if (!given.is_number_unsigned() || !std::in_range<Value>(given.get<uint64_t>())) return false;
    value = given.get<Value>();
    return true;
  }
}

void check_range(const char* what, int value, int least, int most) {
  if (value < least || value > most) {
    throw std::invalid_argument(
        fmt::format("the simulator's {} must be from {} to {}, not {}", what, least, most, value));
  }
}

}  // namespace

void validate(const Settings& settings) {
  check_range("multiprocessor count", settings.multiprocessor_count, 0, kMostMultiprocessors);
  check_range("device count", settings.device_count, 1, kMostDevices);
}

std::string to_json(const Settings& settings) {
  json object;
  for_each_setting(settings,
                   [&](const char* key, const auto& value) { object[key] = spelled(value); });
  return json_text(object);
}

Settings with_changes(Settings settings, std::string_view text) {
  json changes = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!changes.is_object()) throw std::invalid_argument("the settings are not a JSON object");
  const auto apply = [&](const char* key, auto& value) {
    if (!changes.contains(key)) return false;
    if (!parse(changes[key], value)) {
      throw std::invalid_argument(
          fmt::format("the setting `{}` cannot be {}", key, json_text(changes[key])));
    }
    return changes.erase(key) == 1;
  };
  if (apply("seed", settings.schedule_seed)) settings.junk_seed = settings.schedule_seed;
  for_each_setting(settings, apply);
  if (!changes.empty()) {
    throw std::invalid_argument(fmt::format("there is no setting `{}`", changes.begin().key()));
  }
  validate(settings);
  return settings;
}

}  // namespace lockstep::sim::control
