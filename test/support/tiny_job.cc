#include "support/tiny_job.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/random.h"
#include "io/formats/safetensors.h"

namespace singa::test {
namespace {

constexpr const char* kJob = R"(name: "tiny"
seed: 7
train_steps: 20
disp_freq: 4
updater {
  type: kAdam
  learning_rate { type: kStep base_lr: 0.02 step_conf { gamma: 0.5 change_freq: 8 } }
}
neuralnet {
  layer { name: "data" type: kIdxInput include: kTrain
          store_conf { path: "train-images" batchsize: 8 mean_value: 128 std_value: 64 } }
  layer { name: "data" type: kIdxInput include: kVal
          store_conf { path: "val-images" batchsize: 8 mean_value: 128 std_value: 64 } }
  layer { name: "data" type: kIdxInput include: kTest
          store_conf { path: "test-images" batchsize: 8 mean_value: 128 std_value: 64 } }
  layer { name: "conv" type: kConvolution convolution_conf { num_filters: 4 kernel: 3 } }
  layer { type: kBatchNorm }
  layer { type: kReLU }
  layer { type: kDropout dropout_conf { dropout_ratio: 0.25 } }
  layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss }
}
)";

}  // namespace

Images::Images(const std::string& name, uint32_t count) {
  const uint64_t key = RandomKey(0, name);
  for (uint32_t row = 0; row < count; ++row) {
    const int label = static_cast<int>(row % 3);
    labels += static_cast<char>(label);
    for (int i = 0; i < kPixels; ++i) {
      const int noise = static_cast<int>(Philox(key, row, i).a % 160);
      pixels += static_cast<char>(noise + (i / 12 == label ? 90 : 0));
    }
  }
}

void Images::WriteIdx(const std::string& stem) const {
  const auto count = static_cast<uint32_t>(labels.size());
  WriteFile(stem + "-images", Idx(kIdxByte, {count, 6, 6}, pixels));
  WriteFile(stem + "-labels", Idx(kIdxByte, {count}, labels));
}

std::string Images::ToKv() const {
  Strings records;
  for (size_t row = 0; row < labels.size(); ++row) {
    records.push_back(PixelRecord(pixels.substr(row * kPixels, kPixels), labels[row], {6, 6}));
  }
  return Kv(records);
}

std::vector<float> Images::ToFloats() const {
  const std::vector<uint8_t> values(pixels.begin(), pixels.end());
  return {values.begin(), values.end()};
}

TinyJob::TinyJob() {
  Images("train", 50).WriteIdx("train");
  Images("val", 20).WriteIdx("val");
  Images("test", 30).WriteIdx("test");
  WriteFile("job.conf", kJob);
}

Job TinyJob::Read(const Strings& overrides) { return Job::FromFile("job.conf", overrides); }

void TinyJob::Edit(const std::string& from, const std::string& to) {
  WriteFile("job.conf", Replaced(ReadFile("job.conf"), from, to));
}

std::string TinyJob::PlaceOf(const std::string& text) {
  std::string before = ReadFile("job.conf");
  before.erase(before.find(text));
  const size_t line_start = before.rfind('\n') + 1;  // 0 on the first line.
  return fmt::format("job.conf:{}:{}: ", std::ranges::count(before, '\n') + 1,
                     before.size() - line_start + 1);
}

RunResult TinyJob::Train(const Strings& overrides, RunOptions options) {
  if (options.folder.empty()) options.folder = "run";
  notices.clear();
  options.on_notice = [this](const std::string& notice) { notices += notice + "\n"; };
  return Driver(Read(overrides), {.name = device, .threads = threads}, {.workers = workers})
      .Train(options);
}

RunResult TinyJob::TrainUntil(int64_t step, const Strings& overrides, ExistingRun existing) {
  std::atomic<bool> stop = false;
  return Train(overrides, {.existing = existing,
                           .stop = &stop,
                           .on_step = [&](const RunProgress& now) { stop = now.step >= step; }});
}

RunResult TinyJob::Resume(const Strings& overrides) {
  return Train(overrides, {.existing = ExistingRun::kResume});
}

testing::AssertionResult TinyJob::Refused(const Strings& overrides, const Strings& parts,
                                          ExistingRun existing) {
  return Refuses([&] { Train(overrides, {.existing = existing}); }, parts);
}

std::map<std::string, std::string> TinyJob::WeightsOf(const fs::path& model) {
  std::map<std::string, std::string> weights;
  for (const auto& [name, tensor] : io::ReadTensors(model).tensors)
    weights[name] = tensor.bytes.ToString();
  return weights;
}

std::string TinyJob::Reports() {
  std::string reports;
  for (const std::string& line : Split(ReadFile("run/metrics.jsonl"))) {
    const auto report = nlohmann::json::parse(line);
    reports += fmt::format("{}{} {}", reports.empty() ? "" : ", ",
                           report.at("phase").get<std::string>(), report.at("step").get<int>());
  }
  return reports;
}

double MetricOf(const std::optional<Report>& report, const std::string& name) {
  if (!report) throw std::runtime_error("there is no report");
  if (name == "samples") return static_cast<double>(report->samples);
  if (const std::optional<double> value = report->Find(name)) return *value;
  throw std::runtime_error("the report has no " + name);
}

}  // namespace singa::test
