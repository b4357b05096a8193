#include "onnx/batching.h"

#include <algorithm>

#include "onnx/weights.h"
#include "weights/inherit_split.h"

namespace singa::onnx {
namespace {

/// Returns the sizes of a Reshape of `x`, with the first that can hold the batch left open.
Ints Loosened(Ints sizes, const Shape& x, int64_t rows) {
  const bool open = std::ranges::count(sizes, -1) > 0;
  if (sizes[0] == x[0] && (x[0] % rows == 0 || open) && (x[0] == rows || x[1] != rows)) {
    sizes[0] = 0;
  } else if (!open && sizes.size() > 1 && sizes[0] == x[0] && sizes[1] == x[1]) {
    sizes[1] = 0;
  } else if (!open) {
    const auto first = std::ranges::find(sizes, rows);
    *(first != sizes.end() && x[0] != rows ? first : sizes.begin()) = -1;
  }
  return sizes;
}

/// Rewrites the sizes in which an exporter has written its batch of so many rows, so that others
/// may fit too. The graph does not change for that batch, of which `facts` are.
void LoosenSizes(Graph& graph, const Facts& facts, int64_t rows) {
  for (Operation& node : graph.operations) {
    if (!node.HasInput(0)) continue;
    const Shape& x = facts.at(node.inputs[0]).shape;
    const auto replace = [&](size_t input, const Ints& values) {
      graph.constants[node.inputs[input] = node.outputs[0] + "/sizes"] = Constant::OfList(values);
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
      node.attributes.erase("allowzero");
      replace(1, Loosened(sizes, x, rows));
    } else if (node.type == "Resize" && sizes.size() == 4 && sizes[0] == rows &&
               !node.Has("axes")) {
      node.attributes["axes"] = Ints{1, 2, 3};
      replace(3, {sizes.begin() + 1, sizes.end()});
    }
  }
}

class Prober {
 public:
  explicit Prober(Graph& graph) : graph_(graph) {
    const Ints& first = graph.inputs.front().shape;
    rows_ = first.empty() ? 0 : first[0];
    for (const Port& port : graph.inputs) {
      if (port.shape.empty() || port.shape[0] != rows_) rows_ = 0;
    }
    free_ = rows_ == Port::kFree;
    if (free_) rows_ = 2;
  }

  Batching Run() {
    ChooseLengths();
    const Facts facts = ShapesFor(rows_, length_);
    std::optional<std::vector<Constant>> wanted = FindResults();
    if (rows_ > 0) LoosenSizes(graph_, facts, rows_);
    const std::optional<Runs> runs =
        rows_ > 0 && wanted ? IfReadable([&] { return Trace(true); }) : std::nullopt;
    const std::optional<Ints> axes =
        runs && GrowsWithRows(*runs) ? FindBatchAxes(*runs) : std::nullopt;
    // The second round drops the reshapes that the first has made needless.
    for (int round = 0; round < 2; ++round) Simplify(graph_, Trace(axes.has_value()));
    if (wanted && axes &&
        IfReadable([&] { return KeepsRowsApart(*wanted, *axes); }).value_or(false)) {
      MoveBatchesFirst(*axes, facts);
      return {Trace(true), {rows_, rows_ + 2}};
    }
    if (wanted) RequireSameAlone(*wanted);
    return {.runs = Trace(false), .per_sample = true};
  }

 private:
  /// A net that pools much needs long rows, and one with a table of positions short ones.
  void ChooseLengths() {
    const auto has_length = [](const Port& port) {
      return port.shape.size() > 1 && port.shape[1] == Port::kFree;
    };
    if (std::ranges::none_of(graph_.inputs, has_length)) return;
    const auto fits = [&](int64_t length) {
      return IfReadable([&] { return ShapesFor(rows_, length); }).has_value();
    };
    for (const int64_t length : {16, 8, 4, 2, 64, 256, 4096}) {
      if (fits(length) && fits(2 * length)) return (void)(length_ = length);
    }
    TraceShapes(graph_, {});
    Fail(
        "its second axis is free, but it does not take the lengths that singa has tried; give the "
        "shape of a sample, as in --shape 100");
  }

  /// Returns nothing if the graph does not take random inputs, as its ids may not start at 0.
  std::optional<std::vector<Constant>> FindResults() {
    const auto evaluate = [&] { return Evaluate(graph_, InputsFor(rows_, length_)); };
    const auto results = IfReadable(evaluate);
    positive_ =
        results && std::ranges::any_of(*results, HasNan, &Constant::reals);  // As for a logarithm.
    return positive_ ? IfReadable(evaluate) : results;
  }

  Port OneRowOf(Port port, int64_t length) const {
    if (!port.shape.empty() && (rows_ > 0 || port.shape[0] == Port::kFree)) port.shape[0] = 1;
    std::ranges::replace(port.shape, Port::kFree, length);
    return port;
  }

  Facts ShapesFor(int64_t rows, int64_t length) const {
    Tensors inputs;
    for (const Port& port : graph_.inputs) {
      Constant& input = inputs[port.name] = {OneRowOf(port, length).shape, port.type};
      if (rows > 1) input.shape[0] = rows;
    }
    return TraceShapes(graph_, inputs);
  }

  /// Row i is the same for any number of them, unless `order` says which rows they are.
  Tensors InputsFor(int64_t rows, int64_t length, const Ints& order = {}) const {
    Tensors inputs;
    for (const Port& whole : graph_.inputs) {
      const Port port = OneRowOf(whole, length);
      Constant& all = inputs[port.name] =
          RandomInput(port, order.empty() ? 0 : order[0], positive_);
      for (int64_t row = 1; row < rows; ++row, ++all.shape[0]) {
        const Constant next = RandomInput(port, order.empty() ? row : order[row], positive_);
        all.reals.insert(all.reals.end(), next.reals.begin(), next.reals.end());
        all.integers.insert(all.integers.end(), next.integers.begin(), next.integers.end());
      }
    }
    return inputs;
  }

  Runs Trace(bool batched) const {
    const int64_t rows = free_ && !batched ? 1 : rows_;
    return {ShapesFor(rows, length_), ShapesFor(batched ? rows + 2 : rows, length_),
            ShapesFor(rows, 2 * length_)};
  }

  /// Whatever is computed from the inputs must have a share for each row. A mean or a maximum over
  /// the batch has not, though on random rows it would hardly show.
  bool GrowsWithRows(const Runs& runs) const {
    return std::ranges::all_of(DependentsOfInputs(graph_), [&](const std::string& name) {
      return runs[0].at(name).shape.elements() * (rows_ + 2) ==
             runs[1].at(name).shape.elements() * rows_;
    });
  }

  /// Returns the axis of each output that has a place for each sample, if all have one.
  std::optional<Ints> FindBatchAxes(const Runs& runs) const {
    Ints axes;
    for (const Port& port : graph_.outputs) {
      const Shape& few = runs[0].at(port.name).shape;
      size_t axis = 0;
      while (axis < few.rank() &&
             (few[axis] != rows_ || runs[1].at(port.name).shape[axis] != rows_ + 2))
        ++axis;
      // Only for one row, or for a true batch, is the order of the values beyond doubt.
      if (axis == few.rank() || (axis > 0 && rows_ > 1 && !free_)) return std::nullopt;
      axes.push_back(static_cast<int64_t>(axis));
    }
    return axes;
  }

  /// The rows must get the results that they had, also in reverse and between two others.
  bool KeepsRowsApart(const std::vector<Constant>& wanted, const Ints& axes) const {
    Ints order = {rows_ + 1};
    for (int64_t row = rows_ - 1; row >= 0; --row) order.push_back(row);
    order.push_back(rows_ + 2);
    const std::vector<Constant> found = Evaluate(graph_, InputsFor(rows_ + 2, length_, order));
    for (size_t i = 0; i < wanted.size(); ++i) {
      const int64_t inner = Product(std::span(wanted[i].shape).subspan(axes[i] + 1));
      if (found[i].size() * rows_ != wanted[i].size() * (rows_ + 2)) return false;
      Floats same(wanted[i].size());
      for (int64_t at = 0; at < std::ssize(same); ++at)
        same[at] =
            found[i].reals[(at / inner / rows_ * (rows_ + 2) + rows_ - at / inner % rows_) * inner +
                           at % inner];
      if (Difference(same, wanted[i].reals) > kRounding) return false;
    }
    return true;
  }

  void MoveBatchesFirst(const Ints& axes, const Facts& facts) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const std::string y = graph_.outputs[i].name;
      Ints order = {axes[i]};
      for (int64_t axis = 0; axis < std::ssize(SizesOf(facts.at(y).shape)); ++axis)
        order.insert(order.end(), axis != axes[i] ? 1 : 0, axis);
      if (axes[i] > 0) graph_.AddNodeBefore(y, "Transpose", {{"perm", order}});
    }
  }

  void RequireSameAlone(const std::vector<Constant>& wanted) const {
    std::vector<Constant> found = Evaluate(graph_, InputsFor(free_ ? 1 : rows_, length_));
    const std::vector<Constant> second =
        free_ ? Evaluate(graph_, InputsFor(1, length_, {1})) : std::vector<Constant>(found.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      std::ranges::copy(second[i].reals, std::back_inserter(found[i].reals));
      const bool same = Difference(found[i].reals, wanted[i].reals) <= kRounding;
      Require(
          same || !free_,
          "its first axis is free, but is no batch, as the rows of \"{}\" depend on one another; "
          "export it with the batch first, or with fixed sizes",
          graph_.outputs[i].name);
      Require<Error>(same,
                     "singa has changed its output \"{}\" in simplifying it; please report this",
                     graph_.outputs[i].name);
    }
  }

  Graph& graph_;
  int64_t rows_ = 0;  // That the graph is run with. 0 if its inputs have no first size in common.
  int64_t length_ = 16;
  bool free_ = false, positive_ = false;
};

}  // namespace

Batching PrepareForBatches(Graph& graph) { return Prober(graph).Run(); }

}  // namespace singa::onnx
