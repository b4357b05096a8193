// The graphs of embeddings, attention and the recurrent layers.

#include <cmath>
#include <limits>
#include <numeric>

#include "net/node.h"
#include "onnx/graph_writer.h"

namespace singa::onnx {
namespace {

/// 0, 1, 2, ... in that shape.
std::string Positions(GraphWriter& out, const Ints& shape) {
  Floats values(Product(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return out.Hold(Constant::Of(shape, values), "positions");
}

bool IsPadded(const GraphWriter& out) { return out.layer().srclayers().size() > 1; }
bool HasLengths(const GraphWriter& out) { return out.InputShape(1).Sample().elements() == 1; }

/// Bool [batch, positions]: which are not padding.
std::string RealPositions(GraphWriter& out) {
  const std::string marks = out.Add("Flatten", {out.Input(1)});
  if (HasLengths(out)) return out.Add("Less", {Positions(out, {out.InputShape()[1]}), marks});
  return out.Add("Not", {out.Add("Equal", {marks, out.Real(0)})});
}

/// A copy in time of an unrolled layer may take one column of the ids.
std::string Ids(GraphWriter& out) {
  std::string ids = out.Cast(out.Input(), kInt64Type);
  if (out.layer().shape().rank() > out.InputShape().rank()) return ids;
  return out.Add("Gather", {ids, out.Integer(out.layer().node().time.value_or(0))},
                 {{"axis", int64_t{1}}});
}

std::string OneHot(GraphWriter& out) {
  const Shape& shape = out.layer().shape();
  return out.Add("OneHot", {Ids(out), out.Integer(shape[shape.rank() - 1]),
                            out.Hold(Constant::Of({2}, {0, 1}))});
}

std::string PositionEmbedding(GraphWriter& out) {
  const std::string rows =
      out.Add("Slice", {out.Param("weight"), out.List({0}), out.List({out.InputShape()[1]})});
  return out.Add("Add", {out.Input(), rows});
}

std::string Attention(GraphWriter& out) {
  const AttentionProto& conf = out.proto().attention_conf();
  const Shape& shape = out.InputShape();
  const int64_t length = shape[1];
  const int64_t depth = shape[2] / conf.num_heads();
  const Names parts = out.AddWithOutputs(
      3, "Split", {out.Affine(out.Input(), 3, "in_proj_weight", "in_proj_bias", conf.transpose())},
      {{"axis", int64_t{2}}});
  const auto by_head = [&](const std::string& x, const Ints& order) {
    return out.Transpose(out.Reshape(x, {shape[0], length, conf.num_heads(), depth}), order);
  };
  // [batch, heads, queries, keys]
  std::string scores =
      out.Add("MatMul", {by_head(parts[0], {0, 2, 1, 3}), by_head(parts[1], {0, 2, 3, 1})});
  scores = out.Add("Mul", {scores, out.Real(1 / std::sqrt(static_cast<float>(depth)))});

  std::string seen;
  if (conf.causal())
    seen = out.Add("LessOrEqual", {Positions(out, {length}), Positions(out, {length, 1})});
  if (IsPadded(out)) {
    const std::string real = out.Reshape(RealPositions(out), {shape[0], 1, 1, length});
    seen = seen.empty() ? real : out.Add("And", {seen, real});
  }
  if (!seen.empty())
    scores = out.Add("Where", {seen, scores, out.Real(std::numeric_limits<float>::lowest())});
  std::string weights = out.Add("Softmax", {scores});
  // A query that sees no key gets zeros.
  if (IsPadded(out)) weights = out.Add("Where", {seen, weights, out.Real(0)});

  const std::string mixed = out.Add("MatMul", {weights, by_head(parts[2], {0, 2, 1, 3})});
  return out.Affine(out.Reshape(out.Transpose(mixed, {0, 2, 1, 3}), shape), 3, "out_proj.weight",
                    "out_proj.bias", conf.transpose());
}

/// A stack of ONNX's recurrent nodes, which know padding only as the end of a sequence. Where it
/// may be anywhere, the real positions are moved to the front, and their outputs moved back.
class RecurrentWriter {
 public:
  explicit RecurrentWriter(GraphWriter& out) : out_(out), conf_(out.proto().recurrent_conf()) {}

  std::string Write() {
    std::string x = out_.Input();
    if (IsPadded(out_)) x = Pack(x);
    x = out_.Transpose(x, {1, 0, 2});
    Names results = Level(0, x);
    for (int level = 1; level < conf_.num_layers(); ++level)
      results = Level(level, Joined(results[0], {0, 2, 1, 3}));
    return conf_.last_state() ? LastState(results[1]) : Sequences(results[0]);
  }

 private:
  int64_t length() const { return out_.InputShape()[1]; }
  int64_t directions() const { return conf_.bidirectional() ? 2 : 1; }

  std::string Pack(const std::string& x) {
    real_ = RealPositions(out_);
    const std::string ones = out_.Cast(real_, kFloatType);
    counts_ = out_.Add("ReduceSum", {ones, out_.List({1})});
    // Not every runtime takes an empty sequence. What it gives for one is dropped.
    const std::string at_least_one = out_.Add("Max", {counts_, out_.Real(1)});
    lengths_ = out_.Cast(out_.Add("Squeeze", {at_least_one, out_.List({1})}), kInt32Type);
    if (HasLengths(out_)) return x;
    // TopK keeps equal values in their order.
    order_ = out_.AddWithOutputs(2, "TopK", {ones, out_.List({length()})})[1];
    return Reordered(x, order_);
  }

  std::string Reordered(const std::string& x, const std::string& order) {
    return out_.Add("GatherND", {x, out_.Add("Unsqueeze", {order, out_.List({2})})},
                    {{"batch_dims", int64_t{1}}});
  }

  /// From [positions, directions, batch, hidden] to three axes, with the directions side by side.
  std::string Joined(const std::string& y, const Ints& order) {
    return out_.Add("Reshape", {out_.Transpose(y, order),
                                out_.List({0, 0, directions() * conf_.hidden_size()})});
  }

  std::string LastState(const std::string& state) {
    std::string y = out_.Add("Flatten", {out_.Transpose(state, {1, 0, 2})});
    if (!IsPadded(out_)) return y;
    return out_.Add("Where", {out_.Add("Greater", {counts_, out_.Real(0)}), y, out_.Real(0)});
  }

  std::string Sequences(const std::string& outputs) {
    std::string y = Joined(outputs, {2, 0, 1, 3});
    if (!IsPadded(out_)) return y;
    if (!order_.empty()) {
      const Names sorted = out_.AddWithOutputs(2, "TopK", {order_, out_.List({length()})},
                                               {{"largest", int64_t{0}}});
      y = Reordered(y, sorted[1]);
    }
    return out_.Add("Where", {out_.Add("Unsqueeze", {real_, out_.List({2})}), y, out_.Real(0)});
  }

  /// Which of PyTorch's gates each of ONNX's is.
  Ints Gates() const {
    if (out_.proto().type() == kLSTM) return {0, 3, 1, 2};
    return out_.proto().type() == kGRU ? Ints{1, 0, 2} : Ints{0};
  }

  /// Those parameters of a level one after the other, for each direction.
  std::string Stacked(int level, const Names& kinds) {
    const Ints gates = Gates();
    Constant all;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      for (const std::string& kind : kinds) {
        const Constant part =
            out_.ValuesOf(fmt::format("{}_l{}{}", kind, level, direction == 1 ? "_reverse" : ""));
        const int64_t each = std::ssize(part.reals) / std::ssize(gates);
        for (const int64_t gate : gates) {
          const auto first = part.reals.begin() + gate * each;
          all.reals.insert(all.reals.end(), first, first + each);
        }
        all.shape = part.shape;
      }
    }
    all.shape.front() *= std::ssize(kinds);
    all.shape.insert(all.shape.begin(), directions());
    return out_.Hold(std::move(all), fmt::format("{}_l{}", kinds.front(), level));
  }

  /// The outputs at all positions, and the last state.
  Names Level(int level, const std::string& x) {
    const LayerType type = out_.proto().type();
    Attributes attributes = {{"hidden_size", int64_t{conf_.hidden_size()}}};
    if (conf_.bidirectional()) attributes["direction"] = std::string("bidirectional");
    if (type == kGRU) attributes["linear_before_reset"] = int64_t{1};
    if (type == kRNN)
      attributes["activations"] = Names(directions(), conf_.relu() ? "Relu" : "Tanh");
    return out_.AddWithOutputs(
        2, LayerType_Name(type).substr(1),
        {x, Stacked(level, {"weight_ih"}), Stacked(level, {"weight_hh"}),
         conf_.bias_term() ? Stacked(level, {"bias_ih", "bias_hh"}) : "", lengths_},
        attributes);
  }

  GraphWriter& out_;
  const RecurrentProto& conf_;
  std::string real_, counts_, lengths_, order_;  // Empty without padding.
};

std::string GruCell(GraphWriter& out) {
  const std::string x = out.FlatInput();
  const auto from_input = [&](char gate) {
    return out.Affine(x, 2, fmt::format("weight_ih_{}", gate), fmt::format("bias_{}", gate));
  };
  if (out.layer().srclayers().size() == 1) {
    const std::string fresh = out.Add("Tanh", {from_input('c')});
    return out.Add("Sub", {fresh, out.Add("Mul", {out.Add("Sigmoid", {from_input('z')}), fresh})});
  }
  const std::string& before = out.Input(1);
  const auto from_state = [&](char gate) {
    return out.Affine(before, 2, fmt::format("weight_hh_{}", gate), "");
  };
  const auto gate = [&](char letter) {
    return out.Add("Sigmoid", {out.Add("Add", {from_input(letter), from_state(letter)})});
  };
  const std::string recalled = out.Add("Mul", {gate('r'), from_state('c')});
  const std::string fresh = out.Add("Tanh", {out.Add("Add", {from_input('c'), recalled})});
  return out.Add("Add", {fresh, out.Add("Mul", {gate('z'), out.Add("Sub", {before, fresh})})});
}

}  // namespace

Names WriteSequenceLayer(GraphWriter& out) {
  switch (out.proto().type()) {
    case kEmbedding:
      return {out.Add("Gather", {out.Param("weight"), Ids(out)})};
    case kOneHot:
      return {OneHot(out)};
    case kPositionEmbedding:
      return {PositionEmbedding(out)};
    case kAttention:
      return {Attention(out)};
    case kLSTM:
    case kGRU:
    case kRNN:
      return {RecurrentWriter(out).Write()};
    case kGRUCell:
      return {GruCell(out)};
    default:
      return {};
  }
}

}  // namespace singa::onnx
