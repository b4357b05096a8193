#include "layers/layers.h"
#include "ops/catalog.h"

namespace singa {
namespace {

/// One function of singa/ops/ops.h, by its name. Its operands are the sources and then the weights.
class OpLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const OpProto& conf = ToProto().op_conf();
    RequireField(conf.has_name(), "op_conf", "it needs op_conf {{ name: \"...\" }}");
    const ops::CatalogEntry& entry = WithinField(
        "op_conf.name", "", [&]() -> const ops::CatalogEntry& { return ops::FindOp(conf.name()); });
    std::vector<Tensor> operands;
    operands.reserve(graph.num_inputs() + conf.weight_size());
    for (size_t i = 0; i < graph.num_inputs(); ++i) operands.push_back(graph.input(i));
    for (int i = 0; i < conf.weight_size(); ++i) {
      WithinField(fmt::format("op_conf.weight[{}]", i), "",
                  [&] { operands.push_back(graph.AddParam(SpecOf(conf.weight(i)))); });
    }
    ops::OpAttributes attributes;
    for (int i = 0; i < conf.attribute_size(); ++i) {
      const OpProto::Attribute& each = conf.attribute(i);
      RequireField(
          attributes.try_emplace(each.name(), each.value().begin(), each.value().end()).second,
          fmt::format("op_conf.attribute[{}]", i), "the attribute \"{}\" is given twice",
          each.name());
    }
    const Tensor y = WithinField("op_conf", "", [&] { return entry.Call(operands, attributes); });
    RequireField(y.shape().rank() > 0 && y.shape()[0] == input_shape()[0], "op_conf",
                 "{} gives {}, and the first axis must stay the batch of {}", conf.name(),
                 y.shape(), input_shape()[0]);
    graph.AddOutput(y);
  }

 private:
  static ParamSpec SpecOf(const OpProto::Weight& weight) {
    Require(!weight.name().empty() && !weight.shape().empty(), "a weight needs a name and a shape");
    ParamSpec spec{
        .role = weight.name(), .constant = weight.value(), .statistic = weight.statistic()};
    for (const int32_t size : weight.shape()) spec.shape.push_back(size);
    if (spec.shape.rank() == 1 || weight.has_value() || spec.statistic) return spec;
    spec.fan_in = spec.shape.Sample().elements();
    spec.fan_out = spec.shape.elements() / spec.shape[1];
    return spec;
  }
};

}  // namespace

void RegisterOpLayer() { RegisterBuiltin<OpLayer>(kOp, {.max_sources = LayerTraits::kAny}); }

}  // namespace singa
