// The checkpoints of SINGA 0.1 to 0.3: a file step<N>-worker<i> for each worker.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"

namespace singa {

class ParamStore;

/// The N of a path that is named so.
std::optional<int64_t> StepOfOldName(const io::Path& path);

struct OldCheckpoint {
  int64_t step = 0;
  std::vector<io::Path> files;  ///< In the workers' order.
};
/// The folder's last, which has no files if there is none after step 0.
OldCheckpoint FindOldCheckpoint(const io::Path& folder);

/// Reads such files as values for a net. Every failure is an InputError.
class OldWeights {
 public:
  explicit OldWeights(const ParamStore& params) : params_(params) {}

  /// A parameter that workers had split by its rows comes with the file that completes it.
  io::TensorFile Read(const io::Path& path);
  void RequireWhole() const;

 private:
  const ParamStore& params_;
  io::Path checkpoint_;  // Tells which one the pieces are of.
  std::map<std::string, std::vector<float>> pieces_;
};

}  // namespace singa
