#pragma once

#include <string>

#include "io/formats/safetensors.h"
#include "run/training.h"
#include "train/exchange/server_protocol.h"
#include "train/worker_observer.h"

namespace singa {

/// What messages call a StartingPoint.
inline constexpr const char* kStartingPointName = "the first worker's state";

/// What worker 0.0 tells all the others before the first step, so that only it reads checkpoints
/// and first weights, and no replica can start from other bits.
struct StartingPoint {
  RunPosition position;
  StepRange steps;
  std::vector<HeldSegment> params;
  std::string shapes;  ///< Of the data and the net, which must be the same everywhere.
  io::TensorFile values, updater;
  std::vector<std::string> relayed = {};  ///< Tensors that a TensorRelay brings instead.

  /// `values` has the whole tensors that were loaded, where the leader holds only a part; workers
  /// have drawn their parts of any other. `updater` is that of the checkpoint, and empty for a new
  /// run.
  static StartingPoint Of(const Training& leader, io::TensorFile values, io::TensorFile updater);

  std::string Serialize() const;
  /// Throws InputError if it is damaged.
  static StartingPoint Parse(const std::string& bytes);

  /// Throws InputError if that worker has other data or another net.
  void ApplyTo(Training& training) const;
};

}  // namespace singa
