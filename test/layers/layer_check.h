#pragma once

// The two judges of a layer: finite differences, and a reference in double precision.

#include <random>

#include "net/harness.h"

namespace singa::test {

/// Compares a sample of each parameter's gradient with central differences of the net's objective.
/// Elements with a kink nearby are passed over, and it is a failure if most are.
testing::AssertionResult MatchesFiniteDifferences(NeuralNet& net, bool training = true);

/// The values of a layer's sources, and then those of its parameters.
using Arguments = std::vector<Array>;

struct LayerCase {
  std::string conf;  ///< The fields of the layer, without its name and sources.
  std::vector<Shape> sources;
  std::function<Array(const Arguments&)> reference;
  /// What the layer reads, among "x0", "x1", ... Empty means each source once.
  Names reads;
  bool training = true;
  double spread = 1;  ///< The sources are uniform within this of zero.
};

class LayerTest : public DeviceTest {
 protected:
  /// Checks the output and every gradient against the reference, and by finite differences. It does
  /// so for the layer alone on row-major sources, and for two copies that share channels-last
  /// sources and parameters, where one overwrites each gradient and the other adds to it.
  void ExpectCorrect(const LayerCase& layer) const;

  /// A seeded number from `low` to `high`, both included.
  int64_t Draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

 private:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the cases must repeat.
  std::mt19937 random_{1};
};

}  // namespace singa::test
