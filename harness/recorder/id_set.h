#pragma once

#include <iterator>
#include <map>

#include "traces/trace.h"

namespace lockstep::recorder {

// Ids mostly come in runs, so a long trace costs no more memory than a short one.
class IdSet {
 public:
  [[nodiscard]] bool contains(traces::RequestId id) const {
    const auto after = last_of_run_.upper_bound(id);
    return after != last_of_run_.begin() && std::prev(after)->second >= id;
  }

  void insert(traces::RequestId id) {
    const bool extends = id > 0 && contains(id - 1);
    (extends ? std::prev(last_of_run_.upper_bound(id))->second : last_of_run_[id]) = id;
  }

 private:
  std::map<traces::RequestId, traces::RequestId> last_of_run_;
};

}  // namespace lockstep::recorder
