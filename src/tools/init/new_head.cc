// Giving a trained net a head for other data.

#include <algorithm>
#include <ranges>
#include <set>

#include "config/queries.h"
#include "core/check.h"
#include "net/passes/passes.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

constexpr const char* kGlobalPooling =
    "layer { name: 'new_pooling' type: kPooling pooling_conf { pool: AVG global: true } }";

/// Whether the layer only finishes what the one before it has scored, as a pooling or a softmax
/// does.
bool IsFinishing(const LayerProto& layer) {
  const std::set<LayerType> types = {kFlatten, kReshape, kSoftmax, kSigmoid,
                                     kReLU,    kPooling, kResize,  kOnnx};
  return types.contains(layer.type()) && layer.onnx_conf().weight().empty() &&
         layer.onnx_conf().source_size() < 2;
}

/// Returns the place of the layer whose output that one reads first, or -1 for an input's or a
/// block's inner one.
int SourceOf(const std::vector<LayerProto>& layers, int reader) {
  if (layers[reader].srclayers().empty()) return reader - 1;
  const auto found = std::ranges::find(layers, layers[reader].srclayers(0), &LayerProto::name);
  return found != layers.end() ? static_cast<int>(found - layers.begin()) : -1;
}

/// Takes out the imported layers that served only the graph's other outputs.
void DropOtherOutputs(std::vector<LayerProto>& layers) {
  std::set<std::string> read = {layers.back().name()};
  for (size_t i = layers.size(); i-- > 0;) {
    if (!read.contains(layers[i].name())) continue;
    read.insert(layers[i].srclayers().begin(), layers[i].srclayers().end());
    if (layers[i].srclayers().empty() && i > 0) read.insert(layers[i - 1].name());
  }
  std::erase_if(layers, [&](const LayerProto& layer) { return !read.contains(layer.name()); });
}

/// A block's output is that of its last layer.
size_t RankOf(const NeuralNet& net, const LayerProto& layer) {
  size_t rank = 0;
  for (const Layer* each : net.layers()) {
    if (each->name() == layer.name() || each->name().starts_with(layer.name() + "."))
      rank = each->shape().rank();
  }
  return rank;
}

bool IsHead(const LayerProto& layer, bool masks) {
  const ConvolutionProto& conf = layer.convolution_conf();
  if (layer.type() != kConvolution)
    return !masks && (layer.type() == kInnerProduct || layer.type() == kEnsembleHead);
  return conf.groups() == 1 && (masks || (conf.has_kernel() && conf.kernel() == 1));
}

}  // namespace

void GiveNewHead(const Survey& survey, const NeuralNet& net, float lr_scale, Recipe& recipe) {
  std::vector<LayerProto>& layers = recipe.layers;
  while (!layers.empty() && (layers.back().type() == kFlatten || layers.back().type() == kSoftmax))
    layers.pop_back();
  Require(!layers.empty(), "its net has no layers to start from");
  int head = static_cast<int>(layers.size()) - 1;
  while (head >= 0 && IsFinishing(layers[head])) head = SourceOf(layers, head);
  const auto outputs = static_cast<int32_t>(survey.outputs);
  if (head < 0 || !IsHead(layers[head], survey.masks())) {
    Require(!survey.masks(), "its net does not end in a convolution, which could score each pixel");
    const size_t rank = RankOf(net, layers.back());
    std::string added = rank == 4 ? kGlobalPooling : "";
    if (rank == 3) added = "layer { name: 'new_pooling' type: kSequencePooling }";
    std::ranges::move(ParseLayers(added + "layer { name: 'new_head' type: kInnerProduct }"),
                      std::back_inserter(layers));
    head = static_cast<int>(layers.size()) - 1;
  }
  LayerProto& layer = layers[head];
  MakeHeadFresh(layer, lr_scale, recipe);
  const bool convolves = layer.type() == kConvolution;
  if (convolves) {
    layer.mutable_convolution_conf()->set_num_filters(outputs);
    layer.mutable_convolution_conf()->clear_bias_term();
  } else {
    layer.mutable_innerproduct_conf()->set_num_output(outputs);
    layer.mutable_innerproduct_conf()->clear_bias_term();
  }
  // Of what has followed the head, only the enlarging of a mask's scores still holds.
  const auto enlarges = [](const LayerProto& each) {
    const auto& nodes = each.onnx_conf().node();
    return each.type() == kResize || (!nodes.empty() && nodes.rbegin()->op() == "Resize");
  };
  const bool keeps_next =
      survey.masks() && head + 1 < std::ssize(layers) && enlarges(layers[head + 1]);
  layers.resize(head + (keeps_next ? 2 : 1));
  if (std::ranges::count(layers, kOnnx, &LayerProto::type) > 0) DropOtherOutputs(layers);
  if (!convolves || survey.masks()) return;
  layers.push_back(ParseLayers(kGlobalPooling).front());
}

}  // namespace singa::init
