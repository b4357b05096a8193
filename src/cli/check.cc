// singa check.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/partition.h"
#include "cli/replace_file.h"
#include "core/printable.h"
#include "singa/job/inspect.h"
#include "singa/tools/gradient_check.h"

namespace singa::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

Json ToJson(const JobSummary& job) {
  Json json = {
      {"params", job.params},
      {"device", job.device},
      {"device_description", job.device_description},
      {"cluster", job.cluster},
      {"flops_per_step", job.flops_per_step},
      {"micro_batches", job.micro_batches},
      {"data", job.data},
      {"train_steps", job.train_steps},
      {"samples",
       {{"train", job.train_samples}, {"val", job.validation_samples}, {"test", job.test_samples}}},
      {"memory_bytes",
       {{"params", job.param_bytes},
        {"activations", job.activation_bytes},
        {"evaluation", job.evaluation_bytes},
        {"peak", job.peak_bytes},
        {"process_peak", job.process_peak_bytes}}}};
  if (job.gpu_bytes > 0) {
    json["memory_bytes"]["gpu_peak"] = job.gpu_peak_bytes;
    json["memory_bytes"]["gpu"] = job.gpu_bytes;
  }
  for (const LayerSummary& layer : job.layers) {
    Json outputs = Json::array();
    for (const Shape& shape : layer.outputs)
      outputs.push_back(std::vector(shape.begin(), shape.end()));
    json["layers"].push_back({{"name", layer.name},
                              {"type", layer.type},
                              {"sources", layer.sources},
                              {"outputs", outputs},
                              {"params", layer.params},
                              {"flops", layer.flops}});
    if (!layer.split.empty()) json["layers"].back()["split"] = layer.split;
  }
  if (!job.partition.workers.empty()) json["partition"] = cli::ToJson(job.partition);
  return json;
}

void Print(const JobSummary& job) {
  Rows rows = {{"Layer", "Type", "Output", "Parameters", "Forward"}};
  const bool shared = !job.partition.workers.empty();
  if (shared) rows.front().emplace_back("Split");
  for (const LayerSummary& layer : job.layers) {
    std::vector<std::string> outputs;
    outputs.reserve(layer.outputs.size());
    for (const Shape& shape : layer.outputs) outputs.push_back(shape.ToString());
    rows.push_back({layer.name, layer.type, fmt::format("{}", fmt::join(outputs, " ")),
                    layer.params > 0 ? FormatCount(layer.params) : "",
                    layer.flops > 0 ? FormatLarge(layer.flops) + "FLOP" : ""});
    if (shared) rows.back().push_back(layer.split);
  }
  PrintTable(rows, 3);
  fmt::print("\nParameters  {} trainable\n", FormatCount(job.params));
  fmt::print("Samples     {} training, {} validation, {} test\n", FormatCount(job.train_samples),
             FormatCount(job.validation_samples), FormatCount(job.test_samples));
  for (size_t i = 0; i < job.data.size(); ++i)
    fmt::print("{:12}{}\n", i == 0 ? "Data" : "", job.data[i]);
  fmt::print("Training    {} steps of {}FLOP on {}\n", FormatCount(job.train_steps),
             FormatLarge(job.flops_per_step), job.device_description);
  if (job.micro_batches > 1)
    fmt::print("Step        {} batches of the shapes above\n", job.micro_batches);
  if (!job.cluster.empty()) fmt::print("Cluster     {}\n", job.cluster);
  if (!shared) {
    fmt::print(
        "Tensors     {:.1f} MiB parameters and updater, {:.1f} MiB activations, {:.1f} MiB "
        "evaluation\n",
        Mebibytes(job.param_bytes), Mebibytes(job.activation_bytes),
        Mebibytes(job.evaluation_bytes));
  }
  fmt::print(
      "Memory      {:.1f} MiB at the peak{}, with the program and its data{}\n",
      Mebibytes(job.peak_bytes), job.device == "cpu" ? "" : " on the host",
      job.process_peak_bytes == job.peak_bytes
          ? ""
          : fmt::format("; {:.1f} MiB in the largest process", Mebibytes(job.process_peak_bytes)));
  if (job.gpu_bytes > 0) {
    fmt::print("GPU         {:.1f} GiB of {:.1f} GiB, with an allowance for NVIDIA's libraries\n",
               Mebibytes(job.gpu_peak_bytes) / 1024, Mebibytes(job.gpu_bytes) / 1024);
  }
  if (shared) cli::Print(job.partition);
}

Json ToJson(const GradientReport& report) {
  constexpr std::array kVerdicts = {"right", "wrong", "undecided"};
  Json json = {{"passed", report.passed()}, {"gradients", Json::array()}};
  for (const GradientFinding& finding : report.findings) {
    json["gradients"].push_back({{"layer", finding.layer},
                                 {"type", finding.type},
                                 {"tensor", finding.tensor},
                                 {"verdict", kVerdicts.at(static_cast<size_t>(finding.verdict))},
                                 {"detail", finding.detail}});
  }
  return json;
}

void Print(const GradientReport& report) { fmt::print("{}\n", report.ToString()); }

template <typename Result>
void Show(const Result& result, const Arguments& arguments) {
  if (arguments.json) {
    fmt::print("{}\n", ToLine(ToJson(result)));
  } else {
    Print(result);
  }
}

}  // namespace

int Check(const Arguments& arguments) {
  const Job job = ReadJob(arguments);
  const auto gpu_bytes = static_cast<size_t>(arguments.gpu_gib * (1 << 30));
  const JobSummary summary = gpu_bytes > 0 ? CheckJobForGpu(job, gpu_bytes, arguments.cluster)
                                           : CheckJob(job, arguments.device, arguments.cluster);
  for (const std::string& notice : summary.notices) PrintNotice(notice);
  DeviceOptions quiet = arguments.device;
  quiet.on_notice = nullptr;
  if (!arguments.graph.empty())
    ReplacedFile{arguments.graph, "graph", "--graph", "digraph"}.Write(
        Printable(DrawJob(job, quiet, arguments.cluster)));
  if (!arguments.gradients) {
    Show(summary, arguments);
    std::fflush(stdout);
    if (!summary.shortage.empty()) throw Error(summary.shortage);
    return 0;
  }

  if (summary.gpu_peak_bytes > summary.gpu_bytes && !summary.shortage.empty())
    throw Error(summary.shortage);
  const GradientReport report = CheckGradients(
      job, {.device = {.name = summary.device, .threads = arguments.device.threads}});
  Show(report, arguments);
  if (const GradientFinding* const failure = report.FindFailure()) {
    throw Error(fmt::format("the gradient of layer \"{}\" {}", failure->layer,
                            failure->verdict == GradientFinding::Verdict::kWrong
                                ? "is wrong"
                                : "could not be checked"));
  }
  if (!report.passed()) throw Error("no gradient could be checked; those of RBMs never are");
  return 0;
}

}  // namespace singa::cli
