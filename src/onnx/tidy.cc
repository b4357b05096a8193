#include "onnx/tidy.h"

#include <optional>

namespace singa::onnx {

/// An exporter stores equal tensors once, and names the others by an Identity. They are no tied
/// weights, so each gets a copy.
void Tidy(Graph& graph) {
  for (Operation& node : graph.operations) {
    const std::string y = node.outputs.empty() ? "" : node.outputs.front();
    const Attribute value =
        node.attributes.size() == 1 ? node.attributes.begin()->second : Attribute(Names());
    std::optional<Constant> constant;
    if (const auto* tensor = std::get_if<Constant>(&value)) constant = *tensor;
    if (node.type == "ConstantOfShape" && constant) {
      graph.constants[node.inputs.emplace_back(y + "/value")] = *constant;
      node.attributes.clear();
    }
    if (const auto* real = std::get_if<float>(&value)) constant = Constant::Of({}, {*real});
    if (const auto* reals = std::get_if<Floats>(&value))
      constant = Constant::Of({std::ssize(*reals)}, *reals);
    if (const auto* integer = std::get_if<int64_t>(&value))
      constant = Constant::OfIntegers({}, {*integer});
    if (const auto* integers = std::get_if<Ints>(&value)) constant = Constant::OfList(*integers);
    const bool copies =
        node.type == "Identity" && node.HasInput(0) && graph.constants.contains(node.inputs[0]);
    if (copies) constant = graph.constants.at(node.inputs[0]);
    if (!constant || (node.type != "Constant" && !copies)) continue;
    const bool is_output = std::ranges::count(graph.outputs, y, &Port::name) > 0;
    graph.constants[is_output ? y + "/value" : y] = *std::move(constant);
    node = {"Identity", "", {y + "/value"}, {is_output ? y : ""}};
  }
  graph.Prune();
  const std::map<std::string, int> readers = graph.CountReaders();
  for (Operation& node : graph.operations)
    std::ranges::replace_if(
        node.outputs, [&](const std::string& name) { return !readers.contains(name); }, "");
}

}  // namespace singa::onnx
