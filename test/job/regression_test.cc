// Whole runs with the losses that compare values pair by pair.

#include <cmath>

#include "io/formats/safetensors.h"
#include "singa/job/model.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// Each image has three targets, of which that of its class is 1.
class Regression : public TinyJob {
 protected:
  Regression() {
    for (const auto& [name, count] : {std::pair("train", 50U), {"val", 20U}, {"test", 30U}}) {
      std::string targets(3 * count, 0);
      for (uint32_t row = 0; row < count; ++row) targets[3 * row + row % 3] = 1;
      WriteFile(std::string(name) + "-labels", Idx(kIdxByte, {count, 3}, targets));
    }
    Edit("layer { type: kBatchNorm }", "");
    Edit("kAdam", "kSGD");
  }
};

TEST_F(Regression, WorkersAndMicroBatchesChangeNothing) {
  for (const std::string type : {"kMSELoss", "kMAELoss", "kHuberLoss", "kBinaryCrossEntropyLoss"}) {
    const auto train = [&](int count, Strings overrides) {
      workers = count;
      overrides.push_back("layer.loss.type=" + type);
      const RunResult result = Train(overrides, {.existing = ExistingRun::kOverwrite});
      std::vector<float> values =
          io::ReadTensors(result.model).tensors.at("head.weight").ToFloats();
      values.push_back(static_cast<float>(MetricOf(result.test, "loss")));
      return values;
    };
    const std::vector<float> alone = train(1, {});
    for (const auto& shared :
         {train(3, {}), train(2, {"layer.data.store_conf.batchsize=4", "updater.accumulate=2"}),
          train(2, {"layer.head.partition_dim=1"})}) {
      for (size_t i = 0; i < alone.size(); ++i) ASSERT_NEAR(shared[i], alone[i], 1e-5) << type;
    }
  }
}

TEST_F(Regression, ABinaryModelPredictsTheProbabilitiesThatItWasTestedOn) {
  const RunResult result = Train({"layer.loss.type=kBinaryCrossEntropyLoss", "updater.type=kAdam"});
  const std::vector<float> p = Model::Load("run").Predict(Images("test", 30).ToFloats());
  ASSERT_EQ(p.size(), 90U);
  double loss = 0;
  double hits = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    const double right = i % 3 == i / 3 % 3 ? p[i] : 1 - p[i];
    loss -= std::log(right) / 90;
    hits += right > 0.5 ? 1 : 0;
  }
  EXPECT_NEAR(loss, MetricOf(result.test, "loss"), 1e-5);
  EXPECT_DOUBLE_EQ(hits / 90, MetricOf(result.test, "accuracy"));
  EXPECT_GT(hits, 80);
}

}  // namespace
}  // namespace singa::test
