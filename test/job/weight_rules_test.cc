// Starting from other people's weights: their types, their names, new heads and freezing.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "io/formats/safetensors.h"
#include "singa/job/inspect.h"
#include "singa/job/model.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;
using Tensors = std::map<std::string, io::StoredTensor>;

template <typename Value>
io::StoredTensor Stored(const std::string& dtype, const std::vector<Value>& values) {
  return {dtype,
          {std::ssize(values)},
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value))};
}

/// As another library writes it, with no metadata of ours.
void WriteHubFile(const fs::path& path, const Tensors& tensors) {
  nlohmann::json header = nlohmann::json::object();
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes.ToString();
  }
  WriteFile(path, WithLength(header.dump()) + data);
}

class Weights : public TinyJob {
 protected:
  static void AddRules(const std::string& rules) {
    Edit("seed: 7\n", "seed: 7\nweights_conf {\n" + rules + "\n}\n");
  }

  /// The first values, given the file "hub" with these tensors. Only head.bias is not `fresh`.
  Tensors Start(const Tensors& tensors, Strings overrides = {}) {
    WriteHubFile("hub", tensors);
    overrides.insert(overrides.begin(),
                     "weights_conf.fresh=['batchnorm1.*', '*.weight', 'conv.bias']");
    overrides.insert(overrides.end(), {"train_steps=0", "checkpoint_path=hub"});
    return io::ReadTensors(Train(overrides, {.existing = ExistingRun::kOverwrite}).model).tensors;
  }

  const io::StoredTensor three = Stored<float>("F32", {1, 2, 3});
};

TEST_F(Weights, HalvesAndDoublesBecomeFloats) {
  const Floats expected = {1, -2.5F, 0.15625F};
  for (const io::StoredTensor& bias : {Stored<uint16_t>("F16", {0x3C00, 0xC100, 0x3100}),
                                       Stored<uint16_t>("BF16", {0x3F80, 0xC020, 0x3E20}),
                                       Stored<double>("F64", {1, -2.5, 0.15625})}) {
    EXPECT_EQ(Start({{"head.bias", bias}}).at("head.bias").ToFloats(), expected) << bias.dtype;
  }
  EXPECT_EQ(Stored<uint16_t>("F16", {0x0001, 0x83FF, 0x0400, 0x7BFF, 0xFC00}).ToFloats(),
            (Floats{0x1p-24F, -1023 * 0x1p-24F, 0x1p-14F, 65504, -INFINITY}));
}

TEST_F(Weights, WhatNoFloatCanHoldIsRefused) {
  for (const auto& [bias, why] : {std::pair(Stored<uint16_t>("F16", {0, 0x7E00, 0}), "NaN"),
                                  {Stored<uint16_t>("BF16", {0, 0x7F80, 0}), "not finite"},
                                  {Stored<double>("F64", {0, 1e300, 0}), "not finite"},
                                  {Stored<int32_t>("I32", {1, 2, 3}), "stored as I32"}}) {
    WriteHubFile("hub", {{"head.bias", bias}});
    EXPECT_TRUE(Refused({"checkpoint_path=hub"}, {"hub: cannot load \"head.bias\"", why}));
  }
}

TEST_F(Weights, TheSizeOfEveryTypeIsChecked) {
  for (const auto& [dtype, bytes] : std::map<std::string, size_t>{
           {"F16", 2}, {"BF16", 2}, {"F64", 8}, {"I64", 8}, {"BOOL", 1}, {"F8_E4M3", 1}}) {
    WriteHubFile("hub", {{"a", {dtype, {3}, std::string(3 * bytes, 0)}}});
    EXPECT_EQ(io::ReadTensors("hub").tensors.size(), 1U);
    WriteHubFile("hub", {{"a", {dtype, {3}, std::string(4 * bytes, 0)}}});
    EXPECT_TRUE(Refuses([] { io::ReadTensors("hub"); }, {"damaged", "its shape needs"})) << dtype;
  }
}

TEST_F(Weights, RulesApplyInOrderAndEveryTensorIsAccountedFor) {
  AddRules(R"(rename { from: "model.*" to: "*" } rename { from: "*.9.*" to: "*.*" }
              rename { from: "fc.*" to: "head.*" } ignore: "model.*.count")");
  const Tensors loaded = Start({{"model.fc.9.bias", three},
                                {"model.fc.count", Stored<int64_t>("I64", {5})},
                                {"model.a.9.b.9.c", three}});
  EXPECT_EQ(loaded.at("head.bias").bytes, three.bytes);
  EXPECT_TRUE(Says(notices, {"hub: loaded 1 of its 3 tensors\n"}));
  EXPECT_TRUE(Says(notices, {"no use for a.b.9.c\n", "afresh: batchnorm1.bias", "head.weight\n"}));
  EXPECT_FALSE(Says(notices, {"no effect"}));
}

TEST_F(Weights, APatternThatFitsNothingGetsALocatedNotice) {
  AddRules(
      "rename { from: 'head' to: 'x' }\nignore: 'bias'\nfresh: 'conv'\n"
      "fresh: ['batchnorm1.*', '*.weight', 'conv.bias']");
  WriteHubFile("hub", {{"head.bias", three}});
  const RunResult result = Train({"train_steps=0", "checkpoint_path=hub"});
  EXPECT_EQ(io::ReadTensors(result.model).tensors.at("head.bias").bytes, three.bytes);
  for (const std::string field : {"rename", "ignore", "fresh"})
    EXPECT_TRUE(Says(notices, {PlaceOf(field) + field + " has no effect"}));
  Train({"train_steps=0"}, {.folder = "none"});
  EXPECT_EQ(notices, PlaceOf("weights_conf") +
                         "weights_conf has no effect without --weights or checkpoint_path\n");
}

TEST_F(Weights, BadRulesAreLocatedErrors) {
  AddRules("rename { from: '*.bias' to: 'head.bias' }");
  WriteHubFile("hub", {{"a.bias", three}, {"b.bias", three}});
  EXPECT_TRUE(Refused({"checkpoint_path=hub"},
                      {PlaceOf("rename"), "\"a.bias\" and \"b.bias\" of ", "\"head.bias\""}));
  EXPECT_TRUE(Refused({"checkpoint_path=hub", "weights_conf.ignore=*"}, {"nothing in it is left"}));
  Edit("head.bias", "*.*");
  EXPECT_TRUE(Refused({}, {PlaceOf("rename"), "more stars"}));
  Edit("to: '*.*'", "");
  EXPECT_TRUE(Refused({}, {PlaceOf("rename"), "needs both names"}));
}

TEST_F(Weights, AModelWithTheNetsNamesIsNotRenamedAgain) {
  const auto base = WeightsOf(Train({}, {.folder = "base"}).model);
  AddRules("rename { from: '*' to: 'body.*' } ignore: '*.count'");
  const RunResult again = Train({"train_steps=0", "checkpoint_path=base"});
  EXPECT_TRUE(WeightsOf(again.model) == base);
  EXPECT_EQ(notices, "");
  EXPECT_FALSE(Says(io::ReadTensors(again.model).metadata.at("singa.job"), {"weights_conf"}));

  const auto moved = WeightsOf(
      Train({"train_steps=0", "checkpoint_path=base", "layer.head.name=body.head"}, {.folder = "b"})
          .model);
  EXPECT_TRUE(moved.at("body.head.weight") == base.at("head.weight"));
}

TEST_F(Weights, AFreshHeadOfAnotherSizeIsReplacedAndListed) {
  const auto base =
      WeightsOf(Train({"layer.head.innerproduct_conf.num_output=10"}, {.folder = "base"}).model);
  EXPECT_TRUE(Refused({"checkpoint_path=base"}, {"[10]", "[3]", "fresh: \"head.*\""}));
  const auto first = WeightsOf(Train({"train_steps=0"}, {.folder = "first"}).model);
  AddRules("fresh: 'head.*'");
  const auto tuned = WeightsOf(Train({"train_steps=0", "checkpoint_path=base"}).model);
  EXPECT_TRUE(Says(notices, {"loaded 6 of its 8", "`fresh`: head.bias, head.weight\n",
                             "afresh: head.bias, head.weight\n"}));
  for (const auto& [name, bytes] : first)
    EXPECT_TRUE(tuned.at(name) == (name.starts_with("head.") ? bytes : base.at(name))) << name;
}

TEST_F(Weights, ResumingAndTestingKeepTheHeadThatWasTrained) {
  Train({}, {.folder = "base"});
  AddRules("fresh: 'head.*'");
  const RunResult whole = Train({"checkpoint_path=base"}, {.folder = "whole"});
  TrainUntil(7, {"checkpoint_path=base"});
  Resume({"checkpoint_path=base"});
  EXPECT_TRUE(SameResults("run", "whole"));
  EXPECT_EQ(MetricOf(Driver(Read({"checkpoint_path=whole"}), {.threads = 1}).Test(), "loss"),
            MetricOf(whole.test, "loss"));
}

TEST_F(Weights, WorkersThatSplitALayerGetTheirPartsOfRenamedHalves) {
  AddRules("rename { from: 'fc.*' to: 'head.*' }");
  workers = 2;
  const Tensors loaded = Start({{"fc.bias", Stored<uint16_t>("F16", {0x3C00, 0x4000, 0x4200})}},
                               {"layer.head.partition_dim=1"});
  EXPECT_EQ(loaded.at("head.bias").bytes, three.bytes);
}

/// The names and shapes that PyTorch gives a ResNet's tensors.
Tensors HubResNet(const std::vector<int>& depths, bool bottleneck) {
  Tensors tensors;
  const auto add = [&](const std::string& name, const std::vector<int64_t>& shape) {
    size_t bytes = 2;
    for (const int64_t size : shape) bytes *= size;
    tensors[name] = {"F16", shape, std::string(bytes, '\x20')};
  };
  const auto unit = [&](const std::string& conv, const std::string& norm, int in, int out, int k) {
    add(conv + ".weight", {out, in, k, k});
    for (const char* role : {".weight", ".bias", ".running_mean", ".running_var"})
      add(norm + role, {out});
    tensors[norm + ".num_batches_tracked"] = {"I64", {}, std::string(8, 0)};
  };
  unit("conv1", "bn1", 3, 64, 7);
  int in = 64;
  for (int stage = 0; stage < 4; ++stage) {
    const int width = 64 << stage;
    const int out = bottleneck ? 4 * width : width;
    for (int i = 0; i < depths[stage]; ++i, in = out) {
      const std::string at = fmt::format("layer{}.{}.", stage + 1, i);
      unit(at + "conv1", at + "bn1", in, width, bottleneck ? 1 : 3);
      unit(at + "conv2", at + "bn2", width, width, 3);
      if (bottleneck) unit(at + "conv3", at + "bn3", width, out, 1);
      if (in != out) unit(at + "downsample.0", at + "downsample.1", in, out, 1);
    }
  }
  add("fc.weight", {1000, in});
  add("fc.bias", {1000});
  return tensors;
}

const Strings small_images = {"layer.data.type=kRandomInput", "layer.data.store_conf.batchsize=2",
                              "layer.data.store_conf.shape=[3, 32, 32]", "updater.type=kSGD"};

TEST_F(Weights, TheResNetExamplesTakeEveryTensorOfTheHubsFiles) {
  for (const bool deep : {false, true}) {
    WriteHubFile("hub", HubResNet(deep ? std::vector{3, 4, 6, 3} : std::vector{2, 2, 2, 2}, deep));
    Strings overrides = small_images;
    overrides.emplace_back("checkpoint_path=hub");
    const std::string path =
        fmt::format(SINGA_SOURCE_DIR "/examples/pretrained/resnet{}.conf", deep ? 50 : 18);
    Strings said = CheckJob(Job::FromFile(path, overrides), {.name = "cpu", .threads = 1}).notices;
    // These are about the stand-in for the images.
    std::erase_if(said, [](const std::string& notice) { return Says(notice, {"kRandomInput"}); });
    ASSERT_EQ(said.size(), 1U) << testing::PrintToString(said);
    EXPECT_TRUE(Says(said[0], {deep ? "loaded 267 of its 320" : "loaded 102 of its 122"}));
  }
}

TEST_F(Weights, BlocksAndLayersOfAnExampleFreezeByName) {
  WriteFile("job.conf", ReadFile(SINGA_SOURCE_DIR "/examples/pretrained/resnet18.conf"));
  Strings overrides = small_images;
  overrides.insert(overrides.end(), {"updater.momentum=0.9", "layer.stem.frozen=true",
                                     "layer.stage2.frozen=true", "layer.stage3.first.frozen=true",
                                     "layer.stage4.second.bn1.frozen=true", "train_steps=0"});
  const auto before = WeightsOf(Train(overrides, {.folder = "before"}).model);
  overrides.back() = "train_steps=2";
  const auto after = WeightsOf(Train(overrides).model);
  ASSERT_EQ(after.size(), 102U);
  for (const auto& [name, bytes] : after) {
    const bool frozen = name.starts_with("stem.") || name.starts_with("stage2.") ||
                        name.starts_with("stage3.first.") || name.starts_with("stage4.second.bn1.");
    EXPECT_EQ(bytes == before.at(name), frozen) << name;
  }
}

}  // namespace
}  // namespace singa::test
