#include "harness/qualify/recording.h"

#include <fmt/core.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>

#include "harness/qualify/json.h"
#include "harness/qualify/words.h"
#include "traces/files/lines.h"

namespace lockstep::qualify {
namespace {

namespace fs = std::filesystem;
using traces::Json;

constexpr int kVersion = 1;

Card read_header(const Json& header) {
  if (!header.is_object() || !header.find("lockstep_recording")) {
    throw std::invalid_argument("this is no recording of `lockstep qualify`");
  }
  const Json version = header.at("lockstep_recording");
  if (version.to_int32() != kVersion) {
    version.refuse(fmt::format("only version {} can be read", kVersion));
  }
  return card_from(header.at("card"));
}

}  // namespace

void require_room_for_recording(const fs::path& folder) {
  if (exists(folder) && !is_directory(folder)) {
    throw std::invalid_argument(folder.string() + " is not a folder");
  }
  for (const char* name : {kRecordingFile, kBenchFile, kPlotFile}) {
    if (!exists(symlink_status(folder / name))) continue;
    throw std::invalid_argument(
        fmt::format("{} is in the way: a recording replaces no file", (folder / name).string()));
  }
}

RecordingWriter::RecordingWriter(const fs::path& folder, const Card& card)
    : path_(folder / kRecordingFile) {
  fs::create_directories(folder);
  gzFile opened = gzopen(path_.c_str(), "wbxe");
  if (opened == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
  }
  file_.reset(opened, gzclose);
  write(fmt::format(R"({{"lockstep_recording":{},"card":{}}})", kVersion, to_json(card)));
}

void RecordingWriter::add(const Answer& answer) { write(to_json(answer)); }

void RecordingWriter::finish() { write(fmt::format(R"({{"end":{}}})", digest_)); }

// Each line ends a gzip stream, so the file is whole wherever a run is killed between two.
void RecordingWriter::write(const std::string& line) {
  digest_ = digest_of_all(line, digest_);
  if (gzfwrite(line.data(), 1, line.size(), file_.get()) != line.size() ||
      gzputc(file_.get(), '\n') < 0 || gzflush(file_.get(), Z_FINISH) != Z_OK) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
  }
}

Recording read_recording(const fs::path& folder) {
  if (is_regular_file(folder))
    throw traces::InputError(folder, "name the recording's folder, and not a file");
  const fs::path file = folder / kRecordingFile;
  traces::Lines lines(file);
  std::optional<std::string_view> line = lines.next();
  if (!line) throw traces::InputError(file, "it is empty");
  Recording recording{.card = lines.locate([&] { return read_header(Json::parse(*line)); }),
                      .flaw = "the recording lacks its end"};
  bool has_ended = false;
  uint64_t digest = digest_of_all(*line);
  while ((line = lines.next())) {
    lines.locate([&] {
      if (has_ended) throw std::invalid_argument("it goes on after its end");
      const Json object = Json::parse(*line);
      if (const std::optional<Json> end = object.find("end")) {
        has_ended = true;
        recording.flaw = end->to_uint64() == digest ? "" : "the recording was edited or damaged";
        return;
      }
      Answer answer = answer_from(object);
      std::pair key(answer.stage, answer.probe);
      if (!recording.answers.emplace(std::move(key), std::move(answer)).second) {
        throw std::invalid_argument("this probe has been answered before");
      }
    });
    digest = digest_of_all(*line, digest);
  }
  return recording;
}

}  // namespace lockstep::qualify
