// What `singa init` does so that validation tells how a model will do on new rows.

#include <gmock/gmock.h>

#include <set>

#include "data/catalog.h"
#include "io/table/dates.h"
#include "singa/singa.h"
#include "support/pictures.h"
#include "tables/flow.h"

namespace singa::test {
namespace {

class Leaks : public TableFlow {
 protected:
  static double Noise(int key, int row) { return RandomUniform(key, row); }
  static std::string Day(int day) { return io::FormatTime(1640995200.0 + 86400.0 * day, false); }
  static double Walk(int key, int steps) {
    double place = 0;
    for (int step = 0; step < steps; ++step) place += Noise(key, step) - 0.5;
    return place;
  }

  /// Returns the table_conf that `init` writes for t.csv and its target "y".
  static TableProto Written(const std::string& options = "") {
    const Outcome outcome = TryInit("t.csv --target y " + options);
    EXPECT_TRUE(Ended(outcome, 0)) << options;
    return Job::FromFile("t.conf").proto().neuralnet().layer(0).table_conf();
  }

  /// Returns the numbers, from 0, of the rows that the job holds out.
  static std::set<int> HeldRows() {
    const auto held = DataCatalog().Open(Job::FromFile("t.conf").proto().neuralnet().layer(0),
                                         DataCatalog::Purpose::kValidation);
    std::set<int> rows;
    for (int64_t i = 0; i < held->info().size; ++i)
      rows.insert(std::stoi(Split(held->Locate(i), ':').back()) - 2);
    return rows;
  }

  /// Forty ids with six rows each, and a class for each id or else for each row.
  static void SaveVisits(const std::string& id, bool constant) {
    Save("t.csv", id + ",pulse,y", 240, [&](int i) {
      return fmt::format("{},{:.3f},{}", 500 + i / 6, Noise(1, i),
                         Noise(2, constant ? i / 6 : i) < 0.5 ? "ill" : "well");
    });
  }
};

TEST_F(Leaks, AColumnThatRenamesTheClassesIsIgnoredAndAStrongOneIsNot) {
  Save("t.csv", "x,code,mark,spotty,nearly,finer,y", 200, [](int i) {
    const bool yes = Noise(1, i) < 0.5;
    const int code = yes ? 1 : 0;
    return fmt::format("{:.3f},{},{},{},{},{},{}", Noise(2, i), code, yes ? "gone" : "",
                       i % 9 == 0 ? "" : Strings{"a", "b"}[code], i == 7 ? 1 - code : code,
                       2 * code + i % 2, Strings{"no", "No", "yes", "YES"}[2 * code + i % 2]);
  });
  EXPECT_THAT(Written().ignore(), testing::ElementsAre("code", "mark", "spotty"));
  EXPECT_THAT(Written("--categorical code").ignore(), testing::ElementsAre("mark", "spotty"));
}

TEST_F(Leaks, ARealTargetInAnotherScaleIsIgnoredAndALawIsNot) {
  Save("t.csv", "x,copy,log_y,area,y_before,y", 100, [](int i) {
    const double y = 1 + std::round(900 * Noise(1, i)) / 8;
    return fmt::format("{:.3f},{},{:.2f},{},{},{}", Noise(2, i), y, std::log(y), 3 * y,
                       y + Noise(3, i), y);
  });
  EXPECT_THAT(Written().ignore(), testing::ElementsAre("copy", "log_y"));
}

TEST_F(Leaks, TheRowsOfASubjectStayTogetherAndItsIdIsNoFeature) {
  for (const char* id : {"patient_id", "Subject", "UserID"}) {
    SaveVisits(id, false);
    const TableProto conf = Written();
    EXPECT_EQ(conf.group(), id);
    EXPECT_THAT(conf.ignore(), testing::ElementsAre(id));
  }
  std::map<int, int> visits;
  for (const int row : HeldRows()) ++visits[row / 6];
  EXPECT_THAT(visits, testing::AllOf(testing::SizeIs(testing::Gt(2)),
                                     testing::Each(testing::Pair(testing::_, 6))));
  EXPECT_EQ(Written("--ignore UserID").group(), "UserID");
  for (const char* options : {"--group none", "--group none --time none", "--categorical UserID"}) {
    const TableProto conf = Written(options);
    EXPECT_TRUE(!conf.has_group() && !conf.has_time() && conf.ignore().empty()) << options;
  }
}

TEST_F(Leaks, OtherIdsAreGroupsOnlyIfTheyGiveTheTargetAway) {
  SaveVisits("scan_id", true);
  EXPECT_EQ(Written().group(), "scan_id");
  SaveVisits("scan_id", false);
  EXPECT_FALSE(Written().has_group());
  Save("t.csv", "store_id,x,y", 240, [](int i) {
    return fmt::format("{},{:.3f},{:.3f}", i % 20, Noise(1, i), Noise(2, i % 20) + Noise(3, i) / 2);
  });
  EXPECT_FALSE(Written().has_group());
}

TEST_F(Leaks, ThePicturesOfASubjectStayTogether) {
  for (int i = 0; i < 40; ++i)
    WriteFile(fmt::format("p/{}.png", i), Png(Drawing::Plain(4, 4, {5 * i})));
  Save("t.csv", "image,patient_id,label", 40,
       [](int i) { return fmt::format("p/{}.png,P{},k{}", i, i / 4, i / 4 % 2); });
  EXPECT_TRUE(Ended(TryInit("t.csv"), 0));
  EXPECT_EQ(Job::FromFile("t.conf").proto().neuralnet().layer(0).table_conf().group(),
            "patient_id");
}

TEST_F(Leaks, ARunFromAModelKeepsItsSplit) {
  SaveVisits("patient_id", false);
  InitAndTrain("t.csv --target y --group none", 25);
  EXPECT_FALSE(Written("--from run").has_group());
  InitAndTrain("t.csv --target y --group pulse", 25);
  EXPECT_EQ(Written("--from run").group(), "pulse");
}

TEST_F(Leaks, ASplitOfAnotherKindIsRefusedOnlyForRowsThatWereTrainedOn) {
  const auto save = [](int key, bool with_ids) {
    Save("t.csv", with_ids ? "day,x,y,patient_id" : "day,x,y", 1200, [&](int i) {
      return fmt::format("{},{:.5f},{:.3f}{}", Day(i), Noise(key, i), Noise(key + 1, i),
                         with_ids ? fmt::format(",P{}", i / 6) : "");
    });
  };
  const auto go_on = [](const std::string& options) {
    EXPECT_TRUE(Ended(TryInit("t.csv --target y --from run " + options), 0));
    return Singa("check t.conf");
  };
  save(1, true);
  InitAndTrain("t.csv --target y --group patient_id", 25);
  EXPECT_TRUE(Ended(go_on(""), 0));
  for (const char* options : {"--group none", "--time day --ignore patient_id"})
    EXPECT_TRUE(Ended(go_on(options), 2, {"validate on samples", "have been trained on"}));
  save(1, false);
  EXPECT_TRUE(Ended(go_on(""), 2, {"have been trained on"}));
  Run("check t.conf --set layer.data.store_conf.validation_split.seed=1");

  fs::create_directory("parts");
  fs::copy("t.csv", "parts/val.csv");
  save(3, false);
  EXPECT_TRUE(Ended(go_on(""), 0));
  fs::copy("t.csv", "parts/train.csv");
  EXPECT_TRUE(Says(TryInit("parts --target y --from run").out,
                   {"val.csv has many samples that the model has been"}));
}

TEST_F(Leaks, NeitherALaterGenerationNorAFoldIsTestedOnTrainedRows) {
  const auto save = [](int key) {
    Save("t.csv", "patient_id,x,y", 600, [&](int i) {
      return fmt::format("P{}-{},{:.6f},{:.3f}", key, i / 6, Noise(key, i), Noise(key + 1, i));
    });
  };
  save(1);
  InitAndTrain("t.csv --target y --group patient_id", 25);
  Written("--from run");
  EXPECT_TRUE(Ended(Singa("train t.conf -o folds --folds 2"), 2, {"test a fold on samples"}));

  save(3);
  Written("--from run --group none");
  const std::string train = "train t.conf --set train_steps=4 --set warmup_steps=0 -o ";
  Run(train + "folds --folds 2");
  Run(train + "second --set checkpoint_freq=2");
  Run(train + "second --set train_steps=6 --resume");
  save(1);
  Written("--from second");
  EXPECT_TRUE(Ended(Singa(train + "third"), 2, {"validate on samples"}));
}

TEST_F(Leaks, NewRowsMayEqualTrainedOnesByChance) {
  const auto save = [](const std::string& file, int key, int kinds) {
    Save(file, "customer_id,a,b,y", 900, [&](int i) {
      const auto kind = static_cast<int>(Noise(key, i) * kinds);
      return fmt::format("C{}-{},a{},b{},{:.3f}", key, i / 3, kind % 30, kind / 30,
                         Noise(key + 1, i));
    });
  };
  for (const int kinds : {60, 900, 3000}) {
    save("t.csv", 1, kinds);
    InitAndTrain("t.csv --target y --group customer_id", 25);
    save("t.csv", 3, kinds);
    Written("--from run --group none");
    Run("check t.conf");
  }
  save("t.csv", 1, 60);
  Written("--group none --ignore customer_id");
  Run("train t.conf -o whole --set train_steps=2 --set layer.data.store_conf.validation_fraction=0 "
      "--set early_stop_patience=");
  save("t.csv", 3, 60);
  Written("--from whole --ignore customer_id");
  Run("check t.conf");
}

TEST_F(Leaks, AnotherTableOfTheSamePeriodHasNoLaterRows) {
  const auto save = [](int key, int rows) {
    Save("t.csv", "day,x,y", rows, [&](int i) {
      return fmt::format("{},{:.6f},{:.3f}", Day(i), Noise(key, i), Noise(key + 1, i));
    });
  };
  save(1, 300);
  InitAndTrain("t.csv --target y --time day", 25);
  save(3, 200);
  EXPECT_TRUE(Ended(TryInit("t.csv --target y --from run"), 2, {"later than", "--time none"}));
  Written("--from run --time none");
  Run("check t.conf");
}

TEST_F(Leaks, FewerOfAModelsRowsKeepItsSmallerFraction) {
  const auto save = [](int first, int rows) {
    Save("t.csv", "x,y", rows, [&](int i) {
      return fmt::format("{}.5,{:.3f}", first + 37 * i % 2500, Noise(2, first + i));
    });
  };
  const auto fraction = [] {
    Written("--from run");
    Run("check t.conf");
    return Job::FromFile("t.conf").proto().neuralnet().layer(0).store_conf().validation_fraction();
  };
  save(0, 2500);
  InitAndTrain("t.csv --target y", 25);
  save(0, 1900);
  EXPECT_EQ(fraction(), 0.1);
  save(2500, 1900);
  EXPECT_EQ(fraction(), 0.2);

  // No fraction of its rows is new to a model that has held none out.
  Run("train t.conf -o whole --set train_steps=2 --set layer.data.store_conf.validation_fraction=0 "
      "--set early_stop_patience=");
  EXPECT_TRUE(Ended(TryInit("t.csv --target y --from whole"), 2, {"give only new samples"}));
}

TEST_F(Leaks, ATargetThatDriftsIsValidatedOnTheLatestRows) {
  const auto save = [](const std::string& date, const std::function<double(int)>& target) {
    Save("t.csv", date + ",x,y", 300, [&](int i) {
      const int day = 7 * i % 300;
      return fmt::format("{},{:.3f},{:.3f}", i == 40 ? "" : Day(day), Noise(1, i), target(day));
    });
  };
  save("date", [](int day) { return Walk(2, day); });
  EXPECT_EQ(Written().time(), "date");
  const std::set<int> held = HeldRows();
  EXPECT_EQ(held.size(), 60U);
  for (const int row : held) EXPECT_GE(7 * row % 300, 239);
  EXPECT_FALSE(held.contains(40)) << "it has no date";
  EXPECT_FALSE(Written("--time none").has_time());
  save("date", [](int day) { return Noise(2, day); });
  EXPECT_FALSE(Written().has_time());
  save("date_of_birth", [](int day) { return Walk(2, day); });
  EXPECT_FALSE(Written().has_time());
}

TEST_F(Leaks, SeriesThatDriftApartAreSplitByTimeAndKeepTheirNames) {
  Save("t.csv", "day,ticker,y", 1000, [](int i) {
    return fmt::format("{},T{},{:.3f}", Day(i / 10), i % 10, i % 10 * 100 + Walk(i % 10, i / 10));
  });
  const TableProto conf = Written();
  EXPECT_EQ(conf.time(), "day");
  EXPECT_THAT(conf.ignore(), testing::IsEmpty());
}

TEST_F(Leaks, InitAsksIfTheLatestRowsHaveOneClass) {
  Save("t.csv", "day,x,y", 200, [](int i) {
    return fmt::format("{},{:.3f},{}", Day(i), Noise(1, i), i < 100 ? "old" : "new");
  });
  EXPECT_TRUE(Ended(TryInit("t.csv --target y"), 2, {"latest rows", "--time none"}));
  EXPECT_EQ(Written("--time day").time(), "day");
}

TEST_F(Leaks, TheSamplesOfAForecastAddUp) {
  Save("t.csv", "day,y", 200, [](int i) { return fmt::format("{},{:.3f}", Day(i), Walk(1, i)); });
  // Windows of 28 lags and 5 labels. The last four before validation would reach into it.
  EXPECT_TRUE(Says(TryInit("t.csv --target y --task forecast --horizon 5").out,
                   {"168 samples, of which 130 are", "latest 34 samples validate, and the 4 "}));
}

}  // namespace
}  // namespace singa::test
