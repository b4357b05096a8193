// Usage: time_prediction MODEL BATCH THREADS SECONDS [LENGTH]
// Prints the median milliseconds that a model takes to predict a batch. With LENGTH, it is one of
// so many tokens, all of which are 1.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "singa/singa.h"

int main(int argc, char** argv) try {
  if (argc != 5 && argc != 6)
    throw singa::InputError("usage: time_prediction MODEL BATCH THREADS SECONDS [LENGTH]");
  const int batch = std::stoi(argv[2]);
  const int threads = std::stoi(argv[3]);
  const auto model = singa::Model::Load(argv[1], {.device = {.name = "cpu", .threads = threads},
                                                  .threads_per_batch = threads,
                                                  .batch_size = batch});
  std::map<std::string, singa::FieldValues> fields;
  for (const singa::FieldSpec& input : model.inputs()) {
    const int64_t length = argc == 6 ? std::stoi(argv[5]) : 0;
    fields[input.name] = {.integers = std::vector<int64_t>(batch * length, 1),
                          .lengths = std::vector(batch, length)};
  }
  std::vector<float> samples(argc == 6 ? 0 : batch * model.input_shape().elements());
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = static_cast<float>(i * i % 251);
  const auto predict = [&] {
    samples.empty() ? (void)model.PredictFields(fields) : (void)model.Predict(samples);
  };

  predict();
  std::vector<double> times;
  double left = 1000 * std::stod(argv[4]);
  while (times.size() < 5 || left > 0) {
    const auto start = std::chrono::steady_clock::now();
    predict();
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
