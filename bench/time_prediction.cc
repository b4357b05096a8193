// Usage: time_prediction MODEL BATCH THREADS SECONDS
// Prints the median milliseconds that Model::Predict takes for a batch.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "singa/singa.h"

int main(int argc, char** argv) try {
  if (argc != 5) throw singa::InputError("usage: time_prediction MODEL BATCH THREADS SECONDS");
  const int batch = std::stoi(argv[2]);
  const int threads = std::stoi(argv[3]);
  const auto model = singa::Model::Load(argv[1], {.device = {.name = "cpu", .threads = threads},
                                                  .threads_per_batch = threads,
                                                  .batch_size = batch});
  std::vector<float> samples(batch * model.input_shape().elements());
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = static_cast<float>(i * i % 251);

  model.Predict(samples);
  std::vector<double> times;
  double left = 1000 * std::stod(argv[4]);
  while (times.size() < 5 || left > 0) {
    const auto start = std::chrono::steady_clock::now();
    model.Predict(samples);
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
    left -= times.back();
  }
  std::ranges::sort(times);
  std::printf("%.3f\n", times[times.size() / 2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
