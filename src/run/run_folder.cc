#include "run/run_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/check.h"
#include "io/folder.h"
#include "io/formats/event_file.h"
#include "singa/job.pb.h"
#include "train/checkpoint_base.h"
#include "train/metrics_log.h"
#include "weights/model_file.h"

namespace singa {
namespace {

void RequireWritable(const io::Path& folder) {
  if (faccessat(AT_FDCWD, folder.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    Fail("{}: cannot write: {}", folder.string(), io::LastError());
  }
}

constexpr const char* kDebugFolder = "visualization";
constexpr const char* kRefitStem = "refit-";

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

std::vector<io::Path> ModelsIn(const io::Path& run) {
  std::vector<io::Path> models = {run / kBestModelFileName, run / kModelFileName};
  const CheckpointFolder checkpoints(run / "checkpoint");
  for (const int64_t step : checkpoints.Steps())
    models.push_back(checkpoints.PathOf(step) / kModelFileName);
  std::erase_if(models, [](const io::Path& model) { return !io::Exists(model); });
  return models;
}

/// Removes the models, checkpoints, events and debug_info.
void RemoveResults(const io::Path& run) {
  io::Remove(run / kBestModelFileName);
  io::Remove(run / kModelFileName);
  CheckpointFolder(run / "checkpoint").Prune(std::numeric_limits<int64_t>::max(), 0, false);
  std::ranges::for_each(DebugInfoIn(run), io::Remove);
  // Not by io::Remove, whose leftover would keep a name that TensorBoard reads and no run reuses.
  for (const io::Path& events : io::EventFile::In(run))
    Require<Error>(unlink(events.c_str()) == 0, "{}: cannot remove: {}", events.string(),
                   io::LastError());
}

/// The first of <stem>1<ending>, <stem>2<ending>, ... that the folder lacks.
io::Path FreeName(const io::Path& folder, std::string_view stem, std::string_view ending = {}) {
  io::Path path;
  for (int count = 1; path.empty() || io::Exists(path); ++count)
    path = folder / fmt::format("{}{}{}", stem, count, ending);
  return path;
}

/// In this order, --resume after a crash finds the old run or nothing of it that it would keep.
/// With `only_ours`, a checkpoint that has files of the user's is taken apart.
std::vector<io::Path> PartsOf(const io::Path& run, bool only_ours) {
  std::vector<io::Path> parts = {run / kBestModelFileName, run / kModelFileName};
  const CheckpointFolder checkpoints(run / "checkpoint");
  for (const int64_t step : checkpoints.Steps()) {
    std::vector<io::Path> files = io::EntriesOf(checkpoints.PathOf(step));
    const size_t foreign = std::erase_if(files, std::not_fn(CheckpointFolder::IsOurs));
    if (foreign == 0 || !only_ours) files = {checkpoints.PathOf(step)};
    std::ranges::copy(files, std::back_inserter(parts));
  }
  std::ranges::copy(BasesIn(run / "checkpoint"), std::back_inserter(parts));
  parts.insert(parts.end(), {run / RunFolder::kMetricsName, run / kResolvedJobName});
  std::ranges::copy(io::EventFile::In(run), std::back_inserter(parts));
  std::ranges::copy(DebugInfoIn(run), std::back_inserter(parts));
  std::erase_if(parts, [](const io::Path& part) { return !io::Exists(part); });
  return parts;
}

void MoveParts(std::span<const io::Path> parts, const io::Path& run, const io::Path& aside) {
  for (const io::Path& part : parts) {
    const io::Path moved = aside / part.lexically_relative(run);
    io::MakeFolder(moved.parent_path());
    io::Publish(part, moved);
  }
}

/// Other programs give their files the names that a run's have. One that cannot be read counts as
/// a damaged one of ours only beside a run's job or checkpoints.
void RequireOwnFiles(const io::Path& run) {
  const bool holds_run =
      io::Exists(run / kResolvedJobName) || !CheckpointFolder(run / "checkpoint").Steps().empty();
  const auto require = [&](const io::Path& file, const auto& is_ours) {
    bool ours = holds_run;
    try {
      ours = !io::Exists(file) || is_ours(file);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): `ours` has the answer.
    }
    Require(ours,
            "{}: singa did not write this file, and a run would replace it; use another --out",
            file.string());
  };
  for (const io::Path& model : {run / kModelFileName, run / kBestModelFileName}) {
    require(model, [](const io::Path& file) { return HasJob(io::ReadMetadata(file)); });
  }
  require(run / RunFolder::kMetricsName, [&](const io::Path& file) {
    std::vector<int64_t> damaged_lines;
    return holds_run || !MetricsLog::Read(file, damaged_lines).empty() ||
           std::filesystem::is_empty(file);
  });
}

}  // namespace

RunFolder::RunFolder(io::Path path, ExistingRun existing)
    : path_(std::move(path)), checkpoints_(path_ / "checkpoint") {
  const std::string name = path_.string();
  if (existing != ExistingRun::kMoveAside && io::IsFolder(path_)) RequireOwnFiles(path_);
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
io::Path RunFolder::best_model() const { return path_ / kBestModelFileName; }

io::Path RunFolder::debug_info(bool forward, int64_t step) const {
  return path_ / kDebugFolder / fmt::format("{}-step{}-loc0.json", forward ? "fp" : "bp", step);
}

bool RunFolder::Owns(const io::Path& file) const {
  std::vector<io::Path> models = ModelsIn(path_);
  for (const io::Path& run : ReplacedRunsIn(path_))
    std::ranges::copy(ModelsIn(run), std::back_inserter(models));
  return std::ranges::any_of(models, [&](const io::Path& ours) {
    std::error_code ignored;
    return std::filesystem::equivalent(ours, file, ignored);
  });
}

void RunFolder::ReplaceRun() const {
  if (!ModelsIn(path_).empty())
    MoveParts(PartsOf(path_, true), path_, FreeName(path_, kReplacedStem));
  RemoveResults(path_);
}

void RunFolder::RemoveReplacedRuns() const {
  for (const io::Path& run : ReplacedRunsIn(path_)) {
    RemoveResults(run);
    io::Remove(run / kMetricsName);
    io::Remove(run / kResolvedJobName);
    // A folder that the user has put files into stays.
    for (const io::Path& folder : {run / "checkpoint", run / kDebugFolder, run})
      rmdir(folder.c_str());
  }
}

std::optional<io::Path> RunFolder::MoveRunAside() const {
  const std::vector<io::Path> parts = PartsOf(path_, false);
  if (parts.empty()) return std::nullopt;
  io::Path aside = FreeName(path_, "earlier-");
  MoveParts(parts, path_, aside);
  return aside;
}

void RunFolder::RemoveRefits() const {
  for (const io::Path& entry : io::EntriesOf(path_ / "checkpoint")) {
    if (entry.filename().string().starts_with(kRefitStem) && io::Exists(entry / ".singa.lock"))
      io::Remove(entry);
  }
}

io::Path RunFolder::SetBestModelAside() const {
  io::Path aside = FreeName(path_, "best-", ".safetensors");
  io::Publish(best_model(), aside);
  return aside;
}

io::Path RefitFolderIn(const io::Path& run, const std::string& digest) {
  return run / "checkpoint" / (kRefitStem + digest);
}

io::Path RunFolderOf(const JobProto& job, const io::Path& chosen) {
  if (!chosen.empty()) return chosen;
  if (!job.cluster().workspace().empty()) return job.cluster().workspace();
  std::string name = job.name();
  std::ranges::replace(name, '/', '_');
  return io::Path("runs") / (name == "." || name == ".." ? "job" : name);
}

}  // namespace singa
