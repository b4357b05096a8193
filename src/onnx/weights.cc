#include "onnx/weights.h"

#include <algorithm>
#include <ranges>

#include "core/text.h"

namespace singa::onnx {

std::set<std::string> DependentsOf(const Graph& graph, std::set<std::string> tensors) {
  for (const Operation& node : graph.operations) {
    const auto depends = [&](const std::string& name) {
      return !name.empty() && tensors.contains(name);
    };
    if (!IsAmong(node.type, {"Shape", "Size"}) && std::ranges::any_of(node.inputs, depends))
      tensors.insert(node.outputs.begin(), node.outputs.end());
  }
  tensors.erase("");
  return tensors;
}

std::set<std::string> DependentsOfInputs(const Graph& graph) {
  std::set<std::string> inputs;
  for (const Port& port : graph.inputs) inputs.insert(port.name);
  return DependentsOf(graph, inputs);
}

std::set<std::string> FindWeights(const Graph& graph) {
  const std::set<std::string> varying = DependentsOfInputs(graph);
  std::set<std::string> used;  // As a weight, or to make one of.
  std::set<std::string> settings;
  for (const Operation& node : std::views::reverse(graph.operations)) {
    const bool multiplies = IsAmong(node.type, {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum",
                                                "Gather", "PRelu", "RNN", "GRU", "LSTM"}) ||
                            node.type.ends_with("Normalization");
    const bool moves = IsAmong(node.type, {"Transpose", "Reshape", "Unsqueeze", "Squeeze", "Slice",
                                           "Split", "Concat", "Cast"});
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& y = node.result();
      const bool setting =
          (node.type == "BatchNormalization" && i > 2) ||
          (i > 0 && IsAmong(node.type, {"Resize", "Upsample", "Pad", "Clip", "Pow", "OneHot"}));
      if (setting || node.type == "Range") settings.insert(node.inputs[i]);
      if ((multiplies && varying.contains(y) && i < 4) ||
          (moves && !varying.contains(y) && used.contains(y)))
        used.insert(node.inputs[i]);
    }
  }
  std::set<std::string> weights;
  for (const auto& [name, constant] : graph.constants) {
    const auto mentions = [lowered = Lowered(name)](const char* word) {
      return lowered.find(word) != std::string::npos;
    };
    const bool named = !name.starts_with('/') &&
                       std::ranges::any_of(std::array{"weight", "bias", "embed", "token", "gamma",
                                                      "beta", "layer_scale", "lambda"},
                                           mentions);
    const auto masks = [](float value) { return value <= -1e4F; };
    if ((used.contains(name) || (named && std::ranges::none_of(constant.reals, masks))) &&
        !settings.contains(name) && IsRealType(constant.type) && !constant.shape.empty() &&
        constant.size() > 0)
      weights.insert(name);
  }
  return weights;
}

}  // namespace singa::onnx
