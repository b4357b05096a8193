#pragma once

#include <utility>
#include <vector>

#include "core/host_mirror.h"
#include "ops/eager/tape.h"
#include "singa/net/layer.h"

namespace singa {

/// What the net does around the calls of a user's layer: it lends temporaries, records the forward
/// pass for a derived gradient, keeps the workers' statistics alike, and on a GPU mirrors what the
/// layer touches from the host.
///
/// The layer's code runs in every step that is not a replay, so it may branch and keep state.
class UserPasses {
 public:
  explicit UserPasses(Layer& layer) : layer_(layer) {}

  /// For Setup and Prepare.
  template <typename Work>
  void Outside(const Work& work) {
    mirror_.Run(work);
  }

  void Forward(bool training);
  void Backward();
  /// For a ComputeGradient that is not overridden.
  void DeriveGradient();

 private:
  template <typename Pass>
  void Run(ops::Tape* tape, const Pass& pass);
  void StartTape();
  void NoteStatistics();
  void MergeStatistics();
  /// Throws InputError if a loss's own ComputeGradient has left out a source after the first.
  void RequireTargetGradients() const;

  Layer& layer_;
  HostMirror mirror_;
  ops::Tape tape_;
  std::vector<std::pair<Tensor, Tensor>> statistics_;  // Each with its value before the pass.
  bool derives_ = true;                                // Until a backward pass shows otherwise.
  bool recorded_ = false;
  bool noticed_ = false;
};

}  // namespace singa
