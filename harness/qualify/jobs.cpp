#include "harness/qualify/jobs.h"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "harness/campaign/pool.h"
#include "harness/qualify/json.h"

namespace lockstep::qualify {
namespace {

namespace fs = std::filesystem;
using campaign::Message;
using campaign::MessageType;

// What children write holds paths, so it stays out of the recording's folder.
class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "lockstep-qualify-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
    }
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path for_job(size_t index) const {
    return fs::path(path_) / std::to_string(index);
  }

 private:
  std::string path_;
};

JobResult result_of(const campaign::Reply& reply) {
  JobResult result{.output = reply.output, .elapsed = reply.elapsed};
  (reply.message.type == MessageType::kBytes ? result.json : result.lost) = reply.message.text;
  return result;
}

}  // namespace

void run_jobs(const Crew& crew, std::vector<Job> jobs, Clock::time_point deadline,
              const std::function<void(const Job&, const JobResult&)>& take) {
  const ScratchFolder scratch;
  campaign::Pool pool(crew.command, crew.size);
  size_t started = 0;
  std::vector<bool> is_done(jobs.size());
  const auto go_on = [&] { return !crew.interrupted() && Clock::now() < deadline; };
  const auto next_job = [&]() -> std::optional<Message> {
    if (started == jobs.size() || !go_on()) return std::nullopt;
    Job& job = jobs[started];
    job.scratch = scratch.for_job(started);
    job.time_left = deadline - Clock::now();
    return Message{.type = MessageType::kProbe, .number = started++, .text = to_json(job)};
  };
  const auto on_reply = [&](const Message& job, const campaign::Reply& reply) {
    is_done[job.number] = true;
    take(jobs[job.number], result_of(reply));
  };
  pool.run({next_job, on_reply, go_on});
  for (const auto& [job, reply] : pool.take_overtaking()) on_reply(job, reply);
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (is_done[index]) continue;
    take(jobs[index],
         {.lost = crew.interrupted() ? "the run was interrupted" : "its stage ran out of time"});
  }
}

Card identify_card(const Crew& crew) {
  const std::optional<campaign::Reply> reply =
      campaign::Pool(crew.command, 1).run_one({.type = MessageType::kIdentify}, [&] {
        return !crew.interrupted();
      });
  if (!reply) throw Unobserved("the run was interrupted");
  if (reply->message.type != MessageType::kBytes) throw Unobserved(reply->message.text);
  return card_from(traces::Json::parse(reply->message.text));
}

}  // namespace lockstep::qualify
