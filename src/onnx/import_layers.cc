// A tensor can pass between two layers only if its first axis is the batch. Most layers thus have
// one node, with the arithmetic on shapes that it needs, and become a built-in type where they can.

#include "onnx/import_layers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ranges>

#include "core/text.h"
#include "io/prototxt/prototxt.h"
#include "onnx/weights.h"

namespace singa::onnx {
namespace {

/// Returns the name of PyTorch's module that has this weight, as far as the exporter has kept it.
std::string ModuleOf(const Operation& node, const std::string& weight) {
  const size_t dot = weight.rfind('.');
  if (weight.find_first_of(":/") == std::string::npos && dot != std::string::npos)
    return weight.substr(0, dot);
  // A folded weight has lost its name, but the node is such as "/layer1/layer1.0/conv1/Conv".
  std::string path;
  std::string last;
  for (size_t from = 1, to = 0;
       node.name.starts_with('/') && (to = node.name.find('/', from)) != std::string::npos;
       from = to + 1) {
    const std::string scope = node.name.substr(from, to - from);
    path = JoinPath(path,
                    !last.empty() && scope.starts_with(last) ? scope.substr(last.size()) : scope);
    last = scope + '.';
  }
  return path;
}

void AddAttribute(const std::string& name, const Attribute& attribute, OnnxProto::Node& node) {
  OnnxProto::Attribute& written = *node.add_attribute();
  written.set_name(name);
  const auto add = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, int64_t>) written.add_integer(value);
    if constexpr (std::is_same_v<T, float>) written.add_real(std::clamp(value, -FLT_MAX, FLT_MAX));
    if constexpr (std::is_same_v<T, std::string>) written.add_text(value);
  };
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>)
          std::ranges::for_each(value, add);
        else
          add(value);
      },
      attribute);
}

class LayerWriter {
 public:
  LayerWriter(Graph graph, const Batching& batching, std::map<std::string, std::string> sources,
              NetProto& net, io::TensorFile& file)
      : graph_(std::move(graph)),
        batching_(batching),
        net_(net),
        file_(file),
        layers_(std::move(sources)) {
    for (size_t i = 0; i < graph_.operations.size(); ++i) {
      for (const std::string& name : graph_.operations[i].outputs) places_[name] = i;
    }
    for (const Port& port : graph_.outputs)
      names_.insert(graph_.outputs.size() > 1 ? port.name : "");
  }

  void Write() {
    CutWherePossible();
    for (const Port& port : std::views::reverse(graph_.outputs)) {
      if (!layers_.contains(port.name)) AddLayerFor(port.name);
    }
  }

 private:
  const Fact& FactOf(const std::string& tensor, size_t run = 0) const {
    return batching_.runs[run].at(tensor);
  }

  /// It cuts after a node only if that leaves no earlier node to be computed by two layers.
  void CutWherePossible() {
    const std::set<std::string> varying = DependentsOfInputs(graph_);
    const auto varies = [&](const std::string& name) { return varying.contains(name); };
    auto readers =
        graph_.CountReaders([&](const Operation& node) { return varies(node.result()); });
    for (const Port& port : graph_.outputs) --readers[port.name];
    std::set<std::string> open;  // What is still to be read, and no layer puts out.
    for (const Operation& node : graph_.operations) {
      if (!varies(node.result())) continue;
      const bool alone = std::ranges::none_of(
          node.inputs, [&](const std::string& name) { return open.contains(name); });
      for (const std::string& name : node.inputs) {
        if (--readers[name] == 0) open.erase(name);
      }
      const bool cuts = alone || (open.empty() && std::ranges::count_if(node.outputs, varies) == 1);
      for (const std::string& y : node.outputs | std::views::filter(varies)) {
        const bool by_rows = FactOf(y, 0).shape[0] == batching_.rows[0] &&
                             FactOf(y, 1).shape[0] == batching_.rows[1] &&
                             FactOf(y, 2).shape[0] == batching_.rows[0];
        if (!cuts || !by_rows) {
          open.insert(y);
        } else if (y != graph_.outputs.front().name) {
          AddLayerFor(y);
        }
      }
    }
  }

  void AddLayerFor(const std::string& y) {
    std::set<size_t> places;
    Names read;  // All that its nodes do not make.
    for (Names pending = {y}; !pending.empty();) {
      const std::string name = pending.back();
      pending.pop_back();
      if (name.empty() || std::ranges::count(read, name) > 0) continue;
      if (layers_.contains(name) || graph_.constants.contains(name)) {
        read.push_back(name);
      } else if (places.insert(places_.at(name)).second) {
        const Names& inputs = graph_.operations[places_.at(name)].inputs;
        pending.insert(pending.end(), inputs.rbegin(), inputs.rend());
      }
    }
    const Operation& last = graph_.operations[places_.at(y)];
    const auto weight = std::ranges::find_if(
        read, [&](const std::string& name) { return weights_.contains(name); });
    const std::string name = weight != read.end() ? ModuleOf(last, *weight) : "";
    const bool is_output =
        graph_.outputs.size() > 1 && std::ranges::count(graph_.outputs, y, &Port::name) > 0;
    LayerProto layer;
    const std::string builtin = places.size() == 1 ? BuiltinFor(last) : "";
    io::ParsePrototxt("type: " + (builtin.empty() ? "kOnnx" : builtin), "its layer for " + y,
                      layer);
    const std::string kind =
        Lowered(builtin.empty() ? last.type : LayerType_Name(layer.type()).substr(1));
    layer.set_name(
        is_output ? y
                  : Claim(name.empty() ? kind + std::to_string(++counts_[kind]) : name, names_));
    for (const std::string& source : builtin.empty() ? read : last.inputs) {
      if (layers_.contains(source)) layer.add_srclayers(layers_.at(source));
    }
    builtin.empty() ? WriteNodes(places, read, y, layer) : AddParamsOf(last, layer);
    if (layer.srclayers().empty()) layer.add_srclayers(layers_.at(graph_.inputs.front().name));
    if (layer.srclayers_size() == 1 && layer.srclayers(0) == net_.layer().rbegin()->name())
      layer.clear_srclayers();
    if (std::ranges::none_of(layer.param(), &ParamProto::has_share_from)) layer.clear_param();
    layers_[y] = layer.name();
    *net_.add_layer() = std::move(layer);
  }

  /// Returns the type and the conf of a built-in layer that does what the node does, if there is
  /// one.
  std::string BuiltinFor(const Operation& node) const {
    const std::map<std::string, const char*> plain = {
        {"Relu", "kReLU"}, {"Sigmoid", "kSigmoid"}, {"Tanh", "kTanh"},
        {"Gelu", "kGELU"}, {"Swish", "kSiLU"},      {"HardSwish", "kHardSwish"}};
    if (!layers_.contains(node.inputs[0])) return "";
    if (plain.contains(node.type) && !node.Has("alpha") &&
        node.Text("approximate", "none") == "none")
      return plain.at(node.type);
    const Shape& x = FactOf(node.inputs[0]).shape;
    const Shape& y = FactOf(node.result()).shape;
    if (node.type == "GlobalAveragePool" && x.rank() == 4)
      return "kPooling pooling_conf { pool: AVG global: true }";
    const auto is_vector = [&](size_t input, int64_t size) {
      return !node.HasInput(input) || (graph_.constants.contains(node.inputs[input]) &&
                                       FactOf(node.inputs[input]).shape == Shape{size});
    };
    if (!node.HasInput(1) || !weights_.contains(node.inputs[1]) ||
        std::ranges::count(node.outputs, "") + 1 < std::ssize(node.outputs) ||
        node.outputs[0].empty())
      return "";
    const Shape& weight = FactOf(node.inputs[1]).shape;
    const char* const bias = node.HasInput(2) ? "" : "bias_term: false";
    const float epsilon = node.Real("epsilon", 1e-5F);
    const int64_t features = y[y.rank() - 1];
    if (node.type == "Gemm" && node.Int("transA", 0) == 0 && node.Real("alpha", 1) == 1 &&
        node.Real("beta", 1) == 1 && is_vector(2, features)) {
      return fmt::format("{} innerproduct_conf {{ num_output: {} {} {} }}",
                         x.rank() == 2 ? "kInnerProduct" : "kDense", features, bias,
                         node.Int("transB", 0) == 0 ? "transpose: true" : "");
    }
    if (node.type == "BatchNormalization" && x.rank() % 2 == 0 && x.rank() <= 4 &&
        is_vector(1, x[1]) && is_vector(2, x[1]) && is_vector(3, x[1]) && is_vector(4, x[1]))
      return fmt::format("kBatchNorm batchnorm_conf {{ epsilon: {} }}", epsilon);
    if ((node.type == "LayerNormalization" || node.type == "RMSNormalization") && x.rank() > 1 &&
        AxisOf(node.Int("axis", -1), x.rank()) + 1 == x.rank() && is_vector(1, features) &&
        is_vector(2, features) && epsilon > 0)
      return fmt::format("{} norm_conf {{ epsilon: {} {} }}",
                         node.type[0] == 'L' ? "kLayerNorm" : "kRMSNorm", epsilon,
                         node.type[0] == 'L' ? bias : "");
    return node.type == "Conv" && x.rank() == 4 && is_vector(2, weight[0])
               ? ConvolutionFor(node, weight, bias)
               : "";
  }

  static std::string ConvolutionFor(const Operation& node, const Shape& weight, const char* bias) {
    const Ints pads = node.Get("pads", Ints(4));
    if (node.Text("auto_pad", "").starts_with("SAME") || pads.size() != 4 || pads[0] != pads[2] ||
        pads[1] != pads[3])
      return "";
    const auto sides = [](const char* field, const Ints& sizes) {
      return sizes.front() == sizes.back()
                 ? fmt::format("{}: {}", field, sizes.front())
                 : fmt::format("{0}_y: {1} {0}_x: {2}", field, sizes.front(), sizes.back());
    };
    const auto unless_one = [&](const char* field, const Ints& sizes) {
      return Product(sizes) > 1 ? sides(field, sizes) : "";
    };
    return fmt::format("kConvolution convolution_conf {{ num_filters: {} {} {} {} {} {} {} }}",
                       weight[0], sides("kernel", {weight[2], weight[3]}),
                       sides("pad", {pads[0], pads[1]}),
                       unless_one("stride", node.Get("strides", Ints())),
                       unless_one("dilation", node.Get("dilations", Ints())),
                       unless_one("groups", {node.Int("group", 1)}), bias);
  }

  void AddParamsOf(const Operation& node, LayerProto& layer) {
    constexpr std::array kRoles = {"", "weight", "bias", "running_mean", "running_var"};
    for (size_t i = 1; i < node.inputs.size() && i < kRoles.size() && node.HasInput(i); ++i)
      AddParam(node.inputs[i], kRoles[i], layer, i < 3);
  }

  /// The first layer that trains a tensor owns it, and later ones share it.
  void AddParam(const std::string& tensor, const std::string& role, LayerProto& layer,
                bool trained) {
    ParamProto& param = *layer.add_param();
    const std::string name = JoinPath(layer.name(), role);
    if (trained && !owners_.try_emplace(tensor, name).second)
      return param.set_share_from(owners_.at(tensor));
    const Constant& constant = graph_.constants.at(tensor);
    Floats values = constant.ToFloats();
    for (float& value : values) {
      value = trained ? value : std::clamp(value, -FLT_MAX, FLT_MAX);  // As in a mask.
      Require(std::isfinite(value), "its tensor \"{}\" is not finite", tensor);
    }
    file_.tensors[name] = io::StoredTensor::FromFloats(constant.shape, values);
  }

  /// Lists a tensor that the layer's nodes read, and returns its name in the layer.
  std::string AddOperand(const std::string& name, std::set<std::string>& taken, LayerProto& layer) {
    OnnxProto& conf = *layer.mutable_onnx_conf();
    const auto describe = [&](OnnxProto::Tensor& tensor, const std::string& role) {
      tensor.set_name(Claim(role, taken));
      const auto& fact = FactOf(name);
      if (!IsRealType(fact.type)) tensor.set_type(static_cast<int32_t>(fact.type));
      if (!layers_.contains(name))
        tensor.mutable_shape()->Add(fact.shape.begin(), fact.shape.end());
      return tensor.name();
    };
    if (layers_.contains(name)) return describe(*conf.add_source(), "x");
    const Constant& constant = graph_.constants.at(name);
    const bool trained = weights_.contains(name);
    if (!trained && StaysInJob(constant)) {
      OnnxProto::Tensor& tensor = *conf.add_constant();
      tensor.set_values(fmt::format("{}", fmt::join(constant.ToFloats(), " ")));
      return describe(tensor, "c");
    }
    OnnxProto::Tensor& tensor = *conf.add_weight();
    if (!trained) tensor.set_fixed(true);
    const bool named = name.find_first_of(":/") == std::string::npos;
    AddParam(name, describe(tensor, named ? name.substr(name.rfind('.') + 1) : "weight"), layer,
             trained);
    return tensor.name();
  }

  void WriteNodes(const std::set<size_t>& places, const Names& read, const std::string& y,
                  LayerProto& layer) {
    OnnxProto& conf = *layer.mutable_onnx_conf();
    conf.set_opset(static_cast<int32_t>(std::min<int64_t>(graph_.opset, INT32_MAX)));
    if (batching_.per_sample) conf.set_per_sample(true);
    std::set<std::string> taken;
    std::map<std::string, std::string> local = {{"", ""}};
    for (const std::string& name : read) local[name] = AddOperand(name, taken, layer);
    for (const size_t place : places) {
      const Operation& node = graph_.operations[place];
      OnnxProto::Node& written = *conf.add_node();
      written.set_op(node.type);
      for (const std::string& name : node.inputs) written.add_input(local.at(name));
      for (const std::string& name : node.outputs)
        written.add_output(name.empty() || local.contains(name) ? ""
                                                                : local[name] = Claim("y", taken));
      for (const auto& [name, attribute] : node.attributes) AddAttribute(name, attribute, written);
    }
    conf.set_output(local.at(y));
  }

  const Graph graph_;
  const Batching& batching_;
  NetProto& net_;
  io::TensorFile& file_;
  const std::set<std::string> weights_ = FindWeights(graph_);
  std::map<std::string, std::string> layers_;  // By the tensor that each puts out.
  std::map<std::string, size_t> places_;       // Of each tensor's node.
  std::map<std::string, std::string> owners_;
  std::set<std::string> names_ = {"data", "loss"};
  std::map<std::string, int> counts_;
};

}  // namespace

std::string Claim(std::string wanted, std::set<std::string>& taken) {
  std::ranges::replace_if(
      wanted, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
  std::string name = wanted;
  for (int count = 2; !taken.insert(name).second; ++count)
    name = fmt::format("{}_{}", wanted, count);
  return name;
}

void AddLayers(Graph graph, const Batching& batching, std::map<std::string, std::string> sources,
               NetProto& net, io::TensorFile& weights) {
  LayerWriter(std::move(graph), batching, std::move(sources), net, weights).Write();
}

}  // namespace singa::onnx
