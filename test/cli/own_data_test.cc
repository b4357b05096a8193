// From a table or a folder of photos to a model, by init, train, test and predict.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "cluster/cluster_job.h"
#include "core/random.h"
#include "io/formats/safetensors.h"
#include "onnx/file.h"
#include "singa/job/model.h"
#include "support/pictures.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;

class OwnData : public ClusterJob {
 protected:
  /// `price` is 1000 + 50 size + 200 in the north, and `kind` follows the size.
  static void WriteTable() {
    std::string table = "id,size,region,kind,price\n";
    for (int i = 0; i < 150; ++i) {
      const double size = (i % 3) * 3 + RandomUniform(1, i);
      const bool north = RandomUniform(2, i) < 0.5;
      table += fmt::format("{},{:.3f},{},{},{:.1f}\n", i + 1, size, north ? "north" : "south",
                           Strings{"small", "=mid", "big, very"}[i % 3].insert(0, "\"") + "\"",
                           1000 + 50 * size + (north ? 200 : 0));
    }
    WriteFile("houses.csv", table);
  }

  static void WritePhotos(const std::string& folder, const Strings& classes, int each) {
    for (const std::string& name : classes) {
      for (int i = 0; i < each; ++i) {
        const Drawing drawing{8 + i % 3, 8 + i % 2, 3, [&](int y, int x, int c) {
                                return static_cast<int>(Philox(i, y, 3 * x + c).a % 100) +
                                       (name[0] == "rgb"[c] ? 150 : 0);
                              }};
        WriteFile(fmt::format("{}/{}/{}.{}", folder, name, i, i % 2 == 0 ? "jpg" : "png"),
                  i % 2 == 0 ? Jpeg(drawing) : Png(drawing));
      }
    }
  }

  static std::string Run(const std::string& command) {
    const Outcome outcome = Singa(command);
    EXPECT_TRUE(Ended(outcome, 0)) << command;
    return outcome.out;
  }
};

TEST_F(OwnData, ATableOfClassesTrainsAndPredictsByName) {
  WriteTable();
  EXPECT_TRUE(Says(Run("init --data houses.csv --target kind --ignore price -o kinds.conf"),
                   {"\"id\" is ignored", "column \"size\": numbers",
                    "3 classes: =mid (50), big, very (50), small (50)"}));
  EXPECT_TRUE(Ended(Singa("init --data houses.csv --target kind -o kinds.conf"), 2,
                    {"kinds.conf: this file exists"}));
  EXPECT_TRUE(Says(Run("check kinds.conf"), {"120 training, 30 validation",
                                             "column \"region\": 2 categories", "small (38)"}));
  const Json trained = Json::parse(Run("train kinds.conf --out run --json"));
  const Json tested = Json::parse(Run("test run --json"));
  EXPECT_EQ(tested.at("accuracy"), 1);
  EXPECT_NEAR(tested.at("loss"), trained.at("val").at("loss"), 1e-6);
  EXPECT_EQ(tested.at("confusion"), Json::parse("[[11,0,0],[0,7,0],[0,0,12]]"));

  WriteFile("new.csv", "region,note,size\nnorth,+cmd|x,6.5\neast,-1.5,3.5\n");
  WriteFile("other.csv", "size;region;note\n6,5;north;+cmd|x\n3,5;east;-1.5\n");
  fs::remove("houses.csv");
  const Outcome outcome = Singa("predict run new.csv --keep note --top 2");
  EXPECT_TRUE(Ended(outcome, 0, {"has not seen, such as \"east\""}));
  const Strings lines = Split(outcome.out);
  EXPECT_EQ(lines.at(0), "input,row,note,class,probability,class2,probability2");
  EXPECT_TRUE(lines.at(1).starts_with("new.csv,1,'+cmd|x,\"big, very\",")) << lines[1];
  EXPECT_GT(std::stod(Split(lines.at(1), ',').at(5)), 0.9);
  EXPECT_TRUE(lines.at(2).starts_with("new.csv,2,-1.5,'=mid,")) << lines[2];
  EXPECT_GT(std::stod(Split(lines.at(2), ',').at(4)), 0.5) << "though its region is unknown";
  EXPECT_EQ(Split(Run("predict run new.csv")).at(0),
            "input,row,class,p_=mid,\"p_big, very\",p_small");

  const Json first = Json::parse(Split(Run("predict run other.csv --jsonl --keep note")).at(0));
  EXPECT_EQ(first.at("class"), "big, very");
  EXPECT_EQ(first.at("kept").at("note"), "+cmd|x");
  const Model model = Model::Load("run");
  const std::vector<TableRow> rows = {{{"size", "6.5"}, {"region", "north"}},
                                      {{"size", "3.5"}, {"region", "east"}}};
  const std::vector<float> results = model.PredictRows(rows);
  EXPECT_EQ(first.at("probabilities").get<std::vector<float>>(),
            std::vector(results.begin(), results.begin() + 3));
  EXPECT_TRUE(Refuses([&] { model.PredictRows(std::vector<TableRow>{{{"size", "1"}}}); },
                      {"row 1 has no \"region\""}));
  EXPECT_TRUE(Ended(Singa("predict run new.csv --keep nota"), 2, {"no column \"nota\""}));
}

TEST_F(OwnData, FurtherTrainingKeepsTheColumnsThatTheWeightsWereTrainedWith) {
  WriteTable();
  Run("init --data houses.csv --target price -o prices.conf");
  Run("train prices.conf --out run");
  WriteFile("houses.csv", ReadFile("houses.csv") + "151,900,west,small,50000\n");
  Run("train prices.conf --weights run --set train_epochs=1 --set "
      "updater.learning_rate.base_lr=1e-9 --out more");
  const std::vector<TableRow> rows = {{{"size", "1"}, {"region", "north"}, {"kind", "small"}}};
  EXPECT_NEAR(Model::Load("more").PredictRows(rows).at(0),
              Model::Load("run").PredictRows(rows).at(0), 0.1);

  WriteTable();
  Run("train prices.conf --weights run --set layer.data.table_conf.categorical=kind --out "
      "refitted");
  Run("init --data houses.csv --target price --from run -o tuned.conf");
  Run("train tuned.conf --out tuned");
  for (const char* run : {"refitted", "tuned"})
    EXPECT_NEAR(Model::Load(run).PredictRows(rows).at(0), 1250, 30) << run;
  EXPECT_TRUE(Ended(Singa("init --data houses.csv --target size --from run -o a.conf"), 2,
                    {"reads the column \"size\""}));
}

TEST_F(OwnData, ARegressionAnswersInTheUsersUnits) {
  WriteTable();
  Run("init --data houses.csv --target price -o prices.conf");
  Run("train prices.conf --out run");
  WriteFile("new.csv",
            "size,region,kind,price\n0.5,north,small,1325\n6.5,south,\"big, very\",1225\n");
  const Strings lines = Split(Run("predict run new.csv"));
  EXPECT_EQ(lines.at(0), "input,row,price");
  const double low = std::stod(Split(lines.at(1), ',').at(2)) - 1325;
  const double high = std::stod(Split(lines.at(2), ',').at(2)) - 1225;
  EXPECT_NEAR(low, -100, 20);
  EXPECT_NEAR(high, 100, 20);
  const Json target = Json::parse(Run("test run new.csv --json")).at("targets").at(0);
  EXPECT_NEAR(target.at("mae"), (high - low) / 2, 1e-2);
  EXPECT_NEAR(target.at("rmse"), std::sqrt((low * low + high * high) / 2), 1e-2);
  EXPECT_NEAR(target.at("r2"), 1 - (low * low + high * high) / 5000, 1e-3);
  EXPECT_TRUE(Ended(Singa("predict run new.csv --top 1"), 2, {"has no classes"}));

  WriteFile("prices.conf", Replaced(ReadFile("prices.conf"), "kMSELoss", "kSoftmaxLoss"));
  EXPECT_TRUE(Ended(Singa("check prices.conf"), 2, {"is a real number", "table_conf.categorical"}));
}

TEST_F(OwnData, PhotosGiveTheSameScoresInTestPredictAndTheLibrary) {
  WritePhotos("photos/train", {"red", "green", "blue"}, 20);
  WritePhotos("photos/test", {"red", "blue"}, 4);
  EXPECT_TRUE(Says(Run("init --data photos -o photos.conf"),
                   {"blue (20), green (20), red (20)", "photos/test is the test data"}));
  const Json trained = Json::parse(Run("train photos.conf --set train_epochs=20 --out run --json"));
  const Json tested = Json::parse(Run("test run photos/test --json"));
  EXPECT_EQ(tested.at("confusion"), Json::parse("[[4,0,0],[0,0,0],[0,0,4]]"));
  EXPECT_NEAR(tested.at("loss"), trained.at("test").at("loss"), 1e-5);
  EXPECT_TRUE(Says(Run("test run"), {"Precision", "Taken for:", "2 red"}));

  const Model model = Model::Load("run");
  double loss = 0;
  for (const std::string& line :
       Split(Run("predict run photos/test/blue photos/test/red --jsonl"))) {
    const Json result = Json::parse(line);
    const std::string bytes = ReadFile(result.at("input").get<std::string>());
    const std::vector<float> own = model.PredictImage(std::as_bytes(std::span(bytes)));
    EXPECT_THAT(own, testing::Pointwise(testing::FloatNear(1e-6),
                                        result.at("probabilities").get<std::vector<float>>()));
    EXPECT_TRUE(Says(result.at("input"), {"/" + model.TopClasses(own).front().name + "/"}));
    loss -= std::log(model.TopClasses(own).front().probability) / 8;
  }
  EXPECT_NEAR(tested.at("loss"), loss, 1e-5);
  WriteFile("bad.jpg", "no");
  EXPECT_TRUE(Ended(Singa("predict run bad.jpg"), 2, {"bad.jpg: this is no JPEG"}));

  WritePhotos("two", {"green", "red"}, 10);
  Run("init --data two --from run -o two.conf");
  EXPECT_TRUE(Ended(Singa("train two.conf --out tuned"), 0, {"head.weight"}));
  EXPECT_EQ(Model::Load("tuned").output_names(), (Strings{"green", "red"}));
  EXPECT_EQ(Json::parse(Run("test tuned two --json")).at("accuracy"), 1);
}

TEST_F(OwnData, AugmentedRunsResumeAndSpreadToTheSameModel) {
  Edit("batchsize: 10 mean_value: 128 std_value: 64 }",
       "batchsize: 10 mean_value: 128 std_value: 64 } augment_conf { min_crop_area: 0.5 mirror: "
       "true "
       "erase_ratio: 0.5 mixup: 0.4 }");
  Train({}, {.folder = "one"});
  TrainUntil(4);
  Resume();
  EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("one/model.safetensors"));
  Train({"layer.data@train.augment_conf="}, {.folder = "plain"});
  EXPECT_GT(Drift("plain"), 0.05);
  workers = 3;
  Train({"layer.data@train.store_conf.threads=2"}, {.folder = "three"});
  EXPECT_LE(Drift("three"), 1e-3);
}

TEST_F(OwnData, ARunStopsEarlyAtTheSameStepHoweverItWasInterrupted) {
  const Strings overrides = {"train_steps=1000", "validate_freq=3", "early_stop_patience=4"};
  const RunResult whole = Train(overrides, {.folder = "whole"});
  ASSERT_TRUE(whole.finished && whole.stopped_early);
  const int64_t best =
      std::stoll(io::ReadTensors("whole/best.safetensors").metadata.at("singa.step"));
  EXPECT_EQ(whole.step, best + 13)
      << "four more validations, and the step that the last one came before";
  TrainUntil(whole.step - 5, overrides);
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(Resume(overrides).step, whole.step);
    EXPECT_TRUE(SameResults("run", "whole"));
  }
  for (const char* cluster : {"nworkers_per_group=2", "nworker_groups=2"}) {
    EXPECT_TRUE(Ended(
        Cli("many", cluster,
            "--overwrite --set train_steps=1000 --set validate_freq=3 --set early_stop_patience=2"),
        0, {"Validation has stopped improving"}));
  }
  EXPECT_TRUE(Says(Read({"early_stop_patience=2"}).notices().at(0),
                   {"early_stop_patience has no effect without validate_freq"}));
}

TEST_F(OwnData, AModelWithoutClassNamesTakesFoldersByTheirNumbers) {
  Train({"layer.data.store_conf.std_value=1", "train_steps=1"});
  WriteFile("some/2/a.png", Png({6, 6, 1, [](int, int, int) { return 1; }}));
  const Outcome outcome = Singa("test run some --json");
  EXPECT_TRUE(Ended(outcome, 0));
  EXPECT_THAT(Json::parse(outcome.out).at("confusion").at(2).get<std::vector<int>>(),
              testing::Contains(1));
  fs::rename("some/2", "some/cat");
  EXPECT_TRUE(Ended(Singa("test run some"), 2, {"\"cat\" is not one of"}));
}

TEST_F(OwnData, InitTellsPartsFromClasses) {
  WritePhotos("vehicles", {"bus", "train"}, 5);
  EXPECT_TRUE(Says(Run("init --data vehicles -o a.conf"), {"bus (5), train (5)"}));
  WritePhotos("contest/Train", {"red", "blue"}, 5);
  WritePhotos("contest", {"test"}, 2);
  EXPECT_TRUE(
      Says(Run("init --data contest -o b.conf"), {"test is left out, as it has no labels"}));
  Run("check b.conf");
  WriteFile("codes",
            "vehicles/bus/0.jpg 7\nvehicles/bus/1.png 7\nvehicles/train/0.jpg "
            "300\nvehicles/train/1.png 300\n");
  EXPECT_TRUE(Says(Run("init --data codes -o c.conf"), {"for 2 classes"}));
  Run("check c.conf");
}

TEST_F(OwnData, ClassesKeepTheirNumbersOnResumingAndValuesTheirRangeInFineTuning) {
  WritePhotos("photos", {"blue", "red"}, 5);
  Run("init --data photos -o a.conf");
  Run("train a.conf --set train_epochs=1 --set layer.data.store_conf.std_value=0.3 --out run");
  Run("init --data photos --from run -o b.conf");
  EXPECT_TRUE(Says(ReadFile("b.conf"), {"std_value: [0.3]"}));
  Run("export run -o own.onnx");
  std::vector<fs::path> others;
  onnx::Graph graph = onnx::ReadGraph("own.onnx", others);
  graph.metadata.erase("singa.store_conf");  // No other program writes it.
  WriteFile("bare.onnx", onnx::SerializeGraph(graph).graph);
  Run("import bare.onnx -o bare.safetensors");
  EXPECT_TRUE(Ended(Singa("predict bare.safetensors photos"), 2, {"pixel_range"}));
  EXPECT_TRUE(
      Says(Run("init --data photos --from bare.safetensors -o d.conf"), {"as its graph expects"}));
  Run("check d.conf");
  EXPECT_TRUE(
      Ended(Singa("init --data photos --from net.onnx -o c.conf"), 2, {"singa import net.onnx"}));
  fs::rename("photos/blue", "photos/ultramarine");
  EXPECT_TRUE(
      Ended(Singa("train a.conf --out run --resume --set layer.data.store_conf.std_value=0.3"), 2,
            {"\"ultramarine\" is not one of"}));
}

TEST_F(OwnData, FineTuningTakesLargerStepsForLargerWeights) {
  WritePhotos("photos", {"blue", "red"}, 5);
  Run("init --data photos -o a.conf");
  Run("train a.conf --set train_epochs=1 --out run");
  for (const auto& [size, rate] :
       {std::pair(0.02F, "0.0005"), {-0.1F, "0.001"}, {0.23F, "0.002"}}) {
    io::TensorFile model = io::ReadTensors("run/model.safetensors");
    for (auto& [name, tensor] : model.tensors)
      tensor =
          io::StoredTensor::FromFloats(tensor.shape, std::vector(tensor.ToFloats().size(), size));
    WriteFile("model.safetensors", io::SerializeTensors(model));
    Run(fmt::format("init --data photos --from model.safetensors -o {}.conf", rate));
    EXPECT_TRUE(Says(ReadFile(fmt::format("{}.conf", rate)), {fmt::format("base_lr: {} ", rate)}));
  }
}

TEST_F(OwnData, AJobThatHoldsOutRowsCanBeSplit) {
  WriteTable();
  Run("init --data houses.csv --target price -o prices.conf");
  const auto loss = [](const std::string& options) {
    const Json run =
        Json::parse(Run("train prices.conf --overwrite --json --set train_steps=5 " + options));
    return run.at("val").at("loss").get<double>();
  };
  EXPECT_NEAR(loss("--workers 2 --set neuralnet.partition_dim=1"), loss(""), 1e-4);
}

TEST_F(OwnData, InitSaysWhatItCannotInfer) {
  WriteTable();
  EXPECT_TRUE(Ended(Singa("init --data houses.csv -o a.conf"), 2, {"--target"}));
  EXPECT_TRUE(Ended(Singa("init --data houses.csv --target prise -o a.conf"), 2,
                    {"no column \"prise\"", "price"}));
  EXPECT_TRUE(Ended(Singa("init --data nowhere -o a.conf"), 2, {"nowhere"}));
  WritePhotos("photos", {"red"}, 3);
  EXPECT_TRUE(Ended(Singa("init --data photos -o a.conf"), 2, {"only one class"}));
  EXPECT_TRUE(Ended(Singa("init --data photos/red -o a.conf"), 2, {"it has no labels"}));
  EXPECT_FALSE(fs::exists("a.conf"));
  EXPECT_TRUE(Says(Run("init --data train-images -o a.conf"), {"test-images is the test data"}));
  EXPECT_GT(Json::parse(Run("train a.conf --out run --json")).at("test").at("accuracy"), 0.9);
}

}  // namespace
}  // namespace singa::test
