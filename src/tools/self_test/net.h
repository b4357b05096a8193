#pragma once

// Nets that hold a few layers between sources and probes. A source puts out a parameter, so its
// gradient is that of an input. A probe keeps what it reads, and sends back a given gradient.

#include "singa/net/neural_net.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {

struct LayerCase {
  std::string name;
  /// The shapes of the sources, which are called "a", "b" and so on.
  std::vector<Shape> inputs;
  /// Job text. A layer that feeds a ReLU with what it has computed must be called "kink", and have
  /// the shape of the output.
  std::string layers;
  Precisions precisions = Precisions::kStorage;
  Limit limit = Rounding;
  /// What the probes read.
  std::vector<std::string> outputs = {"y"};
  Layout layout = Layout::kChannelsLast;  ///< Of the sources.
  Range range = {-2, 2};                  ///< Of their values.
  /// So many of the first values of "a" are NaN. Only the outputs are then compared.
  int64_t nans = 0;
};

/// Builds the case's net on the trial's device, with random parameters. With Write::kAdd, each
/// source has a second reader, and the parameters already hold the gradients of an earlier batch.
std::unique_ptr<NeuralNet> BuildCase(Trial& trial, const LayerCase& c, Write write,
                                     NetOptions options = {});

/// For each output element, whether it is so near the case's kink that rounding could decide its
/// side. Empty if there is no kink.
std::vector<bool> FindKinks(Rig& rig, Precision precision, const LayerCase& c);

/// Runs both passes with each kind of sink, and keeps the outputs, the metrics, the gradients and
/// the running statistics. No gradient enters at `kinks`. Returns how many layers were fused.
size_t RunCase(Trial& trial, const LayerCase& c, const std::vector<bool>& kinks, bool fuse);

}  // namespace singa::self_test
