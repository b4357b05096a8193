// From the columns of a table to samples, labels and splits.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "tables/tables.h"

namespace singa::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

TEST_F(Tables, NumbersAreScaledCategoriesSpreadAndBlanksMarked) {
  const Data data = Open(At(clean));
  EXPECT_EQ(Everything(data), (Floats{1, 0, -1, 0, 0, 1, 1, 0, 0, 1, 0, 1, /* labels */ 1, 0, 1}));
  EXPECT_EQ(data->info().labels.class_names, (Strings{"a", "b"}));
  EXPECT_EQ(data->info().remarks, (Strings{"column \"place\": 2 categories (Köln, Rome)",
                                           "column \"size\": numbers, 2.5 +- 1; 1 missing"}));
  EXPECT_EQ(Everything(Open(At("x,kind\n0.1,a\n0.1,b\n0.1,b\n"))), (Floats{0, 0, 0, 0, 1, 1}))
      << "a constant column";
}

TEST_F(Tables, OnlyNumbersThatTrainingCouldNotHaveGetANotice) {
  std::string skewed = "x,kind\n";
  for (int i = 0; i < 500; ++i)
    skewed += fmt::format("{},{}\n", i == 7 ? 400000 : i % 50, "ab"[i % 2]);
  EXPECT_EQ(Open(At(skewed))->info().notices, Strings{});
  const std::string fitted =
      "target: 'kind' feature { name: 'x' mean: 4200 std: 800 may_be_missing: false }";
  EXPECT_TRUE(Says(Open(At("x,kind\n3.75,a\n4.1,b\n", fitted))->info().notices.at(0),
                   {"far from training's 4200 +- 800", "3.75"}));
  EXPECT_TRUE(Says(Open(At("x,kind\n,a\n4100,b\n", fitted))->info().notices.at(0),
                   {"in 1 row, \"x\" is missing, as it never was"}));
  const std::string others = "x,kind\n3750,a\n4100,a\n4400,a\n";
  EXPECT_EQ(Open(At(others, fitted))->info().notices, Strings{});
  const std::string by_position = "validation_fraction: 0.3 validation_split { by_position: true }";
  EXPECT_TRUE(Refuses([&] { Open(At(others, fitted, by_position), Purpose::kValidation); },
                      {"chosen by their positions"}));
}

TEST_F(Tables, NoClassLosesItsLastSampleHoweverManyThereAre) {
  const Data held = Open(
      At("x,kind\n1,a\n2,b\n3,c\n4,d\n5,e\n6,e\n", "target: 'kind'", "validation_fraction: 0.5"),
      Purpose::kValidation);
  EXPECT_EQ(held->info().labels.values, Floats{4});
}

TEST_F(Tables, RealTargetsAreScaledAndRowsWithoutThemAreCounted) {
  const Data data = Open(At("x,y,z\n1,3.6,0\n2,NA,0\n3,5.6,1\n", "target: ['y', 'z']"));
  EXPECT_THAT(data->info().labels.values, Pointwise(FloatNear(1e-6), Floats{-1, 0, 1, 1}));
  EXPECT_EQ(data->info().notices, Strings{"t.csv: rows without a target are left out, on line 3"});
  EXPECT_EQ(Open(At("x,y\n1,10\n2,9\n", "target: 'y' categorical: 'y'"))->info().labels.class_names,
            (Strings{"9", "10"}));
}

TEST_F(Tables, OtherDataIsMatchedByNameToWhatTrainingFitted) {
  DataCatalog catalog;
  catalog.Open(Input(At(clean) + "include: kTrain"));
  const Data test = catalog.Open(
      Input(At("note,kind,place,size\nx,b,Oslo,12.5\n", "", "", "test.csv") + "include: kTest"));
  EXPECT_EQ(Everything(test), (Floats{0, 0, 10, 0, /* label */ 1}));
  EXPECT_TRUE(Says(test->info().notices.at(0),
                   {"\"place\" has a category that training has not seen", "Oslo"}));
  EXPECT_TRUE(Refuses(
      [&] { catalog.Open(Input(At("kind,size\nb,1\n", "", "", "a.csv") + "include: kTest")); },
      {"a.csv: there is no column \"place\""}));
  EXPECT_TRUE(Refuses(
      [&] {
        catalog.Open(Input(At("kind,place,size\nc,Rome,1\n", "", "", "b.csv") + "include: kTest"));
      },
      {"b.csv:2: \"c\" is not one of"}));
}

TEST_F(Tables, TheValidationPartIsSeededAndNeverFitted) {
  std::string content = "x,kind\n";
  for (int i = 0; i < 101; ++i)
    content += fmt::format("{},{}\n", i * i, i == 100 ? "rare" : (i < 20 ? "few" : "many"));
  const std::string input = At(content, "target: 'kind'", "validation_fraction: 0.25");
  const auto lines = [](const Data& data) {
    std::set<std::string> all;
    for (int64_t i = 0; i < data->info().size; ++i) all.insert(data->Locate(i));
    return all;
  };
  const Data train = Open(input, Purpose::kTraining);
  const Data held = Open(input, Purpose::kValidation);
  EXPECT_EQ(std::ranges::count(held->info().labels.values, 2), 0);
  std::set<std::string> both = lines(train);
  both.merge(lines(held));
  EXPECT_EQ(both.size(), 101U);
  EXPECT_EQ(train->info().size + held->info().size, 101);
  EXPECT_EQ(lines(held), lines(Open(input, Purpose::kValidation)));
  EXPECT_NE(lines(held), lines(Open(input, Purpose::kValidation, 1)));

  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < train->info().size; ++i) {
    const double x = data::ReadFloats(*train, i).front();
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum, 0, 1e-4);
  EXPECT_NEAR(squares, static_cast<double>(train->info().size), 1e-4);
  EXPECT_TRUE(
      Refuses([&] { Open(At("x,kind\n1,a\n2,b\n", "target: 'kind'", "validation_fraction: 0.5")); },
              {"leaves none for validation"}));
}

TEST_F(Tables, AnEmbeddedRowHasPositionsAmongKnotsAndIds) {
  const Data data = Open(At("x,shop,kind\n15,b,a\n,new,b\n99,,a\n", R"(target: 'kind' embedded: true
      feature { name: 'shop' category: ['a', 'b'] as_id: true }
      feature { name: 'x' mean: 10 std: 10 knot: [-1, 0, 2] may_be_missing: true })"));
  EXPECT_THAT(Everything(data),
              Pointwise(FloatNear(1e-6), Floats{0, 0.5, 1.25, 3, 1, 0, 1, 1, 0,
                                                4 + std::log1p(4.9F), 2, 0, 0, 1, 0}));
}

TEST_F(Tables, ADateGivesItsCalendarAndATrend) {
  std::string content = "day,kind\n";
  for (int day = 1; day <= 21; ++day)
    content += fmt::format("2024-01-{:02},{}\n", day, "ab"[day % 2]);
  const Data data = Open(At(content));
  EXPECT_EQ(data->info().remarks, Strings{"column \"day\": dates or times, as trend, weekday"});
  // The 11th is in the middle, and a Thursday.
  EXPECT_THAT(data::ReadFloats(*data, 10),
              Pointwise(FloatNear(1e-6), Floats{0, 0, 0, 0, 1, 0, 0, 0}));
  EXPECT_NEAR(data::ReadFloats(*data, 20)[0], 10 / std::sqrt(440 / 12.0), 1e-5);
}

class Splits : public Tables {
 protected:
  /// Line i + 2 has x = i, the group i / 5 and the time 99 - i.
  static std::string Rows(const std::string& conf, const std::string& store) {
    std::string content = "x,who,when,kind\n";
    for (int i = 0; i < 100; ++i)
      content += fmt::format("{},p{},{},{}\n", i, i / 5, 99 - i, i % 4 == 0 ? 'a' : 'b');
    return At(content, "target: 'kind' ignore: 'who' " + conf, store);
  }

  static std::set<int> RowsOf(const Data& data) {
    std::set<int> rows;
    for (int64_t i = 0; i < data->info().size; ++i)
      rows.insert(std::stoi(Split(data->Locate(i), ':').back()) - 2);
    return rows;
  }
};

TEST_F(Splits, AGroupStaysOnOneSide) {
  const std::set<int> held =
      RowsOf(Open(Rows("group: 'who'", "validation_fraction: 0.3"), Purpose::kValidation));
  ASSERT_GT(held.size(), 5U);
  for (const int row : held)
    EXPECT_TRUE(held.contains(row / 5 * 5) && held.contains(row / 5 * 5 + 4)) << row;
  EXPECT_TRUE(Refuses([] { Open(Rows("group: 'whom'", "validation_fraction: 0.3")); },
                      {"no column \"whom\""}));
}

TEST_F(Splits, TheLatestRowsAreHeldOutAndNeverFitted) {
  const std::string input = Rows("time: 'when'", "validation_fraction: 0.1");
  EXPECT_EQ(RowsOf(Open(input, Purpose::kValidation)), (std::set{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_TRUE(Says(Open(input)->info().remarks.back(), {"\"x\": numbers, 54.5 +-"}));
  const std::string later = "validation_fraction: 0.5 validation_split { trained_until: 97 }";
  EXPECT_EQ(RowsOf(Open(Rows("time: 'when'", later), Purpose::kValidation)), (std::set{0, 1}));
}

TEST_F(Splits, FoldsCoverEachRowOnceWithTheirShareOfEachClass) {
  std::multiset<int> tested;
  for (int number = 1; number <= 5; ++number) {
    const std::string fold = fmt::format("fold {{ count: 5 number: {} }}", number);
    const Data test = Open(Rows("", fold) + "include: kTest");
    EXPECT_EQ(test->info().size, 20);
    EXPECT_EQ(std::ranges::count(test->info().labels.values, 0), 5);
    std::set<int> all = RowsOf(Open(Rows("", fold), Purpose::kTraining));
    EXPECT_EQ(all.size(), 80U);
    for (const int row : RowsOf(test)) all.insert(*tested.insert(row));
    EXPECT_EQ(all.size(), 100U);
  }
  EXPECT_EQ(std::set(tested.begin(), tested.end()).size(), 100U);
}

TEST_F(Splits, AFoldByTimeIsPredictedFromTheRowsBeforeIt) {
  const std::string input = Rows("time: 'when'", "fold { count: 4 number: 2 }");
  const std::set<int> trained = RowsOf(Open(input, Purpose::kTraining));
  const std::set<int> tested = RowsOf(Open(input + "include: kTest"));
  EXPECT_EQ((std::vector{*trained.begin(), *trained.rbegin(), *tested.begin(), *tested.rbegin()}),
            (std::vector{60, 99, 40, 59}));
}

TEST_F(Tables, PlainCsvRefusesANumberWithTwoSigns) {
  WriteFile("n.csv", "0,+5\n1,+-5\n");
  EXPECT_TRUE(Refuses([] { data::OpenCsv("n.csv", {}); },
                      {"n.csv: row 2, column 2: \"+-5\" is not a finite number"}));
}

}  // namespace
}  // namespace singa::test
