// One line of JSON for each thing that is recorded, or sent to or from a worker. Reading throws
// std::invalid_argument, which names the field.
#pragma once

#include <string>

#include "harness/qualify/jobs.h"
#include "harness/qualify/recording.h"
#include "traces/files/json.h"

namespace lockstep::qualify {

std::string to_json(const Card& card);
std::string to_json(const Answer& answer);
std::string to_json(const Job& job);
std::string to_json(const Comparison& comparison);

Card card_from(const traces::Json& object);
Answer answer_from(const traces::Json& object);
Job job_from(const traces::Json& object);
Comparison comparison_from(const traces::Json& object);

}  // namespace lockstep::qualify
