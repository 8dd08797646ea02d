// What `lockstep bench` has measured, and its three forms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/bench/cases.h"
#include "harness/bench/measure.h"
#include "harness/bench/page_moves.h"

namespace lockstep::bench {

// Exactly one of the last four is set.
struct Figure {
  Case measured;
  std::optional<Counts> counts;   // On the simulator, whose times would mean nothing.
  std::optional<double> seconds;  // On a GPU.
  std::string skipped;
  std::string failure;
};

struct Figures {
  std::string device;
  bool simulated = false;
  bool small = false;
  bool complete = false;
  std::vector<Figure> cases;
  std::vector<PageMoveResult> page_moves;

  // In bytes a second, counting reads and writes; if it was timed.
  [[nodiscard]] std::optional<double> copy_rate() const;
  // Says where the figures come from.
  [[nodiscard]] std::string title() const;
};

// A number that is derived from a figure.
struct Quantity {
  const char* heading;
  double value;
  int decimals;
};

// The first is the one that is plotted. Empty for a case that was not measured.
std::vector<Quantity> quantities(const Figures& figures, const Figure& figure);

// The lines for the newest case, with a heading if it starts a group.
std::string newest_as_text(const Figures& figures);
std::string page_moves_as_text(const Figures& figures);
std::string as_json(const Figures& figures);
std::string as_svg(const Figures& figures);

}  // namespace lockstep::bench
