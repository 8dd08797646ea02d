// The properties that `lockstep check` tests. Each is a generator of traces, and each holds if the
// device agrees with the reference on all of them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "traces/trace.h"

namespace lockstep::properties {

inline constexpr uint64_t kDefaultCases = 1200;

struct Property {
  std::string_view name;
  std::string_view description;
  int share =
      0;  // Its cases among kDefaultCases. With a choice of properties, the default is their sum.
  // The property's n-th case. The first few are aimed at its rarest situations.
  traces::Trace (*generate)(uint64_t seed, uint64_t ordinal) = nullptr;
};

std::span<const Property> all();

// Null if there is none of that name.
const Property* find(std::string_view name);

// An endless, fixed sequence of cases, in which the chosen properties keep their shares.
class Campaign {
 public:
  Campaign(std::span<const Property* const> chosen, uint64_t seed);

  [[nodiscard]] uint64_t default_cases() const { return round_.size(); }
  [[nodiscard]] const Property& property(uint64_t index) const;
  [[nodiscard]] traces::Trace trace(uint64_t index) const;

 private:
  struct Turn {
    const Property* property = nullptr;
    uint64_t ordinal = 0;
  };

  std::vector<Turn> round_;
  uint64_t seed_;
};

}  // namespace lockstep::properties
