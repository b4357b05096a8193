#include "onnx/batching.h"

#include <algorithm>

#include "weights/inherit_split.h"

namespace singa::onnx {
namespace {

/// Two runs may differ so much by rounding, as other batch sizes take other kernels.
constexpr double kRounding = 1e-3;

class Prober {
 public:
  explicit Prober(Graph& graph) : graph_(graph) {
    const Ints& first = graph.inputs.front().shape;
    rows_ = first.empty() ? 0 : first[0];
    for (const Port& port : graph.inputs) {
      if (port.shape.empty() || port.shape[0] != rows_) rows_ = 0;
      has_length_ = has_length_ || (port.shape.size() > 1 && port.shape[1] == Port::kFree);
    }
    free_ = rows_ == Port::kFree;
    if (free_) rows_ = 2;
  }

  Batching Run() {
    constexpr std::array<int64_t, 3> kLongerLengths = {64, 256,
                                                       4096};  // For a net that pools much.
    const auto fits = [&](int64_t length) {
      return IfReadable([&] { return TraceShapes(graph_, InputsFor(rows_, length)); }).has_value();
    };
    if (const auto* longer = has_length_ && !fits(length_)
                                 ? std::ranges::find_if(kLongerLengths, fits)
                                 : kLongerLengths.end();
        longer != kLongerLengths.end())
      length_ = *longer;
    const Facts facts = TraceShapes(graph_, InputsFor(rows_, length_));
    const std::vector<Constant> wanted = Evaluate(graph_, InputsFor(rows_, length_));
    if (rows_ > 0) FreeBatch(graph_, facts, rows_);
    Batching batching{.rows = {rows_, rows_ + 2}};
    const std::optional<TwoRuns> runs =
        rows_ > 0 ? IfReadable([&] { return Trace(batching); }) : std::nullopt;
    const std::optional<Ints> axes = runs ? FindBatchAxes(*runs) : std::nullopt;
    if (!axes) batching = {.rows = {free_ ? 1 : rows_, free_ ? 1 : rows_}, .per_sample = true};
    // The second round drops the reshapes that the first has made needless.
    for (int round = 0; round < 2; ++round) Simplify(graph_, Trace(batching));
    if (axes && IfReadable([&] { return KeepsRowsApart(wanted, *axes); }).value_or(false)) {
      MoveBatchesFirst(*axes);
    } else {
      batching = {.rows = {free_ ? 1 : rows_, free_ ? 1 : rows_}, .per_sample = true};
      RequireSameAlone(wanted);
    }
    batching.runs = Trace(batching);
    if (batching.per_sample) batching.rows = {1, 1};
    return batching;
  }

 private:
  /// Row i is the same for any number of them, unless `order` says which rows they are.
  Tensors InputsFor(int64_t rows, int64_t length, const Ints& order = {}) const {
    Tensors inputs;
    for (Port port : graph_.inputs) {
      if (!port.shape.empty() && (rows_ > 0 || port.shape[0] == Port::kFree)) port.shape[0] = 1;
      std::ranges::replace(port.shape, Port::kFree, length);
      Constant& all = inputs[port.name] = RandomInput(port, order.empty() ? 0 : order[0]);
      for (int64_t row = 1; row < rows; ++row, ++all.shape[0]) {
        const Constant next = RandomInput(port, order.empty() ? row : order[row]);
        all.reals.insert(all.reals.end(), next.reals.begin(), next.reals.end());
        all.integers.insert(all.integers.end(), next.integers.begin(), next.integers.end());
      }
    }
    return inputs;
  }

  TwoRuns Trace(const Batching& batching) const {
    return {TraceShapes(graph_, InputsFor(batching.rows[0], length_)),
            TraceShapes(graph_, InputsFor(batching.rows[1], 2 * length_))};
  }

  /// Returns the axis of each output that has a place for each sample, if all have one.
  std::optional<Ints> FindBatchAxes(const TwoRuns& runs) const {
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

  void MoveBatchesFirst(const Ints& axes) {
    const Facts facts = TraceShapes(graph_, InputsFor(rows_, length_));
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
  bool free_ = false, has_length_ = false;
};

}  // namespace

Batching PrepareForBatches(Graph& graph) { return Prober(graph).Run(); }

}  // namespace singa::onnx
