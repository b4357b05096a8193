// What lora_conf trains, and what becomes of the adapters.

#include "language/tiny_models.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

Strings AdaptedIn(const fs::path& model) {
  Strings modules;
  for (const auto& entry : io::ReadTensors(model).tensors) {
    if (entry.first.ends_with(".lora_A.weight"))
      modules.push_back(Replaced(entry.first, ".lora_A.weight", ""));
  }
  return modules;
}

using Lora = TinyLanguageJob;

TEST_F(Lora, StartsAsTheBaseAndChangesOnlyTheAdapters) {
  Train({"train_steps=0"});
  EXPECT_TRUE(AllNear(SomeLogits("run"), Expected()["llama"]["logits"], 1e-4));
  const std::vector<float> losses = Train({"train_steps=30", "updater.learning_rate.base_lr=0.02"});
  EXPECT_LT(losses.back(), losses.front() - 2);
  const io::TensorFile trained = io::ReadTensors("run/model.safetensors");
  for (const auto& [name, tensor] : io::ReadTensors("llama/model.safetensors").tensors)
    EXPECT_EQ(trained.tensors.at(name).ToFloats(), tensor.ToFloats()) << name;
  EXPECT_EQ(AdaptedIn("run/model.safetensors").size(), 14);
  EXPECT_EQ(ReadFile("run/model.safetensors").find(fs::current_path().string()), std::string::npos);
}

TEST_F(Lora, TheMergedModelHasTheLossOfTraining) {
  for (const char* family : {"llama3", "gpt2"}) {
    Train({From(family), "updater.learning_rate.base_lr=0.02",
           "layer.data.store_conf.validation_fraction=0.25"});
    fs::remove_all(family);
    EXPECT_NEAR(MetricOf(Model::Load("run").Test(), "loss"), MetricOf(result.validation, "loss"),
                1e-4);
  }
}

TEST_F(Lora, InInt8ItTrainsPredictsAndExportsAsInFloat32) {
  if (Device::Open({.name = "cpu", .precision = Precision::kInt8})->precision() != Precision::kInt8)
    GTEST_SKIP() << "this CPU has no AVX2";
  const std::vector<float> exact = Train();
  const std::vector<float> rounded = Train({"precision=kInt8"});
  EXPECT_NE(rounded, exact);
  EXPECT_TRUE(AllNear(rounded, exact, 0.01 * exact.front()));
  workers = 2;
  EXPECT_TRUE(AllNear(Train({"precision=kInt8"}), rounded, 0.01 * exact.front()));

  const std::vector<float> logits =
      SomeLogits("run", {.name = "cpu", .precision = Precision::kFloat32});
  EXPECT_NE(SomeLogits("run", {.name = "cpu"}), logits);
  EXPECT_TRUE(AllNear(SomeLogits("run", {.name = "cpu"}), logits, 0.03 * std::ranges::max(logits)));
  EXPECT_NO_THROW(ExportOnnx("run", "model.onnx"));
}

TEST_F(Lora, TargetsChooseTheMatrices) {
  Train({From("llama3"), "train_steps=1",
         "lora_conf.targets=['v_proj', 'layers.1.mlp.up_proj', 'lm_head']"});
  EXPECT_EQ(AdaptedIn("run/model.safetensors"),
            (Strings{"lm_head", "model.layers.0.self_attn.v_proj", "model.layers.1.mlp.up_proj",
                     "model.layers.1.self_attn.v_proj"}));
  Edit("job.conf", "rank: 2", "targets: 'v_prj' rank: 2");
  EXPECT_TRUE(Refuses([&] { Train(); }, {"job.conf:3:", "\"v_prj\"", "did you mean \"v_proj\""}));
  EXPECT_TRUE(Refuses([&] { Train({"lora_conf.targets=lm_head"}); }, {"\"lm_head\"", "shared"}));
}

TEST_F(Lora, SomeParametersMayTrainInFull) {
  Train({"lora_conf.train_fully=['*.o_proj.weight', '*.embed_tokens.*']"});
  const io::TensorFile trained = io::ReadTensors("run/model.safetensors");
  for (const auto& [name, tensor] : io::ReadTensors("llama/model.safetensors").tensors) {
    const bool full = name.ends_with("o_proj.weight") || name.ends_with("embed_tokens.weight");
    EXPECT_EQ(trained.tensors.at(name).ToFloats() != tensor.ToFloats(), full) << name;
  }
  EXPECT_EQ(AdaptedIn("run/model.safetensors").size(), 12);
  EXPECT_TRUE(
      Refuses([&] { Train({"lora_conf.train_fully=lm_head.*"}); }, {"fits no parameter", "tied"}));
}

TEST_F(Lora, ANewRunGoesOnFromTheAdaptersOrMergesThem) {
  Train({"updater.learning_rate.base_lr=0.02"}, {.folder = "first"});
  const std::vector<float> tuned = SomeLogits("first");
  EXPECT_FALSE(AllNear(tuned, Expected()["llama"]["logits"], 0.1));
  for (const char* change :
       {"lora_conf.rank=2", "lora_conf.rank=4", "lora_conf.alpha=1", "lora_conf.targets=q_proj",
        "lora_conf=", "lora_conf.train_fully=*.q_proj.*"}) {
    for (const std::string& start : {From("first"), std::string("checkpoint_path=first")}) {
      Train({start, change, "train_steps=0"});
      EXPECT_TRUE(AllNear(SomeLogits("run"), tuned, 1e-4)) << start << " " << change;
      EXPECT_EQ(notices, "");
    }
  }
  Train({From("first"), "checkpoint_path=llama", "train_steps=0"});
  EXPECT_TRUE(AllNear(SomeLogits("run"), Expected()["llama"]["logits"], 1e-4));
  WriteFile("resolved.conf", Replaced(ReadFile("first/resolved.conf"), "name: \"mlp\"",
                                      "name: \"mlp\" frozen: true"));
  Driver(Job::FromFile("resolved.conf", Strings{From("first"), "train_steps=0"}))
      .Train({.folder = "frozen"});
  EXPECT_TRUE(AllNear(SomeLogits("frozen"), tuned, 1e-4));
  Train({From("first"), "train_steps=0"});
  EXPECT_EQ(WeightsIn(), WeightsIn("first/model.safetensors"));
}

TEST_F(Lora, ResumesToTheSameBitsWithoutTheModelThatItStartedFrom) {
  const Strings job = {"layer.data.store_conf.shuffle=true", "lora_conf.dropout=0.1",
                       "layer.data.store_conf.validation_fraction=0.2"};
  Train(job, {.folder = "whole"});
  std::atomic<bool> stop = false;
  Train(job, {.folder = "run", .stop = &stop, .on_step = [&](const RunProgress& now) {
                stop = now.step >= 4;
              }});
  for (const auto& entry : io::ReadTensors("run/checkpoint/step4/model.safetensors").tensors)
    EXPECT_TRUE(Says(entry.first, {".lora_"}));
  fs::remove_all("llama");
  fs::copy_file("run/resolved.conf", "job.conf", fs::copy_options::overwrite_existing);
  Train({}, {.folder = "run", .existing = ExistingRun::kResume});
  EXPECT_TRUE(SameResults("run", "whole"));
}

using LoraOnImages = TinyJob;

TEST_F(LoraOnImages, AdaptsInnerProductsAndTrainsAFreshHeadInFull) {
  Edit("layer { name: \"head\"", R"(layer { name: "hidden" type: kInnerProduct
    innerproduct_conf { num_output: 8 transpose: true } } layer { type: kBatchNorm } layer { name: "head")");
  Train({}, {.folder = "base"});
  const RunResult tuned = Train({"checkpoint_path=base/model.safetensors", "lora_conf.rank=2",
                                 "weights_conf.fresh=head.*", "validate_steps=0"});
  EXPECT_EQ(AdaptedIn("run/model.safetensors"), Strings{"hidden"});
  const auto before = WeightsOf("base/model.safetensors");
  const auto after = WeightsOf("run/model.safetensors");
  for (const auto& [name, bytes] : before)
    EXPECT_EQ(after.at(name) != bytes, name.starts_with("head.")) << name;
  EXPECT_NE(after.at("hidden.lora_B.weight").find_first_not_of('\0'), std::string::npos);
  // The adapter is merged first, and the batch norm is folded into the result.
  EXPECT_NEAR(MetricOf(Model::Load("run").Test(), "loss"), MetricOf(tuned.test, "loss"), 1e-5);
}

TEST_F(LoraOnImages, SaysWhenThereIsNothingToAdapt) {
  Train({"lora_conf.rank=2", "train_steps=1"});
  EXPECT_TRUE(Says(notices, {"no weights are loaded"}));
  EXPECT_TRUE(Refused({"lora_conf.rank=2", "layer.head.frozen=true"},
                      {"no inner product or attention"}, ExistingRun::kOverwrite));
}

}  // namespace
}  // namespace singa::test
