// A layer to a row, in the order in which they run. An arc joins those that are not neighbours.

#include <algorithm>
#include <map>

#include "data/format.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "run/training.h"
#include "tools/report/sections.h"
#include "train/checkpoint_base.h"
#include "weights/model_file.h"
#include "weights/stored_adapters.h"

namespace singa::report {
namespace {

constexpr size_t kMostLayers = 2000;
constexpr int64_t kRowHeight = 30;
constexpr int64_t kBarLength = 120;

/// A model has the shapes of its inputs. Before there is one, they come from the data.
std::shared_ptr<NeuralNet> ShapeOnlyNetOf(const Run& run) {
  NetSetup options{{.device = Device::Open({.name = "cpu", .threads = 1}), .fuse = false}};
  options.shapes_only = true;
  options.params = ParamStore::MakeHollow();
  options.data = std::make_shared<DataCatalog>();
  if (run.weights.empty()) {
    // The shape of rows of text is in the job, and their tokenizer is not at hand.
    if (std::ranges::any_of(run.job.neuralnet().layer(), data::HasRowsOfText))
      options.phase = NetPhase::kPredict;
    return BuildNet(run.job, options);
  }
  const io::TensorFile model = ReadWeights(run.weights);
  RequireUserLayers(model, run.weights.string());
  const JobProto job = JobOf(model, run.weights.string());
  ProvideStatistics(model, job, *options.data);
  options.phase = NetPhase::kPredict;
  return BuildNet(job, options);
}

/// The picture shows the net that predicts, into whose weights the adapters are merged.
std::string AboutAdapters(const Run& run) {
  if (run.weights.empty() || !run.job.has_lora_conf()) return "";
  const io::TensorFile model = ReadWeights(run.weights);
  const std::vector<Adapter> adapters = AdaptersIn(model, run.weights.string());
  int64_t params = 0;
  for (const Adapter& adapter : adapters) {
    for (const std::string& name : {adapter.down, adapter.up})
      params += model.tensors.at(name).shape[0] * model.tensors.at(name).shape[1];
  }
  return fmt::format(
      " The run trains {} adapters with {} parameters, which are merged into these weights.",
      adapters.size(), Abbreviated(static_cast<double>(params)));
}

std::string Shortened(const std::string& name) {
  constexpr size_t kLongest = 34;
  if (name.size() <= kLongest) return name;
  size_t start = name.size() - kLongest + 1;
  while ((name[start] & 0xC0) == 0x80) ++start;  // Not within a character.
  return "…" + name.substr(start);
}

}  // namespace

Html NetPicture(const Run& run) {
  const std::shared_ptr<NeuralNet> net = ShapeOnlyNetOf(run);
  const auto batch = static_cast<double>(std::max<int64_t>(net->batch_size(), 1));
  const Layer& first = *net->layers().front();
  double most = 1;
  double total = 0;
  for (const Layer* layer : net->layers()) {
    most = std::max(most, layer->flops());
    total += layer->flops();
  }
  double all_params = 0;
  for (const Param* param : net->params())
    all_params += param->spec().statistic ? 0 : static_cast<double>(param->shape().elements());

  std::map<const Layer*, int64_t> places;
  Html edges;
  Html boxes;
  for (const Layer* layer : net->layers()) {
    if (places.size() == kMostLayers) continue;
    const int64_t y = kRowHeight * (std::ssize(places) + 1);
    places[layer] = y;
    for (size_t i = 0; i < layer->srclayers().size(); ++i) {
      const int64_t from = places.at(layer->srclayers()[i]);
      const int64_t reach = 70 - std::min<int64_t>(20 + (y - from) / 6, 88);
      from + kRowHeight == y
          ? edges.Add("M200 {}V{}", from + 22, y)
          : edges.Add("M70 {0}C{1} {0} {1} {2} 70 {2}", from + 11, reach, y + 11);
    }
    double params = 0;
    for (const Param* param : layer->GetParams())
      params += param->spec().statistic ? 0 : static_cast<double>(param->shape().elements());
    const double flops = layer->flops();
    boxes.Add(
        R"svg(<g transform="translate(0 {0})"><title>{1}</title><rect class="{2}" x="70" width="260" height="22" rx="4"/>)svg"
        R"(<text x="200" y="15" text-anchor="middle">{3}</text><text x="344" y="15">{4}</text><text x="500" y="15">{5}</text>)"
        R"(<text x="700" y="15" text-anchor="end">{6}</text><text x="780" y="15" text-anchor="end">{7}</text>)"
        R"(<rect class="bar" x="790" y="5" width="{8:.1f}" height="12"/></g>)"
        "\n",
        y, layer->name(), params > 0 ? "learns" : "box", Shortened(layer->name()), layer->type(),
        layer->num_outputs() > 0 ? layer->shape().Sample().ToString() : "",
        params > 0 ? Abbreviated(params) : "", flops > 0 ? Abbreviated(flops / batch) : "",
        kBarLength * flops / most);
  }
  return Html::Of(
      R"(<p>{} parameters, and {} FLOP for a sample's forward pass{}.{}{}</p><div class="net"><svg width="920" height="{}" role="img" aria-label="The layers">)"
      R"(<g class="heads"><text x="344" y="16">Type</text><text x="500" y="16">Output</text><text x="700" y="16" text-anchor="end">Parameters</text>)"
      R"(<text x="780" y="16" text-anchor="end">FLOP</text></g><path class="edges" d="{}"/>{}</svg></div>)",
      Abbreviated(all_params), Abbreviated(total / batch),
      data::IsText(first.ToProto()) ? fmt::format(" over {} tokens", first.shape()[1]) : "",
      AboutAdapters(run),
      places.size() == kMostLayers ? fmt::format(" The picture ends after {} layers.", kMostLayers)
                                   : "",
      kRowHeight * (std::ssize(places) + 1), edges, boxes);
}

}  // namespace singa::report
