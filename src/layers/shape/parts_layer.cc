// Both directions between a whole and its consecutive parts along one axis.

#include <numeric>

#include "layers/layers.h"
#include "ops/shape/slice.h"

namespace singa {
namespace {

size_t ChooseAxis(const Layer& layer, std::string_view field, size_t axis) {
  const Shape& input = layer.state().input(0).shape;
  RequireField(axis < input.rank(), field, "the input {} has no axis {}; they count from 0", input,
               axis);
  if (axis == 0) WithinField(field, "axis 0 is the batch: ", [&] { RequireWholeBatches(layer); });
  return axis;
}

class ConcatLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const ConcateProto& conf = ToProto().concate_conf();
    const size_t axis = ChooseAxis(*this, "concate_conf.concate_dim", conf.concate_dim());
    RequireField(!conf.has_num_concates() || conf.num_concates() == std::ssize(srclayers()),
                 "concate_conf.num_concates", "num_concates is {}, but the layer has {} sources",
                 conf.num_concates(), graph.num_inputs());
    std::vector<Tensor> parts;
    for (size_t i = 0; i < graph.num_inputs(); ++i) {
      Require(input_shape(i) == ops::WithSize(input_shape(), axis, input_shape(i)[axis]),
              "\"{}\" is {} and \"{}\" is {}; they may differ only on concate_dim, which is {}",
              srclayers()[0]->name(), input_shape(), srclayers()[i]->name(), input_shape(i), axis);
      parts.push_back(graph.input(i));
    }
    graph.AddOutput(Concat(parts, static_cast<int>(axis)));
  }
};

/// It has one output for each part.
class SliceLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const SliceProto& conf = ToProto().slice_conf();
    const size_t axis = ChooseAxis(*this, "slice_conf.slice_dim", conf.slice_dim());
    const int64_t length = input_shape()[axis];
    std::vector<int64_t> sizes(conf.size().begin(), conf.size().end());
    RequireField(sizes.empty() || !conf.has_num_slices() || conf.num_slices() == conf.size_size(),
                 "slice_conf.num_slices", "num_slices is {}, but there are {} sizes",
                 conf.num_slices(), sizes.size());
    if (sizes.empty()) {
      RequireField(length % conf.num_slices() == 0, "slice_conf.num_slices",
                   "axis {} of {} does not divide into {} equal parts; give each part's size", axis,
                   input_shape(), conf.num_slices());
      sizes.assign(conf.num_slices(), length / conf.num_slices());
    }
    const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    RequireField(total == length, "slice_conf.size",
                 "the sizes add up to {}, but axis {} of {} is {}", total, axis, input_shape(),
                 length);
    for (const Tensor& part : ops::Split(graph.input(), axis, sizes)) graph.AddOutput(part);
  }
};

}  // namespace

void RegisterPartsLayer() {
  RegisterBuiltin<ConcatLayer>(kConcate, {.min_sources = 2, .max_sources = LayerTraits::kAny});
  RegisterBuiltin<SliceLayer>(kSlice).deals_outputs = true;
}

}  // namespace singa
