// What users have stored must open, whole, in every later version. Each format has a folder of jobs
// with their data, and what singa made of them at the time: the models, their predictions, and
// checkpoints. Those files never change.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "io/checksum.h"
#include "io/formats/safetensors.h"
#include "support/arrays.h"
#include "support/assertions.h"
#include "support/command.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;

/// Another CPU rounds differently.
void ExpectNear(double actual, double expected, const std::string& where) {
  EXPECT_NEAR(actual, expected, 1e-4 * std::max(1.0, std::fabs(expected))) << where;
}

class StoredFiles : public testing::Test {
 protected:
  explicit StoredFiles(const std::string& format) {
    fs::copy(SINGA_SOURCE_DIR "/test/compatibility/" + format, ".", fs::copy_options::recursive);
  }

  static void ExpectWeights(const std::string& model, const std::string& stored_model) {
    const io::TensorFile file = io::ReadTensors(model);
    for (const auto& [name, stored] : io::ReadTensors(stored_model).tensors) {
      if (stored.dtype == "U8") {  // A tokenizer.
        EXPECT_EQ(file.tensors.at(name).bytes.ToString(), stored.bytes.ToString());
        continue;
      }
      const std::vector<float> expected = stored.ToFloats();
      const std::vector<float> actual = file.tensors.at(name).ToFloats();
      ASSERT_EQ(actual.size(), expected.size()) << name;
      for (size_t i = 0; i < expected.size(); ++i) ExpectNear(actual[i], expected[i], name);
    }
  }

  /// Resumes the job's checkpoint of step 4, which is in `folder`. Returns the run's messages.
  static std::string Resume(const std::string& job, const std::string& folder,
                            const std::string& options = "", const Launch& launch = {}) {
    const Outcome outcome =
        Singa("train " + job + ".conf --device cpu --threads 1 --resume --out " + folder + options,
              launch);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(Says(outcome.err, {"resuming at step 4"}));
    return outcome.err;
  }

  static void ExpectToResume(const std::string& job, const std::string& folder,
                             const std::string& options = "", const Launch& launch = {}) {
    EXPECT_FALSE(Says(Resume(job, folder, options, launch), {"has changed"}));
    ExpectWeights(folder + "/model.safetensors", job + ".safetensors");
  }

  /// Tests the model of split.conf on its validation part of split.csv.
  static void ExpectValidation(const std::string& model, int samples, double loss) {
    const Outcome outcome =
        Singa("test " + model + " --device cpu --json --set layer.data.store_conf.path=split.csv");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(Json::parse(outcome.out).at("samples"), samples);
    ExpectNear(Json::parse(outcome.out).at("loss"), loss, model);
  }

  /// The command must print all that the file `recorded` has.
  static void ExpectOutput(const std::string& command, const fs::path& recorded) {
    const Outcome outcome = Singa(command + " --device cpu --json");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Json actual = Json::parse(outcome.out).flatten();
    const Json expected = Json::parse(ReadFile(recorded)).flatten();
    ASSERT_FALSE(expected.empty());
    for (const auto& entry : expected.items()) {
      if (entry.value().is_number_float()) {
        ExpectNear(actual.at(entry.key()), entry.value(), command + entry.key());
      } else {
        EXPECT_EQ(actual.at(entry.key()), entry.value()) << command << entry.key();
      }
    }
  }

  static void ExpectPredictions(const std::string& model, const std::string& data) {
    ExpectOutput("predict " + model + " " + data,
                 fs::path(data).replace_extension(".predictions.json"));
  }

 private:
  ScratchFolder folder_;
};

class Format1 : public StoredFiles {
 protected:
  Format1() : StoredFiles("format1") {}
};

TEST_F(Format1, ModelsPredictAsTheyDid) {
  for (const fs::path data : {"images.csv", "table.csv", "text.txt", "split.csv", "acausal.txt"})
    ExpectPredictions(data.stem().string() + ".safetensors", data);
}

TEST_F(Format1, JobsTrainTheModelsThatTheyDid) {
  // Columns that are fitted anew would also mark their missing values.
  WriteFile("table.conf", io::ReadTensors("table.safetensors").metadata.at("singa.job"));
  for (const fs::path data : {"images.csv", "table.csv", "text.txt"}) {
    const std::string name = data.stem();
    const Outcome outcome =
        Singa("train " + name +
              ".conf --device cpu --threads 1 --set layer.data.store_conf.path=" + data.string());
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    ExpectPredictions("runs/" + name, data);
  }
}

TEST_F(Format1, TheCheckpointResumesToTheModelThatItDid) { ExpectToResume("images", "stopped"); }

TEST_F(Format1, ASplitByPositionLastsThroughTestsResumingAndFineTuning) {
  constexpr double kLoss = 0.6747366;
  ExpectValidation("split.safetensors", 6, kLoss);
  ExpectToResume("split", "stopped_split");
  ExpectValidation("stopped_split", 6, kLoss);
  Singa("train split.conf --weights split.safetensors --set seed=9 --set train_steps=0");
  ExpectValidation("runs/split", 6, kLoss);
}

TEST_F(Format1, ACopyUnderAnotherNameIsSplitAsTheOriginalWas) {
  const std::string command =
      "train split.conf --weights split.safetensors --overwrite --set train_steps=0 --set "
      "layer.data.store_conf.path=copy.csv";
  fs::copy("split.csv", "copy.csv");
  EXPECT_EQ(Singa(command).status, 0);
  ExpectValidation("runs/split", 6, 0.6747366);

  // Only the original shows where the rows of a sorted copy were.
  Strings rows = Split(ReadFile("split.csv"));
  std::ranges::sort(rows);
  WriteFile("copy.csv", fmt::format("{}\n", fmt::join(rows, "\n")));
  io::TensorFile model = io::ReadTensors("split.safetensors");
  std::string& job = model.metadata["singa.job"];
  const size_t path = job.find("path: \"") + 7;
  job.replace(path, job.find('"', path) - path, fs::absolute("split.csv").string());
  WriteFile("split.safetensors", io::SerializeTensors(model));
  EXPECT_EQ(Singa(command).status, 0);
  ExpectValidation("runs/split", 6, 0.6747366);
  fs::create_directory("other");
  fs::copy("copy.csv", "other/split.csv");
  EXPECT_EQ(Singa(command + " --set layer.data.store_conf.path=other/split.csv").status, 0);
  ExpectValidation("runs/split", 6, 0.6747366);
  EXPECT_TRUE(Says(Singa(command + " --set layer.data.store_conf.validation_fraction=0.5").err,
                   {"error: ", "trained on; keep its 0.25"}));
}

TEST_F(Format1, InitKeepsTheFractionOfASplitByPosition) {
  std::vector<float> x(120);
  std::vector<int64_t> y(60);
  for (int i = 0; i < 60; ++i) {
    y[i] = i % 2;
    x[2 * i] = static_cast<float>(i) / 60;
  }
  WriteFile("new.npz",
            Npz({{"x", Npy("<f4", "60, 2", Bytes(x))}, {"y", Npy("<i8", "60,", Bytes(y))}}));
  EXPECT_TRUE(Says(Singa("init --data new.npz --from split.safetensors -o new.conf").out,
                   {"its own head"}));
  EXPECT_EQ(Singa("train new.conf").status, 0);
}

TEST_F(Format1, FineTuningRefusesToHoldOutOtherPositions) {
  const std::string command =
      "train split.conf --weights split.safetensors --set "
      "layer.data.store_conf.validation_fraction=";
  EXPECT_TRUE(Says(Singa(command + "0.5").err, {"error: ", "trained on; keep its 0.25"}));
  EXPECT_EQ(Singa(command + "0").status, 0);
}

TEST_F(Format1, FineTuningRefusesToHoldOutTheTextThatWasTrainedOn) {
  const std::string command =
      "train text.conf --weights text.safetensors --set "
      "layer.data.store_conf.validation_fraction=0.3";
  EXPECT_TRUE(Says(Singa(command).err, {"error: ", "has been trained on", "is new to it"}));
  fs::rename("text.txt", "other.txt");
  EXPECT_EQ(Singa(command + " --set layer.data.store_conf.path=other.txt").status, 0);
}

TEST_F(Format1, ATestRefusesALargerFraction) {
  EXPECT_TRUE(Says(Singa("test split.safetensors --set layer.data.store_conf.path=split.csv --set "
                         "layer.data.store_conf.validation_fraction=0.5")
                       .err,
                   {"error: ", "over its 0.25"}));
}

TEST_F(Format1, ACheckpointRefusesAnotherNumberOfSamples) {
  WriteFile("split.csv", ReadFile("split.csv") + "0,1,1\n1,2,2\n");
  EXPECT_TRUE(Says(Singa("train split.conf --out stopped_split --resume").err,
                   {"error: ", "the training data has changed"}));
}

TEST_F(Format1, ANewerModelOrCheckpointIsRefusedByNameAndKept) {
  io::TensorFile model = io::ReadTensors("images.safetensors");
  model.metadata["singa.format_version"] = "1000";
  WriteFile("newer.safetensors", io::SerializeTensors(model));
  const Outcome predicted = Singa("predict newer.safetensors images.csv");
  EXPECT_EQ(predicted.status, 2);
  EXPECT_TRUE(Says(predicted.err, {"newer.safetensors: ", "format version 1000", "newer singa"}));

  const std::string manifest = "stopped/checkpoint/step4/manifest.json";
  Json newer = Json::parse(ReadFile(manifest));
  newer["format_version"] = 1000;
  newer.erase("checksum");
  newer["checksum"] = io::Checksum().Add(newer.dump()).ToString();
  WriteFile(manifest, newer.dump());
  const auto before = Fingerprint("stopped/checkpoint");
  const Outcome resumed = Singa("train images.conf --out stopped --resume");
  EXPECT_EQ(resumed.status, 2);
  EXPECT_TRUE(Says(resumed.err, {manifest, "format version 1000", "newer singa"}));
  EXPECT_EQ(Fingerprint("stopped/checkpoint"), before);
}

class Format2 : public StoredFiles {
 protected:
  Format2() : StoredFiles("format2") {}
};

TEST_F(Format2, ModelsPredictAndValidateAsTheyDid) {
  ExpectPredictions("split.safetensors", "split.csv");
  ExpectPredictions("table.safetensors", "table.csv");
  ExpectPredictions("fields.safetensors", "fields.jsonl");
  ExpectValidation("split.safetensors", 8, 0.5820564);
}

TEST_F(Format2, CheckpointsKnowTheirDataAndResumeOnTheirSplits) {
  ExpectToResume("split", "stopped_split");
  ExpectToResume("table", "stopped_table");
  ExpectToResume("fields", "stopped_fields");  // Its frozen table of bfloat16 is in a base file.
}

TEST_F(Format2, ALanguageModelWithAdaptersScoresAndAnswersChatsAsItDid) {
  fs::remove_all("llama");  // The model has its base, its tokenizer and its template.
  ExpectOutput("test chat.safetensors chat.jsonl", "chat.test.json");
  ExpectOutput("generate chat.safetensors --chat sea? --length 6", "chat.generated.json");
}

TEST_F(Format2, ACheckpointOfAdaptersResumesWithItsBaseFile) {
  ExpectToResume("chat", "stopped_chat");
}

TEST_F(Format2, ACheckpointOfAdaptersResumesWithItsBaseInTheHubsCache) {
  const std::string commit = "1234567890abcdef1234567890abcdef12345678";
  Json tree = {{"format_version", 1}};  // It tells which files the model does not have.
  for (const std::string& file : NamesIn("llama")) tree["files"][file] = Json::object();
  WriteFile("hub/models--tiny--llama/trees/" + commit + ".json", tree.dump());
  fs::create_directories("hub/models--tiny--llama/snapshots");
  fs::rename("llama", "hub/models--tiny--llama/snapshots/" + commit);
  ExpectToResume("chat", "stopped_hub_chat",
                 " --set layer.model.pretrained_conf.path=hf:tiny/llama@" + commit,
                 {.environment = {"HF_HUB_CACHE=hub", "HF_HUB_OFFLINE=1"}});
}

TEST_F(Format2, FineTunedEncodersPredictAsTheyDid) {
  ExpectPredictions("sentences.safetensors", "sentences.csv");
  ExpectPredictions("photos.safetensors", "photos");
}

TEST_F(Format2, AnEnsembleKeepsItsColumnsItsCalibrationAndItsThreshold) {
  ExpectPredictions("churn.safetensors", "churn.csv");
  ExpectOutput("test churn.safetensors --set layer.data.store_conf.path=churn.csv",
               "churn.test.json");
}

TEST_F(Format2, AForecastPredictsAndValidatesAsItDid) {
  ExpectPredictions("sales.safetensors", "sales.csv");
  ExpectOutput("test sales.safetensors --set layer.data.store_conf.path=sales.csv",
               "sales.test.json");
}

TEST_F(Format2, AUNetPredictsTheMasksThatItDid) {
  ExpectOutput("predict shapes.safetensors shapes/images -o masks", "shapes.predictions.json");
  ExpectOutput("test shapes.safetensors shapes", "shapes.test.json");
}

TEST_F(Format2, AnImportedOnnxModelPredictsAsItDid) {
  ExpectPredictions("imported.safetensors", "imported.npy");
}

TEST_F(Format2, ShardedCheckpointsResumeOnAnyNumberOfWorkers) {
  // Two workers have saved the first, and three the second.
  for (const std::string folder : {"stopped_shard_state", "stopped_shard_all"}) {
    for (const std::string workers :
         {"1", "2 --set cluster.shard=kAll", "3 --set cluster.shard=kState"}) {
      fs::remove_all("copy");
      fs::copy(folder, "copy", fs::copy_options::recursive);
      ExpectToResume("sharded", "copy", " --workers " + workers);
    }
  }
}

// That run has ended after four steps, of which the second was the best.
TEST_F(Format2, ARunFolderKeepsItsBestModel) {
  ExpectOutput("test stopped_averaged", "stopped_averaged.test.json");
  EXPECT_TRUE(Says(Resume("averaged", "stopped_averaged", " --set average_after=100"),
                   {"The best validation was at step 2"}));
  ExpectOutput("test stopped_averaged", "stopped_averaged.test.json");
}

TEST_F(Format2, ARunFolderPredictsWithItsRefitAndValidatesWithItsBestModel) {
  ExpectOutput("predict finished_refit table.csv", "finished_refit.predictions.json");
  ExpectOutput("test finished_refit", "finished_refit.test.json");
}

TEST_F(Format2, ARunFolderGoesOnWithItsAverage) {
  EXPECT_TRUE(
      Says(Resume("averaged", "stopped_averaged"), {"the average of 7 models is the best"}));
  ExpectWeights("stopped_averaged/best.safetensors", "averaged.safetensors");
}

}  // namespace
}  // namespace singa::test
