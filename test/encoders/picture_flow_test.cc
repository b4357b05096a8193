// What `singa init` makes of pictures as people keep them.

#include <gmock/gmock.h>

#include <csignal>
#include <numeric>

#include "core/random.h"
#include "encoders/tiny_encoders.h"
#include "support/arrays.h"
#include "support/command.h"

namespace singa::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class PictureFlow : public TinyEncoders {
 protected:
  static int Noise(int seed, int y, int x) { return static_cast<int>(Philox(seed, y, x).a % 40); }

  /// A noisy picture whose channels are bright where `bits` has a 1.
  static std::string Tinted(int bits, int seed) {
    return Png(
        {8, 8, 3, [=](int y, int x, int c) { return (bits >> c & 1) * 200 + Noise(seed, y, x); }});
  }

  static void WriteClasses(const std::string& folder, int each = 6) {
    for (int i = 0; i < 2 * each; ++i)
      WriteFile(fmt::format("{}/{}/{}.png", folder, i % 2 == 0 ? "red" : "green", i),
                Tinted(1 + i % 2, i));
  }

  /// Writes 80 pictures in the two classes "0" and "1", and returns the accuracy of init's job.
  double Learn(const std::function<std::string(int, int)>& draw, const Strings& said) {
    fs::remove_all("set");
    for (int i = 0; i < 80; ++i) WriteFile(fmt::format("set/{}/{}.png", i % 2, i), draw(i % 2, i));
    EXPECT_TRUE(Says(Init({.data = "set"}), said));
    Train({"train_steps=60", "validate_freq=30", "validate_after=30"});
    return Model::Load("run").Test().Find("accuracy").value_or(0);
  }
};

TEST_F(PictureFlow, TheNetSeesTheEndsTheDepthAndTheAlphaOfAPicture) {
  EXPECT_EQ(Learn(
                [](int label, int seed) {
                  return Png({8, 40, 1, [=](int y, int x, int) {
                                return (x < 3 ? 200 * label : 0) + Noise(seed, y, x);
                              }});
                },
                {"shape: [1, 8, 40]", "pad: true"}),
            1);
  EXPECT_EQ(
      Learn(
          [](int label, int seed) {
            return Png(
                {8, 8, 1, [=](int y, int x, int) { return 400 + 100 * label + Noise(seed, y, x); }},
                16);
          },
          {"more than 8 bits"}),
      1);
  EXPECT_EQ(Learn(
                [](int label, int seed) {
                  return Png({8, 8, 2, [=](int y, int x, int c) {
                                return c == 0 ? 255
                                              : (y / 4 == label ? 200 : 0) + Noise(seed, y, x);
                              }});
                },
                {"shape: [2, 8, 8]"}),
            1);
  Make("resnet");
  EXPECT_TRUE(Says(Init({.data = "set", .from = "resnet"}), {"stretch: true", "background: 128"}));
}

TEST_F(PictureFlow, AMirrorThatTurnsOneClassIntoAnotherIsLeftOut) {
  for (int i = 0; i < 400; ++i) {
    WriteFile(fmt::format("set/{}/{}.png", i % 2 == 0 ? "left" : "right", i),
              Png({8, 8, 3, [=](int y, int x, int c) {
                     return (i % 2 == 0 ? x : 7 - x) * 10 * c + Noise(i, y, x);
                   }}));
  }
  const std::string job = Init({.data = "set"});
  EXPECT_THAT(job, HasSubstr("none helped in a short trial"));
  EXPECT_THAT(job, Not(HasSubstr("augment_conf")));
}

TEST_F(PictureFlow, ATrialThatCannotTellTwoClassesApartVouchesForNoAugmentation) {
  // Each class is a small sign, which may be anywhere in the picture.
  const auto save = [](int name, int sign) {
    for (int i = 0; i < 50; ++i) {
      const int top = 1 + Noise(name, i, 0) % 11;
      const int left = 1 + Noise(name, i, 1) % 11;
      WriteFile(fmt::format("set/{}/{}.png", name, i),
                Png({16, 16, 1, [=](int y, int x, int) {
                       const bool inside = y >= top && y < top + 4 && x >= left && x < left + 4;
                       return inside ? 6 * Noise(100 + sign, y - top, x - left) : 0;
                     }}));
    }
  };
  for (int sign = 0; sign < 12; ++sign) save(sign, sign);
  EXPECT_THAT(Init({.data = "set"}), HasSubstr("augment_conf"));
  save(12, 0);
  EXPECT_THAT(Init({.data = "set"}), Not(HasSubstr("augment_conf")));
}

TEST_F(PictureFlow, ArraysThatAreNoPicturesAreNotShiftedAndBandsMayComeLast) {
  const auto init = [](const std::vector<int64_t>& shape) {
    std::vector<float> values(
        std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
    for (int i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(Noise(1, i, 0)) / 7 - 3;
    std::vector<float> labels(shape[0]);
    for (size_t i = 0; i < labels.size(); i += 2) labels[i] = 1;
    WriteFile("a.npz",
              Npz({{"x", Npy("<f4", fmt::format("{}", fmt::join(shape, ", ")), Bytes(values))},
                   {"y", Npy("<f4", fmt::format("{},", shape[0]), Bytes(labels))}}));
    return Init({.data = "a.npz"});
  };
  EXPECT_THAT(init({400, 16, 16}), Not(HasSubstr("augment")));
  EXPECT_THAT(init({20, 16, 16, 6}), HasSubstr("shape: [6, 16, 16]"));
}

TEST_F(PictureFlow, PartsHaveAnyUsualNameWithinAWrappingFolderOrAZip) {
  std::vector<std::pair<std::string, std::string>> members;
  for (const char* part : {"seg_train/seg_train", "Eval", "testSet", "unsorted"})
    WriteClasses(std::string("all/v1/") + part);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator("all")) {
    if (entry.is_regular_file()) members.emplace_back(entry.path(), ReadFile(entry.path()));
  }
  WriteFile("all.zip", Zip(members, true));
  for (const char* data : {"all", "all.zip"}) {
    EXPECT_TRUE(
        Says(Init({.data = data}), {"2 classes: green (6), red (6)", "Eval is the validation data",
                                    "testSet is the test data", "left out: all", "unsorted"}));
    Train({"train_steps=20"});
    EXPECT_EQ(Model::Load("run").Test().Find("accuracy"), 1);
  }
  EXPECT_EQ(ResultsOf("run", "all.zip/all/v1/Eval"), ResultsOf("run", "all/v1/Eval"));
  for (const char* part : {"two/a", "two/b"}) WriteClasses(part);
  EXPECT_TRUE(Refuses([] { Init({.data = "two"}); }, {"either could be the classes"}));
  EXPECT_TRUE(
      Says(Init({.data = "two", .task = "classes"}), {"a (12), b (12)", "folders within it"}));
}

TEST_F(PictureFlow, ATableOfLabelsFindsItsPicturesInTheFolderBesideIt) {
  const auto table = [](const std::string& header, const std::string& row) {
    std::string text = header + "\n";
    for (int i = 0; i < 12; ++i)
      text += fmt::format(fmt::runtime(row), i, i % 2 == 0 ? "red" : "green") + "\n";
    WriteFile("set/labels.csv", text);
  };
  for (int i = 0; i < 12; ++i) {
    WriteFile(fmt::format("set/train/{:03}.png", i), Tinted(1 + i % 2, i));
    WriteFile(fmt::format("set/test/{:03}.png", i), Tinted(4, i));
  }
  for (const auto& [header, row] : std::vector<std::pair<std::string, std::string>>{
           {"image,colour", "{0:03}.PNG,{1}"},
           {"Our photos;\nColour;id", "{1};{0}"},
           {",path,colour", "{0},train/{0:03}.png,{1}"}}) {
    table(header, row);
    for (const InitOptions& options :
         {InitOptions{"set"}, {"set/labels.csv"}, {"set/labels.csv", {"colour"}}}) {
      EXPECT_TRUE(Says(Init(options), {"kImageInput", "2 classes: green (6), red (6)"})) << header;
    }
    Train({"train_steps=20"});
    EXPECT_GT(ResultsOf("run", "set/train/000.png").at(1), 0.9);
  }
  table("id,colour,camera", "{0},{1},old");
  EXPECT_TRUE(Refuses([] { Init({"set/labels.csv"}); }, {"several columns", "--target"}));
  EXPECT_TRUE(Refuses([] { Init({"set/labels.csv", {"color"}, {"colour", "camera"}}); },
                      {"did you mean \"colour\""}));
  EXPECT_TRUE(Says(Init({"set", {"colour"}}), {"kImageInput", "\"camera\" is ignored"}));
  fs::remove("set/train/000.png");
  EXPECT_TRUE(Refuses([] { Init({"set", {"colour"}}); }, {"labels.csv:2", "no such file"}));
}

TEST_F(PictureFlow, NoRowGetsAnotherPictureOrPart) {
  const auto table = [](const std::string& name, const std::string& header, const std::string& row,
                        int first, int end) {
    std::string text = header + "\n";
    for (int i = first; i < end; ++i)
      text +=
          fmt::format(fmt::runtime(row), i, i * 7 % 20, i * 7 % 20 < 10 ? "#f00" : "green") + "\n";
    WriteFile(name, text);
  };
  for (int i = 0; i < 20; ++i)
    WriteFile(fmt::format("set/images/{}.png", i), Tinted(i < 10 ? 1 : 2, i));
  table("set/all.csv", "label,index,image_id", "{2},{0},{1}", 0, 20);
  EXPECT_TRUE(Says(Init({"set"}), {"#f00 (10), green (10)", "not read: index"}));
  table("set/all.csv", "id,weight,label", "{1},{1}.5,{2}", 0, 20);
  EXPECT_TRUE(
      Refuses([] { Init({"set/all.csv", {"label"}}); }, {"--ignore id", "--ignore weight"}));
  EXPECT_TRUE(Says(Init({"set/all.csv", {"label"}, {"id"}}), {"kTableInput"}));
  EXPECT_TRUE(Says(Init({"set/all.csv", {"label"}, {"weight"}}), {"kImageInput"}));
  table("set/all.csv", "id,split,label", "{1},test,{2}", 0, 20);
  EXPECT_TRUE(Refuses([] { Init({"set"}); }, {"which rows are for training"}));
  table("set/all.csv", "id,label", "{1},{2}\n{1},round", 0, 20);
  EXPECT_TRUE(Refuses([] { Init({"set"}); }, {"one row for each picture"}));
  table("set/train.csv", "id,label", "{1},{2}", 0, 14);
  table("set/val.csv", "id,label", "{1},{2}", 14, 20);
  EXPECT_TRUE(Says(Init({"set"}), {"train.csv has 14 samples", "val.csv is the validation data",
                                   "has no row for"}));
}

TEST_F(PictureFlow, SeveralLabelsComeAsColumnsOrAsTags) {
  std::string columns = "file,blue,green,target\n";
  std::string tags = "file,tags\n";
  for (int i = 0; i < 80; ++i) {
    WriteFile(fmt::format("img/{}.png", i), Tinted(i % 8, i));
    columns += fmt::format("{}.png,{},{},{}\n", i, i >> 2 & 1, (i & 2) != 0, i & 1);
    tags += fmt::format("{},{}{}{}\n", i, (i & 1) != 0 ? "target " : "",
                        (i & 2) != 0 ? "green " : "", (i & 4) != 0 ? "blue" : "");
  }
  for (const std::string& table : {columns, tags}) {
    WriteFile("labels.csv", table);
    EXPECT_TRUE(Says(Init({"labels.csv"}), {"for 3 labels", "kBinaryCrossEntropyLoss"}));
    Train({"train_steps=60", "validate_freq=30", "validate_after=30"});
    const Model model = Model::Load("run");
    EXPECT_THAT(model.output_names(), testing::UnorderedElementsAre("blue", "green", "target"));
    const Report report = model.Test("labels.csv");
    ASSERT_EQ(report.classes.size(), 3U);
    for (const ClassResult& each : report.classes)
      EXPECT_EQ(std::tuple(each.samples, each.precision, each.recall), std::tuple(40, 1, 1))
          << each.name;
  }
}

TEST_F(PictureFlow, NoClassOrPictureVanishesUnnamed) {
  WriteClasses("set");
  WriteFile("set/blue/1.doc", "a picture in a document");
  EXPECT_TRUE(Refuses([] { Init({"set"}); }, {"set/blue: each folder is a class"}));
  WriteFile("set/blue/1.HEIC", "a format that is not read");
  EXPECT_TRUE(Refuses([] { Init({"set"}); }, {"1.HEIC: this is no JPEG", "--skip-broken"}));
  EXPECT_TRUE(Says(Init({.data = "set", .skip_broken = true}),
                   {"1.HEIC", "no picture of \"blue\" is left"}));

  Command training(
      "train job.conf -o run --set train_steps=100000000 --set early_stop_patience=0 --set "
      "layer.data.image_conf.cache_mib=0");
  ASSERT_TRUE(training.WaitFor("Train @"));
  WriteFile("set/red/0.png", "damaged");
  WriteFile("set/red/2.png", "damaged");
  EXPECT_TRUE(training.WaitFor("; another picture takes its place"));
  training.Signal(SIGTERM);
  EXPECT_EQ(training.Finish().status, 75);

  Train({"train_steps=2"});
  const Outcome skipping = Singa("predict run set");
  EXPECT_EQ(Split(skipping.out).size(), 11U);
  EXPECT_TRUE(Says(skipping.err, {"1.HEIC", "red/0.png", "red/2.png"}));
  EXPECT_EQ(Singa("predict run set --set layer.data.image_conf.skip_broken=false").status, 2);
}

TEST_F(PictureFlow, ALargeCheckAnswersAStopAndIsRememberedUntilAFileChanges) {
  WriteClasses("set", 510);
  WriteFile("job.conf", R"(train_steps: 1 neuralnet {
      layer { name: "data" type: kImageInput store_conf { path: "set" batchsize: 2 shape: [3, 8, 8] } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 2 } } layer { type: kSoftmaxLoss } })");
  const Launch cached{{"XDG_CACHE_HOME=" + fs::absolute("cache").string()}};
  EXPECT_THAT(Singa("train job.conf -o a", cached).err, HasSubstr("Checking 1,020 pictures"));
  const Outcome again = Singa("train job.conf -o b", cached);
  EXPECT_THAT(again.err, Not(HasSubstr("Checking")));
  EXPECT_EQ(WeightsIn("a/model.safetensors"), WeightsIn("b/model.safetensors"));
  WriteFile("set/red/0.png", std::string(fs::file_size("set/red/0.png"), 'x'));
  EXPECT_THAT(Singa("check job.conf", cached).err,
              HasSubstr("1 of the 1020 images cannot be read"));
  for (const fs::directory_entry& entry : fs::directory_iterator("cache/singa/checked"))
    WriteFile(entry.path(), "damaged");
  EXPECT_THAT(Singa("check job.conf", cached).err, HasSubstr("Checking 1,020 pictures"));

  fs::remove_all("set");
  WriteClasses("set");
  const std::atomic<bool> stop = true;
  WriteFile("set/red/broken.png", "A check that went on would find this.");
  EXPECT_FALSE(Train({}, {.folder = "stopped", .stop = &stop}).finished);
}

}  // namespace
}  // namespace singa::test
