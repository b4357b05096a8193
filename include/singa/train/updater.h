#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "singa/core/export.h"
#include "singa/net/neural_net.h"
#include "singa/train/update_rule.h"

namespace singa {

class UpdateParts;
class UpdaterProto;

/// Moves all the trainable parameters of a net against their gradients, in one pass. It keeps
/// the net's parameters alive, and is for one thread.
class SINGA_API Updater {
 public:
  /// Throws FieldError within `proto`. MakeUpdater needs none.
  Updater(const UpdaterProto& proto, const NeuralNet& train_net, const StepRange& steps);
  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;
  ~Updater();

  /// Makes the update of that step. Allocates nothing.
  void Update(int64_t step);
  double learning_rate(int64_t step) const;

  /// Views of what the rule remembers, each in the shape of its parameter and named
  /// "<parameter>/<what it holds>". Writing to them restores a saved updater. Where workers
  /// shard them, each has one axis, with this worker's elements.
  std::map<std::string, Tensor> state() const;

  // Internal.
  UpdateParts& parts();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace singa
