#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "data/opening.h"

namespace singa::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class Tables : public Opening {
 protected:
  static std::string At(const std::string& content, const std::string& conf = "target: 'kind'",
                        const std::string& store = "", const std::string& file = "t.csv") {
    WriteFile(file, content);
    return fmt::format("type: kTableInput store_conf {{ path: '{}' {} }} table_conf {{ {} }}", file,
                       store, conf);
  }

  const std::string clean = "size,place,kind\n1.5,Köln,b\n3.5,Rome,a\n,Rome,b\n";
};

TEST_F(Tables, NumbersAreScaledCategoriesSpreadAndBlanksFilled) {
  const Data data = Open(At(clean));
  EXPECT_EQ(Everything(data), (Floats{1, 0, -1, 0, 1, 1, 0, 1, 0, /* labels */ 1, 0, 1}));
  EXPECT_EQ(data->info().labels.class_names, (Strings{"a", "b"}));
  EXPECT_EQ(data->info().remarks, (Strings{"column \"place\": 2 categories (Köln, Rome)",
                                           "column \"size\": numbers, 2.5 +- 1; 1 missing"}));
  EXPECT_EQ(Everything(Open(At("x,kind\n0.1,a\n0.1,b\n0.1,b\n"))), (Floats{0, 0, 0, 0, 1, 1}))
      << "a constant column";
}

TEST_F(Tables, ItReadsTheSameHoweverItWasSaved) {
  const Floats expected = Everything(Open(At(clean)));
  std::string utf16 = "\xFF\xFE";
  for (const char letter :
       std::string("size\tplace\tkind\r\n1.5\tK\xF6ln\tb\r\n3.5\tRome\ta\r\n\tRome\tb\r\n"))
    utf16 += {letter, '\0'};
  EXPECT_EQ(Everything(Open(At(utf16, "target: 'kind'", "encoding: 'UTF-16'"))), expected);
  for (const std::string& saved :
       Strings{"\xEF\xBB\xBFsize,place,kind\r\n1.5,Köln,b\r\n\r\n3.5,Rome,a\r\nNA,Rome,b",
               "size,place,kind\n1.5,Köln,b\n3.5,Rome,a\n#N/A,Rome,b\n",
               "size;place;kind\n1,5;Köln;b\n3,5;Rome;a\n;Rome;b\n",
               "sep=|\nsize|place|kind\n1.5|Köln|b\n3.5|Rome|a\n|Rome|b\n",
               "size,place,kind\n\"1,5\",Köln,b\n\"3,5\",Rome,a\n,Rome,b\n",
               "Field notes,,,\n,,,\nsize,place,kind,\n1.5,Köln,b,\n3.5,Rome,a,\n,Rome,b,\n,,,\n",
               "# by hand\nsize , place , kind\n 1.5 , \"Köln\" , b\n+35e-1, Rome, a\n , Rome, b\n",
               ("\"\",\"size\",\"place\",\"kind\"\n\"1\",1.5,\"Köln\",\"b\"\n\"2\",3.5,\"Rome\","
                "\"a\"\n\"3\",NA,\"Rome\",\"b\"\n"),
               "size\tplace\tkind\n1\t1.5\tKöln\tb\n2\t3.5\tRome\ta\n3\tNA\tRome\tb\n",
               "kind,place,size\rb,Köln,1.5\ra,Rome,3.5\rb,Rome,\r"}) {
    const Data data = Open(At(saved));
    EXPECT_EQ(Everything(data), expected) << saved;
    EXPECT_TRUE(Says(data->info().remarks.at(0), {"Köln"}));
  }
}

TEST_F(Tables, OneColumnMayHaveDecimalCommasAndALastOneNoName) {
  EXPECT_EQ(Everything(Open(
                At("x\n1,5\n2,5\n", "feature { name: 'x' mean: 0 std: 1 }", "has_label: false"))),
            (Floats{1.5, 2.5}));
  EXPECT_EQ(Everything(Open(At("x,kind,\n1,a,see below\n3,b,\n"))), (Floats{-1, 1, 0, 1}));
  EXPECT_TRUE(Refuses([&] { Open(At("x,kind,\n1,a,\n2,5,b,\n3,b,\n")); }, {"t.csv:3"}));
}

TEST_F(Tables, WhatLooksLikeASlipGetsANotice) {
  EXPECT_TRUE(Says(Open(At("x,kind\n1,Cat\n2,cat\n"))->info().notices.at(0),
                   {"\"Cat\" and \"cat\" look alike"}));
  EXPECT_TRUE(Says(
      Open(At("x,kind\n2,a\n2.0,b\n", "target: 'kind' categorical: 'x'"))->info().notices.at(0),
      {"the column \"x\": \"2\" and \"2.0\""}));
  const std::string fitted = "target: 'kind' feature { name: 'x' mean: 4200 std: 800 }";
  EXPECT_TRUE(Says(Open(At("x;kind\n3.750;a\n4.100;b\n", fitted))->info().notices.at(0),
                   {"far from training's 4200 +- 800", "\"3.750\""}));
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

TEST_F(Tables, AQuotedCellIsOneWhateverItHolds) {
  const Data data = Open(
      At("x,kind\n1,\"a, b\"\n2,\"say \"\"c\"\"\"\n3,\"two\r\nlines\"\n4,5\" disk\n5,\"\"\"\"\n"));
  EXPECT_EQ(data->info().labels.class_names,
            (Strings{"\"", "5\" disk", "a, b", "say \"c\"", "two\nlines"}));
  EXPECT_EQ(data->Locate(3), "t.csv:6");
}

TEST_F(Tables, WhatCannotBeReadIsNamedWithItsLine) {
  const auto refused = [](const std::string& content, const Strings& parts,
                          const std::string& conf = "target: 'kind'") {
    return Refuses([&] { Open(At(content, conf)); }, parts);
  };
  EXPECT_TRUE(refused("x,kind\n1,a\n2 kg,a\n3,b\n4,b\n1e99,b\n",
                      {"2 cells", "t.csv:3: \"2 kg\" in the column \"x\"", "t.csv:6"}));
  EXPECT_TRUE(refused("x,kind\n\"1,200\",a\n\"3,400\",b\n", {"t.csv:2: \"1,200\""}))
      << "it may be thousands";
  EXPECT_TRUE(
      refused("x;y;kind\n1,5;1.200;a\n2,5;3.400;b\n", {"decimal comma", "t.csv:2: \"1.200\""}));
  EXPECT_TRUE(
      refused("x,kind\n1,a\n2,a,c\n3,b\n", {"t.csv:3: this row has 3 cells", "line 1 has 2"}));
  EXPECT_TRUE(refused("x,y,kind\n1,2,a\n3,4,b\n5,6", {"t.csv:4: this row has 2 cells"}));
  EXPECT_TRUE(refused("x,kind\n1,\"a\n2,b\n", {"t.csv:2: a quote opens here"}));
  EXPECT_TRUE(refused("x,kind\n$1.50,a\n$2.50,b\n", {"t.csv:2: \"$1.50\""}));
  EXPECT_TRUE(refused("x,x,kind\n1,2,a\n", {"two columns are named \"x\""}));
  EXPECT_TRUE(refused("1,2\n3,4\n", {"t.csv:1", "add a header"}));
  EXPECT_TRUE(refused("x,Kind,KIND\n1,a,b\n", {"no column \"kind\"", "\"Kind\""}));
  EXPECT_TRUE(refused("x,kind\n", {"no rows"}));
  EXPECT_TRUE(refused("", {"empty"}));
  EXPECT_TRUE(refused("PK\x03\x04", {"save the table as CSV"}));
  EXPECT_TRUE(refused(clean, {"no column \"plaec\""}, "target: 'kind' ignore: 'plaec'"));
  EXPECT_TRUE(refused(clean, {"is a feature too"}, "target: 'size' feature { name: 'size' }"));
  EXPECT_TRUE(refused(clean, {"must be the only one"}, "target: ['kind', 'size']"));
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
  EXPECT_EQ(Everything(test), (Floats{0, 0, 10, /* label */ 1}));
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

TEST_F(Tables, PlainCsvRefusesANumberWithTwoSigns) {
  WriteFile("n.csv", "0,+5\n1,+-5\n");
  EXPECT_TRUE(Refuses([] { data::OpenCsv("n.csv", {}); },
                      {"n.csv: row 2, column 2: \"+-5\" is not a finite number"}));
}

}  // namespace
}  // namespace singa::test
