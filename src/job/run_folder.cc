#include "job/run_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/check.h"
#include "io/event_file.h"
#include "io/folder.h"
#include "job/model_file.h"

namespace singa {
namespace {

void RequireWritable(const io::Path& folder) {
  if (faccessat(AT_FDCWD, folder.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    Fail("{}: cannot write: {}", folder.string(), io::LastError());
  }
}

constexpr const char* kDebugFolder = "visualization";

/// The files that RunFolder::debug_info has named.
std::vector<io::Path> DebugInfoIn(const io::Path& run) {
  std::error_code ignored;  // A folder that cannot be listed is not ours.
  std::vector<io::Path> files = io::EntriesOf(run / kDebugFolder, ignored);
  std::erase_if(files, [](const io::Path& file) {
    const std::string name = file.filename();
    return !(name.starts_with("fp-step") || name.starts_with("bp-step")) ||
           !name.ends_with("-loc0.json");
  });
  return files;
}

}  // namespace

RunFolder::RunFolder(io::Path path, ExistingRun existing)
    : path_(std::move(path)), checkpoints_(path_ / "checkpoint") {
  const std::string name = path_.string();
  bool locked = false;
  try {
    io::MakeFolder(path_);
    locked = lock_.emplace(path_ / ".singa.lock").TryLock();
    if (locked) {
      io::MakeFolder(path_ / "checkpoint");
      RequireWritable(path_);
      RequireWritable(path_ / "checkpoint");
    }
  } catch (const Error& error) {
    Fail("{}\nthe run folder must be writable; choose another with --out", error.what());
  }
  Require(locked, "{}: another singa is running in this folder; wait for it, or use another --out",
          name);

  const bool has_checkpoint = !checkpoints_.Steps().empty();
  had_run_ = has_checkpoint ||
             std::ranges::any_of(std::array{model(), best_model(), metrics(), job()}, io::Exists);
  Require(!had_run_ || existing != ExistingRun::kRefuse,
          "{}: this folder already holds a run; continue it with --resume, replace it with "
          "--overwrite, or use another --out",
          name);
  Require(existing != ExistingRun::kResume || has_checkpoint || !io::Exists(model()),
          "{}: this folder has a model, but no checkpoint to resume from; to train on from the "
          "model, give it as --weights with another --out",
          name);
}

io::Path RunFolder::model() const { return path_ / kModelFileName; }

io::Path RunFolder::debug_info(bool forward, int64_t step) const {
  return path_ / kDebugFolder / fmt::format("{}-step{}-loc0.json", forward ? "fp" : "bp", step);
}

bool RunFolder::Owns(const io::Path& file) const {
  std::vector<io::Path> models = {model(), best_model()};
  for (const int64_t step : checkpoints_.Steps()) {
    models.push_back(checkpoints_.PathOf(step) / kModelFileName);
  }
  return std::ranges::any_of(models, [&](const io::Path& ours) {
    std::error_code ignored;
    return std::filesystem::equivalent(ours, file, ignored);
  });
}

void RunFolder::RemoveRun() const {
  // In this order, --resume after a crash finds the old run or nothing of it that it would keep.
  io::Remove(best_model());
  io::Remove(model());
  checkpoints_.Prune(std::numeric_limits<int64_t>::max(), 0, false);
  std::ranges::for_each(DebugInfoIn(path_), io::Remove);
  // Not by io::Remove, whose leftover would keep a name that TensorBoard reads and no run reuses.
  for (const io::Path& events : io::EventFile::In(path_))
    Require<Error>(unlink(events.c_str()) == 0, "{}: cannot remove: {}", events.string(),
                   io::LastError());
}

std::optional<io::Path> RunFolder::MoveRunAside() const {
  // In RemoveRun's order.
  std::vector<io::Path> parts = {best_model(), model(), metrics(), job()};
  for (const int64_t step : checkpoints_.Steps()) parts.push_back(checkpoints_.PathOf(step));
  std::ranges::copy(io::EventFile::In(path_), std::back_inserter(parts));
  std::ranges::copy(DebugInfoIn(path_), std::back_inserter(parts));
  std::erase_if(parts, [](const io::Path& part) { return !io::Exists(part); });
  if (parts.empty()) return std::nullopt;
  io::Path aside;
  for (int count = 1; aside.empty() || io::Exists(aside); ++count)
    aside = path_ / fmt::format("earlier-{}", count);
  for (const io::Path& part : parts) {
    const io::Path moved = aside / part.lexically_relative(path_);
    io::MakeFolder(moved.parent_path());
    io::Publish(part, moved);
  }
  return aside;
}

}  // namespace singa
