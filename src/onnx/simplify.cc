#include "onnx/simplify.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "onnx/weights.h"

namespace singa::onnx {
namespace {

/// Goes through the nodes once. Each rule looks back from a node, and may make it do the work of
/// those before it, which are then dead.
class Simplifier {
 public:
  Simplifier(Graph& graph, const Runs& runs) : graph_(graph), runs_(runs) {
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
    return ShapeIn(0, a).rank() > 0 && std::ranges::all_of(std::array{0, 1, 2}, [&](int run) {
             return ShapeIn(run, a) == ShapeIn(run, b);
           });
  }
  /// Returns NaN unless it is one number, whatever the inputs' sizes are.
  float NumberIn(const std::string& tensor) const {
    const Floats values = runs_[0].contains(tensor) ? runs_[0].at(tensor).known : Floats();
    return values.size() == 1 && values == runs_[1].at(tensor).known &&
                   values == runs_[2].at(tensor).known
               ? values.front()
               : NAN;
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
    std::string y = node.outputs.front();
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
    for (const Operation* view = node.type == "Reshape" ? &node : nullptr; view != nullptr;
         view = MakerOf(view->inputs[0], {"Reshape"})) {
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
    return graph_.constants.emplace(NewName(), Constant::OfList(values)).first->first;
  }

  /// One exporter transposes the matrices of four axes as a stack of three.
  void UndoMatrixStack(Operation& node) const {
    const Operation* const turn = MakerOf(node.inputs[0], {"Transpose"});
    const Operation* const stack =
        turn != nullptr ? MakerOf(turn->inputs[0], {"Reshape"}) : nullptr;
    if (stack == nullptr || turn->Get("perm", Ints()) != Ints{0, 2, 1}) return;
    for (const size_t run : {0, 1, 2}) {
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
      if (readers_[input] > 1 || IsAmong(node.type, {"Shape", "Size"}) ||
          (node.type == "Transpose" && constant->shape.size() == 2))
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
    constexpr int64_t kRows = 24;
    constexpr int64_t kWidth = 64;
    Port port{x, Ints(std::max<size_t>(ShapeIn(0, x).rank(), 2) - 2, 2)};
    port.shape.insert(port.shape.end(), {kRows, kWidth});
    Constant samples = RandomInput(port);
    for (size_t i = 0; i < samples.size(); ++i)  // The rows go from 1e-4 to 3e7.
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
    // A mask is added, or chooses between the scores and a number that leaves them no weight.
    const Operation* const masking = MakerOf(softmax->inputs[0], {"Add", "Where"});
    const bool chooses = masking != nullptr && masking->type == "Where";
    const size_t kept = chooses ? (NumberIn(masking->inputs[1]) <= -1e9F ? 2 : 1) : 0;
    if (chooses && !(NumberIn(masking->inputs[3 - kept]) <= -1e9F)) return;
    std::string mask = masking != nullptr ? masking->inputs[chooses ? 0 : 1] : "";
    float scale = 1;
    const Operation* const scores = MakerOf(
        Unscaled((masking != nullptr ? masking : softmax)->inputs[kept], scale), {"MatMul"});
    if (scores == nullptr || (!chooses && learned_.contains(mask))) return;
    const Names parts = {Unscaled(scores->inputs[0], scale), Unscaled(scores->inputs[1], scale),
                         node.inputs[1]};
    for (const size_t run : {0, 1, 2}) {
      const Shape q = ShapeIn(run, parts[0]);
      const int64_t keys = ShapeIn(run, parts[1])[3];
      if (q.rank() != 4 || q[1] != ShapeIn(0, parts[0])[1] ||
          ShapeIn(run, parts[1]) != Shape{q[0], q[1], q[3], keys} ||
          ShapeIn(run, parts[2]) != Shape{q[0], q[1], keys, q[3]} ||
          ShapeIn(run, node.outputs[0]) != q)
        return;
    }
    if (chooses) {
      Names choice = masking->inputs;
      graph_.constants[choice[kept] = NewName()] = Constant::Of({}, {0});
      mask = Add("Where", choice);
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
  const Runs& runs_;
  const std::shared_ptr<Device> cpu_ = Device::Open({.name = "cpu", .threads = 1});
  const std::set<std::string> weights_ = FindWeights(graph_);
  const std::set<std::string> learned_ = DependentsOf(graph_, weights_);
  /// Of a tensor's values, or also of a constant's shape.
  std::map<std::string, int> readers_ = graph_.CountReaders([&](const Operation& node) {
    return node.type != "Shape" || graph_.constants.contains(node.inputs[0]);
  });
  std::deque<Operation> done_;
  std::map<std::string, size_t> places_;  // Of each tensor's maker among those.
  std::map<std::string, std::string> aliases_;
  int added_ = 0;
};

}  // namespace

void Simplify(Graph& graph, const Runs& runs) { const Simplifier simplifier(graph, runs); }

}  // namespace singa::onnx
