// What fine-tuning recipes are made of: a rate for each block, and an average of the weights.

#include "io/formats/safetensors.h"
#include "singa/singa.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Tuning = TinyJob;

TEST_F(Tuning, ABlockScalesTheRatesOfItsLayers) {
  const Job job = Job::FromString(R"(neuralnet {
      layer { type: kRandomInput store_conf { batchsize: 2 shape: 3 } }
      layer { name: "body" repeat: 3 lr_scale: 2 first_lr_scale: 0.25
              layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } } }
      layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 10 } lr_scale: 5
              param { lr_scale: 3 } }
      layer { type: kSoftmaxLoss } })");
  const NeuralNet net(job.proto().neuralnet(), NetOptions());
  std::vector<float> scales;
  for (const Param* param : net.params()) scales.push_back(param->lr_scale());
  EXPECT_EQ(scales, (std::vector<float>{0.5, 0.5, 1, 1, 2, 2, 15, 5}));
}

TEST_F(Tuning, TheAverageIsThatOfTheLaterValidatedModels) {
  const Strings job = {"validate_freq=5", "validate_after=0", "checkpoint_freq=5",
                       "average_after=8"};
  Train(job);
  EXPECT_TRUE(Says(notices, {"the average of 3 models"}));
  const io::TensorFile mean = io::ReadTensors("run/checkpoint/average.safetensors");
  std::vector<io::TensorFile> models;
  for (const char* step : {"10", "15", "20"})
    models.push_back(
        io::ReadTensors(std::string("run/checkpoint/step") + step + "/model.safetensors"));
  for (const auto& [name, tensor] : mean.tensors) {
    double wanted = 0;
    for (const io::TensorFile& model : models)
      wanted += model.tensors.at(name).ToFloats().back() / 3.0;
    EXPECT_NEAR(tensor.ToFloats().back(), wanted, 1e-5 * (1 + std::fabs(wanted))) << name;
  }
  const std::string straight = ReadFile("run/checkpoint/average.safetensors");
  fs::remove_all("run");
  TrainUntil(17, job);
  fs::remove_all("run/checkpoint/step17");  // It then repeats the validation of step 15.
  Resume(job);
  EXPECT_EQ(ReadFile("run/checkpoint/average.safetensors"), straight);
}

TEST_F(Tuning, TheAverageIsTheBestModelOnlyIfItValidatesBetter) {
  for (
      const char* layer :
      {R"(layer { name: "conv" type: kConvolution convolution_conf { num_filters: 4 kernel: 3 } })",
       "layer { type: kBatchNorm }", "layer { type: kReLU }"})
    Edit(layer, "");  // The loss of what is left has one minimum.
  const auto is_chosen = [&](const std::string& mode) {
    // A high rate that never falls makes the models jump about a minimum, and their mean is near
    // it.
    const RunResult result =
        Train({"train_steps=300", "layer.data@train.store_conf.batchsize=2", "validate_freq=20",
               "validate_after=100", "average_after=100", "best_metric=loss", "best_mode=" + mode,
               "updater.weight_decay=1", "updater.learning_rate={ base_lr: 0.3 }"},
              {.existing = ExistingRun::kOverwrite});
    const bool chosen = WeightsOf(result.model) == WeightsOf("run/checkpoint/average.safetensors");
    EXPECT_TRUE(Says(notices, {chosen ? "is the best" : "is no better"}));
    EXPECT_NEAR(MetricOf(result.test, "loss"), MetricOf(Model::Load("run").Test(), "loss"), 1e-4);
    return chosen;
  };
  EXPECT_TRUE(is_chosen("kMin")) << notices << ReadFile("run/metrics.jsonl");
  EXPECT_FALSE(is_chosen("kMax"));
}

}  // namespace
}  // namespace singa::test
