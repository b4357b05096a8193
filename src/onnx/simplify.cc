#include "onnx/simplify.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <set>

namespace singa::onnx {
namespace {

/// Reads expressions off a graph, from their results backwards.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {
    for (const Operation& node : graph.operations) {
      if (node.outputs.size() == 1) makers_[node.outputs.front()] = &node;
    }
  }

  /// The Gelu node that computes the same as `y`, which is x (1 + curve(x)) / 2, if there is one.
  std::optional<Operation> AsGelu(const std::string& y) const {
    const Term outer = TermOf(y);
    if (!Near(outer.factor, 0.5F) || outer.tensors.size() != 2) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const std::string& x = outer.tensors[side];
      const std::string curve = Beside(outer.tensors[1 - side], 1);
      const Operation* const erf = Maker(curve, "Erf", 1);
      const Operation* const tanh = Maker(curve, "Tanh", 1);
      if (erf != nullptr && Is(TermOf(erf->inputs[0]), 1 / std::numbers::sqrt2_v<float>, {x}))
        return Operation{.type = "Gelu", .inputs = {x}};
      if (tanh != nullptr && IsCubic(tanh->inputs[0], x))
        return Operation{
            .type = "Gelu", .inputs = {x}, .attributes = {{"approximate", std::string("tanh")}}};
    }
    return std::nullopt;
  }

  /// The LayerNormalization node, without a scale, that computes the same as `y`, which is
  /// d / sqrt(mean(d^2) + epsilon) for d = x - mean(x), if there is one.
  std::optional<Operation> AsLayerNorm(const std::string& y) const {
    const Operation* const div = Maker(y, "Div", 2);
    const Operation* const sub = Source(div, 0, "Sub", 2);
    const Operation* const mean = Source(sub, 1, "ReduceMean", 1);
    const Operation* const add = Source(Source(div, 1, "Sqrt", 1), 0, "Add", 2);
    const Operation* const variance = Source(add, 0, "ReduceMean", 1);
    const Operation* const square = Source(variance, 0, "Pow", 2);
    if (mean == nullptr || square == nullptr || mean->inputs[0] != sub->inputs[0] ||
        square->inputs[0] != div->inputs[0] || Number(square->inputs[1]) != 2.0F) {
      return std::nullopt;
    }
    const std::optional<float> epsilon = Number(add->inputs[1]);
    const int64_t axes = LastAxesOf(*mean);
    if (!epsilon || axes == 0 || axes != LastAxesOf(*variance)) return std::nullopt;
    return Operation{.type = "LayerNormalization",
                     .inputs = mean->inputs,
                     .attributes = {{"axis", -axes}, {"epsilon", *epsilon}}};
  }

 private:
  /// A product of tensors and a number.
  struct Term {
    float factor = 1;
    Names tensors;
  };

  /// A file in float16 has its constants to three digits.
  static bool Near(std::optional<float> value, float wanted) {
    return value && std::fabs(*value - wanted) <= 5e-4F * wanted;
  }
  static bool Is(const Term& term, float factor, const Names& tensors) {
    return Near(term.factor, factor) && term.tensors == tensors;
  }

  const Operation* Maker(const std::string& tensor, std::string_view type, size_t inputs) const {
    const auto found = makers_.find(tensor);
    if (found == makers_.end()) return nullptr;
    const Operation* const node = found->second;
    return node->type == type && node->inputs.size() == inputs ? node : nullptr;
  }

  /// The maker of that input of `node`, which may be null.
  const Operation* Source(const Operation* node, size_t input, std::string_view type,
                          size_t inputs) const {
    return node != nullptr ? Maker(node->inputs[input], type, inputs) : nullptr;
  }

  /// How many of the last axes a reduction is over and keeps, or 0 if it does something else.
  static int64_t LastAxesOf(const Operation& reduction) {
    const Ints axes = reduction.Get("axes", Ints());
    Ints last(axes.size());
    std::iota(last.begin(), last.end(), -std::ssize(axes));
    return axes == last && reduction.Int("keepdims", 1) == 1 ? std::ssize(axes) : 0;
  }

  std::optional<float> Number(const std::string& tensor) const {
    const Constant* constant = nullptr;
    if (graph_.constants.contains(tensor)) constant = &graph_.constants.at(tensor);
    const Operation* const literal = Maker(tensor, "Constant", 0);
    if (literal != nullptr && literal->Has("value"))
      constant = std::get_if<Constant>(&literal->attributes.at("value"));
    if (constant == nullptr || constant->size() != 1) return std::nullopt;
    return constant->Scalar();
  }

  /// What `sum` adds to that number, or nothing.
  std::string Beside(const std::string& sum, float number) const {
    const Operation* const add = Maker(sum, "Add", 2);
    if (add == nullptr) return "";
    if (Number(add->inputs[0]) == number) return add->inputs[1];
    return Number(add->inputs[1]) == number ? add->inputs[0] : "";
  }

  Term TermOf(const std::string& tensor) const {
    Term term;
    Collect(tensor, 3, term);
    return term;
  }

  void Collect(const std::string& tensor, int depth, Term& term) const {
    const Operation* const mul = Maker(tensor, "Mul", 2);
    const Operation* const div = Maker(tensor, "Div", 2);
    const Operation* const pow = Maker(tensor, "Pow", 2);
    if (const std::optional<float> number = Number(tensor)) {
      term.factor *= *number;
    } else if (mul != nullptr && depth > 0) {
      for (const std::string& input : mul->inputs) Collect(input, depth - 1, term);
    } else if (div != nullptr && depth > 0 && Number(div->inputs[1])) {
      term.factor /= Number(div->inputs[1]).value_or(1);
      Collect(div->inputs[0], depth - 1, term);
    } else if (pow != nullptr && Number(pow->inputs[1]) == 3.0F) {
      term.tensors.insert(term.tensors.end(), 3, pow->inputs[0]);
    } else {
      term.tensors.push_back(tensor);
    }
  }

  /// Whether `u` is sqrt(2 / pi) (x + 0.044715 x^3).
  bool IsCubic(const std::string& u, const std::string& x) const {
    constexpr float kSlope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const Term term = TermOf(u);
    if (!Near(term.factor, kSlope) || term.tensors.size() != 1) return false;
    const Operation* const add = Maker(term.tensors.front(), "Add", 2);
    if (add == nullptr || std::ranges::count(add->inputs, x) != 1) return false;
    return Is(TermOf(add->inputs[add->inputs[0] == x ? 1 : 0]), 0.044715F, {x, x, x});
  }

  const Graph& graph_;
  std::map<std::string, const Operation*> makers_;
};

}  // namespace

void Simplify(Graph& graph, const std::string& output) {
  const Matcher matcher(graph);
  for (Operation& node : graph.operations) {
    if ((node.type != "Mul" && node.type != "Div") || node.outputs.size() != 1) continue;
    const std::string& y = node.outputs.front();
    std::optional<Operation> whole =
        node.type == "Mul" ? matcher.AsGelu(y) : matcher.AsLayerNorm(y);
    if (!whole) continue;
    whole->name = node.name;
    whole->outputs = node.outputs;
    node = std::move(*whole);
  }

  std::set<std::string> needed = {output};
  std::vector<Operation> kept;
  for (size_t i = graph.operations.size(); i-- > 0;) {
    Operation& node = graph.operations[i];
    const auto is_needed = [&](const std::string& name) {
      return !name.empty() && needed.contains(name);
    };
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.operations = std::move(kept);
  std::erase_if(graph.inputs, [&](const Port& input) { return !needed.contains(input.name); });
}

}  // namespace singa::onnx
