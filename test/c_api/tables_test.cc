#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <thread>

#include "c_api/handles.h"

namespace singa::test {
namespace {

/// The same rows in memory and in rows.csv. Each size has three decimals, which in a file could
/// also be thousands.
class CApiTable : public testing::Test {
 protected:
  static constexpr int64_t kRows = 300;

  CApiTable() {
    std::string csv = "size,count,kind,y\n";
    for (int i = 0; i < kRows; ++i) {
      sizes.push_back(i == 7 ? NAN : (1001 + 10 * (i * 37 % 300)) / 1000.0);
      counts.push_back(i % 11);
      kinds.push_back(i % 3 == 0 ? "red" : (i % 50 == 1 ? nullptr : "blue"));
      labels.push_back(sizes.back() + i % 2 > 3 ? "big" : "small");
      csv += fmt::format("{},{},{},{}\n", i == 7 ? "" : fmt::format("{}", sizes.back()),
                         counts.back(), kinds.back() ? kinds.back() : "", labels.back());
    }
    WriteFile("rows.csv", csv);
  }

  Owned<SingaData> Table(int64_t rows = kRows) const {
    return ColumnsData({{"size", SINGA_FLOAT64, sizes.data()},
                        {"count", SINGA_INT32, counts.data()},
                        {"kind", SINGA_TEXT, static_cast<const void*>(kinds.data())},
                        {"y", SINGA_TEXT, static_cast<const void*>(labels.data())}},
                       rows);
  }

  Owned<SingaJob> NewJob() const { return JobFor(Table(), R"({"target": "y"})"); }

  ScratchFolder folder;
  std::vector<double> sizes;
  std::vector<int32_t> counts;
  std::vector<const char*> kinds, labels;
};

TEST_F(CApiTable, TrainsAndPredictsAsTheCommandDoesOnAFile) {
  const Owned<SingaJob> job = NewJob();
  EXPECT_TRUE(Says(SingaJobFindings(job.get()), {"the table has 300 samples", "2 classes: big"}));
  const nlohmann::json result = TrainBriefly(job);
  ASSERT_EQ(Singa("init --data rows.csv --target y -o rows.conf").status, 0);
  ASSERT_EQ(
      Singa("train rows.conf --threads 1 --device cpu --set train_steps=10 --set warmup_steps=0")
          .status,
      0);
  std::vector<float> expected;
  const auto printed =
      nlohmann::json::parse(Singa("predict runs/rows rows.csv --json --device cpu").out);
  for (const nlohmann::json& row : printed["predictions"])
    expected.insert(expected.end(), row["probabilities"].begin(), row["probabilities"].end());

  const Owned<SingaModel> model = ModelAt("run");
  const Owned<SingaValues> values = ValuesFor(model, Table());
  EXPECT_THAT(std::vector(values->shape, values->shape + values->rank),
              testing::ElementsAre(kRows, 2));
  EXPECT_THAT(FloatsOf(values), testing::Pointwise(testing::FloatNear(1e-6), expected));
  std::vector<int32_t> classes(kRows, -1);
  EXPECT_EQ(SingaModelChooseClasses(model.get(), values.get(), classes.data()), SINGA_OK);
  for (int64_t row = 0; row < kRows; ++row)
    EXPECT_EQ(classes[row], printed["predictions"][row]["class_index"]);
  EXPECT_EQ(FloatsOf(ValuesFor(model, FilesData({"rows.csv"}))), FloatsOf(values));
  EXPECT_EQ(JsonFrom(SingaModelTest, model.get(), nullptr, nullptr, nullptr)["accuracy"],
            result["val"]["accuracy"]);

  // A few rows take a shortcut.
  expected.resize(2 * 10);
  EXPECT_THAT(FloatsOf(ValuesFor(model, Table(10))),
              testing::Pointwise(testing::FloatNear(1e-6), expected));
  expected.resize(2 * 2);
  EXPECT_THAT(FloatsOf(ValuesFor(model, JsonData(R"([{"Kind": "red", "size": 1.001, "count": 0},
                                                     {"Kind": NaN, "size": 1.371, "count": 1}])"))),
              testing::Pointwise(testing::FloatNear(1e-6), expected));
}

TEST_F(CApiTable, ANumberIsNeverTakenForThousands) {
  TrainBriefly(NewJob());
  const Owned<SingaModel> model = ModelAt("run");
  // The commas of the other column would make a point a mark of thousands.
  std::vector<const char*> with_commas(kRows, "2,5");
  const std::vector<double> with_points(kRows, 2.5);
  const auto predict = [&](const SingaColumn& count) {
    return FloatsOf(
        ValuesFor(model, ColumnsData({{"size", SINGA_FLOAT64, sizes.data()},
                                      count,
                                      {"kind", SINGA_TEXT, static_cast<const void*>(kinds.data())}},
                                     kRows)));
  };
  EXPECT_EQ(predict({"count", SINGA_TEXT, static_cast<const void*>(with_commas.data())}),
            predict({"count", SINGA_FLOAT64, with_points.data()}));
}

TEST_F(CApiTable, EveryRowHasAResultOrTheCallFails) {
  TrainBriefly(NewJob());
  const Owned<SingaModel> model = ModelAt("run");
  kinds.back() = "Total";
  sizes.back() = NAN;
  EXPECT_EQ(ValuesFor(model, Table())->shape[0], kRows);
  EXPECT_EQ(ValuesFor(model, Table(0))->shape[0], 0);
  EXPECT_TRUE(Refuses(
      [&] {
        ValuesFor(
            model,
            JsonData(
                R"([{"kind": "red", "size": 1, "count": 0}, {"kind": "red", "size": "wide", "count": 0}])"));
      },
      {"the table:2: \"wide\" in the column \"size\" is no number"}));
  EXPECT_TRUE(
      Refuses([&] { ValuesFor(model, JsonData(R"({"kind": "red", "sise": 1, "count": 0})")); },
              {"no column \"size\"", "sise"}));
  const std::array<int64_t, 2> shape = {1, 3};
  EXPECT_TRUE(Refuses(
      [&] {
        ValuesFor(model, TensorsData({{nullptr, SINGA_FLOAT64, sizes.data(), 2, shape.data()}}));
      },
      {"reads columns by their names", "count, kind, size"}));
}

TEST_F(CApiTable, AStoppedRunResumesOnEqualDataToTheSameBits) {
  struct Seen {
    Owned<SingaStopFlag> stop = Own(SingaStopFlagFree, SingaStopFlagCreate);
    Strings reports;
  } seen;
  const SingaCallbacks callbacks = {
      .user = &seen,
      .stop = seen.stop.get(),
      .on_step =
          [](void* user, int64_t step, int64_t steps, double loss) {
            EXPECT_EQ(steps, 10);
            EXPECT_GT(loss, 0);
            if (step == 4) SingaStopFlagSet(static_cast<Seen*>(user)->stop.get());
          },
      .on_report = [](void* user,
                      const char* json) { static_cast<Seen*>(user)->reports.emplace_back(json); }};
  const nlohmann::json stopped = TrainBriefly(NewJob(), "{}", callbacks);
  EXPECT_EQ(stopped["finished"], false);
  EXPECT_LT(stopped["step"], 10);
  EXPECT_EQ(seen.reports, Split(ReadFile("run/metrics.jsonl")));
  EXPECT_TRUE(Refuses([&] { TrainBriefly(NewJob()); }, {"--resume"}));

  EXPECT_EQ(TrainBriefly(NewJob(), R"({"resume": true})")["finished"], true);
  TrainBriefly(NewJob(), R"({"out": "whole"})");
  EXPECT_TRUE(SameResults("run", "whole"));
  sizes.front() = 9;
  EXPECT_TRUE(
      Refuses([&] { TrainBriefly(NewJob(), R"({"resume": true, "set": {"train_steps": 20}})"); },
              {"has changed"}));
}

TEST_F(CApiTable, ARunKeepsNoCopyOfTheDataAndNeverTestsOnOther) {
  TrainBriefly(NewJob(), R"({"workers": 2, "program": "/nowhere"})");
  sizes.front() = 9;
  const Owned<SingaJob> other = NewJob();
  EXPECT_TRUE(
      Refuses([&] { JsonFrom(SingaModelTest, ModelAt("run").get(), nullptr, nullptr, nullptr); },
              {"was in a program's memory"}));
  EXPECT_EQ(
      JsonFrom(SingaModelTest, ModelAt("run").get(), Table().get(), nullptr, nullptr)["samples"],
      kRows);
}

TEST_F(CApiTable, AJobReadsOnlyItsOwnDataAndRefusesAChange) {
  const Owned<SingaJob> job = NewJob();
  TrainBriefly(job, R"({"out": "alone"})");
  std::vector<double> first = sizes;
  sizes.swap(first);  // The job now points into `first`.
  const Owned<SingaJob> twin = NewJob();
  std::ranges::reverse(sizes);
  TrainBriefly(job);
  EXPECT_TRUE(SameResults("run", "alone"));
  EXPECT_TRUE(Refuses([&] { TrainBriefly(twin, R"({"out": "twin"})"); }, {"has changed since"}));

  const Owned<SingaStopFlag> stop = Own(SingaStopFlagFree, SingaStopFlagCreate);
  SingaStopFlagSet(stop.get());
  const SingaCallbacks callbacks = {.stop = stop.get()};
  const Owned<SingaModel> model = ModelAt("run");
  SingaValues* values = nullptr;
  EXPECT_EQ(SingaModelPredict(model.get(), Table().get(), &callbacks, &values), SINGA_STOPPED);
  EXPECT_EQ(ValuesFor(model, Table())->shape[0], kRows);
}

TEST_F(CApiTable, ProgressGoesToTheDisplay) {
  std::string shown;
  const SingaDisplay display = {
      &shown, [](void* user, const char* line) { *static_cast<std::string*>(user) += line; },
      [](void* user, const char* bar) { *static_cast<std::string*>(user) += bar; },
      [](void* /*user*/) { return 100; }};
  ASSERT_EQ(SingaSetDisplay(&display), SINGA_OK);
  TrainBriefly(NewJob(), R"({"out": "quiet", "progress": false})");
  EXPECT_EQ(shown, "");
  TrainBriefly(NewJob());
  SingaSetDisplay(nullptr);
  EXPECT_TRUE(Says(shown, {"Training \"job\"", "-] 1/10  loss", "The model is run/"}));
}

TEST_F(CApiTable, BadArgumentsAreStatusesWithMessages) {
  const auto refuses = [&](const char* options, const Strings& parts) {
    return Refuses([&] { JobFor(Table(), options); }, parts);
  };
  EXPECT_TRUE(refuses(R"({"traget": "y"})", {"no option \"traget\"", "did you mean \"target\""}));
  EXPECT_TRUE(refuses(R"({"target": "y", "horizon": 1.5})", {"\"horizon\" has 1.5"}));
  EXPECT_TRUE(refuses(R"({"target": "y", "dates": "soon"})", {"\"day-first\" or"}));
  EXPECT_TRUE(refuses("[1]", {"a JSON object"}));
  EXPECT_TRUE(refuses("{target", {"the options"}));
  EXPECT_TRUE(Refuses([&] { ColumnsData({{"a", 14, sizes.data()}}, 1); }, {"14 is no SingaType"}));
  EXPECT_TRUE(Refuses([&] { ColumnsData({{"a", SINGA_BOOL, nullptr}}, 1); }, {"\"a\" are null"}));
  EXPECT_TRUE(Refuses([&] { ModelAt("nothing"); }, {"nothing"}));

  auto* values = reinterpret_cast<SingaValues*>(&sizes);
  EXPECT_EQ(SingaModelPredict(nullptr, Table().get(), nullptr, &values), SINGA_BAD_INPUT);
  EXPECT_EQ(values, nullptr);
  EXPECT_STREQ(SingaLastError(), "the argument `model` is null");
  std::thread([] { EXPECT_STREQ(SingaLastError(), ""); }).join();
  EXPECT_EQ(SingaStopFlagCreate(nullptr), SINGA_BAD_INPUT);
}

}  // namespace
}  // namespace singa::test
