// What `singa init` makes of a table, and what its job then predicts.

#include <gmock/gmock.h>

#include "io/table/dates.h"
#include "onnx/file.h"
#include "singa/singa.h"
#include "support/arrays.h"
#include "support/pictures.h"
#include "tables/flow.h"

namespace singa::test {
namespace {

TEST_F(TableFlow, IdsAreLeftOutAndCodesAreCategories) {
  Save("t.csv", "patient_id,serial,booking,year,shop_id,site,y", 60, [](int i) {
    return fmt::format("{},{},{}{},{},{},here,{}", 7919 * i % 1009, 1000 + 3 * i + i % 2,
                       i % 4 == 0 ? "AB " : "", 31 * i % 97, 1950 + i, i % 4,
                       i < 30 ? "ill" : "well");
  });
  EXPECT_TRUE(
      Says(TryInit("t.csv --target y").out,
           {"patient_id, serial are ignored", "\"booking\" is ignored", "\"site\" is ignored",
            "column \"year\": numbers", "column \"shop_id\": 4 categories"}));
}

TEST_F(TableFlow, QuantitiesAreNotTakenForIdsOrCodes) {
  Save("t.csv", "sqft,lines_of_code,y", 60, [](int i) {
    return fmt::format("{},{},{}", 400 + 20 * i + i * i % 13, 7919 * i % 1009, i % 6 == 0 ? 1 : 2);
  });
  EXPECT_TRUE(
      Says(TryInit("t.csv --target y").out,
           {"\"sqft\": numbers", "\"lines_of_code\": numbers", "\"1\" is the rarer class"}));
}

TEST_F(TableFlow, NewRowsAreNeitherLostNorReadInAnotherScale) {
  Save("t.csv", "rate,size,y", 100,
       [](int i) { return fmt::format("{0}%,{1},{0}.5", 37 * i % 100, i % 7); });
  InitAndTrain("t.csv --target y", 25);
  const auto predict = [](const std::string& rows) {
    WriteFile("new.csv", "rate,size\n" + rows);
    return Singa("predict run new.csv");
  };
  EXPECT_EQ(predict("57,1\n0.5,2\n").out, predict("57%,1\n0.5%,2\n").out);
  EXPECT_EQ(predict("-,-\n57,1\n5,2\n").out, predict("57,1\n5,2\n").out);
  EXPECT_TRUE(Ended(predict("0.57,1\n0.05,2\n"), 2, {"new.csv:2", "or a fraction"}));
  const Outcome outcome = predict("tbd,\n57,1\n5,2\n");
  EXPECT_TRUE(Ended(outcome, 2, {"new.csv:2"}));
  EXPECT_EQ(Split(outcome.out).size(), 4U);
  const TableRow row = {{"rate", "0.57"}, {"size", "1"}};
  EXPECT_TRUE(Refuses([&] { Model::Load("run").PredictRows({&row, 1}); }, {"or a fraction"}));
  EXPECT_THAT(ExportOnnx("run", "net.onnx").inputs,
              testing::ElementsAre("rate: float64 [batch, 1]", "size: float64 [batch, 1]"));
}

TEST_F(TableFlow, InitAsksWhereTheTaskIsInDoubt) {
  Save("t.csv", "x,fault_class,rooms,price", 120,
       [](int i) { return fmt::format("{}.5,{},{},{}", i, i % 12 + 1, i % 8, 100 + i % 50); });
  EXPECT_TRUE(Says(TryInit("t.csv --target fault_class").out, {"12 classes", "--task regression"}));
  EXPECT_TRUE(Ended(TryInit("t.csv --target rooms"), 2, {"--task classes or --task regression"}));
  EXPECT_TRUE(Says(TryInit("t.csv --target rooms --task classes").out, {"8 classes"}));
  EXPECT_TRUE(Says(TryInit("t.csv --target rooms --task regression").out, {"1 real target"}));
  EXPECT_TRUE(Says(TryInit("t.csv --target price").out, {"1 real target"}));

  Save("t.csv", "x,region,grade", 60, [](int i) {
    return fmt::format("{}.5,{},{}", i, Strings{"EU", "NA", "SA"}[i % 3],
                       Strings{"good", "NA", "bad"}[i % 3]);
  });
  EXPECT_TRUE(Says(TryInit("t.csv --target region").out, {"3 classes: EU (20), NA (20), SA (20)"}));
  EXPECT_TRUE(
      Ended(TryInit("t.csv --target grade"), 2, {"a class or a missing value", "--missing NA"}));
  EXPECT_TRUE(Says(TryInit("t.csv --target grade --missing NA").out, {"2 classes"}));
}

TEST_F(TableFlow, InitsErrorsNameItsOwnOptions) {
  Save("t.csv", "area;y", 20,
       [](int i) { return fmt::format("{};{}", i % 2 == 0 ? "1.200" : "900", "ab"[i % 2]); });
  const Outcome outcome = TryInit("t.csv --target y");
  EXPECT_TRUE(Ended(outcome, 2, {"t.csv:2", "--decimal point or --decimal comma"}));
  EXPECT_FALSE(Says(outcome.err, {"table_conf"}));
  EXPECT_TRUE(Says(TryInit("t.csv --target y --decimal comma").out, {"numbers, 1050 +- 150"}));
  EXPECT_TRUE(Ended(TryInit("t.csv"), 2, {"--target", "area, y"}));
  EXPECT_TRUE(Ended(TryInit("t.csv --target y --horizon 3"), 2, {"--task forecast"}));
}

TEST_F(TableFlow, AFolderHasItsPartsAndAHeaderlessTableItsPlaces) {
  const auto row = [](int i) {
    return fmt::format("{},{}.25", i % 2 == 0 ? "long" : "round", i % 2 * 100 + i % 37);
  };
  Save("data/Train.csv", "y,x", 40, row);
  Save("data/test.csv", "x", 5, [](int i) { return std::to_string(i); });
  Save("data/val.csv", "y,x", 10, row);
  WriteFile("data/sample_submission.csv", "id,y\n1,long\n");
  EXPECT_TRUE(Says(TryInit("data --target y").out, {"val.csv is the validation data",
                                                    "test.csv is left out, as it has no labels"}));

  Save("bare.csv", row(0), 59, row);
  EXPECT_TRUE(Says(InitAndTrain("bare.csv --target first", 50), {"60 samples"}));
  WriteFile("new.csv", "110.5\n");
  EXPECT_TRUE(Says(Run("predict run new.csv"), {"new.csv,1,round,"}));
}

TEST_F(TableFlow, BlanksManyCategoriesDatesAndWordsAllCount) {
  constexpr double kNewYear = 1704067200;
  Save("t.csv", "gift,shop,day,note,y", 1500, [&](int i) {
    const bool gift = RandomUniform(1, i) < 0.5;
    const bool angry = RandomUniform(2, i) < 0.5;
    const auto shop = static_cast<int>(100 * RandomUniform(3, i));
    return fmt::format("{},s{},{},the {} said {} to me,{}", gift ? "1" : "", shop,
                       io::FormatTime(kNewYear + 86400 * (i % 98), false),
                       std::string(2 + i % 40, 'z'), angry ? "terrible" : "lovely",
                       (gift ? 10 : 0) + shop % 2 * 20 + (i % 7 >= 5 ? 40 : 0) + (angry ? 80 : 0));
  });
  EXPECT_TRUE(Says(InitAndTrain("t.csv --target y --task regression", 300),
                   {"\"shop\": 100 categories", "\"note\": free text"}));
  const std::vector<TableRow> rows = {
      {{"gift", ""}, {"shop", "s2"}, {"day", "2024-04-08"}, {"note", "the zzz said lovely to me"}},
      {{"Gift", "1.0"},
       {"shop", "S3"},
       {"day", "13 April 2024"},
       {"note", "the zzz said terrible to me"}}};
  EXPECT_THAT(Model::Load("run").PredictRows(rows),
              testing::Pointwise(testing::FloatNear(4), {0, 150}));
}

TEST_F(TableFlow, ABadRowKeepsItsPlaceAndMakesTheStatusTwo) {
  Save("t.csv", "area;rooms;y", 100,
       [](int i) { return fmt::format("{};{};{}", 200 + 29 * i % 97 * 30, i % 3, 29 * i % 97); });
  InitAndTrain("t.csv --target y --categorical rooms", 25);
  WriteFile("new.csv",
            "id;Area;rooms\n@a;900;2\n-b;big;1\n;;\n+1 5;2.500;1\n=c;900;2.0\nd;1;2;3\n");
  const Outcome outcome = Singa("predict run new.csv --keep id");
  EXPECT_TRUE(Ended(outcome, 2,
                    {"3 of its 6 rows", "new.csv:3: \"big\"", "new.csv:5: \"2.500\"",
                     "new.csv:7: this row has 4 cells", "\"area\" is missing, as it never was"}));
  const Strings lines = Split(outcome.out);
  ASSERT_EQ(lines.size(), 7U);
  EXPECT_EQ((Strings{lines[2], lines[4], lines[6]}),
            (Strings{"new.csv,2,-b,", "new.csv,4,+1 5,", "new.csv,6,d,"}));
  EXPECT_TRUE(lines[1].starts_with("new.csv,1,@a,") && lines[5].starts_with("new.csv,5,'=c,"))
      << outcome.out;
  EXPECT_NEAR(std::stod(Split(lines[1], ',').back()), std::stod(Split(lines[5], ',').back()), 1e-3);
  const Json json =
      Json::parse(Singa("predict run new.csv --json --decimal comma").out).at("predictions");
  EXPECT_TRUE(Says(json.at(1).at("error"), {"is no number"}));
  EXPECT_TRUE(json.at(3).contains("values"));
}

TEST_F(TableFlow, ALongFileIsPredictedInPartsThatKeepItsOrder) {
  const auto row = [](int i) { return fmt::format("{}.5,{}", i % 50, i % 50); };
  Save("t.csv", "x,y", 100, row);
  WriteFile("t.conf", R"(train_steps: 1 neuralnet {
      layer { type: kTableInput store_conf { path: "t.csv" batchsize: 32 } table_conf { target: "y" } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 1 } } layer { type: kMSELoss } })");
  Run("train t.conf -o run");
  Save("long.csv", "x,y", 1 << 16, row);
  std::vector<float> values;
  Model::Load("run").PredictFiles(std::array{fs::path("long.csv")}, [&](const Prediction& result) {
    values.push_back(result.values.front());
    ASSERT_EQ(result.row, std::ssize(values));
    ASSERT_NEAR(values.back(), values[(result.row - 1) % 50], 1e-4);
  });
  EXPECT_EQ(values.size(), 1U << 16);
}

TEST_F(TableFlow, TwoInputsTakeTheirFilesInOrder) {
  for (const std::string name : {"a", "b"})
    Save(name + ".csv", name + ",y", 8, [](int i) { return fmt::format("{0}.5,{0}.25", i); });
  WriteFile("t.conf", R"(train_steps: 1 neuralnet {
      layer { name: "a" type: kTableInput store_conf { path: "a.csv" batchsize: 4 } table_conf { target: "y" } }
      layer { name: "b" type: kTableInput store_conf { path: "b.csv" batchsize: 4 } table_conf { target: "y" } }
      layer { type: kConcate srclayers: ["a", "b"] concate_conf { concate_dim: 1 } }
      layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 1 } }
      layer { name: "loss" type: kMSELoss } })");
  Run("train t.conf -o run --set layer.loss.srclayers=head,a:labels");
  EXPECT_EQ(Run("predict run a.csv b.csv"), Run("predict run --input b=b.csv --input a=a.csv"));
}

TEST_F(TableFlow, PicturesAndColumnsTrainOneModel) {
  for (int i = 0; i < 80; ++i)
    WriteFile(fmt::format("p/{}.png", i),
              Png({8, 8, 1, [&](int y, int x, int) { return i % 2 * 150 + (x * i + y) % 90; }}));
  Save("t.csv", "photo,age,kind_number,kind", 80, [](int i) {
    return fmt::format("p/{}.png,{}.5,{},k{}", i, i % 4 / 2 * 50 + i % 13, i % 4, i % 4);
  });
  EXPECT_TRUE(Says(InitAndTrain("t.csv --target kind", 100),
                   {"\"kind_number\" is ignored", "1 more column"}));
  EXPECT_GT(Tested("accuracy", "t.csv"), 0.9) << "the photo or the age alone gives a half";
  WriteFile("new.csv", "age,photo\n5,p/1.png\n55,p/1.png\nold,p/2.png\n55,p/2.png\n");
  const Outcome outcome = Singa("predict run new.csv --keep age --top 1");
  EXPECT_TRUE(Ended(outcome, 2, {"new.csv:4"}));
  EXPECT_TRUE(Says(outcome.out, {",5,k1,", ",55,k3,", ",old,,\n", ",55,k2,"}));
  EXPECT_TRUE(Ended(Singa("predict run p/1.png"), 2, {"also reads other columns"}));
}

TEST_F(TableFlow, NumbersThatRepeatAreNoNamesOfPicturesNearby) {
  for (int i = 0; i < 20; ++i)
    WriteFile(fmt::format("photos/{}.png", i), Png(Drawing::Plain(4, 4, {i})));
  const auto row = [](int i) { return fmt::format("{},{}.5,k{}", 7 * i % 20, i % 13, i % 3); };
  Save("t.csv", "age,x,y", 100, row);
  EXPECT_TRUE(Says(TryInit("t.csv --target y").out, {"column \"age\": numbers"}));
  Save("t.csv", "age,x,y", 20, row);
  EXPECT_TRUE(Ended(TryInit("t.csv --target y"), 2, {"pictures nearby"}));
}

TEST_F(TableFlow, WideNumbersOutsideTablesAreKeptOrRefused) {
  std::vector<int64_t> seconds;
  std::vector<float> ages;
  for (int i = 0; i < 200; ++i) {
    seconds.push_back(1700000000 + i % 60);
    ages.push_back(static_cast<float>(18 + i % 60));
  }
  WriteFile("t.npz", Npz({{"x", Npy("<i8", "200, 1", Bytes(seconds))},
                          {"y", Npy("<f4", "200,", Bytes(ages))}}));
  EXPECT_TRUE(Ended(TryInit("t.npz"), 2, {"from 1700000000 to 1700000059", "float32"}));
  WriteFile("t.npz", Npz({{"x", Npy("<f4", "200, 1", Bytes(ages))},
                          {"y", Npy("<f4", "200,", Bytes(ages))}}));
  EXPECT_TRUE(Says(TryInit("t.npz").out, {"1 real target"}));

  std::string list;
  for (int i = 0; i < 12; ++i) {
    WriteFile(fmt::format("{}.png", i), Png({8, 8, 1, [&](int, int, int) { return i; }}));
    list += fmt::format("{}.png {}\n", i, 40000000 + i % 3);
  }
  WriteFile("list.txt", list);
  EXPECT_TRUE(
      Says(TryInit("list.txt").out, {"3 classes: 40000000 (4), 40000001 (4), 40000002 (4)"}));
}

TEST_F(TableFlow, NaIsACategoryAmongCodesAndMissingAmongWords) {
  Save("t.csv", "country,answer,y", 200, [](int i) {
    return fmt::format("{},{},{}", Strings{"NA", "DE", "NO", "US", ""}[i % 5],
                       Strings{"YES", "NO", "NA"}[i % 3], i % 5 == 0 ? "in" : "out");
  });
  EXPECT_TRUE(Says(InitAndTrain("t.csv --target y", 100),
                   {"4 categories (DE, NA, NO, US); 40 missing", "2 categories (NO, YES); 66"}));
  const Model model = Model::Load("run");
  for (const auto& [country, side] : TableRow{{"NA", "in"}, {"na", "in"}, {"", "out"}}) {
    const TableRow row = {{"country", country}, {"answer", "YES"}};
    EXPECT_EQ(model.TopClasses(model.PredictRows({&row, 1})).front().name, side) << country;
  }
  EXPECT_TRUE(Says(TryInit("t.csv --target y --missing NA").out, {"(DE, NO, US); 80 missing"}));
}

TEST_F(TableFlow, AnOnnxGraphKnowsTheSpellingsOfACategory) {
  Save("t.csv", "city,x,y", 40, [](int i) {
    return fmt::format("{},{}.5,{}.5", i % 2 == 0 ? "DE" : "new York", 7 * i % 40, i % 7);
  });
  InitAndTrain("t.csv --target y", 25);
  ExportOnnx("run", "net.onnx");
  std::vector<fs::path> others;
  std::map<std::string, float> codes;
  for (const auto& node : onnx::ReadGraph("net.onnx", others).operations) {
    if (node.type != onnx::kLabelEncoder) continue;
    const std::vector<float> values = node.Get("values_floats", std::vector<float>());
    for (const std::string& key : node.Get("keys_strings", Strings()))
      ASSERT_TRUE(codes.emplace(key, values.at(codes.size())).second) << key;
  }
  for (const char* name : {"DE", "de", "De"}) EXPECT_EQ(codes.at(name), 0);
  for (const char* name : {"new York", "new york", "New York", "NEW YORK"})
    EXPECT_EQ(codes.at(name), 1);
  EXPECT_EQ(codes.at("N/A"), codes.at(""));
}

TEST_F(TableFlow, CountsInAnArrayAreNoClasses) {
  const auto init = [](int rows, bool related, const std::function<int(int)>& label) {
    std::vector<float> x;
    std::vector<int64_t> y;
    for (int i = 0; i < rows; ++i) {
      y.push_back(label(i));
      x.push_back(static_cast<float>(20 * RandomUniform(1, i) + (related ? label(i) : 0)));
    }
    WriteFile("t.npz", Npz({{"x", Npy("<f4", fmt::format("{}, 1", rows), Bytes(x))},
                            {"y", Npy("<i8", fmt::format("{},", rows), Bytes(y))}}));
    return TryInit("t.npz");
  };
  const auto any = [](int i) {
    return i < 2 ? 60 * i : static_cast<int>(61 * RandomUniform(2, i));
  };
  const auto skewed = [](int i) { return static_cast<int>(40 * std::pow(RandomUniform(2, i), 2)); };
  EXPECT_TRUE(Says(init(200, true, any).out, {"taken for quantities", "1 real target"}));
  EXPECT_TRUE(Says(TryInit("t.npz --task classes").out, {"61 classes"}));
  EXPECT_TRUE(Ended(init(200, false, any), 2, {"--task classes or --task regression"}));
  EXPECT_TRUE(Says(init(4000, true, [&](int i) { return (any(i) + any(i + 4000)) / 2; }).out,
                   {"1 real target"}));
  EXPECT_TRUE(Says(init(300, true, [](int i) { return i % 100; }).out, {"100 classes"}));
  EXPECT_TRUE(
      Says(init(4000, false, [&](int i) { return skewed(i) * 17 % 40; }).out, {"for 40 classes"}));
}

}  // namespace
}  // namespace singa::test
