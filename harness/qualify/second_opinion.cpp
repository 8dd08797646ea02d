#include "harness/qualify/second_opinion.h"

#include <cstring>

#include "harness/qualify/json.h"
#include "harness/simulator/control/control.h"

namespace lockstep::qualify {

// A job's text is the card and the PTX, each ending in a zero byte, and then the buffer.
SecondOpinion::SecondOpinion(const Context& context, const std::string& ptx)
    : pool_(context.simulator, 1), preamble_(to_json(context.card) + '\0' + ptx + '\0') {}

bool SecondOpinion::run(unsigned blocks, std::span<std::byte> buffer) {
  campaign::Message job{
      .type = campaign::MessageType::kLaunch, .number = blocks, .text = preamble_};
  job.text.append(reinterpret_cast<const char*>(buffer.data()), buffer.size());
  const campaign::Message reply = pool_.run_one(job, [] { return true; })->message;
  if (reply.type != campaign::MessageType::kBytes || reply.text.size() != buffer.size())
    return false;
  std::memcpy(buffer.data(), reply.text.data(), buffer.size());
  return true;
}

std::string give_second_opinion(const campaign::Message& job) {
  const std::string card = job.text.substr(0, job.text.find('\0'));
  const std::string ptx = &job.text[card.size() + 1];
  std::string buffer = job.text.substr(card.size() + ptx.size() + 2);
  sim::control::simulator()->reset(settings_like(card_from(traces::Json::parse(card))));
  LoadedKernel(ptx).run({.blocks = static_cast<unsigned>(job.number)}, bytes_of(buffer));
  return buffer;
}

}  // namespace lockstep::qualify
