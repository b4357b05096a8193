// Published encoders: what they compute, and what is refused.

#include "encoders/tiny_encoders.h"
#include "support/gpus.h"
#include "weights/read_model.h"

namespace singa::test {
namespace {

class EncoderFamily : public TinyEncoders, public testing::WithParamInterface<std::string> {
 protected:
  const nlohmann::json expected = Make(GetParam());
  const bool images = expected.contains("side");
  const std::string data = images ? "list.txt" : "pairs.csv";

  std::vector<float> Logits(const fs::path& model, const DeviceOptions& on = {}) const {
    return ResultsOf(
        model, data,
        {.device = on, .outputs = {"head"}, .texts = images ? Strings() : Strings{"a", "b"}});
  }

  /// One step of gradient descent at a rate of 1, with the model's own head.
  void Descend(const Strings& overrides = {}) {
    const std::string activation = GetParam() == "distilbert" ? "kReLU" : "kTanh";
    WriteFile(
        "job.conf",
        fmt::format(
            R"(train_steps: 1 precision: kFloat32 updater {{ learning_rate {{ base_lr: 1 }} }}
           neuralnet {{
             layer {{ name: "data" store_conf {{ path: "{}" batchsize: 4 }} {} }}
             layer {{ type: kPretrained pretrained_conf {{ path: "{}" }} }} {}
             layer {{ name: "head" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
             layer {{ type: kSoftmaxLoss }} }})",
            data,
            images ? "type: kImageInput" : R"(type: kTableInput table_conf { text: ["a", "b"] })",
            GetParam(),
            images
                ? ""
                : R"(layer { name: "pre_head" type: kInnerProduct innerproduct_conf { num_output: 16 } }
                         layer { type: )" +
                      activation + " }"));
    Train(overrides);
    EXPECT_EQ(notices, "");
  }

  /// Compares each tensor's change, by its length and along a random direction.
  void ExpectGradients() const {
    ExportLanguageModel("run", "exported");
    const io::TensorFile before = io::ReadTensors(fs::path(GetParam()) / "model.safetensors");
    const io::TensorFile after = io::ReadTensors("exported/model.safetensors");
    int64_t seed = 1000;
    for (const auto& [name, facts] : expected["tensors"].items()) {
      const std::vector<float> old = before.tensors.at(name).ToFloats();
      const std::vector<double> direction = FixtureNoise(seed++, std::ssize(old));
      if (name.ends_with("mask_token")) continue;  // A classifier has no use for it.
      const std::vector<float> now = after.tensors.at(name).ToFloats();
      ASSERT_EQ(now.size(), old.size()) << name;
      double squares = 0;
      double along = 0;
      for (size_t i = 0; i < old.size(); ++i) {
        const double change = static_cast<double>(old[i]) - now[i];
        squares += change * change;
        along += change * direction[i];
      }
      const double tolerance = 2e-3 * facts[3].get<double>() + 2e-5;
      EXPECT_NEAR(std::sqrt(squares), facts[3], tolerance) << name;
      EXPECT_NEAR(along, facts[4], tolerance) << name;
    }
  }
};

std::string NameOfCase(const testing::TestParamInfo<std::string>& each) {
  return each.param == "xlm-roberta" ? "xlm_roberta" : each.param;
}

INSTANTIATE_TEST_SUITE_P(Each, EncoderFamily,
                         testing::Values("bert", "distilbert", "roberta", "xlm-roberta", "vit",
                                         "dinov2", "resnet", "convnext", "resnet18",
                                         "convnext_atto", "efficientnet_b0",
                                         "mobilenetv3_small_050"),
                         NameOfCase);

TEST_P(EncoderFamily, HasTheLogitsAndGradientsOfItsLibrary) {
  EXPECT_TRUE(AllNear(Logits(GetParam()), expected["logits"], 1e-4));
  EXPECT_EQ(Model::Load(GetParam()).output_names(), (Strings{"ant", "bee", "cat"}));
  Descend();
  ExpectGradients();
  EXPECT_TRUE(AllNear(Logits("exported"), Logits("run"), 1e-5));
}

TEST_P(EncoderFamily, HasItsLogitsInBf16OnAGpu) {
  SINGA_NEED_DEVICE("simulated:0");
  const std::vector<float> wanted = expected["logits"];
  // Up to 64 roundings lie behind a logit, and their errors add up like random numbers.
  const double limit =
      8 * 0x1p-8 * std::fabs(std::ranges::max(wanted, {}, [](float x) { return std::fabs(x); }));
  EXPECT_TRUE(AllNear(Logits(GetParam(), {.name = "simulated:0", .precision = Precision::kBF16}),
                      wanted, limit));
}

using SmallEncoder = EncoderFamily;
INSTANTIATE_TEST_SUITE_P(Each, SmallEncoder,
                         testing::Values("bert", "roberta", "dinov2", "convnext"), NameOfCase);

TEST_P(SmallEncoder, HasThemPaddedAndOnTwoWorkers) {
  Descend({"optimize.pack=false"});
  ExpectGradients();
  workers = 2;
  Descend();
  ExpectGradients();
}

TEST_P(SmallEncoder, HasThemOnAGpu) {
  for (const char* gpu : {"simulated:0", "cuda:0"}) {
    if (WhyUnavailable(gpu)) continue;
    device = gpu;
    EXPECT_TRUE(AllNear(Logits(GetParam(), {.name = gpu, .precision = Precision::kFloat32}),
                        expected["logits"], 1e-4));
    EXPECT_TRUE(AllNear(Logits(GetParam(), {.name = gpu, .precision = Precision::kBF16}),
                        expected["logits"], 0.1));
    Descend();
    ExpectGradients();
  }
}

using PublishedEncoder = TinyEncoders;

TEST_F(PublishedEncoder, GivesTheEmbeddingsOfSentenceTransformers) {
  const nlohmann::json expected = Make("sentences");
  std::string said;
  ModelOptions options{.embed = true, .texts = {"a"}};
  options.device.on_notice = [&](const std::string& notice) { said += notice; };
  EXPECT_TRUE(AllNear(ResultsOf("sentences", "pairs.csv", options), expected["embeddings"], 1e-5));
  EXPECT_TRUE(Says(said, {"of its 4 texts are cut off", "8 tokens"}));
  options.overrides = {"optimize.pack=false"};
  EXPECT_TRUE(AllNear(ResultsOf("sentences", "pairs.csv", options), expected["embeddings"], 1e-5));
  EXPECT_TRUE(Refuses([] { Model::Load("sentences").Test("pairs.csv"); }, {"has no head"}));
}

TEST_F(PublishedEncoder, MayHaveTheFilesOfTheFirstBert) {
  const nlohmann::json expected = Make("bert");
  io::TensorFile old;
  for (const auto& [name, tensor] : io::ReadTensors("bert/model.safetensors").tensors) {
    const bool norm = name.find("LayerNorm") != std::string::npos;
    old.tensors[norm ? name.substr(0, name.rfind('.')) +
                           (name.ends_with("bias") ? ".beta" : ".gamma")
                     : name] = tensor;
  }
  old.tensors["cls.predictions.bias"] = old.tensors["bert.embeddings.position_ids"] =
      old.tensors.begin()->second;
  WriteFile("bert/model.safetensors", io::SerializeTensors(old));
  const auto vocabulary = nlohmann::json::parse(ReadFile("bert/tokenizer.json"))["model"]["vocab"];
  Strings pieces(vocabulary.size());
  for (const auto& [piece, id] : vocabulary.items()) pieces[id] = piece;
  WriteFile("bert/vocab.txt", fmt::format("{}\n", fmt::join(pieces, "\n")));
  fs::remove("bert/tokenizer.json");
  EXPECT_TRUE(AllNear(ResultsOf("bert", "pairs.csv", {.outputs = {"head"}, .texts = {"a", "b"}}),
                      expected["logits"], 1e-4));
}

TEST_F(PublishedEncoder, IsRefusedForWhatWouldChangeTheArithmetic) {
  for (const char* name : {"bert", "resnet18", "dinov2", "sentences"}) Make(name);
  const std::vector<std::array<std::string, 3>> cases = {
      {"resnet18/config.json", R"({"architecture": "seresnet18"})",
       "\"architecture\" is \"seresnet18\""},
      {"resnet18/config.json", R"({"architecture": "tf_efficientnet_b0"})",
       "efficientnet_b0 to b8"},
      {"resnet18/config.json", R"({"model_args": {"act_layer": "gelu"}})", "\"model_args\""},
      {"resnet18/config.json", R"({"pretrained_cfg": {"crop_mode": "border"}})", "crop_mode"},
      {"resnet18/config.json", R"({"architecture": "resnet34"})", "no values for model.layer1.2."},
      {"bert/config.json", R"({"position_embedding_type": "relative_key"})",
       "position_embedding_type"},
      {"bert/config.json", R"({"architectures": ["BertForTokenClassification"]})",
       "\"architectures\""},
      {"bert/config.json", R"({"num_hidden_layers": 1})", "no place for bert.encoder.layer.1."},
      {"bert/config.json", R"({"hidden_act": "mish"})", "\"hidden_act\" is \"mish\""},
      {"bert/config.json", R"({"vocab_size": 2000000000})",
       "is [100, 16] in the file, but [2000000000, 16] in the net"},
      {"dinov2/preprocessor_config.json", R"({"crop_size": 40000})", "sides of up to 16384"},
      {"dinov2/config.json", R"({"use_swiglu_ffn": true})", "use_swiglu_ffn"},
      {"dinov2/preprocessor_config.json", R"({"resample": 0})", "\"resample\" is 0"},
      {"dinov2/preprocessor_config.json", R"({"image_processor_type": "Other"})",
       "image_processor_type"},
      {"sentences/1_Pooling/config.json", R"({"pooling_mode_lasttoken": true})", "lasttoken"}};
  for (const auto& [file, patch, message] : cases) {
    const std::string sound = ReadFile(file);
    const std::string model = *fs::path(file).begin();
    Patch(file, patch);
    EXPECT_TRUE(Refuses([&] { Model::Load(model); }, {model, message}));
    WriteFile(file, sound);
  }
}

TEST_F(PublishedEncoder, WithADamagedFieldIsRefused) {
  Make("bert");
  for (const char* flag : {"integer: true", "varies: true"}) {
    io::TensorFile file = ReadModel("bert");
    file.metadata["singa.job"] = Replaced(file.metadata["singa.job"], flag, "");
    WriteFile("damaged.safetensors", io::SerializeTensors(file));
    EXPECT_TRUE(Refuses([] { Model::Load("damaged.safetensors").PredictTexts(Strings{"a bee"}); },
                        {"\"ids\""}));
  }
}

TEST_F(PublishedEncoder, HasALimitedNumberOfModules) {
  Make("sentences");
  auto modules = nlohmann::json::parse(ReadFile("sentences/modules.json"));
  while (modules.size() <= 64) modules.push_back(modules.back());
  WriteFile("sentences/modules.json", modules.dump());
  EXPECT_TRUE(Refuses([] { Model::Load("sentences"); }, {"modules.json: it has more than 64"}));
}

TEST_F(PublishedEncoder, IsNeverGuessedFromItsTensors) {
  Make("resnet18");
  io::TensorFile file = io::ReadTensors("resnet18/model.safetensors");
  file.tensors["layer1.0.se.fc1.weight"] = file.tensors.at("fc.weight");
  for (const char* path : {"bare.safetensors", "resnet18/model.safetensors"})
    WriteFile(path, io::SerializeTensors(file));
  EXPECT_TRUE(Refuses([] { InitJob({.data = "list.txt", .from = "resnet18"}); },
                      {"no place for layer1.0.se.fc1.weight"}));
  EXPECT_TRUE(Refuses([] { InitJob({.data = "list.txt", .from = "bare.safetensors"}); },
                      {"weights but no net", "--from hf:"}));
}

TEST_F(PublishedEncoder, FramesImagesAsItsFilesSay) {
  Make("vit");
  // Each pixel has its column, in an image of 24 by 51.
  WriteFile("wide.png", Png({24, 51, 3, [](int, int x, int) { return 5 * x; }}));
  const auto first_pixel = [] {
    return (ResultsOf("vit", "wide.png", {.outputs = {"data"}}).front() * 0.2 + 0.4) * 255;
  };
  EXPECT_NEAR(first_pixel(), 4, 0.6) << "the whole width is squeezed into 24 columns";
  Patch("vit/preprocessor_config.json", R"({"image_processor_type": "BitImageProcessor"})");
  EXPECT_NEAR(first_pixel(), 5 * 13, 0.01) << "a margin of 27 starts with 13";
}

TEST_F(PublishedEncoder, IsTestedOnItsLabelsInAnySpelling) {
  Make("distilbert");
  Patch("distilbert/config.json", R"({"id2label": {"1": "bee, honey bee"}})");
  const auto loss = [](const std::string& table) {
    WriteFile("test.csv", table);
    return Model::Load("distilbert").Test("test.csv").Find("loss").value_or(NAN);
  };
  const double clean = loss("text,label\nThe ant,ant\nA bee,\"bee, honey bee\"\n");
  EXPECT_EQ(loss("id;Label;Sentence\n1;0;The ant\n2;1;A bee\n"), clean);
  EXPECT_EQ(loss("My texts\n\ntext\tkind\nThe ant\tANT\nA bee\thoney_bee\n"), clean);
  EXPECT_TRUE(
      Refuses([&] { loss("text,label\nThe ant,ant\nA bee,wasp\n"); }, {"test.csv:3", "\"wasp\""}));
  EXPECT_TRUE(Refuses([&] { loss("text,x,y\nThe ant,0,1\n"); }, {"x, y", "--target"}));
}

TEST_F(PublishedEncoder, PredictsTheSameForLinesTablesAndStrings) {
  Make("distilbert");
  const Strings texts = {"The ant walks, and walks.", "\"A\" bee"};
  const std::vector<float> wanted = Model::Load("distilbert").PredictTexts(texts);
  ASSERT_EQ(wanted.size(), 6U);
  WriteFile("lines.txt", texts[0] + "\r\n\r\n" + texts[1]);
  WriteFile("bare.csv", "text\n" + texts[0] + "\n" + texts[1] + "\n");
  WriteFile("ids.csv", "id,message\n7,\"" + texts[0] + "\"\n9,\"\"\"A\"\" bee\"\n");
  for (const char* file : {"lines.txt", "bare.csv", "ids.csv"})
    EXPECT_EQ(ResultsOf("distilbert", file), wanted) << file;
  EXPECT_TRUE(Says(Singa("predict distilbert ids.csv --keep id --top 1").out,
                   {"input,row,id,class,probability\nids.csv,1,7,"}));
  WriteFile("headless.csv", "Is the cat asleep on the stone\nThe ant walks home\n");
  EXPECT_TRUE(Refuses([] { ResultsOf("distilbert", "headless.csv"); }, {"not like a header"}));
  EXPECT_TRUE(Says(Singa("predict distilbert lines.txt --embed").out, {"input,row,y0,", ",y15\n"}));
}

}  // namespace
}  // namespace singa::test
