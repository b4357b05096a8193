// `singa init --from` with a model that already predicts the data's labels.

#include <gmock/gmock.h>

#include "core/random.h"
#include "encoders/tiny_encoders.h"
#include "io/table/dates.h"
#include "support/arrays.h"

namespace singa::test {
namespace {

class KeptHead : public TinyEncoders {
 protected:
  /// Another text for each number, even to a tokenizer that knows few words and keeps only six.
  static std::string Words(size_t number) {
    std::string text = "the";
    for (; number > 0; number /= 3) text += Strings{" the", " bee", " cat"}[number % 3];
    return text;
  }

  /// Each row has a note, a weight, one of those animals, and a price in that unit.
  static void WriteTable(const fs::path& path, const Strings& animals, double unit = 1) {
    std::string table = "note,weight,animal,price\n";
    for (size_t i = 0; i < 60; ++i) {
      const double weight = RandomUniform(animals.size(), i);
      const std::string& animal = animals[i % animals.size()];
      table += fmt::format("{} walks back home,{:.3f},{},{:.2f}\n", Words(i), weight, animal,
                           unit * (20 + 10 * weight));
    }
    WriteFile(path, table);
  }

  static void WriteSales(const fs::path& path, int days_apart) {
    std::string table = "day,units\n";
    for (int i = 0; i < 200; ++i) {
      table += fmt::format(
          "{},{}.5\n", io::FormatTime(1640995200.0 + 86400.0 * days_apart * i, false), i % 7 + i);
    }
    WriteFile(path, table);
  }

  static void WriteArrays(const fs::path& path, int classes) {
    std::vector<float> x(60);
    std::vector<int64_t> y(60);
    for (int i = 0; i < 60; ++i) {
      y[i] = i % classes;
      x[i] = static_cast<float>(RandomUniform(classes, i) + i % classes);
    }
    WriteFile(path,
              Npz({{"x", Npy("<f4", "60, 1", Bytes(x))}, {"y", Npy("<i8", "60,", Bytes(y))}}));
  }

  static void WritePicture(const std::string& path, int shade, int seed) {
    WriteFile(path, Png({32, 32, 3, [&](int y, int x, int c) {
                           return shade + static_cast<int>(Philox(seed, y, 3 * x + c).a % 60);
                         }}));
  }

  static void WritePhotos(const std::string& folder, const std::string& classes) {
    for (const char name : classes) {
      for (int i = 0; i < 5; ++i)
        WritePicture(fmt::format("{}/{}/{}.png", folder, name, i), 30 * (name - 'a'), 9 * name + i);
    }
  }

  void TrainBriefly(const char* folder, int steps) {
    Train({fmt::format("train_steps={}", steps), "warmup_steps=0",
           "calibration=", "average_after=", "refit="},
          {.folder = folder, .existing = ExistingRun::kOverwrite});
  }

  /// Trains "run", and returns the options for a job that starts from it.
  InitOptions AfterARun(InitOptions options) {
    Init(options);
    TrainBriefly("run", 4);
    options.from = "run";
    return options;
  }

  /// Before its first step, the new job's model must be the one that it starts from.
  void ExpectSameModel(const InitOptions& options, const fs::path& samples) {
    EXPECT_THAT(Init(options), testing::Not(testing::HasSubstr("fresh")));
    TrainBriefly("again", 0);
    EXPECT_EQ(Model::Load("again").output_names(), Model::Load(options.from).output_names());
    EXPECT_TRUE(AllNear(ResultsOf("again", samples), ResultsOf(options.from, samples), 1e-4));
    const auto head = [] {
      return io::ReadTensors("again/model.safetensors").tensors.at("head.weight").ToFloats();
    };
    const std::vector<float> before = head();
    TrainBriefly("again", 2);
    EXPECT_NE(head(), before);
  }

  static bool GetsNewHead(InitOptions options, const fs::path& data) {
    options.data = data;
    return Init(options).find("fresh: \"head.*\"") != std::string::npos;
  }
};

TEST_F(KeptHead, ATableKeepsItForMostOfTheSameClassesOfTheSameColumn) {
  WriteTable("all.csv", {"ant", "bee", "cat", "dog"});
  InitOptions options = AfterARun({.data = "all.csv", .targets = {"animal"}, .ignore = {"note"}});
  WriteTable("most.csv", {"Dog", "BEE", "cat"});
  options.data = "most.csv";
  ExpectSameModel(options, "all.csv");
  EXPECT_TRUE(Says(Init(options), {"Predicts 4 classes", "with its own head", "no sample of ant"}));

  WriteFile("upper.csv", ReadFile("most.csv").replace(0, 18, "Note,Weight,Animal"));
  options.data = "upper.csv";
  ExpectSameModel(options, "all.csv");

  WriteTable("few.csv", {"ant", "dog"});
  EXPECT_TRUE(GetsNewHead(options, "few.csv"));
  WriteTable("other.csv", {"ant", "bee", "cat", "eel"});
  EXPECT_TRUE(GetsNewHead(options, "other.csv"));
  WriteFile("renamed.csv", ReadFile("all.csv").replace(0, 18, "note,weight,friend"));
  options.targets = {"friend"};
  EXPECT_TRUE(GetsNewHead(options, "renamed.csv"));
}

TEST_F(KeptHead, ARegressionKeepsItForTargetsOfALikeSize) {
  WriteTable("dollars.csv", {"ant", "bee"});
  InitOptions options =
      AfterARun({.data = "dollars.csv", .targets = {"price"}, .ignore = {"note"}});
  WriteTable("dearer.csv", {"ant", "bee"}, 1.1);
  options.data = "dearer.csv";
  ExpectSameModel(options, "dollars.csv");
  WriteTable("cents.csv", {"ant", "bee"}, 100);
  EXPECT_TRUE(GetsNewHead(options, "cents.csv"));
}

TEST_F(KeptHead, AForecastKeepsItForTheSameHorizon) {
  WriteSales("sales.csv", 1);
  InitOptions options{.data = "sales.csv", .targets = {"units"}, .task = "forecast"};
  options.horizon = 3;
  options = AfterARun(options);
  Init(options);
  TrainBriefly("again", 0);
  EXPECT_EQ(Model::Load("again").Test("sales.csv").targets.at(0).mae,
            Model::Load("run").Test("sales.csv").targets.at(0).mae);
  // Of fewer days, the model has been trained on more than the fraction would leave.
  WriteFile("fewer.csv", ReadFile("sales.csv").substr(0, ReadFile("sales.csv").find("2022-06-30")));
  options.data = "fewer.csv";
  EXPECT_TRUE(Says(Init(options), {"and the 2 before them are left out"}));
  options.data = "sales.csv";
  options.horizon = 4;
  EXPECT_TRUE(GetsNewHead(options, "sales.csv"));
  WriteSales("sales.csv", 7);
  EXPECT_TRUE(Refuses([&] { Init(options); }, {"steps of another length"}));
}

TEST_F(KeptHead, AnEncoderOfTextKeepsItWithTheColumnsThatItWasJoinedWith) {
  Make("sentences");
  WriteTable("notes.csv", {"ant", "bee", "cat"});
  for (const bool full : {false, true}) {
    InitOptions options = AfterARun({.data = "notes.csv",
                                     .targets = {"animal"},
                                     .ignore = {"price"},
                                     .from = "sentences",
                                     .full = full});
    options.full = false;
    ExpectSameModel(options, "notes.csv");
  }
}

TEST_F(KeptHead, AnEncoderIsJoinedAnewWithOtherColumnsButDoesNotValidateOnTheSameTexts) {
  Make("sentences");
  WriteTable("notes.csv", {"ant", "bee", "cat"});
  InitOptions options = AfterARun(
      {.data = "notes.csv", .targets = {"animal"}, .ignore = {"price"}, .from = "sentences"});
  std::string other = "note,length,width,animal,price\n";
  for (int i = 0; i < 60; ++i)
    other += fmt::format("{} flies,{}.5,{}.25,{},1\n", Words(i), i % 7, i % 11,
                         i % 2 == 0 ? "bee" : "cat");
  WriteFile("new.csv", other);
  EXPECT_TRUE(GetsNewHead(options, "new.csv"));
  TrainBriefly("again", 2);
  EXPECT_EQ(Model::Load("again").table_columns(), (Strings{"length", "width"}));

  options.ignore.emplace_back("weight");
  EXPECT_TRUE(GetsNewHead(options, "notes.csv"));
  EXPECT_TRUE(Refuses([&] { TrainBriefly("again", 2); }, {"have been trained on"}));
}

TEST_F(KeptHead, ColumnsOfLabelsKeepTheirPlacesInAnyOrder) {
  std::string table = "x,a,b,c\n";
  for (int i = 0; i < 60; ++i) table += fmt::format("{}.5,{},{},{}\n", i, i % 2, i / 30, i % 3 / 2);
  WriteFile("labels.csv", table);
  InitOptions options = AfterARun({.data = "labels.csv", .targets = {"a", "b", "c"}});
  options.targets = {"c", "a", "b"};
  ExpectSameModel(options, "labels.csv");
}

TEST_F(KeptHead, ItSaysWhetherAFewWholeNumbersAreClassesButNotWhetherManyAre) {
  const auto write = [](const char* path, int values) {
    std::string table = "x,grade\n";
    for (int i = 0; i < 120; ++i)
      table += fmt::format("{:.5f},{}\n", RandomUniform(values, i), 2 + i % values);
    WriteFile(path, table);
  };
  write("few.csv", 3);
  InitOptions options = AfterARun({.data = "few.csv", .targets = {"grade"}, .task = "classes"});
  options.task = "";
  ExpectSameModel(options, "few.csv");
  write("many.csv", 100);
  options.data = "many.csv";
  EXPECT_TRUE(Says(Init(options), {"1 real target"}));
}

TEST_F(KeptHead, ItKeepsTheGoalOfItsThreshold) {
  WriteTable("pets.csv", {"cat", "dog"});
  InitOptions options{.data = "pets.csv", .targets = {"animal"}, .ignore = {"note"}};
  options.threshold = "recall=0.9";
  Init(options);
  Train({"train_steps=4", "warmup_steps=0"});
  options.from = "run";
  options.threshold = "";
  EXPECT_TRUE(Says(Init(options), {"calibration { min_recall: 0.9 }"}));
  options.threshold = "f1";
  EXPECT_TRUE(Says(Init(options), {"calibration { maximize: kF1 }"}));
}

TEST_F(KeptHead, AHandWrittenNetKeepsItsLossForAsManyNumberedClasses) {
  WriteArrays("four.npz", 4);
  WriteFile("job.conf", R"(updater { type: kSGD learning_rate { base_lr: 0.1 } } neuralnet {
    layer { name: "data" type: kArrayInput store_conf { path: "four.npz" batchsize: 6 validation_fraction: 0.2 } }
    layer { type: kInnerProduct innerproduct_conf { num_output: 5 } }
    layer { name: "head" type: kInnerProduct frozen: true innerproduct_conf { num_output: 4 } }
    layer { type: kSoftmaxLoss softmaxloss_conf { class_weight: [1, 1, 1, 9] } } })");
  TrainBriefly("run", 4);
  const InitOptions options{.data = "four.npz", .from = "run"};
  ExpectSameModel(options, "four.npz");
  EXPECT_TRUE(Says(Init(options), {"class_weight: [1, 1, 1, 9]"}));
  WriteArrays("three.npz", 3);
  EXPECT_TRUE(GetsNewHead(options, "three.npz"));
}

TEST_F(KeptHead, APublishedClassifierKeepsItForItsOwnLabels) {
  Make("bert");
  WriteTable("notes.csv", {"Cat", "Bee", "Ant"});
  const InitOptions options{
      .data = "notes.csv", .targets = {"animal"}, .ignore = {"price", "weight"}, .from = "bert"};
  WriteFile("texts.txt", "the bee walks\nthe cat is asleep\n");
  ExpectSameModel(options, "texts.txt");
  WriteTable("other.csv", {"ant", "bee", "dog"});
  EXPECT_TRUE(GetsNewHead(options, "other.csv"));
}

TEST_F(KeptHead, PhotosKeepItWithAndWithoutAnEncoder) {
  Make("resnet");
  WritePhotos("all", "abcd");
  WritePhotos("most", "bcd");
  for (const char* from : {"", "resnet"}) {
    InitOptions options = AfterARun({.data = "all", .from = from});
    options.data = "most";
    ExpectSameModel(options, "all");
  }
}

TEST_F(KeptHead, AUNetKeepsItsDecoderToo) {
  Make("resnet");
  for (int i = 0; i < 10; ++i) {
    WritePicture(fmt::format("set/images/{}.png", i), 50, i);
    WriteFile(fmt::format("set/masks/{}.png", i),
              Png({32, 32, 1, [&](int y, int, int) { return y < 10 + i ? 255 : 0; }}));
  }
  for (const char* from : {"", "resnet"})
    ExpectSameModel(AfterARun({.data = "set", .from = from}), "set/images");
}

}  // namespace
}  // namespace singa::test
