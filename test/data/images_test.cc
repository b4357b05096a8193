#include <fmt/core.h>
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "data/image/resample.h"
#include "data/loader.h"
#include "data/opening.h"
#include "support/pictures.h"

namespace singa::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class ImageFiles : public Opening {
 protected:
  static std::string At(const std::string& path, const std::string& shape = "[3, 1, 1]",
                        const std::string& more = "") {
    return fmt::format("type: kImageInput store_conf {{ path: '{}' shape: {} }} {}", path, shape,
                       more);
  }
  static Floats Pixels(const std::string& file, const std::string& shape = "[3, 1, 1]",
                       const std::string& more = "") {
    WriteFile("one", file);
    return data::ReadFloats(*Open(At("one", shape, more)), 0);
  }

  const std::string red = Png(Drawing::Plain(4, 4, {200, 0, 0}));
  const std::string blue = Jpeg(Drawing::Plain(4, 4, {0, 0, 200}));
  /// Each pixel differs from the others.
  const Drawing ramp{4, 4, 1, [](int y, int x, int) { return 10 + 40 * y + 10 * x; }};
};

TEST_F(ImageFiles, EveryColourTypeGivesItsColour) {
  const std::vector<std::pair<std::string, Floats>> files = {
      {Jpeg(Drawing::Plain(9, 9, {90})), {90, 90, 90}},
      {Jpeg(Drawing::Plain(9, 9, {200, 100, 50})), {200, 100, 50}},
      {Jpeg(Drawing::Plain(9, 9, {255, 128, 0, 204})), {204, 102, 0}},
      {Png(Drawing::Plain(9, 9, {90})), {90, 90, 90}},
      {Png(Drawing::Plain(9, 9, {1}), 1), {255, 255, 255}},
      {Png(Drawing::Plain(9, 9, {1}), 4, {0, 0, 0, 10, 20, 30}), {10, 20, 30}},
      {Png(Drawing::Plain(9, 9, {200, 100, 50}), 8, {}, true), {200, 100, 50}},
      {Png(Drawing::Plain(9, 9, {200 * 257, 100 * 257, 50 * 257}), 16), {200, 100, 50}},
      {Png(Drawing::Plain(9, 9, {200, 100, 50, 0})), {255, 255, 255}},
      {Png(Drawing::Plain(9, 9, {0, 51})), {204, 204, 204}}};
  for (size_t i = 0; i < files.size(); ++i)
    EXPECT_THAT(Pixels(files[i].first), Pointwise(FloatNear(1), files[i].second)) << i;
  EXPECT_EQ(Pixels(Png(Drawing::Plain(2, 2, {200, 100, 50})), "[1, 1, 1]"), Floats{124});
}

TEST_F(ImageFiles, AnExifOrientationGivesTheUprightTwin) {
  // Upright, the image is two blocks high and three wide. Each row is that as it is stored.
  const std::vector<std::vector<int>> stored = {
      {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
      {1, 4, 2, 5, 3, 6}, {3, 6, 2, 5, 1, 4}, {6, 3, 5, 2, 4, 1}, {4, 1, 5, 2, 6, 3}};
  const auto draw = [&](int orientation) {
    const int across = orientation > 4 ? 2 : 3;
    return Drawing{48 / across, 8 * across, 1, [&, orientation, across](int y, int x, int) {
                     return 40 * stored[orientation - 1][y / 8 * across + x / 8];
                   }};
  };
  for (int orientation = 1; orientation <= 8; ++orientation)
    EXPECT_EQ(Pixels(Jpeg(draw(orientation), orientation, orientation % 2 == 0), "[1, 16, 24]"),
              Pixels(Jpeg(draw(1)), "[1, 16, 24]"))
        << orientation;
}

TEST_F(ImageFiles, AnImageIsScaledToCoverTheShapeAndItsCentreIsCutOut) {
  const Drawing wide{2, 6, 1, [](int y, int x, int) { return 100 * y + 10 * x; }};
  EXPECT_EQ(Pixels(Png(wide), "[1, 2, 2]"), (Floats{20, 30, 120, 130}));
  EXPECT_EQ(Pixels(Png(ramp), "[1, 2, 2]", "image_conf { resize: 4 }"), (Floats{60, 70, 100, 110}));
  // Halving weighs three pixels by 3, 3 and 1 at an edge, and doubling two by 3 and 1. The values
  // are Pillow's, which rounds after each axis.
  EXPECT_EQ(Pixels(Png(ramp), "[1, 2, 2]"), (Floats{46, 62, 108, 124}));
  EXPECT_EQ(Pixels(Png({1, 2, 1, [](int, int x, int) { return 100 * x; }}), "[1, 2, 4]"),
            (Floats{0, 25, 75, 100, 0, 25, 75, 100}));
  EXPECT_TRUE(
      Refuses([&] { Pixels(red, "[3, 4, 4]", "image_conf { resize: 3 }"); }, {"too small"}));
  EXPECT_TRUE(Refuses([&] { Pixels(red, "[5, 5, 3]"); }, {"[channels, height, width]"}));
}

TEST_F(ImageFiles, FoldersNameClassesAndClutterIsIgnored) {
  WriteFile("train/dog/deep/a b.PNG", red);
  WriteFile("train/cat/1.jpg", blue);
  for (const char* clutter : {"train/.DS_Store", "train/cat/Thumbs.db", "train/cat/._1.jpg",
                              "train/.ipynb_checkpoints/x.png", "train/README"})
    WriteFile(clutter, "no image");
  WriteFile("test/dog/2.png", red);
  DataCatalog catalog;
  const Data train = catalog.Open(Input(At("train")));
  EXPECT_EQ(train->info().labels.class_names, (Strings{"cat", "dog"}));
  EXPECT_EQ(train->info().labels.values, (Floats{0, 1}));
  EXPECT_EQ(train->info().notices, Strings());
  EXPECT_EQ(catalog.Open(Input(At("test") + "include: kTest"))->info().labels.values, Floats{1})
      << "it lacks a class";

  WriteFile("other/dgo/3.png", red);
  EXPECT_TRUE(Refuses([&] { catalog.Open(Input(At("other") + "include: kTest")); },
                      {"other/dgo/3.png: \"dgo\" is not one of the model's classes"}));
  WriteFile("train/cat/2.txt", "notes");
  EXPECT_TRUE(Says(Open(At("train"))->info().notices.at(0), {"left out: train/cat/2.txt"}));
  WriteFile("train/loose.png", red);
  EXPECT_TRUE(Refuses([&] { Open(At("train")); }, {"train/loose.png: it has no label"}));
}

TEST_F(ImageFiles, BrokenOnesAreNamedAndSkippingThemIsAChoice) {
  const std::string noisy =
      Jpeg({40, 40, 3, [](int y, int x, int c) { return (y * 37 + x * x * 11 + c) % 256; }});
  WriteFile("set/a/good.png", red);
  WriteFile("set/a/short.jpg", noisy.substr(0, noisy.size() / 2));
  WriteFile("set/b/good.jpg", blue);
  WriteFile("set/b/short.png", red.substr(0, red.size() - 20));
  WriteFile("set/b/text.jpg", "<html>");
  EXPECT_TRUE(Refuses([&] { Open(At("set")); },
                      {"3 of the 5 images", "skip_broken", "set/a/short.jpg: this JPEG is damaged",
                       "set/b/short.png: this PNG is damaged", "set/b/text.jpg: this is no JPEG"}));
  const Data rest = Open(At("set", "[3, 1, 1]", "image_conf { skip_broken: true }"));
  EXPECT_THAT(Everything(rest), Pointwise(FloatNear(1), Floats{200, 0, 0, 0, 0, 200, 0, 1}));
  EXPECT_TRUE(
      Says(rest->info().notices.at(0), {"3 of the 5 images cannot be read, and are left out"}));
}

TEST_F(ImageFiles, AListReadsTheSameHoweverItWasSaved) {
  WriteFile("in/my photos/a, b.png", red);
  WriteFile("in/c.jpg", blue);
  const auto read = [](const std::string& list) {
    WriteFile("in/list", list);
    return Open(At("in/list"));
  };
  const std::string clean = "my photos/a, b.png tabby cat\nc.jpg dog\n";
  const Floats expected = Everything(read(clean));
  EXPECT_EQ(read(clean)->info().labels.class_names, (Strings{"dog", "tabby cat"}));
  for (const std::string& list :
       Strings{"\xEF\xBB\xBFmy photos/a, b.png tabby cat  \r\n\r\nc.jpg\tdog",
               "file,label\n\"my photos/a, b.png\",\"tabby cat\"\n# more\nc.jpg,dog\n,\n",
               "split;file;Label\nval;my photos/a, b.png;tabby cat\ntrain;c.jpg;dog\n",
               "kind\tfile\ntabby cat\tmy photos/a, b.png\ndog\tc.jpg\n",
               "my photos\\a, b.png;tabby cat\rc.jpg;dog\r"})
    EXPECT_EQ(Everything(read(list)), expected) << list;
  EXPECT_EQ(read("c.jpg 3.6 -1\nc.jpg 2 0\n")->info().labels.values, (Floats{3.6F, -1, 2, 0}));
  EXPECT_TRUE(Refuses([&] { read("c.jpg 1\ngone.jpg 2\n"); },
                      {"in/list:2: in/gone.jpg: there is no such file"}));
  EXPECT_TRUE(
      Refuses([&] { read("file,kind,split\nc.jpg,dog,val\n"); }, {"in/list:2", "several columns"}));
  EXPECT_TRUE(Refuses([&] { read("c.jpg 1\nc.jpg\n"); }, {"in/list:2", "no label"}));
  EXPECT_TRUE(Refuses([&] { read("c.jpg 1\nwhat\n"); }, {"in/list:2: \"what\" names no image"}));
}

TEST_F(ImageFiles, OtherDataIsFramedAndNumberedAsTrainingsIs) {
  WriteFile("train/1/a.png", Png({8, 8, 1, [](int y, int x, int) { return y * y + 20 * x; }}));
  WriteFile("train/2/b.png", red);
  DataCatalog catalog;
  const Data train =
      catalog.Open(Input(At("train", "[3, 2, 2]", "image_conf { resize: 4 } include: kTrain")));
  WriteFile("good", "train/1/a.png 1\ntrain/2/b.png 2\n");
  EXPECT_EQ(Everything(catalog.Open(
                Input(At("good", "[3, 2, 2]", "image_conf { skip_broken: true } include: kTest")))),
            Everything(train));
  WriteFile("stray", "train/1/a.png 1\ntrain/2/b.png 0\n");
  EXPECT_TRUE(Refuses([&] { catalog.Open(Input(At("stray") + "include: kTest")); },
                      {"stray:2", "\"0\" is not one of"}));
}

TEST_F(ImageFiles, WithoutRoomInTheCacheTheyAreReadAgainToTheSameBits) {
  WriteFile("set/a/1.jpg",
            Jpeg({64, 80, 3, [](int y, int x, int c) { return (y * 7 + x * 3 + c * 50) % 256; }}));
  const Data cached = Open(At("set", "[3, 5, 5]"));
  const Data streamed = Open(At("set", "[3, 5, 5]", "image_conf { cache_mib: 0 }"));
  const Floats expected = Everything(cached);
  EXPECT_EQ(Everything(streamed), expected);
  fs::remove("set/a/1.jpg");
  EXPECT_EQ(Everything(cached), expected);
  EXPECT_TRUE(Refuses([&] { Everything(streamed); }, {"set/a/1.jpg"}));
}

class Augmentation : public ImageFiles {
 protected:
  /// The first image in so many epochs.
  static std::vector<Floats> Epochs(const std::string& conf, int count,
                                    const std::string& shape = "[1, 4, 4]", uint64_t seed = 0) {
    const Data data =
        Open(At("set", shape, "augment_conf { " + conf + " }"), Purpose::kTraining, seed);
    std::vector<Floats> epochs(count);
    for (int epoch = 0; epoch < count; ++epoch)
      epochs[epoch] = data::ReadFloats(*data, epoch * data->info().size);
    return epochs;
  }
  static std::set<Floats> Kinds(const std::vector<Floats>& epochs) {
    return {epochs.begin(), epochs.end()};
  }
};

TEST_F(Augmentation, CropsAndFlipsMoveWholePixels) {
  WriteFile("set/a/1.png", Png({2, 2, 1, [](int y, int x, int) { return 1 + 2 * y + x; }}));
  EXPECT_EQ(Kinds(Epochs("mirror: true", 30, "[1, 2, 2]")),
            (std::set<Floats>{{1, 2, 3, 4}, {2, 1, 4, 3}}));
  const std::set<Floats> shifted = Kinds(Epochs("crop_padding: 1", 200, "[1, 2, 2]"));
  EXPECT_EQ(shifted.size(), 9U);
  for (const Floats& each : {Floats{1, 2, 3, 4}, {0, 0, 0, 1}, {4, 0, 0, 0}, {2, 0, 4, 0}})
    EXPECT_TRUE(shifted.contains(each));
  EXPECT_EQ(Kinds(Epochs("crop_padding: 0", 30, "[1, 1, 2]")), (std::set<Floats>{{1, 2}, {3, 4}}));
}

TEST_F(Augmentation, EachKindKeepsToItsRange) {
  WriteFile("set/a/1.png", Png(ramp));
  const Floats plain = Epochs("", 1).front();
  for (const Floats& cut : Epochs("min_crop_area: 0.25", 50)) {
    EXPECT_TRUE(cut.front() >= 10 && cut.back() <= 160 && cut.back() - cut.front() > 50);
    EXPECT_TRUE(std::is_sorted(cut.begin(), cut.begin() + 4));
  }
  EXPECT_GT(Kinds(Epochs("min_crop_area: 0.25", 50)).size(), 40U);
  const std::set<Floats> lit = Kinds(Epochs("brightness: 0.5", 100));
  EXPECT_TRUE(lit.begin()->back() >= 80 && lit.begin()->back() < 90 && lit.rbegin()->back() > 230 &&
              lit.rbegin()->back() <= 240);
  for (const Floats& each : Epochs("contrast: 0.1", 20))
    EXPECT_NEAR(std::accumulate(each.begin(), each.end(), 0.0) / 16, 85, 0.5);
  EXPECT_GT(Kinds(Epochs("contrast: 0.1", 20)).size(), 5U);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(Epochs("erase_ratio: 0.25", 400), plain)), 300,
              30);
  for (const Floats& each : Epochs("erase_ratio: 1", 20))
    EXPECT_TRUE(std::ranges::count(each, 85) >= 1 && std::ranges::count(each, 85) <= 8);

  WriteFile("set/a/1.png", Png(Drawing::Plain(1, 1, {150, 100, 50})));
  const std::set<Floats> tints = Kinds(Epochs("saturation: 0.9", 20, "[3, 1, 1]"));
  EXPECT_GT(tints.size(), 10U);
  for (const Floats& rgb : tints)
    EXPECT_NEAR(0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2], 109.25, 0.5);
  EXPECT_TRUE(Refuses([&] { Epochs("saturation: 0.5", 1); }, {"saturation needs 3 channels"}));
}

TEST_F(Augmentation, MixupKeepsTheShareOfABetaDistribution) {
  WriteFile("set/a/1.png", Png(Drawing::Plain(1, 1, {250})));
  WriteFile("set/b/1.png", Png(Drawing::Plain(1, 1, {0})));
  for (const double alpha : {0.2, 2.0}) {
    double mean = 0;
    for (const Floats& each : Epochs(fmt::format("mixup: {}", alpha), 4000, "[1, 1, 1]"))
      mean += each[0] / 250 / 4000;
    EXPECT_NEAR(mean, 0.5 + 0.5 * (alpha + 1) / (2 * alpha + 1),
                0.015);  // Every other partner is itself.
  }
}

TEST_F(Augmentation, OnlyTheSeedTheEpochAndTheSampleDecide) {
  for (int i = 0; i < 5; ++i) WriteFile(fmt::format("set/a/{}.png", i), Png(ramp));
  const std::string input = At("set", "[1, 4, 4]", "augment_conf { min_crop_area: 0.3 mixup: 1 }");
  const Data data = Open(input, Purpose::kTraining);
  const auto batch = [&](int64_t position, int threads) {
    return data::Loader(data, {.batch_size = 5, .threads = threads}).Get(position).samples;
  };
  EXPECT_EQ(batch(5, 1), batch(5, 3));
  EXPECT_NE(batch(5, 1), batch(10, 1)) << "even without shuffling";
  EXPECT_NE(Everything(data), Everything(Open(input, Purpose::kTraining, 1)));
  EXPECT_EQ(Everything(Open(input)), Everything(Open(At("set", "[1, 4, 4]"))))
      << "evaluation sees them as they are";
}

TEST(Resampling, AWindowOfWholePixelsIsCutOutUnchanged) {
  for (const int64_t channels : {1, 3, 4}) {
    io::Image image(9, 11, channels, false);
    for (size_t i = 0; i < image.bytes.size(); ++i) image.bytes[i] = static_cast<uint8_t>(i * 37);
    // The second window reaches beyond the right edge, where all is 0.
    for (const int64_t left : {3, 6}) {
      const data::Picture cut =
          data::Resample(image, {{2, static_cast<double>(left), 5, 8}, 5, 8, true});
      for (int64_t i = 0; i < channels * 40; ++i) {
        const int64_t x = left + i % 8;
        ASSERT_EQ(cut.values[i],
                  x < 11 ? image.bytes[((2 + i / 8 % 5) * 11 + x) * channels + i / 40] : 0)
            << i;
      }
    }
  }
}

}  // namespace
}  // namespace singa::test
