#include "harness/qualify/json.h"

#include <fmt/core.h>

namespace lockstep::qualify {
namespace {

using traces::Json;
using traces::json_string;

std::string spelled(const std::string& text) { return json_string(text); }
std::string spelled(uint64_t number) { return std::to_string(number); }

template <typename Value>
std::string spelled(const std::map<std::string, Value>& map) {
  std::string text;
  for (const auto& [key, value] : map) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", spelled(key), spelled(value));
  }
  return '{' + text + '}';
}

std::string spelled(const std::vector<std::string>& list) {
  std::string text;
  for (const std::string& item : list) text += (text.empty() ? "" : ",") + spelled(item);
  return '[' + text + ']';
}

Facts facts_from(const Json& object) {
  Facts facts;
  for (const std::string& key : object.keys()) facts[key] = object.at(key).to_text();
  return facts;
}

std::vector<std::string> list_from(const Json& list) {
  std::vector<std::string> items(list.size());
  for (size_t index = 0; index < items.size(); ++index)
    items[index] = list.element(index).to_text();
  return items;
}

int number_within(const Json& number, int least, int most) {
  const int value = number.to_int32();
  if (value < least || value > most) number.refuse(fmt::format("must be {} to {}", least, most));
  return value;
}

}  // namespace

std::string to_json(const Card& card) {
  return fmt::format(R"({{"name":{},"architecture":{},"multiprocessors":{},"rehearsal":{},)"
                     R"("scaled_down":{},"takes_one_process":{}}})",
                     spelled(card.name), card.architecture, card.multiprocessors, card.is_rehearsal,
                     card.is_scaled_down, card.takes_one_process);
}

Card card_from(const Json& object) {
  constexpr int kNewestArchitecture = 999;
  const std::string name = object.at("name").to_text();
  return {
      .name = name,
      .architecture = number_within(object.at("architecture"), 1, kNewestArchitecture),
      .multiprocessors = number_within(object.at("multiprocessors"), 1, sim::kMostMultiprocessors),
      .is_rehearsal = object.at("rehearsal").to_bool() || names_the_simulator(name),
      .is_scaled_down = object.at("scaled_down").to_bool(),
      .takes_one_process = object.at("takes_one_process").to_bool()};
}

std::string to_json(const Answer& answer) {
  const std::string start =
      fmt::format(R"({{"stage":{},"probe":{},)", spelled(answer.stage), spelled(answer.probe));
  if (!answer.lost.empty()) return fmt::format(R"({}"lost":{}}})", start, spelled(answer.lost));
  const Observation& seen = answer.observation;
  return fmt::format(R"({}"inputs":{},"facts":{},"kept":{},"failure":{}}})", start, seen.inputs,
                     spelled(seen.facts), spelled(seen.kept), spelled(seen.failure));
}

Answer answer_from(const Json& object) {
  Answer answer{object.at("stage").to_text(), object.at("probe").to_text()};
  if (const std::optional<Json> lost = object.find("lost")) {
    answer.lost = lost->to_text();
    if (answer.lost.empty()) lost->refuse("must give a reason");
    return answer;
  }
  answer.observation = {.inputs = object.at("inputs").to_uint64(),
                        .facts = facts_from(object.at("facts")),
                        .kept = facts_from(object.at("kept")),
                        .failure = object.at("failure").to_text()};
  return answer;
}

std::string to_json(const Job& job) {
  return fmt::format(
      R"({{"task":{},"card":{},"answer":{},"scratch":{},"folder":{},"seconds_left":{}}})",
      static_cast<int>(job.task), to_json(job.card), to_json(job.answer),
      spelled(job.scratch.string()), spelled(job.folder.string()), job.time_left.count());
}

Job job_from(const Json& object) {
  return {.task = static_cast<Task>(object.at("task").to_int32()),
          .card = card_from(object.at("card")),
          .answer = answer_from(object.at("answer")),
          .scratch = object.at("scratch").to_text(),
          .folder = object.at("folder").to_text(),
          .time_left = Seconds(object.at("seconds_left").to_double())};
}

std::string to_json(const Comparison& comparison) {
  return fmt::format(R"({{"differences":{},"unchecked":{},"remarks":{}}})",
                     spelled(comparison.differences), spelled(comparison.unchecked),
                     spelled(comparison.remarks));
}

Comparison comparison_from(const Json& object) {
  Comparison comparison{list_from(object.at("differences")), list_from(object.at("unchecked"))};
  const Json remarks = object.at("remarks");
  for (const std::string& key : remarks.keys())
    comparison.remarks[key] = remarks.at(key).to_uint64();
  return comparison;
}

}  // namespace lockstep::qualify
