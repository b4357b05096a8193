// Trains on data in memory, and predicts from several threads. The task is to tell whether a point
// lies inside a circle.

#include <singa/singa.h>

#include <atomic>
#include <cmath>
#include <iostream>
#include <thread>

namespace {

constexpr const char* kJob = R"(
  train_steps: 600
  updater { type: kAdam learning_rate { type: kCosine base_lr: 0.02 } }
  neuralnet {
    layer { name: "points" type: kUserInput store_conf { batchsize: 64 } }
    layer { type: kInnerProduct innerproduct_conf { num_output: 16 } }
    layer { type: kBatchNorm }
    layer { type: kReLU }
    layer { type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { type: kSoftmaxLoss }
  })";

bool IsInside(float x, float y) { return std::hypot(x, y) < 0.8F; }

std::filesystem::path Train() {
  std::vector<float> points, labels;
  for (int i = 0; i < 2000; ++i) {
    const auto x = static_cast<float>(std::sin(i)), y = static_cast<float>(std::sin(1.7 * i));
    points.insert(points.end(), {x, y});
    labels.push_back(IsInside(x, y) ? 1 : 0);
  }

  const auto data = std::make_shared<singa::MemoryData>(singa::Shape{2}, points, labels);
  const singa::Job job = singa::Job::FromString(kJob).WithData("points", data);
  const singa::RunResult run = singa::Driver(job).Train({
      .folder = "runs/circle",
      .existing = singa::ExistingRun::kOverwrite,
      .on_report = [](const singa::Report& report) { std::cout << report.ToString() << '\n'; },
  });
  return run.model;
}

int CountMistakes(const std::filesystem::path& file) {
  const singa::Model model = singa::Model::Load(file, {.device = {.threads = 2}});
  std::atomic<int> mistakes = 0;
  std::vector<std::jthread> threads;
  for (const float x : {-0.95F, -0.4F, 0.3F, 0.95F}) {
    threads.emplace_back([&, x] {
      const std::vector<float> probabilities = model.Predict(std::vector{x, 0.2F});
      if ((probabilities[1] > 0.5F) != IsInside(x, 0.2F)) ++mistakes;
    });
  }
  threads.clear();  // Waits for them.
  return mistakes;
}

}  // namespace

int main() {
  try {
    const int mistakes = CountMistakes(Train());
    std::cout << mistakes << " mistakes in 4 predictions\n";
    return mistakes;
  } catch (const singa::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
