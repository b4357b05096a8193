#include "data/hold_out.h"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "data/opening.h"
#include "support/pictures.h"

namespace singa::test {
namespace {

using Contents = std::vector<uint64_t>;

Contents Range(uint64_t first, size_t count) {
  Contents contents(count);
  std::iota(contents.begin(), contents.end(), first);
  return contents;
}

std::multiset<uint64_t> Held(const Contents& contents, double fraction, ValidationSplitProto& split,
                             const std::vector<float>& classes = {}) {
  const std::vector<bool> held_out = data::ChooseHeldOut(contents, classes, fraction, split);
  std::multiset<uint64_t> held;
  for (size_t i = 0; i < contents.size(); ++i) {
    if (held_out[i]) held.insert(contents[i]);
  }
  return held;
}

std::multiset<uint64_t> Held(const Contents& contents, double fraction, uint64_t seed = 0) {
  ValidationSplitProto split;
  split.set_seed(seed);
  return Held(contents, fraction, split);
}

TEST(HoldOut, TakesAboutTheFractionAndAnotherSeedOthers) {
  const Contents contents = Range(0, 10000);
  // The standard deviation is 40.
  EXPECT_NEAR(static_cast<double>(Held(contents, 0.2).size()), 2000, 160);
  EXPECT_NE(Held(contents, 0.2), Held(contents, 0.2, 1));
}

TEST(HoldOut, AddingRemovingOrSortingSamplesMovesNoOther) {
  std::multiset<uint64_t> before = Held(Range(0, 300), 0.2);
  Contents changed = Range(50, 400);
  std::ranges::reverse(changed);
  std::multiset<uint64_t> after = Held(changed, 0.2);
  std::erase_if(before, [](uint64_t content) { return content < 50; });
  std::erase_if(after, [](uint64_t content) { return content >= 300; });
  EXPECT_GT(before.size(), 30U);
  EXPECT_EQ(before, after);
}

TEST(HoldOut, DuplicatesStayTogetherWhateverTheirLabels) {
  Contents contents;
  std::vector<float> classes;
  for (int i = 0; i < 300; ++i) {
    contents.push_back(i % 100);
    classes.push_back(i < 100 ? 0 : 1);
  }
  ValidationSplitProto split;
  const std::multiset<uint64_t> held = Held(contents, 0.3, split, classes);
  ASSERT_FALSE(held.empty());
  for (const uint64_t content : held) EXPECT_EQ(held.count(content), 3U);
}

TEST(HoldOut, ASampleThatIsMostOfTheDataIsTrainedOn) {
  Contents contents = Range(0, 40);
  contents.resize(100, 7);
  for (uint64_t seed = 0; seed < 30; ++seed) EXPECT_FALSE(Held(contents, 0.3, seed).contains(7));
}

TEST(HoldOut, EveryClassTrainsAndValidationIsNeverEmptyAndBothHoldWhenDataIsAdded) {
  for (const double fraction : {0.001, 0.5, 0.999}) {
    for (uint64_t seed = 0; seed < 30; ++seed) {
      ValidationSplitProto split;
      split.set_seed(seed);
      std::vector<float> classes = {0, 1, 2, 2};
      const std::multiset<uint64_t> held = Held(Range(0, 4), fraction, split, classes);
      ASSERT_EQ(held.size(), 1U);
      EXPECT_GE(*held.begin(), 2U);

      const std::string stored = split.SerializeAsString();
      EXPECT_EQ(Held(Range(0, 4), fraction, split, classes), held);
      EXPECT_EQ(split.SerializeAsString(), stored);

      for (int i = 4; i < 3000; ++i) classes.push_back(static_cast<float>(i % 3));
      std::multiset<uint64_t> later = Held(Range(0, 3000), fraction, split, classes);
      std::erase_if(later, [](uint64_t content) { return content >= 4; });
      EXPECT_EQ(later, held) << fraction << " " << seed;
    }
  }
}

TEST(HoldOut, ANewSplitValidatesEveryClassAndAStoredOneStaysAsItIs) {
  std::vector<float> classes(200, 0);
  classes[0] = classes[1] = classes[2] = 1;
  classes[3] = 2;
  int unlucky = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    ValidationSplitProto split;
    split.set_seed(seed);
    ValidationSplitProto stored = split;
    const std::multiset<uint64_t> held = Held(Range(0, 200), 0.1, split, classes);
    EXPECT_LT(*held.begin(), 3U);
    EXPECT_FALSE(held.contains(3));
    EXPECT_EQ(Held(Range(0, 200), 0.1, split, classes), held);

    if (*Held(Range(0, 200), 0.1, stored).begin() <= 3) continue;
    ++unlucky;
    EXPECT_GT(*Held(Range(0, 200), 0.1, stored, classes).begin(), 3U);
  }
  EXPECT_GT(unlucky, 10);
}

TEST(HoldOut, ManyTinyClassesAtMostDoubleTheFraction) {
  std::vector<float> classes(2000);
  for (int i = 0; i < 2000; ++i) classes[i] = static_cast<float>(i % 1000);
  ValidationSplitProto split;
  EXPECT_NEAR(static_cast<double>(Held(Range(0, 2000), 0.1, split, classes).size()), 400, 60);
}

TEST(HoldOut, ALargerFractionIsRefusedOnlyOnDataThatWasTrainedOn) {
  for (const double first : {0.0, 0.1}) {
    ValidationSplitProto split;
    Held(Range(0, 200), first, split);
    EXPECT_TRUE(Refuses([&] { Held(Range(1, 250), 0.3, split); }, {"has been trained on"}));
    EXPECT_FALSE(Held(Range(1000, 200), 0.3, split).empty());
  }
}

TEST(HoldOut, ASplitByPositionRefusesDataThatHasChanged) {
  ValidationSplitProto split;
  split.set_by_position(true);
  EXPECT_EQ(Held(Range(0, 20), 0.25, split).size(), 5U);
  EXPECT_EQ(Held(Range(0, 20), 0.25, split).size(), 5U);
  EXPECT_TRUE(Refuses([&] { Held(Range(1, 20), 0.25, split); }, {"by their positions"}));
}

class HeldOutFiles : public Opening {
 protected:
  /// The labels, which here tell the samples apart.
  static std::multiset<float> HeldLabels(const std::string& input) {
    const Data held = Open(input, Purpose::kValidation);
    return {held->info().labels.values.begin(), held->info().labels.values.end()};
  }
};

TEST_F(HeldOutFiles, APhotoKeepsItsSideUnderAnotherNameAndShape) {
  const auto held = [](const std::string& folder, int side, bool backwards) {
    std::string list;
    for (int i = 0; i < 40; ++i) {
      const int photo = backwards ? 39 - i : i;
      WriteFile(fmt::format("{}/{}.png", folder, i), Png(Drawing::Plain(6, 6, {photo, 9, 9})));
      list += fmt::format("{}.png {}.5\n", i, photo);
    }
    WriteFile(folder + "/list", list);
    return HeldLabels(
        fmt::format("type: kImageInput store_conf {{ path: '{0}/list' shape: [3, {1}, {1}] "
                    "validation_fraction: 0.3 }}",
                    folder, side));
  };
  EXPECT_EQ(held("a", 6, false), held("b", 4, true));
}

TEST_F(HeldOutFiles, APhotoThatIsSavedAgainStaysWithItsOriginal) {
  std::string list;
  for (int i = 0; i < 40; ++i) {
    WriteFile(fmt::format("{}a.png", i), Png(Drawing::Plain(6, 6, {i})));
    WriteFile(fmt::format("{}b.png", i), Png(Drawing::Plain(6, 6, {i}), 8, {}, true));
    WriteFile(fmt::format("{}c.png", i), Png(Drawing::Plain(6, 6, {i, i, i, 255})));
    list += fmt::format("{0}a.png {0}.5\n{0}b.png {0}.5\n{0}c.png {0}.5\n", i);
  }
  WriteFile("list", list);
  const std::multiset<float> held =
      HeldLabels("type: kImageInput store_conf { path: 'list' validation_fraction: 0.3 }");
  EXPECT_GT(held.size(), 12U);
  for (const float photo : held) EXPECT_EQ(held.count(photo), 3U) << photo;
}

TEST_F(HeldOutFiles, ARowKeepsItsSideHoweverItsTableIsSaved) {
  std::string plain = "id,x,place,y\n";
  std::string other;
  for (int i = 0; i < 60; ++i) {
    plain += fmt::format("{},{}.5,{},{}\n", i, i, i % 5 == 0 ? "" : "Rome", i);
    other.insert(0, fmt::format("{};{};{},50;{}\n", i % 5 == 0 ? "NA" : "Rome", i, i, 59 - i));
  }
  WriteFile("a.csv", plain);
  WriteFile("b.csv", "place;y;x;id\n" + other);
  const auto held = [](const char* file) {
    return HeldLabels(
        fmt::format("type: kTableInput store_conf {{ path: '{}' validation_fraction: 0.3 }} "
                    "table_conf {{ target: 'y' ignore: 'id' target_scale {{ name: 'y' }} }}",
                    file));
  };
  EXPECT_EQ(held("a.csv"), held("b.csv"));
}

TEST_F(HeldOutFiles, ASourceThatChangesItsSamplesCannotBeSplit) {
  class Restless final : public DataSource {
   public:
    Info Open() override { return {.size = 10, .sample = {1}}; }
    void ReadSample(int64_t /*index*/, std::span<float> values) const override {
      values[0] = ++count_;
    }

   private:
    mutable float count_ = 0;
  };
  const LayerProto input = Input("type: kUserInput store_conf { validation_fraction: 0.5 }");
  DataCatalog catalog;
  catalog.Provide(input, data::OpenSource(std::make_shared<Restless>(), "the source"));
  EXPECT_TRUE(Refuses([&] { catalog.Open(input, Purpose::kTraining); },
                      {"the source: row 1 changes", "include: kVal"}));
}

}  // namespace
}  // namespace singa::test
