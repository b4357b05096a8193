#include "onnx/translate.h"

#include <algorithm>

#include "core/text.h"

namespace singa::onnx {
namespace {

/// Stands for a free batch size in the shapes that a graph computes. No other size is likely to be
/// this prime, so a shape that starts with it has kept the batch.
constexpr int64_t kFreeBatch = 10007;

class Translator {
 public:
  Translator(Graph& graph, const Port& input, const std::string& output, NetDraft& net)
      : graph_(graph),
        net_(net),
        output_(output),
        batch_(input.shape.front() > 0 ? input.shape.front() : kFreeBatch) {
    AddArithmeticConverters(converters_);
    AddNeuronConverters(converters_);
    AddShapeConverters(converters_);
    AddSlidingConverters(converters_);
    ++readers_[output];
    for (const Operation& node : graph.operations) {
      for (const std::string& name : node.inputs) readers_[name] += node.type == "Shape" ? 0 : 1;
    }
    Signal first = net.input();
    first.whole_numbers = input.integer;
    Define(input.name, first);
  }

  Signal Run() {
    for (const Operation& node : graph_.operations) {
      try {
        Convert(node);
      } catch (const InputError& error) {
        Refuse(node, error.what());
      }
      for (const std::string& name : node.outputs) {
        if (!signals_.contains(name) && !graph_.constants.contains(name)) unknown_.insert(name);
      }
    }
    std::string lines;
    for (const auto& [cause, nodes] : refused_) {
      lines += fmt::format("\n  {}, at the node{} {}{}{}", cause.first, nodes.size() > 1 ? "s" : "",
                           ListSome(nodes, nodes.size()), cause.second.empty() ? "" : ": ",
                           cause.second);
    }
    Require(lines.empty(), "singa cannot import these operators:{}", lines);
    Require(signals_.contains(output_), "its output \"{}\" is not computed from its input",
            output_);
    return signals_.at(output_);
  }

 private:
  void Refuse(const Operation& node, const std::string& reason) {
    // Simplify has left only nodes with an output.
    refused_[{node.type, reason}].push_back(
        node.name.empty() ? fmt::format("that makes \"{}\"", node.outputs.front())
                          : fmt::format("\"{}\"", node.name));
  }

  void Define(const std::string& name, Signal signal) {
    signal.exclusive = signal.exclusive && readers_[name] <= 1;
    signals_[name] = std::move(signal);
  }

  /// False if an input comes from a node that was refused.
  bool Collect(Step& step) const {
    bool known = true;
    for (const std::string& name : step.node.inputs) {
      const auto constant = graph_.constants.find(name);
      const auto signal = signals_.find(name);
      step.constants.push_back(
          name.empty() || constant == graph_.constants.end() ? nullptr : &constant->second);
      step.signals.push_back(name.empty() || signal == signals_.end() ? nullptr : &signal->second);
      if (name.empty() || step.constants.back() != nullptr || step.signals.back() != nullptr)
        continue;
      Require(unknown_.contains(name), "no node before it makes its input \"{}\"", name);
      known = false;
    }
    return known;
  }

  static Constant ShapeOf(const Step& step) {
    const Ints shape = step.IsConstant(0) ? step.Fixed(0).shape : step.FullShape();
    const int64_t rank = std::ssize(shape);
    const auto place = [&](int64_t axis) {
      return std::clamp<int64_t>(axis + (axis < 0 ? rank : 0), 0, rank);
    };
    const int64_t start = place(step.node.Int("start", 0));
    const int64_t end = std::max(start, place(step.node.Int("end", rank)));
    return Constant::OfIntegers({end - start}, {shape.begin() + start, shape.begin() + end});
  }

  void Convert(const Operation& node) {
    for (const std::string& name : node.outputs) {
      Require(name.empty() || (!signals_.contains(name) && !graph_.constants.contains(name)),
              "its output \"{}\" has the name of another tensor", name);
    }
    Step step{node, net_, graph_.opset, batch_};
    const bool known = Collect(step);
    const bool only_folds = node.type == "Shape" || node.type == "ConstantOfShape" ||
                            node.type == "Expand" || node.type == "Constant";
    if (!only_folds && !converters_.contains(node.type)) {
      Refuse(node, "");
      return;
    }
    if (!known) return;
    const bool constant = std::ranges::count(step.signals, nullptr) == std::ssize(step.signals);
    if (node.type == "Shape" || constant) {
      std::optional<Constant> folded =
          node.type == "Shape" ? ShapeOf(step) : FoldConstants(node, step.constants);
      if (!folded) Fail("all its inputs are constants; export with constant folding");
      graph_.constants[node.outputs.front()] = std::move(*folded);
      return;
    }
    Require(!only_folds, "singa takes it only for constants");
    Require(node.type != "LogSoftmax" || node.outputs.front() == output_,
            "singa takes it only as the last node");
    const std::vector<Signal> results = converters_.at(node.type)(step);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      Require(i < results.size() || readers_[name] == 0, "singa does not compute its output {}",
              i + 1);
      if (i < results.size()) Define(name, results[i]);
    }
  }

  Graph& graph_;
  NetDraft& net_;
  const std::string& output_;
  const int64_t batch_;
  Converters converters_;
  std::map<std::string, int> readers_;
  std::map<std::string, Signal> signals_;
  std::set<std::string> unknown_;
  std::map<std::pair<std::string, std::string>, Names> refused_;  // By operator and reason.
};

}  // namespace

Signal Translate(Graph& graph, const Port& input, const std::string& output, NetDraft& net) {
  return Translator(graph, input, output, net).Run();
}

}  // namespace singa::onnx
