// cuDNN's own verdict on every job that we ship, for GPUs that are only described to it.

#include <fmt/core.h>

#include <regex>

#include "ops/attention/method.h"
#include "ops/kernels/sliding.h"
#include "singa/job/inspect.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// The parameter is the compute capability.
class DescribedGpu : public TinyJob, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { SINGA_NEED_DEVICE("simulated"); }

  static simulator::Counters Counters() { return SimulatorCounters("described_gpu"); }

  /// Builds the job's nets. It cannot run them, and so cannot time kernels either.
  static void ExpectPlansIn(Precision precision, bool deterministic, const Job& job) {
    SCOPED_TRACE(fmt::format("{}{}", NameOf(precision), deterministic ? ", deterministic" : ""));
    const simulator::Counters before = Counters();
    const JobSummary summary = CheckJob(job, {.name = "cuda:0",
                                              .precision = precision,
                                              .deterministic = deterministic,
                                              .autotune = false});
    const simulator::Counters after = Counters();
    const auto has = [&](std::string_view part) {
      return std::ranges::any_of(summary.layers, [&](const LayerSummary& layer) {
        return layer.type.find(part) != std::string::npos;
      });
    };
    EXPECT_EQ(after.convolution_plans > before.convolution_plans, has("Convolution"));
    EXPECT_EQ(after.attention_plans > before.attention_plans,
              has("Attention") && precision == Precision::kBF16);
    EXPECT_EQ(after.attention_refusals, before.attention_refusals);
    EXPECT_EQ(after.refusals, before.refusals);
  }

  static void ExpectPlans(const fs::path& path, const Strings& overrides = {}) {
    const Job job = Job::FromFile(path, overrides);
    const bool convolves = ReadFile(path).find("kConvolution") != std::string::npos;
    for (const Precision precision : {Precision::kFloat32, Precision::kTF32, Precision::kBF16}) {
      if (!convolves && precision != Precision::kBF16) continue;
      for (const bool deterministic : {false, true}) ExpectPlansIn(precision, deterministic, job);
    }
  }

  static bool UsesCudnn(const fs::path& job) {
    const std::string text = job.extension() == ".conf" ? ReadFile(job) : "";
    return text.find("kConvolution") != std::string::npos ||
           text.find("Attention") != std::string::npos;
  }

 private:
  ScopedVariable module_{"SINGA_CUDA_MODULE", ModulePath("described_gpu").c_str()};
  ScopedVariable capability_{"SINGA_SIMULATOR_CAPABILITY", GetParam()};
  ScopedVariable idle_{"SINGA_SIMULATOR_FAULT", "idle"};
};
INSTANTIATE_TEST_SUITE_P(On, DescribedGpu, testing::Values("80", "90"), [](const auto& gpu) {
  return gpu.param == std::string("80") ? "A100" : "H100";
});

TEST_P(DescribedGpu, PlansEveryBenchJob) {
  for (const auto& job : fs::directory_iterator(SINGA_SOURCE_DIR "/bench/jobs")) {
    SCOPED_TRACE(job.path());
    if (!UsesCudnn(job)) continue;
    // A transformer's blocks are all alike. Its dropout would keep it from cuDNN's attention.
    std::string text = ReadFile(job);
    if (text.find("Attention") != std::string::npos)
      text = std::regex_replace(text, std::regex(R"(repeat: \d+|dropout_ratio: [\d.]+)"), "");
    // No plan depends on a vocabulary, whose first values take long to draw.
    WriteFile("bench.conf",
              std::regex_replace(text, std::regex(R"(num_classes: \d{5})"), "num_classes: 512"));
    ExpectPlans("bench.conf");
  }
}

TEST_P(DescribedGpu, PlansEveryExample) {
  // Blank stand-ins for each example's data, with as many test samples, for the last batch's sake.
  WriteFile("fashion-images", Idx(kIdxByte, {10000, 28, 28}, std::string(10000 * 784, 0)));
  WriteFile("fashion-labels", Idx(kIdxByte, {10000}, std::string(10000, 0)));
  WriteFile("text.txt", std::string(100000, 'a') + "bc");
  const std::map<std::string, Strings> data = {
      {"fashion_mnist", {"layer.data.store_conf.path=fashion-images"}},
      {"partitioning", {"layer.data.store_conf.path=fashion-images"}},
      {"char_gpt", {"layer.data.store_conf.path=text.txt"}},
      {"pretrained", {"layer.data.type=kRandomInput"}}};
  for (const auto& file : fs::recursive_directory_iterator(SINGA_SOURCE_DIR "/examples")) {
    const fs::path& job = file.path();
    SCOPED_TRACE(job);
    if (!UsesCudnn(job)) continue;
    const std::string folder =
        job.stem() == "gpt_by_heads" ? "char_gpt" : job.parent_path().filename();
    ExpectPlans(job, job.stem() == "alexnet" ? Strings() : data.at(folder));
  }
}

TEST_P(DescribedGpu, PlansUnusualConvolutions) {
  std::string layers;
  for (const char* conf :
       {"num_filters: 6", "num_filters: 6 groups: 6 pad: 1", "num_filters: 12 groups: 6 pad: 3",
        "num_filters: 7 dilation: 2 stride: 2", "num_filters: 1 kernel: 1 stride: 2 pad: 1",
        "num_filters: 5 kernel_y: 1 kernel_x: 4 pad_x: 2 stride_y: 2"}) {
    layers += fmt::format("layer {{ type: kConvolution convolution_conf {{ {} }} }}\n", conf);
  }
  WriteFile("odd.conf", fmt::format(R"(train_steps: 1 neuralnet {{
      layer {{ type: kRandomInput store_conf {{ batchsize: 1 shape: [5, 11, 13] }} }} {}
      layer {{ type: kSoftmaxLoss }} }})",
                                    layers));
  ExpectPlans("odd.conf");
}

TEST_P(DescribedGpu, KeepsTensorCoresForImagesOfOverTwoBillionElements) {
  const auto gpu =
      Device::Open({.name = "cuda:0", .precision = Precision::kBF16, .autotune = false});
  const simulator::Counters before = Counters();
  ops::ConvolutionPlan::Make(
      *gpu, {.input = {801, 64, 224, 224},
             .filters = 64,
             .window = {.y = {.kernel = 3, .pad = 1}, .x = {.kernel = 3, .pad = 1}},
             .dtype = DType::kBFloat16,
             .input_grad = true,
             .param_grads = true});
  // Three passes for each of 401 and 400 samples.
  EXPECT_EQ(Counters().convolution_plans - before.convolution_plans, 6);
  EXPECT_EQ(Counters().tensor_core_plans - before.tensor_core_plans, 6);
}

TEST_P(DescribedGpu, PlansAttentionForThePackedRowsAndTheCachesOfTheHubsModels) {
  struct Sizes {
    int64_t heads, key_heads, head_size;
    bool causal = true;
    int64_t window = 0;
  };
  // SmolLM2, GPT-2, Qwen3, Mistral and MiniLM.
  for (const Sizes& model : {Sizes{9, 3, 64},
                             {12, 12, 64},
                             {16, 8, 128},
                             {32, 8, 128, true, 4096},
                             {12, 12, 32, false}}) {
    for (const bool deterministic : {false, true}) {
      SCOPED_TRACE(fmt::format("{} heads{}", model.heads, deterministic ? ", deterministic" : ""));
      const auto gpu = Device::Open(
          {.name = "cuda:0", .precision = Precision::kBF16, .deterministic = deterministic});
      const ops::Packing packing{.length = model.window + 300};
      ops::AttentionProblem problem{
          .kernel = {.heads = model.heads, .causal = model.causal, .window = model.window},
          .rows = 8,
          .queries = packing.length,
          .keys = packing.length,
          .tokens = 512,
          .width = model.heads * model.head_size,
          .key_width = model.key_heads * model.head_size,
          .one_tensor = model.heads == model.key_heads,
          .backward = true};
      EXPECT_NE(ops::MakePaddedAttention(problem, packing, gpu.get()), nullptr);
      EXPECT_NE(ops::MakeDenseAttention(problem, gpu.get()), nullptr);
      problem.padded = model.window == 0;
      EXPECT_NE(ops::MakeDenseAttention(problem, gpu.get()), nullptr);
      if (!model.causal) continue;
      problem.backward = false;
      problem.cache =
          Tensor::Empty({8, packing.length, 2 * problem.key_width}, gpu, DType::kBFloat16);
      EXPECT_NE(ops::MakeCachedAttention(problem, gpu.get()), nullptr);
    }
  }
}

TEST_P(DescribedGpu, RefusesHeadsThatAreNoMultipleOfEight) {
  const auto gpu = Device::Open({.name = "cuda:0", .precision = Precision::kBF16});
  const ops::AttentionProblem problem{.kernel = {.heads = 2},
                                      .rows = 2,
                                      .queries = 64,
                                      .keys = 64,
                                      .width = 24,
                                      .key_width = 24,
                                      .backward = true};
  EXPECT_EQ(ops::MakeDenseAttention(problem, gpu.get()), nullptr);
}

}  // namespace
}  // namespace singa::test
