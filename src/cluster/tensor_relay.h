#pragma once

#include <deque>
#include <string>

#include "cluster/starting_point.h"

namespace singa {

/// Carries the bulk of a starting point to other processes in messages of a few MiB, so that no
/// process needs room for a second copy of its parameters and its updater's state.
class TensorRelay {
 public:
  /// Takes over the tensors of `start` that do not fit into its own message, and lists them in its
  /// `relayed`.
  TensorRelay(const Training& leader, StartingPoint& start);

  /// The next message. Empty after the last.
  std::string Next();
  /// Gives a worker its parts of a message. Throws InputError if it has another net.
  static void Apply(const std::string& message, const Training& training);

 private:
  /// Named by the number of one of Held::Blocks, a space, and the name of its tensor.
  std::deque<std::pair<std::string, io::StoredTensor>> blocks_;
};

}  // namespace singa
