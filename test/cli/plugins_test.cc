// The plug-in of examples/custom_layer, and some faulty ones, through the command line.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"

namespace singa::test {
namespace {

std::string Plugin(const std::string& name) {
  return fmt::format("{}/lib{}.so", SINGA_PLUGIN_DIR, name);
}

const std::string with_example = " --plugin " + Plugin("my_layers");

class Plugins : public ClusterJob {
 protected:
  Plugins() {
    Edit("layer { type: kReLU }",
         "layer { user_type: 'Swish' } layer { name: 'mine' user_type: 'Softsign' }");
    Edit("type: kSoftmaxLoss", "user_type: 'FocalLoss'");
  }
};

TEST_F(Plugins, WorkersSplitAUsersDefineByItsFeatures) {
  Edit("layer { name: 'mine' user_type: 'Softsign' }",
       "layer { type: kFlatten } layer { name: 'mine' user_type: 'SwiGLU' partition_dim: 1 }");
  ASSERT_TRUE(Ended(Cli("one", "", with_example), 0));
  ASSERT_TRUE(Ended(Cli("first", "", "--set train_steps=0" + with_example), 0));
  ASSERT_TRUE(Ended(Cli("split", "nworkers_per_group=3", with_example), 0));
  EXPECT_LE(Drift("split"), 1e-3);
}

TEST_F(Plugins, OneThatTheJobOrTheCommandNamesReachesEveryProcess) {
  EXPECT_TRUE(Ended(Cli("one", ""), 2, {"job.conf:18:", "no layer type \"Swish\"", "--plugin"}));
  ASSERT_TRUE(Ended(Cli("one", "", with_example), 0));
  ASSERT_TRUE(Ended(Cli("first", "", "--set train_steps=0" + with_example), 0));
  ASSERT_TRUE(Ended(Cli("flag", "nworkers_per_group=3", with_example), 0));
  EXPECT_LE(Drift("flag"), 1e-3);

  fs::create_directory("far");
  fs::copy_file(Plugin("my_layers"), "far/libcopy.so");
  WriteFile("far/job.conf", "plugin: 'libcopy.so' " + ReadFile("job.conf"));
  ASSERT_TRUE(Ended(Singa("train far/job.conf --out field --workers 2 --plugin far/libcopy.so "
                          "--set cluster.server_worker_separate=true"),
                    0));
  EXPECT_LE(Drift("field"), 1e-3);
}

TEST_F(Plugins, AModelSaysWhichItNeedsAndNeverLoadsOne) {
  Edit("seed: 7", fmt::format("plugin: '{}'", Plugin("my_layers")));
  ASSERT_TRUE(Ended(Cli("run", ""), 0));
  const Strings needs = {"needs the layer type \"FocalLoss\", from the plug-in libmy_layers.so"};
  EXPECT_TRUE(Ended(Singa("test run"), 2, needs));
  EXPECT_TRUE(Says(Singa("predict run test-images" + with_example).out, {"class,p0,p1,p2"}));

  io::TensorFile model = io::ReadTensors("run/model.safetensors");
  model.metadata.at("singa.job") += fmt::format("plugin: '{}'", Plugin("my_layers"));
  WriteFile("crafted", io::SerializeTensors(model));
  EXPECT_TRUE(Ended(Singa("test crafted"), 2, needs));
  EXPECT_TRUE(Ended(Singa("test run --set plugin=" + Plugin("my_layers")), 2, {"only layers"}));
}

TEST_F(Plugins, OneThatCannotBeUsedIsRefusedWithTheReason) {
  const auto load = [](const std::string& file) {
    return Singa("layers" + with_example + " --plugin " + file);
  };
  EXPECT_TRUE(Ended(load("absent.so"), 2, {"plug-in absent.so: there is no such file"}));
  EXPECT_TRUE(Ended(load("job.conf"), 2, {"plug-in job.conf: it cannot be opened"}));
  EXPECT_TRUE(Ended(load(SINGA_NEEDED_LIBRARY), 2, {"registers nothing"}));
  EXPECT_TRUE(Ended(load(Plugin("old_version")), 2, {"built for singa 0.", "build it again"}));
  EXPECT_TRUE(Ended(load(Plugin("taken_name")), 2,
                    {"\"Swish\" is already registered, by ", "libmy_layers.so"}));
  EXPECT_TRUE(Ended(load(Plugin("calls_register")), 2, {"use SINGA_REGISTER"}));
  Edit("seed: 7", "plugin: 'absent.so'");
  EXPECT_TRUE(Ended(Singa("check job.conf"), 2, {"job.conf:2:1: plug-in absent.so"}));
}

TEST_F(Plugins, AWrongGradientFailsTheCheckWhichNamesTheLayer) {
  EXPECT_EQ(Singa("check job.conf --gradients" + with_example).out,
            "13 of 13 gradients are right\n");
  const Outcome wrong =
      Singa("check job.conf --gradients --set layer.mine.user_type=Doubter --plugin " +
            Plugin("wrong_gradient") + with_example);
  EXPECT_TRUE(Ended(wrong, 1, {"the gradient of layer \"mine\" is wrong"}));
  EXPECT_TRUE(Says(wrong.out, {"layer \"mine\" (Doubter), input 0: at element", "12 of 13"}));
}

TEST_F(Plugins, LayersListsEveryTypeWithItsOptions) {
  const std::string text = Singa("layers" + with_example).out;
  EXPECT_TRUE(
      Says(text, {"kPooling (layer)", "MAX | AVG = MAX", "kAdam (updater)", "kCosine (schedule)",
                  "FocalLoss (layer, from libmy_layers.so)", "number = 2  # 0 gives"}));
  EXPECT_FALSE(Says(text, {"kCudnnPool"}));
  EXPECT_TRUE(Says(Singa("layers kCSVInput kTextInput").out,
                   {"string = \"textfile\"", "validation_fraction    number"}));
  const auto json = nlohmann::json::parse(Singa("layers kDropout --json").out);
  EXPECT_EQ(json.at("types").size(), 1U);
  EXPECT_EQ(json["types"][0]["options"][0]["name"], "dropout_conf.dropout_ratio");
  EXPECT_TRUE(Ended(Singa("layers Swish"), 2, {"no type \"Swish\""}));
}

TEST_F(Plugins, TheExampleRunsOnAGpuInBf16WithANoticeForItsHostLoops) {
  SINGA_NEED_DEVICE("simulated");
  EXPECT_TRUE(Ended(Cli("run", "", "--device cuda:0 --set precision=kBF16" + with_example,
                        {{"SINGA_CUDA_MODULE=" + ModulePath("simulated_cuda")}}),
                    0, {"layer \"mine\" works on host memory"}));
}

}  // namespace
}  // namespace singa::test
