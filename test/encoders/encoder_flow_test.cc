// From a table or a folder, through `singa init`, to a model and its export.

#include "encoders/tiny_encoders.h"
#include "support/gpus.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::test {
namespace {

class EncoderFlow : public TinyEncoders {
 protected:
  /// Sixty notes. The animal is the class, and `size` is 100 times its number.
  EncoderFlow() {
    const Strings animals = {"ant", "bee", "cat"};
    const Strings deeds = {"walks", "flies", "hears them", "is asleep", "is small"};
    const Strings places = {"on the stone", "back home", "to the flower", "and walks"};
    std::string table = "note,animal,size,insect,flying,tags,id\n";
    for (size_t i = 0; i < 60; ++i) {
      const bool flying = i % 5 == 1;
      table += fmt::format("the {0} {1} {2},{0},{3}.5,{4},{5},{6}{7},n{8}\n", animals[i % 3],
                           deeds[i % 5], places[i % 4], i % 3 * 100, i % 3 < 2 ? "Yes" : "No",
                           flying ? 1 : 0, i % 3 < 2 ? "insect" : "", flying ? "|flying" : "", i);
    }
    WriteFile("notes.csv", table);
  }

  /// Has the net read only the texts.
  std::string InitOnTexts(InitOptions options) {
    options.data = "notes.csv";
    options.ignore = {"animal", "size", "insect", "flying", "tags"};
    std::erase_if(options.ignore, [&](const std::string& name) {
      return std::ranges::count(options.targets, name) > 0;
    });
    return Init(options);
  }

  /// A random model needs more training than one that has learnt a language.
  RunResult TrainLong() {
    return Train({"train_steps=200", "updater.learning_rate.base_lr=0.005", "validate_freq=50",
                  "average_after=150"});
  }

  static double Tested(const char* metric) {
    return Model::Load("run").Test("notes.csv").Find(metric).value_or(NAN);
  }

  static void ExpectSameExport(const fs::path& data, const Strings& texts = {}) {
    ExportLanguageModel("run", "exported");
    EXPECT_TRUE(
        AllNear(ResultsOf("exported", data, {.texts = texts}), ResultsOf("run", data), 1e-3));
    EXPECT_EQ(Model::Load("exported").output_names(), Model::Load("run").output_names());
  }
};

TEST_F(EncoderFlow, LearnsClassesOfATextColumn) {
  Make("sentences");
  const std::string job =
      InitOnTexts({.data = {}, .targets = {"animal"}, .from = "sentences", .full = true});
  EXPECT_TRUE(Says(job, {"text: \"note\"", "first_token: true", "3 classes"}));
  EXPECT_LT(Split(ReadFile("job.conf")).size(), 40U);
  TrainLong();
  EXPECT_EQ(Tested("accuracy"), 1);
  const Model model = Model::Load("run");
  const std::vector<float> result =
      model.PredictRows(std::array{TableRow{{"note", "the bee walks back home"}}});
  EXPECT_EQ(model.TopClasses(result).front().name, "bee");
  const JobProto stored = JobOf(io::ReadTensors("run/best.safetensors"), "run");
  EXPECT_NE(stored.neuralnet().layer().rbegin()->softmaxloss_conf().temperature(), 1);
  EXPECT_TRUE(Refuses([&] { model.PredictTexts(Strings{"a"}, Strings{"b"}); }, {"single texts"}));
  ExpectSameExport("notes.csv", {"note"});
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("run", "x.gguf", {ExportFormat::kGguf}); },
                      {"--format hf or onnx"}));
  EXPECT_EQ(ExportOnnx("run", "net.onnx").inputs.size(), 3U);
}

TEST_F(EncoderFlow, LearnsSeveralLabelsAsColumnsOrAsTags) {
  Make("roberta");
  for (const Strings& targets : {Strings{"flying", "insect"}, Strings{"tags"}}) {
    EXPECT_TRUE(Says(InitOnTexts({.data = {},
                                  .targets = targets,
                                  .from = "roberta",
                                  .task = targets.size() == 1 ? "multi-label" : "",
                                  .full = true}),
                     {"kBinaryCrossEntropyLoss", "2 labels"}));
    Train({"train_steps=200", "updater.learning_rate.base_lr=0.005",
           "layer.data.store_conf.validation_fraction=", "validate_freq=", "validate_after=",
           "average_after="});
    EXPECT_EQ(Tested("accuracy"), 1);
    EXPECT_EQ(Model::Load("run").output_names(), (Strings{"flying", "insect"}));
    ExpectSameExport("notes.csv", {"note"});
  }
}

TEST_F(EncoderFlow, LearnsNumbersFromPairs) {
  Make("bert");
  InitOnTexts(
      {.data = {}, .targets = {"size"}, .from = "bert", .full = true, .texts = {"id", "note"}});
  TrainLong();
  EXPECT_GT(Model::Load("run").Test("notes.csv").targets.at(0).r2, 0.95);
  ExpectSameExport("notes.csv", {"id", "note"});
}

TEST_F(EncoderFlow, LittleDataGetsAdaptersThatResumeAndShareExactly) {
  Make("distilbert");
  Patch("distilbert/config.json", R"({"dropout": 0.2, "attention_dropout": 0.2})");
  EXPECT_TRUE(
      Says(InitOnTexts({.data = {}, .targets = {"animal"}, .from = "distilbert"}), {"lora_conf"}));
  Train();
  ExpectSameExport("notes.csv", {"note"});
  const std::vector<float> alone = WeightsIn();
  TrainWithBreak(30);
  EXPECT_TRUE(SameResults("run", "resumed"));
  Train({"optimize.pack=false"});
  EXPECT_TRUE(AllNear(WeightsIn(), alone, 1e-4));
  workers = 3;
  Train();
  EXPECT_TRUE(AllNear(WeightsIn(), alone, 1e-4));
}

TEST_F(EncoderFlow, NamedLayersOfTheModelStayAsTheyAre) {
  Make("bert");
  InitOnTexts({.data = {}, .targets = {"animal"}, .from = "bert", .full = true});
  const auto train = [&](const std::string& names) {
    Train({"train_steps=5", "warmup_steps=0", "layer.model.pretrained_conf.freeze=" + names});
  };
  train(R"(["word_embeddings", "layers.attention"])");
  const io::TensorFile before = ReadModel("bert");
  Strings kept;
  for (const auto& [name, tensor] : io::ReadTensors("run/model.safetensors").tensors) {
    if (name.starts_with("model.") && name.ends_with("weight") &&
        tensor.ToFloats() == before.tensors.at(name).ToFloats())
      kept.push_back(name);
  }
  EXPECT_EQ(kept.size(), 1 + 2 * 4U) << fmt::format("{}", fmt::join(kept, " "));
  EXPECT_EQ(kept.back(), "model.word_embeddings.weight");
  EXPECT_TRUE(Refuses([&] { train("words"); }, {"no layer \"words\"", "word_embeddings"}));
}

TEST_F(EncoderFlow, APoolingThatTransformersLacksIsNotExported) {
  Make("sentences");
  InitOnTexts({.data = {}, .targets = {"animal"}, .from = "sentences"});
  Train({"train_steps=1", "layer.model.pretrained_conf.first_token=false",
         "weights_conf.fresh=*head.*"});
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("run", "exported"); }, {"first_token: true"}));
}

TEST_F(EncoderFlow, TheOtherColumnsAreJoinedWithTheText) {
  Make("sentences");
  std::string table = "note,weight,kind\n";
  for (int i = 0; i < 120; ++i) {
    table += fmt::format("the {0} walks back home {1},{2}.5,{3} {0}\n", i % 2 == 0 ? "ant" : "bee",
                         i, i % 4 / 2 * 50 + i % 11, i % 4 < 2 ? "light" : "heavy");
  }
  WriteFile("notes.csv", table);
  EXPECT_TRUE(
      Says(Init({.data = "notes.csv", .targets = {"kind"}, .from = "sentences", .full = true}),
           {"joined with 1 more column"}));
  workers = 2;
  TrainLong();
  EXPECT_EQ(Tested("accuracy"), 1);
  const Model model = Model::Load("run");
  const TableRow row = {{"note", "the bee walks back home"}, {"weight", "55"}};
  EXPECT_EQ(model.TopClasses(model.PredictRows({&row, 1})).front().name, "heavy bee");
  EXPECT_TRUE(Refuses([&] { model.PredictTexts(Strings{"the bee"}); }, {"use PredictRows"}));
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("run", "exported"); }, {"--format onnx"}));
  EXPECT_EQ(ExportOnnx("run", "net.onnx").inputs.size(), 4U);
}

TEST_F(EncoderFlow, WithoutAModelTheWordsAreFeatures) {
  const std::string job =
      Init({.data = "notes.csv", .targets = {"animal"}, .ignore = {"size", "insect", "tags"}});
  EXPECT_TRUE(Says(job, {"\"note\": free text", "\"id\" is ignored", "column \"flying\": numbers",
                         "--from hf:"}));
  Train();
  WriteFile("new.csv", "note,flying\nA CAT sat on my mat!,0\n");
  const std::vector<float> result = ResultsOf("run", "new.csv");
  EXPECT_EQ(Model::Load("run").TopClasses(result).front().name, "cat");
  EXPECT_EQ(ResultsOf("run", "new.csv", {.embed = true}).size(), 8 * 128U);
}

TEST_F(EncoderFlow, DataThatCouldMeanTwoThingsIsRefused) {
  Make("bert");
  Make("vit");
  std::string numbered = "text,label\n";
  std::string three = "a,b,c,label\n";
  for (int i = 0; i < 48; ++i) {
    numbered += fmt::format("the ant walks {} times,{}\n", i, i % 12);
    three += fmt::format("the ant walks {0},the bee flies {0},the cat sleeps {0},{1}\n", i, i % 2);
  }
  WriteFile("numbered.csv", numbered);
  WriteFile("three.csv", three);
  EXPECT_TRUE(Refuses([] { InitJob({.data = "numbered.csv", .from = "bert"}); },
                      {"from 0 to 11", "--task classes"}));
  EXPECT_TRUE(
      Says(Init({.data = "numbered.csv", .from = "bert", .task = "classes"}), {"12 classes"}));
  EXPECT_TRUE(
      Says(Init({.data = "numbered.csv", .from = "bert", .task = "regression"}), {"kMSELoss"}));
  EXPECT_TRUE(
      Refuses([] { InitJob({.data = "three.csv", .from = "bert"}); }, {"a, b, c", "--text"}));
  EXPECT_TRUE(
      Refuses([] { InitJob({.data = ".", .from = "bert"}); }, {"could be the training data"}));
  WriteFile("photos/red/a.png", "");
  EXPECT_TRUE(
      Refuses([] { InitJob({.data = "photos", .from = "bert"}); }, {"encoder of text", "a table"}));
  EXPECT_TRUE(Refuses([] { InitJob({.data = "three.csv", .targets = {"label"}, .from = "vit"}); },
                      {"encoder of images"}));
  EXPECT_TRUE(Refuses([] { InitJob({.data = "three.csv", .from = "bert", .task = "chat"}); },
                      {"needs a language model"}));
}

class PhotoFlow : public TinyEncoders {
 protected:
  /// Thirty noisy images of 8 by 8, which are red, green or blue.
  PhotoFlow() {
    const std::vector<double> noise = FixtureNoise(1, int64_t{30} * 64);
    for (int i = 0; i < 30; ++i) {
      WriteFile(
          fmt::format("photos/{}/{}.png", "rgb"[i % 3], i),
          Png({8, 8, 3, [&](int y, int x, int c) {
                 return static_cast<int>((c == i % 3 ? 190 : 60) + 50 * noise[i * 64 + y * 8 + x]);
               }}));
    }
  }
};

TEST_F(PhotoFlow, AFrozenTrunkIsCachedWithTheSameResult) {
  Make("dinov2");
  EXPECT_TRUE(Says(Init({.data = "photos", .from = "dinov2"}), {"frozen: true", "on the frozen"}));
  const Strings job = {"layer.data.store_conf.batchsize=5", "train_steps=40", "validate_freq=10"};
  const auto with = [&](const std::string& more) {
    Strings overrides = job;
    overrides.push_back(more);
    return overrides;
  };
  Train(with("optimize.frozen_cache_mib=0"));
  const std::vector<float> plain = WeightsIn();
  Train(job);
  EXPECT_TRUE(AllNear(WeightsIn(), plain, 1e-5));
  EXPECT_EQ(Model::Load("run").Test("photos").Find("accuracy"), 1);
  TrainWithBreak(13, job);
  EXPECT_TRUE(SameResults("run", "resumed"));
  workers = 2;
  Train(job);
  EXPECT_TRUE(AllNear(WeightsIn(), plain, 1e-5));
  workers = 0;
  SINGA_NEED_DEVICE(device = "simulated:0");
  Train(with("precision=kFloat32"));
  EXPECT_TRUE(AllNear(WeightsIn(), plain, 1e-4));
}

TEST_F(PhotoFlow, ACachedTrunkRunsOnceForEachBatchOfSamples) {
  SINGA_NEED_DEVICE(device = "simulated:0");
  Make("vit");
  Init({.data = "photos", .from = "vit"});
  // Those of 20 steps after the first epochs.
  const auto launches = [&](Strings overrides) {
    overrides.insert(overrides.end(), {"layer.data.store_conf.batchsize=6", "validate_freq=0",
                                       "optimize.replay=false", ""});
    const auto in_all = [&](int steps) {
      overrides.back() = fmt::format("train_steps={}", steps);
      const int64_t before = SimulatorCounters().kernel_launches;
      Train(overrides);
      return SimulatorCounters().kernel_launches - before;
    };
    return in_all(30) - in_all(10);
  };
  const int64_t plain = launches({"optimize.frozen_cache_mib=0"});
  EXPECT_LT(2 * launches({}), plain);
  EXPECT_GE(launches({"layer.data.augment_conf.mirror=true"}), plain)
      << "each epoch has other images";
}

TEST_F(PhotoFlow, AVitIsExportedForTheSizeThatItWasTrainedOn) {
  Make("vit");
  Init({.data = "photos", .from = "vit", .full = true});
  Train({"layer.data.store_conf.shape=[3, 16, 16]"});
  ExportLanguageModel("run", "exported");
  EXPECT_EQ(nlohmann::json::parse(ReadFile("exported/config.json"))["image_size"], 16);
  EXPECT_TRUE(AllNear(ResultsOf("exported", "photos"), ResultsOf("run", "photos"), 1e-5));
  EXPECT_TRUE(Says(Init({.data = "photos", .from = "run"}), {"kPretrained", "3 classes"}));
  Train({}, {.folder = "again"});
}

TEST_F(PhotoFlow, AConvolutionalEncoderIsFrozenForUnder200Photos) {
  Make("convnext");
  for (int i = 0; i < 160; ++i)
    WriteFile(fmt::format("photos/r/more{}.png", i), Png(Drawing::Plain(8, 8, {200, i, 0})));
  EXPECT_TRUE(Says(Init({.data = "photos", .from = "convnext"}), {"on the frozen"}));
}

TEST_F(PhotoFlow, InitDescribesTheSamplesThatTheNetGets) {
  Make("dinov2");
  WriteFile("photos/r/clear.png", Png(Drawing::Plain(8, 8, {200, 0, 0, 100})));
  const std::string job = Init({.data = "photos", .from = "dinov2"});
  const StoreProto store = Job::FromFile("job.conf").proto().neuralnet().layer(0).store_conf();
  EXPECT_TRUE(Says(job, {fmt::format("31 samples [3, {}, {}]", store.shape(1), store.shape(2)),
                         "sees them on a grey background"}));
  EXPECT_TRUE(Says(Init({.data = "photos"}), {"samples [4, 8, 8]", "which the net sees"}));
}

TEST_F(PhotoFlow, AModelOfDeepImagesIsNotExportedForPillow) {
  Make("vit");
  WriteFile("photos/r/deep.png", Png(Drawing::Plain(8, 8, {50000, 900, 1000}), 16));
  Init({.data = "photos", .from = "vit"});
  Train({"train_steps=2", "validate_freq=1", "validate_after=1"});
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("run", "exported"); },
                      {"more than 8 bits", "--format onnx"}));
}

}  // namespace
}  // namespace singa::test
