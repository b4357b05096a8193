// Which device a job gets, and what is said when it cannot have the one that it asks for.

#include <dlfcn.h>

#include "backend/modules/nvidia_libraries.h"
#include "singa/core/allocation_mode.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Mode = AllocationMode;

TEST(AllocationModeTest, ReadsEverySpellingAndWritesItBack) {
  const std::map<std::string, Mode> spellings = {{"cpu", Mode::CPU()},
                                                 {"cuda:1", Mode::SingleGPU(1)},
                                                 {"cuda:2,0", Mode::MultiGPU({2, 0})},
                                                 {"cuda:all", Mode::MultiGPU()},
                                                 {"cluster", Mode::Cluster()}};
  for (const auto& [text, mode] : spellings) {
    EXPECT_EQ(Mode::Parse(text), mode) << text;
    EXPECT_EQ(mode.ToString(), text);
  }
  EXPECT_EQ(Mode::Parse("cuda"), Mode::SingleGPU(0));
  for (const char* bad : {"", "gpu", "cuda:", "cuda:0,", "cuda:,0", "cuda:1x", "cuda: 1", "cpu:0",
                          "cuda:99999999999"}) {
    EXPECT_TRUE(Refuses([&] { Mode::Parse(bad); }, {"there is no device", "\"cuda:0\""})) << bad;
  }
  EXPECT_TRUE(Refuses([] { Mode::Parse("cuda:-1"); }, {"count from 0"}));
  EXPECT_TRUE(Refuses([] { Mode::Parse("cuda:1,1"); }, {"GPU 1 twice"}));
}

/// On a machine with two simulated GPUs.
class Placement : public TinyJob {
 protected:
  void SetUp() override { SINGA_NEED_DEVICE("simulated"); }

  std::string DeviceOf(const Strings& overrides) {
    std::string description;
    Strings all = overrides;
    all.emplace_back("train_steps=1");
    Train(all, {.existing = ExistingRun::kOverwrite,
                .on_start = [&](const RunStart& run) { description = run.device_description; }});
    return description;
  }

 private:
  ScopedVariable module_{"SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str()};
};

TEST_F(Placement, AModeListsItsDevices) {
  EXPECT_EQ(Mode::CPU().LocalDevices(), Strings{"cpu"});
  EXPECT_EQ(Mode::MultiGPU({1, 0}).LocalDevices(), (Strings{"cuda:1", "cuda:0"}));
  EXPECT_EQ(Mode::MultiGPU().LocalDevices(), (Strings{"cuda:0", "cuda:1"}));
  EXPECT_EQ(Mode::Cluster().LocalDevices(), (Strings{"cuda:0", "cuda:1"}));
  const ScopedVariable none("SINGA_SIMULATOR_GPUS", "0");
  EXPECT_EQ(Mode::Cluster().LocalDevices(), Strings{"cpu"});
}

TEST_F(Placement, TheOptionWinsOverTheJobAndThatOverTheEnvironment) {
  EXPECT_EQ(DeviceOf({"gpu=1"}), "cpu (1 thread)");
  device = "";
  EXPECT_EQ(DeviceOf({"gpu=1", "precision=kBF16"}), "cuda:1 (Simulated GPU, bf16)");
  EXPECT_EQ(notices, "");
  EXPECT_EQ(DeviceOf({}), "cpu (1 thread)");
  const ScopedVariable unset("SINGA_DEVICE", nullptr);
  EXPECT_EQ(DeviceOf({"deterministic=true"}), "cuda:0 (Simulated GPU, TF32, deterministic)");
  EXPECT_EQ(notices, "device \"auto\" is cuda:0 (Simulated GPU)\n");
}

TEST_F(Placement, OnlyAutoFallsBackAndBothSayWhatIsMissing) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"SINGA_CUDA_MODULE", "/nowhere/module.so", "CUDA module, /nowhere/module.so, is missing"},
      {"SINGA_CUDA_MODULE", "job.conf", "cannot load /"},
      {"SINGA_CUDA_MODULE", SINGA_FAULT_MODULE, "is not singa's CUDA module"},
      {"SINGA_SIMULATOR_FAULT", "no_driver", "no NVIDIA driver is installed"},
      {"SINGA_SIMULATOR_FAULT", "old_driver", "too old: it runs CUDA 12.4"},
      {"SINGA_SIMULATOR_CAPABILITY", "70", "has compute capability 7.0, and singa needs 7.5"},
      {"SINGA_SIMULATOR_GPUS", "0", "the NVIDIA driver finds no device"}};
  for (const auto& [name, value, reason] : cases) {
    const ScopedVariable variable(name, value);
    device = "cuda:0";
    EXPECT_TRUE(Refused({}, {"cannot use cuda:0: ", reason}));
    device = "auto";
    EXPECT_EQ(DeviceOf({}), "cpu (1 thread)");
    EXPECT_TRUE(Says(notices, {"device \"auto\" is the cpu, because ", reason}));
  }
}

TEST_F(Placement, ARefusalSaysWhoAsked) {
  device = "";
  Edit("seed: 7", "gpu: 2");
  EXPECT_TRUE(Refused({}, {PlaceOf("gpu: 2"), "no such device, only cuda:0, cuda:1"}));
  EXPECT_TRUE(Refuses([] { Device::Open({.name = "cuda:0,1"}); },
                      {"cuda:0, cuda:1 together", "one device"}));
  const ScopedVariable variable("SINGA_DEVICE", "cuda:7");
  EXPECT_TRUE(Refused({"gpu="}, {"SINGA_DEVICE: cannot use cuda:7"}));
  EXPECT_FALSE(fs::exists("run"));
}

using CpuPlacement = TinyJob;

TEST_F(CpuPlacement, AGpusPrecisionGetsANoticeAndChangesNothing) {
  Train({"precision=kFloat32"}, {.folder = "plain"});
  EXPECT_EQ(notices, "");
  Train({"precision=kTF32", "deterministic=true"});
  EXPECT_TRUE(Says(notices, {"the cpu computes in float32"}));
  EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("plain/model.safetensors"));
}

TEST_F(CpuPlacement, ACpuJobLoadsNothingOfNvidias) {
  const Outcome outcome = Singa("check job.conf --device cpu", {{"LD_DEBUG=files"}});
  EXPECT_TRUE(Says(outcome.err, {"libsinga.so"}));
  EXPECT_FALSE(Says(outcome.err, {"libcu"}));
}

TEST_F(CpuPlacement, TheRealModuleLoadsAndGivesItsVersions) {
  SINGA_NEED_DEVICE("simulated");  // They are built together.
  const GpuSurvey survey = SurveyGpus();
  EXPECT_TRUE(Says(testing::PrintToString(survey.software), {"cuDNN 9.", "cuBLAS 1", "NCCL"}));
  EXPECT_NE(survey.gpus.empty(), survey.missing.empty());
}

TEST_F(CpuPlacement, ALibraryIsFoundWherePipPutsIt) {
  const std::string here = fs::current_path();
  const std::vector<std::array<std::string, 3>> places = {
      {"PYTHONPATH", "/nowhere:" + here + "/target", "target/nvidia/cudnn/lib"},
      {"VIRTUAL_ENV", here + "/env", "env/lib/python3.12/site-packages/nvidia/cu13/lib"},
      {"HOME", here, ".local/lib/python3.9/site-packages/nvidia/nccl/lib"},
      {"PATH", here + "/usr/bin/", "usr/lib/python3/dist-packages/nvidia/cublas/lib"},
      {"CUDA_HOME", here + "/cuda", "cuda/lib64"}};
  for (const auto& [variable, value, folder] : places) {
    const std::string name = "libsinga_test_" + variable + ".so.1";
    WriteFile(fs::path(folder) / name, ReadFile(SINGA_NEEDED_LIBRARY));
    EXPECT_TRUE(Refuses([&] { OpenWithNvidiaLibraries(name); }, {name + " is missing"}));
    const ScopedVariable setting(variable.c_str(), value.c_str());
    void* const library = OpenWithNvidiaLibraries(name);
    EXPECT_NE(dlsym(library, "Needed"), nullptr) << variable;
    dlclose(library);
  }
}

TEST_F(CpuPlacement, SoIsOneThatAModuleNeeds) {
  const std::string name = fs::path(SINGA_NEEDED_LIBRARY).filename();
  WriteFile("site/nvidia/cu13/lib/" + name, ReadFile(SINGA_NEEDED_LIBRARY));
  {
    const ScopedVariable relative("PYTHONPATH", "site");
    EXPECT_TRUE(Refuses([] { OpenWithNvidiaLibraries(SINGA_NEEDY_MODULE); },
                        {"the library " + name + " is missing", "LD_LIBRARY_PATH"}));
  }
  const ScopedVariable path("PYTHONPATH", fs::absolute("site").c_str());
  auto* const needy =
      reinterpret_cast<int (*)()>(dlsym(OpenWithNvidiaLibraries(SINGA_NEEDY_MODULE), "Needy"));
  EXPECT_EQ(needy(), 42);
}

}  // namespace
}  // namespace singa::test
