#include "singa/tools/gradient_check.h"

#include <algorithm>
#include <map>

#include "config/job_origin.h"
#include "config/open_device.h"
#include "core/check.h"
#include "core/random.h"
#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/tallies.h"
#include "run/training.h"
#include "run/try_passes.h"
#include "singa/job/net_builder.h"
#include "tools/layer_probe.h"

namespace singa {
namespace {

using Verdict = GradientFinding::Verdict;

/// A step has two batches, so that a loss which divides by its own rows is found out.
NetSetup Checkable(NetSetup net, const GradientCheckOptions& options) {
  Require(options.batch_size > 0 && options.probes >= 0 && options.tolerance > 0,
          "a gradient check needs a batch size and a tolerance above 0");
  net.micro_batches = 2;
  net.batches_are_cut = false;
  net.fuse = false;
  net.reuse_memory = false;
  return net;
}

DeviceOptions InFloat32(DeviceOptions device) {
  device.precision = Precision::kFloat32;
  device.deterministic = true;
  return device;
}

/// First values such as 0 and 1 would hide a factor that a gradient lacks.
void Stir(const NeuralNet& net) {
  for (const Param* param : net.params()) {
    if (!param->trainable()) continue;
    std::vector<float> values = param->data().ToVector();
    const double size = RootMeanSquare(values);
    const std::vector<float> noise =
        RandomFactors(values.size(), RandomKey(0, "stir", param->name()));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += static_cast<float>(noise[i] * (size > 0 ? size : 1) / 4);
    param->data().Assign(values);
  }
}

GradientReport Check(NeuralNet& net, const GradientCheckOptions& options) {
  Stir(net);
  net.LoadBatch({.micro_batch = 1});
  net.Forward(true);
  std::map<const Layer*, double> other_counts;
  const std::span<const Tally> tallies = net.tallies().Read();
  for (size_t i = 0; i < tallies.size(); ++i) {
    if (net.tallies().metrics()[i].IsObjective())
      other_counts[net.tallies().metrics()[i].layer] = tallies[i].count;
  }
  net.LoadBatch({});
  if (const Layer* bad = FindNonFiniteLayer(net, true)) {
    FailField(bad->state().place.origin, "layer \"{}\": its result is not finite", bad->name());
  }
  GradientReport report;
  for (Layer* layer : net.layers()) {
    const auto estimates = [](const auto& node) {
      return node->op->traits().gradient == ops::OpTraits::Gradient::kEstimated;
    };
    const LayerState& state = layer->state();
    if (!state.runs_backward() || std::ranges::any_of(state.subgraph->nodes, estimates)) continue;
    std::ranges::move(ProbeLayer(net, *layer, other_counts[layer], options),
                      std::back_inserter(report.findings));
  }
  return report;
}

}  // namespace

const GradientFinding* GradientReport::FindFailure() const {
  const auto wrong = std::ranges::find(findings, Verdict::kWrong, &GradientFinding::verdict);
  if (wrong != findings.end()) return &*wrong;
  const auto unchecked = std::ranges::find_if(findings, [&](const GradientFinding& finding) {
    return std::ranges::none_of(findings, [&](const GradientFinding& other) {
      return other.layer == finding.layer && other.verdict == Verdict::kRight;
    });
  });
  return unchecked != findings.end() ? &*unchecked : nullptr;
}

std::string GradientReport::ToString() const {
  std::string text;
  for (const auto& [layer, type, tensor, verdict, detail] : findings) {
    if (verdict == Verdict::kRight) continue;
    text += fmt::format("layer \"{}\" ({}), {}: {}\n", layer, type, tensor, detail);
  }
  return text +
         fmt::format("{} of {} gradients are right",
                     std::ranges::count(findings, Verdict::kRight, &GradientFinding::verdict),
                     findings.size());
}

GradientReport CheckGradients(const Job& job, const GradientCheckOptions& options) {
  NetSetup net =
      Checkable(Locating(job, [&] { return NetSetupOf(job.proto(), NetPhase::kTrain); }), options);
  net.batch_size = options.batch_size;
  net.data = CatalogOf(job);
  const std::shared_ptr<NeuralNet> built = Locating(job, [&] {
    net.device = OpenDevice(job.proto(), InFloat32(options.device));
    return BuildNet(job.proto(), net);
  });
  LoadFirstWeights(job, *built, [](const std::string&) {});
  GradientReport report;
  BlamingLayers(job, [&] { report = Check(*built, options); });
  return report;
}

GradientReport CheckLayerGradients(const std::string& description,
                                   const std::vector<CheckInput>& inputs,
                                   const GradientCheckOptions& options) {
  NetBuilder builder;
  std::string sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = fmt::format("input{}", i);
    const Shape& shape = inputs[i].shape;
    std::vector<float> values = inputs[i].values;
    for (int64_t k = 0; inputs[i].values.empty() && k < shape.elements(); ++k) {
      values.push_back(static_cast<float>(2 * RandomUniform(RandomKey(0, name), k) - 1));
    }
    Require(std::ssize(values) == shape.elements(), "input {} has {} values for the shape {}", i,
            values.size(), shape);
    builder.Input(name, std::make_shared<MemoryData>(shape.Sample(), values, inputs[i].labels),
                  shape[0]);
    sources += fmt::format("srclayers: '{}' ", name);
  }
  builder.Add(sources + description);
  NetSetup net{{.device = Device::Open(InFloat32(options.device))}};
  net.all_gradients = true;
  return Check(*builder.Build(Checkable(net, options)), options);
}

}  // namespace singa
