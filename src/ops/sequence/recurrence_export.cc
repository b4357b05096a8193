// ONNX's recurrent nodes know padding only as the end of a sequence. Where it may be anywhere, the
// real positions are moved to the front, and their outputs are moved back.

#include "ops/sequence/padding.h"
#include "ops/sequence/recurrence.h"

namespace singa::ops {
namespace {

using onnx::Ints;
using onnx::Names;

class RecurrenceExporter {
 public:
  RecurrenceExporter(onnx::Writer& out, const RecurrenceOptions& options, size_t weights)
      : out_(out), options_(options), weights_(weights) {}

  std::string Export() {
    std::string x = out_.Input();
    if (padded()) x = Pack(x);
    Names results = Level(0, out_.Transpose(x, {1, 0, 2}));
    for (int level = 1; level < options_.levels; ++level)
      results = Level(level, Joined(results[0], {0, 2, 1, 3}));
    return options_.last_state ? LastState(results[1]) : Sequences(results[0]);
  }

 private:
  bool padded() const { return options_.padding.defined(); }
  int64_t length() const { return out_.InputShape()[1]; }
  int64_t hidden() const { return out_.InputShape(2)[1]; }
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }
  /// How many weights each direction of each level has.
  size_t kinds() const { return weights_ / (options_.levels * directions()); }

  std::string Pack(const std::string& x) {
    real_ = ExportRealPositions(out_, 1 + weights_, length());
    const std::string ones = out_.Cast(real_, onnx::kFloatType);
    counts_ = out_.Add("ReduceSum", {ones, out_.List({1})});
    // Not every runtime takes an empty sequence. What it gives for one is dropped.
    const std::string at_least_one = out_.Add("Max", {counts_, out_.Real(1)});
    lengths_ = out_.Cast(out_.Add("Squeeze", {at_least_one, out_.List({1})}), onnx::kInt32Type);
    if (AreLengths(options_.padding.shape())) return x;
    // TopK keeps equal values in their order.
    order_ = out_.AddWithOutputs(2, "TopK", {ones, out_.List({length()})})[1];
    return Reordered(x, order_);
  }

  std::string Reordered(const std::string& x, const std::string& order) {
    return out_.Add("GatherND", {x, out_.Add("Unsqueeze", {order, out_.List({2})})},
                    {{"batch_dims", int64_t{1}}});
  }

  /// Turns [positions, directions, batch, hidden] into three axes, with the directions side by
  /// side.
  std::string Joined(const std::string& y, const Ints& order) {
    return out_.Add("Reshape",
                    {out_.Transpose(y, order), out_.List({0, 0, directions() * hidden()})});
  }

  std::string LastState(const std::string& state) {
    std::string y = out_.Add("Flatten", {out_.Transpose(state, {1, 0, 2})});
    if (!padded()) return y;
    return out_.Add("Where", {out_.Add("Greater", {counts_, out_.Real(0)}), y, out_.Real(0)});
  }

  std::string Sequences(const std::string& outputs) {
    std::string y = Joined(outputs, {2, 0, 1, 3});
    if (!padded()) return y;
    if (!order_.empty()) {
      const Names sorted = out_.AddWithOutputs(2, "TopK", {order_, out_.List({length()})},
                                               {{"largest", int64_t{0}}});
      y = Reordered(y, sorted[1]);
    }
    return out_.Add("Where", {out_.Add("Unsqueeze", {real_, out_.List({2})}), y, out_.Real(0)});
  }

  /// Returns which of PyTorch's gates each of ONNX's is.
  Ints Gates() const {
    if (options_.cell == Cell::kLstm) return {0, 3, 1, 2};
    return options_.cell == Cell::kGru ? Ints{1, 0, 2} : Ints{0};
  }

  /// Returns those weights of a level one after the other, for each direction.
  std::string Stacked(int level, const Ints& wanted) {
    Ints rows;
    for (const int64_t gate : Gates()) {
      for (int64_t i = 0; i < hidden(); ++i) rows.push_back(gate * hidden() + i);
    }
    Names parts;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      for (const int64_t kind : wanted)
        parts.push_back(
            out_.Add("Gather", {out_.Input(1 + (level * directions() + direction) * kinds() + kind),
                                out_.List(rows)}));
    }
    const Ints shape =
        wanted.size() > 1 ? Ints{directions(), -1} : Ints{directions(), std::ssize(rows), -1};
    return out_.Add("Reshape",
                    {out_.Add("Concat", parts, {{"axis", int64_t{0}}}), out_.List(shape)});
  }

  /// Returns the outputs at all positions, and the last state.
  Names Level(int level, const std::string& x) {
    const Cell cell = options_.cell;
    onnx::Attributes attributes = {{"hidden_size", hidden()}};
    if (options_.bidirectional) attributes["direction"] = std::string("bidirectional");
    const char* type = "LSTM";
    if (cell == Cell::kGru) {
      type = "GRU";
      attributes["linear_before_reset"] = int64_t{1};
    } else if (cell != Cell::kLstm) {
      type = "RNN";
      attributes["activations"] = Names(directions(), cell == Cell::kRelu ? "Relu" : "Tanh");
    }
    return out_.AddWithOutputs(2, type,
                               {x, Stacked(level, {0}), Stacked(level, {1}),
                                kinds() > 2 ? Stacked(level, {2, 3}) : "", lengths_},
                               attributes);
  }

  onnx::Writer& out_;
  const RecurrenceOptions& options_;
  size_t weights_;
  std::string real_, counts_, lengths_, order_;  // They are empty without padding.
};

}  // namespace

std::string ExportRecurrence(onnx::Writer& out, const RecurrenceOptions& options, size_t weights) {
  return RecurrenceExporter(out, options, weights).Export();
}

}  // namespace singa::ops
