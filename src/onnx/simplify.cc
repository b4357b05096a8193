#include "onnx/simplify.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "core/text.h"

namespace singa::onnx {
namespace {

bool IsAmong(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

Constant ListOf(const Ints& values) { return Constant::OfIntegers({std::ssize(values)}, values); }

std::map<std::string, int> CountReaders(const Graph& graph) {
  std::map<std::string, int> readers;
  for (const Port& port : graph.outputs) ++readers[port.name];
  for (const Operation& node : graph.operations) {
    for (const std::string& name : node.inputs) readers[name] += node.type == "Shape" ? 0 : 1;
  }
  return readers;
}

/// Goes through the nodes once. Each rule looks back from a node, and may make it do the work of
/// those before it, which are then dead.
class Simplifier {
 public:
  Simplifier(Graph& graph, const TwoRuns& runs) : graph_(graph), runs_(runs) {
    for (Operation& node : std::exchange(graph.operations, {})) {
      for (std::string& name : node.inputs)
        name = aliases_.contains(name) ? aliases_.at(name) : name;
      if (Fold(node)) continue;
      if (IsAmong(node.type, {"Mul", "Div"})) FindFunction(node);
      if (IsAmong(node.type, {"Mul", "Add"})) JoinWeight(node);
      if (node.type == "MatMul") FindAttention(node);
      if (IsAmong(node.type, {"MatMul", "Gemm"})) FindLinearMap(node);
      Keep(std::move(node));
    }
    graph.operations.assign(done_.begin(), done_.end());
    graph.Prune();
  }

 private:
  /// Returns the node that makes a tensor, if it is of such a type, and otherwise null.
  const Operation* MakerOf(const std::string& tensor,
                           std::initializer_list<std::string_view> types) const {
    const auto found = places_.find(tensor);
    return found != places_.end() && IsAmong(done_[found->second].type, types)
               ? &done_[found->second]
               : nullptr;
  }
  const Constant* ConstantAt(const std::string& tensor) const {
    return graph_.constants.contains(tensor) ? &graph_.constants.at(tensor) : nullptr;
  }
  Shape ShapeIn(size_t run, const std::string& tensor) const {
    return runs_[run].contains(tensor) ? runs_[run].at(tensor).shape : Shape();
  }
  bool AreAlike(const std::string& a, const std::string& b) const {
    return ShapeIn(0, a).rank() > 0 && ShapeIn(0, a) == ShapeIn(0, b) &&
           ShapeIn(1, a) == ShapeIn(1, b);
  }
  /// Returns NaN unless it is one number, whatever the inputs' sizes are.
  float NumberIn(const std::string& tensor) const {
    const Floats values = runs_[0].contains(tensor) ? runs_[0].at(tensor).known : Floats();
    return values.size() == 1 && values == runs_[1].at(tensor).known ? values.front() : NAN;
  }

  bool ChangesNoValue(const Operation& cast) const {
    if (cast.type != "Cast") return false;
    const int64_t from = runs_[0].contains(cast.inputs[0]) ? runs_[0].at(cast.inputs[0]).type : 0;
    return from == cast.Int("to", kFloatType) ||
           (IsRealType(from) && IsRealType(cast.Int("to", 0)));
  }

  /// Leaves out a node that gives its input, or what that was reshaped or transposed from. Returns
  /// its output.
  std::string Keep(Operation node) {
    const std::string y = node.outputs.front();
    std::string same = node.type == "Identity" || ChangesNoValue(node) ? node.inputs[0] : "";
    if (node.type == "Reshape") UndoMatrixStack(node);
    if (node.type == "Transpose" && node.Has("perm")) {
      auto& order = std::get<Ints>(node.attributes.at("perm"));
      if (const Operation* before = MakerOf(node.inputs[0], {"Transpose"});
          before != nullptr && before->Has("perm")) {
        for (int64_t& axis : order) axis = before->Get("perm", Ints())[AxisOf(axis, order.size())];
        node.inputs = before->inputs;
      }
      if (std::ranges::is_sorted(order) && order.front() == 0) same = node.inputs[0];
    }
    const Operation* view = IsAmong(node.type, {"Reshape", "Expand"}) ? &node : nullptr;
    for (; view != nullptr;
         view = node.type == "Reshape" ? MakerOf(view->inputs[0], {"Reshape"}) : nullptr) {
      if (AreAlike(view->inputs[0], y)) same = view->inputs[0];
    }
    if (same.empty() || std::ranges::count(graph_.outputs, y, &Port::name) > 0) {
      for (const std::string& name : node.outputs) places_[name] = done_.size();
      places_.erase("");
      done_.push_back(std::move(node));
      return y;
    }
    readers_[same] += readers_[y] - 1;
    return aliases_[y] = same;
  }
  std::string Add(const std::string& type, Names inputs, Attributes attributes = {}) {
    return Keep({type, "", std::move(inputs), {NewName()}, std::move(attributes)});
  }
  std::string NewName() { return fmt::format("singa/{}/{}", done_.size(), ++added_); }
  std::string Hold(const Ints& values) {
    return graph_.constants.emplace(NewName(), ListOf(values)).first->first;
  }

  /// One exporter transposes the matrices of four axes as a stack of three.
  void UndoMatrixStack(Operation& node) const {
    const Operation* const turn = MakerOf(node.inputs[0], {"Transpose"});
    const Operation* const stack =
        turn != nullptr ? MakerOf(turn->inputs[0], {"Reshape"}) : nullptr;
    if (stack == nullptr || turn->Get("perm", Ints()) != Ints{0, 2, 1}) return;
    for (const size_t run : {0, 1}) {
      const Shape x = ShapeIn(run, stack->inputs[0]);
      if (x.rank() != 4 || ShapeIn(run, stack->outputs[0]) != Shape{x[0] * x[1], x[2], x[3]} ||
          ShapeIn(run, node.outputs[0]) != Shape{x[0], x[1], x[3], x[2]})
        return;
    }
    node = {"Transpose", node.name, {stack->inputs[0]}, node.outputs, {{"perm", Ints{0, 1, 3, 2}}}};
  }

  /// A weight that others read too stays as it is, so that they go on sharing it. One that is
  /// folded keeps its name.
  bool Fold(const Operation& node) {
    const std::string& y = node.outputs.front();
    std::string name = y;
    Interpreter interpreter(graph_.opset, cpu_);
    int64_t room = 256;
    for (const std::string& input : node.inputs) {
      const Constant* const constant = ConstantAt(input);
      if (constant == nullptr && !input.empty()) return false;
      if (!weights_.contains(input)) continue;
      if (readers_[input] > 1 || (node.type == "Transpose" && constant->shape.size() == 2))
        return false;
      name = input;
    }
    for (const std::string& input : node.inputs)
      room += input.empty() ? 0 : static_cast<int64_t>(ConstantAt(input)->size());
    if (node.outputs.size() > 1 || node.type.starts_with("Random") ||
        ShapeIn(0, y).elements() > room || std::ranges::count(graph_.outputs, y, &Port::name) > 0)
      return false;
    for (const std::string& input : node.inputs) {
      if (!input.empty()) interpreter.values[input] = interpreter.Hold(*ConstantAt(input));
    }
    interpreter.Run(node);
    const Value& result = interpreter.values.at(y);
    graph_.constants[name] = {SizesOf(result.tensor.shape()), result.type,
                              result.tensor.ToVector()};
    aliases_[y] = name;
    readers_[name] = readers_[y];
    return true;
  }

  void FindLinearMap(Operation& node) {
    std::string weight = node.inputs[1];
    bool transposed = node.Int("transB", 0) != 0;
    if (const Operation* turn = MakerOf(weight, {"Transpose"});
        turn != nullptr && readers_[weight] == 1) {
      weight = turn->inputs[0];
      transposed = !transposed;
    }
    if (ConstantAt(weight) == nullptr || ConstantAt(weight)->shape.size() != 2 ||
        ShapeIn(0, node.inputs[0]).rank() < 2)
      return;
    if (Constant& matrix = graph_.constants.at(weight); !transposed && readers_[weight] == 1) {
      const Tensor values = Interpreter(graph_.opset, cpu_).Hold(matrix).tensor.Transpose();
      matrix = {SizesOf(values.shape()), matrix.type, values.ToVector()};
      transposed = true;
    }
    node.type = "Gemm";
    node.inputs[1] = weight;
    node.attributes["transB"] = int64_t{transposed ? 1 : 0};
  }

  /// Gives a norm the vector that it is multiplied by, and a norm or a linear map the one that is
  /// added.
  void JoinWeight(Operation& node) const {
    for (const size_t side : {0, 1}) {
      const std::string& x = node.inputs[side];
      const Operation* const before =
          MakerOf(x, {"Gemm", "LayerNormalization", "RMSNormalization"});
      const Constant* const vector = ConstantAt(node.inputs[1 - side]);
      const Shape shape = ShapeIn(0, x);
      if (before == nullptr || vector == nullptr || readers_.at(x) != 1 ||
          vector->shape != Ints{shape[shape.rank() - 1]} ||
          before->inputs.size() != (node.type == "Mul" ? 1U : 2U) ||
          before->type.starts_with(node.type == "Add" ? "RMS" : "Gemm") ||
          before->Int("axis", -1) != -1 || before->Real("beta", 1) != 1)
        continue;
      Operation joined = *before;
      joined.inputs.push_back(node.inputs[1 - side]);
      joined.outputs = node.outputs;
      node = std::move(joined);
      return;
    }
  }

  /// Exporters spell an activation or a norm in many ways. So it takes ever more nodes before this
  /// one, and whenever those depend on one tensor alone, compares what they compute. The most nodes
  /// win, as a layer norm ends in an RMS norm.
  void FindFunction(Operation& node) {
    constexpr size_t kMostNodes = 14;
    const Operation last = node;
    std::vector<const Operation*> nodes = {&last};
    std::set<std::pair<size_t, std::string>> open;  // After the place of its maker.
    while (nodes.size() <= kMostNodes) {
      for (const std::string& name : nodes.back()->inputs) {
        const bool number =
            name.empty() || (ConstantAt(name) != nullptr && ConstantAt(name)->size() == 1 &&
                             !weights_.contains(name));
        if (!number) open.emplace(places_.contains(name) ? places_.at(name) + 1 : 0, name);
      }
      if (open.empty()) return;
      const std::string latest = open.extract(*open.rbegin()).value().second;
      if (open.empty() && nodes.size() > 1 && AreAlike(latest, last.outputs[0]))
        node = FunctionOf(nodes, latest).value_or(node);
      nodes.push_back(
          MakerOf(latest, {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Sqrt", "Reciprocal", "Cast",
                           "ReduceMean", "Erf", "Tanh", "Sigmoid", "HardSigmoid", "Clip"}));
      if (nodes.back() == nullptr) return;
    }
  }

  std::optional<Operation> FunctionOf(const std::vector<const Operation*>& nodes,
                                      const std::string& x) const {
    const Operation& last = *nodes.front();
    constexpr int64_t kRows = 16;
    constexpr int64_t kWidth = 64;
    Port port{x, Ints(std::max<size_t>(ShapeIn(0, x).rank(), 2) - 2, 2)};
    port.shape.insert(port.shape.end(), {kRows, kWidth});
    Constant samples = RandomInput(port);
    for (size_t i = 0; i < samples.size(); ++i)  // The rows go from 1e-4 to 3e3.
      samples.reals[i] *= std::pow(10.0F, static_cast<float>(i / kWidth % kRows) / 2 - 4);
    Interpreter interpreter(graph_.opset, cpu_);
    interpreter.values[x] = interpreter.Hold(samples);
    std::vector<Operation> functions = {
        {"Gelu"},
        {"Gelu", "", {}, {}, {{"approximate", std::string("tanh")}}},
        {"Swish"},
        {"HardSwish"}};
    if (!IsRealType(runs_[0].at(x).type) || ShapeIn(0, x).rank() < 2) return std::nullopt;
    for (const Operation* each : std::views::reverse(nodes)) {
      for (const std::string& name : each->inputs) {
        if (name == x || ConstantAt(name) == nullptr) continue;
        interpreter.values[name] = interpreter.Hold(*ConstantAt(name));
        for (const char* norm : {"LayerNormalization", "RMSNormalization"}) {
          if (each->type == "Add")
            functions.push_back(
                {norm, "", {}, {}, {{"epsilon", ConstantAt(name)->ToFloats().front()}}});
        }
      }
      interpreter.Run(*each);
    }
    const Floats wanted = interpreter.values.extract(last.outputs[0]).mapped().tensor.ToVector();
    for (Operation& function : functions) {
      function = {function.type, last.name, {x}, last.outputs, function.attributes};
      interpreter.Run(function);
      const Floats found = interpreter.values.extract(last.outputs[0]).mapped().tensor.ToVector();
      bool same = found.size() == wanted.size();
      for (size_t at = 0; same && at < found.size(); at += kWidth)
        same = Difference(std::span(found).subspan(at, kWidth),
                          std::span(wanted).subspan(at, kWidth)) < 1e-5;
      if (same) return function;
    }
    return std::nullopt;
  }

  /// Returns what a tensor is a multiple of, and takes that factor into `scale`.
  std::string Unscaled(const std::string& tensor, float& scale) const {
    const Operation* const node = MakerOf(tensor, {"Mul", "Div"});
    for (size_t side = 0; node != nullptr && side < (node->type == "Mul" ? 2U : 1U); ++side) {
      const float number = NumberIn(node->inputs[1 - side]);
      if (!(number > 0) || weights_.contains(node->inputs[1 - side]) ||
          !AreAlike(node->inputs[side], tensor))
        continue;
      scale *= node->type == "Mul" ? number : 1 / number;
      return Unscaled(node->inputs[side], scale);
    }
    return tensor;
  }

  /// Returns the softmax along the last axis that a tensor is, but for zeros in the place of NaN.
  const Operation* SoftmaxIn(const std::string& tensor) const {
    if (const Operation* guard = MakerOf(tensor, {"Where"})) {
      const Operation* const test = MakerOf(guard->inputs[0], {"IsNaN"});
      return test != nullptr && test->inputs[0] == guard->inputs[2] &&
                     NumberIn(guard->inputs[1]) == 0
                 ? SoftmaxIn(guard->inputs[2])
                 : nullptr;
    }
    const Operation* const softmax = MakerOf(tensor, {"Softmax"});
    const size_t rank = ShapeIn(0, tensor).rank();
    return softmax != nullptr &&
                   AxisOf(softmax->Int("axis", graph_.opset < 13 ? 1 : -1), rank) + 1 == rank
               ? softmax
               : nullptr;
  }

  /// The fused kernel gives a mask no gradient, so attention with a learned one stays as it is.
  void FindAttention(Operation& node) {
    const Operation* const softmax = SoftmaxIn(node.inputs[0]);
    if (softmax == nullptr) return;
    const Operation* const sum = MakerOf(softmax->inputs[0], {"Add"});
    const std::string mask = sum != nullptr ? sum->inputs[1] : "";
    float scale = 1;
    const Operation* const scores =
        MakerOf(Unscaled((sum != nullptr ? sum : softmax)->inputs[0], scale), {"MatMul"});
    if (scores == nullptr || learned_.contains(mask)) return;
    const Names parts = {Unscaled(scores->inputs[0], scale), Unscaled(scores->inputs[1], scale),
                         node.inputs[1]};
    for (const size_t run : {0, 1}) {
      const Shape q = ShapeIn(run, parts[0]);
      const int64_t keys = ShapeIn(run, parts[1])[3];
      if (q.rank() != 4 || q[1] != ShapeIn(0, parts[0])[1] ||
          ShapeIn(run, parts[1]) != Shape{q[0], q[1], q[3], keys} ||
          ShapeIn(run, parts[2]) != Shape{q[0], q[1], keys, q[3]} ||
          ShapeIn(run, node.outputs[0]) != q)
        return;
    }
    const auto joined = [&](size_t part, const Ints& order) {
      const std::string apart = Add("Transpose", {parts[part]}, {{"perm", order}});
      return Add("Reshape", {apart, Hold({0, 0, -1})});
    };
    const int64_t heads = ShapeIn(0, parts[0])[1];
    const std::string y =
        Add("Attention",
            {joined(0, {0, 2, 1, 3}), joined(1, {0, 3, 1, 2}), joined(2, {0, 2, 1, 3}), mask},
            {{"q_num_heads", heads}, {"scale", scale}});
    node = {"Transpose",
            "",
            {Add("Reshape", {y, Hold({0, 0, heads, -1})})},
            node.outputs,
            {{"perm", Ints{0, 2, 1, 3}}}};
  }

  Graph& graph_;
  const TwoRuns& runs_;
  const std::shared_ptr<Device> cpu_ = Device::Open({.name = "cpu", .threads = 1});
  const std::set<std::string> weights_ = FindWeights(graph_);
  const std::set<std::string> learned_ = DependentsOf(graph_, weights_);
  std::map<std::string, int> readers_ = CountReaders(graph_);
  std::deque<Operation> done_;
  std::map<std::string, size_t> places_;  // Of each tensor's maker among those.
  std::map<std::string, std::string> aliases_;
  int added_ = 0;
};

}  // namespace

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
    if (const auto* integers = std::get_if<Ints>(&value)) constant = ListOf(*integers);
    const bool copies =
        node.type == "Identity" && node.HasInput(0) && graph.constants.contains(node.inputs[0]);
    if (copies) constant = graph.constants.at(node.inputs[0]);
    if (!constant || (node.type != "Constant" && !copies)) continue;
    const bool is_output = std::ranges::count(graph.outputs, y, &Port::name) > 0;
    graph.constants[is_output ? y + "/value" : y] = *std::move(constant);
    node = {"Identity", "", {y + "/value"}, {is_output ? y : ""}};
  }
  graph.Prune();
  std::set<std::string> read;
  for (const Port& port : graph.outputs) read.insert(port.name);
  for (Operation& node : std::views::reverse(graph.operations)) {
    read.insert(node.inputs.begin(), node.inputs.end());
    std::ranges::replace_if(
        node.outputs, [&](const std::string& name) { return !read.contains(name); }, "");
  }
}

void FreeBatch(Graph& graph, const Facts& facts, int64_t rows) {
  for (Operation& node : graph.operations) {
    if (!node.HasInput(0)) continue;
    const Shape& x = facts.at(node.inputs[0]).shape;
    const auto replace = [&](size_t input, const Ints& values) {
      graph.constants[node.inputs[input] = node.outputs[0] + "/sizes"] = ListOf(values);
    };
    const size_t input = node.type == "Resize" ? 3 : 1;
    const bool written = node.HasInput(input) && graph.constants.contains(node.inputs[input]);
    Ints sizes = written ? graph.constants.at(node.inputs[input]).integers : Ints();
    if (node.type == "Squeeze" && node.inputs.size() == 1 && !node.Has("axes")) {
      for (size_t axis = 0; axis < x.rank(); ++axis)
        sizes.insert(sizes.end(), x[axis] == 1 ? 1 : 0, static_cast<int64_t>(axis));
      node.type = sizes.empty() ? "Identity" : "Squeeze";
      node.attributes["axes"] = sizes;
    } else if (node.type == "Reshape" && !sizes.empty() && sizes[0] > 0 && x.elements() > 0) {
      // The first size that can hold the batch does.
      const bool open = std::ranges::count(sizes, -1) > 0;
      const auto first = std::ranges::find(sizes, rows);
      if (sizes[0] == x[0] && (x[0] % rows == 0 || open) && (x[0] == rows || x[1] != rows)) {
        sizes[0] = 0;
      } else if (!open && sizes.size() > 1 && sizes[0] == x[0] && sizes[1] == x[1]) {
        sizes[1] = 0;
      } else if (!open) {
        *(first != sizes.end() && x[0] != rows ? first : sizes.begin()) = -1;
      }
      node.attributes.erase("allowzero");
      replace(1, sizes);
    } else if (node.type == "Resize" && sizes.size() == 4 && sizes[0] == rows &&
               !node.Has("axes")) {
      node.attributes["axes"] = Ints{1, 2, 3};
      replace(3, {sizes.begin() + 1, sizes.end()});
    }
  }
}

void Simplify(Graph& graph, const TwoRuns& runs) { const Simplifier simplifier(graph, runs); }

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

std::set<std::string> FindWeights(const Graph& graph) {
  std::set<std::string> inputs;
  for (const Port& port : graph.inputs) inputs.insert(port.name);
  const std::set<std::string> varying = DependentsOf(graph, inputs);
  std::set<std::string> used;  // As a weight, or to make one of.
  std::set<std::string> settings;
  for (const Operation& node : std::views::reverse(graph.operations)) {
    const bool multiplies = IsAmong(node.type, {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum",
                                                "Gather", "PRelu", "RNN", "GRU", "LSTM"}) ||
                            node.type.ends_with("Normalization");
    const bool moves = IsAmong(node.type, {"Transpose", "Reshape", "Unsqueeze", "Squeeze", "Slice",
                                           "Split", "Concat", "Cast"});
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& y = std::ranges::max(node.outputs);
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
    if ((used.contains(name) || named) && !settings.contains(name) && IsRealType(constant.type) &&
        !constant.shape.empty() && constant.size() > 0)
      weights.insert(name);
  }
  return weights;
}

}  // namespace singa::onnx
