#include <charconv>
#include <utility>

#include "layers/layers.h"
#include "ops/onnx/interpreter.h"

namespace singa {
namespace {

/// Some nodes of an imported graph. They are run for the shapes that the net is built with.
class OnnxLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    RequireField(std::cmp_less_equal(conf().source_size(), graph.num_inputs()), "onnx_conf",
                 "its nodes read {} sources, and it has {}", conf().source_size(),
                 graph.num_inputs());
    onnx::Interpreter start(conf().opset(), device());
    for (const OnnxProto::Tensor& each : conf().constant())
      start.values[each.name()] = start.Hold(ConstantOf(each));
    for (const OnnxProto::Tensor& each : conf().weight())
      start.values[each.name()] = {graph.AddParam(SpecOf(each)), each.type()};
    const int64_t rows = input_shape()[0];
    std::vector<Tensor> results;
    for (int64_t row = 0; row < (conf().per_sample() ? rows : 1); ++row) {
      onnx::Interpreter run = start;
      for (size_t i = 0; const OnnxProto::Tensor& each : conf().source()) {
        const Tensor x = graph.input(i++);
        run.values[each.name()] = {conf().per_sample() ? Slice(x, 0, row, row + 1) : x,
                                   each.type()};
      }
      results.push_back(ResultOf(run));
    }
    const Tensor y = results.size() > 1 ? Concat(results, 0) : results.front();
    Require(y.shape()[0] == rows, "it gives {}, and the first axis must stay the batch of {}",
            y.shape(), rows);
    graph.AddOutput(y);
  }

  /// The importer has seen that the rows stay apart, on whatever axis the nodes have them.
  int partition_dimension() const override { return 0; }

 private:
  const OnnxProto& conf() const { return ToProto().onnx_conf(); }

  Tensor ResultOf(onnx::Interpreter& run) const {
    for (const OnnxProto::Node& node : conf().node()) {
      onnx::Operation operation{node.op(),
                                "",
                                {node.input().begin(), node.input().end()},
                                {node.output().begin(), node.output().end()}};
      for (const OnnxProto::Attribute& each : node.attribute()) {
        onnx::Attribute& value = operation.attributes[each.name()] =
            onnx::Ints(each.integer().begin(), each.integer().end());
        if (!each.real().empty()) value = onnx::Floats(each.real().begin(), each.real().end());
        if (!each.text().empty()) value = onnx::Names(each.text().begin(), each.text().end());
      }
      WithinField("onnx_conf", node.op() + ": ", [&] { run.Run(operation); });
    }
    RequireField(run.values.contains(conf().output()), "onnx_conf",
                 "no node makes its output \"{}\"", conf().output());
    Tensor y = run.values.at(conf().output()).tensor;
    if (y.device() != device()) y = Tensor::FromValues(y.shape(), y.ToVector(), device());
    return conf().per_sample() && y.shape()[0] != 1 ? Reshape(y, y.shape().Batch(1)) : y;
  }

  static onnx::Constant ConstantOf(const OnnxProto::Tensor& tensor) {
    onnx::Constant constant{{tensor.shape().begin(), tensor.shape().end()}, tensor.type()};
    const std::string& text = tensor.values();
    for (const char* at = text.data(); at < text.data() + text.size(); ++at) {
      const auto [stop, error] =
          std::from_chars(at, text.data() + text.size(), constant.reals.emplace_back());
      RequireField(error == std::errc(), "onnx_conf", "the constant \"{}\" has what is no number",
                   tensor.name());
      at = stop;
    }
    RequireField(std::cmp_equal(constant.size(), onnx::Product(constant.shape)), "onnx_conf",
                 "the values of \"{}\" do not fit its shape", tensor.name());
    return constant;
  }

  /// A convolution is fastest if its filters lie as its images do.
  ParamSpec SpecOf(const OnnxProto::Tensor& weight) const {
    ParamSpec spec{.role = weight.name(), .statistic = weight.fixed()};
    for (const int64_t size : weight.shape()) spec.shape.push_back(size);
    for (const OnnxProto::Node& node : conf().node()) {
      if (node.op().starts_with("Conv") && node.input_size() > 1 && node.input(1) == weight.name())
        spec.layout = Layout::kChannelsLast;
    }
    if (spec.shape.rank() > 1 && !spec.statistic)
      spec.fan_in = spec.fan_out = spec.shape.Sample().elements();
    return spec;
  }
};

}  // namespace

void RegisterOnnxLayer() { RegisterBuiltin<OnnxLayer>(kOnnx, {.max_sources = LayerTraits::kAny}); }

}  // namespace singa
