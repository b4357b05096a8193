#include <cmath>

#include "layers/layer_check.h"

namespace singa::test {
namespace {

class SequencePoolingTest : public LayerTest {};

TEST_P(SequencePoolingTest, EachMethodLeavesOutTheSkippedPositions) {
  for (const std::string method : {"kMean", "kFirst", "kMax", "kSumOverRoot"}) {
    const auto reference = [&](const Arguments& args) {
      Array y{{3, 4}, Values(12)};
      for (int64_t at = 0; at < 12; ++at) {
        const auto x = [&](int64_t t) { return args[0].values[(at / 4 * 5 + t) * 4 + at % 4]; };
        const double sum = x(2) + x(3) + x(4);
        const std::map<std::string, double> results = {{"kMean", sum / 3},
                                                       {"kFirst", x(2)},
                                                       {"kMax", std::max({x(2), x(3), x(4)})},
                                                       {"kSumOverRoot", sum / std::sqrt(3)}};
        y.values[at] = results.at(method);
      }
      return y;
    };
    ExpectCorrect(
        {.conf = "type: kSequencePooling sequence_pooling_conf { skip: 2 method: " + method + " }",
         .sources = {{3, 5, 4}},
         .reference = reference});
  }
}

SINGA_ON_EVERY_DEVICE(SequencePoolingTest);

}  // namespace
}  // namespace singa::test
