#include <algorithm>
#include <cmath>

#include "core/tensor_access.h"
#include "ops/onnx/operators.h"
#include "ops/sequence/recurrence.h"

namespace singa::onnx {
namespace {

/// Returns one position of the first axis, without that axis.
Tensor PartAt(const Tensor& x, int64_t position) {
  return Reshape(Slice(x, 0, position, position + 1), x.shape().Sample());
}

/// An RNN, a GRU or an LSTM. Its inputs are x, W, R, the biases, the lengths, the first states, and
/// an LSTM's peepholes.
class RecurrentNode {
 public:
  explicit RecurrentNode(Step& step) : s_(step) {
    for (const char* attribute : {"clip", "input_forget"}) s_.Refuse(attribute);
    Require(s_.rank() == 3 && s_.shape(2) == Shape{directions_, gates_ * hidden_, hidden_} &&
                s_[0].size() > 0,
            "its input {} and its weights {} do not fit", s_.shape(), s_.shape(2));
  }

  Tensor Run() {
    // They are [positions, directions, batch, hidden], and then twice [directions, batch, hidden].
    const std::vector<Tensor> results = CanFuse() ? Fused() : Unrolled();
    for (size_t i = 1; i < 3; ++i) {
      if (s_.Wants(i)) s_.outputs[i].tensor = Reordered(results[i]);
    }
    return batch_first_ ? Permute(results[0], {2, 0, 1, 3}) : results[0];
  }

 private:
  Tensor Reordered(const Tensor& x) const { return batch_first_ ? Transpose(x, 0, 1) : x; }
  Tensor Gate(const Tensor& x, int64_t gate, int axis = -1) const {
    return Slice(x, axis, gate * hidden_, (gate + 1) * hidden_);
  }
  Tensor Bias(int64_t direction, int64_t half) const {
    return s_.Has(3) ? PartAt(Reshape(s_[3], {2 * directions_, -1}), 2 * direction + half)
                     : Tensor();
  }

  /// `which` is 0 for the gates, and for an RNN, 1 for the candidate, and 2 for an LSTM's output.
  std::string ActivationAt(int64_t direction, size_t which) const {
    const size_t place = direction * (gates_ == 1 ? 1 : gates_ - 1) + which;
    return place < activations_.size() ? activations_[place] : UsualActivation(which);
  }
  std::string UsualActivation(size_t which) const {
    return which == 0 && gates_ > 1 ? "Sigmoid" : "Tanh";
  }
  Tensor Activate(int64_t direction, size_t which, const Tensor& x) const {
    const std::string name = ActivationAt(direction, which);
    Require(name == "Sigmoid" || name == "Tanh" || name == "Relu", "singa lacks its activation {}",
            name);
    return name == "Relu" ? Relu(x) : (name == "Tanh" ? Tanh : Sigmoid)(x);
  }

  bool CanFuse() const {
    const auto is_zero = [&](size_t input) {
      return !s_.Has(input) ||
             (s_.IsKnown(input) && s_.Reals(input) == Floats(s_.shape(input).elements()));
    };
    bool usual = true;
    for (size_t i = 0; i < activations_.size(); ++i)
      usual = usual && activations_[i] == UsualActivation(gates_ == 1 ? 0 : i % (gates_ - 1));
    return ops::FindCurrentLayer() != nullptr && TensorAccess::IsSymbolic(s_[0]) &&
           (usual || (gates_ == 1 && activations_ == Names(directions_, "Relu"))) && is_zero(5) &&
           is_zero(6) && is_zero(7) && !s_.Wants(2) && direction_ != "reverse" &&
           (gates_ != 3 || resets_last_);
  }

  std::vector<Tensor> Fused() const {
    const Ints order = gates_ == 4 ? Ints{0, 2, 3, 1} : (gates_ == 3 ? Ints{1, 0, 2} : Ints{0});
    std::vector<Tensor> weights;
    for (int64_t d = 0; d < directions_; ++d) {
      for (const Tensor& weight : {PartAt(s_[1], d), PartAt(s_[2], d), Bias(d, 0), Bias(d, 1)}) {
        if (!weight.defined()) continue;
        std::vector<Tensor> gates(order.size());
        std::ranges::transform(order, gates.begin(),
                               [&](int64_t gate) { return Gate(weight, gate, 0); });
        weights.push_back(Concat(gates, 0));
      }
    }
    Require(s_.shape(1) == Shape{directions_, gates_ * hidden_, s_.shape()[2]},
            "its weights {} do not fit", s_.shape(1));
    using ops::Cell;
    const Cell plain = ActivationAt(0, 0) == "Relu" ? Cell::kRelu : Cell::kTanh;
    ops::RecurrenceOptions options{
        .cell = gates_ == 1 ? plain : (gates_ == 3 ? Cell::kGru : Cell::kLstm),
        .bidirectional = directions_ == 2,
        .padding = s_.Optional(4)};
    const Tensor x = batch_first_ ? s_[0] : Transpose(s_[0], 0, 1);
    const Tensor all =
        Reshape(ops::Recur(x, weights, options), {x.shape()[0], -1, directions_, hidden_});
    options.last_state = true;
    const Tensor last = Reshape(ops::Recur(x, weights, options), {-1, directions_, hidden_});
    return {Permute(all, {1, 2, 0, 3}), Transpose(last, 0, 1)};
  }

  /// Returns the next hidden state and cell state. `x` has been multiplied by W.
  std::array<Tensor, 2> Advance(int64_t d, const Tensor& x, const Tensor& h, const Tensor& c,
                                const Tensor& weight, const Tensor& bias) const {
    const Tensor r = Linear(h, weight, bias);
    const auto gate = [&](int64_t i, const Tensor& cell) {
      const Tensor sum = Gate(x, i) + Gate(r, i);
      return Activate(d, 0, s_.Has(7) ? sum + Gate(PartAt(s_[7], d), i) * cell : sum);
    };
    if (gates_ == 1) return {gate(0, c), c};
    if (gates_ == 4) {
      const Tensor cell = gate(2, c) * c + gate(0, c) * Activate(d, 1, Gate(x, 3) + Gate(r, 3));
      return {gate(1, cell) * Activate(d, 2, cell), cell};
    }
    const Tensor reset =
        resets_last_ ? gate(1, c) * Gate(r, 2) : Gate(Linear(gate(1, c) * h, weight, bias), 2);
    const Tensor candidate = Activate(d, 1, Gate(x, 2) + reset);
    return {candidate + gate(0, c) * (h - candidate), c};
  }

  std::vector<Tensor> Unrolled() const {
    std::array<std::vector<Tensor>, 3> results;
    const Tensor x = Reordered(s_[0]);
    const Shape state{1, x.shape()[1], hidden_};
    for (int64_t d = 0; d < directions_; ++d) {
      const auto first = [&](size_t input) {
        return s_.Has(input) ? ops::Expand(Slice(Reordered(s_[input]), 0, d, d + 1), state)
                             : Full(state, 0, s_.device);
      };
      std::array<Tensor, 2> now = {first(5), first(6)};
      const Tensor inputs = Linear(x, PartAt(s_[1], d), Bias(d, 0));
      const Tensor weight = PartAt(s_[2], d);
      const Tensor bias = Bias(d, 1);
      std::vector<Tensor> outputs(x.shape()[0]);
      for (int64_t i = 0; i < x.shape()[0]; ++i) {
        const int64_t t = d == 1 || direction_ == "reverse" ? x.shape()[0] - 1 - i : i;
        std::array<Tensor, 2> next =
            Advance(d, Slice(inputs, 0, t, t + 1), now[0], now[1], weight, bias);
        outputs[t] = next[0];
        if (s_.Has(4)) {
          const Tensor real = Less(static_cast<double>(t), Reshape(s_[4], {-1, 1}));
          outputs[t] = Where(real, next[0], 0);
          next = {Where(real, next[0], now[0]), Where(real, next[1], now[1])};
        }
        now = next;
      }
      results[0].push_back(Reshape(Concat(outputs, 0), state.Batch(-1)));
      results[1].push_back(now[0]);
      results[2].push_back(now[1]);
    }
    return {Concat(results[0], 1), Concat(results[1], 0), Concat(results[2], 0)};
  }

  Step& s_;
  const int64_t gates_ = s_.node.type == "LSTM" ? 4 : (s_.node.type == "GRU" ? 3 : 1);
  const std::string direction_ = s_.node.Text("direction", "forward");
  const int64_t directions_ = direction_ == "bidirectional" ? 2 : 1;
  const int64_t hidden_ = s_.shape(2)[2];
  const bool batch_first_ = s_.node.Int("layout", 0) != 0;
  const bool resets_last_ = s_.node.Int("linear_before_reset", 0) != 0;
  const Names activations_ = s_.node.Get("activations", Names());
};

/// Returns whether a known mask hides just the later keys or, without `causal`, none.
bool HidesOnly(const Tensor& mask, bool causal) {
  const Floats values = mask.ToVector();
  const int64_t queries = mask.shape()[2];
  const int64_t keys = mask.shape()[3];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool later = causal && i % keys > i / keys % queries;
    if (later ? !(values[i] < -1e30F) : values[i] != 0) return false;
  }
  return !causal || queries == keys;
}

Tensor Attend(Step& s) {
  s.Refuse("softcap");
  Require(!s.Has(4) && !s.Has(6), "singa lacks its cache");
  const bool apart = s.rank() == 4;
  const auto joined = [&](const Tensor& x) {
    return apart ? Reshape(Transpose(x, 1, 2), {x.shape()[0], x.shape()[2], -1}) : x;
  };
  Tensor queries = joined(s[0]);
  const Tensor keys = joined(s[1]);
  AttentionOptions options{apart ? s.shape()[1] : s.node.Int("q_num_heads", 0),
                           s.node.Int("is_causal", 0) != 0};
  const bool square = queries.shape()[1] == keys.shape()[1];
  Require(options.heads > 0 && (square || !options.causal),
          "its heads or its positions do not fit");
  const int64_t head_size = queries.shape()[2] / options.heads;
  const float usual = 1 / std::sqrt(static_cast<float>(head_size));
  if (const float ratio = s.node.Real("scale", usual) / usual; std::fabs(ratio - 1) > 1e-6F)
    queries = queries * ratio;
  if (s.Has(3)) {
    Shape shape = s.shape(3);
    while (shape.rank() < 4) shape = shape.Batch(1);
    const auto added = [&](const Tensor& mask) {
      return Reshape(s.inputs[3].type == kBoolType ? Where(mask, 0, -INFINITY) : mask, shape);
    };
    const Tensor known = s.IsKnown(3) ? added(s.inputs[3].tensor) : Tensor();
    if (known.defined() && square && shape[3] > 1 && HidesOnly(known, true)) {
      options.causal = true;
    } else if (!known.defined() || !HidesOnly(known, false)) {
      options.bias = ops::Expand(added(s[3]), ops::WithSize(shape, 3, keys.shape()[1]));
    }
  }
  const Tensor y = Attention(queries, keys, joined(s[2]), options);
  return apart ? Transpose(Reshape(y, {y.shape()[0], y.shape()[1], options.heads, -1}), 1, 2) : y;
}

/// Takes [batch, heads, positions, size], or the heads side by side on the last of three axes.
Tensor Rotate(Step& s) {
  s.Refuse("interleaved");
  const auto turns = [&](size_t input) {
    const Tensor each = s.Has(3) ? Embedding(s[3], s[input]) : s[input];
    const Shape& shape = each.shape();
    return Reshape(
        each, s.rank() == 4 ? Shape{shape[0], 1, shape[1], -1} : Shape{shape[0], shape[1], 1, -1});
  };
  const Tensor x =
      s.rank() == 4 ? s[0]
                    : Reshape(s[0], {s.shape()[0], s.shape()[1], s.node.Int("num_heads", 0), -1});
  const int64_t half = turns(1).shape()[3];
  const Tensor a = Slice(x, 3, 0, half);
  const Tensor b = Slice(x, 3, half, 2 * half);
  std::vector<Tensor> parts = {a * turns(1) - b * turns(2), a * turns(2) + b * turns(1)};
  if (2 * half < x.shape()[3]) parts.push_back(Slice(x, 3, 2 * half, x.shape()[3]));
  return Reshape(Concat(parts, 3), s.shape());
}

}  // namespace

Operators SequenceOperators() {
  const auto recur = [](Step& s) { return RecurrentNode(s).Run(); };
  return {{"RNN", recur},
          {"GRU", recur},
          {"LSTM", recur},
          {"Attention", Attend},
          {"RotaryEmbedding", Rotate}};
}

}  // namespace singa::onnx
