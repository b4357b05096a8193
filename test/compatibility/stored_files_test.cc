// What users have stored must open, whole, in every later version. format1/ has three jobs with
// their data, and what singa 1.0 made of them: the models, their predictions, and one checkpoint.
// Those files never change, and a new format gets a folder of its own.

#include <nlohmann/json.hpp>

#include <cmath>

#include "io/checksum.h"
#include "io/safetensors.h"
#include "support/assertions.h"
#include "support/command.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;

/// Another CPU rounds differently.
void ExpectNear(double actual, double expected, const std::string& where) {
  EXPECT_NEAR(actual, expected, 1e-4 * std::max(1.0, std::fabs(expected))) << where;
}

class Format1 : public testing::Test {
 protected:
  Format1() {
    fs::copy(SINGA_SOURCE_DIR "/test/compatibility/format1", ".", fs::copy_options::recursive);
  }

  static void ExpectPredictions(const std::string& model, const std::string& data) {
    const Outcome outcome = Singa("predict " + model + " " + data + " --device cpu --json");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Json actual = Json::parse(outcome.out).flatten();
    const Json expected =
        Json::parse(ReadFile(fs::path(data).replace_extension(".predictions.json"))).flatten();
    ASSERT_FALSE(expected.empty());
    for (const auto& entry : expected.items()) {
      if (entry.value().is_number_float()) {
        ExpectNear(actual.at(entry.key()), entry.value(), model + entry.key());
      } else {
        EXPECT_EQ(actual.at(entry.key()), entry.value()) << model << entry.key();
      }
    }
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Format1, ModelsPredictAsTheyDid) {
  for (const fs::path data : {"images.csv", "table.csv", "text.txt"})
    ExpectPredictions(data.stem().string() + ".safetensors", data);
}

TEST_F(Format1, JobsTrainTheModelsThatTheyDid) {
  for (const fs::path data : {"images.csv", "table.csv", "text.txt"}) {
    const std::string name = data.stem();
    const Outcome outcome = Singa("train " + name + ".conf --device cpu --threads 1");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    ExpectPredictions("runs/" + name, data);
  }
}

TEST_F(Format1, TheCheckpointResumesToTheModelThatItDid) {
  const Outcome outcome =
      Singa("train images.conf --device cpu --threads 1 --out stopped --resume");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(Says(outcome.err, {"resuming at step 4"}));
  const io::TensorFile resumed = io::ReadTensors("stopped/model.safetensors");
  for (const auto& [name, stored] : io::ReadTensors("images.safetensors").tensors) {
    const std::vector<float> expected = stored.ToFloats();
    const std::vector<float> actual = resumed.tensors.at(name).ToFloats();
    ASSERT_EQ(actual.size(), expected.size()) << name;
    for (size_t i = 0; i < expected.size(); ++i) ExpectNear(actual[i], expected[i], name);
  }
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

}  // namespace
}  // namespace singa::test
