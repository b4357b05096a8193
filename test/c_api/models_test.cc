// The C API on tensors, images, texts and chats.

#include <gmock/gmock.h>

#include <array>

#include "c_api/handles.h"
#include "encoders/tiny_encoders.h"

namespace singa::test {
namespace {

class CApiModel : public TinyEncoders {};

TEST_F(CApiModel, TensorsOfAnyTypeAndOrderTrainAndPredictAlike) {
  constexpr int64_t kRows = 40;
  std::vector<float> by_rows(kRows * 3);
  std::vector<int16_t> by_columns(kRows * 3);
  std::vector<const char*> labels;
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t k = 0; k < 3; ++k)
      by_rows[row * 3 + k] = by_columns[k * kRows + row] = static_cast<int16_t>(row * (k + 2) % 41);
    labels.push_back(row % 2 == 0 ? "even" : "odd");
  }
  const std::array<int64_t, 2> shape = {kRows, 3};
  const SingaTensor y = {"y", SINGA_TEXT, static_cast<const void*>(labels.data()), 1, shape.data()};
  const SingaTensor x = {"x", SINGA_FLOAT32, by_rows.data(), 2, shape.data()};
  TrainBriefly(JobFor(TensorsData({x, y}), nullptr));

  const Owned<SingaModel> model = ModelAt("run");
  EXPECT_EQ(JsonFrom(SingaModelDescribe, model.get())["classes"], Strings({"even", "odd"}));
  const std::vector<float> expected =
      Model::Load("run", {.device = {.name = "cpu"}}).Predict(by_rows);
  EXPECT_EQ(FloatsOf(ValuesFor(model, TensorsData({x}))), expected);
  EXPECT_EQ(
      FloatsOf(ValuesFor(
          model, TensorsData({{nullptr, SINGA_INT16, by_columns.data(), 2, shape.data(), 1}}))),
      expected);

  labels.back() = "other";
  EXPECT_TRUE(Refuses(
      [&] { JsonFrom(SingaModelTest, model.get(), TensorsData({x, y}).get(), nullptr, nullptr); },
      {"[y]:40: \"other\" is not one of the model's classes"}));
  by_rows[7] = NAN;
  EXPECT_TRUE(Refuses([&] { ValuesFor(model, TensorsData({x})); }, {"row 3 holds nan"}));
  EXPECT_TRUE(Refuses([&] { ValuesFor(model, JsonData(R"({"a": 1})")); }, {"it takes arrays"}));
}

TEST_F(CApiModel, ImagesAreTheSameFromFilesFromBytesAndFromATable) {
  Make("resnet");
  const Strings files = {Png(Drawing::Plain(20, 30, {200, 10, 10})),
                         Jpeg(Drawing::Plain(9, 9, {0, 99, 0}))};
  WriteFile("a.png", files[0]);
  WriteFile("b.jpg", files[1]);
  const Owned<SingaModel> model = ModelAt("resnet");
  const Owned<SingaValues> expected = ValuesFor(model, FilesData({"a.png", "b.jpg"}));
  EXPECT_STREQ(expected->sources[1], "b.jpg");
  std::vector<SingaBytes> images = {{files[0].data(), files[0].size()},
                                    {files[1].data(), files[1].size()}};
  const auto predict = [&] {
    return FloatsOf(
        ValuesFor(model, Own(SingaDataFree, SingaDataFromImages, images.data(), images.size())));
  };
  EXPECT_EQ(predict(), FloatsOf(expected));
  EXPECT_EQ(
      FloatsOf(ValuesFor(model, ColumnsData({{"file", SINGA_PACKED_TEXT, "a.png\0b.jpg"}}, 2))),
      FloatsOf(expected));
  images.back().size = 5;
  EXPECT_TRUE(Refuses(predict, {"image 2: "}));
}

TEST_F(CApiModel, TextsAreEmbeddedAsInCpp) {
  Make("bert");
  const std::vector<const char*> texts = {"The ant walks.", "A bee"};
  const Owned<SingaData> data =
      Own(SingaDataFree, SingaDataFromTexts, texts.data(), nullptr, texts.size());
  const Owned<SingaModel> model = ModelAt("bert");
  const Strings strings(texts.begin(), texts.end());
  ModelOptions options{.device = {.name = "cpu", .threads = 1}};
  EXPECT_EQ(FloatsOf(ValuesFor(model, data)), Model::Load("bert", options).PredictTexts(strings));
  options.embed = true;
  EXPECT_EQ(FloatsOf(Own(SingaValuesFree, SingaModelEmbed, model.get(), data.get(), nullptr)),
            Model::Load("bert", options).PredictTexts(strings));
}

TEST_F(CApiModel, ChatsInMemoryFineTuneAModelThatStreamsUntilItIsStopped) {
  const fs::path fixtures = SINGA_SOURCE_DIR "/test/fixtures/language_models";
  fs::copy(fixtures / "llama", "llama");
  const std::string chats = ReadFile(fixtures / "chats.jsonl");
  TrainBriefly(JobFor(JsonData(chats), R"({"from": "llama"})"));
  const Owned<SingaModel> model = ModelAt("run");
  struct Stream {
    Owned<SingaStopFlag> stop = Own(SingaStopFlagFree, SingaStopFlagCreate);
    std::string text;
  } stream;
  SingaCallbacks callbacks = {.user = &stream, .on_text = [](void* user, const char* text) {
                                static_cast<Stream*>(user)->text += text;
                                SingaStopFlagSet(static_cast<Stream*>(user)->stop.get());
                              }};
  const char* const options = R"({"chat": "What colour is the sea?", "length": 12})";
  const std::string whole = JsonFrom(SingaModelGenerate, model.get(), options, &callbacks)["text"];
  EXPECT_EQ(whole, std::exchange(stream.text, ""));
  EXPECT_EQ(whole,
            nlohmann::json::parse(Command({"generate", "run", "--chat", "What colour is the sea?",
                                           "--length", "12", "--device", "cpu", "--json"},
                                          {})
                                      .Finish()
                                      .out)["text"]
                .get<std::string>());

  callbacks.stop = stream.stop.get();
  EXPECT_EQ(JsonFrom(SingaModelGenerate, model.get(), options, &callbacks)["text"], stream.text);
  EXPECT_TRUE(whole.starts_with(stream.text) && stream.text.size() < whole.size()) << whole;
  EXPECT_EQ(SingaExport("run", "out.GGUF", nullptr, nullptr), SINGA_OK) << SingaLastError();
  EXPECT_TRUE(ReadFile("out.GGUF").starts_with("GGUF"));
}

}  // namespace
}  // namespace singa::test
