// Imported graphs as nets: their patterns become fused layers, and they train.

#include "support/command.h"
#include "support/pictures.h"
#include "tools/onnx_files.h"

namespace singa::test {
namespace {

using onnx::Attributes;

/// A block of a transformer as an exporter of operator set 11 spells it, with tied embeddings.
std::string SmallTransformer() {
  const Attributes last = {{"axes", Ints{-1}}};
  Nodes nodes = {{"Gather", "", {"embed.weight", "input_ids"}, {"e"}},
                 {"ReduceMean", "", {"e"}, {"mean"}, last},
                 {"Sub", "", {"e", "mean"}, {"d"}},
                 {"Mul", "", {"d", "d"}, {"square"}},
                 {"ReduceMean", "", {"square"}, {"variance"}, last},
                 {"Add", "", {"variance", "epsilon"}, {"sum"}},
                 {"Sqrt", "", {"sum"}, {"root"}},
                 {"Div", "", {"d", "root"}, {"unit"}},
                 {"Mul", "", {"unit", "norm.weight"}, {"h"}},
                 {"Cast", "", {"attention_mask"}, {"seen"}, {{"to", onnx::kFloatType}}},
                 {"Sub", "", {"one", "seen"}, {"hidden"}},
                 {"Mul", "", {"hidden", "low"}, {"bias"}},
                 {"Unsqueeze", "", {"bias"}, {"mask"}, {{"axes", Ints{1, 2}}}}};
  Constants constants = {{"embed.weight", RandomWeight({9, 4}, "e")},
                         {"norm.weight", RandomWeight({4}, "n")},
                         {"epsilon", Constant::Of({}, {1e-3F})},
                         {"one", Constant::Of({}, {1})},
                         {"low", Constant::Of({}, {-1e4F})},
                         {"half", Constant::Of({}, {0.5F})},
                         {"root2", Constant::Of({}, {1.4142135F})},
                         {"apart", List({0, 0, 2, 2})},
                         {"joined", List({0, 0, 4})}};
  for (const std::string part : {"q", "k", "v"}) {
    constants[part + ".weight"] = RandomWeight({4, 4}, part);
    nodes.push_back({"MatMul", "", {"h", part + ".weight"}, {part + "1"}});
    nodes.push_back({"Reshape", "", {part + "1", "apart"}, {part + "2"}});
    nodes.push_back({"Transpose",
                     "",
                     {part + "2"},
                     {part},
                     {{"perm", part == "k" ? Ints{0, 2, 3, 1} : Ints{0, 2, 1, 3}}}});
  }
  nodes.insert(nodes.end(), {{"MatMul", "", {"q", "k"}, {"scores"}},
                             {"Mul", "", {"scores", "half"}, {"scaled"}},
                             {"Add", "", {"scaled", "mask"}, {"masked"}},
                             {"Softmax", "", {"masked"}, {"p"}, {{"axis", int64_t{3}}}},
                             {"MatMul", "", {"p", "v"}, {"mixed"}},
                             {"Transpose", "", {"mixed"}, {"back"}, {{"perm", Ints{0, 2, 1, 3}}}},
                             {"Reshape", "", {"back", "joined"}, {"a"}},
                             {"Div", "", {"a", "root2"}, {"z"}},
                             {"Erf", "", {"z"}, {"erf"}},
                             {"Add", "", {"erf", "one"}, {"gate"}},
                             {"Mul", "", {"a", "gate"}, {"twice"}},
                             {"Mul", "", {"twice", "half"}, {"g"}},
                             {"Transpose", "", {"embed.weight"}, {"unembed"}},
                             {"MatMul", "", {"g", "unembed"}, {"y"}}});
  return BytesOfGraph({{"input_ids", {kFree, kFree}, onnx::kInt64Type},
                       {"attention_mask", {kFree, kFree}, onnx::kInt64Type}},
                      {{"y"}}, nodes, constants, 11);
}

/// As Keras exports a net in the manner of SqueezeNet: its channels are last, and its head
/// convolves.
std::string ChannelsLastCnn() {
  return GraphBytes({16, 16, 3},
                    {{"Transpose", "", {"x"}, {"planes"}, {{"perm", Ints{0, 3, 1, 2}}}},
                     {"Conv",
                      "",
                      {"planes", "stem.weight"},
                      {"a"},
                      {{"auto_pad", std::string("SAME_UPPER")}, {"strides", Ints{2, 2}}}},
                     {"Relu", "", {"a"}, {"b"}},
                     {"Conv", "", {"b", "classifier.weight"}, {"c"}},
                     {"Relu", "", {"c"}, {"d"}},
                     {"GlobalAveragePool", "", {"d"}, {"e"}},
                     {"Reshape", "", {"e", "shape"}, {"y"}}},
                    {{"stem.weight", RandomWeight({8, 3, 3, 3}, "s")},
                     {"classifier.weight", RandomWeight({5, 8, 1, 1}, "c")},
                     {"shape", List({-1, 5})}});
}

class OnnxTrainingTest : public OnnxTest {
 protected:
  static std::string Run(const std::string& command) {
    const Outcome outcome = Singa(command);
    EXPECT_EQ(outcome.status, 0) << command << ": " << outcome.err;
    return outcome.out;
  }

  static void WritePhotos() {
    for (int i = 0; i < 24; ++i) {
      const Drawing drawing{
          16, 16, 3, [i](int y, int x, int c) { return c == i % 2 ? 200 + i : (y * x + i) % 60; }};
      WriteFile(fmt::format("photos/{}/{}.png", i % 2 == 0 ? "red" : "green", i), Png(drawing));
    }
  }
};

TEST_F(OnnxTrainingTest, PatternsBecomeFusedLayersWithTheSameResults) {
  EXPECT_EQ(Import(SmallTransformer()).weights, 36 + 4 + 3 * 16);
  const std::string job = ImportedJob();
  EXPECT_TRUE(Says(
      job, {"kLayerNorm", "kGELU", "kDense", "op: \"Attention\"", "share_from: \"embed.weight\""}));
  for (const char* gone : {"Softmax", "Transpose", "Reshape", "Erf"})
    EXPECT_EQ(job.find(gone), std::string::npos) << gone;
  const Constant ids = Constant::OfIntegers({2, 3}, {8, 1, -2, 3, 3, 0});
  const Constant mask = Constant::OfIntegers({2, 3}, {1, 1, 1, 0, 1, 0});
  const auto results =
      OnCpu("net.safetensors")
          .PredictFields({{"data:input_ids", {.integers = ids.integers, .lengths = {3, 3}}},
                          {"data:attention_mask", {.integers = mask.integers, .lengths = {3, 3}}}});
  EXPECT_THAT(
      results.begin()->second.reals,
      IsNear(onnx::Evaluate(ReadOnnx("net.onnx"), {{"input_ids", ids}, {"attention_mask", mask}})
                 .at(0)
                 .reals));
  EXPECT_LT(ExportOnnx("net.safetensors", "back.onnx").difference, 1e-5);
}

TEST_F(OnnxTrainingTest, WhatOnlyResemblesAPatternStaysAsItIs) {
  const Nodes nodes = {{"Mul", "", {"x", "k"}, {"z"}},
                       {"Sigmoid", "", {"z"}, {"gate"}},
                       {"Mul", "", {"x", "gate"}, {"y"}}};
  for (const float k : {1.0F, 1.001F, 1.702F}) {
    EXPECT_THAT(Predict(GraphBytes({1}, nodes, {{"k", Constant::Of({}, {k})}}), {1}),
                IsNear({1 / (1 + std::exp(-k))}));
    EXPECT_EQ(ImportedJob().find("kSiLU") != std::string::npos, k == 1);
  }
}

TEST_F(OnnxTrainingTest, TrainsWeightsButNoMasksAndTheSameOnTwoWorkers) {
  Import(
      GraphBytes({5, 2},
                 {{"Mul", "", {"x", "window"}, {"seen"}},
                  {"Transpose", "", {"seen"}, {"steps"}, {{"perm", Ints{1, 0, 2}}}},
                  {"LSTM", "", {"steps", "w", "r"}, {"", "state"}, {{"hidden_size", int64_t{3}}}},
                  {"Squeeze", "", {"state", "first"}, {"y"}}},
                 {{"window", RandomWeight({5, 2}, "m")},
                  {"w", RandomWeight({1, 12, 2}, "w")},
                  {"r", RandomWeight({1, 12, 3}, "r")},
                  {"first", List({0})}}));
  WriteFile("job.conf",
            Replaced(Replaced(ImportedJob(), "kArrayInput",
                              "kRandomInput random_conf { values: kReals num_classes: 3 }"),
                     "kEuclideanLoss", "kSoftmaxLoss"));
  const auto trained = [](const std::string& out, const std::string& more) {
    Run("train job.conf --weights net.safetensors --set train_steps=3 --set "
        "updater.learning_rate.base_lr=1 --device cpu --out " +
        out + more);
    return io::ReadTensors(out + "/model.safetensors").tensors;
  };
  const auto before = io::ReadTensors("net.safetensors").tensors;
  const auto one = trained("one", "");
  const auto two = trained("two", " --set cluster.nworkers_per_group=2");
  ASSERT_EQ(before.size(), 2U);
  EXPECT_LT(ExportOnnx("one", "one.onnx").difference, 1e-5);
  for (const auto& [name, tensor] : before) {
    EXPECT_NE(one.at(name).bytes, tensor.bytes) << name;
    EXPECT_THAT(two.at(name).ToFloats(), IsNear(one.at(name).ToFloats())) << name;
  }
}

TEST_F(OnnxTrainingTest, RowsOfAnotherLengthAreNotPaddedInTraining) {
  Import(GraphBytes(
      {kFree, 1},
      {{"ReduceMean", "", {"x"}, {"mean"}, {{"axes", Ints{1}}, {"keepdims", int64_t{0}}}},
       {"Gemm", "", {"mean", "w"}, {"y"}}},
      {{"w", Constant::Of({1, 1}, {2})}}));
  WriteFile("job.conf", Replaced(Replaced(Replaced(ImportedJob(), "kArrayInput", "kJsonInput"),
                                          "store_conf {", "store_conf { path: 'rows.jsonl'"),
                                 "[32]", "2"));
  const std::string command =
      "train job.conf --weights net.safetensors --set train_steps=1 --device cpu --out run";
  WriteFile("rows.jsonl", "{\"x\": [[1], [2]], \"y\": 1}\n{\"x\": [[1], [2], [3]], \"y\": 2}\n");
  EXPECT_TRUE(Says(Singa(command).err, {"rows.jsonl:1", "must not see padding"}));
  WriteFile("rows.jsonl", "{\"x\": [[1], [2]], \"y\": 3}\n{\"x\": [[1], [5]], \"y\": 6}\n");
  Run(command);
  EXPECT_THAT(OnCpu("run")
                  .PredictFields({{"data:x", {.reals = {1, 2, 6}, .lengths = {3}}}})
                  .begin()
                  ->second.reals,
              IsNear({6}));
}

TEST_F(OnnxTrainingTest, InitReplacesAConvolutionalHeadAndTakesThePreprocessingBesideTheGraph) {
  WritePhotos();
  WriteFile(
      "preprocessor_config.json",
      R"({"image_processor_type": "ViTImageProcessor", "size": 16, "image_mean": [0.2, 0.4, 0.6], "image_std": 0.5})");
  const Floats pixels(16 * 16 * 3, 1);
  const Floats as_given = Predict(ChannelsLastCnn(), pixels);
  Run("init --data photos --from net.safetensors -o job.conf");
  EXPECT_TRUE(Says(ReadFile("job.conf"), {"num_filters: 2", "fresh: \"classifier.*\"",
                                          "mean_value: [51, 102, 153]", "Permute"}));
  Run("train job.conf --device cpu --out run");
  EXPECT_EQ(OnCpu("run").Test("photos").Find("accuracy"), 1);
  Run("init --data photos --from net.safetensors --mean 0 --std 0.2 -o other.conf");
  EXPECT_TRUE(Says(ReadFile("other.conf"), {"mean_value: [0]", "std_value: [51]"}));

  // Both make 1 of these pixels.
  const std::string picture = Png(Drawing::Plain(16, 16, {102, 153, 204}));
  for (const ImportOptions& options :
       {ImportOptions{.mean = {0.2F, 0.4F, 0.6F}, .deviation = {0.2F}},
        ImportOptions{.preprocess = true}}) {
    WriteFile("preprocessor_config.json",
              Replaced(ReadFile("preprocessor_config.json"), "\"image_std\": 0.",
                       "\"image_std\": 0.2, \"unused\": 0."));
    Import(ChannelsLastCnn(), options);
    EXPECT_THAT(OnCpu("net.safetensors").PredictImage(std::as_bytes(std::span(picture))),
                testing::Pointwise(testing::FloatNear(1e-4F), as_given));
  }
}

TEST_F(OnnxTrainingTest, InitDoesNotScalePicturesForAGraphThatDoesSoItself) {
  WritePhotos();
  Import(GraphBytes({3, 16, 16},
                    {{"Div", "", {"x", "white"}, {"a"}}, {"Conv", "", {"a", "w"}, {"y"}}},
                    {{"white", Constant::Of({}, {255})}, {"w", RandomWeight({4, 3, 3, 3}, "w")}}));
  Run("init --data photos --from net.safetensors -o job.conf");
  EXPECT_TRUE(Says(ReadFile("job.conf"), {"std_value: [1]", "new_pooling", "new_head"}));
  EXPECT_FALSE(Says(ReadFile("job.conf"), {"mean_value"}));
}

TEST_F(OnnxTrainingTest, InitAddsAHeadToAnEncoderOfTextThatHasItsTokenizer) {
  WriteFile("config.json", R"({"model_type": "bert"})");
  WriteFile("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nant\nbee\nthe\nwalks\n");
  Import(SmallTransformer());
  std::string table = "text,label\n";
  for (int i = 0; i < 48; ++i) {
    table += fmt::format("the {0}{1} walks the {2},{0}\n", i % 2 == 0 ? "ant" : "bee",
                         i % 3 == 0 ? " walks" : "", i);
  }
  WriteFile("notes.csv", table);
  Run("init --data notes.csv --target label --text text --from net.safetensors -o job.conf");
  Run("train job.conf --device cpu --out run --set updater.learning_rate.base_lr=0.02 --set "
      "train_epochs=40");
  const Model model = OnCpu(fs::path("run") / "model.safetensors");
  EXPECT_EQ(model.Test("notes.csv").Find("accuracy"), 1);
  EXPECT_EQ(model.TopClasses(model.PredictTexts(Strings{"the bee walks the 7"})).front().name,
            "bee");
}

}  // namespace
}  // namespace singa::test
