#include "train/checkpoint.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/check.h"
#include "io/checksum.h"
#include "io/durable.h"
#include "io/folder.h"
#include "io/json.h"
#include "io/limits.h"
#include "train/checkpoint_base.h"
#include "train/checkpoint_shards.h"

namespace singa {
namespace {

using Json = nlohmann::json;

constexpr int kWholeFormat = 1;
constexpr int kFormatInParts = 2;  // With a base or with shards.
constexpr const char* kManifest = "manifest.json";
constexpr const char* kModel = CheckpointFolder::kModel;
constexpr const char* kUpdater = CheckpointFolder::kUpdater;

/// A newer format is not damage, so it must not make a resume fall back and then replace it.
struct NewerFormat : InputError {
  using InputError::InputError;
};

Json Describe(const io::Path& path) {
  const io::LazyBytes bytes = io::LazyBytes::Of(std::make_shared<const io::InputFile>(path));
  io::Checksum checksum;
  bytes.AddTo(checksum);
  return {{"bytes", bytes.size()}, {"checksum", checksum.ToString()}};
}

/// The N of each entry of `folder` that is named <prefix>N<suffix>, in ascending order.
std::vector<int64_t> NumbersIn(const io::Path& folder, std::string_view prefix,
                               std::string_view suffix) {
  std::vector<int64_t> numbers;
  for (const io::Path& entry : io::EntriesOf(folder)) {
    const std::string name = entry.filename();
    int64_t number = -1;
    std::from_chars(name.data() + std::min(prefix.size(), name.size()), name.data() + name.size(),
                    number);
    if (number >= 0 && name == fmt::format("{}{}{}", prefix, number, suffix))
      numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<io::Path> OurFilesIn(const io::Path& folder) {
  std::error_code absent;
  std::vector<io::Path> files = io::EntriesOf(folder, absent);
  std::erase_if(files, std::not_fn(CheckpointFolder::IsOurs));
  return files;
}

bool IsPermanent(const io::Path& folder) {
  if (!io::Exists(folder / kManifest)) return false;
  const io::InputFile file(folder / kManifest);
  if (file.size() > io::kMaxManifestBytes) return false;
  const Json manifest = Json::parse(file.ReadAll(), nullptr, false);
  return manifest.contains("permanent") && manifest["permanent"] == true;
}

Checkpoint Read(const io::Path& folder) {
  const std::string name = (folder / kManifest).string();
  const std::string text = io::InputFile(name).ReadAll(io::kMaxManifestBytes);
  Require(io::IsShallowJson(text), "{}: the file is damaged: it is nested more than {} deep", name,
          io::kMaxJsonNesting);
  Json manifest = Json::parse(text);
  const Json checksum = manifest.at("checksum");
  manifest.erase("checksum");
  Require(checksum == io::Checksum().Add(manifest.dump()).ToString(),
          "{}: the file is damaged: its checksum does not match", name);
  const Json& version = manifest.at("format_version");
  Require<NewerFormat>(
      version == kWholeFormat || version == kFormatInParts,
      "{}: it has format version {}, and this singa reads 1 to {}; use a newer singa", name,
      version.dump(), kFormatInParts);
  Require(!io::HasStrayReal(manifest, {"sums", "counts"}),
          "{}: the file is damaged: a count is not a whole number", name);

  const auto read = [&](const char* file) {
    const std::string path = (folder / file).string();
    Require(manifest.at("files").at(file) == Describe(path),
            "{}: the file is damaged: its size or checksum does not match", path);
    return io::ReadTensors(path);
  };
  const Json& unreported = manifest.at("unreported");
  const auto numbers = [&](const char* key) {
    std::vector<double> values;  // JSON has null for what is not finite.
    for (const Json& value : unreported.at(key))
      values.push_back(value.is_null() ? NAN : value.get<double>());
    return values;
  };
  Checkpoint checkpoint{{manifest.at("step"),
                         manifest.at("samples"),
                         {unreported.at("samples"), numbers("sums"), numbers("counts")}},
                        read(kModel),
                        read(kUpdater),
                        manifest.at("permanent"),
                        manifest.at("conditions")};
  JoinShards(checkpoint.updater, folder / kUpdater);
  checkpoint.base = JoinBase(checkpoint.model, folder / kModel);
  return checkpoint;
}

}  // namespace

bool CheckpointFolder::IsOurs(const io::Path& file) {
  const std::string name = file.filename();
  return name == kModel || name == kUpdater || name == kManifest || IsShardName(name);
}

io::Path CheckpointFolder::PathOf(int64_t step) const {
  return path_ / fmt::format("step{}", step);
}

std::vector<int64_t> CheckpointFolder::Steps() const {
  std::vector<int64_t> steps = NumbersIn(path_, "step", "");
  std::erase_if(steps, [&](int64_t step) { return OurFilesIn(PathOf(step)).empty(); });
  return steps;
}

bool CheckpointFolder::IsSound(int64_t step) const {
  try {
    Load(step);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void CheckpointFolder::Discard(int64_t step) const {
  const io::Path folder = PathOf(step);
  std::error_code absent;
  const auto entries = std::ssize(io::EntriesOf(folder, absent));
  if (absent) return;
  const std::vector<io::Path> ours = OurFilesIn(folder);
  if (entries == std::ssize(ours)) {
    io::Remove(folder);
  } else {
    std::ranges::for_each(ours, io::Remove);
  }
}

void CheckpointFolder::Save(const Checkpoint& checkpoint) const {
  const auto& [step, samples, unreported] = checkpoint.position;
  const bool based = !checkpoint.base.tensors.empty();
  io::TensorFile model = checkpoint.model;
  for (const auto& entry : checkpoint.base.tensors) model.tensors.erase(entry.first);
  if (based) SaveBase({.tensors = checkpoint.base.tensors}, path_, model);
  Json manifest = {
      {"format_version", based || !checkpoint.shards.empty() ? kFormatInParts : kWholeFormat},
      {"step", step},
      {"samples", samples},
      {"permanent", checkpoint.permanent},
      {"conditions", checkpoint.conditions},
      {"unreported",
       {{"samples", unreported.samples},
        {"sums", unreported.sums},
        {"counts", unreported.counts}}}};
  const io::Path staged = StagingPathOf(step);
  Discard(step);
  try {
    if (checkpoint.shards.empty()) std::ranges::for_each(OurFilesIn(staged), io::Remove);
    io::MakeFolder(staged);
    const auto write = [&](const char* file, io::TensorFile content) {
      if (checkpoint.shards.contains(file)) LeaveToShards(checkpoint.shards.at(file), content);
      io::WriteDurably(staged / file, io::StreamTensors(content));
      manifest["files"][file] = Describe(staged / file);
    };
    write(kModel, model);
    write(kUpdater, checkpoint.updater);
    const std::string checksum = io::Checksum().Add(manifest.dump()).ToString();
    manifest["checksum"] = checksum;
    io::WriteDurably(staged / kManifest, manifest.dump(2) + "\n");
    if (io::Exists(PathOf(step))) {  // It holds files of the user's.
      for (const io::Path& file : OurFilesIn(staged)) {
        if (file.filename() != kManifest) io::Publish(file, PathOf(step) / file.filename());
      }
      io::Publish(staged / kManifest, PathOf(step) / kManifest);
      io::Remove(staged);
    } else {
      io::Publish(staged, PathOf(step));
    }
  } catch (const Error&) {
    std::error_code ignored;
    std::filesystem::remove_all(staged, ignored);  // A full disk gets its space back.
    throw;
  }
}

Checkpoint CheckpointFolder::Load(int64_t step) const {
  try {
    Checkpoint checkpoint = Read(PathOf(step));
    Require(checkpoint.position.step == step, "{}: it holds step {}", PathOf(step).string(),
            checkpoint.position.step);
    return checkpoint;
  } catch (const Json::exception&) {
    Fail("{}: the file is damaged: it is not a manifest", (PathOf(step) / kManifest).string());
  }
}

std::optional<Checkpoint> CheckpointFolder::LoadNewest(
    const std::function<void(const std::string&)>& on_damaged) const {
  const std::vector<int64_t> steps = Steps();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    try {
      return Load(*step);
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      Require(*step != steps.front(),
              "{}\nno sound checkpoint is left in {}; restore one, or start again with --overwrite",
              error.what(), path_.string());
      on_damaged(error.what());
    }
  }
  return std::nullopt;
}

void CheckpointFolder::Prune(int64_t step, size_t count, bool spare_permanent) const {
  for (const int64_t crashed : NumbersIn(path_, ".step", ".partial")) {
    std::error_code ignored;
    std::filesystem::remove_all(StagingPathOf(crashed), ignored);
  }
  std::vector<int64_t> steps = Steps();
  std::erase_if(steps, [step](int64_t other) { return other > step; });
  if (steps.size() <= count) steps.clear();
  // A damaged one must not take the place of a sound one. That of `step` is known to be sound.
  for (size_t kept = 0; kept < count && !steps.empty(); steps.pop_back()) {
    if (steps.back() == step || IsSound(steps.back())) ++kept;
  }
  for (const int64_t old : steps) {
    if (!spare_permanent || !IsPermanent(PathOf(old))) Discard(old);
  }
  DiscardUnusedBases();
}

void CheckpointFolder::DiscardUnusedBases() const {
  std::vector<io::Path> unused = BasesIn(path_);
  const std::vector<int64_t> steps = Steps();
  for (const int64_t step : std::views::reverse(steps)) {
    if (unused.empty()) return;
    try {
      std::erase(unused, path_ / BaseNameIn(io::ReadMetadata(PathOf(step) / kModel)));
    } catch (const InputError&) {
      return;  // A damaged checkpoint may yet be restored, and need any of them.
    }
  }
  std::ranges::for_each(unused, io::Remove);
}

}  // namespace singa
