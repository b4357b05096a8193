#pragma once

// The models in test/fixtures/encoders, whose weights are made here as make_encoder_fixtures.py
// makes them.

#include <fmt/ranges.h>

#include <atomic>

#include "language/tiny_models.h"
#include "support/command.h"
#include "support/pictures.h"

namespace singa::test {

/// Numbers from -1 to 1.
inline std::vector<double> FixtureNoise(int64_t seed, int64_t count) {
  constexpr int64_t kPrime = 65521;
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t x = (i * 7919 + seed * 104729 + 1) % kPrime;
    const int64_t round = i / kPrime;
    for (int k = 0; k < 2; ++k) x = (x * x + round + 12345) % kPrime;
    values[i] = static_cast<double>(x) / 32760 - 1;
  }
  return values;
}

/// Runs in a scratch folder with pairs.csv, whose four rows have the classes ant, bee and cat.
class TinyEncoders : public testing::Test {
 protected:
  static fs::path Fixtures() { return SINGA_SOURCE_DIR "/test/fixtures/encoders"; }

  TinyEncoders() { fs::copy_file(Fixtures() / "pairs.csv", "pairs.csv"); }

  /// Writes the model's folder, and for one of images list.txt. Returns what its library computes.
  static nlohmann::json Make(const std::string& name) {
    fs::copy(Fixtures() / name, name, fs::copy_options::recursive);
    auto expected = nlohmann::json::parse(ReadFile(fs::path(name) / "expected.json"));
    io::TensorFile file;
    for (const auto& [tensor, facts] : expected["tensors"].items()) {
      io::StoredTensor& stored = file.tensors[tensor] = {.shape = facts[0]};
      std::vector<float> values;
      for (const double each : FixtureNoise(std::ssize(file.tensors) - 1, stored.size()))
        values.push_back(
            static_cast<float>(facts[1].get<double>() + facts[2].get<double>() * each));
      stored = io::StoredTensor::FromFloats(std::vector(stored.shape), values);
    }
    WriteFile(fs::path(name) / "model.safetensors", io::SerializeTensors(file));
    if (expected.contains("side")) WritePhotos(expected["side"]);
    return expected;
  }

  static void Patch(const fs::path& file, const std::string& patch) {
    auto json = nlohmann::json::parse(ReadFile(file));
    json.merge_patch(nlohmann::json::parse(patch));
    WriteFile(file, json.dump());
  }

  static std::vector<float> ResultsOf(const fs::path& model, const fs::path& data,
                                      const ModelOptions& options = {}) {
    std::vector<float> values;
    Model::Load(model, options).PredictFiles({&data, 1}, [&](const Prediction& result) {
      values.insert(values.end(), result.values.begin(), result.values.end());
    });
    return values;
  }

  /// Writes job.conf, and returns its text followed by the findings.
  static std::string Init(const InitOptions& options) {
    const NewJob job = InitJob(options);
    WriteFile("job.conf", job.text);
    return fmt::format("{}{}", job.text, fmt::join(job.findings, "\n"));
  }

  RunResult Train(const Strings& overrides = {},
                  RunOptions options = {.folder = "run", .existing = ExistingRun::kOverwrite}) {
    notices.clear();
    options.on_notice = [this](const std::string& notice) { notices += notice + "\n"; };
    return Driver(Job::FromFile("job.conf", overrides), {.name = device, .threads = 1},
                  {.workers = workers})
        .Train(options);
  }

  /// Trains into "resumed", with a stop after that step.
  void TrainWithBreak(int64_t step, const Strings& overrides = {}) {
    std::atomic<bool> stop = false;
    RunOptions options{.folder = "resumed", .existing = ExistingRun::kOverwrite};
    options.stop = &stop;
    options.on_step = [&](const auto& progress) { stop = progress.step >= step; };
    ASSERT_FALSE(Train(overrides, options).finished);
    Train(overrides, {.folder = "resumed", .existing = ExistingRun::kResume});
  }

  static std::vector<float> WeightsIn(const fs::path& model = "run/model.safetensors") {
    std::vector<float> weights;
    for (const auto& [name, tensor] : io::ReadTensors(model).tensors) {
      if (tensor.dtype == "F32") std::ranges::copy(tensor.ToFloats(), std::back_inserter(weights));
    }
    return weights;
  }

  std::string notices;
  std::string device = "cpu";
  int workers = 0;

 private:
  static void WritePhotos(int side) {
    const std::vector<double> noise = FixtureNoise(5000, int64_t{4} * 3 * side * side);
    for (int i = 0; i < 4; ++i) {
      WriteFile(
          fmt::format("{}.png", i),
          Png({side, side, 3, [&](int y, int x, int c) {
                 return static_cast<int>(noise[((i * 3 + c) * side + y) * side + x] * 127 + 128);
               }}));
    }
    WriteFile("list.txt", "0.png ant\n1.png bee\n2.png cat\n3.png bee\n");
  }

  ScratchFolder folder_;
};

}  // namespace singa::test
