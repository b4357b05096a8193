#include <fmt/core.h>

#include <set>

#include "data/opening.h"
#include "support/arrays.h"
#include "support/pictures.h"

namespace singa::test {
namespace {

class Masks : public Opening {
 protected:
  static std::string At(const std::string& shape, const std::string& conf = "",
                        const std::string& more = "") {
    return fmt::format(
        "type: kImageInput store_conf {{ path: 'set' shape: {} }} mask_conf {{ {} }} {}", shape,
        conf, more);
  }
  static Drawing Row(const std::vector<int>& values, int channels = 1) {
    return {1, static_cast<int>(values.size()) / channels, channels,
            [=](int, int x, int c) { return values[x * channels + c]; }};
  }
  static Floats LabelsOf(const Data& data, int64_t index = 0) {
    Floats labels(data->info().labels.shape.elements());
    data->ReadLabels(index, labels);
    return labels;
  }
  /// Writes a picture of 1 by 4 for each mask.
  static Data With(const Strings& masks, const std::string& conf = "") {
    fs::remove_all("set");
    for (int i = 0; i < std::ssize(masks); ++i) {
      WriteFile(fmt::format("set/Images/p{}.png", i), Png(Row({1, 2, 3, i})));
      WriteFile(fmt::format("set/masks/P{}_mask.png", i), masks[i]);
    }
    return Open(At("[1, 1, 4]", conf));
  }
};

TEST_F(Masks, GreyIndexedAndColouredOnesGiveTheSameClasses) {
  const std::vector<std::pair<std::string, Strings>> kinds = {
      {Png(Row({0, 255, 128, 0})), {"0", "128", "255"}},
      {Png(Row({0, 700, 300, 0}), 16), {"0", "300", "700"}},
      {Png(Row({0, 2, 1, 0}), 2, {9, 9, 9, 200, 0, 0, 0, 9, 0}), {"0", "1", "2"}},
      {Png(Row({0, 2, 1, 0}), 8, {0, 0, 0, 0, 0, 0, 0, 0, 0}), {"0", "1", "2"}},
      {Png(Row({0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 0, 0}, 3)), {"#000000", "#0000ff", "#ff0000"}},
      {Png(Row({7, 0, 9, 255, 8, 255, 50, 0}, 2)), {"0", "8", "9"}}};
  for (const auto& [file, names] : kinds) {
    const Data data = With({file});
    EXPECT_EQ(data->info().labels.class_names, names);
    EXPECT_EQ(LabelsOf(data), (Floats{0, 2, 1, 0})) << names.back();
  }
}

TEST_F(Masks, PalettesThatDisagreeAreReadByTheirColours) {
  const Data data = With({Png(Row({0, 1, 1, 1}), 8, {0, 0, 0, 200, 0, 0}),
                          Png(Row({1, 0, 0, 0}), 8, {200, 0, 0, 0, 0, 0})});
  EXPECT_EQ(LabelsOf(data, 0), (Floats{0, 1, 1, 1}));
  EXPECT_EQ(LabelsOf(data, 1), (Floats{0, 1, 1, 1}));
}

TEST_F(Masks, WhiteBesideSmallNumbersIsIgnoredAndAnUnknownValueIsNamed) {
  const std::string mask = Png(Row({0, 1, 255, 2}));
  EXPECT_EQ(LabelsOf(With({mask})), (Floats{0, 1, -1, 2}));
  EXPECT_EQ(LabelsOf(With({mask}, "ignore: '1'")), (Floats{0, -1, 2, 1}));
  EXPECT_TRUE(Refuses([&] { With({mask}, "value: ['0', '1'] ignore: '255'"); },
                      {"P0_mask.png: it has the value 2"}));
  EXPECT_TRUE(Refuses([&] { With({mask}, "value: ['0', '#ff0000']"); }, {"is no number"}));
}

TEST_F(Masks, SmoothedOnesGiveTwoClassesOrAreRefused) {
  const auto open = [](const std::vector<int>& levels) {
    const Drawing bands{1, 10 * static_cast<int>(levels.size()), 1, [=](int, int x, int) {
                          const int before = levels[std::max(0, x / 10 - 1)];
                          return x % 10 < 3 ? before + (levels[x / 10] - before) * (x % 10 + 1) / 5
                                            : levels[x / 10];
                        }};
    WriteFile("set/images/a.png", Png(bands));
    WriteFile("set/ground_truth/a.png.png", Png(bands));
    return Open(At(fmt::format("[1, 1, {}]", bands.width)));
  };
  for (const int level : {255, 76}) {
    Floats expected(20, 1);
    std::fill_n(expected.begin(), 12, 0);
    EXPECT_EQ(LabelsOf(open({0, level})), expected);
  }
  EXPECT_TRUE(Refuses([&] { open({0, 128, 255}); }, {"only specks and outlines"}));
}

TEST_F(Masks, OneAndWhiteAreOneClassIfNoMaskHasBoth) {
  const Data data = With({Png(Row({0, 1, 1, 0})), Png(Row({0, 255, 255, 0})),
                          Png(Row({1, 0, 0, 1}), 8, {255, 255, 255, 0, 0, 0})});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(LabelsOf(data, i), (Floats{0, 1, 1, 0}));
  EXPECT_TRUE(
      Refuses([] { With({Png(Row({0, 1, 1, 0}))}, "threshold: 128"); }, {"below the threshold"}));
}

TEST_F(Masks, NoPictureOrMaskIsLostUnnamed) {
  With({Png(Row({0, 1, 0, 1}))});
  WriteFile("set/masks/stray.png", Png(Row({0})));
  EXPECT_TRUE(Says(Open(At("[1, 1, 4]"))->info().notices.at(0), {"no picture", "stray.png"}));
  WriteFile("set/Images/stray.png", Png(Row({0, 0})));
  WriteFile("set/Images/alone.png", Png(Row({0, 0})));
  EXPECT_TRUE(Refuses([&] { Open(At("[1, 1, 4]")); },
                      {"alone.png: it has no mask", "stray.png has 1 by 1"}));
}

TEST_F(Masks, TilesCoverEachPixelOnceAndPaddingIsIgnored) {
  WriteFile("set/images/a.png", Png(Row({10, 20, 30, 40, 50})));
  WriteFile("set/masks/a.png", Png(Row({0, 1, 1, 0, 1})));
  const Data tiles = Open(At("[1, 1, 3]", "tile_scale: 1"));
  EXPECT_EQ(Everything(tiles), (Floats{10, 20, 30, 40, 50, 0}));
  EXPECT_EQ(LabelsOf(tiles, 1), (Floats{0, 1, -1}));
  EXPECT_EQ(tiles->ContentHashes()[0], tiles->ContentHashes()[1]);
  EXPECT_EQ(LabelsOf(Open(At("[1, 1, 7]"))), (Floats{-1, 0, 1, 1, 0, 1, -1}));
  const uint64_t digest = tiles->Digest();
  WriteFile("set/masks/a.png", Png(Row({1, 1, 1, 0, 1})));
  EXPECT_NE(Open(At("[1, 1, 3]", "tile_scale: 1"))->Digest(), digest);
}

TEST_F(Masks, AugmentationMovesThePictureAndItsMaskTogether) {
  const auto label = [](int y, int x, int) { return (y * y + 2 * x + y * x) % 3; };
  WriteFile("set/images/a.png",
            Png({4, 6, 1, [&](int y, int x, int) { return 1 + label(y, x, 0); }}));
  WriteFile("set/masks/a.png", Png({4, 6, 1, label}));
  const std::string augment = "augment_conf { crop_padding: 1 mirror: true flip: true }";
  const Data files = Open(At("[1, 4, 6]", "", augment), Purpose::kTraining);
  WriteFile("x.npy", Npy("<f4", "1, 1, 4, 6", Bytes(Everything(Open(At("[1, 4, 6]"))))));
  const Data arrays =
      Open("type: kArrayInput store_conf { path: 'x.npy' label_path: 'x.npy' }" + augment,
           Purpose::kTraining);
  std::set<Floats> poses;
  for (int epoch = 0; epoch < 300; ++epoch) {
    Floats picture = data::ReadFloats(*files, epoch);
    for (float& value : picture) --value;
    ASSERT_EQ(LabelsOf(files, epoch), picture);
    ASSERT_EQ(LabelsOf(arrays, epoch), data::ReadFloats(*arrays, epoch));
    poses.insert(picture);
  }
  EXPECT_EQ(poses.size(), 36U);
}

}  // namespace
}  // namespace singa::test
