#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "singa/train/worker.h"
#include "train/worker_observer.h"

namespace singa {

/// All that an exact resume needs.
struct Checkpoint {
  RunPosition position;
  io::TensorFile model;
  io::TensorFile updater;
  /// Its job keeps every checkpoint, which should hold even if the run resumes with another.
  bool permanent = false;
  /// What the bits depend on besides the job, for people to read.
  std::string conditions;
  /// Those of the model's tensors that go into a base file, as train/checkpoint_base.h describes.
  io::TensorFile base = {};
  /// By the name of a file, the index of the shards that the workers have written for it into
  /// CheckpointFolder::StagingPathOf, as train/checkpoint_shards.h describes.
  std::map<std::string, std::string> shards = {};
};

/// A folder of checkpoints, step<N>/ each. One is written under another name and then renamed, so
/// it is whole or absent, and its manifest has checksums to show later damage. Anything else in the
/// folder, or put into a checkpoint, is left alone.
class CheckpointFolder {
 public:
  static constexpr const char* kModel = "model.safetensors";
  static constexpr const char* kUpdater = "updater.safetensors";
  /// Whether a file of that name in a checkpoint is a part of it.
  static bool IsOurs(const io::Path& file);

  explicit CheckpointFolder(io::Path path) : path_(std::move(path)) {}

  io::Path PathOf(int64_t step) const;
  io::Path StagingPathOf(int64_t step) const { return io::StagingPath(PathOf(step)); }
  /// In ascending order, damaged ones included.
  std::vector<int64_t> Steps() const;

  /// Replaces one of the same step. Throws Error, and then leaves the earlier ones as they were.
  void Save(const Checkpoint& checkpoint) const;
  /// Throws InputError if it is damaged.
  Checkpoint Load(int64_t step) const;
  /// The newest that is sound, after telling `on_damaged` about each newer one. Nothing if there
  /// are none at all, and an InputError if none is sound.
  std::optional<Checkpoint> LoadNewest(
      const std::function<void(const std::string&)>& on_damaged) const;

  /// Keeps the `count` newest sound ones up to `step`, and removes older ones, the remains of
  /// crashes, and the base files that none needs.
  void Prune(int64_t step, size_t count, bool spare_permanent) const;

 private:
  bool IsSound(int64_t step) const;
  void Discard(int64_t step) const;
  void DiscardUnusedBases() const;

  io::Path path_;
};

}  // namespace singa
