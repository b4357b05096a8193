#pragma once

// The models in test/fixtures/language_models, and a job that fine-tunes one.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "io/formats/safetensors.h"
#include "singa/singa.h"
#include "support/assertions.h"

namespace singa::test {

inline fs::path TinyModels() { return SINGA_SOURCE_DIR "/test/fixtures/language_models"; }

/// What transformers and PEFT have computed.
inline const nlohmann::json& Expected() {
  static const auto expected = nlohmann::json::parse(ReadFile(TinyModels() / "expected.json"));
  return expected;
}

/// Returns the first four logits at each position of the fixtures' text.
inline std::vector<float> SomeLogits(const fs::path& model, const DeviceOptions& device = {}) {
  const auto ids = Expected()["ids"].get<std::vector<float>>();
  const std::vector<float> all =
      Model::Load(model, {.device = device,
                          .overrides = {fmt::format("layer.data.text_conf.length={}", ids.size())},
                          .outputs = {"model"}})
          .Predict(ids);
  std::vector<float> some;
  for (size_t first = 0; first < all.size(); first += all.size() / ids.size())
    std::ranges::copy(std::span(all).subspan(first, 4), std::back_inserter(some));
  return some;
}

inline testing::AssertionResult AllNear(const std::vector<float>& got,
                                        const std::vector<float>& wanted, double tolerance) {
  if (got.size() != wanted.size() || got.empty())
    return testing::AssertionFailure() << got.size() << " values, and not " << wanted.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::fabs(got[i] - wanted[i]) <= tolerance) continue;
    return testing::AssertionFailure()
           << "value " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

/// Runs in a scratch folder with a copy of the models, whose chats.jsonl has 40 chats.
class TinyLanguageJob : public testing::Test {
 protected:
  static constexpr const char* kJob = R"(train_steps: 10 disp_freq: 1
updater { type: kAdamW learning_rate { base_lr: 0.001 } }
lora_conf { rank: 2 alpha: 3 }
neuralnet {
  layer { name: "data" type: kTextInput store_conf { path: "chats.jsonl" batchsize: 4 shuffle: false } }
  layer { type: kPretrained pretrained_conf { path: "llama" } }
  layer { name: "loss" type: kSoftmaxLoss }
})";

  TinyLanguageJob() {
    fs::copy(TinyModels(), ".", fs::copy_options::recursive);
    WriteFile("job.conf", kJob);
  }

  static std::string From(const std::string& model) {
    return "layer.model.pretrained_conf.path=" + model;
  }
  static void Edit(const fs::path& file, const std::string& from, const std::string& to) {
    WriteFile(file, Replaced(ReadFile(file), from, to));
  }

  /// Returns the loss of each step. The folder is "run", and is overwritten, unless `options`
  /// differ.
  std::vector<float> Train(const Strings& overrides = {},
                           RunOptions options = {.folder = "run",
                                                 .existing = ExistingRun::kOverwrite}) {
    std::vector<float> losses;
    notices.clear();
    options.on_notice = [this](const std::string& notice) { notices += notice + "\n"; };
    options.on_report = [&](const Report& report) {
      if (report.phase == "train")
        losses.push_back(static_cast<float>(report.metrics.front().value));
    };
    result = Driver(Job::FromFile("job.conf", overrides), {.name = device, .threads = 1},
                    {.workers = workers})
                 .Train(options);
    return losses;
  }

  /// Returns all the weights of a model, one after another.
  static std::vector<float> WeightsIn(const fs::path& model = "run/model.safetensors") {
    std::vector<float> weights;
    for (const auto& [name, tensor] : io::ReadTensors(model).tensors) {
      if (tensor.dtype != "U8") std::ranges::copy(tensor.ToFloats(), std::back_inserter(weights));
    }
    return weights;
  }

  std::string notices;
  RunResult result;
  std::string device = "cpu";
  int workers = 0;

 private:
  ScratchFolder folder_;
};

}  // namespace singa::test
