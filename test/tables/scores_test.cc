// Ranking, calibration, thresholds, folds and the importance of columns.

#include <gmock/gmock.h>

#include "run/calibration.h"
#include "tables/flow.h"

namespace singa::test {
namespace {

TEST(Ranking, TiesCountAsHalfInTheAreaAndAsOneCutInThePrecision) {
  const Ranking ranking({{0.9F, true}, {0.7F, false}, {0.7F, true}, {0.4F, true}, {0.1F, false}});
  EXPECT_DOUBLE_EQ(ranking.Auc(), 4.5 / 6);
  EXPECT_DOUBLE_EQ(ranking.AveragePrecision(), (1 + 2.0 / 3 + 0.75) / 3);
}

TEST(Calibration, FindsTheTemperatureAndTheThresholdThatWasAskedFor) {
  // A sample is positive with the probability p, and its score says three times the odds'
  // logarithm.
  ClassScores scores;
  for (int i = 0; i < 20000; ++i) {
    const double p = RandomUniform(1, i);
    scores.Add(std::array{0.0F, static_cast<float>(3 * std::log(p / (1 - p)))},
               RandomUniform(2, i) < p ? 1 : 0);
  }
  const auto fitted = [&](const CalibrationProto& conf) {
    SoftmaxLossProto loss;
    Calibrate(conf, scores, loss);
    return loss;
  };
  CalibrationProto conf;
  EXPECT_NEAR(fitted(conf).temperature(), 3, 0.1);
  EXPECT_FALSE(fitted(conf).has_threshold());
  conf.set_min_recall(0.96);  // From t on, the recall is 1 - t^2, and the precision (1 + t) / 2.
  EXPECT_NEAR(fitted(conf).threshold(), 0.2, 0.02);
  conf.set_min_precision(0.9);
  EXPECT_NEAR(fitted(conf).threshold(), 0.8, 0.02);
  conf.set_maximize(CalibrationProto::kF1);
  EXPECT_NEAR(fitted(conf).threshold(), 0.382, 0.05);
}

class Judging : public TableFlow {
 protected:
  Judging() {
    Save("t.csv", "noise,risk,y", 600, [](int i) {
      const double risk = RandomUniform(1, i);
      return fmt::format("{:.4f},{:.4f},{}", RandomUniform(3, i), risk,
                         RandomUniform(2, i) < std::pow(risk, 4) ? "fraud" : "ok");
    });
  }
};

TEST_F(Judging, TheTestsScoresFollowFromThePredictionsAndTheStoredThreshold) {
  EXPECT_TRUE(Says(InitAndTrain("t.csv --target y --threshold recall=0.95"),
                   {"\"fraud\" is the rarer class"}));
  std::vector<double> frauds;
  std::vector<double> others;
  double hits = 0;
  double alarms = 0;
  double loss = 0;
  double lowest_alarm = 1;
  for (const std::string& line : Split(Run("predict run t.csv --keep y --jsonl"))) {
    const Json row = Json::parse(line);
    const bool fraud = row.at("kept").at("y") == "fraud";
    const double p = (fraud ? frauds : others).emplace_back(row.at("probabilities").at(1));
    loss -= std::log(fraud ? p : 1 - p) / 600;
    if (row.at("class") != "fraud") continue;
    ++(fraud ? hits : alarms);
    lowest_alarm = std::min(lowest_alarm, p);
  }
  double pairs = 0;
  for (const double p : frauds)
    pairs += static_cast<double>(std::ranges::count_if(others, [&](double q) { return q < p; }));
  const Json test = Json::parse(Run("test run t.csv --json"));
  const auto positives = static_cast<double>(frauds.size());
  EXPECT_LT(lowest_alarm, 0.3);
  EXPECT_NEAR(test.at("auc"), pairs / (positives * (600 - positives)), 1e-4);
  EXPECT_GT(test.at("auc"), 0.85);
  EXPECT_NEAR(test.at("f1"), 2 * hits / (hits + alarms + positives), 1e-9);
  EXPECT_NEAR(test.at("accuracy"), 1 - (alarms + positives - hits) / 600, 1e-9);
  EXPECT_NEAR(test.at("log_loss"), loss, 1e-5);
  EXPECT_GE(Json::parse(Run("test run --json")).at("classes").at(1).at("recall"), 0.95);

  const Json columns = Json::parse(Run("test run t.csv --importance --json")).at("importance");
  EXPECT_EQ(columns.at(0).at("column"), "risk");
  EXPECT_GT(columns.at(0).at("increase"), 0.2);
  EXPECT_NEAR(columns.at(1).at("increase"), 0, 0.05);
  Run("report run -o page.html");
  EXPECT_TRUE(Says(ReadFile("page.html"),
                   {"ROC curve", "Calibration", "Importance of the columns", "<th>risk</th>"}));
}

TEST_F(Judging, CrossValidationTestsEachRowOnceOnAModelThatHasNotSeenIt) {
  TryInit("t.csv --target y");
  const Json result =
      Json::parse(Run("train t.conf --folds 3 -o run --set train_steps=40 --threads 1 --json"));
  std::vector<double> areas;
  for (const Json& fold : result.at("folds")) {
    EXPECT_EQ(fold.at("samples"), 200);
    areas.push_back(fold.at("auc"));
  }
  ASSERT_EQ(areas.size(), 3U);
  const double mean = (areas[0] + areas[1] + areas[2]) / 3;
  EXPECT_NEAR(result.at("metrics").at("auc").at("mean"), mean, 1e-12);
  EXPECT_NEAR(result.at("metrics").at("auc").at("std"),
              std::hypot(areas[0] - mean, areas[1] - mean, areas[2] - mean) / std::sqrt(2), 1e-12);
  EXPECT_NEAR(Json::parse(Run("test run/fold2 --json")).at("auc"), areas[1], 1e-4);
  EXPECT_TRUE(Ended(Singa("train t.conf --folds 3 -o run"), 2, {"--resume"}));
}

TEST_F(Judging, AnEnsembleIsTheSameOnAnyNumberOfWorkersAndAfterAStop) {
  TryInit("t.csv --target y");
  const std::string train =
      "train t.conf --threads 1 --set train_steps=12 --set validate_freq=6 --set validate_after=6 "
      "-o ";
  Run(train + "run");
  Run(train + "three --workers 3");
  const std::vector<TableRow> rows = {{{"noise", "0.5"}, {"risk", "0.8"}}};
  const std::vector<float> expected = Model::Load("run").PredictRows(rows);
  EXPECT_THAT(Model::Load("three").PredictRows(rows),
              testing::Pointwise(testing::FloatNear(1e-3), expected));
  Run(train + "run --resume");
  EXPECT_EQ(Model::Load("run").PredictRows(rows), expected) << "it is calibrated only once";
}

}  // namespace
}  // namespace singa::test
