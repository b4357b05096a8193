#pragma once

#include "io/formats/safetensors.h"

namespace singa {

/// The mean of the models of some steps. It is kept in a file that says which it has, so a resumed
/// run counts none twice.
class AverageModel {
 public:
  /// Unless the run is `resumed`, it starts without any.
  AverageModel(io::Path path, bool resumed);

  /// Does nothing if it has the model of that step or of a later one.
  void Add(const io::TensorFile& model, int64_t step);

  const io::Path& path() const { return path_; }
  int64_t count() const { return count_; }

 private:
  io::Path path_;
  int64_t count_ = 0;
  int64_t last_step_ = -1;
};

}  // namespace singa
