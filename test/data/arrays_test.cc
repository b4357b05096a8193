// NumPy's arrays, and CIFAR's batches.

#include "support/arrays.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "data/catalog.h"
#include "data/open_input.h"
#include "io/prototxt/prototxt.h"
#include "singa/job.pb.h"
#include "singa/job/model.h"
#include "singa/tools/init.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

Floats AllOf(const data::Dataset& dataset) {
  Floats all;
  for (int64_t row = 0; row < dataset.info().size; ++row)
    std::ranges::copy(data::ReadFloats(dataset, row), std::back_inserter(all));
  return all;
}

class Arrays : public TinyJob {
 protected:
  static std::shared_ptr<data::Dataset> Open(const std::string& bytes,
                                             data::ArraySource source = {}) {
    source.path = "a";
    WriteFile("a", bytes);
    return data::OpenArrays(source);
  }

  static testing::AssertionResult Bad(const std::string& bytes, const std::string& message) {
    return Refuses([&] { Open(bytes); }, {message});
  }

  template <typename Value>
  static void ExpectType(const std::string& code, const std::vector<Value>& values,
                         const Floats& expected) {
    EXPECT_EQ(AllOf(*Open(Npy("<" + code, "1, 2", Bytes(values)))), expected) << code;
    EXPECT_EQ(AllOf(*Open(Npy(">" + code, "2,", BigEndian(values)))), expected) << code;
  }

  const std::string samples = Npy("<f4", "2, 3", Bytes<float>({1, 2, 3, 4, 5, 6}));
  const std::string labels = Npy("<i8", "2,", Bytes<int64_t>({7, 8}));
};

TEST_F(Arrays, EveryTypeInEitherByteOrder) {
  ExpectType<uint8_t>("b1", {1, 0}, {1, 0});
  ExpectType<uint8_t>("u1", {200, 1}, {200, 1});
  ExpectType<uint16_t>("u2", {60000, 1}, {60000, 1});
  ExpectType<uint32_t>("u4", {1U << 31, 1}, {0x1p31F, 1});
  ExpectType<uint64_t>("u8", {uint64_t{1} << 63, 1}, {0x1p63F, 1});
  ExpectType<int8_t>("i1", {-5, 1}, {-5, 1});
  ExpectType<int16_t>("i2", {-500, 1}, {-500, 1});
  ExpectType<int32_t>("i4", {-70000, 1}, {-70000, 1});
  ExpectType<int64_t>("i8", {-(int64_t{1} << 40), 1}, {-0x1p40F, 1});
  ExpectType<uint16_t>("f2", {0xC100, 0x3C00}, {-2.5F, 1});
  ExpectType<float>("f4", {-2.5F, 1}, {-2.5F, 1});
  ExpectType<double>("f8", {-2.5, 1}, {-2.5F, 1});
  EXPECT_EQ(Open(Npy("|u1", "1,", "x"))->info().dtype, DType::kUInt8);
}

TEST_F(Arrays, EveryVersionAndPython2sSizes) {
  for (const char version : {'\1', '\2', '\3'})
    EXPECT_EQ(AllOf(*Open(Npy("|u1", "1L, 2L", "\1\2", false, version))), (Floats{1, 2}));
  EXPECT_TRUE(Bad(Npy("|u1", "1,", "x", false, 4), "a: it has format version 4"));
}

TEST_F(Arrays, ImagesGetTheirChannelsFirstInEitherOrder) {
  // The value at [n, h, w, c] of [2, 2, 5, 3] is its place in [n, c, h, w].
  Floats by_rows(60);
  Floats by_columns(60);
  Floats expected(60);
  std::iota(expected.begin(), expected.end(), 0);
  for (int i = 0; i < 60; ++i) {
    const int n = i / 30;
    const int c = i / 10 % 3;
    const int h = i / 5 % 2;
    const int w = i % 5;
    by_rows[n * 30 + h * 15 + w * 3 + c] = by_columns[n + 2 * h + 4 * w + 20 * c] = expected[i];
  }
  for (const bool fortran : {false, true}) {
    const Floats& values = fortran ? by_columns : by_rows;
    for (const auto& [type, bytes] :
         Members{{"<f4", Bytes(values)}, {"|u1", Bytes<uint8_t>({values.begin(), values.end()})}}) {
      const auto dataset = Open(Npy(type, "2, 2, 5, 3", bytes, fortran));
      EXPECT_EQ(dataset->info().shape.ToString(), "[3, 2, 5]");
      EXPECT_EQ(AllOf(*dataset), expected);
    }
  }
  EXPECT_EQ(Open(Npy("<f4", "1, 3, 5, 4", Bytes(by_rows)))->info().shape.ToString(), "[3, 5, 4]");
}

TEST_F(Arrays, LabelsComeFromAnotherFileInEitherOrder) {
  WriteFile("b", Npy("<i2", "2, 3", Bytes<int16_t>({1, 4, 2, 5, 3, 6}), true));
  EXPECT_EQ(Open(samples, {.label_path = "b"})->info().labels.values, (Floats{1, 2, 3, 4, 5, 6}));
  WriteFile("b", Npy("|u1", "3,", "abc"));
  EXPECT_TRUE(Refuses([&] { Open(samples, {.label_path = "b"}); },
                      {"b: it has 3 labels, but a has 2 samples"}));
}

TEST_F(Arrays, SamplesStayOnDisk) {
  for (const std::string& file : {samples, Npz({{"x", samples}})}) {
    const auto dataset = Open(file);
    WriteFile("a", Replaced(file, Bytes<float>({6}), Bytes<float>({9})));
    EXPECT_EQ(AllOf(*dataset), (Floats{1, 2, 3, 4, 5, 9}));
  }
}

TEST_F(Arrays, WhatCannotBeTrainedOnIsNamed) {
  EXPECT_TRUE(Bad(Npy("|O", "1,", "\x80\x04"), "a: it holds pickled Python objects"));
  EXPECT_TRUE(Bad("\x80\x04pickle", "a: this is a Python pickle"));
  EXPECT_TRUE(Bad(Npy("<U1", "1,", "abcd"), "it holds text"));
  EXPECT_TRUE(Bad(Npy("<c8", "1,", "abcdefgh"), "complex numbers"));
  EXPECT_TRUE(Bad(Npy("[('shape', '<i4')]", "1,", "abcd"), "named fields"));
  EXPECT_TRUE(Bad(Npy("|u1", "", "a"), "it has 0 axes"));
  EXPECT_TRUE(Bad(Npy("|u1", "0, 3", ""), "is empty"));
  EXPECT_TRUE(Bad(Npy("|u1", "4294967296, 4294967296", ""), "impossible"));
  EXPECT_TRUE(Bad(samples + samples, "follow its last row"));
  EXPECT_TRUE(Bad(samples.substr(0, samples.size() - 1), "cut off in row 2 of 2"));
  const std::string values = Bytes<double>({0, 0, 1e300, 0, 0, 0});
  EXPECT_TRUE(Bad(Npy("<f8", "3, 2", values), "a: row 2 holds inf"));
  EXPECT_TRUE(Bad(Npy("<f8", "3, 2", values, true), "a: row 3 holds inf"));
  EXPECT_TRUE(Bad(Npz({{"x", samples}, {"y", Npy("<f4", "2,", Bytes<float>({0, NAN}))}}),
                  "a[y]: row 2 holds nan"));
}

TEST_F(Arrays, ArchivesAreStoredOrDeflatedAndNarrowOrWide) {
  for (const int kind : {0, 1, 2, 3}) {
    const std::string file =
        Npz({{"names", Npy("|O", "5,", "?")}, {"targets", labels}, {"inputs", samples}},
            kind % 2 == 1, kind > 1);
    const auto dataset = Open(file);
    EXPECT_EQ(AllOf(*dataset), (Floats{1, 2, 3, 4, 5, 6}));
    EXPECT_EQ(dataset->info().labels.values, (Floats{7, 8}));
    EXPECT_FALSE(Open(file, {.with_labels = false})->info().labelled());
  }
}

TEST_F(Arrays, DamageIsRefusedOrChangesNoValue) {
  for (const bool deflated : {false, true}) {
    const std::string sound = Npz({{"x", samples}}, deflated, deflated);
    for (size_t at = 0; at < sound.size(); ++at) {
      EXPECT_TRUE(Bad(sound.substr(0, at), "a: ")) << at;
      std::string changed = sound;
      changed[at] = static_cast<char>(changed[at] ^ 0x90);
      if (!Bad(changed, "a")) {
        EXPECT_EQ(AllOf(*Open(changed)), (Floats{1, 2, 3, 4, 5, 6})) << at;
      }
    }
  }
}

TEST_F(Arrays, NoGuessIsMadeAmongEquals) {
  const std::string file = Npz({{"x_train", samples}, {"y_train", labels}, {"x_test", samples}});
  EXPECT_TRUE(Bad(file, "the samples could be any of x_train, x_test"));
  EXPECT_TRUE(Refuses([&] { Open(file, {.samples = "x_test"}); }, {"the labels could be any of"}));
  EXPECT_TRUE(Refuses([&] { Open(file, {.samples = "x_trian"}); }, {"did you mean \"x_train\""}));
  EXPECT_EQ(Open(file, {.samples = "x_test", .labels = "y_train"})->info().source, "a[x_test]");
  EXPECT_EQ(Open(Npz({{"w", samples}, {"X", labels}, {"y", samples}}))->info().labels.source,
            "a[y]");
}

TEST_F(Arrays, TrainAsTheSameIdxFilesDo) {
  Members members;
  Strings overrides = {"layer.data.type=kArrayInput", "layer.data.store_conf.path=all.npz"};
  for (const auto& [name, count] : {std::pair("train", 50), {"val", 20}, {"test", 30}}) {
    const Images images(name, count);
    members.emplace_back(name, Npy("|u1", fmt::format("{}, 6, 6", count), images.pixels));
    members.emplace_back(fmt::format("{}_y", name),
                         Npy("|u1", fmt::format("{},", count), images.labels));
    overrides.push_back(fmt::format("layer.data@{0}.array_conf.samples={0}", name));
  }
  WriteFile("all.npz", Npz(members, true));
  Train({}, {.folder = "idx"});
  Train(overrides);
  EXPECT_TRUE(WeightsOf("run/model.safetensors") == WeightsOf("idx/model.safetensors"));
  EXPECT_EQ(ReadFile("run/metrics.jsonl"), ReadFile("idx/metrics.jsonl"));
}

TEST_F(Arrays, InitTakesAnArchiveAsKerasKeepsIt) {
  Members members;
  for (const auto& [name, count] : {std::pair("train", 50), {"test", 30}}) {
    const Images images(name, count);
    members.emplace_back(fmt::format("x_{}", name),
                         Npy("|u1", fmt::format("{}, 6, 6", count), images.pixels));
    members.emplace_back(fmt::format("y_{}", name),
                         Npy("|u1", fmt::format("{}, 1", count), images.labels));
  }
  WriteFile("all.npz", Npz(members));
  const NewJob made = InitJob({.data = "all.npz"});
  EXPECT_TRUE(Says(made.text, {"kSoftmaxLoss", "samples: \"x_train\"", "labels: \"y_test\""}));
  EXPECT_TRUE(
      Says(made.findings.front(), {"all.npz[x_train] has 50 samples", "42 are trained on"}));
}

TEST_F(Arrays, InitScalesRealTargetsAndTheModelAnswersInTheirUnits) {
  Floats x;
  Floats y;
  for (int i = 0; i < 200; ++i) {
    x.push_back(static_cast<float>(i) / 200);
    y.insert(y.end(), {5000 + 1000 * x.back(), x.back() / 100});
  }
  WriteFile("all.npz",
            Npz({{"x", Npy("<f4", "200, 1", Bytes(x))}, {"y", Npy("<f4", "200, 2", Bytes(y))}}));
  WriteFile("job.conf", InitJob({.data = "all.npz"}).text);
  Train();
  const Model model = Model::Load("run");
  const Floats answer = model.Predict(Floats{0.25});
  EXPECT_NEAR(answer.at(0), 5250, 30);
  EXPECT_NEAR(answer.at(1), 0.0025, 0.0003);
  EXPECT_TRUE(Refuses(
      [&] { Train({"layer.data.store_conf.target_scale={ mean: 1 }"}, {.folder = "other"}); },
      {"one for each of the 2 targets"}));
}

TEST_F(Arrays, AShapeInAnotherOrderIsRefused) {
  WriteFile("a", Npy("|u1", "1, 2, 2, 5", std::string(20, 0)));
  LayerProto input;
  io::ParsePrototxt("type: kArrayInput store_conf { path: 'a' shape: [2, 5, 2] }", "input", input);
  EXPECT_TRUE(Refuses([&] { SampleShape(input, DataCatalog().Open(input).get()); },
                      {"are [2, 2, 5], but the net takes [2, 5, 2]"}));
}

using Cifar = TinyJob;

std::string Record(const std::string& label, char first) {
  return label + first + std::string(3070, '\7') + '\xFF';
}

TEST_F(Cifar, AFolderIsItsTrainingBatchesInOrder) {
  for (char i = 1; i <= 5; ++i) {
    WriteFile(fmt::format("c/data_batch_{:d}.bin", i), Record({i}, i) + Record("\11", 0));
  }
  WriteFile("c/test_batch.bin", Record("\3", 1));
  WriteFile("c/batches.meta.txt", "a\r\nb\nc\nd\ne\nf\ng\nh\ni\nbig truck\n\n");
  const auto dataset = data::OpenCifar("c", false);
  EXPECT_EQ(dataset->info().labels.values, (Floats{1, 9, 2, 9, 3, 9, 4, 9, 5, 9}));
  EXPECT_EQ(dataset->info().labels.class_names, Split("a,b,c,d,e,f,g,h,i,big truck", ','));
  EXPECT_EQ(dataset->info().shape.ToString(), "[3, 32, 32]");
  EXPECT_EQ(data::ReadFloats(*dataset, 6).front(), 4);
  EXPECT_EQ(data::ReadFloats(*dataset, 9).back(), 255);
  EXPECT_EQ(dataset->Locate(5), "c/data_batch_3.bin: row 2");

  const RunResult result =
      Train({"layer.data.type=kRecordInput", "layer.data.store_conf.backend=cifar10",
             "layer.data.store_conf.path=c", "layer.data@test.store_conf.path=c/test_batch.bin",
             "layer.head.innerproduct_conf.num_output=10", "train_steps=1"});
  EXPECT_EQ(MetricOf(result.validation, "samples"), 10);
  EXPECT_EQ(MetricOf(result.test, "samples"), 1);
  fs::remove("c/data_batch_4.bin");
  EXPECT_TRUE(Refuses([] { data::OpenCifar("c", false); }, {"has no data_batch_4.bin"}));
}

TEST_F(Cifar, AHundredClassesAreTheFineOnes) {
  WriteFile("c/train.bin", Record({19, 99}, 5) + Record({1, 2}, 6));
  const auto dataset = data::OpenCifar("c", true);
  EXPECT_EQ(dataset->info().labels.values, (Floats{99, 2}));
  EXPECT_EQ(data::ReadFloats(*dataset, 1).front(), 6);
  EXPECT_TRUE(dataset->info().labels.class_names.empty());
  WriteFile("c/fine_label_names.txt", "apple\n");
  EXPECT_TRUE(Refuses([] { data::OpenCifar("c", true); }, {"1 names, and there are 100"}));
}

TEST_F(Cifar, OtherFilesAreNamedForWhatTheyAre) {
  for (const auto& [bytes, why] :
       Members{{Record({1, 2}, 0), "use backend: \"cifar100\""},
               {Record("\1", 0) + "abc", "b: the file is cut off in row 2"},
               {Record("\1", 0) + Record("\12", 0), "b: row 2 has the label 10"},
               {"\x80\x02}q", "Python version"},
               {Gzipped("tar"), "unpack it"},
               {"", "is empty"}}) {
    WriteFile("b", bytes);
    EXPECT_TRUE(Refuses([] { data::OpenCifar("b", false); }, {why}));
  }
}

}  // namespace
}  // namespace singa::test
