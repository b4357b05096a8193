#pragma once

// The two layers that carry a Transfer. Slicing and splitting are done as the pieces are sent, and
// concatenating as they arrive, so each element is copied only into its message and out of it.

#include <memory>
#include <optional>
#include <vector>

#include "net/layer_registry.h"
#include "net/partition/plan.h"

namespace singa {

/// What one worker sends or receives of a transfer.
struct BridgeEnd {
  struct Piece {
    int worker = 0;  ///< The other one.
    Box box;         ///< In this worker's tensor.
  };

  LayerRole role = LayerRole::kBridgeSource;
  int number = 0;  ///< Of the transfer.
  Transfer transfer = {};
  Layout layout = Layout::kRowMajor;
  /// In the order of the workers. Those of a destination may include one from its own.
  std::vector<Piece> pieces = {};
  Shape shape = {};             ///< What a destination puts out.
  std::optional<Box> own = {};  ///< Where a destination's own piece lies in its source.

  /// What it does besides bridging: "slice", "split", "concat", "sum", or nothing.
  std::string_view Work() const;
};

/// Nothing if the worker sends nothing.
std::optional<BridgeEnd> SourceEndOf(const PartitionPlan& plan, size_t transfer, int worker);
/// Nothing if the worker needs nothing, or only just what it has made.
std::optional<BridgeEnd> DestinationEndOf(const PartitionPlan& plan, size_t transfer, int worker);

LayerKind KindOf(const BridgeEnd& end);
LayerType TypeOf(const BridgeEnd& end);

}  // namespace singa
