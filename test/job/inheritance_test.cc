// What was fitted goes from training to its tests, to later runs and into prediction.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/random.h"
#include "io/formats/safetensors.h"
#include "singa/job.pb.h"
#include "singa/job/model.h"
#include "singa/job/net_builder.h"
#include "singa/record.pb.h"
#include "support/arrays.h"
#include "support/command.h"
#include "support/lmdb.h"
#include "support/pictures.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

constexpr const char* kJob =
    R"(train_steps: 200 updater { type: kAdam learning_rate { base_lr: 0.05 } }
neuralnet {
  layer { name: "data" type: kImageInput include: kTrain
          store_conf { path: "all" batchsize: 10 shape: [3, 2, 2] mean_value: 128 std_value: 64 } }
  layer { name: "stem" type: kInnerProduct innerproduct_conf { num_output: 6 } }
  layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { type: kSoftmaxLoss }
})";

/// Its 30 photos have the classes 0, 1 and 2, which are dark red, light red and blue.
class Inheritance : public TinyJob {
 protected:
  Inheritance() {
    WriteFile("job.conf", kJob);
    std::string bytes;
    std::vector<float> reals;
    std::vector<int64_t> labels;
    Strings records;
    for (int i = 0; i < 30; ++i) {
      const std::vector<int> colour = ColourOf(i);
      const std::string photo = Png(Drawing::Plain(2, 2, colour));
      WriteFile(fmt::format("all/{}/{}.png", i % 3, i), photo);
      if (i % 3 > 0) WriteFile(fmt::format("some/{}/{}.png", i % 3, i), photo);
      CaffeDatum datum;
      for (int at = 0; at < 12; ++at) {
        bytes += static_cast<char>(colour[at / 4]);
        reals.push_back(static_cast<float>(colour[at / 4]) / 255);
        *datum.mutable_data() += static_cast<char>(colour[2 - at / 4]);
      }
      labels.push_back(i % 3);
      datum.set_channels(3);
      datum.set_height(2);
      datum.set_width(2);
      datum.set_label(i % 3);
      records.push_back(datum.SerializeAsString());
    }
    const std::string y = Npy("<i8", "30,", Bytes(labels));
    WriteFile("bytes.npz", Npz({{"x", Npy("|u1", "30, 3, 2, 2", bytes)}, {"y", y}}));
    WriteFile("unit.npz", Npz({{"x", Npy("<f4", "30, 3, 2, 2", Bytes(reals))}, {"y", y}}));
    for (float& value : reals) value = 4 * value - 2;
    WriteFile("standard.npz", Npz({{"x", Npy("<f4", "30, 3, 2, 2", Bytes(reals))}, {"y", y}}));
    WriteLmdb("lmdb", records);
  }

  static std::vector<int> ColourOf(int i) {
    return {(i % 3 == 0 ? 110 : (i % 3 == 1 ? 220 : 10)) + i, 40, i % 3 == 2 ? 200 : 20};
  }
  static std::string Store(const std::string& assignment) {
    return "layer.data.store_conf." + assignment;
  }
  static Strings OnArrays(const std::string& file) {
    return {"layer.data.type=kArrayInput", Store("path=" + file), Store("mean_value=0.5"),
            Store("std_value=0.25")};
  }
  /// A run of no steps from the model in "run".
  Report Continued(Strings overrides, const std::string& data) {
    overrides.insert(overrides.end(), {"checkpoint_path=run", "train_steps=0"});
    Train(overrides, {.folder = "next", .existing = ExistingRun::kOverwrite});
    return Model::Load("next").Test(data);
  }

  /// The same pictures must have the loss that they have as the model's training data.
  static void ExpectSameOn(const std::string& own, const Strings& others) {
    const Model model = Model::Load("run");
    const Report expected = model.Test(own);
    EXPECT_EQ(MetricOf(expected, "accuracy"), 1);
    const std::vector<int> colour = ColourOf(1);
    const std::string photo = Png(Drawing::Plain(2, 2, colour));
    EXPECT_GT(model.PredictImage(std::as_bytes(std::span(photo)))[1], 0.9);
    for (const std::string& other : others) {
      EXPECT_NEAR(MetricOf(model.Test(other), "loss"), MetricOf(expected, "loss"), 1e-5) << other;
      int right = 0;
      const std::array<fs::path, 1> files = {other};
      model.PredictFiles(files, [&](const Prediction& result) {
        const int64_t label = other == "all" ? result.source[4] - '0' : (result.row - 1) % 3;
        right += model.TopClasses(result.values).front().index == label ? 1 : 0;
      });
      EXPECT_EQ(right, 30) << other;
    }
  }
};

TEST_F(Inheritance, AModelOfPhotosTakesThemInAnyRangeAndOrderOfColours) {
  Train();
  ExpectSameOn("all", {"bytes.npz", "unit.npz", "lmdb"});
}

TEST_F(Inheritance, SoDoesAModelOfValuesUpToOne) {
  Train(OnArrays("unit.npz"));
  ExpectSameOn("unit.npz", {"all", "bytes.npz"});
  std::vector<uint8_t> pixels;
  for (const int value : ColourOf(0)) pixels.insert(pixels.end(), 4, static_cast<uint8_t>(value));
  EXPECT_GT(Model::Load("run").PredictBytes(pixels)[0], 0.9);
  const double loss = MetricOf(Model::Load("run").Test("unit.npz"), "loss");
  EXPECT_NEAR(MetricOf(Continued({Store("mean_value="), Store("std_value=")}, "all"), "loss"), loss,
              1e-5);
}

TEST_F(Inheritance, CaffesRecordsAreBgr) {
  const Strings records = {"layer.data.type=kRecordInput", Store("backend=lmdb"),
                           Store("path=lmdb")};
  Train(records);
  ExpectSameOn("lmdb", {"all"});
  Strings as_rgb = records;
  as_rgb.push_back(Store("lmdb_order=kRGB"));
  Train(as_rgb, {.folder = "swapped"});
  EXPECT_EQ(WeightsOf("swapped/model.safetensors"), WeightsOf("run/model.safetensors"));
  EXPECT_LT(MetricOf(Model::Load("swapped").Test("all"), "accuracy"), 0.7);
}

TEST_F(Inheritance, ThePixelFormatLastsThroughOnnx) {
  const Strings records = {"layer.data.type=kRecordInput", Store("backend=lmdb"),
                           Store("path=lmdb")};
  for (const Strings& overrides : {records, OnArrays("unit.npz")}) {
    Train(overrides, {.existing = ExistingRun::kOverwrite});
    ASSERT_EQ(Singa("export run -o net.onnx").status, 0);
    ASSERT_EQ(Singa("import net.onnx -o back.safetensors").status, 0);
    EXPECT_NEAR(MetricOf(Model::Load("back.safetensors").Test("all"), "loss"),
                MetricOf(Model::Load("run").Test("all"), "loss"), 1e-5);
  }
}

TEST_F(Inheritance, AModelThatDoesNotKnowItsRangeRefusesPhotosUntilItIsTold) {
  Train(OnArrays("standard.npz"));
  EXPECT_TRUE(Refuses([] { Model::Load("run").Test("all"); }, {"pixel_range=0,1"}));
  EXPECT_EQ(Singa("predict run all").status, 2);
  EXPECT_TRUE(Refuses([&] { Continued({Store("mean_value="), Store("std_value=")}, "all"); },
                      {"pixel_range"}));
  const Model told = Model::Load("run", {.overrides = {Store("pixel_range=-2,2")}});
  EXPECT_NEAR(MetricOf(told.Test("all"), "loss"), MetricOf(told.Test("standard.npz"), "loss"),
              1e-5);
}

TEST_F(Inheritance, SoDoesAJobThatTestsOnPhotos) {
  Edit("  layer { name: \"stem\"",
       "layer { name: 'data' type: kImageInput include: kTest "
       "store_conf { path: 'all' batchsize: 7 } }\nlayer { name: 'stem'");
  Strings arrays = OnArrays("standard.npz");
  for (std::string& assignment : arrays) assignment = Replaced(assignment, "data.", "data@train.");
  EXPECT_TRUE(Refused(arrays, {"pixel_range"}));
  arrays.push_back(Store("pixel_range=-2,2"));
  EXPECT_EQ(MetricOf(Train(arrays).test, "accuracy"), 1);
}

TEST_F(Inheritance, ATestInputTakesTheScalingAndTheFormatOfTraining) {
  Edit("  layer { name: \"stem\"",
       "layer { name: 'data' type: kArrayInput include: kTest "
       "store_conf { path: 'unit.npz' batchsize: 7 } }\nlayer { name: 'stem'");
  EXPECT_EQ(MetricOf(Train().test, "accuracy"), 1);
  ExpectSameOn("all", {"bytes.npz"});
}

TEST_F(Inheritance, ClassesKeepTheirNumbersUnlessTheHeadIsFresh) {
  Train();
  EXPECT_EQ(MetricOf(Continued({Store("path=some")}, "some"), "accuracy"), 1);
  EXPECT_EQ(Model::Load("next").output_names(), (Strings{"0", "1", "2"}));
  EXPECT_TRUE(Refuses([&] { Continued({Store("class_name=['2', '1', '0']")}, "all"); },
                      {"\"2\" is class 0 here, and class 2 of "}));
  Continued({Store("path=some"), "weights_conf.fresh=head.*",
             "layer.head.innerproduct_conf.num_output=2"},
            "some");
  EXPECT_EQ(Model::Load("next").output_names(), (Strings{"1", "2"}));
}

TEST_F(Inheritance, AClassThatTheHeadLacksIsRefusedWithTheWayToLearnIt) {
  Train();
  fs::rename("some/2", "some/other");
  EXPECT_TRUE(Refuses([&] { Continued({Store("path=some")}, "some"); },
                      {"\"other\" is not one of the model's classes", "fresh: \"head.*\""}));
}

TEST_F(Inheritance, ScalingIsTakenOverAndAnotherIsRefusedUnlessItIsAskedFor) {
  WriteFile("mean", "128 128 128 128 128 128 128 128 128 128 128 128");
  Train({Store("mean_value="), Store("mean_file=mean")});
  const double loss = MetricOf(Model::Load("run").Test("all"), "loss");
  fs::remove("mean");
  EXPECT_EQ(MetricOf(Continued({}, "all"), "loss"), loss);
  EXPECT_EQ(MetricOf(Continued({Store("mean_value="), Store("std_value=")}, "all"), "loss"), loss);
  EXPECT_TRUE(Refuses([&] { Continued({Store("std_value=255")}, "all"); },
                      {"its std_value is not the one", "weights_conf.allow_other_scaling"}));
  EXPECT_GT(
      MetricOf(Continued({Store("std_value=255"), "weights_conf.allow_other_scaling=true"}, "all"),
               "loss"),
      loss);
}

TEST_F(Inheritance, ALaterRunValidatesOnTheSameSamplesWhateverItsSeed) {
  const std::string fraction = Store("validation_fraction=0.3");
  const RunResult first = Train({fraction});
  const RunResult second =
      Train({fraction, "seed=5", "checkpoint_path=run", "train_steps=0"}, {.folder = "next"});
  EXPECT_EQ(MetricOf(second.validation, "loss"), MetricOf(first.validation, "loss"));
  fs::rename("all/0/0.png", "all/0/z.png");
  EXPECT_NEAR(MetricOf(Model::Load("next").Test(), "loss"), MetricOf(first.validation, "loss"),
              1e-6);
  EXPECT_TRUE(Refuses([&] { Continued({Store("validation_fraction=0.6")}, "all"); },
                      {"has been trained on"}));
}

TEST_F(Inheritance, ALaterRunDoesNotValidateOnTextThatWasTrainedOn) {
  WriteFile("job.conf", R"(train_steps: 2 neuralnet {
    layer { name: "data" type: kTextInput text_conf { length: 4 }
            store_conf { path: "text" batchsize: 2 validation_fraction: 0.2 } }
    layer { type: kEmbedding embedding_conf { feature_dim: 4 } }
    layer { type: kDense } layer { type: kSoftmaxLoss } })");
  std::string text;
  for (int i = 0; i < 20; ++i) text += "abcde";
  WriteFile("text", text);
  fs::copy("text", "copy");
  WriteFile("other", "e" + text);
  Train({}, {.folder = "first"});
  const auto from = [](const std::string& path, const std::string& fraction) {
    return Strings{"checkpoint_path=first", "layer.data.store_conf.path=" + path,
                   "layer.data.store_conf.validation_fraction=" + fraction};
  };
  EXPECT_TRUE(Refused(from("copy", "0.3"), {"has been trained on; keep its 0.2"}));
  EXPECT_TRUE(Train(from("text", "0.1"), {.folder = "less"}).finished);
  EXPECT_TRUE(Train(from("other", "0.3"), {.folder = "elsewhere"}).finished);

  const auto noise = [](uint64_t key) {
    std::string letters;
    for (int i = 0; i < 2000; ++i) letters += "abcde"[Philox(key, 0, i).a % 5];
    return letters;
  };
  WriteFile("text", noise(1));
  Train({}, {.folder = "first", .existing = ExistingRun::kOverwrite});
  const Strings leak = {"holds out text that the model has been trained on"};
  WriteFile("other", "e" + noise(1));
  EXPECT_TRUE(Refused(from("other", "0.8"), leak));
  WriteFile("other", noise(2));
  EXPECT_TRUE(Train(from("other", "0.8"), {.folder = "new"}).finished);
  WriteFile("text", noise(1).substr(0, 1600));
  EXPECT_TRUE(Refused(from("text", "0.2"), leak));
  EXPECT_TRUE(Refuses([] { Model::Load("first").Test(); }, leak));
}

TEST_F(Inheritance, AParameterThatNoFileHasIsAnErrorUnlessItIsFresh) {
  Train();
  io::TensorFile half = io::ReadTensors("run/model.safetensors");
  half.metadata.clear();
  std::erase_if(half.tensors, [](const auto& entry) { return entry.first.starts_with("head"); });
  WriteFile("hub/model-1.safetensors", io::SerializeTensors(half));
  WriteFile("hub/model.safetensors.index.json", "{}");
  const std::string shard = "checkpoint_path=hub/model-1.safetensors";
  EXPECT_TRUE(Refused({shard}, {"no file of weights has head.bias, head.weight", "`fresh`"},
                      ExistingRun::kOverwrite));
  EXPECT_TRUE(Refused({"checkpoint_path=hub"}, {"has no weight_map"}, ExistingRun::kOverwrite));
  nlohmann::json files;
  for (const auto& entry : half.tensors) files["weight_map"][entry.first] = "model-1.safetensors";
  WriteFile("hub/model.safetensors.index.json", files.dump());
  for (const std::string index : {"hub", "hub/model.safetensors.index.json"}) {
    EXPECT_TRUE(Refused({"checkpoint_path=" + index},
                        {"no file of weights has head.bias, head.weight;"},
                        ExistingRun::kOverwrite));
  }
  EXPECT_TRUE(Train({shard, "weights_conf.fresh=head.*"}, {.folder = "next"}).finished);
}

TEST_F(Inheritance, AModelHasNoPathAndItsRunFolderFindsItsData) {
  fs::create_directory("secret");
  fs::rename("all", "secret/all");
  WriteFile("secret/a/values", "128 128 128 128 128 128 128 128 128 128 128 128");
  WriteFile("secret/b/values", "64 64 64 64 64 64 64 64 64 64 64 64");
  const RunResult result = Train(
      {Store("path=secret/all/"), Store("validation_fraction=0.3"), Store("mean_value="),
       Store("std_value="), Store("mean_file=secret/a/values"), Store("std_file=secret/b/values")});
  for (const char* model : {"run/model.safetensors", "run/best.safetensors",
                            "run/checkpoint/step200/model.safetensors"}) {
    EXPECT_FALSE(Says(ReadFile(model), {"secret"}));
    EXPECT_NEAR(MetricOf(Model::Load(model).Test(), "loss"), MetricOf(result.validation, "loss"),
                1e-6);
  }
  fs::copy("run/model.safetensors", "alone.safetensors");
  EXPECT_TRUE(Refuses([] { Model::Load("alone.safetensors").Test(); }, {"name a data file"}));
  EXPECT_EQ(MetricOf(Model::Load("alone.safetensors").Test("secret/all"), "accuracy"), 1);
}

TEST_F(Inheritance, ACopiedModelTakesAFileOfItsDatasNameOnlyIfTheSamplesAreTheSame) {
  const RunResult result = Train({Store("validation_fraction=0.3")});
  fs::copy("run/best.safetensors", "alone.safetensors");
  const auto test = [] { return Model::Load("alone.safetensors").Test(); };
  EXPECT_NEAR(MetricOf(test(), "loss"), MetricOf(result.validation, "loss"), 1e-6);
  fs::remove_all("all");
  fs::rename("some", "all");
  EXPECT_TRUE(Refuses(test, {"that name has other samples", "name a data file"}));
}

TEST_F(Inheritance, AStateIsCarriedThroughContiguousTextUnlessTheJobSaysOtherwise) {
  const auto contiguous = [](const Strings& overrides) {
    const Job job = Job::FromString(R"(neuralnet { layer { name: "data" type: kTextInput }
      layer { name: "memory" type: kLSTM recurrent_conf { carry_state: true } } })",
                                    overrides);
    return job.proto().neuralnet().layer(0).text_conf().contiguous();
  };
  EXPECT_TRUE(contiguous({}));
  EXPECT_FALSE(contiguous({"layer.data.text_conf.contiguous=false"}));
  EXPECT_FALSE(contiguous({"layer.memory.recurrent_conf.carry_state=false"}));
}

TEST_F(Inheritance, AttentionOnNextTokensIsCausalUnlessTheJobSaysOtherwise) {
  const auto causal = [](const Strings& overrides) {
    const Job job = Job::FromString(R"(neuralnet {
      layer { name: "data" type: kTextInput } layer { type: kEmbedding }
      layer { name: "block" repeat: 2 residual: true layer { name: "mix" type: kAttention } }
      layer { type: kDense } layer { type: kSoftmaxLoss } })",
                                    overrides);
    return job.proto().neuralnet().layer(2).layer(0).attention_conf().causal();
  };
  EXPECT_TRUE(causal({}));
  EXPECT_FALSE(causal({"layer.block.mix.attention_conf.causal=false"}));
  EXPECT_FALSE(causal({Store("has_label=false")}));
  EXPECT_FALSE(causal({"layer.data.type=kArrayInput"}));
}

using OwnWeights = TinyJob;

TEST_F(OwnWeights, BringTheirScalingIntoALoopOfOnesOwn) {
  Train();
  NetBuilder builder;
  builder.Input("data", {2, 1, 6, 6}, Shape{2})
      .Add("name: 'conv' type: kConvolution convolution_conf { num_filters: 4 kernel: 3 }")
      .Add("type: kBatchNorm")
      .Add("type: kReLU")
      .Add("name: 'head' type: kInnerProduct innerproduct_conf { num_output: 3 }")
      .Add("type: kSoftmaxLoss");
  const auto net = NetBuilder(builder).Weights("run").Build()->ForPhase(NetPhase::kPredict);
  const std::vector<float> images = Images("test", 2).ToFloats();
  net->Feed(0, images);
  net->Forward(false);
  const std::vector<float> expected = Model::Load("run").Predict(images);
  const std::vector<float> actual = net->layers().back()->data().ToVector();
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual.at(i), expected[i], 1e-5);

  builder.Add("name: 'more' type: kInnerProduct innerproduct_conf { num_output: 2 }");
  EXPECT_TRUE(
      Refuses([&] { NetBuilder(builder).Weights("run").Build(); }, {"more.weight", "fresh"}));
  EXPECT_EQ(builder.Weights("run", "fresh: 'more.*'").Build()->params().size(), 10);
}

}  // namespace
}  // namespace singa::test
