#include "onnx/trace.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/random.h"
#include "core/text.h"
#include "ops/apply.h"

namespace singa::onnx {
namespace {

/// Gives each op's outputs their shapes, and keeps nothing.
class ShapeTracer final : public ops::Tracer {
 public:
  std::vector<Tensor> AddNode(std::shared_ptr<ops::Op> /*op*/, std::span<const Tensor> inputs,
                              std::span<const Shape> outputs) override {
    Require(outputs.front().elements() > 0, "it gives the empty tensor {}", outputs.front());
    return {TensorAccess::Symbolic(outputs.front(), inputs.front().device())};
  }
};

class GraphRun {
 public:
  /// The nodes after an input that is left out are only looked up.
  GraphRun(const Graph& graph, const Tensors& inputs, bool computes)
      : interpreter(graph.opset), graph_(graph), computes_(computes) {
    for (const Port& port : graph.inputs) {
      inputs.contains(port.name) ? Hold(port.name, inputs.at(port.name), false)
                                 : (void)lacking_.insert(port.name);
    }
    for (const Operation& node : graph.operations) Run(node);
    std::string lines;
    for (const auto& [cause, nodes] : refused_) {
      lines += fmt::format("\n  {}, at the node{} {}{}", cause.first, nodes.size() > 1 ? "s" : "",
                           ListSome(nodes), cause.second);
    }
    Require(lines.empty(), "singa cannot import these operators:{}", lines);
    for (const Port& port : graph.outputs)
      Require(interpreter.values.contains(port.name) || lacking_.contains(port.name),
              "no node makes its output \"{}\"", port.name);
  }

  Interpreter interpreter;
  Facts facts;

 private:
  void Hold(const std::string& name, const Constant& constant, bool known) {
    const bool symbolic = !computes_ && (!known || !StaysInJob(constant));
    Value value = interpreter.Hold(symbolic ? Constant{{0}, constant.type} : constant);
    if (symbolic)
      value.tensor =
          TensorAccess::Symbolic(Shape(std::span(constant.shape)), value.tensor.device());
    value.known = known && !symbolic;
    interpreter.values[name] = value;
    Note(name);
  }

  void Note(const std::string& name) {
    constexpr int64_t kMostKnown = int64_t{1} << 28;
    const auto& [tensor, type, known] = interpreter.values.at(name);
    Require(!known || graph_.constants.contains(name) || tensor.size() <= kMostKnown,
            "it makes a constant {}", tensor.shape());
    facts[name] = {tensor.shape(), type,
                   known && tensor.size() <= 8 ? tensor.ToVector() : Floats()};
  }

  void Run(const Operation& node) {
    const bool exists = std::ranges::binary_search(operators_, node.type);
    const auto is_lacking = [&](const std::string& name) { return lacking_.contains(name); };
    std::string reason;
    try {
      if (exists && std::ranges::none_of(node.inputs, is_lacking)) return Compute(node);
    } catch (const InputError& error) {
      reason = fmt::format(": {}", error.what());
    }
    lacking_.insert(node.outputs.begin(), node.outputs.end());
    lacking_.erase("");
    if (exists && reason.empty()) return;
    refused_[{node.type, reason}].push_back(node.name.empty()
                                                ? fmt::format("that makes \"{}\"", node.result())
                                                : fmt::format("\"{}\"", node.name));
  }

  void Compute(const Operation& node) {
    for (const std::string& name : node.inputs) {
      if (graph_.constants.contains(name) && !facts.contains(name))
        Hold(name, graph_.constants.at(name), true);
    }
    for (const std::string& name : node.outputs)
      Require(!facts.contains(name) && !graph_.constants.contains(name),
              "its output \"{}\" has the name of another tensor", name);
    ShapeTracer tracer;
    const ops::DispatchScope scope({.tracer = computes_ ? nullptr : &tracer});
    interpreter.Run(node);
    for (const std::string& name : node.outputs) {
      if (!name.empty()) Note(name);
    }
    for (const std::string& name : node.inputs) {
      if (--readers_[name] == 0) interpreter.values.erase(name);
    }
  }

  const Graph& graph_;
  const bool computes_;
  const Names operators_ = KnownOperators();
  std::map<std::string, int> readers_ = graph_.CountReaders();
  std::set<std::string> lacking_;
  std::map<std::pair<std::string, std::string>, Names> refused_;  // By operator and reason.
};

void RequireSmallInput(const Ints& shape) {
  constexpr int64_t kMostValues = int64_t{1} << 28;
  Require(Product(shape) <= kMostValues, "its input {} is too large", Describe(shape));
}

}  // namespace

std::vector<Constant> Evaluate(const Graph& graph, const Tensors& inputs) {
  const GraphRun run(graph, inputs, true);
  std::vector<Constant> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) {
    const Tensor& y = run.interpreter.values.at(port.name).tensor;
    outputs.push_back(Constant::Of(SizesOf(y.shape()), y.ToVector()));
  }
  return outputs;
}

Facts TraceShapes(const Graph& graph, const Tensors& inputs) {
  for (const auto& entry : inputs) RequireSmallInput(entry.second.shape);
  return GraphRun(graph, inputs, false).facts;
}

Constant RandomInput(const Port& port, uint64_t draw, bool positive) {
  RequireSmallInput(port.shape);
  Constant input{port.shape, port.type};
  const uint64_t key = RandomKey(draw, "input", port.name);
  for (int64_t i = 0, count = Product(port.shape); i < count; ++i) {
    const double unit = RandomUniform(key, i);
    IsRealType(port.type)
        ? input.reals.push_back(static_cast<float>(positive ? unit : 2 * unit - 1))
        : input.integers.push_back(unit < 0.75 ? 1 : 0);
  }
  return input;
}

bool HasNan(std::span<const float> values) {
  return std::ranges::any_of(values, [](float value) { return std::isnan(value); });
}

double Difference(std::span<const float> found, std::span<const float> wanted) {
  double largest = 1e-30;
  double gap = found.size() == wanted.size() ? 0 : INFINITY;
  for (size_t i = 0; i < found.size() && i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i])) largest = std::max<double>(largest, std::fabs(wanted[i]));
    if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
    gap = std::max<double>(gap, std::fmin(std::fabs(found[i] - wanted[i]), INFINITY));
  }
  return gap / largest;
}

}  // namespace singa::onnx
