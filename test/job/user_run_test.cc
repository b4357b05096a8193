// What a run does around a user's layer.

#include "io/formats/safetensors.h"
#include "singa/ops/ops.h"
#include "support/scripted_layer.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

class UserRun : public TinyJob {
 protected:
  static void Use(const ScriptedLayer::Scripts& scripts) {
    Edit("layer { name: \"conv\"",
         "layer { name: 'first' type: kConvolution convolution_conf { num_filters: 1 kernel: 1 } }"
         "layer { name: 'mine'" +
             ScriptedLayer::Describe(scripts) + "} layer { name: \"conv\"");
  }

  static std::vector<float> Stored(const std::string& name) {
    return io::ReadTensors("run/model.safetensors").tensors.at(name).ToFloats();
  }
};

TEST_F(UserRun, StatisticsAreThoseOfOneWorkerAndResumeToTheBit) {
  Use({.forward =
           [](ScriptedLayer& layer) {
             const Tensor mean = layer.GetParams()[0]->data();
             const Tensor count = layer.GetParams()[1]->data();
             Store(layer.input() - Clone(mean), {layer.output()});
             Store(0.5F * mean + 0.5F * Mean(layer.input()), {mean});
             Store(count + 1, {count});
           },
       .backward = [](ScriptedLayer& layer) { Store(layer.output_grad(), layer.input_grad()); },
       .setup =
           [](ScriptedLayer& layer) {
             layer.DeclareParam({.role = "mean", .shape = {1}, .statistic = true});
             layer.DeclareParam({.role = "count", .shape = {1}, .statistic = true});
             layer.DeclareOutput(layer.input_shape());
           }});
  const Strings brief = {"train_steps=6", "updater.type=kSGD", "test_steps=0", "validate_steps=0"};
  Train(brief);
  const float alone = Stored("mine.mean")[0];
  workers = 3;
  Train(brief, {.existing = ExistingRun::kOverwrite});
  EXPECT_NEAR(Stored("mine.mean")[0], alone, 1e-6);
  EXPECT_EQ(Stored("mine.count")[0], 6);

  const auto whole = WeightsOf("run/model.safetensors");
  ASSERT_FALSE(TrainUntil(2, brief, ExistingRun::kOverwrite).finished);
  Resume(brief);
  EXPECT_EQ(WeightsOf("run/model.safetensors"), whole);
}

TEST_F(UserRun, AFaultyLayerDoesNotReplaceARun) {
  Train();
  const auto before = Fingerprint("run");
  Use({.forward = [](ScriptedLayer& layer) {
    Store(layer.input().Reshape({5}), {layer.output()});
  }});
  for (const int count : {1, 2}) {
    workers = count;
    EXPECT_TRUE(Refused({}, {"job.conf:", "layer \"mine\""}, ExistingRun::kOverwrite));
    EXPECT_EQ(Fingerprint("run"), before);
  }
}

TEST_F(UserRun, AnExceptionKeepsItsTypeAndANoticeNamesTheLayer) {
  Use({.forward = [](ScriptedLayer&) { throw std::out_of_range("mine"); }});
  EXPECT_THROW(Train(), std::out_of_range);
  EXPECT_TRUE(Says(notices, {"layer \"mine\" threw an exception"}));
}

}  // namespace
}  // namespace singa::test
