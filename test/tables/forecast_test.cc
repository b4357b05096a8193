#include <gmock/gmock.h>

#include "data/table/time_grid.h"
#include "io/table/dates.h"
#include "tables/flow.h"
#include "tables/tables.h"

namespace singa::test {
namespace {

TEST(TimeGrid, TheNextTimesKeepToTheCalendar) {
  const auto next = [](const Strings& written) {
    std::vector<double> times;
    for (const std::string& each : written)
      times.push_back(io::ReadDate(each).value_or(io::WrittenDate()).day_first);
    ForecastProto conf;
    EXPECT_TRUE(data::FitTimeStep({&times, 1}, true, conf));
    return data::FormatSeriesTime(data::TimeAfter(times.back(), 1, conf), conf);
  };
  EXPECT_EQ(next({"2023-11-30", "2023-12-31", "2024-01-31"}), "2024-02-29");
  EXPECT_EQ(next({"2023Q2", "2023Q3", "2023Q4"}), "2024-01-01");
  EXPECT_EQ(next({"2024-01-01 22:00", "2024-01-01 23:00"}), "2024-01-02 00:00:00");
  Strings weekdays;
  for (const int day : {1, 2, 3, 4, 5, 8, 9, 10, 11, 12})
    weekdays.push_back(fmt::format("2024-01-{}", day));
  EXPECT_EQ(next(weekdays), "2024-01-15");
}

TEST(TimeGrid, AStepOfATenthIsThatAndNoFloat) {
  const std::vector<double> times = {5.6, 5.7, 5.8, 5.9};
  ForecastProto conf;
  ASSERT_TRUE(data::FitTimeStep({&times, 1}, false, conf));
  EXPECT_EQ(data::FormatSeriesTime(data::TimeAfter(times.back(), 2, conf), conf), "6.1");
}

TEST_F(Tables, NoWindowKnowsItsFutureAndNoHeldOutValueIsTrainedOn) {
  std::string content = "step,y\n";
  for (int step = 20; step >= 1; --step)
    content += step == 5 ? "" : fmt::format("{},{}\n", step, 10 * step);
  const std::string input = At(content, "target: 'y' time: 'step' forecast { lags: 3 horizon: 2 }",
                               "validation_fraction: 0.3");
  const auto unscaled = [](const Data& data, int64_t index) {
    const Floats sample = data::ReadFloats(*data, index);
    const Floats& labels = data->info().labels.values;
    const data::WindowScale window = data->ScaleOf(index).value_or(data::WindowScale());
    std::vector<int64_t> values;
    for (const float value :
         {sample[0], sample[1], sample[2], labels[2 * index], labels[2 * index + 1]})
      values.push_back(std::llround(window.Unscaled(value)));
    return values;
  };
  const Data trained = Open(input, Purpose::kTraining);
  EXPECT_THAT(unscaled(trained, 0), testing::ElementsAre(30, 40, 40, 60, 70))
      << "a gap is no label";
  EXPECT_THAT(unscaled(trained, trained->info().size - 1),
              testing::ElementsAre(110, 120, 130, 140, 150));
  EXPECT_THAT(unscaled(Open(input, Purpose::kValidation), 0),
              testing::ElementsAre(130, 140, 150, 160, 170));
  EXPECT_TRUE(Refuses([&] { Open(At(content + "7,1\n", "target: 'y' time: 'step' forecast {}")); },
                      {"lines 15 and 21", "--series"}));
  EXPECT_TRUE(
      Refuses([&] { Open(At(content + "900,1\n", "target: 'y' time: 'step' forecast {}")); },
              {"regular times"}));
}

TEST_F(TableFlow, AForecastKeepsToItsDayAndNeedsASoundHistory) {
  const auto row = [](int i) {
    return fmt::format("{}-{:02}-28,{}.5", 2019 + i / 12, i % 12 + 1, i % 12);
  };
  Save("t.csv", "day,y", 50, row);
  InitAndTrain("t.csv --target y --task forecast", 25);
  EXPECT_TRUE(Says(Run("predict run t.csv"), {"2023-03-28,1,"}));
  WriteFile("bad.csv", ReadFile("t.csv") + "2023-03-28,12o.5\n");
  EXPECT_TRUE(Ended(Singa("predict run bad.csv"), 2, {"bad.csv:52", "12o.5"}));
  Save("short.csv", "day,y", 3, row);
  EXPECT_TRUE(Ended(Singa("predict run short.csv"), 2, {"there are only 3", "a longer history"}));
}

TEST_F(TableFlow, AnHourMayComeTwiceWhenTheClocksGoBack) {
  Save("t.csv", "time,load", 100, [](int i) {
    return fmt::format("{}+0{}:00,{}.5",
                       io::FormatTime(1729900800.0 + 3600 * (i - (i > 26 ? 1 : 0)), true),
                       i > 26 ? 1 : 2, i % 24);
  });
  EXPECT_TRUE(
      Says(TryInit("t.csv --target load --task forecast").out, {"1 series in steps of 1 hour"}));
}

TEST_F(TableFlow, SeriesOfAnyScaleAreForecastAndComparedWithTheNaiveForecast) {
  const auto value = [](int shop, int day) {
    return (shop == 0 ? 1 : 20) * (100 + day + (day % 7 >= 5 ? 50 : 0));
  };
  const auto row = [&](int i) {
    return fmt::format("{},{},{}",
                       io::FormatTime(1704067200.0 + 86400 * std::floor(i / 2.0), false),
                       "AB"[i % 2], value(i % 2, i / 2));
  };
  Save("t.csv", "day,shop,sales", 2 * 200, row);
  EXPECT_TRUE(Says(InitAndTrain("t.csv --target sales --task forecast --horizon 3", 200),
                   {"told apart by shop", "2 series in steps of 1 day"}));
  const Strings lines = Split(Run("predict run t.csv"));
  ASSERT_EQ(lines.size(), 7U);
  EXPECT_EQ(lines[0], "shop,day,step,sales");
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(lines[i + 1].starts_with(
        fmt::format("{},2024-07-{},{},", "AB"[i / 3], 19 + i % 3, i % 3 + 1)))
        << lines[i + 1];
    EXPECT_NEAR(std::stod(Split(lines[i + 1], ',').back()) / value(i / 3, 200 + i % 3), 1, 0.03);
  }

  Save("later.csv", "day,shop,sales", 2 * 230, row);
  const Report report = Model::Load("run").Test("later.csv");
  double misses = 0;
  for (int64_t origin = 228 - report.samples / 2; origin < 228; ++origin) {
    for (int step = 0; step < 3; ++step)
      misses += 21 * std::abs(value(0, static_cast<int>(origin) + step) -
                              value(0, static_cast<int>(origin) - 1));
  }
  EXPECT_LT(report.samples, 2 * 70) << "the past that it was trained on is not scored";
  EXPECT_NEAR(report.Find("naive_mae").value_or(0),
              misses / (3 * static_cast<double>(report.samples)), 1e-2);
  EXPECT_LT(report.Find("rmse").value_or(NAN), report.Find("naive_rmse").value_or(0) / 5);
}

}  // namespace
}  // namespace singa::test
