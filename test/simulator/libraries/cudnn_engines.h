#pragma once

// The convolution engines that the interpreted cuDNN offers. As with the real ones, the first is
// not the fastest, and the notes are the only warning about their accuracy.

#include <cudnn.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "simulator/libraries/convolution.h"
#include "simulator/queue.h"

namespace singa::simulator {

struct Engine {
  std::optional<cudnnBackendNumericalNote_t> note;
  int mantissa_bits;  ///< That it keeps of its inputs.
  int microseconds;
  int workspace_factor;
  bool builds = true;  ///< Whether a plan for it can be finalized.

  int64_t WorkspaceBytes(const Convolution& problem) const;

  /// Work that spoils the workspace and computes the result.
  Work Prepare(const Convolution& problem, void* workspace) const;
};

/// Refuses an unknown global index.
const Engine& FindEngine(int64_t index);

/// The global indices that a heuristic suggests, in its order.
std::vector<int64_t> SuggestEngines(cudnnBackendHeurMode_t mode);

}  // namespace singa::simulator
